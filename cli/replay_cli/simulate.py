import click

import replay
from replay.render.result import Result
from replay_cli.options import Flag, seed_option
from replay_cli.output import output_options


@click.command("simulate")
@click.option(
    "--learner",
    "learners",
    multiple=True,
    default=["exp4"],
    metavar="NAME",
    help="exp4 (the default), s-exp3, exp3, exp3-experts, epsilon-greedy, monster, fkm or file.py:object. Repeatable.",
)
@click.option(
    "--environment",
    "--env",
    metavar="NAME|FILE",
    help="stochastic, drifting, adversarial, ads, digits, convex, floor-price, or a classification table."
    " By default, one that suits the learner.",
)
@click.option("--rounds", type=click.IntRange(1), default=20_000, show_default=True)
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True, help="Runs to average.")
@seed_option
@click.option("--rate", metavar="RATE", help="A number, theory, doubling, anytime or adaptive (the default).")
@click.option("--baseline", metavar="LOSS", help="Subtracted from each loss: a number, or auto (the default).")
@click.option("--actions", type=int, help="The number of actions, in a loss sequence or in ads.")
@click.option("--experts", type=int, help="The number of experts, in a loss sequence or in ads.")
@click.option("--segments", type=int, help="The number of contexts in a loss sequence.")
@click.option("--dimensions", type=int, help="The number of dimensions, in convex.")
@click.option("--label", metavar="COLUMN", help="What is to be guessed in a classification table.")
@click.option("--context", metavar="COLUMNS", help="What it is guessed from; by default all other columns.")
@click.option(
    "-o", "--output", "--log", "write", metavar="FILE", help="Write the log of the first learner's first run."
)
@output_options
def command(learners: tuple[str, ...], write: str | None, **options: Flag) -> Result:
    """Play learners live against a known truth.

    It shows each learner's regret beside its theoretical bound.

    \b
    Examples:
      replay simulate --learner exp3 --rate theory --baseline 0
      replay simulate --learner exp4 --learner exp3-experts --experts 1000
      replay simulate --learner monster --environment digits --rounds 4000
      replay simulate --learner fkm --environment floor-price
    """
    result = replay.simulate(list(learners), log=write, **options)
    if write:
        click.echo(f"Wrote {write}", err=True)
    return result
