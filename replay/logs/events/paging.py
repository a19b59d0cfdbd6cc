"""`--slot`: the rows that share an id are brought together as a page, from its top slot down."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids
from replay.logs.census import MAX_ACTIONS
from replay.logs.distinct import Distinct
from replay.logs.events.engine import engine
from replay.logs.events.grouping import Together
from replay.logs.events.sources import is_event, numbered
from replay.logs.formats.source import DEPTH, FAULT, IGNORED, Source, Wrapped
from replay.logs.roles import Roles, find_column
from replay.logs.slots import MAX_SLOTS, Slots
from replay.pages import Pages

FEW_GAPS = 0.01  # Of the rows. An export may start or end in the middle of a page.


@dataclass(frozen=True)
class Paging:
    """What one light pass over a log's ids and slots shows."""

    slots: Slots
    shares_actions: bool  # Some action stands in one slot here, and in another there.
    shares_ids: bool = False
    is_together: bool = True  # No other row stands between those of a page.
    lacking: str | None = None  # Why its rows cannot be taken as whole pages.

    @classmethod
    def of(cls, parts: Sequence[Source], roles: Roles, selected: Collection[str]) -> Paging:
        """`selected` are the columns that `--where` reads."""
        slot = str(roles.slot)
        survey = _Survey(slot, None if roles.paged else roles.id, roles.action)
        lengths, scattered = survey.lengths(parts)
        slots = Slots.in_order(slot, list(survey.rows))
        # Without gaps, each slot has a row for every page that is long enough to reach it.
        reaching = (sum(count for length, count in lengths.items() if length > depth) for depth in range(len(slots)))
        misplaced = sum(abs(survey.rows[label] - due) for label, due in zip(slots.labels, reaching, strict=True))
        # Sampling or loss would leave pages of every length, so where all have one length the gaps are their own.
        few, usual = FEW_GAPS * survey.rows.total(), max((each * count for each, count in lengths.items()), default=0)
        commonest = max(lengths, key=lengths.__getitem__, default=0)
        is_regular = survey.rows.total() - usual <= few and commonest <= len(slots)
        has_gaps = survey.id and misplaced > 2 * few and not is_regular
        shares_ids = max(lengths, default=0) > 1
        causes = {
            f"the log has only one {slot}": len(slots) < 2,
            "the log has no page id": not roles.paged and not roles.id,
            f"no two rows share a {roles.id}": survey.id and not shares_ids,
            f"many rows have no {roles.id}": survey.blanks > few,
            "its rows must keep their order": scattered and not roles.outcome,
            f"--where selects on {slot}": slot in selected,
            f"many values of {roles.id} lack a slot, or have one twice": has_gaps,
        }
        return cls(
            slots,
            survey.places is None,
            shares_ids,
            not scattered,
            next((cause for cause, holds in causes.items() if holds), None),
        )

    def in_pages(self, parts: Sequence[Source], roles: Roles) -> list[Source]:
        if self.lacking:
            return list(parts)
        id = None if roles.paged else roles.id
        if not self.is_together:
            return [InPages(Together(parts, str(id)), self.slots, id)]
        return [InPages(part, self.slots, id) for part in parts]


@dataclass
class _Survey:
    slot: str
    id: str | None
    action: str | None
    rows: Counter[str] = field(default_factory=Counter)  # By slot, in the order in which those first came.
    blanks: int = 0  # Rows with no id.
    places: pl.DataFrame | None = field(default_factory=pl.DataFrame)  # Each action's slot, until one has had two.

    def lengths(self, parts: Sequence[Source]) -> tuple[dict[int, int], int]:
        """The number of ids with each number of rows, and of the ids whose rows stand apart."""
        runs = self._runs(parts)
        if not self.id:
            return {}, len(list(runs))
        with engine("200MB") as running:
            running.feed("runs", runs, pl.Schema({"key": pl.UInt64(), "rows": pl.Int64(), "new": pl.Int64()}))
            found = running.rows(
                "SELECT length, count(*), count_if(runs > 1) FROM"
                " (SELECT sum(rows) AS length, sum(new) AS runs FROM runs GROUP BY key) GROUP BY length"
            )
        return {length: count for length, count, _ in found}, sum(apart for *_, apart in found)

    def _runs(self, parts: Sequence[Source]) -> Iterator[pl.DataFrame]:
        """Stretches of rows with one id. One that only goes on from the frame before is not new."""
        are_numbers = self.id and all(part.schema[find_column(self.id, part.schema)].is_integer() for part in parts)
        for part in parts:
            names, last = [find_column(name, part.schema, part.name) for name in (self.slot, self.id) if name], None
            action = (
                [find_column(self.action, part.schema, part.name)] if self.action and self.places is not None else []
            )
            for frame in filter(len, map(_events, part.frames([*names, *action]))):
                self._count(frame[names[0]])
                if action and self.places is not None:
                    new = frame.select(action=action[0], slot=names[0]).unique()
                    known = pl.concat(
                        [self.places, pl.DataFrame([*map(as_ids, new)]).drop_nulls()], how="diagonal"
                    ).unique()
                    self.places = known if len(known) == known["action"].n_unique() <= MAX_ACTIONS else None
                if self.id:
                    ids = frame[names[1]].cast(pl.Int128) if are_numbers else as_ids(frame[names[1]])
                    keys, self.blanks = ids.hash().to_numpy(), self.blanks + ids.null_count()
                    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
                    is_new = np.append(keys[0] != last, np.ones(len(starts) - 1, np.int64))
                    yield pl.DataFrame({"key": keys[starts], "rows": np.diff(starts, append=len(keys)), "new": is_new})
                    last = keys[-1]

    def _count(self, slots: pl.Series) -> None:
        found = Distinct(slots)
        counts = np.bincount(found.codes)
        for code in pl.Series(found.codes).unique(maintain_order=True):
            if (label := found.ids.labels[code]) is not None:
                self.rows[label] += int(counts[code])
        if len(self.rows) > MAX_SLOTS:
            raise ReplayError(
                f"{self.slot} has more than {MAX_SLOTS} different values, which is the limit for --slot. If it is no"
                " place on a page, name it in --context instead."
            )


def _events(frame: pl.DataFrame) -> pl.DataFrame:
    return frame if (flags := is_event(frame)).all() else frame.filter(flags)


class InPages(Wrapped):
    """A source whose frames hold whole pages, with each row's DEPTH. It is not split, since that could cut one."""

    def __init__(self, part: Source, slots: Slots, id: str | None) -> None:
        super().__init__(part)
        self.slots, self.id = slots, id

    def head(self, records: int) -> Source:
        return InPages(self.part.head(records + MAX_SLOTS), self.slots, self.id)

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        own = [find_column(name, self.schema, self.name) for name in (self.slots.column, self.id) if name]
        waiting = None
        for frame in numbered(self.part.frames(list(dict.fromkeys([*columns, *own])), {*numeric} - {*own})):
            if not (events := is_event(frame)).all():
                yield frame.filter(~events)
                frame = frame.filter(events)
            if events.any():
                frame = frame.drop(FAULT, IGNORED, strict=False)
                frame = frame if waiting is None else pl.concat([waiting, frame], how="vertical_relaxed", rechunk=True)
                frame, last = self._ordered(frame, *own)
                waiting = frame[last:].drop(DEPTH)  # The next frame may go on with it.
                yield frame[:last]
        if waiting is not None:
            yield self._ordered(waiting, *own)[0]

    def _ordered(self, frame: pl.DataFrame, slot: str, id: str | None = None) -> tuple[pl.DataFrame, int]:
        """With the first row of its last page."""
        places = self.slots.places(frame[slot])
        is_new = np.append(True, places[1:] <= places[:-1])
        if id:
            ids = frame[id] if frame[id].dtype.is_integer() else as_ids(frame[id])
            is_other = ids.ne_missing(ids.shift()).to_numpy()
            if (is_new & ~is_other).any():
                order = np.lexsort((places, is_other.cumsum()))
                frame, is_new = frame[order], np.append(True, np.diff(places[order]) <= 0)
            is_new |= is_other
        last = int(np.flatnonzero(is_other if id else is_new)[-1])
        return frame.with_columns(pl.Series(DEPTH, Pages.starting(is_new).depths)), last
