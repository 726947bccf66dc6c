"""The audit: every criterion measured, and none judged."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn

import polars as pl

from fairchecks._judge.days import Counts
from fairchecks._judge.gate import judge
from fairchecks._judge.groups import TooManyGroupsError
from fairchecks._metrics.registry import ALL_METRICS, METRICS
from fairchecks._notes import Reason
from fairchecks._records import Conflict, Days, GroupRate, Observed, Question, plain
from fairchecks._report.blocks import to_text
from fairchecks._report.formats import to_csv, to_json
from fairchecks._report.hiding import Unit, check_size, choose_hidden, count_rows, unit_of
from fairchecks._report.notes import sentence
from fairchecks._report.words import extent, group_name, method_of, plain_name
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.kinds import Cutoff
from fairchecks._spec.options import Use, Value, read_options, thaw
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._suite import Suite, _days
from fairchecks._tally.days import Day, read_as_of
from fairchecks._tally.tally import Tally, Window
from fairchecks._util.text import quote, quote_all, series
from fairchecks._version import __version__
from fairchecks.analysis._advice import Recommendation, recommend
from fairchecks.analysis._audit_figures import (
    CELLS,
    TINY,
    Breakdown,
    CriterionGap,
    SubgroupSearch,
    Tables,
    check,
    gap_name,
    measure_breakdown,
    names_of_decisions,
    search_sentences,
    search_subgroups,
)
from fairchecks.analysis._audit_layout import (
    audit_disclosure,
    audit_html,
    audit_markdown,
    plain_blocks,
    summary,
)
from fairchecks.analysis._explain import audit_tables, read_for_charts
from fairchecks.analysis._first_steps import starter_suite
from fairchecks.analysis._reading import is_counted, read_day, tally_for
from fairchecks.analysis._replay import read_money
from fairchecks.errors import DataError, SpecError


def _hide(section: Breakdown, hidden: set[Unit]) -> Breakdown:
    def are_shown(*rows: GroupRate) -> bool:
        return hidden.isdisjoint(map(unit_of, rows))

    def shown(by_group: Mapping[Any, Any]) -> dict[Any, Any]:
        return {group: value for group, value in by_group.items() if group not in gone}

    def shown_rates(rates: Mapping[Any, GroupRate]) -> dict[Any, GroupRate]:
        """A ratio to a hidden group would give that group's rate."""
        rows = shown(rates)
        if any(row.difference == 0 for row in rows.values()):
            return rows
        return {group: replace(row, ratio=None, difference=None) for group, row in rows.items()}

    def of_gap(gap: CriterionGap) -> CriterionGap:
        """Bounds on the widest gap rest on all groups. A pair's own bounds rest on that pair."""
        shown_gap = (
            gap if are_shown(*gap.surest) else gap._replace(surest=(), surest_difference=Observed())
        )
        if not gone:
            return shown_gap
        ends = gap.ends if are_shown(*gap.ends) else ()
        widest = Observed(gap.difference.value if ends else None)
        return shown_gap._replace(difference=widest, ratio=Observed(), ends=ends)

    gone = [
        group
        for group in section.people
        if frozenset(zip(section.by, group, strict=True)) in hidden
    ]
    return Breakdown(
        section.by,
        shown(section.people),
        {metric: shown_rates(rates) for metric, rates in section.rates.items()},
        [*map(of_gap, section.gaps)],
        tuple(conflict for conflict in section.conflicts if are_shown(*conflict.base_rates)),
        [
            replace(exclusion, people=None) if unit_of(exclusion) in hidden else exclusion
            for exclusion in section.excluded
        ],
        # By name, since their order of size would tell something.
        [f"Hidden: {series(sorted(map(group_name, gone)))}."] if gone else [],
        has_hidden=bool(gone),
        excluded_from=section.excluded_from,
        gaps_without_tiny=[*map(of_gap, section.gaps_without_tiny)],
    )


FORMAT_VERSION = 1
Format = Literal["text", "json", "markdown", "html", "csv", "disclosure"]

_FIGURES = ("value", "lower", "upper", "numerator", "denominator")


@dataclass(frozen=True, repr=False)
class Audit:
    """What an audit measured. It has no limit, and so no verdict. It holds counts, never a row.

    Attributes:
        rows: The number of rows that were read.
        options: The columns and options that were given.
        recommendation: The criterion for the use that was given, if one was.
        notes: What was assumed in reading files.
        created: When the audit was made.
        hidden_under: The size under which counts were hidden, if they were.
        days: The days that were audited, with `time` or a history.
        label_days: The days of the figures that need the label, with `label_delay_days`.
    """

    rows: int
    options: Mapping[str, Any]
    recommendation: Recommendation | None
    notes: tuple[str, ...]
    _sections: tuple[Breakdown, ...]
    _groupings: tuple[Mapping[str, Any], ...]
    created: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC), compare=False)
    hidden_under: int | None = None
    _search: SubgroupSearch | None = None
    days: Days | None = None
    label_days: Days | None = None

    @property
    def confidence(self) -> float:
        """The level of the bounds."""
        return float(self.options.get("confidence", DEFAULT_CONFIDENCE))

    @property
    def _question(self) -> Question:
        return Question.of({**self.options, "decision_names": names_of_decisions(self.options)}, {})

    @property
    def _method(self) -> str:
        return method_of(ALL_METRICS[name] for section in self._sections for name in section.rates)

    @property
    def groups(self) -> pl.DataFrame:
        """A row for each group: its people and its confusion matrix."""
        rows = [
            (
                plain_name(section.by),
                plain_name(group),
                size,
                *(section.confusion(group) or dict.fromkeys(CELLS)).values(),
            )
            for section in self._sections
            for group, size in section.people.items()
        ]
        cells = dict.fromkeys(CELLS, pl.Float64 if "weight" in self.options else pl.Int64)
        return _frame(rows, ("by", "group"), {"people": pl.Int64} | cells)

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each group and metric, with its bounds. The base rate is `prevalence`."""
        rows = [
            (plain_name(section.by), plain_name(group), metric, *_figures(rates[group]).values())
            for section in self._sections
            for metric, rates in section.rates.items()
            for group in section.people
        ]
        return _frame(rows, ("by", "group", "metric"), dict.fromkeys(_FIGURES, pl.Float64))

    @property
    def gaps(self) -> pl.DataFrame:
        """A row for each criterion: its widest difference and its lowest ratio, with bounds."""
        rows = [
            (
                plain_name(section.by),
                gap.name,
                *plain(gap.difference).values(),
                *plain(gap.ratio).values(),
            )
            for section in self._sections
            for gap in section.gaps
        ]
        names = [gap + end for gap in ("difference", "ratio") for end in ("", "_lower", "_upper")]
        return _frame(rows, ("by", "criterion"), dict.fromkeys(names, pl.Float64))

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        """The criteria that cannot hold at once in this table."""
        return tuple(conflict for section in self._sections for conflict in section.conflicts)

    @property
    def summary(self) -> tuple[str, ...]:
        """The few gaps with the strongest evidence, in words, the largest first.

        With several attributes, it ends with what a search of their subgroups found.
        """
        names = self._question.decision_names
        return (*summary(self), *(search_sentences(self._search, names) if self._search else ()))

    def hide_counts(self, under: int) -> Audit:
        """Return a copy to share, without the groups that have a count under `under`.

        As many other groups go as it takes to keep totals from giving them away.
        """
        check_size(under, self.hidden_under)
        sections, question = self._sections, self._question
        rows = [
            (question, row)
            for section in sections
            for rates in section.rates.values()
            for row in rates.values()
        ]
        hidden = choose_hidden(
            count_rows(rows, [exclusion for section in sections for exclusion in section.excluded]),
            under,
        )
        note = (
            f"Counts under {under} are hidden, with the figures that would reveal them. So are the "
            "notes, the search of subgroups, the calibration chart and the trade-offs."
        )
        kept = tuple(_hide(section, hidden) for section in sections)
        return replace(self, notes=(note,), _sections=kept, hidden_under=int(under), _search=None)

    def starter_suite(self) -> Suite:
        """Return a suite to edit. Its limits are customary, and not fitted to these gaps."""
        return starter_suite(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as plain values that are strict JSON."""
        return {
            "version": FORMAT_VERSION,
            "kind": "audit",
            "rows": self.rows,
            "days": plain(self.days),
            "label_days": plain(self.label_days),
            "options": plain(self.options),
            "confidence": self.confidence,
            "created": self.created.isoformat(timespec="seconds"),
            "library_version": __version__,
            "method": self._method,
            "notes": list(self.notes),
            "hidden_under": self.hidden_under,
            "summary": list(self.summary),
            "subgroups": plain(self._search),
            "recommendation": plain(self.recommendation),
            "sections": [_section(section) for section in self._sections],
        }

    def render(self, format: Format = "text") -> str:
        """Write it as `text`, `json`, `markdown` or `html`, or its metrics as `csv`.

        `disclosure` is a short page of each group's rate and ratio, to publish.
        """
        match format:
            case "text":
                return to_text(plain_blocks(self))
            case "json":
                return to_json(self.to_dict())
            case "markdown":
                return audit_markdown(self)
            case "html":
                return audit_html(self)
            case "csv":
                return to_csv(self.metrics)
            case "disclosure":
                return audit_disclosure(self)
        raise ValueError(
            f"Unknown format {format!r}. Use text, json, markdown, html, csv or disclosure."
        )

    def _repr_html_(self) -> str:
        return audit_html(self, is_document=False)

    def __bool__(self) -> NoReturn:
        raise TypeError("An audit has no verdict. To judge a table, evaluate a suite.")

    def __repr__(self) -> str:
        return f"<Audit of {extent(self.rows, [self._question])}>"

    def __str__(self) -> str:
        return self.render()


def _frame(rows: list[Any], names: Iterable[str], figures: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema={**dict.fromkeys(names, pl.String), **figures}, orient="row")


def _figures(row: GroupRate) -> dict[str, float | None]:
    return {name: getattr(row, name) for name in _FIGURES}


def _section(section: Breakdown) -> dict[str, Any]:
    def named(rows: Iterable[GroupRate]) -> list[dict[str, Any]]:
        return [{"group": dict(row.group), "metric": row.metric, **_figures(row)} for row in rows]

    return {
        "by": list(section.by),
        "groups": [
            {
                "group": dict(zip(section.by, group, strict=True)),
                "people": size,
                "confusion": section.confusion(group),
                "metrics": {name: _figures(rates[group]) for name, rates in section.rates.items()},
            }
            for group, size in section.people.items()
        ],
        "gaps": [
            {
                "criterion": gap.name,
                "difference": plain(gap.difference),
                "ratio": plain(gap.ratio),
                "between": named(gap.ends),
            }
            for gap in section.gaps
        ],
        "conflicts": [
            {
                "criteria": list(conflict.checks),
                "base_rates": named(conflict.base_rates),
                "message": conflict.message,
            }
            for conflict in section.conflicts
        ],
        "excluded": plain(section.excluded),
        "notes": list(section.notes),
        "tables": plain(section.tables),
    }


_CRITERIA = (
    *("demographic_parity", "equalized_odds", "equal_opportunity", "predictive_equality"),
    *("predictive_parity", "sufficiency"),
)
_OTHER_RATES = tuple(
    name for name, metric in METRICS.items() if metric.share and (name,) not in CRITERIA.values()
)
_MEASURED = (*_CRITERIA, *_OTHER_RATES, "auc", "mean_score", "calibration")
_CHARTED = ("demographic_parity", "equalized_odds", "predictive_parity")
_OF_A_GROUPING = ("by", "reference", "recode")
_WINDOW = ("window_days", "label_delay_days", "since")
# A check needs a limit, which nothing in an audit reads.
_NO_LIMIT: dict[str, Any] = {"max_difference": 0, "severity": "info"}


def audit(
    table: object,
    /,
    *,
    by: str | Sequence[str],
    label: str | None = None,
    prediction: str | None = None,
    score: str | None = None,
    cutoff: Cutoff | None = None,
    label_cutoff: Cutoff | None = None,
    where: Mapping[str, Any] | None = None,
    recode: Mapping[str, Mapping[str, Any]] | None = None,
    positive: Value | Sequence[Value] | None = None,
    positive_label: Value | Sequence[Value] | None = None,
    negative: Value | Sequence[Value] | None = None,
    negative_label: Value | Sequence[Value] | None = None,
    count: str | None = None,
    weight: str | None = None,
    reference: Value | Sequence[Value] | None = None,
    favorable: Literal["positive", "negative"] | None = None,
    decision_names: Mapping[str, str] | None = None,
    time: str | None = None,
    window_days: int | None = None,
    label_delay_days: int | None = None,
    since: Day | None = None,
    as_of: Day | None = None,
    confidence: float | None = None,
    min_group_size: int | None = None,
    missing_group: Literal["group", "exclude", "error"] | None = None,
    missing_values: Literal["error", "exclude"] | None = None,
    exact_groups: bool | None = None,
    intersect: bool = True,
    use: Use | None = None,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
) -> Audit:
    """Measure every criterion that the named columns allow, and judge none.

    Args:
        table: Anything that a suite can evaluate. A tally or a history serves if it has the
            counts of all that the named columns allow.
        by: The group column. Several are audited one by one, and then as their intersection.
        label: The column of true outcomes.
        prediction: The column of decisions.
        score: The column of the model's numbers.
        cutoff: In place of `prediction`: decide by `score >= cutoff`, or by `{"below": 0.3}`.
        label_cutoff: Take the outcome to be `label >= label_cutoff`.
        where: Which rows count.
        recode: For columns of `by`: bands, pooled values and values that mean missing.
        positive: The value or values that count as positive.
        positive_label: The same for the label, where it differs.
        negative: The value or values that count as negative. Any other is then an error.
        negative_label: The same for the label, where it differs.
        count: A column that says how many people a row stands for.
        weight: A column of sampling weights.
        reference: The group to compare each other group with: one value for each column of `by`.
        favorable: Which decision is good for the person, to say who is harmed.
        decision_names: The words for the `positive` and the `negative` decision.
        time: The column of days or times.
        window_days: Audit only so many days, which end with `as_of`.
        label_delay_days: Figures that need the label come from so many days earlier.
        since: Leave out earlier days.
        as_of: The last day to audit. By default, today in UTC.
        confidence: The level of the bounds, 0.95 by default.
        min_group_size: Leave out and list groups with fewer people.
        missing_group: What a null, NaN or blank group is.
        missing_values: What a null or NaN label, prediction or score is.
        exact_groups: Keep apart spellings that differ only in case, spaces or Unicode form.
        intersect: Whether to audit the intersection of several columns too
            and search their subgroups.
        use: How the output is used, for a recommendation that the starter suite follows.
        values: The utility of a `true_positive`, `false_positive`, `false_negative` and
            `true_negative`, to put the frontier in money.
        volume: The number of decisions that the money is for.

    Raises:
        SpecError: If the options contradict each other, or name nothing to measure.
        DataError: If the table does not fit them, or holds nobody.

    Examples:
        >>> audit = fairchecks.analysis.audit(table, by="sex", label="paid", prediction="approved")
        >>> page = audit.render("html")
    """
    given = {
        **{"by": by, "label": label, "prediction": prediction, "score": score, "cutoff": cutoff},
        **{"positive": positive, "positive_label": positive_label, "count": count},
        **{"label_cutoff": label_cutoff, "where": where, "recode": recode},
        **{"negative": negative, "negative_label": negative_label},
        **{"weight": weight, "reference": reference, "confidence": confidence},
        **{"favorable": favorable, "decision_names": decision_names},
        **{"time": time, "window_days": window_days},
        **{"label_delay_days": label_delay_days, "since": since},
        **{"min_group_size": min_group_size, "missing_group": missing_group},
        **{"missing_values": missing_values, "exact_groups": exact_groups},
    }
    options = {
        name: thaw(value) for name, value in read_options(given).items() if value is not None
    }
    names = _measurable(options)
    advice = None if use is None else recommend(use)
    if advice and (wanted := advice.metric or advice.criterion) not in names:
        raise SpecError(
            f"The use {quote(use)} calls for {wanted}, which needs {_lacks(wanted, options)}."
        )
    if (values is not None or volume is not None) and not {"auc", "equalized_odds"} <= set(names):
        raise SpecError(
            "values and volume price the frontier, which needs label, score, and "
            "prediction or cutoff."
        )
    read_money(values, volume)  # to refuse them before the scan
    groupings = _groupings(options, intersect)
    whole = _suite(names, groupings, options)
    counts = read_for_charts(whole, table, read_day(as_of, whole, table))
    _refuse_lacking(whole, counts)
    read = counts.account(whole._rules)
    notes = [*read.notes, *map(str, read.joins), *_stale_notes(whole._rules, counts)]
    search = search_subgroups(names, options, counts) if intersect and groupings[1:] else None
    charted, sections = [name for name in _CHARTED if name in names and score], []
    for position, grouping in enumerate(groupings):
        rules = whole._rules[position * len(names) :][: len(names)]
        try:
            section = measure_breakdown(rules, counts)
        except TooManyGroupsError:
            if not search or grouping is not groupings[-1]:
                raise
            notes.append("The intersection of all columns has too many groups to list.")
            break
        if charted and len(section.by) == 1:
            undated = {name: value for name, value in options.items() if name not in _WINDOW}
            undated |= {"min_group_size": TINY} if section.gaps_without_tiny else {}
            suite = _suite(charted, [grouping], undated)
            drawn = next(gap.name for gap in section.clearest_first(advice) if gap.name in charted)
            section.explore = Charts(suite, _labelled_tally(rules, counts), values, volume, drawn)
        sections.append(section)
    days, *earlier = dict.fromkeys(_days(counts, rule) for rule in _newest_first(whole._rules))
    parts = tuple(notes), tuple(sections), tuple(groupings[: len(sections)])
    return Audit(
        read.rows,
        options,
        advice,
        *parts,
        _search=search,
        days=days,
        label_days=(*earlier, None)[0],
    )


def _suite(
    names: Sequence[str], groupings: Sequence[Mapping[str, Any]], options: Mapping[str, Any]
) -> Suite:
    """Make a check of each criterion or metric, for each grouping in turn."""
    shared = {name: value for name, value in options.items() if name not in _OF_A_GROUPING}
    shared |= _NO_LIMIT | ({"max_error": 0} if "calibration" in names else {})
    return Suite([check(name, **grouping) for grouping in groupings for name in names], **shared)


def _newest_first(rules: Sequence[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: rule.label_delay_days or 0)


def _labelled_tally(rules: Sequence[Rule], counts: Counts) -> Tally:
    """Return the days that have labels. As one partition, none of them is judged by itself."""
    tally = counts.of(_newest_first(rules)[-1])
    return Window.of(tally, _each=(("all", tally),)) if isinstance(tally, Window) else tally


def _stale_notes(rules: Sequence[Rule], counts: Counts) -> list[str]:
    """Say so where the gate would find the newest rows too old, or their labels overdue."""
    first_on_its_days = {rule.label_delay_days: rule for rule in reversed(rules)}
    dated = (rule for rule in first_on_its_days.values() if isinstance(counts.of(rule), Window))
    faults = (judge(rule, counts.of(rule)).fault for rule in dated)
    stale = (fault for fault in faults if fault and fault.reason == Reason.STALE_DATA)
    return list(dict.fromkeys(sentence(fault.note) for fault in stale))


def _refuse_lacking(suite: Suite, counts: Counts) -> None:
    """Refuse a tally of another suite that lacks some counts, and a window that lacks rows."""
    if lacking := [rule for rule in suite._rules if not is_counted(rule, counts)]:
        names = series(list(dict.fromkeys(map(gap_name, lacking))), most=3)
        columns = quote_all(
            dict.fromkeys(key.column for rule in lacking for key in rule.need.group_by.keys)
        )
        raise DataError(
            f"A tally holds only the counts that its suite needs, and this one cannot give {names} "
            f"from {columns}. Audit the table itself, or give only the groups, columns and cutoff "
            "that the suite's checks use."
        )
    for rule in suite._rules:
        tally_for(rule, counts)


def _lacks(name: str, options: Mapping[str, Any]) -> str:
    """Name the options that a criterion or a metric needs, and that were not given."""
    metric = ALL_METRICS[CRITERIA.get(name, (name,))[0]]
    lacking = {
        "label": metric.needs_label and "label" not in options,
        "score": metric.needs_score and "score" not in options,
        "prediction (or score and cutoff)": metric.needs_decision
        and not options.keys() & {"prediction", "cutoff"},
    }
    return " and ".join(option for option, lacks in lacking.items() if lacks)


def _measurable(options: Mapping[str, Any]) -> list[str]:
    if "by" not in options:
        raise SpecError("Set by to the column that holds the groups.")
    if "cutoff" in options and "score" not in options:
        raise SpecError("A cutoff applies to a score. Set score to its column.")
    if names := [name for name in _MEASURED if not _lacks(name, options)]:
        return names
    raise SpecError(
        "There is nothing to audit. Set prediction (or score and cutoff) to the model's decision "
        "and, if you have it, label to the true outcome."
    )


def _groupings(options: Mapping[str, Any], intersect: bool) -> list[dict[str, Any]]:
    """Return `by`, `reference` and `recode` for each column alone, and then for all together."""
    whole = {name: options[name] for name in _OF_A_GROUPING if name in options}
    if isinstance(by := whole["by"], str):
        return [whole]
    reference, recode = whole.get("reference"), whole.get("recode", {})
    if reference is not None and not (isinstance(reference, list) and len(reference) == len(by)):
        raise SpecError("Give reference one value for each column of by, in the same order.")
    if stray := [column for column in recode if column not in by]:
        raise SpecError(f"recode names {quote(stray[0])}, which is not in by. Remove it.")
    alone = [
        {"by": column}
        | ({} if reference is None else {"reference": reference[position]})
        | ({"recode": {column: recode[column]}} if column in recode else {})
        for position, column in enumerate(by)
    ]
    return [*alone, whole] if intersect else alone


@dataclass(frozen=True)
class Charts:
    """Works out a section's sweep and frontier when it is called."""

    suite: Suite
    tally: Tally
    values: Mapping[str, float] | None
    volume: float | None
    drawn: str | None = None

    def __call__(self) -> Tables:
        """Return the tables."""
        counts = Counts(self.tally, read_as_of(None))
        return audit_tables(self.suite, counts, read_money(self.values, self.volume), self.drawn)
