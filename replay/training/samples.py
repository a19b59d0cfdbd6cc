"""The one pass that comes before learning: samples to fit experts on, and what a policy keeps of its rows."""

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import NOTHING, Needs
from replay.logs.sample import Pile, Sampler, usual_reward
from replay.training.fingerprint import Fingerprint
from replay.training.single import ActionSums, Ranking

SAMPLE_ROWS = 300_000
EARLY_SAMPLE_ROWS = 60_000  # Experts that only the replay will use are fitted on less.
EARLY_SHARE = 0.3  # Of a sample's bytes, likewise.


@dataclass(frozen=True)
class Samples:
    before: dict[int, Batch]  # By the row before which each was drawn.
    stretches: Batch
    ranking: Ranking | None  # Of the actions, on all the training rows; None where the action is an amount.

    @classmethod
    def of(cls, log: Log, needs: Needs, stops: list[int], seed: int) -> Samples:
        """`stops` ends with the number of training rows."""
        needs |= log.cluster_key.needs if log.cluster_key else NOTHING
        samplers = {stop: Sampler.for_log(log, needs, EARLY_SAMPLE_ROWS, seed, EARLY_SHARE) for stop in stops[:-1]}
        samplers[stops[-1]] = Sampler.for_log(log, needs, SAMPLE_ROWS, seed)
        is_discrete = not log.roles.continuous

        def survey(batch: Batch) -> tuple[list[Batch], ActionSums | None]:
            drawn = [sampler.thin(batch, stop) for stop, sampler in samplers.items()]
            stretches = Fingerprint.stretches(batch, stops[-1], needs)
            return [*drawn, stretches], ActionSums.of(batch) if is_discrete else None

        piles: list[Pile] = []
        sums = None
        for rows, more in log.between(0, stops[-1]).map(survey, needs):
            new = [Pile.of(each) for each in rows]
            piles = list(map(add, piles, new, strict=True)) if piles else new
            sums = sums + more if sums and more else more
        *drawn, stretches = (pile.rows() for pile in piles)
        weighed = {stop: samplers[stop].weigh(rows, stop) for stop, rows in zip(stops, drawn, strict=True)}
        return cls(weighed, stretches, sums.ranking() if sums else None)

    @property
    def whole(self) -> Batch:
        """Of all the training rows."""
        return self.before[max(self.before)]

    def taken(self, stop: int) -> Batch | None:
        """For its one fit. Only the last is kept after that, and without what the fit has worked out from it."""
        return replace(self.whole) if stop == max(self.before) else self.before.pop(stop, None)

    def usual_loss(self, stop: int) -> tuple[float, bool]:
        """The loss that most rows before `stop` have, or else their mean; and whether it is the former."""
        sample = self.before[stop]
        middle = usual_reward(sample)
        is_usual = np.average(sample.reward == middle, weights=sample.events) > 0.75
        return 0.0 - float(middle if is_usual else np.average(sample.reward, weights=sample.events)), bool(is_usual)
