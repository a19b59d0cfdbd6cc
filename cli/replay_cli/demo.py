from typing import Any

import click

from replay_cli.options import seed_option
from replay_cli.output import output_options


@click.command("demo")
@click.option("--rows", type=click.IntRange(1000), default=300_000, show_default=True)
@seed_option
@output_options
def command(rows: int, seed: int) -> Any:
    """Train and judge a policy on a generated log, beside the truth.

    \b
    Example:
      replay demo --report demo.html
    """
    from replay.simulation.demonstration import demo

    return demo(rows, seed)
