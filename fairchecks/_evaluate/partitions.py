"""Values that do not fit a check, found in the partition that holds them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from fairchecks._evaluate.outcomes import AbsentValueError
from fairchecks._evaluate.table import read_table
from fairchecks._spec.rule import Rule
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally
from fairchecks._text import quote
from fairchecks.errors import DataError


def of_partition(rule: Rule) -> Rule:
    """Give the rule for one partition, where a listed value that is absent is no misspelling."""
    partial = {role: replace(outcome, is_partial=True) for role, outcome in rule.outcomes.items()}
    return replace(rule, **partial)  # type: ignore[arg-type]


def refuse_unfit(rules: Iterable[Rule], tally: Tally) -> None:
    """Refuse what would spoil any sum with this tally. A value that it lacks, others may hold."""
    for rule in (each for own in rules for each in (own, own.before) if each):
        with suppress(AbsentValueError):
            read_table(of_partition(rule), tally._cells(need(rule), rule.name))


@contextmanager
def naming(partition: str) -> Iterator[None]:
    """Name a partition in an error about its values."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In the partition {quote(partition)}: {error}") from None
