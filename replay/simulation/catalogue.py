"""The environments by name."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from replay.arrays import Json
from replay.errors import ReplayError, listed, suggestion
from replay.learners import Fkm
from replay.learners.state import Learner
from replay.logs.formats import Data
from replay.simulation.ads import AdWorld
from replay.simulation.clicks import Ads
from replay.simulation.convex import Convex
from replay.simulation.environment import ContinuousEnvironment, Environment
from replay.simulation.floors import FloorPrice
from replay.simulation.sequences import Adversarial, Drifting, Stochastic
from replay.simulation.tables import Classification, Digits

World = Environment | ContinuousEnvironment
ENVIRONMENTS: dict[str, type] = {
    kind.name: kind for kind in (Stochastic, Drifting, Adversarial, Ads, Digits, Convex, FloorPrice)
}


def worlds_for(players: Mapping[str, Learner], given: World | AdWorld | Data | None, options: Json) -> dict[str, World]:
    if given is not None:
        return dict.fromkeys(players, _world(given, options, set(options)))
    kinds = {name: Convex if isinstance(learner, Fkm) else Stochastic for name, learner in players.items()}
    unused = set(options) - {field.name for kind in kinds.values() for field in fields(kind)}
    return {name: _world(kind.name, options, unused) for name, kind in kinds.items()}


def _world(given: World | AdWorld | Data, options: Json, required: set[str]) -> World:
    """The environment, made with those of the options that it takes. It must take the `required` ones."""
    if isinstance(given, World | AdWorld):
        takes, make = set(), lambda: Ads(given) if isinstance(given, AdWorld) else given
    elif isinstance(given, str) and given == "ads":
        takes, make = {"actions", "experts"}, lambda actions=10, **rest: Ads(AdWorld(actions), **rest)
    elif isinstance(given, str) and given in ENVIRONMENTS:
        make = ENVIRONMENTS[given]
        takes = set() if make is Digits else {field.name for field in fields(make)}
    elif isinstance(given, str) and not set(given) & set("./*") and not Path(given).exists():
        raise ReplayError(f"There is no environment or file called {given!r}. {suggestion(given, ENVIRONMENTS)}")
    else:
        takes, make = {"label", "context"}, lambda **rest: Classification(given, **rest)
    if extra := sorted(required - takes):
        raise ReplayError(f"This environment takes no {extra[0]}. Its options are: {listed(sorted(takes)) or 'none'}.")
    return make(**{name: value for name, value in options.items() if name in takes})
