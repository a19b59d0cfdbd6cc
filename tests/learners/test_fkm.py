"""The gradient estimators, FKM itself, and continuous actions on logs."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

import replay
from replay.learners.protocol import Problem
from replay.policies.continuous import around

LIVE = Problem(mode="live")
AMOUNTS = {"action": "floor", "propensity": "density", "reward": "revenue", "continuous": True}


class Still:
    """A first-order learner that stays at one point, and keeps the gradients that it is given."""

    def __init__(self, point):
        self.point, self.gradients = point, []

    def step(self, point, gradient):
        self.gradients.append(gradient)
        return self.point


def standing_at(point, problem, delta=0.4):
    state = replay.Fkm(replay.Ball(0 * point, 1), baseline=0, delta=delta, first_order=Still(point)).start(problem)
    state.x[:] = point
    return state


def cubes(_, row, y):
    return float((y**3).sum())


def agrees(samples, truth):
    samples = np.array(samples)
    return (np.abs(samples.mean(axis=0) - truth) < 4 * samples.std(axis=0) / np.sqrt(len(samples))).all()


def test_in_one_dimension_the_estimate_is_the_central_difference():
    state = standing_at(np.array([0.3]), LIVE)
    state.play(cubes, None, np.array([[1.0], [-1.0]]))
    assert np.mean(state.first_order.gradients) == pytest.approx((0.7**3 - (-0.1) ** 3) / 0.8)
    assert set(state.directions(0, 50).ravel()) == {-1.0, 1.0}


def test_the_sphere_estimate_is_the_gradient_of_the_loss_smoothed_over_the_ball():
    x = np.array([0.3, -0.2, 0.0])
    state = standing_at(x, LIVE)
    state.play(cubes, None, state.directions(0, 8000))
    assert agrees(state.first_order.gradients, 3 * x**2 + 3 * 0.4**2 / 5)  # E v² = 1 / (n + 2) in the unit ball
    assert not agrees(state.first_order.gradients, 3 * x**2)


def test_on_a_log_the_estimate_is_the_gradient_of_the_kernel_smoothed_loss():
    x, y = np.array([0.3, 0.0]), np.random.default_rng(0).normal([0.2, 0.1], 0.4, (12_000, 2))
    density = np.exp(-((y - [0.2, 0.1]) ** 2).sum(axis=1) / 0.32) / (0.32 * np.pi)
    state = standing_at(x, Problem())
    tally = state.replay(y, (y**3).sum(axis=1), density, np.ones(len(y)))
    assert agrees(state.first_order.gradients, 3 * x**2 + 3 * 0.4**2 / 6)  # E z² = 1 / (n + 4) under the kernel
    assert not agrees(state.first_order.gradients, 3 * x**2)
    assert tally.mean_loss == pytest.approx(0.3**3 + 3 * 0.3 * 0.4**2 / 6, rel=0.1)


@pytest.mark.parametrize("domain", [replay.Ball([1, 2], 3), replay.Box([-2, 0], [4, 1])])
def test_fkm_is_the_textbooks_and_stays_in_its_domain(domain):
    state = replay.Fkm(domain, rate=0.05, baseline=0, delta=0.2).start(LIVE)
    directions = state.directions(0, 200)
    actions = state.play(lambda _, row, y: float(y.sum()), None, directions).action
    x, is_ball = np.zeros(2), isinstance(domain, replay.Ball)
    for u, action in zip(directions, actions, strict=True):
        y = domain.center + domain.scale * (x + 0.2 * u)
        assert action == pytest.approx(y)
        x = x - 0.05 * 2 / 0.2 * y.sum() * u
        x = x * min(1, 0.8 / np.linalg.norm(x)) if is_ball else x.clip(-0.8, 0.8)
    assert np.linalg.norm((actions - domain.center) / domain.scale, 2 if is_ball else np.inf, axis=1).max() <= 1 + 1e-12


def test_the_floor_price_formula_matches_its_auctions():
    world, floors = replay.FloorPrice(2.0), np.linspace(0, 8, 801)
    frame = world.frame(100_000)
    assert agrees(frame["revenue"].to_numpy() - world.revenue(frame["floor"].to_numpy()), 0)
    assert agrees(1 / frame["density"].to_numpy(), 8)
    assert floors[world.revenue(floors).argmax()] == pytest.approx(2.0)


@pytest.mark.parametrize("kernel", ["epanechnikov", "uniform"])
def test_evaluating_a_continuous_policy(kernel):
    world, policy = replay.FloorPrice(), replay.Smoothed(1.5, 0.5, kernel)
    log = world.log(30_000)
    (batch,) = log.between(0, 2000).map(lambda batch: batch)
    floors, density = policy.draw(batch, (np.arange(2000) + 0.5) / 2000)
    result = replay.evaluate(log, {"floor": policy})["floor"]
    assert density == pytest.approx(policy.logged_probability(batch.with_columns(action=floors)))
    assert np.diff(floors)[500:1500] * density[500:1500] == pytest.approx(1 / 2000, rel=0.01)
    assert result.low < world.revenue(floors).mean() < result.high < result.low + 0.07
    assert result.verdict == "better"


def test_ways_to_give_the_amount():
    frame = (
        replay.FloorPrice().frame(2000).with_columns(size=pl.int_range(2000) % 3).with_columns(new=1 + pl.col("size"))
    )
    log = replay.scan(frame, **AMOUNTS)
    model = LinearRegression().fit(frame.select("size"), frame["new"])
    amounts = ["new", 1 + pl.col("size"), model, lambda rows: rows["size"] + 1]
    policies = [replay.Smoothed(amount, 0.5, columns=["size"]) for amount in amounts] + [around("new:0.5", log)]
    near = frame.select(0.75 * (1 - (2 * (pl.col("floor") - pl.col("new"))) ** 2).clip(0) * 2 / pl.col("density"))
    expected = (near.to_series() * frame["revenue"]).mean()
    found = [policy["estimates"]["ips"] for policy in replay.evaluate(log, policies).to_dict()["policies"]]
    assert found == pytest.approx([expected] * 5)


def test_amounts_beyond_the_log_get_no_verdict():
    result = replay.evaluate(replay.FloorPrice().log(5000), {"low": replay.Smoothed(0.0, 0.5)})["low"]
    assert result.verdict == "not enough data"
    assert any("50% of its traffic falls outside" in reason for reason in result.reasons)


def test_training_finds_the_best_floor_and_resumes():
    world, learner = replay.FloorPrice(), replay.Fkm(replay.Box(0, 4))
    log = world.log(60_000)
    run = replay.train(log, learner, holdout=0)
    first, rest = (replay.scan(rows, **AMOUNTS) for rows in (world.frame(60_000)[:777], world.frame(60_000)[777:]))
    resumed = replay.train(rest, resume=replay.train(first, learner, holdout=0).policy, holdout=0)
    assert resumed.policy.frozen.action == pytest.approx(run.policy.frozen.action)
    assert world.revenue(run.policy.frozen.action) > 0.98 * world.revenue(1.0)
    assert run.replay.value == pytest.approx(0.64, abs=0.04)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: replay.train(log, mode="rejection"), "Use the ips mode"),
        (lambda log: replay.train(log, replay.Fkm(replay.Box(0, 9))), "beyond the logged amounts"),
        (lambda log: replay.train(replay.AdClicks().log(10), "fkm"), "--continuous"),
        (lambda log: replay.evaluate(replay.AdClicks().log(10), replay.Smoothed(1, 1)), "--continuous"),
        (lambda log: replay.train(log).policy.predict_proba(log), "has a density"),
        (lambda log: replay.Smoothed(len, 1), "columns="),
        (lambda log: around("1.2", log), "lacks a bandwidth"),
    ],
)
def test_misuse_names_the_fix(call, message):
    with pytest.raises(replay.ReplayError, match=message):
        call(replay.FloorPrice().log(200))


@pytest.mark.parametrize("options", [{"estimators": "dr"}, {"reward_model": "boosting"}], ids=["default", "boosting"])
def test_doubly_robust_estimates_of_an_amount(options):
    """The reward is x - (a - 1)² plus noise, so a kernel of variance h² / 5 around 1.2 earns -0.04 - h² / 5."""
    found = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, amount = 3 * rng.normal(size=3000), rng.uniform(0, 2, 3000)
        reward = x - x.mean() - (amount - 1) ** 2 + 0.1 * rng.normal(size=3000)
        log = replay.scan(
            pl.DataFrame({"floor": amount, "density": 0.5, "revenue": reward, "x": x}), context="x", **AMOUNTS
        )
        estimates = replay.evaluate(log, "around:1.2:0.3", **options).policies[0].estimates
        found.append([estimates["dr"], estimates["ips"]])
    robust, plain = np.transpose(found)
    assert agrees(robust, -0.04 - 0.3**2 / 5)
    assert robust.std() < plain.std() / 3


def test_an_amounts_reward_model_needs_no_context_but_must_be_fitted_here():
    log = replay.FloorPrice().log(20_000)
    assert replay.evaluate(log, "around:1:0.2", estimators="dr").policies[0].estimates["dm"] == pytest.approx(
        0.667, abs=0.05
    )
    with pytest.raises(replay.ReplayError, match="fitted here"):
        replay.evaluate(log, "around:1:0.2", reward_model=lambda frame: 0)
