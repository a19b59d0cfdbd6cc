"""Logs with a known truth, chosen to be hard on confidence intervals. Used by intervals.py and by the tests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit


@dataclass(frozen=True)
class Regime:
    """`draw` makes a log whose column `target` is the judged policy's probability of the logged action."""

    family: str
    label: str
    draw: Callable[[np.random.Generator], pl.DataFrame]
    value: float
    lift: float
    scan: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    policies: dict = field(default_factory=lambda: {"target": "prob:target"})

    @property
    def relative_lift(self) -> float:
        return self.lift / abs(self.value - self.lift)


@dataclass(frozen=True)
class Weights:
    """A law of importance weights, and how each weight tilts the odds of a click."""

    values: np.ndarray
    chances: np.ndarray
    tilt: np.ndarray

    def click_rates(self, base):
        return base * self.tilt / (1 - base + base * self.tilt)

    def lift(self, base):
        return self.chances @ ((self.values - 1) * self.click_rates(base))

    def lifted(self, base, lift):
        """With the tilt of the favoured rows rescaled until the policy has exactly that lift."""

        def scaled(log_factor):
            return replace(self, tilt=self.tilt * np.exp(log_factor * (self.values > 1)))

        return scaled(brentq(lambda log_factor: scaled(log_factor).lift(base) - lift, -9, 9))

    def balanced(self, base, power=1):
        """Exactly as good as production, with the tilt raised to a power."""
        return replace(self, tilt=self.tilt**power).lifted(base, 0.0)


def normal_grid(low, high, step):
    z = np.arange(low, high + step / 2, step)
    density = np.exp(-(z**2) / 2)
    return z, density / density.sum()


def thompson_weights(obd: Path | None):
    """A uniform policy's weights under Thompson sampling: from the Open Bandit Dataset, or a lognormal stand-in."""
    if obd:
        propensities = pl.read_csv(obd)["propensity_score"].to_numpy()
        steps, counts = np.unique(np.round(-4 * np.log2(34 * propensities)), return_counts=True)
        return 2 ** (steps / 4), counts / counts.sum()
    z, chances = normal_grid(-3, 4, 0.2)
    values = np.exp(1.4 * z)
    return 0.9457 * values / (chances @ values), chances


def weight_laws(obd: Path | None = None) -> dict[str, Weights]:
    def atoms(*rows):
        values, chances, tilt = np.array([*rows, (0, max(1 - sum(row[1] for row in rows), 0), 1)]).T
        return Weights(values, chances, tilt)

    real, share = thompson_weights(obd)
    mean = share @ real
    tail = (1 - mean) / (2941.18 - mean)
    z, grid = normal_grid(-4, 6, 0.25)
    softmax = np.exp(2 * z) / (grid @ np.exp(2 * z))
    return {
        "A": atoms((40, 1 / 40, 1.5)),
        "B": atoms((1 / 0.9025, 0.722, 1), (400, 0.0005, 2)),
        "C": atoms((400, 0.0025, 0.5)),
        "D": Weights(real / mean, share, (real / mean) ** -0.2),
        "E": Weights(np.r_[real, 2941.18], np.r_[share * (1 - tail), tail], np.r_[np.ones(len(real)), 3]),
        "F": Weights(softmax, grid, softmax**0.15),
        "G": atoms((0.8, 0.9, 1), (2.8, 0.1, 1.5)),
    }


def as_log(weights, rewards, **columns) -> pl.DataFrame:
    propensity = 1 / np.maximum(weights, 1)
    target = np.minimum(weights, 1)
    action = np.zeros(len(weights), np.int8)
    return pl.DataFrame({"action": action, "propensity": propensity, "target": target, "reward": rewards, **columns})


CLICK = np.ones(1), np.ones(1)
REVENUE = np.exp(normal_grid(-4, 4, 0.2)[0] - 4), normal_grid(-4, 4, 0.2)[1]
REFUNDS = np.array([-5.0, 1.0, 3.0]), np.array([0.1, 0.6, 0.3])


def independent(family, name, law: Weights, base, rows, payoffs=CLICK, keep=1.0) -> Regime:
    """Independent rows. A click earns one of `payoffs`, and other rows are kept with chance `keep`."""
    amounts, odds = payoffs
    rates = law.click_rates(base)
    chances = (law.chances[:, None] * np.column_stack([1 - rates, np.outer(rates, odds)])).ravel()
    weights, rewards = np.repeat(law.values, len(amounts) + 1), np.tile(np.r_[0, amounts], len(law.values))

    def draw(rng):
        counts = rng.multinomial(rows, chances / chances.sum())
        if keep == 1:
            return as_log(weights.repeat(counts), rewards.repeat(counts))
        counts = rng.binomial(counts, np.where(rewards == 0, keep, 1))
        events = np.where(rewards == 0, 1 / keep, 1)
        return as_log(weights.repeat(counts), rewards.repeat(counts), events=events.repeat(counts))

    truth = chances @ (weights * rewards), chances @ ((weights - 1) * rewards)
    return Regime(family, f"{name} {base:.1%} {rows:,}", draw, *truth, scan={"weight": "events"} if keep < 1 else {})


def clustered(name, law: Weights, base, users, sticky) -> Regime:
    """Users differ in how much they visit and click. If `sticky`, each is always shown the same action."""
    rates = law.click_rates(base)

    def draw(rng):
        user = np.arange(users).repeat(rng.geometric(0.1, users))
        drawn = rng.choice(len(rates), users if sticky else len(user), p=law.chances)
        kind = drawn[user] if sticky else drawn
        keenness = np.where(rng.random(users) < 0.1, 8.2, 0.2)  # averages 1
        clicks = rng.random(len(user)) < rates[kind] * keenness[user]
        return as_log(law.values[kind], clicks.astype(float), user=user)

    label = f"{name} {base:.1%} {users:,} users" + ", sticky" * sticky
    return Regime("clustered", label, draw, law.chances @ (law.values * rates), law.lift(base), {}, {"cluster": "user"})


def against_rival(regime: Regime, rival: Weights) -> Regime:
    """The same comparison with a heavy-tailed policy, as good as production, in production's place."""

    def draw(rng):
        frame = regime.draw(rng)
        theirs = rng.choice(rival.values, len(frame), p=rival.chances)
        scale = np.maximum(theirs, 1)
        propensity = frame["propensity"] / scale
        return frame.with_columns(propensity=propensity, target=frame["target"] / scale, rival=propensity * theirs)

    policies = {"target": "prob:target", "rival": "prob:rival"}
    return replace(regime, draw=draw, policies=policies, options={"baseline_policy": "rival"})


def modelled(model, rows, effect) -> Regime:
    """Three actions and a context that explains much of the outcome, with a right, a wrong or a fitted reward model."""
    x, chances = normal_grid(-3, 3, 0.25)
    rates = expit(2.5 * x[:, None] - 1 + effect * np.array([0, 0.5, 1]))
    logger, target = np.array([0.7, 0.2, 0.1]), np.array([0.1, 0.2, 0.7])
    guesses = rates if model != "wrong" else expit(1.5 * x[:, None] + np.array([-1, 0, 1]))

    def draw(rng):
        context, action = rng.choice(len(x), rows, p=chances), rng.choice(3, rows, p=logger)
        columns = {"action": action, "propensity": logger[action], "target": target[action], "x": x[context]}
        columns |= {f"q_{a}": guesses[context, a] for a in range(3)}
        return pl.DataFrame(columns | {"reward": (rng.random(rows) < rates[context, action]).astype(float)})

    return Regime(
        "doubly robust",
        f"{model} model {rows:,}",
        draw,
        chances @ rates @ target,
        chances @ rates @ (target - logger),
        {"context": ["x"], "actions": 3},
        {"reward_model": "logistic" if model == "fitted" else "scores:q_*"},
        {"target": lambda contexts: np.tile(target, (len(contexts), 1))},
    )


def many_policies(base, rows, count=20) -> Regime:
    """Clicks owe nothing to the action, and each policy always shows one of `count` uniformly logged ads."""

    def draw(rng):
        action = rng.integers(count, size=rows)
        clicks = (rng.random(rows) < base).astype(float)
        columns = {"action": action, "propensity": np.full(rows, 1 / count), "reward": clicks}
        return pl.DataFrame(columns | {"target": (action == 0).astype(float)})

    policies = {"target": "always:0"} | {f"ad {ad}": f"always:{ad}" for ad in range(1, count)}
    return Regime("many policies", f"{count} policies {base:.1%} {rows:,}", draw, base, 0.0, policies=policies)


def regimes(obd: Path | None = None) -> Iterator[Regime]:
    """Each setting comes twice: with a real lift, and with none, to count false verdicts."""
    laws = weight_laws(obd)

    def both(name, base):
        return laws[name], laws[name].balanced(base)

    for base, rows in product((0.005, 0.05, 0.5), (1_000, 10_000, 100_000)):
        for name in laws:
            yield from (independent(name, name, law, base, rows) for law in both(name, base))
            if name in "BDEF":
                yield independent(name, f"{name} reversed", laws[name].balanced(base, -1), base, rows)
        yield from (independent("H", "H", law, base, rows, REVENUE) for law in both("A", base))
    for name, base in product("ADG", (0.005, 0.05)):
        for law in both(name, base):
            yield independent("weighted", name, law, base, 100_000, keep=0.1)
            yield independent("signed", name, law, base, 20_000, REFUNDS)
            yield against_rival(independent("baseline policy", name, law, base, 20_000), laws["D"])
            yield clustered(name, law, base, 2_000, sticky=name != "D")
    for effect in (0.3, 0):
        yield from (modelled(model, 10_000, effect) for model in ("right", "wrong", "fitted"))
    yield from (many_policies(base, 20_000) for base in (0.02, 0.2))
