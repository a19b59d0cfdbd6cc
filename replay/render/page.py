"""A document as HTML: a page that stands alone, or a fragment for a notebook."""

from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from replay.render.document import Document, Plot, Table
from replay.render.text import printable

SCREEN_ROWS = 10  # A longer table of verdicts would push the doubts out of sight.
WIDE_INCHES, NARROW_INCHES = 7.0, 3.9


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("replay.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = printable
    environment.tests["table"] = lambda block: isinstance(block, Table)
    return environment


def as_fragment(document: Document) -> str:
    return _templates().get_template("fragment.html").render(document=document)


def as_page(document: Document, command: str | None) -> str:
    pictures = [
        (plot, _embedded(plot, WIDE_INCHES), _embedded(plot, NARROW_INCHES))
        for plot in document.plots
        if plot.is_telling
    ]
    made = f"bandit-replay {version('bandit-replay')}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    template = _templates().get_template("page.html")
    first, rest = document.blocks[:1], document.blocks[1:]
    doubts = [block for block in rest if block.qualifies]
    is_long = any(isinstance(block, Table) and len(block.rows) > SCREEN_ROWS for block in first)
    blocks = {
        "above": [*doubts, *first] if is_long else [*first, *doubts],
        "below": [block for block in rest if block not in doubts],
    }
    return template.render(document=document, **blocks, pictures=pictures, command=command, made=made)


def _embedded(plot: Plot, inches: float) -> str:
    from replay.render.plots import as_svg

    return f"data:image/svg+xml;base64,{b64encode(as_svg(plot, inches)).decode()}"
