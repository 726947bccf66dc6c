"""Which cells count. The engine groups by what a condition reads, and filtering comes afterwards.

So one group-by serves checks with different filters, and each can say what it left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fairchecks._tally.bands import is_day, without_time
from fairchecks._tally.grouping import Key
from fairchecks._util.values import match_key, resembles


class Condition(NamedTuple):
    """A test of one column.

    Attributes:
        key: What is counted for it: its listed values, or its range as bands.
        words: It in words, for names and notes.
        band: The band that meets it, for a range.
        is_negated: Whether the listed values are those that do not meet it.
        exact: Whether spellings are kept apart.
    """

    key: Key
    words: str
    band: int | None = None
    is_negated: bool = False
    exact: bool = False

    def holds(self, values: Sequence[str | None]) -> list[bool]:
        """Test some values of its key. A missing one meets only a negated condition."""
        if self.band is not None:
            return [value == str(self.band) for value in values]
        listed = {match_key(value, exact=self.exact) for value in self.key.values}
        found = (v is not None and match_key(v, exact=self.exact) in listed for v in values)
        return [is_listed != self.is_negated for is_listed in found]


def telling_values(texts: Sequence[str | None], listed: Sequence[str]) -> list[str | None]:
    """Keep the values that are listed, or nearly so. Any other could be an identifier.

    A time on a listed day becomes that day.
    """
    keys = set(map(match_key, listed))
    lengths = {len(key) + step for key in keys for step in (-1, 0, 1)}

    def tells(text: str) -> bool:
        key = match_key(text)
        return key in keys or (len(key) in lengths and resembles(listed, text))

    if any(map(is_day, keys)):
        texts = [day if (day := without_time(text or "")) in keys else text for text in texts]
    return [text if text and tells(text) else None for text in texts]
