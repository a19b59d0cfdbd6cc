"""Drawing a document's plots with Matplotlib."""

from __future__ import annotations

import matplotlib
from matplotlib.axes import Axes

from replay.report.document import Plot


def draw(plot: Plot, ax: Axes | None = None) -> Axes:
    with matplotlib.rc_context({"text.parse_math": False}):
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        plot.draw(ax)
        ax.set_title(plot.title)
        # The title and axis labels are older than this setting, and ticks would otherwise be made after it.
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels()):
            text.set_parse_math(False)
    return ax
