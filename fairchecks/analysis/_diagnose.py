"""Which columns go with a gap, and what changed since the previous table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import polars as pl

from fairchecks._engines.dispatch import make_tally, preview
from fairchecks._engines.sources import find_columns, is_one_shot
from fairchecks._judge.table import read_table
from fairchecks._people import Table
from fairchecks._report.blocks import Block, Section, to_markdown, to_text
from fairchecks._report.formats import diagnosis_blocks, share_bars, share_grid, to_csv, to_json
from fairchecks._report.html import share_chart, to_html
from fairchecks._report.report import Report
from fairchecks._report.words import (
    capital,
    description_of,
    group_name,
    percent,
    plain_name,
    segment_name,
    shown,
    subject,
)
from fairchecks._spec.kinds import COLUMNS
from fairchecks._spec.rule import plan_for
from fairchecks._suite import Baseline, Suite, earlier_results, outcome_of
from fairchecks._tally.days import ONE_DAY, Day, Period, Span
from fairchecks._tally.history import History
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.text import plain_texts, printable, quote, quote_all, series
from fairchecks.analysis._associations import (
    MOST_CATEGORIES,
    OUTPUT,
    SAMPLE_ROWS,
    TOO_MANY,
    Candidate,
    ColumnChange,
    Explained,
    FailingGap,
    Levels,
    failing_gap,
    how_to_count,
    is_output,
    known_difference,
    levels_of,
    missing_difference,
    named_roles,
    real_changes,
    share_of,
    tried_changes,
)
from fairchecks.analysis._reading import name_days, require_suite
from fairchecks.analysis._words import TextResult
from fairchecks.errors import DataError, SpecError

_SHARES: dict[str, Any] = dict.fromkeys(("check", "column"), pl.String)
_SHARES |= {"explained": pl.Float64, "metric": pl.String}
_CHANGES: dict[str, Any] = dict.fromkeys(("column", "kind", "group"), pl.String)
_CHANGES |= {"before": pl.Float64, "after": pl.Float64, "value": pl.String}


class Finding(NamedTuple):
    """What the columns say of one check's gap."""

    check: str
    metric: str
    explained: Mapping[str, float | None]
    sentences: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(TextResult):
    """Which columns go with each failing gap. An association is no cause, and no justification.

    Attributes:
        report: The suite's report. Its tables hold the diagnosis too, and its page shows that.
    """

    report: Report = field(repr=False)
    _answer = "to_polars()"

    @classmethod
    def _of(
        cls,
        report: Report,
        findings: Sequence[Finding],
        changes: Sequence[ColumnChange],
        notes: Sequence[str],
    ) -> Diagnosis:
        """Put the findings into the report's tables."""
        shares = [
            (finding.check, column, share, finding.metric)
            for finding in findings
            for column, share in finding.explained.items()
        ]
        moved = [
            (
                change.column,
                change.kind,
                plain_name(change.group),
                *change.difference.shares[::-1],
                change.difference.value,
            )
            for change in changes
        ]
        said = [(finding.check, sentence) for finding in findings for sentence in finding.sentences]
        tables: dict[str, list[dict[str, Any]]] = {
            "diagnosis": [dict(zip(_SHARES, row, strict=True)) for row in shares],
            "changes": [dict(zip(_CHANGES, row, strict=True)) for row in moved],
            "diagnosis_notes": [
                {"check": check, "note": note}
                for check, note in [*said, *((None, note) for note in notes)]
            ],
        }
        return cls(
            replace(
                report,
                tables={**report.tables, **{title: (*rows,) for title, rows in tables.items()}},
            )
        )

    def to_polars(self) -> pl.DataFrame:
        """Return each `check` and `column` with the share `explained`, the largest first.

        A share may be negative, or over 1. It is null for a proxy of the group. `metric` is that of
        the check's most significant gap.
        """
        table = pl.DataFrame(self.report.tables["diagnosis"], _SHARES)
        return table.sort("explained", descending=True, nulls_last=True, maintain_order=True)

    @property
    def changes(self) -> pl.DataFrame:
        """What changed in a `column` for a `group` since the previous table, the largest first.

        The `kind` is `missing` or `distribution`. `before` and `after` are the shares of the group
        for which the column is `value`: of all its people, or of those with a value.
        """
        return pl.DataFrame(self.report.tables["changes"], _CHANGES)

    def render(self, format: Literal["text", "json", "markdown", "html", "csv"] = "text") -> str:
        """Write it as `text`, `markdown` or `csv`, or with its report as `json` or `html`."""
        match format:
            case "text":
                return f"{self}\n"
            case "markdown":
                page = Section(_TITLE, [*self._blocks(share_grid)], level=1)
                return to_markdown([page])
            case "csv":
                return to_csv(self.to_polars())
            case "json":
                return to_json(self.report.to_dict())
            case "html":
                return self.report.render("html")
        raise ValueError(f"Unknown format {format!r}. Use text, json, markdown, html or csv.")

    def _blocks(self, show_shares: Callable[[Any], Iterable[Block]]) -> Iterator[Block]:
        """By itself, its checks stand one level higher than in a report."""
        for block in diagnosis_blocks(self.report.tables, show_shares):
            yield block._replace(level=2) if isinstance(block, Section) else block

    def _terminal_blocks(self) -> Iterator[Block]:
        return self._blocks(share_bars)

    def __str__(self) -> str:
        return to_text(self._terminal_blocks()).rstrip("\n")

    def _repr_html_(self) -> str:
        return to_html(self._blocks(share_chart))


_TITLE = "Columns associated with the gaps"
_NO_CAUSE = (
    "These are associations. A column that accounts for a gap need not be its cause, and does not "
    "justify it: the column may itself be unfair. The shares overlap, and do not add up."
)
_NO_GAP = "No check has a gap beyond its limit, so there is nothing to account for."
_MOST_NAMED, _LEAST_SHARE, _CHANCE = 3, 0.1, 0.01


def of_gap(gap: FailingGap, shares: Mapping[str, tuple[Explained, Levels]]) -> Iterator[str]:
    """Name the gap, the columns that account for most of it, and the proxies."""
    first, second = (group_name(side) if side else "the rest" for side in gap.sides)
    if not shares:
        yield f"No column is left to look at for the gap between {first} and {second}."
        return
    places = [f"in {segment_name(gap.segment)}"] if gap.segment else []
    places += [name_days(gap.days)] if gap.days else []
    place = f"{capital(' '.join(places))}, the" if places else "The"
    figures = [shown(gap.metric, figure) for figure in next(iter(shares.values()))[0].figures]
    what = subject(description_of(gap.metric, gap.rule.decision_names).name, gap.positive)
    yield f"{place} {what} is {figures[0]} for {first} against {figures[1]} for {second}."
    named, proxies = 0, []
    for column, (share, levels) in shares.items():
        missing, known = missing_difference(share.people), known_difference(share.people, levels)
        value, (first_share, second_share), p_value = min(
            missing, known, key=lambda imbalance: imbalance.p_value
        )
        facts = (
            f"{value} for {percent(first_share)} of {first} and {percent(second_share)} of {second}"
        )
        if share.explained is None and missing.p_value < min(_CHANCE, known.p_value):
            named += 1
            yield f"{quote(column)} is {facts}. Check where that column comes from."
        elif share.explained is None:
            proxies.append(column)
        elif share.explained >= _LEAST_SHARE and p_value < _CHANCE and named < _MOST_NAMED:
            named += 1
            size = "all" if share.explained >= 0.995 else f"{share.explained:.0%}"
            yield f"{quote(column)} accounts for {size} of the gap: it is {facts}."
    if not named:
        yield "No column accounts for a tenth of the gap beyond chance."
    if proxies:
        yield (
            f"The groups barely overlap in {quote_all(proxies)}, so similar people cannot be "
            "compared. Such a column is a proxy for the group, and gets no share."
        )


def _of_changes(changes: Sequence[ColumnChange]) -> Iterator[str]:
    """Name the largest changes."""
    if not changes:
        yield "No column changed beyond chance for these groups since the previous table."
    for change in changes[: 2 * _MOST_NAMED]:
        now, before = map(percent, change.difference.shares)
        yield (
            f"For {group_name(change.group)}, {quote(change.column)} is now "
            f"{change.difference.value} for {now}, where it was for {before} in the previous table."
        )


def _of_left_out(columns: Mapping[str, str]) -> list[str]:
    """List the columns that were left out, by reason."""
    parts = [
        f"{quote_all([name for name in columns if columns[name] == why], most=6)} ({why})"
        for why in dict.fromkeys(columns.values())
    ]
    return [f"Not looked at: {series(parts, most=len(parts))}."] if parts else []


_MOST_COLUMNS = 500
_UNREADABLE = "a column that could not be read"


def diagnose(
    suite: Suite,
    table: object,
    columns: str | Iterable[str] | None = None,
    previous: object = None,
    *,
    as_of: Day | None = None,
    baseline: Baseline | None = None,
) -> Diagnosis:
    """Rank a table's other columns by how much of each failing gap they account for.

    Args:
        suite: The suite.
        table: A table on any engine. It is read twice, after a sample of its rows.
        columns: The columns to look at. By default, all but identifiers, times, the model's own
            outputs and those that the suite gives another role.
        previous: An earlier table, to say what changed for the groups that are harmed. With
            `time`, its rows before the judged days count, so it may be the same table.
        as_of: The day with which the suite's windows end. By default, today in UTC.
        baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.

    Raises:
        DataError: If a table does not fit the suite, is a tally or a stream, or cannot give one of
            the `columns`.

    Examples:
        >>> shares = fairchecks.analysis.diagnose(suite, table).to_polars()
    """
    suite = require_suite(suite)
    chosen = None if columns is None else plain_texts(COLUMNS.require("columns", columns))
    tables = [table] if previous is None else [table, previous]
    if any(isinstance(source, Tally | History) or is_one_shot(source) for source in tables):
        raise DataError(
            "diagnose reads a table's other columns, in several passes. A tally or a history lacks "
            "them, and a stream can be read only once. Give it a table or a file."
        )
    earlier, judged = earlier_results(suite._rules, baseline), suite._count(table, as_of)
    outcomes = [outcome_of(rule, judged.of(rule), earlier.get(rule.name)) for rule in suite._rules]
    gap_by_check = {
        rule.name: failing_gap(outcome, judged.days_of(rule))
        for rule, outcome in zip(suite._rules, outcomes, strict=True)
    }
    gaps = [gap for gap in gap_by_check.values() if isinstance(gap, FailingGap)]
    notes = [
        f"Not diagnosed: {printable(name)}, as {why}."
        for name, why in gap_by_check.items()
        if isinstance(why, str)
    ]
    report = suite._report(judged, outcomes)
    samples = [preview(source, suite._plan, SAMPLE_ROWS) for source in tables]
    candidates, left_out = _choose(suite, samples, chosen)
    if not gaps:
        return Diagnosis._of(report, [], [], notes or [_NO_GAP])
    counts = [
        _count(
            _plan(gaps, is_previous=position > 0),
            source,
            {name: candidate for name, candidate in candidates.items() if name in sample.columns},
        )
        for position, (source, sample) in enumerate(zip(tables, samples, strict=True))
    ]
    search = _ColumnRanker(counts, candidates, left_out, is_chosen=chosen is not None)
    findings = [search.finding(gap) for gap in gaps]
    _refuse_left_out(chosen, left_out)
    changes = real_changes(search.tried)
    if previous is not None:
        notes = [*_of_changes(changes), *_new_and_gone(samples), *notes]
    return Diagnosis._of(report, findings, changes, [*notes, *_of_left_out(left_out), _NO_CAUSE])


def _choose(
    suite: Suite, samples: Sequence[pl.DataFrame], chosen: Sequence[str] | None
) -> tuple[dict[str, Candidate], dict[str, str]]:
    """Return the columns to count, and the others with what they are."""
    names = samples[0].columns
    find_columns(names, dict.fromkeys(chosen or (), "columns"))
    if len(chosen or names) > _MOST_COLUMNS:
        raise SpecError(f"diagnose looks at up to {_MOST_COLUMNS} columns. Name some in columns.")
    roles = {} if chosen else named_roles(suite._rules)
    choices = {
        name: roles.get(name)
        or how_to_count(
            name,
            [sample.get_column(name) for sample in samples if name in sample.columns],
            is_chosen=bool(chosen),
        )
        for name in chosen or names
    }
    left_out = {name: why for name, why in choices.items() if isinstance(why, str)}
    _refuse_left_out(chosen, left_out)
    return {
        name: choice for name, choice in choices.items() if isinstance(choice, Candidate)
    }, left_out


def _refuse_left_out(chosen: Sequence[str] | None, left_out: Mapping[str, str]) -> None:
    for name in (name for name in chosen or () if name in left_out):
        raise DataError(f"{quote(name)} (set in columns) is {left_out[name]}. Leave it out.")


def _new_and_gone(samples: Sequence[pl.DataFrame]) -> Iterator[str]:
    now, before = (sample.columns for sample in samples)
    for which, names, other_names in (("this", now, before), ("the previous", before, now)):
        if alone := [name for name in names if name not in other_names]:
            yield f"Only {which} table has {quote_all(alone)}."


def _days(gap: FailingGap, *, is_previous: bool) -> Span | None:
    """Return the days to look at: those that fail, or in the previous table all before them."""
    if is_previous and gap.days and gap.days.first:
        return Span(None, gap.days.first - ONE_DAY)
    return gap.days


def _plan(gaps: Sequence[FailingGap], *, is_previous: bool) -> Plan:
    spans = [_days(gap, is_previous=is_previous) for gap in gaps]
    plan = plan_for(map(FailingGap.on, gaps, spans))
    column, *others = {gap.rule.time for gap in gaps}
    if column is None or others:
        return plan
    return replace(plan, period=Period(column, tuple(dict.fromkeys(filter(None, spans)))))


def _count(plan: Plan, table: object, candidates: Mapping[str, Candidate]) -> dict[str, Tally]:
    """Return a tally for each column that can be counted. One faulty column hides no other."""

    def run(names: Sequence[str]) -> dict[str, Tally]:
        wide = [
            group_by.with_key(candidates[name].key) for group_by in plan.group_bys for name in names
        ]
        columns = dict.fromkeys(names, "columns") | plan.columns
        tally = make_tally(replace(plan, group_bys=(*dict.fromkeys(wide),), columns=columns), table)
        return dict.fromkeys(names, tally)

    def halve(names: Sequence[str]) -> dict[str, Tally]:
        try:
            return run(names) if names else {}
        except DataError:
            half = len(names) // 2
            return halve(names[:half]) | halve(names[half:]) if half else {}

    try:
        return run(list(candidates)) if candidates else {}
    except DataError:
        make_tally(plan, table)  # which raises if the fault is in the suite's own columns
        return halve(list(candidates))


class _ColumnRanker:
    """Tries each column on each gap. It adds to `left_out`, and gathers changes in `tried`."""

    def __init__(
        self,
        counts: Sequence[Mapping[str, Tally]],
        candidates: Mapping[str, Candidate],
        left_out: dict[str, str],
        *,
        is_chosen: bool,
    ) -> None:
        self._counts, self._candidates, self._is_chosen = counts, candidates, is_chosen
        self._left_out = left_out
        self.tried: list[ColumnChange] = []

    def finding(self, gap: FailingGap) -> Finding:
        """Return what the columns say of a gap, the largest share first."""
        rule, shares = gap.rule, dict[str, tuple[Explained, Levels]]()
        for name, candidate in self._candidates.items():
            if name in rule.by or not (tables := self._tables(gap, name)):
                continue
            if tables[1:] and not candidate.holds_days:
                levels = levels_of(candidate, [table.cells for table in tables])
                self.tried += tried_changes(gap, name, tables, levels)
            levels = levels_of(candidate, [tables[0].cells])
            if name not in (*rule.within, *rule.per) and (
                share := share_of(gap, tables[0], levels)
            ):
                shares[name] = share, levels
        ranked = sorted(
            shares,
            key=lambda name: (shares[name][0].explained is None, -(shares[name][0].explained or 0)),
        )
        sentences = of_gap(gap, {name: shares[name] for name in ranked})
        explained = {name: shares[name][0].explained for name in ranked}
        return Finding(rule.name, gap.metric.name, explained, list(sentences))

    def _tables(self, gap: FailingGap, name: str) -> list[Table]:
        """Return the cells by a column in each table that has them, unless it is left out."""
        if name not in self._counts[0]:
            self._left_out[name] = _UNREADABLE
            return []
        key, tables = self._candidates[name].key, []
        for position, counts in enumerate(self._counts):
            if name in counts:
                rule = gap.on(_days(gap, is_previous=position > 0))
                need = rule.need._replace(group_by=rule.need.group_by.with_key(key))
                tables.append(read_table(rule, counts[name]._cells(need)))
        if tables[1:] and not tables[1].cells.people.any():
            before = f" before {gap.days.first}" if gap.days and gap.days.first else ""
            raise DataError(f"The previous table has no rows{before} to compare with.")
        values, codes = tables[0].cells[key]
        if len(values) > 10 * MOST_CATEGORIES:
            self._left_out[name] = TOO_MANY
        elif not self._is_chosen and is_output(gap, tables[0], codes):
            self._left_out[name] = f"{OUTPUT}, or as good as it"
        else:
            return tables
        return []
