"""Flags in groups: group g is `found[offsets[g]:offsets[g + 1]]`."""

import numpy as np
from numpy.typing import NDArray

from replay.logs.formats.parsing.scalars import Offsets
from replay.logs.formats.parsing.words import kernel


@kernel
def count(offsets: Offsets, found: NDArray[np.bool_], counts: Offsets) -> None:
    for group in range(len(counts)):
        for place in range(offsets[group], min(offsets[group + 1], len(found))):
            counts[group] += found[place]


@kernel
def find_last(offsets: Offsets, found: NDArray[np.bool_], places: Offsets) -> None:
    for group in range(len(places)):
        for place in range(offsets[group], min(offsets[group + 1], len(found))):
            places[group] = place if found[place] else places[group]
