"""A click model, corrected by boosted trees for what its terms cannot express. Files of format 1 hold it."""

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.logs.needs import Needs
from replay.models.base import Model
from replay.models.layouts import Shared
from replay.models.pairs import PairModel

SHORTLIST = 4  # Trees are slow to score and their corrections small, so only the best few actions get them.


@dataclass(frozen=True, eq=False)
class Boosted(Model):
    base: PairModel
    trees: Shared

    @property
    def needs(self) -> Needs:
        return self.base.needs

    def scores(self, contexts: Contexts) -> Floats:
        encoder, choices = self.base.encoder, contexts.choices
        scores = np.where(choices.offered, self.base.scores(contexts), -np.inf)
        cut = max(scores.shape[1] - SHORTLIST, 0)
        listed = (scores >= np.partition(scores, cut, axis=1)[:, [cut]]) & choices.offered
        pairs = replace(
            encoder.pairs(contexts), index=np.where(listed, encoder.pairs(contexts).index, -1), is_grid=False
        )
        return np.where(listed, scores + self.trees.predictions(encoder, contexts, pairs), -np.inf)
