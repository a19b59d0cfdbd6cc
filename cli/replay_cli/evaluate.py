import click

import replay
from replay.render.result import Result
from replay_cli.help import ByPurpose
from replay_cli.options import Flag, log_options, metric_options, only_one, seed_option, trust_option
from replay_cli.output import output_options, require_better_option


@click.command("evaluate", cls=ByPurpose)
@click.option("--policy", "policies", multiple=True, required=True, metavar="[NAME=]SPEC", help="Repeat to compare.")
@click.option("--baseline-policy", metavar="NAME", help="The policy to beat, in place of production.")
@click.option("--by", metavar="COLUMN", multiple=True, callback=only_one, help="Also judge each segment, slot or day.")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of the intervals.")
@click.option(
    "--interval",
    type=click.Choice(["beta", "anytime"]),
    default="beta",
    show_default=True,
    help="'anytime' is wider, and stays valid on a log that you watch grow.",
)
@click.option(
    "--outcome-range", type=(float, float), metavar="LOW HIGH", help="The lowest and highest possible outcome."
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    metavar="NAME",
    help="Also report ips_clipped, ips_baseline, dm, dr, sndr, switch_dr, shrunk_dr, mips or all.",
)
@click.option("--reward-model", metavar="SPEC", help="For doubly robust estimates: logistic, boosting, or your scorer.")
@click.option("--action-groups", metavar="COLUMN", help="Assume that actions with the same value earn the same (mips).")
@click.option(
    "--page-model",
    type=click.Choice(["independent", "cascade", "whole", "additive"]),
    help="With --slot, how slots affect each other: not at all (the default), downwards, in any way, or by adding up.",
)
@metric_options
@trust_option
@seed_option
@log_options
@output_options
@require_better_option
def command(log: replay.Log, policies: tuple[str, ...], trust: str, **options: Flag) -> Result:
    """Say whether policies would have beaten production.

    \b
    A policy SPEC is one of:
      uniform          every action equally often
      always:ACTION    one action
      shares:A=X,B=Y   a fixed split of the traffic
      choice:COLUMN    the action that it would pick
      prob:COLUMN      its probability of the logged action
      scores:PATTERN   a column for each action (score_*); the best one wins
      scores:COLUMN    the same, as a list beside the candidates
      softmax:T:SPEC   chances in proportion to exp(score / T)
      epsilon:EPS:SPEC that policy, with a share EPS spread evenly
      around:X:WIDTH   with --continuous, an amount near X (a number or column)
      FILE.replay      a policy saved by `replay train`
      file.py:object   a fitted model or a function: of (context, action) pairs,
                       whose best score wins, or of the context, giving the action

    \b
    Examples:
      replay evaluate clicks.csv --policy uniform
      replay evaluate logs/*.parquet --policy new=choice:new_ad --by country
      replay evaluate clicks.csv --policy policy.replay --require-better
    """
    from replay.api.specs import all_opened, opened

    options["reward_model"] = opened(options["reward_model"], trust)
    return replay.evaluate(log, all_opened(policies, "policies", trust), **options)
