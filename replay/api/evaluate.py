"""`replay.evaluate`."""

from collections.abc import Iterable

from replay.api.specs import PolicyLike, Several, all_opened, files_in, opened
from replay.evaluation import options
from replay.evaluation.job import judge
from replay.evaluation.question import Named, Quotient, asked
from replay.evaluation.result import Evaluation
from replay.logs.formula import Outcome
from replay.logs.log import Log, checked_log


def evaluate(
    log: Log,
    policies: Several[PolicyLike],
    *,
    metrics: Named[Outcome] | None = None,
    ratios: Named[Quotient] | None = None,
    guardrails: str | Iterable[str] | None = None,
    confidence: float = 0.95,
    interval: str = "beta",
    outcome_range: tuple[float, float] | None = None,
    baseline_policy: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    estimators: str | Iterable[str] = (),
    reward_model: PolicyLike | None = None,
    action_groups: str | None = None,
    page_model: str | None = None,
    seed: int = 0,
) -> Evaluation:
    """Estimate what each policy would have earned on the log's traffic, and whether it beats production.

    Args:
        log: From `replay.scan`.
        policies: A policy or SPEC, a list of them, or a dict of them by name.
        metrics: Further outcomes by name, each a column or an expression.
        ratios: Ratios of two means by name, such as {"cpc": "cost/click"}.
        guardrails: Limits that each policy is tested against, such as "hide<=+5%" or "click>=-2%".
        confidence: The intervals' level. Those of the lifts hold for all policies together.
        interval: "beta", or "anytime" for a wider one that stays valid however often a growing log is looked at.
        outcome_range: The lowest and highest outcome that could occur. Weight that the log cannot account for is
            then given the worst case, and "anytime" its guarantee.
        baseline_policy: The name of the policy that the others must beat, in place of production.
        by: A column whose values are also judged one by one, such as a country, slot or day.
        cluster: As in `replay.scan`, for this call alone.
        estimators: More estimates to report, by name ("dr", "ips_clipped_at_10", ...), or "all".
        reward_model: For doubly robust estimates. A scikit-learn estimator or its name, which is cross-fitted;
            or your own predictions, as any policy that has scores or a function of the context frame.
        action_groups: A column of the log or of the actions' features, such as a category. Actions that share its
            value are taken to earn the same, which makes a large catalogue as easy to judge as a small one ("mips").
        page_model: How the slots of a page affect each other: "independent" (not at all, the default), "cascade" (a
            slot depends on those above), "whole" (in any way) or "additive" (the default for one outcome a page).
        seed: For the folds and samples of fitted models. Nothing else is random.
    """
    options.check_interval(confidence, interval, cluster)
    chosen = interval, outcome_range, baseline_policy, by, estimators, opened(reward_model), action_groups
    log, question = asked(checked_log(log, cluster), confidence, metrics, ratios, guardrails)
    result = judge(log, all_opened(policies, "policies"), question, *chosen, page_model, seed)
    return result.having_read(*log.paths, *files_in(policies, reward_model))
