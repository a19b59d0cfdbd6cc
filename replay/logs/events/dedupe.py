"""`--dedupe`: the later copies of each event are found on disk, and marked in front of the reader."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import accumulate
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.logs.events.sources import is_event, marked
from replay.logs.formats.source import IGNORED, Source, Wrapped
from replay.logs.keys import Key, id_hashes, row_hashes
from replay.logs.needs import Kind
from replay.logs.roles import find_column
from replay.logs.validation import as_cells, convert

REPEAT = "repeats of an earlier row (--dedupe)"
SHARDS = 64
# Two hashes, since among a billion rows one alone might match by chance.
_ENTRY = np.dtype([("hash", np.uint64), ("check", np.uint64), ("record", np.int64)])


class Deduplicated(Wrapped):
    """A part of a log whose repeats are no events. It holds one bit for each record."""

    def __init__(self, part: Source, repeats: NDArray[np.uint8]) -> None:
        super().__init__(part)
        self.repeats = repeats

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        start = 0
        for frame in self.part.frames(columns, numeric):
            stop = start + frame.height
            bits = np.unpackbits(self.repeats[start // 8 : stop // 8 + 1])[start % 8 :][: frame.height]
            yield marked(frame, IGNORED, bits > 0, REPEAT)
            start = stop


def deduplicated(parts: Sequence[Source], key: Key, types: Mapping[str, pl.DataType]) -> list[Source]:
    """Keys are spread over files by their hash, so that only one file's worth is in memory at a time."""
    with ExitStack() as stack:
        shards = [stack.enter_context(TemporaryFile()) for _ in range(SHARDS)]
        starts = list(accumulate(parts, lambda start, part: _spill(part, start, key, types, shards), initial=0))
        bits = np.zeros(starts[-1] // 8, np.uint8)
        for shard in shards:
            shard.seek(0)
            entries = np.frombuffer(shard.read(), _ENTRY)
            keys = pl.DataFrame({name: entries[name] for name in ("hash", "check")}).to_struct()
            later = entries["record"][~keys.is_first_distinct().to_numpy()]
            np.bitwise_or.at(bits, later // 8, (128 >> later % 8).astype(np.uint8))
    spans = zip(parts, starts, starts[1:], strict=False)
    return [Deduplicated(part, bits[start // 8 : stop // 8]) for part, start, stop in spans]


def _spill(part: Source, start: int, key: Key, types: Mapping[str, pl.DataType], shards: Sequence[IO[bytes]]) -> int:
    """Write out the part's keys, and give the number of the next part's first record, which starts a byte."""
    names = {name: find_column(name, part.schema, part.name) for name in key.columns}
    for frame in part.frames(sorted(set(names.values()))):
        is_whole, raw = key.kind is Kind.CELL, {name: frame[actual] for name, actual in names.items()}
        columns = [
            as_cells(cells, types.get(name, pl.String())) if is_whole else convert(cells, key.kind)[0]
            for name, cells in raw.items()
        ]
        entries = np.empty(frame.height, _ENTRY)
        entries["record"] = np.arange(start, start := start + frame.height)
        for seed, field in enumerate(("hash", "check")):
            entries[field] = row_hashes(columns, seed) if is_whole else id_hashes(columns, entries["record"], seed)
        entries = entries if (events := is_event(frame)).all() else entries[events]
        shard = (entries["hash"] % np.uint64(SHARDS)).astype(np.uint8)
        pieces = np.split(entries[shard.argsort(kind="stable")], np.bincount(shard, minlength=SHARDS).cumsum()[:-1])
        for file, piece in zip(shards, pieces, strict=True):
            file.write(piece.tobytes())
    return start + -start % 8
