"""A policy's objects as parts, and back. Only what the schema names can be built from a file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from types import GenericAlias, UnionType

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from replay.errors import ReplayError, listed
from replay.learners.fkm import FkmState
from replay.logs.needs import Kind, Reading
from replay.models.plain import plain_of
from replay.models.users.asking import FunctionScorer
from replay.models.users.records import booster_in
from replay.policies.adapters import Computed, Expression, Function
from replay.policies.importing import imported
from replay.storage.archive import Part
from replay.storage.schema import SCHEMA
from replay.training.trained import Trained

STORED_WHOLE = (type(None), str, int, float, np.ndarray, csr_array, pl.Series, pl.DataFrame)
KINDS = {made: kind for kind, (made, _) in SCHEMA.items()}
# What scikit-learn's own trees, boosters and calibrators hold, beyond the types that skops trusts by itself.
KNOWN_PARTS = (
    "functools.partial",  # The function that it wraps needs trust of its own.
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
)


def fields_of(kind: str) -> Iterator[tuple[str, str, object]]:
    """Each field's stored name, its attribute and its type."""
    for label, wanted in SCHEMA[kind][1].items():
        stored, _, attribute = label.partition(" as ")
        yield stored, attribute or stored, wanted


def as_part(root: object) -> Part:
    parts: dict[int, tuple[object, Part]] = {}  # With the object, so that no other takes its id.

    def stored(value: object) -> object:
        if isinstance(value, np.generic | Kind):
            return value.name if isinstance(value, Kind) else value.item()
        if isinstance(value, dict):
            return {name: stored(each) for name, each in value.items()}
        if isinstance(value, list | tuple) and type(value) not in KINDS:
            return [stored(each) for each in value]
        return value if isinstance(value, STORED_WHOLE) else part(value)

    def part(value: object) -> Part:
        if id(value) not in parts:
            _check_no_code(value)
            plain = plain_of(value) or value
            if kind := KINDS.get(Trained if isinstance(plain, Trained) else type(plain)):
                made = Part(kind, {name: stored(getattr(plain, own)) for name, own, _ in fields_of(kind)})
            else:
                import skops.io

                made = Part("estimator", {"skops": skops.io.dumps(value)})
            parts[id(value)] = value, made
        return parts[id(value)][1]

    return part(root)


def _check_no_code(value: object) -> None:
    if isinstance(value, Expression) or (isinstance(value, Function | FunctionScorer) and not value.spec):
        what = "a Polars expression" if isinstance(value, Expression) else "a function"
        raise ReplayError(
            f"The policy holds {what}, which is code, and a policy file holds none. Give such an expert as"
            " choice:COLUMN, or as file.py:function, which is stored by name."
        )
    value = (value.first_order or value) if isinstance(value, FkmState) else value
    is_model = hasattr(value, "get_params") or booster_in(value) is not None
    if type(value) not in KINDS and not isinstance(value, Trained) and not is_model:
        name = value.source if isinstance(value, Computed) else type(value).__name__
        raise ReplayError(
            f"The policy holds a {name}, which is your own code, and a policy file holds none."
            " Keep the object in Python, or use the learners and scikit-learn estimators that can be saved."
        )


@dataclass
class Builder:
    trust: Collection[str]
    _built: dict[Part, object] = field(default_factory=dict)

    def value(self, stored: object, wanted: object) -> object:
        """As that type, or a TypeError."""
        if isinstance(wanted, GenericAlias):
            holder, (first, *rest) = wanted.__origin__, wanted.__args__
            if holder is dict and isinstance(stored, dict):
                return {name: self.value(each, rest[0]) for name, each in stored.items()}
            if holder is not dict and isinstance(stored, list):
                return (tuple if holder is tuple else list)(self.value(each, first) for each in stored)
        elif wanted is Reading and isinstance(stored, str):
            return Kind[stored]
        elif isinstance(wanted, type | UnionType):
            value = self._object(stored) if isinstance(stored, Part) else stored
            value = float(value) if isinstance(value, int) and not isinstance(value, wanted) else value
            if isinstance(value, wanted):
                return value
        raise TypeError(f"{stored!r:.40} stands for {wanted}")

    def _object(self, part: Part) -> object:
        if part not in self._built:
            self._built[part] = self._estimator(part.fields["skops"]) if part.kind == "estimator" else self._new(part)
        return self._built[part]

    def _new(self, part: Part) -> object:
        fields = {own: self.value(part.fields[name], wanted) for name, own, wanted in fields_of(part.kind)}
        if "spec" in fields:
            self._require_trust([part.fields["spec"]])
            fields["function" if part.kind == "function" else "model"] = imported(part.fields["spec"])
        return SCHEMA[part.kind][0](**fields)

    def _estimator(self, content: bytes) -> object:
        import skops.io

        unknown = skops.io.get_untrusted_types(data=content)
        self._require_trust([name for name in unknown if name not in KNOWN_PARTS])
        return skops.io.loads(content, trusted=unknown)

    def _require_trust(self, names: list[str]) -> None:
        if doubtful := [name for name in names if name not in self.trust]:
            raise ReplayError(
                f"The policy uses {listed(doubtful, 50)}, which could run code. If you trust where the file came"
                f" from, load it with --trust {','.join(doubtful)} (in Python, trust={doubtful})."
            )
