"""A length of time as a user gives it, such as 30m or 7 days."""

import re
from datetime import timedelta

import polars as pl

from replay.errors import ReplayError
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.spelling import Spelling

UNITS = {"weeks?|w": 604_800, "days?|d": 86_400, "hours?|hrs?|h": 3600, "minutes?|mins?|m": 60, "seconds?|secs?": 1}


def microseconds(window: object) -> int:
    seconds = window.total_seconds() if isinstance(window, timedelta) else None
    if isinstance(window, str) and not re.fullmatch(r"[\d.\s]+", window):
        words = (re.fullmatch(rf"(?i)\s*(\d+(?:\.\d+)?)\s*(?:{unit})\s*", window) for unit in UNITS)
        spelled = [float(match[1]) * size for match, size in zip(words, UNITS.values(), strict=True) if match]
        seconds = spelled[0] if spelled else as_numbers(pl.Series([window]), Spelling("duration"))[0]
    if not seconds or not 0 < seconds < 1e10:
        raise ReplayError(
            f"--window is {window!r}, but must be a length of time with its unit, such as 30m, 24h or 7d."
        )
    return round(seconds * 1e6)
