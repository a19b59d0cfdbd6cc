"""What a log shows against its page model.

Weighing a slot by its neighbours too shifts the mix of contexts, since the chance of a pair of slots is not logged.
So where that alone speaks against `independent`, it is tried again on what a model of the outcome leaves unexplained.
The same model serves a log that is too small for pairs: every row then counts, weighed by its neighbours alone.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from replay.estimators.covariance import Buckets
from replay.estimators.interference import BUCKETS, Trial
from replay.estimators.moments import Rewards
from replay.estimators.pages import INDEPENDENT
from replay.estimators.sums import Additive
from replay.evaluation.gather import Gather, Gathered
from replay.evaluation.question import MAIN
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.roles import MARGINAL
from replay.policies.base import Policy

MOST_COLUMNS = 100


def contradictions(log: Log, gather: Gather, gathered: Gathered) -> dict[str, list[str]]:
    """By policy."""
    reasons: dict[str, list[str]] = defaultdict(list)
    if not (model := gather.pages):
        return reasons
    measured = gathered.whole.measured
    trials = {
        (outcome, name): Trial(measured[outcome].outcomes, weights, outcome in model.facts.page_outcomes)
        for outcome, name in gathered.interference
        if (weights := measured[outcome].policies[name].sums.weights).total
    }
    guilty = [key for key, trial in trials.items() if trial.shows(gathered.interference[key])]
    if model.name == INDEPENDENT:
        can_widen = (
            name for name, each in gather.policies.items() if isinstance(each, Policy) and model.kind == MARGINAL
        )
        unclear = [
            key
            for name in can_widen
            if (key := (MAIN, name)) in trials and trials[key].is_blind(gathered.interference[key])
        ]
        suspects = list(dict.fromkeys([*guilty, *unclear]))
        again = zip(suspects, _unexplained(log, gather, suspects) if suspects else (), strict=True)
        guilty = [
            key
            for key, (paired, *beside) in again
            if trials[key].shows(paired, gathered.interference[key]) or (beside and trials[key].shows(*beside))
        ]
    for (outcome, name), found in gathered.interference.items():
        if dependent := model.against_draws(found, measured[outcome].policies[name]):
            reasons[name] = [dependent]
        elif (outcome, name) in guilty:
            reasons[name].append(model.against_assumption(outcome or str(log.roles.outcome)))
    return reasons


def _unexplained(log: Log, gather: Gather, suspects: list[tuple[str, str]]) -> list[np.ndarray]:
    """The model may read all that the context and a slot's own action settle, and so its marginal chances too.

    Each suspect gets the test of pairs on the residuals; and if it can, that of neighbours on those and on the rewards.
    """
    from replay.evaluation.reward import outcome_models  # It loads the models.

    roles, scoring, cluster = log.roles, gather.page_scoring, log.cluster_key
    assert scoring and cluster
    read = [log.column(column) for _, name in suspects for column in gather.policies[name].needs.names]
    read = [roles.propensity_column, *read] if roles.propensity_column and roles.logged_kind == MARGINAL else read
    plain = [name for name in read if not log.sources[0].schema[name].is_nested()][:MOST_COLUMNS]
    known = replace(log, roles=replace(roles, context=tuple(dict.fromkeys([*roles.context, *plain]))))
    models = outcome_models(known, gather.question, {outcome for outcome, _ in suspects})

    def gathered(batch: Batch) -> _Tests:
        values, buckets = gather.question.outcomes(batch), Buckets.of(cluster.hashes(batch), BUCKETS)
        left = {name: values[name] - batch.at_logged(model.expected(batch)) for name, model in models.items()}
        tests = {}
        for outcome, name in suspects:
            policy, both = gather.policies[name], [Rewards.of(each[outcome], batch.weight) for each in (left, values)]
            found = [scoring(policy, batch).interference(both[0], buckets)]
            if beside := scoring.beside(policy, batch):
                found += [beside.interference(each, buckets) for each in both]
            tests[outcome, name] = np.array(found)
        return _Tests(tests)

    return list(log.fold(gathered, gather.needs | next(iter(models.values())).needs)[0].by_suspect.values())


@dataclass(frozen=True)
class _Tests(Additive):
    by_suspect: dict[tuple[str, str], np.ndarray]
