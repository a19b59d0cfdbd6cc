"""What a column holds, and how its text writes that."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal

Holds = Literal["nothing", "label", "truth", "whole", "number", "duration", "time", "vector", "list", "records"]
_KINDS = {
    **{"nothing": "no values", "label": "labels", "truth": "true or false", "whole": "whole numbers"},
    **{"number": "numbers", "duration": "durations or times of day", "time": "dates or times"},
    **{"vector": "vectors", "list": "lists", "records": "lists of records"},
}
BARE = "bare"  # For a decimal mark: numbers as programs write them, with a point and nothing between the thousands.
DAY_ORDERS = ("day", "month")
DATE = "a date or a time that shows which is the day and which the month, as YYYY-MM-DD does"
_ORDERS = {"day": "day first", "month": "month first", "unix": "counted from 1970"}


@dataclass(frozen=True)
class Spelling:
    """A detail is empty where the column showed nothing of it."""

    holds: Holds = "nothing"
    as_label: bool = False  # Whatever it holds, each value is a category.
    decimal: str = ""  # "." or ","; or ".," where both stand in the column.
    sign: str = ""  # A currency's, or %.
    order: str = ""  # A key of `_ORDERS`.
    separator: str = ""  # Of a list that has no brackets.
    within: str = ""  # The marks that stand inside a list's entries, and so part none.
    length: int = 0  # Of every vector.

    @property
    def is_label(self) -> bool:
        return self.as_label or self.holds in ("label", "nothing")

    @property
    def is_number(self) -> bool:
        return self.holds in ("whole", "number") and not self.as_label

    def completed(self, found: Spelling) -> Spelling:
        """With what other text shows of the details that this leaves open. The decimal mark is always that text's."""
        separator = "|" if found.separator == " " and " " in self.within else found.separator
        lists = self if self.separator else replace(self, separator=separator, within=self.within + found.within)
        sign, order = self.sign or found.sign.strip("%"), self.order or found.order
        return replace(lists, decimal=found.decimal or self.decimal, sign=sign, order=order)

    @cached_property
    def name(self) -> str:
        """In a batch, and so in the probe rows of a policy file."""
        said = (f"{field.name}={own}" for field in fields(self) if (own := vars(self)[field.name]) != field.default)
        return " ".join(said)

    @property
    def value(self) -> str:
        """It completes the sentence "it must be ...", as a `Kind`'s does."""
        advice = " (if it holds labels, name it in --categorical)"
        if self.holds != "time":
            return f"empty or like the rest of its column, which holds {self}{advice}"
        if self.order in DAY_ORDERS:
            return f"a date with the {self.order} first, as elsewhere, or YYYY-MM-DD{advice}"
        return DATE + advice

    def __str__(self) -> str:
        details = (
            ("percentages" if self.sign == "%" else f"money in {self.sign}") if self.sign else _KINDS[self.holds],
            "with a decimal comma" * (self.decimal == ","),
            _ORDERS.get(self.order),
            f"parted by {self.separator!r}" * bool(self.separator),
            f"of {self.length:,} numbers" * bool(self.length),
            "taken as labels" * (self.as_label and self.holds != "label"),
        )
        return " ".join(filter(None, details))


PLAIN = Spelling()
