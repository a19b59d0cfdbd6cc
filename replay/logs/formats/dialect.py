"""How a delimited file was saved: its separator, where its header is, and its decimal mark."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

from replay.errors import ReplayError
from replay.logs.formats.columns import tidy_names

SEPARATORS = ",\t;|"
_SAMPLE_RECORDS = 60
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*")
# Not 1,234 or 1.234, in which the mark could part the thousands.
_DECIMAL_COMMA = re.compile(r"(?m)^[-+]?(?![1-9]\d{0,2},\d{3}$)[\d.]*\d,\d+([eE][-+]?\d+)?$")
_DECIMAL_POINT = re.compile(r"(?m)^[-+]?(?![1-9]\d{0,2}\.\d{3}$)\d*\.\d+([eE][-+]?\d+)?$")


class Record(NamedTuple):
    fields: list[str]
    last_line: int


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    header_lines: int  # Up to and including the header itself.
    comma_columns: frozenset[str]  # Those in which a comma is the decimal mark, and a point parts thousands.


def sniff(source: str, text: str, separators: str = SEPARATORS) -> Dialect:
    samples = {separator: _sample(text, separator) for separator in separators if separator in text}
    separator = max(samples, key=lambda mark: _fit(samples[mark]), default=separators[0])
    if not samples or not _fit(samples[separator])[0]:
        separator = separators[0]
    records = samples.get(separator) or _sample(text, separator)
    if not records:
        raise ReplayError(f"{source} is empty.")
    place = _header_place(records)
    header, body = records[place], records[place + 1 :]
    if all(_NUMBER.fullmatch(field) for field in header.fields):
        raise ReplayError(f"{source}, line {header.last_line}: these are numbers, not column names. Add a header line.")
    names = tidy_names(source, header.fields)
    commas = _comma_columns(names, body, separator) if separator != "," or '"' in text else frozenset()
    return Dialect(separator, names, header.last_line, commas)


def _comma_columns(names: list[str], body: list[Record], separator: str) -> frozenset[str]:
    """Each column speaks for itself. One that cannot follows the others if they agree, unless commas part the cells."""
    columns = zip_longest(*(record.fields for record in body), fillvalue="")
    cells = {name: "\n".join(map(str.strip, column)) for name, column in zip(names, columns, strict=False)}
    points = {name for name, text in cells.items() if _DECIMAL_POINT.search(text)}
    commas = {name for name, text in cells.items() if _DECIMAL_COMMA.search(text)} - points
    return frozenset(names if commas and not points and separator != "," else commas)


def _sample(text: str, separator: str) -> list[Record]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    records = []
    with suppress(csv.Error):  # The rows are checked when they are read.
        for fields in islice(reader, _SAMPLE_RECORDS):
            if "".join(fields).strip():
                records.append(Record(fields, reader.line_num))
    return records


def _usual_width(records: list[Record]) -> int:
    widths = Counter(len(record.fields) for record in records if len(record.fields) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _fit(records: list[Record]) -> tuple[int, int]:
    """The right separator gives the most records, the header among them, one width."""
    width = _usual_width(records)
    return sum(len(record.fields) == width > 1 for record in records), width


def _header_place(records: list[Record]) -> int:
    """Titles and notes come first and fill few cells, even where a spreadsheet has padded them."""
    width = _usual_width(records)
    for place, record in enumerate(records):
        filled = sum(bool(field.strip()) for field in record.fields)
        comment = record.fields[0].startswith("#") and len(record.fields) != width
        if not comment and (filled == width or (filled > width / 2 and filled > 1 and not _is_note(records, place))):
            return place
    return 0


def _is_note(records: list[Record], place: int) -> bool:
    """Whether the next record is fuller, and all words, as a header is."""
    here = [field for field in records[place].fields if field.strip()]
    after = [field for record in records[place + 1 : place + 2] for field in record.fields if field.strip()]
    return len(after) > len(here) and not any(map(_NUMBER.fullmatch, after))
