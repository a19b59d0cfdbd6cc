"""A policy's objects as JSON and files, and back. Only the types named here can be built from a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from importlib import import_module
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from replay.errors import ReplayError, listed
from replay.experts.tree_reading import trees_in, trees_of
from replay.policies.adapters import Expression, Function

# A type's tag is its name when it was first stored. Types may move, but tags and fields are part of the format.
TYPES = {
    tag: f"replay.{module}"
    for module, tags in {
        "agents.agent": "Agent",
        "agents.cells": "Cells",
        "experts.actions": "ActionModel",
        "experts.boosted": "Boosted",
        "experts.columns": "Bag Category Clock Columns Number",
        "experts.effects.components": "Components",
        "experts.effects.model": "CrossedEffects Term",
        "experts.effects.shapes": "Shape",
        "experts.encoding": "Encoder Inputs",
        "experts.layouts": "PerAction Shared",
        "experts.outcome": "Direct OutcomeModel",
        "experts.trees": "Trees",
        "learners.domains": "Ball Box",
        "learners.epsilon_greedy": "EpsilonGreedyState",
        "learners.exp3": "Exp3State",
        "learners.exp3_experts": "Exp3ExpertsState",
        "learners.exp4": "Exp4State",
        "learners.fkm": "FkmState",
        "learners.history": "History",
        "learners.monster": "MonsterState",
        "agents.oracle": "BestClass ClassifierOracle",
        "training.amounts": "Tuned",
        "learners.protocol": "Problem",
        "agents.observer": "ActionObserver AdviceObserver CellObserver FeatureObserver",
        "policies.adapters": "Classifier",
        "policies.counts": "ActionCounts",
        "policies.fingerprint": "Fingerprint",
        "policies.fixed": "Always Choice LoggedProbability Scores Uniform",
        "policies.learned": "Provenance LearnedPolicy",
    }.items()
    for tag in tags.split()
}
# What scikit-learn's own trees and boosters hold, beyond the types that skops trusts by itself.
KNOWN_PARTS = (
    "functools.partial",  # The function that it wraps needs trust of its own.
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
)


class Packer:
    def __init__(self, write: Callable[[str, bytes], None]) -> None:
        self.write = write
        self.objects: list[dict[str, Any]] = []  # Each once, however many others share it.
        self._numbers: dict[int, int] = {}
        self._files = 0

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.pack(value.item())
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.pack(each) for each in value]
        if isinstance(value, tuple):
            return {"tuple": [self.pack(each) for each in value]}
        if isinstance(value, dict):
            return {"dict": {name: self.pack(each) for name, each in value.items()}}
        if isinstance(value, np.ndarray):
            return {"array": self._file("npy", lambda file: np.save(file, value, allow_pickle=False))}
        if sparse.issparse(value):
            return {"sparse": self._file("npz", lambda file: sparse.save_npz(file, value))}
        if isinstance(value, pl.Series):
            return {"series": self._file("parquet", value.to_frame().write_parquet)}
        if isinstance(value, pl.DataFrame):
            return {"frame": self._file("parquet", value.write_parquet)}
        if id(value) not in self._numbers:
            packed = self._object(value)
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(packed)
        return {"object": self._numbers[id(value)]}

    def _object(self, value: Any) -> dict[str, Any]:
        tag = type(value).__name__
        if TYPES.get(tag) == type(value).__module__:
            names = [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else vars(value)
            return {"type": tag, "fields": {name: self.pack(getattr(value, name)) for name in names}}
        if trees := trees_of(value):
            return self._object(trees)
        if hasattr(value, "get_params"):
            import skops.io

            return {"estimator": self._file("skops", lambda file: skops.io.dump(value, file))}
        if isinstance(value, Function) and value.spec:
            return {"function": value.spec, "columns": list(value.columns), "actions": self.pack(value.actions)}
        raise unstorable(value)

    def _file(self, suffix: str, dump: Callable[[BytesIO], Any]) -> str:
        self._files += 1
        name, content = f"{self._files}.{suffix}", BytesIO()
        dump(content)
        self.write(name, content.getvalue())
        return name


def unstorable(value: Any) -> ReplayError:
    if not isinstance(value, Function | Expression):
        return ReplayError(
            f"The policy holds a {type(value).__name__}, which is your own code, and a policy file holds none."
            " Keep the object in Python, or use the learners and scikit-learn estimators that can be saved."
        )
    what = "a function" if isinstance(value, Function) else "a Polars expression"
    return ReplayError(
        f"The policy holds {what}, which is code, and a policy file holds none. Give such an expert as"
        " choice:COLUMN, or as file.py:function, which is stored by name."
    )


class Unpacker:
    def __init__(self, read: Callable[[str], bytes], objects: list[dict[str, Any]], trust: Collection[str]) -> None:
        self.read, self.trust = read, trust
        self.objects: list[Any] = []
        for packed in objects:
            self.objects.append(self._object(packed))

    def unpack(self, packed: Any) -> Any:
        match packed:
            case list():
                return [self.unpack(each) for each in packed]
            case {"tuple": items}:
                return tuple(self.unpack(items))
            case {"dict": items}:
                return {name: self.unpack(each) for name, each in items.items()}
            case {"array": name}:
                return np.load(BytesIO(self.read(name)), allow_pickle=False)
            case {"sparse": name}:
                return sparse.load_npz(BytesIO(self.read(name)))
            case {"series": name}:
                return pl.read_parquet(self.read(name)).to_series()
            case {"frame": name}:
                return pl.read_parquet(self.read(name))
            case {"object": number}:
                return self.objects[number]
        return packed

    def _object(self, packed: dict[str, Any]) -> Any:
        if "estimator" in packed:
            content = self.read(packed["estimator"])
            if trees := trees_in(content):  # Format 1 stored them so.
                return trees
            import skops.io

            unknown = skops.io.get_untrusted_types(data=content)
            self._require_trust([name for name in unknown if name not in KNOWN_PARTS])
            return skops.io.loads(content, trusted=unknown)
        if spec := packed.get("function"):
            from replay.policies.spec import imported

            self._require_trust([spec])
            return Function(imported(spec), tuple(packed["columns"]), self.unpack(packed["actions"]), spec)
        kind = getattr(import_module(TYPES[packed["type"]]), packed["type"])
        fields = {name: self.unpack(each) for name, each in packed["fields"].items()}
        if dataclasses.is_dataclass(kind):
            return kind(**fields)  # type: ignore[operator]
        estimator = kind()
        vars(estimator).update(fields)
        return estimator

    def _require_trust(self, names: list[str]) -> None:
        if doubtful := [name for name in names if name not in self.trust]:
            raise ReplayError(
                f"The policy uses {listed(doubtful, 50)}, which could run code. If you trust where the file came"
                f" from, load it with --trust {','.join(doubtful)} (in Python, trust={doubtful})."
            )
