"""Open Bandit, Criteo and Yahoo."""

import json
from pathlib import Path

import numpy as np
import pytest

import replay
from replay.errors import ReplayError
from replay.logs.formats.source import IGNORED, ROW
from tests.logs.formats.writers import make_events, named, read, saved, uniform_ips, write_log

OPEN_BANDIT = Path(__file__).parents[4] / "shared/data/obd"


def test_open_bandit_needs_no_flags_and_finds_its_items(tmp_path):
    header = ",timestamp,item_id,position,click,propensity_score,user_feature_0," + ",".join(
        f"user-item_affinity_{item}" for item in range(3)
    )
    rows = [f"{row},2019-11-25 08:00:0{row}+00:00,{row},{row + 1},1,0.25,9f3a,0.0,0.0,1.0" for row in range(2)]
    saved(tmp_path, "\n".join([header, *rows]), "men.csv")
    saved(tmp_path, ",item_id,item_feature_0\n0,0,0.5\n1,1,1.5\n2,2,2.5\n", "item_context.csv")
    twin = tmp_path.with_suffix(".parquet")
    replay.convert(tmp_path, twin)
    for data in (tmp_path, twin):
        log = replay.scan(data)
        assert log.actions().to_list() == ["0", "1", "2"]
        assert log.roles.context == ("position", "user_feature_0", *(f"user-item_affinity_{item}" for item in range(3)))
        assert log.action_features.to_dict(as_series=False) == {
            "item_id": ["0", "1", "2"],
            "item_feature_0": [0.5, 1.5, 2.5],
        }
        assert uniform_ips(data)[0] == pytest.approx(1 / 3 / 0.25)


@pytest.mark.skipif(not OPEN_BANDIT.is_dir(), reason="the Open Bandit sample is not here")
def test_the_open_bandit_sample():
    for name, expected in json.loads((OPEN_BANDIT / "expected.json").read_text())["files"].items():
        assert uniform_ips(OPEN_BANDIT / name) == (pytest.approx(expected["uniform"]["ips"]), expected["rows"], 0)


@pytest.mark.parametrize("format", ["criteo", "criteo_challenge"])
def test_neither_place_nor_id_gives_criteos_shown_product_away(tmp_path, format):
    events = make_events(2000)
    frame = read(write_log(tmp_path, format, events))
    first = (frame["candidates"].list.first() == frame["action"]).sum()
    chances = np.array([1 / len(event.ads) for event in events])
    assert abs(first - chances.sum()) < 4 * np.sqrt((chances * (1 - chances)).sum())
    assert frame["candidates"].explode().n_unique() == 6
    for event, (action, ids, features) in zip(
        events, frame.select("action", "candidates", "candidate_features").rows(), strict=True
    ):
        name = f"11={event.shown}" if format == "criteo" else f"1{event.shown}"
        assert named(features[ids.index(action)]) == {name: 1}


def test_of_two_like_products_either_may_be_the_shown_one(tmp_path):
    text = "".join(f"{n} |l 0.999 |p 20.0|f 0:1 1:1 5:1\n{n} |f 0:1 1:1 5:1\n" for n in range(400))
    assert abs(read(saved(tmp_path, text))["action"].str.ends_with("#2").sum() - 200) < 4 * 10


def test_the_test_bed(tmp_path):
    one = "example 41: 9c1e 0 0.2 1 2 1:300 2:250 3:4\n0 exid:41 11:7 12:2 12:2\n0 exid:41 11:9\n"
    (single,) = read(saved(tmp_path, one)).to_dicts()
    assert (single["propensity"], single["weight"], single["action"]) == (0.2, 10, "11:7 12:2 12:2")
    assert named(single["features"]) == {"1": 300, "2": 250, "3=4": 1}
    assert {"11=7": 1, "12=2": 2} in map(named, single["candidate_features"])
    assert replay.scan(saved(tmp_path, one)).roles.slot is None
    with pytest.raises(ReplayError, match="line 4: the candidate lines are not as many"):
        uniform_ips(saved(tmp_path, one + one.rsplit("0 exid", 1)[0]))


def banner(number, clicks, products=4):
    header = f"example {number}: 9c1e {max(clicks)} 0.05 {len(clicks)} {products} 1:300 2:250\n"
    return header + "".join(f"{[*clicks, *[0] * products][at]} exid:{number} 11:{at}\n" for at in range(products))


def test_a_banner_is_a_row_for_each_slot(tmp_path):
    frame = read(saved(tmp_path, banner(1, [0]) + banner(2, [0, 1, 0]) + banner(3, [0, 0])))
    assert frame.select(ROW, "slot", "action", "click", "product_click", "weight").rows() == [
        (1, 1, "11:0", 0, 0, 10),
        *((6, 1, "11:0", 1, 0, 1), (6, 2, "11:1", 1, 1, 1), (6, 3, "11:2", 1, 0, 1)),
        *((11, 1, "11:0", 0, 0, 10), (11, 2, "11:1", 0, 0, 10)),
    ]
    assert set(frame["propensity"]) == {0.05}
    assert frame.select(ROW, "candidates").n_unique() == 3
    for ids, features in frame.select("candidates", "candidate_features").rows():
        assert [named(each) for each in features] == [{id.replace(":", "="): 1} for id in ids]


def test_no_place_gives_a_banners_products_away(tmp_path):
    frame = read(saved(tmp_path, "".join(banner(number, [0, 0]) for number in range(1200))))
    places = np.reshape([ids.index(action) for action, ids in frame.select("action", "candidates").rows()], (-1, 2))
    counts = np.unique(places, axis=0, return_counts=True)[1]
    assert len(counts) == 12
    assert abs(counts - 100).max() < 4 * 10


def test_banners_that_cannot_be_read_as_they_stand(tmp_path):
    files = [saved(tmp_path, banner(1, [1]), "1"), saved(tmp_path, banner(2, [0, 1]), "2")]
    with pytest.raises(ReplayError, match=r"2, line 1: .*--format criteo_pages"):
        replay.scan(files).tally()
    assert replay.scan(files, format="criteo_pages").tally().rows == replay.scan(files[::-1]).tally().rows == 3
    with pytest.raises(ReplayError, match="line 6: the header gives more slots than candidates"):
        replay.scan(saved(tmp_path, banner(1, [0, 1]) + banner(2, [0, 0, 0], products=2))).tally()
    for flag in {"slot": "none"}, {"slot_propensity": "marginal"}:
        with pytest.raises(ReplayError, match="one propensity for each page"):
            replay.scan(files[1], **flag)


def test_the_challenge_applies_its_factor_of_ten_once(tmp_path):
    text = "501 |l 0.999 |p 25.0|f 0:300 1:250 2:1\n501 |f 0:300 1:250 14:2\n502 |l 0.001 |p 4.0 |f 0:30 1:25 2:1\n"
    frame = read(saved(tmp_path, text))
    assert frame.select("click", "propensity", "weight", "action").rows() == [(0, 0.4, 10, "2:1"), (1, 0.25, 1, "2:1")]
    assert named(frame["features"][0]) == {"0": 300, "1": 250}


def test_yahoo_r6b(tmp_path):
    text = "1317600000 id-102 1 |user 1 12 |id-101 |id-102 |id-103 |id-104\n1317600001 id-9 0 |user 1 |id-101 |id-102\n"
    visit, stray = read(saved(tmp_path, text)).to_dicts()
    assert (visit["action"], visit["propensity"], named(visit["features"])) == ("id-102", 0.25, {"1": 1, "12": 1})
    assert "candidate_features" not in visit
    assert stray[IGNORED] == "shown article outside the pool"


def test_a_malformed_r6a_article_stays_in_the_pool(tmp_path):
    (visit,) = read(saved(tmp_path, "1241200000 102 0 |user 2:0.5 1:1.0 |101 7:1.0 |102 2:0.25 1:1.0\n")).to_dicts()
    assert (visit["candidates"], visit["propensity"]) == (["101", "102"], 0.5)
    assert named(visit["candidate_features"][1]) == {"2": 0.25, "1": 1}
