"""The places on a page in their order, and the same contexts as they would be in another place."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import index_in
from replay.logs.distinct import Distinct
from replay.logs.needs import Kind, Needs, Reading, key
from replay.logs.validation import convert

MAX_SLOTS = 500
# Words that tell a slot's place, from the first to the last.
ORDERS = (
    (
        "header",
        "hero",
        "top",
        "upper",
        "left",
        "mid",
        "middle",
        "center",
        "centre",
        "right",
        "lower",
        "bottom",
        "footer",
    ),
    ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"),
)


@dataclass(frozen=True, eq=False)
class Slots:
    column: str
    labels: pl.Series  # As text, from the top down.

    @classmethod
    def in_order(cls, column: str, found: list[str]) -> Slots:
        """By their numbers or their words, and failing those, as they were found."""
        numbers = [tuple(map(float, re.findall(r"(?:^-)?\d+(?:\.\d+)?", label))) for label in found]
        words, places = [label.casefold() for label in found], list(range(len(found)))
        if all(numbers) and len(set(numbers)) == len(found):
            places.sort(key=numbers.__getitem__)
        elif order := next((each for each in ORDERS if set(words) <= set(each)), None):
            places.sort(key=lambda place: order.index(words[place]))
        elif all(len(word) == 1 for word in words):
            places.sort(key=words.__getitem__)
        return cls(column, pl.Series([found[place] for place in places], dtype=pl.String))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def needs(self) -> Needs:
        return Needs.of([self.column], Kind.CATEGORY)

    def places(self, values: pl.Series) -> Ints:
        """Each value's place from the top. An empty one comes last."""
        found = Distinct(values)
        ids, places = found.ids.labels, index_in(found.ids.labels, self.labels)
        if (unknown := (places < 0) & ids.is_not_null().to_numpy()).any():
            raise ReplayError(
                f"{self.column} is {ids[int(unknown.argmax())]!r} on some rows, but the policy's pages have the slots"
                f" {listed(self.labels)}. Name the slots as the log that it was trained on did."
            )
        return np.where(places < 0, len(self) - 1, places)[found.codes]

    def of(self, contexts: Contexts) -> Ints:
        return self.places(contexts.column(self.column, Kind.CATEGORY))

    def read_as(self, needs: Needs) -> frozenset[tuple[str, Reading]]:
        """The ways in which those needs read the slot."""
        return frozenset(each for each in needs.columns if each[0].casefold() == self.column.casefold())

    def placed[Rows: Contexts](self, contexts: Rows, places: Ints, needs: Needs) -> Rows:
        """The same rows in those slots. Any past the last is like the last."""
        whole, frame = self.labels.cast(pl.Int64, strict=False), contexts.frame
        labels = whole if whole.cast(pl.String).equals(self.labels) else self.labels
        for name, kind in self.read_as(needs):
            values = convert(labels, kind)[0].gather(places.clip(max=len(self) - 1))
            own = frame.schema.get(key(name, kind), values.dtype)
            frame = frame.with_columns(values.cast(own, strict=False).alias(key(name, kind)))
        return replace(contexts, frame=frame)
