"""A log: its sources, the role of each column, and the two ways in which jobs read it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice
from typing import cast

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.batch import Batch
from replay.logs.cells.ids import sorted_ids
from replay.logs.cells.lengths import microseconds
from replay.logs.cells.spelling import Spelling
from replay.logs.census import Census, Offered, complete_actions
from replay.logs.events.dedupe import deduplicated
from replay.logs.events.paging import Paging
from replay.logs.formats import look_for
from replay.logs.formats.bundle import bundled
from replay.logs.formats.file import FileSource
from replay.logs.formats.source import Source
from replay.logs.formats.text import TextSource
from replay.logs.formula import Formula, with_outcomes
from replay.logs.keys import Fold, Key
from replay.logs.needs import CHOICES, NOTHING, Kind, Needs, Reading
from replay.logs.origin import Origin
from replay.logs.passes import Both, Scheduler, Step, Task, Tracker, Window, merged, run_here
from replay.logs.reader import PropensityModel, Reader, Support
from replay.logs.roles import DECLARED_PROPENSITIES, NO_COLUMN, Roles, check_grouping, find_column, no_propensities
from replay.logs.selection import Selection
from replay.logs.spellings import Spellings
from replay.logs.tally import Tally
from replay.render.document import Document, Table
from replay.render.result import Printable

SHOWN_COLUMNS = 40


@dataclass
class _Found:
    """What has been learned of the files, shared by every view of them."""

    sizes: list[int] = field(default_factory=list)
    spellings: Spellings | None = None
    actions: pl.Series | None = None
    parts: list[Source] = field(default_factory=list)
    paging: Paging | None = None
    others: dict[type, object] = field(default_factory=dict)
    censuses: dict[tuple[Window, int, Fold | None], tuple[Census, Tally]] = field(default_factory=dict)


def shared_columns(sources: Sequence[Source]) -> list[str]:
    """The first file's columns that the others have too."""
    others = [{name.casefold() for name in source.schema} for source in sources[1:]]
    return [name for name in sources[0].schema if all(name.casefold() in names for names in others)]


@dataclass(frozen=True, eq=False, repr=False)
class Log(Printable):
    """Made by `replay.scan`. It holds no rows: each job streams the columns that it needs."""

    sources: tuple[Source, ...]
    roles: Roles
    declared_actions: pl.Series | int | None = None
    action_features: pl.DataFrame | None = None
    inputs: tuple[str, ...] = ()  # The files, folders and patterns that were named.
    formulas: dict[str, Formula] = field(default_factory=dict)  # The outcome and any metrics, by name in a batch.
    categorical: tuple[str, ...] = ()
    known_lists: Spelling | None = None  # How a policy's training log wrote its candidates.
    selection: Selection = field(default_factory=Selection)
    skip_invalid: bool = False
    missing_outcome: float | None = None
    dedupe: bool = False
    loggers: object = None  # As they were given. A job makes its `propensity_model` of them.
    propensity_model: PropensityModel | None = None
    assembly: tuple[tuple[str, str], ...] = ()  # The options by which raw tables became these rows.
    scheduler: Scheduler | None = None
    progress: Tracker | None = None
    window: Window = (0, None)
    skipped: int = 0  # Rows of the files that come before position 0.
    origin: Origin[Log] | None = None
    share: Fold | None = None  # Only these keys' rows, which keep their positions.
    _found: _Found = field(default_factory=_Found)

    def fold[T](self, function: Callable[[Batch], T], needs: Needs = NOTHING) -> tuple[T, Tally]:
        """`function(batch)` added up over the log, and what was read."""
        return self._total(self.current()._steps(function, needs, fold=True))

    def map[T](self, function: Callable[[Batch], T], needs: Needs = NOTHING, tally: Tally | None = None) -> Iterator[T]:
        """`function(batch)` for each batch, in log order. `tally` is brought up to date at the end."""
        total = Tally()
        for results, read in self.current()._steps(function, needs, fold=False):
            total += read
            yield from results
        if tally is not None:
            vars(tally).update(vars(total))

    def between(self, start: int, stop: int | None) -> Log:
        """Its rows at those positions, counted from its own first. Its actions are still the whole log's."""
        first, last = self.window
        stops = [each for each in (None if stop is None else first + stop, last) if each is not None]
        return replace(self, window=(first + start, min(stops, default=None)))

    def renumbered(self) -> Log:
        """The same rows, with positions from 0."""
        first, last = self.window
        return replace(self, window=(0, None if last is None else last - first), skipped=self.skipped + first)

    def measuring(self, formulas: dict[str, Formula], sources: Sequence[Source]) -> Log:
        """The same log with further outcomes, from sources that have their columns."""
        roles = with_outcomes(self.roles, formulas.values(), sources[0].schema)
        return replace(self, sources=tuple(sources), roles=roles, formulas=self.formulas | formulas, _found=_Found())

    def with_roles(self, roles: Roles) -> Log:
        """For roles that change how its rows are grouped."""
        return replace(self, roles=roles, origin=None, _found=_Found(spellings=self._spellings))

    def current(self) -> Log:
        """The log as its files are now."""
        fresh = self.origin.if_changed() if self.origin else None
        return self if fresh is None else replace(fresh, window=self.window, origin=None)

    def head(self, rows: int) -> Log:
        """Its first rows. Where every record is a row, a file need not be read past them."""
        first = self.between(0, rows)
        if (
            self.window[0]
            or self.skipped
            or self.skip_invalid
            or self.selection.where is not None
            or self.selection.is_timed
        ):
            return first
        return replace(first, _found=replace(self._found, sizes=[], parts=[part.head(rows) for part in self._parts]))

    @property
    def density(self) -> float:
        """About what share of the positions in its window it has rows at."""
        return self.share.stop - self.share.start if self.share else 1.0

    @property
    def with_repeats(self) -> Log:
        """The whole log as it was before `dedupe`."""
        return replace(
            self, dedupe=False, window=(0, None), skipped=0, share=None, _found=_Found(spellings=self._spellings)
        )

    @property
    def without_propensities(self) -> Log:
        """The same rows, for a pass that should not wait for propensities to be worked out."""
        roles = replace(self.roles, propensity=self.roles.propensity_column)
        return replace(self, roles=roles, propensity_model=None)

    @property
    def support(self) -> Support | None:
        """None unless production's rule is known, and never takes some actions on some rows."""
        return self.propensity_model.support if self.propensity_model else None

    @property
    def id_key(self) -> Key | None:
        """The slots of one page may share an id."""
        return Key(tuple(filter(None, (self.roles.id, self.roles.slot)))) if self.roles.id else None

    @property
    def cluster_key(self) -> Key | None:
        """A page is a cluster, unless a wider one is named."""
        if self.roles.cluster or not (paging := self.paging):
            return Key((self.roles.cluster,)) if self.roles.cluster else None
        return Key(()) if self.has_pages else Key((str(self.roles.id),)) if paging.shares_ids else None

    @property
    def paging(self) -> Paging | None:
        """None without slots. Otherwise the log's ids and slots are read, once."""
        return self._found.paging if self.roles.slot and self._parts else None

    @property
    def has_pages(self) -> bool:
        """Its batches hold whole pages."""
        return self.paging is not None and not self.paging.lacking

    @property
    def row_key(self) -> Key:
        """Every column that all the files have."""
        return Key(tuple(shared_columns(self.sources)), Kind.CELL)

    def remembered[T](self, label: type, find: Callable[[Log], T]) -> T:
        """What is settled once for the whole log, whichever part of it asks."""
        if label not in self._found.others:
            self._found.others[label] = find(replace(self, window=(0, None), skipped=0, share=None))
        return cast(T, self._found.others[label])

    def census(self) -> Census:
        """Its size, its actions and the shape of its outcome. This reads the log, unless a pass has counted it."""
        return self.current()._counted()[0]

    def tally(self) -> Tally:
        """What became of the log's records, by the same pass."""
        return self.current()._counted()[1]

    def counting_fold[T](self, function: Callable[[Batch], T], needs: Needs) -> tuple[T, Tally]:
        """`fold`, which takes the census on its way. No value of a column in `needs` may be one that is refused."""
        if not self.roles.propensity_column or self._extent in self._found.censuses:
            return self.fold(function, needs)
        (result, census), tally = self.fold(lambda batch: Both(function(batch), Census.of(batch)), needs)
        self._found.censuses[self._extent] = census, tally
        return result, tally

    @property
    def left_out_before(self) -> Tally:
        """What `convert` left out of these files."""
        return sum((source.options.get("left_out", Tally()) for source in self.sources), Tally())

    @property
    def attribution_window(self) -> str | None:
        """The longest --window that its outcomes were joined within, now or by `convert`."""
        windows = dict(self.assembly).get("window"), *(each.options.get("joined_within") for each in self.sources)
        return max(filter(None, windows), key=microseconds, default=None)

    def _counted(self) -> tuple[Census, Tally]:
        if self._extent not in self._found.censuses:
            # It is a pass before the actions or propensities can be known, so it must not ask for them.
            task = self._task(self._reader(NOTHING), Census.of, True)
            self._found.censuses[self._extent] = self._total(self._run(task))
        return self._found.censuses[self._extent]

    def _total[T](self, steps: Iterator[Step[T]]) -> tuple[T, Tally]:
        results, tally = merged(steps, fold=True)
        if not results:
            raise self.empty(tally)
        return results[0], tally

    def actions(self) -> pl.Series:
        """Every action's id, as text: those declared, or else those in the log, which is read once to find them."""
        if self.roles.continuous:
            raise ReplayError("This log's action is an amount, so it takes a continuous policy or --learner fkm.")
        if isinstance(self.declared_actions, pl.Series):
            return self.declared_actions
        if (current := self.current()) is not self:
            return current.actions()
        if self._found.actions is None:
            whole = replace(self, window=(0, None), skipped=0, share=None)
            if self.roles.candidates:
                ids = sorted_ids(replace(whole, propensity_model=None).fold(Offered.of, CHOICES)[0].ids)
            elif self.declared_actions:
                ids = complete_actions(whole.census().actions, self.declared_actions)
            else:
                ids = sorted_ids(whole.census().actions)
            self._found.actions = ids
        return self._found.actions

    @property
    def columns(self) -> list[str]:
        return list(self.sources[0].schema)

    @property
    def name(self) -> str:
        return listed((source.name for source in self.sources), most=2)

    @property
    def paths(self) -> list[str]:
        """What it reads, which nothing may overwrite."""
        return [*(source.path for source in self.sources if isinstance(source, FileSource)), *self.inputs]

    def column(self, name: str) -> str:
        """The log's own spelling of a column."""
        look_for([name], self.sources)
        return find_column(name, self.columns)

    def grouping(self, name: str, flag: str) -> str:
        """The column that `--by` or `--cluster` names."""
        if not isinstance(name, str):
            raise ReplayError(f"{flag} takes the name of one column, not {name!r:.60}.")
        return check_grouping(self.column(name), flag, self.roles)

    def context(self, purpose: str) -> tuple[str, ...]:
        """The context columns, for a job that cannot do without them."""
        if self.roles.context:
            return self.roles.context
        taken = {*self.roles.after_action, self.roles.candidates, self.roles.candidate_features, self.roles.time}
        taken |= {self.roles.id}
        spare = ",".join(name for name in self.columns if name and name not in taken)
        flag = f"--context {spare}" if spare.replace(",", "").isidentifier() else f'--context "{spare}"'
        raise ReplayError(
            f"{purpose} needs the context: the columns that were known before the action. It is never guessed,"
            " since a column recorded later would leak the answer. "
            + (
                f"Copy this flag, and take out each column that describes the shown action or came after it:\n  {flag}"
                if spare
                else "This log has no other columns."
            )
        )

    def spellings(self, names: Iterable[str]) -> dict[str, Spelling]:
        """What each column holds and how it is written, settled on the log's head."""
        return self.current()._spellings.in_full(names)

    @property
    def candidates_spelling(self) -> Spelling | None:
        own = self._spellings.of_lists(self.roles.candidates, self.roles.action) if self.roles.candidates else None
        return self.known_lists.completed(own) if self.known_lists and own else own

    def spelling_table(self) -> Table:
        roles = self.roles
        found = self.spellings(roles.context[:SHOWN_COLUMNS])
        found |= {roles.time: self._spellings.of_times(roles.time)} if roles.time else {}
        found |= {str(roles.candidates): lists} if (lists := self.candidates_spelling) else {}
        caption = f"The first {SHOWN_COLUMNS} of the context's columns." * (len(roles.context) > SHOWN_COLUMNS)
        return Table(
            "Columns", ["column", "read as"], [[name, str(each)] for name, each in found.items()], "ll", caption
        )

    def locate(self, position: int) -> str:
        """Where a user finds the row at that position. It reads only the part that holds it, if that is known."""
        sizes, position = self._found.sizes, position + self.skipped
        index = bisect_right(list(accumulate(sizes)), position)
        reader, tally = replace(self._reader(NOTHING), numbered=True), Tally(placed=sum(sizes[:index]))
        for part in self._parts[index:]:
            for batch in reader.batches(part, tally, tally.placed):
                if batch.position[-1] >= position:
                    return part.locate(batch.frame["row"][int(batch.position.searchsorted(position))])
        raise IndexError(position)

    def document(self) -> Document:
        """It reads only the head, so that showing a log is quick at any size."""
        if (current := self.current()) is not self:
            return current.document()
        files = f"{len(self.sources):,} files" if len(self.sources) > 1 else self.name
        headline = f"A log in {files} ({self.sources[0].format}), with {len(self.columns):,} columns."
        return Document(
            "Log", headline, [Table("", ["role", "taken from"], self.source[1:], align="ll"), self.spelling_table()]
        )

    @property
    def source(self) -> list[tuple[str, str]]:
        """The files, and the column that was taken for each role."""
        roles, selection, model = self.roles, self.selection, self.propensity_model
        facts = {
            "log": f"{self.name} ({self.sources[0].format})",
            "action": roles.action,
            "propensity": model.description
            if model
            else DECLARED_PROPENSITIES.get(roles.propensity or "", roles.propensity),
            "logged by": roles.logged_by,
            "reward" if roles.higher_is_better else "loss": roles.outcome,
            "context": listed(roles.context, most=6),
            "weight": roles.weight,
            "id": roles.id,
            "slot": roles.slot and f"{roles.slot} ({roles.logged_kind} propensities)",
            "cluster": roles.cluster,
            "missing outcome": self.missing_outcome,
            "dedupe": (self.dedupe and f"the first row of each {roles.id or 'set of identical rows'}") or None,
            "candidates": roles.candidates,
            **dict(self.assembly),
            "where": selection.where,
            "since": selection.since,
            "until": selection.until,
        }
        shown = ((name, "" if value is None else str(value)) for name, value in facts.items())
        return [(name, value) for name, value in shown if value]

    @property
    def _spellings(self) -> Spellings:
        self._found.spellings = self._found.spellings or Spellings(self.sources, self.categorical)
        return self._found.spellings

    @property
    def _parts(self) -> list[Source]:
        if not self._found.parts:
            roles = self.roles
            are_slots = roles.slot and not roles.continuous
            may_be_pages = are_slots and (roles.id or roles.paged)  # A part could end in the middle of one.
            parts = list(self.sources) if may_be_pages else self._split(bundled(self.sources))
            if may_be_pages and roles.paged and all(isinstance(part, TextSource) for part in parts):
                parts = self._split(parts)  # Such a format has each page in one record.
            key = self.id_key or self.row_key if self.dedupe else None
            parts = deduplicated(parts, key, self._spellings.stored_types(key.columns)) if key else parts
            if are_slots:
                self._found.paging = paging = Paging.of(parts, roles, self.selection.needs.names)
                if self.scheduler and not paging.is_together and not paging.lacking:
                    raise ReplayError(
                        "The rows of each page are not adjacent, and one machine must sort them. Run `replay convert`"
                        " first, without --scheduler."
                    )
                parts = paging.in_pages(parts, roles)
            self._found.parts = parts
        return self._found.parts

    def _split(self, sources: Sequence[Source]) -> list[Source]:
        if self.scheduler is None:
            return [part for source in sources for part in source.split()]
        from replay.logs.cluster import split_on_cluster

        return split_on_cluster(self.scheduler, sources)

    def _reader(self, needs: Needs) -> Reader:
        is_asked = needs.choices or needs.actions or isinstance(self.declared_actions, pl.Series)
        actions = self.actions() if self.roles.has_fixed_actions and is_asked else None
        needs |= self.share.key.needs if self.share else NOTHING
        reader = Reader(
            self.roles, needs, actions, self.action_features, self.selection, self.skip_invalid, self.missing_outcome
        )
        reader = replace(reader, formulas=self.formulas, operands=self._operands)
        look_for({name for name, _ in reader.columns}, self.sources)
        cells, lists = self._spellings.cell_types(needs, self.roles.time), self.roles.candidates
        known = self.candidates_spelling if lists and self._spellings.has_text(lists) else None
        return replace(reader, cell_types=cells, spellings=self._spellings.for_reading(reader.columns, cells, known))

    @property
    def _operands(self) -> dict[str, Reading]:
        """How the columns of expressions are read: money as a number, and a label as its text."""
        expressions = (each for each in self.formulas.values() if each.expression is not None)
        names = {name for each in expressions for name in each.columns.values()}
        return {
            name: Kind.MEASURE if each.is_number else each if each.holds in ("vector", "duration") else Kind.CONTEXT
            for name, each in self._spellings.of(sorted(names & set(self.columns))).items()
        }

    def _steps[T](self, function: Callable[[Batch], T], needs: Needs, fold: bool) -> Iterator[Step[T]]:
        model = self.propensity_model
        needs |= model.needs if model else CHOICES if self.roles.propensity == "uniform" else NOTHING
        reader = replace(self._reader(needs), propensity_model=model)
        return self._run(self._task(reader, function, fold))

    def _task[T](self, reader: Reader, function: Callable[[Batch], T], fold: bool) -> Task[T]:
        window = self.window[0] + self.skipped, None if self.window[1] is None else self.window[1] + self.skipped
        return Task(reader, function, window, fold, self.share, self.skipped)

    @property
    def _extent(self) -> tuple[Window, int, Fold | None]:
        return self.window, self.skipped, self.share

    def _run[T](self, task: Task[T]) -> Iterator[Step[T]]:
        sizes = self._found.sizes
        if self.scheduler is None:
            steps = run_here(task, self._parts, sizes)
        else:
            from replay.logs.cluster import run_on_cluster

            steps = run_on_cluster(self.scheduler, task, self._parts, sizes)
        if not self.progress:
            return steps
        total = (
            (self.window[1] or sum(sizes) - self.skipped) - self.window[0] if len(sizes) == len(self._parts) else None
        )
        return self.progress(steps, lambda step: step[1].rows, f"Reading {self.name}", total)

    def empty(self, tally: Tally) -> ReplayError:
        """The refusal for a pass that found no rows."""
        causes = [f"{count:,} where {cause}" for cause, count in islice(tally.skipped.items(), 5)]
        causes += [f"{count:,} {cause}" for cause, count in tally.ignored.items()]
        if self.selection.where is not None or self.selection.is_timed:
            advice = " A time that is a number counts from 1970, unlike a spreadsheet's." * self.selection.is_timed
            return ReplayError(f"No row of {self.name} is left after --where, --since and --until. Widen them.{advice}")
        passed_over = f" Passed over: {'; '.join(causes)}." if causes else ""
        return ReplayError(f"{self.name} has no rows to use.{passed_over} Check that it is the right file.")


def checked_log(given: object, cluster: str | None = None, needs_propensities: bool = True) -> Log:
    """The log that a job was given, with that column for its cluster if one is named."""
    if not isinstance(given, Log):
        raise ReplayError(f"The log is a {type(given).__name__}. Open it first, with replay.scan(...).")
    given = replace(given.current(), origin=None)  # A job keeps to the files as it found them.
    if needs_propensities and given.roles.action and not given.roles.propensity:
        raise no_propensities(name for name in given.columns if name != given.roles.action)
    if cluster is None:
        return given
    column = None if cluster == NO_COLUMN else given.grouping(cluster, "--cluster")
    return replace(given, roles=replace(given.roles, cluster=column))
