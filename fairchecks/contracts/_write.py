"""Writes rules into a contract. Nothing reaches the file until it is read back and checked."""

from __future__ import annotations

import codecs
import copy
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events

from fairchecks._spec import yaml
from fairchecks._storage.files import write_whole
from fairchecks._storage.locations import (
    Location,
    Name,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._suite import Suite
from fairchecks._util.text import find_encoding, plain_text, quote
from fairchecks.contracts._export import guard_rule, has_tag, is_exported, is_guard, sql_rules
from fairchecks.contracts._load import (
    ENGINE,
    ContractTable,
    check_edit,
    choose_table,
    fault,
    mappings,
    read_contract,
    read_suite,
    refuse_strays,
)
from fairchecks.errors import SpecError


@dataclass
class YamlNode:
    """One YAML value, with its position in the text.

    Attributes:
        start: Its first character.
        end: The character after its last. Comments and blank lines that follow are outside.
        kind: `mapping`, `list`, `scalar` or `alias`.
        is_flow: Whether it is a collection in brackets or braces.
        value: A scalar's text.
        children: A list's items, or a mapping's keys and values by turns.
    """

    start: int
    end: int
    kind: str
    is_flow: bool = False
    value: str | None = None
    children: list[YamlNode] = field(default_factory=list)

    def entry(self, key: str) -> tuple[YamlNode, YamlNode] | None:
        """Find a key and its value in a mapping."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].value == key), None)


def _read_nodes(text: str) -> YamlNode:
    """Read text that is known to be one YAML document."""
    # Events, and not nodes: a node that an alias names has the position of its anchor.
    stream = iter(list(YAML(typ="safe", pure=True).parse(text)))
    first = next(event for event in stream if isinstance(event, events.NodeEvent))
    return _read(first, stream, text, 0)


def _read(event: Any, stream: Iterator[Any], text: str, after: int) -> YamlNode:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, events.AliasEvent):
        return YamlNode(start, end, "alias")
    if isinstance(event, events.ScalarEvent):
        if start == end:
            # The parser puts a value that is left out wherever the next token is.
            rest = text[after:].lstrip(" \t")
            start = end = len(text) - len(rest) + 1 if rest.startswith(":") else after
        elif event.style in ("|", ">"):
            # Blank lines at the end belong to a block only if it keeps them.
            keeps_blanks = event.value.endswith("\n\n")
            block = text[start:end]
            block = block.removesuffix("\n").removesuffix("\r") if keeps_blanks else block.rstrip()
            end = start + len(block)
        return YamlNode(start, end, "scalar", value=event.value)
    kind = "mapping" if isinstance(event, events.MappingStartEvent) else "list"
    node = YamlNode(start, end, kind, bool(event.flow_style))
    for inner in stream:
        if isinstance(inner, events.CollectionEndEvent):
            node.end = inner.end_mark.index if node.is_flow else node.end  # type: ignore[union-attr,unused-ignore]
            break
        node.children.append(_read(inner, stream, text, node.end))
        node.end = node.children[-1].end
    return node


_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_SPECIAL = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


def flow(value: Any) -> str:
    """Write a value on one line, as JSON."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, float) and "e" in repr(value):
        # YAML 1.1 reads 1e-05 as text.
        text = str(plain_text(value))
        return text if "." in text else f"{text}.0"
    # Only what must be is escaped: some readers split the two escapes of an emoji.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def block(mapping: dict[str, Any]) -> list[str]:
    """Write a mapping as lines."""
    lines = []
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            lines += [f"{key}:", *indented(block(value), 2)]
        elif isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
            lines += [f"{key}:", *indented([line for entry in value for line in item(entry)], 2)]
        elif _fits_a_block(value):
            lines += [f"{key}: |", *indented(value.splitlines(), 2)]
        else:
            lines.append(f"{key}: {_inline(value)}")
    return lines


def item(mapping: dict[str, Any]) -> list[str]:
    """Write a mapping as an item of a list."""
    first, *others = block(mapping)
    return [f"- {first}", *indented(others, 2)]


def indented(lines: list[str], width: int) -> list[str]:
    """Move lines to the right."""
    return [" " * width + line for line in lines]


def _fits_a_block(value: object) -> bool:
    if not isinstance(value, str) or not value.endswith("\n"):
        return False
    return all(
        line and line == line.strip() and line.isprintable() for line in value[:-1].split("\n")
    )


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _SPECIAL
    return value if is_plain else flow(value)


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
        self._table = _need(_value(_read_nodes(text), "schema"), "list").children[table]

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
            self._edits.append(_Edit(old.start, old.end, flow(value)))
        else:
            self._put_lines(name.start, old.end, block({key: value}))

    def replace(self, index: int, rule: Mapping) -> None:
        """Replace a rule where it stands."""
        old = _need(self._rules().children[index], "mapping")
        if old.is_flow:
            self._edits.append(_Edit(old.start, old.end, flow(rule)))
        else:
            self._put_lines(old.start, old.end, block(rule))

    def remove(self, index: int) -> None:
        """Remove a rule that is not the first."""
        if index == 0:
            raise LayoutError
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
        lines = [line for rule in rules for line in item(rule)]
        entry = table.entry("quality")
        if entry is None and table.is_flow:
            self._extend(table, [f'"quality": {flow(rules)}'])
        elif entry is None:
            lines = ["quality:", *indented(lines, 2)]
            self._add_lines(table.end, self._column(table.children[0].start), lines)
        elif entry[1].children and entry[1].is_flow:
            self._extend(entry[1], [flow(rule) for rule in rules])
        elif entry[1].children:
            self._add_lines(entry[1].end, self._column(self._dash(entry[0].end)), lines)
        elif entry[1].kind == "alias" or "#" in self._text[entry[0].end : entry[1].end]:
            raise LayoutError
        elif table.is_flow:
            self._edits.append(_Edit(entry[1].start, entry[1].end, flow(rules)))
        else:
            self._edits.append(_Edit(entry[0].end, entry[1].end, ":"))
            self._add_lines(entry[1].end, self._column(entry[0].start) + 2, lines)

    def _rules(self) -> YamlNode:
        return _need(_value(self._table, "quality"), "list")

    def _extend(self, collection: YamlNode, items: list[str]) -> None:
        end = collection.children[-1].end
        self._edits.append(_Edit(end, end, "".join(f", {item}" for item in items)))

    def _put_lines(self, start: int, end: int, lines: list[str]) -> None:
        """Replace a stretch, up to the end of its line: a comment there would join a query."""
        margin = self._newline + " " * self._column(start)
        self._edits.append(_Edit(start, self._line_end(end), margin.join(lines)))

    def _add_lines(self, after: int, column: int, lines: list[str]) -> None:
        position = self._line_end(after)
        # Comments that are indented further belong to what stands above them.
        if comments := re.compile(rf"(\s*\n {{{column + 1},}}#[^\r\n]*)+").match(
            self._text, position
        ):
            position = comments.end()
        text = "".join(self._newline + line for line in indented(lines, column))
        ending = self._newline if position == len(self._text) else ""
        self._edits.append(_Edit(position, position, text + ending))

    def _dash(self, after: int) -> int:
        """Find the dash of the next item of a block list."""
        match = re.compile(r"\n *-\s").search(self._text, after)
        if match is None:
            raise LayoutError
        return match.end() - 2

    def _column(self, position: int) -> int:
        return position - self._text.rfind("\n", 0, position) - 1

    def _line_end(self, position: int) -> int:
        match = re.compile(r"\r?\n").search(self._text, position)
        return match.start() if match else len(self._text)


def _value(mapping: YamlNode, key: str) -> YamlNode | None:
    entry = _need(mapping, "mapping").entry(key)
    return entry[1] if entry else None


def _need(node: YamlNode | None, kind: str) -> YamlNode:
    if node is None or node.kind != kind:
        raise LayoutError
    return node


_SUITE_TAG = "fairchecks-suite"


def write(
    suite: Suite,
    path: Name,
    *,
    table: str | None = None,
    sql: bool | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Put a suite into a contract as an `engine: fairchecks` rule, with SQL rules beside it.

    It replaces what an earlier call wrote. Everything else stays as it is, including fairchecks
    rules that were written by hand.

    Args:
        suite: The checks.
        path: The contract, which must exist.
        table: The `name` or `physicalName` of a table. Needed if the contract has several.
        sql: Whether to write SQL rules, without which datacontract-cli passes any table. By
            default they are written, and checks that have no SQL get a rule that always fails.
        storage_options: The arguments of fsspec's file system, for a URL.

    Raises:
        SpecError: If the edit would break the contract, or it would not run the suite as it is.
            The file is then unchanged.

    Examples:
        >>> _ = fairchecks.contracts.write(suite, "loans.odcs.yaml")
    """
    if not isinstance(suite, Suite):
        raise SpecError(f"write takes a Suite and then a path, not a {type(suite).__name__} first.")
    if not isinstance(sql, bool | None):
        raise SpecError(f"sql must be True, False or None, not {quote(sql)}.")
    revise(locate_one(path, "The contract", storage_options), table, suite=suite, sql=sql).save()


def export_sql(
    path: Name,
    *,
    table: str | None = None,
    dialect: str | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Give each fairchecks check of a contract a `type: sql` twin, which datacontract-cli runs.

    The rules replace those of an earlier export. They do not merge the spellings of a group.

    Args:
        path: The contract.
        table: The `name` or `physicalName` of a table. Needed if the contract has several.
        dialect: `duckdb`, `postgres`, `snowflake`, `bigquery` or `databricks`. By default, the one
            that was chosen before, or else that of the contract's servers.
        storage_options: The arguments of fsspec's file system, for a URL.

    Raises:
        SpecError: If SQL cannot express a check, or the contract does not declare its columns.
            The file is then unchanged.

    Examples:
        >>> _ = fairchecks.contracts.write(suite, "loans.odcs.yaml")
        >>> _ = fairchecks.contracts.export_sql("loans.odcs.yaml", dialect="duckdb")
    """
    revise(
        locate_one(path, "The contract", storage_options), table, sql=True, dialect=dialect
    ).save()


@dataclass(frozen=True)
class Revision:
    """A contract's file as it is and as it should be. `has_guard` says that it lacks real SQL."""

    path: Location
    before: bytes
    after: bytes
    has_guard: bool

    def save(self) -> None:
        """Write the file if it differs, and keep who may read it: it can name servers."""
        if self.after != self.before:
            write_whole(self.path, self.after)


def revise(
    path: Location,
    name: str | None,
    *,
    suite: Suite | None = None,
    sql: bool | None = None,
    dialect: str | None = None,
) -> Revision:
    """Work out a contract's new content, and write nothing."""
    table = choose_table(read_contract(path), name)
    before = path.read_bytes()
    encoding = find_encoding(before)
    text = before.decode(encoding)
    refuse_strays(table.document)
    if not isinstance(_rules(table), list) or len(mappings(_rules(table))) < len(_rules(table)):
        raise fault(table.document, (*table.place, "quality"), "'quality' must be a list of rules.")
    original = table
    if suite is not None:
        text, table = _put_suite(text, table, suite)
    running = read_suite(table)
    try:
        exported = [] if sql is False else sql_rules(original, running, dialect)
    except SpecError:
        # SQL rules that work are not given up for one that always fails.
        if sql or any(is_exported(rule) and not is_guard(rule) for _, rule in table.rules()):
            raise
        # With no SQL rule at all, datacontract-cli would skip the checks and exit with 0.
        exported = [guard_rule(running)]
    text, table = _put_sql(text, table, exported)
    read_suite(table)
    check_edit(original.document, table.document)
    return Revision(
        path, before, _encode_like(before, text, encoding), any(map(is_guard, exported))
    )


def _encode_like(original: bytes, text: str, encoding: str) -> bytes:
    """Keep a file's byte order. Python's UTF-16 and UTF-32 would write the machine's."""
    if encoding.lower() not in ("utf-16", "utf-32"):
        return text.encode(encoding)
    order = "le" if original.startswith(codecs.BOM_UTF16_LE) else "be"
    return f"\ufeff{text}".encode(f"{encoding}-{order}")


def _put_suite(text: str, table: ContractTable, suite: Suite) -> tuple[str, ContractTable]:
    ours = [
        place
        for place, rule in table.rules()
        if rule.get("engine") == ENGINE and has_tag(rule, _SUITE_TAG)
    ]
    if len(ours) > 1:
        raise fault(
            table.document,
            ours[1],
            f"Two rules have the tag {quote(_SUITE_TAG)}, which marks the one to replace. "
            "Remove the tag from the rule that should stay.",
        )
    rules, implementation = _rules(table), suite.to_dict()
    if ours:
        index = int(ours[0][-1])
        rules[index] = rules[index] | {"implementation": implementation}
    else:
        rule = {"type": "custom", "engine": ENGINE, "tags": [_SUITE_TAG]}
        rules.append(rule | {"implementation": implementation})
    text, revised = _edit(text, table, rules, only="implementation")
    running = read_suite(revised).checks
    for name, check in zip(suite.names, suite.checks, strict=True):
        if check not in running:
            raise fault(
                table.document,
                (*ours[0], "severity") if ours else table.place,
                f"The rule's severity would weaken the check {quote(name)}. Remove it from the "
                "rule, or set the same severity on the suite.",
            )
    return text, revised


def _put_sql(
    text: str, table: ContractTable, new: list[dict[str, Any]]
) -> tuple[str, ContractTable]:
    waiting = iter(new)
    rules = [next(waiting, None) if is_exported(rule) else rule for rule in _rules(table)]
    return _edit(text, table, [*rules, *waiting])


def _rules(table: ContractTable) -> list[Any]:
    rules = table.data.get("quality")
    return [] if rules is None else copy.copy(rules)


def _with_rules(table: ContractTable, rules: list[Any]) -> dict[str, Any]:
    tables = list(table.document.data["schema"])
    tables[table.index] = table.data | {"quality": rules}
    return {**table.document.data, "schema": tables}


def _edit(
    text: str, table: ContractTable, rules: list[Any], only: str | None = None
) -> tuple[str, ContractTable]:
    """Make a table's rules these, place by place. None removes one. `only` names the one key."""
    old = _rules(table)
    try:
        splicer = Splicer(text, table.index)
        for index, (was, rule) in enumerate(zip(old, rules, strict=False)):
            if rule is None:
                splicer.remove(index)
            elif _same(was, rule):
                continue
            elif only:
                splicer.set_entry(index, only, rule[only])
            else:
                splicer.replace(index, rule)
        if added := rules[len(old) :]:
            splicer.append(added)
        text = splicer.result()
        document = yaml.load(text, f"{table.document.source} as it would be written")
        if not _same(
            document.data, _with_rules(table, [rule for rule in rules if rule is not None])
        ):
            raise LayoutError
    except (LayoutError, SpecError):
        raise fault(
            table.document,
            (*table.place, "quality"),
            f"The rules of {table.name} cannot be edited without changing something else. Write "
            "its 'quality' out as a plain list with no anchor, alias or merge, and end the file "
            "with a line break.",
        ) from None
    return text, ContractTable(document, table.index)


def _same(first: object, second: object) -> bool:
    """Compare as JSON, because Python calls true and 1 equal."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
