"""One run that is brought up to date for each period, at a small part of the cost of training each from scratch."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from replay.backtesting.sample import RunningSample
from replay.backtesting.timetable import Past
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.sample import Sampler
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
        if later:
            walker = _Walker(log.between(0, later[-1].stop), run, past, recipe.problem.seed)
            yield from ((run, walker.advance(each)) for each in later)


class _Walker:
    """One stream of rows serves all its periods, since a file of text cannot be opened in its middle."""

    def __init__(self, log: Log, run: Run, past: Past, seed: int) -> None:
        self.log, self.run, self.fitted, self.seed = log, run, past, seed
        self.pool = run.pool if run.pool and run.pool.inputs else None  # None where there is nothing to fit.
        self.rows = log.map(lambda batch: batch, run.needs)
        self.waiting: Batch | None = None
        is_default = isinstance(self.pool, DefaultPool)
        self.growth = DEFAULT_GROWTH if is_default else OWN_GROWTH
        # The default pool's sample can be small, since `effects` and `network` go on to the whole past.
        self.whole = self._sample(EARLY_SAMPLE_ROWS if is_default else SAMPLE_ROWS) if self.pool else None
        self.recent = self._sample(RECENT_ROWS, past) if is_default else None
        for batch in self._until(past.stop):
            if self.whole:
                self.whole.add(batch, past)

    def advance(self, past: Past) -> Retraining:
        run, pool = self.run, self.pool
        if past.stop == run.rows:
            return "unchanged"
        for batch in self._until(past.stop):
            self._replay(batch, past)
            for sample in filter(None, (self.whole, self.recent)):
                sample.add(batch, past)
        self._reach(past)
        is_due = past.census.rows >= self.growth * self.fitted.census.rows
        if pool and is_due and self.whole and (rows := self.whole.drawn(past)):
            run.advise(pool.fit(rows, self.seed, Whole(run.log, past.census)))
            self.fitted, self.recent = past, self.recent and RunningSample(self.recent.sampler, past)
            return "refitted"
        if isinstance(pool, DefaultPool) and self.recent and (rows := self.recent.drawn(past)):
            run.advise(pool.correct(rows, self.recent.rows(past), self.seed))
            return "corrected"
        return "replayed"

    def _sample(self, size: int, since: Past | None = None) -> RunningSample:
        return RunningSample(Sampler.for_log(self.run.log, self.run.needs, size, self.seed), since)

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
