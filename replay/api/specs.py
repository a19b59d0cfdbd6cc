"""What users may give for a policy, an expert or a learner, and the saved policies among those opened."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

import polars as pl

from replay.files import PathName
from replay.models.catalogue import ESTIMATORS, ActionClassifier
from replay.models.estimators import Booster, Fittable
from replay.policies.adapters import FrameFunction
from replay.policies.base import TargetPolicy
from replay.policies.given import Wrapper
from replay.policies.specs import is_rule, named, unwrapped

type Several[T] = T | Sequence[T] | Mapping[str, T]
type PolicyLike = PathName | TargetPolicy | pl.Expr | FrameFunction | Fittable | Booster | Wrapper
type ExpertLike = PolicyLike | ActionClassifier


def is_saved(given: object) -> bool:
    spec = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(spec, str) or is_rule(spec):
        return False
    return spec.endswith(".replay") or (not spec.endswith(".py") and Path(spec).is_file())


def opened(given: object, trust: str | Iterable[str] = ()) -> object:
    """With the saved policy that it names, or wraps, in place of the name."""
    if isinstance(wrapper := unwrapped(given), Wrapper):
        inner, *settings = vars(wrapper).values()
        return type(wrapper)(opened(inner, trust), *settings)
    if not is_saved(given) or (isinstance(given, str) and given in ESTIMATORS):
        return given
    from replay.storage.file import read  # It loads every learner and model.

    return read(cast(PathName, given), trust)


def all_opened(given: object, argument: str, trust: str | Iterable[str] = ()) -> dict[str, PolicyLike]:
    """By name. What is not a policy is refused later, against the log."""
    return {name: cast(PolicyLike, opened(each, trust)) for name, each in named(given, argument).items()}


def files_in(*given: object) -> list[str]:
    """The saved policies that SPECs name, alone or in lists and dicts."""
    specs = (spec for each in given if each is not None for spec in map(_innermost, named(each).values()))
    return [str(Path(cast(PathName, spec)).absolute()) for spec in specs if is_saved(spec)]


def _innermost(given: object) -> object:
    given = unwrapped(given)
    return _innermost(next(iter(vars(given).values()))) if isinstance(given, Wrapper) else given
