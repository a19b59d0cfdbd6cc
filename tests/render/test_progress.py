import importlib

from replay.render import progress


def test_a_script_that_imported_the_kernels_library_gets_no_bar_in_its_output(monkeypatch, capsys):
    importlib.import_module("ipykernel.kernelapp")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", -1)
    assert list(progress.tracked(iter([1, 2]), int, "log.csv", 3)) == [1, 2]
    assert capsys.readouterr().out == ""
