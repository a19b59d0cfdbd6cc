"""Showing a command's result: as tables or JSON, and as a page."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from functools import wraps
from typing import Protocol, runtime_checkable

import click

import replay
from replay.files import check_output
from replay.render.result import Result
from replay.render.text import printable
from replay_cli.options import Command, Flag

NONE_BETTER = 3
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
require_better_option = click.option(
    "--require-better",
    is_flag=True,
    help=f"Exit with status {NONE_BETTER} unless a policy is better and keeps its guardrails.",
)


@runtime_checkable
class Judged(Protocol):
    def passes(self, require_better: bool) -> bool: ...


def output_options(function: Callable[..., Result]) -> Command:
    """Adds --json and --report, and shows the `Result` that the command returns. It goes below `log_options`.

    With `require_better_option`, or with guardrails, the result's `passes` decides the exit status.
    """

    @json_option
    @click.option("--report", metavar="FILE.html", help="Also write a page to share.")
    @wraps(function)
    def with_output(
        as_json: bool, report: str | None, require_better: bool = False, as_sql: bool = False, **options: Flag
    ) -> None:
        if report:
            values = [each for value in options.values() for each in (value if isinstance(value, tuple) else [value])]
            named = [each for value in values if isinstance(value, str) for each in (value, value.partition("=")[2])]
            check_output(report, [*filter(_is_file_name, named), *(options["log"].paths if "log" in options else ())])
        result = function(**options)
        if as_sql and not as_json:
            show_sql(result.to_dict())
        else:
            show(result, as_json)
        if report:
            result.to_html(report, command=shlex.join(["replay", *sys.argv[1:]]))
            click.echo(f"Wrote {report}", err=True)
        if isinstance(result, Judged) and not result.passes(require_better):
            wanted = "be better and to keep any guardrails" if require_better else "keep every guardrail"
            click.echo(f"The exit status is {NONE_BETTER}, since no policy was shown to {wanted}.", err=True)
            sys.exit(NONE_BETTER)

    return with_output


def _is_file_name(value: str) -> bool:
    """Not a pattern of columns, such as *, which would match any report."""
    return bool(value) and not set(value) & set("*?[") and not os.path.isdir(value)  # noqa: PTH112


def show(result: Result | replay.LearnedPolicy, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        return
    from rich.console import Console

    from replay.render import terminal

    if sys.stdout.isatty():
        terminal.show(result.document(), Console())
    else:
        click.echo(terminal.as_text(result.document(), sys.stdout.encoding))


def show_sql(found: dict[str, Flag]) -> None:
    """A column's name cannot be escaped in SQL, so a pipe gets it as it is. Click leaves bytes alone."""
    sql = found["sql"]
    click.echo(printable(sql) if sys.stdout.isatty() else sql.encode())
    for note in found["notes"]:
        click.echo(printable(note), err=True)
