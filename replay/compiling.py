"""Loops compiled by Numba on first use, and kept on disk where that is possible. Until then it is not imported."""

import inspect
import zlib
from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from pathlib import Path

Option = bool | str | set[str]
Options = dict[str, Option]
Step = Callable[..., object]

KERNEL: Options = {"error_model": "numpy"}  # With fastmath, the order of a sum could depend on where its array lies.
_callable_from_loops: dict[Step, Callable[[], None]] = {}  # Each with what tells Numba of it, once.


def kernel[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let compiled loops call this function. It stays plain Python for every other caller."""
    _callable_from_loops[function] = cache(partial(_overload, function, function, KERNEL | {"forceinline": True}))
    return function


def compiled[**Arguments, Result](
    **options: Option,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator for a loop that is called from Python, from other such loops, or both."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        call = _cached(function, options)
        _callable_from_loops[call] = cache(partial(_overload, call, function, options))
        return call

    return decorate


def built[**Arguments, Result](loop: Callable[Arguments, Result], *steps: Step) -> Callable[Arguments, Result]:
    """A loop that calls those steps: compiled if they all are kernels, else as it is."""
    return _cached(loop, KERNEL, *steps) if all(step in _callable_from_loops for step in steps) else loop


def _overload(name: Step, body: Step, options: Options) -> None:
    from numba.extending import overload

    overload(name, jit_options=options, strict=False)(lambda *_, **__: body)


def _cached[**Arguments, Result](
    function: Callable[Arguments, Result], options: Options, *steps: Step
) -> Callable[Arguments, Result]:
    @cache
    def dispatcher() -> Callable[Arguments, Result]:
        from numba import njit

        for register in list(_callable_from_loops.values()):
            register()
        # Numba files its cache under this name, and would not notice by itself that a helper's source has changed.
        function.__qualname__ = f"{function.__name__}_{_fingerprint((function, *steps)):08x}"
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


def _fingerprint(functions: Iterable[Step]) -> int:
    """Of their names, and of all the source in the package's folders that they lie in."""
    package, files, names = Path(__file__).parent, {Path(__file__)}, []
    for function in functions:
        file = Path(inspect.getfile(function))
        files |= set(file.parent.glob("*.py")) if file.is_relative_to(package) else {file}
        names.append(f"{function.__module__}.{function.__name__}")
    return zlib.crc32(" ".join(names).encode() + b"".join(file.read_bytes() for file in sorted(files)))
