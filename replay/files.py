"""Files are written whole or not at all, and never over or among the inputs."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from replay.errors import ReplayError

PathName = str | os.PathLike[str]
_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.draft")


def check_output(path: PathName, inputs: Iterable[PathName] = ()) -> Path:
    """Refuse, before any work is done, a path that could not or should not be written.

    `inputs` are the files, folders and patterns that the job reads.
    """
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise ReplayError(f"{target} is not a regular file. Give a file name to write to.")
    if not target.parent.is_dir():
        raise ReplayError(f"The folder {target.parent} does not exist. Make it, or write somewhere else.")
    inputs = [Path("/dev/stdin" if each == "-" else each).expanduser() for each in inputs]
    # A policy's module may have imported any Python file.
    if any(_is_same(target, each) for each in inputs) or (target.exists() and target.resolve().suffix == ".py"):
        raise ReplayError(f"This job uses {target} already, or may, and would overwrite it. Choose another name.")
    if among := next((each for each in inputs if _takes_in(each, target)), None):
        raise ReplayError(
            f"{target} would lie in {among}, and be read as part of it next time. Write it somewhere else."
        )
    return target.resolve()


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and os.path.exists(other) else one.resolve() == other.resolve()  # noqa: PTH110


def _takes_in(given: Path, target: Path) -> bool:
    """A folder that holds it, or a pattern that matches it or one of its folders."""
    wanted = given.resolve().parts
    for parts in target.resolve().parts, (target.parent.resolve() / target.name).parts:
        if "**" in wanted:
            head, name = wanted[: wanted.index("**")], wanted[-1]
            is_match = (
                fnmatch(parts[-1], name) and all(map(fnmatch, parts, head, strict=False)) and len(parts) > len(head)
            )
        else:
            is_match = len(parts) >= len(wanted) and (
                parts[: len(wanted)] == wanted or all(map(fnmatch, parts, wanted, strict=False))
            )
        if is_match and not os.path.isfile(given):  # noqa: PTH113, as Path raises on a name that is too long
            return True
    return False


@contextmanager
def written_whole(path: PathName, inputs: Iterable[PathName] = ()) -> Iterator[Path]:
    """Gives a draft to write to, which takes the file's place only if the block ends well."""
    target = check_output(path, inputs)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.draft")
    _clear_drafts(target.parent)
    try:
        with draft.open("xb") as held:
            with suppress(OSError):  # Some file systems have no locks, and there no draft is cleared.
                _lock(held)
            if target.exists():
                draft.chmod(target.stat().st_mode)  # A private file stays private.
            yield draft
            os.fsync(held.fileno())
            if sys.platform == "win32":
                held.close()
            draft.replace(target)
    except OSError as error:
        raise ReplayError(f"{path} could not be written: {error.strerror or error}. Nothing was changed.") from error
    finally:
        draft.unlink(missing_ok=True)


def _clear_drafts(folder: Path) -> None:
    """Those of runs that were killed. A run that is still writing holds the lock on its own."""
    for draft in folder.glob(".*.draft"):
        if _DRAFT.fullmatch(draft.name) and draft.is_file():
            with suppress(OSError):
                with draft.open("rb+") as file:
                    _lock(file)
                draft.unlink()


def _lock(file: IO[bytes]) -> None:
    """On Windows an open file cannot be removed, which comes to the same."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
