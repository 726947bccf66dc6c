"""One file as a `Source`, whose errors name the file."""

from __future__ import annotations

import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import polars as pl
import pyarrow as pa

from fairchecks._engines.sources import Frames, Source
from fairchecks._files.columnar import POLARS_FAULTS, Selection
from fairchecks._files.dates import DateReader
from fairchecks._files.file import File
from fairchecks._files.files import read_file
from fairchecks._files.header import loose
from fairchecks._files.nulls import is_null
from fairchecks._files.options import OUTCOMES, ReadOptions, Request
from fairchecks._storage.delta import table_faults
from fairchecks._tally.plan import Plan
from fairchecks._util.text import fold
from fairchecks.errors import DataError

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Result = TypeVar("Result")

BOOLEANS, NUMBERS, _OTHER = "true and false", "numbers", "other values"
_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    NotImplementedError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        with table_faults(file.name if file.table_format else None):
            yield
    except DataError as error:
        if str(error).startswith((f"{file.shown}: ", f"Cannot read {file.shown}: ")):
            raise
        file.refuse_changed()
        raise DataError(f"{file.shown}: {error}") from None
    except _DAMAGE as error:
        file.refuse_changed()
        # The libraries' own messages may quote rows.
        cause = getattr(error, "strerror", None)
        cause = cause or "it is damaged or cut short. Write or copy it again"
        raise DataError(f"Cannot read {file.shown}: {cause}.") from None


@dataclass(frozen=True, kw_only=True)
class FileSource(Source):
    """The columns of a plan in one file. It can be read once.

    Attributes:
        request: What was asked of the file, and what was assumed once its rows have been read.
        codings: How each column of groups spells them. This too is known only after reading.
        others: Further ways to read the file.
    """

    file: File
    request: Request
    codings: dict[str, str]
    others: Iterator[Source]

    def consume(self, use: Callable[[Source], Result]) -> Result:
        """Return `use(self)`, with the file named in errors. A LazyFrame fails only in there."""
        with _naming(self.file):
            try:
                return use(self)
            except POLARS_FAULTS:
                if (other := next(self.others, None)) is None:
                    raise
            return use(other)


@contextmanager
def open_source(
    file: File,
    plan: Plan,
    options: ReadOptions,
    optional: Collection[str],
    named: Collection[tuple[str, str]],
    *,
    is_among_text: bool,
) -> Iterator[FileSource]:
    """Open a file. It may lack the `optional` columns, and those that its folders give."""
    folders = {loose(key): value for key, value in file.partitions.items()}
    given = {column: folders[loose(column)] for column in plan.columns if loose(column) in folders}
    request = Request(
        plan.columns, plan.numeric, {*given, *optional}, options, named, is_among_text
    )
    codings: dict[str, str] = {}
    with ExitStack() as cleanup:
        with _naming(file):
            selections = read_file(file, request, cleanup)
            sources = (
                _source(file, selection, given, request, codings) for selection in selections
            )
            first = next(sources)
        yield FileSource(
            first.names, first.read, file=file, request=request, codings=codings, others=sources
        )
    with _naming(file):
        file.refuse_changed()


def _source(
    file: File,
    selection: Selection,
    given: Mapping[str, str | None],
    request: Request,
    codings: dict[str, str],
) -> Source:
    """Add the columns `given` by the folders to a file's own, and note the `codings`."""
    found, frames = selection
    constants = {c: _constant(c, v, request) for c, v in given.items() if c not in found}
    names = [*found, *constants]
    groups = {c for c in found if request.columns[c] not in OUTCOMES and c not in request.numeric}

    def select(frame: Frame, positions: list[int]) -> Frame:
        # By position, because Polars reads names such as * and ^a$ as patterns.
        held = frame.collect_schema().names()
        for name in groups - codings.keys():
            if coding := _coding(frame, held.index(name)):
                codings[name] = coding
        columns = {
            f"c{at}": constants[name] if name in constants else pl.nth(held.index(name))
            for at, name in enumerate(names[position] for position in positions)
        }
        if constants.keys() >= set(names):  # literals alone would make one row
            return frame.with_columns(**columns).select(*columns)
        return frame.select(**columns)

    def each(parts: Iterator[pl.DataFrame], positions: list[int]) -> Iterator[pl.DataFrame]:
        with _naming(file):
            yield from (select(part, positions) for part in parts)

    def read(positions: list[int]) -> Frames:
        if isinstance(frames, pl.LazyFrame):
            return select(frames, positions)
        return each(frames, positions)

    return Source(names, read)


def _coding(frame: pl.DataFrame | pl.LazyFrame, position: int) -> str | None:
    """Say how a column spells its groups, going by its type or else by its first values."""
    dtype = frame.collect_schema().dtypes()[position]
    if dtype == pl.Boolean or dtype.is_numeric():
        return BOOLEANS if dtype == pl.Boolean else NUMBERS
    if dtype != pl.String or isinstance(frame, pl.LazyFrame):
        return _OTHER
    values = {fold(text) for text in frame[:100, position] if text} - {""}
    if not values:
        return None
    if values <= {"true", "false"}:
        return BOOLEANS
    return NUMBERS if values <= {"0", "1"} else _OTHER


def _constant(column: str, value: str | None, request: Request) -> pl.Expr:
    request.usable.add("dates")
    if (
        value is not None
        and request.options.null_values
        and is_null(pl.Series([value]), (), request)[0]
    ):
        value = None
    if value is not None:
        dates = DateReader(column, request).respell(pl.Series([value]), lambda _: "its path")
        value = dates.get(value, value)
    return pl.lit(value, pl.String)
