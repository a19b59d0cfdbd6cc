"""Which column is which."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from replay.errors import ReplayError, listed, suggestion

CONVENTIONS = {
    "action": ("action", "action_id", "item_id", "arm", "arm_id", "ad", "ad_id", "chosen_action", "logged_action"),
    "propensity": ("propensity", "propensity_score", "pscore", "action_prob", "logging_prob", "probability", "prob"),
    "reward": ("reward", "click", "clicked", "is_click"),
    "loss": ("loss", "cost"),
}
# The first that the log has is taken: the finest id, and the widest cluster. Underscores and case do not matter.
OPTIONAL_CONVENTIONS = {
    "id": ("impression_id", "event_id", "decision_id", "request_id", "auction_id"),
    "page": ("page_view_id", "slate_id", "request_id", "page_id"),  # With --slot, these come before those above.
    "cluster": (
        *("user_id", "user", "uid", "customer_id", "member_id", "player_id"),
        *("visitor_id", "visitor", "cookie_id", "session_id"),
    ),
    "weight": ("weight", "weights", "sample_weight", "sampling_weight", "event_weight", "row_weight"),
    "count": ("count", "counts", "n_events", "event_count"),
}
# An arm may be that of an A/B test, so it is not taken unasked beside one of these.
ARMS = ("arm", "arm_id")
SHOWN_THINGS = [
    f"{thing}{end}" for thing in ("creative", "banner", "product", "offer", "article") for end in ("", "_id")
]
TIME_NAMES = r"(?i)(^|_)(time|timestamp|ts|at|date|datetime)(_utc|_ms)?$"
FROM_LOGGER = "--logger"
DECLARED_PROPENSITIES = {"uniform": "declared uniform", "estimate": "estimated", FROM_LOGGER: "from --logger"}
NO_COLUMN = "none"
# A slot's chance whatever the others show; its chance given the slots above; and the chance of the whole page.
MARGINAL, CONDITIONAL, OF_PAGE = SLOT_PROPENSITIES = ("marginal", "conditional", "page")


@dataclass(frozen=True)
class Roles:
    """Column names. A table of contexts alone has no action, propensity or outcome."""

    action: str | None = None
    propensity: str | None = None  # Or one of DECLARED_PROPENSITIES.
    outcome: str | None = None  # A column, or the name of an expression.
    higher_is_better: bool = True
    context: tuple[str, ...] = ()
    weight: str | None = None
    candidates: str | None = None
    candidate_features: str | None = None
    time: str | None = None
    slot: str | None = None
    slot_propensity: str | None = None  # One of SLOT_PROPENSITIES, if there is a slot.
    paged: bool = False  # Rows come page by page, from the top slot down, so pages need no id.
    page_outcome: str | None = None  # A column that is known to hold one outcome for the whole page.
    id: str | None = None  # The event's, which the slots of a page share.
    cluster: str | None = None  # Rows that share it, such as a user's, are not independent.
    logged_by: str | None = None  # Names each row's logger.
    continuous: bool = False  # The action is an amount, and the propensity a density.
    outcome_columns: tuple[str, ...] = ()  # Those of expressions and metrics that were not known beforehand.
    unvouched: tuple[str, ...] = ()  # Of those, the ones that are only taken for such, since the context lacks them.

    @property
    def propensity_column(self) -> str | None:
        return None if self.propensity in DECLARED_PROPENSITIES else self.propensity

    @property
    def logged_kind(self) -> str:
        """What a slot's propensity is. Those that are worked out are marginal."""
        return self.slot_propensity if self.slot_propensity and self.propensity_column else MARGINAL

    @property
    def has_fixed_actions(self) -> bool:
        """Every row chooses among the same ids."""
        return not self.candidates and not self.continuous

    @property
    def after_action(self) -> dict[str, str]:
        """The columns that were not known before the action, and what each is."""
        named = {
            self.action: "logged action",
            self.propensity_column: "propensity",
            self.outcome: "outcome",
            self.weight: "event weight",
        }
        return dict.fromkeys(self.outcome_columns, "outcome") | {name: role for name, role in named.items() if name}

    def how_to_vouch(self, column: str) -> str:
        """An expression may also read what was known beforehand."""
        return f" If {column} was known before the action, name it in --context." * (column in self.unvouched)


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_column(name: str, columns: Collection[str], where: str = "The log") -> str:
    if (found := spelled_in(name, columns)) is None:
        raise ReplayError(f"{where} has no column {name!r}. {suggestion(name, columns)}")
    return found


def spelled_in(name: str, columns: Collection[str]) -> str | None:
    """The column of that name, in any letter case."""
    if name in columns:
        return name
    found = [column for column in columns if _folded(column) == _folded(name)]
    if len(found) > 1:
        raise ReplayError(f"{name!r} could be any of the columns {listed(found)}. Spell it exactly.")
    return found[0] if found else None


def conventional(roles: Sequence[str], columns: Iterable[str]) -> tuple[str, str]:
    """The one column with a usual name for any of these roles, and its role."""
    columns = list(columns)
    found = [(column, role) for column in columns for role in roles if _folded(column) in CONVENTIONS[role]]
    if len(found) == 1 and _folded(found[0][0]) in ARMS:
        found += [(column, "action") for column in columns if _folded(column) in SHOWN_THINGS]
    flags = " or ".join(f"--{role} COLUMN" for role in roles)
    what = roles[0] if len(roles) == 1 else "outcome"
    if len(found) > 1:
        names = " and ".join(repr(column) for column, _ in found)
        raise ReplayError(f"The columns {names} could each be the {what}. Choose one with {flags}.")
    if not found:
        others = " If need be, name the other main columns with --propensity and --reward." * (what == "action")
        others += " If clicks are in a second table, give it with --outcomes FILE." * (what == "outcome")
        raise ReplayError(f"No {what} column was found among {listed(columns, 30)}. Name it with {flags}.{others}")
    return found[0]


def no_propensities(columns: Iterable[str]) -> ReplayError:
    return ReplayError(
        f"No propensity column was found among {listed(columns, 30)}. Name it with --propensity COLUMN. A propensity is"
        " the probability with which production chose the logged action. If the log has none:"
        "\n- If you know production's rule, give it with --logger, as in --logger epsilon:0.1:choice:COLUMN."
        "\n- If it chose evenly at random, say --propensity uniform."
        "\n- Otherwise --propensity estimate models it from --context or, for an A/B test, takes the observed shares."
        "\n- If production never explores, `replay plan` says how much it would have to."
    )


def time_flag(columns: Iterable[str]) -> str:
    """For a message: the flag, with the column that it most likely wants."""
    found = [name for name in columns if re.search(TIME_NAMES, name)]
    return f"--time COLUMN, as in --time {found[0]}" if len(found) == 1 else "--time COLUMN"


def is_conventional(column: str, roles: Iterable[str] = CONVENTIONS) -> bool:
    return any(_folded(column) in CONVENTIONS[role] for role in roles)


def usual_column(role: str, columns: Iterable[str]) -> str | None:
    """The column with a usual name for a role that a log may do without."""
    spelled = {_folded(column).replace("_", ""): column for column in columns}
    return next(filter(None, (spelled.get(name.replace("_", "")) for name in OPTIONAL_CONVENTIONS[role])), None)


def check_grouping(column: str, flag: str, roles: Roles) -> str:
    if column in roles.after_action:
        raise ReplayError(
            f"{flag} {column} groups rows by the {roles.after_action[column]}, which biases every estimate."
            f" Name a column that was known before the action.{roles.how_to_vouch(column)}"
        )
    return column


def check_context(roles: Roles) -> None:
    for name in roles.context:
        if name in roles.after_action:
            raise ReplayError(
                f"{name!r} is the {roles.after_action[name]}, which was not known before the action."
                " Take it out of --context."
            )


def split_names(names: str | Iterable[str]) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else list(names) if isinstance(names, Iterable) else [names]
    if wrong := [part for part in parts if not isinstance(part, str)]:
        raise ReplayError(
            f"{wrong[0]!r:.60} is not a name. Give names as text; work an expression out first, as a column."
        )
    return [part.strip() for part in parts if part.strip()]


def match_columns(
    patterns: str | Iterable[str], columns: Collection[str], unmatched: Collection[str] = ()
) -> tuple[str, ...]:
    """The columns that names and patterns such as `user_*` stand for. Patterns pass over those in `unmatched`."""
    found: list[str] = []
    for pattern in split_names(patterns):
        if pattern in columns or not set(pattern) & set("*?["):
            found.append(find_column(pattern, columns))
            continue
        matches = [c for c in columns if c not in unmatched and fnmatchcase(c.casefold(), pattern.casefold())]
        if not matches:
            raise ReplayError(f"No column matches {pattern!r}. The columns are {listed(columns, 30)}.")
        found += matches
    return tuple(dict.fromkeys(found))
