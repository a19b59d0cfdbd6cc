"""Readers: whatever a user gives as a log becomes a list of sources."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from replay.errors import ReplayError, listed
from replay.files import PathName
from replay.logs.formats.file import FileSource
from replay.logs.formats.jsonl import JsonLines, with_all_keys
from replay.logs.formats.memory import Frame, FrameLike, as_frame
from replay.logs.formats.paths import DELTA_LOG, STDIN, expand, partitions, sheet_in
from replay.logs.formats.recognise import reader, recognise
from replay.logs.formats.remote import is_remote
from replay.logs.formats.source import Source
from replay.logs.formats.streams import reading
from replay.logs.roles import spelled_in

Data = PathName | FrameLike | Sequence[PathName | FrameLike]


def open_sources(data: Data, format: str | None = None) -> list[Source]:
    """Open a path, folder, pattern or frame, or a list of those. Without `format`, each file's content decides."""
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given:
        raise ReplayError("No log was given. Name at least one file.")
    sources: list[Source] = []
    for place, item in enumerate(given, 1):
        if isinstance(item, str | os.PathLike):
            sources += _open_files(os.fspath(item), format)
        else:
            sources.append(Frame(as_frame(item), f"frame {place}" if len(given) > 1 else "the frame"))
    files = Counter(
        os.path.realpath(source.path) + source.sheet for source in sources if isinstance(source, FileSource)
    )
    if twice := [path for path, count in files.items() if count > 1]:
        raise ReplayError(f"{twice[0]} is given more than once, so its rows would count twice. Name it once.")
    for source in sources[1:]:
        if isinstance(source, FileSource):
            source.following(sources[0])
    return sources


def look_for(names: Iterable[object] | None, sources: Sequence[Source]) -> None:
    """A key of JSON Lines may first appear anywhere, so such files are read whole if a name is lacking. None is all."""
    files = [source for source in sources if isinstance(source, JsonLines)]
    wanted = (spelled_in(name, file.schema) for name in names or () if isinstance(name, str) for file in files)
    if files and (names is None or not all(wanted)):
        with_all_keys(files)


def paths_in(data: Data | None) -> list[str]:
    """The files, folders and patterns that it names."""
    given = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]


def stamps_of(data: Data | None) -> list[tuple[object, ...]] | None:
    """What changes when its files do. None where that cannot be told."""
    paths = paths_in(data)
    is_lazy = any(isinstance(item, pl.LazyFrame) for item in (data if isinstance(data, list | tuple) else [data]))
    if set(paths) & set(STDIN):  # It cannot be read again.
        return []
    if is_lazy or any(map(is_remote, paths)):
        return None
    with reading(listed(paths)):
        found = [file for given in paths for file in expand(given)]
    states = ((path / DELTA_LOG if path.is_dir() else path).stat() for path in map(Path, found))
    return [(state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]


def _open_files(given: str, format: str | None) -> list[Source]:
    with reading(given):
        paths = expand(given)
    found = zip(paths, partitions(paths), strict=True)
    sources = [reader(format or recognise(path))(path, partition, sheet_in(given)) for path, partition in found]
    if given in STDIN:
        sources[0].name = "standard input"
    return list(sources)
