"""What users see: the command, its JSON, the text and the plots."""

import io
import json
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import replay
from replay_cli.main import main


@pytest.fixture
def path(two_arms, tmp_path):
    two_arms.write_csv(tmp_path / "log.csv")
    return str(tmp_path / "log.csv")


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *arguments])


def test_json_is_the_librarys_result(path):
    printed = json.loads(run(path, "--policy", "new=always:b", "--by", "device", "--json").stdout)
    assert printed == replay.evaluate(replay.scan(path), {"new": "always:b"}, by="device").to_dict()
    assert printed.items() >= {"rows": 20_000, "skipped": 0, "outcome": "click", "higher_is_better": True}.items()
    policy = printed["policies"][0]
    assert policy.keys() >= {"name", "value", "low", "high", "estimates", "verdict", "reasons", "ess", "mean_weight"}
    assert policy["lift"]["value"] == pytest.approx(policy["value"] - printed["logged"]["value"])


@pytest.mark.parametrize(("policy", "status"), [("always:b", 0), ("always:a", 3), ("always:c", 2)])
def test_require_better_sets_the_exit_status(path, policy, status):
    assert run(path, "--policy", policy, "--require-better").exit_code == status


def test_six_rows_with_the_users_own_names(tmp_path):
    (tmp_path / "six.csv").write_text("shown,p,bought\n" + "red,0.5,1\nblue,0.5,0\nblue,0.5,1\n" * 2)
    done = run(str(tmp_path / "six.csv"), "--action=shown", "--propensity=p", "--reward=bought", "--policy=always:red")
    assert done.stdout.startswith("This log cannot tell whether always:red beats production")
    assert "would take about" in " ".join(done.stdout.split())


def test_the_answer_comes_first_and_fits_eighty_columns(path):
    text = run(path, "--policy", "new=always:b", "--policy", "uniform", "--by", "device", "--estimator", "all").stdout
    assert text.startswith("new beats production: click rate ")
    assert max(map(len, text.splitlines())) <= 80


def test_a_plain_run_imports_nothing_heavy(path):
    code = (
        "import sys; from replay_cli.main import main;"
        f"main(['evaluate', {path!r}, '--policy', 'uniform'], standalone_mode=False);"
        "sys.exit(str({'sklearn', 'numba', 'matplotlib', 'scipy.stats', 'pyarrow', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.strip() == "set()"


@pytest.mark.parametrize("kind", ["lift", "value", "weights", "segments", "traffic"])
def test_plots_draw_users_text_as_it_is(two_arms, kind):
    name = r"_$\new$"
    frame = two_arms.with_columns(never=pl.lit(0.0))
    result = replay.evaluate(replay.scan(frame), {name: "always:b", "none": "prob:never"}, by="device")
    ax = result.plot(kind, Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [ax.title, *ax.get_yticklabels(), *ax.get_legend().get_texts()]
    assert any(name in text.get_text() for text in texts)
