import click

import replay
from replay.render.text import printable
from replay_cli.help import ByPurpose
from replay_cli.options import log_options


@click.command("convert", cls=ByPurpose)
@log_options
@click.option("-o", "--output", metavar="FILE.parquet", required=True, help="The file to write.")
def command(log: replay.Log, output: str) -> None:
    """Rewrite any log as Parquet that needs no flags.

    The file reads faster, and remembers every flag that describes the log.

    \b
    Examples:
      replay convert decisions.json.gz -o decisions.parquet
      replay convert exports/ --action ad --context device,hour -o clicks.parquet
      replay convert shown.csv --outcomes clicks.csv --window 1h -o log.parquet
    """
    tally = replay.convert(log, output)
    for line in (f"Wrote {tally.rows:,} rows to {output}.", *tally.left_out.items, *_remembered(log)):
        click.echo(printable(line), err=True)


def _remembered(log: replay.Log) -> list[str]:
    """Which flags later commands can do without, and which they will still want."""
    roles = log.roles
    lacking = " and ".join(flag for flag, given in (("--context", roles.context), ("--time", roles.time)) if not given)
    lines = [f"The file remembers each column's role. Its outcome is the column {roles.outcome!r}."]
    return lines + [f"It can also remember {lacking}, which you did not give."] * bool(lacking)
