"""A policy kept within a business's limits, by a price for each action and a toll on leaving production.

The best policy under such limits is a linear programme, and these are its dual variables. A small temperature splits
the traffic where actions tie, which exact shares may need.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, Json
from replay.compiling import compiled
from replay.errors import ReplayError, as_share
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.needs import CHOICES, Needs
from replay.logs.roles import split_names
from replay.policies.base import UNSCORED, Policy, TargetPolicy, Wrapping
from replay.policies.drawing import Drawing
from replay.policies.mixtures import Exploring

type Share = float | str  # 0.2, or "20%".
type Ids = str | int | Iterable[object]
type Shares = Share | Iterable[Share] | Mapping[str, Share] | Mapping[int, Share]  # Text may be ID=SHARE.
EVERY = ""  # No id is empty, so this stands for all the actions.
NEGLIGIBLE = 16.0  # As the logarithm of odds.


@dataclass(frozen=True)
class Constraints:
    exclude: tuple[str, ...] = ()
    max_share: dict[str, float] = field(default_factory=dict)  # By id.
    max_change: float | None = None

    def __bool__(self) -> bool:
        return bool(self.exclude) or self.caps_traffic

    @property
    def caps_traffic(self) -> bool:
        """Unlike a ban, such a limit holds over all the rows together, and needs prices."""
        return bool(self.max_share) or self.max_change is not None

    def updated(self, exclude: Ids | None, max_share: Shares | None, max_change: Share | None) -> Constraints:
        """With what the user gave in place of the same kind of limit. A share of 1 is no limit."""
        found = self if exclude is None else replace(self, exclude=tuple(dict.fromkeys(_ids(exclude))))
        found = found if max_share is None else replace(found, max_share=_shares(max_share))
        change = self.max_change if max_change is None else _share("--max-change", max_change)
        return replace(found, max_change=None if change == 1 else change)

    @property
    def named(self) -> list[str]:
        return [id for id in (*self.exclude, *self.max_share) if id != EVERY]

    def ceilings(self, ids: Iterable[str]) -> Floats:
        """The most traffic that each may get."""
        every, banned = self.max_share.get(EVERY, 1.0), set(self.exclude)
        return np.array([0.0 if each in banned else self.max_share.get(each, every) for each in ids])

    def to_dict(self) -> Json:
        shares = {id: share for id, share in self.max_share.items() if id != EVERY}
        each = self.max_share.get(EVERY)
        return {"exclude": list(self.exclude), "max_share": each, "max_shares": shares, "max_change": self.max_change}

    def __str__(self) -> str:
        shares = [f"--max-share {id}{'=' * bool(id)}{share:g}" for id, share in self.max_share.items()]
        change = [f"--max-change {self.max_change:g}"] if self.max_change is not None else []
        return " ".join([*[f"--exclude {','.join(self.exclude)}"] * bool(self.exclude), *shares, *change])


def _ids(given: Ids) -> list[str]:
    texts = (
        split_names(given) if isinstance(given, str) else map(str, given if isinstance(given, Iterable) else [given])
    )
    return as_ids(pl.Series(list(texts), dtype=pl.String)).drop_nulls().to_list()


def _shares(given: Shares) -> dict[str, float]:
    pairs: list[tuple[object, object]] = list(given.items()) if isinstance(given, Mapping) else []
    if not isinstance(given, Mapping):
        several = given if isinstance(given, Iterable) and not isinstance(given, str) else split_names(str(given))
        pairs = [str(each).rpartition("=")[::2] for each in several]
    found = {"".join(_ids([id])): _share("--max-share", share) for id, share in pairs}
    if len(found) < len(pairs):
        raise ReplayError("--max-share gives two shares for the same actions. Give one.")
    return found if any(share < 1 for share in found.values()) else {}


def _share(flag: str, given: object) -> float:
    if not 0 <= (share := as_share(given)) <= 1:
        raise ReplayError(
            f"{flag} is {given!r:.60}, but must be a share of the traffic from 0 to 1, such as 0.2 or 20%."
        )
    return share


@dataclass(frozen=True, eq=False)
class Constrained(Wrapping):
    policy: Policy  # As it would act with no limits, and no exploration.
    constraints: Constraints
    ids: pl.Series
    prices: Floats  # For each id, and last for any other. A banned action's is infinite.
    temperature: float
    production: Policy | None  # Where the change from it is limited.
    toll: float
    epsilon: float  # The share that is spread evenly over the actions that are not banned.

    def __post_init__(self) -> None:
        if len(self.prices) != len(self.ids) + 1:
            raise ValueError("its prices do not fit its actions")

    @cached_property
    def needs(self) -> Needs:
        return Needs.union([CHOICES, *(each.needs for each in (self.policy, self.production) if each)])

    def probabilities(self, contexts: Contexts) -> Floats:
        choices, base = contexts.choices, self.production.probabilities(contexts) if self.production else None
        prices = choices.remembered(self, lambda: self.prices[choices.places_in(self.ids)])
        values, chances = worth(self.policy, contexts), np.zeros(choices.codes.shape)
        _all_priced(chances, values, choices.codes, prices, base, self.temperature, self.toll, self.epsilon)
        return chances

    def preferences(self, contexts: Contexts) -> Floats:
        return worth(self.policy, contexts).clip(UNSCORED) - self.prices[contexts.choices.codes_in(self.ids)]

    def drawing(self, contexts: Contexts) -> Drawing:
        prices = self.prices[contexts.choices.codes_in(self.ids)]
        if self.production or not np.isin(self.prices, (0, np.inf)).all():
            own = Drawing.of(self.preferences(contexts), replace(self, epsilon=0.0).probabilities(contexts))
        else:  # It only bans some actions, which leaves the order of the others as it was.
            own = self.policy.drawing(contexts)
            own = own._replace(chances=own.chances * (prices == 0), liking=own.liking - prices)
        return Drawing.mixing(
            [(1 - self.epsilon, own), (self.epsilon, Drawing.of(np.where(prices < np.inf, 0, -prices)))]
        )


def unlimited(policy: TargetPolicy) -> TargetPolicy:
    """As it was learned, before any limits or exploration."""
    return policy.policy if isinstance(policy, Constrained | Exploring) else policy


def worth(policy: Policy, contexts: Contexts) -> Floats:
    """Its scores, if it simply plays the best. Otherwise prices tilt its own probabilities, at a temperature of 1."""
    if (scorer := policy.played_scorer) is None:
        return np.log(policy.probabilities(contexts) + np.exp(-2 * NEGLIGIBLE))
    return scorer.values(contexts)


@compiled(nogil=True, error_model="numpy")
def _all_priced(
    chances: Floats,
    values: Floats,
    codes: Ints,
    prices: Floats,
    base: Floats | None,
    temperature: float,
    toll: float,
    epsilon: float,
) -> None:
    for row in range(len(values)):
        priced(
            chances[row],
            values[row],
            codes[row],
            prices,
            None if base is None else base[row],
            temperature,
            toll,
            epsilon,
        )


@compiled(forceinline=True, error_model="numpy")
def priced(
    chances: Floats,
    values: Floats,
    codes: Ints,
    prices: Floats,
    base: Floats | None,
    temperature: float,
    toll: float,
    epsilon: float,
) -> float:
    """Fills in one row's probabilities. It returns the surplus, whose slope in a price is minus that one's chance.

    Production's traffic on an action, in `base`, stays there unless the best one's net value is higher by the toll.
    """
    top, allowed, total = -np.inf, 0, 0.0
    for column in range(len(values)):
        chances[column] = max(values[column], UNSCORED) - prices[codes[column]] if codes[column] >= 0 else -np.inf
        top, allowed = max(top, chances[column]), allowed + (chances[column] > -np.inf)
    for column in range(len(values)):
        total += _odds((chances[column] - top) / temperature)
    surplus, moved, best = 0.0, 1.0, top + temperature * np.log(total)
    if base is not None:
        for column in range(len(values)):
            pull = (chances[column] - best + toll) / temperature
            moved -= base[column] * _staying(pull)
            surplus += base[column] * (
                max(pull, 0.0) + (np.log1p(np.exp(-abs(pull))) if abs(pull) < NEGLIGIBLE else 0.0)
            )
    for column in range(len(values)):
        net = chances[column]
        chance = max(moved, 0.0) * _odds((net - top) / temperature) / total
        if base is not None:
            chance += base[column] * _staying((net - best + toll) / temperature)
        chances[column] = (1 - epsilon) * chance + epsilon / allowed if net > -np.inf else 0.0
    return best + temperature * surplus if allowed else 0.0


@compiled(forceinline=True, error_model="numpy")
def _odds(gap: float) -> float:
    return np.exp(gap) if gap > -NEGLIGIBLE else 0.0


@compiled(forceinline=True, error_model="numpy")
def _staying(pull: float) -> float:
    return 1 / (1 + np.exp(-pull)) if abs(pull) < NEGLIGIBLE else 1.0 * (pull > 0)
