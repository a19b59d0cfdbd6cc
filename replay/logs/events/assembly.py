"""From the options of `scan` to the steps that turn raw tables into a log."""

import re
from collections.abc import Collection, Sequence
from itertools import islice

from replay.arrays import Json
from replay.errors import ReplayError, listed
from replay.logs.cells.lengths import microseconds
from replay.logs.cells.numbers import as_numbers
from replay.logs.events.exploded import Exploded
from replay.logs.events.join import Join
from replay.logs.events.layout import in_slots
from replay.logs.events.long import CANDIDATES, FEATURES, Grouped, LongForm
from replay.logs.events.metrics import main_outcome
from replay.logs.events.outcomes import OutcomeTable, time_column
from replay.logs.events.shown import check_not_long
from replay.logs.formats import look_for, open_sources
from replay.logs.formats.source import Source
from replay.logs.formula import SET_AFTERWARDS, names_in
from replay.logs.log import Log
from replay.logs.roles import (
    NO_COLUMN,
    OF_PAGE,
    TIME_NAMES,
    Roles,
    conventional,
    find_column,
    is_conventional,
    match_columns,
    spelled_in,
    split_names,
    usual_column,
)

OF_SHOWN = ("propensity", "weight", "count", "time", "cluster", "logged_by")
FIRST_STAMP = 1e9  # As Unix time, in 2001. A smaller number is a length of time.
LAYOUT = ("slot_propensity", "page_outcome")
TIMED_BY = "timed by"  # The column of times that the window was measured from.


def assembled(sources: Sequence[Source], given: Json) -> tuple[Sequence[Source], Json]:
    """Sources with a row for each decision and its outcome, and the options as they then stand."""
    if not _is_given(given, "shown"):
        sources, given = in_slots(sources, given)
    _check_pages(sources, given)
    shown, steps = given.get("shown"), [name for name in ("shown", "outcomes") if _is_given(given, name)]
    if "outcomes" not in steps and (idle := [name for name in ("window", "outcome_time") if name in given]):
        raise ReplayError(f"--{idle[0].replace('_', '-')} is for a second table of outcomes. Give it with --outcomes.")
    if steps and "scheduler" in given:
        raise ReplayError(f"--{steps[0]} runs on one machine. Run `replay convert` first, without --scheduler.")
    if steps:
        look_for(None, sources)
    if "shown" in steps:
        sources, given = _grouped(sources, given)
    elif shown is None and not sources[0].options and "slot" not in given and (id := _id(sources, given)):
        roles = (spelled_in(given[role], sources[0].schema) for role in ("action", *OF_SHOWN) if role in given)
        outcome = given.get("reward", given.get("loss"))
        read = [] if outcome is None else names_in(outcome, sources[0].schema)
        check_not_long(sources[0], id, list(filter(None, [*roles, *(spelled_in(n, sources[0].schema) for n in read)])))
    return _joined(sources, given) if "outcomes" in steps else (sources, given)


def _is_given(given: Json, name: str) -> bool:
    return name in given and not (isinstance(given[name], str) and given[name] == NO_COLUMN)


def _check_pages(sources: Sequence[Source], given: Json) -> None:
    """Where a source says how its pages are laid out, no other file or flag may have them read otherwise."""
    first, own = sources[0], sources[0].options
    for source in sources[1:]:
        layouts = [[each.get(name) for name in LAYOUT] for each in (own, source.options) if each.get("paged")]
        if layouts and (len(layouts) == 1 or layouts[0] != layouts[1]):
            raise ReplayError(
                f"{first.name} and {source.name} do not hold the same kind of page. Read them separately."
            )
    slot = str(given.get("slot", own.get("slot")))
    if own.get("paged") and slot != NO_COLUMN and not spelled_in(slot, [own["slot"]]):
        raise ReplayError(f"{first.name} has its slots in the column {own['slot']!r}. Leave out --slot.")
    if own.get("paged") and _is_given(given, "count"):
        raise ReplayError("--count would separate the slots of a page. Give the number of identical pages as --weight.")
    column = str(own.get("propensity") or given.get("propensity", ""))
    is_of_page = own.get("slot_propensity") == OF_PAGE and spelled_in(given.get("propensity", column), [column])
    if is_of_page and (slot == NO_COLUMN or given.get("slot_propensity", OF_PAGE) != OF_PAGE):
        flag = "--slot none" if slot == NO_COLUMN else f"--slot-propensity {given['slot_propensity']}"
        raise ReplayError(
            f"{first.name} has one propensity for each page, which is not a slot's own. Leave out {flag}, or give a"
            " column with a propensity for each slot."
        )


def _id(sources: Sequence[Source], given: Json, needed_by: str | None = None) -> str | None:
    columns, name = sources[0].schema, given.get("id", sources[0].options.get("id"))
    found = usual_column("id", columns) if name is None else None if name == NO_COLUMN else find_column(name, columns)
    if needed_by and not found:
        raise ReplayError(
            f"{needed_by} needs the event's id. Name its column with --id; the log has {listed(columns, 30)}."
        )
    return found


def _action(sources: Sequence[Source], given: Json) -> str:
    columns, name = sources[0].schema, given.get("action", sources[0].options.get("action"))
    return (
        find_column(name, columns)
        if name
        else conventional(["action"], set(columns) - {spelled_in(given.get("logged_by", ""), columns)})[0]
    )


def _grouped(sources: Sequence[Source], given: Json) -> tuple[Sequence[Source], Json]:
    columns, id = sources[0].schema, str(_id(sources, given, "--shown"))
    if "candidates" in given or spelled_in(CANDIDATES, columns) or spelled_in(FEATURES, columns):
        raise ReplayError(
            "With --shown the rows are the candidates. Leave out --candidates, and any column of that name."
        )
    slot, shown = given.get("slot") and find_column(given["slot"], columns), find_column(given["shown"], columns)
    action, of_shown = _action(sources, given), _of_shown(sources, given)
    grouped = Grouped(sources, LongForm(shown, id, action, slot, of_shown, bool(given.get("dedupe"))))
    context = match_columns(given.get("context", ()), columns, unmatched={shown, action, *_with_roles(columns, given)})
    features = None
    if (named := given.get("candidate_features")) is not None:
        features = [
            *(match_columns(named, columns) if named != NO_COLUMN else ()),
            *(name for name in context if name in grouped.varying),
        ]
    grouped.describe(features, labels=match_columns(given.get("categorical", ()), columns))
    rest = {name: value for name, value in given.items() if name != "candidate_features"}
    own = {"id": id, "action": action, "context": [name for name in context if name not in grouped.varying]}
    return [grouped], rest | own


def _with_roles(columns: Collection[str], given: Json) -> list[str]:
    """The propensity and the outcome, as they are named or would be found."""
    outcome = given.get("reward", given.get("loss"))
    read = [] if outcome is None else names_in(outcome, columns)
    after = [name for name in read if len(read) == 1 or re.fullmatch(SET_AFTERWARDS, name)]
    named = [spelled_in(name, columns) for name in (given.get("propensity"), *after) if name]
    unsaid = ["propensity"] * ("propensity" not in given or "logger" in given)
    unsaid += ["reward", "loss"] * (not given.keys() & {"reward", "loss", "outcomes"})
    return [*filter(None, named), *(name for name in columns if is_conventional(name, unsaid))]


def _of_shown(sources: Sequence[Source], given: Json) -> list[str]:
    """The columns with other roles; and times, since a server may stamp each candidate's row a moment apart."""
    columns, asked = sources[0].schema, split_names(given.get("candidate_features", ()))
    found = [spelled_in(given[role], columns) for role in OF_SHOWN if role in given]
    found += [usual_column(role, columns) for role in ("cluster", "weight") if role not in given]
    stamps = [name for name in columns if re.search(TIME_NAMES, name) and not spelled_in(name, asked)]
    for head in islice(sources[0].frames(stamps), 1 if stamps else 0):
        found += [name for name in stamps if not (as_numbers(head[name]) < FIRST_STAMP).any()]
    return [*_with_roles(columns, given), *filter(None, found)]


def _joined(sources: Sequence[Source], given: Json) -> tuple[Sequence[Source], Json]:
    id, tables = str(_id(sources, given, "--outcomes")), tuple(open_sources(given["outcomes"], None))
    look_for(None, tables)
    columns, keys = tables[0].schema, {id: id}
    if not spelled_in(id, columns):
        raise ReplayError(
            f"{tables[0].name} has no column {id!r} to join on. It has {listed(columns, 30)}. Rename its id to {id!r},"
            " or name another with --id."
        )
    if slot := given.get("slot") or (sources[0].options.get("paged") and sources[0].options["slot"]):
        action = _action(sources, given)
        pairs = [(slot, slot), (action, action)]
        if isinstance(sources[0], Exploded):  # An outcome has one of the `items`, which it calls `item` or `item_id`.
            usual = [name for name in columns if is_conventional(name, ["action"])]
            pairs += [(action, name) for name in (action.removesuffix("s"), *usual * (len(usual) == 1))]
        if not (found := [(key, own) for key, own in pairs if spelled_in(own, columns)]):
            raise ReplayError(
                f"A page has several slots, so {tables[0].name} needs the slot's column, or the action's:"
                f" {slot!r} or {action!r}."
            )
        keys[found[0][0]] = found[0][1]
    role = "loss" if "loss" in given else "reward"
    outcome, values = main_outcome(given.get(role), sources[0].schema, tables)
    window, time, own_time = microseconds(given["window"]) if "window" in given else None, None, None
    if window:
        time = find_column(given["time"], sources[0].schema) if "time" in given else time_column(sources, "--time")
        own_time = given.get("outcome_time") or time_column(tables, "--outcome-time")
        own_time = find_column(own_time, columns, tables[0].name)
    own_keys = tuple(find_column(name, columns) for name in keys.values())
    table = OutcomeTable(Log(tables, Roles(), missing_outcome=given.get("missing_outcome")), own_keys, values, own_time)
    given = given | {role: outcome, "id": id, TIMED_BY: time}
    if sources[0].options.get("page_outcome"):  # The table's outcomes are each a slot's.
        given["page_outcome"] = None
    return Join(sources, table, tuple(keys), time, window).joined(), given
