"""`replay.audit`: survey the log, then run each check on what was gathered."""

from collections.abc import Iterable
from math import isnan

import polars as pl

from replay.auditing import tables
from replay.auditing.coverage import check_coverage
from replay.auditing.dominance import check_dominance
from replay.auditing.drift import check_drift
from replay.auditing.leaks import SLACK, find_leaks
from replay.auditing.result import Audit
from replay.auditing.stretches import Stretches
from replay.auditing.subject import Subject
from replay.auditing.summary import Check
from replay.auditing.survey import Surveyor
from replay.checks import delay, propensities, repeats, slots
from replay.checks.diagnosis import LEFT_OUT, Diagnosis
from replay.checks.findings import Finding
from replay.checks.inspection import MAX_SEGMENTS, Inspector
from replay.errors import ReplayError
from replay.logs.log import Log, checked_log
from replay.logs.needs import NOTHING, Needs
from replay.logs.sample import Sampler
from replay.logs.tally import Tally
from replay.models.encoding import Inputs
from replay.policies.production import with_propensities

SAMPLE_ROWS, SAMPLE_OFFERS = 150_000, 5_000_000
JOIN = "joined outcomes"


def audit(log: Log, by: str | Iterable[str] | None = None, *, seed: int = 0) -> Audit:
    """Say whether a log can be trusted, and what it can answer.

    Args:
        log: From `replay.scan`. Name its context to have those columns checked for leaks and drift.
        by: Columns, known before the action, within whose values the propensities are also checked and shown.
            By default the slot, if the log has one. The context is checked in any case.
        seed: For the sample that the context is checked on, and for estimated propensities.
    """
    log = checked_log(log)
    names = [by] if isinstance(by, str) else list(by or filter(None, [log.roles.slot]))
    columns = tuple(dict.fromkeys(log.grouping(name, "--by") for name in names))
    log = with_propensities(log, seed)
    subject, tally = _survey(log, columns, seed)
    census, weights = log.census(), subject.survey.weights
    return Audit(
        checks=_checks(subject, Diagnosis.of(subject.inspected, tally)),
        source=log.source,
        tally=tally,
        events=subject.inspected.outcomes.events,
        outcome=str(log.roles.outcome),
        higher_is_better=log.roles.higher_is_better,
        mean_outcome=subject.outcome(census.mean_reward),
        estimated=subject.estimated,
        smallest_propensity=None if isnan(census.smallest_propensity) else census.smallest_propensity,
        mean_weight=weights.total / subject.inspected.outcomes.events,
        ess=weights.effective_rows,
        histogram=subject.survey.histogram,
        actions=tables.by_action(subject),
        stretches=tables.by_stretch(subject),
        segments=tables.by_segment(subject, columns),
        columns=log.spelling_table(),
    ).having_read(*log.paths)


def _survey(log: Log, by: tuple[str, ...], seed: int) -> tuple[Subject, Tally]:
    roles, census = log.roles, log.census()
    inputs = Inputs(Inputs.of(log).kinds) if roles.context else None
    inspector = Inspector.of(log, by, seed)
    # Without candidates nothing has a column for each action, so batches stay whole however many there are.
    needs = Needs((inputs.needs if inputs else NOTHING).columns) | inspector.needs
    ids = inspector.ranges.ids if inspector.ranges else log.actions()
    stretches = Stretches(log.window[0], log.window[0] + census.rows)
    sampler = Sampler.for_log(log, needs, min(SAMPLE_ROWS, SAMPLE_OFFERS // max(census.most_candidates, 1)), seed)
    survey, tally = log.fold(Surveyor(inspector, len(ids), stretches, sampler, roles.propensity == "estimate"), needs)
    if crowded := [column for column in by if survey.inspection.columns[column].parts.shift]:
        raise ReplayError(
            f"The column {crowded[0]!r} has more than {MAX_SEGMENTS} different values, which is the limit for --by."
            " Group them first, such as times into days."
        )
    sample = sampler.weigh(survey.sample.rows(), stretches.stop)
    return Subject(log, ids, stretches, survey, sample, inputs.frame(sample) if inputs else pl.DataFrame()), tally


def _checks(subject: Subject, diagnosis: Diagnosis) -> tuple[Check, ...]:
    """First those that every verdict rests on, then those that only an audit makes."""
    inspected = subject.inspected
    shared: dict[str, str | None] = {slots.CHECK: None} if subject.log.paging else {}
    shared |= {propensities.CHECK: propensities.why_not(inspected), repeats.CHECK: None}
    shared |= {
        delay.CHECK: delay.why_not(inspected),
        **({LEFT_OUT: None} if diagnosis.skipped or diagnosis.filtered else {}),
    }
    found = [
        Check(name, tuple(finding for finding in diagnosis.findings if finding.check == name), why)
        for name, why in shared.items()
    ]
    own = [
        ("leaks", _check_leaks, None if subject.context.width else "no --context was given"),
        ("dominant rows", check_dominance, None),
        ("coverage", check_coverage, None),
        ("drift", check_drift, None if subject.stretches.spans else "the log is too short"),
    ]
    found += [Check(name, skipped=why) if why else Check(name, tuple(run(subject))) for name, run, why in own]
    if doubts := subject.log.sources[0].doubts:
        found.append(Check(JOIN, tuple(Finding(JOIN, "alarm", doubt, "") for doubt in doubts)))
    if not diagnosis.repeats and (rows := repeats.compared_rows(inspected)):
        found.append(Check(f"identical rows past the first {rows:,}", skipped="the log is long, and has no --id"))
    if subject.log.roles.continuous:
        found.append(Check("rare actions and certain rows", skipped="the action is an amount"))
    return tuple(found)


def _check_leaks(subject: Subject) -> list[Finding]:
    slack = 2 * SLACK if subject.estimated else SLACK
    leaks = find_leaks(subject.sample, subject.context, subject.log, slack)
    return [Finding("leaks", "alarm", leak.message, leak.advice) for leak in leaks]
