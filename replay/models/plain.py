"""scikit-learn's trees and logistic regressions made plain: when fitted, or from a skops file that is never loaded.

Its classes change between versions, so that neither skops nor pickle can carry one across.
"""

import json
from io import BytesIO
from types import SimpleNamespace
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np

from replay.arrays import Flags, Ints, Json
from replay.models.logistic import Logistic
from replay.models.trees import CODES, Trees

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

FORESTS = {
    f"{kind}{task}"
    for kind in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
}
LINEAR = ("LogisticRegression", "DummyClassifier")
BOOSTERS = {"HistGradientBoostingClassifier": "log_loss", "HistGradientBoostingRegressor": "squared_error"}


def plain_of(estimator: object) -> Trees | Logistic | None:
    """None unless it is one of scikit-learn's own, fitted, and of a kind that arrays can stand for."""
    kind = type(estimator)
    return converted(kind.__name__, estimator) if kind.__module__.startswith("sklearn.") else None


def peek(skops_file: bytes) -> tuple[str, BaseEstimator]:
    """The name of one of scikit-learn's classes, or none, and the estimator's attributes."""
    with ZipFile(BytesIO(skops_file)) as archive:
        root = json.loads(archive.read("schema.json"))
        is_known = root["__module__"].startswith("sklearn.") and root["__class__"] in {*FORESTS, *BOOSTERS, *LINEAR}
        return (root["__class__"], _plain(root, archive)) if is_known else ("", SimpleNamespace())


def _plain(node: Json, archive: ZipFile) -> object:
    """Stored values, with each object as a bare namespace of its attributes."""
    match node["__loader__"], node.get("content"):
        case "JsonNode", str(text):
            return json.loads(text)
        case "NdArrayNode", None:
            return np.load(BytesIO(archive.read(node["file"])), allow_pickle=False)
        case "ListNode" | "TupleNode" | "NdArrayNode", list(items):
            return [_plain(item, archive) for item in items]
        case "ObjectNode" | "TreeNode", {"__loader__": "DictNode", "content": fields}:
            return SimpleNamespace(**{name: _plain(each, archive) for name, each in fields.items()})
    return None


def converted(name: str, model: BaseEstimator) -> Trees | Logistic | None:
    settings = vars(model)
    if name not in {*FORESTS, *BOOSTERS, *LINEAR} or settings.get("n_outputs_", 1) != 1:
        return None
    classes = _classes(model)
    if name == "DummyClassifier" and classes is not None and model.strategy == "prior":
        return Logistic.constant(classes, model.class_prior_)
    if name == "LogisticRegression" and classes is not None and isinstance(model.coef_, np.ndarray):
        is_softmax = settings.get("multi_class", "auto") in ("auto", "deprecated") and model.solver != "liblinear"
        return Logistic(model.coef_.T, np.asarray(model.intercept_), classes) if is_softmax else None
    if name in FORESTS and "n_outputs_" in settings:
        trees = settings.get("estimators_", [model])
        has_categories = any(vars(tree).get("categorical_features") is not None for tree in (model, *trees))
        return None if has_categories else _forest(trees, classes)
    if name in BOOSTERS and "_predictors" in settings and model.loss == BOOSTERS[name]:
        return _booster(model, classes)
    return None


def _classes(model: BaseEstimator) -> np.ndarray | None:
    """Text as an array of text, since one of objects could only be pickled."""
    return np.array(list(model.classes_)) if "classes_" in vars(model) else None


def _forest(trees: list[BaseEstimator], classes: np.ndarray | None) -> Trees:
    states = [tree.tree_.__getstate__() for tree in trees]
    nodes, value = np.concatenate([each["nodes"] for each in states]), np.vstack([each["values"] for each in states])
    roots, children = _linked([each["nodes"] for each in states], "left_child", "right_child")
    value = value[:, 0] * (children[:, :1] < 0)  # Only the leaves' are read, and zeros pack well.
    splits = nodes["feature"].astype(np.int32), nodes["threshold"].copy(), nodes["missing_go_to_left"] > 0
    no_categories = np.full(len(nodes), -1, np.int32), np.zeros((0, CODES), bool)
    return Trees(roots, children, *splits, *no_categories, value, np.zeros(value.shape[1]), "forest", classes)


def _booster(model: BaseEstimator, classes: np.ndarray | None) -> Trees | None:
    predictors = [(output, each) for stage in model._predictors for output, each in enumerate(stage)]
    nodes, start = np.concatenate([each.nodes for _, each in predictors]), np.ravel(model._baseline_prediction)
    roots, children = _linked([each.nodes for _, each in predictors], "left", "right")
    value = np.zeros((len(nodes), len(start)))
    outputs = np.repeat([output for output, _ in predictors], [len(each.nodes) for _, each in predictors])
    value[np.arange(len(nodes)), outputs] = nodes["value"] * nodes["is_leaf"]
    # The booster numbers each column's categories afresh, and moves those columns to the front.
    is_category = np.zeros(model.n_features_in_, bool) if model.is_categorical_ is None else model.is_categorical_
    known = model._preprocessor.transformers_[0][1].categories_ if is_category.any() else []
    if not all(map(_are_codes, known)):
        return None
    rows = [
        _goes_left(node, each.raw_left_cat_bitsets[node["bitset_idx"]], known[node["feature_idx"]])
        for _, each in predictors
        for node in each.nodes[(each.nodes["is_categorical"] > 0) & (each.nodes["is_leaf"] == 0)]
    ]
    on_category = (nodes["is_categorical"] > 0) & (nodes["is_leaf"] == 0)
    split_on = np.where(on_category, on_category.cumsum() - 1, -1).astype(np.int32)
    feature = np.argsort(~is_category, kind="stable")[nodes["feature_idx"]].astype(np.int32)
    splits = feature, nodes["num_threshold"].copy(), nodes["missing_go_to_left"] > 0, split_on
    return Trees(roots, children, *splits, np.array(rows, bool).reshape(-1, CODES), value, start, "booster", classes)


def _linked(trees: list[np.ndarray], left: str, right: str) -> tuple[Ints, Ints]:
    """The roots, and each node's children, numbered through all the trees. No node's child is a root."""
    roots = np.cumsum([0, *map(len, trees[:-1])])
    pairs = (np.column_stack([nodes[left], nodes[right]]).astype(np.int64) for nodes in trees)
    children = np.vstack([np.where(pair > 0, pair + root, -1) for pair, root in zip(pairs, roots, strict=True)])
    return roots.astype(np.int32), children.astype(np.int32)


def _are_codes(categories: np.ndarray | list[object]) -> bool:
    if not isinstance(categories, np.ndarray) or categories.dtype.kind not in "iuf":
        return False
    return bool((np.isin(categories, np.arange(CODES)) | np.isnan(categories)).all())


def _goes_left(node: np.void, bitset: Ints, categories: np.ndarray) -> Flags:
    codes = categories[~np.isnan(categories)].astype(int)
    left = np.full(CODES, bool(node["missing_go_to_left"]))
    left[codes] = np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little")[: len(codes)]
    return left
