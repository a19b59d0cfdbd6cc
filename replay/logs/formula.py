"""An outcome is an expression: one column, or SQL or Polars over several."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.roles import Roles, check_context, find_column, spelled_in

type Outcome = str | pl.Expr
type Schema = Mapping[str, pl.DataType]
# An expression's other columns are taken to follow the action, unless they are in the context.
SET_BEFOREHAND = r"(?i)(^|_)(bid|price|floor|cpc|cpm|cpa|payout|margin)s?($|_)"
SET_AFTERWARDS = r"(?i)reward|loss|outcome|(is_)?click(ed|s)?|revenue|profit|(is_)?(converted|conversions?|purchased?)"


@dataclass(frozen=True, eq=False)
class Formula:
    name: str
    expression: pl.Expr | None  # None where it is one column of plain numbers.
    columns: dict[str, str]  # As the expression spells each, and as the table does.

    @classmethod
    def of(cls, given: Outcome, schema: Schema, features: Collection[str] = (), where: str = "The log") -> Formula:
        """It may read the columns of that schema, and those `features` of the action that was shown."""
        columns = dict.fromkeys([*schema, *(name for name in features if not spelled_in(name, schema))])
        expression = _parsed(given, columns)
        names = list(dict.fromkeys(expression.meta.root_names()))
        if not names or expression.meta.has_multiple_outputs():
            raise ReplayError(f"The outcome {given!s:.60} must name each column that it reads, as click * bid does.")
        found = {name: find_column(name, columns, where) for name in names}
        if expression.meta.is_column() and (own := found[names[0]]) in schema and not schema[own].is_nested():
            return cls(own, None, {own: own})
        return cls(title_of(given, columns), expression, found)

    @property
    def column(self) -> str:
        """The first that it reads."""
        return next(iter(self.columns.values()))

    @property
    def is_condition(self) -> bool:
        """It is true or false, as `event = 'click'` is."""
        empty = pl.LazyFrame(schema=dict.fromkeys(self.columns, pl.Null))
        with suppress(pl.exceptions.PolarsError):
            return self.expression is not None and empty.select(self.expression).collect_schema().dtypes() == [
                pl.Boolean
            ]
        return False

    def values(self, table: Mapping[str, pl.Series], missing: Mapping[str, float]) -> pl.Series:
        """From the table's columns. Where empty cells leave it empty, those of the `missing` columns are filled."""
        frame = pl.DataFrame({spelled: table[name] for spelled, name in self.columns.items()})
        values = self._selected(frame)
        fills = {spelled: missing[name] for spelled, name in self.columns.items() if name in missing}
        if not fills or not values.has_nulls():
            return values
        texts = [name for name in fills if frame[name].dtype == pl.String]
        for name in fills.keys() - texts:
            frame = frame.with_columns(
                pl.col(name).fill_null(bool(fills[name]) if frame[name].dtype == pl.Boolean else fills[name])
            )
        values = values.fill_null(self._selected(frame))
        for name in texts:  # No number can stand in for a label, so it stands for the whole outcome.
            values = values.set(values.is_null() & frame[name].is_null(), fills[name])
        return values

    def after_action(self, known: Collection[str]) -> list[str]:
        """Its columns that no policy can know. Those in `known` are taken on trust, unless they are plainly not."""
        names = list(self.columns.values())
        return [
            name
            for name in names
            if re.fullmatch(SET_AFTERWARDS, name)
            or not (re.search(SET_BEFOREHAND, name) or (len(names) > 1 and name in known))
        ]

    def _selected(self, frame: pl.DataFrame) -> pl.Series:
        assert self.expression is not None
        # Narrow integers would overflow, and truth values cannot be subtracted. Only logic needs them as they are.
        as_numbers = frame.cast({pl.selectors.numeric() | pl.selectors.boolean(): pl.Float64})
        for table in as_numbers, frame:
            try:
                values, last = (rows.select(self.expression).to_series() for rows in (table, table.tail(1)))
            except pl.exceptions.PolarsError as error:
                failure = str(error).splitlines()[0].rstrip(".")
                continue
            if len(values) != len(frame) or not last.equals(values.tail(1)):
                raise ReplayError(f"The outcome {self.name} must depend on each row alone, with no total or window.")
            if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
                return values.cast(pl.Float64).fill_nan(None)
            failure = f"it gives {values.dtype}, and not a number"
        texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        advice = f"Read as text, since not all values are numbers: {listed(texts)}." if texts else ""
        raise ReplayError(
            f"The outcome {self.name} cannot be worked out: {failure}."
            f" {advice or 'Write conditions in full, as in click = 1 AND hide = 0.'}"
        )


def with_outcomes(roles: Roles, formulas: Iterable[Formula], schema: Schema) -> Roles:
    """The roles, told which further columns followed the action."""
    after, sure = list(roles.outcome_columns), {roles.outcome, *roles.outcome_columns} - {*roles.unvouched}
    for formula in formulas:
        after += [name for name in formula.after_action(roles.context) if not schema.get(name, pl.List).is_nested()]
        sure |= {*formula.after_action(formula.columns.values())}
    unvouched = tuple(name for name in after if name not in sure)
    check_context(roles := replace(roles, outcome_columns=tuple(dict.fromkeys(after)), unvouched=unvouched))
    return roles


def title_of(given: Outcome, columns: Collection[str]) -> str:
    """What results call it: its column, its alias or its text."""
    expression = _parsed(given, columns)
    if expression.meta.is_column():
        return spelled_in(name := expression.meta.output_name(), columns) or name
    if isinstance(given, str):
        return given.strip()
    return str(given) if given.meta.eq(given.meta.undo_aliases()) else given.meta.output_name()


def names_in(given: Outcome, columns: Collection[str]) -> list[str]:
    """The columns that it reads, as it spells them, whether or not they are among these."""
    return _parsed(given, columns).meta.root_names()


def _parsed(given: Outcome, columns: Collection[str]) -> pl.Expr:
    if isinstance(given, pl.Expr):
        return given
    if not isinstance(given, str):
        raise ReplayError(f"An outcome is one column, or an SQL or Polars expression, and {given!r:.60} is neither.")
    if spelled_in(given, columns) or given.isidentifier():
        return pl.col(given)
    try:
        return pl.sql_expr(f"({given})")  # Without the brackets, a stray last word would pass for its name.
    except pl.exceptions.PolarsError as error:
        raise ReplayError(
            f'{given!r} is neither a column nor an SQL expression such as "click * bid - cost": {error}.'
            f" The columns are {listed(columns, 30)}."
        ) from error
