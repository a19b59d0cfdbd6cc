"""The actions and traffic that the log cannot speak for."""

from collections.abc import Iterator

from replay.arrays import Flags
from replay.auditing.subject import Subject
from replay.checks.findings import Finding
from replay.errors import listed

CHECK = "coverage"
FEW_SHOWINGS = 30
FEW_ROWS, FEW_OUTCOMES = 100, 10  # Under these, `evaluate` seldom reaches a verdict.


def check_coverage(subject: Subject) -> Iterator[Finding]:
    yield from _certain_rows(subject)
    if not subject.log.roles.continuous:
        yield from _rare_actions(subject)
    yield from _little_evidence(subject)


def _certain_rows(subject: Subject) -> Iterator[Finding]:
    share = subject.survey.certain / subject.log.census().events
    if share < 0.001:
        return
    message = (
        f"On {share:.1%} of the traffic the context determines the action."
        if subject.estimated
        else f"On {share:.1%} of the traffic the propensity is 1: the logger never explored there."
    )
    advice = "No other action can be judged on those rows. Log some random traffic there" + (
        ", and check that no context column was recorded after the action."
        if subject.estimated
        else "; if the logger did choose at random, 1 is a placeholder for the real propensity."
        " `replay plan` says how much to explore."
    )
    yield Finding(CHECK, "alarm" if share > 0.99 else "note", message, advice)


def _rare_actions(subject: Subject) -> Iterator[Finding]:
    ids, shown, due = subject.ids, subject.shown, subject.due

    def named(marked: Flags, how: str) -> str:
        count, share = int(marked.sum()), due[marked].sum() / max(float(due.sum()), 1e-300)
        return (
            f"{count:,} of {len(ids):,} actions {'was' if count == 1 else 'were'} {how}:"
            f" {listed(ids.filter(marked), 5)}. A uniform policy would send {share:.1%} of its traffic there."
        )

    if (never := shown == 0).any():
        advice = "The log cannot judge a policy's traffic on these actions. Show them at random for a while."
        yield Finding(CHECK, "note", named(never, "never shown"), advice)
    if (barely := ~never & (shown < FEW_SHOWINGS)).any():
        advice = "Expect no verdict on a policy that favours one of these. Explore them more."
        yield Finding(CHECK, "note", named(barely, f"shown under {FEW_SHOWINGS} times"), advice)


def _little_evidence(subject: Subject) -> Iterator[Finding]:
    census, outcome = subject.log.census(), subject.log.roles.outcome
    rows = subject.survey.weights.effective_rows
    usual = f"{subject.outcome(census.usual_reward):g}"
    if not census.unusual_rows:
        advice = "Check that it is the right column, and that outcomes were joined to the log."
        yield Finding(
            CHECK, "note", f"{outcome} is {usual} on every row, so no policy can differ from another.", advice
        )
    elif rows < FEW_ROWS or rows * census.unusual_rows / census.rows < FEW_OUTCOMES:
        message = (
            f"For a uniform policy the {census.rows:,} rows are worth {rows:,.0f} (the effective sample size), and"
            f" {outcome} is other than"
            f" {usual} on about {rows * census.unusual_rows / census.rows:.1f} of those."
        )
        yield Finding(CHECK, "note", message, "Judge only policies close to production, or log more rows.")
