"""Compiled loops work with no cache, with a full one, and after an upgrade that changes only a helper."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import replay

HELPER = """
from replay.compiling import compiled

@compiled(forceinline=True)
def step(x):
    return x + {}
"""
LOOP = """
from replay.compiling import compiled
from replay.loops.helper import step

@compiled()
def run(x):
    return step(x)
"""
FULL_DISK = """
import numba, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""


@pytest.fixture
def package(tmp_path):
    """A package with two loops of its own, of which one calls the other."""
    (folder := tmp_path / "replay/loops").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    shutil.copy(Path(replay.__file__).with_name("compiling.py"), folder.parent)
    (folder / "helper.py").write_text(HELPER.format(1))
    (folder / "loop.py").write_text(LOOP)
    return folder


def answer(package, before="", **environment):
    code = f"{before}from replay.loops.loop import run; print(run(1))"
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    options = {"cwd": package.parents[1], "env": inherited | environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-B", "-c", code], **options)
    assert done.stderr == ""
    return int(done.stdout)


def test_a_changed_helper_is_not_served_from_the_cache(package):
    assert answer(package) == 2
    assert list(package.rglob("*.nbc"))
    (package / "helper.py").write_text(HELPER.format(5))
    assert answer(package) == 6


def test_with_no_folder_to_cache_in(package):
    (package / "__pycache__").touch()  # A file in the folder's place stops root too.
    assert answer(package, HOME=str(package / "loop.py"), XDG_CACHE_HOME=str(package / "loop.py")) == 2
    assert not list(package.parents[1].rglob("*.nbc"))


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_with_a_full_disk(package):
    assert answer(package, FULL_DISK) == 2
    assert not list(package.rglob("*.nbc"))
