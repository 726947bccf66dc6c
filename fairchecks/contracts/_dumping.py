"""Writes values so that YAML 1.1, which most contract tools read, and YAML 1.2 agree on them."""

from __future__ import annotations

import json
import re
from typing import Any

from fairchecks._util.text import plain_text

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
        elif isinstance(value, list) and value and all(isinstance(v, dict) for v in value):
            lines += [f"{key}:", *indented([line for each in value for line in item(each)], 2)]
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
