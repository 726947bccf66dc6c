"""Limits that stop a mistake from using up the machine. Each lies well above real use."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from fairchecks._util.locations import scheme_of
from fairchecks._util.text import printable, quote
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

    def read(self, path: Path, kind: str, fault: type[Exception]) -> bytearray:
        """Read a file, or a pipe, that may have this many bytes. Raise `fault` if that fails."""
        if scheme := scheme_of(path):
            raise fault(
                f"The {kind} is a URL ({scheme}://…), and fairchecks opens none. Download it."
            )
        subject, most, raw = f"{kind} {printable(str(path))}", self.value, bytearray()
        try:
            with path.open("rb") as file:
                while len(raw) <= most and (part := file.read(1 << 22)):
                    raw += part
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "that is not the name of a file"
            raise fault(f"Cannot read the {subject}: {cause}.") from error
        if len(raw) > most:
            raise fault(f"The {subject} is larger than {most:,} bytes. {self.advice}")
        return raw


GROUPS = Limit("FAIRCHECKS_MAX_GROUPS", 100_000)
CELLS = Limit("FAIRCHECKS_MAX_CELLS", 2_000_000)
DOCUMENT_BYTES = Limit("FAIRCHECKS_MAX_DOCUMENT_BYTES", 5_000_000)
DOCUMENT_DEPTH = Limit("FAIRCHECKS_MAX_DOCUMENT_DEPTH", 40)
DOCUMENT_VALUES = Limit("FAIRCHECKS_MAX_DOCUMENT_VALUES", 500_000)
STORED_BYTES = Limit("FAIRCHECKS_MAX_STORED_BYTES", 500_000_000)
ROW_BYTES = Limit("FAIRCHECKS_MAX_ROW_BYTES", 50_000_000)
WORKBOOK_BYTES = Limit("FAIRCHECKS_MAX_WORKBOOK_BYTES", 2_000_000_000)
