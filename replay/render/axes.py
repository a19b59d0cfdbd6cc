"""Axes that several plots share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#0068a8"


def logarithmic(ax: Axes, axes: str = "xy") -> None:
    """Those scales, labelled in plain numbers. One that spans few powers of ten also marks 2 and 5."""
    from matplotlib.ticker import LogLocator

    ax.set(**{f"{name}scale": "log" for name in axes})
    for axis in (ax.xaxis if name == "x" else ax.yaxis for name in axes):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_formatter("")
