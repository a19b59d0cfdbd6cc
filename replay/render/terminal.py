"""A document in a terminal."""

from collections.abc import Iterator
from io import BytesIO, TextIOWrapper

from rich import box, table
from rich.console import Console, RenderableType
from rich.text import Text

from replay.render.document import Document, Notes, Table
from replay.render.text import printable

STYLES = {"good": "bold green", "bad": "bold red", "neutral": "bold"}


def show(document: Document, console: Console) -> None:
    for part in _parts(document):
        console.print(part)


def as_text(document: Document, encoding: str = "utf-8") -> str:
    """Rules are drawn in characters that the encoding has, and any others that it lacks are spelled out."""
    text = TextIOWrapper(BytesIO(), encoding, errors="backslashreplace")
    show(document, Console(file=text, force_jupyter=False, color_system=None))
    text.seek(0)
    return "\n".join(line.rstrip() for line in text.read().splitlines())


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _parts(document: Document) -> Iterator[RenderableType]:
    yield _text(document.headline, STYLES[document.tone])
    for block in document.blocks:
        if block.rows if isinstance(block, Table) else block.items:
            yield ""
            if block.title:
                yield _text(block.title, "bold")
            yield from _table(block) if isinstance(block, Table) else _notes(block)
    if document.source:
        yield ""
        yield _text("; ".join(f"{name}: {value}" for name, value in document.source), "dim")


def _table(block: Table) -> Iterator[RenderableType]:
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    grid.show_header = any(block.header)
    for name, side in zip(block.header, block.sides, strict=True):
        grid.add_column(_text(name), justify=side, overflow="fold", no_wrap=side == "right")
    for row in block.rows:
        grid.add_row(*map(_text, row))
    yield grid
    if block.caption:
        yield _text(block.caption, "dim")


def _notes(block: Notes) -> Iterator[RenderableType]:
    grid = table.Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for item in block.items:
        grid.add_row("-", _text(item))
    yield grid
