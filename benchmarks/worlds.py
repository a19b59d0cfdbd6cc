"""The logs on which trained policies are compared, each with fresh contexts and their true click rates."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax
from sklearn import datasets

from replay import AdClicks
from replay.arrays import Floats, pick

FRESH_ROWS = 20_000
CHUNK = 100_000


@dataclass(frozen=True)
class Trial:
    log: pl.DataFrame  # Contexts, then action (numbered from 1), propensity and click.
    fresh: pl.DataFrame
    truth: Floats  # Fresh rows × actions.
    action_features: pl.DataFrame | None = None

    def regret(self, probabilities: Floats) -> float:
        return float((self.truth.max(axis=1) - (probabilities * self.truth).sum(axis=1)).mean())


def logged(contexts: pl.DataFrame, rates: Floats, logger: Floats, rng: np.random.Generator) -> pl.DataFrame:
    shown = np.arange(len(rates)), pick(logger, rng.random(len(rates)))
    clicked = rng.random(len(rates)) < rates[shown]
    return contexts.with_columns(action=shown[1] + 1, propensity=logger[shown], click=clicked.astype(np.int8))


@dataclass(frozen=True)
class Synthetic:
    effects: str  # linear, curved, network or rules
    ads: int
    click_rate: float
    rows: int
    logger: str  # uniform, skewed, softmax or greedy
    seed: int
    numbers: int = 6
    useless: int = 0
    sites: int = 0  # Levels of a high-cardinality column.
    features: int = 0  # Per action. They explain most of its taste.
    drift: float = 0.0  # The angle by which tastes turn over the log.

    def trial(self) -> Trial:
        world, rng = _World(self), np.random.default_rng([self.seed, 1])
        parts = []
        for start in range(0, self.rows, CHUNK):
            contexts = world.contexts(min(CHUNK, self.rows - start), rng)
            time = (start + np.arange(contexts.height))[:, None] / self.rows
            parts.append(logged(contexts, world.rates(contexts, time), world.logger(contexts), rng))
        fresh = world.contexts(FRESH_ROWS, rng)
        described = pl.DataFrame(world.described, [f"f{n}" for n in range(self.features)]) if self.features else None
        side = None if described is None else described.with_row_index("action", 1)
        return Trial(pl.concat(parts), fresh, world.rates(fresh, 1.0), side)


class _World:
    def __init__(self, spec: Synthetic) -> None:
        self.spec, rng = spec, np.random.default_rng([spec.seed, 0])
        self.mixing = rng.normal(size=(spec.numbers, 12)) / np.sqrt(spec.numbers) * 2
        self.site_traits = rng.normal(size=(max(spec.sites, 1), 2))
        sample = self.contexts(20_000, rng)
        width = self.traits(sample).shape[1]
        self.described = rng.normal(size=(spec.ads, spec.features)).round(3)
        self.tastes, self.later_tastes = rng.normal(size=(2, width, spec.ads))
        if spec.features:
            explained = rng.normal(size=(width, spec.features)) @ self.described.T / np.sqrt(spec.features)
            self.tastes = 0.92 * explained + 0.4 * self.tastes
        self.scale = 0.75 / (self.traits(sample) @ self.tastes).std()
        self.shared, self.appeal = rng.normal(size=(width, 1)) * self.scale * 0.6, rng.normal(size=spec.ads) * 0.3
        self.beliefs = self.tastes * (rng.random((width, 1)) < 0.5) + 0.6 * rng.normal(size=self.tastes.shape)
        self.popularity = rng.permutation(1 / np.arange(1, spec.ads + 1) ** 1.5)
        self.intercept = logit(spec.click_rate)
        self.intercept += logit(spec.click_rate) - logit(self.rates(sample, 0.0).mean())

    def contexts(self, rows: int, rng: np.random.Generator) -> pl.DataFrame:
        spec = self.spec
        columns = {f"x{n}": rng.normal(size=rows).round(3) for n in range(spec.numbers + spec.useless)}
        labels = {"device": 3, "region": 8} | {f"noise{n}": 12 for n in range(spec.useless // 3)}
        codes = {name: rng.integers(0, levels, rows) for name, levels in labels.items()}
        if spec.sites:
            codes["site"] = (spec.sites ** rng.random(rows)).astype(int) - 1
        return pl.DataFrame(columns | codes).with_columns(pl.format("v{}", name).alias(name) for name in codes)

    def traits(self, contexts: pl.DataFrame) -> Floats:
        x = contexts.select(f"x{n}" for n in range(self.spec.numbers)).to_numpy()
        code = {c: contexts[c].str.slice(1).cast(int).to_numpy() for c in ("device", "region", "site") if c in contexts}
        parts = [np.eye(3)[code["device"]], np.eye(8)[code["region"]]]
        if "site" in code:
            parts.append(self.site_traits[code["site"]])
        if self.spec.effects == "linear":
            parts.append(x)
        elif self.spec.effects == "curved":
            parts += [0.5 * x[:, :3], 1.4 * np.sin(2 * x[:, :2]), 1.6 * np.abs(x[:, 2:4]) - 1.3, x[:, :2] * x[:, 3:5]]
        elif self.spec.effects == "network":
            parts.append(1.5 * np.tanh(x @ self.mixing[:, :8] + self.mixing[0, 4:]) * np.tanh(x @ self.mixing[:, 4:]))
        else:
            high = x > self.mixing[:, 0] / 3
            rules = [high & np.roll(high, 1, axis=1), ~high & (code["device"] == 0)[:, None]]
            parts += [2.5 * (rule - 0.2) for rule in rules]
        return np.hstack(parts)

    def rates(self, contexts: pl.DataFrame, time: float | Floats) -> Floats:
        traits, angle = self.traits(contexts), self.spec.drift * time
        taste = np.cos(angle) * (traits @ self.tastes) + np.sin(angle) * (traits @ self.later_tastes)
        return expit(self.intercept + self.appeal + traits @ self.shared + self.scale * taste)

    def logger(self, contexts: pl.DataFrame) -> Floats:
        beliefs = self.scale * self.traits(contexts) @ self.beliefs
        even = np.full(beliefs.shape, 1 / self.spec.ads)
        if self.spec.logger == "softmax":
            return 0.9 * softmax(2 * beliefs, axis=1) + 0.1 * even
        if self.spec.logger == "greedy":
            return 0.8 * (beliefs == beliefs.max(axis=1, keepdims=True)) + 0.2 * even
        return even if self.spec.logger == "uniform" else even * self.spec.ads * self.popularity / self.popularity.sum()


@dataclass(frozen=True)
class Ads:
    """The simulator behind `replay demo`."""

    ads: int
    click_rate: float
    rows: int
    logger: str
    seed: int

    def trial(self) -> Trial:
        world = AdClicks(self.ads, self.click_rate, self.seed)
        log = pl.concat(world.frames(self.rows, self.logger))
        fresh = world.contexts(FRESH_ROWS, np.random.default_rng(self.seed))
        numbered = log.with_columns(action=pl.col("ad").str.slice(2).cast(int) + 1).drop("ad")
        return Trial(numbered, fresh, world.click_rates(fresh))


@dataclass(frozen=True)
class Table:
    """A classification table as a bandit: the right class is clicked at `click_rate`, and no other ever."""

    name: str
    click_rate: float
    rows: int
    seed: int

    def trial(self) -> Trial:
        rng = np.random.default_rng(self.seed)
        if self.name == "digits":
            x, y = datasets.load_digits(return_X_y=True)
            x = x / 16
        else:
            x, y = datasets.make_classification(
                self.rows + FRESH_ROWS,
                20,
                n_informative=8,
                n_classes=6,
                flip_y=0,
                class_sep=1.5,
                random_state=self.seed,
            )
        order, table = rng.permutation(len(y)), pl.DataFrame(x.round(3), [f"x{n}" for n in range(x.shape[1])])
        fresh, seen = np.split(order, [min(FRESH_ROWS, len(y) // 3)])
        rows, rates = rng.choice(seen, self.rows), self.click_rate * np.eye(y.max() + 1)[y]
        even = np.full((self.rows, rates.shape[1]), 1 / rates.shape[1])
        return Trial(logged(table[rows], rates[rows], even, rng), table[fresh], rates[fresh])


World = Synthetic | Ads | Table
TUNING: dict[str, World] = {
    "linear, small": Synthetic("linear", 5, 0.03, 30_000, "uniform", 1),
    "linear, skewed": Synthetic("linear", 20, 0.01, 300_000, "skewed", 2),
    "linear, 100 ads": Synthetic("linear", 100, 0.02, 300_000, "softmax", 3),
    "curved": Synthetic("curved", 20, 0.02, 300_000, "softmax", 4),
    "network": Synthetic("network", 10, 0.05, 300_000, "uniform", 5),
    "rules, rare clicks": Synthetic("rules", 10, 0.003, 1_000_000, "greedy", 6),
    "useless columns, sites": Synthetic("linear", 10, 0.02, 200_000, "uniform", 7, useless=18, sites=3000),
    "action features": Synthetic("linear", 40, 0.02, 100_000, "uniform", 8, features=4),
    "drift": Synthetic("linear", 10, 0.03, 300_000, "uniform", 9, drift=1.5),
    "digits": Table("digits", 0.5, 30_000, 10),
}
ASIDE: dict[str, World] = {
    "ad simulator, large": Ads(20, 0.005, 3_000_000, "softmax", 11),
    "curved, greedy, sites": Synthetic("curved", 8, 0.01, 100_000, "greedy", 12, useless=6, sites=500),
    "linear, 40 ads": Synthetic("linear", 40, 0.01, 300_000, "uniform", 13, numbers=10),
    "rules, features, drift": Synthetic("rules", 25, 0.04, 150_000, "skewed", 14, features=3, drift=0.7),
    "clusters table": Table("clusters", 0.2, 60_000, 15),
}
