"""Reads JSON Lines: one object on each line, whose keys are the columns."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from fairchecks._engines.batches import in_parallel
from fairchecks._files.options import Request, loose
from fairchecks._files.text import (
    Batch,
    ColumnPositions,
    TextBlock,
    TextTable,
    count_bytes,
    count_lines,
    find_columns,
    repeated_name,
)
from fairchecks._util.caps import DOCUMENT_DEPTH
from fairchecks._util.text import plain_text, quote
from fairchecks.errors import DataError

_SAMPLED = 1000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
# An object becomes a tuple of pairs, so that a repeated key can be seen.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=Decimal)


def open_json_lines(blocks: Iterator[TextBlock], request: Request) -> TextTable:
    """Take the columns from the first block. An object that lacks a key has a null there."""
    top = next((block for block in blocks if block.data.strip()), None)
    if top is None:
        raise DataError("It is empty. Check the step that writes it.")
    keys: dict[str, None] = {}
    before: list[str] = []
    parents = {
        loose(column[: dot.start()])
        for column in request.columns
        for dot in re.finditer(r"\.", column)
    }
    for count, (_, pairs) in enumerate(_objects(top, parents)):
        if (shape := [key for key, _ in pairs]) != before:
            keys |= dict.fromkeys(map(_sound, before := shape))
        if count >= _SAMPLED and keys.keys() >= request.columns.keys():
            break
    # Keys can be data, such as ids, so they are listed only if every object has them.
    first = dict(next(_objects(top, parents), (0, ()))[1])
    seen = list(keys)
    spellings = {
        column: [seen[position] for position in places]
        for column, places in find_columns(seen, request, listed=len(first) == len(seen)).items()
    }
    names = [spelt[0] for spelt in spellings.values()] or [""]
    column_positions: ColumnPositions = {
        column: [position] for position, column in enumerate(spellings)
    }
    # Other spellings of a key fill the same column, unless they stood beside it at the start.
    others = set(first) - {name for spelt in spellings.values() for name in spelt}
    numeric = {
        position
        for column, (position,) in column_positions.items()
        if request.may_be_number(column)
    }
    batches = in_parallel(
        lambda block: _batch(block, names, numeric, others, parents), itertools.chain([top], blocks)
    )
    return TextTable(names, column_positions, batches, typed=True, points=True)


def _batch(
    block: TextBlock, names: list[str], numeric: set[int], others: set[str], parents: set[str]
) -> Batch:
    data, rows = block.data, count_lines(block.data)
    if _is_plain(data, rows, names, numeric):
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_ndjson(data, schema=dict.fromkeys(names, pl.String))
            if cells.shape == (rows, len(names)):
                cells.columns = list(map(str, range(len(names))))
                return Batch(cells, lambda: pl.int_range(rows, eager=True) + block.line)
    lines, table = [], []
    places: dict[str, list[int]] = {key: [] for key in others}
    for line, pairs in _objects(block, parents):
        row: dict[int, str | None] = {}
        for key, value in pairs:
            if key not in places:
                exact = [position for position, name in enumerate(names) if name == key]
                places[key] = exact or [
                    position
                    for position, spelling in enumerate(names)
                    if loose(spelling) == loose(key)
                ]
            for index in places[key]:
                text = _cell(value, names[index], line)
                text = f"{text} " if index in numeric and isinstance(value, str) else text
                if row.setdefault(index, text) != text:
                    raise repeated_name(names[index], f" on line {line}")
        lines.append(line)
        table.append([row.get(position) for position in range(len(names))])
    schema = dict.fromkeys(map(str, range(len(names))), pl.String)
    return Batch(pl.DataFrame(table, schema, orient="row"), lambda: pl.Series(lines))


def _is_plain(data: bytes, rows: int, names: list[str], numeric: set[int]) -> bool:
    """Whether objects are flat, with each key once, and no text under the `numeric` ones.

    Polars gets no others, since it names no line and hides a repeat.
    """
    if b"[" in data or count_bytes(data, "{") != rows:
        return False
    codes = np.frombuffer(data, np.uint8)
    colons = np.flatnonzero(codes == ord(":"))
    last_letters = codes.take(colons - 2, mode="clip")
    for position, name in enumerate(names):
        key = json.dumps(name).encode()
        # Letter by letter in NumPy, which takes a third of the time of `bytes.count`.
        ends = colons.compress(last_letters == key[-2])
        for back, letter in enumerate(reversed(key), 1):
            is_same = codes.take(ends - back, mode="clip") == letter
            ends = ends if is_same.all() else ends[is_same]
        starts = ends + 1 + (codes[ends + 1] == ord(" "))
        if len(ends) != rows or (position in numeric and (codes[starts] == ord('"')).any()):
            return False
    return True


def _cell(value: object, name: str, line: int) -> str | None:
    if isinstance(value, list | tuple):
        raise DataError(
            f"On line {line}, {quote(name)} holds a list or an object. Give it one plain value."
        )
    return _sound(value) if isinstance(value, str) else plain_text(value)


def _sound(text: str) -> str:
    """Replace half a surrogate pair, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _with_fields(pairs: Any, parents: set[str], prefix: str = "") -> list[tuple[str, Any]]:
    """Add the fields of the objects that are among the `parents`, unless a key has that name."""
    flattened = [(prefix + key, value) for key, value in pairs]
    taken = {key for key, _ in flattened}
    for key, value in list(flattened):
        if isinstance(value, tuple) and loose(key) in parents:
            flattened += [
                pair for pair in _with_fields(value, parents, f"{key}.") if pair[0] not in taken
            ]
    return flattened


def _objects(block: TextBlock, parents: set[str]) -> Iterator[tuple[int, Any]]:
    deepest = DOCUMENT_DEPTH.value
    for line, text in enumerate(block.data.split(b"\n"), block.line):
        if not text.strip():
            continue
        try:
            if text.count(b"[") + text.count(b"{") > deepest and _depth(text) > deepest:
                raise RecursionError
            pairs = _DECODER.decode(text.decode().removeprefix("\ufeff"))
        except RecursionError:
            raise DataError(
                f"Line {line} nests deeper than {deepest} levels. {DOCUMENT_DEPTH.advice}"
            ) from None
        except ValueError:
            pairs = None
        if not isinstance(pairs, tuple):
            raise DataError(
                f"Line {line} is not one whole JSON object. Write one object on each line, with no "
                "list around them. If this is the last line, the file is cut short."
            )
        yield line, _with_fields(pairs, parents) if parents else pairs


def _depth(text: bytes) -> int:
    brackets = re.findall(rb"[][{}]", _STRING.sub(b"", text))
    return max(
        itertools.accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0
    )
