"""`replay.scan`. A logger may be a saved policy, which the layer of logs cannot open."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps

from replay.logs import scan as scanning
from replay.logs.log import Log


def opening_loggers[**Arguments](
    open_log: Callable[Arguments, Log], trust: str | Iterable[str] = ()
) -> Callable[Arguments, Log]:
    @wraps(open_log)
    def scan(*arguments: Arguments.args, **options: Arguments.kwargs) -> Log:
        if (given := options.get("logger")) is None:
            return open_log(*arguments, **options)
        from replay.api.specs import files_in, opened  # They load every policy.
        from replay.policies.specs import named

        loggers = named(given, "loggers").items()
        options["logger"] = {name: opened(each, trust) if files_in(each) else each for name, each in loggers}
        log = open_log(*arguments, **options)
        return replace(log, inputs=(*log.inputs, *files_in(given)))

    return scan


scan = opening_loggers(scanning.scan)
