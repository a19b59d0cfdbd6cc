"""What shows itself, and what every job returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Self

from replay.errors import ReplayError, suggestion
from replay.files import written_whole
from replay.render.document import Document

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from replay.arrays import Json


class Printable(ABC):
    """Shows as text in a terminal and as tables in a notebook."""

    @abstractmethod
    def document(self) -> Document: ...

    def __repr__(self) -> str:
        from replay.render.terminal import as_text

        return as_text(self.document())

    def _repr_html_(self) -> str:
        from replay.render.page import as_fragment

        return as_fragment(self.document())


class Result(Printable):
    """A dataclass that inherits this passes `repr=False`."""

    inputs: Sequence[str] = ()  # What the job read, which its page may not overwrite.

    def having_read(self, *paths: str) -> Self:
        vars(self)["inputs"] = [*self.inputs, *paths]
        return self

    @abstractmethod
    def to_dict(self) -> Json:
        """Everything, in plain types: what `--json` prints."""

    @abstractmethod
    def to_frame(self) -> pl.DataFrame:
        """The main table."""

    def plot(self, kind: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw one of the result's plots, by default its main one, on `ax` or on a new figure."""
        from replay.render.plots import draw

        plots = {plot.name: plot for plot in self.document().plots}
        if not plots:
            raise ReplayError("This result has nothing to plot. Print it instead.")
        if kind is not None and kind not in plots:
            raise ReplayError(f"This result has no plot {kind!r}. {suggestion(kind, plots)}")
        return draw(plots[kind or next(iter(plots))], ax)

    def to_html(self, path: str | PathLike[str] | None = None, command: str | None = None) -> str:
        """A self-contained page, also written to `path` if given. `command` is shown as the way to reproduce it."""
        from replay.render.page import as_page

        page = as_page(self.document(), command)
        if path is not None:
            with written_whole(path, self.inputs) as draft:
                draft.write_text(page, encoding="utf-8")
        return page
