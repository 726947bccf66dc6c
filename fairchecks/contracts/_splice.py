"""Changes a table's rules in the contract's own text. Loading and dumping would restyle it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from fairchecks.contracts import _dumping as dumping
from fairchecks.contracts._spans import Span, read_spans

Mapping = dict[str, Any]


class LayoutError(Exception):
    """The text is laid out in a way that cannot be edited in place."""


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


class Splicer:
    """Collects edits to the `quality` list of one table."""

    def __init__(self, text: str, table: int) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._edits: list[_Edit] = []
        self._table = _need(_value(read_spans(text), "schema"), "list").children[table]

    def result(self) -> str:
        """Return the text with the edits made."""
        text = self._text
        for start, end, new in sorted(self._edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def set_entry(self, index: int, key: str, value: Mapping) -> None:
        """Replace one entry of a rule, and leave its others."""
        rule = _need(self._rules().children[index], "mapping")
        if (entry := rule.entry(key)) is None:
            raise LayoutError
        name, old = entry
        if rule.is_flow:
            self._edits.append(_Edit(old.start, old.end, dumping.flow(value)))
        else:
            self._put_lines(name.start, old.end, dumping.block({key: value}))

    def replace(self, index: int, rule: Mapping) -> None:
        """Replace a rule where it stands."""
        old = _need(self._rules().children[index], "mapping")
        if old.is_flow:
            self._edits.append(_Edit(old.start, old.end, dumping.flow(rule)))
        else:
            self._put_lines(old.start, old.end, dumping.block(rule))

    def remove(self, index: int) -> None:
        """Remove a rule that is not the first."""
        rules = self._rules()
        before, old = rules.children[index - 1 : index + 1]
        if rules.is_flow:
            self._edits.append(_Edit(before.end, old.end, ""))
        else:
            line = self._text.rfind(self._newline, 0, self._dash(before.end))
            self._edits.append(_Edit(line, self._line_end(old.end), ""))

    def append(self, rules: list[Mapping]) -> None:
        """Add rules at the end of the list, and make the list if there is none."""
        table = _need(self._table, "mapping")
        lines = [line for rule in rules for line in dumping.item(rule)]
        entry = table.entry("quality")
        if entry is None and table.is_flow:
            self._extend(table, [f'"quality": {dumping.flow(rules)}'])
        elif entry is None:
            lines = ["quality:", *dumping.indented(lines, 2)]
            self._add_lines(table.end, self._column(table.children[0].start), lines)
        elif entry[1].children and entry[1].is_flow:
            self._extend(entry[1], [dumping.flow(rule) for rule in rules])
        elif entry[1].children:
            self._add_lines(entry[1].end, self._column(self._dash(entry[0].end)), lines)
        elif entry[1].kind == "alias" or "#" in self._text[entry[0].end : entry[1].end]:
            raise LayoutError
        elif table.is_flow:
            self._edits.append(_Edit(entry[1].start, entry[1].end, dumping.flow(rules)))
        else:
            self._edits.append(_Edit(entry[0].end, entry[1].end, ":"))
            self._add_lines(entry[1].end, self._column(entry[0].start) + 2, lines)

    def _rules(self) -> Span:
        return _need(_value(self._table, "quality"), "list")

    def _extend(self, collection: Span, items: list[str]) -> None:
        end = collection.children[-1].end
        self._edits.append(_Edit(end, end, "".join(f", {item}" for item in items)))

    def _put_lines(self, start: int, end: int, lines: list[str]) -> None:
        """Replace a stretch, up to the end of its line: a comment there would join a query."""
        margin = self._newline + " " * self._column(start)
        self._edits.append(_Edit(start, self._line_end(end), margin.join(lines)))

    def _add_lines(self, after: int, column: int, lines: list[str]) -> None:
        at = self._line_end(after)
        # Comments that are indented further belong to what stands above them.
        if comments := re.compile(rf"(\s*\n {{{column + 1},}}#[^\r\n]*)+").match(self._text, at):
            at = comments.end()
        text = "".join(self._newline + line for line in dumping.indented(lines, column))
        ending = self._newline if at == len(self._text) else ""
        self._edits.append(_Edit(at, at, text + ending))

    def _dash(self, after: int) -> int:
        """Find the dash of the next item of a block list."""
        found = re.compile(r"\n *-\s").search(self._text, after)
        if found is None:
            raise LayoutError
        return found.end() - 2

    def _column(self, at: int) -> int:
        return at - self._text.rfind("\n", 0, at) - 1

    def _line_end(self, at: int) -> int:
        found = re.compile(r"\r?\n").search(self._text, at)
        return found.start() if found else len(self._text)


def _value(mapping: Span, key: str) -> Span | None:
    entry = _need(mapping, "mapping").entry(key)
    return entry[1] if entry else None


def _need(span: Span | None, kind: str) -> Span:
    if span is None or span.kind != kind:
        raise LayoutError
    return span
