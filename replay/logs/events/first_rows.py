"""A table's first rows, which show whether its columns hold lists, and how those are written."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError
from replay.logs.cells.ids import is_missing
from replay.logs.cells.lists import BRACKETED, spelling_of_lists
from replay.logs.cells.spelling import PLAIN, Spelling
from replay.logs.events.exploded import NESTED, list_cells
from replay.logs.formats.file import FEW_RECORDS
from replay.logs.formats.source import FAULT, Source
from replay.logs.formula import names_in
from replay.logs.roles import spelled_in

SURE_MARKS = "|;"  # A comma or a space is as likely to stand inside a label or a number.


class FirstRows:
    """The log's first rows, of which a column is read when it is first asked for."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.schema = sources, sources[0].schema
        self.cells: dict[str, pl.Series] = {}

    def read(self, names: Iterable[str]) -> None:
        if not (new := [name for name in dict.fromkeys(names) if name not in self.cells]):
            return
        table = pl.DataFrame(schema={name: self.schema[name] for name in new})
        alike = (source for source in self.sources if dict(source.schema) == dict(self.schema))
        with suppress(ReplayError):  # What is wrong with the file is for the job to say.
            for frame in (frame for source in alike for frame in source.head(FEW_RECORDS).frames(new)):
                table = table.vstack((frame.filter(frame[FAULT].is_null()) if FAULT in frame else frame).select(new))
                if table.height >= FEW_RECORDS:
                    break
        self.cells |= table.head(FEW_RECORDS).to_dict()

    def spelling(self, name: str, marks: str) -> Spelling | None:
        """None unless the column holds lists, or text that is in brackets or parted by one of those marks."""
        if (dtype := self.schema[name]) != pl.String:
            return PLAIN if dtype in (pl.List, pl.Array) else None
        if not (text := self.text(name)).str.contains(rf"[\[({{{marks}]").any():
            return None
        if self.mostly(name, r"^\[\s*[\[\]]") and text.str.contains(r"^\[\s*\[").any():
            return NESTED
        found = spelling_of_lists(text, marks)
        return found if found.separator or self.mostly(name, BRACKETED) else None

    def text(self, name: str) -> pl.Series:
        self.read([name])
        return self.cells[name].filter(~is_missing(self.cells[name])).str.strip_chars()

    def mostly(self, name: str, pattern: str) -> bool:
        return share_of(self.text(name).str.contains(pattern).to_numpy()) > 0.5

    def lists(self, name: str, spelling: Spelling) -> pl.Series:
        self.read([name])
        return list_cells(self.cells[name], spelling)

    def named(self, given: Json, role: str) -> list[str]:
        """The columns that the user gave that role."""
        is_outcome = role in ("reward", "loss")
        names = [] if role not in given else names_in(given[role], self.schema) if is_outcome else [given[role]]
        return [own for name in names if (own := spelled_in(name, self.schema))]


def share_of(found: np.ndarray) -> float:
    return float(found.mean()) if len(found) else 0.0
