"""`replay.generate`: a synthetic ad-click log, written to a file."""

from pathlib import Path

import polars as pl

from replay.errors import ReplayError
from replay.files import PathName, check_output
from replay.logs.formats import open_sources
from replay.logs.writing import write_frames
from replay.simulation.ads import CONTEXT, COUNTRIES, DEVICES, AdWorld


def generate(
    path: PathName,
    rows: int = 100_000,
    *,
    ads: int = 10,
    click_rate: float = 0.02,
    logger: str = "softmax",
    seed: int = 0,
) -> Path:
    """Write a log from `AdClicks(ads, click_rate)`. `seed` draws the traffic, so logs of one world can be compared."""
    if rows < 1:
        raise ReplayError(f"rows is {rows}, but must be at least 1.")
    if (target := check_output(path)).exists() and target.stat().st_size and not _is_generated(target):
        raise ReplayError(
            f"{path} exists, and is not a log that `generate` wrote. Choose another name, or remove it first."
        )
    return write_frames(AdWorld(ads, click_rate).frames(rows, logger, seed), path)


def _is_generated(path: Path) -> bool:
    """It has this world's columns, and in its first rows this world's devices, countries and ads."""
    try:
        (source,) = open_sources(path)
        if list(source.schema) != [*CONTEXT, "ad", "propensity", "click"] or source.options:
            return False
        head = next(source.frames(["device", "country", "ad"])).cast(pl.String)
    except ReplayError, StopIteration:
        return False
    is_ours = (
        pl.col("device").is_in(DEVICES) & pl.col("country").is_in(COUNTRIES) & pl.col("ad").str.contains(r"^ad\d+$")
    )
    return head.select(is_ours.all(ignore_nulls=False)).item() is True
