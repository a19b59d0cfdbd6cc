import click

import replay
from replay.render.result import Result
from replay_cli.help import ByPurpose
from replay_cli.options import Flag, joined, log_options, seed_option, trust_option, with_params
from replay_cli.output import output_options


@click.command("plan", cls=ByPurpose)
@click.option("--policy", multiple=True, required=True, metavar="[NAME=]SPEC", help="The candidate, as for evaluate.")
@with_params(joined("--explore", "SHARES", "Shares of the traffic to spread evenly.  [default: 1%,2%,5%,10%,20%]"))
@click.option("--lift", default="5%", show_default=True, metavar="SHARE", help="The gain to detect, over production.")
@click.option("--rows-per-day", type=float, metavar="N", help="How fast the log grows, if it has no --time.")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of the later verdict.")
@trust_option
@seed_option
@log_options
@output_options
def command(log: replay.Log, policy: tuple[str, ...], **options: Flag) -> Result:
    """Say how long to explore, at what cost, and what to log.

    The log needs no propensities, and production may be deterministic.

    \b
    Examples:
      replay plan clicks.csv --policy choice:new_ad
      replay plan clicks.csv --policy policy.replay --lift 3% --time shown_at
      replay plan clicks.csv --policy uniform --explore 2%,5% --rows-per-day 50000
    """
    return replay.plan(log, policy, **options)
