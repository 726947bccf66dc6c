"""Reads CSV and its kin as text, so that 01 stays apart from 1 and NA can name a group."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from fairchecks._io.batches import TextTable
from fairchecks._io.header import SEARCHED_LINES, Line, best_line, fit, positions, read_header
from fairchecks._io.options import SEPARATORS, Request, is_separator
from fairchecks._io.parsing import Parser
from fairchecks._io.quoting import Dialect
from fairchecks._io.text import Block, count_lines
from fairchecks._tally.threads import in_parallel
from fairchecks._text import quote


def open_delimited(blocks: Iterator[Block], request: Request, usual: str) -> TextTable:
    """Find the separator and the header. The `usual` separator for the file's name gets no note."""
    top = _top(blocks, (request.options.header_line or 0) + SEARCHED_LINES)
    dialect, rows = _choose_dialect(top, request, usual)
    lines = [Line(number, dialect.cells(row)) for number, row in rows]
    header, found = read_header(lines, request, "line")
    names = list(header.cells)
    below = [line.cells for line in lines[lines.index(header) + 1 :] if "".join(line.cells)]
    # Some programs end the header, or else every row, with a separator.
    spare = bool(below) and all(len(row) == len(names) + 1 and not row[-1] for row in below)
    if spare:
        names.append("")
    while below and not names[-1] and all(len(row) < len(names) for row in below):
        names.pop()
    raw = dict(rows)[header.number]
    body = header.number + raw.count(b"\n")
    if body > header.number + 1:  # a quote in the header may take in rows too
        Parser(dialect, len(header.cells), [0], False, request.options.quotes).parse(
            Block(raw, header.number)
        )
    rest = Block(b"".join(top.data.split(b"\n", body - 1)[body - 1 :]), body, top.unended)
    parser = Parser(dialect, len(names), positions(found), spare, request.options.quotes)
    blocks = itertools.chain([rest], blocks)
    if (
        header.cells[1:]
        and all(name.startswith(" ") for name in header.cells[1:])
        and not request.options.verbatim
    ):
        request.assume("Skipped the spaces after each separator, as in the header", "verbatim")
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
    candidates = []
    for mark in [chosen] if is_separator(chosen) else dict.fromkeys([usual, *SEPARATORS.values()]):
        dialect = Dialect(mark, quoted=options.quotes != "ignore")
        rows = dialect.rows(top.after(top.data.index(b"\n") + 1) if stated else top)
        first = list(itertools.islice(rows, (options.header_line or 0) + SEARCHED_LINES))
        header = best_line((Line(number, dialect.cells(row)) for number, row in first), request)
        candidates.append((fit(header.cells if header else [], request), dialect, first))
        if candidates[-1][0][0] and header and header.number == first[0][0]:
            break  # the first line has every column
    _, dialect, first = max(candidates, key=lambda candidate: candidate[0])
    if not chosen and dialect.separator != usual:
        request.assume(f"Took {quote(dialect.separator)} as the separator", "separator")
    return dialect, first
