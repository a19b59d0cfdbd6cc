"""A column as its few distinct values and a code for each row, so that work on text is done once for each value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.logs.cells.ids import as_ids

FEW, HEAD_ROWS = 256, 4096
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], np.uint64)
_REMEMBERED = 256
_known: dict[tuple[pl.DataType, bytes], Ids] = {}  # Batch after batch holds the same few values.


def distinct(keys: Ints) -> Ints:
    ordered = np.sort(keys)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def places(keys: Ints, known: Ints) -> Ints:
    """Each 64-bit key's place among the known ones, if it has one. For few, a perfect hash beats a search."""
    for multiplier in _MULTIPLIERS if len(known) <= FEW and len(keys) > 4096 else ():
        slots = (known * multiplier >> np.uint64(48)).view(np.int64)
        if len(set(slots.tolist())) == len(slots):
            table = np.empty(1 << 16, np.intp)
            table[slots] = np.arange(len(known))
            hashed = keys * multiplier
            return table.take(np.right_shift(hashed, np.uint64(48), out=hashed).view(np.int64))
    return known.searchsorted(keys)


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct ids, cleaned, in the order of their hashes. 7, "7" and " 7" are one."""

    labels: pl.Series
    keys: Ints
    of_value: Ints  # The place of each distinct raw value.

    @classmethod
    def of(cls, examples: pl.Series) -> Ids:
        labels = as_ids(examples)
        hashes = labels.hash().to_numpy()
        if (hashes[1:] > hashes[:-1]).all():  # As when no text needed cleaning.
            return cls(labels, hashes, np.arange(len(hashes)))
        keys, first, of_value = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(labels.gather(first), keys, of_value)

    @cached_property
    def are_clean(self) -> bool:
        """Cleaning changed no value, so their order stands."""
        return np.array_equal(self.of_value, np.arange(len(self.of_value)))

    @cached_property
    def have_apostrophes(self) -> bool:
        """Some start with one, which marks text for a spreadsheet."""
        return self.labels.str.starts_with("'").any()


class Distinct:
    def __init__(self, values: pl.Series) -> None:
        self.values, self._hashes = values, values.hash().to_numpy()
        # The first rows mostly show every value, which is quicker to confirm than to find out from all.
        self.seen = distinct(self._hashes[:HEAD_ROWS])
        self._places = places(self._hashes, self.seen) if len(self.seen) <= FEW else None
        if self._places is None or not np.array_equal(self.seen.take(self._places, mode="clip"), self._hashes):
            self.seen, self._places = distinct(self._hashes), None

    @cached_property
    def ids(self) -> Ids:
        key = self.values.dtype, self.seen.tobytes()
        if (ids := _known.get(key)) is None:
            examples = np.empty(len(self.seen), np.intp)
            examples[self._raw_codes] = np.arange(len(self._hashes))
            ids = Ids.of(self.values.gather(examples))
            if len(self.seen) <= FEW:
                if len(_known) >= _REMEMBERED:
                    _known.clear()
                _known[key] = ids
        return ids

    @cached_property
    def codes(self) -> Ints:
        """Each row's place among `ids`."""
        return self._raw_codes if self.ids.are_clean else self.ids.of_value.take(self._raw_codes)

    @cached_property
    def _raw_codes(self) -> Ints:
        return places(self._hashes, self.seen) if self._places is None else self._places
