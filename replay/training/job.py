"""The training job, from the rows' split to the verdict."""

from dataclasses import replace

import polars as pl

from replay.auditing.leaks import find_leaks
from replay.evaluation.job import judge_held_out
from replay.evaluation.page_model import PageModel
from replay.evaluation.question import Question
from replay.evaluation.result import Evaluation
from replay.learners.state import Learner
from replay.logs.cells.ids import sorted_ids
from replay.logs.log import Log
from replay.logs.order import check_time_order
from replay.policies.base import TargetPolicy
from replay.policies.constrained import Constrained
from replay.policies.mixtures import Exploring
from replay.policies.production import with_propensities
from replay.training.counts import ActionCounts
from replay.training.defaults import DefaultPool
from replay.training.fingerprint import Fingerprint
from replay.training.limits import Reached
from replay.training.pricing import as_served
from replay.training.probe import covering, made_up_rows
from replay.training.provenance import Provenance, outcome_size
from replay.training.result import Training
from replay.training.run import Run
from replay.training.settings import Recipe
from replay.training.single import Personalisation, Ranking
from replay.training.split import Split
from replay.training.trained import Trained

TRAINED, SINGLE, FREE = "the trained policy", "the best single action", "the policy with no limits"


def learn[Made: Trained](
    kind: type[Made],
    log: Log,
    recipe: Recipe,
    earlier: Trained | None,
    holdout: float,
    refit: bool,
    question: Question,
) -> Training[Made]:
    """A policy of that kind, from new learners or carried on from an `earlier` one."""
    learners, experts, problem = recipe.learners, recipe.experts, recipe.problem
    check_time_order(log)
    log = with_propensities(log, problem.seed)
    if holdout:  # Pages that cannot be judged are refused before the work.
        PageModel.of(log, ())

    def trained(split: Split, learners: dict[str, Learner]) -> tuple[Run, Made]:
        if earlier:
            run = Run.resume(earlier, experts, split.learned, split.stop, problem.seed)
        else:
            run = Run.start(learners, experts, split.learned, split.stop, problem)
        return run, policy_of(kind, run, split, earlier, recipe)

    split = Split.of(log, holdout, problem.seed)
    run, policy = trained(split, learners)
    held_out, personalisation, limits = _judged(policy, split, run.samples.ranking, question)
    if refit:
        chosen = {name: learner for name, learner in learners.items() if name == run.winner.name}
        del run, policy  # Or two samples would be held at once.
        run, policy = trained(Split.of(log, 0, problem.seed), chosen)
    history = replace(policy.history, holdout=held_out.to_dict() if held_out else None, refitted=refit)
    return Training.of(split, run, replace(policy, history=history), held_out, personalisation, limits)


def policy_of[Made: Trained](kind: type[Made], run: Run, split: Split, earlier: Trained | None, recipe: Recipe) -> Made:
    log, trainer, history = split.whole, run.winner.trainer, _provenance(run, split)
    actions = log.actions() if log.roles.has_fixed_actions else None
    learned = split.learned.between(0, split.stop)
    if actions is not None and earlier and earlier.actions is not None and log.declared_actions is None:
        actions = sorted_ids(pl.concat([earlier.actions, actions]))  # A short log may not show them all.
        learned = replace(learned, declared_actions=actions)  # Each that is served needs its price.
    history = history.after(earlier.history) if earlier else history
    frozen = as_served(trainer.freeze(), recipe.explore, recipe.constraints, learned, recipe.problem.seed)
    probe = covering(made_up_rows(run.samples.whole.frame, trainer.needs), trainer.needs | frozen.needs, learned)
    slots = run.slots or (earlier.slots if earlier else None)
    return kind(frozen, actions, log.roles.candidates, log.candidates_spelling, trainer, history, probe, slots)


def _judged(
    policy: Trained, split: Split, ranking: Ranking | None, question: Question
) -> tuple[Evaluation | None, Personalisation | None, Reached | None]:
    limited = policy.frozen if isinstance(policy.frozen, Constrained) else None
    if not split.held_out or not split.checked:
        return None, None, Reached.of(limited, split.learned, None) if limited else None
    # A policy that reads nothing does not personalise, and no single action keeps within a share.
    is_rival = ranking and policy.needs.columns and not policy.constraints.caps_traffic
    ranking = ranking.without(policy.constraints.exclude) if ranking and is_rival else None
    rivals: dict[str, TargetPolicy] = {SINGLE: ranking} if ranking else {}
    if limited:
        rivals[FREE] = Exploring(limited.policy, limited.epsilon)
    held_out, *others = judge_held_out(split.held_out, {TRAINED: policy}, rivals, question, *split.checked)
    against = dict(zip(rivals, others, strict=True))
    reached = Reached.of(limited, split.held_out, against[FREE][TRAINED].lift) if limited else None
    if not ranking:
        return held_out, None, reached
    found, single = against[SINGLE][TRAINED], against[SINGLE][SINGLE]
    return held_out, Personalisation(ranking.ids[0], found.lift, found.verdict, single.value), reached


def _provenance(run: Run, split: Split) -> Provenance:
    log, winner, sample, needs = run.log, run.winner, run.samples.whole, run.winner.trainer.needs
    inputs = pl.DataFrame({name: sample.column(name, kind) for name, kind in needs.inputs})
    fingerprint = Fingerprint.of(run.samples.stretches, needs)
    leaks = find_leaks(sample, inputs, log)
    # Where the context gives away the action, every log has the same odd counts, so they identify none.
    are_alike = fingerprint.window > 1 and needs.choices and not any(leak.gives_away == "action" for leak in leaks)
    read = set(needs.names)
    return Provenance(
        learner=winner.learner,
        rows=split.rows,
        outcome=str(log.roles.outcome),
        higher_is_better=log.roles.higher_is_better,
        context=[name for name in dict.fromkeys([*log.roles.context, *needs.names]) if name in read],
        weights=winner.weights,
        default_experts=bool(winner.weights) and isinstance(run.pool, DefaultPool),
        leaks=list(dict.fromkeys(leak.reason for leak in leaks)),
        fingerprints=[fingerprint],
        counts=[ActionCounts.of(sample, fingerprint.columns, split)] if are_alike else [],
        outcome_size=outcome_size(sample),
    )
