import sys
from typing import Any

import click

from replay_cli.options import ACTION_FEATURES, CANDIDATES, FORMAT, SCHEDULER, trust_option, with_params


@click.command("predict")
@click.argument("file")
@click.argument("contexts", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="OUT", help="A .csv, .tsv, .parquet or .jsonl file. Without it, CSV is printed."
)
@click.option("--seed", type=click.IntRange(0), help="Makes the draws repeatable.")
@click.option("--all", is_flag=True, help="Add a column p:<action> for each action.")
@click.option("--actions", metavar="IDS", help="The actions on offer, if not those that it was trained on.")
@with_params(CANDIDATES, ACTION_FEATURES, FORMAT, SCHEDULER)
@trust_option
def command(file: str, contexts: tuple[str, ...], output: str | None, trust: str, **options: Any) -> None:
    """Draw an action, with its propensity, for each context.

    \b
    Examples:
      replay predict policy.replay visitors.csv
      replay predict policy.replay visitors.parquet -o ads.parquet --seed 1 --all
    """
    from replay.files import check_output
    from replay.logs.writing import write_delimited
    from replay.policies.prediction import predict, predictions
    from replay.policies.storage import load

    policy = load(file, trust)
    if output:
        predict(policy, list(contexts), check_output(output, [file]), **options)
        click.echo(f"Wrote {output}", err=True)
    else:
        write_delimited(predictions(policy, list(contexts), **options), sys.stdout.buffer)
