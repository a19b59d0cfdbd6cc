"""Rows sorted into a bounded number of parts, by a column that has not been seen whole.

Every value has a 64-bit key: a hash for a label, and for a number one that keeps its order. While there are too many
keys, their low bits are dropped. So the parts come out the same however the log is cut up.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.cells.ids import as_ids
from replay.logs.distinct import Distinct, distinct, places

PARTS = 128
BLOCK_ROWS = 125
_SIGN = np.uint64(1 << 63)
Scale = Literal["label", "number", "time", "row"]


@dataclass(frozen=True, eq=False)
class Axis:
    scale: Scale
    keys: Ints  # In order, without their `shift` low bits.
    limit: int = PARTS
    shift: int = 0
    labels: pl.Series | None = None  # One for each key, until labels have to share them.

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, values: pl.Series, limit: int = PARTS) -> tuple[Axis, Ints]:
        """The parts that these values make, and the part of each."""
        if values.dtype == pl.Datetime or values.dtype.is_numeric():
            numbers = values.to_physical().cast(pl.Float64).fill_null(-np.inf).to_numpy() + 0.0
            bits = numbers.view(np.int64)
            keys = (bits ^ (bits >> 63 | np.int64(-1 << 63))).view(np.uint64)
            return cls.of_keys("number" if values.dtype.is_numeric() else "time", keys, limit)
        return cls.of_labels(Distinct(values), limit)

    @classmethod
    def of_keys(cls, scale: Scale, keys: Ints, limit: int) -> tuple[Axis, Ints]:
        axis = cls(scale, distinct(keys), limit).within(limit)
        return axis, places(keys >> np.uint64(axis.shift) if axis.shift else keys, axis.keys)

    @classmethod
    def of_labels(cls, column: Distinct, limit: int) -> tuple[Axis, Ints]:
        if len(column.seen) > limit:
            return cls.of_keys("label", as_ids(column.values).hash().to_numpy(), limit)
        return cls("label", column.ids.keys, limit, labels=column.ids.labels), column.codes

    @classmethod
    def of_rows(cls, positions: Ints, start: int) -> tuple[Axis, Ints]:
        """Stretches of a log that starts at that position, as long as they must be by the last of these."""
        first, last = (int(position) // BLOCK_ROWS for position in positions[[0, -1]])
        shift = next(shift for shift in range(64) if (last >> shift) - (start // BLOCK_ROWS >> shift) < PARTS)
        blocks = np.arange(first >> shift, (last >> shift) + 1)
        if len(blocks) == 1:
            return cls("row", blocks.astype(np.uint64), shift=shift), np.broadcast_to(np.intp(0), len(positions))
        sizes = np.diff(positions.searchsorted((blocks << shift) * BLOCK_ROWS), append=len(positions))
        return cls("row", blocks.astype(np.uint64), shift=shift), np.arange(len(blocks)).repeat(sizes)

    @classmethod
    def whole(cls) -> Axis:
        return cls("label", np.zeros(1, np.uint64))

    def within(self, limit: int) -> Axis:
        if len(self) <= limit:
            return replace(self, limit=limit)
        # Two neighbours stay apart until the highest bit in which they differ is dropped.
        more = int(np.partition(self.keys[1:] ^ self.keys[:-1], -limit)[-limit]).bit_length()
        return Axis(self.scale, distinct(self.keys >> np.uint64(more)), limit, self.shift + more)

    def __or__(self, other: Axis) -> Axis:
        shift = max(self.shift, other.shift)
        if self.keys is other.keys:
            return self
        if self.shift == shift and np.array_equal(self.keys.take(self.places(other), mode="clip"), other._at(shift)):
            return self
        keys, first = np.unique(np.concatenate([self._at(shift), other._at(shift)]), return_index=True)
        labels = None if self.labels is None or other.labels is None else pl.concat([self.labels, other.labels])[first]
        return Axis(self.scale, keys, self.limit, shift, labels).within(self.limit)

    def places(self, finer: Axis) -> Ints:
        """The part of this axis that holds each of another's."""
        return self.keys.searchsorted(finer._at(self.shift))

    def _at(self, shift: int) -> Ints:
        return self.keys >> np.uint64(shift - self.shift)

    def levels(self, events: Floats) -> list[Ints]:
        """Ways to group the parts: each by itself, and where they are in order, into halves, quarters and so on."""
        middles = (events.cumsum() - events / 2) / max(float(events.sum()), 1e-300)
        counts = [] if self.scale == "label" else [count for count in (16, 8, 4, 2) if count < len(self)]
        groups = (np.unique((middles * count).astype(int), return_inverse=True)[1] for count in counts)
        return [np.arange(len(self)), *groups]

    @property
    def starts(self) -> Floats:
        """The lowest value that each part of an ordered axis could hold."""
        keys = self.keys << np.uint64(self.shift)
        if self.scale == "row":
            return keys * float(BLOCK_ROWS)
        return np.nan_to_num(np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64), nan=-np.inf, neginf=-np.inf)

    def value(self, part: int) -> str:
        """A part's label or lowest value, as a user would write it."""
        if self.scale == "label":
            return "one of a group of values" if self.labels is None else self.labels[part] or "empty"
        if (start := float(self.starts[part])) == -np.inf:
            return "empty"
        if self.scale == "time":
            return f"{datetime.fromtimestamp(0, UTC) + timedelta(microseconds=start):%Y-%m-%d %H:%M:%S}"
        return f"{start:.6g}"

    def span(self, first: int, last: int) -> str:
        """The values in those parts, to follow a column's name and "is"."""
        if self.scale == "label" or (first == last and (not self.shift or self.value(first) == "empty")):
            return self.value(first)
        if last + 1 == len(self):
            return f"at least {self.value(first)}"
        lower = f"at least {self.value(first)} and " if first else ""
        return f"{lower}below {self.value(last + 1)}"
