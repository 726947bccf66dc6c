"""Which way an option is stricter. The table of options names one of these orders for each.

A change is `stricter` only if every table that was blocked before still does not pass. Any other
is `looser` where it lets gaps through, and `different` where it cannot be ordered. A table may also
be blocked for being unfit to judge, so a change that looks stricter and can lift such a block is
`different` too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from fairchecks._util.text import is_null_word, is_unknown_word, likeness_key, plain_texts

Effect = Literal["stricter", "looser", "different"]
# A check's options, without those that are unset or at their default.
Given = Mapping[str, Any]
# It takes an option's old and new values, which differ, and all of the old and the new options.
Order = Callable[[Any, Any, Given, Given], Effect | None]


def _stricter_if(is_stricter: bool) -> Effect:
    return "stricter" if is_stricter else "looser"


def unordered(*_: object) -> Effect:
    """The check asks another question, or asks it of other rows."""
    return "different"


def no_effect(*_: object) -> None:
    """No verdict depends on it."""


def lower(before: float | None, after: float | None, *_: Given) -> Effect:
    """A lower value is stricter, and no value is the loosest."""
    return _stricter_if(before is None or (after is not None and after < before))


def higher(before: float | None, after: float | None, *_: Given) -> Effect:
    """A higher value is stricter, and no value is the loosest."""
    return _stricter_if(before is None or (after is not None and after > before))


def lower_once_set(before: float | None, after: float | None, *_: Given) -> Effect:
    """A lower value is stricter. With no value, another test takes its place."""
    return "different" if before is None or after is None else lower(before, after)


def ranked(*strictest_first: str) -> Order:
    """Order the words that an option takes."""
    rank = strictest_first.index
    return lambda before, after, *_: _stricter_if(rank(after) < rank(before))


def of_exclusion(before: float | None, after: float | None, *_: Given) -> Effect:
    """Leaving out more groups hides gaps. Leaving out fewer can supply a second group."""
    return "looser" if (after or 0) > (before or 0) else "different"


def of_missing_group(before: str, after: str, *_: Given) -> Effect:
    """An error is the strictest. Between the other two, it is as for any exclusion."""
    if "error" in (before, after):
        return _stricter_if(after == "error")
    return "looser" if after == "exclude" else "different"


def of_excluded_share(before: float | None, after: float | None, old: Given, _: Given) -> Effect:
    """With no value, half may go unjudged. That does not count groups which overlap."""
    unset = math.nextafter(0.5, 1)
    effect = lower(unset if before is None else before, unset if after is None else after)
    has_overlap = old.keys() & {"subgroups", "probabilities"}
    return "different" if effect == "stricter" and after is None and has_overlap else effect


def of_confidence(before: float | None, after: float | None, old: Given, new: Given) -> Effect:
    """More confidence makes a pass harder to prove, but also a failure, which `warn` needs."""
    is_higher = (after or 0) > (before or 0)
    # The bounds choose a baseline's highest group too.
    if "max_worsening" in old and "max_worsening" in new:
        return "different"
    if not is_higher:
        return _stricter_if(old.get("on_inconclusive") == "warn")
    if new.get("on_inconclusive") == "warn":
        return "looser"
    # Under a horizon, a window's newest days fail only at that same confidence.
    return "different" if "horizon" in new else "stricter"


def of_direction(before: str, after: str, old: Given, _: Given) -> Effect:
    """Both directions are stricter than one, but give a baseline wider gaps to start from."""
    if "both" not in (before, after) or "max_worsening" in old:
        return "different"
    return _stricter_if(after == "both")


def of_favorable(before: str | None, after: str | None, old: Given, new: Given) -> Effect | None:
    """It says whom a waiver's groups cover, and may add a ratio of the negative decisions."""
    if all(any("groups" in w for w in check.get("waivers", ())) for check in (old, new)):
        return "different"
    has_mirror = "min_ratio" in new and new["metric"] == ["selection_rate"]
    return (
        _stricter_if(after == "negative") if has_mirror and "negative" in (before, after) else None
    )


def of_expected_groups(before: Any, after: Any, old: Given, new: Given) -> Effect:
    """More are stricter. But a group that is named counts as known, so two must be plainly so."""
    was, now = _named(before, old, "by"), _named(after, new, "by")
    if not was < now:
        return "looser" if now < was else "different"
    pairs = {pair for group in now for pair in group}
    if any(is_null_word(value) for group in now - was for _, value in group):
        return "different"
    known = {(column, likeness_key(value)) for column, value in pairs if not is_unknown_word(value)}
    has_unknown = any(is_unknown_word(value) for group in now - was for _, value in group)
    columns = [column for column, _ in known]
    is_plain = all(columns.count(column) > 1 for column, _ in pairs) and not has_unknown
    return "stricter" if is_plain else "different"


def _named(groups: Any, check: Given, columns: str) -> set[frozenset[tuple[str, str]]]:
    """Return some groups or segments, whatever the order of their columns."""
    names = plain_texts(check.get(columns, "group"))
    return {frozenset(zip(names, plain_texts(group), strict=True)) for group in groups or ()}


def of_waivers(
    before: Sequence[Given] | None, after: Sequence[Given] | None, old: Given, new: Given
) -> Effect | None:
    """It is stricter where each new waiver lies within an old one."""

    def lie_within(inner: Given, outer: Given) -> bool:
        return all(
            any(_lies_within(one, inner, other, outer) for other in outer.get("waivers", ()))
            for one in inner.get("waivers", ())
        )

    is_narrower, is_wider = lie_within(new, old), lie_within(old, new)
    if is_narrower == is_wider:
        return None if is_narrower else "different"
    return _stricter_if(is_narrower)


def _lies_within(inner: Given, inner_check: Given, outer: Given, outer_check: Given) -> bool:
    """Whether one waiver covers all that another does."""
    for key, columns in (("groups", "by"), ("segments", "per")):
        listed = _named(inner.get(key), inner_check, columns)
        if key in outer and not (listed and listed <= _named(outer[key], outer_check, columns)):
            return False
    if inner["expires"] > outer["expires"]:
        return False
    option = outer_check["limit"]
    # Beside a limit, only a waiver with a ceiling covers a worsening.
    guards_worsening = option in outer_check and "max_worsening" in outer_check
    if option not in outer and not guards_worsening:
        return True
    # A waiver for some groups does not hold the excused gaps of others to its ceiling, and it can
    # share the work with other waivers.
    is_scoped = [bool(waiver.keys() & {"groups", "segments"}) for waiver in (inner, outer)]
    if is_scoped == [True, False] and (guards_worsening or "on_inconclusive" in inner_check):
        return False
    if option not in inner or option not in outer:
        return option not in inner and option not in outer
    if option.startswith("min_"):
        return bool(inner[option] >= outer[option])
    return bool(inner[option] <= outer[option])
