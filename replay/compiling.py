"""Loops compiled by Numba on first use, and kept on disk where that is possible."""

import inspect
import zlib
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Options = dict[str, bool | str]


def cached(
    function: Callable[Arguments, Result], options: Options, *inlined: Callable[..., object]
) -> Callable[Arguments, Result]:
    """The function, compiled when it is first called. It may call its neighbours, and those `inlined`."""

    @cache
    def dispatcher() -> Callable[Arguments, Result]:
        from numba import njit

        # Numba files its cache under this name, and would not notice by itself that a helper's source has changed.
        function.__qualname__ = f"{function.__name__}_{_fingerprint((function, *inlined)):08x}"
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # No folder to cache in is writable.
            return njit(**options)(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return dispatcher()(*arguments, **named)
        except OSError:  # The cache's disk is full. The code was compiled all the same, and has not run yet.
            return dispatcher()(*arguments, **named)

    return call


def compiled(**options: bool | str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator for a loop that is called from Python, from other such loops, or both."""
    from numba.extending import overload

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        call = cached(function, options)
        overload(call, jit_options=options, strict=False)(lambda *_, **__: function)
        return call

    return decorate


def _fingerprint(functions: Iterable[Callable[..., object]]) -> int:
    """Of their names, and of all the source in the package's folders that they lie in."""
    package, files, names = Path(__file__).parent, set(), []
    for function in functions:
        file = Path(inspect.getfile(function))
        files |= set(file.parent.glob("*.py")) if file.is_relative_to(package) else {file}
        names.append(f"{function.__module__}.{function.__name__}")
    return zlib.crc32(" ".join(names).encode() + b"".join(file.read_bytes() for file in sorted(files)))
