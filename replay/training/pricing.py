"""The prices and the toll that keep a policy within its limits, at the least loss of value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, Json, one_thread, stacked
from replay.compiling import compiled
from replay.errors import ReplayError, listed, suggestion
from replay.logs.batch import Batch
from replay.logs.cells.ids import extended
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.logs.sample import drawn_evenly, rows_within
from replay.policies.base import UNSCORED, Policy, TargetPolicy, in_full
from replay.policies.constrained import NEGLIGIBLE, Constrained, Constraints, priced, worth
from replay.policies.mixtures import Exploring
from replay.training.standin import StandIn

SAMPLE_ROWS, MAX_CELLS = 200_000, 1 << 24
# As shares of how far a row's best action stands above its others. Each start is easier than the next.
TEMPERATURES = (0.3, 0.05, 0.01)
ROUGH_ROWS = 10_000
SHARP = 1e-300  # The temperature where nothing needs splitting but exact ties.
SLACK = 0.01  # Of a limit. A share this far past it is the solver's rounding.


def check_ids(constraints: Constraints, known: Iterable[str]) -> None:
    ids = dict.fromkeys(known)
    if unknown := [id for id in constraints.named if id not in ids]:
        raise ReplayError(
            f"There is no action {unknown[0]!r} to limit. {suggestion(unknown[0], ids)}"
            " If it may be served although this log never shows it, list it in --actions."
        )


def as_served(policy: TargetPolicy, explore: float, constraints: Constraints, log: Log, seed: int) -> TargetPolicy:
    """With its exploration, and within its limits."""
    if constraints:
        return _constrained(in_full(policy), constraints, explore, log, seed)
    if explore and not isinstance(policy, Policy):
        raise ReplayError("A continuous policy explores within its bandwidth already. Leave out --explore.")
    return Exploring(in_full(policy), explore) if explore else policy


def _constrained(policy: Policy, constraints: Constraints, epsilon: float, log: Log, seed: int) -> Constrained:
    """Fitted on the log's contexts and propensities. No outcome is used."""
    ids = extended(log.actions(), pl.Series(constraints.named, dtype=pl.String))
    ceilings, is_greedy = constraints.ceilings(ids), policy.played_scorer is not None
    offered = ceilings[: len(log.actions())]
    if offered.sum() < 1 - 1e-9:
        raise _refusal(constraints, f"together they let the actions have only {offered.sum():.0%} of the traffic")
    prices = np.append(np.where(ceilings > 0, 0.0, np.inf), 0.0)
    limited = Constrained(policy, constraints, ids, prices, SHARP if is_greedy else 1.0, None, 0.0, epsilon)
    if constraints.max_change is None and np.isin(ceilings, (0, 1)).all():
        return limited
    stand_in = None if constraints.max_change is None else StandIn.of(log, policy)
    sample = even_sample(log, Needs.union(each.needs for each in (policy, stand_in) if each) | CHOICES, seed)
    market = _Market.of(limited, sample)
    limited = market.cleared(limited)
    if stand_in and market.change(limited) > (constraints.max_change or 0.0):
        limited = replace(limited, production=stand_in.fitted(sample))
        market = _Market.of(limited, sample)
        limited = market.with_toll(limited)
    return limited


def _refusal(constraints: Constraints, why: str) -> ReplayError:
    return ReplayError(f"The limits {constraints} cannot all be met: {why}. Loosen one of them.")


def even_sample(log: Log, needs: Needs, seed: int) -> Batch:
    """Unlike a sample to fit on, it does not favour clicks."""
    census = log.census()
    width = census.most_candidates or len(log.actions())
    rate = min(SAMPLE_ROWS, MAX_CELLS // width, rows_within(log, needs)) / census.rows
    sample = drawn_evenly(log, needs, rate, seed)
    assert sample is not None, "a log with rows gives some, at a rate for at least sixteen"
    return sample


@dataclass(frozen=True, eq=False)
class _Market:
    """A sample's rows × choices, with each action by its place among the priced ids."""

    values: Floats
    codes: Ints
    base: Floats | None
    events: Floats  # They add up to 1.
    chosen: Ints
    propensity: Floats
    unit: float  # Of value.
    reach: float  # No price or toll need be higher.

    @classmethod
    def of(cls, limited: Constrained, sample: Batch) -> _Market:
        pieces = list(sample.pieces())
        # A copy forgets what was worked out for its rows, so only one piece's encodings are held at a time.
        values = stacked([worth(limited.policy, replace(each)) for each in pieces], 0)
        codes = stacked([each.choices.codes_in(limited.ids) for each in pieces], -1)
        production = limited.production
        base = stacked([production.probabilities(replace(each)) for each in pieces], 0) if production else None
        some = slice(None, None, 1 + len(values) // ROUGH_ROWS)
        scored = np.ma.masked_where((codes[some] < 0) | (values[some] <= UNSCORED), values[some])
        unit = float((scored.max(axis=1) - scored.mean(axis=1)).mean() or 1.0) if limited.policy.played_scorer else 1.0
        reach = 3 * float(scored.max() - scored.min()) + 2 * NEGLIGIBLE * unit
        chosen = np.concatenate([each.chosen for each in pieces])
        return cls(values, codes, base, sample.events / sample.events.sum(), chosen, sample.propensity, unit, reach)

    def change(self, limited: Constrained) -> float:
        """The share of production's traffic that moves, by the log's own propensities and not the stand-in's."""
        return float(self.events @ (1 - self._traded(limited)[2] / self.propensity).clip(0))

    def cleared(self, limited: Constrained) -> Constrained:
        """With the prices at which no action gets more than its share."""
        ceilings = limited.constraints.ceilings(limited.ids)
        if (
            not limited.prices[np.isfinite(limited.prices)].any()
            and (self._traded(limited)[1] <= ceilings + 1e-9).all()
        ):
            return limited
        if limited.temperature == SHARP:
            rough = self._every(1 + len(self.events) // ROUGH_ROWS)
            for share in TEMPERATURES:
                limited = rough._descended(replace(limited, temperature=share * self.unit), ceilings)
        limited = self._descended(limited, ceilings)
        shares = self._traded(limited)[1]
        if len(over := np.flatnonzero(shares > ceilings * (1 + SLACK) + 2 / len(self.events))):
            given = (f"{limited.ids[int(each)]} {shares[each]:.1%}" for each in over)
            why = "the rows' candidates and any exploration" if limited.epsilon else "the rows' candidates"
            raise _refusal(limited.constraints, f"{why} force traffic on {listed(given, 3)}")
        return limited

    def with_toll(self, limited: Constrained) -> Constrained:
        """The lowest toll that keeps the change within its limit."""
        from scipy.optimize import brentq

        most = limited.constraints.max_change or 0.0
        temperature = TEMPERATURES[-1] * self.unit if limited.policy.played_scorer else 1.0
        latest, within = replace(limited, temperature=temperature), {}

        def excess(toll: float) -> float:
            nonlocal latest
            latest = self.cleared(replace(latest, toll=toll))
            if (change := self.change(latest)) <= most + 1e-6:
                within[change] = latest
            return change - most - 1e-6

        lowest, toll = -2 * NEGLIGIBLE * temperature, self.unit / 4
        while (over := excess(toll)) > 0:  # Prices follow a toll that rises gently.
            if toll > self.reach:
                raise _refusal(limited.constraints, self._too_much_change(limited, most + over))
            lowest, toll = toll, 2 * toll
        if excess(lowest) > 0:
            brentq(excess, lowest, toll, xtol=temperature / 100)
        return within[max(within)]

    def _too_much_change(self, limited: Constrained, least: float) -> str:
        assert self.base is not None
        missed = float(self.events @ (1 - self.base[np.arange(len(self.base)), self.chosen] / self.propensity).clip(0))
        advice = f", of which {missed:.1%} because production could not be imitated better. Give its rule with --logger"
        return f"at least {least:.1%} of production's traffic must move" + advice * (missed > SLACK * least)

    def _descended(self, limited: Constrained, ceilings: Floats) -> Constrained:
        """The dual is smooth and convex, and its slope in a price is the share that the action has left."""
        from scipy.optimize import minimize

        capped = np.flatnonzero((ceilings > 0) & (ceilings < 1))
        step, even = limited.temperature, self._traded(replace(limited, epsilon=1.0))[1] * limited.epsilon
        room = (ceilings - even)[capped] / max(1 - limited.epsilon, 1e-9)

        def with_prices(steps: Floats) -> Constrained:
            prices = limited.prices.copy()
            prices[capped] = steps * step
            return replace(limited, prices=prices)

        def dual(steps: Floats) -> tuple[float, Floats]:
            surplus, shares, _ = self._traded(replace(with_prices(steps), epsilon=0.0))
            return float(surplus / step + steps @ room), room - shares[capped]

        options = {"maxiter": 300, "ftol": 0.0, "gtol": ceilings[capped].min() * SLACK / 10}
        bounds = [(0, (self.reach + abs(limited.toll)) / step)] * len(capped)
        with one_thread():
            return with_prices(
                minimize(dual, limited.prices[capped] / step, jac=True, bounds=bounds, options=options).x
            )

    def _traded(self, limited: Constrained) -> tuple[float, Floats, Floats]:
        base, rule = self.base if limited.production else None, (limited.temperature, limited.toll, limited.epsilon)
        return _traded(self.values, self.codes, limited.prices[:-1].copy(), base, self.events, self.chosen, *rule)

    def _every(self, step: int) -> _Market:
        rows = {
            name: np.ascontiguousarray(each[::step])
            for name, each in vars(self).items()
            if isinstance(each, np.ndarray)
        }
        fields: Json = vars(self) | rows | {"events": rows["events"] / rows["events"].sum()}
        return _Market(**fields)


@compiled(nogil=True, error_model="numpy")
def _traded(
    values: Floats,
    codes: Ints,
    prices: Floats,
    base: Floats | None,
    events: Floats,
    chosen: Ints,
    temperature: float,
    toll: float,
    epsilon: float,
) -> tuple[float, Floats, Floats]:
    """The mean surplus, each action's share, and each logged action's probability."""
    surplus, shares, logged, chances = 0.0, np.zeros(len(prices)), np.empty(len(values)), np.empty(values.shape[1])
    for row in range(len(values)):
        own = priced(
            chances, values[row], codes[row], prices, None if base is None else base[row], temperature, toll, epsilon
        )
        surplus, logged[row] = surplus + events[row] * own, chances[chosen[row]]
        for column in range(len(chances)):
            shares[codes[row, column]] += events[row] * chances[column]
    return surplus, shares, logged
