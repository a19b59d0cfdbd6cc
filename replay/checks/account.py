"""What a log's faults, and a policy's own weights, leave unaccounted for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.checks.delay import Ends
from replay.checks.diagnosis import Diagnosis
from replay.checks.propensities import FILTER, PropensityFault, looks_like_click_rate
from replay.checks.repeats import Repeats
from replay.checks.table import Weighting
from replay.checks.views import Inspected
from replay.checks.weights import WeightTest
from replay.estimators.evidence import Evidence
from replay.estimators.imbalance import imbalance
from replay.estimators.unaccounted import BALANCE, Account, Flaw, Rounded, Unaccounted
from replay.logs.cells.ids import index_in

NO_PROBABILITY = 0.02  # A column whose weights are in excess by this much, on a sound log, is not a policy's.
ECHO = 1.5  # A flaw up to so many times one that lies in some segments is that one, seen another way.
EVEN = 0.3
MEANING = "prob: must name the policy's probability of the logged action."


@dataclass(frozen=True, eq=False)
class Accountant:
    diagnosis: Diagnosis  # Of the whole log.
    judged: Inspected  # The rows that judge the policies.

    def __call__(self, name: str, evidence: Evidence, traffic: tuple[pl.Series, Floats] | None) -> Account:
        """`traffic` is the events that the policy sends to each action, where that is known."""
        judged, diagnosis = self.judged, self.diagnosis
        rounded, sent = self._rounded(name), None if traffic is None else self._by_action(*traffic)
        unsupported = evidence.unsupported / judged.outcomes.events
        unsupported += (
            0.0 if traffic is None or sent is None else self._never_shown(name, float(traffic[1].sum()), sent)
        )
        test = WeightTest(judged, name, rounded.weight, unsupported)
        flaws = [
            *(self._of_fault(name, fault) for fault in diagnosis.faults),
            *(flaw for view in judged.views for flaw in test.within(view)),
            *(() if sent is None else test.by_action(sent)),
            *(() if diagnosis.repeats is None else [self._of_repeats(name, diagnosis.repeats)]),
            # Rows that are held out may be the log's end, so it is on the whole log that they are seen to sag.
            *_late(diagnosis.ends, name, evidence, self._is_whole),
            *self._left_out(),
        ]
        account = Account(tuple(flaws), (), rounded, unsupported, sent is not None and self._has_even_chances)
        if diagnosis.tally.filtered.rows:
            account = replace(account, filtered=diagnosis.tally.filtered.mean, advice=f"{FILTER} {account.advice}")
        mistaken = [diagnosis.kind.reason] if diagnosis.kind else []
        return replace(account, objections=(*mistaken, *self._is_no_policy(name, evidence, account)))

    def late_in(self, metric: str, name: str, evidence: Evidence) -> Iterator[Flaw]:
        return _late(Ends.of_metric(self.judged, metric), name, evidence, is_whole=True)

    def by_segment(self, name: str, account: Account, by: str) -> dict[str | None, Account]:
        """A segment shares the log's flaws, but for those that are seen to lie in other segments."""
        table = self.judged.inspection.columns[by]
        assert table.parts.labels is not None
        faults = [fault for fault in self.diagnosis.faults if fault.table is table]
        test = WeightTest(self.judged, name, account.rounded.weight, account.unsupported)
        located = [self._of_fault(name, fault) for fault in faults]
        located += [flaw for view in self.judged.views if view.table is table for flaw in test.within(view)]
        explained = ECHO * max((flaw.share for flaw in located), default=0.0)
        shared = [flaw for flaw in account.flaws if flaw.kind != BALANCE or flaw.share > explained]
        return {
            label: replace(account, flaws=(*(self._of_fault(name, fault, part) for fault in faults), *shared))
            for part, label in enumerate(table.parts.labels)
        }

    def _of_fault(self, name: str, fault: PropensityFault, part: int | None = None) -> Flaw:
        table, events = fault.table, self.judged.outcomes.events
        weights, logged = table[name].total, table[Weighting.LOGGED]
        if part is not None:
            weights, events = weights * (np.arange(len(weights)) == part)[:, None], logged.total[part].sum()
        excess, missing = weights * fault.excess, weights * fault.missing
        means = table.pivot + logged.first / logged.total.clip(1e-300)
        seen = float((excess * means).sum() / excess.sum()) if excess.any() else None
        # Rows that a filter took from production leave the others in excess, by as much as they differed.
        filtered = self.diagnosis.tally.filtered.mean
        if seen is not None and filtered is not None:
            seen = max(seen, filtered, key=lambda mean: abs(mean - self.judged.outcomes.logged.mean))
        parts = Unaccounted(float(excess.sum() / events), seen), Unaccounted(-float(missing.sum() / events))
        return Flaw(BALANCE, fault.finding.reason, parts, certain=fault.certain)

    def _of_repeats(self, name: str, repeats: Repeats) -> Flaw:
        share = own = repeats.share / (1 - repeats.share) * (-1 if repeats.dropped else 1)
        table = self.judged.actions
        if repeats.actions is not None and not table.actions.shift and not self.judged.log.roles.continuous:
            keys, copies = repeats.actions
            places = table.actions.keys.searchsorted(keys).clip(max=len(table.actions) - 1)
            weights = table[name].total[0] / table[Weighting.LOGGED].total[0].clip(1e-300)
            own *= float(np.average(np.where(table.actions.keys[places] == keys, weights[places], 1), weights=copies))
        ours, theirs = (Unaccounted(each, repeats.reward) for each in (own, share))
        return Flaw("repeats", repeats.finding.reason, (ours,), (theirs,))

    def _left_out(self) -> Iterator[Flaw]:
        diagnosis = self.diagnosis
        for kind, finding, share, rows in (
            ("skipped", diagnosis.skipped, diagnosis.lost_share, diagnosis.tally.lost),
            ("filtered", diagnosis.filtered, diagnosis.filtered_share, diagnosis.tally.filtered),
        ):
            if finding:
                missing = (Unaccounted(-share, rows.mean),)
                yield Flaw(kind, finding.reason, missing, missing)

    def _is_no_policy(self, name: str, evidence: Evidence, account: Account) -> Iterator[str]:
        """Nothing but its weights vouches for a column of probabilities, so their imbalance may be no small flaw."""
        outcomes, target = self.judged.outcomes, self.judged.inspection.targets[name]
        if not target.is_column or any(fault.certain and fault.excess.any() for fault in self.diagnosis.faults):
            return
        found = imbalance(outcomes, evidence, account)
        gap, mean = found.share * found.certain, f"Its weights average {found.mean_weight:.3g} and should average 1"
        # A predicted rate is never 0 or 1, so it weighs the rows far more evenly than a policy that picks does.
        is_even = evidence.sums.weights.effective_rows > EVEN * outcomes.logged.effective_rows
        is_rate = is_even and looks_like_click_rate(target.total / outcomes.events, outcomes, 1.5)
        if is_rate and abs(gap) > NO_PROBABILITY / 4:
            yield f"{mean}, and its column averages about the click rate, so it may be a predicted one. {MEANING}"
        elif gap > NO_PROBABILITY and np.count_nonzero(self.judged.actions[Weighting.ROWS].total) > 1:
            yield f"{mean}, though the propensities look right. {MEANING}"

    @property
    def _is_whole(self) -> bool:
        return self.judged is self.diagnosis.inspected

    @property
    def _has_even_chances(self) -> bool:
        """Every row gave every action the same chance, and those add up to 1."""
        pooled = self.judged.impressions(self.judged.actions).pooled()
        is_steady = pooled.scatter(pooled.weight).item() < 1e-6 * pooled.square.item()
        return is_steady and abs(pooled.weight.item() / max(pooled.allowed().item(), 1e-300) - 1) < 1e-3

    def _by_action(self, ids: pl.Series, events: Floats) -> Floats | None:
        """In the order of the table's actions."""
        labels = self.judged.actions.actions.labels
        return None if labels is None else np.append(events, 0.0)[index_in(labels, ids)]

    def _never_shown(self, name: str, traffic: float, sent: Floats) -> float:
        """Among many actions some go unshown by chance, and those shown once stand for them (Good-Turing)."""
        table = self.judged.actions
        rows, weights = table[Weighting.ROWS].total[0], table[name]
        never = traffic - sent[rows > 0].sum()
        once = weights.total[0][rows == 1].sum() + 4 * np.sqrt(weights.square[0][rows == 1].sum())
        share = float(never - once) / self.judged.outcomes.events
        return share if share > 1e-9 else 0.0

    def _rounded(self, name: str) -> Rounded:
        inspection = self.judged.inspection
        target = inspection.targets[name]
        weight, value = 0.0, dict[tuple[str, int], float]()
        for column, written in ("", inspection.propensities), (name, target.written):
            on_weight, on_value = written.effects(name)
            weight += min(float(on_weight.sum()), 2 * float(np.sqrt(on_weight @ on_weight)))
            value |= {(column, index): error for index, error in enumerate(on_value.tolist()) if error}
        error = inspection.propensities.error + target.written.error
        return Rounded(weight, value, is_production=target.distance <= error * (1 + 1e-4) and error > 0)


def _late(several: list[Ends], name: str, evidence: Evidence, is_whole: bool) -> Iterator[Flaw]:
    """`is_whole` says that the policy is judged on all the rows of those ends' log."""
    for ends in several:
        own = ends.of_policy(name, evidence.sums.weights) if is_whole else None
        if delay := max(filter(None, [ends.by_action, own]), key=lambda each: each.credit, default=None):
            ours, theirs = ends.lacking(name, delay.credit), ends.lacking(Weighting.LOGGED, delay.credit)
            if not is_whole:
                ours = theirs = ends.deepest(delay.credit)
            yield Flaw("late", delay.finding.reason, (ours,), (theirs,), certain=delay.credit == 1)
