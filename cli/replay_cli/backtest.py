import click

import replay
from replay.render.result import Result
from replay_cli.help import ByPurpose
from replay_cli.learning import learned, learning_options
from replay_cli.options import Flag, log_options, metric_options, seed_option, trust_option
from replay_cli.output import output_options, require_better_option


@click.command("backtest", cls=ByPurpose)
@click.option("--every", default="1d", show_default=True, metavar="TIME", help="A period: 6h, 1d, 1w or 1mo.")
@click.option("--delay", metavar="TIME", help="How long an outcome takes to be known. By default, the --window.")
@click.option("--from-scratch", is_flag=True, help="Train every period exactly as `train` would. It is slow.")
@learning_options
@metric_options
@trust_option
@seed_option
@log_options
@output_options
@require_better_option
def command(log: replay.Log, **options: Flag) -> Result:
    """Say what retraining every period would have earned.

    Each period is judged on a policy that was trained on its past. Learners and
    experts are those of `replay train --help`, and -o saves the last policy.

    \b
    Examples:
      replay backtest clicks.csv --context device,hour --time at --every 1d
      replay backtest clicks.csv --context device --time at --every 1w --delay 24h
    """
    return learned(replay.backtest, log, **options)
