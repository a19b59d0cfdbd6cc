"""In a table whose rows are pages, which lists have an entry for each slot, and which describe the whole page."""

import re

import numpy as np
import polars as pl

from replay.arrays import Ints, Json
from replay.errors import ReplayError
from replay.logs.cells.settle import STRAYS
from replay.logs.cells.spelling import Spelling
from replay.logs.events.exploded import NESTED, ListLayout, lengths_of, slot_numbers
from replay.logs.events.first_rows import SURE_MARKS, FirstRows, share_of
from replay.logs.formula import names_in, title_of
from replay.logs.roles import MARGINAL, NO_COLUMN, OF_PAGE, match_columns, spelled_in, usual_column

# Where lengths cannot tell, the first of these that a column's name matches says whether it is the slots'.
NAME_HINTS = (
    (r"(^|[\W_])slots?($|[\W_])", True),
    (r"(^|[\W_])(page|user|query|emb|vec)($|[\W_])|candidate|history|embed|vector", False),
    (r"prob|propens|pscore|choice|click|reward|loss|revenue|conver|purchase|dwell", True),
)
BESIDE_CANDIDATES = r"score|bid|price|feature"


def layout_of(head: FirstRows, given: Json, spelling: Spelling) -> ListLayout:
    schema, action = head.schema, given["action"]
    head.read(name for name, dtype in schema.items() if dtype in (pl.String, pl.List, pl.Array))
    found = {name: head.spelling(name, SURE_MARKS + spelling.separator) for name in head.cells} | {action: spelling}
    spellings = {name: each for name, each in found.items() if each is not None}
    lengths = {name: lengths_of(head.lists(name, each)) for name, each in spellings.items()}
    propensity, candidates, labels = (head.named(given, role) for role in ("propensity", "candidates", "slot"))
    outcomes = head.named(given, "reward") + head.named(given, "loss")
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
    of_page = [*flat, *(() if nested else head.named(given, "candidate_features"))]
    names = ("slot", "slot_number", *(f"slot_number_{number}" for number in range(2, len(schema) + 2)))
    slot = labels[0] if labels else next(name for name in names if not spelled_in(name, schema))
    # In doubt, these are the page's: an embedding in the context, and an id or a date that only looks like a list.
    likely_of_page = {
        *match_columns(given.get("context", ()), dict.fromkeys([*schema, slot])),
        *(name for role in ("id", "cluster", "time") for name in head.named(given, role)),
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
    fit = share_of((lengths == slots)[known])
    as_candidates = 0.0 if candidates is None else share_of((lengths == candidates)[known])
    rival = max(as_candidates, np.bincount(lengths[known]).max() / known.sum())
    if fit < (0.5 if hint else 1 - STRAYS) or fit < rival:
        return False
    if fit > rival or hint is not None:
        return bool(fit > rival or hint)
    return False if fit == as_candidates and re.search(BESIDE_CANDIDATES, name.casefold()) else None


def _numbering(labels: pl.Series) -> tuple[bool, float | None]:
    """Whether the labels are numbers, and the lowest if every page has it. Only then does each page start anew."""
    numbers = slot_numbers(labels.filter(labels.list.len() > 0))
    if share_of(numbers.explode().is_not_null().to_numpy()) < 1 - STRAYS:
        return False, None
    tops = numbers.list.min().drop_nulls().unique()
    return True, tops[0] if len(tops) == 1 else None
