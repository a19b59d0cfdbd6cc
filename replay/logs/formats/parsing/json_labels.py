"""A label in Vowpal Wabbit's JSON: `"_label": "2:1:0.5"`, a `_label` object, or the keys `_label_cost` and so on."""

from typing import NamedTuple

import numpy as np

from replay.logs.formats.parsing.json_tape import ABSENT, NULL, OBJECT, QUOTE, Tape
from replay.logs.formats.parsing.scalars import COLON, Offsets
from replay.logs.formats.parsing.spans import Spans


class JsonLabels(NamedTuple):
    """Each part is an empty span where it is not given."""

    action: Spans
    cost: Spans
    probability: Spans

    @classmethod
    def of_keys(cls, tape: Tape, *places: np.ndarray) -> JsonLabels:
        """From the tokens of the three parts in each of several places. A later place wins, as it does for VW."""
        tokens = places[0]
        for later in places[1:]:
            tokens = np.where((later != ABSENT) & (tape.kinds(later) != NULL), later, tokens)
        return cls(*map(tape.spans, tokens))

    @classmethod
    def of_values(cls, tape: Tape, labels: Offsets) -> JsonLabels:
        """From the values of `_label`."""
        kinds = tape.kinds(labels)
        objects = np.where(kinds == OBJECT, labels, ABSENT)
        named = cls.of_keys(
            tape,
            tape.members(objects, "action", "cost", "probability"),
            tape.members(objects, "Action", "Cost", "Probability"),
        )
        action, rest = tape.spans(labels).where(kinds == QUOTE).cut(COLON)
        return cls(action, *rest.cut(COLON)).otherwise(named)

    def otherwise(self, other: JsonLabels) -> JsonLabels:
        """These labels where they have a cost, and elsewhere the other's."""
        return JsonLabels(*(own.where(self.cost.size > 0, theirs) for own, theirs in zip(self, other, strict=True)))

    def at(self, places: Offsets) -> JsonLabels:
        """None where a place is -1."""
        return JsonLabels(*(part[places.clip(0)].where(places >= 0) for part in self))
