"""One decision from a dict, in microseconds. The row skips Polars, and is scored by the same code as a batch.

That works where the policy reads only encoded contexts. Anything else, and any unusual value, takes the way of a batch.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from math import nan
from numbers import Integral, Real
from typing import NoReturn, cast

import numpy as np
import polars as pl

from replay.api.prediction import Decision, typed_ids
from replay.arrays import Floats, Ints
from replay.compiling import compiled
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.cells.spelling import Spelling
from replay.logs.choices import Choices, Memory
from replay.logs.needs import Kind, Needs, Reading
from replay.models.columns import Category, Clock, Column, Features, Number
from replay.models.encoding import ContextEncoder, Encoder
from replay.policies.base import Policy
from replay.policies.drawing import landing
from replay.training.trained import Trained

LARGEST = float(np.finfo(np.float32).max)


class NeedsFrameError(Exception):
    """Only Polars can do this."""


class _NoFrame:
    """It stands where a frame or a column would, so that Polars cannot be reached by mistake after a fork."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else NeedsFrameError

    def __getitem__(self, key: object) -> NoReturn:
        raise NeedsFrameError

    __contains__ = __getitem__

    def __len__(self) -> NoReturn:
        raise NeedsFrameError


class OneRow(Choices):
    """The choices of a single context."""

    ids = cast(pl.Series, _NoFrame())

    def __init__(self, codes: Ints, fixed: bool, memory: Memory) -> None:
        vars(self).update(codes=codes, fixed=fixed, memory=memory)

    def uniform(self, total: float = 1.0) -> Floats:
        return np.full(self.codes.shape, total / self.codes.shape[1]) if self.fixed else super().uniform(total)

    def best(self, scores: Floats) -> Floats:
        return _best(scores, self.codes)


@compiled()
def _best(scores: Floats, codes: Ints) -> Floats:
    """NumPy would take longer to call than this takes to run."""
    top, shares = -np.inf, np.zeros(scores.shape)
    for column in range(scores.shape[1]):
        top = max(top, scores[0, column]) if codes[0, column] >= 0 else top
    for column in range(scores.shape[1]):
        shares[0, column] = scores[0, column] == top and codes[0, column] >= 0
    return shares / shares.sum()


class OneContext(Contexts):
    frame = cast(pl.DataFrame, _NoFrame())

    def __init__(self, choices: Choices, memory: dict[Hashable, object]) -> None:
        vars(self).update(choices=choices, memory=memory)

    def __len__(self) -> int:
        return 1


@dataclass(frozen=True)
class _Cell:
    """How one column's usual values are encoded."""

    name: str
    codes: dict[str, float] | None = None  # For labels.
    is_plain: bool = False  # A label that is not known is no other spelling of one that is.
    is_time: bool = False

    @classmethod
    def of(cls, column: Column, kind: Reading | None) -> _Cell:
        holds = kind.holds if isinstance(kind, Spelling) else None
        if isinstance(column, Category) and (holds or kind is Kind.CATEGORY):
            codes = {label: float(code) for code, label in enumerate(column.known)}
            return cls(column.name, codes, is_plain=holds in ("label", "nothing", "whole", None))
        if isinstance(column, Number) and (holds in ("number", "whole", "truth", "duration") or kind is Kind.MEASURE):
            return cls(column.name)
        if isinstance(column, Clock):
            return cls(column.name, is_time=True)
        raise NeedsFrameError

    def unusual(self, value: object) -> list[float]:
        """For all but plain numbers and known labels."""
        if value is None:
            return [nan, nan] if self.is_time else [nan]
        if self.is_time:
            if not isinstance(value, datetime) or value != value:
                raise NeedsFrameError
            moment = value.astimezone(UTC) if value.tzinfo else value
            return [moment.hour + moment.minute / 60, moment.isoweekday()]
        if self.codes is None:
            if not isinstance(value, Real | np.bool_):
                raise NeedsFrameError
            return [float(value) if abs(float(value)) <= LARGEST else nan]
        label = (
            str(value).lower()
            if isinstance(value, bool | np.bool_)
            else str(value)
            if isinstance(value, Integral | str)
            else ""
        )
        if label in self.codes:
            return [self.codes[label]]
        if not self.is_plain or not label or label != label.strip() or ("." in label and label[-1].isdigit()):
            raise NeedsFrameError
        return [nan]


@dataclass(frozen=True, eq=False)
class _Encoding:
    encoder: ContextEncoder
    cells: list[_Cell]
    example: Features

    @classmethod
    def of(cls, encoder: ContextEncoder, example: Features) -> _Encoding:
        kinds = encoder.inputs.kinds
        return cls(encoder, [_Cell.of(column, kinds.get(column.name)) for column in encoder.contexts.columns], example)

    def features(self, context: Mapping[str, object]) -> Features:
        row: list[float] = []
        for cell in self.cells:
            value, codes = context[cell.name], cell.codes
            if codes is None and isinstance(value, (float, int)) and -LARGEST <= value <= LARGEST and not cell.is_time:
                row.append(value)
            elif codes and isinstance(value, str) and value in codes:
                row.append(codes[value])
            else:
                row += cell.unusual(value)
        return Features(np.array(row, np.float32, ndmin=2), self.example.levels, self.example.rare)


@dataclass(frozen=True, eq=False)
class Decider:
    """A policy made ready for some actions. It never changes, so threads may share it."""

    policy: Policy
    encodings: list[_Encoding]
    choices: OneRow
    actions: list[object]  # As a decision gives them back.
    codes: dict[str, int]  # Each candidate that it has met, by its text. That of an empty one is -1.

    @classmethod
    def of(cls, trained: Trained, candidates: list[str] | None = None) -> Decider | None:
        """For the policy's own actions, or for those candidates and all that it knows. None if it needs Polars."""
        policy, example = trained.frozen, Contexts(trained.probe.head(1), trained.actions)
        if not isinstance(policy, Policy) or trained.slots or (candidates is None and trained.actions is None):
            return None
        with suppress(NeedsFrameError):
            _check_encoded(trained.needs)
            policy.probabilities(example)
            encodings = [
                _Encoding.of(key, cast(Features, each))
                for key, each in example.memory.items()
                if isinstance(key, ContextEncoder)
            ]
            known = [each.encoder.ids for each in encodings if isinstance(each.encoder, Encoder)]
            texts = pl.concat([*known, pl.Series(candidates or [], dtype=pl.String)])
            ids = trained.actions if candidates is None else as_ids(texts).drop_nulls().unique(maintain_order=True)
            assert ids is not None
            choices = replace(
                Choices.everywhere(ids, 1), codes=np.arange(len(ids), dtype=np.int32)[None], fixed=candidates is None
            )
            example = Contexts(example.frame)
            vars(example)["choices"] = choices
            policy.probabilities(example)  # All that it works out about these ids is kept with the choices.
            codes = dict(zip(texts, index_in(as_ids(texts), ids).tolist(), strict=True))
            ready = cls(
                policy,
                encodings,
                OneRow(choices.codes, choices.fixed, choices.memory),
                typed_ids(ids, trained).to_list(),
                codes,
            )
            policy.probabilities(OneContext(ready.choices, {each.encoder: each.example for each in encodings}))
            return ready
        return None

    def decide(self, context: Mapping[str, object], draw: float, offered: list[object] | None = None) -> Decision:
        choices = self.choices
        if offered is not None:
            choices = OneRow(
                np.array([self.codes[str(each)] for each in offered], np.int32, ndmin=2), False, choices.memory
            )
        row = OneContext(choices, {each.encoder: each.features(context) for each in self.encodings})
        column, chance = landing(self.policy.probabilities(row), 0, draw)
        if not chance > 0:
            raise NeedsFrameError
        return (offered or self.actions)[column], chance


def _check_encoded(needs: Needs) -> None:
    """A column of ready-made answers, such as `choice:` reads, is no context."""
    if len(needs.inputs) < len(needs.columns):
        raise NeedsFrameError
