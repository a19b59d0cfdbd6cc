"""The actions to explore among. A production that never explores may never have shown the policy's."""

from dataclasses import replace
from functools import partial

import polars as pl

from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids, sorted_ids
from replay.logs.census import Offered
from replay.logs.log import Log
from replay.logs.passes import Both
from replay.policies.adapters import Expression
from replay.policies.base import TargetPolicy
from replay.policies.fixed import Always, Choice, FixedSplit, Scores
from replay.policies.mixtures import Exploring


def with_actions_of(policy: TargetPolicy, log: Log) -> tuple[Log, list[str]]:
    """The log with the policy's actions on offer too, unless the user listed them all; and those that this adds."""
    if log.declared_actions is not None or log.roles.candidates:
        return log, []
    match policy:
        case Exploring(inner):
            return with_actions_of(inner, log)
        case Choice() | Expression():
            shown, picked = log.fold(partial(_shown_and_picked, policy), replace(policy.needs, choices=False))[0]
            known, named = shown.ids, picked.ids
        case Always(action):
            known, named = log.actions(), as_ids(pl.Series([action]))
        case FixedSplit(ids):
            known, named = log.actions(), ids
        case Scores(columns):
            known, named = log.actions(), pl.Series(list(columns))
        case _:
            return log, []
    added = sorted_ids(named.filter(~named.is_in(known.implode())))
    return replace(log, declared_actions=sorted_ids(pl.concat([known, added]))), added.to_list()


def _shown_and_picked(policy: Choice | Expression, batch: Batch) -> Both[Offered, Offered]:
    picks = policy.picks(batch)
    # Scores are no actions, and the policy itself says so when it is asked.
    is_id = not picks.dtype.is_nested() and not (picks.dtype.is_float() and (picks != picks.round()).any())
    return Both(Offered(sorted_ids(batch.action)), Offered(sorted_ids(picks if is_id else batch.action)))
