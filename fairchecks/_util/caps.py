"""Caps on size, which lie well above real use, and the precision that floats have."""

from __future__ import annotations

import os
from typing import NamedTuple

from fairchecks._util.text import quote
from fairchecks.errors import SpecError


class Cap(NamedTuple):
    """A cap, which an environment variable can change."""

    variable: str
    default: int

    @property
    def value(self) -> int:
        """The cap that is in force."""
        text = os.environ.get(self.variable, "").strip() or str(self.default)
        if not (text.isascii() and text.isdigit() and 0 < len(text) < 19 and int(text)):
            raise SpecError(f"{self.variable} must be a whole number above 0, not {quote(text)}.")
        return int(text)

    @property
    def advice(self) -> str:
        """The sentence that ends an error about this cap."""
        return f"To allow more, set the environment variable {self.variable}."


# More groups than this, with nearly one for each person, come from a column of identifiers.
FEW_GROUPS, IDENTIFYING_SHARE = 1000, 0.9

GROUPS = Cap("FAIRCHECKS_MAX_GROUPS", 100_000)
CELLS = Cap("FAIRCHECKS_MAX_CELLS", 2_000_000)
CLUSTERED = Cap("FAIRCHECKS_MAX_CLUSTERED_FIGURES", 10_000)
COMBINATIONS = Cap("FAIRCHECKS_MAX_COMBINATIONS", 1_000)
DOCUMENT_BYTES = Cap("FAIRCHECKS_MAX_DOCUMENT_BYTES", 5_000_000)
DOCUMENT_DEPTH = Cap("FAIRCHECKS_MAX_DOCUMENT_DEPTH", 40)
DOCUMENT_VALUES = Cap("FAIRCHECKS_MAX_DOCUMENT_VALUES", 500_000)
STORED_BYTES = Cap("FAIRCHECKS_MAX_STORED_BYTES", 500_000_000)
ROW_BYTES = Cap("FAIRCHECKS_MAX_ROW_BYTES", 50_000_000)
WORKBOOK_BYTES = Cap("FAIRCHECKS_MAX_WORKBOOK_BYTES", 2_000_000_000)


# A number's fourth power must be finite.
LARGEST_NUMBER = 1e70
# A sum of weights is squared.
SMALLEST_WEIGHT = 1e-140
# Whole numbers are exact below this.
EXACT_BELOW = 2**53
# The share of a figure by which rounding may have moved it, where it is no fraction of counts.
INEXACT_SLACK = 1e-12
