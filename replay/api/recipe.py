"""The arguments that `train` and `backtest` share, checked."""

from collections.abc import Iterable
from typing import Literal

from replay.api.specs import all_opened, files_in
from replay.errors import ReplayError
from replay.learners.protocol import MODES, Problem
from replay.logs.log import Log
from replay.logs.page_facts import PageFacts
from replay.policies.constrained import Constraints, Ids, Share, Shares
from replay.training.pricing import check_ids
from replay.training.settings import Recipe, chosen_learners, shared_experts
from replay.training.trained import Trained


def recipe_of(
    log: Log,
    learner: object,
    experts: object,
    rate: object,
    baseline: object,
    mode: Literal["ips", "rejection"] | None,
    explore: float,
    constraints: Constraints,
    trust: str | Iterable[str],
    seed: int,
) -> tuple[Recipe, list[str]]:
    """With the files that following it reads."""
    if mode not in (None, *MODES):
        raise ReplayError(f"--mode is {mode!r}, but must be 'ips' or 'rejection'.")
    if not 0 <= explore <= 1:
        raise ReplayError(f"--explore is {explore}, but must be a share of the traffic, from 0 to 1, such as 0.05.")
    learners = chosen_learners(learner, rate, baseline, log)
    shared = shared_experts(learners, experts)
    pool = None if shared is None else all_opened(shared, "experts", trust)
    recipe = Recipe(learners, pool, Problem(mode=mode or "ips", seed=seed), explore, constraints)
    return recipe, [*log.paths, *files_in(shared)]


def constraints_of(
    log: Log, earlier: Trained | None, exclude: Ids | None, max_share: Shares | None, max_change: Share | None
) -> Constraints:
    """An earlier policy's limits stay, except for each kind that is given anew."""
    before = earlier.constraints if earlier else Constraints()
    constraints = before.updated(exclude, max_share, max_change)
    if constraints and log.roles.continuous:
        raise ReplayError(f"A continuous action cannot be limited by shares of traffic. Leave out {constraints}.")
    if constraints.caps_traffic and (
        (earlier and earlier.slots) or ((facts := PageFacts.of(log)) and facts.may_collide)
    ):
        raise ReplayError(
            "--max-share and --max-change limit one action at a time, and would not hold on a page without repeats."
            " Leave them out; --exclude works on pages."
        )
    if constraints.named:
        served: Iterable[str] = [] if earlier is None or earlier.actions is None else earlier.actions
        check_ids(constraints, [*log.actions(), *served, *before.named])
    return constraints
