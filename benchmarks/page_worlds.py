"""Pages of several slots with a known truth. Nothing here uses the library, so it can serve to check it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

KINDS = 4  # Of visitor.


@dataclass(frozen=True)
class Ranker:
    """Each slot takes the best that is left, or at a temperature a softmax of it; and with `epsilon`, any."""

    scores: np.ndarray  # Kinds × actions.
    temperature: float = 0.0
    epsilon: float = 0.0
    repeats: bool = False  # Each slot draws by itself, from all the actions.

    def chances(self, kinds, taken):
        left = np.ones_like(taken) if self.repeats else ~taken
        scores = np.where(left, self.scores[kinds], -np.inf)
        gaps = scores - scores.max(axis=1, keepdims=True)
        odds = np.exp(gaps / self.temperature) if self.temperature else (gaps == 0) * 1.0
        return (1 - self.epsilon) * odds / odds.sum(axis=1, keepdims=True) + self.epsilon * left / left.sum(
            axis=1, keepdims=True
        )

    def draw(self, rng, kinds, slots):
        pages, taken = np.zeros((len(kinds), slots), int), np.zeros((len(kinds), self.scores.shape[1]), bool)
        for slot in range(slots):
            running = self.chances(kinds, taken).cumsum(axis=1)
            pages[:, slot] = (running < rng.random((len(kinds), 1)) * running[:, -1:]).sum(axis=1)
            taken[np.arange(len(kinds)), pages[:, slot]] = True
        return pages

    def conditional(self, kinds, pages):
        """Pages × slots: the chance of each action, given those above it."""
        rows, found = np.arange(len(kinds)), np.zeros(pages.shape)
        taken = np.zeros((len(kinds), self.scores.shape[1]), bool)
        for slot, actions in enumerate(pages.T):
            found[:, slot] = self.chances(kinds, taken)[rows, actions]
            taken[rows, actions] = True
        return found

    def marginals(self, slots):
        """Kinds × slots × actions, exactly, by going through every set of actions that could stand above."""
        bits = 1 << np.arange(self.scores.shape[1])
        found = np.zeros((len(self.scores), slots, len(bits)))
        for kind, table in enumerate(found):
            sets, masses = np.zeros(1, int), np.ones(1)
            for slot in range(slots):
                steps = masses[:, None] * self.chances(np.full(len(sets), kind), sets[:, None] & bits > 0)
                table[slot] = steps.sum(axis=0)
                sets, places = np.unique((sets[:, None] | bits)[steps > 0], return_inverse=True)
                masses = np.bincount(places, steps[steps > 0])
        return found


@dataclass(frozen=True)
class PageWorld:
    """A click takes a look at the slot, and an ad that appeals. Two things can make slots affect each other."""

    appeal: np.ndarray  # Kinds × actions.
    looks: np.ndarray  # By slot.
    logger: Ranker
    stopping: float = 0.0  # Appealing ads keep the visitor from the slots below.
    crowding: float = 0.0  # Appealing ads take clicks from every other slot.

    @classmethod
    def of(cls, slots, actions, logger="softmax", rate=0.1, spread=0.5, seed=0, **clicks):
        rng = np.random.default_rng(seed)
        taste, noise = rng.normal(size=(2, KINDS, actions))
        appeal = (rate * np.linspace(0.6, 1.4, KINDS)[:, None] * np.exp(spread * taste - spread**2 / 2)).clip(max=0.9)
        scores = 0.5 * taste + noise
        loggers = {
            "uniform": Ranker(scores, epsilon=1.0),
            "softmax": Ranker(scores, temperature=1.5),
            "greedy": Ranker(scores, epsilon=0.3),
            "product": Ranker(scores, temperature=1.5, repeats=True),
        }
        return cls(appeal, 1 / np.sqrt(1 + np.arange(slots)), loggers[logger], **clicks)

    @property
    def slots(self):
        return len(self.looks)

    def rates(self, kinds, pages):
        appeal = self.appeal[kinds[:, None], pages]
        pull = appeal / self.appeal.mean()
        above, others = pull.cumsum(axis=1) - pull, pull.sum(axis=1, keepdims=True) - pull
        return appeal * self.looks * np.exp(-self.stopping * above - self.crowding * others / max(self.slots - 1, 1))

    def value(self, ranker):
        """Clicks per slot. It is exact unless the slots affect each other and the ranker draws at random."""
        if not self.stopping and not self.crowding:
            return float(
                np.einsum("ksa,ka,s->", ranker.marginals(self.slots), self.appeal, self.looks) / KINDS / self.slots
            )
        kinds = np.arange(400_000 if ranker.epsilon or ranker.temperature else KINDS) % KINDS
        return float(self.rates(kinds, ranker.draw(np.random.default_rng(1), kinds, self.slots)).mean())

    @cached_property
    def _marginals(self):
        return self.logger.marginals(self.slots)

    def log(self, rng, count, target=None):
        kinds = rng.integers(KINDS, size=count)
        pages = self.logger.draw(rng, kinds, self.slots)
        return self.rows(kinds, pages, rng.random(pages.shape) < self.rates(kinds, pages), target)

    def rows(self, kinds, pages, clicks, target=None):
        """A row for each slot, with propensities of every kind. `old_*` are production's scores, `new_*` a target's."""
        given, slots = self.logger.conditional(kinds, pages), np.arange(self.slots)
        columns = {
            "request_id": np.arange(len(kinds))[:, None],
            "slot": slots + 1,
            "kind": kinds[:, None],
            "ad": pages,
            "click": clicks * 1,
            "page_clicks": clicks.sum(axis=1, keepdims=True),
            "marginal": self._marginals[kinds[:, None], slots, pages],
            "conditional": given,
            "page": given.prod(axis=1, keepdims=True),
        }
        if target:
            columns["new marginal"] = target.marginals(self.slots)[kinds[:, None], slots, pages]
            columns["new conditional"] = target.conditional(kinds, pages)
            columns["new page"] = columns["new conditional"].prod(axis=1, keepdims=True)
            for name, ranker in ("old", self.logger), ("new", target):
                columns |= {f"{name}_{ad}": scores[kinds, None] for ad, scores in enumerate(ranker.scores.T)}
        return pl.DataFrame({name: np.broadcast_to(each, pages.shape).ravel() for name, each in columns.items()})

    def best(self, **settings):
        return Ranker(self.appeal / self.appeal.mean(), **settings)

    def without_differences(self):
        """Every ad earns the same for a kind of visitor, so that no policy has a lift."""
        return replace(self, appeal=self.appeal.mean(axis=1, keepdims=True) + 0 * self.appeal)


def spec_of(ranker, prefix="new"):
    """The same policy as the library names it."""
    spec = f"softmax:{ranker.temperature}:scores:{prefix}_*" if ranker.temperature else f"scores:{prefix}_*"
    return f"epsilon:{ranker.epsilon}:{spec}" if ranker.epsilon else spec
