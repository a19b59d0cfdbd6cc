"""The one error that users are meant to see, and help with its messages."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Real


class ReplayError(ValueError):
    """Bad input or usage. The message names the cause and the fix."""


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Say whose code failed. The original error stays attached for a debugger."""
    try:
        yield
    except ReplayError, MemoryError:
        raise
    except Exception as error:
        raise ReplayError(f"{what} failed with {type(error).__name__}: {error}") from error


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


def as_share(given: object) -> float:
    """From 0.2 or "20%". What is neither is NaN, which fails any check of its range."""
    text = str(given).strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan


def number_or_word(name: str, given: object, words: tuple[str, ...], positive: bool = False) -> float | str:
    """Check a setting that is a finite number, which may come as text, or one of a few words."""
    if isinstance(given, str) and given in words:
        return given
    wanted = f"{name} must be a {'positive' if positive else 'finite'} number{' or a word' if words else ''}"
    try:
        number = float(given) if isinstance(given, str | Real) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (positive and number <= 0):
        raise ReplayError(f"{wanted}, not {given!r}. {suggestion(str(given), words) if words else ''}".strip())
    return number
