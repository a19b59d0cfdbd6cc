"""`replay.simulate`: learners played live against a known truth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from replay.errors import ReplayError, suggestion
from replay.files import PathName, check_output
from replay.learners import Fkm, as_learner
from replay.learners.protocol import Problem
from replay.learners.state import Learner
from replay.logs.writing import write_frames
from replay.policies.spec import loaded, named
from replay.render.progress import tracked
from replay.simulation.ads import AdClicks
from replay.simulation.clicks import Ads
from replay.simulation.convex import Convex
from replay.simulation.environment import ContinuousEnvironment, Environment, check_count
from replay.simulation.floors import FloorPrice
from replay.simulation.regret import Regret
from replay.simulation.result import Simulation
from replay.simulation.runs import ContinuousRun, DiscreteRun, Run, checkpoints
from replay.simulation.sequences import Adversarial, Drifting, Stochastic
from replay.simulation.tables import Classification, Digits

World = Environment | ContinuousEnvironment
ENVIRONMENTS: dict[str, Any] = {
    kind.name: kind for kind in (Stochastic, Drifting, Adversarial, Ads, Digits, Convex, FloorPrice)
}


def simulate(
    learners: Any = "exp4",
    environment: Any = None,
    *,
    rounds: int = 20_000,
    seeds: int = 5,
    seed: int = 0,
    rate: float | str | None = None,
    baseline: float | str | None = None,
    log: PathName | None = None,
    progress: bool = True,
    **options: Any,
) -> Simulation:
    """Play each learner against the environment, and set its regret beside its bound.

    Args:
        learners: One, a list or a dict by name: ours, their names, or your own.
        environment: One of ours, its name, or a classification table. By default one that suits each learner.
        seeds, seed: How many runs to average, and the first run's seed. All learners meet the same rounds.
        rate, baseline: For the learners that are given by name.
        log: A file for the log that the first learner's first run produced.
        options: For an environment given by name or as a table: actions, experts, segments, dimensions, label, context.
    """
    check_count("rounds", rounds, 1, 10**12)
    check_count("seeds", seeds, 1, 10_000)
    check_count("seed", seed, 0, 2**62)
    players = _players(learners, rate=rate, baseline=baseline)
    worlds = _worlds(players, environment, {name: value for name, value in options.items() if value is not None})
    inputs = [environment] if isinstance(environment, str | PathLike) else []
    if log is not None:
        check_output(log, inputs)
    found: list[Regret] = []
    for name, learner in players.items():
        curves, loss = [], 0.0
        for number in range(seeds):
            run = _run(learner, worlds[name], Problem(mode="live", horizon=rounds, seed=seed + number))
            label = f"{name}, run {number + 1} of {seeds}"
            stretches = tracked(iter(run), int, label, rounds) if progress else iter(run)
            _play(run, stretches, None if found or number else log)
            curves.append(run.regret)
            loss += run.loss / (rounds * seeds)
        at = checkpoints(rounds)
        bounds = run.learner.bound(run.problem, at.astype(float))
        proved = bounds is not None and learner.is_textbook
        found.append(Regret(name, worlds[name].name, run.rival, at, np.array(curves), bounds, proved, loss))
    return Simulation(found, rounds, seeds, seed)


def _players(learners: Any, **settings: Any) -> dict[str, Learner]:
    if isinstance(learners, list | tuple | Mapping) and not learners:
        raise ReplayError("No learners were given. Name one, such as exp4.")
    if isinstance(learners, Mapping):
        return {str(name): as_learner(loaded(each), **settings) for name, each in learners.items()}
    players: dict[str, Learner] = {}
    for each in learners if isinstance(learners, list | tuple) else [learners]:
        ((name, given),) = named(each).items()
        learner = as_learner(loaded(given), **settings)
        name = name if isinstance(given, str) else learner.name
        numbered = (f"{name} {number}" if number > 1 else name for number in range(1, len(players) + 2))
        players[next(free for free in numbered if free not in players)] = learner
    return players


def _worlds(players: Mapping[str, Learner], given: Any, options: dict[str, Any]) -> dict[str, World]:
    if given is not None:
        return dict.fromkeys(players, _world(given, options, set(options)))
    kinds = {name: Convex if isinstance(learner, Fkm) else Stochastic for name, learner in players.items()}
    unused = set(options) - {field.name for kind in kinds.values() for field in fields(kind)}
    return {name: _world(kind.name, options, unused) for name, kind in kinds.items()}


def _world(given: Any, options: dict[str, Any], required: set[str]) -> World:
    """The environment, made with those of the options that it takes. It must take the `required` ones."""
    if isinstance(given, World | AdClicks):
        takes, make = set(), lambda: Ads(given) if isinstance(given, AdClicks) else given
    elif isinstance(given, str) and given == "ads":
        takes, make = {"actions", "experts"}, lambda actions=10, **rest: Ads(AdClicks(actions), **rest)
    elif isinstance(given, str) and given in ENVIRONMENTS:
        make = ENVIRONMENTS[given]
        takes = set() if make is Digits else {field.name for field in fields(make)}
    elif isinstance(given, str) and not set(given) & set("./*") and not Path(given).exists():
        raise ReplayError(f"There is no environment or file called {given!r}. {suggestion(given, ENVIRONMENTS)}")
    else:
        takes, make = {"label", "context"}, lambda **rest: Classification(given, **rest)
    if extra := sorted(required - takes):
        raise ReplayError(f"This environment takes no {extra[0]}. Its options: {', '.join(sorted(takes)) or 'none'}.")
    return make(**{name: value for name, value in options.items() if name in takes})


def _run(learner: Learner, world: World, problem: Problem) -> Run:
    if isinstance(learner, Fkm) and isinstance(world, ContinuousEnvironment):
        return ContinuousRun(learner, world, problem)
    if isinstance(learner, Fkm) or isinstance(world, ContinuousEnvironment):
        raise ReplayError(
            f"{learner.name} cannot play {world.name}: fkm plays the continuous environments, convex and floor-price,"
            " and the other learners play the rest."
        )
    return DiscreteRun(learner, world, problem)


def _play(run: Run, stretches: Iterator[int], log: PathName | None) -> None:
    if log is None:
        sum(stretches)
    elif isinstance(run, DiscreteRun):
        write_frames((run.frame() for _ in stretches), log)
    else:
        raise ReplayError("fkm plays points of a sphere, which have no density to log. See FloorPrice().frame(rows).")
