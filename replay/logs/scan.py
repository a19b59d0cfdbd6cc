"""`replay.scan`: the user's options and the format's own, made into a log."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError, listed, number_or_word
from replay.logs.assigning import OPTIONAL_ROLES, Names, roles_from, with_usual_columns
from replay.logs.catalogue import declared_actions, read_action_features
from replay.logs.cells.ids import extended
from replay.logs.cells.spelling import Spelling
from replay.logs.events.assembly import TIMED_BY, assembled
from replay.logs.events.counts import Counted
from replay.logs.events.long import FEATURES
from replay.logs.formats import Data, look_for, open_sources, paths_in
from replay.logs.formats.file import FileSource
from replay.logs.formats.source import Source
from replay.logs.formula import Formula, Outcome, with_outcomes
from replay.logs.log import Log
from replay.logs.origin import TABLES, Origin, absolute
from replay.logs.passes import Scheduler
from replay.logs.roles import (
    DECLARED_PROPENSITIES,
    FROM_LOGGER,
    NO_COLUMN,
    Roles,
    find_column,
    match_columns,
    split_names,
)
from replay.logs.selection import Moment, Selection
from replay.render.progress import tracked

COLUMN_ROLES = ("action", "propensity", "shown", "count", "outcome_time", *OPTIONAL_ROLES)


def scan(
    data: Data,
    *,
    action: str | None = None,
    propensity: str | None = None,
    reward: Outcome | None = None,
    loss: Outcome | None = None,
    context: Names | None = None,
    categorical: Names | None = None,
    actions: int | str | Iterable[object] | None = None,
    candidates: str | None = None,
    candidate_features: str | None = None,
    action_features: Data | None = None,
    outcomes: Data | None = None,
    window: str | timedelta | None = None,
    outcome_time: str | None = None,
    shown: str | None = None,
    logger: object = None,
    logged_by: str | None = None,
    count: str | None = None,
    weight: str | None = None,
    id: str | None = None,
    cluster: str | None = None,
    slot: str | None = None,
    slot_propensity: str | None = None,
    time: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | pl.Expr | None = None,
    continuous: bool = False,
    format: str | None = None,
    missing_outcome: float | None = None,
    dedupe: bool = False,
    skip_invalid: bool = False,
    scheduler: Scheduler | None = None,
    progress: bool = True,
) -> Log:
    """Open a log of (context, action, propensity, outcome) rows, without reading it.

    Args:
        data: A file, folder or glob, a list of them, "-" for standard input, or a Polars, pandas or Arrow table.
        action, propensity: Columns. Usual names are found unasked. `propensity` may be "uniform", "estimate" or "none".
        reward, loss: The outcome, as the one or the other: a column, or an expression such as "click * bid - cost".
        context: The columns known before the action, as names or patterns such as "user_*". Never guessed.
        categorical: Context columns whose numbers are labels.
        actions: A count or a list of ids, where the log may not show them all.
        candidates: A column that lists each row's eligible actions.
        candidate_features: A column of features, one entry for each candidate.
        action_features: A file or frame with a row of features for each action.
        outcomes: A table of clicks or purchases, joined on the id. With no `reward` or `loss`, any match counts as 1.
        window: Such as "24h". Later outcomes are left out, and so are impressions too recent to have had all of it.
        outcome_time: The column of that table's times, if it has several.
        shown: For a log with a row for each candidate, the column that marks what was shown. It is read at once.
        logger: Production's rule, in place of `propensity`: any policy or SPEC, or a dict of them by name.
        logged_by: With several loggers, the column that has each row's logger by its name.
        count: A column of the identical events that each row stands for; or "none", if a column named like one is not.
        weight: A column of one over each row's sampling rate; or "none", likewise.
        id: The event's id. Usual names, such as "request_id", are found unasked; "none" turns that off.
        cluster: A column, such as "user_id", whose rows are not independent. Found and turned off likewise.
        slot: A column for the place on the page. Rows that share an id are then the slots of one page.
        slot_propensity: What a slot's propensity is the chance of. By default it is "marginal", whatever the other
            slots show. It may be "conditional" on the slots above, or that of the whole "page".
        time, since, until: A time column, and the span to keep. `until` is exclusive.
        where: An SQL condition or a Polars expression that selects rows.
        continuous: The action is an amount, and the propensity a density.
        format: A format's name, where the content does not tell.
        missing_outcome: What an empty outcome stands for, such as 0 after a left join.
        dedupe: Keep the first row of each id or, with no id, of each set of identical rows.
        skip_invalid: Drop bad rows, counted by cause. A verdict allows for what they might have earned.
        scheduler: A Dask client, or a scheduler's address, on which jobs then run.
        progress: Show a bar on long passes, in a terminal or a notebook.
    """
    arguments = {name: list(each) if isinstance(each, Iterator) else each for name, each in locals().items()}
    return _opened(arguments)


def _opened(arguments: Json) -> Log:
    given = {name: value for name, value in arguments.items() if value is not None}
    if "reward" in given and "loss" in given:
        raise ReplayError("Give the outcome once: as --reward (higher is better) or as --loss (lower is better).")
    for role in COLUMN_ROLES:
        if not isinstance(given.get(role, ""), str):
            raise ReplayError(
                f"{role} takes the name of one column, not {given[role]!r:.60}. Work it out first, as a column."
            )
    origin = Origin.of(arguments, _opened)
    files = open_sources(arguments["data"], arguments["format"])
    look_for(None if given.keys() & {"count", "logger"} else _names_in(given), files)
    sources, given = assembled(files, _with_logger(given))
    columns, missing = list(sources[0].schema), given.get("missing_outcome")
    outcome = given.keys() & {"reward", "loss"}
    settled = {name: own for name, own in sources[0].options.items() if not (outcome and name in ("reward", "loss"))}
    options: Json = settled | given | {"continuous": given.get("continuous") or settled.get("continuous")}
    roles = roles_from(options, columns)
    features = read_action_features(options.get("action_features"), roles.action)
    formula = _formula(given, roles, sources[0], features)
    roles = with_usual_columns(with_outcomes(roles, [formula], sources[0].schema), options, sources)
    _check_alike(sources, roles, given)
    declared = declared_actions(options.get("actions"), options.get("first_action"))
    sources = [source.offering(declared) for source in sources] if isinstance(declared, pl.Series) else sources
    if options.get("count", NO_COLUMN) != NO_COLUMN:
        sources, roles = [_counted(sources, arguments, roles, formula)], replace(roles, id=None)
    inputs = [path for table in TABLES for path in paths_in(options.get(table))]
    inputs += [each.path for each in files if isinstance(each, FileSource) and not isinstance(sources[0], FileSource)]
    return Log(
        tuple(sources),
        roles,
        declared_actions=declared,
        action_features=features,
        formulas={"reward": formula},
        inputs=tuple(map(absolute, inputs)),
        categorical=match_columns(options.get("categorical", ()), columns),
        selection=Selection.parse(given.get("where"), given.get("since"), given.get("until"), roles, sources),
        skip_invalid=given.get("skip_invalid", False),
        missing_outcome=None if missing is None else float(number_or_word("--missing-outcome", missing, ())),
        dedupe=given.get("dedupe", False),
        loggers=options.get("logger") if roles.propensity == FROM_LOGGER else None,
        assembly=_assembly(given, sources),
        scheduler=given.get("scheduler"),
        progress=tracked if given.get("progress") else None,
        origin=origin,
    )


def _with_logger(given: Json) -> Json:
    if "logger" in given and "propensity" in given:
        raise ReplayError("--logger stands in for the propensities. Give it or --propensity, and not both.")
    if "logger" not in given and "logged_by" in given:
        raise ReplayError("--logged-by needs each logger's rule. Give them as --logger NAME=SPEC, once for each.")
    return given | {"propensity": FROM_LOGGER} if "logger" in given else given


def _formula(given: Json, roles: Roles, source: Source, features: pl.DataFrame | None) -> Formula:
    """Only the user may give an expression. What a file says of itself names a column."""
    outcome = given.get("reward", given.get("loss"))
    outcome = find_column(str(roles.outcome), source.schema) if outcome is None else outcome
    return Formula.of(outcome, source.schema, () if features is None else features.columns[1:])


def _counted(sources: Sequence[Source], given: Json, roles: Roles, formula: Formula) -> Source:
    if clash := [name for name in ("id", "dedupe", "outcomes") if str(given[name]) not in ("None", "False", NO_COLUMN)]:
        raise ReplayError(f"With --count a row is many events, which have no ids. Leave out --{clash[-1]}.")
    column = find_column(given["count"], sources[0].schema)
    if column in (*roles.context, *roles.after_action):
        raise ReplayError(f"{column!r} is the --count, which follows from the outcomes. Give it no other role.")
    return Counted(sources, column, roles.time, formula.after_action(roles.context))


def _assembly(given: Json, sources: Sequence[Source]) -> tuple[tuple[str, str], ...]:
    facts = {"outcomes": listed(paths_in(given["outcomes"]), 2) or "a frame"} if "outcomes" in given else {}
    facts |= {
        name: str(given[name]) for name in ("window", "shown", "count") if given.get(name, NO_COLUMN) != NO_COLUMN
    }
    facts |= {TIMED_BY: given[TIMED_BY]} if given.get(TIMED_BY) else {}
    entries = sources[0].schema.get(FEATURES) if "shown" in facts else None
    if isinstance(entries, pl.List) and isinstance(entries.inner, pl.Struct):
        facts["candidate features"] = listed((each.name for each in entries.inner.fields), 6)
    return tuple(facts.items())


def _names_in(given: Json) -> list[str] | None:
    """The columns that the user named. None if a pattern could stand for any."""
    names = [name for role in ("context", "categorical") for name in split_names(given.get(role, ()))]
    roles = [
        given[role] for role in COLUMN_ROLES if given.get(role, NO_COLUMN) not in (NO_COLUMN, *DECLARED_PROPENSITIES)
    ]
    outcomes = [given[role] for role in ("reward", "loss") if role in given]
    is_open = set("".join(names)) & set("*?[") or not all(str(each).isidentifier() for each in outcomes)
    return None if is_open else [*names, *roles, *outcomes]


def _check_alike(sources: Sequence[Source], roles: Roles, given: Json) -> None:
    """The first file settles the roles, so a later one must not have a weight or an outcome that those would miss."""
    outcome = "reward" if roles.higher_is_better else "loss"
    taken = {"action": roles.action, "propensity": roles.propensity, "weight": roles.weight, outcome: roles.outcome}
    said = {role for role, value in given.items() if value is not None}
    said |= {"reward", "loss"} if outcome in said else set()
    for source in sources[1:]:
        for role in {"action", "propensity", "weight", "reward", "loss"} - said:
            if (own := source.options.get(role)) and own.lower() != str(taken.get(role)).lower():
                raise ReplayError(
                    f"In {source.name} the {role} is {own!r}, but not in {sources[0].name}. Read them separately, or if"
                    f" all the files have that column, say --{role} {own}."
                )


def scan_contexts(
    data: Data,
    known_actions: pl.Series | None,
    known_candidates: str | None,
    known_lists: Spelling | None,
    *,
    candidates: str | None = None,
    actions: str | Iterable[object] | None = None,
    action_features: Data | None = None,
    format: str | None = None,
    scheduler: Scheduler | None = None,
) -> Log:
    """Open rows that hold no action or outcome yet, for a policy that knows those actions or that column."""
    sources = tuple(open_sources(data, format))
    for source in sources:
        source.keeps_empty_rows = True
    candidates = candidates or known_candidates
    table = read_action_features(action_features, None)
    offered = declared_actions(actions)
    if offered is None and not candidates:
        offered = (
            known_actions
            if table is None
            else extended(table[:0, 0] if known_actions is None else known_actions, table[:, 0])
        )
    if isinstance(offered, int):
        raise ReplayError("To predict, --actions must list the ids on offer, as in --actions shoes,hats,bags.")
    look_for([candidates], sources)
    listed = candidates and find_column(candidates, sources[0].schema, sources[0].name)
    roles = Roles(candidates=listed, continuous=not listed and offered is None)
    return Log(
        sources,
        roles,
        offered,
        table,
        tuple(paths_in(data) + paths_in(action_features)),
        known_lists=known_lists,
        scheduler=scheduler,
        progress=tracked,
    )
