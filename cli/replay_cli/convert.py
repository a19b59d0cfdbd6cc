import click

import replay
from replay.render.text import printable
from replay_cli.help import ByPurpose
from replay_cli.options import log_options


@click.command("convert", cls=ByPurpose)
@log_options
@click.option("-o", "--output", metavar="FILE.parquet", required=True, help="The file to write.")
def command(log: replay.Log, output: str) -> None:
    """Rewrite any log as Parquet, which reads faster and needs no flags.

    \b
    Examples:
      replay convert decisions.json.gz -o decisions.parquet
      replay convert exports/ --action ad --context device,hour -o clicks.parquet
    """

    tally = replay.convert(log, output)
    for line in (f"Wrote {tally.rows:,} rows to {output}.", *tally.left_out.items):
        click.echo(printable(line), err=True)
