"""Fields of a record that are worked out when they are first read."""

from __future__ import annotations

from typing import Any


def on_first_use(record: type, *names: str) -> None:
    """Let some fields of a dataclass with slots be given as functions that return their values."""
    for name in names:
        setattr(record, name, _calling(vars(record)[name]))


def _calling(slot: Any) -> property:
    def read(self: object) -> Any:
        while callable(value := slot.__get__(self)):
            slot.__set__(self, value())
        return value

    return property(read, slot.__set__)
