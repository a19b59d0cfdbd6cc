"""The user's options, checked."""

from collections.abc import Iterable
from math import isfinite
from numbers import Real

from replay.errors import ReplayError, as_share

type Share = float | str  # 0.03, or "3%".
USUAL_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)
USUAL_LIFT = "5%"


def explored_shares(given: Share | Iterable[Share] | None) -> list[float] | None:
    if given is None:
        return None
    parts = given.split(",") if isinstance(given, str) else list(given) if isinstance(given, Iterable) else [given]
    shares = [as_share(part) for part in parts]
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise ReplayError(
            f"--explore is {given!r:.60}, but must list shares of the traffic from 0 to 1, as in 0.02,0.05 or 2%,5%."
        )
    return sorted(set(shares))


def relative_lift(given: Share, higher_is_better: bool) -> float:
    """A loss improves by falling, so its lift may be written with either sign."""
    lift = as_share(given) if higher_is_better else abs(as_share(given))
    if not (isfinite(lift) and lift > 0):
        raise ReplayError(f"--lift is {given!r:.60}, but must be a gain over production, such as 3% or 0.03.")
    if lift > 1 and "%" not in str(given):
        raise ReplayError(f"--lift {lift:g} could mean {lift:g}% or {100 * lift:g}%. Write it with the percent sign.")
    return lift


def check_rows_per_day(rows_per_day: float | None) -> None:
    if rows_per_day is not None and not (isinstance(rows_per_day, Real) and 0 < rows_per_day < float("inf")):
        raise ReplayError(f"--rows-per-day is {rows_per_day!r:.60}, but must be a number above 0, such as 50000.")
