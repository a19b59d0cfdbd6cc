"""Logs as teams really have them, with a known truth. Used by verdicts.py and by the tests.

Each maker takes a generator and its settings, and gives a `Case`. Unless it says otherwise, the true lift is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier

import replay

Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    frame: pl.DataFrame | list[pl.DataFrame]
    policy: str | replay.Policy | None  # None trains one.
    scan: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    truth: int = 0  # The sign of the true lift.

    @property
    def log(self) -> replay.Log:
        return replay.scan(self.frame, progress=False, **self.scan)

    def judged(self):
        if self.policy is None:
            return replay.train(self.log, **self.options).holdout.policies[0]
        return replay.evaluate(self.log, self.policy, **self.options).policies[0]

    def is_wrong(self, verdict: str) -> bool:
        return verdict in {0: ("better", "worse"), 1: ("worse",), -1: ("better",)}[self.truth]

    def scanned(self, **options) -> Case:
        return replace(self, scan=self.scan | options)


Maker = Callable[[Rng], Case]


def table(rng: Rng, ad, propensity, rate, **columns) -> pl.DataFrame:
    clicks = (rng.random(len(ad)) < rate).astype(np.int8)
    return pl.DataFrame({"ad": ad, "propensity": np.broadcast_to(propensity, len(ad)), "click": clicks, **columns})


def drawn(rng: Rng, chances: np.ndarray) -> np.ndarray:
    return (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1).clip(max=chances.shape[1] - 1)


def override(rng: Rng, rows=30_000, share=0.03, ads=2, rate=0.15, policy="always:1") -> Case:
    """A rule forces ad 1 on keen visitors, and the log keeps the propensity of the draw."""
    forced = rng.random(rows) < share
    ad = np.where(forced, 1, rng.integers(ads, size=rows))
    return Case(table(rng, ad, 1 / ads, np.where(forced, rate, 0.04)), policy)


def split_by_device(rng: Rng, rows=30_000, tilt=0.1, values=2) -> Case:
    """The split leans one way where clicks are many and the other way where they are few, and is logged as even."""
    device = rng.integers(values, size=rows)
    is_keen = device % 2 == 1
    ad = (rng.random(rows) < np.where(is_keen, 0.5 + tilt, 0.5 - tilt)).astype(int)
    frame = table(rng, ad, 0.5, np.where(is_keen, 0.08, 0.02), device=np.char.add("d", device.astype(str)))
    return Case(frame, "always:1", {"context": "device"})


def ramp(rng: Rng, rows=30_000, tilt=0.1) -> Case:
    """The split moves half-way, logged as even, while the click rate doubles."""
    late = np.arange(rows) >= rows // 2
    ad = (rng.random(rows) < np.where(late, 0.5 + tilt, 0.5 - tilt)).astype(int)
    return Case(table(rng, ad, 0.5, np.where(late, 0.08, 0.04)), "always:1")


def stale(rng: Rng, rows=50_000, written=0.06, offset=False) -> Case:
    """The best of ten ads has a wrong propensity; `offset` hides that in the total.

    The policy is production, but for traffic that it moves between two equal ads.
    """
    ad, claimed = rng.integers(10, size=rows), np.full(10, 0.1)
    claimed[0] = written
    claimed[1] = 0.1 / (2 - 0.1 / written) if offset else 0.1
    new = 0.1 + 0.05 * (ad == 8) - 0.05 * (ad == 9)
    return Case(table(rng, ad, claimed[ad], np.where(ad == 0, 0.15, 0.04), new=new), "prob:new")


def predicted_rate(rng: Rng, rows=50_000, mean_weight=1.05) -> Case:
    """`prob:` names the visitor's predicted click rate, which lies near one over the number of ads."""
    rate = rng.gamma(4, mean_weight / 20 / 4, rows)
    return Case(table(rng, rng.integers(20, size=rows), 0.05, rate, ctr=rate), "prob:ctr")


def rounded_production(rng: Rng, rows=200_000, decimals=3, changed=0.0) -> Case:
    """Production against itself, with its propensities rounded. `changed` moves traffic between two equal ads."""
    shares, rates = rng.dirichlet(np.full(20, 20.0)), rng.uniform(0.01, 0.1, 20)
    rates[1], ad = rates[0], rng.choice(20, rows, p=shares)
    new = shares + changed * shares[0] * (np.eye(20)[1] - np.eye(20)[0])
    return Case(table(rng, ad, shares.round(decimals)[ad], rates[ad], new=new[ad]), "prob:new")


def rounded_anytime(rng: Rng, rows=500_000, ads=3) -> Case:
    frame = table(rng, rng.integers(ads, size=rows), round(1 / ads, 2), 0.05)
    return Case(frame, "always:0", options={"interval": "anytime"})


def returning_users(rng: Rng, rows=10_000, users=1000, tastes=False) -> Case:
    """Users have click rates of their own and keep their ad; or have tastes of their own, which cancel out."""
    user = rng.integers(users, size=rows)
    ad = rng.integers(2, size=rows) if tastes else rng.integers(2, size=users)[user]
    rate = rng.beta(0.3, 2.7, (users, 2))[user, ad * tastes]
    return Case(table(rng, ad, 0.5, rate, user_id=user), "always:1")


def even(rng: Rng, rows: int, ads=4, rate=0.05, stamped=False) -> pl.DataFrame:
    columns = {"seen": np.arange(rows) * 1000 + rng.integers(1000, size=rows)} if stamped else {}
    return table(rng, rng.integers(ads, size=rows), 1 / ads, rate, device=rng.integers(3, size=rows), **columns)


def doubled(rng: Rng, rows=10_000, how="shuffled", stamped=True, named=False) -> Case:
    frame = even(rng, rows, stamped=stamped)
    frame = frame.with_row_index("request_id") if named else frame
    orders = {"shuffled": rng.permutation(2 * rows) % rows, "in pairs": np.arange(2 * rows) // 2}
    return Case(frame[orders[how]] if how in orders else [frame, frame], "always:1")


def fanned_out(rng: Rng, rows=100_000, share=0.3, named=True) -> Case:
    """A join repeated some of one ad's clicked rows."""
    frame = even(rng, rows, stamped=not named)
    again = (frame["ad"] == 1) & (frame["click"] == 1) & pl.Series(rng.random(rows) < share)
    frame = frame.with_row_index("request_id") if named else frame
    return Case(frame[np.arange(rows).repeat(1 + again.to_numpy())], "always:1")


def trained_on_copies(rng: Rng, rows=4000) -> Case:
    frame = even(rng, rows, rate=0.2).with_columns(x=pl.Series(rng.normal(size=rows)))
    return Case(frame[rng.permutation(2 * rows) % rows], None, {"context": "x"}, {"experts": ["forest"]})


def trained_on_buckets(rng: Rng, rows=20_000, users=2000, timed=False) -> Case:
    """Each user keeps one ad, so a model that knows the user can tell which ad has the keen ones."""
    user = rng.integers(users, size=rows)
    ad, rate = rng.integers(2, size=users)[user], rng.beta(0.5, 2, users)[user]
    traits = {name: rng.integers(-8, 8, users)[user] for name in ("age", "income", "tenure")}
    frame = table(rng, ad, 0.5, rate, user_id=user, at=1.7e9 + np.arange(rows), **traits)
    scan = {"context": list(traits), "time": "at" if timed else None}
    return Case(frame, None, scan, {"experts": [DecisionTreeClassifier(min_samples_leaf=5)]})


def own_rows(rng: Rng, rows=5000, how="sorted", segments=8) -> Case:
    """A trained policy, judged on the log that it learned from. Its context has few values."""
    frame = even(rng, rows, rate=0.2).with_columns(device=pl.Series(rng.integers(segments, size=rows)).cast(str))
    policy = replay.train(replay.scan(frame, context="device"), experts=["tree"]).policy
    changed = {
        "sorted": frame.sort("device", "ad"),
        "filtered": frame.filter(pl.col("device").is_in(["0", "1", "2"])),
        "thinned": frame.sample(fraction=0.6, shuffle=True, seed=0),
    }
    return Case(changed[how], policy)


def buyers_only(rng: Rng, rows=100_000, empty=1.0) -> Case:
    """Ad 1 is better, by selling more for less. The revenue of that share of those who bought nothing is empty."""
    ad = rng.integers(2, size=rows)
    revenue = (rng.random(rows) < np.where(ad, 0.118, 0.1)) * rng.gamma(9, np.where(ad, 4.7, 5))
    revenue = np.where((revenue == 0) & (rng.random(rows) < empty), np.nan, revenue)
    frame = pl.DataFrame({"ad": ad, "propensity": np.full(rows, 0.5), "reward": revenue}).fill_nan(None)
    return Case(frame, "always:1", {"skip_invalid": True}, truth=1)


def _with_a_star(rng: Rng, rows: int, ads: int, star: float) -> pl.DataFrame:
    """Ad 0 does far better than the rest. Ad 1 beats those, and not production."""
    ad, rates = rng.integers(ads, size=rows), np.r_[star, 0.02, np.full(ads - 2, 0.02)]
    rates[1] += 0.9 * (rates.mean() - 0.02)
    return table(rng, ad, 1 / ads, rates[ad], category=np.where(ad == 0, "gambling", "other"))


def banned(rng: Rng, rows=200_000, ads=20, star=0.2) -> Case:
    """An ad is taken out of the candidates, and production's rows of it are skipped."""
    frame = _with_a_star(rng, rows, ads, star).with_columns(offers=list(range(1, ads)))
    return Case(frame, "always:1", {"candidates": "offers", "skip_invalid": True}, truth=-1)


def filtered(rng: Rng, rows=400_000, ads=20, star=0.15) -> Case:
    """`--where` selects on a property of the ad that was shown."""
    return Case(_with_a_star(rng, rows, ads, star), "always:1", {"where": "category <> 'gambling'"}, truth=-1)


def late_clicks(rng: Rng, rows=50_000, hours=36.0, ads=2, timed=True, policy="always:0") -> Case:
    """In a week's log, the clicks of the odd ads come after so many hours on average, and the others' after two."""
    at, ad = np.sort(rng.uniform(0, 168, rows)), rng.integers(ads, size=rows)
    arrived = at + rng.exponential(np.where(ad % 2, hours, 2.0)) < 168
    frame = table(rng, ad, 1 / ads, 0.04 * arrived, at=1.7e9 + 3600 * at, quick=(1 - ad % 2) * 2 / ads)
    return Case(frame, policy, {"time": "at"} if timed else {})


def unsupported(rng: Rng, rows=20_000, share=0.08, ads=5, rate=0.15) -> Case:
    """On keen visitors the policy picks an ad that production never tried there, and `prob:` does not show it."""
    is_keen, ad = rng.random(rows) < share, rng.integers(ads, size=rows)
    return Case(table(rng, ad, 1 / ads, np.where(is_keen, rate, 0.04), new=1.0 * (ad == 0) * ~is_keen), "prob:new")


def sound(rng: Rng, rows=30_000, kind="even", power=2.2) -> Case:
    """Nothing is wrong, and always showing ad 0 is better by about `power` standard errors: a verdict easily lost."""
    ads, device, x = 6, rng.integers(8, size=rows), rng.normal(size=rows)
    scores = np.random.default_rng(0).normal(size=(8, ads))[device] + np.outer(x, np.linspace(-1, 1, ads))
    chances = {
        "softmax": softmax(0.6 * scores, axis=1),
        "rounded": softmax(0.3 * scores, axis=1),
        "greedy": 0.3 / ads + 0.7 * np.eye(ads)[scores.argmax(axis=1)],
    }.get(kind, np.full((rows, ads), 1 / ads))
    ad, base = drawn(rng, chances), np.full(rows, 0.05)
    columns = {"device": device.astype(str), "x": x}
    if kind == "seasons":
        base = 0.05 * (1 + 0.5 * np.sin(np.linspace(0, 4 * np.pi, rows)))
    if kind in ("users", "ids"):
        columns |= {"user_id": rng.integers(rows // 3, size=rows)} if kind == "users" else {"event_id": np.arange(rows)}
    error = np.sqrt(0.05 * (np.mean(1 / chances[:, 0]) - 1) / rows)
    rate = base * (1 + power * error / 0.05 / (1 - chances[:, 0].mean()) * (ad == 0))
    propensity = chances[np.arange(rows), ad]
    frame = table(rng, ad, propensity.round(3) if kind == "rounded" else propensity, rate, **columns)
    return Case(frame.sort("ad") if kind == "sorted" else frame, "always:0", {"context": "device,x"}, truth=1)


def sound_column(rng: Rng, rows=30_000, dense=False, power=-2.2) -> Case:
    """The same as a `prob:` column, whose missing weight is doubted sooner, and on the side that this widens most."""
    ad, error = rng.integers(6, size=rows), np.sqrt(5 / rows) * (1 if dense else np.sqrt(0.05 * 0.95))
    shift = 1.2 * power * error * (ad == 0)
    frame = table(rng, ad, 1 / 6, 0.05 + shift, new=1.0 * (ad == 0))
    return Case(frame.with_columns(click=rng.normal(shift)) if dense else frame, "prob:new", truth=int(np.sign(power)))


def sixths(rng: Rng, rows=500_000) -> Case:
    """1/6 is written as 0.17, and the policy is half as good as production."""
    ad = rng.integers(6, size=rows)
    return Case(table(rng, ad, 0.17, np.where(ad == 0, 0.01, 0.022)), "always:0", truth=-1)


def new_ad(rng: Rng, rows=50_000, share=0.02) -> Case:
    """At 1% clicks, a policy half as good sends a little traffic to an ad that was never shown."""
    ad, pick = rng.integers(5, size=rows), np.where(rng.random(rows) < share, 9, 0)
    return Case(table(rng, ad, 0.2, np.where(ad == 0, 0.005, 0.01125), pick=pick), "choice:pick", truth=-1)


def small_trial(rng: Rng, rows=160, effect=1.0) -> Case:
    ad = rng.integers(2, size=rows)
    frame = pl.DataFrame({"ad": ad, "propensity": np.full(rows, 0.5), "reward": rng.normal(effect * ad)})
    return Case(frame, "always:1", truth=int(effect > 0))


def heavy_weights(rng: Rng, rows=80_000, gain=2.0) -> Case:
    """Weights of 200, so that fewer than ten clicks would bear on a policy as good as production."""
    ad = rng.integers(200, size=rows)
    return Case(table(rng, ad, 1 / 200, np.where(ad == 0, 0.02 * gain, 0.02)), "always:0", truth=int(gain > 1))


def many_ids(rng: Rng, rows=6000, ids=10_000) -> Case:
    """Five candidates a row from so many ids that half are never shown, and the policy picks the better kind."""
    offers = (rng.integers(ids, size=(rows, 1)) + np.arange(5) * 1999) % ids
    ad, pick = offers[np.arange(rows), rng.integers(5, size=rows)], offers.max(axis=1)
    frame = table(rng, ad, 0.2, np.where(ad >= 0.8 * ids, 0.2, 0.1), pick=pick, offers=offers)
    return Case(frame, "choice:pick", {"candidates": "offers"}, truth=1)
