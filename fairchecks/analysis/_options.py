"""Checks the numbers that the calculations take."""

from __future__ import annotations

from fairchecks._options.kinds import number


def read_number(
    name: str, value: object, wanted: str = "a finite number", whole: bool = False, **limits: float
) -> float:
    """Return a finite number within limits that are named as in JSON Schema."""
    return float(number(wanted, whole=whole, share=False, **limits).require(name, value))


def read_seconds(time_limit: object) -> float:
    """Return a time limit."""
    return read_number("time_limit", time_limit, "a number of seconds above 0", exclusiveMinimum=0)
