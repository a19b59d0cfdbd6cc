import click

import replay
from replay.render.result import Result
from replay_cli.help import ByPurpose
from replay_cli.options import Flag, log_options, seed_option, trust_option
from replay_cli.output import output_options


@click.command("explain", cls=ByPurpose)
@click.argument("policy", metavar="FILE")
@click.option("--rules", type=int, default=8, show_default=True, metavar="N", help="The most rules to give.")
@click.option("-o", "--output", metavar="FILE", help="Save the rules as a policy, as in rules.replay.")
@click.option("--sql", "as_sql", is_flag=True, help="Print only the rules, as an SQL CASE.")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of the intervals.")
@trust_option
@seed_option
@log_options
@output_options
def command(policy: str, log: replay.Log, output: str | None, **options: Flag) -> Result:
    """Say which columns matter to a saved policy, and who gets what.

    It fits a few readable rules to the policy, and judges them on other rows.

    \b
    Examples:
      replay explain policy.replay clicks.csv
      replay explain policy.replay clicks.csv --rules 4 -o rules.replay
      replay explain policy.replay clicks.csv --sql > rules.sql
    """
    result = replay.explain(policy, log, output=output, **options)
    if output:
        click.echo(f"Wrote {output}", err=True)
    return result
