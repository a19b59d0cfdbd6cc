"""The `replay` command, and the one place where errors become messages and exit statuses."""

import atexit
import gc
import io
import sys
from importlib import import_module

import click

from replay.errors import ReplayError
from replay.render.text import printable

COMMANDS = (
    "demo",
    "evaluate",
    "plan",
    "train",
    "backtest",
    "explain",
    "predict",
    "audit",
    "show",
    "simulate",
    "generate",
    "convert",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"replay_cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        gc.set_threshold(400_000)  # Imports make many objects and no garbage, and the process ends soon.
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when, say, `head` has read enough.
        except (ReplayError, OSError) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bandit-replay")
def main() -> None:
    """Judge and learn policies on a log of (context, action, propensity, outcome) rows.

    \b
    Examples:
      replay demo
      replay evaluate clicks.csv --policy uniform --policy new=choice:new_ad
      replay train clicks.csv --context device,hour -o policy.replay
    """
