"""What a log shows against its page model.

Weighing a slot by its neighbours too shifts the mix of contexts, since the chance of a pair of slots is not logged.
So where that alone speaks against `independent`, it is tried again on what a model of the outcome leaves unexplained.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from replay.estimators.covariance import Buckets
from replay.estimators.interference import BUCKETS, Interference
from replay.estimators.moments import Rewards
from replay.estimators.pages import INDEPENDENT
from replay.evaluation.gather import Gather, Gathered
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.roles import MARGINAL

MOST_COLUMNS = 100


def contradictions(log: Log, gather: Gather, gathered: Gathered) -> dict[str, list[str]]:
    """By policy."""
    reasons: dict[str, list[str]] = defaultdict(list)
    if not (model := gather.pages):
        return reasons
    measured, is_shared = gathered.whole.measured, model.facts.has_page_outcome

    def overturns(outcome: str, name: str, found: Interference, before: Interference | None = None) -> bool:
        outcomes, weights = measured[outcome].outcomes, measured[outcome].policies[name].sums.weights
        return bool(weights.total) and found.overturns(outcomes, weights.above(outcomes.logged), is_shared, before)

    suspects = [key for key, found in gathered.interference.items() if overturns(*key, found)]
    if suspects and model.name == INDEPENDENT:
        again = zip(suspects, _unexplained(log, gather, suspects), strict=True)
        suspects = [key for key, found in again if overturns(*key, found, gathered.interference[key])]
    for (outcome, name), found in gathered.interference.items():
        if dependent := model.against_draws(found, measured[outcome].policies[name]):
            reasons[name] = [dependent]
        elif (outcome, name) in suspects:
            reasons[name].append(model.against_assumption(outcome or str(log.roles.outcome)))
    return reasons


def _unexplained(log: Log, gather: Gather, suspects: list[tuple[str, str]]) -> list[Interference]:
    """The model may read all that the context and a slot's own action settle, and so its marginal chances too."""
    from replay.evaluation.reward import outcome_models  # It loads the models.

    roles, scoring, cluster = log.roles, gather.page_scoring, log.cluster_key
    assert scoring and cluster
    read = [log.column(column) for _, name in suspects for column in gather.policies[name].needs.names]
    read = [roles.propensity_column, *read] if roles.propensity_column and roles.logged_kind == MARGINAL else read
    plain = [name for name in read if not log.sources[0].schema[name].is_nested()][:MOST_COLUMNS]
    known = replace(log, roles=replace(roles, context=tuple(dict.fromkeys([*roles.context, *plain]))))
    models = outcome_models(known, gather.question, {outcome for outcome, _ in suspects})

    def gathered(batch: Batch) -> np.ndarray:
        values, buckets = gather.question.outcomes(batch), Buckets.of(cluster.hashes(batch), BUCKETS)
        left = {name: values[name] - batch.at_logged(model.expected(batch)) for name, model in models.items()}
        rewards = {name: Rewards.of(each, batch.weight) for name, each in left.items()}
        return np.array(
            [
                scoring(gather.policies[name], batch).interference(rewards[outcome], buckets)
                for outcome, name in suspects
            ]
        )

    return list(log.fold(gathered, gather.needs | next(iter(models.values())).needs)[0])
