"""`replay.Scorer`."""

from dataclasses import replace

from replay.api.learned import LearnedPolicy
from replay.api.train import train
from replay.logs.log import Log
from replay.policies.constrained import Ids, Share, Shares
from replay.policies.given import GivenScorer


class Scorer(GivenScorer):
    """A model of (context, action) pairs, as the policy that plays the best score.

    Args:
        model: A fitted estimator or booster, a function or Polars expression of the pairs, or a SPEC with scores.
        times: A column or feature that multiplies each score, such as a bid.
        columns: In order, those of a model that was fitted on an array, or all that a function is to get.
        frame: The library that it takes its table in, if it does not record that. A function gets Polars otherwise.
        lowest: True if it predicts a loss, so that the lowest score wins.
    """

    def constrain(
        self,
        log: Log,
        *,
        exclude: Ids | None = None,
        max_share: Shares | None = None,
        max_change: Share | None = None,
        seed: int = 0,
    ) -> LearnedPolicy:
        """A policy that plays these scores within those limits, as `LearnedPolicy.constrain` does."""
        policy = train(log, experts={"scorer": self}, holdout=0, seed=seed).policy
        # With one fitted expert nothing was learned, so the log's rows cannot flatter it.
        policy = replace(policy, history=replace(policy.history, fingerprints=[], counts=[]))
        return policy.constrain(log, exclude=exclude, max_share=max_share, max_change=max_change, seed=seed)
