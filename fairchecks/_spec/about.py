"""What a report is about, in the user's own words: the model, the period, who set the limits."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from numbers import Real

from fairchecks._util.text import plain_text, quote
from fairchecks.errors import SpecError

About = Mapping[str, str | float | dt.date]

SCHEMA = {
    "description": "What reports say of the run, such as the model and the reason for the limits.",
    "type": ["object", "null"],
    "additionalProperties": {"type": ["string", "number", "boolean"]},
}


def read_about(about: object) -> dict[str, str]:
    """Check the entries, and return them as text."""
    if not isinstance(about, Mapping | None):
        raise SpecError(f"about must be a mapping, as in {{model: v12}}, not {quote(about)}.")
    for name, value in (about or {}).items():
        if not (isinstance(name, str) and name.strip()):
            raise SpecError(f"Each name in about must be text, not {quote(name)}.")
        if not (isinstance(value, str | Real | dt.date) and (plain_text(value) or "").strip()):
            raise SpecError(
                f"{quote(name)} in about must be text, a number or a date, not {quote(value)}."
            )
    return {str(plain_text(name)): str(plain_text(value)) for name, value in (about or {}).items()}
