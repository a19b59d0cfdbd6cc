"""What a log was opened from, so that it can tell when its files have changed, and be opened again."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from replay.arrays import Json
from replay.logs.formats import stamps_of
from replay.logs.formats.paths import STDIN
from replay.logs.formats.remote import is_remote

TABLES = ("data", "action_features", "outcomes")


@dataclass(frozen=True)
class Origin[Opened]:
    arguments: Json
    folder: Path
    stamps: list[object]
    opener: Callable[[Json], Opened]

    @classmethod
    def of(cls, arguments: Json, opener: Callable[[Json], Opened]) -> Origin[Opened]:
        return cls(arguments, Path.cwd(), [stamps_of(arguments[name]) for name in TABLES], opener)

    def if_changed(self) -> Opened | None:
        """Opened afresh, unless its files are known to be as they were."""
        moved: Json = {name: _anchored(self.arguments[name], self.folder) for name in TABLES}
        arguments = self.arguments if self.folder == Path.cwd() else self.arguments | moved
        is_same = None not in self.stamps and self.stamps == [stamps_of(arguments[name]) for name in TABLES]
        return None if is_same else self.opener(arguments)


def absolute(path: str, folder: Path | None = None) -> str:
    return path if is_remote(path) or path in STDIN else str((folder or Path.cwd()) / Path(path).expanduser())


def _anchored(data: object, folder: Path) -> object:
    if isinstance(data, list | tuple):
        return [_anchored(each, folder) for each in data]
    return absolute(os.fspath(data), folder) if isinstance(data, str | os.PathLike) else data
