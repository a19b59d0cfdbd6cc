"""One run that is brought up to date for each period, at a small part of the cost of training each from scratch."""

from collections.abc import Iterator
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
from replay.training.samples import EARLY_SAMPLE_ROWS, SAMPLE_ROWS
from replay.training.settings import Recipe
from replay.training.trainers.base import DiscreteTrainer

Retraining = Literal["from scratch", "refitted", "corrected", "replayed", "unchanged"]
FROM_SCRATCH = (0, 7, 63)  # Among the judged periods. Models that were set aside get another chance on a longer past.
# Experts are refitted once the past has grown by so much. The default pool can wait, since it is corrected meanwhile.
DEFAULT_GROWTH, OWN_GROWTH = 1.5, 1.25
RECENT_ROWS = 30_000


def walk(log: Log, pasts: list[Past], recipe: Recipe, from_scratch: bool) -> Iterator[tuple[Run, Retraining]]:
    """The run as it stands when each period begins. It moves on with the next step, so freeze it first."""
    firsts = [number for number in range(len(pasts)) if from_scratch or number in FROM_SCRATCH]
    for first, last in pairwise([*firsts, len(pasts)]):
        past, *later = pasts[first:last]
        run = Run.start(recipe.learners, recipe.experts, log.between(0, past.stop), past.stop, recipe.problem)
        yield run, "from scratch"
        rows = log.between(past.stop, pasts[last - 1].stop).map(lambda batch: batch, run.needs)
        walker = _Walker(log, run, rows, past, recipe.problem.seed)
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
        is_default = isinstance(
            pool, DefaultPool
        )  # Its sample can be small, since `effects` goes on to the whole past.
        growth, size = (DEFAULT_GROWTH, EARLY_SAMPLE_ROWS) if is_default else (OWN_GROWTH, SAMPLE_ROWS)
        is_due = past.census.rows >= growth * self.fitted.census.rows
        sampler = self._sampler(past) if is_default and not is_due else None
        for batch in self._until(past.stop):
            self._replay(batch, past)
            self.recent += [sampler.thin(batch, past.stop)] if sampler else []
        self._reach(past)
        if pool and pool.inputs and is_due:
            sample = draw_sample(run.log, run.needs, size, self.seed)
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
