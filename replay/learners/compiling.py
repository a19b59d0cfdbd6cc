"""The learners' loops, put together from their steps and compiled on first use."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from replay.compiling import cached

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

    for function in _kernels:
        _register(function)
    return cast(Function, cached(loop, _OPTIONS, kernel, *steps))


@cache
def _register(function: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
