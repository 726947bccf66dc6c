"""Fields inside structs, which a suite names as `applicant.sex`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Field(NamedTuple):
    """A field at any depth.

    Attributes:
        column: The position of its column.
        path: The names that lead from there to it.
    """

    column: int
    path: tuple[str, ...]


def fields_of(columns: Iterable[tuple[str, Any]]) -> list[tuple[str, Field]]:
    """Name the fields of columns whose types are Polars', PyArrow's or Narwhals'.

    A column that has the very name of a field hides it.
    """
    columns = list(columns)
    taken = {name for name, _ in columns}
    found = (
        (".".join((name, *path)), Field(at, path))
        for at, (name, kind) in enumerate(columns)
        for path in _paths(kind)
    )
    return [(name, field) for name, field in found if name not in taken]


def _paths(kind: Any) -> Iterator[tuple[str, ...]]:
    if type(kind).__name__ not in ("Struct", "StructType"):
        return
    for member in getattr(kind, "fields", kind):
        inner = member.dtype if hasattr(member, "dtype") else member.type
        yield from ((member.name, *path) for path in [*_paths(inner)] or [()])
