"""A sheet of an Excel workbook. A sheet has about a million rows at most, so it is read whole."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from replay.errors import ReplayError, listed, suggestion
from replay.logs.formats.columns import UNNAMED, tidy_names
from replay.logs.formats.dialect import SAMPLE_RECORDS, Record, header_place
from replay.logs.formats.file import FileSource
from replay.logs.formats.source import FRAME_ROWS, ROW

try:
    import fastexcel
except ImportError as error:
    raise ReplayError(
        "An Excel workbook needs fastexcel. Install this package with its extra: bandit-replay[excel]."
    ) from error

_ROUNDED = r"^-?\d+\.\d{6,9}$"


class Excel(FileSource):
    format = "excel"

    @cached_property
    def _table(self) -> pl.DataFrame:
        try:
            content = Path(self.path).read_bytes()
            sheet, records = self._sheet(book := fastexcel.read_excel(content))
            header = records[header_place(records)]
            # Asked for text, it would round numbers. So the header is found first, and the cells keep their types.
            table = pl.read_excel(
                content,
                sheet_name=sheet,
                read_options={"header_row": header.last_line - 1},
                infer_schema_length=None,
                drop_empty_rows=False,
                drop_empty_cols=False,
            )
            if any(each.str.contains(_ROUNDED).any() for each in table if each.dtype == pl.String):
                numbers = book.load_sheet(sheet, header_row=header.last_line - 1, dtypes="float").to_polars()
                table = pl.DataFrame([_unrounded(*pair) for pair in zip(table, numbers, strict=True)])
        except fastexcel.FastExcelError as error:
            cause = str(error).partition("\n")[0]
            raise ReplayError(
                f"{self.name} is not a workbook that can be read ({cause}). Save the sheet as CSV."
            ) from error
        table.columns = tidy_names(self.name, header.fields)
        clocks = [each.dt.time() for each in table if each.dtype == pl.Datetime and (each.dt.year() == 1899).all()]
        return table.with_columns(*clocks, pl.int_range(pl.len()).add(header.last_line + 1).alias(ROW))

    def _sheet(self, book: fastexcel.ExcelReader) -> tuple[str, list[Record]]:
        """The one that was named, or the only one with a table, and its first rows."""
        if self.sheet and self.sheet not in book.sheet_names:
            raise ReplayError(f"{self.name} has no sheet {self.sheet!r}. {suggestion(self.sheet, book.sheet_names)}")
        heads = {}
        for name in [self.sheet] if self.sheet else book.sheet_names:
            head = book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=SAMPLE_RECORDS, dtypes="string"
            ).to_polars()
            heads[name] = [
                Record([cell or "" for cell in row], line) for line, row in enumerate(head.rows(), 1) if any(row)
            ]
        filled = [name for name, records in heads.items() if len(records) > 1]
        if len(filled) > 1:
            raise ReplayError(f"{self.name} has the sheets {listed(filled)}. Name one, as in {self.name}#{filled[0]}")
        if not filled:
            raise ReplayError(f"{self.name} is empty.")
        return filled[0], heads[filled[0]]

    def is_text(self, name: str) -> bool:
        """One cell of text makes a whole column text."""
        return self.schema[name] == pl.String

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return {name: dtype for name, dtype in self._table.drop(ROW).schema.items() if not name.startswith(UNNAMED)}

    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        is_filled = pl.any_horizontal(pl.exclude(ROW).is_not_null()) | self.keeps_empty_rows
        return self._table.filter(is_filled).select(*columns, ROW).iter_slices(FRAME_ROWS)


def _unrounded(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """A number among text comes as text too, with nine decimals at most."""
    if cells.dtype != pl.String:
        return cells
    is_rounded = cells.str.contains(_ROUNDED) & (cells.cast(pl.Float64, strict=False) != numbers)
    return numbers.cast(pl.String).zip_with(is_rounded.fill_null(False), cells).alias(cells.name)
