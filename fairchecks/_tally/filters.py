"""Which cells count. The engine groups by what a condition reads, and filtering comes afterwards.

So one group-by serves checks with different filters, and each can say what it left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fairchecks._tally.bands import as_listed
from fairchecks._tally.group_by import Key
from fairchecks._util.text import as_number, plain_text
from fairchecks._util.values import is_null_word, is_unknown_word, match_key, near_miss, normalize

# What a tally holds for a missing value of a listed column. It holds null for any other that is
# not listed, and tallies of version 1 and 2 may hold null for both.
MISSING = ""
# A listed value with this mark after it stands for a rare text that is one letter from it.
RARE_MARK = "\ufffd"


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

    def lacks(self, values: Sequence[str | None]) -> list[bool]:
        """Say which values of its key are missing."""
        missing = MISSING if self.band is None else None
        return [value == missing for value in values]


def telling_values(
    texts: Sequence[str], listed: Sequence[str], *, are_numbers: bool
) -> list[str | None]:
    """Keep the values that are listed, or nearly so. Any other could be an identifier.

    A time takes the spelling of the list. A column of numbers has no spelling, so its values
    take that of the list.
    """
    keys = set(map(match_key, listed))
    lengths = {len(key) + step for key in keys for step in (-1, 0, 1)}
    numbers = {str(plain_text(n)): v for v in listed if (n := as_number(normalize(v))) is not None}

    def told(text: str) -> str | None:
        if are_numbers and text in numbers:
            return numbers[text]
        if (key := match_key(text)) in keys:
            return text
        if not key or is_null_word(text) or is_unknown_word(text):
            return MISSING
        is_respelt = bool(numbers) and plain_text(as_number(key)) in numbers
        return text if is_respelt or (len(key) in lengths and near_miss(listed, [text])) else None

    return [*map(told, as_listed(texts, listed))]
