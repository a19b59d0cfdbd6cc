"""What passes between a learner and its caller.

    state = Exp4().start(Problem(mode="ips", actions=20, experts=8))
    needed = state.needs(loss)                          # rows that can change a weight
    totals = state.replay(Observations(advice=advice[needed]), Logged(column, loss, propensity, weight))
    state.probabilities(observations)                   # what it would play next

Learners speak of losses, so lower is better: pass minus the reward.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from replay.arrays import Floats, Ints, Matrix

Mode = Literal["ips", "rejection", "live"]
MODES = ("ips", "rejection")
ENOUGH_KEPT = 1000
ENOUGH_UNUSUAL = 30


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What is known before the first round."""

    mode: Mode = "ips"
    actions: int = 2  # N: the most actions on offer in a round
    experts: int = 0  # M
    cells: int = 1  # S: the contexts that S-EXP3 tells apart
    horizon: int | None = None  # T: only the theory's rate needs it
    usual_loss: float | None = None  # the commonest loss of earlier rows if most of them have it, else their mean
    lipschitz: float | None = None  # L of convex losses, on the unit box or ball: only a bound needs it
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Observations:
    """What a learner sees of some rounds before it acts. Each learner reads only the parts that its `sees` names."""

    advice: Floats | None = None  # (rows, C, M); to replay a log, (rows, M) for the logged action will do
    codes: Ints | None = None  # (rows, C): the actions on offer, numbered once and for all; -1 pads
    cells: Ints | None = None  # (rows,)
    features: Matrix | None = None  # (rows, d), dense or sparse
    records: np.ndarray | None = None  # (rows, 2) objects: a dict of the context, and a list of the ids on offer

    def __getitem__(self, rows: Ints | slice) -> Observations:
        return Observations(**{name: part[rows] for name, part in vars(self).items() if part is not None})

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        if self.advice is not None:
            return len(self.advice), self.advice.shape[1] if self.advice.ndim == 3 else 1
        assert self.codes is not None
        return len(self.codes), self.codes.shape[1]


class Logged(NamedTuple):
    """What the logger did in every row of a batch, and what came of it."""

    column: np.ndarray  # The action's place among those on offer; or a continuous action itself.
    loss: Floats
    propensity: Floats
    weight: Floats


class Played(NamedTuple):
    """What a learner did in live rounds."""

    column: Ints
    probabilities: Floats


@dataclass(frozen=True)
class Totals:
    """Sums over replayed rows. Those of successive batches add up."""

    rows: int = 0
    events: float = 0.0
    kept: int = 0  # rounds of the learner: every row in ips mode
    unusual: int = 0  # those of them whose loss was not the usual one
    played: float = 0.0  # the events that they stand for
    loss: float = 0.0  # the learner's loss over those events
    expert_loss: Floats = field(default_factory=lambda: np.zeros(()))  # each expert's, over all events

    def __add__(self, other: Totals) -> Totals:
        return Totals(**{name: value + vars(other)[name] for name, value in vars(self).items()})

    @property
    def mean_loss(self) -> float | None:
        """The learner's loss per event while it learned, each row scored before it was learned from."""
        return self.loss / self.played if self.played else None

    @property
    def mean_expert_loss(self) -> Floats:
        return self.expert_loss / (self.events or 1.0)

    @property
    def shortage(self) -> str | None:
        """Why the rows kept by rejection replay are too few to judge the learner by, if they are."""
        if self.kept >= ENOUGH_KEPT and self.unusual >= ENOUGH_UNUSUAL:
            return None
        return (
            f"Rejection replay kept {self.kept:,} of {self.rows:,} rows, {self.unusual:,} of them with an outcome "
            f"other than the usual one: too few to say how the learner would have done live (it takes at least "
            f"{ENOUGH_KEPT:,} and {ENOUGH_UNUSUAL}). The ips mode learns from every row."
        )
