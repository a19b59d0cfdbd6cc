"""The actions open to each row. Everything per action is a rows × choices array aligned with `codes`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints
from replay.logs.cells.ids import as_ids, index_in

type Memory = list[tuple[object, object]]


@dataclass(frozen=True, eq=False)
class Choices:
    ids: pl.Series  # The actions that these rows mention, as text.
    codes: Ints  # Places in `ids`; -1 pads the rows that have fewer candidates than the widest.
    fixed: bool  # Every row has every action, in the order of `ids`.
    memory: Memory = field(default_factory=list)

    @classmethod
    def everywhere(cls, ids: pl.Series, rows: int) -> Choices:
        return cls(ids, np.broadcast_to(np.arange(len(ids), dtype=np.int32), (rows, len(ids))), fixed=True)

    @classmethod
    def listed(cls, candidates: pl.Series) -> Choices:
        counts = candidates.list.len().fill_null(0).to_numpy()
        flat = candidates.filter(counts > 0).explode()
        spelled = as_ids(distinct := flat.unique())
        flat = as_ids(flat) if flat.dtype == pl.String and not spelled.equals(distinct) else flat
        ids = spelled.drop_nulls().unique().sort()
        codes = np.full((len(counts), counts.max(initial=1)), -1, np.int32)
        codes[np.arange(codes.shape[1]) < counts[:, None]] = index_in(flat, ids)
        return cls(ids, codes, fixed=False)

    def remembered[T](self, subject: object, compute: Callable[[], T]) -> T:
        """What follows from `ids` and that very object, worked out once."""
        for known, found in self.memory:
            if known is subject:
                return found  # type: ignore[return-value]
        self.memory.append((subject, new := compute()))
        return new

    def places_in(self, known: pl.Series) -> Ints:
        """Each of `ids` among other ids, or -1."""
        return self.remembered(known, lambda: index_in(self.ids, known))

    def among(self, allowed: pl.Series) -> Choices:
        """The other candidates become padding, and all keep their places."""
        return replace(self, codes=np.where(self.codes_in(allowed) >= 0, self.codes, np.int32(-1)))

    @cached_property
    def offered(self) -> Flags:
        return np.broadcast_to(True, self.codes.shape) if self.fixed else self.codes >= 0

    @cached_property
    def counts(self) -> Ints:
        return np.full(*self.codes.shape) if self.fixed else self.offered.sum(axis=1)

    def spread(self, per_id: np.ndarray, padding: float = 0) -> np.ndarray:
        """One value for each of `ids`, laid out as rows × choices."""
        if self.fixed:
            return np.broadcast_to(per_id, self.codes.shape)
        return np.append(per_id, np.array(padding, per_id.dtype))[self.codes]

    def laid_out(self, per_pair: Floats) -> Floats:
        """One value for each action on offer, row by row, as rows × choices."""
        if len(per_pair) == self.codes.size:
            return per_pair.reshape(self.codes.shape)
        table = np.zeros(self.codes.shape)
        table[self.offered] = per_pair
        return table

    def cells_of(self, columns: Ints) -> Ints:
        """Where one choice of each row stands among those values."""
        before = columns if self.fixed else self.offered.cumsum(axis=1)[np.arange(len(columns)), columns] - 1
        return self.counts.cumsum() - self.counts + before

    def codes_in(self, known: pl.Series) -> Ints:
        """`codes` as places among other ids: -1 for padding, and for an action that they lack."""
        return self.spread(self.places_in(known), padding=-1)

    def gather(self, table: Floats, known: pl.Series, absent: float) -> Floats:
        """A rows × known ids array, laid out as rows × choices."""
        if not self.fixed:
            codes = self.codes_in(known)
            return np.where(codes >= 0, np.take_along_axis(table, codes, axis=1), absent)
        places = self.places_in(known)
        if np.array_equal(places, np.arange(table.shape[1])):
            return table
        return np.where(places >= 0, table.take(places, axis=1), absent)

    def scatter(self, values: Floats, known: pl.Series, absent: float, dtype: type = float) -> Floats:
        """The reverse of `gather`: a rows × choices array, laid out as rows × known ids."""
        table: Floats = np.full((len(values), len(known) + 1), absent, dtype)  # The last column takes all the others.
        np.put_along_axis(table, np.asarray(self.codes_in(known)), values, axis=1)
        return table[:, :-1]

    def column_of(self, codes: Ints) -> Ints:
        """Where each row's action, given by its place in `ids`, stands among its choices; or -1."""
        if self.fixed:
            return codes
        match = (self.codes == codes[:, None]) & self.offered
        return np.where(match.any(axis=1), match.argmax(axis=1), -1)

    def offer(self, rows: Ints, codes: Ints) -> Flags:
        """Whether each of those rows offers the action with that code."""
        return np.ones(len(rows), bool) if self.fixed else np.asarray((self.codes[rows] == codes[:, None]).any(axis=1))

    def uniform(self, total: float = 1.0) -> Floats:
        if self.fixed:
            return np.broadcast_to(total / self.codes.shape[1], self.codes.shape)
        return self.offered * (total / self.counts[:, None])

    def best(self, scores: Floats) -> Floats:
        """All probability on the highest score on offer. Ties split evenly, so the order of actions cannot matter."""
        if not self.fixed:
            scores = np.where(self.offered, scores, -np.inf)
        top = scores == scores[np.arange(len(scores)), scores.argmax(axis=1), None]  # Quicker than max on short rows.
        top = top if self.fixed else top & self.offered
        return top.astype(float) if np.count_nonzero(top) == len(top) else top / top.sum(axis=1, keepdims=True)

    def confine(self, probabilities: Floats) -> Floats:
        """Share out among a row's candidates what a policy gave to other actions; evenly, if it gave them nothing.

        Without candidates the rows stay short of 1: the rest is traffic that the log cannot speak for.
        """
        return probabilities if self.fixed else self.normalised(probabilities)

    def normalised(self, weights: Floats) -> Floats:
        """Each row adding up to 1; evenly, if it has no weight."""
        total = weights.sum(axis=1, keepdims=True)
        if total.min(initial=1) > 0:
            return np.divide(weights, total, dtype=float)
        return np.divide(weights, total, out=self.uniform().copy(), where=total > 0)

    def totals(self, values: Floats) -> Floats:
        """A rows × choices array summed for each of `ids`."""
        if self.fixed:
            return np.einsum("ij->j", values)
        return np.bincount(self.codes[self.offered], values[self.offered], len(self.ids)).astype(float)
