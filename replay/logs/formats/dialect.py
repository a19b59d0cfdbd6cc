"""How a delimited file was saved: its separator, where its header is, and its decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

from replay.errors import ReplayError
from replay.logs.cells.spelling import BARE
from replay.logs.formats.columns import tidy_names
from replay.logs.formats.streams import MAX_RECORD_BYTES
from replay.logs.roles import is_conventional

SEPARATORS = ",\t;|"
SAMPLE_RECORDS = 60
_PLAIN = re.compile(r"(?i)(?:[-+.\de\n]|true|false)*")
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*")
# Not 1,234 or 1.234, in which the mark could part the thousands.
_DECIMAL_COMMA = re.compile(r"(?m)^[-+]?(?![1-9]\d{0,2},\d{3}$)[\d.]*\d,\d+([eE][-+]?\d+)?$")
_DECIMAL_POINT = re.compile(r"(?m)^[-+]?(?![1-9]\d{0,2}\.\d{3}$)\d*\.\d+([eE][-+]?\d+)?$")
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class Record(NamedTuple):
    fields: list[str]
    last_line: int


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    header_lines: int  # Up to and including the header itself.
    decimals: dict[str, str]


def sniff(source: str, text: str, separators: str = SEPARATORS) -> Dialect:
    samples = {separator: _sample(text, separator) for separator in separators if separator in text}
    separator = max(samples, key=lambda mark: _fit(samples[mark]), default=separators[0])
    if not samples or not _fit(samples[separator])[0]:
        separator = separators[0]
    records = samples.get(separator) or _sample(text, separator)
    if not records:
        raise ReplayError(f"{source} is empty.")
    place = header_place(records)
    header, body = records[place], records[place + 1 :]
    _check_header(f"{source}, line {header.last_line}", header.fields, body)
    names = tidy_names(source, header.fields)
    columns = zip_longest(*(record.fields for record in body), fillvalue="")
    cells = {name: "\n".join(map(str.strip, column)) for name, column in zip(names, columns, strict=False)}
    return Dialect(separator, names, header.last_line, _decimals(cells, separator))


def _check_header(place: str, header: list[str], body: list[Record]) -> None:
    words = header[0].split() if len(header) == 1 else header
    is_spaced = len(words) > max(len(header), 2) and all(len(row.fields[0].split()) == len(words) for row in body)
    numbers = [word for word in words if _NUMBER.fullmatch(word)]
    below = [row.fields[0].split() if is_spaced else row.fields for row in body]
    recurs = (word == cell and word not in numbers for row in below for word, cell in zip(words, row, strict=False))
    is_like_a_row = bool(numbers and any(recurs)) or (2 * len(numbers) >= len(words) and "." in "".join(numbers))
    is_row = len(numbers) == len(words) or (is_like_a_row and not any(map(is_conventional, words)))
    if is_spaced:
        missing = ", under a header line, which it lacks" * is_row
        raise ReplayError(f"{place}: the cells are parted by spaces. Part them by commas or tabs{missing}.")
    if is_row:
        raise ReplayError(f"{place}: these are numbers and values, not column names. Add a header line.")


def _decimals(cells: dict[str, str], separator: str) -> dict[str, str]:
    """Each column speaks for itself. One that cannot follows the others if they agree, unless commas part the cells."""
    points = {name for name, text in cells.items() if "." in text and _DECIMAL_POINT.search(text)}
    commas = {name for name, text in cells.items() if "," in text and _DECIMAL_COMMA.search(text)}
    shown = {name: "." if name in points else "," for name in points ^ commas}
    if separator == "," or (points and not commas):
        return {name: BARE for name, text in cells.items() if _PLAIN.fullmatch(text)} | shown
    return dict.fromkeys(cells, ",") if commas and not points else shown


def _sample(text: str, separator: str) -> list[Record]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    records = []
    with suppress(csv.Error):  # The rows are checked when they are read.
        for fields in islice(reader, SAMPLE_RECORDS):
            if "".join(fields).strip():
                records.append(Record(fields, reader.line_num))
    return records


def _lines(text: str) -> Iterator[str]:
    """Only those that are asked for are cut out, since a log may have thousands of files."""
    return (f"{line[1]}\n" for line in _LINE.finditer(text) if line[0])


def _usual_width(records: list[Record]) -> int:
    widths = Counter(len(record.fields) for record in records if len(record.fields) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _fit(records: list[Record]) -> tuple[int, int]:
    """The right separator gives the most records, the header among them, one width."""
    width = _usual_width(records)
    return sum(len(record.fields) == width > 1 for record in records), width


def header_place(records: list[Record]) -> int:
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
