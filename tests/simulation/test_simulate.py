import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import replay
from replay_cli.main import main
from tests.learners.own import Even, Hedger


def run(*arguments):
    return CliRunner().invoke(main, ["simulate", "--seeds", "1", *map(str, arguments)])


def test_regret_by_pencil_and_paper():
    (even,) = replay.simulate(Even(), replay.Stochastic(actions=3), rounds=100, seeds=2).learners
    assert even.mean_loss == pytest.approx((0.3 + 0.6 + 0.7) / 3)
    assert even.curve == pytest.approx(even.rounds * (even.mean_loss - 0.3))
    assert even.bound is None


def test_a_users_exp3_plays_exactly_as_ours():
    result = replay.simulate({"theirs": Hedger(0.05), "ours": replay.SExp3(0.05, 0)}, rounds=500, seeds=1)
    assert result["theirs"].curve == pytest.approx(result["ours"].curve)


def test_one_seed_gives_one_result_and_curves_are_thinned():
    first, again, other = (replay.simulate("exp3", rounds=5000, seeds=1, seed=seed).to_dict() for seed in (1, 1, 2))
    assert first == again
    assert first["learners"] != other["learners"]
    assert len(first["learners"][0]["curve"]["regret"]) <= 100


@pytest.mark.parametrize(
    ("learner", "environment", "rounds", "random_loss"),
    [
        ("exp4", "drifting", 3000, 0.58),
        ("exp4", replay.AdClicks(5, 0.2), 4000, 0.8),
        ("exp4", "digits", 600, 0.9),
        ("fkm", "floor-price", 20_000, -0.51),
        ("fkm", replay.Convex(3, "box"), 20_000, 0.375),
    ],
)
def test_learners_beat_their_start_in_every_environment(learner, environment, rounds, random_loss):
    assert replay.simulate(learner, environment, rounds=rounds, seeds=1)[learner].mean_loss < random_loss - 0.05


def test_a_table_of_ones_own(tmp_path):
    colour = np.random.default_rng(0).choice(["red", "green", "blue"], 200)
    pl.DataFrame({"colour": colour, "kind": [name[0] for name in colour]}).write_csv(tmp_path / "fruit.csv")
    result = run("--learner", "s-exp3", "--env", tmp_path / "fruit.csv", "--label", "kind", "--rounds", 2000, "--json")
    (learner,) = json.loads(result.stdout)["learners"]
    assert learner["regret"] == pytest.approx(2000 * learner["mean_loss"])
    assert learner["mean_loss"] < 0.15


def test_the_log_of_a_run_can_be_evaluated(tmp_path):
    assert run("--learner", "epsilon-greedy", "--rate", "theory", "-o", tmp_path / "run.csv").exit_code == 0
    result = replay.evaluate(replay.scan(tmp_path / "run.csv"), "uniform")
    assert result.to_dict()["rows"] == 20_000
    assert result["uniform"].low < 0.58 < result["uniform"].high


def test_each_learner_gets_an_environment_that_suits_it():
    result = run("--learner", "exp3", "--learner", "bids=fkm", "--rounds", 300, "--actions", 3, "--json")
    learners = json.loads(result.stdout)["learners"]
    assert [(each["name"], each["environment"]) for each in learners] == [("exp3", "stochastic"), ("bids", "convex")]
    assert learners[0]["bound"] == pytest.approx(np.sqrt(2 * 300 * 3 * np.log(3)))


def test_a_result_prints_and_plots():
    result = replay.simulate({"_$mine$": replay.Exp3()}, rounds=300, seeds=2)
    assert "shown for comparison" in repr(result)
    assert result.to_frame()["regret"].to_list() == [result["_$mine$"].regret]
    for kind in ("regret", "per-round"):
        ax = result.plot(kind, ax=Figure().subplots())
        assert [text.get_text() for text in ax.get_legend().texts] == ["_$mine$", "bound"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--learner exp5", "Did you mean"),
        ("--environment stocastic", "Did you mean 'stochastic'"),
        ("--environment missing.csv", "missing.csv"),
        ("--learner fkm --environment ads", "continuous environments"),
        ("--learner exp3 --environment convex", "continuous environments"),
        ("--environment digits --actions 3", "takes no actions"),
        ("--actions 1", "from 2 to"),
        ("--rate fast", "rate must be"),
        ("--learner fkm -o run.csv", "no density"),
    ],
)
def test_bad_usage_exits_2_with_the_fix(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
