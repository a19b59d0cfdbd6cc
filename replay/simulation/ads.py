"""An ad-click world whose true click rates are known, and the logs that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax

from replay.arrays import Floats, pick
from replay.errors import ReplayError, suggestion
from replay.logs.batch import MAX_CELLS
from replay.logs.log import Log
from replay.logs.scan import scan
from replay.policies.base import in_full
from replay.policies.resolving import as_policy

DEVICES = {"mobile": 0.55, "desktop": 0.35, "tablet": 0.10}
COUNTRIES = {"US": 0.35, "DE": 0.2, "JP": 0.15, "BR": 0.15, "IN": 0.1, "FR": 0.05}
CONTEXT = ("device", "country", "hour", "age", "interest", "returning")
LOGGERS = ("softmax", "epsilon-greedy", "skewed", "uniform")
MAX_ADS = 10_000


@dataclass(frozen=True)
class AdWorld:
    ads: int = 10
    click_rate: float = 0.02  # Of an ad picked at random.
    seed: int = 0

    def __post_init__(self) -> None:
        if not 2 <= self.ads <= MAX_ADS:
            raise ReplayError(f"ads is {self.ads}, but must be from 2 to {MAX_ADS:,}.")
        if not 0 < self.click_rate < 1:
            raise ReplayError(f"click_rate is {self.click_rate}, but must lie between 0 and 1.")

    @property
    def ids(self) -> pl.Series:
        return pl.Series("ad", [f"ad{number:0{len(str(self.ads - 1))}}" for number in range(self.ads)])

    def contexts(self, rows: int, rng: np.random.Generator) -> pl.DataFrame:
        age = rng.triangular(18, 30, 80, rows).round()
        return pl.DataFrame(
            {
                "device": pl.Series(list(DEVICES)).gather(rng.choice(len(DEVICES), rows, p=list(DEVICES.values()))),
                "country": pl.Series(list(COUNTRIES)).gather(
                    rng.choice(len(COUNTRIES), rows, p=list(COUNTRIES.values()))
                ),
                "hour": rng.integers(0, 24, rows),
                "age": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, age), nan_to_null=True),
                "interest": rng.normal(size=rows).round(3),
                "returning": rng.random(rows) < 0.3,
            }
        )

    def click_rates(self, contexts: pl.DataFrame) -> Floats:
        """The truth: rows × ads."""
        return expit(self._appeal(contexts) + self._intercept)

    def logger_probabilities(self, contexts: pl.DataFrame, logger: str) -> Floats:
        """Production: it knows a little, out of date, about devices and interest."""
        if logger not in LOGGERS:
            raise ReplayError(f"There is no logger {logger!r}. {suggestion(logger, LOGGERS)}")
        beliefs = _traits(contexts) @ self._beliefs
        even = np.full(beliefs.shape, 1 / self.ads)
        if logger == "softmax":
            return 0.8 * softmax(beliefs, axis=1) + 0.2 * even
        if logger == "epsilon-greedy":
            return 0.7 * (beliefs.argmax(axis=1)[:, None] == np.arange(self.ads)) + 0.3 * even
        popularity = 1 / np.arange(1, self.ads + 1) ** 1.5
        return even * self.ads * popularity / popularity.sum() if logger == "skewed" else even

    def frames(self, rows: int, logger: str = "softmax", seed: int = 0) -> Iterator[pl.DataFrame]:
        """A log, a bounded frame at a time."""
        rng = np.random.default_rng([self.seed, seed, 1])
        step = min(100_000, MAX_CELLS // self.ads)
        for start in range(0, rows, step):
            contexts = self.contexts(min(step, rows - start), rng)
            probabilities = self.logger_probabilities(contexts, logger)
            shown = np.arange(contexts.height), pick(probabilities, rng.random(contexts.height))
            clicked = rng.random(contexts.height) < self.click_rates(contexts)[shown]
            yield contexts.with_columns(
                ad=self.ids.gather(shown[1]), propensity=probabilities[shown], click=clicked.astype(np.int8)
            )

    def log(self, rows: int, logger: str = "softmax", seed: int = 0) -> Log:
        """A log held in memory, ready for any job."""
        return scan(pl.concat(self.frames(rows, logger, seed)), context=CONTEXT, actions=self.ids)

    def value_of(self, policy: object, rows: int = 100_000) -> float:
        visitors = self.log(rows, seed=2**31)
        playing = in_full(as_policy(policy, visitors))
        needs = playing.needs | playing.needs.of(CONTEXT, choices=True)
        earned, _ = visitors.fold(
            lambda batch: (playing.probabilities(batch) * self.click_rates(batch.table(CONTEXT))).sum(), needs
        )
        return float(earned / rows)

    def logger_value(self, logger: str = "softmax") -> float:
        return self.value_of(lambda contexts: self.logger_probabilities(contexts, logger))

    def best_value(self) -> float:
        return self.value_of(lambda contexts: self.ids.gather(self.click_rates(contexts).argmax(axis=1)))

    @cached_property
    def _tastes(self) -> Floats:
        """Traits × ads."""
        rng = np.random.default_rng([self.seed, 0])
        return rng.normal(size=(len(_STRENGTHS), self.ads)) * _STRENGTHS[:, None]

    @cached_property
    def _beliefs(self) -> Floats:
        known = np.arange(len(_STRENGTHS)) < 5
        noise = np.random.default_rng([self.seed, 2]).normal(scale=0.4, size=self._tastes.shape)
        return (self._tastes + noise) * known[:, None]

    @cached_property
    def _intercept(self) -> float:
        appeal = self._appeal(self.contexts(MAX_CELLS // max(self.ads, 100), np.random.default_rng([self.seed, 3])))
        intercept = logit(self.click_rate)
        for _ in range(8):
            intercept += logit(self.click_rate) - logit(expit(appeal + intercept).mean())
        return float(intercept)

    def _appeal(self, contexts: pl.DataFrame) -> Floats:
        return _traits(contexts) @ self._tastes


def _one_of(column: str, levels: dict[str, float]) -> list[tuple[pl.Expr, float]]:
    return [(pl.col(column).cast(pl.String) == level, 0.35) for level in levels]


_age, _angle = pl.col("age").fill_null(40), pl.col("hour") * (2 * np.pi / 24)
# What ads appeal to, and how strongly they differ in it. The last six are beyond a linear model.
_TRAITS = [
    (pl.col("hour").is_not_null(), 0.3),
    *_one_of("device", DEVICES),
    (pl.col("interest"), 0.35),
    *_one_of("country", COUNTRIES),
    (pl.col("returning"), 0.3),
    (_angle.sin(), 0.35),
    (_angle.cos(), 0.35),
    ((-(((_age - 30) / 7) ** 2)).exp(), 0.6),
    (_age > 55, 0.5),
    (pl.col("interest").abs() > 1, 0.4),
    ((pl.col("device").cast(pl.String) == "mobile") & (pl.col("interest") > 0), 0.5),
]
_STRENGTHS = np.array([strength for _, strength in _TRAITS])


def _traits(contexts: pl.DataFrame) -> Floats:
    return contexts.select(trait.cast(pl.Float64).alias(str(n)) for n, (trait, _) in enumerate(_TRAITS)).to_numpy()
