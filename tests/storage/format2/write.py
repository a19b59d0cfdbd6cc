"""Writes the files beside this one: policies in format 2, converted logs, and what each must answer.

They stand for files that users already have, so never write them again to make a test pass. To add one, add its recipe
and name it; the others are left as they are.

write.py              # all of them
write.py pages vw     # only those
"""

import json
import sys
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import replay

FOLDER = Path(__file__).resolve().parent
ADS = np.array(["a", "b", "c"])
FEATURES = {"ad": ADS.tolist(), "price": [1.0, 2.5, 4.0]}
TRUST = "own.py:pick,own.py:score"
ASKED_ROWS = 12


def log(rows, seed):
    """Clicks that follow a label, a line, a curve, and what twelve numbers have in common."""
    rng = np.random.default_rng(seed)
    ad, x, y, factor = rng.integers(3, size=rows), *rng.normal(size=(3, rows)).round(2)
    device, hours = rng.choice(["phone", "desk", "tablet"], rows), np.sort(rng.integers(24 * 14, size=rows))
    best = (x > 0) * 1 + (device == "phone")
    odds = -2.5 + 3 * (ad == best) + (ad == 0) * factor + (ad == 1) * np.cos(2 * y)
    amount = rng.uniform(0, 2, rows).round(3)
    return pl.DataFrame(
        {
            **{"device": device, "x": x, "y": y, "site": [f"s{each}" for each in rng.integers(400, size=rows)]},
            **{f"n{number}": (factor + 0.5 * rng.normal(size=rows)).round(1) for number in range(12)},
            "at": [datetime(2026, 1, 5) + timedelta(hours=int(each)) for each in hours],
            "tags": [rng.choice(["news", "sport", "film", "food"], 2, False).tolist() for _ in range(rows)],
            **{"offers": [ADS.tolist()] * rows, "details": [[{"bid": b} for b in (1.0, 2.0, h % 3.0)] for h in hours]},
            **{"pctrs": rng.random((rows, 3)).round(2).tolist(), "chances": [[0.5, 0.25, 0.25]] * rows},
            **{"pick": ADS[best], "chance": np.full(rows, 1 / 3)},
            **{f"s_{name}": (rng.random(rows) + (best == number)).round(2) for number, name in enumerate(ADS)},
            **{"ad": ADS[ad], "propensity": np.full(rows, 1 / 3)},
            "click": (rng.random(rows) < 1 / (1 + np.exp(-odds))).astype(np.int8),
            **{"amount": amount, "density": np.full(rows, 0.5), "income": (amount * (2 - amount)).round(3)},
            # Each two rows are also a page.
            **{"page": np.arange(rows) // 2, "place": np.arange(rows) % 2 + 1},
            "item": ADS[np.column_stack([ad[::2], (ad[::2] + rng.integers(1, 3, rows // 2)) % 3]).ravel()],
        }
    )


def policies(frame):
    """For each file, the arguments of `scan` and of `train`."""
    plain, amounts = {"context": "device,x"}, {"action": "amount", "propensity": "density", "reward": "income"}
    listed, even = plain | {"candidates": "offers", "candidate_features": "details"}, {"rate": 1e-4}
    pages = {"action": "item", "id": "page", "slot": "place"}

    def pipeline(*labels):
        return make_pipeline(make_column_transformer((OneHotEncoder(), labels)), LogisticRegression())

    pctr = pipeline("ad", "device").fit(frame["ad", "device"], frame["click"])
    own = {
        "classifier": LogisticRegression().fit(frame["x", "y"], frame["pick"]),
        "pctr": replay.Softmax(replay.Scorer(pctr, times="price"), 0.5),
        "unfitted": pipeline("ad", "device"),
        "ridge": Ridge(),
        "function": "own.py:pick",
        "function of pairs": "own.py:score",
    }
    columns = ["uniform", "always:b", "choice:pick", "scores:s_*", "softmax:0.5:scores:s_*", "shares:a=0.7,b=0.3"]
    models = ["blend", "effects", "kernel", "classifier", "network", "logger"]
    inner = replay.train(replay.scan(frame, **plain), experts="effects", holdout=0).policy
    # With `even`, every expert keeps a share of the answers.
    return {
        "default": ({"context": "device,x,y,n*,at,tags", "time": "at"}, {"explore": 0.05}),
        "models": (plain, {"experts": models, **even}),
        "named": (plain, {"experts": ["logistic", "tree", "classify:logistic"], **even}),
        "own": (plain | {"action_features": FEATURES}, {"experts": own, **even}),
        "columns": ({}, {"experts": columns, **even}),
        "logged-probability": ({}, {"experts": ["uniform", "prob:chance"], "holdout": 0}),
        "candidates": (listed, {"experts": ["effects", "scores:pctrs", "prob:chances"], **even}),
        "rules": (plain, {"experts": "rules"}),
        "limits": (plain, {"experts": "effects", "exclude": "c", "max_share": {"b": 0.55}, "max_change": 0.6}),
        "pages": (plain | pages, {"experts": "effects", "explore": 0.1}),
        "nested": (plain | {"loss": "1 - click"}, {"experts": {"inner": inner, "even": "uniform"}, **even}),
        "exp3": ({}, {"learner": "exp3", "mode": "rejection"}),
        "s-exp3": (plain, {"learner": "s-exp3", "refit": True}),
        "exp3-experts": ({}, {"learner": "exp3-experts", "experts": ["uniform", "choice:pick"]}),
        "epsilon-greedy": ({}, {"learner": "epsilon-greedy"}),
        "monster": ({"context": "device,x,site"}, {"learner": "monster", "holdout": 0.8}),
        "fkm": (amounts | {"continuous": True}, {"learner": "fkm"}),
        "fkm-in-a-ball": (amounts | {"continuous": True}, {"learner": replay.Fkm(domain=replay.Ball([1.0], 0.8))}),
    }


def upgraded():
    """`boosted` is the one part that nothing trains any more, so it comes from a file of format 1, saved again."""
    return {"context": "device,x,y,n0"}, replay.load(FOLDER.with_name("format1") / "all/boosted.replay")


def answers(policy, later):
    """None for a policy that knows only its probability of a logged action."""
    contexts = later.head(ASKED_ROWS)
    if policy.history.learner == "fkm":
        return policy.predict(contexts, seed=0).to_numpy().round(8).tolist()
    if "chance" in policy.needs.names:
        return None
    return policy.predict_proba(contexts).round(8).tolist()


def scores_of(policy, later):
    """They show a small change in a model, which its best action would hide."""
    try:
        return policy.scores(later.head(ASKED_ROWS)).round(8).tolist()
    except replay.ReplayError:  # It has no model of the outcome.
        return None


def pages_of(policy, later):
    return policy.rank(later.head(ASKED_ROWS).drop("place"), 2).tolist() if policy.slots else None


def write_policy(name, scan, policy, later):
    policy.save(f"{name}.replay")
    resumed = replay.train(replay.scan(later, **scan), resume=policy, holdout=0).policy.history
    return {
        "scan": scan,
        "answers": answers(policy, later),
        "scores": scores_of(policy, later),
        "pages": pages_of(policy, later),
        "shown": policy.to_dict() | {"holdout": policy.history.holdout and policy.history.holdout["rows"]},
        "resumed": {"rows": resumed.rows, "weights": resumed.weights},
    }


def logs(frame, scratch):
    """For each converted log, what `convert` is given, and the policy to judge on it."""
    rows = np.arange(len(frame))
    text = frame.select(
        *("device", "x", "ad", "propensity", pl.when(pl.int_range(pl.len()) != 7).then("click")),
        day=pl.col("at").dt.strftime("%d/%m/%Y"),
        price=pl.format("${}", "amount"),
        zone=rows % 4,
        event=rows,
        person=rows % 100,
        rate=1.0 + rows % 2,
    )
    text.write_csv(scratch / "text.csv")
    lines = (f"{'abc'.index(ad) + 1}:{-click}:0.3333 | x:{x}" for ad, click, x in frame["ad", "click", "x"].rows())
    (scratch / "log.vw").write_text("\n".join(lines) + "\n")
    whole = frame.group_by("page", maintain_order=True).agg(pl.first("device"), "item", pl.max("click"))
    roles = {"context": "device,x,price,zone,day", "categorical": "zone", "time": "day", "weight": "rate"}
    roles |= {"id": "event", "cluster": "person", "actions": "a,b,c", "action_features": FEATURES}
    return {
        "roles": (scratch / "text.csv", roles | {"where": "x < 1", "skip_invalid": True}, "always:a"),
        "listed": (
            frame["ad", "propensity", "click", "offers", "details"],
            {"loss": "click", "candidates": "offers", "candidate_features": "details"},
            "always:b",
        ),
        "loggers": (
            frame["ad", "pick", "click"].with_columns(group=pl.Series(np.where(rows % 2, "old", "new"))),
            {"logger": {"old": "uniform", "new": "epsilon:0.9:choice:pick"}, "logged_by": "group"},
            "choice:pick",
        ),
        "slots": (
            frame["page", "place", "item", "propensity", "click"],
            {"action": "item", "id": "page", "slot": "place"},
            "uniform",
        ),
        "whole-pages": (whole.with_columns(propensity=1 / 6), {"action": "item", "reward": "click"}, "uniform"),
        "amounts": (
            frame["amount", "density", "income"],
            {"action": "amount", "propensity": "density", "reward": "income", "continuous": True},
            "around:1:0.5",
        ),
        "joined": (
            frame["ad", "propensity", "at"].with_row_index("request_id"),
            {"outcomes": frame.with_row_index("request_id").filter(click=1)["request_id", "at"], "window": "1m"},
            "always:a",
        ),
        "vw": (scratch / "log.vw", {"actions": 3}, "always:1"),
    }


def reading_of(path, policy):
    """How a converted log is read with no options, and what it then says of the policy."""
    log = replay.scan(path)
    result = replay.evaluate(log, policy)
    return {
        "source": dict(log.source[1:]),
        "columns": dict(log.spelling_table().rows),
        "features": log.action_features is not None and log.action_features.to_dict(as_series=False),
        "left_out": [log.left_out_before.lost.rows, log.left_out_before.filtered.rows],
        "rows": result.rows,
        "values": [result.logged.value, result.policies[0].estimates["ips"]],
    }


def write_index(path, entries):
    entries = (json.loads(path.read_text()) if path.exists() else {}) | entries
    path.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items()) + "\n}\n")


def main(*names):
    frame, later, saved, converted = log(4000, 0), log(200, 1), {}, {}
    if not names:
        later.write_parquet("later.parquet")
    later = pl.read_parquet("later.parquet")
    for name, (scan, train) in policies(frame).items():
        if name in names or not names:
            saved[name] = write_policy(name, scan, replay.train(replay.scan(frame, **scan), **train).policy, later)
    if "upgraded" in names or not names:
        saved["upgraded"] = write_policy("upgraded", *upgraded(), later)
    with TemporaryDirectory() as scratch:
        for name, (data, options, policy) in logs(later, Path(scratch)).items():
            if name in names or not names:
                replay.convert(data, path := f"logs/{name}.parquet", **options)
                converted[name] = {"policy": policy, "reading": reading_of(path, policy)}
    write_index(Path("index.json"), saved)
    write_index(Path("logs/index.json"), converted)


if __name__ == "__main__":
    (FOLDER / "logs").mkdir(exist_ok=True)
    # Few trees keep the files small, and no model is set aside, so that the files hold them all.
    with chdir(FOLDER), patch("replay.models.forest.TREES", 4), patch("replay.training.defaults.LEAST_SHARE", 0):
        main(*sys.argv[1:])
