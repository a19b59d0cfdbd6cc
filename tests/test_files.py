"""Nothing of the user's is overwritten, doubled or run."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import replay
from replay import ReplayError
from replay.files import written_whole

pytestmark = pytest.mark.usefixtures("few_trees")

RULE = "from helper import AD\ndef pick(frame):\n    return [AD] * len(frame)\n"


@pytest.fixture
def files(cli, clicks):
    Path("logs/march").mkdir(parents=True)
    clicks[:500].write_csv("logs/march/1.csv")
    Path("my.py").write_text(RULE)
    Path("helper.py").write_text("AD = 'ad1'\n")
    cli("train", "logs", "--learner", "exp3", "-o", "old.replay")

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*.*") if "__pycache__" not in path.parts}

    before = contents()
    yield
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "convert logs/ -o logs/all.parquet",
        "convert logs -o logs/march/all.parquet",
        "convert logs/**/*.* -o logs/march/all.parquet",
        "convert logs/m* -o logs/march/all.parquet",
        "predict old.replay logs -o logs/chosen.csv",
        "train logs --learner exp3 -o logs/new.replay",
        "train logs --expert a=old.replay -o old.replay",
        "train logs --resume old.replay --report old.replay",
        "audit logs --report logs/page.html",
        "evaluate logs --context hour --policy my.py:pick --report my.py",
        "evaluate logs --context hour --policy new=my:pick --report helper.py",
        "evaluate logs --policy new=old.replay --report old.replay",
        "generate logs/march/../../my.py",
    ],
)
def test_no_output_lands_on_or_among_the_inputs(cli, files, command):
    assert any(words in cli(*command.split(), status=2) for words in ("would overwrite", "would lie in"))


def test_nor_from_python(files, monkeypatch):
    monkeypatch.setattr("replay.render.plots.as_svg", lambda plot, inches: b"")  # No page gets written.
    log = replay.scan("logs")
    run, judged = replay.train(log, experts="old.replay"), replay.evaluate(log, "old.replay")
    for write in run.to_html, run.policy.save, run.holdout.to_html, judged.to_html:
        for path in "logs/march/1.csv", "logs/new", "old.replay":
            with pytest.raises(ReplayError, match="would"):
                write(path)
    with pytest.raises(ReplayError, match="would overwrite"):
        replay.audit(log).to_html("logs/march/1.csv")


def test_a_pattern_leaves_room_for_other_files(cli, clicks):
    clicks[:500].write_csv("1.csv")
    assert "Wrote 500" in cli("convert", "*.csv", "-o", "all.parquet")
    assert "Wrote" in cli("audit", "*.csv", "--context", "*", "--report", "page.html")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_generate_replaces_only_its_own_output(cli, clicks, suffix):
    path = Path(f"clicks.{suffix}")
    for rows in 20, 30:
        cli("generate", path, "--rows", rows)
    assert replay.scan(path).census().rows == 30
    for own in clicks.drop("age"), clicks.with_columns(ad=pl.lit("shoes")):
        getattr(own, f"write_{suffix.replace('jsonl', 'ndjson')}")(path)
        before = path.read_bytes()
        assert "not a log that `generate` wrote" in cli("generate", path, status=2)
        assert path.read_bytes() == before


def test_the_draft_of_a_killed_run_is_cleared_and_that_of_a_running_one_is_not(tmp_path):
    code = "import os, sys\nfrom replay.files import written_whole\nwith written_whole(sys.argv[1]):\n    os._exit(9)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "killed.csv"])
    (tmp_path / ".notes.draft").touch()
    assert len(list(tmp_path.iterdir())) == 2
    with written_whole(tmp_path / "slow.csv") as draft:
        draft.write_text("whole")
        replay.generate(tmp_path / "quick.csv", 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.draft", "quick.csv", "slow.csv"]
    assert (tmp_path / "slow.csv").read_text() == "whole"


def test_an_id_that_a_spreadsheet_would_run_stays_text_and_reads_back(cli):
    formulas, plain = (
        ["=1+1", "+A1*2", "-2+3", "@SUM(A1)", "-cmd|' /C calc'!A0"],
        ["-3", "@shop", "-5.5", "+44", "-x-y"],
    )
    ids = formulas + plain
    pl.DataFrame({"ad": ids, "prob": 0.1, "click": 0}).write_csv("log.csv")
    cli("train", "log.csv", "--learner", "exp3", "--holdout", 0, "-o", "p.replay")
    pl.DataFrame({"pool": [[each] for each in ids]}).write_parquet("rows.parquet")
    cli("predict", "p.replay", "rows.parquet", "--candidates", "pool", "-o", "out.csv")
    written = pl.read_csv("out.csv")
    assert written["action"].to_list() == [f"'{each}" for each in formulas] + plain
    assert set(replay.scan(written.with_columns(click=0)).actions()) == set(ids)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_redirected_under_a_narrow_encoding(tmp_path, encoding):
    pl.DataFrame({"ad": ["帽子", "b"], "prob": 0.5, "click": [1, 0]}).write_csv(tmp_path / "log.csv")
    command = [sys.executable, "-m", "replay_cli", "evaluate", "log.csv", "--policy", "always:帽子"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"always:\u5e3d\u5b50" in done.stdout
    assert b"-----" in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="it has no name for standard input")
def test_the_file_behind_standard_input_is_an_input(clicks, tmp_path):
    clicks[:50].write_parquet(path := tmp_path / "log.parquet")
    with path.open("rb") as file:
        done = subprocess.run(
            [sys.executable, "-m", "replay_cli", "convert", "-", "-o", path], stdin=file, capture_output=True
        )
    assert b"would overwrite" in done.stderr
