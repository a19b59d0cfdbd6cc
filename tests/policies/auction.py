"""A simulated auction with a known truth: four candidates a row out of twelve ads, each with a bid."""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

ADS = pl.DataFrame(
    {
        "ad": [f"ad{number}" for number in range(12)],
        "price": np.linspace(-1.5, 1.5, 12)[np.random.default_rng(0).permutation(12)].round(2),
    }
)
OFFERED = 4


def click_rates(pairs):
    taste = pairs["price"].to_numpy() * np.where(pairs["device"] == "mobile", -1, pairs["income"].to_numpy())
    return expit(taste - 2)


def pairs_of(rows):
    """A row for each candidate, as a user would make it."""
    long = rows.select("device", "income", "bid", ad="offers").explode("ad", "bid")
    return long.join(ADS, on="ad", maintain_order="left")


def auction(count, seed):
    """Production leans to high bids."""
    rng = np.random.default_rng(seed)
    offers = rng.random((count, 12)).argsort(axis=1)[:, :OFFERED]
    bids = rng.lognormal(0, 0.5, offers.shape).round(2)
    rows = pl.DataFrame(
        {
            "device": rng.choice(["mobile", "desktop"], count),
            "income": rng.normal(size=count).round(2),
            "offers": ADS["ad"].to_numpy()[offers].tolist(),
            "bid": bids.tolist(),
        }
    )
    logger = softmax(np.log(bids), axis=1)
    shown = np.arange(count), (logger.cumsum(axis=1)[:, :-1] < rng.random((count, 1))).sum(axis=1)
    click = rng.random(count) < click_rates(pairs_of(rows)).reshape(offers.shape)[shown]
    ad = ADS["ad"].gather(offers[shown])
    return rows.with_columns(ad=ad, propensity=logger[shown], click=click.astype(int), revenue=click * bids[shown])
