"""The planning job: read the log as a pilot, and size each way of testing the policy."""

from collections.abc import Iterator

from replay.errors import ReplayError, listed
from replay.estimators.gates import LEAST_CLUSTERS
from replay.logs.log import Log
from replay.logs.page_facts import PageFacts
from replay.logs.roles import MARGINAL, Roles
from replay.models.adjustment import Adjustment
from replay.planning.cost import cost_of_exploring, worst_reward
from replay.planning.figures import ABTest, Option
from replay.planning.offer import with_actions_of
from replay.planning.options import USUAL_SHARES
from replay.planning.pilot import Pilot, Piloting
from replay.planning.recipe import fields_to_log, later_command
from replay.planning.result import Plan
from replay.planning.sizes import Sizer
from replay.policies.base import Policy, TargetPolicy
from replay.policies.filled import filling
from replay.policies.production import with_propensities
from replay.policies.resolving import unchecked_policy

ROUGH = 0.1  # The standard error of production's mean, as a share of it, from which the sizes are called rough.


def make_plan(
    log: Log,
    name: str,
    given: object,
    spec: str | None,
    shares: list[float] | None,
    lift: float,
    rows_per_day: float | None,
    confidence: float,
    seed: int,
) -> Plan:
    """`spec` is how a command line names the policy, if one can."""
    roles, alpha, who = log.roles, 1 - confidence, f"The policy {name!r}"
    if roles.continuous:
        raise ReplayError("A plan spreads traffic evenly over a list of actions, so it takes no --continuous log.")
    policy = unchecked_policy(given, log, who)
    log, added = with_actions_of(policy, log)
    policy.check(log)
    log = with_propensities(log, seed)
    if log.roles.logged_kind != MARGINAL and log.has_pages:
        raise ReplayError(
            "A plan needs each slot's marginal propensity. Log that, or give production's rule as --logger."
        )
    policy = filling(policy, PageFacts.of(log))
    tried = shares or [0.0, *USUAL_SHARES]
    time = None if rows_per_day else roles.time
    piloting = Piloting(policy, tried, log.support, log.cluster_key, time, Adjustment.of(log, seed))
    pilot, tally = log.fold(piloting, piloting.needs)
    _check(pilot, log.roles)
    outcomes, mean, sign = pilot.outcomes, pilot.outcomes.logged.mean, 1 if roles.higher_is_better else -1
    rows_per_day = rows_per_day or (outcomes.rows / pilot.period.days if pilot.period else None)
    sizer, cost = Sizer(pilot, alpha, lift * abs(mean)), cost_of_exploring(pilot, alpha)
    reason = _obstacle(sizer, name, lift)

    def days(rows: int | None) -> float | None:
        return rows / rows_per_day if rows and rows_per_day else None

    def option(index: int, share: float) -> Option:
        rows = None if reason else sizer.exploring(share, index)
        total = cost * (share * rows * outcomes.events / outcomes.rows) if rows else None
        return Option(share, rows, days(rows), cost * share, cost * (share / abs(mean)), total)

    options = [option(*each) for each in enumerate(tried)]
    split = None if reason else sizer.splitting()
    arm = split and (split + 1) // 2
    ends = {outcomes.lowest, outcomes.highest}
    return Plan(
        policy=name,
        options=[each for each in options if shares or each.explore or each.rows],
        ab_test=ABTest(arm and 2 * arm, arm, days(arm and 2 * arm), roles.cluster, sizer.design_effect),
        reason=reason,
        lift=lift,
        confidence=float(confidence),
        rows_per_day=rows_per_day,
        outcome=str(roles.outcome),
        higher_is_better=roles.higher_is_better,
        is_rate=outcomes.is_binary and ends == {0, sign},
        logged=sign * mean,
        moved=sizer.moved,
        moved_from=sign * sizer.earnings.mean,
        worst=sign * worst_reward(outcomes) + 0.0,
        explores=pilot.explored > 0,
        fields=fields_to_log(log, pilot.explored > 0, spec),
        command=later_command(log, pilot.explored > 0, spec, confidence),
        notes=list(_notes(log, pilot, policy, added)),
        tally=tally,
        source=[*log.source, ("rows", f"{outcomes.rows:,}")],
    )


def _check(pilot: Pilot, roles: Roles) -> None:
    outcomes = pilot.outcomes
    if not outcomes.variance or abs(outcomes.logged.mean) < 1e-9 * outcomes.variance**0.5:
        problem = "averages 0" if outcomes.variance else "is the same on every row"
        raise ReplayError(
            f"{roles.outcome} {problem}, so a relative lift has no meaning. Give a longer log, or another outcome."
        )
    if pilot.even_untried.is_in_excess(outcomes.events):
        raise ReplayError(
            "The propensities are too small for the actions that the log shows. If more were on offer, list them in"
            " --actions. If production is deterministic and that column is something else, say --propensity none."
            " Otherwise run `replay audit` to find the cause."
        )


def _obstacle(sizer: Sizer, name: str, lift: float) -> str | None:
    if not sizer.pilot.differing or not sizer.moved:
        return f"On every logged row {name} acts just as production does, so there is no lift to detect."
    if sizer.lift < sizer.largest_lift:
        return None
    most = lift * sizer.largest_lift / sizer.lift
    return (
        f"{name} cannot give a lift of {100 * lift:.4g}%: it differs from production on {100 * sizer.moved:.3g}% of"
        f" the traffic, and would gain {100 * most:.3g}% if all of that had the best outcome in the log."
    )


def _notes(log: Log, pilot: Pilot, policy: TargetPolicy, added: list[str]) -> Iterator[str]:
    outcomes, cluster = pilot.outcomes, log.roles.cluster
    if not log.roles.propensity:
        yield "The log has no propensities, so production is taken to be deterministic: what it showed is its pick."
    if log.propensity_model and log.propensity_model.note:
        yield log.propensity_model.note
    if log.roles.slot:
        yield "Explore by drawing a whole page at random. The sizes count slots, which are taken to be independent."
    if pilot.explored:
        yield "Production explores already, and each share comes on top of that."
    if pilot.residuals:
        yield "The context predicts part of the outcome, so keep --context. The A/B test is sized without it."
    if added:
        yield f"The log never shows {listed(added, 5)}, which the policy picks. Exploration must include that."
    if not isinstance(policy, Policy):
        yield "The policy's column does not say where else its traffic goes, so the sizes allow for the worst."
    if (error := outcomes.logged.variance**0.5 / abs(outcomes.logged.mean)) > ROUGH:
        yield f"The log gives production's mean only to within {2 * error:.0%}, so the sizes are rough."
    if pilot.period and pilot.period.days < 1:
        yield "The log spans less than a day, so the days are rough. Give --rows-per-day."
    if cluster and (clusters := pilot.production.clusters):
        yield f"Explore by a fresh draw for each row. A draw for each {cluster} would need more rows."
        if (count := clusters.clusters("logged")) < LEAST_CLUSTERS:
            yield (
                f"In effect the log has only {count:.0f} values of {cluster}. However many rows it has, a verdict needs"
                f" {LEAST_CLUSTERS}."
            )
