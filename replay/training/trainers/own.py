"""The trainer of a user's own learner, which takes a dict and a list of ids for each row."""

from dataclasses import dataclass

import numpy as np

from replay.learners.protocol import Observations
from replay.logs.batch import Contexts
from replay.logs.needs import Needs
from replay.training.trainers.base import DiscreteTrainer


@dataclass(eq=False)
class OwnTrainer(DiscreteTrainer):
    columns: tuple[str, ...]

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, choices=True)

    def observe(self, contexts: Contexts) -> Observations:
        choices, records = contexts.choices, np.empty((len(contexts), 2), dtype=object)
        ids = choices.ids.to_list()
        records[:, 0] = contexts.table(self.columns).to_dicts() or [{} for _ in records]
        for record, codes in zip(records, choices.codes, strict=True):
            record[1] = ids if choices.fixed else [ids[code] for code in codes if code >= 0]
        return Observations(codes=choices.codes, records=records)
