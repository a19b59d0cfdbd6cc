"""Logs whose action is an amount, such as a floor price, and whose propensity is a density.

No logged amount equals a policy's exactly, so a policy is judged as spread by a kernel around its amount. The kernel's
density then takes the place of a probability, and the ordinary estimators and intervals apply.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, number_or_word, suggestion, users_code
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.models.estimators import Fittable
from replay.models.users.records import names_of
from replay.policies.adapters import FrameFunction
from replay.policies.base import TargetPolicy

KERNELS = ("epanechnikov", "uniform")
MOST_OUTSIDE = 0.01  # Of a policy's traffic, beyond the logged amounts.


@dataclass(frozen=True, eq=False)
class Smoothed(TargetPolicy):
    """Plays an amount within `bandwidth` of `action`. A narrow band is closer to the action, and needs more rows.

    `action` is a number, a column's name, a Polars expression, or a function or fitted regressor of `columns`.
    """

    action: float | str | pl.Expr | FrameFunction | Fittable
    bandwidth: float
    kernel: str = "epanechnikov"
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "bandwidth", number_or_word("bandwidth", self.bandwidth, (), positive=True))
        if self.kernel not in KERNELS:
            raise ReplayError(f"There is no kernel {self.kernel!r}. {suggestion(str(self.kernel), KERNELS)}")
        if not isinstance(self.action, Real | str | pl.Expr) and not (self._function and self._inputs):
            raise ReplayError(
                "action must be a number, a column's name, a Polars expression, or a function or fitted regressor"
                f" with columns=[...] that it reads, not {self.action!r:.60}."
            )

    @property
    def needs(self) -> Needs:
        return Needs.of([self.action], Kind.NUMBER) if isinstance(self.action, str) else Needs.of(self._inputs)

    def centres(self, contexts: Contexts) -> Floats:
        if isinstance(self.action, str):
            return contexts.column(self.action, Kind.NUMBER).to_numpy()
        with users_code("The continuous policy"):
            frame = contexts.table(self._inputs)
            answer = self._function(frame) if self._function else self.action
            answer = frame.select(answer).to_series() if isinstance(answer, pl.Expr) else answer
            centres = np.broadcast_to(np.asarray(answer, float).ravel(), len(contexts))
        if not np.isfinite(centres).all():
            raise ReplayError("The continuous policy must give a finite amount for each row, missing values too.")
        return centres

    def logged_probability(self, batch: Batch) -> Floats:
        return self._density((batch.action.to_numpy() - self.centres(batch)) / self.bandwidth)

    def draw(self, contexts: Contexts, draws: Floats) -> tuple[Floats, Floats]:
        """An amount for each row's uniform draw, and its density."""
        z = 2 * draws - 1 if self.kernel == "uniform" else 2 * np.sin(np.arcsin(2 * draws - 1) / 3)
        return self.centres(contexts) + self.bandwidth * z, self._density(z)

    @property
    def shortcoming(self) -> str:
        return "A continuous policy has a density, but this job needs a probability for each action."

    def shares_between(self, contexts: Contexts, edges: Floats) -> Floats:
        below = self._share_below((edges - self.centres(contexts)[:, None]) / self.bandwidth)
        return np.diff(below, axis=1, prepend=0.0, append=1.0)

    def check(self, log: Log) -> None:
        if not log.roles.continuous:
            raise ReplayError("A continuous policy needs a log whose propensity is a density: say --continuous.")

    def doubts(self, log: Log) -> list[str]:
        span = logged_span(log)

        def outside(batch: Batch) -> float:
            low, high = (self._share_below((edge - self.centres(batch)) / self.bandwidth) for edge in span)
            return float(batch.events @ (1 - high + low))

        share = log.fold(outside, self.needs)[0] / log.census().events
        logged = f"the logged amounts, which run from {span[0]:.4g} to {span[1]:.4g}"
        return [f"{share:.0%} of its traffic falls outside {logged}."] if share > MOST_OUTSIDE else []

    @property
    def _function(self) -> FrameFunction | None:
        return getattr(self.action, "predict", self.action if callable(self.action) else None)

    @property
    def _inputs(self) -> list[str]:
        if isinstance(self.action, pl.Expr):
            return list(dict.fromkeys(self.action.meta.root_names()))
        return list(map(str, self.columns or names_of(self.action)))

    def _density(self, z: Floats) -> Floats:
        return (0.5 if self.kernel == "uniform" else 0.75 * (1 - z**2)) * (np.abs(z) <= 1) / self.bandwidth

    def _share_below(self, z: Floats) -> Floats:
        z = np.clip(z, -1, 1)
        return 0.5 + (z / 2 if self.kernel == "uniform" else z * (3 - z**2) / 4)


def around(text: str, log: Log) -> Smoothed:
    """The SPEC `around:AMOUNT:BANDWIDTH`, where the amount is a number or a column."""
    amount, _, bandwidth = text.rpartition(":")
    if not amount:
        raise ReplayError(f"around:{text} lacks a bandwidth. Write around:AMOUNT:BANDWIDTH, as in around:1.2:0.25.")
    try:
        action: float | str = float(amount)
    except ValueError:
        action = log.column(amount)
    return Smoothed(action, float(number_or_word("bandwidth", bandwidth, (), positive=True)))


def logged_span(log: Log) -> tuple[float, float]:
    """The lowest and the highest amount."""
    low, high = np.inf, -np.inf
    for least, most in log.map(lambda batch: (batch.action.to_numpy().min(), batch.action.to_numpy().max())):
        low, high = min(low, float(least)), max(high, float(most))
    return low, high
