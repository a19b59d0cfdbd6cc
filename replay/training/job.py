"""The training job, from the rows' split to the verdict."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from replay.checks.diagnosis import Diagnosis
from replay.checks.inspection import Inspector
from replay.checks.views import Inspected
from replay.errors import ReplayError
from replay.evaluation import options
from replay.evaluation.job import judge
from replay.learners.protocol import MODES, Problem
from replay.logs.log import Log
from replay.logs.order import check_time_order
from replay.policies.learned import LearnedPolicy
from replay.policies.spec import loaded
from replay.training.actions import ActionRun
from replay.training.amounts import AmountRun
from replay.training.entry import chosen_learners
from replay.training.replaying import Run
from replay.training.result import Training
from replay.training.split import Split

TRAINED = "the trained policy"


def train(
    log: Log,
    learner: Any = None,
    *,
    experts: Any = None,
    rate: Any = None,
    baseline: float | str | None = None,
    mode: Literal["ips", "rejection"] | None = None,
    holdout: float = 0.2,
    explore: float | None = None,
    resume: Any = None,
    trust: str | Iterable[str] = (),
    confidence: float = 0.95,
    cluster: str | None = None,
    seed: int = 0,
) -> Training:
    """Learn a policy by replaying the log, then judge it, frozen, on rows that were held out.

    Args:
        log: From `replay.scan`.
        learner: A learner or its name; by default EXP4. Of a list or a dict of them, the best in the replay wins.
        experts: Policies, SPECs and unfitted estimators, in a list or by name; by default a pool that needs no tuning.
        rate: A number, "theory", "doubling", "anytime" or "adaptive"; or a list of them to compare.
        baseline: What is subtracted from each loss: a number, or "auto".
        mode: "ips" learns from every row. "rejection" shows how the learner would have done live.
        holdout: The share of rows that is kept for the verdict: the last, or those of a random share of the users.
        explore: The share of traffic that the policy spreads evenly, so that its own log can be used in turn.
        resume: A policy, or its file, to carry on from. `trust` is as in `replay.load`.
        confidence, cluster: As in `evaluate`, for the held-out rows.
        seed: For samples, fitted models and rejection.
    """
    _check(log, mode, holdout, explore)
    options.check_interval(confidence, "beta", cluster)
    log = options.clustered(log, cluster)
    earlier = _earlier(loaded(resume, trust), log, learner=learner, rate=rate, baseline=baseline, mode=mode)
    learners = chosen_learners(learner or ("fkm" if log.roles.continuous else "exp4"), rate, baseline)
    check_time_order(log)
    if log.roles.propensity == "estimate":
        from replay.experts.propensity import with_propensities

        log = with_propensities(log, seed=seed)
    checked = _checked(log, seed) if holdout else None
    split, problem = Split.of(log, holdout, checked, seed), Problem(mode=mode or "ips", seed=seed)
    log, rows = split.learned, split.stop
    run: Run
    if log.roles.continuous:
        if experts is not None:
            raise ReplayError("fkm takes no experts. Leave out --expert.")
        run = AmountRun.of(learners, log, rows, replace(problem, horizon=rows), earlier)
    elif earlier:
        run = ActionRun.resume(earlier, experts or getattr(learner, "experts", None), log, rows, seed)
    else:
        run = ActionRun.start(learners, experts, log, rows, problem)
    policy = run.policy(split, (earlier.explore if earlier else 0.0) if explore is None else explore, earlier)
    held_out = None
    if split.held_out:
        held_out = judge(split.held_out, {TRAINED: policy}, confidence, whole=checked)
        policy = replace(policy, history=replace(policy.history, holdout=held_out.to_dict()))
    return Training.of(split, run, policy, held_out)


def _check(log: Log, mode: str | None, holdout: float, explore: float | None) -> None:
    if not isinstance(log, Log):
        raise ReplayError(f"The log is a {type(log).__name__}. Open it first, with replay.scan(...).")
    if mode not in (None, *MODES):
        raise ReplayError(f"--mode is {mode!r}, but must be 'ips' or 'rejection'.")
    if not 0 <= holdout < 1:
        raise ReplayError(f"--holdout is {holdout}, but must be a share of the rows, from 0 up to 1, such as 0.2.")
    if not 0 <= (explore or 0) <= 1:
        raise ReplayError(f"--explore is {explore}, but must be a share of the traffic, from 0 to 1, such as 0.05.")


def _earlier(policy: Any, log: Log, **settled: Any) -> LearnedPolicy | None:
    if policy is None:
        return None
    if not isinstance(policy, LearnedPolicy):
        raise ReplayError(f"--resume takes a saved policy, such as policy.replay, and {policy!r:.60} is none.")
    if policy.history.higher_is_better != log.roles.higher_is_better:
        was = "--reward" if policy.history.higher_is_better else "--loss"
        raise ReplayError(f"The policy was trained with the outcome as {was}. Give it the same way to resume.")
    if (policy.history.learner == "fkm") != log.roles.continuous:
        raise ReplayError("Of the policy and the log, one has amounts for actions and one has not. Check --continuous.")
    state = policy.core.state  # type: ignore[attr-defined]
    baseline = "auto" if settled["baseline"] == "auto" else state.baseline
    own = {"learner": policy.history.learner, "rate": state.rate, "baseline": baseline, "mode": state.problem.mode}
    for name, given in settled.items():
        asked = [getattr(each, "name", each) for each in (given if isinstance(given, list | tuple) else [given])]
        if any(each is not None and not _same(each, own[name]) for each in asked):
            raise ReplayError(f"A resumed policy keeps its {name}, which is {own[name]}. Leave out --{name}.")
    return policy


def _same(given: Any, own: Any) -> bool:
    try:
        return float(given) == float(own)
    except (TypeError, ValueError):
        return bool(given == own)


def _checked(log: Log, seed: int) -> tuple[Inspector, Diagnosis]:
    """The whole log shows a fault more clearly than the held-out rows alone."""
    inspector = Inspector.of(log, seed=seed)
    inspection, tally = log.fold(inspector, inspector.needs)
    return inspector, Diagnosis.of(Inspected(log, inspection), tally)
