"""A first look at who gets what. It is quick, and leaves the lifts to `explain`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from replay.logs.batch import Batch
from replay.models.rules.fitting import QUICK, fit_rules
from replay.models.rules.gains import affordable, as_traffic, usual_choices
from replay.models.rules.wording import in_words
from replay.policies.base import Policy
from replay.policies.distilling import Teacher
from replay.render.document import Table
from replay.training.trained import Trained

ROWS = 5_000
QUICKER = 20  # Than a whole explanation, where rows have very many choices or columns.


@dataclass(frozen=True)
class Outline:
    """The rules are fitted only if the result is shown."""

    policy: Trained
    rows: Batch

    @classmethod
    def of(cls, policy: Trained, sample: Batch, seed: int) -> Outline | None:
        if not isinstance(policy.frozen, Policy) or not policy.needs.inputs or not policy.needs.choices:
            return None
        size = affordable(ROWS, QUICKER * usual_choices(sample), len(policy.needs.columns) * QUICKER // 4)
        return cls(policy, as_traffic(sample, size, seed))

    @cached_property
    def table(self) -> Table:
        try:
            return self._table()
        except Exception as error:  # A policy may run the user's code, and a summary is not worth losing the verdict.
            return Table("Who gets what", [""], [[f"No rules could be fitted to the policy: {error}"]])

    def _table(self) -> Table:
        teacher, rows = Teacher.of(self.policy.served), self.rows
        tree = teacher.rules or fit_rules(teacher.gains(rows), self.policy.needs.inputs, tries=QUICK)
        shares = np.bincount(tree.leaves(rows), rows.events, len(tree.routes)) / rows.events.sum()
        lines = sorted(zip(in_words(tree), tree.actions, shares, strict=True), key=lambda line: -line[2])
        caption = "These rules are the policy." if teacher.rules else "These rules roughly imitate the policy."
        caption += " Their shares need not keep to its limits." * bool(self.policy.constraints.max_share)
        caption += " Each action is a first choice, taken where it is on offer." * bool(self.policy.candidates)
        caption += " `replay explain` gives each rule's lift, and the rules as SQL."
        cells = [[who, action, f"{share:.0%}"] for who, action, share in lines]
        return Table("Who gets what", ["who", "action", "traffic"], cells, "llr", caption)
