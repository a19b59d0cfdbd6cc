"""Contexts and their actions as features."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, Matrix
from replay.compiling import compiled
from replay.errors import ReplayError
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.cells.settle import settle
from replay.logs.cells.spelling import Spelling
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs, Reading, without_advice
from replay.logs.validation import convert
from replay.models.columns import Category, Columns, Features, commonest, picked
from replay.models.features import extended_table, rows_for

ID = "__action"


@dataclass(frozen=True)
class Inputs:
    """The columns that a model reads. Each keeps its spelling, however a later file happens to type it."""

    kinds: dict[str, Reading]
    candidate_features: str | None = None
    action: str | None = None  # The column's name, by which a user's pipeline may ask for it.

    @classmethod
    def of(cls, log: Log, purpose: str = "Fitting a model") -> Inputs:
        described = log.roles.candidate_features or log.action_features is not None
        names = log.roles.context if described else log.context(purpose)
        return cls(dict(log.spellings(names)), log.roles.candidate_features, log.roles.action)

    @property
    def needs(self) -> Needs:
        columns = Needs(frozenset(self.kinds.items()), choices=True)
        return columns | Needs.of([self.candidate_features] if self.candidate_features else [])

    def frame(self, contexts: Contexts) -> pl.DataFrame:
        columns = {name: contexts.column(name, kind) for name, kind in self.kinds.items()}
        labels = [name for name, kind in self.kinds.items() if kind is Kind.CATEGORY]
        frame = pl.DataFrame(columns or {"nothing": np.zeros(len(contexts))})
        return frame.cast(dict.fromkeys(labels, pl.String))


@dataclass(frozen=True)
class Pairs:
    """Contexts, each beside some actions."""

    contexts: Features
    actions: Features  # The first column is the id.
    index: Ints  # Rows × choices: a row of `actions`, or -1.
    offset: Floats | None = None  # Rows × choices: another model's log-odds.
    age: Floats | None = None  # When fitting: each row's age, from 1 for the log's first to 0 for its last.
    is_grid: bool = False  # Every row has every action, so what depends on the action alone can be worked out once.

    @property
    def codes(self) -> Ints:
        """Each row of `actions` by its place among the encoder's ids, or -1."""
        return self.actions.first_codes

    def log_odds(self, shares: Floats) -> Floats:
        """Of each choice, from rows × the encoder's ids. The last column is for any other id."""
        return _log_odds(shares, self.codes, self.index)


@compiled(nogil=True, error_model="numpy")
def _log_odds(shares: Floats, codes: Ints, index: Ints) -> Floats:
    found = np.empty(index.shape, shares.dtype)
    for row in range(index.shape[0]):
        for choice in range(index.shape[1]):
            share = min(max(shares[row, min(codes[index[row, choice]], shares.shape[1] - 1)], 1e-4), 1 - 1e-4)
            found[row, choice] = np.log(share / (1 - share))
    return found


@dataclass(frozen=True, eq=False)
class ContextEncoder:
    inputs: Inputs
    contexts: Columns

    @property
    def needs(self) -> Needs:
        return self.inputs.needs

    def features(self, contexts: Contexts) -> Features:
        return contexts.remembered(self, lambda: self.contexts.features(self.inputs.frame(contexts)))

    def matrix(self, contexts: Contexts, is_dense: bool = False) -> Matrix:
        """The contexts, as any estimator can take them."""
        return contexts.remembered((self, is_dense), lambda: self.contexts.matrix(self.features(contexts), is_dense))

    def own_matrix(self, contexts: Contexts) -> Matrix:
        """For our own models, which answer alike in either form. A sparse row is slow to make."""
        is_dense = len(contexts) == 1 or self.contexts.is_mostly_filled(self.features(contexts))
        return self.matrix(contexts, is_dense)

    def columns(self, contexts: Contexts, wanted: Ints) -> Matrix:
        return picked(self.own_matrix(contexts), wanted)


@dataclass(frozen=True, eq=False)
class Encoder(ContextEncoder):
    """It encodes the actions too."""

    actions: Columns
    action_features: pl.DataFrame | None  # The side table at fitting; a later one adds to it.
    spellings: dict[str, Spelling]  # Of those of its columns whose text holds no labels.
    positions: tuple[int, int] = (0, 0)  # The first and last of its sample. They matter only while fitting.

    @classmethod
    def fit(cls, sample: Batch, inputs: Inputs) -> Encoder:
        """The sample was read with `inputs.needs`."""
        contexts = Columns.fit(inputs.frame(sample))
        table = sample.action_features
        texts = [] if table is None else [each for each in table[:, 1:] if each.dtype == pl.String]
        spellings = {each.name: found for each in texts if not (found := settle(each, is_text=False)).is_label}
        unfitted = cls(inputs, contexts, contexts, None if table is None else _spelled(table, spellings), spellings)
        ids = Category(ID, commonest(sample.action))
        positions = int(sample.position.min()), int(sample.position.max())
        return replace(unfitted, actions=Columns.fit(unfitted._logged_actions(sample), ids), positions=positions)

    @property
    def ids(self) -> pl.Series:
        """The actions that have a code."""
        ids = self.actions.columns[0]
        assert isinstance(ids, Category)
        return ids.known

    def pairs(self, contexts: Contexts) -> Pairs:
        """Each context with each of its choices."""
        return contexts.remembered((self, "pairs"), lambda: self._pairs(contexts))

    def actions_among(self, contexts: Contexts) -> Features:
        """A row for each of the choices' ids."""
        return contexts.choices.remembered(self, lambda: self._features_of(contexts.choices.ids, contexts))

    def logged_pairs(self, batch: Batch) -> Pairs:
        """Each context with its logged action alone."""
        actions = batch.remembered((self, "logged"), lambda: self.actions.features(self._logged_actions(batch)))
        first, last = self.positions
        age = ((last - batch.position) / max(last - first, 1)).clip(0, 1)
        return Pairs(self.features(batch), actions, np.arange(len(batch), dtype=np.int32)[:, None], age=age)

    def _pairs(self, contexts: Contexts) -> Pairs:
        choices = contexts.choices
        if not self.inputs.candidate_features:
            return Pairs(self.features(contexts), self.actions_among(contexts), choices.codes, is_grid=choices.fixed)
        frame = self._described(choices.ids.gather(choices.codes[choices.offered]), contexts)
        actions = self.actions.features(
            frame.hstack(_fields(contexts.beside_candidates(self.inputs.candidate_features)))
        )
        index = np.where(choices.offered, choices.offered.cumsum().reshape(choices.codes.shape) - 1, -1)
        return Pairs(self.features(contexts), actions, index.astype(np.int32))

    def _features_of(self, ids: pl.Series, contexts: Contexts) -> Features:
        """Batch after batch offers the same actions, so the last answer is kept."""
        last_ids, table, features = vars(self).get("_last", (None, None, None))
        if last_ids is not ids or table is not contexts.action_features:
            features = self.actions.features(self._described(ids, contexts))
            vars(self)["_last"] = ids, contexts.action_features, features
        return features

    def _logged_actions(self, batch: Batch) -> pl.DataFrame:
        frame = self._described(batch.action.cast(pl.String), batch)
        if not self.inputs.candidate_features:
            return frame
        name, pieces = self.inputs.candidate_features, batch.pieces()
        chosen = [each.beside_candidates(name).gather(each.choices.cells_of(each.chosen)) for each in pieces]
        return frame.hstack(_fields(pl.concat(chosen)))

    def _described(self, ids: pl.Series, contexts: Contexts) -> pl.DataFrame:
        """The ids, each with its row of the side table; an id without one has missing features."""
        frame = ids.to_frame(ID)
        if self.action_features is None:
            return frame
        given, table = vars(self).get("_joined", (None, self.action_features))
        if (later := contexts.action_features) is not given:  # Batch after batch brings the same table.
            table = (
                self.action_features
                if later is None
                else extended_table(self.action_features, _spelled(later, self.spellings))
            )
            vars(self)["_joined"] = later, table
        return frame.hstack(_cleaned(rows_for(ids, table)))


def _spelled(table: pl.DataFrame, spellings: dict[str, Spelling]) -> pl.DataFrame:
    for name in spellings.keys() & table.columns:
        values, bad = convert(table[name], spellings[name])
        if bad is not None:
            wrong = table[name].filter(bad).to_list()[0]
            must_be = without_advice(spellings[name].value)
            raise ReplayError(f"In the action features, {name} is {wrong!r:.60}, but must be {must_be}.")
        table = table.with_columns(values)
    return table


def _fields(entries: pl.Series) -> pl.DataFrame:
    """Candidates' features, named apart from the side table's."""
    frame = entries.struct.unnest() if isinstance(entries.dtype, pl.Struct) else entries.to_frame("features")
    return _cleaned(frame.rename(lambda name: f"candidate.{name}"))


def _cleaned(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(as_ids(column) for column in frame if column.dtype == pl.String)
