"""What a fitted model records of the table that it was fitted on."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from replay.errors import ReplayError, listed
from replay.models.users.parts import branches_of, library_of, names_among, steps_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

TAKE_TEXT = ("sklearn.feature_extraction", "sklearn.dummy")


@dataclass(frozen=True)
class Use:
    """How some part of a model takes one column. It may be `passed` on, or go to the user's own `code`."""

    name: str
    takes: Literal["numbers", "labels", "categories", "passed", "code"]
    known: Sequence[object] = ()  # The labels or categories, with the mark of a missing one if it met any.
    fills_nan: bool = False  # An imputer came first, which takes NaN for missing, and not None.

    @property
    def labels(self) -> pl.Series:
        """None stays, since only a model that was fitted on None knows it."""
        return pl.Series([_plain(each) for each in self.known if not _is_nan(each)], strict=False)

    @property
    def wants_pandas(self) -> bool:
        marks_by_nan = any(map(_is_nan, self.known)) or (self.fills_nan and not self.labels.has_nulls())
        return self.takes == "categories" or (marks_by_nan and self.labels.dtype in (pl.String, pl.Boolean))


def _plain(value: object) -> object:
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


def uses_of(model: BaseEstimator, names: Sequence[str], holds_text: Callable[[str], bool]) -> Iterator[Use]:
    """Nothing is said of a column that it drops. `holds_text` tells of a column in the log."""
    first, *later = steps_of(model)
    if type(first).__name__ == "SimpleImputer" and later and len(first.get_feature_names_out()) == len(names):
        fills_nan = _is_nan(first.missing_values)
        for use in uses_of(later[0], names, holds_text):
            yield Use(use.name, use.takes, use.known, fills_nan)
    elif (branches := branches_of(first)) is not None:
        for part, picked in branches:
            yield from uses_of(part, names_among(names, picked), holds_text)
    elif library_of(first) == "sklearn" and hasattr(first, "categories_"):
        yield from (Use(name, "labels", list(known)) for name, known in zip(names, first.categories_, strict=True))
    elif (booster := booster_in(first)) is not None:
        found = (
            _of_lightgbm(booster, names, holds_text)
            if library_of(booster) == "lightgbm"
            else _of_xgboost(booster, names)
        )
        yield from (Use(name, "categories", found[name]) if name in found else Use(name, "numbers") for name in names)
    else:
        yield from (Use(name, _takes(first)) for name in names)


def _takes(step: BaseEstimator) -> Literal["numbers", "passed", "code"]:
    if isinstance(step, str) or type(step).__name__ == "SimpleImputer" or vars(step).get("func", 0) is None:
        return "passed"
    is_known = library_of(step) == "sklearn" and "func" not in vars(step)
    return "numbers" if is_known and not type(step).__module__.startswith(TAKE_TEXT) else "code"


def _of_lightgbm(
    booster: BaseEstimator, names: Sequence[str], holds_text: Callable[[str], bool]
) -> dict[str, list[object]]:
    """It lists its categories, but not whose they are: an ordered column is unmarked; a marked one may have none."""
    if not (lists := booster.pandas_categorical):
        return {}
    places = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    marked = {names[place] for place in places if isinstance(place, int)}
    text = {name for name in names if holds_text(name)}
    for owners in marked | text, text:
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
