"""An option's declaration. Its name, kind and default are permanent.

Options come in groups. A group is a `TypedDict`, so that editors and type checkers see its keys,
and each key is annotated with an `Option`, from which all else is derived.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from fairchecks._options.kinds import Kind, number


@dataclass(frozen=True)
class Option:
    """What an option takes, and what it means.

    Attributes:
        kind: The values that it takes.
        meaning: A sentence for help texts and the JSON Schema.
        default: Its value where it is not set.
        is_limit: Whether it is a tolerance, which a waiver may replace with a ceiling.
        is_literal: Whether it holds values of the user's table, where 1.10 is not 1.1.
        is_question: Whether it changes what is measured, so that a baseline must have it too.
        is_binding: Whether a check that cannot honour it refuses it even from its suite.
        is_by_column: Whether a check's mapping adds to its suite's, column by column.
        in_name: For a metric's own option, how its value appears in a check's name.
    """

    kind: Kind
    meaning: str
    default: Any = None
    is_limit: bool = False
    is_literal: bool = False
    is_question: bool = False
    is_binding: bool = False
    is_by_column: bool = False
    in_name: str = ""


@cache
def declared(*groups: type) -> dict[str, Option]:
    """Return the options of some groups by name, in order."""
    hints = (get_type_hints(group, include_extras=True) for group in groups)
    return {name: hint.__metadata__[0] for each in hints for name, hint in each.items()}


UNDER_ONE = number(
    "at least 0 and under 1 (no such figure exceeds 1, so the check could not fail)",
    share=True,
    minimum=0,
    exclusiveMaximum=1,
)
