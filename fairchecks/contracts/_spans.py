"""Where each value of a YAML text begins and ends."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events


@dataclass
class Span:
    """A stretch of text that holds one value.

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
    children: list[Span] = field(default_factory=list)

    def entry(self, key: str) -> tuple[Span, Span] | None:
        """Find a key and its value in a mapping."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].value == key), None)


def read_spans(text: str) -> Span:
    """Read text that is known to be one YAML document."""
    # Events, and not nodes: a node that an alias names has the position of its anchor.
    stream = iter(list(YAML(typ="safe", pure=True).parse(text)))
    first = next(event for event in stream if isinstance(event, events.NodeEvent))
    return _read(first, stream, text, 0)


def _read(event: Any, stream: Iterator[Any], text: str, after: int) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, events.AliasEvent):
        return Span(start, end, "alias")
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
        return Span(start, end, "scalar", value=event.value)
    kind = "mapping" if isinstance(event, events.MappingStartEvent) else "list"
    span = Span(start, end, kind, bool(event.flow_style))
    for inner in stream:
        if isinstance(inner, events.CollectionEndEvent):
            span.end = inner.end_mark.index if span.is_flow else span.end  # type: ignore[union-attr,unused-ignore]
            break
        span.children.append(_read(inner, stream, text, span.end))
        span.end = span.children[-1].end
    return span
