"""What a suite says about one decision, and the tally that the calculations read.

A tally's bins are fixed, so that tallies add up. The finer cells stand beside them, under one more
key: the gate takes the fewest keys that serve it, and so its verdicts stay as they were.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairchecks._engines.dispatch import Deferred, make_tally, preview
from fairchecks._engines.lakehouse import faults_of, open_lakehouse
from fairchecks._engines.sources import is_one_shot, is_remote, open_table
from fairchecks._judge.days import Counts, refuse_idle_window
from fairchecks._judge.gate import judge
from fairchecks._judge.table import read_table
from fairchecks._judge.verdict import Outcome
from fairchecks._metrics.registry import METRICS
from fairchecks._notes import Reason
from fairchecks._people import Table
from fairchecks._records import Verdict
from fairchecks._report.notes import sentence
from fairchecks._report.words import days_of
from fairchecks._spec.check import Check
from fairchecks._spec.kinds import number
from fairchecks._spec.options import OF_DAYS, OUTCOME_VALUES
from fairchecks._spec.resolve import resolve
from fairchecks._spec.rule import OutcomeColumn, Rule, period_of, plan_for, refuse_objections
from fairchecks._suite import Suite, _days_in
from fairchecks._tally.cells import Cells, add_cells
from fairchecks._tally.days import AsOf, Day, Period, Span, read_as_of
from fairchecks._tally.group_by import MISSING_CODE, Cut, GroupBy, Key
from fairchecks._tally.history import History
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import EmptyWindow, Tally
from fairchecks._util.arrays import Floats
from fairchecks._util.text import did_you_mean, quote, quote_all, series
from fairchecks.errors import DataError, SpecError

Names = str | Iterable[str] | None

LIMITS_ALONE = "These figures use the limits alone, without waivers or a baseline."


@dataclass(frozen=True)
class DecisionChecks:
    """The checks of a suite, sorted by how they relate to one yes or no decision.

    Attributes:
        rules: All the checks that were asked about.
        moving: Those that read a metric of this decision off a confusion matrix.
        lead: The first of them. Accuracy counts and weighs people as it does.
        label: The true outcome, if the suite names one.
        score: The column of scores, if the suite names one.
        label_delay_days: How late the labels come.
    """

    rules: tuple[Rule, ...]
    moving: tuple[Rule, ...]
    lead: Rule
    label: OutcomeColumn | None
    score: str | None
    label_delay_days: int | None

    @property
    def cutoff(self) -> float | None:
        """The suite's own cutoff, if it decides by one."""
        return self.lead.decision.cutoff if self.lead.decision else None

    @property
    def fixed(self) -> list[Rule]:
        """The checks that do not read this decision, and so stay as they are when it changes."""
        return [rule for rule in self.rules if rule.decision != self.lead.decision]

    @property
    def unmovable(self) -> list[Rule]:
        """The checks that read this decision, and cannot be judged for another from counts."""
        return [rule for rule in self.rules if rule not in (*self.moving, *self.fixed)]

    @property
    def labelled_days(self) -> dict[str, Any]:
        """The options that choose the days on which accuracy is measured."""
        if rule := next((rule for rule in self.moving if rule.label), None):
            return days_options(rule)
        return days_options(self.lead) | {"label_delay_days": self.label_delay_days}

    def notes_on_days(self, counts: Counts, rest: str = "") -> list[str]:
        """Say which days have the labels, where a check is judged on others."""
        if all(days_options(rule) == self.labelled_days for rule in self.moving):
            return []
        span = counts.days_of(self.overall(self.lead))
        days = name_days(span) if span else "of all days"
        rest = rest or "Each check is judged on its own days."
        return [f"Accuracy is measured on the rows {days}. {rest}"]

    @property
    def notes(self) -> list[str]:
        """Say what the gate heeds, and the calculations do not."""
        if any(rule.waivers or rule.max_worsening is not None for rule in self.rules):
            return [LIMITS_ALONE]
        return []

    def require(
        self, purpose: str, *, label: bool = False, score: bool = False, constraints: bool = False
    ) -> None:
        """Refuse a suite that lacks a column which a calculation needs."""
        if label and self.label is None:
            raise SpecError(f"{purpose} needs the true outcome. Set label to its column.")
        if score and not _selects_high_scores(self.lead):
            raise SpecError(
                f"{purpose} tries cutoffs that a score must reach, and this suite decides by "
                f"{quote(str(self.lead.decision))}. Give cutoff as a plain number, on a negated "
                "score if the low ones are positive."
            )
        if score and self.score is None:
            raise SpecError(f"{purpose} needs the model's number. Set score to its column.")
        if constraints and not self.constraints:
            reasons = series([f"{quote(name)}, as {why}" for name, why in self.left_out.items()])
            raise SpecError(
                f"{purpose} needs a check to meet, and left out {reasons}. Name one in checks."
            )

    def apart(self, rule: Rule) -> str | None:
        """Say why a check cannot be counted together with the lead, if it cannot."""
        if not rule.limit.is_set:
            return "it has no limit, only max_worsening"
        if rule.has_overlap:
            return "its groups overlap"
        if rule.classes:
            return "it has several classes"
        if rule.limit.is_level and rule.metric.share:
            return "it is a check of performance, and not of a gap"
        if rule.metric.share is None:
            return f"the {rule.metric.display_name} is not a rate of the confusion matrix"
        if rule.decision is None:
            return "no decision changes it"
        if rule.decision != self.lead.decision:
            return f"it judges another decision, {quote(str(rule.decision))}"
        if rule.label and str(rule.label) != str(self.label):
            return f"it has another label, {quote(str(rule.label))}"
        if (rule.count, rule.weight) != (self.lead.count, self.lead.weight):
            return "it counts or weighs people in another way"
        if rule.where != self.lead.where:
            return "it has another where"
        if rule.time != self.labelled_days["time"]:
            return "it has another time column"
        earlier = itertools.takewhile(lambda other: other is not rule, (self.lead, *self.moving))
        if any(_recode_differently(rule, other) for other in earlier):
            return "it has another recode for the same column"
        return None

    def why_no_constraint(self, rule: Rule) -> str | None:
        """Say why a check is no constraint for the optimiser, or return None if it is one."""
        if rule.severity != "critical":
            return f"its severity is {rule.severity}, so it does not block"
        if rule.compare == "overall":
            return self.apart(rule) or "it has compare: overall"
        return self.apart(rule) or ("it controls for strata" if rule.within else None)

    @property
    def together(self) -> list[Rule]:
        """The checks that can be counted together with the lead."""
        return [rule for rule in self.rules if self.apart(rule) is None]

    @property
    def constraints(self) -> list[Rule]:
        """The checks whose limits the optimiser must meet."""
        return [rule for rule in self.rules if self.why_no_constraint(rule) is None]

    @property
    def left_out(self) -> dict[str, str]:
        """The names of the other checks, each with the reason."""
        return {rule.name: why for rule in self.rules if (why := self.why_no_constraint(rule))}

    def alone(self, rule: Rule) -> DecisionChecks:
        """Keep only one of the checks, as if it blocked by its observed gap."""
        rule = replace(rule, severity="critical", confidence=None, horizon=None)
        return replace(self, rules=(rule,), moving=(rule,), lead=rule)

    def overall(self, rule: Rule, *, decided: bool = False) -> Rule:
        """Return a rule that reads a check's groups with the label, whether or not it needs it."""
        whole = replace(rule, within=(), per=(), label=self.label, missing_values="exclude")
        whole = replace(whole, **self.labelled_days)
        return whole if decided else undecided(whole)

    def joint(
        self, rules: Sequence[Rule], *, decided: bool = False, cluster: str | None = None
    ) -> Rule:
        """Return a rule whose cells cross the groups, strata and segments of several checks."""
        columns = (
            column for rule in (self.lead, *rules) for column in (*rule.by, *rule.per, *rule.within)
        )
        recode = {
            column: recoding
            for rule in (*rules, self.lead)
            for column, recoding in rule.recode.items()
        }
        whole = self.overall(self.lead, decided=decided)
        if (by := tuple(dict.fromkeys(columns))) != whole.by:  # the lead's groups are none of these
            whole = replace(whole, reference=None, expected_groups=(), missing_group="group")
        return replace(whole, by=by, recode=recode, cluster=cluster)

    def joints(self, rules: Sequence[Rule], *, decided: bool = False) -> list[Rule]:
        """Return such a rule for each column of clusters, as judging the checks needs."""
        clusters = dict.fromkeys(rule.cluster for rule in rules if rule.cluster)
        joints = [self.joint(rules, decided=decided, cluster=cluster) for cluster in clusters]
        return joints or [self.joint(rules, decided=decided)]

    def scored(self, rule: Rule) -> Rule:
        """Return a rule that also reads a histogram of the score, as a check of AUC does."""
        return replace(rule, metrics=(METRICS["auc"],), numbers={"score": str(self.score)})

    def by_score(self, rule: Rule) -> Rule:
        """Return a rule that reads that histogram in place of the present decisions."""
        return self.scored(undecided(rule))


def name_days(span: Span) -> str:
    """Name some days inside a sentence."""
    return days_of(*(str(day) if day else None for day in span))


def days_options(rule: Rule) -> dict[str, Any]:
    """Return the options by which a rule chooses its days."""
    return {option: getattr(rule, option) for option in OF_DAYS}


def _selects_high_scores(rule: Rule) -> bool:
    return rule.decision is None or rule.decision.side == "at_least"


def _recode_differently(rule: Rule, other: Rule) -> bool:
    shared = rule.need.split_by & other.need.split_by
    return any(rule.recoding(column) != other.recoding(column) for column in shared)


def undecided(rule: Rule) -> Rule:
    """Return a rule that reads the same people, but not their present decisions."""
    return replace(rule, decision=None)


def require_suite(suite: object) -> Suite:
    """Refuse a first argument that is no suite."""
    if not isinstance(suite, Suite):
        raise SpecError(
            f"The first argument must be a Suite, not a {type(suite).__name__}. "
            "Pass the suite, and then the table."
        )
    refuse_objections(suite._rules)
    return suite


def read_decision_checks(suite: Suite, names: Names = None) -> DecisionChecks:
    """Find the decision that most checks judge. A check that is asked for by name blocks."""
    suite = require_suite(suite)
    chosen = suite._rules if names is None else _named(suite, names)
    rules = tuple(replace(rule, present_model=None) for rule in chosen)
    binary = [
        rule for rule in rules if rule.decision and rule.metric.share and not rule.limit.is_level
    ]
    binary = [rule for rule in binary if rule.limit.is_set and not (rule.classes or rule.subgroups)]
    binary.sort(key=lambda rule: rule.severity != "critical")
    if not binary:
        raise SpecError(
            "The suite has no check that compares a rate of yes or no decisions between separate "
            "groups. Add one, such as demographic_parity or equalized_odds."
        )
    votes = Counter(rule.decision for rule in binary if rule.severity == binary[0].severity)
    moving = [rule for rule in binary if rule.decision == votes.most_common(1)[0][0]]
    options = [rule.check.to_dict() for rule in moving]
    labels: list[OutcomeColumn | None] = [rule.label for rule in moving if rule.label]
    labels += [_label(given) for given in options if "label" in given and not labels]
    score = next((given["score"] for given in options if "score" in given), None)
    score = score if _selects_high_scores(moving[0]) else None
    delay = max((rule.label_delay_days or 0 for rule in suite._rules), default=0) or None
    return DecisionChecks(rules, tuple(moving), moving[0], next(iter(labels), None), score, delay)


def _label(options: dict[str, Any]) -> OutcomeColumn | None:
    """Read the label that a check names and does not use."""
    kept = {
        name: options[name]
        for name in ("by", "label", "label_cutoff", "prediction", *OUTCOME_VALUES)
        if name in options
    }
    return resolve(Check("parity", metric="prevalence", max_difference=0), kept).label


def _named(suite: Suite, names: str | Iterable[str]) -> tuple[Rule, ...]:
    wanted = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in wanted:
        if name not in suite.names:
            hint = did_you_mean(str(name), suite.names) or f" It has {quote_all(suite.names)}."
            raise SpecError(f"The suite has no check named {quote(name)} (set in checks).{hint}")
    return tuple(replace(rule, severity="critical") for rule in suite._rules if rule.name in wanted)


# Scores crowd where more than this share of pairs of rows have different scores in one bin. For
# probabilities that spread over 0 to 1, it is about 0.001.
_CROWDED, _BY_CHANCE = 0.003, 25
# Up to so many rows, the engine groups by the scores themselves, which are then put in these bins.
_FEW_ROWS, _BINS = 200_000, 4000
# Beyond that, it compares each score with cuts, of which one key takes only so many.
_CUT_KEYS, _CUTS_IN_A_KEY = 8, MISSING_CODE - 1
_MOST_PASSES = 4


def _finer_cells(tally: Tally, rule: Rule) -> Cells | None:
    """Return the finer histogram that serves a rule, if a tally has one."""
    group_by = rule.need.group_by
    wanted = replace(group_by, keys=(*group_by.keys, _mark(rule.numbers["score"])))
    need = rule.need._replace(group_by=wanted)
    return tally._cells(need) if tally._serves(need) else None


def _refined(decision_checks: DecisionChecks, tally: Tally, plan: Plan, table: object) -> Tally:
    """Add finer histograms to the tally that a plan gave, if they are needed and can be had."""
    if decision_checks.score is None:
        return tally
    histograms = _HistogramRefiner(decision_checks, decision_checks.score)
    coarse = {
        group_by: cells for group_by, cells in tally._tables.items() if histograms.is_one(group_by)
    }
    finer: dict[GroupBy, pl.DataFrame] = {}
    for _ in range(1 if tally.rows <= _FEW_ROWS else _MOST_PASSES):
        crowded = [item for item in (finer or coarse).items() if histograms.is_crowded(*item)]
        if not crowded:
            break
        keys = (
            [Key(decision_checks.score)]
            if tally.rows <= _FEW_ROWS
            else histograms.cuts(*crowded[0])
        )
        wider = {
            group_by: replace(group_by, keys=tuple(dict.fromkeys((*group_by.keys, *keys))))
            for group_by in coarse
        }
        used = {key.column for group_by in coarse for key in group_by.keys}
        used |= {
            column
            for group_by in coarse
            for aggregate in group_by.aggregates
            for column in (aggregate.column, aggregate.minus)
        }
        columns = {column: role for column, role in plan.columns.items() if column in used}
        finer_plan = Plan(tuple(wider.values()), columns, named=plan.named, period=plan.period)
        try:
            again = make_tally(finer_plan, table)
        except DataError:  # too many cells. A note says that scores crowd
            break
        if again.rows != tally.rows:  # the table changed meanwhile
            break
        finer = histograms.binned(
            {group_by: again._tables[wide] for group_by, wide in wider.items()}
        )
    return replace(tally, _tables={**tally._tables, **finer}) if finer else tally


def _mark(score: str) -> Key:
    """Return the key of the finer bins. No check asks for 0 equal bins, so no plan has it."""
    return Key(score, "bins")


class _HistogramRefiner:
    """Finds the histograms of a score whose bins are too coarse, and makes finer bins."""

    def __init__(self, decision_checks: DecisionChecks, score: str) -> None:
        self._rank, self._mark = Key(score, "rank"), _mark(score)
        self._kinds = {
            column for rule in decision_checks.moving for column in (*rule.by, *rule.per)
        }
        self._kinds |= {decision_checks.label.column} if decision_checks.label else set()

    def is_one(self, group_by: GroupBy) -> bool:
        """Whether a group-by is a histogram of the score, whose other keys need no first pass."""
        return self._rank in group_by.keys and all(
            key.derivation != "window" for key in group_by.keys
        )

    def _bins(self, group_by: GroupBy, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the rows and the extremes in each bin, for each group and label."""
        least, most = group_by.extreme_names(self._rank)
        kinds = [group_by.key_name(key) for key in group_by.keys if key.column in self._kinds]
        bins = [group_by.key_name(key) for key in group_by.keys if key in (self._rank, self._mark)]
        return cells.select(
            "rows",
            kind=pl.struct(kinds) if kinds else pl.lit(0),
            bin=pl.struct(bins),
            least=least,
            most=most,
        )

    def is_crowded(self, group_by: GroupBy, cells: pl.DataFrame) -> bool:
        """Whether the scores of everyone crowd, or those of any one group and label."""
        bins, rows = self._bins(group_by, cells), pl.col("rows")
        everyone = bins.lazy().with_columns(kind=0)
        for kinds in (everyone, bins.lazy()):
            pairs = rows.sum() * (rows.sum() - 1) / 2
            together = (rows * (rows - 1) / 2 * pl.col("is_mixed")).sum()
            is_crowded = together > _CROWDED * pairs + (pairs / 10).clip(0, _BY_CHANCE)
            crowding = (
                kinds.group_by("kind", "bin")
                .agg(rows.sum(), is_mixed=pl.min("least") < pl.max("most"))
                .group_by("kind")
                .agg(is_crowded=is_crowded)
            )
            if crowding.collect()["is_crowded"].any():
                return True
        return False

    def _quantiles(self, group_by: GroupBy, cells: pl.DataFrame, count: int) -> Floats:
        """Estimate quantiles of the score, in which each group and label weighs the same."""
        bins = self._bins(group_by, cells)
        bins = bins.select("least", "most", share=pl.col("rows") / pl.sum("rows").over("kind"))
        least, most, share = (column.to_numpy() for column in bins.sort(bins.columns))
        # The rows of cells that overlap are taken to lie evenly between their extremes.
        reach = np.maximum.accumulate(most)
        starts = np.flatnonzero(least > np.append(-np.inf, reach[:-1]))
        ends = np.column_stack([least[starts], np.maximum.reduceat(most, starts)])
        running = np.append(0, np.add.reduceat(share, starts).cumsum())
        places = (np.arange(count) + 0.5) / count * running[-1]
        return np.unique(np.interp(places, running.repeat(2)[1:-1], ends.ravel()))

    def cuts(self, group_by: GroupBy, cells: pl.DataFrame) -> list[Key]:
        """Return keys that cut the scores at their quantiles."""
        quantiles = self._quantiles(group_by, cells, _CUT_KEYS * _CUTS_IN_A_KEY).tolist()
        cuts = [str(Cut.at(quantile)) for quantile in quantiles]
        parts = (
            cuts[start : start + _CUTS_IN_A_KEY] for start in range(0, len(cuts), _CUTS_IN_A_KEY)
        )
        return [Key(self._rank.column, "bands", values=tuple(part)) for part in parts]

    def binned(self, tables: dict[GroupBy, pl.DataFrame]) -> dict[GroupBy, pl.DataFrame]:
        """Put one key of finer bins in place of the keys that were added to some group-bys."""
        quantiles, binned_tables = self._quantiles(*next(iter(tables.items())), _BINS), {}
        for group_by, cells in tables.items():
            least, most = (cells[name].to_numpy() for name in group_by.extreme_names(self._rank))
            order = np.argsort(least, kind="stable")
            # Cells that overlap stay in one bin, so that no bin overlaps another.
            is_first = least[order] > np.append(-np.inf, np.maximum.accumulate(most[order])[:-1])
            starts = least[order][is_first]
            bins = quantiles.searchsorted(starts[starts.searchsorted(least, "right") - 1], "right")
            marked = replace(group_by, keys=(*group_by.keys, self._mark))
            named = pl.Series(marked.key_name(self._mark), bins).cast(pl.String)
            binned_tables[marked] = add_cells(marked, [cells.with_columns(named)])
        return binned_tables


class UncountedError(DataError):
    """A tally lacks the cells that a calculation needs."""


class NoDaysError(DataError):
    """A calculation's window has no day with rows."""


class Judged(NamedTuple):
    """What the gate says of one check, by its limit alone."""

    gap: float | None
    verdict: Verdict
    reason: Reason | None
    blocking: bool

    @classmethod
    def of(cls, outcome: Outcome) -> Judged:
        """Keep little of an outcome, since a sweep has thousands."""
        return cls(outcome.gap, outcome.verdict, outcome.reason, outcome.blocking)


def read_day(as_of: Day | None, suite: Suite, table: object) -> AsOf:
    """Read `as_of`, and refuse one that would have no effect."""
    day = read_as_of(as_of)
    has_days = isinstance(table, History) or any(rule.has_days for rule in suite._rules)
    if day.is_given and not has_days:
        raise SpecError(
            "as_of chooses days, and these rows have none. Set time to the column of days or "
            "times, or leave as_of out."
        )
    return day


def read(
    table: object,
    as_of: AsOf,
    needed: Sequence[Rule] = (),
    optional: Sequence[Rule] = (),
    *,
    gate: Sequence[Rule] = (),
    decision_checks: DecisionChecks | None = None,
) -> Counts:
    """Get the counts of a table, a tally or a history on some day. See `count`."""
    if isinstance(table, History | Tally):
        return Counts(table._contents() if isinstance(table, History) else table, as_of)
    rules = [*gate, *(decision_checks.rules if decision_checks else ()), *needed, *optional]
    for rule in rules:
        refuse_idle_window(rule)  # before the scan, which may be long
    period = None if is_one_shot(table) else period_of(rules, as_of)
    tally = count(
        table, needed, optional, gate=gate, decision_checks=decision_checks, period=period
    )
    return Counts(tally, as_of, period and partial(_days_in, table))


def count(
    table: object,
    needed: Sequence[Rule] = (),
    optional: Sequence[Rule] = (),
    *,
    gate: Sequence[Rule] = (),
    decision_checks: DecisionChecks | None = None,
    period: Period | None = None,
) -> Tally:
    """Count what some rules read, by one plan that the table's columns settle.

    Args:
        table: The table.
        needed: The rules that the calculation cannot do without.
        optional: Further rules, which are counted if the table has their columns. Where none is
            `needed` they are for charts, and an engine may drop what it cannot count.
        gate: Checks to count in the very group-bys that a suite of them would use.
        decision_checks: The checks of the decision. If its scores crowd, they are read again in
            finer bins.
        period: The days that must be read, if the others may be skipped.
    """
    is_stream = is_one_shot(table)
    if is_stream and not isinstance(table, Deferred):
        table = open_table(table)  # a stream can be opened only once
    required, wanted = plan_for([*gate, *needed]), plan_for([*gate, *needed, *optional])
    if wanted.columns.keys() != required.columns.keys():
        columns = {*required.columns, *_columns_of(table, wanted)}
        optional = [rule for rule in optional if rule.need.columns.keys() <= columns]
    base, further = plan_for(gate), plan_for([*needed, *optional])
    added = [
        group_by
        for group_by in further.group_bys
        if not any(other.covers(group_by) for other in base.group_bys)
    ]
    asked = decision_checks.rules if decision_checks else ()
    plan = replace(
        base,
        group_bys=(*base.group_bys, *added),
        columns=further.columns | base.columns,
        named=base.named.union(further.named, *(rule.named_values for rule in asked)),
        spare=frozenset(() if needed else added),
        period=period,
    )
    tally = make_tally(plan, table)
    if is_stream or decision_checks is None:
        return tally
    return _refined(decision_checks, tally, plan, table)


def _columns_of(table: Any, plan: Plan) -> Sequence[str]:
    """Name a table's columns, as a plan spells them. A pipe shows none until it is read."""
    if isinstance(table, Deferred):
        return () if is_one_shot(table) else preview(table, plan, 0).columns
    if is_remote(table):
        from fairchecks._engines.narwhals import with_columns

        return [*map(str, with_columns(table, plan.columns).columns)]
    with faults_of(table):
        return open_lakehouse(table).names


def is_counted(rule: Rule, counts: Counts) -> bool:
    """Whether all of a rule's days have the cells that it needs."""
    counted = counts.counted if isinstance(counts.counted, Tally) else counts._window(rule)[1]
    return not isinstance(counted, Tally) or counted._serves(rule.need)


def has_days(rule: Rule, counts: Counts) -> bool:
    """Whether a rule was counted, and its window has a day with rows."""
    return is_counted(rule, counts) and not isinstance(counts.of(rule), EmptyWindow)


def _refuse_uncounted(rule: Rule, counts: Counts) -> None:
    if not is_counted(rule, counts):
        columns = quote_all(dict.fromkeys(key.column for key in rule.need.group_by.keys))
        histogram = ", with a histogram of the score" if rule.numbers else ""
        raise UncountedError(
            f"This needs counts by {columns} together{histogram}, which the tally lacks. Check "
            "that the table has those columns. For a saved tally or a history, use "
            "fairchecks.analysis.tally."
        )


def tally_for(rule: Rule, counts: Counts) -> Tally:
    """Return the counts of a rule's days, which are those that the gate would judge."""
    _refuse_uncounted(rule, counts)
    if isinstance(tally := counts.of(rule), EmptyWindow):
        raise NoDaysError(sentence(tally._why.note))
    return tally


def table_for(rule: Rule, counts: Counts) -> Table:
    """Return a rule's cells with their meanings."""
    return read_table(rule, tally_for(rule, counts)._cells(rule.need))


def limit_alone(rule: Rule) -> Rule:
    """Return a check without its waivers and its baseline."""
    return replace(rule, waivers=(), max_worsening=None)


def judge_as_it_is(rule: Rule, counts: Counts) -> Judged:
    """Judge a rule on the table's own decisions."""
    _refuse_uncounted(rule, counts)
    return Judged.of(judge(limit_alone(rule), counts.of(rule)))


def histogram_cells(decision_checks: DecisionChecks, rule: Rule, tally: Tally) -> Cells:
    """Return a rule's cells by score, split at the suite's own cutoff where the tally allows."""
    view = decision_checks.by_score(rule)
    split = replace(view, decision=decision_checks.lead.decision)
    counted = split if decision_checks.cutoff is not None and tally._serves(split.need) else view
    return _finer_cells(tally, counted) or tally._cells(counted.need)


def histogram(decision_checks: DecisionChecks, rule: Rule, counts: Counts) -> Table:
    """Return the cells of `histogram_cells` on a rule's days, with their meanings."""
    view = decision_checks.by_score(rule)
    return read_table(view, histogram_cells(decision_checks, rule, tally_for(view, counts)))


def read_number(
    name: str, value: object, wanted: str = "a finite number", whole: bool = False, **limits: float
) -> float:
    """Return a finite number within limits that are named as in JSON Schema."""
    return float(number(wanted, whole=whole, share=False, **limits).require(name, value))


def read_seconds(time_limit: object) -> float:
    """Return a time limit."""
    return read_number("time_limit", time_limit, "a number of seconds above 0", exclusiveMinimum=0)
