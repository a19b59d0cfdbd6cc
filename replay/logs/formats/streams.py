"""A file's bytes, unpacked, in blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from replay.errors import ReplayError
from replay.logs.formats import remote

BLOCK_BYTES = 4 << 20
HEAD_BYTES = 64 << 10
MAX_RECORD_BYTES = 16 << 20
MAX_DEPTH = 64
MAX_THREADS = 4


class Block(NamedTuple):
    """Whole records, ending in a newline, and the line of the file on which they start."""

    data: bytes
    line: int


class Stretch(NamedTuple):
    """The bytes of a file from the start of one record up to that of another, or to the end."""

    start: int = 0
    stop: int | None = None
    line: int = 1  # On which it starts.
    before: int = 0  # Records ahead of it.


WHOLE = Stretch()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the complaints of files, archives and Polars into our own error."""
    try:
        yield
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        if isinstance(error, OSError) and error.strerror:
            raise ReplayError(f"{name} cannot be read: {error.strerror}.") from error
        cause = str(error).partition("\n")[0][:300]
        guess = "absent or out of reach" if remote.is_remote(name) else "cut off or damaged"
        raise ReplayError(f"{name} cannot be read, and may be {guess}: {cause}") from error


def _open_zstd(path: str) -> io.BufferedIOBase:
    import pyarrow as pa

    return io.BufferedReader(pa.input_stream(path, compression="zstd"))


_ARCHIVES: dict[bytes, Callable[[str], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}


def _open(path: str) -> io.BufferedIOBase:
    file = open(path, "rb")  # noqa: PTH123, SIM115, as the caller closes it and Path is slow
    magic = file.read(8)
    file.seek(0)
    for mark, unpack in _ARCHIVES.items():
        if magic.startswith(mark):
            file.close()
            return unpack(path)
    return file


def is_packed(path: str) -> bool:
    with Path(path).open("rb") as file:
        return file.read(8).startswith(tuple(_ARCHIVES))


def chunks(path: str, size: int, stretch: Stretch = WHOLE) -> Iterator[bytes]:
    """The unpacked bytes, about `size` at a time, ending with a line unless that is over the limit."""
    with reading(path):
        if remote.is_remote(path):
            yield from remote.chunks(path, size)
            return
        with _open(path) as file:
            if stretch.start:
                file.seek(stretch.start)
            left = (sys.maxsize if stretch.stop is None else stretch.stop) - stretch.start
            while chunk := _read_lines(file, size, left):
                left -= len(chunk)
                yield chunk


def _read_lines(file: io.BufferedIOBase, size: int, most: int) -> bytes:
    """That many bytes and the rest of their last line."""
    size, more = min(size, most), min(MAX_RECORD_BYTES + 1, max(most - size, 0))
    if not isinstance(getattr(file, "raw", None), io.FileIO):
        return file.read(size) + file.readline(more)
    start = file.tell()  # Looking for the end first saves a copy of it all.
    file.seek(start + size)
    size += len(file.readline(more))
    file.seek(start)
    return file.read(size)


def head(path: str, size: int = HEAD_BYTES) -> bytes:
    """The first lines: enough to tell the format by."""
    return next(chunks(path, size), b"").removeprefix(codecs.BOM_UTF8)


def blocks(
    path: str, whole: Callable[[bytes], int] = len, size: int | None = None, stretch: Stretch = WHOLE
) -> Iterator[Block]:
    """Checked UTF-8 text. Where records span lines, `whole` says how many bytes of some lines are whole records."""
    line, rest = stretch.line, b""
    for index, chunk in enumerate(chunks(path, size or BLOCK_BYTES, stretch)):
        data = rest + (chunk if index or stretch.start else chunk.removeprefix(codecs.BOM_UTF8))
        data = _with_newlines(data)
        check_text(path, Block(data, line))
        end = whole(data)
        data, rest = data[:end], data[end:]
        if data:
            yield Block(data, line)
            line += count(data, b"\n")
        if len(rest) > MAX_RECORD_BYTES:
            raise _too_long(path, line, "record")
    if rest:
        yield Block(rest, line)


def _with_newlines(data: bytes) -> bytes:
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def check_text(path: str, block: Block) -> None:
    """Refuse what is not UTF-8, and a last line that is over the limit."""
    data = block.data

    def line_at(offset: int) -> int:
        return block.line + data.count(b"\n", 0, offset)

    last = data.rfind(b"\n", 0, -1)
    if len(data) - last > MAX_RECORD_BYTES:
        raise _too_long(path, line_at(last + 1), "line")
    if np.frombuffer(data, np.int8).min(initial=1) > 0:  # All ASCII and no NUL, told by one quick pass.
        return
    try:
        if b"\0" in data:
            raise UnicodeDecodeError("utf-8", data, data.index(b"\0"), 0, "")
        data.decode()
    except UnicodeDecodeError as error:
        raise ReplayError(
            f"{path}, line {line_at(error.start)}: this is not UTF-8 text (byte 0x{data[error.start]:02x}). "
            "The file is damaged or has another encoding, such as UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None


def _too_long(path: str, line: int, what: str) -> ReplayError:
    return ReplayError(
        f"{path}, line {line}: the {what} is longer than the limit of {MAX_RECORD_BYTES >> 20} MB. "
        "Check the format, the line ends and any quotation marks."
    )


def count(data: bytes, byte: bytes) -> int:
    """Like `bytes.count`, but several times as fast, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def runs[Item](
    items: Iterable[Item], kind: Callable[[Item], object], size: Callable[[Item], float], enough: float
) -> Iterator[list[Item]]:
    """Neighbours of one kind, gathered until their sizes add up to enough."""
    run: list[Item] = []
    total, last = 0.0, None
    for item in items:
        own = kind(item)
        if run and own != last:
            yield run
            run, total = [], 0
        run.append(item)
        total, last = total + size(item), own
        if total >= enough:
            yield run
            run, total = [], 0
    if run:
        yield run


def ahead[Item, Made](
    function: Callable[[Item], Made], items: Iterable[Item], most: int = MAX_THREADS
) -> Iterator[Made]:
    """`map`, with the next few items worked on in threads while the caller is busy."""
    threads = min(pl.thread_pool_size(), most)
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:  # Small files start no thread.
        yield from map(function, first)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Made]] = deque()
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
