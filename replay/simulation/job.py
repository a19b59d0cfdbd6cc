"""Learners played live against a known truth."""

from collections.abc import Iterator

import numpy as np

from replay.errors import ReplayError
from replay.files import PathName
from replay.learners import Fkm
from replay.learners.protocol import Problem
from replay.learners.state import Learner
from replay.logs.writing import write_frames
from replay.render.progress import tracked
from replay.simulation.catalogue import World
from replay.simulation.environment import ContinuousEnvironment
from replay.simulation.episodes import ContinuousEpisode, DiscreteEpisode, Episode, checkpoints
from replay.simulation.regret import Regret
from replay.simulation.result import Simulation


def play_all(
    players: dict[str, Learner],
    worlds: dict[str, World],
    rounds: int,
    seeds: int,
    seed: int,
    log: PathName | None,
    progress: bool,
) -> Simulation:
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


def _run(learner: Learner, world: World, problem: Problem) -> Episode:
    if isinstance(learner, Fkm) and isinstance(world, ContinuousEnvironment):
        return ContinuousEpisode(learner, world, problem)
    if isinstance(learner, Fkm) or isinstance(world, ContinuousEnvironment):
        raise ReplayError(
            f"{learner.name} cannot play {world.name}: fkm plays the continuous environments, convex and floor-price,"
            " and the other learners play the rest."
        )
    return DiscreteEpisode(learner, world, problem)


def _play(run: Episode, stretches: Iterator[int], log: PathName | None) -> None:
    if log is None:
        sum(stretches)
    elif isinstance(run, DiscreteEpisode):
        write_frames((run.frame() for _ in stretches), log)
    else:
        raise ReplayError(
            "fkm plays points of a sphere, which have no density to log. For a log of continuous actions, use"
            " replay.FloorPrice().frame(rows)."
        )
