"""What `simulate` returns."""

import polars as pl

from replay.arrays import Json
from replay.render.document import Document
from replay.render.result import Result
from replay.simulation.regret import Regret, Regrets
from replay.simulation.view import describe_simulation


class Simulation(Regrets, Result):
    """Each learner's regret, beside its bound. `result[name]` gives one learner's."""

    def to_dict(self) -> Json:
        learners = [each.summary() | {"curve": _curve(each)} for each in self.learners]
        return {"rounds": self.rounds, "seeds": self.seeds, "seed": self.seed, "learners": learners}

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([learner.summary() for learner in self.learners])

    def document(self) -> Document:
        return describe_simulation(self)


def _curve(learner: Regret) -> Json:
    bound = None if learner.bounds is None else learner.bounds.tolist()
    return {"rounds": learner.rounds.tolist(), "regret": learner.curve.tolist(), "bound": bound}
