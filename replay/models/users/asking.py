"""A user's model as a scorer: one number for each (context, action) pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError, listed, users_code
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.models.base import Model
from replay.models.estimators import Fitted, classes_of, gives_margins, is_fitted
from replay.models.users.feed import Feed, Handed
from replay.models.users.parts import library_of
from replay.models.users.records import names_of

FrameFunction = Callable[[pl.DataFrame], object]
type Asked = Fitted | FrameFunction | pl.Expr
YES_AND_NO = ({"no": 0, "yes": 1}, {"false": 0, "true": 1}, {"-1": 0, "1": 1})


def name_of(given: object) -> str:
    return "expression" if isinstance(given, pl.Expr) else getattr(given, "__name__", type(given).__name__)


def table_for(model: Asked, feed: Feed, frame: pl.DataFrame) -> Handed:
    return feed.handed(frame, as_array=is_fitted(model) and not names_of(model))


def called(function: FrameFunction | pl.Expr, frame: pl.DataFrame) -> object:
    """A function may answer with an expression."""
    answer = function if isinstance(function, pl.Expr) else function(frame)
    return frame.with_columns(__answer=answer)["__answer"] if isinstance(answer, pl.Expr) else answer


def worth_of(classes: np.ndarray, who: str) -> Floats:
    """The outcome that each class stands for."""
    labels = [str(each).casefold() for each in classes.tolist()]
    for words in YES_AND_NO:
        if set(labels) == words.keys():
            return np.array([words[label] for label in labels], float)
    numbers = pl.Series(labels).cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        raise ReplayError(
            f"{who} has the classes {listed(classes)}, which do not say what is worth most. Fit it on numbers, such as"
            " 0 and 1, or give a function of the pairs that returns the probability that you want."
        )
    return numbers.to_numpy()


@dataclass(frozen=True, eq=False)
class PairScorer(Model):
    """A classifier's score is the outcome that it expects, such as the probability of a click."""

    model: Asked
    feed: Feed

    @property
    def needs(self) -> Needs:
        return self.feed.needs

    @property
    def gives_margins(self) -> bool:
        return gives_margins(self.model)

    @property
    def reading(self) -> str:
        is_classifier = classes_of(self.model) is not None
        what = "margin" if self.gives_margins else "predicted probability" if is_classifier else "prediction"
        return f"the {what} of {name_of(self.model)} for each (context, action) pair, from {self.feed.description}"

    def scores(self, contexts: Contexts) -> Floats:
        return contexts.remembered(self, lambda: contexts.choices.laid_out(self.at(contexts)))

    def at_logged(self, batch: Batch) -> Floats:
        return self.at(batch, batch.choices.cells_of(batch.chosen))

    def at(self, contexts: Contexts, cells: Ints | None = None) -> Floats:
        return np.concatenate([self._checked(frame) for frame in self.feed.pairs(contexts, cells)])

    def _checked(self, frame: pl.DataFrame) -> Floats:
        who, table = f"The scorer {name_of(self.model)}", table_for(self.model, self.feed, frame)
        with users_code(who):
            answer = np.asarray(self._answer(table, who))
        answer = answer[:, 0] if answer.shape == (len(frame), 1) else answer
        if answer.shape != (len(frame),) or answer.dtype.kind not in "biuf":
            raise ReplayError(
                f"{who} returned {answer.dtype} of shape {answer.shape} for {len(frame):,} pairs. It must return one"
                " number for each, as predict_proba(pairs)[:, 1] does."
            )
        if not (is_finite := np.isfinite(answer)).all():
            pair = frame.row(int(is_finite.argmin()), named=True)
            raise ReplayError(f"{who} gave no finite score for {pair!s:.200}. It must score missing values too.")
        return answer.astype(float, copy=False)

    def _answer(self, table: Handed, who: str) -> object:
        model: Fitted = self.model
        if library_of(model) == "xgboost" and not hasattr(model, "fit"):
            from xgboost import DMatrix

            return model.predict(DMatrix(table, enable_categorical=True))
        if (classes := classes_of(model)) is None:
            return model.predict(table)
        worth = worth_of(classes, who)
        if not self.gives_margins:
            return model.predict_proba(table) @ worth
        if hasattr(model, "decision_function") and len(classes) == 2:
            return model.decision_function(table) * np.sign(worth[1] - worth[0])
        return worth[np.searchsorted(classes, model.predict(table))]


@dataclass(frozen=True, eq=False)
class FunctionScorer(PairScorer):
    """Its model is a function or an expression of the pairs."""

    spec: str | None = None  # Where it was imported from, by which it can be stored.

    def _answer(self, table: Handed, who: str) -> object:
        return called(cast(FrameFunction, self.model), cast(pl.DataFrame, table))
