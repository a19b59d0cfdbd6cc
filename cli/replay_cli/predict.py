import sys
from typing import cast

import click

import replay
from replay.files import check_output
from replay_cli.options import ACTION_FEATURES, CANDIDATES, FORMAT, SCHEDULER, Flag, trust_option, with_params


@click.command("predict")
@click.argument("file")
@click.argument("contexts", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="OUT", help="A .csv, .tsv, .parquet or .jsonl file. Without it, CSV is printed."
)
@click.option("--seed", type=click.IntRange(0), help="Makes the draws repeatable.")
@click.option("--all", is_flag=True, help="Add a column p:<action> for each action.")
@click.option("--scores", is_flag=True, help="Add a column s:<action> with each action's expected outcome.")
@click.option("--top", type=int, metavar="K", help="Draw a page of K slots: action_1, propensity_1 and so on.")
@click.option("--keep", multiple=True, metavar="COLUMNS", help="Copy these columns of the contexts, such as an id.")
@click.option("--actions", metavar="IDS", help="The actions on offer, if not those that it was trained on.")
@with_params(CANDIDATES, ACTION_FEATURES, FORMAT, SCHEDULER)
@trust_option
def command(
    file: str,
    contexts: tuple[str, ...],
    output: str | None,
    trust: str,
    seed: int | None,
    all: bool,
    scores: bool,
    top: int | None,
    keep: tuple[str, ...],
    **options: Flag,
) -> None:
    """Draw an action, with its propensity, for each context.

    \b
    Examples:
      replay predict policy.replay visitors.csv
      replay predict policy.replay visitors.parquet -o ads.parquet --seed 1 --all
      replay predict policy.replay visitors.csv --keep visitor --top 3 --scores
    """
    from replay.api.prediction import Asked, Options, draws, table_of
    from replay.logs.roles import split_names
    from replay.logs.writing import write_delimited

    policy, kept = replay.load(file, trust), split_names(",".join(keep))
    if output:
        replay.predict(
            policy,
            list(contexts),
            check_output(output, [file]),
            seed=seed,
            all=all,
            scores=scores,
            top=top,
            keep=kept,
            **options,
        )
        click.echo(f"Wrote {output}", err=True)
    else:
        table = table_of(policy, contexts, cast(Options, options))
        write_delimited(draws(policy, table, Asked(seed, all, scores, top, kept)), sys.stdout.buffer)
