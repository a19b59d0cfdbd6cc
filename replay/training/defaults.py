"""The pool that `train` uses when it is given no experts: models that differ, and a blend of them.

Before each refit, the last models meet the rows that have come since. Those rows set the blend's weights, and a model
that adds nothing to the blend is fitted no more.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.sample import thinned
from replay.models.base import OutcomeModel
from replay.models.blend import Blend
from replay.models.encoding import Encoder, Inputs
from replay.models.examples import Whole
from replay.models.forest import Apportioned, ForestForEachAction
from replay.models.kernel import MAX_ACTIONS, KernelRidge
from replay.models.network import SmallNetwork
from replay.models.pairs import PairModel
from replay.policies.base import TargetPolicy
from replay.policies.greedy import Argmax
from replay.policies.specs import named
from replay.training.anchor import LEAST_NEWS, click_model, corrected, imitation
from replay.training.pool import DEFAULT_ONLY, Pool

BLEND, EFFECTS, NETWORK = "blend", "effects", "network"
FIRST_SHARE = 0.6  # Of the blend, for `effects`. With few clicks it is the best guess.
LEAST_SHARE = 0.15  # A model's share of the blend is about the share of the error that it removes.
STREAMED_CLICKS = 100_000
KERNEL_ROWS, FOREST_ROWS, STACKING_ROWS = 60_000, 20_000, 60_000


def _kernel(effects: PairModel, sample: Batch, whole: Whole | None, seed: int) -> OutcomeModel:
    rows = thinned(sample, KERNEL_ROWS, seed)
    return PairModel.fit(KernelRidge(), effects.encoder, rows, rows.reward, seed)


def _forests(effects: PairModel, sample: Batch, whole: Whole | None, seed: int) -> OutcomeModel:
    rows = thinned(sample, FOREST_ROWS, seed)
    return PairModel.fit(ForestForEachAction(), effects.encoder, rows, rows.reward, seed)


def _classifier(effects: PairModel, sample: Batch, whole: Whole | None, seed: int) -> OutcomeModel:
    return Apportioned.fit(effects, sample, seed)


def _network(effects: PairModel, sample: Batch, whole: Whole | None, seed: int) -> OutcomeModel:
    return PairModel.fit(SmallNetwork(), effects.encoder, sample, sample.reward, seed, whole=whole)


class Contender(NamedTuple):
    fit: Callable[[PairModel, Batch, Whole | None, int], OutcomeModel]
    fewest_clicks: int  # Or other rows with an unusual outcome.
    most_actions: float = np.inf


CONTENDERS = {
    "kernel": Contender(_kernel, 50, MAX_ACTIONS),
    "forests": Contender(_forests, 50, 12),
    "classifier": Contender(_classifier, 50, MAX_ACTIONS),
    NETWORK: Contender(_network, 2_000),
}
# Few clicks cannot rank close experts by replay, so the starting weights say which usually wins.
PRIOR = {BLEND: 0.895, EFFECTS: 0.02, **dict.fromkeys(CONTENDERS, 0.02), "logger": 0.005}


@dataclass(kw_only=True)
class DefaultPool(Pool):
    rows: int  # That will be learned from.
    blend: Blend | None = None  # The latest.
    effects: PairModel | None = None  # As it was last fitted, with no correction since.
    before: PairModel | None = None  # The `effects` of the policy that is resumed.
    set_aside: dict[str, str] = field(default_factory=dict)  # Each with the reason.
    unseen_from: int = 0
    wanted: Collection[str] = ()  # These are never set aside for adding little.

    @classmethod
    def new(cls, log: Log, rows: int) -> DefaultPool:
        return cls(list(PRIOR), inputs=Inputs.of(log, "Training"), prior=list(PRIOR.values()), rows=rows)

    @classmethod
    def resumed(cls, experts: dict[str, TargetPolicy], weights: dict[str, float], rows: int) -> DefaultPool:
        """Its experts are refitted, so what was known of them counts for half."""
        models = {name: expert.model for name, expert in experts.items() if isinstance(expert, Argmax)}
        effects, blend = models[EFFECTS], models.get(BLEND)
        assert isinstance(effects, PairModel)
        blend = blend if isinstance(blend, Blend) else Blend({EFFECTS: effects}, {EFFECTS: 1.0})
        ready = {name: experts.get(name, Argmax(blend)) for name in PRIOR}
        prior = [(first + weights.get(name, 0.0)) / 2 for name, first in PRIOR.items()]
        inputs, kept = effects.encoder.inputs, blend if rows < effects.rows else None
        aside = {
            name: "it was not in the blend that was resumed" for name in CONTENDERS if kept and name not in kept.members
        }
        return cls(
            list(PRIOR), ready, inputs=inputs, prior=prior, rows=rows, blend=kept, before=effects, set_aside=aside
        )

    def fit(self, sample: Batch, seed: int, whole: Whole | None = None) -> dict[str, TargetPolicy]:
        assert whole
        if self.blend:
            self._review(sample, seed)
            logger = self._refit(sample, whole, seed)
        elif whole.rows > 2 * len(sample):  # A long log is slow to replay, so the first review comes before that.
            middle = int(sample.position[len(sample) // 2])
            logger = self._refit(sample.take(slice(len(sample) // 2)), whole.before(middle), seed)
            self._review(sample, seed)
        else:
            logger = self._refit(sample, whole, seed)
        return self._blended() | {"logger": Argmax(logger)}

    def correct(self, recent: Batch, rows: int, seed: int) -> dict[str, TargetPolicy]:
        """Far cheaper than `fit`: only `effects` learns, from a sample of the rows that have come since then."""
        assert self.inputs
        assert self.effects
        self._review(recent, seed)
        assert self.blend
        effects = corrected(self.effects, Encoder.fit(recent, self.inputs), recent, rows, seed)
        self.blend = replace(self.blend, members=self.blend.members | {EFFECTS: effects})
        self.unseen_from = int(recent.position[-1]) + 1
        return self._blended()

    def _blended(self) -> dict[str, TargetPolicy]:
        assert self.blend
        return {name: Argmax(model) for name, model in ({BLEND: self.blend} | self.blend.members).items()}

    def _refit(self, sample: Batch, whole: Whole, seed: int) -> PairModel:
        """Returns the model of production."""
        assert self.inputs
        logger = imitation(Encoder.fit(sample, self.inputs), sample)
        self._set_aside_unsuited(len(logger.encoder.ids), whole)
        shares = self.blend.weights if self.blend else self._first_shares()
        # Before the last fit, passes over the log are worth it only to see what the network makes of many clicks.
        is_in_full = whole.rows >= self.rows or (NETWORK in shares and whole.unusual_rows > STREAMED_CLICKS)
        self.effects = effects = click_model(logger, sample, whole, self.before, seed, is_in_full)
        members: dict[str, OutcomeModel] = {EFFECTS: effects}
        for name in (each for each in CONTENDERS if each in shares):
            if self.blend and self.before and self.rows < self.before.rows:
                members[name] = self.blend.members[name]  # It has seen more rows than this log has.
            else:
                fit, behind = CONTENDERS[name].fit, whole if is_in_full else None
                members[name] = fit(effects, sample, behind, seed) if np.ptp(sample.reward) else effects
        self.blend, self.unseen_from = Blend(members, shares), int(sample.position[-1]) + 1
        return logger

    def _set_aside_unsuited(self, actions: int, whole: Whole) -> None:
        for name, contender in CONTENDERS.items():
            if name in self.wanted or name in self.set_aside:
                continue
            if actions > contender.most_actions:
                self.set_aside[name] = f"the log has more than {contender.most_actions} actions"
                self.blend = self.blend.without(name) if self.blend and name in self.blend.members else self.blend
            elif not self.blend and whole.census.unusual_rows < contender.fewest_clicks:
                self.set_aside[name] = f"fewer than {contender.fewest_clicks:,} rows have an unusual outcome"

    def _first_shares(self) -> dict[str, float]:
        others = [name for name in CONTENDERS if name not in self.set_aside]
        return {EFFECTS: FIRST_SHARE if others else 1.0} | {name: (1 - FIRST_SHARE) / len(others) for name in others}

    def _review(self, sample: Batch, seed: int) -> None:
        assert self.blend
        if len(self.blend.members) == 1:
            return
        first = sample.position.searchsorted(self.unseen_from)  # A slice is no copy.
        unseen = thinned(sample.take(slice(int(first), None)), STACKING_ROWS, seed)
        news = self.rows / (self.rows + self.before.rows) if self.before else 1.0
        blend = self.blend.reweighted(unseen, max(news, LEAST_NEWS)) if len(unseen) else self.blend
        kept = (EFFECTS, *self.wanted)
        while weak := [name for name, share in blend.weights.items() if share < LEAST_SHARE and name not in kept]:
            blend = blend.without(min(weak, key=blend.weights.__getitem__))
        for name in (each for each in CONTENDERS if each not in blend.members):
            self.set_aside.setdefault(name, "the blend gained too little accuracy on validation rows")
        self.blend = blend


@dataclass(kw_only=True)
class MixedPool(Pool):
    """The user's experts, beside some that only the default pool can make."""

    defaults: DefaultPool
    borrowed: dict[str, str]  # Each one's name in the default pool.

    @classmethod
    def new(cls, experts: object, log: Log, rows: int) -> Pool:
        given = named(experts, "experts")
        borrowed = {name: each for name, each in given.items() if isinstance(each, str) and each in DEFAULT_ONLY}
        if not borrowed:
            return Pool.of(given, log)
        own = Pool.of({name: "uniform" if name in borrowed else each for name, each in given.items()}, log)
        defaults = replace(DefaultPool.new(log, rows), wanted=list(borrowed.values()))
        ready = {name: expert for name, expert in own.ready.items() if name not in borrowed}
        return cls(own.names, ready, own.unfitted, own.learners, defaults.inputs, defaults=defaults, borrowed=borrowed)

    def fit(self, sample: Batch, seed: int, whole: Whole | None = None) -> dict[str, TargetPolicy]:
        defaults = self.defaults.fit(sample, seed, whole)
        return super().fit(sample, seed, whole) | {name: defaults[own] for name, own in self.borrowed.items()}
