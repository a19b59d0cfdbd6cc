"""The text that names a policy, and the name that each policy goes by."""

import os
import re
from collections.abc import Container, Mapping
from itertools import chain, count
from typing import cast

from replay.errors import ReplayError
from replay.models.users.asking import name_of
from replay.policies.fixed import Always, Uniform
from replay.policies.given import Explore, GivenScorer, Softmax
from replay.policies.importing import SPECS, imported

COLUMN_SPECS = ("always", "choice", "prob", "scores", "around", "shares")
WRAPPERS = {"softmax": Softmax, "epsilon": Explore}


def named(given: object, argument: str = "policies") -> dict[str, object]:
    """One thing, a list or a dict of them, by name. Text may be `NAME=SPEC`; a SPEC alone is its own name."""
    if isinstance(given, Mapping):
        found = {str(name): each for name, each in given.items()}
    else:
        found = {}
        for each in given if isinstance(given, list | tuple) else [given]:
            name, each = labelled(each)
            if name in found and isinstance(each, str):
                raise ReplayError(f"Two {argument} are named {name!r}. Give them different names, with NAME=SPEC.")
            found[free_name(name, found)] = each
    if not found:
        raise ReplayError(f"No {argument} were given. Give at least one: {SPECS}.")
    return found


def free_name(name: str, taken: Container[str]) -> str:
    return next(each for each in chain([name], (f"{name} {number}" for number in count(2))) if each not in taken)


def labelled(given: object) -> tuple[str, object]:
    if isinstance(given, str):
        match = re.fullmatch(r"([^=:/\\]+)=(.+)", given)
        return (match[1].strip(), match[2].strip()) if match else (given, given)
    if isinstance(given, os.PathLike):
        return os.fspath(given), given
    if isinstance(given, Always):
        return f"always:{given.action}", given
    if isinstance(given, GivenScorer):
        return labelled(given.model)[0] + f" × {given.times}" * bool(given.times), given
    if isinstance(given, Softmax):
        return f"softmax:{given.temperature:g}:{labelled(given.scorer)[0]}", given
    if isinstance(given, Explore):
        return f"epsilon:{given.epsilon:g}:{labelled(given.policy)[0]}", given
    return "uniform" if isinstance(given, Uniform) else name_of(given), given


def is_rule(spec: str) -> bool:
    return spec == "uniform" or spec.partition(":")[0] in (*COLUMN_SPECS, *WRAPPERS)


def unwrapped(given: object) -> object:
    """A SPEC such as epsilon:0.1:SPEC, as the wrapper that it stands for. Anything else comes back as it is."""
    kind, *rest = given.split(":", 2) if isinstance(given, str) else [""]
    if kind not in WRAPPERS:
        return given
    if len(rest) < 2 or not rest[1]:
        raise ReplayError(f"{given!r} needs a number and then a policy, as in {kind}:0.1:scores:pctr.")
    return WRAPPERS[kind](rest[1], cast(float, rest[0]))  # It checks its number, which may come as text.


def code_in(given: object) -> object:
    """The object that a SPEC such as file.py:object names. Anything else comes back as it is."""
    spec = os.fspath(given) if isinstance(given, os.PathLike) else given
    return imported(spec) if isinstance(spec, str) and not is_rule(spec) and spec.rpartition(":")[0] else spec
