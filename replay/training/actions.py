"""Training on a log of discrete actions: experts are refitted as the log doubles, and learners replay what follows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from replay.agents.observer import AdviceObserver
from replay.auditing.leaks import find_leaks
from replay.errors import ReplayError
from replay.experts.pool import Pool
from replay.learners.protocol import Problem, Tally
from replay.logs.log import Log
from replay.logs.needs import NOTHING, Needs
from replay.logs.values import sorted_ids
from replay.policies.counts import ActionCounts
from replay.policies.learned import LearnedPolicy, Provenance
from replay.training import entry
from replay.training.probe import made_up_rows
from replay.training.replaying import Run, replay
from replay.training.split import Split
from replay.training.survey import Survey

BASELINE_ROWS = 10_000


@dataclass
class ActionRun(Run):
    pool: Pool | None
    survey: Survey
    seed: int

    @classmethod
    def start(cls, learners: dict[str, Any], experts: Any, log: Log, rows: int, problem: Problem) -> ActionRun:
        pool = entry.chosen_pool(learners, experts, log)
        observers = entry.observers_for(learners, log.between(0, rows), problem.seed)
        stops = _stops(log, rows) if pool and pool.inputs else [0, rows]
        first = stops[0] or max(min(rows // 4, BASELINE_ROWS), 1)
        needs = Needs.union(each.needs for each in (*observers.values(), pool) if each)
        survey = Survey.of(log, needs, sorted({first, *stops[1:]}), problem.seed)
        keep = _keep(log, problem.mode)
        kept = log.density * (keep * log.census.events / log.census.rows if keep else 1)
        problem = replace(
            problem,
            actions=log.census.most_candidates or len(log.actions),
            horizon=max(round((rows - stops[0]) * kept), 1),
            usual_loss=survey.usual_loss(first),
        )
        run = cls(log, entry.started(learners, observers, pool, problem), rows, pool, survey, problem.seed)
        run._learn(stops, keep)
        return run

    @classmethod
    def resume(cls, policy: LearnedPolicy, experts: Any, log: Log, rows: int, seed: int) -> ActionRun:
        entrant, pool = entry.resumed(policy, experts, log)
        survey = Survey.of(log, entrant.agent.needs | (pool.needs if pool else NOTHING), [rows], seed)
        run = cls(log, [entrant], rows, pool, survey, seed)
        run._learn([0, rows], _keep(log, entrant.mode))
        return run

    def _learn(self, stops: list[int], keep: float | None) -> None:
        unadvised = [each for each in self.entrants if not each.is_advised]
        if stops[0] and unadvised:
            # They need no experts, so they learn from the first rows too, but all are scored on the same ones.
            replay(self.log.between(0, stops[0]), unadvised, keep, self.rows)
            for each in unadvised:
                each.tally, each.logged_loss, each.curve = Tally(), 0.0, []
        for start, stop in pairwise(stops):
            self._refit(start)
            replay(self.log.between(start, stop), self.entrants, keep, self.rows)
        self._refit(self.rows)

    def _refit(self, before: int) -> None:
        """Experts that have seen only the rows before that one."""
        if self.pool:
            observer: AdviceObserver = next(each.agent.observer for each in self.entrants if each.is_advised)
            if not before:
                observer.experts = self.pool.experts
            elif np.ptp((sample := self.survey.samples[before]).reward) or not observer.experts:
                # Rows without a click have nothing to teach, and must not replace what was learned before.
                observer.experts = self.pool.fit(sample, self.seed)

    def policy(self, split: Split, explore: float, earlier: LearnedPolicy | None) -> LearnedPolicy:
        log, winner, sample = self.log, self.winner, self.survey.sample
        needs = winner.agent.observer.needs
        inputs = {name: sample.column(name, kind) for name, kind in needs.inputs}
        leaks = [leak.reason for leak in find_leaks(sample, pl.DataFrame(inputs), log.cluster_key)] if inputs else []
        history = Provenance.of(winner.learner, log, split.rows, needs, [self.survey.stretches], earlier)
        if (fingerprint := history.fingerprints[-1]).window > 1:
            counts = ActionCounts.of(sample, fingerprint.columns, log.between(0, self.rows), split.whole)
            history = replace(history, counts=[*history.counts, counts])
        history = replace(history, leaks=list(dict.fromkeys([*history.leaks, *leaks])))
        if self.pool and winner.is_advised:
            weights = dict(zip(self.pool.names, winner.weights, strict=True))
            history = replace(history, weights=weights, default_experts=self.pool.is_default)
        actions = None if log.roles.candidates else log.actions
        if actions is not None and earlier and earlier.actions is not None and log.declared_actions is None:
            actions = sorted_ids(pl.concat([earlier.actions, actions]))  # A short log may not show them all.
        probe = made_up_rows(self.survey.stretches.frame, needs, log.roles.candidate_features)
        return LearnedPolicy(winner.agent, explore, actions, log.roles.candidates, history, probe)

    @property
    def experts(self) -> list[str]:
        return self.pool.names if self.pool else []


def _stops(log: Log, rows: int) -> list[int]:
    """Where experts are fitted. The last fit sees every training row."""
    if rows < 4:
        raise ReplayError(f"{rows} rows are too few to fit experts on and then replay. Use a longer log.")
    if log.census.lowest_reward == log.census.highest_reward:
        raise ReplayError(
            f"Every row has the same {log.roles.outcome}, so no expert can be fitted: nothing tells a good action"
            " from a bad one. Use a log in which the outcome varies, such as one with clicks."
        )
    return [rows // 4, rows // 2, rows]


def _keep(log: Log, mode: str) -> float | None:
    """The constant of rejection sampling: the smallest propensity per event."""
    if mode != "rejection":
        return None
    if log.roles.propensity_column:
        return log.census.smallest_chance
    return min(log.map(lambda batch: float((batch.propensity / batch.events).min())))
