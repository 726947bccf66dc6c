"""How many rows, and how many nights, each check needs for a verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._judge.power import POWER, Outlook
from fairchecks._notes import Reason
from fairchecks._report.earlier import Baseline, earlier_results
from fairchecks._suite import Suite, concluded
from fairchecks._tally.tally import Tally
from fairchecks._util.text import inert, printable
from fairchecks.analysis._options import read_number
from fairchecks.analysis._subject import require_suite
from fairchecks.analysis._words import TextResult, columns

_SCHEMA: dict[str, Any] = {"check": pl.String, "verdict": pl.String}
_SCHEMA |= dict.fromkeys(("rows", "nights", "rows_if_equal", "nights_if_equal"), pl.Int64)
_SCHEMA |= {"reason": pl.String}


@dataclass(frozen=True, repr=False, eq=False)
class SampleSize(TextResult):
    """The rows that each check needs for a verdict by confidence bounds.

    Attributes:
        power: The chance with which so many rows give the verdict.
    """

    power: float
    _table: pl.DataFrame = field(repr=False)
    _answer = "to_polars()"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each `check`.

        If the table's figures are the true ones, the `verdict` takes so many `rows` in all, or so
        many `nights` like those of the table. `rows_if_equal` and `nights_if_equal` are what a pass
        takes with no true gap. A figure is null if no number would do, or there is none to give.
        `reason` says why a table is unfit to plan from.
        """
        return self._table.clone()

    def __str__(self) -> str:
        header = ["check", "verdict", "rows", "nights", "rows if equal", "nights if equal"]
        rows = [
            [printable(check), verdict or reason, *("-" if n is None else f"{n:,}" for n in sizes)]
            for check, verdict, *sizes, reason in self._table.rows()
        ]
        lead = f"What each verdict takes, for {self.power * 100:.10g}% power."
        return inert("\n".join([lead, *columns(header, rows, labels=2)]))


def sample_size(
    suite: Suite, table: object, power: float = POWER, *, baseline: Baseline | None = None
) -> SampleSize:
    """Work out how many rows like a table's each check needs, to be decided by its bounds.

    A check with no `confidence` is taken at 0.95. A night is one partition of a window or a tally,
    and otherwise the whole table. With `count`, the rows are people. With `cluster`, they must come
    from new clusters, so no nights are given.

    Args:
        suite: The suite.
        table: A table, a tally or a window.
        power: The chance with which the verdict should come.
        baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.

    Raises:
        DataError: If the table does not fit the suite.

    Examples:
        >>> fairchecks.analysis.sample_size(suite, table).to_polars()["verdict"].to_list()
        ['fail']
    """
    suite = require_suite(suite)
    power = read_number("power", power, "from 0.5 to 0.99", minimum=0.5, maximum=0.99)
    earlier = earlier_results(suite._rules, baseline)
    tally = table if isinstance(table, Tally) else suite._read(table)
    nights = sum(part.rows > 0 for part in tally._parts) or 1
    rules = (replace(r, confidence=r.confidence or DEFAULT_CONFIDENCE) for r in suite._rules)
    rows = [_row(concluded(rule, tally, earlier.get(rule.name)), power, nights) for rule in rules]
    return SampleSize(power, pl.DataFrame(rows, _SCHEMA, orient="row"))


def _row(conclusion: Conclusion, power: float, nights: int) -> list[object]:
    judgement, rule = conclusion.judgement, conclusion.judgement.rule
    if conclusion.reason not in (None, Reason.TOO_FEW_ROWS):
        return [rule.name, *[None] * 5, str(conclusion.reason)]
    if rule.has_overlap:
        return [rule.name, *[None] * 5, "overlapping_groups"]
    if (
        conclusion.verdict == "fail"
        and conclusion.stretches
        and not conclusion.stretches[-1].has_failed
    ):
        # The window's rates are not alike.
        return [rule.name, "fail", *[None] * 4, "failed_stretch"]
    outlook = Outlook(judgement, conclusion.baseline, power)
    sizes = [
        math.ceil(growth * unit) if growth and unit else None
        for growth in (outlook.growth, outlook.growth_if_even)
        for unit in (judgement.table_size, 0 if rule.cluster else nights)
    ]
    return [rule.name, outlook.verdict, *sizes, None]
