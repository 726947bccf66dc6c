"""YAML in and out. Reading builds plain values from the parser's nodes, so it can run no code."""

from __future__ import annotations

import codecs
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from fairchecks._spec.document import Place
from fairchecks._text import plain_text, printable, quote
from fairchecks.errors import SpecError

_STANDARD = "tag:yaml.org,2002:"
_UNTAGGED = "?"
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,100})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# These options hold values of the user's table, where 1.10 and 1.1 may be two groups.
_LITERAL_OPTIONS = {"positive", "positive_label", "reference", "expected_groups"}
_MOST_VALUES = 1_000_000
_MOST_DEPTH = 40


class _Resolver(VersionedResolver):
    """Leaves unquoted scalars unresolved, so that one rule reads them under any %YAML line."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0]:
            return Tag(suffix=_UNTAGGED)
        return super().resolve(kind, value, implicit)


@dataclass
class Document:
    """The plain values of a YAML text, and where each key and list item stands in it."""

    source: str
    data: Any = None
    _marks: dict[Place, Any] = field(default_factory=dict)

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
        if len(place) > _MOST_DEPTH or len(self._marks) > _MOST_VALUES:
            raise self._refuse(
                node.start_mark,
                f"The YAML nests deeper than {_MOST_DEPTH} levels, or its aliases expand to "
                f"over {_MOST_VALUES:,} values. Write it out plainly.",
            )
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
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, mark = key_node.value, key_node.start_mark
            if not isinstance(key_node, ScalarNode):
                raise self._refuse(mark, "A key must be a plain word.")
            if key in own:
                first = self._marks[*place, key].line + 1
                raise self._refuse(
                    mark, f"The key {quote(key)} stands on line {first} too. Remove one of them."
                )
            self._marks[*place, key] = mark
            own[key] = self._read(value_node, (*place, key))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._refuse(self._marks[*place, "<<"], "Only a mapping can be merged.")
            own = other | own
        return own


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
    parser = YAML(typ="safe", pure=True)
    parser.Resolver = _Resolver
    try:
        node = parser.compose(text)
    except MarkedYAMLError as error:
        problem = printable(" ".join(filter(None, [error.context, error.problem])))
        hint = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        raise document._refuse(error.problem_mark, f"Not valid YAML: {problem}.{hint}") from None
    except RecursionError:
        raise document._refuse(None, f"The YAML nests deeper than {_MOST_DEPTH} levels.") from None
    except (YAMLError, ValueError, AssertionError, OverflowError) as error:
        problem = printable(" ".join(str(error).split()))
        raise document._refuse(None, f"Not valid YAML: {problem}.") from None
    if node is not None:
        document.data = document._read(node, ())
    return document


def load_file(path: Path) -> Document:
    """Read a YAML or JSON file, in UTF-8 or in the UTF-16 that PowerShell writes."""
    name = printable(str(path))
    try:
        raw = path.read_bytes()
        is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise SpecError(f"The suite {name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SpecError(f"Cannot read the suite {name}: {error.strerror}.") from error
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
