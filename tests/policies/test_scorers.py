"""Scorers and their rules, on an auction whose truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import replay
from replay import Explore, ReplayError, Scorer, Softmax
from tests.policies.auction import ADS, OFFERED, auction, click_rates, pairs_of

PAST = auction(8000, 0).join(ADS, on="ad", maintain_order="left")
ROLES = {"context": "device,income", "candidates": "offers", "action_features": ADS}


def pipeline(last):
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["device"]), remainder="passthrough")
    return make_pipeline(encoder, last)


def on_past(model, target="click", columns=("device", "income", "price")):
    return model.fit(PAST.select(columns), PAST[target] if isinstance(target, str) else target)


PCTR = on_past(pipeline(HistGradientBoostingClassifier(max_iter=30, max_depth=4)))


def pctr_of(rows):
    return PCTR.predict_proba(pairs_of(rows))[:, 1].reshape(-1, OFFERED)


def best(scores):
    top = scores == scores.max(axis=1, keepdims=True)
    return top / top.sum(axis=1, keepdims=True)


RULES = {
    "top score": (PCTR, lambda pctr, bid: best(pctr)),
    "times bid": (Scorer(PCTR, times="bid"), lambda pctr, bid: best(pctr * bid)),
    "softmax": (Softmax(PCTR, 0.05), lambda pctr, bid: softmax(pctr / 0.05, axis=1)),
    "ε-greedy": (Explore(PCTR, 0.2), lambda pctr, bid: 0.8 * best(pctr) + 0.05),
    "all at once": (
        Explore(Softmax(Scorer(PCTR, times="bid"), 0.1), 0.2),
        lambda pctr, bid: 0.8 * softmax(pctr * bid / 0.1, axis=1) + 0.05,
    ),
    "function": (lambda pairs: PCTR.predict_proba(pairs)[:, 1], lambda pctr, bid: best(pctr)),
    "bare expression": (pl.col("price") * pl.col("bid") * 0 + pl.col("bid"), lambda pctr, bid: best(bid)),
    "expression": (Scorer(pl.col("bid") ** 2), lambda pctr, bid: best(bid)),
    "list": ("scores:pctr", lambda pctr, bid: best(pctr)),
    "list times bid": (Scorer("scores:pctr", times="bid"), lambda pctr, bid: best(pctr * bid)),
    "SPECs": ("epsilon:0.2:softmax:0.05:scores:pctr", lambda pctr, bid: 0.8 * softmax(pctr / 0.05, axis=1) + 0.05),
}


def chances(rule, rows):
    return RULES[rule][1](rows["pctr"].list.to_array(OFFERED).to_numpy(), rows["bid"].list.to_array(OFFERED).to_numpy())


def scored(rows):
    return rows.with_columns(pctr=pl.Series(pctr_of(rows).tolist()))


@pytest.fixture(scope="module")
def rows():
    return scored(auction(20_000, 1))


@pytest.fixture(scope="module")
def result(rows):
    policies = {name: policy for name, (policy, _) in RULES.items()}
    return replay.evaluate(replay.scan(rows, reward="revenue", **ROLES), policies, confidence=0.999)


def ips(probabilities, rows, outcome="revenue"):
    shown = (np.array(rows["offers"].to_list()) == rows["ad"].to_numpy()[:, None]).argmax(axis=1)
    return (probabilities[np.arange(len(rows)), shown] * (rows[outcome] / rows["propensity"]).to_numpy()).mean()


@pytest.mark.parametrize("rule", RULES)
def test_its_estimate_is_the_one_by_hand_and_its_interval_holds_the_truth(rule, rows, result):
    assert result[rule].estimates["ips"] == pytest.approx(ips(chances(rule, rows), rows))
    pairs = pairs_of(rows)
    worth = (click_rates(pairs) * pairs["bid"].to_numpy()).reshape(-1, OFFERED)
    assert result[rule].low < (chances(rule, rows) * worth).sum(axis=1).mean() < result[rule].high


def test_the_output_says_how_each_model_was_read(result):
    reading = result.to_dict()["readings"]["times bid"]
    assert reading == (
        "a scorer, whose highest score wins: the predicted probability of Pipeline for each (context, action) pair,"
        " from device, income, price, times bid"
    )
    assert reading in " ".join(str(result).split())


def test_lists_in_a_text_file_and_a_model_in_a_python_file(cli, rows, tmp_path):
    lists = pl.col("offers", "bid", "pctr").cast(pl.List(pl.String)).list.join("|")
    rows[:2000].with_columns(lists).write_csv("log.csv")
    ADS.write_csv("ads.csv")
    (tmp_path / "mine.py").write_text("import replay\nrule = replay.Scorer(lambda pairs: pairs['price'], times='bid')")
    flags = ["log.csv", "--candidates", "offers", "--action-features", "ads.csv", "--reward", "revenue", "--json"]
    specs = ["--policy", RULES["SPECs"][0], "--policy", "mine=mine.py:rule", "--baseline-policy", "mine"]
    found = [each["estimates"]["ips"] for each in cli("evaluate", *flags, *specs)["policies"]]
    mine = best(pairs_of(rows[:2000]).select(pl.col("price") * pl.col("bid")).to_numpy().reshape(-1, OFFERED))
    assert found == pytest.approx([ips(each, rows[:2000]) for each in (chances("SPECs", rows[:2000]), mine)])
    cli("train", *flags, "--expert", "softmax:0.5:mine.py:rule", "--expert", "scores:pctr", "-o", "p.replay")
    assert "--trust mine.py:rule.model" in cli("show", "p.replay", status=2)
    assert cli("show", "p.replay", "--trust", "mine.py:rule.model", "--json")["rows"] == 1600


@pytest.mark.parametrize("rule", [name for name in RULES if not name.endswith(("function", "expression"))])
def test_as_an_expert_it_is_saved_and_served(rule, rows, tmp_path):
    run = replay.train(replay.scan(rows[:500], **ROLES), experts={"mine": RULES[rule][0]})
    policy, later = replay.load(run.policy.save(tmp_path / "p.replay")), rows[500:600]
    np.testing.assert_allclose(policy.predict_proba(later), chances(rule, later))
    action, propensity = policy.decide(row := later.row(0, named=True))
    assert propensity == pytest.approx(chances(rule, later)[0, row["offers"].index(action)])


@pytest.mark.parametrize("rule", ["top score", "softmax", "ε-greedy", "function", "list", "SPECs"])
def test_as_a_reward_model_its_scores_are_the_predictions(rule, rows):
    found = replay.evaluate(replay.scan(rows[:2000], **ROLES), "uniform", reward_model=RULES[rule][0], estimators="dm")
    assert found.policies[0].estimates["dm"] == pytest.approx(pctr_of(rows[:2000]).mean())


def test_a_saved_policy_has_scores_and_keeps_its_doubts(rows, tmp_path):
    earlier, later = (replay.scan(each, **ROLES) for each in (rows[:3000], rows[3000:9000]))
    path = replay.train(earlier, experts="effects", holdout=0).policy.save(tmp_path / "p.replay")
    found = replay.evaluate(later, [path, f"softmax:1e-9:{path}"], reward_model=path, estimators="dm")
    assert found.policies[1].value == pytest.approx(found.policies[0].value, rel=1e-3)
    assert found.policies[0].estimates["dm"] == pytest.approx(found.policies[0].value, rel=0.2)
    assert "trained on rows of this log" in str(replay.evaluate(earlier, Scorer(path, times="bid")))
    with pytest.raises(ReplayError, match="trained on rows of this log"):
        replay.evaluate(earlier, "uniform", reward_model=path)
    with pytest.raises(ReplayError, match="Add --candidates offers"):
        replay.evaluate(replay.scan(rows), path)


def test_a_withdrawn_ad_gives_way_to_the_next_best(rows):
    policy = replay.train(replay.scan(rows[:200], **ROLES), experts=RULES["times bid"][0]).policy
    later, kept = rows[200:400], ADS["ad"][3:].to_list()
    is_kept = np.isin(later["offers"].to_list(), kept)
    scores = np.where(is_kept, pctr_of(later) * np.array(later["bid"].to_list()), -1)
    np.testing.assert_allclose(policy.predict_proba(later, actions=kept), best(scores))
    assert policy.predict(later, actions=kept)["action"].is_in(kept).all()
    with pytest.raises(ReplayError, match="no candidate that is in --actions"):
        policy.predict(later, actions=["ad0"])


def test_a_new_ads_features_join_the_others(rows):
    fixed = replay.scan(rows[:200], action_features=ADS)
    policy, new = (
        replay.train(fixed, experts=Scorer(pl.col("price"))).policy,
        pl.DataFrame({"ad": ["new"], "price": [9]}),
    )
    assert set(policy.predict(rows[:9], action_features=new)["action"]) == {"new"}
    dearest = ADS.sort("price")["ad"][-1]
    assert set(policy.predict(rows[:9], action_features=new.with_columns(price=0))["action"]) == {dearest}


def test_a_fixed_split(clicks):
    share = clicks["ad"].replace_strict({"ad1": 0.7, "ad3": 0.3}, default=0.0)
    for spec in "shares:ad1=0.7,ad3=0.3", "shares:ad3=30%, ad1=70%":
        found = replay.evaluate(replay.scan(clicks), spec).policies[0].estimates["ips"]
        assert found == pytest.approx((share * clicks["click"] / clicks["propensity"]).mean())


def test_a_model_of_a_loss_is_not_taken_for_one_of_a_reward(rows):
    log = replay.scan(rows.with_columns(loss=1 - pl.col("click")).drop("click"), loss="loss", **ROLES)
    of_loss = on_past(pipeline(HistGradientBoostingRegressor(max_iter=30)), 1 - PAST["click"])
    with pytest.raises(ReplayError, match="lowest=True"):
        replay.evaluate(log, of_loss)
    with pytest.raises(ReplayError, match="must predict loss itself"):
        replay.evaluate(log, "uniform", reward_model=PCTR)
    found = replay.evaluate(log, [Scorer(of_loss, lowest=True), PCTR], reward_model=of_loss, estimators="dm")
    assert [each.verdict for each in found.policies] == ["better"] * 2
    assert found.policies[1].estimates["dm"] == pytest.approx(found.policies[1].value, abs=0.03)


def test_a_click_models_classes_are_not_taken_for_ads_0_and_1(clicks):
    numbered = clicks.with_columns(pl.col("ad").str.slice(2).cast(int))
    blind = LogisticRegression().fit(clicks.select("hour"), clicks["click"])
    with pytest.raises(ReplayError, match="must read the action"):
        replay.evaluate(replay.scan(numbered), blind)
    assert "a classifier of the action" in str(replay.evaluate(replay.scan(numbered.filter(pl.col("ad") < 2)), blind))


def test_a_feature_of_the_shown_ad_alone_earns_no_verdict():
    with_ad = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["ad"]), remainder="passthrough"), LinearRegression()
    )
    model = on_past(with_ad, columns=["ad", "price"])
    assert replay.evaluate(replay.scan(PAST, candidates="offers"), model).policies[0].verdict == "not enough data"


def test_a_bare_table_must_name_its_columns_where_their_order_is_in_doubt(rows):
    def third(contexts):
        return np.tile(np.eye(12)[2], (len(contexts), 1))

    with pytest.raises(ReplayError, match="two orders"):
        replay.evaluate(replay.scan(rows, context="device"), third)
    found = replay.evaluate(replay.scan(rows, context="device", actions=ADS["ad"]), [third, "always:ad2"]).policies
    assert found[0].value == found[1].value


def test_a_scorer_plays_live():
    learner = replay.Exp4([Scorer(lambda pairs: pairs["action"] * pairs["x"])], rate=0.1, baseline=0)
    live = replay.Live(learner, [1, 2, 3], examples=pl.DataFrame({"x": [0.5, -1.0]}))
    assert [live.choose({"x": x}).action for x in (1.0, -1.0)] == [3, 1]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda: on_past(LinearRegression(), columns=["price", "revenue"]), "the outcome"),
        (lambda: on_past(LinearRegression(), columns=["price", "propensity"]), "the propensity"),
        (lambda: on_past(LinearRegression(), columns=["income"]), "from the context alone"),
        (lambda: LinearRegression().fit(PAST.select(cost="price"), PAST["click"]), "--action-features"),
        (lambda: LinearRegression().fit(np.eye(3), [1, 2, 3]), "columns="),
        (lambda: LinearRegression().fit(pl.DataFrame({"ad": [1, 2]}), [1, 2]), "If you encoded that column"),
        (lambda: on_past(LogisticRegression(), PAST["device"], ["price"]), "do not say what is worth most"),
        (lambda: Scorer(on_past(pipeline(LinearSVC())), times="bid"), "margins"),
        (lambda: Scorer(PCTR, times="budget"), "'budget', which the log lacks"),
        (lambda: Scorer(lambda pairs: PCTR.predict_proba(pairs)), "one number for each"),
        (lambda: lambda pairs: pairs["price"].log(), "no finite score"),
        (lambda: lambda pairs: pairs.loc[:, "price"], 'frame="pandas"'),
        (lambda: pl.col("bid") * 2, "put it in replay.Scorer"),
        (lambda: pl.col("propensity").round(), "the propensity"),
        (lambda: Softmax(LogisticRegression(), 1), "not fitted"),
        (lambda: "softmax:0:scores:pctr", "positive"),
        (lambda: "softmax:0.1:uniform", "needs scores"),
        (lambda: "epsilon:2:uniform", "from 0 to 1"),
        (lambda: "epsilon:uniform", "needs a number and then a policy"),
        (lambda: "scores:income", "needs a list"),
        (lambda: "shares:ad1=0.7,ad2=0.7", "add up to 1.4"),
        (lambda: "shares:ad1", "with its share"),
        (lambda: "shares:ad99=1", "no action 'ad99'"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_cause(rows, policy, message):
    with pytest.raises(ReplayError, match=message):
        replay.evaluate(replay.scan(rows[:300], reward="revenue", **ROLES), policy())
