"""Format 2: each kind of part, the class that it is read into, and its fields with their types.

The names on the left are the format, and docs/policy-file.md says what they mean. Classes may move or be renamed, and
`stored as attribute` keeps a field's stored name when the attribute has another.
"""

from numpy import ndarray as Array
from polars import DataFrame, Series
from scipy.sparse import csr_array

from replay.learners.domains import Ball, Box
from replay.learners.epsilon_greedy import EpsilonGreedyState, Simplex
from replay.learners.exp3 import Copies, Exp3State
from replay.learners.exp3_experts import Exp3ExpertsState
from replay.learners.exp4 import Exp4State
from replay.learners.fkm import FkmState
from replay.learners.hedge import Hedge
from replay.learners.history import History
from replay.learners.monster import MonsterState
from replay.learners.protocol import Problem
from replay.logs.cells.spelling import Spelling
from replay.logs.needs import Reading
from replay.logs.slots import Slots
from replay.models.actions import ActionModel
from replay.models.base import Model, OutcomeModel
from replay.models.blend import Blend
from replay.models.boosted import Boosted
from replay.models.cells import Cells
from replay.models.columns import Bag, Category, Clock, Columns, Number
from replay.models.effects.components import Components
from replay.models.effects.model import Effects, Term
from replay.models.effects.shapes import Shape
from replay.models.encoding import ContextEncoder, Encoder, Inputs
from replay.models.examples import Layout
from replay.models.forest import Apportioned, Forests
from replay.models.framed import Framed
from replay.models.kernel import Landmarks
from replay.models.layouts import PerAction, Shared
from replay.models.logistic import Logistic
from replay.models.network import Network
from replay.models.pairs import PairModel
from replay.models.rules.conditions import Between, OneOf
from replay.models.rules.tree import Branch, RuleTree
from replay.models.scores import FeatureScores, Scaled
from replay.models.trees import Trees
from replay.models.users.asking import FunctionScorer, PairScorer
from replay.models.users.feed import Feed, Input
from replay.policies.adapters import Classifier, Function
from replay.policies.base import Policy, TargetPolicy
from replay.policies.constrained import Constrained, Constraints
from replay.policies.continuous import Smoothed
from replay.policies.fixed import Always, Choice, FixedSplit, ListedChances, LoggedProbability, Scores, Uniform
from replay.policies.greedy import Argmax, Boltzmann, PolicyScores
from replay.policies.mixtures import Exploring, Mixture
from replay.policies.tables import Shares, SoftmaxTable
from replay.training.counts import ActionCounts
from replay.training.fingerprint import Fingerprint
from replay.training.provenance import Provenance
from replay.training.trained import Trained
from replay.training.trainers.base import Trainer
from replay.training.trainers.continuous import FkmTrainer
from replay.training.trainers.experts import ExpertTrainer
from replay.training.trainers.monster import MonsterTrainer
from replay.training.trainers.oracle import BestClass, ClassifierOracle
from replay.training.trainers.tables import EpsilonGreedyTrainer, Exp3Trainer

Fields = dict[str, object]
Kinds = dict[str, tuple[type, Fields]]
Estimator = object  # `trees`, `logistic`, or an `estimator` in the skops format.
Names = tuple[str, ...]
Readings = dict[str, Reading]


def _arrays(names: str) -> Fields:
    return dict.fromkeys(names.split(), Array)


POLICIES: Kinds = {
    "uniform": (Uniform, {}),
    "always": (Always, {"action": str | int | float}),
    "choice": (Choice, {"column": str}),
    "logged probability": (LoggedProbability, {"column": str}),
    "scores": (Scores, {"columns": dict[str, str], "may_be_empty": bool}),
    "function": (Function, {"spec": str, "columns": Names, "actions": Series}),
    "classifier": (Classifier, {"model": Estimator, "feed": Feed, "greedy": bool}),
    "argmax": (Argmax, {"model": Model}),
    "softmax": (Boltzmann, {"model": Model, "temperature": float}),
    "listed chances": (ListedChances, {"chances": FeatureScores}),
    "fixed split": (FixedSplit, {"ids": Series, "shares": Array}),
    "mixture": (Mixture, {"experts": list[TargetPolicy], "weights": Array}),
    "explore": (Exploring, {"policy": Policy, "epsilon": float}),
    "constrained": (
        Constrained,
        {"policy": Policy, "constraints": Constraints, "ids": Series, "prices": Array, "temperature": float}
        | {"production": Policy | None, "toll": float, "epsilon": float},
    ),
    "constraints": (Constraints, {"exclude": Names, "max_share": dict[str, float], "max_change": float | None}),
    "softmax table": (SoftmaxTable, {"cells": Cells | None, "ids": Series, **_arrays("scores rates"), "growth": str}),
    "slots": (Slots, {"column": str, "labels": Series}),
    "shares": (Shares, {"ids": Series, "shares": Array}),
    "smoothed": (Smoothed, {"action": float, "bandwidth": float, "kernel": str}),
}

MODELS: Kinds = {
    "pair model": (
        PairModel,
        {"encoder": Encoder, "layout": Layout | None, "low": float, "high": float}
        | {"shift": float, "base": PairModel | None, "rows": int},
    ),
    "boosted": (Boosted, {"base": PairModel, "trees": Shared}),
    "blend": (Blend, {"members": dict[str, OutcomeModel], "weights": dict[str, float]}),
    "apportioned": (Apportioned, {"columns": Array, "classifier": Trees, "total": PairModel}),
    "rules": (RuleTree, {"columns": Readings, "root": Branch | None, "ids": Series, "table": Array, "gaps": list[str]}),
    "branch": (Branch, {"condition": Between | OneOf, "yes": Branch | None, "no": Branch | None}),
    "between": (Between, {"column": str, "low": float | None, "high": float | None}),
    "one of": (OneOf, {"column": str, "labels": Names}),
    "pair scorer": (PairScorer, {"model": Estimator, "feed": Feed}),
    "function scorer": (FunctionScorer, {"spec": str, "feed": Feed}),
    "feature scores": (FeatureScores, {"feed": Feed}),
    "policy scores": (PolicyScores, {"policy": TargetPolicy}),
    "scaled": (Scaled, {"model": Model, "times": FeatureScores | None, "lowest": bool}),
    "feed": (Feed, {"inputs": list[Input], "library": str, "table": DataFrame | None}),
    "input": (
        Input,
        {"name": str, "place": str, "column": str, "kind": Reading, "field": str, "known": Series | None}
        | {"is_category": bool, "spells_blanks": bool},
    ),
    "framed": (Framed, {"models": list[Estimator], "feed": Feed}),
    "action model": (ActionModel, {"encoder": ContextEncoder, "ids": Series, "model": Estimator}),
    "per action": (PerAction, {"models": list[Estimator], "fallback": float, "raw": bool}),
    "shared": (Shared, {"model": Estimator}),
    "effects": (Effects, {"components": Components, "intercept": float, "offset_weight": float, "terms": list[Term]}),
    "landmarks": (Landmarks, _arrays("columns stretch landmarks weights start")),
    "forests": (Forests, {"columns": Array, "forests": list[Trees]}),
    "network": (Network, {**_arrays("context_columns action_columns"), "layers": list[Array]}),
    "term": (Term, {"context": tuple[Shape, ...], "action": tuple[Shape, ...], "effects": Array}),
    "shape": (Shape, {"kind": str, "column": int, "knots": Array, "order": int}),
    "components": (Components, _arrays("columns centre loadings")),
    "logistic": (Logistic, {**_arrays("weights start"), "classes as classes_": Array}),
    "trees": (
        Trees,
        _arrays("roots children feature threshold missing_left split_on goes_left value start")
        | {"kind": str, "classes as classes_": Array | None},
    ),
    "context encoder": (ContextEncoder, {"inputs": Inputs, "contexts": Columns}),
    "encoder": (
        Encoder,
        {"inputs": Inputs, "contexts": Columns, "actions": Columns, "action_features": DataFrame | None}
        | {"spellings": dict[str, Spelling]},
    ),
    "inputs": (Inputs, {"kinds": Readings, "candidate_features": str | None, "action": str | None}),
    "spelling": (
        Spelling,
        {"holds": str, "as_label": bool, "decimal": str, "sign": str, "order": str}
        | {"separator": str, "within": str, "length": int},
    ),
    "columns": (Columns, {"columns": list[Number | Category | Clock | Bag], **_arrays("centre spread tails")}),
    "number": (Number, {"name": str}),
    "category": (Category, {"name": str, "known": Series}),
    "clock": (Clock, {"name": str}),
    "bag": (Bag, {"name": str, "known": Series, "dense": int, "scale": Array, "is_vector": bool}),
    "cells": (
        Cells,
        {"columns": Readings, "times": list[str], "numeric": list[str], "edges": dict[str, Array], "keys": Series},
    ),
}

PROGRESS: Fields = {"problem": Problem, "rate": float | str, "baseline": float, "tracks": bool}
PROGRESS |= {"rows": int, "rounds": int, "events": float}
STATES: Kinds = {
    "expert trainer": (ExpertTrainer, {"state": Exp4State, "experts": dict[str, TargetPolicy]}),
    "exp3 trainer": (Exp3Trainer, {"state": Exp3State, "ids": Series, "cells": Cells | None}),
    "epsilon-greedy trainer": (EpsilonGreedyTrainer, {"state": EpsilonGreedyState, "ids": Series}),
    "monster trainer": (MonsterTrainer, {"state": MonsterState, "ids": Series, "encoder": ContextEncoder}),
    "fkm trainer": (FkmTrainer, {"state": FkmState}),
    "exp4": (Exp4State, PROGRESS | {"memory": Hedge}),
    "exp3-experts": (Exp3ExpertsState, PROGRESS | {"memory": Hedge}),
    "exp3": (Exp3State, PROGRESS | {"memory": Copies}),
    "epsilon-greedy": (EpsilonGreedyState, PROGRESS | {"memory": Simplex}),
    "monster": (
        MonsterState,
        PROGRESS
        | {"oracle": ClassifierOracle, "searches": int, "epoch_end": int, "floor": float}
        | {"policies": list[BestClass], "q": Array, "past": History | None},
    ),
    "fkm": (
        FkmState,
        PROGRESS | {"domain": Box | Ball, "delta": float | None, **_arrays("x average"), "squares": float},
    ),
    "problem": (
        Problem,
        {"mode": str, "actions": int, "experts": int, "cells": int}
        | {"horizon": int | None, "usual_loss": float | None, "seed": int},
    ),
    "hedge": (Hedge, {**_arrays("prior regret"), "variance": float, "gap": float, "tuned_for": float}),
    "copies": (Copies, _arrays("regret gap tuned_for visits")),
    "simplex": (Simplex, {"mass": Array, "epsilon": float, "squares": float, "tuned_for": float}),
    "oracle": (ClassifierOracle, {"classifier": Estimator, "seed": int}),
    "best class": (BestClass, {"model": Estimator}),
    "history": (History, {"features": Array | csr_array, **_arrays("codes column loss probability weight")}),
    "box": (Box, _arrays("low high")),
    "ball": (Ball, {"center": Array, "radius": float}),
}

PROVENANCE: Kinds = {
    "provenance": (
        Provenance,
        {"learner": str, "rows": int, "outcome": str, "higher_is_better": bool, "context": list[str]}
        | {"weights": dict[str, float], "default_experts": bool, "leaks": list[str]}
        | {"fingerprints": list[Fingerprint], "counts": list[ActionCounts], "holdout": dict | None}
        | {"outcome_size": float | None, "refitted": bool},
    ),
    "fingerprint": (Fingerprint, {"columns": Readings, "window": int, "marks": Array, "chance": float}),
    "action counts": (
        ActionCounts,
        {"columns": Readings, "actions": Series, **_arrays("contexts learned whole")},
    ),
}

TRAINED: Fields = {"policy as frozen": TargetPolicy, "actions": Series | None, "candidates": str | None}
TRAINED |= {
    "lists": Spelling | None,
    "state as trainer": Trainer,
    "provenance as history": Provenance,
    "probe": DataFrame,
    "slots": Slots | None,
}
SCHEMA: Kinds = {"trained": (Trained, TRAINED), **POLICIES, **MODELS, **STATES, **PROVENANCE}
