"""YAML in and out. Reading builds plain values from the parser's nodes, so it can run no code."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from fairchecks._spec.document import Place
from fairchecks._spec.options import OPTIONS
from fairchecks._storage.files import read_limited
from fairchecks._storage.locations import (
    Location,
)
from fairchecks._util.caps import DOCUMENT_BYTES, DOCUMENT_DEPTH, DOCUMENT_VALUES, Cap
from fairchecks._util.text import find_encoding, plain_text, printable, quote
from fairchecks.errors import SpecError

_STANDARD = "tag:yaml.org,2002:"
_UNTAGGED = "?"
# A shorter text is parsed in about a second, whatever it holds.
_LONG = 50_000
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,100})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LITERAL_OPTIONS = {name for name, option in OPTIONS.items() if option.is_literal} | {"about"}
# What people type or paste at or just above a fault, and what to write in its place.
_HINTS = {
    r"\t.*\Z": " Use spaces, not tabs.",
    r"(?m)^```": " Remove the lines of ``` around it.",
    r"[:-]\xa0": " Replace each no-break space with an ordinary one.",
    r"(?m)^\s*//": " Begin a comment with #.",
    r"(?m)^[ -]*\w+(:[^\s:]| *=)": " Write a colon and a space after each key.",
}


class _Resolver(VersionedResolver):
    """Leaves unquoted scalars unresolved, so that one rule reads them under any %YAML line."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0]:
            return Tag(suffix=_UNTAGGED)
        return super().resolve(kind, value, implicit)


class _TooLargeError(Exception):
    """A document is over a limit, at the mark that is the second argument."""


class _RoomLeft:
    """Counts what a document takes, and stops at a limit."""

    def __init__(self) -> None:
        self._depth, self.values = DOCUMENT_DEPTH.value, DOCUMENT_VALUES.value
        self.bytes = DOCUMENT_BYTES.value

    def spend(self, depth: int, size: int, mark: Any, values: int = 1) -> None:
        self.values -= values
        self.bytes -= size
        if depth > self._depth:
            raise _TooLargeError(_over("nests deeper than {} levels", DOCUMENT_DEPTH), mark)
        if self.values < 0:
            raise _TooLargeError(_over("holds or expands to over {} values", DOCUMENT_VALUES), mark)
        if self.bytes < 0:
            raise _TooLargeError(_over("expands to over {} bytes", DOCUMENT_BYTES), mark)


def _over(problem: str, limit: Cap) -> str:
    return f"The document {problem.format(f'{limit.value:,}')}. {limit.advice}"


class _Composer(Composer):
    """Stops at a limit while it parses, since the nodes take far more memory than their text."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._budget, self._level = _RoomLeft(), 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if index is not None or not isinstance(parent, MappingNode):  # a key is not a value
            self._budget.spend(self._level, 0, self.parser.peek_event().start_mark)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        return node


@dataclass
class Document:
    """The plain values of a YAML text, and where each key and list item stands in it."""

    source: str
    data: Any = None
    _marks: dict[Place, Any] = field(default_factory=dict)
    _budget: _RoomLeft = field(default_factory=_RoomLeft, compare=False, repr=False)

    def locate(self, place: Place) -> str:
        """Name the file, line and column of a place, or of the nearest one that exists."""
        while place and place not in self._marks:
            place = place[:-1]
        return self._position(self._marks.get(place))

    def _position(self, mark: Any) -> str:
        if mark is None:
            return self.source
        return f"{self.source}, line {mark.line + 1}, column {mark.column + 1}"

    def _refuse(self, mark: Any, problem: str) -> SpecError:
        return SpecError(f"{self._position(mark)}: {problem}")

    def _read(self, node: Node, place: Place) -> Any:
        size = len(node.value) if isinstance(node, ScalarNode) else 0
        self._budget.spend(len(place), size, node.start_mark)
        tag = str(node.tag).replace(_STANDARD, "!!")
        if isinstance(node, MappingNode) and tag == "!!map":
            return self._mapping(node, place)
        if isinstance(node, SequenceNode) and tag == "!!seq":
            for index, item in enumerate(node.value):
                self._marks[*place, index] = item.start_mark
            return [self._read(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and tag == "!!str":
            # JSON spells a character beyond U+FFFF as two escapes.
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if isinstance(node, ScalarNode) and tag == _UNTAGGED:
            return _scalar(node.value, literal=not _LITERAL_OPTIONS.isdisjoint(place))
        raise self._refuse(
            node.start_mark, f"A suite holds plain values only. Remove the tag {quote(tag)}."
        )

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, mark = key_node.value, key_node.start_mark
            if not isinstance(key_node, ScalarNode):
                raise self._refuse(mark, "A key must be a plain word.")
            if key in entries:
                first = self._marks[*place, key].line + 1
                raise self._refuse(
                    mark, f"The key {quote(key)} stands on line {first} too. Remove one of them."
                )
            self._marks[*place, key] = mark
            entries[key] = self._read(value_node, (*place, key))
        merged = entries.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._refuse(self._marks[*place, "<<"], "Only a mapping can be merged.")
            entries = other | entries
        return entries


def _scalar(text: str, *, literal: bool) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not _FLOAT.fullmatch(text):
        return text
    number = int(text) if _INTEGER.fullmatch(text) else float(text)
    return text if literal and text not in (repr(number), plain_text(number)) else number


def load(text: str, source: str) -> Document:
    """Read YAML or JSON text. `source` names it in errors."""
    document = Document(printable(source))
    if len(text) > DOCUMENT_BYTES.value:
        raise document._refuse(None, _over("is larger than {} bytes", DOCUMENT_BYTES))
    try:
        _refuse_large(text)
        if (node := _compose(text, document)) is not None:
            document.data = document._read(node, ())
    except _TooLargeError as error:
        raise document._refuse(error.args[1], error.args[0]) from None
    except RecursionError:
        raise document._refuse(None, "The document nests deeper than Python can read.") from None
    return document


def _refuse_large(text: str) -> None:
    """Check a long text against the caps with ruamel's C parser, which is some 30 times as fast.

    That parser knows only YAML 1.1, so where it stops, the rest is left to the one in Python.
    """
    if len(text) < _LONG:
        return
    budget = _RoomLeft()
    # The values and bytes of what each anchor names.
    sizes: dict[str | None, tuple[int, int]] = {}
    # For each open collection: its anchor, the budget at its start, and whether a value is next.
    stack: list[tuple[str | None, int, int, Iterator[bool]]] = []
    with suppress(YAMLError, UnicodeEncodeError):
        for event in YAML(typ="safe").parse(_tidy(text)):
            if isinstance(event, events.CollectionEndEvent):
                anchor, values, size, _ = stack.pop()
                sizes[anchor] = values - budget.values, size - budget.bytes
            elif isinstance(event, events.NodeEvent):
                start = event.anchor, budget.values, budget.bytes
                if not isinstance(event, events.AliasEvent):
                    sizes[event.anchor] = 1, len(getattr(event, "value", ""))
                if not stack or next(stack[-1][3]):  # a key is not a value
                    values, size = sizes.get(event.anchor, (1, 0))
                    budget.spend(len(stack), size, event.start_mark, values)
                if isinstance(event, events.CollectionStartEvent):
                    is_list = isinstance(event, events.SequenceStartEvent)
                    stack.append((*start, itertools.cycle([is_list, True])))


def _tidy(text: str) -> str:
    """Remove what editors and web pages leave where it looks like nothing, or like a space."""
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), text)


def _compose(text: str, document: Document) -> Any:
    parser = YAML(typ="safe", pure=True)
    parser.Resolver, parser.Composer = _Resolver, _Composer
    text = _tidy(text)
    try:
        return parser.compose(text)
    except MarkedYAMLError as error:
        problem = printable(" ".join(filter(None, [error.context, error.problem])))
        mark = error.problem_mark
        near = "\n".join(text.split("\n")[: mark.line + 1][-4:]) if mark else ""
        hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, near)), "")
        raise document._refuse(mark, f"Not valid YAML: {problem}.{hint}") from None
    except SpecError:
        raise
    except (YAMLError, ValueError, AssertionError, OverflowError) as error:
        problem = printable(" ".join(str(error).split()))
        raise document._refuse(None, f"Not valid YAML: {problem}.") from None


def load_file(path: Location, kind: str = "suite") -> Document:
    """Read a YAML or JSON file, in UTF-8 or in the UTF-16 that PowerShell writes."""
    name, raw = printable(str(path)), read_limited(path, DOCUMENT_BYTES, kind, SpecError)
    try:
        text = raw.decode(find_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise SpecError(f"{name}, line {line}: This is not UTF-8 text. Save it as UTF-8.") from None
    return load(text, name)


class _Representer(SafeRepresenter):
    def represent_str(self, data: Any) -> Any:
        """Escape what is not printable: outside double quotes, U+0085 comes back as a space."""
        return self.represent_scalar(f"{_STANDARD}str", data, None if data.isprintable() else '"')


_Representer.add_representer(str, _Representer.represent_str)


def dump(data: Any) -> str:
    """Write plain values as YAML."""
    writer = YAML(typ="safe", pure=True)
    writer.Representer = _Representer
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.width = 1 << 30
    writer.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    writer.dump(data, stream)
    return stream.getvalue()
