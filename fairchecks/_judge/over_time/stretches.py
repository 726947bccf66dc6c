"""A window's newest 1, 2, 4, … partitions, judged apart so that older ones dilute no fault."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fairchecks._judge.groups import identity
from fairchecks._judge.measure import measure
from fairchecks._judge.outcomes import AbsentValueError
from fairchecks._judge.over_time.baseline import Comparison, UnusableBaselineError, against_baseline
from fairchecks._judge.over_time.partitions import of_partition
from fairchecks._judge.verdict import Judgement, judge
from fairchecks._records import GroupRate, Result
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally, Window


class Stretch(NamedTuple):
    """Some partitions, oldest first, and what their sum shows. It can only fail a check."""

    partitions: tuple[str, ...]
    rows: int
    judgement: Judgement
    baseline: Comparison | None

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


def judge_stretches(whole: Judgement, window: Window, report: Result | None) -> list[Stretch]:
    """Judge those that are shorter than the window, the shortest first."""
    rule = whole.rule
    partial = replace(
        _of_stretch(rule, whole), before=rule.before and _of_stretch(rule.before, whole)
    )
    names, found = held(window), []
    for tally in window._stretches:
        with suppress(AbsentValueError):
            if rule.subgroups and rule.min_group_size:  # those that the window searches, about
                least = rule.min_group_size * tally.rows // max(window.rows, 1)
                partial = replace(partial, min_group_size=max(least, 1))
            judgement, baseline = judge(measure(partial, tally)), None
            with suppress(UnusableBaselineError):
                if rule.max_worsening is not None and not judgement.is_unfit:
                    baseline = against_baseline(judgement, tally, report)
            found.append(Stretch(names[-len(tally._parts) :], tally.rows, judgement, baseline))
    return found


def _of_stretch(rule: Rule, whole: Judgement) -> Rule:
    """Compare the groups that the window compares. Nothing that a stretch lacks hides its gaps."""
    too_small: dict[object, str] = {
        (identity(rule, each.segment), identity(rule, each.group)): each.reason
        for each in whole.excluded
        if each.reason in ("min_group_size", "min_group_share")
    }
    return replace(
        of_partition(rule), too_small=too_small, expected_groups=(), max_excluded_share=None
    )


def held(window: Window) -> tuple[str, ...]:
    """Return a window's partitions, oldest first."""
    return tuple(name for name, tally in window._each if tally)
