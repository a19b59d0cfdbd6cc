"""`--where`, `--since` and `--until`: the rows of a log that count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import polars as pl

from replay.arrays import Flags
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.times import order_of, to_time
from replay.logs.formats import look_for
from replay.logs.formats.source import Source
from replay.logs.needs import Needs
from replay.logs.roles import Roles, find_column, time_flag
from replay.pages import Pages

Moment = str | int | float | date | datetime


@dataclass(frozen=True, eq=False)
class Selection:
    where: pl.Expr | None = None
    columns: tuple[tuple[str, str], ...] = ()  # As `where` spells each, and as the log does.
    since: datetime | None = None
    until: datetime | None = None  # Exclusive.

    @classmethod
    def parse(
        cls,
        where: str | pl.Expr | None,
        since: Moment | None,
        until: Moment | None,
        roles: Roles,
        sources: Sequence[Source],
    ) -> Selection:
        if (since is not None or until is not None) and not roles.time:
            raise ReplayError(
                f"--since and --until need each row's time. Name its column with {time_flag(sources[0].schema)}."
            )
        try:
            where = pl.sql_expr(where) if isinstance(where, str) else where
        except pl.exceptions.PolarsError as error:
            raise ReplayError(f"--where takes an SQL condition, such as \"device = 'mobile'\": {error}") from error
        names = [] if where is None else where.meta.root_names()
        if where is not None and not names:
            raise ReplayError("--where must name each column that it reads, as \"device = 'mobile'\" does.")
        look_for(names, sources)
        used = tuple((name, find_column(name, sources[0].schema)) for name in dict.fromkeys(names))
        for _, name in used:
            if name in roles.after_action:
                raise ReplayError(
                    f"--where selects on {name!r}, the {roles.after_action[name]}, which would bias every estimate."
                    f" Select only on what was known before the action.{roles.how_to_vouch(name)}"
                )
        return cls(where, used, _moment("--since", since), _moment("--until", until))

    @property
    def is_timed(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def needs(self) -> Needs:
        return Needs.of(name for _, name in self.columns)

    def rows(self, contexts: Contexts, pages: Pages | None = None) -> Flags | None:
        """The selected rows; None stands for all. An unreadable time is kept, to be refused by name."""
        tests = [] if self.where is None else [self._matching(self.where, contexts)]
        if tests and pages and not np.array_equal(tests[0], tests[0][pages.tops]):
            raise ReplayError(
                "--where keeps only some slots of a page. Select on what all its slots share, or use --by. To judge"
                " each slot as it stands, say --id none, and name the id in --cluster."
            )
        if self.since is not None:
            tests.append((contexts.frame["time"] >= self.since).fill_null(True).to_numpy())
        if self.until is not None:
            tests.append((contexts.frame["time"] < self.until).fill_null(True).to_numpy())
        return np.logical_and.reduce(tests)[pages.tops if pages else slice(None)] if tests else None

    def _matching(self, where: pl.Expr, contexts: Contexts) -> Flags:
        table = pl.DataFrame({spelled: contexts.column(name) for spelled, name in self.columns})
        try:
            try:
                matches = table.select(where).to_series()
            except pl.exceptions.InvalidOperationError:  # Dates may be compared with text, as they are in a CSV file.
                matches = table.with_columns(pl.selectors.date().cast(pl.String)).select(where).to_series()
        except pl.exceptions.PolarsError as error:
            texts = [name for name, dtype in table.schema.items() if dtype == pl.String]
            advice = f" Read as text, being --categorical or not all plain numbers: {listed(texts)}." if texts else ""
            raise ReplayError(f"--where cannot be worked out: {str(error).splitlines()[0]}.{advice}") from error
        if matches.dtype != pl.Boolean or len(matches) != len(contexts):
            raise ReplayError("--where must be true or false for each row, as \"device = 'mobile'\" is.")
        return matches.fill_null(False).to_numpy()


def _moment(option: str, given: Moment | None) -> datetime | None:
    moment = None if given is None else to_time(value := pl.Series(option, [given]), order_of(value))[0]
    is_year_or_month = re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])?", str(given))  # Else read as a second in 1970.
    if given is not None and (moment is None or is_year_or_month):
        raise ReplayError(
            f"{option} is {given!r}, but must be a date or a time, with the year first: 2024-03-31 14:05:00."
        )
    return moment
