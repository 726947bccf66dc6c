"""Each partition by itself: its own verdict, and the values in it that do not fit a check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from fairchecks._judge.measure import measure
from fairchecks._judge.table import table_of
from fairchecks._judge.verdict import judge
from fairchecks._records import Observed, Verdict
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally, Window
from fairchecks._util.text import quote
from fairchecks.errors import DataError


class PartitionVerdict(NamedTuple):
    """One partition of a window. A day that has none has no rows and no verdict."""

    partition: str
    rows: int | None = None
    observed: Observed = Observed()
    verdict: Verdict | None = None


def trend_of(rule: Rule, window: Window) -> list[PartitionVerdict]:
    """Judge each partition by itself."""
    return [_of_one(rule, name, tally) for name, tally in window._each]


def _of_one(rule: Rule, name: str, tally: Tally | None) -> PartitionVerdict:
    if tally is None:
        return PartitionVerdict(name)
    with naming(name):
        judgement = judge(measure(replace(rule, is_partial=True), tally))
        return PartitionVerdict(name, tally.rows, judgement.observed, judgement.verdict)


def refuse_unfit(rules: Iterable[Rule], tally: Tally) -> None:
    """Refuse what would spoil any sum with this tally. A value that it lacks, others may hold."""
    for rule in (each for own in rules for each in (own, own.before) if each):
        table_of(replace(rule, is_partial=True), tally)


@contextmanager
def naming(first: str, *later: str) -> Iterator[None]:
    """Name some partitions in an error about their values."""
    place = (
        f"partitions {quote(first)} to {quote(later[-1])}" if later else f"partition {quote(first)}"
    )
    try:
        yield
    except DataError as error:
        raise DataError(f"In the {place}: {error}") from None
