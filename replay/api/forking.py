"""Using a policy in a forked worker, such as those of gunicorn and `multiprocessing`.

A fork leaves Polars' threads behind, and Polars would wait for them for ever. So such a worker starts a fresh
interpreter for each policy, sends the policy once, and from then on only its calls.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from threading import Lock
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import cloudpickle

Subject = TypeVar("Subject")
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Interpreter:
    """It ends when this object or this process does."""

    def __init__(self, subject: object) -> None:
        self._pipe, theirs = Pipe()
        code = f"import sys; sys.path = {sys.path!r}; from {__name__} import serve; serve({theirs.fileno()})"
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-c", code], pass_fds=[theirs.fileno()])
        self._pipe.send_bytes(cloudpickle.dumps(subject))

    def call(self, function: Callable[..., Answer], *arguments: object) -> Answer | Exception:
        self._pipe.send_bytes(cloudpickle.dumps((function, arguments)))
        return pickle.loads(self._pipe.recv_bytes())


def serve(descriptor: int) -> None:
    with Connection(descriptor) as pipe, suppress(EOFError, ConnectionError, KeyboardInterrupt):
        subject = pipe.recv()
        while True:
            function, arguments = pipe.recv()
            try:
                answer = function(subject, *arguments)
            except Exception as error:
                answer = error
            pipe.send_bytes(cloudpickle.dumps(answer))


_interpreters: WeakKeyDictionary[object, Interpreter] | None = None  # None unless this process was forked.
_lock = Lock()


def _forked() -> None:
    global _interpreters, _lock
    _interpreters, _lock = WeakKeyDictionary(), Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forked)


def fork_safe(
    function: Callable[Concatenate[Subject, Arguments], Answer],
    subject: Subject,
    /,
    *arguments: Arguments.args,
    **named: Arguments.kwargs,
) -> Answer:
    """`function(subject, ...)`, where Polars works."""
    if _interpreters is None:
        return function(subject, *arguments, **named)
    with _lock:
        # It is put back only once it has answered, so that an interrupted call cannot leave its answer for the next.
        interpreter = _interpreters.pop(subject, None) or Interpreter(subject)
        answer = interpreter.call(partial(function, **named), *arguments)
        _interpreters[subject] = interpreter
    if isinstance(answer, Exception):
        raise answer
    return answer
