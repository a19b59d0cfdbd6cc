"""Drawing a document's plots with Matplotlib."""

import warnings
from io import BytesIO
from textwrap import fill

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from replay.render.document import Plot
from replay.render.text import printable

LETTERS_PER_INCH = 10


def draw(plot: Plot, ax: Axes | None = None) -> Axes:
    """Names from a log are drawn as they are, and never read as mathematics."""
    if ax is None:
        from matplotlib import pyplot

        width, height = matplotlib.rcParams["figure.figsize"]
        ax = pyplot.subplots(figsize=(width, max(height, plot.inches)), layout="constrained")[1]
    plot.draw(ax)
    ax.set_title(fill(printable(plot.title), int(LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi) + 5))
    legend = ax.get_legend()
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *(legend.get_texts() if legend else ())]
    ticks = [tick for axis in (ax.xaxis, ax.yaxis) if axis.get_scale() == "linear" for tick in axis.get_ticklabels()]
    for text in texts + ticks:
        text.set(parse_math=False, usetex=False)
    return ax


def as_svg(plot: Plot, inches: float) -> bytes:
    """Text stays text, so that the reader's own fonts draw every script."""
    style = {"svg.fonttype": "none", "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, picture = Figure(figsize=(inches, plot.inches), layout="constrained"), BytesIO()
        draw(plot, figure.subplots())
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()
