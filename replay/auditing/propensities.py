"""Was each action shown as often as its propensities claim: overall, along the log, and in each segment?

Too often is always a fault. Too seldom is also how it looks when an action had no real chance on some rows, so
that is an alarm only where all actions fall short alike, and nothing in the context tells where.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from replay.arrays import Flags, Floats
from replay.auditing.findings import Finding, needed
from replay.auditing.leaks import guessable
from replay.auditing.showings import Showings
from replay.auditing.subject import Subject
from replay.auditing.survey import GROUPS
from replay.errors import listed

CHECK = "propensities"
TOLERANCE, MODEL_TOLERANCE = 1.05, 1.25  # Rounding, or a model's error, explains a ratio up to this.
UNEVEN = 1.15
RECORD = "Log the probability with which the shown action was drawn, after every filter, override and fallback."
ELIGIBLE = "If not every action was open to every row, list those that were with --candidates."
REFIT = "The estimated propensities do not fit. Put what the logger used in --context, or log the real ones."


@dataclass(frozen=True)
class Part:
    """Some of the log's rows."""

    where: str  # Such as " in rows 1 to 500".
    pieces: Sequence[Showings]

    @cached_property
    def total(self) -> Showings:
        return reduce(add, self.pieces)


def check_propensities(subject: Subject) -> Iterator[Finding]:
    survey, stretches = subject.survey, subject.stretches
    judge = _Judge(subject, MODEL_TOLERANCE if subject.estimated else TOLERANCE)
    along = [Part(f" in {stretches.name(span)}", [survey.along[i] for i in span]) for span in stretches.spans]
    families = [(along, "Find what changed there, or leave those rows out. A file sorted by action also does this.")]
    for column, segments in survey.segments.items():
        parts = [Part(f" where {column} is {label or 'empty'}", [each]) for label, each in segments.items()]
        advice = f"The propensity must be the chance given {column}, which must be known before the action."
        families.append((sorted(parts, key=lambda part: part.where), advice))

    overall = judge.overall()
    yield from overall
    local = [found for parts, advice in families if (found := judge.local(parts, advice, bool(overall)))]
    yield from local
    if not overall and not local:
        yield from judge.gaps()


@dataclass(frozen=True)
class _Judge:
    subject: Subject
    tolerance: float

    def overall(self) -> list[Finding]:
        actions = self.subject.survey.actions
        whole = Part("", list(self.subject.survey.along.values()))
        pooled, tests = actions.pooled(), len(actions.due)
        apart = actions.excess(self._limit * max(pooled.mean, 1)) > needed(tests)
        mistaken = self._is_click_rate and pooled.shortfall(1 / self.tolerance)[0] > needed(1)
        alike = pooled.excess(self._limit)[0] > needed(1) or mistaken or self._is_short(whole, 1.0, 1)
        if alike and not apart.any():
            return [self._alarm(f"Actions were shown {_times(pooled.mean)} their propensities claim.", self._cause)]
        wrong = (actions.excess(self.tolerance) > needed(tests)) | (self._short_actions & self._forced)
        if not wrong.any():
            return []
        return [self._alarm(f"Against what their propensities claim, {self._actions(wrong)}.", self._cause)]

    def local(self, parts: list[Part], advice: str, known: bool) -> Finding | None:
        """The clearest fault in any of the parts. If one is `known` in the whole log, only what goes beyond it."""
        if len(parts) < 2:
            return None
        whole = reduce(add, self.subject.survey.along.values())
        pooled_limit = self._limit * (max(whole.mean, 1) if known else 1)
        limits = self._limit * (whole.ratio.clip(1) if known else 1.0)
        over = max(parts, key=lambda part: part.total.pooled().excess(pooled_limit)[0])
        short = [part for part in parts if self._is_short(part, min(whole.mean, 1), len(parts))]
        if over.total.pooled().excess(pooled_limit)[0] > needed(len(parts)):
            what = f"Actions were shown {_times(over.total.mean)} their propensities claim{over.where}."
            return self._alarm(what, f"{advice} {RECORD}")
        if short:
            part = max(short, key=lambda part: part.total.pooled().shortfall(1.0)[0])
            what = f"Actions were shown {_times(part.total.mean)} their propensities claim{part.where}."
            return self._alarm(what, f"{advice} {ELIGIBLE}")
        part = max(parts, key=lambda part: part.total.excess(limits).max())
        evidence = part.total.excess(limits)
        if evidence.max() <= needed(len(parts) * len(evidence)):
            return None
        group = int(evidence.argmax())
        ids = self.subject.menu.ids[group::GROUPS]
        who = f"Action {ids[0]} was" if len(ids) == 1 else f"Some of the actions {listed(ids, 3)} were"
        what = f"{who} shown {_times(part.total.ratio[group])} the propensities claim{part.where}."
        return self._alarm(what, f"{advice} {RECORD}")

    def gaps(self) -> Iterator[Finding]:
        """Weight that is missing without the log being wrong."""
        actions = self.subject.survey.actions
        pooled, short = actions.pooled(), self._short_actions & (actions.rows > 0)
        missing = 1 - actions.weight.sum() / max(actions.due[actions.rows > 0].sum(), 1e-300)
        clear = missing * pooled.due[0] > 4 * np.sqrt(pooled.square[0] + pooled.events_square)
        if short.any() or (clear and missing > 1 - 1 / self.tolerance):
            which = self._actions(short) if short.any() else f"actions were shown {_times(1 - missing)} claimed"
            yield Finding(
                CHECK,
                "note",
                f"Some actions had next to no chance on part of the traffic, or their propensities are too high:"
                f" {which}.",
                f"The log cannot speak for a policy that shows them there. {ELIGIBLE} If all were, check the"
                " propensities, and keep a floor under them.",
            )

    def _is_short(self, part: Part, usual: float, tests: int) -> bool:
        """All actions fall alike below the usual ratio, as they do when the propensities are too high."""
        if part.total.pooled().shortfall(usual / self.tolerance)[0] <= needed(tests):
            return False
        tables = [part.total, *part.pieces]
        if not part.where:
            survey = self.subject.survey
            tables += [survey.actions, *(each for parts in survey.segments.values() for each in parts.values())]
            if any(table.pooled().excess(UNEVEN * part.total.mean)[0] > 5 for table in tables):
                return False  # It is a fault of some rows only.
        return _are_even(tables) and not self._follows_context

    @cached_property
    def _follows_context(self) -> bool:
        subject = self.subject
        return guessable(subject.sample, subject.context, UNEVEN)

    @cached_property
    def _short_actions(self) -> Flags:
        actions = self.subject.survey.actions
        return actions.shortfall(1 / self.tolerance) > needed(len(actions.due))

    @property
    def _forced(self) -> Flags:
        """The actions that must have had a chance on every row, since the others' never add up to 1."""
        highest: Floats = self.subject.survey.likeliest.chance
        applies = self._unseen == 0 and highest.any() and not self.subject.log.roles.candidates
        return applies & (highest.sum() - highest < 1 - 0.5 / len(highest))

    @cached_property
    def _unseen(self) -> float:
        """The share of the weight that is on actions shown once, which stand for others never shown (Good-Turing)."""
        actions = self.subject.survey.actions
        return float(actions.capped[actions.rows == 1].sum() / max(actions.capped.sum(), 1e-300))

    @property
    def _limit(self) -> float:
        log = self.subject.log
        known = log.declared_actions is not None or log.roles.candidates
        return self.tolerance / (1.0 if known else max(1 - self._unseen, 1e-9))

    @property
    def _is_click_rate(self) -> bool:
        census = self.subject.log.census
        if self.subject.log.roles.propensity_column is None or len(census.rewards) != 2:
            return False
        rate = (census.mean_reward - census.lowest_reward) / (census.highest_reward - census.lowest_reward)
        return 0.8 < self.subject.survey.total_propensity / census.events / rate < 1.25

    @property
    def _cause(self) -> str:
        mean = self.subject.survey.actions.mean
        if self.subject.log.roles.propensity == "uniform":
            return f"The logger did not choose evenly. Give its propensities, or --propensity estimate. {ELIGIBLE}"
        if self._is_click_rate:
            return f"The propensities average about the click rate, so they may be a predicted one. {RECORD}"
        if 0.008 < mean < 0.0125:
            return "They look like percentages: divide them by 100."
        return f"{RECORD} {ELIGIBLE if mean < 1 else 'If rows were sampled by action, give --weight.'}"

    def _actions(self, marked: Flags) -> str:
        ratio, ids = self.subject.survey.actions.ratio, self.subject.menu.ids
        worst = sorted(np.flatnonzero(marked).tolist(), key=lambda index: -abs(np.log(ratio[index] + 1e-9)))
        named = ", ".join(f"{ids[index]} was shown {ratio[index]:,.2f} times as often" for index in worst[:3])
        return named + (f", and {len(worst) - 3:,} more are off" if len(worst) > 3 else "")

    def _alarm(self, message: str, advice: str) -> Finding:
        return Finding(CHECK, "alarm", message, REFIT if self.subject.estimated else advice)


def _are_even(tables: list[Showings]) -> bool:
    """No action stands out, nor do all of them scatter. The bar is low, since doubt here withholds an alarm."""
    departures = [table.departures(UNEVEN - 1) for table in tables]
    bar = 2 * np.log(20 * sum(map(len, departures)))
    return all(each.max() < bar and each.sum() < len(each) + 4 * np.sqrt(2 * len(each)) for each in departures)


def _times(ratio: float) -> str:
    return f"{ratio:,.2f} times as often as" if ratio > 0.1 else f"{ratio:.2g} times as often as"
