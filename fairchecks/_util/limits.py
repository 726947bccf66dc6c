"""Limits that stop a mistake from using up the machine. Each lies well above real use."""

from __future__ import annotations

import os
from typing import NamedTuple

from fairchecks._util.text import quote
from fairchecks.errors import SpecError


class Limit(NamedTuple):
    """A limit, which an environment variable can change."""

    variable: str
    default: int

    @property
    def value(self) -> int:
        """The limit that is in force."""
        text = os.environ.get(self.variable, "").strip() or str(self.default)
        if not (text.isascii() and text.isdigit() and 0 < len(text) < 19 and int(text)):
            raise SpecError(f"{self.variable} must be a whole number above 0, not {quote(text)}.")
        return int(text)

    @property
    def advice(self) -> str:
        """The sentence that ends an error about this limit."""
        return f"To allow more, set the environment variable {self.variable}."


# More groups than this, with nearly one for each person, come from a column of identifiers.
FEW_GROUPS, IDENTIFYING_SHARE = 1000, 0.9

GROUPS = Limit("FAIRCHECKS_MAX_GROUPS", 100_000)
CELLS = Limit("FAIRCHECKS_MAX_CELLS", 2_000_000)
CLUSTERED = Limit("FAIRCHECKS_MAX_CLUSTERED_FIGURES", 10_000)
COMBINATIONS = Limit("FAIRCHECKS_MAX_COMBINATIONS", 1_000)
DOCUMENT_BYTES = Limit("FAIRCHECKS_MAX_DOCUMENT_BYTES", 5_000_000)
DOCUMENT_DEPTH = Limit("FAIRCHECKS_MAX_DOCUMENT_DEPTH", 40)
DOCUMENT_VALUES = Limit("FAIRCHECKS_MAX_DOCUMENT_VALUES", 500_000)
STORED_BYTES = Limit("FAIRCHECKS_MAX_STORED_BYTES", 500_000_000)
ROW_BYTES = Limit("FAIRCHECKS_MAX_ROW_BYTES", 50_000_000)
WORKBOOK_BYTES = Limit("FAIRCHECKS_MAX_WORKBOOK_BYTES", 2_000_000_000)
