"""How users' values become text: for comparing them, and for showing them safely."""

from __future__ import annotations

import datetime as dt
import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

# A leading zero marks a code, not a number: 01 is not 1.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
# GitHub Actions looks for two colons at the start of a line. It, Azure Pipelines and TeamCity also
# look for their own marks anywhere. Each match ends in the character to escape.
MARK_OF_CI = r"#(?=#(?:vso|teamcity)?\[)"
_COMMAND = re.compile(rf"(?m)^(?:[^\S\n]|\x1b\[[0-9;]*m)*:(?=:)|{MARK_OF_CI}")
_LONGEST_SHOWN = 80
_MONTHS = "january february march april may june july august september october november december"
# Each month's number, by its English name and the usual short forms of that.
MONTHS = {name[:size]: at for at, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, None)}


def plain_text(value: object) -> str | None:
    """Format a value the same way whichever library held it. Null and NaN give None."""
    match value:
        case None:
            return None
        case str():  # a surrogate, which stands for a byte that was not decoded, has no UTF-8
            return value if value.isascii() else value.encode(errors="backslashreplace").decode()
        case bool():
            return "true" if value else "false"
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else repr(value)
        case float():
            return plain_text(Decimal(repr(float(value))))
        case Decimal():
            if value.is_nan():
                return None
            text = format(value, "f")
            text = text.rstrip("0").removesuffix(".") if "." in text else text
            return "0" if text == "-0" else text
        case dt.datetime():
            # pandas has no date type: its dates arrive as midnights.
            if value.tzinfo is None and value.time() == dt.time():
                return value.date().isoformat()
            return (value.astimezone(dt.UTC) if value.tzinfo else value).isoformat()
        case dt.timedelta():
            return plain_text(value.total_seconds())
        case bytes():
            return value.decode("utf-8", "backslashreplace")
        case _:
            return str(value)


def plain_texts(values: object) -> tuple[str, ...]:
    """Format the value, or the tuple of values, that an option holds."""
    return tuple(str(plain_text(v)) for v in (values if isinstance(values, tuple) else [values]))


def fold(text: str) -> str:
    """Remove the differences of letter case, outer spaces and Unicode form."""
    if text.isascii():
        return text.strip().lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()


def as_number(text: str) -> Decimal | None:
    """Read text that spells a plain decimal number."""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would act on in place of showing it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert(text: str) -> str:
    """Escape what a CI server would take for a command in a log, such as ::error:: or ##vso[."""
    return _COMMAND.sub(lambda match: f"{match[0][:-1]}\\x{ord(match[0][-1]):02x}", text)


def inert_markup(markup: str) -> str:
    """Do the same in XML or HTML, whose readers still get the text as it was."""
    return _COMMAND.sub(lambda match: f"{match[0][:-1]}&#{ord(match[0][-1])};", markup)


def shorten(text: str, width: int = _LONGEST_SHOWN) -> str:
    """Cut the middle out of a long text, since names tend to differ at either end."""
    if len(text) <= width:
        return text
    tail = (width - 1) // 3
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"


def quote(value: object) -> str:
    """Show a user's value inside a sentence."""
    if isinstance(value, str):
        return f"'{shorten(printable(value))}'"
    return shorten(printable(repr(value)))


def series(items: Sequence[str], *, last: str = "and", most: int = 8) -> str:
    """Join items as a sentence would, cutting a long list short."""
    if len(items) > most:
        return f"{', '.join(items[:most])} {last} {len(items) - most:,} more"
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def quote_all(values: Iterable[object], *, last: str = "and", most: int = 8) -> str:
    """Show several of a user's values inside a sentence."""
    return series([quote(value) for value in values], last=last, most=most)


def counted(number: float, one: str, many: str | None = None) -> str:
    """Put a number before the right form of its noun."""
    return f"{number:,.0f} {one if number == 1 else many or one + 's'}"


def headcount(number: float) -> str:
    """Say how many people."""
    return counted(number, "person", "people")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Suggest the nearest choice as a sentence with a space before it, or return nothing."""
    by_fold = {fold(choice): choice for choice in choices}
    near = difflib.get_close_matches(fold(word[:200]), by_fold, n=1, cutoff=0.7)
    return f" Did you mean {quote(by_fold[near[0]])}?" if near else ""
