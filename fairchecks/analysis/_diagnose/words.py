"""The sentences of a diagnosis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from fairchecks._report.messages import words
from fairchecks._util.text import quote, quote_all, series
from fairchecks.analysis._diagnose.changes import Change
from fairchecks.analysis._diagnose.gaps import Gap, Share
from fairchecks.analysis._diagnose.levels import Levels, known_difference, missing_difference

NO_CAUSE = (
    "These are associations. That a column goes with a gap does not make it the cause, and does "
    "not justify the gap: the column may itself be unfair. Shares overlap, and do not add up."
)
NO_GAP = "No check has a gap beyond its limit, so there is nothing to account for."
_MOST_NAMED, _LEAST_SHARE, _CHANCE = 3, 0.1, 0.01


def of_gap(gap: Gap, shares: Mapping[str, tuple[Share, Levels]]) -> Iterator[str]:
    """Name the gap, the columns that account for most of it, and the proxies."""
    one, other = (words.group_name(each) if each else "the rest" for each in gap.sides)
    if not shares:
        yield f"No column is left to look at for the gap between {one} and {other}."
        return
    place = f"In {words.segment_name(gap.segment)}, the" if gap.segment else "The"
    figures = [words.shown(gap.metric, each) for each in next(iter(shares.values()))[0].figures]
    subject = words.subject(gap.metric.display_name, gap.positive)
    yield f"{place} {subject} is {figures[0]} for {one} against {figures[1]} for {other}."
    named, proxies = 0, []
    for column, (share, levels) in shares.items():
        missing, known = missing_difference(share.people), known_difference(share.people, levels)
        value, (own, others), p_value = min(missing, known, key=lambda each: each.p_value)
        facts = f"{value} for {words.percent(own)} of {one} and {words.percent(others)} of {other}"
        if share.explained is None and missing.p_value < min(_CHANCE, known.p_value):
            named += 1
            yield f"{quote(column)} is {facts}. That is too uneven for a share: check its source."
        elif share.explained is None:
            proxies.append(column)
        elif share.explained >= _LEAST_SHARE and p_value < _CHANCE and named < _MOST_NAMED:
            named += 1
            size = "all" if share.explained >= 0.995 else f"{share.explained:.0%}"
            yield f"{quote(column)} accounts for {size} of the gap: it is {facts}."
    if not named:
        yield "No column accounts for a tenth of the gap beyond chance."
    if proxies:
        yield (
            f"The groups have too little in common in {quote_all(proxies)} to compare like with "
            "like. Such a column is a proxy for the group, and gets no share."
        )


def of_changes(changes: Sequence[Change]) -> Iterator[str]:
    """Name the largest changes."""
    if not changes:
        yield "No column changed beyond chance for these groups since the previous table."
    for change in changes[: 2 * _MOST_NAMED]:
        now, before = map(words.percent, change.difference.shares)
        yield (
            f"For {words.group_name(change.group)}, {quote(change.column)} is now "
            f"{change.difference.value} for {now}, where it was for {before} in the previous table."
        )


def of_left_out(columns: Mapping[str, str]) -> list[str]:
    """List the columns that were left out, by reason."""
    parts = [
        f"{quote_all([c for c in columns if columns[c] == why], most=6)} ({why})"
        for why in dict.fromkeys(columns.values())
    ]
    return [f"Not looked at: {series(parts, most=len(parts))}."] if parts else []
