"""Whether a table's rows are pages, and which of its lists have an entry for each slot. Its first rows settle both."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from replay.arrays import Ints, Json
from replay.errors import ReplayError
from replay.logs.cells.ids import is_missing
from replay.logs.cells.lists import BRACKETED, MARKS, spelling_of_lists
from replay.logs.cells.settle import STRAYS
from replay.logs.cells.spelling import PLAIN, Spelling
from replay.logs.events.exploded import NESTED, Exploded, ListLayout, lengths_of, list_cells, slot_numbers
from replay.logs.formats import look_for
from replay.logs.formats.file import FEW_RECORDS
from replay.logs.formats.source import FAULT, Source
from replay.logs.formula import names_in, title_of
from replay.logs.roles import MARGINAL, NO_COLUMN, OF_PAGE, is_conventional, match_columns, spelled_in, usual_column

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
SURE_MARKS = "|;"  # A comma or a space is as likely to stand inside a label or a number.
# Where lengths cannot tell, the first of these that a column's name matches says whether it is the slots'.
NAME_HINTS = (
    (r"(^|[\W_])slots?($|[\W_])", True),
    (r"(^|[\W_])(page|user|query|emb|vec)($|[\W_])|candidate|history|embed|vector", False),
    (r"prob|propens|pscore|choice|click|reward|loss|revenue|conver|purchase|dwell", True),
)
BESIDE_CANDIDATES = r"score|bid|price|feature"


class _FirstRows:
    """The log's first rows, of which a column is read when it is first asked for."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.schema = sources, sources[0].schema
        self.cells: dict[str, pl.Series] = {}

    def read(self, names: Iterable[str]) -> None:
        if not (new := [name for name in dict.fromkeys(names) if name not in self.cells]):
            return
        table = pl.DataFrame(schema={name: self.schema[name] for name in new})
        alike = (source for source in self.sources if dict(source.schema) == dict(self.schema))
        with suppress(ReplayError):  # What is wrong with the file is for the job to say.
            for frame in (frame for source in alike for frame in source.head(FEW_RECORDS).frames(new)):
                table = table.vstack((frame.filter(frame[FAULT].is_null()) if FAULT in frame else frame).select(new))
                if table.height >= FEW_RECORDS:
                    break
        self.cells |= table.head(FEW_RECORDS).to_dict()

    def spelling(self, name: str, marks: str) -> Spelling | None:
        """None unless the column holds lists, or text that is in brackets or parted by one of those marks."""
        if (dtype := self.schema[name]) != pl.String:
            return PLAIN if dtype in (pl.List, pl.Array) else None
        if not (text := self.text(name)).str.contains(rf"[\[({{{marks}]").any():
            return None
        if self.mostly(name, r"^\[\s*[\[\]]") and text.str.contains(r"^\[\s*\[").any():
            return NESTED
        found = spelling_of_lists(text, marks)
        return found if found.separator or self.mostly(name, BRACKETED) else None

    def text(self, name: str) -> pl.Series:
        self.read([name])
        return self.cells[name].filter(~is_missing(self.cells[name])).str.strip_chars()

    def mostly(self, name: str, pattern: str) -> bool:
        return _share(self.text(name).str.contains(pattern).to_numpy()) > 0.5

    def lists(self, name: str, spelling: Spelling) -> pl.Series:
        self.read([name])
        return list_cells(self.cells[name], spelling)


def _share(found: np.ndarray) -> float:
    return float(found.mean()) if len(found) else 0.0


def in_slots(sources: Sequence[Source], given: Json) -> tuple[Sequence[Source], Json]:
    """Sources with a row for each slot and the options as they then stand, or both as they are if rows are no pages."""
    if "action" in sources[0].options or given.get("continuous"):
        return sources, given
    head = _FirstRows(sources)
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
    head, ((action, spelling),) = _FirstRows(sources), found.items()
    given = given | {"action": action}
    for roles in _unsaid(given):
        usual = _usual(head, given, roles, marks=SURE_MARKS + spelling.separator)
        _check_one(usual, roles)
        given |= {role: name for name, role in usual}
    layout = _layout(head, given, spelling)
    slot = {"slot": layout.slot} if given.get("slot") != NO_COLUMN else {}
    return [Exploded(source, layout) for source in sources], given | slot


def _unsaid(given: Json) -> list[list[str]]:
    has_outcome = given.keys() & {"reward", "loss", "outcomes"}
    return [["propensity"]] * ("propensity" not in given) + [["reward", "loss"]] * (not has_outcome)


def _usual(
    head: _FirstRows, given: Json, roles: list[str], plural: bool = True, marks: str | None = None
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


def _named(head: _FirstRows, given: Json, role: str) -> list[str]:
    """The columns that the user gave that role."""
    schema = head.schema
    is_outcome = role in ("reward", "loss")
    names = [] if role not in given else names_in(given[role], schema) if is_outcome else [given[role]]
    return [own for name in names if (own := spelled_in(name, schema))]


def _of_pages(head: _FirstRows, action: str, given: Json) -> Spelling | None:
    """How that column writes a page's actions. Text such as a|b may be one action's id, so it takes further proof."""
    if head.schema[action] != pl.String:
        return head.spelling(action, "")
    partners = [(name, role) for role in ("propensity", "reward", "loss", "slot") for name in _named(head, given, role)]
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
            if _share((chances > 0) & (chances <= 1)) < 1 - STRAYS:
                continue
        telling = slots > (1 if spelling.separator else 0)
        if _share((lengths_of(lists) == slots)[telling]) >= 0.5:
            return spelling
    return None


def _layout(head: _FirstRows, given: Json, spelling: Spelling) -> ListLayout:
    schema, action = head.schema, given["action"]
    head.read(name for name, dtype in schema.items() if dtype in (pl.String, pl.List, pl.Array))
    found = {name: head.spelling(name, SURE_MARKS + spelling.separator) for name in head.cells} | {action: spelling}
    spellings = {name: each for name, each in found.items() if each is not None}
    lengths = {name: lengths_of(head.lists(name, each)) for name, each in spellings.items()}
    propensity, candidates, labels = (_named(head, given, role) for role in ("propensity", "candidates", "slot"))
    outcomes = _named(head, given, "reward") + _named(head, given, "loss")
    if labels and labels[0] not in spellings:
        raise ReplayError(
            f"Each row is a page, since {action!r} holds lists, but --slot {labels[0]} holds none. Name a list of the"
            " slots' labels, or leave out --slot to count them from 1."
        )
    if not labels and given.get("slot", "slot") not in ("slot", NO_COLUMN):
        raise ReplayError(f"The log has no column {given['slot']!r}. Leave out --slot to count the slots from 1.")

    nested = [name for name in candidates if spellings.get(name) == NESTED or _holds_lists(schema[name])]
    flat = [name for name in candidates if name in spellings and name not in nested]
    sure = [action, *propensity, *labels, *nested, *(outcomes if len(outcomes) == 1 else ())]
    of_page = [*flat, *(() if nested else _named(head, given, "candidate_features"))]
    names = ("slot", "slot_number", *(f"slot_number_{number}" for number in range(2, len(schema) + 2)))
    slot = labels[0] if labels else next(name for name in names if not spelled_in(name, schema))
    # In doubt, these are the page's: an embedding in the context, and an id or a date that only looks like a list.
    likely_of_page = {
        *match_columns(given.get("context", ()), dict.fromkeys([*schema, slot])),
        *(name for role in ("id", "cluster", "time") for name in _named(head, given, role)),
        *(usual_column(role, schema) for role in ("id", "cluster")),
        *(name for name, each in spellings.items() if each.separator not in SURE_MARKS),
    }
    lists = {name: spellings[name] for name in sure if name in spellings}
    for name in [name for name in spellings if name not in (*sure, *of_page)]:
        verdict = _is_of_slots(name, lengths[name], lengths[action], lengths[flat[0]] if flat else None)
        if verdict is None and flat and name in outcomes and np.array_equal(lengths[name], lengths[flat[0]]):
            raise ReplayError(
                f"{name!r} could have an entry for each slot or for each candidate, since pages are as long as"
                f" {flat[0]!r}. Rename it slot_{name} or candidate_{name}."
            )
        if verdict or (verdict is None and name not in likely_of_page):
            lists[name] = spellings[name]

    is_numbered, top = _numbering(head.lists(slot, lists[slot])) if labels else (False, None)
    is_single = bool(propensity) and propensity[0] not in lists
    options: Json = {
        "slot": slot,
        "paged": not labels or top is not None,
        "slot_propensity": OF_PAGE if is_single else given.get("slot_propensity", MARGINAL),
    }
    outcome = given.get("reward", given.get("loss"))
    if outcomes and not spellings.keys() & outcomes and len(outcomes) == len(names_in(outcome or "", schema)):
        options["page_outcome"] = title_of(outcome or "", schema)
    core = tuple(name for name in dict.fromkeys([*sure, *outcomes]) if name in lists)
    return ListLayout(lists, core, slot, is_numbered, top, options)


def _holds_lists(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner in (pl.List, pl.Array)


def _is_of_slots(name: str, lengths: Ints, slots: Ints, candidates: Ints | None) -> bool | None:
    """Whether its lengths follow the pages' better than the candidates' or one length. None if nothing tells."""
    hint = next((verdict for pattern, verdict in NAME_HINTS if re.search(pattern, name.casefold())), None)
    if not (known := (lengths >= 0) & (slots > 0)).any():
        return bool(hint)
    fit = _share((lengths == slots)[known])
    as_candidates = 0.0 if candidates is None else _share((lengths == candidates)[known])
    rival = max(as_candidates, np.bincount(lengths[known]).max() / known.sum())
    if fit < (0.5 if hint else 1 - STRAYS) or fit < rival:
        return False
    if fit > rival or hint is not None:
        return bool(fit > rival or hint)
    return False if fit == as_candidates and re.search(BESIDE_CANDIDATES, name.casefold()) else None


def _numbering(labels: pl.Series) -> tuple[bool, float | None]:
    """Whether the labels are numbers, and the lowest if every page has it. Only then does each page start anew."""
    numbers = slot_numbers(labels.filter(labels.list.len() > 0))
    if _share(numbers.explode().is_not_null().to_numpy()) < 1 - STRAYS:
        return False, None
    tops = numbers.list.min().drop_nulls().unique()
    return True, tops[0] if len(tops) == 1 else None
