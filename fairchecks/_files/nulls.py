"""Which of a file's cells are missing: by the usual words, or by those of `null_values`."""

from __future__ import annotations

from collections.abc import Callable, Collection

import polars as pl

from fairchecks._files.options import Request, option
from fairchecks._util.text import as_number, quote, quote_all
from fairchecks._util.values import NULL_NUMBERS, NULL_OUTCOMES
from fairchecks.errors import DataError


def _words(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase()


def is_null(text: pl.Series, usual: Collection[str], request: Request) -> pl.Series:
    """Mark the missing cells. Where -999 is listed, the -999.0 of a column of floats is too."""
    chosen = request.options.null_values
    words = list(usual) if chosen is None else [word.strip().lower() for word in chosen]
    whole = [word.removesuffix(".0") for word in words if as_number(word) is not None]
    words += [number + end for number in whole for end in ("", ".0", ".00", ",0", ",00")]
    found = _words(text)
    if whole and usual is not NULL_NUMBERS:  # in which 9.000 may be nine thousand
        found = found.str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    return found.is_in(["", "nan", *words]).fill_null(False)


def without_null_numbers(numbers: pl.Series, request: Request) -> pl.Series:
    """Make null the numbers that `null_values` lists, however the file wrote them."""
    found = (as_number(word.strip()) for word in request.options.null_values or ())
    listed = [float(number) for number in found if number is not None]
    return numbers.set(numbers.is_in(listed).fill_null(False), None) if listed else numbers


def without_nulls(
    column: str, text: pl.Series, usual: Collection[str], request: Request
) -> pl.Series:
    """Make the missing cells null, and note which words were taken for that."""
    nulls = is_null(text, usual, request)
    words = set(text.filter(nulls).unique().str.strip_chars()) - {""}
    if words and request.options.null_values is None:
        request.assume(
            f"Read {quote_all(sorted(words))} in {quote(column)} as missing", "null_values"
        )
    return text.set(nulls, None)


def outcomes_without_nulls(
    column: str, values: pl.Series, request: Request, where: Callable[[str], str]
) -> pl.Series:
    """Do the same for a label or a prediction. `where` finds a value's line."""
    named = {value.strip().lower() for name, value in request.named if name == column}
    usual = [word for word in NULL_OUTCOMES if word not in named]
    plain = without_nulls(column, values, usual, request)
    if not request.options.is_literal and len(left := plain.filter(_words(plain).is_in(usual))):
        raise DataError(
            f"On {where(left[0])}, {quote(column)} holds {quote(left[0])}, which usually means a "
            f"missing value, but is not in {option('null_values')}. List it there, or in the "
            "suite's positive or negative if it is an outcome."
        )
    return plain
