"""From paths, folders and patterns to files, in the order in which they were written."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from replay.errors import ReplayError
from replay.logs.formats import remote

ITEM_CONTEXT = "item_context.csv"
_COMPANIONS = re.compile(rf"[._][^=]*$|(README|LICENSE)(\.\w+)?$|{re.escape(ITEM_CONTEXT)}$")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Partition = dict[str, str | int | None]


def expand(given: str) -> list[str]:
    """The files that a user means. A file's own name wins over its reading as a pattern."""
    path = Path(given).expanduser()
    if remote.is_remote(given):
        found = remote.listing(given)
        found = found if found == [given] else [url for url in found if not _COMPANIONS.match(Path(url).name)]
    elif os.path.isfile(path):  # noqa: PTH113, as Path raises on a name that is too long
        return [str(path)]
    elif given and os.path.isdir(path):  # noqa: PTH112
        found = list(_logs_among(path.iterdir()))
    elif given and os.path.exists(path):  # noqa: PTH110
        raise ReplayError(f"{given} is a pipe or device, and a log is read more than once. Save it as a file first.")
    elif re.search(r"[*?[]", given):
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207, as Path takes no absolute pattern
        found = list(_logs_among(map(Path, matches)))
    else:
        raise ReplayError(f"There is no file or folder named {given!r}.")
    if not found:
        raise ReplayError(f"No log files were found at {given}.")
    return sorted(set(found), key=natural_order)


def _logs_among(paths: Iterator[Path]) -> Iterator[str]:
    for path in paths:
        if _COMPANIONS.match(path.name):
            continue
        if path.is_dir():
            yield from _logs_among(path.iterdir())
        elif path.is_file() and path.stat().st_size:
            yield str(path)


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key that puts part2 before part10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", path))], path


def partitions(paths: Sequence[str]) -> list[Partition]:
    """Each file's `key=value` folders. A key holds integers if it does so in every file."""
    found = [dict(_folder_values(path)) for path in paths]
    textual = {key for values in found for key, text in values.items() if not _is_integer(text)}
    return [
        {key: text if key in textual or text is None else int(text) for key, text in values.items()} for values in found
    ]


def _folder_values(path: str) -> Iterator[tuple[str, str | None]]:
    for folder in Path(path).parts[:-1]:
        key, equals, text = folder.partition("=")
        if key and equals:
            yield unquote(key), None if text == _NULL_PARTITION else unquote(text)


def _is_integer(text: str | None) -> bool:
    return text is not None and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) is not None
