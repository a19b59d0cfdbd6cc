import click

import replay
from replay.render.result import Result
from replay_cli.help import ByPurpose
from replay_cli.learning import learned, learning_options
from replay_cli.options import Flag, log_options, metric_options, seed_option, trust_option
from replay_cli.output import output_options, require_better_option


@click.command("train", cls=ByPurpose)
@learning_options
@click.option("--holdout", type=float, default=0.2, show_default=True, help="The share held out for the verdict.")
@click.option("--refit", is_flag=True, help="After the verdict, learn from the held-out rows too.")
@click.option("--resume", metavar="FILE", help="Carry on from a saved policy.")
@metric_options
@trust_option
@seed_option
@log_options
@output_options
@require_better_option
def command(log: replay.Log, **options: Flag) -> Result:
    """Learn a policy by replay, then judge it on held-out rows.

    \b
    Learners: exp4, s-exp3, exp3, exp3-experts, epsilon-greedy, monster, fkm,
    or file.py:object for your own.

    \b
    With no --expert, a default pool is fitted. An expert SPEC is one of:
      effects, kernel, network, logistic, boosting, forest, tree
                       a click model, whose best action wins
      rules            a few readable rules, as `replay explain` gives
      classify:MODEL   a classifier of the action, such as classify:logistic
      file.py:object   your own estimator, fitted or not
      any policy SPEC  see `replay evaluate --help`

    \b
    Examples:
      replay train clicks.csv --context device,hour -o policy.replay
      replay train clicks.csv --context device --learner exp4 --learner s-exp3
      replay train tuesday.csv --resume policy.replay -o policy.replay
    """
    return learned(replay.train, log, **options)
