"""One source's raw frames made into batches. Every row passes through here once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats
from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.cells.ids import FORMULA, index_in, is_missing
from replay.logs.cells.spelling import BARE, PLAIN, Spelling
from replay.logs.distinct import Distinct
from replay.logs.formats.source import DEPTH, FAULT, IGNORED, MAX_CANDIDATES, ROW, Source
from replay.logs.formula import Formula
from replay.logs.needs import Kind, Needs, Reading, key, metric_key, without_advice
from replay.logs.roles import Roles, find_column
from replay.logs.selection import Selection
from replay.logs.tally import LeftOut, Tally
from replay.logs.validation import RANGES, Fault, as_cells, convert, repeats
from replay.pages import Pages

type Support = Callable[[Batch], Flags]  # Rows × choices: those that production could take.
_AFTER_ACTION = ("action", "propensity", "reward", "weight", "candidates")
_MEND = "Fix it."
_SKIP = "Fix it, or drop such rows with --skip-invalid."
_SKIP_AT_A_COST = "Fix it. With --skip-invalid such rows are dropped, and intervals widen for what they might hold."


@dataclass(frozen=True)
class PropensityModel:
    """Stands in for the propensities that a log lacks."""

    needs: Needs
    predict: Callable[[Batch], Floats]
    description: str
    note: str | None = None  # What it takes on trust.
    rows: int | None = None  # That it was fitted on, if it is a fitted model.
    support: Support | None = None  # None where nothing is known to be out of reach.
    holds_along: bool = True  # Whether it holds in every stretch of the log, and not just in all of it together.
    table: Callable[[Batch], Floats] | None = None  # Rows × choices, where production's rule is known.
    given_above: Callable[[Batch], Floats] | None = None  # On pages, each slot's chance given the slots above.


@dataclass(frozen=True, eq=False)
class Reader:
    roles: Roles
    needs: Needs
    actions: pl.Series | None = None
    action_features: pl.DataFrame | None = None
    selection: Selection = field(default_factory=Selection)
    skip_invalid: bool = False
    missing_outcome: float | None = None
    cell_types: Mapping[str, pl.DataType] = field(default_factory=dict)
    propensity_model: PropensityModel | None = None
    spellings: Mapping[tuple[str, Reading], Spelling] = field(default_factory=dict)  # The log's own.
    formulas: Mapping[str, Formula] = field(default_factory=dict)  # Each outcome, by its name in a batch.
    operands: Mapping[str, Reading] = field(default_factory=dict)  # The log's columns that expressions read.
    numbered: bool = False  # Add each row's number in its source, as "row".

    def batches(self, source: Source, tally: Tally, start: int = 0) -> Iterator[Batch]:
        """The source's valid rows, with positions from `start`. `tally` is kept up to date."""
        wanted = self.columns
        actual = {name: find_column(name, source.schema, source.name) for name, _ in wanted}
        own = {(name, kind): self._own(source, name, actual[name], kind) for name, kind in wanted}
        textual = {name for name, kind in wanted if not self._is_numeric(name, kind, own[name, kind])}
        numeric = {actual[name] for name in actual.keys() - textual}
        tally.outcomes.update(source.outcomes)
        read, offset = 0, start - tally.placed
        for raw in source.frames(sorted(set(actual.values())), numeric):
            rows = _Rows(raw, source, actual, own, read, tally, self.skip_invalid, is_logged=bool(self.roles.outcome))
            read += raw.height
            for batch in self._validated(rows, offset + tally.placed):
                tally.rows += len(batch)
                yield batch

    @property
    def columns(self) -> set[tuple[str, Reading]]:
        return {*self._role_columns.values(), *self.operands.items(), *self._job_columns.values()}

    @cached_property
    def _role_columns(self) -> dict[str, tuple[str, Reading]]:
        roles = self.roles
        named: dict[str, tuple[str | None, Kind]] = {
            "action": (roles.action, Kind.NUMBER if roles.continuous else Kind.ID),
            "propensity": (roles.propensity_column, Kind.POSITIVE if roles.continuous else Kind.PROPENSITY),
            **{label: (each.column, Kind.NUMBER) for label, each in self.formulas.items() if each.expression is None},
            "weight": (roles.weight, Kind.POSITIVE),
            "candidates": (roles.candidates, Kind.ID_LIST),
            "time": (roles.time if self.selection.is_timed else None, Kind.TIME),
        }
        return {role: (name, kind) for role, (name, kind) in named.items() if name}

    @cached_property
    def _job_columns(self) -> dict[str, tuple[str, Reading]]:
        columns = sorted((self.needs | self.selection.needs).columns, key=lambda column: key(*column))
        return {key(*column): column for column in columns}

    def _own(self, source: Source, name: str, actual: str, kind: Reading) -> Spelling:
        """How this source writes the column. Each file may have been saved with its own decimal mark."""
        own = self.spellings.get((name, kind), PLAIN)
        if source.schema[actual] != pl.String and kind is not Kind.TIME:
            return PLAIN
        if kind is Kind.CONTEXT and not source.is_text(actual):
            return PLAIN
        mark = source.decimals.get(actual)
        return replace(own, decimal=mark) if mark and (mark, own.decimal) != (BARE, ".") else own

    def _is_numeric(self, name: str, kind: Reading, own: Spelling) -> bool:
        """Whether the source may parse it as plain numbers, which is quicker."""
        if "," in (kind.completed(own) if isinstance(kind, Spelling) else own).decimal:
            return False
        if kind is Kind.CELL:
            return self.cell_types[name].is_float()
        spelling = kind if isinstance(kind, Spelling) else own if kind is Kind.CONTEXT else PLAIN
        return spelling.is_number or kind in RANGES or kind is Kind.MEASURE

    def _validated(self, rows: _Rows, start: int) -> Iterator[Batch]:
        rows.drop_non_events()
        pages = Pages(rows.frame[DEPTH].to_numpy()) if DEPTH in rows.frame and rows.frame.height else None
        columns, faults = self._converted(rows, self._role_columns)
        job_columns, job_faults = self._converted(rows, self._job_columns)
        frame = pl.DataFrame(columns | job_columns or None, height=rows.frame.height)
        batch = Batch(frame, self.actions, self.action_features)
        selected = self.selection.rows(batch, pages)
        faults += self._choice_faults(batch) + self._add_expressions(rows, batch)
        if pages and self.skip_invalid:  # A page goes as a whole.
            faults, job_faults = ([replace(f, rows=pages.any(f.rows)) for f in each] for each in (faults, job_faults))
        valid = rows.admit(faults, selected)
        self._count_left_out(rows.tally, batch, faults, selected)
        position = np.arange(start, start + len(batch)) if valid is None else start + valid.cumsum() - 1
        rows.tally.placed += len(batch) if valid is None else int(valid.sum())
        valid = rows.admit(job_faults, valid)
        batch.frame.insert_column(batch.frame.width, pl.Series("position", position))
        batch = batch.with_columns(row=rows.numbers) if self.numbered or (pages and not rows.is_logged) else batch
        batch = batch.with_columns(depth=pages.depths) if pages else batch
        batch = batch if valid is None else batch.take(valid)
        if not self.roles.higher_is_better:
            batch = batch.with_columns(reward=0.0 - batch.reward)
        if rows.shown and valid is None:
            vars(batch)["shown"] = rows.shown  # Worked out already.
        if len(batch):
            yield from self._with_propensities(batch)

    def _count_left_out(self, tally: Tally, batch: Batch, faults: list[Fault], selected: Flags | None) -> None:
        """Leaving rows out for what came with or after the action can bias an estimate, so a verdict must know."""

        def left_out(rows: Flags) -> LeftOut:
            outcomes = batch.reward[rows]
            return LeftOut.of(outcomes if self.roles.higher_is_better else -outcomes, batch.events[rows])

        if not self.roles.outcome:
            return
        if lost := [fault.rows for fault in faults if fault.role.startswith(_AFTER_ACTION)]:
            tally.lost += left_out(np.logical_or.reduce(lost) & (True if selected is None else selected))
        if selected is not None and self.selection.where is not None:
            tally.filtered += left_out(~selected)

    def _converted(
        self, rows: _Rows, wanted: Mapping[str, tuple[str, Reading]]
    ) -> tuple[dict[str, pl.Series], list[Fault]]:
        columns, faults = {}, []
        for label, (name, kind) in wanted.items():
            if label == "action" and kind is Kind.ID and (shown := rows.filled_ids(name)):
                columns[label], rows.shown = shown.values, shown
                continue
            own = rows.own[name, kind]
            if kind is Kind.CELL:
                columns[label] = as_cells(rows.column(name), self.cell_types[name], own)
                continue
            columns[label], bad = convert(rows.column(name), kind, own)
            if bad is not None and label in self.formulas and name in self._fills:
                empty = is_missing(rows.column(name))
                columns[label], bad = columns[label].set(empty, self._fills[name]), bad & ~empty.to_numpy()
            if bad is not None and bad.any():
                faults.append(
                    Fault(bad, name, (kind.completed(own) if isinstance(kind, Spelling) else kind).value, label)
                )
        return columns, faults

    @property
    def _fills(self) -> dict[str, float]:
        """An empty click may stand for 0 where an empty latency does not, so only the main outcome's are filled.

        A second table has no main outcome, and each of its empty cells is one.
        """
        main = [self.formulas["reward"]] if "reward" in self.formulas else self.formulas.values()
        names = [name for formula in main for name in formula.columns.values()]
        return {} if self.missing_outcome is None else dict.fromkeys(names, self.missing_outcome)

    def _add_expressions(self, rows: _Rows, batch: Batch) -> list[Fault]:
        """Puts the outcomes that are worked out into the batch."""
        table, faults = self._converted(rows, {name: (name, kind) for name, kind in self.operands.items()})
        faults = [replace(fault, role="reward") for fault in faults]
        for label, formula in self.formulas.items():
            if formula.expression is None:
                continue
            own = {name: _of_shown(name, table.get(name), batch) for name in formula.columns.values()}
            values, bad = convert(formula.values(own, self._fills), Kind.NUMBER)
            batch.frame.insert_column(batch.frame.width, values.alias(label))
            if bad is not None:
                read = [name for name in own if name in table]
                blamed = {name: bad & own[name].is_null().to_numpy() for name in read}
                must_be = f"such that {formula.name} is {Kind.NUMBER.value}"
                faults += [Fault(empty, name, must_be, label) for name, empty in blamed.items()]
                faults.append(Fault(bad, str(read[0] if read else self.roles.action), must_be, label))
        return faults

    def _choice_faults(self, batch: Batch) -> list[Fault]:
        action, candidates = self.roles.action, self.roles.candidates
        faults = []
        if action and (candidates or self.actions is not None):
            outside = np.concatenate([piece.chosen < 0 for piece in (batch.pieces() if candidates else [batch])])
            among = f"its row's {candidates}" if candidates else "those in --actions"
            faults.append(Fault(outside, action, f"one of {among}", "action"))
        if candidates:
            many = (batch.frame["candidates"].list.len() > MAX_CANDIDATES).fill_null(False).to_numpy()
            faults.append(Fault(many, candidates, f"a list within the limit of {MAX_CANDIDATES:,}", "candidates"))
            twice = np.concatenate([repeats(piece.choices.codes) for piece in batch.pieces()])
            faults.append(Fault(twice, candidates, "a list that names each action once", "candidates"))
        return [fault for fault in faults if fault.rows.any()]

    def _with_propensities(self, batch: Batch) -> Iterable[Batch]:
        """Working them out takes rows × choices arrays, so then the batch is cut to fit."""
        if model := self.propensity_model:
            return (piece.with_columns(propensity=model.predict(piece)) for piece in batch.pieces())
        if self.roles.propensity == "uniform" and self.needs.choices:
            return (piece.with_columns(propensity=1 / piece.choices.counts) for piece in batch.pieces())
        return [batch]


@dataclass
class _Rows:
    """A raw frame that knows where its rows came from, and so can refuse one by name."""

    frame: pl.DataFrame
    source: Source
    actual: Mapping[str, str]  # This source's name for each column.
    own: Mapping[tuple[str, Reading], Spelling]
    before: int  # Rows of the source ahead of this frame.
    tally: Tally
    skip_invalid: bool
    is_logged: bool  # Contexts alone are each owed a decision, so they have no flags for dropping or rereading rows.
    shown: Distinct | None = None

    def filled_ids(self, name: str) -> Distinct | None:
        """A column of text in which every cell holds an id. Only the distinct ones need be looked at."""
        if self.column(name).dtype != pl.String:
            return None
        column = Distinct(self.column(name))
        if column.ids.have_apostrophes:
            column = Distinct(column.values.str.replace(f"^'({FORMULA})", "$1"))  # As `predict` marks such an id.
        return None if column.ids.labels.has_nulls() else column

    def column(self, name: str) -> pl.Series:
        return self.frame[self.actual[name]]

    @property
    def numbers(self) -> pl.Series:
        return self.frame[ROW] if ROW in self.frame else pl.Series(ROW, np.arange(self.frame.height) + self.before + 1)

    def drop_non_events(self) -> None:
        for label, counter in ((IGNORED, self.tally.ignored), (FAULT, self.tally.skipped)):
            if label not in self.frame or self.frame[label].null_count() == self.frame.height:
                continue
            marked = self.frame[label].is_not_null()
            if label == FAULT and not self.skip_invalid:
                first = int(marked.arg_true()[0])
                advice = _SKIP_AT_A_COST if self.is_logged else _MEND
                raise self._refusal(first, f": {self.frame[FAULT][first].rstrip('.')}. {advice}")
            if label == FAULT:
                self.tally.lost += LeftOut(int(marked.sum()))
            counter.update(dict(self.frame[label].drop_nulls().value_counts().iter_rows()))
            self.frame = self.frame.with_columns(self.numbers).filter(~marked)

    def admit(self, faults: list[Fault], among: Flags | None) -> Flags | None:
        """Which rows are left once the faults are skipped; None stands for all. Without leave to skip, refuse."""
        if not faults:
            return among
        left = np.ones(self.frame.height, bool) if among is None else among.copy()
        found = [(int((fault.rows & left).argmax()), fault) for fault in faults if (fault.rows & left).any()]
        if found and not self.skip_invalid:
            row, fault = min(found, key=lambda pair: pair[0])
            cell = self.column(fault.column).slice(row, 1)
            shown = "empty" if cell.to_list()[0] in (None, "") else repr(cell.to_list()[0])[:80]
            problem = f", column {fault.column!r}: the value is {shown}, but must be"
            if not self.is_logged:
                raise self._refusal(row, f"{problem} {without_advice(fault.must_be)}. {_MEND}")
            raise self._refusal(row, f"{problem} {fault.must_be}. {_advice(fault, is_missing(cell)[0])}")
        for _, fault in found:
            self.tally.skipped += Counter({fault.cause: int((fault.rows & left).sum())})
            left &= ~fault.rows
        return left

    def _refusal(self, index: int, problem: str) -> ReplayError:
        return ReplayError(self.source.locate(self.numbers[index]) + problem)


def _of_shown(name: str, values: pl.Series | None, batch: Batch) -> pl.Series:
    """A feature of the actions, or a list beside the candidates, stands for its value for the action that was shown."""
    if values is None:
        assert batch.action_features is not None
        places = pl.Series(index_in(batch.action, batch.action_features[:, 0]))
        return batch.action_features[name].gather(places.replace(-1, None))
    if values.dtype == pl.List and "candidates" in batch.frame:
        return values.list.get(pl.Series(np.concatenate([each.chosen for each in batch.pieces()])), null_on_oob=True)
    return values


def _advice(fault: Fault, is_empty: bool) -> str:
    """Dropping rows is safe only for what was known before the action."""
    if fault.role.startswith(metric_key("")) and is_empty:
        return "Say what an empty one stands for, as in --metric 'sale=COALESCE(sale, 0)'."
    if fault.role.startswith("reward") and is_empty:
        return "If an empty outcome stands for 0, as after a left join, say --missing-outcome 0."
    if fault.role.startswith("reward") and "/" in fault.must_be:
        return "If it divides by 0, give it as --ratio, which divides the means and not each row."
    if fault.role == "action" and not is_empty and fault.must_be.startswith("one of"):
        return "Add it there, since production showed it. To judge life without it, give a policy that never picks it."
    if fault.role.startswith((*_AFTER_ACTION, Kind.PROBABILITY.name)):
        return "Fix it: leaving such rows out could bias the answer."
    return _SKIP
