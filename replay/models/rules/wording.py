"""Rules in words, with the user's own names and units."""

import re

from replay.logs.cells.spelling import Spelling
from replay.logs.needs import Reading
from replay.models.rules.conditions import BLANK, Between, OneOf, is_truth
from replay.models.rules.tree import Route, RuleTree

SHOWN_LABELS = 8
_PLAIN = r"(?!(missing|or|and|not)$)[\w./+-]+"  # Any other label is quoted, so as not to pass for our own words.


def in_words(tree: RuleTree) -> list[str]:
    """Whom each rule is for. Each stands alone, so they can be read in any order."""
    return [" and ".join(_clauses(tree, route)) or "everyone" for route in tree.routes]


def _clauses(tree: RuleTree, route: Route) -> list[str]:
    clauses = []
    for name in dict.fromkeys(each.column for each, _ in route):
        own = [(each, holds) for each, holds in route if each.column == name]
        ranges = [(each, holds) for each, holds in own if isinstance(each, Between)]
        lists = [(each, holds) for each, holds in own if isinstance(each, OneOf)]
        reading, has_gaps = tree.columns[name], name in tree.gaps
        words = _numbers(ranges, reading, has_gaps) if ranges else _labels(lists, is_truth(reading) and not has_gaps)
        clauses.append(f"{name} is {words}")
    return clauses


def _numbers(steps: list[tuple[Between, bool]], reading: Reading, has_gaps: bool) -> str:
    lows = [bound for each, holds in steps if (bound := each.low if holds else each.high) is not None]
    highs = [bound for each, holds in steps if (bound := each.high if holds else each.low) is not None]
    low, high = max(lows, default=None), min(highs, default=None)
    is_empty = low is not None and high is not None and low >= high
    if is_empty or any(each.low is None and each.high is None and not holds for each, holds in steps):
        return "missing"
    if low is None:
        words = "not missing" if high is None else f"under {_amount(high, reading)}"
    elif high is None:
        words = f"at least {_amount(low, reading)}"
    elif isinstance(reading, Spelling) and reading.holds == "whole" and low.is_integer() and high.is_integer():
        words = " to ".join(dict.fromkeys(_amount(each, reading) for each in (low, high - 1)))
    else:
        words = f"{_amount(low, reading)} to under {_amount(high, reading)}"
    return words + " (or missing)" * (has_gaps and not any(holds for _, holds in steps))


def _amount(number: float, reading: Reading) -> str:
    sign = reading.sign if isinstance(reading, Spelling) else ""
    if sign == "%":
        return f"{number * 100:.14g}%"
    digits = f"{number:,.15g}" if abs(number) >= 10_000 else f"{number:.15g}"  # A year has no comma.
    return f"{digits} {sign}" if sign.isalpha() else sign + digits


def _labels(steps: list[tuple[OneOf, bool]], is_true_or_false: bool) -> str:
    barred = {label for each, holds in steps if not holds for label in each.labels}
    if allowed := [set(each.labels) for each, holds in steps if holds]:
        return _either(set.intersection(*allowed) - barred)
    if is_true_or_false and len(barred) == 1:
        return _either({"true", "false"} - barred)
    return f"{'not' if len(barred) == 1 else 'other than'} {_either(barred)}"


def _either(labels: set[str]) -> str:
    ordered = sorted(labels - {BLANK}, key=lambda label: (len(label) * label.isdigit(), label))
    words = [label if re.fullmatch(_PLAIN, label) else f'"{label}"'.replace("\n", r"\n") for label in ordered]
    if len(words) > SHOWN_LABELS + 1:
        words[SHOWN_LABELS:] = [f"{len(words) - SHOWN_LABELS} others"]
    *first, last = words + ["missing"] * (BLANK in labels)
    return f"{', '.join(first)} or {last}" if first else last
