"""`replay.simulate`, and the ad world with its truth for any SPEC."""

from collections.abc import Mapping
from typing import TypedDict, Unpack

from replay.api.live import with_experts_opened
from replay.api.specs import PolicyLike, Several, opened
from replay.errors import ReplayError
from replay.files import PathName, check_output
from replay.learners import LearnerLike, as_learner
from replay.learners.state import Learner
from replay.logs.formats import Data, paths_in
from replay.policies.specs import code_in, free_name, named
from replay.simulation.ads import AdWorld
from replay.simulation.catalogue import World, worlds_for
from replay.simulation.environment import check_count
from replay.simulation.job import play_all
from replay.simulation.result import Simulation


class WorldOptions(TypedDict, total=False):
    actions: int | None
    experts: int | None
    segments: int | None
    dimensions: int | None
    shape: str | None
    label: str | None
    context: str | list[str] | None


class AdClicks(AdWorld):
    """Each ad has its own appeal, audience and time of day. `seed` picks the world, not the traffic."""

    def true_value(self, policy: PolicyLike, rows: int = 100_000) -> float:
        """The click rate that a policy earns on fresh visitors."""
        return self.value_of(opened(policy), rows)


def simulate(
    learners: Several[LearnerLike] = "exp4",
    environment: World | AdWorld | Data | None = None,
    *,
    rounds: int = 20_000,
    seeds: int = 5,
    seed: int = 0,
    rate: float | str | None = None,
    baseline: float | str | None = None,
    log: PathName | None = None,
    progress: bool = True,
    **options: Unpack[WorldOptions],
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
    players = _players(learners, rate, baseline)
    worlds = worlds_for(players, environment, {name: value for name, value in options.items() if value is not None})
    inputs = [] if isinstance(environment, World | AdWorld) else paths_in(environment)
    if log is not None:
        check_output(log, inputs)
    return play_all(players, worlds, rounds, seeds, seed, log, progress).having_read(*inputs)


def _players(learners: object, rate: float | str | None, baseline: float | str | None) -> dict[str, Learner]:
    def player(spec: object) -> Learner:
        learner = with_experts_opened(as_learner(given := code_in(spec)))
        return learner.tuned(rate=rate, baseline=baseline) if isinstance(given, str) else learner

    if isinstance(learners, list | tuple | Mapping) and not learners:
        raise ReplayError("No learners were given. Name one, such as exp4.")
    if isinstance(learners, Mapping):
        return {str(name): player(each) for name, each in learners.items()}
    players: dict[str, Learner] = {}
    for each in learners if isinstance(learners, list | tuple) else [learners]:
        ((name, given),) = named(each).items()
        learner = player(given)
        players[free_name(name if isinstance(given, str) else learner.name, players)] = learner
    return players
