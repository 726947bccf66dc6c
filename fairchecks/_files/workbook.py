"""Reads one sheet of an xlsx workbook."""

from __future__ import annotations

import io
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fairchecks._files.faults import concatenated
from fairchecks._files.options import Request, option
from fairchecks._files.text import (
    SEARCHED_LINES,
    Batch,
    Line,
    TextTable,
    best_line,
    fit,
    positions,
    read_header,
)
from fairchecks._util.caps import WORKBOOK_BYTES
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import counted, did_you_mean, quote, quote_all
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from fastexcel import ExcelReader

# The parser lays a sheet out as a full grid, with this many bytes for each cell, empty or not.
_CELL_BYTES = 32
# A zip archive's last record, with the longest comment.
_END_BYTES = 22 + (1 << 16)
_FILLED_CELL = r"""<(?:\w+:)?c\s(?:[^>]*\s)?r\s*=\s*["'][A-Za-z]+\d+["'](?:[^>]*[^/>])?>"""
# The value of a cell, where it is an error such as #SPILL! or #CALC!.
_NEW_ERROR = re.compile(
    rb"(<(?:\w+:)?v>)#(?:(?!DIV/0!|NULL!|NUM!|REF!|VALUE!)[A-Z_]+!|GETTING_DATA)<"
)
_MERGE = re.compile(rb'mergeCell ref="[A-Z]+(\d{1,9}):[A-Z]+(\d{1,9})"')


def open_workbook(path: Path, request: Request) -> TextTable:
    """Read the sheet that the option names, or else the only one that has the columns."""
    merged, has_new_errors = _inspect(path)
    with needs_extra("excel", "fastexcel", "Reading xlsx"):
        import fastexcel
    try:
        # As bytes, since a path would be judged by its suffix.
        data = _with_old_errors(path) if has_new_errors else path.read_bytes()
        return _read(fastexcel.read_excel(data), merged, request)
    except fastexcel.FastExcelError:
        raise DataError("The workbook is damaged. Save it again as xlsx.") from None


def _inspect(path: Path) -> tuple[set[int], bool]:
    """Refuse a workbook that would fill the memory.

    Return the rows from which cells merge down, and whether a cell holds one of the newer errors.
    """
    most, merged, has_new_errors = WORKBOOK_BYTES.value, set(), False
    too_large = f"The workbook unpacks to over {most:,} bytes. Save the table as CSV or Parquet"
    with zipfile.ZipFile(path) as archive:
        if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            raise DataError("It is a zip archive, not xlsx. Unpack it, or save it as xlsx or CSV.")
        if any(part.flag_bits & 1 or part.header_offset < 0 for part in archive.infolist()):
            raise DataError("The workbook has a password or is damaged. Save it again as xlsx.")
        with path.open("rb") as file:  # a zip archive is read from its end
            if min(part.header_offset for part in archive.infolist()) and file.read(2) == b"PK":
                raise concatenated("workbook")
            file.seek(max(path.stat().st_size - _END_BYTES, 0))
            if file.read().rpartition(b"PK\5\6")[2][18 + len(archive.comment) :].strip(b"\0 \r\n"):
                raise concatenated("file")
        if sum(part.file_size for part in archive.infolist()) > most:
            raise DataError(f"{too_large}. {WORKBOOK_BYTES.advice}")
        for part in archive.infolist():
            rows, columns, rest = 0, 0, b""
            # Reading to the end proves that the part is no larger than it claims.
            with archive.open(part) as xml:
                while chunk := xml.read(1 << 22):
                    text, rest = rest + chunk, chunk[-1000:]
                    last_row, last_column = _extent(text)
                    rows, columns = max(rows, last_row), max(columns, last_column)
                    merged |= {int(top) for top, end in _MERGE.findall(text) if top != end}
                    has_new_errors |= b">#" in text and bool(_NEW_ERROR.search(text))
            if rows * columns * _CELL_BYTES > most:
                raise DataError(
                    f"{too_large}, or clear cells that lie far outside it. {WORKBOOK_BYTES.advice}"
                )
    return merged, has_new_errors


def _with_old_errors(path: Path) -> bytes:
    """Return a workbook whose newer errors are #N/A. The parser stops at them, even if unused."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as changed:
        for part in archive.infolist():
            changed.writestr(part.filename, _NEW_ERROR.sub(rb"\1#N/A<", archive.read(part)))
    return copy.getvalue()


def _extent(xml: bytes) -> tuple[int, int]:
    tags = pl.Series([xml.decode(errors="replace")]).str.extract_all(_FILLED_CELL)[0]
    places = tags.str.extract_groups(r"""\sr\s*=\s*["']([A-Za-z]{1,9})[A-Za-z]*(\d{1,15})""")
    letters, rows = places.struct.unnest()
    columns = [
        sum(
            (ord(letter) - ord("A") + 1) * 26**power
            for power, letter in enumerate(name[::-1].upper())
        )
        for name in letters.drop_nulls().unique()
    ]
    return max(rows.cast(pl.Int64, strict=False).drop_nulls().top_k(1), default=0), max(
        [0, *columns]
    )


def _load(book: ExcelReader, sheet: str, rows: int | None = None) -> pl.DataFrame:
    """Load a sheet as text from its first row. With guessed types, late text would become null."""
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes="string")
    return pl.DataFrame(
        {str(position): column for position, column in enumerate(loaded.to_polars())}
    )


def _top(cells: pl.DataFrame, request: Request) -> list[Line]:
    rows = cells.head((request.options.header_line or 0) + SEARCHED_LINES).fill_null("").rows()
    return [Line(number, row) for number, row in enumerate(rows, 1)]


def _choose_sheet(book: ExcelReader, request: Request) -> str:
    names, chosen = book.sheet_names, request.options.sheet
    if chosen is not None and chosen not in names:
        raise DataError(
            f"It has no sheet {quote(chosen)}.{did_you_mean(chosen, names)} "
            f"Set {option('sheet')} to {quote_all(names, last='or')}."
        )
    if chosen is not None or len(names) == 1:
        return chosen or names[0]
    fitting = []
    for name in names:
        top = _load(book, name, (request.options.header_line or 0) + SEARCHED_LINES)
        header = best_line(_top(top, request), request)
        if header and fit(request.options.column_names or header.cells, request)[0]:
            fitting.append(name)
    if len(fitting) != 1:
        raise DataError(
            f"{'Several sheets have' if fitting else 'No sheet has'} the columns "
            f"{quote_all(request.columns)}. Set {option('sheet')} to "
            f"{quote_all(fitting or names, last='or')}."
        )
    request.assume(f"Read the sheet {quote(fitting[0])}, the only one with the columns", "sheet")
    return fitting[0]


def _read(book: ExcelReader, merged: set[int], request: Request) -> TextTable:
    sheet = _choose_sheet(book, request)
    whole = _load(book, sheet)
    header, column_positions = read_header(_top(whole, request), request, "row")
    if request.options.column_names and whole.width != len(header.cells):
        raise DataError(
            f"The sheet has {counted(whole.width, 'column')}, but {option('column_names')} has "
            f"{len(header.cells)}. Name every column."
        )
    cells = whole.select(pl.nth(positions(column_positions)))
    for top in sorted(row for row in merged if header.number < row < len(cells)):
        if any(
            above is not None and below is None
            for above, below in zip(*cells[top - 1 : top + 1].rows(), strict=True)
        ):
            raise DataError(
                f"Cells are merged from row {top} down, which leaves the rows below empty. "
                "Unmerge them, and fill in every row."
            )
    numbers = {
        position
        for column in column_positions
        if request.may_be_number(column)
        for position in column_positions[column]
    }
    if numbers:
        exact = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
        # Read as booleans, text is null and numbers are not.
        flags = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
        for number_position in numbers:
            text = cells[str(number_position)]
            # As text, a number is rounded to nine places, which could carry it over a cutoff.
            is_rounded = (
                text.cast(pl.Float64, strict=False) != exact[:, number_position]
            ).fill_null(False)
            digits = exact[:, number_position].cast(pl.String).zip_with(is_rounded, text)
            marked = (text + " ").zip_with(flags[:, number_position].is_null(), digits)
            cells = cells.with_columns(marked.alias(str(number_position)))
    batch = Batch(
        cells[header.number :],
        lambda: pl.int_range(header.number + 1, len(whole) + 1, eager=True),
        lambda: whole[header.number :],
        unit="row",
    )
    return TextTable(header.cells, column_positions, iter([batch]), typed=True)
