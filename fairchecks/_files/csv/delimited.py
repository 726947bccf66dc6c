"""Reads CSV and its kin as text, so that 01 stays apart from 1 and NA can name a group."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from fairchecks._files.batches import TextTable
from fairchecks._files.csv.parsing import Parser
from fairchecks._files.csv.quoting import Dialect
from fairchecks._files.header import SEARCHED_LINES, Line, best_line, fit, positions, read_header
from fairchecks._files.options import SEPARATORS, Request, is_separator, option
from fairchecks._files.text import Block, count_lines
from fairchecks._util.text import quote
from fairchecks._util.threads import in_parallel


def open_delimited(blocks: Iterator[Block], request: Request, usual: str) -> TextTable:
    """Find the separator and the header. The `usual` separator for the file's name gets no note."""
    options = request.options
    top = _top(blocks, (options.header_line or 0) + SEARCHED_LINES)
    dialect, rows = _choose_dialect(top, request, usual)
    lines = [Line(number, dialect.cells(row)) for number, row in rows]
    header, found = read_header(lines, request, "line")
    names = list(header.cells)
    below = [line.cells for line in lines if line.number > header.number and "".join(line.cells)]
    # Some programs end the header, or else every row, with a separator.
    spare = bool(below) and all(len(row) == len(names) + 1 and not row[-1] for row in below)
    if spare:
        names.append("")
    while below and not names[-1] and all(len(row) < len(names) for row in below):
        names.pop()
    raw = dict(rows).get(header.number, b"\n")
    body = header.number + raw.count(b"\n") + raw.count(b"\0n")
    if raw.count(b"\n") > 1:  # a quote in the header may take in rows too
        Parser(dialect, len(dialect.cells(raw)), [0], False, options.quotes).parse(
            Block(raw, header.number)
        )
    rest = Block(b"".join(top.data.split(b"\n", body - 1)[body - 1 :]), body, top.unended)
    source = option("column_names") if options.column_names else "the header"
    parser = Parser(dialect, len(names), positions(found), spare, options.quotes, source)
    blocks = itertools.chain([rest], blocks)
    blocks = dialect.escapes.masked(blocks) if dialect.escapes else blocks
    first, which = (
        (below[0], "first row") if options.column_names and below else (header.cells, "header")
    )
    if first[1:] and all(cell.startswith(" ") for cell in first[1:]) and not options.verbatim:
        request.assume(f"Skipped the spaces after each separator, as in the {which}", "verbatim")
        blocks = map(dialect.unpad, blocks)
    batches = in_parallel(parser.parse, dialect.whole_rows(blocks))
    return TextTable(names, found, batches, points=dialect.separator == ",")


def _top(blocks: Iterator[Block], lines: int) -> Block:
    top = Block(b"", 1)
    while count_lines(top.data) < lines and (block := next(blocks, None)):
        top = Block(top.data + block.data, 1, block.unended)
    return top


def _choose_dialect(
    top: Block, request: Request, usual: str
) -> tuple[Dialect, list[tuple[int, bytes]]]:
    options = request.options
    stated = re.match(rb'(?i)"?sep=(.)"?\W*?\n', top.data)
    chosen = options.separator or (stated[1].decode() if stated else "")
    top = top.after(top.data.index(b"\n") + 1) if stated else top
    # Names often hold spaces, so only a known number of cells can show that spaces separate them.
    marks = dict.fromkeys([usual, *SEPARATORS.values(), *" " * bool(options.column_names)])
    candidates = []
    for mark in [chosen] if is_separator(chosen) else marks:
        dialect = Dialect(mark, quoted=options.quotes != "ignore", escaped=bool(options.escape))
        rows = dialect.rows(dialect.escapes.mask(top) if dialect.escapes else top)
        first = list(itertools.islice(rows, (options.header_line or 0) + SEARCHED_LINES))
        candidates.append((_merit(dialect, first, request), dialect, first))
        if candidates[-1][0][2]:
            break
    _, dialect, first = max(candidates, key=lambda candidate: candidate[0][:2])
    if not chosen and dialect.separator != usual:
        request.assume(f"Took {quote(dialect.separator)} as the separator", "separator")
    return dialect, first


def _merit(
    dialect: Dialect, rows: list[tuple[int, bytes]], request: Request
) -> tuple[bool, int, bool]:
    """Say whether a dialect fits, how well, and whether no other need be tried."""
    if names := request.options.column_names:
        cells = [dialect.cells(row) for _, row in rows]
        fitting = sum(len(row) >= len(names) and not "".join(row[len(names) :]) for row in cells)
        fits = 2 * fitting > len(rows)
        return fits, 0, fits
    header = best_line((Line(number, dialect.cells(row)) for number, row in rows), request)
    if not request.columns:  # they are only to be listed, so the separator is what splits them most
        return True, len(header.cells) if header else 0, False
    fits, held = fit(header.cells if header else [], request)
    return fits, held, fits and header is not None and header.number == rows[0][0]
