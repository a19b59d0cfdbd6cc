"""From paths, folders and patterns to files, in the order in which they were written."""

import atexit
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import unquote

from replay.errors import ReplayError
from replay.logs.formats import remote

ITEM_CONTEXT = "item_context.csv"
_COMPANIONS = re.compile(rf"[._][^=]*$|~\$|(README|LICENSE)(\.\w+)?$|{re.escape(ITEM_CONTEXT)}$")
DELTA_LOG, STDIN = "_delta_log", ("-", "/dev/stdin")
_OTHER_TABLES = {"an Iceberg": "metadata/*.metadata.json", "a Hudi": ".hoodie"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Partition = dict[str, str | int | None]


def expand(given: str) -> list[str]:
    """The files and Delta tables that a user means. A file's own name wins over its reading as a pattern."""
    path = Path(given.removesuffix(f"#{sheet_in(given)}")).expanduser() if sheet_in(given) else Path(given).expanduser()
    if remote.is_remote(given):
        found = remote.listing(given)
        if tables := {url.partition(f"{DELTA_LOG}/")[0] for url in found if f"/{DELTA_LOG}/" in url}:
            return sorted(tables)
        found = found if found == [given] else [url for url in found if not _COMPANIONS.match(Path(url).name)]
    elif given in STDIN:
        return [_spooled()]
    elif os.path.isfile(path):  # noqa: PTH113, as Path raises on a name that is too long
        return [str(path)]
    elif given and os.path.isdir(path):  # noqa: PTH112
        found = list(_logs_in(path))
    elif given and os.path.exists(path):  # noqa: PTH110
        raise ReplayError(
            f"{given} is a pipe or device. Save it as a file first, or pipe it in and give - for the log."
        )
    elif re.search(r"[*?[]", given):
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207, as Path takes no absolute pattern
        found = list(_logs_among(map(Path, matches)))
    else:
        raise ReplayError(f"There is no file or folder named {given!r}.")
    if not found:
        raise ReplayError(f"No log files were found at {given}.")
    parents = {os.path.dirname(file) for file in found}  # noqa: PTH120, as Path is slow for thousands
    folders = {folder for each in map(Path, parents) for folder in (each, *each.parents)}
    if table := next((each for each in folders if not remote.is_remote(given) and (each / DELTA_LOG).is_dir()), None):
        raise ReplayError(
            f"{given} names files of the Delta table {table}, some of which may be dead. Give that folder."
        )
    return sorted(set(found), key=natural_order)


def sheet_in(given: str) -> str:
    """That of book.xlsx#Sheet."""
    found = re.fullmatch(r"(?i).*?\.(?:xls[xmb]?|ods)#(.+)", given)
    return found[1] if found and not os.path.lexists(given) else ""


def _spooled() -> str:
    """Standard input can be read only once, and a log is read several times."""
    if sys.stdin.isatty():
        raise ReplayError("- stands for standard input, and nothing is piped in. Name a file.")
    with NamedTemporaryFile(prefix="standard-input-", delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(sys.stdin.buffer, copy)
    return copy.name


def _logs_in(folder: Path) -> Iterator[str]:
    """A table's folder also holds files that are no longer part of it."""
    for name, mark in _OTHER_TABLES.items():
        if any(folder.glob(mark)):
            raise ReplayError(
                f"{folder} is {name} table, which cannot be read here. Export it as Parquet, or pass a frame."
            )
    yield from [str(folder)] if (folder / DELTA_LOG).is_dir() else _logs_among(folder.iterdir())


def _logs_among(paths: Iterator[Path]) -> Iterator[str]:
    for path in paths:
        if _COMPANIONS.match(path.name):
            continue
        if path.info.is_dir():
            yield from _logs_in(path)
        elif path.info.is_file() and path.stat().st_size:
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
