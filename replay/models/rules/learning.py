"""The `rules` expert: rules straight from logged outcomes."""

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats, draws_at
from replay.logs.batch import Batch
from replay.logs.sample import thinned
from replay.models.catalogue import estimator_named
from replay.models.encoding import Encoder
from replay.models.examples import Whole
from replay.models.pairs import PairModel
from replay.models.rules.fitting import fit_rules
from replay.models.rules.gains import Gains, affordable, usual_choices
from replay.models.rules.tree import RuleTree

RULES = "rules"
ROWS, SMOOTH_ROWS = 100_000, 20_000
TRIES = (4, 2)  # Fewer than in an explanation, since training searches up to nine times.
UNSEEN = 1 / 3
CLEARLY = 1.0  # Standard errors.


@dataclass(frozen=True)
class RulesExpert:
    """It imitates the `effects` model, which has little noise but misses what takes three columns to see.

    So it also fits that model's doubly robust gains, and takes those where they do better on unseen rows.
    """

    def fit(self, encoder: Encoder, sample: Batch, seed: int, whole: Whole | None) -> RuleTree:
        model = PairModel.fit(estimator_named("effects"), encoder, sample, sample.reward, seed, whole=whole)
        if sample.actions is None and "candidates" not in sample.frame:  # Live play keeps no candidates.
            sample = replace(sample, actions=encoder.ids)

        def played(batch: Batch) -> Floats:
            return batch.choices.best(model.scores(batch))

        def robust(batch: Batch) -> Floats:
            gains = model.expected(batch)
            gains[np.arange(len(batch)), batch.chosen] += (batch.reward - batch.at_logged(gains)) / batch.propensity
            return gains

        inputs = encoder.inputs.kinds.items()
        rows = thinned(sample, affordable(ROWS, usual_choices(sample), len(inputs)), seed)
        few = rows.take(slice(None, None, 1 + len(rows) // SMOOTH_ROWS))
        smooth = fit_rules(Gains.of(few, played, model.expected), inputs, tries=TRIES)
        is_unseen = draws_at(rows.position, seed, "fold") < UNSEEN
        if is_unseen.all() or not is_unseen.any() or not model.layout:
            return smooth
        noisy = Gains.of(rows, lambda batch: played(batch) + batch.choices.uniform(0.01), robust)
        rival, unseen = fit_rules(noisy.take(~is_unseen), inputs, tries=TRIES, is_noisy=True), rows.take(is_unseen)

        def lead(batch: Batch) -> Floats:
            ours, theirs = (batch.choices.best(each.scores(batch)) for each in (rival, smooth))
            return np.einsum("ij,ij->i", ours - theirs, robust(batch)) * batch.events

        leads = np.concatenate([lead(piece) for piece in unseen.pieces()])
        is_better = leads.sum() > CLEARLY * np.linalg.norm(leads)
        return fit_rules(noisy, inputs, tries=TRIES, is_noisy=True) if is_better else smooth
