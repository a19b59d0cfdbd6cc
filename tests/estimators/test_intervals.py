"""The interval formulas, against figures worked out apart from this code."""

import numpy as np
import pytest
from scipy.stats import binomtest

from replay.estimators.beta import Beta
from replay.estimators.betting import Bounds
from replay.estimators.evidence import Evidence, Request, Weighed
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import Account
from replay.estimators.verdict import Judge

MIXED = [(0.5, 0, 8800), (0.5, 1, 200), (4, 0, 950), (4, 1, 40), (40, 0, 28), (40, 1, 2)]  # weight, reward, rows


def gather(table, request=Request()):  # noqa: B008
    weights, rewards, rows = np.array(table, float).T
    batch = Rewards.of(rewards.repeat(rows.astype(int)))
    return Outcomes.of(batch), Evidence.of(Weighed(weights.repeat(rows.astype(int))), batch, request)


def judged(table, request=Request()):  # noqa: B008
    outcomes, evidence = gather(table, request)
    return Judge(outcomes, request)(evidence, Account())


def with_whole_phantom(table):
    outcomes, evidence = gather(table)
    found = Beta(outcomes, 0.05).value(evidence.sums.weights, evidence.sums.typical_weight)
    return found.low, found.high


def test_padded_beta():
    assert with_whole_phantom(MIXED) == pytest.approx((0.023850, 0.052886), abs=1e-6)


def test_the_default_is_a_little_narrower():
    low, high = with_whole_phantom(MIXED)
    found = judged(MIXED)
    assert low < found.low < found.high < high
    assert found.high - found.low > 0.9 * (high - low)


def test_split_beta():
    lift = judged(MIXED).lift
    assert (lift.low, lift.high) == pytest.approx((-0.000138, 0.031423), abs=1e-6)


def test_betting():
    found = judged(MIXED, Request(bounds=Bounds(0, 1)))
    assert (found.low, found.high) == pytest.approx((0.020522, 0.141007), abs=1e-6)
    assert (found.lift.low, found.lift.high) == pytest.approx((-0.002092, 0.116839), abs=1e-6)


@pytest.mark.parametrize("clicks", [0, 1, 7, 60, 100])
def test_a_whole_phantom_gives_clopper_pearson_on_the_matched_rows(clicks):
    exact = binomtest(clicks, 100).proportion_ci(method="exact")
    table = [(10, 1, clicks), (10, 0, 100 - clicks), (0, 1, 50), (0, 0, 850)]
    assert with_whole_phantom(table) == pytest.approx(tuple(exact), abs=1e-9)


@pytest.mark.parametrize(
    ("rewards", "rows", "extremes"),
    [([0, 1], [990, 10], (0, 1)), ([0, 1], [500, 500], (0, 1)), ([-2, 0, 4], [20, 970, 10], (-2, 4))],
)
def test_phantoms_take_the_outcomes_own_extremes(rewards, rows, extremes):
    values = np.repeat(np.array(rewards, float), rows)
    assert Outcomes.of(Rewards.of(values)).extremes + values.mean() == pytest.approx(extremes)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ([(100, 0, 50), (100, 1, 40), (0, 1, 4000), (0, 0, 4910)], "effective sample size"),
        ([(10, 0, 995), (10, 1, 5), (0, 1, 45), (0, 0, 8955)], "clicks or other"),
        ([(1, 0, 5000), (1, 1, 5000), (2, 1, 20), (0, 0, 20)], "where it differs"),
        ([(1.6, 1, 3000), (1.6, 0, 2000), (0.9, 1, 2000), (0.9, 0, 3000)], "average 1.25"),
        ([(1, 0, 5000), (1, 1, 4000), (1.001, 1, 500), (0, 0, 500)], "rarely or never"),
        ([(1 + 1e-7, 1, 5000), (1 - 1e-7, 0, 5000)], "just as production"),
        ([(0, 1, 500), (0, 0, 500)], "never takes"),
    ],
)
def test_each_gate_withholds_the_verdict_for_its_own_reason(table, reason):
    found = judged(table)
    assert found.verdict == "not enough data"
    assert len(found.reasons) == 1
    assert reason in found.reasons[0]
