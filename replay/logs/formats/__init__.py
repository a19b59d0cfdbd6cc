"""Readers: whatever a user gives as a log becomes a list of sources."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence

from replay.errors import ReplayError
from replay.files import PathName
from replay.logs.formats.file import FileSource
from replay.logs.formats.memory import Frame, FrameLike, as_frame
from replay.logs.formats.paths import expand, partitions
from replay.logs.formats.recognise import reader, recognise
from replay.logs.formats.source import Source
from replay.logs.formats.streams import reading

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
    files = Counter(os.path.realpath(source.path) for source in sources if isinstance(source, FileSource))
    if twice := [path for path, count in files.items() if count > 1]:
        raise ReplayError(f"{twice[0]} is given more than once, so its rows would count twice. Name it once.")
    return sources


def _open_files(given: str, format: str | None) -> list[Source]:
    with reading(given):
        paths = expand(given)
    return [
        reader(format or recognise(path))(path, partition)
        for path, partition in zip(paths, partitions(paths), strict=True)
    ]
