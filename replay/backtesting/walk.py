"""One run that is brought up to date for each period, at a small part of the cost of training each from scratch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from replay.backtesting.timetable import Past
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.sample import Sampler, draw_sample
from replay.models.examples import Whole
from replay.training.defaults import DefaultPool
from replay.training.run import Run
from replay.training.trainers.base import DiscreteTrainer

Retraining = Literal["from scratch", "refitted", "corrected", "replayed", "unchanged"]
FROM_SCRATCH = (0, 7, 63)  # Among the judged periods. Models that were set aside get another chance on a longer past.
DEFAULT_GROWTH, OWN_GROWTH = 2.0, 1.25  # Of the past, between refits. Only the default pool is corrected in between.
RECENT_ROWS, REFIT_ROWS = 30_000, 100_000


def walk(
    log: Log, pasts: list[Past], start: Callable[[Log, int], Run], from_scratch: bool, seed: int
) -> Iterator[tuple[Run, Retraining]]:
    """The run as it stands when each period begins. It moves on with the next step, so freeze it first."""
    firsts = [number for number in range(len(pasts)) if from_scratch or number in FROM_SCRATCH]
    for first, last in pairwise([*firsts, len(pasts)]):
        past, *later = pasts[first:last]
        run = start(log.between(0, past.stop), past.stop)
        yield run, "from scratch"
        rows = log.between(past.stop, pasts[last - 1].stop).map(lambda batch: batch, run.needs)
        walker = _Walker(log, run, rows, past, seed)
        yield from ((run, walker.advance(each)) for each in later)


@dataclass
class _Walker:
    log: Log
    run: Run
    rows: Iterator[Batch]  # One stream serves many periods, since a file of text cannot be opened in its middle.
    fitted: Past  # When the experts were last fitted.
    seed: int
    waiting: Batch | None = None  # Read, and not yet learned from.
    recent: list[Batch] = field(default_factory=list)  # A sample of the rows since that fit.

    def advance(self, past: Past) -> Retraining:
        run, pool = self.run, self.run.pool
        if past.stop == run.rows:
            return "unchanged"
        growth = DEFAULT_GROWTH if isinstance(pool, DefaultPool) else OWN_GROWTH
        is_due = past.census.rows >= growth * self.fitted.census.rows
        sampler = self._sampler(past) if isinstance(pool, DefaultPool) and not is_due else None
        for batch in self._until(past.stop):
            self._replay(batch, past)
            self.recent += [sampler.thin(batch, past.stop)] if sampler else []
        self._reach(past)
        if pool and pool.inputs and is_due:
            sample = draw_sample(run.log, run.needs, REFIT_ROWS, self.seed)
            run.advise(pool.fit(sample, self.seed, Whole(run.log, past.census)))
            self.fitted, self.recent = past, []
            return "refitted"
        if isinstance(pool, DefaultPool) and sampler and any(self.recent):
            # A row's chance only falls as more rows come, so the next sample is among these.
            self.recent = [kept := sampler.thin(Batch.concat(self.recent), past.stop)]
            rows = past.census.rows - self.fitted.census.rows
            run.advise(pool.correct(sampler.weigh(kept, past.stop), rows, self.seed))
            return "corrected"
        return "replayed"

    def _until(self, stop: int) -> Iterator[Batch]:
        while batch := self.waiting or next(self.rows, None):
            cut = int(batch.position.searchsorted(stop))
            self.waiting = batch.take(slice(cut, None))
            if cut:
                yield batch.take(slice(cut))
            if self.waiting:
                return

    def _replay(self, batch: Batch, past: Past) -> None:
        for entrant in self.run.entrants:
            trainer = entrant.trainer
            if isinstance(trainer, DiscreteTrainer):
                trainer.meet(batch)
            keep = past.census.smallest_chance if trainer.state.problem.mode == "rejection" else None
            entrant.learn(trainer.lesson(batch), keep)

    def _reach(self, past: Past) -> None:
        """The theory's rate is tuned for the rows so far, as it would be from scratch."""
        run = self.run
        for state in (entrant.trainer.state for entrant in run.entrants):
            horizon = round((state.problem.horizon or 1) * past.stop / run.rows)
            state.problem = replace(state.problem, horizon=horizon)
        run.log, run.census, run.rows = self.log.between(0, past.stop), past.census, past.stop

    def _sampler(self, past: Past) -> Sampler:
        """Of the rows since the last fit."""
        before, usual = self.fitted.census, self.fitted.census.usual_reward
        share = 1 - (past.census.rewards[usual] - before.rewards[usual]) / (past.census.rows - before.rows)
        size = Sampler.size_for(self.run.needs, RECENT_ROWS)
        return Sampler(size, usual, min(share, 1.0), self.seed, self.fitted.stop, self.log.density)
