"""What `train` returns."""

from dataclasses import asdict

import polars as pl

from replay.arrays import Json
from replay.render.document import Document
from replay.render.result import Result
from replay.training.summary import TrainingSummary
from replay.training.trained import Trained
from replay.training.view import describe_training


class Training[Made: Trained](TrainingSummary[Made], Result):
    """The policy, its verdict on held-out rows, and how the learner got there."""

    def to_dict(self) -> Json:
        history = self.policy.history
        return {
            "rows": self.rows,
            "training_rows": self.training_rows,
            "skipped": self.read.skipped.total(),
            "outcome": history.outcome,
            "higher_is_better": history.higher_is_better,
            "outcomes": self.read.outcome_counts,
            "learner": self.replay.name,
            "explore": self.policy.explore,
            "weights": self.weights,
            "blend": self.blend,
            "set_aside": self.set_aside,
            "readings": self.readings,
            "replay": asdict(self.replay),
            "learners": [asdict(each) for each in self.learners],
            "unused": self.unused,
            "leaks": history.leaks,
            "holdout": history.holdout,
            "personalisation": self.personalisation and asdict(self.personalisation),
            "limits": self.limits and self.limits.to_dict(),
            "refitted": history.refitted,
            "source": dict(self.source),
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each expert; where there are none, for each learner."""
        if self.weights:
            experts = self.replay.experts
            return pl.DataFrame({"expert": list(experts), "weight": self.weights.values(), "value": experts.values()})
        return pl.DataFrame([{"learner": each.name, "value": each.value, "rows": each.rows} for each in self.learners])

    def document(self) -> Document:
        return describe_training(self)
