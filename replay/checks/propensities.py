"""Was each action shown as often as its propensities claim: overall, along the log, and within each column's values?

Too often is always a fault. Too seldom is also how it looks when an action had no real chance on some rows, so
that is an alarm only where all actions fall short alike, and nothing in the context tells where.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from replay.arrays import Flags, Floats
from replay.checks.excess import Cell, clearest, excesses
from replay.checks.findings import Finding
from replay.checks.impressions import Impressions
from replay.checks.table import Crosstab, Weighting
from replay.checks.views import Inspected, View
from replay.errors import listed
from replay.estimators.balance import credit, needed
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import CHANCE
from replay.logs.roles import FROM_LOGGER, OF_PAGE

CHECK = "propensities"
TOLERANCE, MODEL_TOLERANCE = 1.01, 1.25  # A ratio up to this is allowed for in every interval, and raises no alarm.
SHORTFALL = 1.05  # Less than this is too easily an action that was not on offer.
UNEVEN = 1.15
RECORD = "Log the probability with which the shown action was drawn, after every filter, override and fallback."
ELIGIBLE = "If not every action was open to every row, list those that were with --candidates."
REFIT = "The estimated propensities do not fit. Put what the logger used in --context, or log the real ones."
FILTER = "If --where selects on anything about the shown action, drop it: that biases every estimate."


@dataclass(frozen=True, eq=False)
class PropensityFault:
    """A finding, and the share of any policy's weight in each cell of a table that it puts in doubt."""

    finding: Finding
    table: Crosstab
    excess: Floats
    missing: Floats
    certain: bool = True


def check_propensities(inspected: Inspected) -> list[PropensityFault]:
    """A fault that shows in several tables comes once for each, with the same finding."""
    if why_not(inspected):
        return []
    test = _Test(inspected)
    overall = test.overall()
    local = [fault for view in inspected.views for fault in test.local(view, overall)]
    faults = [*filter(None, [overall]), *local]
    return faults if any(fault.finding.level == "alarm" for fault in faults) else [*faults, *test.gaps()]


def why_not(inspected: Inspected) -> str | None:
    """Why the propensities cannot be set against what was shown."""
    table = inspected.actions
    if inspected.log.has_pages and inspected.log.roles.logged_kind == OF_PAGE:
        return "they are those of whole pages"
    if not table[Weighting.DRAWN].total.any():
        return "every propensity is 1"
    if table.actions.shift:
        return "the log has too many actions"
    return "the log shows only one action" if len(table.actions) == 1 else None


@dataclass(frozen=True)
class _Test:
    inspected: Inspected

    def overall(self) -> PropensityFault | None:
        actions, table = self._actions, self.inspected.actions
        pooled, tests = actions.pooled(), actions.due.size + 1
        excess, missing, real = excesses(actions, [np.zeros(1, np.intp)], self._unshown, tests)
        mistaken = self._is_click_rate and pooled.shortfall(1 / self._short_by).item() > needed(1)
        is_short = mistaken or (self._is_short(actions, 1.0, 1) and not self._is_patchy)
        short = (self._short_actions & self._forced) | is_short
        if not real and not short.any():
            return None
        missing = np.maximum(missing, short * (1 / actions.ratio.clip(0.01) - 1).clip(0))
        apart = actions.excess(self._unshown * max(pooled.mean, 1)) > needed(tests)
        alike = is_short or pooled.excess(self._unshown).item() > needed(tests)
        wrong = (credit(actions.excess(self._unshown), needed(tests)) > 0) | (self._short_actions & self._forced)
        message = f"Actions were shown {_times(pooled.mean)} their propensities claim."
        if wrong.any() and (apart.any() or not alike):
            message = f"Against what their propensities claim, {self._named(wrong)}."
        certain = real == 1 or bool(short.any())
        return self._fault(message, self._cause, table, excess, missing, certain)

    def local(self, view: View, overall: PropensityFault | None) -> Iterator[PropensityFault]:
        """The clearest fault in any part. One that goes no further than the `overall` fault takes its finding."""
        impressions = self.inspected.impressions(view.table)
        tests = view.tests * (impressions.due.shape[1] + 1)
        excess, missing, real = excesses(impressions, view.levels, self._unshown, tests)
        whole = impressions.whole()
        if real:
            each, together = (whole.ratio.clip(1), max(whole.mean, 1)) if overall else (np.ones(1), 1.0)
            cell = clearest(impressions, view.levels, self._unshown * each, self._unshown * together, needed(tests))
            message = f"{self._who(view.table, cell)}{view.where(view.levels[cell.level], cell.group)}."
            fault = self._fault(message, f"{view.advice} {RECORD}", view.table, excess, missing, real == 1)
            is_echo = overall and cell.evidence < needed(tests) and (overall.certain or not fault.certain)
            yield replace(fault, finding=overall.finding) if overall and is_echo else fault
        yield from self._short_part(view, impressions, min(whole.mean, 1))

    def gaps(self) -> Iterator[PropensityFault]:
        """Weight that is missing without the log being wrong. Each policy's own weights show how much it lacks."""
        actions, views = self._actions, self.inspected.views
        short = self._short_actions | (credit(actions.deficit(), needed(actions.due.size)) > 0)
        which = None
        if (short := short & (actions.shown > 0)).any():
            which = self._named(short)
        elif credit(actions.pooled().deficit(), needed(1)).item() and self._unshown < 1.1:
            which = f"actions were shown {_times(actions.mean)} claimed"
        for view in views if which is None else ():
            impressions = self.inspected.impressions(view.table)
            for groups in view.levels:
                deficit = impressions.grouped(groups).deficit()
                if deficit.max() > needed(view.tests * deficit.shape[1]):
                    which = f"some are missing{view.where(groups, int(deficit.max(axis=1).argmax()))}"
        if which:
            message = "Some actions had next to no chance on part of the traffic, or their propensities are too high"
            advice = (
                f"The log cannot judge a policy that shows them there. {ELIGIBLE} If all were, check the"
                " propensities, and keep them above some minimum."
            )
            finding, nothing = Finding(CHECK, "note", f"{message}: {which}.", advice), np.zeros_like(actions.due)
            yield PropensityFault(finding, self.inspected.actions, nothing, nothing)

    def _short_part(self, view: View, impressions: Impressions, usual: float) -> Iterator[PropensityFault]:
        found = []
        for groups in view.levels:
            grouped = impressions.grouped(groups)
            evidence = grouped.pooled().shortfall(usual / self._short_by)[:, 0]
            found.append((float(evidence.max()), groups, int(evidence.argmax()), grouped))
        _, groups, group, grouped = max(found, key=lambda each: each[0])
        part, inside = grouped.part(group), groups == group
        if self._is_short(part, usual, view.tests):
            message = f"Actions were shown {_times(part.mean)} their propensities claim{view.where(groups, group)}."
            missing = np.zeros_like(impressions.due) + inside[:, None] * (1 / max(part.mean, 0.01) - 1)
            yield self._fault(message, f"{view.advice} {ELIGIBLE}", view.table, 0 * missing, missing, True)

    def _is_short(self, part: Impressions, usual: float, tests: int) -> bool:
        """All actions fall alike below the usual ratio, as they do when the propensities are too high."""
        return part.pooled().shortfall(usual / self._short_by).item() > needed(tests) and _are_even(
            [part, self._actions, *self._groupings]
        )

    @property
    def _is_patchy(self) -> bool:
        """Some rows are short by less than others, so it is a fault of those others only."""
        limit, tests = UNEVEN * self._actions.mean, sum(len(each.due) for each in self._groupings)
        return any(each.pooled().excess(limit).max() > needed(tests) for each in self._groupings)

    @cached_property
    def _groupings(self) -> list[Impressions]:
        views = self.inspected.views
        return [self.inspected.impressions(view.table).grouped(groups) for view in views for groups in view.levels]

    @cached_property
    def _actions(self) -> Impressions:
        return self.inspected.impressions(self.inspected.actions)

    @property
    def _tolerance(self) -> float:
        return MODEL_TOLERANCE if self.inspected.is_estimated else TOLERANCE

    @property
    def _short_by(self) -> float:
        return max(self._tolerance, SHORTFALL)

    @cached_property
    def _short_actions(self) -> Flags:
        return self._actions.shortfall(1 / self._short_by) > needed(self._actions.due.size)

    @property
    def _forced(self) -> Flags:
        """The actions that must have had a chance on every row, since the others' never add up to 1."""
        actions, roles = self._actions, self.inspected.log.roles
        drawn = self.inspected.actions[Weighting.DRAWN]
        spread = (actions.square * drawn.total**2 / (actions.weight**2 * drawn.square).clip(1e-300) - 1).clip(0) ** 0.5
        highest = actions.shown / actions.weight.clip(1e-300) * (1 + 3 * spread)
        applies = self._unshown == 1 and roles.has_fixed_actions
        return applies & (highest.sum() - highest < 1 - 0.5 / highest.size)

    @cached_property
    def _unshown(self) -> float:
        """How far actions shown once, which stand for others never shown, raise a ratio (Good-Turing)."""
        if self.inspected.log.roles.candidates:
            return 1.0
        actions, once = self._actions, self.inspected.actions[Weighting.ROWS].total == 1
        if not once.any():
            return 1.0
        weights = actions.weight[once].clip(max=30 * np.median(actions.weight[actions.weight > 0]))
        total = actions.weight[~once].sum() + weights.sum()
        return float(total / max(total - weights.sum() - 2 * np.sqrt(weights @ weights), 1e-9 * total))

    @property
    def _is_click_rate(self) -> bool:
        outcomes, inspected = self.inspected.outcomes, self.inspected
        is_written = inspected.log.roles.propensity_column is not None
        return is_written and looks_like_click_rate(inspected.inspection.total_propensity / outcomes.events, outcomes)

    @property
    def _cause(self) -> str:
        mean, log = self._actions.mean, self.inspected.log
        if log.selection.where is not None and mean > 1:
            return f"{FILTER} If it does not, the propensities are wrong. {RECORD}"
        if log.roles.propensity == "uniform":
            return f"The logger did not choose evenly. Give its propensities. {ELIGIBLE}"
        if log.roles.propensity == FROM_LOGGER:
            return (
                "Production did not act as --logger says. Check its shares, its epsilon and the columns that it reads."
            )
        if self._is_click_rate:
            return f"The propensities average about the click rate, so they may be a predicted one. {RECORD}"
        if 0.008 < mean < 0.0125:
            return "They look like percentages: divide them by 100."
        return f"{RECORD} {ELIGIBLE if mean < 1 else 'If rows were sampled by action, give --weight.'}"

    def _named(self, marked: Flags) -> str:
        ratio, ids = self._actions.ratio[0], self.inspected.actions.actions
        worst = sorted(np.flatnonzero(marked).tolist(), key=lambda index: -abs(np.log(ratio[index] + 1e-9)))
        named = ", ".join(f"{ids.value(index)} was shown {_times(ratio[index])[:-3]}" for index in worst[:3])
        return named + (f", and {len(worst) - 3:,} more are off" if len(worst) > 3 else "")

    def _who(self, table: Crosstab, cell: Cell) -> str:
        if cell.action is None:
            return f"Actions were shown {_times(cell.ratio)} their propensities claim"
        actions = self.inspected.actions.actions
        ids = [actions.value(index) for index in np.flatnonzero(table.actions.places(actions) == cell.action).tolist()]
        who = f"Action {ids[0]} was" if len(ids) == 1 else f"Some of the actions {listed(sorted(ids), 3)} were"
        return f"{who} shown {_times(cell.ratio)} the propensities claim"

    def _fault(
        self, message: str, advice: str, table: Crosstab, excess: Floats, missing: Floats, certain: bool
    ) -> PropensityFault:
        is_alarm = certain and max(excess.max(), missing.max()) > 1 - 1 / self._tolerance
        slight = "" if is_alarm else " That is slight." if certain else f" {CHANCE}"
        advice = REFIT if self.inspected.is_estimated else advice
        finding = Finding(CHECK, "alarm" if is_alarm else "note", message + slight, advice)
        return PropensityFault(finding, table, excess, missing, certain)


def looks_like_click_rate(mean: float, outcomes: Outcomes, slack: float = 1.25) -> bool:
    """Whether a column with that mean could be the predicted rate of an outcome that has two values."""
    return outcomes.is_binary and 1 / slack < mean / outcomes.informative_share < slack


def _are_even(tables: list[Impressions]) -> bool:
    """No action stands out, nor do all of them scatter. The bar is low, since doubt here withholds an alarm."""
    departures = [table.departures(UNEVEN - 1) for table in tables]
    bar = 2 * np.log(20 * sum(each.size for each in departures))
    return all(each.max() < bar and each.sum() < each.size + 4 * np.sqrt(2 * each.size) for each in departures)


def _times(ratio: float) -> str:
    if ratio <= 0.1:
        return f"{ratio:.2g} times as often as"
    return f"{ratio:,.{2 if abs(ratio - 1) >= 0.02 else 4}f} times as often as"
