"""Whether a table's rows are pages. Its first rows settle that."""

from collections.abc import Sequence

import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError
from replay.logs.cells.lists import MARKS
from replay.logs.cells.settle import STRAYS
from replay.logs.cells.spelling import Spelling
from replay.logs.events.exploded import NESTED, Exploded, lengths_of
from replay.logs.events.first_rows import SURE_MARKS, FirstRows, share_of
from replay.logs.events.slot_lists import layout_of
from replay.logs.formats import look_for
from replay.logs.formats.source import Source
from replay.logs.roles import NO_COLUMN, is_conventional, spelled_in

PLURALS = {
    "action": (
        *("actions", "action_ids", "items", "item_ids", "arms", "arm_ids", "ads", "ad_ids"),
        *("chosen_actions", "logged_actions", "shown_items", "slate"),
    ),
    "propensity": (
        *("propensities", "propensity_scores", "pscores"),
        *("action_probs", "logging_probs", "probabilities", "probs"),
    ),
    "reward": ("rewards", "clicks"),
    "loss": ("losses", "costs"),
}


def in_slots(sources: Sequence[Source], given: Json) -> tuple[Sequence[Source], Json]:
    """Sources with a row for each slot and the options as they then stand, or both as they are if rows are no pages."""
    if "action" in sources[0].options or given.get("continuous"):
        return sources, given
    head = FirstRows(sources)
    singular = _usual(head, given, ["action"], plural=False)
    if "action" in given:
        names = [name for name in [spelled_in(given["action"], sources[0].schema)] if name]
    else:  # Beside a column `action`, one called `actions` is more likely to list the candidates.
        names = [name for name, _ in singular or _usual(head, given, ["action"])]
    found = {name: spelling for name in names if (spelling := _of_pages(head, name, given)) is not None}
    if not found:
        return sources, given
    _check_one([(name, "action") for name in (names if singular else found)], ["action"])
    look_for(None, sources)
    head, ((action, spelling),) = FirstRows(sources), found.items()
    given = given | {"action": action}
    for roles in _unsaid(given):
        usual = _usual(head, given, roles, marks=SURE_MARKS + spelling.separator)
        _check_one(usual, roles)
        given |= {role: name for name, role in usual}
    layout = layout_of(head, given, spelling)
    slot = {"slot": layout.slot} if given.get("slot") != NO_COLUMN else {}
    return [Exploded(source, layout) for source in sources], given | slot


def _unsaid(given: Json) -> list[list[str]]:
    has_outcome = given.keys() & {"reward", "loss", "outcomes"}
    return [["propensity"]] * ("propensity" not in given) + [["reward", "loss"]] * (not has_outcome)


def _usual(
    head: FirstRows, given: Json, roles: list[str], plural: bool = True, marks: str | None = None
) -> list[tuple[str, str]]:
    """The spare columns with a usual name for those roles. With `marks`, a plural counts only if it holds lists."""
    schema = head.schema
    said = ("action", "propensity", "reward", "loss", "candidates", "weight", "slot", "logged_by")
    taken = {spelled_in(given[role], schema) for role in said if isinstance(given.get(role), str)}

    def is_plural(name: str, role: str) -> bool:
        return plural and _is_plural(name, role) and (marks is None or head.spelling(name, marks) is not None)

    spare = [name for name in schema if name not in taken]
    return [(name, role) for role in roles for name in spare if is_conventional(name, [role]) or is_plural(name, role)]


def _is_plural(name: str, role: str) -> bool:
    return spelled_in(name, PLURALS[role]) is not None


def _check_one(found: list[tuple[str, str]], roles: list[str]) -> None:
    if len(found) > 1:
        names, flags = (" and ".join(repr(name) for name, _ in found)), (f"--{role} COLUMN" for role in roles)
        what = roles[0] if len(roles) == 1 else "outcome"
        raise ReplayError(f"The columns {names} could each be the {what}. Choose one with {' or '.join(flags)}.")


def _of_pages(head: FirstRows, action: str, given: Json) -> Spelling | None:
    """How that column writes a page's actions. Text such as a|b may be one action's id, so it takes further proof."""
    if head.schema[action] != pl.String:
        return head.spelling(action, "")
    partners = [(name, role) for role in ("propensity", "reward", "loss", "slot") for name in head.named(given, role)]
    partners += [each for roles in _unsaid(given) for each in _usual(head, given, roles)]
    partners = [(name, role) for name, role in partners if head.schema[name] in (pl.String, pl.List, pl.Array)]
    is_said = _is_plural(action, "action") or ("slot_propensity" in given and "slot" not in given)
    if not (partners or is_said) or (spelling := head.spelling(action, f"{MARKS} ")) is None or spelling == NESTED:
        return None
    slots = lengths_of(head.lists(action, spelling))
    is_sure = spelling.separator in SURE_MARKS
    if is_sure and (slots > 1).any() and given.get("slot") != NO_COLUMN and (is_said or head.mostly(action, r"^\[")):
        return spelling
    head.read(name for name, _ in partners)
    for name, role in partners:
        own = head.spelling(name, SURE_MARKS + spelling.separator * (role == "propensity"))
        if own is None:
            continue
        lists = head.lists(name, own)
        if own.separator not in SURE_MARKS:  # 0,5 is one half, and no list of chances.
            chances = lists.explode().cast(pl.Float64, strict=False).to_numpy()
            if share_of((chances > 0) & (chances <= 1)) < 1 - STRAYS:
                continue
        telling = slots > (1 if spelling.separator else 0)
        if share_of((lengths_of(lists) == slots)[telling]) >= 0.5:
            return spelling
    return None
