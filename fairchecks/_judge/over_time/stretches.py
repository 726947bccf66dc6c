"""A window's newest 1, 2, 4, … days or partitions, judged apart so that older ones hide nothing."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fairchecks._judge.groups import identity
from fairchecks._judge.measure import measure
from fairchecks._judge.over_time.baseline import Comparison, UnusableBaselineError, against_baseline
from fairchecks._judge.over_time.partitions import naming
from fairchecks._judge.over_time.stretch_faults import (
    Fault,
    StretchFaults,
    fault_of_model,
    fault_of_window,
)
from fairchecks._judge.verdict import Judgement, judge
from fairchecks._records import Exclusion, GroupRate, Result
from fairchecks._spec.rule import Rule
from fairchecks._stats.tests import BEYOND_DOUBT
from fairchecks._tally.tally import Recent, Tally, Window


class Stretch(NamedTuple):
    """Some partitions, oldest first, and what their sum shows. It can only stop a check."""

    partitions: tuple[str, ...]
    rows: int
    judgement: Judgement
    baseline: Comparison | None
    fault: Fault | None

    @property
    def is_worse(self) -> bool:
        """Whether a gap grew too much since the baseline."""
        return self.baseline is not None and self.baseline.verdict == "fail"

    @property
    def has_failed(self) -> bool:
        """Whether it fails the check."""
        return self.is_worse or self.judgement.verdict == "fail"

    @property
    def groups(self) -> tuple[GroupRate, ...]:
        """Each group's row, with its verdict on the tolerance or the baseline."""
        return self.baseline.marked(self.judgement) if self.baseline else self.judgement.groups


def in_stretches(rule: Rule, tally: Tally) -> Rule:
    """Return the rule that shares its chance of a false failure among a window's stretches."""
    if not (rule.horizon and isinstance(tally, Window)):
        return rule
    return replace(rule, stretches=len(tally._stretches) + 1)


def judge_stretches(
    whole: Judgement, baseline: Comparison | None, window: Window, report: Result | None
) -> list[Stretch]:
    """Judge each stretch, the shortest first, and end with the whole window."""
    found = []
    if window._stretches and not whole.worst.is_broken:  # or the whole window says more
        rule = of_stretch(whole.rule, whole.excluded)
        faults = StretchFaults(rule, window)
        for recent in window._stretches:
            with naming(*recent.partitions):
                judgement = judge(measure(for_gaps(rule, recent, window), recent.tally))
                fault = faults.find(recent) or fault_of_model(judgement)
            change = _against_baseline(judgement, recent.tally, report)
            found.append(Stretch(recent.partitions, recent.tally.rows, judgement, change, fault))
    names = tuple(name for name, tally in window._each if tally)
    return [*found, Stretch(names, window.rows, whole, baseline, fault_of_window(whole, window))]


def _against_baseline(
    judgement: Judgement, tally: Tally, report: Result | None
) -> Comparison | None:
    if judgement.rule.max_worsening is not None and not judgement.worst.is_broken:
        with suppress(UnusableBaselineError):
            return against_baseline(judgement, tally, report)
    return None


def of_stretch(rule: Rule, excluded: tuple[Exclusion, ...]) -> Rule:
    """Return the rule that compares the window's groups, and fails only beyond doubt."""
    too_small: dict[object, str] = {
        (identity(rule, each.segment), identity(rule, each.group)): each.reason
        for each in excluded
        if each.reason in ("min_group_size", "min_group_share")
    }
    return replace(
        rule,
        is_partial=True,
        is_stretch=True,
        too_small=too_small,
        confidence=rule.confidence if rule.horizon else 1 - BEYOND_DOUBT,
        before=rule.before and of_stretch(rule.before, excluded),
    )


def for_gaps(rule: Rule, recent: Recent, window: Window) -> Rule:
    """Return a stretch's rule, such that nothing which the stretch lacks hides its gaps."""
    least = rule.min_group_size
    if rule.subgroups and least:  # about those that the window searches
        least = max(least * recent.tally.rows // max(window.rows, 1), 1)
    return replace(
        rule,
        expected_groups=(),
        max_excluded_share=None,
        min_group_size=least,
        before=rule.before and for_gaps(rule.before, recent, window),
    )
