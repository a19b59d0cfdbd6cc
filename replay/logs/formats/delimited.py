"""CSV and its kin. Polars parses each block; one that is not plainly regular is read again, row by row."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl

from replay.logs.formats import streams
from replay.logs.formats.columns import UNNAMED
from replay.logs.formats.dialect import SEPARATORS, Dialect, sniff
from replay.logs.formats.file import of_file
from replay.logs.formats.source import FAULT, ROW
from replay.logs.formats.streams import Block
from replay.logs.formats.text import TextSource

_LINE = "__line"
_ROW_BITS = 32  # ROW holds the row, and above it the lines that empty rows and long cells have added.
_CELL_LINES = 20  # A longer cell may cost a second look at the part that follows it.
_QUOTE, _NEWLINE = b'"\n'


class Csv(TextSource):
    format = "csv"
    untyped = True
    separators = SEPARATORS

    @cached_property
    def dialect(self) -> Dialect:
        head = streams.head(self.path)
        streams.check_text(self.name, Block(head, 1))
        return sniff(self.name, head.decode(), self.separators)

    @property
    def decimals(self) -> Mapping[str, str]:
        return self.dialect.decimals

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        """Without the unnamed columns, which hold a row index or nothing."""
        return {name: pl.String() for name in self.dialect.names if not name.startswith(UNNAMED)}

    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        parse = partial(self._parse, columns=columns, numeric=numeric)
        done = self.stretch.before
        for frame in streams.ahead(parse, self.blocks()):
            rows, lines = np.arange(done + 1, done + 1 + frame.height), frame.drop_in_place(_LINE).to_numpy()
            is_even = len(rows) and lines[-1] - lines[0] == len(rows) - 1  # As a rule, each row is the next line.
            added = (lines[0] - rows[0] if is_even else lines - rows) - self.dialect.header_lines
            rows += added << _ROW_BITS
            frame.insert_column(frame.width, pl.Series(ROW, rows))
            done += frame.height
            yield frame

    def read_together(
        self, files: Sequence[Self], columns: Sequence[str], numeric: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        blocks = ((place, block) for place, file in enumerate(files) for block in file.blocks())
        joined = streams.runs(blocks, lambda _: None, lambda each: len(each[1].data), streams.BLOCK_BYTES)
        for frames in streams.ahead(partial(self._parse_together, columns=columns, numeric=numeric), joined):
            yield from (frame.drop(_LINE) for frame in frames)

    @property
    def layout(self) -> tuple[object, ...]:
        return *super().layout, self.dialect.separator, self.dialect.names

    def locate(self, row: int) -> str:
        added, row = divmod(row, 1 << _ROW_BITS)
        return f"{super().locate(row)} (line {row + added + self.dialect.header_lines})"

    def blocks(self) -> Iterator[Block]:
        for data, line in super().blocks():
            skip = 0 if self.stretch.start else max(self.dialect.header_lines + 1 - line, 0)
            if body := data.split(b"\n", skip)[-1]:
                yield Block(body, line + skip)

    def whole_records(self, data: bytes) -> int:
        """Hold back a last record whose quoted cell runs on into the next block."""
        if b'"' not in data or streams.count(data, b'"') % 2 == 0:
            return len(data)
        mark = re.escape(self.dialect.separator.encode())
        cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^%b\n]*+' % mark
        records = re.match(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, mark, cell), data)
        return records.end() if records else 0

    def boundary(self, data: bytes) -> int:
        """The first lines may be the end of a quoted cell. Then what follows them is regular, and they are not."""
        rest = data
        for _ in range(_CELL_LINES):
            if (end := self.whole_records(rest)) and self._regular_lines(rest[:end]) is not None:
                return len(data) - len(rest) + end
            rest = rest.partition(b"\n")[2]
        return len(data)

    def unfinished(self, data: bytes) -> int:
        return len(data) - self.whole_records(data)

    def records_in(self, block: Block) -> int:
        """Exactly, as errors give the number of the row. Only a quoted cell or an empty row calls for parsing."""
        if b'"' not in block.data:
            text = np.frombuffer(block.data, np.uint8)
            firsts = np.append(text[0], text[np.flatnonzero(text[:-1] == _NEWLINE) + 1])
            if ((firsts > ord(" ")) & (firsts <= ord("~")) & (firsts != ord(self.dialect.separator))).all():
                return len(firsts)
        lines = self._regular_lines(block.data)
        return len(self._parse_with_care(block, ()) if lines is None else lines)

    def _regular_lines(self, data: bytes) -> np.ndarray | None:
        return _regular_lines(data, ord(self.dialect.separator), len(self.dialect.names))

    def _parse_together(
        self, blocks: Sequence[tuple[int, Block]], columns: Sequence[str], numeric: Collection[str]
    ) -> list[pl.DataFrame]:
        """Blocks, each with the place of its file. They are parsed as one if that leaves every record as it is."""
        frame = self._parse_quickly(Block(b"".join(block.data for _, block in blocks), 0), columns, numeric)
        if frame is not None:
            starts = np.cumsum([0, *(streams.count(block.data, b"\n") for _, block in blocks)])
            lines = np.append(frame[_LINE].to_numpy(), starts[-1])
            rows = lines.searchsorted(starts)
            if np.array_equal(lines[rows], starts):  # Or else a quoted cell runs on into the next file.
                return [of_file(frame, np.repeat([place for place, _ in blocks], np.diff(rows)))]
        return [of_file(self._parse(block, columns, numeric), place) for place, block in blocks]

    def _parse(self, block: Block, columns: Sequence[str], numeric: Collection[str]) -> pl.DataFrame:
        frame = self._parse_quickly(block, columns, numeric)
        return self._parse_with_care(block, columns) if frame is None else frame

    def _parse_quickly(self, block: Block, columns: Sequence[str], numeric: Collection[str]) -> pl.DataFrame | None:
        numeric = [name for name in columns if name in numeric]
        for parsed in (numeric, ()) if numeric else ((),):
            with suppress(pl.exceptions.ComputeError, pl.exceptions.SchemaError):
                return self._parse_regular(block, columns, parsed)
        return None

    def _parse_regular(self, block: Block, columns: Sequence[str], numeric: Sequence[str]) -> pl.DataFrame | None:
        names, separator = self.dialect.names, self.dialect.separator
        places, has_quotes = sorted({*map(names.index, columns), len(names) - 1}), b'"' in block.data
        frame = pl.read_csv(
            block.data,
            has_header=False,
            separator=separator,
            quote_char='"' if has_quotes else None,
            schema={name: pl.Float64 if name in numeric else pl.String for name in names},
            columns=places,
        )
        # Polars pads short rows and cuts long ones. With no row short, the right count of separators leaves none long.
        if (
            not has_quotes
            and not frame[names[-1]].has_nulls()
            and streams.count(block.data, separator.encode()) == frame.height * (len(names) - 1)
        ):
            lines = np.arange(block.line, block.line + frame.height)
        elif (found := self._regular_lines(block.data)) is not None and len(found) == len(frame):
            lines = block.line + found
        else:
            return None
        return pl.DataFrame([*(frame[name] for name in columns), pl.Series(_LINE, lines)])

    def _parse_with_care(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        width, places = len(self.dialect.names), [self.dialect.names.index(name) for name in columns]
        rows: list[tuple[int | str | None, ...]] = []
        for line, fields, fault in _records(block, self.dialect.separator):
            if not fault and not "".join(fields).strip() and not (self.keeps_empty_rows and len(fields) == width):
                continue
            if not fault and (len(fields) < width or "".join(fields[width:]).strip()):
                fault = f"the row has {'fewer' if len(fields) < width else 'more'} fields than the header's {width}"
            if fault:
                rows.append((line, fault, *[None] * len(places)))
            else:
                rows.append((line, None, *(fields[place] or None for place in places)))
        schema = {_LINE: pl.Int64, FAULT: pl.String, **dict.fromkeys(columns, pl.String)}
        return pl.DataFrame(rows, schema=schema, orient="row")


class Tsv(Csv):
    format = "tsv"
    separators = "\t"


def _regular_lines(data: bytes, separator: int, width: int) -> np.ndarray | None:
    """The line on which each record starts, counted from 0, if all are full width, properly quoted and not empty."""
    text = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((text == separator) | (text == _NEWLINE) | (text == _QUOTE))
    kinds = text[marks]
    quotes = kinds == _QUOTE
    before, after = text[marks[quotes][::2] - 1], text[marks[quotes][1::2] + 1]
    edges = [separator, _NEWLINE, _QUOTE, ord("\r")]
    if len(before) != len(after) or not np.isin(np.concatenate([before, after]), edges).all():
        return None
    outside = ~(np.logical_xor.accumulate(quotes) | quotes)
    ends = np.flatnonzero(kinds[outside] == _NEWLINE)
    if (np.diff(ends, prepend=-1) != width).any():
        return None
    last_marks = np.flatnonzero(outside)[ends]
    if (np.diff(marks[last_marks] - last_marks, prepend=0) <= 1).any():  # Nothing but marks, and perhaps a return.
        return None
    last_lines = np.flatnonzero(outside[kinds == _NEWLINE])
    return np.concatenate([[0], last_lines[:-1] + 1])


def _records(block: Block, separator: str) -> Iterator[tuple[int, list[str], str | None]]:
    """The line, fields and fault of each record."""
    lines = io.StringIO(block.data.decode(), newline="\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = block.line + reader.line_num
        try:
            fields = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield line, [], f"the row has a quotation mark or line end out of place ({str(error).partition(' - ')[0]})"
        else:
            yield line, fields or [""], None
