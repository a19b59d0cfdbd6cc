"""The options that several commands share. The library loads on first use, which keeps --help quick."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

import replay

Flag = Any  # Its type is set by its option, which click checks and mypy cannot see.
Command = Callable[..., object]


def only_one(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        raise click.BadParameter("it takes one column, and was given twice. Run the command once for each.")
    return given[0] if given else None


def _column(flag: str, help: str, metavar: str = "COLUMN") -> click.Option:
    return click.Option([flag], metavar=metavar, help=help, multiple=True, callback=only_one)


def joined(flag: str, metavar: str, help: str, join: Callable[[tuple[str, ...]], str] = ",".join) -> click.Option:
    """Given twice, both count."""
    return click.Option(
        [flag], metavar=metavar, help=help, multiple=True, callback=lambda _, __, all: join(all) or None
    )


def _listed(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return list(given) or None


def _all_of(conditions: tuple[str, ...]) -> str:
    return " AND ".join(f"({each})" for each in conditions)


SCHEDULER = click.Option(["--scheduler"], metavar="ADDRESS", help="Run on the Dask cluster at this address.")
FORMAT = click.Option(["--format"], metavar="NAME", help="The file format, if its content does not tell.")
CANDIDATES = _column("--candidates", "Each row's eligible actions, as a list or as a|b|c.")
ACTION_FEATURES = click.Option(
    ["--action-features"], metavar="FILE", help="A table with a row for each action, such as its bid."
)
LOG_OPTIONS = [
    _column("--action", "The action that was shown."),
    _column("--propensity", "Production's probability of showing it; or 'uniform', 'estimate' or 'none'."),
    _column("--reward", "The outcome, if higher is better: a column, or SQL such as 'click * bid - cost'.", "EXPR"),
    _column("--loss", "The same, if lower is better.", "EXPR"),
    joined("--context", "COLUMNS", "What was known before the action: a,b,user_*."),
    joined("--categorical", "COLUMNS", "Context columns whose numbers are labels."),
    click.Option(["--actions"], metavar="COUNT|IDS", help="All actions, if the log may not show them all."),
    CANDIDATES,
    _column("--candidate-features", "A list with the features of each candidate."),
    ACTION_FEATURES,
    click.Option(
        ["--outcomes"], metavar="FILE", multiple=True, callback=_listed, help="Clicks or purchases, joined on the id."
    ),
    click.Option(["--window"], metavar="TIME", help="How long an outcome may take, such as 24h."),
    _column("--outcome-time", "When each of those outcomes came, if that table has several times."),
    _column("--shown", "In a log with a row for each candidate, it marks what was shown."),
    click.Option(
        ["--logger"],
        metavar="[NAME=]SPEC",
        multiple=True,
        callback=_listed,
        help="Production's rule, in place of a propensity.",
    ),
    _column("--logged-by", "With several loggers, which of them logged each row."),
    _column("--count", "The number of identical events in each row; or 'none'."),
    _column("--weight", "One over each row's sampling rate; or 'none'."),
    _column("--id", "The event's id, or 'none'. Names such as request_id are detected."),
    _column("--cluster", "Rows that share it may be correlated; or 'none'. Names such as user_id are detected."),
    _column("--slot", "The place on the page. Rows that share an id are the slots of one page."),
    click.Option(
        ["--slot-propensity"],
        type=click.Choice(["marginal", "conditional", "page"]),
        help=(
            "Whether a propensity is a slot's own chance (the default), its chance given the slots above, or the whole"
            " page's."
        ),
    ),
    _column("--time", "When each row was logged."),
    click.Option(["--since"], metavar="TIME", help="Keep rows from this time on."),
    click.Option(["--until"], metavar="TIME", help="Keep rows before this time."),
    joined("--where", "SQL", "Keep rows that match: \"device = 'mobile'\".", _all_of),
    click.Option(["--continuous"], is_flag=True, help="The action is an amount, and the propensity a density."),
    FORMAT,
    click.Option(["--missing-outcome"], type=float, metavar="VALUE", help="What an empty outcome stands for."),
    click.Option(["--dedupe"], is_flag=True, help="Keep the first row of each id, or of each set of identical rows."),
    click.Option(["--skip-invalid"], is_flag=True, help="Drop bad rows and count them by cause."),
    SCHEDULER,
]
trust_option = click.option("--trust", default="", metavar="NAMES", help="Types in a saved policy that may be loaded.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Seeds every draw.")


def with_params(*params: click.Parameter) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        vars(function).setdefault("__click_params__", []).extend(reversed(params))
        return function

    return decorate


def _repeated(flag: str, name: str, metavar: str, help: str) -> click.Option:
    return click.Option([flag, name], metavar=metavar, help=f"{help} Repeatable.", multiple=True, callback=_listed)


metric_options = with_params(
    _repeated("--metric", "metrics", "NAME=EXPR", "A further outcome, such as revenue or hides."),
    _repeated("--ratio", "ratios", "NAME=A/B", "A ratio of two means, such as cpc=cost/click."),
    _repeated("--guardrail", "guardrails", "RULE", "A limit, such as 'hide<=+5%'. Exit with 3 if no policy keeps all."),
)


def log_options(function: Command) -> Command:
    """Adds LOG... and the options of `replay.scan`. The command gets the opened `log` in their place."""

    @with_params(click.Argument(["logs"], nargs=-1, required=True, metavar="LOG..."), *LOG_OPTIONS)
    @wraps(function)
    def with_log(logs: tuple[str, ...], **options: Flag) -> object:
        from replay.api.scanning import opening_loggers

        given = {str(option.name): options.pop(str(option.name)) for option in LOG_OPTIONS}
        if "fkm" in options.get("learners", ()):
            given["continuous"] = True
        return function(log=opening_loggers(replay.scan, options.get("trust", ""))(list(logs), **given), **options)

    return with_log
