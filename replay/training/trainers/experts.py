"""The trainers of EXP4 and of EXP3 over experts."""

from dataclasses import dataclass, field, replace

import numpy as np

from replay.arrays import Floats, draws_at
from replay.errors import ReplayError
from replay.learners.exp4 import Exp4State
from replay.learners.protocol import Logged, Observations, Totals
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import CHOICES, Needs
from replay.logs.slots import Slots
from replay.models.base import OutcomeModel
from replay.policies.base import Policy, TargetPolicy, in_full
from replay.policies.filled import Arranged
from replay.policies.mixtures import Mixture
from replay.training.pool import Pool
from replay.training.trainers.base import DiscreteTrainer, Lesson

LIVE_SAMPLE_ROWS = 20_000
FEW_ROWS = 1000  # Many a sound estimator refuses fewer.


@dataclass(eq=False)
class ExpertTrainer(DiscreteTrainer):
    state: Exp4State
    experts: dict[str, TargetPolicy]
    reward_model: OutcomeModel | None = field(default=None, kw_only=True)  # With one, losses are doubly robust.
    slots: Slots | None = field(default=None, kw_only=True)  # With them, each expert is judged on the page it fills.

    @property
    def needs(self) -> Needs:
        return Needs.union([CHOICES, *(expert.needs for expert in self._advisers)])

    @property
    def _advisers(self) -> list[TargetPolicy]:
        experts, slots = self.experts.values(), self.slots
        return [Arranged(each, slots) if slots and isinstance(each, Policy) else each for each in experts]

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(self.experts, self.state.weights.tolist(), strict=True))

    def consult(self, refitted: dict[str, TargetPolicy]) -> None:
        """From now on. Each takes over the weight of its namesake."""
        self.experts = self.experts | refitted

    def dismiss(self, name: str, heir: str) -> None:
        names = list(self.experts)
        self.state.dismiss(names.index(name), names.index(heir))
        self.consult({name: self.experts[heir]})

    def observe(self, contexts: Contexts) -> Observations:
        """For live play, where an expert can only choose among the actions on offer."""
        advice = [contexts.choices.normalised(in_full(each).probabilities(contexts)) for each in self.experts.values()]
        return Observations(advice=np.stack(advice, axis=2))

    def freeze(self) -> Mixture:
        return Mixture(list(self.experts.values()), self.state.frozen_weights)

    def lesson(self, batch: Batch) -> Lesson:
        if not self.reward_model:
            return super().lesson(batch)
        expected = self.reward_model.expected(batch)
        surprise, rewards = (batch.reward - batch.at_logged(expected)) / batch.propensity, []
        for expert in self._advisers:
            advice = in_full(expert).probabilities(batch)
            rewards.append(np.einsum("ij,ij->i", advice, expected) + batch.at_logged(advice) * surprise)
        logged = Logged(batch.chosen, 0.0 - batch.reward, batch.propensity, batch.events)
        return Lesson(logged, Observations(advice=0.0 - np.column_stack(rewards)), np.arange(len(batch)))

    def learn(self, lesson: Lesson, keep: float | None = None) -> Totals:
        if self.reward_model and lesson.seen.advice is not None:
            return self.state.replay_estimates(lesson.seen.advice, lesson.logged.weight)
        return super().learn(lesson, keep)

    def _at_logged(self, batch: Batch) -> tuple[Observations, int]:
        def advice() -> Floats:
            table = np.empty((len(batch), len(self.experts)))
            for number, expert in enumerate(self._advisers if len(batch) else ()):
                table[:, number] = expert.logged_probability(batch)
            return table

        return Observations(advice=batch.remembered(("advice", *map(id, self.experts.values())), advice)), 0


@dataclass(eq=False)
class LiveExpertTrainer(ExpertTrainer):
    """Its experts learn from the rounds that it plays: learners at once, and models whenever the rounds double."""

    pool: Pool
    learners: list[DiscreteTrainer]
    sample: list[Batch] = field(default_factory=list)
    next_fit: int = 16

    @property
    def needs(self) -> Needs:
        return super().needs | self.pool.needs

    def pass_on(self, played: Batch) -> None:
        for learner in self.learners:
            learner.replay(played)
        if not self.pool.unfitted:
            return
        self.sample.append(self._thinned(replace(played, frame=played.frame.drop("candidates", strict=False))))
        if self.state.rows >= self.next_fit:
            sample, self.next_fit = Batch.concat(self.sample), 2 * self.state.rows
            self.sample = [self._thinned(sample)]
            try:
                self.consult(self.pool.fit(sample, self.state.problem.seed))
            except ReplayError:
                if len(sample) >= FEW_ROWS:
                    raise

    def _thinned(self, rows: Batch) -> Batch:
        return rows.take(draws_at(rows.position, self.state.problem.seed, "sample") < LIVE_SAMPLE_ROWS / self.next_fit)
