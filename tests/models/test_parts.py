"""The default pool's models, each against a truth that it should find or a slower way to the same answer."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import replay
from replay.logs.needs import CHOICES, Needs
from replay.logs.sample import draw_sample
from replay.models.base import OutcomeModel
from replay.models.blend import Blend
from replay.models.catalogue import estimator_named
from replay.models.encoding import Encoder, Inputs
from replay.models.examples import Whole
from replay.models.forest import Apportioned
from replay.models.network import Lines, Network
from replay.models.pairs import PairModel


def clicked(contexts, rates, rng):
    """A log in which every ad is shown equally often."""
    shown = rng.integers(rates.shape[1], size=len(rates))
    click = rng.random(len(rates)) < rates[np.arange(len(rates)), shown]
    return contexts.with_columns(action=shown, propensity=1 / rates.shape[1], click=click)


def earned(expert, frame, contexts, rates):
    policy = replay.train(replay.scan(frame, context=contexts.columns), experts=expert, holdout=0).policy
    return (policy.predict_proba(contexts) * rates).sum(axis=1).mean()


def fitted(name, log, size, is_whole):
    inputs = Inputs.of(log)
    sample = draw_sample(log, inputs.needs, size=size)
    whole = Whole(log, log.census()) if is_whole else None
    return PairModel.fit(estimator_named(name), Encoder.fit(sample, inputs), sample, sample.reward, whole=whole)


def expected(model, log):
    return np.vstack(list(log.map(model.expected, model.needs)))


def test_the_networks_gradients_are_the_slopes_of_its_loss():
    rng = np.random.default_rng(0)
    network = Network(np.arange(3), np.arange(2), [rng.normal(size=shape) for shape in [(4, 5), (6, 4), (3, 5)]])
    lines = Lines(rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), rng.random(30), rng.random(30))
    for layer, gradient in zip(network.layers, network.gradients(lines), strict=True):
        for place in np.ndindex(layer.shape):
            before = network.loss(lines)
            layer[place] += 1e-7
            assert (network.loss(lines) - before) / 1e-7 == pytest.approx(gradient[place], abs=1e-3)
            layer[place] -= 1e-7


@pytest.mark.parametrize("expert", ["kernel", "network", None])
def test_a_ring_is_learned_that_no_line_can_follow(expert):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 3))
    contexts, inside = pl.DataFrame(x), np.square(x @ [[1, 0], [1, 1], [0, 1]]).sum(axis=1) < 2.5
    rates = np.column_stack([0.1 + 0.6 * inside, 0.7 - 0.6 * inside])
    frame = clicked(contexts, rates, rng)
    assert earned(expert, frame, contexts, rates) > 0.63 > 0.5 > earned("logistic", frame, contexts, rates)


def test_no_landmark_is_a_logged_row():
    x = np.random.default_rng(0).normal(size=(500, 2))
    log = replay.scan(clicked(pl.DataFrame(x), expit(x), np.random.default_rng(1)), context="column_*")
    model = fitted("kernel", log, 500, False)
    logged = next(log.map(model.encoder.matrix, model.needs)) * model.layout.stretch
    assert np.abs(logged[:, None] - model.layout.landmarks).sum(axis=2).min() > 1e-4


def test_a_threshold_is_found_where_it_is():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 80, 20_000)
    frame = clicked(pl.DataFrame({"age": age}), np.column_stack([0.1 + 0.3 * (age > 55), 0.25 + 0 * age]), rng)
    policy = replay.train(replay.scan(frame, context="age"), experts="effects", holdout=0).policy
    assert policy.predict_proba(pl.DataFrame({"age": [20.0, 54.5, 55.5, 79.0]})).argmax(axis=1).tolist() == [1, 1, 0, 0]


def test_low_rank_tastes_are_learned_from_three_rows_a_pair():
    rng = np.random.default_rng(0)
    rates, users = (
        expit(0.8 * rng.normal(size=(300, 2)) @ rng.normal(size=(2, 100)) - 2),
        rng.integers(300, size=90_000),
    )
    everyone = pl.DataFrame({"user": [f"u{number}" for number in range(300)]})
    frame = clicked(everyone[users], rates[users], rng)
    assert earned("effects", frame, everyone, rates) > 0.93 * rates.max(axis=1).mean()


@pytest.mark.parametrize("name", ["effects", "network"])
def test_the_rows_behind_a_sample_are_learned_from_however_they_are_cut(name):
    world = replay.AdClicks(ads=5, click_rate=0.2)
    frame, fresh = pl.concat(world.frames(80_000)), pl.concat(world.frames(3000, seed=1))
    context = frame.drop("ad", "propensity", "click").columns
    log, in_pieces, later = (
        replay.scan(each, context=context) for each in (frame, list(frame.iter_slices(7001)), fresh)
    )
    alone, whole, cut = (
        expected(fitted(name, each, 4000, is_whole), later)
        for each, is_whole in [(log, False), (log, True), (in_pieces, True)]
    )
    errors = [np.square(each - world.click_rates(fresh)).mean() for each in (alone, whole)]
    assert errors[1] < errors[0] / 2
    np.testing.assert_allclose(cut, whole, atol=1e-3)


def test_a_classifier_of_the_action_shares_out_what_the_click_model_expects(world):
    log = world.log(5000)
    total = fitted("effects", log, 5000, False)
    shared = Apportioned.fit(total, draw_sample(log, total.needs, size=5000), 0)
    np.testing.assert_allclose(expected(shared, log).sum(axis=1), expected(total, log).sum(axis=1), rtol=1e-5)
    assert np.abs(expected(shared, log) - expected(total, log)).max() > 0.01


@dataclass(eq=False)
class Known(OutcomeModel):
    table: np.ndarray
    needs: Needs = CHOICES

    def scores(self, contexts):
        return self.table[contexts.position]

    expected = scores


def test_a_blend_finds_the_weights_that_made_the_clicks():
    rng, rows = np.random.default_rng(0), 40_000
    tables = dict(zip("abc", rng.random((3, rows, 4)), strict=True))
    log = replay.scan(clicked(pl.DataFrame({"x": np.arange(rows)}), 0.7 * tables["a"] + 0.3 * tables["b"], rng))
    blend = Blend({name: Known(table) for name, table in tables.items()}, dict.fromkeys(tables, 1 / 3))
    found = blend.reweighted(draw_sample(log, CHOICES, size=rows)).weights
    error = 0.5 / np.sqrt(rows * 0.75 / 12)  # A click's spread, over that of a member's contrasts.
    assert found == pytest.approx({"a": 0.7, "b": 0.3, "c": 0}, abs=4 * error)
