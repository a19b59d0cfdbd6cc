"""`--outcomes`: the table of clicks or purchases, and how it is to be joined to the impressions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids
from replay.logs.cells.numbers import as_numbers
from replay.logs.formats.source import Source
from replay.logs.formula import Formula
from replay.logs.log import Log
from replay.logs.needs import NOTHING, Kind, Needs, metric_key
from replay.logs.roles import TIME_NAMES, find_column, spelled_in
from replay.logs.spellings import Spellings

CLICKS = ("click", "clicked", "is_click")  # An impression has one of these at most.
OUTCOME_NAMES = r"(?i)reward|loss|outcome|label|clicks|(is_)?(converted|conversions?|purchased)"


@dataclass(frozen=True)
class OutcomeTable:
    log: Log
    keys: tuple[str, ...]  # The event's id; on a page, also what tells its slots apart.
    values: dict[str, Formula | None]  # By the column that each adds. With no formula, any match counts as 1.
    time: str | None

    @cached_property
    def adds_up(self) -> list[bool]:
        """For each value. An impression has one click at most, and meets a condition or does not."""
        return [
            each is not None and each.name.casefold() not in CLICKS and not each.is_condition
            for each in self.values.values()
        ]

    def has_whole_ids(self) -> bool:
        return has_whole_ids(self.log.sources, self.keys)

    def frames(self, as_whole: bool) -> Iterator[pl.DataFrame]:
        """Of `key`, `at`, `value0` and so on, and `content`, which identical rows share."""
        formulas = {metric_key(name): each for name, each in self.values.items() if each}
        log, adds_up = self.log.measuring(formulas, self.log.sources), any(self.adds_up)
        needs = Needs.of(self.keys, Kind.CATEGORY) | Needs.of(filter(None, [self.time]), Kind.TIME)

        def frame(batch: Batch) -> pl.DataFrame:
            values = (batch.metric(name) if each else np.ones(len(batch)) for name, each in self.values.items())
            return pl.DataFrame(
                {
                    "key": joining_key([batch.column(name, Kind.CATEGORY) for name in self.keys], as_whole),
                    "at": batch.column(self.time, Kind.TIME).to_physical() if self.time else np.zeros(len(batch), int),
                    **dict(zip(self.labels, values, strict=True)),
                    "content": log.row_key.hashes(batch) if adds_up else batch.position.astype(np.uint64),
                }
            )

        return log.map(frame, needs | (log.row_key.needs if adds_up else NOTHING))

    @property
    def labels(self) -> list[str]:
        """The values' names in the engine, which no user's text enters."""
        return [f"value{number}" for number in range(len(self.values))]


def has_whole_ids(sources: Sequence[Source], keys: Sequence[str]) -> bool:
    types = (each.schema[find_column(keys[0], each.schema, each.name)] for each in sources)
    return len(keys) == 1 and all(dtype.is_integer() for dtype in types)


def joining_key(columns: Sequence[pl.Series], as_whole: bool) -> pl.Series:
    """Text, so that 7 meets "7"; unless both sides have whole numbers, which are quicker."""
    if as_whole:
        return columns[0].cast(pl.Int64, wrap_numerical=True)
    first, *others = map(as_ids, columns)
    return first + " with " + others[0] if others else first


def time_column(sources: Sequence[Source], flag: str) -> str:
    """The one that holds times. Beside a column of times, one of mere dates is passed over."""
    schema = sources[0].schema
    found = [name for name in schema if re.search(TIME_NAMES, name)]
    plain = (name for name, dtype in schema.items() if not dtype.is_nested())
    found = found or [name for name, each in Spellings(sources).of(plain).items() if each.holds == "time"]
    found = [name for name in found if schema[name] != pl.Date and not re.search(r"(?i)date$", name)] or found
    if len(found) != 1:
        choice = f"could be any of {listed(found)}" if found else f"is none of {listed(schema, 30)}"
        raise ReplayError(
            f"--window needs the time of each row of {sources[0].name}, which {choice}. Say {flag} COLUMN."
        )
    return found[0]


def click_column(sources: Sequence[Source]) -> str | None:
    """A table that has one may list impressions that were not clicked. Under another name, the user must say."""
    columns = sources[0].schema
    if click := next(filter(None, (spelled_in(name, columns) for name in CLICKS)), None):
        return click
    named = [name for name in columns if re.fullmatch(OUTCOME_NAMES, name)]
    for name in named:
        if any((as_numbers(head[name]) == 0).any() for head in islice(sources[0].frames([name]), 1)):
            raise ReplayError(
                f"{sources[0].name} has rows on which {name!r} is 0, and any row would count as 1. Say --reward {name},"
                f" or --loss {name}."
            )
    return None
