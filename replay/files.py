"""Files are written whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.errors import ReplayError

PathName = str | os.PathLike[str]


def check_output(path: PathName, inputs: Iterable[PathName] = ()) -> Path:
    """Refuse, before any work is done, a path that could not or should not be written."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise ReplayError(f"{target} is not a regular file. Give a file name to write to.")
    if not target.parent.is_dir():
        raise ReplayError(f"The folder {target.parent} does not exist. Make it, or write somewhere else.")
    if any(_is_same(target, Path(each)) for each in inputs):
        raise ReplayError(f"This job uses {target} already, and would overwrite it. Choose another name.")
    return target.resolve()


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and os.path.lexists(other) else one.resolve() == other.resolve()


@contextmanager
def written_whole(path: PathName, inputs: Iterable[PathName] = ()) -> Iterator[Path]:
    """Gives a draft to write to, which takes the file's place only if the block ends well."""
    target = check_output(path, inputs)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.draft")
    try:
        draft.touch()
        if target.exists():
            draft.chmod(target.stat().st_mode)  # A private file stays private.
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise ReplayError(f"{path} could not be written: {error.strerror or error}. Nothing was changed.") from error
    finally:
        draft.unlink(missing_ok=True)
