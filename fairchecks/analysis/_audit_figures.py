"""What an audit finds: each breakdown's figures, notable subgroups, and a first suite."""

from __future__ import annotations

import math
import re
import shlex
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fairchecks._engines.dispatch import preview
from fairchecks._files.options import option
from fairchecks._judge.comparisons import worst_gap_with_bounds
from fairchecks._judge.conflicts import conflicts_of_model
from fairchecks._judge.evidence import Pair, pair_at, strongest, worst_row, worst_subgroups
from fairchecks._judge.groups import TooManyGroupsError
from fairchecks._judge.measure import measure
from fairchecks._judge.people import read_people, split_table
from fairchecks._judge.table import read_table, reading_notes
from fairchecks._judge.verdict import Outcome, judge_people
from fairchecks._limits import Ratio
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._notes import About, Reason
from fairchecks._people import Exclusion, GroupId, Subgroup, as_mapping
from fairchecks._records import Conflict, GroupRate, Observed, without_nan
from fairchecks._report.describe import describe_conflict
from fairchecks._report.notes import sentence
from fairchecks._report.words import gap_size, group_name, shown
from fairchecks._spec.check import CRITERIA, Check, takes
from fairchecks._spec.options import read_options
from fairchecks._spec.resolve import resolve
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._suite import Suite
from fairchecks._tally.cells import Feature
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.text import (
    ANSWERS,
    as_number,
    counted,
    headcount,
    is_unknown_word,
    meaning,
    printable,
    quote,
    series,
    shorten,
)
from fairchecks.analysis._associations import SAMPLE_ROWS, holds_numbers, read_sample, words_of
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from fairchecks.analysis._audit import Audit

Tables = Mapping[str, Sequence[Mapping[str, Any]]]

_SMALL = 100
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
        explore: Works out the sweep and the frontier, which take a second or so.
        has_hidden: Whether some groups were taken out for their small counts.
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


def gap_name(rule: Rule) -> str:
    """Name a rule's gap within its section."""
    return rule.check._metric or rule.check.criterion


def measure_breakdown(rules: Sequence[Rule], tally: Tally) -> Breakdown:
    """Measure rules that share their `by`. Their limits count for nothing."""
    breakdown = Breakdown(rules[0].by)
    for rule in rules:
        cells = tally._cells(rule.need)
        if rule.metric.reads_probability:
            score = rule.numbers["score"]
            if {Status.NEGATIVE, Status.OVER_ONE} & set(cells.statuses(Key(score, "number"))):
                why = "is not from 0 to 1, so its calibration was not measured"
                breakdown.notes.append(f"The score {quote(score)} {why}.")
                continue
        _add(breakdown, judge_people(rule, split_table(rule, read_table(rule, cells))))
    breakdown.people = dict(sorted(breakdown.people.items(), key=lambda item: -item[1]))
    breakdown.notes = list(dict.fromkeys([*breakdown.notes, *_cautions(breakdown)]))
    if model := next((rule for rule in rules if rule.label and rule.decision), None):
        decided, known = (breakdown.rates[name].values() for name in ("selection_rate", "accuracy"))
        labelled = [row.people for row in decided] == [row.people for row in known]
        breakdown.conflicts = tuple(
            map(describe_conflict, conflicts_of_model(model, tally, labelled=labelled))
        )
    return breakdown


def _add(breakdown: Breakdown, outcome: Outcome) -> None:
    """Take one criterion's figures from its outcome, whose verdict counts for nothing."""
    rule, segment, tables = outcome.rule, outcome.worst, outcome.comparisons
    is_hopeless = segment.reason in (Reason.EMPTY_TABLE, Reason.ABSENT_GROUP)
    if segment.is_broken and segment.cause and (is_hopeless or not segment.people.groups):
        raise DataError(sentence(segment.cause))
    notes = [*reading_notes(rule, outcome.table), *filter(None, [segment.cause])]
    breakdown.notes += map(sentence, notes)
    breakdown.excluded += [
        exclusion for exclusion in outcome.excluded if exclusion not in breakdown.excluded
    ]
    for table in tables:
        breakdown.rates[table.metric.name] = dict(zip(table.groups, table.rows, strict=True))
        for group, row in zip(table.groups, table.rows, strict=True):
            breakdown.people[group] = max(breakdown.people.get(group, 0), row.people or 0)
        if rows := table.findings.tables.get("reliability"):
            breakdown.reliability = tuple(map(without_nan, rows))

    def rows_of(pair: Pair) -> tuple[GroupRate, ...]:
        return tuple(pair.table.rows[group] for group in pair.groups_of([pair.high, pair.low]))

    gap = CriterionGap(gap_name(rule), outcome.observed, _lowest_ratio(outcome), ())
    if widest := worst_row(tables, "gap"):
        surest = strongest(tables)[0]
        gap = gap._replace(
            ends=rows_of(pair_at(*widest)),
            surest=rows_of(surest),
            surest_difference=surest.observed,
        )
    breakdown.gaps.append(gap)


def _lowest_ratio(outcome: Outcome) -> Observed:
    rule, tables = outcome.rule, outcome.comparisons
    if not rule.metric.is_count:
        return Observed()
    if rule.metric.mirror and rule.favorable == "negative":  # the worse counts, as in the gate
        tables = measure(rule, outcome.worst.people, metrics=(rule.metric, rule.metric.mirror))
    return worst_gap_with_bounds([replace(table, limit=Ratio("min_ratio", 1)) for table in tables])


def _cautions(breakdown: Breakdown) -> list[str]:
    """Name the groups whose figures are weak or lacking."""

    def names(groups: list[GroupId]) -> str:
        return series([group_name(group) for group in groups], most=5)

    notes = []
    if small := [group for group, size in breakdown.people.items() if size < _SMALL]:
        notes.append(
            f"{counted(len(small), 'group has', 'groups have')} under {_SMALL} people: "
            f"{names(small)}. Small groups often make the widest gap by chance, so read the "
            "bounds, or leave them out with min_group_size."
        )
    blank = [
        group
        for group in breakdown.people
        if any(rates[group].value is None for rates in breakdown.rates.values())
    ]
    if blank:
        notes.append(
            f"Some figures are 0/0 for {names(blank)}. A gap covers only the groups whose figure "
            "is defined, and its bounds allow for any value of the others."
        )
    return notes


# Customary figures. A limit that was fitted to the audited gaps would pass by construction.
_LIMITS: dict[str, dict[str, float]] = {
    "demographic_parity": {"min_ratio": 0.8},
    "calibration": {"max_error": 0.05},
    "auc": {"max_difference": 0.05},
}
# With no advice, the first of these that can be measured blocks, and the next two warn.
_USUAL = (
    *("equalized_odds", "demographic_parity", "predictive_parity"),
    *("calibration", "auc", "mean_score", "prevalence"),
)
_MOST_EXPECTED = 20


def check(name: str, **options: Any) -> Check:
    """Make the check of a criterion, or the parity of a metric."""
    criterion, metric = (name, None) if name in CRITERIA else ("parity", name)
    if not takes(criterion, metric, "reference"):
        options.pop("reference", None)
    return Check(criterion, metric=metric, **options)


def starter_suite(audit: Audit) -> Suite:
    """Block on one criterion for each column, and warn on its rivals and on the intersection."""
    measured = [gap.name for gap in audit._sections[0].gaps]
    usual = [name for name in _USUAL if name in measured][:3]
    advice = audit.recommendation
    first = (advice.metric or advice.criterion) if advice else usual[0]
    if first not in measured:
        raise DataError("Calibration needs a score from 0 to 1. Rescale it, or name another use.")
    checks = []
    for grouping, section in zip(audit._groupings, audit._sections, strict=True):
        alone = len(section.by) == 1
        extra_options = _expected(section) if alone else {"severity": "warning"}
        checks.append(check(first, **grouping, **_limit(first, section), **extra_options))
        checks += [
            check(name, **grouping, **_limit(name, section), severity="warning")
            for name in usual
            if alone and name != first
        ]
    return Suite(
        checks,
        **{
            option_name: value
            for option_name, value in audit.options.items()
            if option_name not in ("by", "reference")
        },
    )


def _limit(name: str, section: Breakdown) -> dict[str, Any]:
    if name != "mean_score":
        return _LIMITS.get(name, {"max_difference": 0.1})
    # Scores that are centred on 0 have their spread for a scale, which the bounds give roughly.
    rows = section.rates[name].values()
    spreads = [
        ((row.upper or 0) - (row.lower or 0)) * math.sqrt(row.people or 0) / 3.3 for row in rows
    ]
    scale = max([*(abs(row.value or 0) for row in rows), float(np.median(spreads or 0))])
    return {"max_difference": float(f"{scale / 10:.1g}")}


def _expected(section: Breakdown) -> dict[str, Any]:
    """Name the groups that are large enough for their absence to be a fault."""
    groups = [name for (name,), size in section.people.items() if name and size >= _SMALL]
    groups = [name for name in groups if not is_unknown_word(name)]  # naming one would vouch for it
    return {"expected_groups": groups} if 0 < len(groups) <= _MOST_EXPECTED else {}


def starter_yaml(audit: Audit) -> str:
    """Return the starter suite as a file, which says what is left to decide."""
    choice = audit.recommendation or (
        "No use was given, so the criterion that blocks is only a default. To choose it by how "
        "the output is used, run the audit with --use."
    )
    paragraphs = [
        "A starter suite from fairchecks audit. Its limits are customary figures, which come "
        "from neither your data nor any law that binds you. Set your own.",
        str(choice),
    ]
    comments = (
        textwrap.fill(paragraph, 98, initial_indent="# ", subsequent_indent="# ")
        for paragraph in paragraphs
    )
    return "\n#\n".join(comments) + "\n" + starter_suite(audit).to_yaml()


SubgroupSearch = Mapping[str, Any]

_DEPTH, _LEAST_SIZE, _MOST_SAID = 3, 50, 3
# The first list that the audit's columns allow.
_SEARCHED = (("demographic_parity", "equalized_odds"), ("prevalence",), ("mean_score",))


def search_subgroups(
    names: Sequence[str], options: Mapping[str, Any], tally: Tally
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
            outcome = _judge(name, shared, tally)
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


def _judge(name: str, options: Mapping[str, Any], tally: Tally) -> Outcome:
    """Search without the columns that divide nobody, while two are left."""
    rule = resolve(check(name), options)
    outcome = judge_people(rule, read_people(rule, tally))
    cause, by = outcome.worst.cause, options["by"]
    if cause and cause.about == About.UNSEARCHED_COLUMN and len(by) > 2:
        others = tuple(column for column in by if column != cause.facts["column"])
        return _judge(name, {**options, "by": others}, tally)
    return outcome


def search_sentences(search: SubgroupSearch) -> Iterator[str]:
    """Name the worst subgroups of several attributes. The audit has the others already."""
    lead = (
        f"In a search of {counted(search['searched'], 'subgroup')} (up to {search['depth']} "
        f"attributes, at least {headcount(search['min_group_size'])})"
    )
    rows = {str(row["group"]): row for row in reversed(search["worst"]) if len(row["group"]) > 1}
    if not rows:
        yield f"{lead}, no combination surely stands out beyond its single attributes."
    for position, row in enumerate(
        sorted(rows.values(), key=lambda row: -row["least_difference"])[:_MOST_SAID]
    ):
        metric = ALL_METRICS[row["metric"]]
        yield (
            f"{'There too' if position else lead}, the {metric.display_name} is "
            f"{shown(metric, row['value'])} for {group_name(Subgroup(row['group']))} "
            f"and {shown(metric, row['rest'])} for the rest, at least "
            f"{gap_size(metric, row['least_difference'])} apart."
        )


_GROUP = r"race|ethnic\w*|sex|gender|age_(cat|group|band)|religion|disab\w*|nationality|group"
_DECISION = (
    r"pred\w*|decision|approved?|selected|hired|accepted|admitted|flag\w*|denied|rejected|offer\w*"
    r"|yhat|y_hat|p|(high|higher)_risk"
)
_LABEL = (
    r"label|target|outcome|y|y_true|truth|actual|repaid|paid|default\w*|\w*recid|reoffended|event"
)
_SCORE = r"score|prob\w*|risk"
_COUNT = r"n|count|freq\w*"
_MOST_GROUPS, _MOST_SUGGESTED, _MOST_LISTED = 30, 2, 200


def suggestion(table: object, command: Sequence[str]) -> str:
    """List the columns, and add flags to the words of a command. No value is shown."""
    sample = preview(table, Plan((), {}), SAMPLE_ROWS)
    if not sample.width or any(as_number(name) is not None for name in sample.columns):
        raise DataError(
            f"Found no header. Set {option('header_line')} or, if there is none, "
            f"{option('column_names')}."
        )
    plain = {
        column.name: read_sample(column.name, [column])
        for column in sample
        if not column.dtype.is_nested()
    }
    names = [shorten(printable(name), 50) for name in sample.columns[:_MOST_LISTED]]
    lines = [f"{counted(sample.width, 'column')}, going by {counted(sample.height, 'row')}:", ""]
    for name, column in zip(names, sample.columns, strict=False):
        kind = _describe(plain[column]) if column in plain else "nested"
        lines.append(f"  {name:{max(map(len, names))}}  {kind}")
    words = [*map(shlex.quote, command), *_flags(plain)]
    advice = "The names suggest this command. Check each column's role, and fill in any capitals."
    return "\n".join([*lines, "", advice, "", f"  {printable(' '.join(words))}", ""])


def _describe(column: Feature) -> str:
    known = column.text.drop_nulls()
    kind = "yes or no" if _is_binary(column) else "numbers" if holds_numbers(column) else "text"
    missing = f", {column.text.null_count():,} missing" if column.text.has_nulls() else ""
    return f"{kind}, {counted(known.n_unique(), 'value')}{missing}" if len(known) else "empty"


def _is_binary(column: Feature) -> bool:
    values = column.text.drop_nulls().unique()
    return 0 < len(values) <= 6 and {meaning(value) for value in values} <= {"0", "1", *ANSWERS}


def _flags(columns: dict[str, Feature]) -> list[str]:
    free = dict(columns)

    def take(pattern: str, fitting: Sequence[str], most: int = 1) -> list[str]:
        named = [
            name
            for name in fitting
            if name in free and re.search(f"(^|_)({pattern})($|_)", words_of(name))
        ]
        named.sort(
            key=lambda name: not re.search(f"(^|_)({pattern.split('|')[0]})", words_of(name))
        )
        for name in named[:most]:
            del free[name]
        return [*map(shlex.quote, named[:most])]

    sizes = {name: column.text.drop_nulls().n_unique() for name, column in columns.items()}
    pairs = [name for name in columns if sizes[name] == 2]
    numbers = [name for name in columns if holds_numbers(columns[name])]
    groups = take(
        _GROUP, [name for name in columns if 2 <= sizes[name] <= _MOST_GROUPS], _MOST_SUGGESTED
    )
    flags = [word for group in groups or ["GROUP_COLUMN"] for word in ("--by", group)]
    for flag, pattern, value in (
        ("--prediction", _DECISION, "--positive"),
        ("--label", _LABEL, "--positive-label"),
    ):
        before = set(free)
        # An outcome tends to stand last.
        for name in take(pattern, pairs[::-1] if flag == "--label" else pairs):
            (column,) = before - set(free)
            flags += [flag, name] + [value, "VALUE"] * (not _is_binary(columns[column]))
    scores = take(_SCORE, [name for name in numbers if sizes[name] > 2])
    flags += ["--score", *scores] if scores else []
    if "--prediction" not in flags:
        flags += ["--cutoff", "NUMBER"] if scores else ["--prediction", "DECISION_COLUMN"]
    counts = take(_COUNT, [name for name in numbers if re.fullmatch(_COUNT, words_of(name))])
    return [*flags, *(["--count", *counts] if counts else []), "--brief"]
