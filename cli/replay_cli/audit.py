import click

import replay
from replay.render.result import Result
from replay_cli.help import ByPurpose
from replay_cli.options import log_options, seed_option
from replay_cli.output import output_options


@click.command("audit", cls=ByPurpose)
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Also check each segment; by default each slot. Repeatable."
)
@seed_option
@log_options
@output_options
def command(log: replay.Log, by: tuple[str, ...], seed: int) -> Result:
    """Say whether a log can be trusted, and what it can answer.

    It checks the propensities against what was shown, and looks for repeats, late outcomes, rows that dominate,
    actions that were barely shown, and drift. With --context it also looks for columns that give away the action
    or the outcome.

    \b
    Examples:
      replay audit clicks.csv
      replay audit logs/*.parquet --context device,hour --by country
    """
    return replay.audit(log, by, seed=seed)
