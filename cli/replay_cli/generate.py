import click

import replay
from replay_cli.options import seed_option

LOGGERS = ("softmax", "epsilon-greedy", "skewed", "uniform")


@click.command("generate")
@click.argument("file", required=False)
@click.option("-o", "--output", metavar="FILE", help="The same as FILE.")
@click.option("--rows", type=click.IntRange(1), default=100_000, show_default=True)
@click.option("--ads", type=int, default=10, show_default=True)
@click.option("--click-rate", type=float, default=0.02, show_default=True, help="That of an ad picked at random.")
@click.option("--logger", type=click.Choice(LOGGERS), default=LOGGERS[0], show_default=True)
@seed_option
def command(
    file: str | None, output: str | None, rows: int, ads: int, click_rate: float, logger: str, seed: int
) -> None:
    """Write a synthetic ad-click log.

    FILE ends in .csv, .tsv, .parquet or .jsonl.

    \b
    Examples:
      replay generate clicks.csv
      replay generate big.parquet --rows 5000000 --ads 20 --logger skewed
    """
    from replay.simulation.ads import CONTEXT

    path = file or output
    if not path or (file and output):
        raise click.UsageError("Name one file to write, such as clicks.csv.")
    replay.generate(path, rows, ads=ads, click_rate=click_rate, logger=logger, seed=seed)
    click.echo(f"Wrote {rows:,} rows to {path}. Its context is --context {','.join(CONTEXT)}", err=True)
