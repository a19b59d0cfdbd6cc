"""From the user's settings to learners that are ready to start."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from replay.errors import ReplayError, listed
from replay.learners import Exp4, Fkm, as_learner
from replay.learners.protocol import Problem
from replay.learners.state import Learner
from replay.logs.log import Log
from replay.policies.constrained import Constraints
from replay.policies.specs import code_in
from replay.training.trained import Trained


class Recipe(NamedTuple):
    """How a policy is to be learned."""

    learners: dict[str, Learner]
    experts: object  # None for the default pool.
    problem: Problem
    explore: float
    constraints: Constraints


def _several(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given]


def chosen_learners(given: object, rate: object, baseline: object, log: Log) -> dict[str, Learner]:
    """Each learner at each rate, by name."""
    given = given or ("fkm" if log.roles.continuous else "exp4")
    labelled = given.items() if isinstance(given, Mapping) else [(None, each) for each in _several(given)]
    rates = _several(rate) or [None]
    learners: dict[str, Learner] = {}
    for (label, each), one_rate in product(labelled, rates):
        learner = as_learner(code_in(each)).tuned(rate=one_rate, baseline=baseline)
        name = label or learner.name
        if (len(rates) > 1 or name in learners) and learner.takes("rate"):
            name = f"{name} at {learner.rate}"
        if name in learners and (len(rates) == 1 or learner.takes("rate")):
            name = f"{name} ({len(learners) + 1})"
        learners[name] = learner
    for setting, is_given in ("rate", bool(rate)), ("baseline", baseline not in (None, "auto")):
        if is_given and not any(learner.takes(setting) for learner in learners.values()):
            raise ReplayError(f"{listed(learners)} takes no {setting}. Leave out --{setting}.")
    if any(isinstance(learner, Fkm) != log.roles.continuous for learner in learners.values()):
        raise ReplayError("A continuous action takes both --continuous and --learner fkm. Give both, or neither.")
    return learners


def shared_experts(learners: dict[str, Learner], experts: object) -> object:
    own = (learner.experts for learner in learners.values() if isinstance(learner, Exp4))
    lists = [each for each in (experts, *own) if each is not None]
    if any(each is not lists[0] for each in lists):
        raise ReplayError("Learners that are compared share their experts. Give them once, as `experts=`.")
    return lists[0] if lists else None


def resumable(policy: object, log: Log, **settled: object) -> Trained:
    """The policy, if the log and the settings that were given agree with its own."""
    if not isinstance(policy, Trained):
        raise ReplayError(f"--resume takes a saved policy, such as policy.replay, and {policy!r:.60} is not one.")
    if policy.history.higher_is_better != log.roles.higher_is_better:
        was = "--reward" if policy.history.higher_is_better else "--loss"
        raise ReplayError(f"The policy was trained with the outcome as {was}. Give it the same way to resume.")
    if (policy.history.learner == "fkm") != log.roles.continuous:
        raise ReplayError("Either the policy or the log has continuous actions, but not both. Check --continuous.")
    state = policy.trainer.state
    baseline = "auto" if settled["baseline"] == "auto" else state.baseline
    own = {"learner": policy.history.learner, "rate": state.rate, "baseline": baseline, "mode": state.problem.mode}
    for name, given in settled.items():
        asked = [each.name if isinstance(each, Learner) else each for each in _several(given)]
        if any(each is not None and not _same(each, own[name]) for each in asked):
            raise ReplayError(f"A resumed policy keeps its {name}, which is {own[name]}. Leave out --{name}.")
    return policy


def _same(given: object, own: object) -> bool:
    try:
        return float(str(given)) == float(str(own))
    except ValueError:
        return given == own
