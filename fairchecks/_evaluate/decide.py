"""From a check's verdict to its whole result: the baseline, the window's trend and the waiver."""

from __future__ import annotations

from dataclasses import replace

from fairchecks._evaluate.baseline import against_baseline
from fairchecks._evaluate.coverage import with_coverage
from fairchecks._evaluate.trend import trend_of, with_newest
from fairchecks._evaluate.verdict import judge
from fairchecks._evaluate.waivers import with_waiver
from fairchecks._report import Result
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally, Window


def decide(rule: Rule, tally: Tally, earlier: Result | None) -> Result:
    """Give one check's result. The waiver comes last, so that it sees every reason to block."""
    # First, so that a value that does not fit is blamed on its partition.
    trend = trend_of(rule, tally) if isinstance(tally, Window) else ()
    result = with_coverage(rule, tally, judge(rule, tally))
    if rule.max_worsening is not None:
        result = against_baseline(rule, tally, result, earlier)
    is_broken = False
    if isinstance(tally, Window):
        result = replace(result, tables={**result.tables, "trend": trend})
        result, is_broken = with_newest(rule, tally, result)
    return with_waiver(rule, tally, result, is_broken) if rule.waivers else result
