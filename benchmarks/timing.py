"""Timing whole processes, and printing what was measured."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile
from typing import NamedTuple

THREADS = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "2")


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def python(*arguments: object, repeats: int = 1, **environment: str) -> Timing:
    """The quickest of some runs of Python with those arguments, on two threads."""
    command = [sys.executable, *map(str, arguments)]
    return min(_timed(command, os.environ | THREADS | environment) for _ in range(repeats))


def _timed(command: list[str], environment: dict[str, str]) -> Timing:
    start = time.perf_counter()
    with TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"This run failed: {command}\n{errors.read()}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as they are measured."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
