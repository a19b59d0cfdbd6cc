"""What a page shows, and in which order."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import replay


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("replay.render.plots.as_svg", lambda plot, inches: b"")


@pytest.fixture(scope="module")
def thirty(clicks):
    policies = {f"a rather long name of a ranker, {n}": replay.Explore(f"always:ad{n % 5}", n / 40) for n in range(30)}
    return replay.evaluate(replay.scan(clicks[:3000]), policies | {"old": "always:ad0"}, baseline_policy="old")


def test_doubts_stand_above_every_plot_and_above_a_long_table(clicks, thirty):
    page = replay.evaluate(replay.scan(clicks[:40]), "always:ad1").to_html()
    assert page.index("<table>") < page.index("Why there is no verdict") < page.index("<figure>")
    page = thirty.to_html()
    assert page.index("Why there is no verdict") < page.index("<table>")


def test_flat_weights_and_a_second_plot_of_the_intervals_are_drawn_only_on_request(clicks):
    even = replay.evaluate(replay.scan(clicks.with_columns(propensity=0.2)), "always:ad1")
    assert "How much each row counts" not in even.to_html() and "Value of each policy" not in even.to_html()
    assert even.plot("weights", Figure().subplots()).lines
    assert "How much each row counts" in replay.evaluate(replay.scan(clicks), "always:ad1").to_html()


def test_thirty_policies_keep_their_labels_in_order(thirty):
    labels = [each.get_text() for each in thirty.plot("lift", Figure().subplots()).get_yticklabels()]
    assert [each.split()[-1] for each in labels] == [p.name.split()[-1] for p in thirty.ranked if p.name != "old"]


def test_every_plot_compares_with_the_baseline(thirty):
    for kind in "value", "weights", "traffic":
        named = [each.get_text() for each in thirty.plot(kind, Figure().subplots()).get_legend().get_texts()]
        assert "old" in named and "production" not in named
    bars = thirty.plot("traffic", Figure().subplots()).containers[0]
    assert sorted(bar.get_width() for bar in bars) == pytest.approx([0, 0, 0, 0, 100], abs=1e-9)


def test_the_learning_curve_has_the_standard_error_of_a_mean():
    clicks = np.random.default_rng(0).random(20_000) < 0.3
    log = replay.scan(pl.DataFrame({"ad": np.arange(20_000) % 2, "propensity": 0.5, "click": clicks}))
    curve = replay.train(log, experts="uniform", holdout=0).curve
    # A variance from 100 stretches gives its root to within 7%.
    assert curve["standard_error"].to_numpy() == pytest.approx(np.sqrt(0.21 / curve["row"].to_numpy()), rel=0.25)
