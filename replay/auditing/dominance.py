"""The single rows that estimates hinge on."""

from collections.abc import Iterator

from replay.auditing.subject import Subject
from replay.checks.findings import Finding
from replay.estimators.balance import FALSE_ALARMS

CHECK = "dominant rows"


def check_dominance(subject: Subject) -> Iterator[Finding]:
    log, weights = subject.log, subject.survey.weights
    for row in subject.survey.heaviest.dominant(weights):
        message = (
            f"One row holds {row.weight / weights.total:.1%} of a uniform policy's weight: {log.locate(row.position)},"
            f" with propensity {row.propensity:.3g} and {log.roles.outcome} {subject.outcome(row.reward):g}."
        )
        # Weights add up to the events on average, so Markov's inequality bounds the chance of one so large.
        if row.weight * FALSE_ALARMS > max(log.census().events, weights.total - row.weight) and not subject.estimated:
            advice = "So unlikely a draw is not credible in a log of this size. Look for a fallback or an override."
            yield Finding(CHECK, "alarm", message, advice)
        else:
            advice = (
                "Check that its propensity is real. Policies that would show its action there get wide intervals;"
                " a minimum on production's probabilities prevents this."
            )
            yield Finding(CHECK, "note", message, advice)
