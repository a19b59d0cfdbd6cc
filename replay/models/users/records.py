"""What a fitted model records of the table that it was fitted on."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from replay.errors import ReplayError, listed
from replay.models.users.parts import branches_of, library_of, names_among, steps_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

type Values = Callable[[str], pl.Series]
TAKE_TEXT = ("sklearn.feature_extraction", "sklearn.dummy")


@dataclass(frozen=True)
class Use:
    """How some part of a model takes one column. It may be `passed` on, or go to the user's own `code`."""

    name: str
    takes: Literal["numbers", "labels", "categories", "passed", "code"]
    known: Sequence[object] = ()  # The labels or categories, with the mark of a missing one if it met any.
    fills_nan: bool = False  # An imputer gets it, which takes NaN for missing, and not None.
    is_hint: bool = False  # The user's own code comes first, and may have changed the column.

    @cached_property
    def labels(self) -> pl.Series:
        """None stays, since only a model that was fitted on None knows it."""
        labels = pl.Series([_plain(each) for each in self.known if not _is_nan(each)], strict=False)
        return labels.cast(pl.Float32) if any(isinstance(each, np.float32) for each in self.known[:1]) else labels


def wants_pandas(uses: Sequence[Use]) -> bool:
    """Whether one column's uses show that it came from pandas."""
    texts = [use for use in uses if use.labels.dtype in (pl.String, pl.Boolean)]
    fills_nan = any(use.fills_nan for use in uses) and not any(use.labels.has_nulls() for use in uses)
    knows_nan = any(_is_nan(label) for use in texts for label in use.known)
    return fills_nan or knows_nan or any(use.takes == "categories" for use in uses)


def _plain(value: object) -> object:
    value = value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value
    return value.item() if isinstance(value, np.generic) else value


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def booster_in(model: object) -> BaseEstimator | None:
    """LightGBM's or XGBoost's own, which it is or holds."""
    if library_of(model) not in ("lightgbm", "xgboost"):
        return None
    return model if type(model).__name__ == "Booster" else vars(model).get("_Booster")


def names_of(model: object) -> tuple[str, ...]:
    """The columns of the frame that it was fitted on; none, if that was an array."""
    if (booster := booster_in(model)) is None:
        return tuple(map(str, getattr(model, "feature_names_in_", getattr(model, "feature_names_", ()))))
    names = booster.feature_name() if library_of(booster) == "lightgbm" else booster.feature_names or ()
    return () if all(re.fullmatch(r"Column_\d+", name) for name in names) else tuple(names)


def width_of(model: object) -> int | None:
    if (booster := booster_in(model)) is None:
        return getattr(model, "n_features_in_", None)
    return booster.num_feature() if library_of(booster) == "lightgbm" else booster.num_features()


def uses_of(model: BaseEstimator, names: Sequence[str], values_of: Values) -> list[Use]:
    """Nothing is said of a column that it drops. `values_of` gives some of a column in the log."""
    return _through(steps_of(model), names, values_of)


def _through(steps: list[BaseEstimator], names: Sequence[str], values_of: Values) -> list[Use]:
    """A column that a step passes on is followed, by its name, to the steps after it."""
    first, *later = steps
    uses = list(_in_step(first, names, values_of))
    passed = {use.name: use.takes for use in uses if use.takes in ("passed", "code")}
    is_code = _takes(first) == "code" and branches_of(first) is None and booster_in(first) is None
    inside = [[part] for part in vars(first).values() if names_of(part)] if is_code else []

    def origin(name: str) -> str:
        return name if name in passed else name.partition("__")[2]

    def values_before(name: str) -> pl.Series:
        return values_of(origin(name)) if origin(name) in passed else pl.Series()

    for rest in filter(None, [later, *inside] if passed else []):
        outputs = list(_in_vocabulary(rest[0])) or names_of(rest[0]) or _names_out(first, names)
        for use in _through(rest, outputs, values_before) if outputs else ():
            if (name := origin(use.name)) in passed:
                uses.append(replace(use, name=name, is_hint=use.is_hint or passed[name] == "code"))
    return uses


def _names_out(step: BaseEstimator, names: Sequence[str]) -> list[str]:
    try:
        return list(step.get_feature_names_out(names))
    except AttributeError, ValueError:  # Code of the user's own does not say.
        return list(names) if isinstance(step, str) else []


def _in_vocabulary(step: BaseEstimator) -> dict[str, list[object]]:
    """The labels that a DictVectorizer met, by column."""
    labels: dict[str, list[object]] = {}
    for feature in step.feature_names_ if type(step).__name__ == "DictVectorizer" else ():
        name, is_label, label = feature.partition(step.separator)
        labels.setdefault(name, []).extend([label] * bool(is_label))
    return labels


def _in_step(step: BaseEstimator, names: Sequence[str], values_of: Values) -> Iterator[Use]:
    if (branches := branches_of(step)) is not None:
        for part, picked in branches:
            yield from uses_of(part, names_among(names, picked), values_of)
    elif library_of(step) == "sklearn" and hasattr(step, "categories_"):
        yield from (Use(name, "labels", list(known)) for name, known in zip(names, step.categories_, strict=True))
    elif labels := _in_vocabulary(step):
        yield from (Use(name, "labels" if known else "numbers", known) for name, known in labels.items())
    elif (booster := booster_in(step)) is not None:
        is_lightgbm = library_of(booster) == "lightgbm"
        found = _of_lightgbm(booster, names, values_of) if is_lightgbm else _of_xgboost(booster, names)
        yield from (Use(name, "categories", found[name]) if name in found else Use(name, "numbers") for name in names)
    else:
        fills_nan = type(step).__name__ == "SimpleImputer" and _is_nan(step.missing_values)
        yield from (Use(name, _takes(step), fills_nan=fills_nan) for name in names)


def _takes(step: BaseEstimator) -> Literal["numbers", "passed", "code"]:
    if isinstance(step, str) or type(step).__name__ == "SimpleImputer" or vars(step).get("func", 0) is None:
        return "passed"
    is_known = library_of(step) == "sklearn" and "func" not in vars(step)
    return "numbers" if is_known and not type(step).__module__.startswith(TAKE_TEXT) else "code"


def _of_lightgbm(booster: BaseEstimator, names: Sequence[str], values_of: Values) -> dict[str, list[object]]:
    """It lists its categories, but not whose they are: an ordered column is unmarked; a marked one may have none."""
    if not (lists := booster.pandas_categorical):
        return {}
    places = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    marked = {names[place] for place in places if isinstance(place, int)}
    ranges = booster.dump_model(num_iteration=1)["feature_infos"]

    def was_coded(name: str, own: str) -> bool:
        """It was fitted on the codes 0, 1, 2 of a list, where the log has that list's labels."""
        if (values := values_of(name)).dtype == pl.String:
            return True
        found, top = set(values.drop_nulls().unique()), ranges.get(own, {}).get("max_value")
        return any(top == len(each) - 1 and found <= set(each) and found - set(range(len(each))) for each in lists)

    coded = {name for name, own in zip(names, booster.feature_name(), strict=True) if was_coded(name, own)}
    for owners in marked | coded, coded:
        if len(columns := [name for name in names if name in owners]) == len(lists):
            return dict(zip(columns, lists, strict=True))
    raise ReplayError(
        f"The LightGBM model was fitted on {len(lists)} columns of pandas categories, and does not record which of"
        f" {listed(names)} they are. Give a function of the pairs that casts those columns and calls the model."
    )


def _of_xgboost(booster: BaseEstimator, names: Sequence[str]) -> dict[str, list[object]]:
    marked = [name for name, kind in zip(names, booster.feature_types or (), strict=False) if kind == "c"]
    if not marked or not booster.feature_names:
        return {}
    stored = booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    lists = {} if stored is None or stored.empty() else dict(stored.to_arrow())
    if any(lists.get(name) is None for name in marked):
        raise ReplayError(
            f"The XGBoost model does not record the categories of {listed(marked)}. Fit it with XGBoost 3.1 or later,"
            " or give a function of the pairs that casts those columns as they were and calls the model."
        )
    return {name: lists[name].to_pylist() for name in marked}
