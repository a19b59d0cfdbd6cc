"""A weighted mean of several models' expected outcomes, with weights from rows that none of them has seen."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from replay.arrays import Floats, one_thread
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.models.base import OutcomeModel

PRIOR_SPREAD = 0.3  # By about so much, a member's weight may differ from what it was.


@dataclass(frozen=True, eq=False)
class Blend(OutcomeModel):
    members: dict[str, OutcomeModel]
    weights: dict[str, float]

    @property
    def needs(self) -> Needs:
        return Needs.union(member.needs for member in self.members.values())

    def scores(self, contexts: Contexts) -> Floats:
        return self.expected(contexts) if len(self._heard) > 1 else self._heard[0][1].scores(contexts)

    def expected(self, contexts: Contexts) -> Floats:
        def mean() -> Floats:
            return reduce(iadd, (weight * member.expected(contexts) for weight, member in self._heard))

        return contexts.remembered(self, mean)

    @one_thread()
    def reweighted(self, unseen: Batch, news: float = 1.0) -> Blend:
        """Stacking, by least squares. It counts only how a member tells a row's actions apart, as a policy does.

        `news` is this log's share of all the rows that the weights will have been learned from.
        """
        from scipy.optimize import nnls

        levels, contrasts = np.concatenate([self._at_logged(piece) for piece in unseen.pieces()], axis=2)
        root, prior = np.sqrt(unseen.events), np.array([self.weights[name] for name in self.members])
        fixed, table = (np.vstack(rows).T * root[:, None] for rows in ([root**0, *levels], [*contrasts, unseen.reward]))
        table -= fixed @ np.linalg.lstsq(fixed, table, rcond=1e-6)[0]
        design, target = table[:, :-1], table[:, -1]
        sizes = np.square(design).sum(axis=1)
        noise = np.sqrt(sizes @ (target - design @ prior) ** 2 / max(sizes.sum(), 1e-300)) / PRIOR_SPREAD / news**0.5
        if not np.ptp(unseen.reward) or not noise:
            return self
        weights = nnls(np.vstack([design / noise, np.eye(len(prior))]), np.append(target / noise, prior))[0]
        weights = weights / weights.sum() if weights.any() else prior
        return replace(self, weights=dict(zip(self.members, weights.tolist(), strict=True)))

    def without(self, name: str) -> Blend:
        kept = {other: weight for other, weight in self.weights.items() if other != name}
        total = sum(kept.values())
        shares = {other: weight / total if total else 1 / len(kept) for other, weight in kept.items()}
        return Blend({other: self.members[other] for other in kept}, shares)

    @cached_property
    def _heard(self) -> list[tuple[float, OutcomeModel]]:
        return [(self.weights[name], member) for name, member in self.members.items() if self.weights[name]]

    def _at_logged(self, rows: Batch) -> Floats:
        """2 × members × rows: the mean over a row's actions, and by how much the logged one exceeds that."""
        even, tables = rows.choices.uniform(), [member.expected(rows) for member in self.members.values()]
        levels = np.array([(table * even).sum(axis=1) for table in tables])
        return np.stack([levels, [rows.at_logged(table) for table in tables] - levels])
