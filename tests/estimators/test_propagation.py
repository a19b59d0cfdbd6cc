"""Sums and quotients of intervals, and the choice among several, against textbook answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

from replay.estimators.beta import Interval
from replay.estimators.choosing import Field
from replay.estimators.propagation import relative, weighted_sum


def around(value, reach):
    return Interval(value, value - reach, value + reach)


@pytest.mark.parametrize(("top", "correlation"), [(3.0, 0.0), (3.0, 0.6), (-0.5, -0.4)])
def test_a_quotient_has_fiellers_limits(top, correlation):
    found = relative(around(top, 1.0), around(10.0, 2.0), correlation)
    roots = np.roots([100 - 4, -2 * (10 * top - 2 * correlation), top**2 - 1])
    assert [found.low, found.high] == pytest.approx(sorted(roots))


def test_with_no_correlation_known_a_quotient_takes_the_corners():
    found = relative(Interval(3, 2, 5), Interval(10, 8, 20), None)
    assert (found.low, found.high) == pytest.approx((2 / 20, 5 / 8))
    assert relative(around(3, 1), Interval(1, 0, 2), 0.0) is None


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.floats(-5, 5), *[st.floats(0.01, 3)] * 2, st.floats(0.01, 0.99), st.floats(0.01, 9), st.floats(-1, 1))
def test_a_quotient_clears_zero_just_where_its_top_does(value, below, above, short, long, correlation):
    top, bottom = Interval(value, value - below, value + above), Interval(1.0, 1 - short, 1 + long)
    found, mirrored = relative(top, bottom, correlation), relative(top, -bottom, -correlation)
    assert found.low <= found.value <= found.high
    assert np.sign([found.low, found.high]).tolist() == np.sign([top.low, top.high]).tolist()
    assert vars(mirrored) == pytest.approx(vars(found))


def test_a_difference_takes_each_side_that_matters():
    parts = [Interval(5, 2, 6), Interval(1, 0, 5)]
    assert vars(weighted_sum(parts, [1, -1], np.eye(2))) == pytest.approx(vars(Interval(4, -1, 4 + 2**0.5)))
    assert weighted_sum(parts, [1, -1], None) == Interval(4, -3, 6)


def alike(count, correlation):
    return Field(np.full((count, count), correlation) + (1 - correlation) * np.eye(count))


@pytest.mark.parametrize(
    ("count", "correlation", "critical"),
    [(20, 0, ndtri((1 + 0.95**0.05) / 2)), (2, 0.5, 2.212), (5, 0.5, 2.511), (9, 0.5, 2.686), (7, 1, 1.96)],
)
def test_max_t_is_sidaks_and_dunnetts(count, correlation, critical):
    assert -ndtri(alike(count, correlation).alpha_for_each(0.05) / 2) == pytest.approx(critical, abs=0.015)


def test_the_order_and_the_units_of_the_lifts_change_no_level():
    rng = np.random.default_rng(0)
    factors, order, units = rng.normal(size=(8, 12)) + 1, rng.permutation(8), rng.lognormal(size=8)
    covariance = factors @ factors.T
    other = Field((covariance * np.outer(units, units))[np.ix_(order, order)])
    assert other.alpha_for_each(0.1) == pytest.approx(Field(covariance).alpha_for_each(0.1))
    assert 2 * ndtr(ndtri(0.1 / 16)) < other.alpha_for_each(0.1) < 0.1


def test_luck_is_taken_off_a_winner_among_equals_and_not_off_a_clear_one():
    field, everyone = alike(5, 0), list(range(5))
    assert field.optimism(everyone, np.arange(5) / 10) == pytest.approx(
        1.163, abs=0.02
    )  # The mean of the largest of 5.
    assert field.optimism(everyone, np.array([0, 0, 0, 0, 20.0])) == pytest.approx(0, abs=1e-6)
