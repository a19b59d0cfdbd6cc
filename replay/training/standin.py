"""A policy that acts as production does, for the traffic that `--max-change` leaves alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats, pick
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.logs.roles import spelled_in
from replay.models.actions import ActionModel
from replay.models.effects.search import CrossedEffects
from replay.models.encoding import Encoder, Inputs
from replay.models.pairs import PairModel
from replay.policies.base import Policy, in_full
from replay.policies.fixed import FixedSplit, Uniform
from replay.policies.greedy import Argmax, Boltzmann
from replay.policies.mixtures import Exploring
from replay.policies.resolving import as_policy
from replay.policies.specs import named

FITTING_ROWS, MOST_CLASSES, BACKFITS = 60_000, 50, 3
CLOSE = 0.002  # A stand-in that misses no more of the traffic differs from production by rounding.


@dataclass(frozen=True)
class StandIn:
    rule: Policy | None  # Production's own, if the user gave it.
    inputs: Inputs | None  # Otherwise, what it may have looked at.

    @classmethod
    def of(cls, log: Log, policy: Policy) -> StandIn:
        if log.loggers is not None and len(loggers := named(log.loggers, "loggers")) == 1:
            return cls(in_full(as_policy(next(iter(loggers.values())), log, "The logger")), None)
        read = (spelled_in(name, log.columns) for name, _ in policy.needs.inputs)
        taken = (log.roles.candidate_features, log.roles.candidates)
        context = log.roles.context or tuple(dict.fromkeys(name for name in read if name and name not in taken))
        return cls(None, Inputs.of(replace(log, roles=replace(log.roles, context=context))) if context else None)

    @property
    def needs(self) -> Needs:
        return Needs.union([CHOICES, *(each.needs for each in (self.rule, self.inputs) if each)])

    def fitted(self, sample: Batch) -> Policy:
        """The simplest that is close to the logged propensities, or else the closest."""
        if self.rule:
            return self.rule
        rows, missed = sample.take(slice(None, None, 1 + len(sample) // FITTING_ROWS)), {}
        for number, policy in enumerate(self._guesses(rows)):
            chances = np.concatenate([policy.logged_probability(each) for each in rows.pieces()])
            missed[np.average((1 - chances / rows.propensity).clip(0), weights=rows.events), number] = policy
            if min(missed)[0] < CLOSE:
                break
        return missed[min(missed)]

    def _guesses(self, rows: Batch) -> Iterator[Policy]:
        yield Uniform()
        shown = rows.shown
        means = np.bincount(shown.codes, rows.propensity) / np.bincount(shown.codes)
        yield FixedSplit(shown.ids.labels, means / means.sum())
        if not self.inputs:
            return
        encoder, rows = Encoder.fit(rows, self.inputs), rows.with_columns(weight=np.ones(len(rows)))
        counts = np.concatenate([each.choices.counts for each in rows.pieces()])
        if np.ptp(logs := np.log(rows.propensity)):
            yield from _softmaxes(encoder, rows, logs)
        epsilon = min(float((rows.propensity * counts).min()), 1.0) if np.ptp(logs) else 0.0
        favourites = rows.take(rows.propensity * counts > 1)
        if len(favourites):
            yield Exploring(Argmax(_favourite(encoder, favourites)), epsilon)
        if 1 < favourites.action.n_unique() <= MOST_CLASSES:
            from sklearn.linear_model import LogisticRegression

            sharp = LogisticRegression(alpha=1e-3, max_iter=300)  # A rule has no noise to be shrunk against.
            yield Exploring(Argmax(ActionModel.fit(sharp, encoder, favourites, favourites.events, 0)), epsilon)


def _softmaxes(encoder: Encoder, rows: Batch, logs: Floats) -> Iterator[Policy]:
    """A score is the log of its propensity plus the row's normaliser, which each fit estimates for the next."""
    from scipy.special import logsumexp

    scores = logs
    for _ in range(BACKFITS):
        # The model's link is nearly straight in the middle of so wide a span, as a softmax needs it to be.
        span = float(scores.min() - 3 * np.ptp(scores)), float(scores.max() + 3 * np.ptp(scores))
        model = PairModel.fit(CrossedEffects(), encoder, rows, scores, span=span)
        yield Boltzmann(model, 1.0)
        scores = logs + np.concatenate([logsumexp(model.values(n), 1, n.choices.offered) for n in rows.pieces()])


def _favourite(encoder: Encoder, rows: Batch) -> PairModel:
    """A model that tells what production showed from another of the row's actions."""
    rng, others = np.random.default_rng(0), []
    for piece in rows.pieces():
        rest = piece.choices.offered & (np.arange(piece.choices.codes.shape[1]) != piece.chosen[:, None])
        codes = piece.choices.codes[np.arange(len(piece)), pick(1.0 * rest, rng.random(len(piece)))]
        others.append(piece.with_columns(action=piece.choices.ids.gather(codes)))
    both = Batch.concat([rows.with_columns(action=rows.action.cast(str)), *others])
    return PairModel.fit(CrossedEffects(), encoder, both, np.repeat([1.0, 0.0], len(rows)))
