"""Rules as one SQL CASE, which gives the same action in DuckDB and in SQLite."""

import json
import re
from collections.abc import Collection, Mapping

from replay.models.rules.conditions import BLANK, CEILING, Between, OneOf
from replay.models.rules.tree import RuleTree
from replay.render.text import printable

type Cell = str | float
type Written = Mapping[tuple[str, str], Collection[Cell]]  # By column and label: the cells that are read as it.

_TRUTHS = {"true": "1", "false": "0"}  # SQLite has no type for them.
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # What DuckDB's TRIM takes off.


def as_sql(tree: RuleTree, written: Written, truths: Collection[str], are_numbers: bool) -> str:
    """`truths` are the columns of true and false, and `are_numbers` says that the actions' ids are whole numbers.

    A WHEN need not name the conditions that fail, since the rows that pass those were taken by the lines above it.
    So nothing is negated, and NULL falls through as a missing value does.
    """
    actions = [each if are_numbers else _text(each) for each in tree.actions]
    lines = []
    for route, action in zip(tree.routes[:-1], actions, strict=False):
        passed, tests = [each for each, holds in route if holds], []
        for name in dict.fromkeys(each.column for each in passed):
            own = [each for each in passed if each.column == name]
            tests += _between([each for each in own if isinstance(each, Between)], name in truths)
            tests += [_one_of(each, written, name in truths) for each in own if isinstance(each, OneOf)]
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {action}")
    return "\n".join(["CASE", *(lines or [f"  WHEN 1 = 1 THEN {actions[0]}"]), f"  ELSE {actions[-1]}", "END"])


def _between(ranges: list[Between], is_truth: bool) -> list[str]:
    """Those of one column, as the narrowest of them. A user's model may read true and false as numbers."""
    if not ranges:
        return []
    column = f"CAST({_name(ranges[0].column)} AS INTEGER)" if is_truth else _name(ranges[0].column)
    low = max((each.low for each in ranges if each.low is not None), default=None)
    high = min((each.high for each in ranges if each.high is not None), default=CEILING)
    return [*([] if low is None else [f"{column} >= {_number(low)}"]), f"{column} < {_number(high)}"]


def _one_of(condition: OneOf, written: Written, is_truth: bool) -> str:
    column, has_blank = _name(condition.column), BLANK in condition.labels
    cells = [cell for label in condition.labels for cell in written.get((condition.column, label), ())]
    if numbers := sorted(cell for cell in cells if not isinstance(cell, str)):
        test = f"{column} IN ({', '.join(map(_number, numbers))})"
        return f"({test} OR {column} IS NULL OR {column} > {_number(CEILING)})" if has_blank else test
    texts = {*condition.labels, *(str(cell).strip(spaces) for cell in cells for spaces in (" ", _SPACES))}
    texts |= {f"{label}.0" for label in condition.labels if re.fullmatch(r"0|-?[1-9]\d*", label)}
    cell = f"TRIM(CAST({column} AS VARCHAR))"
    if is_truth:
        texts |= {_TRUTHS[label] for label in condition.labels if label in _TRUTHS}
        cell, texts = f"LOWER({cell})", {text.lower() if text.isascii() else text for text in texts}
    cell = f"COALESCE({cell}, '')" if has_blank else cell
    return f"{cell} IN ({', '.join(map(_text, sorted(texts)))})"


def _name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _text(text: str) -> str:
    """The two databases share no function that makes a control character, but both read JSON's escapes."""
    if printable(text) != text:
        return f"({_text(json.dumps(text))} ->> '$')"
    return "'" + text.replace("'", "''") + "'"


def _number(number: float) -> str:
    """Without an exponent, DuckDB would round 0.3 to single precision beside a column of that type."""
    if isinstance(number, int) or (number.is_integer() and abs(number) < 2**24):
        return str(int(number))
    digits = repr(number).replace("e+", "e")
    return digits if "e" in digits or ((16 * number).is_integer() and abs(number) < 2**20) else f"{digits}e0"
