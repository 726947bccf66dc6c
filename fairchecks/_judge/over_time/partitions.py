"""Each partition by itself: its own verdict, and the values in it that do not fit a check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from fairchecks._judge.measure import measure
from fairchecks._judge.outcomes import AbsentValueError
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
    with naming(name), suppress(AbsentValueError):
        judgement = judge(measure(of_partition(rule), tally))
        return PartitionVerdict(name, tally.rows, judgement.observed, judgement.verdict)
    return PartitionVerdict(name, tally.rows, verdict="inconclusive")


def of_partition(rule: Rule) -> Rule:
    """Return the rule for one partition, where a listed value that is absent is no misspelling."""
    partial = {role: replace(outcome, is_partial=True) for role, outcome in rule.outcomes.items()}
    return replace(rule, **partial)  # type: ignore[arg-type]


def refuse_unfit(rules: Iterable[Rule], tally: Tally) -> None:
    """Refuse what would spoil any sum with this tally. A value that it lacks, others may hold."""
    for rule in (each for own in rules for each in (own, own.before) if each):
        with suppress(AbsentValueError):
            table_of(of_partition(rule), tally)


@contextmanager
def naming(partition: str) -> Iterator[None]:
    """Name a partition in an error about its values."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In the partition {quote(partition)}: {error}") from None
