"""A learner is its settings; starting one gives a state, which learns."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self, TypedDict, cast

import numpy as np

from replay.arrays import Flags, Floats, Ints, draws_at
from replay.errors import ReplayError, number_or_word
from replay.learners.loop import IPS, LIVE, PREDICT, REJECTION, Ledger, Rounds, learning_loop
from replay.learners.protocol import Logged, Observations, Played, Problem, Totals
from replay.learners.rates import RATES, Round, Schedule


class Basics(TypedDict):
    """How every state starts."""

    problem: Problem
    rate: float | str
    baseline: float
    tracks: bool


@dataclass
class Learner(ABC):
    """Settings only, so one learner can be started any number of times."""

    name: ClassVar[str]
    sees: ClassVar[str]  # advice, cells, actions, features, records or nothing
    rate, baseline = cast("float | str", "adaptive"), cast("float | str", "auto")  # Where they are no settings.

    def __post_init__(self) -> None:
        self.rate = number_or_word("rate", self.rate, RATES, positive=True)
        self.baseline = number_or_word("baseline", self.baseline, ("auto",))

    @abstractmethod
    def start(self, problem: Problem) -> Progress: ...

    def takes(self, setting: str) -> bool:
        return any(field.name == setting for field in fields(self))

    def tuned(self, **settings: object) -> Self:
        """With those of the settings that are given, and that it takes."""
        return replace(self, **{name: own for name, own in settings.items() if own is not None and self.takes(name)})

    def bound(self, problem: Problem, rounds: Floats) -> Floats | None:
        """The textbook's bound on expected regret after so many live rounds, for losses in [0, 1]."""
        return None

    @property
    def is_textbook(self) -> bool:
        """Whether these are settings for which `bound` is proved."""
        return self.baseline == 0 and self.rate != "adaptive"

    def _basics(self, problem: Problem) -> Basics:
        auto = self.baseline == "auto"
        tracks = auto and (problem.mode != "ips" or problem.usual_loss is None)
        Schedule.of(self.rate, problem.horizon)
        baseline = float((problem.usual_loss or 0.0) if auto else self.baseline)
        return Basics(problem=problem, rate=self.rate, baseline=baseline, tracks=tracks)


@dataclass(kw_only=True)
class Progress:
    """What every state holds. A state is all that a learner remembers, as plain data."""

    problem: Problem
    rate: float | str
    baseline: float  # subtracted from each loss
    tracks: bool  # whether the baseline is the running mean of the losses
    rows: int = 0  # offered so far
    rounds: int = 0  # played so far: fewer than the rows in rejection mode
    events: float = 0.0  # behind the running mean

    def expect(self, usual_loss: float, is_settled: bool) -> None:
        """Before the first round, tell it the problem's usual loss after all, and whether more rows could move it."""
        self.problem = replace(self.problem, usual_loss=usual_loss)
        if self.tracks:
            self.baseline, self.tracks = usual_loss, self.problem.mode != "ips" or not is_settled

    @property
    def schedule(self) -> Schedule:
        return Schedule.of(self.rate, self.problem.horizon)

    @property
    def ledger(self) -> Ledger:
        return Ledger(int(self.rounds), float(self.events), float(self.baseline))

    @ledger.setter
    def ledger(self, ledger: Ledger) -> None:
        self.rounds, self.events, self.baseline = int(ledger.rounds), float(ledger.events), float(ledger.baseline)


@dataclass(kw_only=True)
class State(Progress, ABC):
    """The state of a learner of discrete actions. Subclasses supply the algorithm: `steps`, `memory` and `inputs`."""

    steps: ClassVar[tuple[Callable[..., tuple[Floats, Floats]], Callable[..., object]]]
    memory: object = None

    @abstractmethod
    def inputs(self, seen: Observations) -> np.ndarray:
        """For each row, what the steps see of it."""

    @property
    def next_round(self) -> Round:
        """It explores where losses below the baseline are divided by its own probability, which needs a floor."""
        return Round(self.rounds + 1, self.schedule, self.tracks and self.problem.mode != "ips")

    @property
    def skips(self) -> bool:
        """Whether a row whose loss is the baseline needs only to be counted."""
        return self.problem.mode == "ips" and not self.tracks

    def needs(self, loss: Floats) -> Flags:
        """The rows whose observations `replay` needs. The answer does not change as the state learns."""
        return loss != self.baseline if self.skips else np.ones(len(loss), dtype=bool)

    def replay(self, seen: Observations, logged: Logged, keep: float | None = None) -> Totals:
        """Learn from a batch of a log. `seen` covers the needed rows, or all of them.

        Rejection mode keeps a row with probability `keep` · weight · p / propensity, so `keep` is at most the
        smallest propensity / weight in the whole log.
        """
        size = len(logged.loss)
        needed = np.flatnonzero(self.needs(logged.loss))
        if len(needed) < size == seen.shape[0]:
            seen = seen[needed]
        rounds = self._rounds(needed, *(part[needed] if len(needed) < size else part for part in logged))
        if seen.shape[1] == 1:
            rounds = rounds._replace(column=np.zeros_like(rounds.column))
        skipped_events = float(logged.weight.sum() - rounds.weight.sum()) if len(needed) < size else 0.0
        rejects = self.problem.mode == "rejection"
        if rejects:
            rounds = rounds._replace(draw=self._draws(rounds, "rejection") / _checked(keep, rounds))
        self.run(REJECTION if rejects else IPS, seen, rounds)
        self.rows += size
        self.rounds = self.rounds if rejects else self.rows
        return self._totals(seen, rounds, size, skipped_events)

    def play(self, seen: Observations, losses: Floats) -> Played:
        """Play live against a (rows, C) table of losses, learning only the loss of each action played."""
        rounds = self._rounds(np.arange(len(losses)))
        table = np.zeros(seen.shape)
        rounds = rounds._replace(draw=self._draws(rounds, "predict"), losses=plain(losses), table=table)
        self.run(LIVE, seen, rounds)
        self.rows += len(losses)
        return Played(rounds.column, table)

    def probabilities(self, seen: Observations) -> Floats:
        """(rows, C): what it would play in the next round. It learns nothing."""
        rounds = self._rounds(np.arange(seen.shape[0]))._replace(table=np.zeros(seen.shape))
        self.run(PREDICT, seen, rounds)
        return rounds.table

    def run(self, mode: int, seen: Observations, rounds: Rounds, until: int = sys.maxsize) -> int:
        if not len(rounds.position):
            return 0
        loop, inputs = learning_loop(*self.steps), self.inputs(seen)
        done, self.memory, self.ledger = loop(
            self.memory, inputs, mode, rounds, self.ledger, self.next_round, self.tracks, until
        )
        return done

    def _draws(self, rounds: Rounds, stream: str) -> Floats:
        return draws_at(rounds.position, self.problem.seed, stream)

    def _rounds(self, rows: Ints, *logged: np.ndarray) -> Rounds:
        size = len(rows)
        column, loss, propensity, weight = logged or (np.zeros(size), np.zeros(size), np.ones(size), np.ones(size))
        return Rounds(
            position=plain(self.rows + rows, np.int64),
            weight=plain(weight),
            column=plain(column, np.int64),
            loss=plain(loss),
            propensity=plain(propensity),
            draw=np.empty(0),
            own_draw=draws_at(self.rows + rows, self.problem.seed, "learner"),
            losses=np.empty((0, 0)),
            table=np.empty((0, 0)),
            target=np.empty(size),
            baseline=np.empty(size),
            probability=np.empty(size),
        )

    def _totals(self, seen: Observations, rounds: Rounds, size: int, skipped_events: float) -> Totals:
        """A policy's loss is the baseline, plus the IPS estimate of what the loss adds to it."""
        events = skipped_events + float(rounds.weight.sum())
        base = skipped_events * self.baseline + float(rounds.weight @ rounds.baseline)
        excess = rounds.weight * (rounds.loss - rounds.baseline) / rounds.propensity
        experts = np.zeros(())
        if (advice := seen.advice) is not None:
            experts = base + excess @ (advice if advice.ndim == 2 else advice[np.arange(len(advice)), rounds.column])
        kept = rounds.probability > 0
        unusual = int(np.count_nonzero(kept & (rounds.loss != (self.problem.usual_loss or 0.0))))
        if self.problem.mode == "rejection":
            count = int(kept.sum())
            return Totals(size, events, count, unusual, float(count), float(rounds.loss @ kept), experts)
        return Totals(size, events, size, unusual, events, base + float(excess @ rounds.target), experts)


def plain(array: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """The one memory layout that the loops are compiled for."""
    return np.require(array, dtype, ["C", "W"])


def _checked(keep: float | None, rounds: Rounds) -> float:
    most = float((rounds.propensity / rounds.weight).min(initial=np.inf))
    if keep is None or not 0 < keep <= most * (1 + 1e-6):
        raise ReplayError(f"Rejection replay needs keep in (0, {most:g}], the least propensity / weight, not {keep}.")
    return keep
