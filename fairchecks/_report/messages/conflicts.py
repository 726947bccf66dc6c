"""The sentences about criteria that cannot hold at once."""

from __future__ import annotations

from fairchecks._judge.conflicts import Tension
from fairchecks._metrics.registry import METRICS
from fairchecks._records import Conflict
from fairchecks._report.messages.words import group_name, percent, segment_name
from fairchecks._util.text import quote

_BY_ROOM = {
    None: [],
    False: ["Another model may still come within the limits."],
    True: ["The limits leave room for that, so base rates alone do not force this failure."],
}


def describe_conflict(tension: Tension) -> Conflict:
    """Say what cannot hold at once, with the base rates, the reason and a worked figure."""
    theorem, high, low = tension.theorem, tension.rates.high, tension.rates.low
    names = [group_name(row.group.values()) for row in (high, low)]
    where = "here" if high.segment is None else f"in {segment_name(high.segment)}"
    where += "" if high.positive is None else f" for the class {quote(high.positive)}"
    sentences = [
        f"{theorem.subject} cannot {'all' if ',' in theorem.subject else 'both'} hold exactly "
        f"{where}, because base rates differ: the outcome is positive for {percent(high.value)} of "
        f"{names[0]} and {percent(low.value)} of {names[1]}.",
        theorem.why,
    ]
    for metric, (one, other) in list(tension.implied.items())[:1]:
        sentences.append(
            f"If both groups had the overall error rates, the {METRICS[metric].display_name} "
            f"would be {percent(one)} and {percent(other)}."
        )
    message = " ".join(sentences + _BY_ROOM[tension.has_room])
    return Conflict(tuple(high.group), tension.checks, (high, low), message)
