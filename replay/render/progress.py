"""A progress bar that appears only once a pass has run for a while, and only where someone is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from time import monotonic

from replay.render.text import printable

PATIENCE_SECONDS = 1.0
Update = Callable[[int], None]


def tracked[T](items: Iterator[T], size: Callable[[T], int], label: str, total: int | None) -> Iterator[T]:
    """The same items. `size` gives the rows in each."""
    bar = _notebook_bar if _in_notebook() else _terminal_bar if sys.stderr.isatty() else None
    started, done, update = monotonic(), 0, None
    with ExitStack() as stack:
        for item in items:
            done += size(item)
            if bar and not update and monotonic() - started > PATIENCE_SECONDS:
                update = stack.enter_context(bar(label, total))
            if update:
                update(done)
            yield item


def _in_notebook() -> bool:
    """A script may have imported the kernel's library too, and there a bar would land in its output."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _terminal_bar(label: str, total: int | None) -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), "{task.completed:,} rows"
    with Progress(*columns, TimeRemainingColumn(), console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(printable(label if len(label) < 36 else f"{label[:12]}…{label[-22:]}"), total=total)
        yield lambda done: progress.update(task, completed=done)


@contextmanager
def _notebook_bar(label: str, total: int | None) -> Iterator[Update]:
    from IPython.display import HTML, display

    def bar(done: int) -> HTML:
        filled = f' value="{done}" max="{total}"' if total else ""
        return HTML(f"{escape(label)} <progress{filled}></progress> {done:,} rows")

    shown = display(bar(0), display_id=True)
    try:
        yield lambda done: shown.update(bar(done))
    finally:
        shown.update(HTML(""))
