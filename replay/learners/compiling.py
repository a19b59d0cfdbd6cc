"""Compile plain Python loops with Numba on first use, and keep the result on disk."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which would cost more than their arithmetic.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
_kernels: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    """Let compiled loops call this function. It stays plain Python for every other caller."""
    _kernels.append(function)
    return function


@kernel
def fill(array: Any, value: float) -> None:
    """`array[:] = value`, which would take far longer to compile."""
    for index in range(len(array)):
        array[index] = value


@cache
def build(make_loop: Callable[..., Function], *steps: Callable[..., Any]) -> Function:
    """The loop that `make_loop(*steps)` returns: compiled if every step is a kernel, else as it is."""
    loop = make_loop(*steps)
    if not all(step in _kernels for step in steps):
        return loop

    from numba import njit

    for function in _kernels:
        _register(function)
    # Numba files its cache under this name, and would not notice by itself that a step's source has changed.
    loop.__qualname__ = f"{make_loop.__name__}_{_fingerprint(steps):08x}"
    try:
        return njit(cache=True, **_OPTIONS)(loop)
    except RuntimeError:  # No folder to cache in is writable.
        return njit(**_OPTIONS)(loop)


@cache
def _register(function: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def _fingerprint(steps: tuple[Callable[..., Any], ...]) -> int:
    files = sorted({*Path(__file__).parent.glob("*.py"), *(Path(inspect.getfile(step)) for step in steps)})
    names = " ".join(f"{step.__module__}.{step.__name__}" for step in steps)
    return zlib.crc32(names.encode() + b"".join(file.read_bytes() for file in files))
