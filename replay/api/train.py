"""`replay.train`."""

from collections.abc import Iterable, Sequence
from typing import Literal

from replay.api.learned import LearnedPolicy
from replay.api.recipe import constraints_of, recipe_of
from replay.api.specs import ExpertLike, Several, files_in, opened
from replay.errors import ReplayError
from replay.evaluation.options import check_interval
from replay.evaluation.question import Named, Quotient, asked
from replay.files import PathName
from replay.learners import LearnerLike
from replay.logs.formula import Outcome
from replay.logs.log import Log, checked_log
from replay.policies.constrained import Ids, Share, Shares
from replay.training.job import learn
from replay.training.result import Training
from replay.training.settings import resumable


def train(
    log: Log,
    learner: Several[LearnerLike] | None = None,
    *,
    experts: Several[ExpertLike] | None = None,
    rate: float | str | Sequence[float | str] | None = None,
    baseline: float | str | None = None,
    mode: Literal["ips", "rejection"] | None = None,
    holdout: float = 0.2,
    refit: bool = False,
    explore: float | None = None,
    exclude: Ids | None = None,
    max_share: Shares | None = None,
    max_change: Share | None = None,
    resume: LearnedPolicy | PathName | None = None,
    trust: str | Iterable[str] = (),
    metrics: Named[Outcome] | None = None,
    ratios: Named[Quotient] | None = None,
    guardrails: str | Iterable[str] | None = None,
    confidence: float = 0.95,
    cluster: str | None = None,
    seed: int = 0,
) -> Training[LearnedPolicy]:
    """Learn a policy by replaying the log, then judge it, frozen, on rows that were held out.

    Args:
        log: From `replay.scan`.
        learner: A learner or its name; by default EXP4. Of a list or a dict of them, the best in the replay wins.
        experts: Policies, SPECs and unfitted estimators, in a list or by name; by default a pool that needs no tuning.
        rate: A number, "theory", "doubling", "anytime" or "adaptive"; or a list of them to compare.
        baseline: What is subtracted from each loss: a number, or "auto".
        mode: "ips" learns from every row. "rejection" shows how the learner would have done live.
        holdout: The share of rows that is kept for the verdict: the last, or those of a random share of the users.
        refit: After judging, learn again from all the rows. The verdict is then on the recipe, not on that policy.
        explore: The share of traffic that the policy spreads evenly, so that its own log can be used in turn.
        exclude: Actions that it may never play.
        max_share: The most traffic that any action may get, or a dict of that by action.
        max_change: The most of production's traffic that it may move.
        resume: A policy, or its file, to carry on from. `trust` is as in `replay.load`.
        metrics, ratios, guardrails, confidence, cluster: As in `evaluate`, for the held-out rows.
        seed: For samples, fitted models and rejection.
    """
    log = checked_log(log, cluster).renumbered()
    if not 0 <= holdout < 1:
        raise ReplayError(f"--holdout is {holdout}, but must be a share of the rows, from 0 up to 1, such as 0.2.")
    if refit and not holdout:
        raise ReplayError("With --holdout 0 every row is learned from already. Leave out --refit, or --holdout.")
    check_interval(confidence, "beta", cluster)
    if not holdout and any(each is not None for each in (metrics, ratios, guardrails)):
        raise ReplayError("Metrics and guardrails are judged on held-out rows, and --holdout 0 leaves none. Raise it.")
    log, question = asked(log, confidence, metrics, ratios, guardrails)
    settled = {"learner": learner, "rate": rate, "baseline": baseline, "mode": mode}
    earlier = None if resume is None else resumable(opened(resume, trust), log, **settled)
    explore = (earlier.explore if earlier else 0.0) if explore is None else explore
    limits = constraints_of(log, earlier, exclude, max_share, max_change)
    recipe, inputs = recipe_of(log, learner, experts, rate, baseline, mode, explore, limits, trust, seed)
    run = learn(LearnedPolicy, log, recipe, earlier, holdout, refit, question)
    vars(run.policy)["inputs"] = inputs  # It may replace the file that it resumed.
    if run.holdout:
        run.holdout.having_read(*inputs)
    return run.having_read(*inputs, *files_in(resume))
