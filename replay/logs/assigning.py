"""Which column plays each role: as the options say, or else by its usual name."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from replay.arrays import Json
from replay.errors import ReplayError, listed
from replay.logs.formats.source import Source
from replay.logs.formula import names_in, title_of
from replay.logs.log import shared_columns
from replay.logs.roles import (
    DECLARED_PROPENSITIES,
    MARGINAL,
    NO_COLUMN,
    SLOT_PROPENSITIES,
    Roles,
    check_grouping,
    conventional,
    find_column,
    is_conventional,
    match_columns,
    spelled_in,
    split_names,
    usual_column,
)

OPTIONAL_ROLES = ("weight", "candidates", "candidate_features", "time", "slot", "id", "cluster", "logged_by")
MAX_CONTEXT_COLUMNS = 10_000
Names = str | Iterable[str]


def roles_from(options: Json, columns: Collection[str]) -> Roles:
    given = [role for role in OPTIONAL_ROLES if options.get(role, NO_COLUMN) != NO_COLUMN]
    named: Json = {role: find_column(options[role], columns) for role in given}
    named |= {role: title_of(options[role], columns) for role in ("reward", "loss") if role in options}
    for role in ("action", "propensity"):
        if role in options:
            declared = role == "propensity" and options[role] in (*DECLARED_PROPENSITIES, NO_COLUMN)
            named[role] = options[role] if declared else find_column(options[role], columns)
    for either in (["action"], ["propensity"], ["reward", "loss"]):
        if not named.keys() & either:
            taken = [name for role, name in named.items() if role not in ("id", "cluster")]
            spare = [name for name in columns if name not in taken]
            if either != ["propensity"] or any(is_conventional(name, either) for name in spare):  # `plan` needs none.
                column, role = conventional(either, spare)
                named[role] = column
    if named.get("propensity") == NO_COLUMN:
        del named["propensity"]
    core = [named[role] for role in ("action", "propensity", "reward", "loss") if role in named]
    if len(set(core)) < len(core):
        raise ReplayError(f"The action, propensity and outcome must be three columns, not {', '.join(core)}.")
    higher_is_better = "reward" in named
    outcome = named.pop("reward" if higher_is_better else "loss")
    continuous = bool(options.get("continuous"))
    roles = Roles(outcome=outcome, higher_is_better=higher_is_better, continuous=continuous, context=(), **named)
    roles = _with_pages(roles, options)
    if roles.candidate_features and not roles.candidates:
        raise ReplayError("--candidate-features needs --candidates, to say which action each entry describes.")
    read = [name for role in ("reward", "loss") if role in options for name in names_in(options[role], columns)]
    unasked = {options.get("count"), *(spelled_in(name, columns) for name in read)}
    spare = [
        name for name in columns if name not in unasked or spelled_in(name, split_names(options.get("context", ())))
    ]
    return replace(roles, context=_context(options.get("context", ()), roles, spare))


def _with_pages(roles: Roles, options: Json) -> Roles:
    kind = options.get("slot_propensity", MARGINAL)
    if kind not in SLOT_PROPENSITIES:
        raise ReplayError(f"--slot-propensity is {kind!r:.60}, but must be one of {listed(SLOT_PROPENSITIES)}.")
    if not roles.slot:
        if "slot_propensity" in options and options.get("slot") != NO_COLUMN:
            raise ReplayError("--slot-propensity is for a log of pages. Name the column of the slots with --slot.")
        return roles
    return replace(
        roles, slot_propensity=kind, paged=bool(options.get("paged")), page_outcome=options.get("page_outcome")
    )


def with_usual_columns(roles: Roles, options: Json, sources: Sequence[Source]) -> Roles:
    """An id or a cluster is safe to take unasked. A weight changes every figure, so the user must say."""
    for role, column in ("id", roles.id), ("cluster", roles.cluster):
        if column:
            check_grouping(column, f"--{role}", roles)
    schema, taken = (
        sources[0].schema,
        {*roles.after_action, roles.candidates, roles.time, roles.slot, options.get("count")},
    )
    spare = [name for name, held in schema.items() if name not in taken and not held.is_nested()]
    is_settled = "weight" in options or "action" in sources[0].options
    if not is_settled and (weight := usual_column("weight", set(spare) - set(split_names(options.get("context", ()))))):
        raise ReplayError(
            f"The log has a column {weight!r}. If it holds the events that each row stands for, as after"
            f" down-sampling, say --weight {weight}: without it every figure would be wrong. If it is something else,"
            " say --weight none."
        )
    if not is_settled and "count" not in options and (count := usual_column("count", set(spare) - set(roles.context))):
        raise ReplayError(
            f"The log has a column {count!r}. If each row stands for so many identical events, say --count {count}:"
            " without it every figure would be wrong. If it is something else, say --count none."
        )
    if roles.paged and options.get("dedupe") and not (roles.id or usual_column("id", spare)):
        raise ReplayError("--dedupe needs an --id to tell copies of a page from pages that have a slot alike.")
    if roles.slot and "id" not in options and (page := usual_column("page", set(spare) - set(roles.context))):
        roles, options = replace(roles, id=page), options | {"id": page}
    unsaid = [role for role in ("id", "cluster") if role not in options and usual_column(role, spare)]
    spare = [name for name in shared_columns(sources) if name in spare] if unsaid else []
    found: Json = {role: usual_column(role, spare) for role in unsaid}
    return replace(roles, **found)


def _context(patterns: Names, roles: Roles, columns: Collection[str]) -> tuple[str, ...]:
    not_context = {*roles.after_action, roles.candidates or "", roles.candidate_features or "", roles.logged_by or ""}
    context = match_columns(patterns, columns, unmatched=not_context)
    if len(context) > MAX_CONTEXT_COLUMNS:
        raise ReplayError(f"--context has {len(context):,} columns; the limit is {MAX_CONTEXT_COLUMNS:,}. Name fewer.")
    return context if roles.slot in (None, *context) else (*context, str(roles.slot))
