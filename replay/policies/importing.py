"""The object that `file.py:object` or `module:object` names."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path

from replay.errors import ReplayError, listed, users_code

SPECS = (
    "uniform, always:ACTION, shares:A=0.7,B=0.3, choice:COLUMN, prob:COLUMN, scores:COLUMN, scores:PATTERN,"
    " softmax:T:SPEC, epsilon:EPS:SPEC, around:AMOUNT:BANDWIDTH, a .replay file or file.py:object"
)


def imported(spec: str) -> object:
    where, _, attribute = spec.rpartition(":")
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise ReplayError(f"There is no file {where}. Check the path in {where}:{attribute}.")
    with _importable(Path(where).parent if is_file else Path()), users_code(f"Importing {where}"):
        try:
            names = runpy.run_path(where) if is_file else vars(import_module(where))
        except ModuleNotFoundError as error:
            if error.name != where:
                raise
            raise ReplayError(f"There is no module {where!r}. A policy is one of {SPECS}.") from error
    first, *rest = attribute.split(".")
    try:
        return reduce(getattr, rest, names[first])
    except (KeyError, AttributeError) as error:
        public = [name for name in names if not name.startswith("_")]
        raise ReplayError(f"{where} has no {attribute!r}. It has {listed(public)}.") from error


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """As when Python runs a script, the user's module may import its neighbours."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
