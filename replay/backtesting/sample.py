"""A bounded sample of the rows from some point on, kept up to date as they go by."""

from dataclasses import dataclass, field, replace

from replay.backtesting.timetable import Past
from replay.logs.batch import Batch
from replay.logs.sample import Sampler


@dataclass
class RunningSample:
    """A row's chance only falls as more rows come, so each sample is among the last one and the rows since."""

    sampler: Sampler  # Its share of unusual outcomes is set anew for each period.
    since: Past | None = None  # None for the log's first row.
    kept: list[Batch] = field(default_factory=list)

    def rows(self, past: Past) -> int:
        return past.census.rows - (self.since.census.rows if self.since else 0)

    def add(self, batch: Batch, past: Past) -> None:
        """The batch is of that past."""
        if kept := self._sampler(past).thin(batch, past.stop):
            self.kept.append(kept)

    def drawn(self, past: Past) -> Batch | None:
        if not self.kept:
            return None
        sampler = self._sampler(past)
        self.kept = [sampler.thin(Batch.concat(self.kept), past.stop)]
        return sampler.weigh(self.kept[0], past.stop)

    def _sampler(self, past: Past) -> Sampler:
        usual, since = self.sampler.usual_reward, self.since
        share = 1 - (past.census.rewards[usual] - (since.census.rewards[usual] if since else 0)) / self.rows(past)
        return replace(self.sampler, unusual_share=min(share, 1.0), start=since.stop if since else 0)
