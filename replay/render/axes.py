"""Axes that several plots share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def logarithmic(ax: Axes) -> None:
    """Both scales, labelled in plain numbers. One that spans few powers of ten also marks 2 and 5."""
    from matplotlib.ticker import LogLocator

    ax.set(xscale="log", yscale="log")
    for axis, (low, high) in (ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim()):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_formatter("")
