"""A cutoff: a number that a positive score reaches, or a side and a number, as in {below: 0.3}."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from fairchecks._options.kinds import Kind, UnfitError, number
from fairchecks._util.text import did_you_mean, quote_all

Side = Literal["at_least", "above", "below", "at_most"]
Cutoff = float | Mapping[str, float]

SIGNS: dict[Side, str] = {"at_least": ">=", "above": ">", "below": "<", "at_most": "<="}
_NUMBER = number("a number")


def _read(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return _NUMBER.read(value)
    if len(value) != 1 or (side := next(iter(value))) not in SIGNS:
        hint = did_you_mean(str(next(iter(value), "")), SIGNS) if len(value) == 1 else ""
        raise UnfitError(hint or f" Use one of {quote_all(SIGNS, last='or')}.")
    return {side: _NUMBER.read_key(side, value[side])}


CUTOFF = Kind(
    "a number, or a test such as {below: 0.3}",
    _read,
    {
        "anyOf": [
            _NUMBER.schema,
            {
                "type": "object",
                "properties": dict.fromkeys(SIGNS, _NUMBER.schema),
                "additionalProperties": False,
                "minProperties": 1,
                "maxProperties": 1,
            },
        ]
    },
)


def side_and_number(cutoff: Any, side: Side = "at_least") -> tuple[Side, float]:
    """Return the side on which a score is positive, and the cutoff. A bare number has `side`."""
    return next(iter(cutoff.items())) if isinstance(cutoff, Mapping) else (side, cutoff)
