"""What an audit finds: each breakdown's figures, and notable subgroups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from fairchecks._judge.comparisons import Comparisons, worst_gap_with_bounds
from fairchecks._judge.conflicts import conflicts_of_model
from fairchecks._judge.days import Counts
from fairchecks._judge.evidence import Pair, pair_at, strongest, worst_row, worst_subgroups
from fairchecks._judge.groups import TooManyGroupsError, identity
from fairchecks._judge.measure import measure
from fairchecks._judge.people import read_people, split_table
from fairchecks._judge.table import read_table, reading_notes
from fairchecks._judge.verdict import Outcome, judge_people
from fairchecks._judge.withholding import has_lone, withhold
from fairchecks._limits import Ratio
from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._notes import About, Note, Reason
from fairchecks._people import Exclusion, Group, GroupId, People, Subgroup, as_mapping
from fairchecks._records import Conflict, GroupRate, Lone, Observed, without_nan
from fairchecks._report.describe import describe_conflict
from fairchecks._report.notes import sentence
from fairchecks._report.words import bound, description_of, group_name, shown
from fairchecks._spec.check import CRITERIA, Check, takes
from fairchecks._spec.options import read_options
from fairchecks._spec.resolve import resolve
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key
from fairchecks._util.text import (
    counted,
    headcount,
    meaning,
    quote,
    series,
)
from fairchecks.analysis._advice import Recommendation
from fairchecks.errors import DataError, SpecError

Tables = Mapping[str, Sequence[Mapping[str, Any]]]

# A note names the groups under the first size. Those under the second are too small for a table
# of the widest gaps, which they would win by chance.
SMALL, TINY = 100, 30
SHOWN_GAPS = (*CRITERIA, "accuracy", "auc", "mean_score", "prevalence")
CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")


class CriterionGap(NamedTuple):
    """One criterion's gap.

    Attributes:
        name: The criterion or, for `parity`, the metric.
        difference: The widest difference or, for calibration, the largest error.
        ratio: The lowest ratio, of a metric that counts people.
        ends: The higher and the lower group of the widest difference, or the worst group alone.
        surest: The same two of the difference with the strongest evidence.
        surest_difference: That difference, with its own bounds.
    """

    name: str
    difference: Observed
    ratio: Observed
    ends: tuple[GroupRate, ...]
    surest: tuple[GroupRate, ...] = ()
    surest_difference: Observed = Observed()


@dataclass
class Breakdown:
    """All that was measured for one `by`.

    Attributes:
        by: The group columns.
        people: The size of each group, the largest first.
        rates: For each metric, each group's figure.
        gaps: Each criterion's gap.
        conflicts: The criteria that no model could meet at once.
        excluded: Those who were left out of any figure.
        notes: What a reader should know.
        reliability: The rows of the calibration chart.
        explore: Works out the sweep and the frontier, which take a while.
        has_hidden: Whether some groups were taken out for their small counts.
        excluded_from: For each metric, the positions in `excluded` of those whom it leaves out.
        gaps_without_tiny: The gaps between the other groups, where some are tiny.
    """

    by: tuple[str, ...]
    people: dict[GroupId, int] = field(default_factory=dict)
    rates: dict[str, dict[GroupId, GroupRate]] = field(default_factory=dict)
    gaps: list[CriterionGap] = field(default_factory=list)
    conflicts: tuple[Conflict, ...] = ()
    excluded: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reliability: tuple[Mapping[str, Any], ...] = ()
    explore: Callable[[], Tables] = field(default=dict, compare=False)
    has_hidden: bool = False
    excluded_from: dict[str, list[int]] = field(default_factory=dict)
    gaps_without_tiny: list[CriterionGap] = field(default_factory=list)

    @property
    def shown_gaps(self) -> list[CriterionGap]:
        """The widest gaps that are worth a reader's time."""
        return [gap for gap in self.gaps_without_tiny or self.gaps if gap.name in SHOWN_GAPS]

    def clearest_first(self, advice: Recommendation | None) -> list[CriterionGap]:
        """Rank those gaps. Of the ones beyond chance, the recommended criterion's leads."""

        def rank(gap: CriterionGap) -> tuple[bool, bool, float]:
            is_advised = advice is not None and gap.name == advice.criterion
            return not gap.difference.lower, not is_advised, -(gap.difference.lower or 0)

        return sorted(self.shown_gaps, key=rank)

    @cached_property
    def tables(self) -> Tables:
        """The figures behind the charts, by title."""
        tables = {"reliability": self.reliability, **self.explore()}
        return {title: rows for title, rows in tables.items() if rows}

    def confusion(self, group: GroupId) -> dict[str, float] | None:
        """Return a group's confusion matrix, if there are both labels and decisions."""
        if "true_positive_rate" not in self.rates:
            return None
        names = "true_positive", "false_positive", "false_negative", "true_negative"
        rows = (self.rates[f"{name}_rate"][group] for name in names)
        return {cell: row.numerator or 0 for cell, row in zip(CELLS, rows, strict=True)}


def names_of_decisions(options: Mapping[str, Any]) -> Mapping[str, str] | None:
    """Return the user's names. Without them, a harmful decision is not called a selection."""
    names: Mapping[str, str] | None = options.get("decision_names")
    if names or options.get("favorable") != "negative" or "prediction" not in options:
        return names
    if isinstance(positive := options.get("positive"), str) and meaning(positive) not in ("0", "1"):
        return {"positive": positive, "negative": f"not {positive}"}
    column = options["prediction"]
    return {"positive": column, "negative": f"not {column}"} if positive is None else None


def gap_name(rule: Rule) -> str:
    """Name a rule's gap within its section."""
    return rule.metric.name if rule.check._metric else rule.check.criterion


def measure_breakdown(rules: Sequence[Rule], counts: Counts) -> Breakdown:
    """Measure rules that share their `by`, each on its own days. Their limits count for nothing."""
    breakdown, outcomes = Breakdown(rules[0].by), []
    for rule in rules:
        cells = counts.of(rule)._cells(rule.need)
        if rule.metric.reads_probability:
            score = rule.numbers["score"]
            if {Status.NEGATIVE, Status.OVER_ONE} & set(cells.statuses(Key(score, "number"))):
                why = "is not from 0 to 1, so its calibration was not measured"
                breakdown.notes.append(f"The score {quote(score)} {why}.")
                continue
        outcomes.append(judge_people(rule, split_table(rule, read_table(rule, cells))))
    stand_ins = _stand_ins(outcomes)
    for outcome in outcomes:
        _add(breakdown, outcome, stand_ins)
    breakdown.people = dict(sorted(breakdown.people.items(), key=lambda item: -item[1]))
    _fill_in_absent_groups(breakdown)
    if _has_tiny_groups(rules[0], breakdown):
        shown_outcomes = (each for each in outcomes if gap_name(each.rule) in SHOWN_GAPS)
        breakdown.gaps_without_tiny = [*map(_gap_without_tiny, shown_outcomes)]
    breakdown.notes += [sentence(Note(About.WITHHELD, people=1))] if stand_ins else []
    breakdown.notes = list(dict.fromkeys([*breakdown.notes, *_cautions(breakdown)]))
    if model := next((rule for rule in rules if rule.label and rule.decision), None):
        decided, known = (breakdown.rates[name].values() for name in ("selection_rate", "accuracy"))
        labelled = [row.people for row in decided] == [row.people for row in known]
        tensions = conflicts_of_model(model, counts.of(model), labelled=labelled)
        names = names_of_decisions(model.check.to_dict())
        breakdown.conflicts = tuple(
            describe_conflict(tension._replace(decision_names=names))
            for tension in tensions
            if not any(tuple(row.group.values()) in stand_ins for row in tension.rates[:2])
        )
    return breakdown


def _stand_ins(outcomes: Sequence[Outcome]) -> dict[GroupId, GroupId]:
    """Give one name to each group that holds only one person, on any of the days."""
    by_days = {outcome.rule.label_delay_days: outcome for outcome in outcomes}
    lone = dict.fromkeys(
        group for each in by_days.values() for group in each.table.groups.ids if has_lone(group)
    )
    return {
        group: tuple(f"(withheld {number})" if isinstance(v, Lone) else v for v in group)
        for number, group in enumerate(lone, 1)
    }


def _add(breakdown: Breakdown, outcome: Outcome, stand_ins: Mapping[GroupId, GroupId]) -> None:
    """Take one criterion's figures from its outcome, whose verdict counts for nothing."""
    rule, segment = outcome.rule, outcome.worst
    is_hopeless = segment.reason in (Reason.EMPTY_TABLE, Reason.ABSENT_GROUP)
    if segment.is_broken and segment.cause and (is_hopeless or not segment.people.groups):
        raise DataError(sentence(segment.cause))

    def rename(group: Group) -> Group:
        values = tuple(group.values())
        return as_mapping(breakdown.by, stand_ins.get(values, values))

    def named(items: Iterable[Any]) -> list[Any]:
        return [withhold(item, rename) if stand_ins else item for item in items]

    notes = [*reading_notes(rule, outcome.table), *filter(None, [segment.cause])]
    breakdown.notes += map(sentence, notes)
    excluded = named(outcome.excluded)
    breakdown.excluded += [
        exclusion for exclusion in excluded if exclusion not in breakdown.excluded
    ]
    tables = _with_mirror(rule, segment.people, outcome.comparisons)
    for table in tables:
        rates = {tuple(row.group.values()): row for row in named(table.rows)}
        breakdown.rates[table.metric.name] = rates
        breakdown.excluded_from[table.metric.name] = [*map(breakdown.excluded.index, excluded)]
        for group, row in rates.items():
            breakdown.people[group] = max(breakdown.people.get(group, 0), row.people or 0)
        if rows := table.findings.tables.get("reliability"):
            breakdown.reliability = tuple(map(without_nan, named(rows)))
    gap = _widest(rule, outcome.comparisons, tables)
    if gap.ends:
        surest = strongest(outcome.comparisons)[0]
        gap = gap._replace(
            ends=(*named(gap.ends),),
            surest=(*named(_rows_of(surest)),),
            surest_difference=surest.observed,
        )
    breakdown.gaps.append(gap)


def _with_mirror(rule: Rule, people: People, tables: list[Comparisons]) -> list[Comparisons]:
    """Add the rate of a favourable negative decision, whose ratio counts too, as in the gate."""
    if rule.metric.mirror and rule.favorable == "negative":
        return measure(rule, people, metrics=(rule.metric, rule.metric.mirror))
    return tables


def _widest(rule: Rule, tables: list[Comparisons], with_mirror: list[Comparisons]) -> CriterionGap:
    ratios = [replace(table, limit=Ratio("min_ratio", 1)) for table in with_mirror]
    widest = worst_row(tables, "gap")
    return CriterionGap(
        gap_name(rule),
        worst_gap_with_bounds(tables),
        worst_gap_with_bounds(ratios) if rule.metric.is_count else Observed(),
        _rows_of(pair_at(*widest)) if widest else (),
    )


def _rows_of(pair: Pair) -> tuple[GroupRate, ...]:
    return tuple(pair.table.rows[group] for group in pair.groups_of([pair.high, pair.low]))


def _has_tiny_groups(rule: Rule, breakdown: Breakdown) -> bool:
    """Whether some groups are tiny, and the others can be compared without them."""
    others = [identity(rule, group) for group, size in breakdown.people.items() if size >= TINY]
    has_reference = rule.reference is None or identity(rule, rule.reference) in others
    return (
        rule.min_group_size is None and has_reference and 2 <= len(others) < len(breakdown.people)
    )


def _gap_without_tiny(outcome: Outcome) -> CriterionGap:
    rule = replace(outcome.rule, min_group_size=TINY)
    (people,) = split_table(rule, outcome.table)
    tables = measure(rule, people)
    return _widest(rule, tables, _with_mirror(rule, people, tables))


def _fill_in_absent_groups(breakdown: Breakdown) -> None:
    """With late labels, a group may be on the days of some metrics and not on those of others."""
    blank = dict.fromkeys(("value", "difference", "ratio", "lower", "upper"))
    for rates in breakdown.rates.values():
        example = next(iter(rates.values()))
        nobody: dict[str, Any] = blank | {"denominator": 0, "people": 0}
        nobody |= {} if example.numerator is None else {"numerator": 0}
        for group in breakdown.people.keys() - rates.keys():
            rates[group] = replace(example, group=as_mapping(breakdown.by, group), **nobody)


def _cautions(breakdown: Breakdown) -> list[str]:
    """Name the groups whose figures are weak or lacking."""

    def names(groups: list[GroupId]) -> str:
        return series([group_name(group) for group in groups], most=5)

    notes = []
    if small := [group for group, size in breakdown.people.items() if size < SMALL]:
        notes.append(
            f"{counted(len(small), 'group has', 'groups have')} under {SMALL} people: "
            f"{names(small)}. Figures for so few are uncertain. To leave such groups out, set "
            "min_group_size."
        )
    blank = [
        group
        for group in breakdown.people
        if any(rates[group].value is None for rates in breakdown.rates.values())
    ]
    if blank:
        notes.append(
            f"Some rates are undefined (0/0) for {names(blank)}, so the gaps in those rates are "
            "between the other groups."
        )
    return notes


def check(name: str, **options: Any) -> Check:
    """Make the check of a criterion, or the parity of a metric."""
    criterion, metric = (name, None) if name in CRITERIA else ("parity", name)
    if not takes(criterion, metric, "reference"):
        options.pop("reference", None)
    return Check(criterion, metric=metric, **options)


SubgroupSearch = Mapping[str, Any]

_DEPTH, _LEAST_SIZE, _MOST_SAID = 3, 50, 3
# The first list that the audit's columns allow.
_SEARCHED = (("demographic_parity", "equalized_odds"), ("prevalence",), ("mean_score",))


def search_subgroups(
    names: Sequence[str], options: Mapping[str, Any], counts: Counts
) -> SubgroupSearch | None:
    """Return what was searched and the worst few subgroups, unless no search is possible."""
    size = options.get("min_group_size") or _LEAST_SIZE
    wanted = next(
        filter(None, ([name for name in criteria if name in names] for criteria in _SEARCHED)), []
    )
    # The criteria share the chance of a false discovery.
    level = 1 - (1 - options.get("confidence", DEFAULT_CONFIDENCE)) / max(len(wanted), 1)
    search_options = {
        "subgroups": _DEPTH,
        "min_group_size": size,
        "confidence": level,
        "max_difference": 0,
    }
    shared, number = read_options({**options, **search_options, "reference": None}), 0
    worst: list[dict[str, Any]] = []
    columns: Sequence[str] = ()
    with suppress(TooManyGroupsError, SpecError):  # it is too large
        for name in wanted:
            outcome = _judge(name, shared, counts)
            columns = outcome.rule.by
            number = 0 if outcome.worst.is_broken else len(outcome.worst.people.groups)
            worst += map(_subgroup, worst_subgroups(outcome))
    worst.sort(key=lambda row: -row["least_difference"])
    depth = min(_DEPTH, len(columns))
    searched = {
        "searched": number,
        "by": list(columns),
        "depth": depth,
        "min_group_size": size,
        "worst": worst,
    }
    return searched if number else None


def _subgroup(pair: Pair) -> dict[str, Any]:
    table, subgroup = pair.table, pair.table.owner[pair.row]
    return {
        "group": as_mapping((), table.groups[subgroup]),
        "metric": table.metric.name,
        "people": int(table.sides.people[subgroup]),
        "value": float(table.sides.value[subgroup]),
        "rest": float(table.sides.value[subgroup + len(table.groups)]),
        "least_difference": float(table.lower[pair.row]),
    }


def _judge(name: str, options: Mapping[str, Any], counts: Counts) -> Outcome:
    """Search without the columns that divide nobody, while two are left."""
    rule = resolve(check(name), options)
    outcome = judge_people(rule, read_people(rule, counts.of(rule)))
    cause, by = outcome.worst.cause, options["by"]
    if cause and cause.about == About.UNSEARCHED_COLUMN and len(by) > 2:
        others = tuple(column for column in by if column != cause.facts["column"])
        return _judge(name, {**options, "by": others}, counts)
    return outcome


def search_sentences(
    search: SubgroupSearch, decision_names: Mapping[str, str] | None
) -> Iterator[str]:
    """Name the worst subgroups of several attributes. The audit has the others already."""
    lead = (
        f"In a search of {counted(search['searched'], 'subgroup')} (up to {search['depth']} "
        f"attributes, at least {headcount(search['min_group_size'])})"
    )
    rows = {str(row["group"]): row for row in reversed(search["worst"]) if len(row["group"]) > 1}
    if not rows:
        yield f"{lead}, no combination of attributes stood out more than a single one."
    for position, row in enumerate(
        sorted(rows.values(), key=lambda row: -row["least_difference"])[:_MOST_SAID]
    ):
        metric = ALL_METRICS[row["metric"]]
        yield (
            f"{'In that search too' if position else lead}, the "
            f"{metric_name(metric.name, decision_names)} is {shown(metric, row['value'])} for "
            f"{group_name(Subgroup(row['group']))} and {shown(metric, row['rest'])} for everyone "
            f"else, at least {least_gap(metric, row['least_difference'])} apart."
        )


def metric_name(metric: str, decision_names: Mapping[str, str] | None) -> str:
    """Name a metric in words."""
    if metric == "prevalence":
        return "base rate"
    return description_of(ALL_METRICS[metric], decision_names).name


def least_gap(metric: Metric, lower: float) -> str:
    """Show a lower bound above 0. It is rounded down, and never to 0."""
    least = Decimal(bound(lower, "lower", apart_from=0))
    return f"{least.scaleb(2):f} percentage points" if metric.description.counts else f"{least:,f}"
