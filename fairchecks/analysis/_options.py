"""Checks the numbers that the calculations take."""

from __future__ import annotations

from fairchecks._spec.kinds import UnfitError, number
from fairchecks._text import quote
from fairchecks.errors import SpecError


def read_number(
    name: str, value: object, wanted: str = "a finite number", whole: bool = False, **limits: float
) -> float:
    """Give a finite number within limits that are named as in JSON Schema."""
    try:
        return float(number(wanted, whole=whole, share=False, **limits).read(value))
    except UnfitError as hint:
        raise SpecError(f"{name} must be {wanted}, not {quote(value)}.{hint}") from None


def read_seconds(time_limit: object) -> float:
    """Give a time limit."""
    return read_number("time_limit", time_limit, "a number of seconds above 0", exclusiveMinimum=0)
