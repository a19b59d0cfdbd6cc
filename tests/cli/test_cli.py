import subprocess
import sys

import polars as pl
import pytest

import replay
from replay.models.catalogue import ESTIMATORS
from replay_cli.main import COMMANDS


def imported_by(*arguments):
    script = (
        "import sys\nfrom replay_cli.main import main\nmain(sys.argv[1:], standalone_mode=False)\nprint(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True, text=True)
    return set(done.stdout.splitlines()[-1].split())


def test_a_job_imports_only_what_it_needs(cli):
    assert not imported_by("--help") & {"polars", "numpy", "scipy"}
    cli("generate", "log.csv", "--rows", 100)
    heavy = {"sklearn", "numba", "matplotlib", "pyarrow", "scipy.stats", "pandas"}
    assert not imported_by("evaluate", "log.csv", "--policy", "uniform") & heavy


def test_built_in_experts_predict_without_scikit_learn(cli):
    cli("generate", "log.csv", "--rows", 3000)
    cli("train", "log.csv", "--context", "hour", *(f"--expert={each}" for each in ESTIMATORS), "-o", "p.replay")
    assert not imported_by("predict", "p.replay", "log.csv", "-o", "out.csv") & {"sklearn", "skops", "matplotlib"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(cli, name):
    assert f"  replay {name} " in cli(name, "--help")


@pytest.mark.parametrize("name", replay.__all__)
def test_every_public_name_is_described(name):
    """A dataclass with no docstring is given its signature for one."""
    described = getattr(replay, name).__doc__
    assert described
    assert not described.startswith(f"{name}(")


def test_the_demo_finds_a_truly_better_policy(cli):
    demo = cli("demo", "--json")
    judged, truth = demo["holdout"]["policies"][0], demo["truth"]
    assert judged["verdict"] == "better"
    assert truth["logged"] < judged["low"] < truth["policy"] < judged["high"]
    assert truth["policy"] <= truth["best"]


@pytest.mark.parametrize(
    ("logger", "suffix"), [("softmax", "csv"), ("epsilon-greedy", "tsv"), ("skewed", "jsonl"), ("uniform", "parquet")]
)
def test_a_generated_log_agrees_with_its_truth(cli, logger, suffix):
    cli("generate", f"log.{suffix}", "--rows", 30_000, "--ads", 4, "--click-rate", 0.1, "--logger", logger)
    result = cli("evaluate", f"log.{suffix}", "--policy", "uniform", "--confidence", 0.999, "--json")
    assert result["policies"][0]["low"] < 0.1 < result["policies"][0]["high"]
    assert result["logged"]["low"] < replay.AdClicks(4, 0.1).logger_value(logger) < result["logged"]["high"]


def test_no_output_replaces_an_input(cli, clicks):
    clicks.write_csv("log.csv")
    for flag in ("-o", "--report"):
        assert "overwrite" in cli("train", "log.csv", "--learner", "exp3", flag, "./log.csv", status=2)
    assert "overwrite" in cli("train", "log.csv", "--learner", "exp3", "-o", "x", "--report", "x", status=2)
    assert "does not exist" in cli("train", "log.csv", "-o", "nowhere/p.replay", status=2)
    assert pl.read_csv("log.csv").height == len(clicks)


def test_users_text_cannot_steer_the_terminal(cli):
    name = "[bold]\x1b[31mred"
    pl.DataFrame({"action": [name, "b"], "propensity": 0.5, "click": [1, 0]}).write_csv("log.csv")
    for output in (
        cli("train", "log.csv", "--expert", f"always:{name}", "--holdout", 0),
        cli("evaluate", "log.csv", "--policy", "always:nothing", status=2),
    ):
        assert "[bold]\\x1b[31mred" in output


def test_help_lists_each_flag_once_under_its_purpose(cli):
    sections = {part.partition(":\n")[0]: part for part in cli("train", "--help").split("\n\n")}
    assert "--max-share" in sections["Limits on the policy"] and "--since" in sections["The log: which rows to use"]
    listed = [
        line.split()[0].rstrip(",") for part in sections.values() for line in part.splitlines() if line[:3] == "  -"
    ]
    assert len(listed) == len(set(listed)) > 50
