import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def fixed():
    """No propensities. Of four ads, `new` changes every other row's, and both halves click at exactly 5%."""
    row = np.arange(8000)
    ad = row // 2 % 4
    return pl.DataFrame({"ad": ad, "new": (ad + row % 2) % 4, "click": (row // 8 % 20 == 0).astype(int)})
