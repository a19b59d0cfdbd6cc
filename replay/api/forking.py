"""Using a policy in a forked worker, such as those of gunicorn and `multiprocessing`.

A fork leaves Polars' threads behind, and Polars would wait for them for ever. So such a worker starts one fresh
interpreter, sends it each policy once, and from then on only the calls.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from random import Random
from threading import Lock
from weakref import WeakKeyDictionary

import cloudpickle

from replay.errors import ReplayError


class Interpreter:
    """It ends when this object or this process does."""

    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        self._sent: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._numbers = count()
        code = (
            f"import sys; sys.path = {[*map(str, sys.path)]!r}; from {__name__} import serve; serve({theirs.fileno()})"
        )
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-c", code], pass_fds=[theirs.fileno()])

    def call[Answer](self, function: Callable[..., Answer], subject: object, *arguments: object) -> Answer | Exception:
        new = {} if subject in self._sent else {self._sent.setdefault(subject, next(self._numbers)): subject}
        message = new, [*self._sent.values()], Path.cwd(), function, self._sent[subject], arguments
        try:
            self._pipe.send_bytes(cloudpickle.dumps(message))
            return self._pipe.recv()
        except (EOFError, ConnectionError) as error:
            raise ReplayError("The process that predicts for this forked worker has ended. Call again.") from error


def serve(descriptor: int) -> None:
    subjects: dict[int, object] = {}
    with Connection(descriptor) as pipe, suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            new, alive, folder, function, number, arguments = pipe.recv()
            subjects = {each: subject for each, subject in (subjects | new).items() if each in alive}
            try:
                os.chdir(folder)
                answer = function(subjects[number], *arguments)
            except Exception as error:
                answer = error
            pipe.send_bytes(cloudpickle.dumps(answer))


_idle: list[Interpreter] | None = None  # None unless this process was forked.
_lock = Lock()
dice = Random()  # Its own, so that nobody's seed makes two workers draw alike.


def _forked() -> None:
    global _idle, _lock
    _idle, _lock = [], Lock()
    dice.seed()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forked)


def fork_safe[Subject, *Arguments, Answer](
    function: Callable[[Subject, *Arguments], Answer], subject: Subject, *arguments: *Arguments
) -> Answer:
    """`function(subject, *arguments)`, where Polars works."""
    if _idle is None:
        return function(subject, *arguments)
    with _lock:
        # It is put back only once it has answered, so that an interrupted call cannot leave its answer for the next.
        interpreter = _idle.pop() if _idle else Interpreter()
        answer = interpreter.call(function, subject, *arguments)
        _idle.append(interpreter)
    if isinstance(answer, Exception):
        raise answer
    return answer
