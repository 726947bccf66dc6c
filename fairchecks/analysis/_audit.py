"""The audit: every criterion measured, and none judged."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn

import polars as pl

from fairchecks._judge.days import Counts
from fairchecks._judge.groups import TooManyGroupsError
from fairchecks._metrics.registry import ALL_METRICS, METRICS
from fairchecks._records import Conflict, GroupRate, Observed, Question, plain
from fairchecks._report.blocks import to_text
from fairchecks._report.formats import to_csv, to_json
from fairchecks._report.hiding import Unit, check_size, choose_hidden, count_rows, unit_of
from fairchecks._report.report import METHOD
from fairchecks._report.words import extent, group_name, plain_name
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.kinds import Cutoff
from fairchecks._spec.options import Use, Value, read_options, thaw
from fairchecks._spec.rule import DEFAULT_CONFIDENCE
from fairchecks._suite import Suite
from fairchecks._tally.days import read_as_of
from fairchecks._tally.tally import Tally
from fairchecks._util.text import printable, quote, quote_all, series
from fairchecks._version import __version__
from fairchecks.analysis._advice import Recommendation, recommend
from fairchecks.analysis._audit_figures import (
    CELLS,
    Breakdown,
    CriterionGap,
    SubgroupSearch,
    Tables,
    check,
    gap_name,
    measure_breakdown,
    search_sentences,
    search_subgroups,
    starter_suite,
)
from fairchecks.analysis._audit_layout import audit_markdown, plain_blocks, summary
from fairchecks.analysis._explain import chart_tables, read_for_charts
from fairchecks.analysis._replay import read_money
from fairchecks.errors import DataError, SpecError


def hide_counts(audit: Audit, under: int) -> Audit:
    """Take out each group that has a small count, and as many others as shield it."""
    check_size(under, audit.hidden_under)
    sections, question = audit._sections, audit._question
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
        f"Counts under {under} are hidden, with the figures that would give them away. So are the "
        "notes, the search of subgroups, the calibration chart and the trade-offs."
    )
    kept = tuple(_hide(section, hidden) for section in sections)
    return replace(audit, notes=(note,), _sections=kept, hidden_under=int(under), _search=None)


def _hide(section: Breakdown, hidden: set[Unit]) -> Breakdown:
    def are_shown(*rows: GroupRate) -> bool:
        return hidden.isdisjoint(map(unit_of, rows))

    def shown(by_group: Mapping[Any, Any]) -> dict[Any, Any]:
        return {group: value for group, value in by_group.items() if group not in gone}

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
        {metric: shown(rates) for metric, rates in section.rates.items()},
        [*map(of_gap, section.gaps)],
        tuple(conflict for conflict in section.conflicts if are_shown(*conflict.base_rates)),
        [
            replace(exclusion, people=None) if unit_of(exclusion) in hidden else exclusion
            for exclusion in section.excluded
        ],
        # By name, since their order of size would tell something.
        [f"Hidden: {series(sorted(map(group_name, gone)))}."] if gone else [],
        has_hidden=bool(gone),
    )


FORMAT_VERSION = 1
Format = Literal["text", "json", "markdown", "html", "csv"]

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

    @property
    def confidence(self) -> float:
        """The level of the bounds."""
        return float(self.options.get("confidence", DEFAULT_CONFIDENCE))

    @property
    def _question(self) -> Question:
        return Question.of(self.options, {})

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
        return (*summary(self), *(search_sentences(self._search) if self._search else ()))

    def hide_counts(self, under: int) -> Audit:
        """Return a copy to share, without the groups that have a count under `under`.

        As many other groups go as it takes to keep totals from giving them away.
        """
        return hide_counts(self, under)

    def starter_suite(self) -> Suite:
        """Return a suite to edit. Its limits are customary, and not fitted to these gaps."""
        return starter_suite(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as plain values that are strict JSON."""
        return {
            "version": FORMAT_VERSION,
            "kind": "audit",
            "rows": self.rows,
            "options": plain(self.options),
            "confidence": self.confidence,
            "created": self.created.isoformat(timespec="seconds"),
            "library_version": __version__,
            "method": METHOD,
            "notes": list(self.notes),
            "hidden_under": self.hidden_under,
            "summary": list(self.summary),
            "subgroups": plain(self._search),
            "recommendation": plain(self.recommendation),
            "sections": [_section(section) for section in self._sections],
        }

    def render(self, format: Format = "text") -> str:
        """Write the audit as `text`, `json`, `markdown` or `html`, or its metrics as `csv`."""
        match format:
            case "text":
                return to_text(plain_blocks(self))
            case "json":
                return to_json(self.to_dict())
            case "markdown":
                return audit_markdown(self)
            case "html":
                return self._html(is_document=True)
            case "csv":
                return to_csv(self.metrics)
        raise ValueError(f"Unknown format {format!r}. Use text, json, markdown, html or csv.")

    def _repr_html_(self) -> str:
        return self._html(is_document=False)

    def _html(self, *, is_document: bool) -> str:
        from fairchecks.analysis._audit_layout import audit_html

        return audit_html(self, is_document=is_document)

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
        table: Anything that a suite can evaluate. It is read once. A tally serves if it has the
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
        **{"favorable": favorable},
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

    def suite(names: Sequence[str], groupings: Sequence[Mapping[str, Any]]) -> Suite:
        shared = {
            name: value for name, value in options.items() if name not in ("by", "reference")
        } | _NO_LIMIT
        if len(groupings) == 1 and groupings[0]["by"] != options["by"]:  # one of several columns
            recodings = {
                column: recoding
                for column, recoding in options.get("recode", {}).items()
                if column == groupings[0]["by"]
            }
            shared["recode"] = recodings or None
        shared |= {"max_error": 0} if "calibration" in names else {}
        return Suite(
            [check(name, **grouping) for grouping in groupings for name in names], **shared
        )

    whole = suite(names, groupings)
    tally = read_for_charts(whole, table, read_as_of(None)).counted
    assert isinstance(tally, Tally)
    _refuse_lacking(whole, tally)
    charted = [name for name in _CHARTED if name in names and score]
    sections, notes = [], [*tally._notes, *map(str, tally._joins)]
    search = search_subgroups(names, options, tally) if intersect and groupings[1:] else None
    for grouping in [*groupings]:
        try:
            section = measure_breakdown(suite(names, [grouping])._rules, tally)
        except TooManyGroupsError:
            if not search or grouping is not groupings[-1]:
                raise
            notes.append("The intersection of all columns has too many groups to list.")
            groupings.pop()
            break
        if charted:
            section.explore = Charts(suite(charted, [grouping]), tally, values, volume)
        sections.append(section)
    parts = tuple(notes), tuple(sections), tuple(groupings)
    return Audit(tally.rows, options, advice, *parts, _search=search)


def _refuse_lacking(suite: Suite, tally: Tally) -> None:
    """A tally that was made for another suite may lack some counts."""
    if lacking := [rule for rule in suite._rules if not tally._serves(rule.need)]:
        names = series(list(dict.fromkeys(map(gap_name, lacking))), most=3)
        columns = quote_all(
            dict.fromkeys(key.column for rule in lacking for key in rule.need.grouping.keys)
        )
        raise DataError(
            f"A tally holds only the counts that its suite needs, and this one cannot give {names} "
            f"from {columns}. Audit the table itself, or give only the groups, columns and cutoff "
            "that the suite's checks use."
        )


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
    """Return `by` and `reference` for each column alone, and then for all together."""
    whole = {name: options[name] for name in ("by", "reference") if name in options}
    if isinstance(whole["by"], str):
        return [whole]
    if "reference" in whole and not (
        isinstance(whole["reference"], list) and len(whole["reference"]) == len(whole["by"])
    ):
        raise SpecError("Give reference one value for each column of by, in the same order.")
    alone = [dict(zip(whole, values, strict=True)) for values in zip(*whole.values(), strict=True)]
    return [*alone, whole] if intersect else alone


@dataclass(frozen=True)
class Charts:
    """Works out a section's sweep and frontier when it is called."""

    suite: Suite
    tally: Tally
    values: Mapping[str, float] | None
    volume: float | None

    def __call__(self) -> Tables:
        """Return the tables."""
        return _chart_figures(self.suite, self.tally, self.values, self.volume)


def _chart_figures(
    suite: Suite, tally: Tally, values: Mapping[str, float] | None, volume: float | None
) -> Tables:
    """Return the figures of the sweep and the frontier, without what the limits decided."""
    tables = chart_tables(suite, Counts(tally, read_as_of(None)), values=values, volume=volume)
    names = {rule.name: gap_name(rule) for rule in suite._rules}
    return {
        "sweep": tuple(
            {key: row[key] for key in ("cutoff", "present", "selection_rate", "accuracy")}
            | {"gaps": {names[name]: gap for name, gap in row["gaps"].items()}}
            for row in tables.get("sweep", ())
        ),
        "frontier": tuple(
            {key: value for key, value in row.items() if key != "within"}
            | {"check": names[row["check"]]}
            for row in tables.get("frontier", ())
        ),
        "caveats": tuple(
            row
            for row in tables.get("caveats", ())
            if not any(printable(name) in row["note"] for name in names)
        ),
    }
