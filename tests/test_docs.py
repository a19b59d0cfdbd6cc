"""The manual's examples and the notebooks, run as a reader would run them."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

import replay
from replay_cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets/README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def name(path):
    return str(path.relative_to(ROOT))


def run_examples(page, cli, folder):
    """Returns what the commands printed."""
    shutil.copytree(ROOT / "datasets", folder / "datasets")
    names, printed = {}, []
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for arguments in re.findall(r"^replay (.*)", code, re.MULTILINE):
            words = shlex.split(arguments, comments=True)
            printed.append(cli(*words))
            assert printed[-1], "it printed nothing"
            written = [after for before, after in pairwise(words) if before in ("-o", "--report", "generate")]
            assert [path for path in written if not Path(path).stat().st_size] == []
    plt.close("all")
    return printed


@pytest.mark.parametrize("page", list(filter(examples, PAGES[1:])), ids=name)
@pytest.mark.usefixtures("few_trees")
def test_the_examples_run(page, cli, tmp_path):
    run_examples(page, cli, tmp_path)


def test_the_readme_shows_what_its_examples_print(cli, tmp_path, capsys):
    printed = " ".join(" ".join([*run_examples(PAGES[0], cli, tmp_path), capsys.readouterr().out]).split())
    blocks = re.findall(r"^```text\n(.*?)^```", PAGES[0].read_text(), re.MULTILINE | re.DOTALL)
    scorer, rules, trained = (" ".join(part.split()) for block in blocks for part in block.split("..."))
    assert scorer in printed
    assert rules in printed
    # Training magnifies the rounding in matrix products, which follows the processor and its threads.
    figures = re.compile(re.sub(r"\d+\\\.\d+", r"([\\d.]+)", re.escape(trained)))
    ours, shown = (list(map(float, figures.search(text).groups())) for text in (printed, trained))
    assert len(shown) == 5
    assert ours == pytest.approx(shown, rel=0.1)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_reference_names_every_command_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [each for each in (*COMMANDS, *replay.__all__) if not re.search(rf"`{each}\b", reference)] == []


def test_the_bundled_log_is_what_its_command_writes(cli):
    ((_, command),) = examples(ROOT / "datasets/README.md")
    cli(*command.split()[1:])
    ours, bundled = (
        replay.evaluate(replay.scan(path), "uniform") for path in ("clicks.csv", ROOT / "datasets/clicks.csv")
    )
    assert ours.policies[0].value == pytest.approx(bundled.policies[0].value)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_a_notebook_runs_and_is_kept_with_its_outputs(path, tmp_path, monkeypatch, request):
    if "open-bandit" in path.name:
        monkeypatch.setenv("OPEN_BANDIT", str(request.getfixturevalue("open_bandit")))
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, 4)
    kept = [bool(cell.get("outputs")) for cell in notebook.cells]
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(kept)
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
