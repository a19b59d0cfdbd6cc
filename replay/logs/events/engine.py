"""DuckDB, which joins and sorts more than fits in memory. It reads no file itself: our readers feed it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from tempfile import TemporaryDirectory, gettempdir
from typing import TYPE_CHECKING

import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError
from replay.logs.formats.source import FRAME_ROWS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from pyarrow import RecordBatch

UNCOPIED = pl.CompatLevel.newest()
SETTINGS: Json = {
    "autoinstall_known_extensions": False,
    # It cannot know how long a stream is, and would hash the long side of a join. As written, it hashes the right one.
    "disabled_optimizers": "join_order,build_side_probe_side",
}


def portable(dtype: pl.DataType) -> pl.DataType:
    """A type that comes back from DuckDB as it went in, and can be cast to this one."""
    return pl.Int64() if dtype == pl.Duration else pl.Float32() if dtype == pl.Float16 else dtype


class Engine:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection
        self.failure: BaseException | None = None  # In a reader. DuckDB would pass on only its text.

    def feed(self, name: str, frames: Iterable[pl.DataFrame], schema: pl.Schema) -> None:
        """A table that one query may read."""
        from pyarrow import RecordBatchReader

        def batches() -> Iterator[RecordBatch]:
            try:
                yield from chain.from_iterable(frame.to_arrow(compat_level=UNCOPIED).to_batches() for frame in frames)
            except (Exception, KeyboardInterrupt) as error:
                self.failure = error
                raise

        reader = RecordBatchReader.from_batches(
            pl.DataFrame(schema=schema).to_arrow(compat_level=UNCOPIED).schema, batches()
        )
        self.connection.register(name, reader.__arrow_c_stream__())

    def rows(self, query: str) -> list[tuple]:
        return self.connection.execute(query).fetchall()

    def frames(self, query: str) -> Iterator[pl.DataFrame]:
        return map(pl.DataFrame, self.connection.sql(query).to_arrow_reader(FRAME_ROWS))


@contextmanager
def engine(memory: str = "1GB") -> Iterator[Engine]:
    import duckdb

    with (
        TemporaryDirectory(prefix="replay-") as folder,
        duckdb.connect(config=SETTINGS | {"temp_directory": folder, "memory_limit": memory}) as connection,
    ):
        with suppress(duckdb.InvalidInputException):  # In a notebook that cannot show a bar, it refuses even this.
            connection.execute("SET enable_progress_bar = false")
        running = Engine(connection)
        try:
            yield running
        except (duckdb.Error, OSError) as error:
            raise running.failure or ReplayError(
                f"Joining or grouping the rows failed: {str(error).splitlines()[0]}. It needs free space in"
                f" {gettempdir()}; set TMPDIR to use another folder."
            ) from None
