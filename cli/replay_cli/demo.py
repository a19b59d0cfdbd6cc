import click

import replay
from replay.render.result import Result
from replay_cli.options import seed_option
from replay_cli.output import output_options


@click.command("demo")
@click.option("--rows", type=click.IntRange(1000), default=300_000, show_default=True)
@seed_option
@output_options
def command(rows: int, seed: int) -> Result:
    """Train and judge a policy on a generated log, beside the truth.

    \b
    Example:
      replay demo --report demo.html
    """
    return replay.demo(rows, seed)
