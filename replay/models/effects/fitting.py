"""Backfitting with empirical-Bayes shrinkage.

The effects in a term are drawn from N(0, τ²). Each term has its own τ, uncertain, on a grid; terms of one family share
a prior over that grid, learned from all of them. So useless columns fade out, and useful ones are barely shrunk.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from replay.arrays import Floats
from replay.models.effects.kernels import Basis, add_effects, sum_by_cell

VARIANCES = np.append(0, np.geomspace(0.025, 3.2, 15)) ** 2
FIRST_PRIOR = np.append(4, np.exp(-0.5 * (np.log(np.sqrt(VARIANCES[1:]) / 0.25) / 1.2) ** 2))
FIRST_PRIOR /= FIRST_PRIOR.sum()
PRIOR_STRENGTH = 1.0  # In terms.
SURPRISE = 1e-3
CLICKS_TO_SURPRISE = 50  # On fewer, the quadratic can take one unlikely click for strong evidence.
MAX_CELLS = 2_097_143  # A prime, so that a larger term's cells wrap round it evenly.
MAX_STEP = 1.5


@dataclass(eq=False)
class TermFit:
    """A term while it is being fitted."""

    context: Basis
    action: Basis
    family: str
    effects: Floats
    likelihood: Floats  # Of each variance, as a logarithm and relative to no effect.
    evidence: float = 0.0  # The log Bayes factor for having the term at all.


def derivatives(scores: Floats, target: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The slope and the curvature of each row's log-likelihood."""
    mean = 1 / (1 + np.exp(-np.clip(scores, -30, 15)))
    return weight * (target - mean), weight * mean * (1 - mean)


class Fit:
    def __init__(self, target: Floats, weight: Floats, offset: Floats, scale: float) -> None:
        usual = scale**2 * VARIANCES[-1] < VARIANCES  # Small effects are presumed, but strong evidence overrules that.
        usual &= usual.any() and np.count_nonzero(target != np.median(target)) >= CLICKS_TO_SURPRISE
        self._variances = np.append(scale**2 * VARIANCES, VARIANCES[usual])[:, None]
        self._first_prior = np.append(FIRST_PRIOR, SURPRISE * FIRST_PRIOR[usual])
        self.target, self.weight = target.astype(np.float32), (weight / weight.mean()).astype(np.float32)
        self.is_binary = bool(((target == 0) | (target == 1)).all())
        mean = np.clip(np.average(target, weights=weight), 1e-9, 1 - 1e-9)
        self.intercept = float(np.log(mean / (1 - mean)) - offset.mean())
        self.scores = (self.intercept + offset).astype(np.float32)
        self.blocks: list[TermFit] = []
        self._own_row = np.arange(len(target), dtype=np.int32)[:, None]
        self._priors: dict[str, Floats] = {}
        self._linearise()
        self._rescale()

    def trial(self, context: Basis, action: Basis, family: str) -> TermFit:
        """A term that is not yet in the model, with the evidence for it in what is still unexplained."""
        block = TermFit(context, action, family, np.zeros(min(context.width * action.width, MAX_CELLS)), VARIANCES)
        self._weigh(block)
        return block

    def sums(self, context: Basis, action: Basis, cells: int) -> Floats:
        """The slope and the curvature of the log-likelihood in each cell."""
        return sum_by_cell(self.slope, self.curvature, context, action, cells) / self.dispersion

    def add(self, scores: Floats) -> None:
        self.scores += scores
        self._linearise()

    def settle(self, sweeps: int) -> None:
        """After the first sweep, it passes over the terms that have no evidence and did not move."""
        blocks = self.blocks
        for _ in range(sweeps):
            centring, gains = self._centre(), [self._update(block) for block in blocks]
            self._learn_priors()
            self._rescale()
            if centring + sum(gains) < 1 + 2e-5 * len(self.target):  # Roughly the gain in log-likelihood.
                break
            blocks = [block for block, gain in zip(blocks, gains, strict=True) if gain or block.evidence > 0]

    def _linearise(self) -> None:
        self.slope, self.curvature = derivatives(self.scores, self.target, self.weight)

    def _rescale(self) -> None:
        """Uneven weights make rows less informative than clicks are, and a steady outcome more."""
        if self.is_binary:
            self.dispersion = float(self.curvature @ self.weight / self.curvature.sum())
        else:
            self.dispersion = max(float(self.slope @ self.slope / self.curvature.sum()), 1e-3)

    def _centre(self) -> float:
        step = float(np.clip(self._slope_of_intercept() / self.curvature.sum(), -MAX_STEP, MAX_STEP))
        self.intercept += step
        self.scores += step
        self._linearise()
        return 0.5 * step**2 * float(self.curvature.sum()) / self.dispersion

    def _slope_of_intercept(self) -> float:
        return float(self.slope.sum())

    def _weigh(self, block: TermFit) -> tuple[np.ndarray, Floats, Floats]:
        """Sets the block's likelihood. Returns its cells with data, their curvature, and their effect under each τ."""
        sums = self._sums_of(block)
        seen = np.flatnonzero(sums[1])
        slope, curvature = sums[:, seen]
        pull = slope + curvature * block.effects[seen]
        shrunk = pull * self._variances / (1 + curvature * self._variances)
        block.likelihood = 0.5 * (shrunk @ pull - np.log1p(curvature * self._variances).sum(axis=1))
        block.evidence = float(np.logaddexp.reduce(block.likelihood + np.log(self._first_prior)))
        return seen, curvature, shrunk

    def _sums_of(self, block: TermFit) -> Floats:
        return self.sums(block.context, block.action, len(block.effects))

    def _update(self, block: TermFit) -> float:
        seen, curvature, shrunk = self._weigh(block)
        posterior = softmax(block.likelihood + np.log(self._priors.get(block.family, self._first_prior)))
        step = np.zeros_like(block.effects)
        step[seen] = np.clip(posterior @ shrunk - block.effects[seen], -MAX_STEP, MAX_STEP)
        expected = float(curvature @ step[seen] ** 2)
        if expected < 0.02:
            return 0.0
        change = np.zeros((len(self.scores), 1), np.float32)
        add_effects(change, step, block.context, block.action, self._own_row)
        # Where a row has several cells their steps pile up, so go only as far as their sum warrants.
        share = min(1.0, expected * self.dispersion / max(float(self.curvature @ change[:, 0] ** 2), 1e-30))
        block.effects += share * step
        self.add(np.float32(share) * change[:, 0])
        return 0.5 * share * expected

    def _learn_priors(self) -> None:
        families = defaultdict(list)
        for block in self.blocks:
            families[block.family].append(block.likelihood)
        for family, likelihoods in families.items():
            prior = self._first_prior
            for _ in range(10):
                posteriors = softmax(np.array(likelihoods) + np.log(prior), axis=1)
                prior = (posteriors.sum(axis=0) + PRIOR_STRENGTH * self._first_prior) / (
                    len(posteriors) + PRIOR_STRENGTH
                )
            self._priors[family] = prior
