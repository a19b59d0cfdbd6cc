"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class ReplayError(ValueError):
    """Bad input or usage. The message names the cause and the fix."""


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short when there are many."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or all of them."""
    names = list(known)
    close = get_close_matches(wrong, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {listed(names, 30)}."
