"""From the user's settings to learners that are ready to start: new ones, or one that carries on."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import Any

from replay.agents.agent import Agent
from replay.agents.observer import AdviceObserver, Observer, observer_for
from replay.errors import ReplayError, listed
from replay.experts.encoding import Inputs
from replay.experts.pool import Pool
from replay.learners import as_learner
from replay.learners.protocol import Problem
from replay.learners.state import Learner
from replay.logs.log import Log
from replay.policies.learned import LearnedPolicy
from replay.policies.spec import as_policy, loaded
from replay.training.replaying import Entrant


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def chosen_learners(given: Any, rate: Any, baseline: Any) -> dict[str, Learner]:
    """Each learner at each rate, by name."""
    labelled = given.items() if isinstance(given, dict) else [(None, each) for each in _several(given)]
    rates = _several(rate) or [None]
    learners: dict[str, Learner] = {}
    for (label, each), one_rate in product(labelled, rates):
        learner = as_learner(loaded(each))
        settings = {"rate": one_rate if hasattr(learner, "rate") else None, "baseline": baseline}
        changes = {key: value for key, value in settings.items() if value is not None and hasattr(learner, key)}
        learner = replace(learner, **changes)
        name = label or learner.name
        if (len(rates) > 1 or name in learners) and hasattr(learner, "rate"):
            name = f"{name} at {learner.rate}"
        if name in learners and (len(rates) == 1 or hasattr(learner, "rate")):
            name = f"{name} ({len(learners) + 1})"
        learners[name] = learner
    if rate and not any(hasattr(learner, "rate") for learner in learners.values()):
        raise ReplayError(f"{listed(learners)} takes no rate. Leave out --rate.")
    return learners


def chosen_pool(learners: dict[str, Learner], experts: Any, log: Log) -> Pool | None:
    advised = [learner for learner in learners.values() if learner.sees == "advice"]
    if not advised:
        if experts is not None:
            raise ReplayError(f"{listed(learners)} takes no experts. Leave out --expert, or use --learner exp4.")
        return None
    lists = [
        each for each in (experts, *(getattr(learner, "experts", None) for learner in advised)) if each is not None
    ]
    if any(each is not lists[0] for each in lists):
        raise ReplayError("Learners that are compared share their experts. Give them once, as `experts=`.")
    return Pool.of(lists[0] if lists else None, log)


def observers_for(learners: dict[str, Learner], log: Log, seed: int) -> dict[str, Observer]:
    """Those that take advice share one observer, so that the experts are asked once."""
    advice = AdviceObserver([])
    return {
        name: advice if learner.sees == "advice" else observer_for(learner, log, seed=seed)
        for name, learner in learners.items()
    }


def started(
    learners: dict[str, Learner], observers: dict[str, Observer], pool: Pool | None, problem: Problem
) -> list[Entrant]:
    entrants = []
    for name, learner in learners.items():
        if pool and learner.sees == "advice":
            prior = getattr(learner, "prior", None)
            learner = replace(learner, prior=pool.prior if prior is None else prior)  # type: ignore[call-arg]
            state = learner.start(replace(problem, experts=len(pool.names)))
        else:
            state = observers[name].start(learner, problem)
        entrants.append(Entrant(name, learner.name, Agent(observers[name], state)))
    return entrants


def resumed(policy: LearnedPolicy, experts: Any, log: Log) -> tuple[Entrant, Pool | None]:
    """A copy of the policy's learner, and its experts: as they were, unless others are given under the same names."""
    as_policy(policy, log, "The policy to resume")
    history, before = policy.history, policy.core
    assert isinstance(before, Agent)
    read = {name.lower() for name in history.context}
    added = [name for name in log.roles.context if name.lower() not in read]
    if added and experts is None and (history.default_experts or history.learner in ("s-exp3", "monster")):
        raise ReplayError(f"A resumed policy keeps its context, which lacks {listed(added)}. Train a new one for that.")
    if isinstance(before.observer, AdviceObserver):
        pool = _resumed_pool(policy, before.observer, experts, log)
        agent = Agent(AdviceObserver(pool.experts), deepcopy(before.state))
        return Entrant(history.learner, history.learner, agent), pool
    if experts is not None:
        raise ReplayError(f"{history.learner} takes no experts. Leave out --expert.")
    agent = deepcopy(before)
    agent.observer.meet_log(log)
    return Entrant(history.learner, history.learner, agent), None


def _resumed_pool(policy: LearnedPolicy, observer: AdviceObserver, experts: Any, log: Log) -> Pool:
    names = list(policy.history.weights)
    if experts is not None:
        pool = Pool.of(experts, log)
        if set(pool.names) != set(names):
            raise ReplayError(f"The policy's weights belong to the experts {listed(names)}. Give those, or none.")
        earlier = dict(zip(names, observer.experts, strict=True))
        return replace(pool, names=names, ready=earlier | pool.ready)
    ready = dict(zip(names, observer.experts, strict=True))
    if not policy.history.default_experts:
        return Pool(names, ready)
    inputs: Inputs = ready["effects"].encoder.inputs  # type: ignore[attr-defined]
    return Pool(names, ready, inputs=inputs, is_default=True)
