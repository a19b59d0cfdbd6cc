import json
from datetime import timedelta

import polars as pl
import pytest
from click.testing import CliRunner

import replay
from replay.errors import ReplayError
from replay.logs.formats import streams
from replay_cli.main import main
from tests.logs.formats.writers import saved, uniform_ips

LOG = "zip,n,note,shown,p,spent\n" + "1,1,1,a,0.5,2\n" * 50 + "2,0.5,007,b,0.5,0\n3,1,1,b,0,1\n"
FLAGS = {"action": "shown", "propensity": "p", "loss": "spent", "actions": "a,b,c", "skip_invalid": True}


def test_roles_types_and_late_changes_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    path, twin = saved(tmp_path, LOG), tmp_path / "twin.parquet"
    tally = replay.convert(path, twin, context="zip", categorical="zip", **FLAGS)
    assert (tally.rows, tally.skipped.total()) == (51, 1)
    assert pl.read_parquet(twin).row(-1, named=True) == {
        "zip": "2",
        "n": 0.5,
        "note": "007",
        "shown": "b",
        "p": 0.5,
        "spent": 0,
    }
    assert uniform_ips(twin)[0] == pytest.approx(uniform_ips(path, **FLAGS)[0]) == pytest.approx(50 * 2 / 3 / 0.5 / 51)


def test_a_failure_leaves_the_old_file_and_an_input_is_never_overwritten(tmp_path):
    old = saved(tmp_path, "old", "old.parquet")
    with pytest.raises(ReplayError, match="row 52"):
        replay.convert(saved(tmp_path, LOG), old, **FLAGS | {"skip_invalid": False})
    assert old.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "old.parquet"]
    replay.convert(tmp_path / "log", old, **FLAGS)
    with pytest.raises(ReplayError, match="would overwrite"):
        replay.convert(old, old)


@pytest.mark.parametrize("options", ["[1", '{"action_features": "other.csv"}', '{"context": [1]}'])
def test_stored_options_are_checked(tmp_path, options):
    pl.DataFrame({"action": [1]}).write_parquet(tmp_path / "log", metadata={"replay.options": options})
    with pytest.raises(ReplayError, match="damaged"):
        replay.scan(tmp_path / "log")


def test_the_command(tmp_path):
    path, twin = saved(tmp_path, "1:1:0.5 | a\n| b\n2:0:0.5 | c\n"), tmp_path / "twin.parquet"
    done = CliRunner().invoke(main, ["convert", str(path), "--actions", "4", "-o", str(twin)])
    assert (done.exit_code, done.stdout) == (0, "")
    assert "2 rows" in done.stderr and "unlabelled" in done.stderr
    assert uniform_ips(twin)[0] == 0.25
    assert CliRunner().invoke(main, ["convert", str(path), "-o", str(tmp_path / "twin.csv")]).exit_code == 2


@pytest.mark.parametrize("context", [(), "x"])
@pytest.mark.parametrize(
    "cell", ["-8123456789012345677", "+4915112345678", "12E5", "02134", "1.10", "0.12345678901234567891"]
)
def test_a_cell_stays_as_it_was_however_late_it_comes(tmp_path, cell, context):
    cells = [f"{row % 7}.5" for row in range(50_100)] + [cell]
    pl.DataFrame({"ad": "a", "prob": 1, "click": 0, "x": cells}).write_csv(path := tmp_path / "log.csv")
    replay.convert(path, twin := tmp_path / "twin.parquet", context=context)
    assert pl.read_parquet(twin)["x"].to_list() == cells
    assert replay.scan(twin).spellings(["x"]) == replay.scan(path).spellings(["x"])


def test_typed_cells_stay_too_and_plain_numbers_become_numbers(tmp_path):
    frame = pl.DataFrame({"ad": ["a"], "prob": 1.0, "click": 0.0, "wait": timedelta(1), "seen": [[1, 2]], "code": "7"})
    replay.convert(frame, twin := tmp_path / "twin.parquet")
    assert pl.read_parquet(twin).equals(frame)
    replay.convert(
        saved(tmp_path, "ad,prob,click,n,price,yes\na,1,0,3,1.50,True\na,1,0,NA,2.25,False\n"), twin, context="price"
    )
    assert pl.read_parquet(twin)[:, 3:].rows() == [(3, 1.5, True), (None, 2.25, False)]


def test_json_keeps_its_types_and_versions_their_zeros(tmp_path):
    row = {"zip": "10001", "big": 2**60 + 1, "seen": [1, 2], "yes": True, "x": 0.5}
    replay.convert(
        saved(tmp_path, json.dumps({"ad": "a", "prob": 1, "click": 0} | row)), twin := tmp_path / "twin.parquet"
    )
    assert pl.read_parquet(twin)[:, 3:].to_dicts() == [row]
    replay.convert(saved(tmp_path, "ad,prob,click,version\na,1,0,1.10\na,1,0,1.11\n"), twin)
    assert pl.read_parquet(twin)["version"].to_list() == ["1.10", "1.11"]


def test_the_order_of_dates_outlives_the_rows_that_showed_it(tmp_path):
    path = saved(tmp_path, "ad,prob,click,at\na,1,0,01/02/2024\na,1,0,13/02/2024\n")
    replay.convert(path, twin := tmp_path / "twin.parquet", time="at", until="2024-02-10")
    assert replay.scan(twin, since="2024-02-01").census().rows == 1
