import click

import replay
from replay.files import check_output
from replay.render.result import Result
from replay_cli.options import Flag, log_options, metric_options, seed_option, trust_option
from replay_cli.output import output_options, require_better_option


@click.command("train")
@click.option("--learner", "learners", multiple=True, metavar="NAME", help="exp4 by default. Repeat to compare.")
@click.option("--expert", "experts", multiple=True, metavar="[NAME=]SPEC", help="Repeat for each expert.")
@click.option("--rate", "rates", multiple=True, metavar="RATE", help="A number, theory, doubling, anytime or adaptive.")
@click.option("--baseline", metavar="LOSS", help="Subtracted from each loss: a number, or auto (the default).")
@click.option("--mode", type=click.Choice(["ips", "rejection"]), help="'rejection': how it would have done live.")
@click.option("--holdout", type=float, default=0.2, show_default=True, help="The share held out for the verdict.")
@click.option("--refit", is_flag=True, help="After the verdict, learn from the held-out rows too.")
@click.option("--explore", type=float, metavar="EPS", help="The share of traffic to spread evenly.")
@click.option("--resume", metavar="FILE", help="Carry on from a saved policy.")
@click.option("-o", "--output", metavar="FILE", help="Save the policy, as in policy.replay.")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of the intervals.")
@metric_options
@trust_option
@seed_option
@log_options
@output_options
@require_better_option
def command(
    log: replay.Log,
    learners: tuple[str, ...],
    experts: tuple[str, ...],
    rates: tuple[str, ...],
    output: str | None,
    **options: Flag,
) -> Result:
    """Learn a policy by replay, then judge it on held-out rows.

    \b
    Learners: exp4, s-exp3, exp3, exp3-experts, epsilon-greedy, monster, fkm,
    or file.py:object for your own.

    \b
    With no --expert, a default pool is fitted. An expert SPEC is one of:
      effects, kernel, network, logistic, boosting, forest, tree
                       a click model, whose best action wins
      classify:MODEL   a classifier of the action, such as classify:logistic
      file.py:object   your own estimator, fitted or not
      any policy SPEC  see `replay evaluate --help`

    \b
    Examples:
      replay train clicks.csv --context device,hour -o policy.replay
      replay train clicks.csv --context device --learner exp4 --learner s-exp3
      replay train tuesday.csv --resume policy.replay -o policy.replay
    """
    if output:
        from replay.api.specs import files_in

        check_output(output, [*log.paths, *files_in(experts or None)])
        if any(":" in name for name in learners):
            raise click.UsageError("Your own learner is code, and a policy file holds none. Leave out -o.")
    run = replay.train(log, learners or None, experts=experts or None, rate=rates or None, **options)
    if output:
        run.policy.save(output)
        click.echo(f"Wrote {output}", err=True)
    return run
