"""`replay.generate`: a synthetic ad-click log, written to a file."""

from pathlib import Path

from replay.errors import ReplayError
from replay.files import PathName
from replay.logs.writing import write_frames
from replay.simulation.ads import AdWorld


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
    return write_frames(AdWorld(ads, click_rate).frames(rows, logger, seed), path)
