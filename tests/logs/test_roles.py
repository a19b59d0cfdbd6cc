"""Ids, clusters, weights and empty outcomes: what is found unasked, what is asked, and what errors advise."""

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import flaws

FOUR = pl.DataFrame({"ad": list("abab"), "prob": 0.5, "click": [1, 0, 0, 0]})


def roles(*names, **options):
    return replay.scan(FOUR.with_columns(**dict.fromkeys(names, pl.int_range(1, 5))), **options).roles


def test_the_finest_id_and_the_widest_cluster_are_found():
    found = roles("Session ID", "requestId", "impression_id", "UserID")
    assert (found.id, found.cluster) == ("impression_id", "UserID")
    assert roles("user_id", "request_id", id="none", cluster="none") == roles()
    assert roles("user_id", "shop", cluster="SHOP").cluster == "shop"


def test_a_column_that_one_file_lacks_is_not_found_unasked():
    assert replay.scan([FOUR.with_columns(user_id=1), FOUR]).roles.cluster is None


@pytest.mark.parametrize("role", ["id", "cluster"])
def test_rows_cannot_be_grouped_by_what_came_after(role):
    with pytest.raises(replay.ReplayError, match="biases"):
        roles(**{role: "click"})


def test_unknown_users_are_no_cluster():
    case = flaws.sound(np.random.default_rng(0), kind="users", power=6)
    anonymous = pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.lit("unknown"))
    user = anonymous.when(pl.int_range(pl.len()) % 3 == 1).then(None).otherwise(pl.col("user_id").cast(str))
    result = replay.evaluate(replay.scan(case.frame.with_columns(user_id=user)), case.policy)
    assert (result.policies[0].verdict, result.to_dict()["cluster"]) == ("better", "user_id")


def test_ids_may_be_bytes():
    ids = pl.Series([b"\xff\x01", b"\xfe\x02", b"\xff\x01", None])
    assert replay.evaluate(replay.scan(FOUR.with_columns(event_id=ids, user_id=ids), dedupe=True), "uniform").rows == 3


def test_an_unnamed_weight_is_a_question(cli):
    FOUR.with_columns(Weight=pl.Series([1, 10, 10, 10])).write_csv("log.csv")
    job = "evaluate", "log.csv", "--policy", "uniform"
    assert "--weight Weight" in cli(*job, status=2)
    assert cli(*job, "--weight", "weight", "--json")["logged"]["value"] == pytest.approx(1 / 31)
    for answer in ["--weight", "none"], ["--context", "Weight"]:
        assert cli(*job, *answer, "--json")["logged"]["value"] == 0.25


def test_convert_keeps_the_answers(cli):
    FOUR.with_columns(weight=2, user_id=1, event_id=pl.int_range(4)).write_csv("log.csv")
    cli("convert", "log.csv", "--weight", "none", "--cluster", "none", "-o", "log.parquet")
    kept = replay.scan("log.parquet").roles
    assert (kept.weight, kept.cluster, kept.id) == (None, None, "event_id")


@pytest.mark.parametrize("empty", ["", "NA", "null", " ", r"\N"])
@pytest.mark.parametrize("role", ["reward", "loss"])
def test_missing_outcome(cli, tmp_path, empty, role):
    (tmp_path / "log.csv").write_text(f"ad,prob,spend\na,.5,8\nb,.5,{empty}\na,.5,{empty}\nb,.5,2\n")
    job = "evaluate", "log.csv", "--policy", "always:a", f"--{role}", "spend"
    message = cli(*job, status=2)
    assert "--missing-outcome 0" in message
    assert "--skip-invalid" not in message
    assert cli(*job, "--missing-outcome", 1, "--json")["policies"][0]["value"] == 4.5


def test_an_outcome_that_is_garbled_is_not_missing():
    with pytest.raises(replay.ReplayError, match="'oops'"):
        replay.evaluate(
            replay.scan(FOUR.with_columns(click=pl.Series(["1", None, "oops", "0"])), missing_outcome=0), "uniform"
        )


def test_with_the_advice_followed_the_better_ad_is_better():
    case = flaws.buyers_only(np.random.default_rng(0))
    assert case.scanned(missing_outcome=0).judged().verdict == "better"


@pytest.mark.parametrize(
    ("change", "options"),
    [({"prob": [0.5, 0, 0.5, 0.5]}, {}), ({"ad": ["a", None, "a", "b"]}, {}), ({}, {"actions": "a,c"})],
)
def test_no_error_advises_dropping_rows_for_what_came_after_the_action(change, options):
    frame = FOUR.with_columns(pl.Series(name, values, strict=False) for name, values in change.items())
    with pytest.raises(replay.ReplayError, match="row 2") as refusal:
        replay.evaluate(replay.scan(frame, **options), "uniform")
    assert "--skip-invalid" not in str(refusal.value)


def test_a_few_skipped_rows_cost_no_verdict():
    case = flaws.sound(np.random.default_rng(0), power=6)
    frame = case.frame.with_columns(case.frame["click"].scatter(list(range(0, 30_000, 1000)), None))
    policy = replay.evaluate(replay.scan(frame, skip_invalid=True), case.policy).policies[0]
    assert policy.verdict == "better"
    assert policy.allowances[0].startswith("30 of the rows (0.1%) were skipped")


@pytest.mark.parametrize("make", [flaws.buyers_only, flaws.filtered])
def test_convert_does_not_launder_rows_that_were_left_out(make, tmp_path):
    case = make(np.random.default_rng(0))
    replay.convert(case.log, tmp_path / "log.parquet")
    before, after = case.judged(), replay.evaluate(replay.scan(tmp_path / "log.parquet"), case.policy).policies[0]
    assert after.verdict == before.verdict == "not enough data"
    assert vars(after.lift) == pytest.approx(vars(before.lift))


def test_an_outcome_outside_the_declared_range_is_refused():
    with pytest.raises(replay.ReplayError, match="outside --outcome-range"):
        replay.evaluate(replay.scan(FOUR.with_columns(pl.col("click") * 5)), "uniform", outcome_range=(0, 1))
