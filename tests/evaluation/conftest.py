import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def two_arms():
    """Ad `a` earns 0.2 and is logged 90% of the time; `b` earns 0.8 on phones and 0.2 elsewhere."""
    rng, rows = np.random.default_rng(0), 20_000
    is_b, on_phone = rng.random(rows) < 0.1, rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "device": np.where(on_phone, "phone", "desktop"),
            "ad": np.where(is_b, "b", "a"),
            "propensity": np.where(is_b, 0.1, 0.9),
            "click": (rng.random(rows) < np.where(is_b & on_phone, 0.8, 0.2)).astype(int),
        }
    )
