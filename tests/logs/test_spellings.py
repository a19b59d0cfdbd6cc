"""How a column is read is settled once, stored with the policy, and never guessed again."""

import uuid
from datetime import datetime, time, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError
from replay.logs import spellings

pytestmark = pytest.mark.usefixtures("few_trees")

ROWS = 2000
RNG = np.random.default_rng(0)
BEST, SHOWN = RNG.integers(2, size=(2, ROWS))
LOG = pl.DataFrame({"ad": SHOWN, "prob": 0.5, "click": RNG.random(ROWS) < 0.1 + 0.6 * (SHOWN == BEST)})
SECONDS = (RNG.integers(40_000, size=ROWS) + 43_200 * BEST).tolist()
MOMENTS = [datetime(2024, 3, 1 + row % 28) + timedelta(seconds=at) for row, at in enumerate(SECONDS)]
CLOCKS = [each.time() for each in MOMENTS]


def trained(data, learner=None, **roles):
    return replay.train(replay.scan(data, **{"context": "x"} | roles), learner, holdout=0)


def as_csv(tmp_path, frame, name="log.csv"):
    frame.write_csv(tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize(
    ("x", "shown"),
    [
        ([timedelta(seconds=at) for at in SECONDS], "durations or times of day"),
        (CLOCKS, "durations or times of day"),
        ([f"{each:%d/%m/%Y %H:%M:%S}" for each in MOMENTS], "dates or times day first"),
        ([f"${at / 10:.2f}" for at in SECONDS], "money in $"),
        ([f"[0.1, {at / 7}]" for at in SECONDS], "vectors of 2 numbers"),
    ],
    ids=["duration", "time", "day first", "money", "vector"],
)
def test_the_only_useful_column_is_learned_from_and_shown(tmp_path, x, shown):
    frame = LOG.with_columns(x=pl.Series(x))
    data = as_csv(tmp_path, frame) if isinstance(x[0], str) else frame
    run, log = trained(data), replay.scan(data, context="x")
    assert run.policy.predict_proba(data)[np.arange(ROWS), BEST].mean() > 0.9
    assert run.unused == {}
    assert shown in repr(log)
    assert shown in repr(audit := replay.audit(log))
    assert audit.to_dict()["columns"] == {"x": shown}


def test_a_column_that_teaches_nothing_is_named_with_the_reason():
    frame = LOG.with_columns(
        x=BEST,
        order=pl.format("no. {}", pl.int_range(ROWS)),
        site=pl.lit("ours"),
        age=None,
        tags=pl.lit([], pl.List(str)),
    )
    run = trained(frame, context="x,order,site,age,tags")
    reasons = {name: why.split()[-1] if name != "order" else why[:33] for name, why in run.to_dict()["unused"].items()}
    assert reasons == {"order": "its values hardly ever come twice", "site": "row", "age": "empty", "tags": "empty"}
    assert "age, tags: it is always empty" in repr(run)
    assert trained(frame, "exp3").unused == {"x": "exp3 reads no context"}


@pytest.mark.parametrize("offers", ["red hat|blue shoe", ["red hat", "blue shoe"]], ids=["text", "lists"])
def test_a_lone_candidate_with_a_space_stays_whole(tmp_path, offers):
    frame = LOG.with_columns(ad=pl.Series(["red hat", "blue shoe"]).gather(SHOWN), pool=pl.Series([offers] * ROWS))
    policy = replay.load(trained(frame, "exp3", context=(), candidates="pool").policy.save(tmp_path / "p"))
    assert policy.decide({"pool": "red hat"}) == ("red hat", 1)
    assert policy.predict(as_csv(tmp_path, pl.DataFrame({"pool": ["red hat"]}))).row(0) == ("red hat", 1)


def test_another_separator_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(spellings, "HEAD_ROWS", 10)
    frame = pl.DataFrame({"ad": "a", "prob": 1, "click": 0, "pool": ["a"] * 20 + ["a|b"] * 5 + ["a;b"]})
    with pytest.raises(ReplayError, match=r"row 26.*'a;b'.*parted as in the other rows"):
        replay.evaluate(replay.scan(frame, candidates="pool"), "uniform")
    with pytest.raises(ReplayError, match="a,b"):
        trained(frame[:25], "exp3", context=(), candidates="pool").policy.decide({"pool": "a,b"})


def test_the_order_of_day_and_month_is_found_however_late_and_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(spellings, "HEAD_ROWS", 100)
    order = np.argsort(MOMENTS)
    frame = LOG.with_columns(x=pl.Series([f"{each:%d/%m/%Y %H:%M}" for each in MOMENTS]))[order]
    files = [as_csv(tmp_path, part, f"{number}.csv") for number, part in enumerate(frame.iter_slices(300))]
    assert replay.evaluate(replay.scan(files, time="x", until="2024-03-02"), "uniform").rows == 72
    policy, typed = trained(files).policy, frame.with_columns(pl.col("x").str.to_datetime("%d/%m/%Y %H:%M"))
    np.testing.assert_array_equal(policy.predict_proba(files[0]), trained(typed).policy.predict_proba(typed[:300]))
    assert policy.decide({"x": "01/03/2024 20:00"})[0] == 1
    for call in (
        lambda: policy.decide({"x": "03/13/2024 20:00"}),
        lambda: trained(typed).policy.predict(files[0]),
        lambda: trained(files[0]),
    ):
        with pytest.raises(ReplayError, match=r"0[13]/[01]3/2024.*YYYY-MM-DD"):
            call()


@pytest.mark.parametrize(
    ("values", "text", "categorical"),
    [
        (pl.Series([time(3), time(15, 30)]), ["03:00:00", "15:30:00"], ()),
        (pl.Series([False, True]), ["False", "True"], "x"),
        (pl.Series([0.1, 0.7], dtype=pl.Float32), ["0.1", "0.699999988079071"], "x"),
        (pl.Series([timedelta(0, 5), timedelta(2)]), ["0 days 00:00:05", "2 days, 0:00:00"], ()),
        (pl.Series([2**53 + 2, 2**53 + 3]), ["9007199254740994", "9007199254740995"], ()),
    ],
    ids=["time", "truth", "single", "duration", "large ids"],
)
@pytest.mark.parametrize("learner", ["exp4", "s-exp3"])
def test_trained_from_parquet_it_answers_text_and_dicts_alike(tmp_path, values, text, categorical, learner):
    policy = trained(LOG.with_columns(x=values.gather(BEST)), learner, categorical=categorical).policy
    expected = policy.predict_proba(values.to_frame("x"))
    assert expected.diagonal().min() > 0.9
    np.testing.assert_array_equal(policy.predict_proba(as_csv(tmp_path, pl.DataFrame({"x": text}))), expected)
    for best, value in [*enumerate(values.to_list()), *enumerate(text)]:
        assert policy.decide({"x": value}, rng=np.random.default_rng(0)) == (best, pytest.approx(expected[best, best]))


def test_a_vector_may_mix_whole_numbers_and_fractions_and_has_one_length():
    policy = trained(LOG.with_columns(x=pl.Series([[float(best), 0.5] for best in BEST]))).policy
    assert [policy.decide({"x": x})[0] for x in ([1, 0.5], (0, 0.5), np.array([1, 0]), "[1, 0.5]")] == [1, 0, 1, 1]
    for x in [1.0], [1, 0.5, 0], "[1, a]":
        with pytest.raises(ReplayError, match="vectors of 2 numbers"):
            policy.decide({"x": x})


def test_a_later_value_that_does_not_fit_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(spellings, "HEAD_ROWS", 100)
    money = LOG.with_columns(x=pl.Series([f"${at}" for at in SECONDS]).scatter(1500, "€3"))
    with pytest.raises(ReplayError, match=r"row 1501.*'€3'.*money in \$"):
        trained(as_csv(tmp_path, money))


def test_an_outcome_may_be_money(tmp_path):
    path = as_csv(tmp_path, pl.DataFrame({"ad": 1, "prob": 0.5, "reward": ["0"] * 98 + ["$1,234.50", "$0.50"]}))
    assert replay.evaluate(replay.scan(path), "uniform").logged.value == pytest.approx(12.35)


@pytest.mark.parametrize("kind", ["bytes", "objects", "pandas"])
def test_uuids_are_their_text(kind):
    ids = [uuid.UUID(int=7 << 70), uuid.UUID(int=9 << 70)]
    cells = [each.bytes for each in ids] if kind == "bytes" else ids
    columns = {"ad": [cells[each] for each in SHOWN], "x": [cells[each] for each in BEST]}
    columns["request_id"] = [uuid.UUID(int=row).bytes if kind == "bytes" else uuid.UUID(int=row) for row in range(ROWS)]
    frame = (
        LOG.drop("ad").to_pandas().assign(**columns)
        if kind == "pandas"
        else LOG.drop("ad").hstack(pl.DataFrame(columns))
    )
    run = replay.train(replay.scan(frame, context="x"))
    assert run.holdout.policies[0].verdict == "better"
    assert [run.policy.decide({"x": x})[0] for x in (ids[0], str(ids[1]))] == [str(each) for each in ids]


@pytest.mark.parametrize("empty", [pl.Null, pl.String, pl.Float64])
@pytest.mark.parametrize(
    "x", [pl.Series(SECONDS), pl.Series(["a", "b"]).gather(BEST), pl.Series(MOMENTS)], ids=["number", "label", "time"]
)
def test_a_column_may_be_all_null_in_the_first_file(tmp_path, empty, x):
    frame = LOG.with_columns(x=x)
    frame[:100].with_columns(x=pl.lit(None, empty)).write_parquet(first := tmp_path / "1.parquet")
    frame[100:].write_parquet(second := tmp_path / "2.parquet")
    replay.convert([first, second], twin := tmp_path / "twin.parquet")
    whole = frame.with_columns(x=pl.when(pl.int_range(ROWS) >= 100).then("x"))
    assert pl.read_parquet(twin)["x"].equals(whole["x"], check_dtypes=True)
    run = replay.train(replay.scan([first, second], context="x"))
    assert run.holdout.policies[0].value == pytest.approx(
        replay.train(replay.scan(whole, context="x")).holdout.policies[0].value
    )


@pytest.mark.parametrize(
    "plain",
    ["ad,prob,reward,x\n" + "a,0.5,1.125,1.125\n" * 9, '{"ad":"a","prob":0.5,"reward":1.125,"x":1.125}\n' * 9],
    ids=["csv", "json"],
)
def test_each_file_has_its_own_decimal_mark(tmp_path, plain):
    (us := tmp_path / "us").write_text(plain)
    (de := tmp_path / "de").write_text("ad;prob;reward;x\n" + "b;0,5;2,5;2,5\n" * 9)
    replay.convert([us, de], twin := tmp_path / "twin.parquet")
    assert pl.read_parquet(twin)["x"].to_list() == [1.125] * 9 + [2.5] * 9
    assert replay.scan([us, de]).census().mean_reward == (1.125 + 2.5) / 2

    LOG.with_columns(x=BEST * 900 + 1.2).write_csv(de, separator=";", decimal_comma=True)
    assert trained(de).policy.predict(us)["action"].to_list() == [0] * 9


@pytest.mark.parametrize(
    ("fitted", "later"),
    [(["S", "5m", "9m"], ["5m", "9m"]), (["a|b", "b|d", "c"], ["b", "c"]), (["$1", "$1", "$4"], [1, 4])],
)
def test_later_action_features_are_read_as_the_first_were(fitted, later):
    shown = RNG.integers(3, size=ROWS)
    frame = pl.DataFrame({"ad": shown, "prob": 1 / 3, "click": RNG.random(ROWS) < 0.1 + 0.5 * (shown == 2), "x": BEST})
    policy = trained(frame, action_features={"ad": [0, 1, 2], "f": fitted}).policy
    new = {"ad": ["poor", "good"], "f": later}
    assert policy.predict(frame[:1], actions="poor,good", action_features=new)["action"][0] == "good"
    assert policy.predict_proba(frame[:1], actions="poor,good", action_features=new).max() == 1


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["1M", "1m"], ["a|b", "b|a"], [timedelta(1), timedelta(2)]])
def test_categorical_keeps_labels_apart(tmp_path, monkeypatch, labels):
    monkeypatch.setattr(spellings, "HEAD_ROWS", 1)
    frame = LOG.with_columns(x=pl.Series(labels).gather(BEST)).sort(pl.Series(BEST))
    data = as_csv(tmp_path, frame) if isinstance(labels[0], str) else frame
    policy = trained(data, categorical="x").policy
    assert [policy.decide({"x": label})[0] for label in labels] == [0, 1]


def test_text_that_may_be_a_list_refuses_no_later_label():
    policy = trained(LOG.with_columns(x=pl.Series(["Home | Shop", "About"]).gather(BEST))).policy
    assert policy.decide({"x": "About"})[0] == 1
    assert policy.decide({"x": "Hats, bags; more"})[0] in (0, 1)


@cache
def trained_on(kind):
    column = BEST if kind == "numbers" else [[float(best), 0.5] for best in BEST]
    return trained(LOG.with_columns(x=pl.Series(column))).policy


@pytest.mark.parametrize("x", ["5%", "N", [[1.0], [2.0]], np.ones((1, 2))], ids=str)
def test_what_is_no_number_or_vector_is_refused_by_name(x):
    policy = trained_on("numbers" if isinstance(x, str) else "vectors")
    with pytest.raises(ReplayError, match=r"x is .* but must be"):
        policy.decide({"x": x})


def test_ids_with_spaces_and_brackets_are_not_split(monkeypatch):
    monkeypatch.setattr(spellings, "HEAD_ROWS", 10)
    frame = pl.DataFrame({"ad": "[EU] hat", "prob": 1, "click": 0, "pool": ["[EU] hat"] * 20 + ["[EU] hat|bag [new]"]})
    assert replay.scan(frame, candidates="pool").actions().to_list() == ["[EU] hat", "bag [new]"]
