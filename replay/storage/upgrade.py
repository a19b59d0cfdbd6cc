"""Format 1 made into format 2: parts in, parts out.

Format 1 held no frozen policy, only the learner's state. Its way of playing that state is written out here, because
those files must answer as they did however the learners change.
"""

from functools import cache

import numpy as np

from replay.arrays import Floats, Json, grown
from replay.logs.cells.lists import spelling_of_lists
from replay.models.plain import converted, peek
from replay.models.users.feed import Input
from replay.storage.archive import Part
from replay.storage.codec import as_part

# Those whose fields are unchanged.
SAME = (
    "Uniform Always Choice Scores Shared Term Shape Components Number Category Clock"
    " Bag Problem History Box Ball Fingerprint function"
)
KINDS = {
    **{old: old.lower() for old in SAME.split()},
    **{"LoggedProbability": "logged probability", "PerAction": "per action", "BestClass": "best class"},
    "MonsterState": "monster",
}
MODELS = ("pair model", "boosted", "action model")
# The settings of Monster's own oracle, which format 1 stored as an estimator.
OWN_ORACLE = {"C": 1.0, "tol": 1e-3, "max_iter": 100, "solver": "lbfgs", "fit_intercept": True, "class_weight": None}


def tagged(entry: Json) -> Json:
    """An entry of format 1's `objects`, with a type and fields as every entry now has."""
    if "estimator" in entry:
        return {"type": "estimator", "fields": {"skops": {"bytes": entry["estimator"]}}}
    return {"type": "function", "fields": entry | {"spec": entry["function"]}} if "function" in entry else entry


def upgraded(root: object) -> object:
    @cache
    def part(old: Part) -> Part:
        fields = {name: value(each) for name, each in old.fields.items()}
        return Part(KINDS[old.kind], fields) if old.kind in KINDS else _changed(old.kind, fields)

    def value(old: object) -> object:
        return part(old) if isinstance(old, Part) else [value(each) for each in old] if isinstance(old, list) else old

    return value(root)


def _changed(kind: str, old: Json) -> Part:
    """`old` holds parts that are upgraded already. Fields that format 2 does not name are never read."""
    match kind:
        case "estimator":
            plain = converted(*peek(old["skops"]))
            return as_part(plain) if plain else Part(kind, old)
        case "CrossedEffects":
            return Part(
                "effects", {name.rstrip("_"): each for name, each in old.items()} | {"offset_weight": old["hint_"]}
            )
        case "Cells":
            return Part("cells", old | {"columns": dict.fromkeys(old["columns"], "CONTEXT")})
        case "Classifier":
            inputs = [as_part(Input(name, "row", name)) for name in old["columns"]]
            return Part(
                "classifier", old | {"feed": Part("feed", {"inputs": inputs, "library": "polars", "table": None})}
            )
        case "Inputs":
            return Part("inputs", old | {"action": None})
        case "Columns":
            return Part("columns", old | {"tails": np.zeros((0, 2))})
        case "Encoder":
            return Part("encoder", old | {"spellings": {}})
        case "Direct":
            return old["model"]
        case "OutcomeModel":
            return Part("pair model", old | {"shift": old["offset"], "base": old["hint"]})
        case "Boosted":
            return Part("boosted", old) if old["trees"] else old["base"]
        case "ActionModel":
            ids = old["encoder"].fields["actions"].fields["columns"][0].fields["known"]
            return Part("action model", old | {"ids": ids})
        case "ClassifierOracle":
            name, settings = (
                peek(old["classifier"].fields["skops"]) if old["classifier"].kind == "estimator" else ("", None)
            )
            is_own = name == "LogisticRegression" and all(vars(settings).get(k, v) == v for k, v in OWN_ORACLE.items())
            return Part("oracle", old | {"classifier": None} if is_own else old)
        case "Exp4State" | "Exp3ExpertsState":
            hedge = Part("hedge", old | _numbers(old, "gap", "tuned_for"))
            return Part("exp4" if kind == "Exp4State" else "exp3-experts", old | {"memory": hedge})
        case "Exp3State":
            return Part("exp3", old | {"memory": Part("copies", old)})
        case "EpsilonGreedyState":
            simplex = old | _numbers(old, "squares", "tuned_for") | {"epsilon": old["epsilon"] or 0.0}
            return Part("epsilon-greedy", old | {"memory": Part("simplex", simplex)})
        case "FkmState":
            return Part("fkm", old | _numbers(old, "squares"))
        case "Provenance":
            return Part("provenance", old | {"counts": [], "outcome_size": None, "refitted": False})
        case "LearnedPolicy":
            lists = as_part(spelling_of_lists(old["probe"]["candidates"])) if old["candidates"] else None
            policy, trainer = _frozen(old["core"], list(old["history"].fields["weights"]))
            policy = Part("explore", {"policy": policy, "epsilon": old["explore"]}) if old["explore"] else policy
            own = {"policy": policy, "state": trainer, "provenance": old["history"], "lists": lists, "slots": None}
            return Part("trained", old | own)
    return Part(kind, old)  # An agent, its observer, or an amount: `_frozen` takes them apart.


def _numbers(old: Json, *names: str) -> Json:
    return {name: old[name].item() for name in names}


def _frozen(core: Part, names: list[str]) -> tuple[Part, Part]:
    """The policy that it played, and its trainer."""
    state = core.fields["state"]
    if core.kind == "Tuned":
        return Part("smoothed", core.fields), Part("fkm trainer", {"state": state})
    seen, learned = core.fields["observer"].fields | {"state": state}, state.fields
    if state.kind == "monster":
        encoder = Part("context encoder", {"inputs": seen["inputs"], "contexts": seen["columns"]})
        best = [Part("action model", seen | each.fields | {"encoder": encoder}) for each in learned["policies"][:1]]
        return _policy(best[0]) if best else Part("uniform", {}), Part("monster trainer", seen | {"encoder": encoder})
    if state.kind == "epsilon-greedy":
        mass = grown(learned["mass"], (len(seen["ids"]),), fill=1.0)[: len(seen["ids"])]
        shares = np.where(_restarts(learned, learned["rounds"] + 1), 1.0, mass)
        return Part("shares", seen | {"shares": shares}), Part("epsilon-greedy trainer", seen)
    if state.kind == "exp3":
        seen = {"cells": None} | seen
        return _table(seen, learned), Part("exp3 trainer", seen)
    experts = [_policy(each) for each in seen["experts"]]
    rate = _rates(learned, learned["rounds"] + 1, len(experts), learned["variance"], copies=1)
    weights = learned["prior"] * np.exp(np.maximum(rate * (learned["regret"] - learned["regret"].max()), -200))
    trainer = Part("expert trainer", seen | {"experts": dict(zip(names, experts, strict=True))})
    return Part("mixture", {"experts": experts, "weights": weights / weights.sum()}), trainer


def _policy(expert: Part) -> Part:
    """A model was a policy too."""
    return Part("argmax", {"model": expert}) if expert.kind in MODELS else expert


def _table(seen: Json, learned: Json) -> Part:
    cells, actions = len(seen["cells"].fields["keys"]) if seen["cells"] else 1, len(seen["ids"])
    rates = _rates(learned, learned["visits"] + 1, 2, 2, learned["problem"].fields["cells"])
    growth = "log" if learned["rate"] == "adaptive" else "root" if isinstance(learned["rate"], str) else "none"
    scores = grown(learned["regret"], (cells, actions))[:cells, :actions].copy()
    return Part("softmax table", seen | {"scores": scores, "rates": grown(rates, (cells,))[:cells], "growth": growth})


def _rates(learned: Json, t: Floats, choices: int, variance: float, copies: int) -> Floats:
    """η in round t, for each copy of Hedge; 0 where it would start afresh."""
    rate, gap, spread = learned["rate"], learned["gap"], np.log(choices)
    if rate == "adaptive":
        return np.divide(spread, gap, out=np.zeros_like(gap), where=gap > 0)
    if isinstance(rate, str):
        horizon = max(learned["problem"].fields["horizon"] or 1, 1) / copies
        rounds = {"theory": horizon, "doubling": learned["tuned_for"].clip(1), "anytime": 2 * t}[rate]
        rate = np.sqrt(2 * spread / (rounds * variance))
    return np.where(_restarts(learned, t), 0.0, rate)


def _restarts(learned: Json, t: Floats) -> np.ndarray:
    return (learned["rate"] == "doubling") & (learned["tuned_for"] != 2.0 ** np.floor(np.log2(t + 0.5)))
