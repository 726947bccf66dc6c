"""The report as JSON."""

from __future__ import annotations

import json
import re

from fairchecks._util.text import MARK_OF_CI

# JSON leaves these as they are, but terminals and CI servers act on them.
_UNSAFE = re.compile(MARK_OF_CI + "|[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def to_json(data: object) -> str:
    """Write plain values as strict JSON."""
    text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)
    return _UNSAFE.sub(lambda char: f"\\u{ord(char[0]):04x}", text) + "\n"
