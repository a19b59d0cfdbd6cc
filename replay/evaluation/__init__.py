"""Would this policy have beaten production?"""

from replay.evaluation.job import evaluate
from replay.evaluation.result import Evaluation

__all__ = ["Evaluation", "evaluate"]
