"""Writes a folder beside this file. It must be run under release 0.1.0, whose policies and answers they are.

write.py all                                 # under scikit-learn 1.9
write.py rates
write.py sklearn-1.7 named boosted monster   # under scikit-learn 1.7 and skops 0.13
"""

import json
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import replay

ADS = ["a", "b", "c"]
FEATURES = {"ad": ADS, "price": [1.0, 2.5, 4.0], "kind": ["x", "y", "x"]}


def log(rows, seed):
    """Clicks that follow a line, a curve, a pattern that only trees find, and what twelve numbers have in common."""
    rng = np.random.default_rng(seed)
    ad, x, y, factor = rng.integers(3, size=rows), *rng.normal(size=(3, rows)).round(2)
    device, hours = rng.choice(["phone", "desk", "tablet"], rows), np.sort(rng.integers(24 * 14, size=rows))
    best = (x * y * factor > 0) * 1 + (device == "phone")
    odds = -2.5 + 3 * (ad == best) + (ad == 0) * factor + (ad == 1) * np.cos(2 * x)
    amount = rng.uniform(0, 2, rows).round(3)
    return pl.DataFrame(
        {
            **{"device": device, "x": x, "y": y, "member": rng.random(rows) < 0.4},
            **{f"n{number}": (factor + 0.5 * rng.normal(size=rows)).round(1) for number in range(12)},
            "at": [datetime(2026, 1, 5) + timedelta(hours=int(each)) for each in hours],
            "tags": [list(map(str, rng.choice(["news", "sport", "film", "food"], 2, False))) for _ in range(rows)],
            "vector": rng.normal(size=(rows, 2)).round(1).tolist(),
            **{"offers": [ADS] * rows, "details": [[{"bid": bid} for bid in (1.0, 2.0, at % 3.0)] for at in hours]},
            **{"pick": np.array(ADS)[best % 3], "chance": np.full(rows, 1 / 3)},
            **{f"s_{name}": (rng.random(rows) + (best == number)).round(2) for number, name in enumerate(ADS)},
            **{"ad": np.array(ADS)[ad], "propensity": np.full(rows, 1 / 3)},
            "click": (rng.random(rows) < 1 / (1 + np.exp(-odds))).astype(np.int8),
            **{"amount": amount, "density": np.full(rows, 0.5), "income": (amount * (2 - amount)).round(3)},
        }
    )


def recipes(frame):
    """For each file, the arguments of `scan` and of `train`."""
    plain, amounts = {"context": "device,x"}, {"action": "amount", "propensity": "density", "reward": "income"}
    fitted = LogisticRegression().fit(frame.select("x", "y"), frame["pick"])
    picked = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["device"])), LogisticRegression()
    )
    own = {
        "fitted": fitted,
        "greedy": replay.Greedy(DecisionTreeClassifier(max_depth=2).fit(frame.select("x"), frame["pick"])),
        "pipeline": picked,
        "extra trees": ExtraTreesRegressor(3, max_depth=3),
        "classes": replay.ActionClassifier(RandomForestClassifier(3, max_depth=2)),
    }
    even = {"rate": 1e-4}  # Every expert keeps a share of the answers.
    timed = {
        f"{learner} {rate}": (plain, {"learner": learner, "rate": rate, "experts": experts})
        for learner, experts in {"exp4": ["uniform", "always:a"], "s-exp3": None, "epsilon-greedy": None}.items()
        for rate in ("theory", "doubling", "anytime", 0.001)
    }
    if Path(sys.argv[1]).name == "rates":
        return timed
    return {
        "default": ({"context": "device,x,y,member,n*,at,tags,vector", "time": "at"}, {"explore": 0.05}),
        "boosted": ({"context": "device,x,y,n0"}, {}),
        "named": (
            plain,
            {
                "experts": ["logistic", "tree", "boosting", "classify:tree", "classify:logistic"],
                "holdout": 0.95,
                **even,
            },
        ),
        "forest": ({"context": "device"}, {"experts": ["forest"], "holdout": 0.98}),
        "own": ({"context": "device,x,y"}, {"experts": own, **even}),
        "columns": ({}, {"experts": ["uniform", "always:b", "choice:pick", "scores:s_*"], **even}),
        "logged probability": ({}, {"experts": ["uniform", "prob:chance"], "holdout": 0}),
        "action features": (plain | {"action_features": FEATURES}, {"experts": ["effects", "logistic"], **even}),
        "candidates": (plain | {"candidates": "offers", "candidate_features": "details"}, {"holdout": 0.9}),
        "loss": (plain | {"loss": "click"}, {"experts": ["effects"], "holdout": 0}),
        "exp3": ({}, {"learner": "exp3"}),
        "exp3 by rejection": ({}, {"learner": "exp3", "mode": "rejection"}),
        "s-exp3": (plain, {"learner": "s-exp3"}),
        "exp3-experts": (plain, {"learner": "exp3-experts", "experts": ["uniform", "choice:pick"]}),
        "epsilon-greedy": (plain, {"learner": "epsilon-greedy"}),
        "monster": (plain, {"learner": "monster", "holdout": 0.99}),
        "fkm": (amounts | {"continuous": True}, {"learner": "fkm"}),
        "fkm in a ball": (amounts | {"continuous": True}, {"learner": replay.Fkm(domain=replay.Ball([1.0], 0.8))}),
    }


def answers(policy, later):
    if policy.history.learner == "fkm":
        return policy.predict(later.head(20), seed=0).to_numpy().round(8).tolist()
    try:
        return policy.predict_proba(later.head(20)).round(8).tolist()
    except replay.ReplayError:  # It knows only its probability of a logged action.
        return None


def main(folder, *names):
    frame, later, index = log(20_000, 0), log(300, 1), {}
    later.write_parquet(folder.with_name("all") / "later.parquet")
    for name, (scan, train) in recipes(frame).items():
        if names and name not in names:
            continue
        policy = replay.train(replay.scan(frame, **scan), **train).policy
        resumed = replay.train(replay.scan(later, **scan), resume=policy, holdout=0).policy
        saved = {name: policy} | ({"default, resumed": resumed} if name == "default" else {})
        for label, each in saved.items():
            each.save(folder / f"{label.replace(',', '').replace(' ', '-')}.replay")
            after = replay.train(replay.scan(later, **scan), resume=each, holdout=0).policy
            index[label.replace(",", "").replace(" ", "-")] = {
                "scan": scan,
                "answers": answers(each, later),
                "shown": each.to_dict() | {"holdout": each.history.holdout and each.history.holdout["rows"]},
                "resumed": {"rows": after.history.rows, "weights": after.history.weights},
            }
    (folder / "index.json").write_text(
        "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in index.items()) + "\n}\n"
    )


if __name__ == "__main__":
    main(Path(__file__).parent / sys.argv[1], *sys.argv[2:])
