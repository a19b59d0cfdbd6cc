"""The backtest: a policy for each period, and then one pass that judges them all."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from replay.backtesting.apart import Sides
from replay.backtesting.findings import JudgedPeriod, NeverRetrained
from replay.backtesting.periods import Periods
from replay.backtesting.result import Backtest
from replay.backtesting.serving import Among, Served
from replay.backtesting.timetable import Past, Timetable
from replay.backtesting.walk import Retraining, walk
from replay.evaluation.estimates import SegmentResult
from replay.evaluation.gather import Segmenting
from replay.evaluation.job import judge_held_out
from replay.evaluation.question import Question
from replay.logs.cells.ids import sorted_ids
from replay.logs.log import Log
from replay.policies.base import TargetPolicy, in_full
from replay.policies.filled import Arranged
from replay.policies.production import with_propensities
from replay.training.job import policy_of
from replay.training.pricing import as_served
from replay.training.run import Run
from replay.training.samples import Samples
from replay.training.settings import Recipe
from replay.training.split import Split
from replay.training.trained import Trained

RETRAINED, NEVER = "the retrained policy", "the policy that is never retrained"


class _Deployed(NamedTuple):
    past: Past
    retraining: Retraining
    policy: TargetPolicy


def walk_forward[Made: Trained](
    kind: type[Made], log: Log, periods: Periods, recipe: Recipe, from_scratch: bool, question: Question
) -> Backtest[Made]:
    log = with_propensities(log, recipe.problem.seed)
    sides = Sides.of(log, periods, recipe.problem.seed)
    timetable = Timetable.of(log, periods, sides.learned.share)
    deployed, last = _retrained(kind, log, sides.learned, timetable.pasts, recipe, from_scratch)
    judged = sides.judged.between(timetable.judged_from, None)
    # Experts that were given ready-made may have been trained on these rows.
    doubts = list(dict.fromkeys([*last.frozen.doubts(judged), *last.history.leaks]))
    served = Served(periods, {each.past.period: each.policy for each in deployed}, doubts)
    policies: list[TargetPolicy] = [served, deployed[0].policy]
    retrained, never = (Arranged(in_full(each), last.slots) if last.slots else each for each in policies)
    segments = Segmenting("period", periods.needs, periods.labels)
    whole, against = judge_held_out(
        judged, {RETRAINED: retrained}, {NEVER: never}, question, sides.inspector, sides.diagnosis, segments
    )
    first, paired = against[NEVER], against[RETRAINED]
    rest = replace(
        whole,
        segments=[],
        settings=replace(whole.settings, by=None, readings=last.readings),
        notes=[*whole.notes, *filter(None, [sides.note])],
    )
    return Backtest(
        **vars(rest),
        periods=list(_periods(periods, deployed, whole.segments, against.segments)),
        never_retrained=NeverRetrained(first.value, first.low, first.high, paired.lift, paired.verdict, paired.reasons),
        policy=last,
        every=periods.every,
        delay=periods.delay,
    )


def _retrained[Made: Trained](
    kind: type[Made], log: Log, learned: Log, pasts: list[Past], recipe: Recipe, from_scratch: bool
) -> tuple[list[_Deployed], Made]:
    """Each period's policy, and the last of them as one that can be saved."""
    deployed: list[_Deployed] = []
    steps = walk(replace(learned, progress=None), pasts, recipe, from_scratch)
    if log.progress:
        news = np.diff([past.census.rows for past in pasts], prepend=0).tolist()
        steps = log.progress(steps, lambda _: news[len(deployed)], "Retraining", sum(news))
    for past, (run, retraining) in zip(pasts, steps, strict=True):
        known, before = _known_actions(log, past), replace(learned, progress=None).between(0, past.stop)
        before = before if known is None else replace(before, declared_actions=known)
        policy = as_served(_frozen(run), recipe.explore, recipe.constraints, before, recipe.problem.seed)
        deployed.append(_Deployed(past, retraining, policy if known is None else Among(in_full(policy), known)))
    run.samples = Samples.of(learned, run.needs, [run.rows], recipe.problem.seed)
    last = policy_of(kind, run, Split(log, learned, run.rows, run.census.rows), None, recipe)
    return deployed, last if known is None else replace(last, frozen=policy, actions=known)


def _known_actions(log: Log, past: Past) -> pl.Series | None:
    """Those that had been shown by then. None where that is all of them, or the log says which were on offer."""
    is_open = log.roles.has_fixed_actions and log.declared_actions is None
    return sorted_ids(past.census.actions) if is_open and len(past.census.actions) < len(log.actions()) else None


def _frozen(run: Run) -> TargetPolicy:
    """From a copy, since the policy of a user's own learner goes on asking that learner."""
    trainer = run.winner.trainer
    return replace(trainer, state=deepcopy(trainer.state)).freeze()


def _periods(
    periods: Periods, deployed: list[_Deployed], segments: list[SegmentResult], against: list[SegmentResult]
) -> Iterator[JudgedPeriod]:
    found = {own.segment: (own, rival.policies[-1].value) for own, rival in zip(segments, against, strict=True)}
    for past, retraining, policy in deployed:
        if (name := periods.names[past.period]) in found:  # It may hold only rows that were kept for learning.
            (own, never), start = found[name], periods.starts[past.period]
            yield JudgedPeriod(
                name, start, own.rows, past.census.rows, retraining, policy, own.logged, own.policies[0], never
            )
