"""The options that say which rows count, and how values become groups. They are plain data."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypedDict

from fairchecks._options import kinds
from fairchecks._options.kinds import Kind, UnfitError
from fairchecks._options.option import Option
from fairchecks._util.precision import EXACT_BELOW
from fairchecks._util.text import as_number, did_you_mean, plain_text, quote, quote_all
from fairchecks._util.values import match_key

LOWER_ENDS, UPPER_ENDS = ("at_least", "above"), ("below", "at_most")
# A band's number must fit a byte, beside the codes for what is in no band.
MOST_EDGES = 50
_NUMBER = kinds.number("a number")


def _edge(value: Any) -> float | str:
    """Read a number, or a day as its ISO text."""
    text = plain_text(value) if isinstance(value, dt.date) else value
    if isinstance(text, str):
        with suppress(UnfitError):
            return kinds.iso_day(text)
        value = text if (number := as_number(text.strip())) is None else number
    edge: float = _NUMBER.read(value)
    if abs(edge) >= EXACT_BELOW:
        raise UnfitError(" From 2^53 on, numbers are not compared exactly. Scale the column down.")
    return edge


def _edges(values: Any) -> tuple[float | str, ...]:
    edges: Any = kinds.each(_edge, values)
    if len({isinstance(edge, str) for edge in edges}) > 1:
        raise UnfitError(" It mixes numbers and days.")
    if list(edges) != sorted(set(edges)):
        raise UnfitError(" Each must be above the one before.")
    if len(edges) > MOST_EDGES:
        raise UnfitError(f" There may be {MOST_EDGES} at most.")
    return tuple(edges)


def _merge(pools: Any) -> dict[str, Any]:
    if not isinstance(pools, Mapping) or not pools:
        raise UnfitError
    return {str(plain_text(kinds.VALUES.read(name))): _LIST.read(of) for name, of in pools.items()}


def _as_list(values: Any) -> tuple[Any, ...]:
    read = kinds.VALUES.read(values)
    return read if isinstance(read, tuple) else (read,)


def _mapping(fields: Mapping[str, Kind]) -> Mapping[str, Any]:
    properties = {name: kind.schema for name, kind in fields.items()}
    return {
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "minProperties": 1,
    }


_LIST = Kind(kinds.VALUES.wanted, _as_list, kinds.VALUES.schema)
_EDGE = Kind("a number, or a day such as 2026-01-31", _edge, {"type": ["number", "string"]})
_TESTS = {**dict.fromkeys((*LOWER_ENDS, *UPPER_ENDS), _EDGE), "not": _LIST}
_RECODINGS = {
    "edges": Kind("a list of numbers or of days", _edges, {"type": "array", "items": _EDGE.schema}),
    "merge": Kind(
        "a mapping from each new group to its values",
        _merge,
        {"type": "object", "additionalProperties": _LIST.schema},
    ),
    "missing": _LIST,
}


def _fields(entry: Any, fields: Mapping[str, Kind]) -> dict[str, Any]:
    use = f" Use {quote_all(fields, last='or')}."
    if not isinstance(entry, Mapping) or not entry:
        raise UnfitError(use)
    for key in (key for key in entry if key not in fields):
        raise UnfitError(f" There is no key {quote(key)}.{did_you_mean(str(key), fields) or use}")
    return {key: kind.read_key(key, entry[key]) for key, kind in fields.items() if key in entry}


def _condition(entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return kinds.VALUES.read(entry)
    tests = _fields(entry, _TESTS)
    for pair in (pair for pair in (LOWER_ENDS, UPPER_ENDS) if tests.keys() >= set(pair)):
        raise UnfitError(f" Set only one of {quote_all(pair)}.")
    ends = [tests[name] for name in (*LOWER_ENDS, *UPPER_ENDS) if name in tests]
    if len(ends) == 2:
        if isinstance(ends[0], str) != isinstance(ends[1], str):
            raise UnfitError(" It mixes numbers and days.")
        is_point = ends[0] == ends[1] and tests.keys() >= {"at_least", "at_most"}
        if ends[0] >= ends[1] and not is_point:
            raise UnfitError(" No value lies in that range.")
    return tests


def _recoding(entry: Any) -> dict[str, Any]:
    read = _fields(entry, _RECODINGS)
    homes: dict[str, str | None] = {}
    pools = [(name, (name, *values)) for name, values in read.get("merge", {}).items()]
    for home, values in (*pools, (None, read.get("missing", ()))):
        for value in values:
            if homes.setdefault(match_key(str(plain_text(value))), home) != home:
                raise UnfitError(f" {quote(value)} is in two places. Keep one.")
    return read


def _by_column(wanted: str, read: Callable[[Any], Any], schema: Sequence[Any]) -> Kind:
    """A mapping from columns. A null takes away what the suite has for its column."""

    def read_all(given: Any) -> dict[str, Any]:
        if not isinstance(given, Mapping) or not given:
            raise UnfitError(" It is data, and no SQL or code." if isinstance(given, str) else "")
        found = {}
        for column, entry in given.items():
            try:
                found[kinds.COLUMN.read(column)] = None if entry is None else read(entry)
            except UnfitError as hint:
                raise UnfitError(f" See {quote(column)}.{hint}") from None
        return dict(sorted(found.items()))

    entries = {"anyOf": [*schema, {"type": "null"}]}
    return Kind(
        wanted, read_all, {"type": "object", "additionalProperties": entries, "minProperties": 1}
    )


_WHERE = _by_column(
    "a mapping from each column to a value, a list, or a test such as {at_least: 18}",
    _condition,
    [kinds.VALUES.schema, _mapping(_TESTS)],
)
_RECODE = _by_column(
    "a mapping from each column to its edges, merge or missing", _recoding, [_mapping(_RECODINGS)]
)


class ReshapingOptions(TypedDict, total=False):
    """Which rows count, and how values become groups."""

    where: Annotated[
        Mapping[str, Any] | None,
        Option(
            _WHERE,
            "Which rows count: for each column, a value, a list, a range or `not`.",
            is_literal=True,
            is_question=True,
            is_by_column=True,
        ),
    ]
    recode: Annotated[
        Mapping[str, Mapping[str, Any] | None] | None,
        Option(
            _RECODE,
            "For each column of by, per or within: `edges` of bands, values to `merge`, and "
            "values that mean `missing`.",
            is_literal=True,
            is_question=True,
            is_by_column=True,
        ),
    ]
