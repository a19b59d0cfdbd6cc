from __future__ import annotations

from typing import TYPE_CHECKING

import click

from replay_cli.options import log_options

if TYPE_CHECKING:
    from replay.logs.log import Log


@click.command("convert")
@log_options
@click.option("-o", "--output", metavar="FILE.parquet", required=True, help="The file to write.")
def command(log: Log, output: str) -> None:
    """Rewrite any log as Parquet, which reads faster and needs no flags.

    \b
    Examples:
      replay convert decisions.json.gz -o decisions.parquet
      replay convert exports/ --action ad --context device,hour -o clicks.parquet
    """
    from replay.api.conversion import convert
    from replay.render.text import printable

    tally = convert(log, output)
    for line in (f"Wrote {tally.rows:,} rows to {output}.", *tally.left_out.items):
        click.echo(printable(line), err=True)
