"""A training run: experts are refitted as the log doubles, and learners replay what follows."""

from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from replay.arrays import one_thread
from replay.errors import ReplayError, listed
from replay.learners import Exp4, Fkm
from replay.learners.exp4 import Exp4State
from replay.learners.protocol import Problem
from replay.learners.state import Learner
from replay.logs.census import Census
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.page_facts import PageFacts
from replay.logs.slots import Slots
from replay.models.examples import Whole
from replay.policies.base import TargetPolicy
from replay.policies.resolving import as_policy
from replay.training.defaults import BLEND, DefaultPool, MixedPool
from replay.training.pool import Pool
from replay.training.provenance import check_same_outcome
from replay.training.replaying import Entrant, replay
from replay.training.samples import SAMPLE_ROWS, Samples
from replay.training.trained import Trained
from replay.training.trainers import trainer_for
from replay.training.trainers.base import Trainer
from replay.training.trainers.continuous import FkmTrainer
from replay.training.trainers.experts import ExpertTrainer

BASELINE_ROWS = 10_000
FEWEST_ROWS = 4


@dataclass
class Run:
    """Learners that have been through the first `rows` of a log."""

    log: Log
    census: Census
    rows: int
    entrants: list[Entrant]
    pool: Pool | None
    samples: Samples

    @classmethod
    def start(cls, learners: dict[str, Learner], experts: object, log: Log, rows: int, problem: Problem) -> Run:
        is_advised = any(isinstance(learner, Exp4) for learner in learners.values())
        _check_experts(experts, is_advised, listed(learners))
        pool = _new_pool(experts, log, rows) if is_advised else None
        stops = _stops(log, rows) if pool and pool.inputs else [0, rows]
        keep, census = _keep(log, problem.mode), log.census()
        kept = log.density * (keep * census.events / census.rows if keep else 1)
        problem = replace(problem, horizon=max(round((rows - stops[0]) * kept), 1))

        def started(learner: Learner) -> Trainer:
            if isinstance(learner, Fkm):
                return FkmTrainer.start(learner, log.between(0, rows), problem)
            actions = census.most_candidates or len(log.actions())
            return trainer_for(learner, log.between(0, rows), replace(problem, actions=actions), pool)

        entrants = [Entrant(name, learner.name, started(learner)) for name, learner in learners.items()]
        _meet_slots(entrants, log)
        first = stops[0] or max(min(rows // 4, BASELINE_ROWS), 1)
        samples = Samples.of(log, _needs(entrants, pool), sorted({first, *stops[1:]}), problem.seed)
        usual, is_common = samples.usual_loss(first)
        for entrant in entrants:
            # Doubly robust losses need no baseline, so the default pool's may as well stand still.
            is_default = isinstance(pool, DefaultPool) and isinstance(entrant.trainer, ExpertTrainer)
            entrant.trainer.state.expect(usual, is_settled=is_common or is_default)
        return cls(log, census, rows, entrants, pool, samples)._learned(stops, keep, problem.seed)

    @classmethod
    def resume(cls, policy: Trained, experts: object, log: Log, rows: int, seed: int) -> Run:
        """From a copy of the policy's trainer."""
        as_policy(policy, log, "The policy to resume")
        history, trainer = policy.history, replace(policy.trainer, state=deepcopy(policy.trainer.state))
        read = {name.lower() for name in history.context}
        added = [name for name in log.roles.context if name.lower() not in read]
        if added and experts is None and (history.default_experts or history.learner in ("s-exp3", "monster")):
            raise ReplayError(
                f"A resumed policy keeps its context, which lacks {listed(added)}. Train a new one for that."
            )
        _check_experts(experts, isinstance(trainer, ExpertTrainer), history.learner)
        stops = [0, rows]
        pool: Pool | None = None
        if isinstance(trainer, ExpertTrainer) and history.default_experts and experts is None:
            pool = DefaultPool.resumed(trainer.experts, trainer.weights, round(rows * log.density))
            trainer.experts, stops = pool.experts, _doublings(rows) if rows >= FEWEST_ROWS else stops
            trainer.state.restart(np.array(pool.prior))
        elif isinstance(trainer, ExpertTrainer):
            pool = _resumed_pool(trainer, experts, log, rows)
            trainer.consult(pool.experts)
        trainer.meet_log(log)
        entrants = [Entrant(history.learner, history.learner, trainer)]
        _meet_slots(entrants, log)
        samples = Samples.of(log, _needs(entrants, pool), list(filter(None, stops)), seed)
        check_same_outcome(history, log, samples.whole)
        keep = _keep(log, trainer.state.problem.mode)
        return cls(log, log.census(), rows, entrants, pool, samples)._learned(stops, keep, seed)

    @property
    def winner(self) -> Entrant:
        """It is chosen on the replayed rows, before the held-out ones are touched."""
        return min(self.entrants, key=lambda each: np.inf if each.totals.mean_loss is None else each.totals.mean_loss)

    @property
    def needs(self) -> Needs:
        return _needs(self.entrants, self.pool)

    @property
    def slots(self) -> Slots | None:
        return _slots_of(self.log)

    def advise(self, experts: dict[str, TargetPolicy]) -> None:
        """From now on, these experts take the place of their namesakes."""
        for entrant in self.entrants:
            self._advise(entrant, experts)

    def _learned(self, stops: list[int], keep: float | None, seed: int) -> Run:
        advised = [each.trainer for each in self.entrants if isinstance(each.trainer, ExpertTrainer)]
        others = [
            Entrant(each.name, each.learner, each.trainer) for each in self.entrants if each.trainer not in advised
        ]
        if stops[0] and others:
            # They need no experts, so they learn from the first rows too, but all are scored on the same ones.
            replay(self.log.between(0, stops[0]), others, keep, self.rows)
        for start, stop in zip_longest(stops, stops[1:]):
            sample = self.samples.taken(start)
            # Rows without a click have nothing to teach, and must not replace what was learned before.
            if self.pool and self.pool.inputs and sample and (start == stops[0] or np.ptp(sample.reward)):
                self.advise(self.pool.fit(sample, seed, Whole(self.log.between(0, start), self.census)))
            del sample
            if stop:
                # The weights would follow the rounding of products. Users' own models keep their threads.
                with one_thread() if isinstance(self.pool, DefaultPool) else nullcontext():
                    replay(self.log.between(start, stop), self.entrants, keep, self.rows)
        return self

    def _advise(self, entrant: Entrant, experts: dict[str, TargetPolicy]) -> None:
        if not isinstance(trainer := entrant.trainer, ExpertTrainer):
            return
        trainer.consult(experts)
        if isinstance(self.pool, DefaultPool):
            trainer.reward_model = self.pool.blend if self._is_doubly_robust(trainer.state) else None
            for name in self.pool.set_aside:
                trainer.dismiss(name, BLEND)
                entrant.left_at.setdefault(name, entrant.totals)

    def _is_doubly_robust(self, state: Exp4State) -> bool:
        """On EXP4's defaults, unless a long log has clicks enough without, and IPS can pass over most of its rows."""
        is_default = (
            type(state) is Exp4State and state.rate == "adaptive" and state.baseline == state.problem.usual_loss
        )
        is_sparse = 4 * self.census.unusual_rows < self.census.rows
        return is_default and state.skips and not (is_sparse and self.rows > SAMPLE_ROWS)


def _slots_of(log: Log) -> Slots | None:
    """Those that a policy must fill without repeats."""
    facts = PageFacts.of(log)
    return facts.slots if facts and facts.may_collide else None


def _meet_slots(entrants: list[Entrant], log: Log) -> None:
    for entrant in entrants:
        if isinstance(entrant.trainer, ExpertTrainer):
            entrant.trainer.slots = _slots_of(log)


def _check_experts(experts: object, is_advised: bool, learners: str) -> None:
    if experts is not None and not is_advised:
        raise ReplayError(f"{learners} takes no experts. Leave out --expert.")


def _needs(entrants: list[Entrant], pool: Pool | None) -> Needs:
    return Needs.union(each.needs for each in (*(entrant.trainer for entrant in entrants), pool) if each)


def _new_pool(experts: object, log: Log, rows: int) -> Pool:
    rows = round(rows * log.density)
    return DefaultPool.new(log, rows) if experts is None else MixedPool.new(experts, log, rows)


def _resumed_pool(trainer: ExpertTrainer, experts: object, log: Log, rows: int) -> Pool:
    """The experts as they were, unless others are given under the same names."""
    names = list(trainer.experts)
    if experts is None:
        return Pool(names, trainer.experts)
    pool = _new_pool(experts, log, rows)
    if set(pool.names) != set(names):
        raise ReplayError(f"The policy's weights belong to the experts {listed(names)}. Give those, or none.")
    return replace(pool, names=names, ready=trainer.experts | pool.ready)


def _stops(log: Log, rows: int) -> list[int]:
    if rows < FEWEST_ROWS:
        raise ReplayError(f"{rows} rows are too few to fit experts on and then replay. Use a longer log.")
    if log.census().lowest_reward == log.census().highest_reward:
        raise ReplayError(
            f"Every row has the same {log.roles.outcome}, so no expert can be fitted: nothing tells a good action"
            " from a bad one. Use a log in which the outcome varies, such as one with clicks."
        )
    return _doublings(rows)


def _doublings(rows: int) -> list[int]:
    """Where experts are fitted. The last fit sees every training row."""
    return [rows // 4, rows // 2, rows]


def _keep(log: Log, mode: str) -> float | None:
    """The constant of rejection sampling: the smallest propensity per event."""
    if mode != "rejection":
        return None
    if log.roles.propensity_column:
        return log.census().smallest_chance
    return min(log.map(lambda batch: float((batch.propensity / batch.events).min())))
