import click

import replay
from replay_cli.options import trust_option
from replay_cli.output import json_option, show


@click.command("show")
@click.argument("file")
@trust_option
@json_option
def command(file: str, trust: str, as_json: bool) -> None:
    """Say what is inside a saved policy.

    \b
    Example:
      replay show policy.replay
    """
    show(replay.load(file, trust), as_json)
