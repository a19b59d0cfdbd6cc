"""The training job, from the rows' split to the verdict."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from replay.auditing.leaks import find_leaks
from replay.errors import ReplayError
from replay.evaluation.job import judge
from replay.learners.protocol import Problem
from replay.learners.state import Learner
from replay.logs.cells.ids import sorted_ids
from replay.logs.log import Log
from replay.logs.order import check_time_order
from replay.models.logger import with_propensities
from replay.policies.base import Policy, TargetPolicy
from replay.policies.mixtures import Explore
from replay.training.counts import ActionCounts
from replay.training.fingerprint import Fingerprint
from replay.training.probe import made_up_rows
from replay.training.provenance import Provenance
from replay.training.result import Training
from replay.training.run import Run
from replay.training.split import Split
from replay.training.summary import Made
from replay.training.trained import Trained

TRAINED = "the trained policy"


def learn(
    kind: type[Made],
    log: Log,
    learners: dict[str, Learner],
    experts: object,
    earlier: Trained | None,
    problem: Problem,
    holdout: float,
    explore: float,
    confidence: float,
) -> Training[Made]:
    """A policy of that kind, from new learners or carried on from an `earlier` one."""
    check_time_order(log)
    split = Split.of(with_propensities(log, problem.seed), holdout, problem.seed)
    if earlier:
        run = Run.resume(earlier, experts, split.learned, split.stop, problem.seed)
    else:
        run = Run.start(learners, experts, split.learned, split.stop, problem)
    trainer, history, roles = run.winner.trainer, _provenance(run, split), log.roles
    actions = split.whole.actions() if roles.has_fixed_actions else None
    if actions is not None and earlier and earlier.actions is not None and log.declared_actions is None:
        actions = sorted_ids(pl.concat([earlier.actions, actions]))  # A short log may not show them all.
    probe = made_up_rows(run.samples.stretches.frame, trainer.needs, roles.candidate_features)
    history = history.after(earlier.history) if earlier else history
    policy = kind(
        _exploring(trainer.freeze(), explore),
        actions,
        roles.candidates,
        log.candidates_spelling,
        trainer,
        history,
        probe,
    )
    held_out = judge(split.held_out, {TRAINED: policy}, confidence, whole=split.checked) if split.held_out else None
    policy = replace(policy, history=replace(history, holdout=held_out.to_dict() if held_out else None))
    return Training.of(split, run, policy, held_out)


def _exploring(policy: TargetPolicy, share: float) -> TargetPolicy:
    if not share:
        return policy
    if not isinstance(policy, Policy):
        raise ReplayError("A continuous policy explores within its bandwidth already. Leave out --explore.")
    return Explore(policy, share)


def _provenance(run: Run, split: Split) -> Provenance:
    log, winner, sample, needs = run.log, run.winner, run.samples.whole, run.winner.trainer.needs
    inputs = pl.DataFrame({name: sample.column(name, kind) for name, kind in needs.inputs})
    fingerprint = Fingerprint.of(run.samples.stretches, needs)
    are_alike = fingerprint.window > 1 and needs.choices
    return Provenance(
        learner=winner.learner,
        rows=split.rows,
        outcome=str(log.roles.outcome),
        higher_is_better=log.roles.higher_is_better,
        context=[name for name in dict.fromkeys([*log.roles.context, *needs.names]) if name in needs.names],
        weights=winner.weights,
        default_experts=bool(winner.weights and run.pool and run.pool.is_default),
        leaks=list(dict.fromkeys(leak.reason for leak in find_leaks(sample, inputs, log.cluster_key))),
        fingerprints=[fingerprint],
        counts=[ActionCounts.of(sample, fingerprint.columns, split)] if are_alike else [],
    )
