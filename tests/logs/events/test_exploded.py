"""Tables in which a row is a page, with lists."""

import json
import pickle

import numpy as np
import polars as pl
import pytest

import replay
from replay.errors import ReplayError
from replay.logs.formats import columnar, columns, streams
from replay.logs.formats.source import ROW
from tests.logs.formats.writers import saved, slot_rows

PAGES = {
    "items": [[7, 8, 9], [8], [9, 7]],
    "propensities": [[0.5, 0.25, 1.0], [0.5], [0.125, 0.5]],
    "clicks": [[0, 1, 0], [1], [0, 0]],
    "device": ["phone", "desk", "tv"],
}
ROWS = [
    *(("7", 0.5, 0, "1"), ("8", 0.25, 1, "2"), ("9", 1, 0, "3")),
    *(("8", 0.5, 1, "1"), ("9", 0.125, 0, "1"), ("7", 0.5, 0, "2")),
]
EVEN = {"items": [[7, 8], [8, 7]], "propensities": [[0.5, 0.5]] * 2, "clicks": [[0, 1], [0, 0]]}


def as_text(table, spell):
    lists = [name for name, dtype in table.schema.items() if dtype == pl.List]
    return table.with_columns(pl.Series(name, map(spell, table[name].to_list()), pl.String) for name in lists)


def parted(mark):
    return lambda table, path: as_text(table, lambda cell: mark.join(map(str, cell))).write_csv(path)


WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "brackets": lambda table, path: as_text(table, json.dumps).write_csv(path),
    "bars": parted("|"),
    "commas": parted(","),
    "spaces": parted(" "),
}


def written(folder, table, form):
    WRITERS[form](pl.DataFrame(table), folder / form)
    return folder / form


def column(log, name):
    return [cell for frame in log.sources[0].frames([name]) for cell in frame[name].to_list()]


@pytest.mark.parametrize("form", WRITERS)
def test_pages_are_found_unasked_and_their_twin_needs_no_flags(tmp_path, form):
    log = replay.scan(written(tmp_path, PAGES, form), context="device")
    roles = log.roles
    assert (roles.slot, roles.paged, roles.slot_propensity, roles.page_outcome) == ("slot", True, "marginal", None)
    assert slot_rows(log) == ROWS
    assert column(log, "device") == ["phone"] * 3 + ["desk"] + ["tv"] * 2
    replay.convert(log, tmp_path / "twin.parquet")
    twin = replay.scan(tmp_path / "twin.parquet")
    assert (twin.roles, slot_rows(twin, "device")) == (roles, slot_rows(log, "device"))


def test_frames_arrays_and_files_of_several_kinds(tmp_path):
    arrays = pl.DataFrame(EVEN).select(pl.all().list.to_array(2))
    assert slot_rows(replay.scan(arrays)) == slot_rows(replay.scan(pl.LazyFrame(EVEN)))
    files = [written(tmp_path, PAGES, form) for form in ("parquet", "bars", "brackets")]
    assert slot_rows(replay.scan(files)) == slot_rows(replay.scan(files[::-1])) == ROWS * 3


@pytest.mark.parametrize("form", ["parquet", "brackets"])
def test_a_single_propensity_or_outcome_is_the_pages(tmp_path, form):
    path = written(tmp_path, {"items": PAGES["items"], "prob": [0.5, 0.25, 0.125], "reward": [1, 0, 2]}, form)
    log = replay.scan(path)
    assert (log.roles.slot_propensity, log.roles.page_outcome) == ("page", "reward")
    assert [row[1:3] for row in slot_rows(log)] == [(0.5, 1)] * 3 + [(0.25, 0)] + [(0.125, 2)] * 2
    doubled = replay.scan(path, reward="2 * reward").roles
    assert doubled.page_outcome == doubled.outcome
    replay.convert(log, tmp_path / "twin.parquet")
    assert replay.scan(tmp_path / "twin.parquet").roles == log.roles
    with pytest.raises(ReplayError, match=r"one propensity for each page.*Leave out --slot-propensity conditional"):
        replay.scan(path, slot_propensity="conditional")
    assert replay.scan(PAGES, slot_propensity="conditional").roles.slot_propensity == "conditional"


@pytest.mark.parametrize(
    "text",
    [
        "action,prob,click\na|b,0.5,1\nb|c,0.5,0\n",
        "action;prob;click\nParis, France;0,5;1,0\nRome, Italy;0,25;0,0\n",
        "action,prob,click\nred hat,0.5,1\n[none],0.5,0\n",
        "action,actions,prob,click\na,a|b,0.5,1\nb,a|b,0.5,0\n",
    ],
)
def test_text_that_may_be_one_id_is_one(tmp_path, text):
    log = replay.scan(saved(tmp_path, text))
    assert (log.roles.slot, log.tally().rows) == (None, 2)


def test_the_user_can_say_which_text_is_lists(tmp_path):
    assert replay.scan(saved(tmp_path, "ad,prob,click\na|b,0.5,1\n"), slot_propensity="page").tally().rows == 2
    assert replay.scan(saved(tmp_path, 'ad,prob,click\n"[300, 250]",0.5,1\n'), slot="none").tally().rows == 1


def test_two_usual_names_are_asked_about():
    with pytest.raises(ReplayError, match="'clicks' and 'cost' could each be the outcome"):
        replay.scan(PAGES | {"cost": [1, 2, 3]})
    with pytest.raises(ReplayError, match="could each be the action"):
        replay.scan(PAGES | {"actions": PAGES["items"]})
    assert slot_rows(replay.scan(PAGES | {"actions": [[7, 8, 9]] * 3}, candidates="actions")) == ROWS


@pytest.mark.parametrize("form", ["parquet", "bars"])
def test_labelled_slots_are_put_in_order(tmp_path, form):
    log = replay.scan(written(tmp_path, PAGES | {"place": [[10, 0, 2], [0], [2, 0]]}, form), slot="place")
    assert (log.roles.slot, log.roles.paged, "slot" in log.columns) == ("place", True, False)
    assert [(row[0], row[3]) for row in slot_rows(log)] == [
        *(("8", "0"), ("9", "2"), ("7", "10"), ("8", "0"), ("7", "0"), ("9", "2"))
    ]
    assert list(map(int, column(log, "clicks"))) == [1, 0, 0, 1, 0, 0]


def test_labels_that_cannot_tell_pages_apart():
    for labels in [[1, 2, 3], [4], [1, 2]], [["top", "side", "low"], ["top"], ["top", "low"]]:
        log = replay.scan(PAGES | {"place": labels}, slot="place")
        assert not log.roles.paged
        assert column(log, "place") == [label for page in labels for label in page]
    late = {name: cells[:1] * 1000 + cells[1:] for name, cells in EVEN.items()}
    for last, cause in ([2, 3], "lacks 1, the top slot"), ([1, 1], "does not give each slot a number of its own"):
        with pytest.raises(ReplayError, match=f"row 1001: place {cause}"):
            replay.scan(late | {"place": [[1, 2]] * 1000 + [last]}, slot="place").tally()
    with pytest.raises(ReplayError, match="--slot device holds none"):
        replay.scan(PAGES, slot="device")


def test_a_column_called_slot_is_kept():
    log = replay.scan(PAGES | {"Slot": ["home", "cart", "home"]}, context="slot")
    assert (log.roles.slot, log.roles.context) == ("slot_number", ("Slot", "slot_number"))
    assert slot_rows(log) == ROWS
    assert column(log, "Slot") == ["home"] * 3 + ["cart"] + ["home"] * 2


@pytest.mark.parametrize("form", ["parquet", "jsonl", "brackets"])
def test_lengths_tell_the_slots_lists_from_the_pages(tmp_path, form):
    lists = {
        "new": PAGES["propensities"],
        "pools": [[[7, 8], [8, 9], [9]], [[8, 7]], [[9, 8], [7]]],
        "pool": [[7, 8, 9], [7, 8], [7, 8, 9]],
        "beside": [[0.5, 1.5, 2.5], [0.5, 1.5], [0.5, 1.5, 2.5]],
        "taste": [[0.5, 0.5, 0.5]] * 3,
    }
    path = written(tmp_path, PAGES | lists, form)
    flat, nested = (replay.scan(path, candidates=name) for name in ("pool", "pools"))
    assert set(flat.sources[0].lists) == {"items", "propensities", "clicks", "new", "pools"}
    assert slot_rows(flat) == slot_rows(nested) == ROWS
    assert np.concatenate(list(nested.map(lambda batch: batch.frame["candidates"].list.len()))).tolist() == [
        *(2, 2, 1, 2, 2, 1)
    ]


def test_where_lengths_cannot_tell_roles_and_names_do():
    names = ["new", "new_probs", "slot_width", "taste", "scores", "user_embedding", "worth"]
    table = EVEN | dict.fromkeys(names, [[0.5, 0.25]] * 2) | {"pool": [[7, 8]] * 2, "request_id": ["a|1", "a|2"]}
    table |= {"about": [[{"size": 1}, {"size": 2}]] * 2}
    options = {"candidates": "pool", "candidate_features": "about", "context": "taste,slot_width"}
    assert set(replay.scan(table, **options).sources[0].lists) == {*EVEN, "new", "new_probs", "slot_width", "worth"}
    with pytest.raises(ReplayError, match="Rename it slot_worth or candidate_worth"):
        replay.scan(table, reward="clicks * worth", **options)


@pytest.mark.parametrize("form", ["parquet", "jsonl", "bars"])
def test_uneven_and_empty_pages(tmp_path, form):
    odd = {"items": [[7, 8], []], "propensities": [[0.5], []], "clicks": [[0, 0], []], "device": ["a", "b"]}
    path = written(tmp_path, {name: [cells[0], *odd[name], *cells[1:]] for name, cells in PAGES.items()}, form)
    with pytest.raises(ReplayError, match=r"(row|line) 2.*propensities does not have one entry for each in items"):
        replay.scan(path).tally()
    log = replay.scan(path, skip_invalid=True)
    assert slot_rows(log) == ROWS
    assert (log.tally().skipped.total(), log.tally().ignored) == (2, {"page with no slots": 1})


def test_missing_lists():
    log = replay.scan(PAGES | {"clicks": [[0, 1, 0], [1], None]}, missing_outcome=0)
    assert slot_rows(log) == ROWS
    with pytest.raises(ReplayError, match="row 2: items holds no list"):
        replay.scan(PAGES | {"items": [[7, 8, 9], None, [9, 7]]}).tally()


def test_what_the_head_settled_holds_for_later_rows():
    table = {name: cells * 500 + cells[:1] for name, cells in EVEN.items()}
    log = replay.scan(table | {"new": [[0.5, 0.5]] * 1000 + [[0.5]]})
    assert log.tally().rows == 2002
    with pytest.raises(ReplayError, match=r"row 1001: new does not have one entry.*page_new"):
        column(log, "new")


@pytest.mark.parametrize("form", ["parquet", "brackets"])
def test_parts_and_frames_hold_whole_pages(tmp_path, monkeypatch, form):
    lengths = np.random.default_rng(0).integers(1, 5, 60).tolist()
    table = {"items": [[*range(n)] for n in lengths], "probs": [[0.5] * n for n in lengths], "click": 1}
    monkeypatch.setattr(columnar, "PART_ROWS", 25)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    monkeypatch.setattr(columns, "_FRAME_CELLS", 40)
    source = pickle.loads(pickle.dumps(replay.scan(written(tmp_path, table, form)).sources[0]))
    frames = [(part, frame) for part in source.split() for frame in part.frames(["slot", "click"])]
    assert all(frame["slot"][0] == 1 and frame.height < 25 for _, frame in frames)
    assert pl.concat(frame["slot"] for _, frame in frames).to_list() == [n + 1 for page in table["items"] for n in page]
    assert "row 60" in frames[-1][0].locate(frames[-1][1][ROW][-1])
    assert sum(frame.height for frame in source.head(5).frames(["slot"])) >= sum(lengths[:5])


@pytest.mark.parametrize("key", [{"slot": [2, 1]}, {"item_id": [8, 8]}], ids=["by slot", "by action"])
def test_outcomes_are_joined_to_slots(key):
    shown = {name: cells for name, cells in PAGES.items() if name != "clicks"} | {"request_id": [1, 2, 3]}
    assert slot_rows(replay.scan(shown, outcomes=pl.DataFrame({"request_id": [1, 2]} | key))) == ROWS


def test_count_is_refused():
    with pytest.raises(ReplayError, match="--count would separate the slots"):
        replay.scan(PAGES | {"n": [1, 2, 3]}, count="n")
