"""What a result says, apart from where it is shown. Every string in it is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Tone = Literal["good", "bad", "neutral"]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""  # "l" or "r" for each column; by default the first is left and the rest right.
    caption: str = ""
    qualifies: bool = False  # As for `Notes`.

    @property
    def sides(self) -> list[Literal["left", "right"]]:
        return ["left" if side == "l" else "right" for side in self.align or "l".ljust(len(self.header), "r")]


@dataclass(frozen=True)
class Notes:
    title: str
    items: Sequence[str]
    qualifies: bool = False  # It qualifies the answer, so a page shows it directly under that.


@dataclass(frozen=True)
class Plot:
    name: str  # What `result.plot(name)` takes.
    title: str
    draw: Callable[[Axes], None]
    caption: str = ""  # How to read it; also the picture's alternative text.
    inches: float = 3.2  # Its height on a page.
    is_telling: bool = True  # Otherwise a page leaves it out, and it is drawn only if it is asked for.


@dataclass(frozen=True)
class Document:
    title: str
    headline: str  # The answer, in a sentence or two.
    blocks: Sequence[Table | Notes] = ()
    plots: Sequence[Plot] = ()  # The first is the default.
    tone: Tone = "neutral"
    source: Sequence[tuple[str, str]] = ()  # What was read and how: enough to reproduce the result.
