"""Rows sorted into their events once, and kept in a temporary file that has no name to leave behind."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from tempfile import TemporaryFile
from weakref import finalize

import polars as pl

from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids
from replay.logs.events.engine import engine, portable
from replay.logs.events.sources import MARKS, Concatenation
from replay.logs.formats.source import FRAME_ROWS, MAX_CANDIDATES, ROW, Source, Wrapped

KEY, EVENT = "__key", "__event"  # An event is known by the first ROW that has its KEY.


def in_events(frames: Iterable[pl.DataFrame], columns: Mapping[str, pl.DataType], id: str) -> Iterator[pl.DataFrame]:
    """Whole events, in the order of their first rows. The frames have those columns, which include ROW and KEY."""
    schema = pl.Schema(columns)
    # DuckDB takes no heed of letter case.
    plain = {name: f"c{place}" for place, name in enumerate(schema) if name not in (ROW, KEY)}
    with engine() as running:
        types = pl.Schema({name: portable(dtype) for name, dtype in schema.items()})
        renamed = pl.Schema({plain.get(name, name): own for name, own in types.items()})
        running.feed("rows", (frame.select(list(schema)).cast(types).rename(plain) for frame in frames), renamed)
        query = f"SELECT *, min({ROW}) OVER (PARTITION BY {KEY}) AS {EVENT} FROM rows ORDER BY {EVENT}, {ROW}"
        open_event = pl.DataFrame(schema=schema | {EVENT: pl.Int64()})
        for more in running.frames(query):
            frame = pl.concat([open_event, more.rename({new: old for old, new in plain.items()}).cast(schema)])
            start = frame[EVENT].search_sorted(frame[EVENT][-1], "left")
            whole, open_event = frame[:start], frame[start:]
            if open_event.height > MAX_CANDIDATES:
                raise ReplayError(
                    f"More than {MAX_CANDIDATES:,} rows have the {id} {open_event[KEY][0]!r}, which is over the limit."
                    " Name the column of the request's id with --id."
                )
            yield whole.drop(KEY)
        yield open_event.drop(KEY)


class Spill:
    """Frames on disk. They come back cut as they were."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        from pyarrow.parquet import ParquetWriter

        self.file, first = TemporaryFile(), next(frames)  # noqa: SIM115
        finalize(self, self.file.close)
        with ParquetWriter(self.file, first.to_arrow().schema, compression="lz4") as writer:
            for frame in filter(len, chain([first], frames)):
                writer.write_table(frame.to_arrow(), row_group_size=2 * FRAME_ROWS)

    def frames(self, columns: Collection[str]) -> Iterator[pl.DataFrame]:
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(self.file, pre_buffer=False)
        for group in range(file.num_row_groups):
            yield pl.DataFrame(file.read_row_group(group, list(columns), use_threads=False))


class Together(Wrapped):
    """The same rows, with those that share an id next to each other."""

    def __init__(self, sources: Sequence[Source], id: str) -> None:
        super().__init__(whole := Concatenation(sources))
        columns = {**whole.schema, ROW: pl.Int64(), **dict.fromkeys((*MARKS, KEY), pl.String())}
        keyed = (
            frame.with_columns(as_ids(frame[id]).fill_null(frame[ROW].cast(pl.String)).alias(KEY))
            for frame in whole.marked_frames(list(whole.schema))
        )
        self.spill = Spill(in_events(keyed, columns, id))

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        return self.spill.frames(dict.fromkeys([*columns, ROW, *MARKS]))
