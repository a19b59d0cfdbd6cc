"""The options that `train` and `backtest` share."""

from collections.abc import Callable
from typing import Protocol

import click

import replay
from replay.files import check_output
from replay_cli.options import Flag, with_params

learning_options = with_params(
    click.Option(["--learner", "learners"], multiple=True, metavar="NAME", help="exp4 by default. Repeat to compare."),
    click.Option(["--expert", "experts"], multiple=True, metavar="[NAME=]SPEC", help="Repeat for each expert."),
    click.Option(
        ["--rate", "rates"],
        multiple=True,
        metavar="RATE",
        help="The learning rate: a number, theory, doubling, anytime or adaptive.",
    ),
    click.Option(["--baseline"], metavar="LOSS", help="Subtracted from each loss: a number, or auto (the default)."),
    click.Option(
        ["--mode"],
        type=click.Choice(["ips", "rejection"]),
        help="'ips' (the default) learns from every row; 'rejection' shows how it would have done live.",
    ),
    click.Option(["--explore"], type=float, metavar="EPS", help="The share of traffic to spread evenly."),
    click.Option(["--exclude"], multiple=True, metavar="IDS", help="Actions that the policy may never play."),
    click.Option(
        ["--max-share"], multiple=True, metavar="[ID=]SHARE", help="Cap the share of traffic of one action, or of each."
    ),
    click.Option(
        ["--max-change"], metavar="SHARE", help="Cap the share of traffic that gets another action than in production."
    ),
    click.Option(["-o", "--output"], metavar="FILE", help="Save the policy, as in policy.replay."),
    click.Option(["--confidence"], type=float, default=0.95, show_default=True, help="The level of the intervals."),
)


class WithPolicy(Protocol):
    @property
    def policy(self) -> replay.LearnedPolicy: ...


def learned[Run: WithPolicy](
    job: Callable[..., Run],
    log: replay.Log,
    learners: tuple[str, ...],
    experts: tuple[str, ...],
    rates: tuple[str, ...],
    exclude: tuple[str, ...],
    max_share: tuple[str, ...],
    output: str | None,
    **options: Flag,
) -> Run:
    """Runs the job with those options, and saves its policy."""
    if output:
        from replay.api.specs import files_in

        check_output(output, [*log.paths, *files_in(experts or None)])
        if any(":" in name for name in learners):
            raise click.UsageError("Your own learner is code, and a policy file holds none. Leave out -o.")
    limits = {"exclude": ",".join(exclude) if exclude else None, "max_share": ",".join(max_share) or None}
    run = job(log, learners or None, experts=experts or None, rate=rates or None, **limits, **options)
    if output:
        run.policy.save(output)
        click.echo(f"Wrote {output}", err=True)
    return run
