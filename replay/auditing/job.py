"""`replay.audit`: survey the log, then run each check on what was gathered."""

from __future__ import annotations

from collections.abc import Iterable
from math import isnan

import polars as pl

from replay.auditing import tables
from replay.auditing.coverage import check_coverage
from replay.auditing.dominance import check_dominance
from replay.auditing.drift import check_drift
from replay.auditing.findings import Check, Finding
from replay.auditing.leaks import SLACK, find_leaks
from replay.auditing.menu import Menu
from replay.auditing.propensities import check_propensities
from replay.auditing.result import Audit
from replay.auditing.stretches import Stretches
from replay.auditing.subject import Subject
from replay.auditing.survey import Surveyor
from replay.errors import ReplayError
from replay.evaluation.options import grouping
from replay.experts.encoding import Inputs
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import NOTHING, Kind, Needs
from replay.logs.reader import Tally
from replay.logs.sample import Sampler, draw_sample
from replay.report.views.log import source_of

SAMPLE_ROWS, SAMPLE_OFFERS = 150_000, 5_000_000


def audit(log: Log, by: str | Iterable[str] | None = None, *, seed: int = 0) -> Audit:
    """Say whether a log can be trusted, and what it can answer.

    Args:
        log: From `replay.scan`. Name its context to have those columns checked for leaks and drift.
        by: Columns, known before the action, within whose values the propensities are also checked.
            By default the slot, if the log has one.
        seed: For the sample that the context is checked on, and for estimated propensities.
    """
    if not isinstance(log, Log):
        raise ReplayError(f"The log is a {type(log).__name__}. Open it first, with replay.scan(...).")
    names = [by] if isinstance(by, str) else list(by or filter(None, [log.roles.slot]))
    columns = tuple(dict.fromkeys(str(grouping(log, name, "--by")) for name in names))
    if log.roles.propensity == "estimate":
        from replay.experts.propensity import with_propensities

        log = with_propensities(log, seed=seed)
    subject, tally = _survey(log, columns, seed)
    census, weights = log.census, subject.survey.weights
    return Audit(
        checks=_checks(subject),
        source=source_of(log),
        tally=tally,
        events=sum(each.total for each in subject.survey.outcomes.values()),
        outcome=str(log.roles.outcome),
        higher_is_better=log.roles.higher_is_better,
        mean_outcome=subject.outcome(census.mean_reward),
        estimated=subject.estimated,
        smallest_propensity=None if isnan(census.smallest_propensity) else census.smallest_propensity,
        mean_weight=weights.total / float(subject.survey.traffic.sum()),
        ess=weights.effective_rows,
        histogram=subject.survey.histogram,
        actions=tables.by_action(subject),
        stretches=tables.by_stretch(subject),
        segments=tables.by_segment(subject),
    )


def _survey(log: Log, by: tuple[str, ...], seed: int) -> tuple[Subject, Tally]:
    roles, census = log.roles, log.census
    inputs = Inputs(Inputs.of(log).kinds) if roles.context else None
    # Without candidates nothing has a column for each action, so batches stay whole however many there are.
    needs = Needs((inputs.needs if inputs else NOTHING).columns, bool(roles.candidates)) | Needs.of(by, Kind.CATEGORY)
    if roles.continuous:
        menu = Menu.of_amounts(draw_sample(log, NOTHING, seed=seed).action.to_numpy())
    else:
        menu = Menu(log.actions)
    stretches = Stretches(log.window[0], log.window[0] + census.rows)
    sampler = Sampler.for_log(log, needs, min(SAMPLE_ROWS, SAMPLE_OFFERS // max(census.most_candidates, 1)), seed)
    survey, tally = log.fold(Surveyor(menu, stretches, by, sampler, roles.propensity == "estimate"), needs)
    sample = sampler.weigh(Batch.concat(survey.sample), stretches.stop)
    return Subject(log, menu, stretches, survey, sample, inputs.frame(sample) if inputs else pl.DataFrame()), tally


def _checks(subject: Subject) -> tuple[Check, ...]:
    drawn = subject.survey.actions.rows.any()
    checks = [
        ("propensities", check_propensities, None if drawn else "every propensity is 1"),
        ("leaks", _check_leaks, None if subject.context.width else "no --context was given"),
        ("dominant rows", check_dominance, None),
        ("coverage", check_coverage, None),
        ("drift", check_drift, None if subject.stretches.spans else "the log is too short"),
    ]
    found = [Check(name, skipped=why) if why else Check(name, tuple(run(subject))) for name, run, why in checks]
    if subject.log.roles.continuous:
        found.append(Check("rare actions and certain rows", skipped="the action is an amount"))
    return tuple(found)


def _check_leaks(subject: Subject) -> list[Finding]:
    leaks = find_leaks(subject.sample, subject.context, 2 * SLACK if subject.estimated else SLACK)
    return [Finding("leaks", "alarm", leak.message, leak.advice) for leak in leaks]
