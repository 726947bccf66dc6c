"""The suite: the one path from a table to a verdict, which every entry point uses."""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, Literal, Self, TypeVar, Unpack, cast

import polars as pl

from fairchecks._engines.dispatch import make_tally
from fairchecks._engines.sources import is_one_shot
from fairchecks._judge.baseline import UnusableBaselineError, is_usable
from fairchecks._judge.days import Counts, refuse_idle_window
from fairchecks._judge.gate import judge_for_report, refuse_unfit
from fairchecks._judge.verdict import Outcome
from fairchecks._records import Days, GroupRate, Result
from fairchecks._report.alerts import logged
from fairchecks._report.describe import conflicts_among, describe
from fairchecks._report.narrator import against_limit
from fairchecks._report.report import Report, enforce, enforce_when_run
from fairchecks._spec.check import Check
from fairchecks._spec.document import (
    FORMAT_VERSION,
    AboutEntries,
    read_about,
    read_document,
    resolve_all,
)
from fairchecks._spec.options import OPTIONS, Options, read_options, thaw
from fairchecks._spec.resolve import measure_of
from fairchecks._spec.rule import Rule, period_of, plan_for, refuse_objections, refuse_unaddable
from fairchecks._storage.files import write_whole
from fairchecks._storage.locations import (
    Name,
    check_options,
    check_url,
    is_name,
    is_url,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.days import AsOf, Day, read_as_of
from fairchecks._tally.group_by import GroupBy, Key
from fairchecks._tally.history import History
from fairchecks._tally.partitions import PartitionId, Timeline, partition_id
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import EmptyWindow, Tally, Window
from fairchecks._util.extras import guard_pandera
from fairchecks._util.pickles import through_dict
from fairchecks._util.text import plain_text, printable, quote, series
from fairchecks.errors import DataError, SpecError

Baseline = Report | Name
# The suite itself cannot make its first baseline, since it needs one.
_MAKE_ONE = "To make a baseline, run this check with a limit and no max_worsening."


def earlier_results(rules: Sequence[Rule], given: Baseline | None) -> dict[str, Result]:
    """Return a result for each rule that compares with a report. `given` replaces their own."""
    wanting = [rule for rule in rules if rule.max_worsening is not None and not rule.present_model]
    if given is not None and not wanting:
        raise SpecError(
            "A baseline report is given, but no check would be compared with it. Set "
            "max_worsening, on checks that have no baseline_prediction or baseline_score."
        )
    if not (isinstance(given, Report | None) or is_name(given)):
        raise SpecError(f"baseline must be a Report or its path, not a {type(given).__name__}.")
    load: Callable[..., Report] = cache(Report.load)
    results = {}
    for rule in wanting:
        check_url(rule.baseline or "", "The baseline", DataError)  # the report will show it
        source = rule.baseline if given is None else given
        if source is None:
            raise SpecError(
                f"The check {quote(rule.name)} has max_worsening but no baseline. Give an earlier "
                "report as baseline, or the present model's column as baseline_prediction. "
                f"{_MAKE_ONE}"
            )
        results[rule.name] = _find(rule, source if isinstance(source, Report) else load(source))
    return results


def _measure(result: Result) -> str:
    try:
        return measure_of(Check.from_dict(result.check))
    except SpecError:  # an option of a newer release
        return result.name


def _find(rule: Rule, report: Report) -> Result:
    """Go by the name, or else by what is measured, which a new name or severity leaves alone."""
    if report.hidden_under is not None:
        raise DataError("The baseline's counts are hidden. Use the whole report.")
    wanted = measure_of(rule.check)
    named = [result for result in report.results if result.name == rule.name]
    alike = named or [result for result in report.results if _measure(result) == wanted]
    subject = f"The baseline cannot serve the check {quote(rule.name)}"
    if not alike:
        names = series([f"'{printable(result.name)}'" for result in report.results])
        hint = "" if rule.limit.is_set else " To compare ratios, set a min_ratio, however low."
        raise DataError(f"{subject}: it has only {names}. {_MAKE_ONE}{hint}")
    result = alike[0]
    then, now = _question(result.check), _question(rule.check.to_dict())
    if differing := [option for option in now if then[option] != now[option]]:
        raise DataError(
            f"{subject}, since they differ in {series(differing)}: there it measures "
            f"'{printable(_measure(result))}', and here '{printable(wanted)}'. {_MAKE_ONE}"
        )
    if not rule.metric.is_by_class and any(row.positive for row in result.groups):
        raise DataError(f"{subject}: it has a figure for each class, not one for all. {_MAKE_ONE}")
    if not is_usable(result):
        raise DataError(f"{subject}: it has no gap to compare with. {result.message}")
    mirror = rule.metrics[-1]
    if mirror.is_mirror and all(row.metric != mirror.name for row in result.groups):
        mirrored = (_mirrored(row, mirror.name) for row in result.groups)
        return replace(result, groups=(*result.groups, *mirrored))
    return result


def _mirrored(row: GroupRate, metric: str) -> GroupRate:
    """Return the rate of the negative decisions, for a report that has only the positive ones."""
    value, lower, upper = (None if x is None else 1 - x for x in (row.value, row.upper, row.lower))
    difference = row.difference and -row.difference
    other = None if value is None or difference is None else value - difference
    ratio = value / other if value is not None and other else None
    figures = {"value": value, "difference": difference, "ratio": ratio}
    return replace(row, metric=metric, numerator=None, lower=lower, upper=upper, **figures)  # type: ignore[arg-type]


# A check that is named by hand may read a new model's columns, but must ask the same question.
_QUESTION = ("criterion", "metric", *(name for name, each in OPTIONS.items() if each.is_question))


def _question(check: Mapping[str, Any]) -> dict[str, object]:
    asked = {
        option: _unordered(check.get(option)) if option == "recode" else check.get(option)
        for option in _QUESTION
    }
    return asked | {"min_ratio": "min_ratio" in check}


def _unordered(value: object) -> object:
    """Return a `recode` in a form that does not depend on the order of its lists."""
    if isinstance(value, Mapping):
        return {key: _unordered(item) for key, item in value.items()}
    return {*map(plain_text, value)} if isinstance(value, list) else value


AnyTable = TypeVar("AnyTable")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Suite:
    """Checks, and the options that they share.

    Args:
        checks: The checks, at least one.
        about: What its reports say of it, such as the model or the reason for the limits.
        **options: Values for every check that does not set its own.

    Raises:
        SpecError: If a check is incomplete, contradicts itself or could not fail.

    Examples:
        >>> checks = [fairchecks.demographic_parity(min_ratio=0.8)]
        >>> suite = fairchecks.Suite(checks, by="sex", prediction="approved")
        >>> suite.evaluate(table).passed
        False
    """

    _declared: tuple[Check, ...]
    _options: Mapping[str, Any]
    _rules: tuple[Rule, ...]
    _about: Mapping[str, str]
    # What its reports call it where it has no name, as a contract's table. No tally records it.
    _title: str | None = None

    def __init__(
        self,
        checks: Iterable[Check] | Check,
        *,
        about: AboutEntries | None = None,
        **options: Unpack[Options],
    ) -> None:
        many = isinstance(checks, Iterable) and not isinstance(checks, str | Mapping)
        declared = tuple(checks) if many else (checks,)  # type: ignore[arg-type]
        shared = read_options(options)
        object.__setattr__(self, "_about", read_about(about))
        object.__setattr__(self, "_declared", declared)
        object.__setattr__(self, "_options", shared)
        object.__setattr__(self, "_rules", resolve_all(declared, shared))  # type: ignore[arg-type]

    @property
    def name(self) -> str | None:
        """The suite's title, if it has one."""
        return self._options.get("name")

    @property
    def checks(self) -> tuple[Check, ...]:
        """The checks, each with the suite's options applied, so that it can stand alone."""
        return tuple(rule.check for rule in self._rules)

    @property
    def _runnable_checks(self) -> tuple[Check, ...]:
        """The same, for a tool that stores them apart, and so would lose what is wrong with it."""
        refuse_objections(self._rules)
        return self.checks

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the checks, as reports give them."""
        return tuple(rule.name for rule in self._rules)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Make a suite from the mapping that its YAML holds."""
        checks, options = read_document(data)
        return cls(checks, **options)

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping that the suite's YAML holds."""
        options = {name: thaw(value) for name, value in self._options.items()}
        checks = [check.to_dict() for check in self._declared]
        about = {"about": dict(self._about)} if self._about else {}
        return {"version": FORMAT_VERSION, **about, **options, "checks": checks}

    def _with_about(self, about: AboutEntries | None) -> Self:
        """Return the suite with further entries of `about`, which replace its own."""
        if not (more := read_about(about)):
            return self
        suite = copy.copy(self)
        object.__setattr__(suite, "_about", {**self._about, **more})
        return suite

    def _with_title(self, title: str | None) -> Self:
        """Return the suite with a name for its reports, in case it has none."""
        suite = copy.copy(self)
        object.__setattr__(suite, "_title", title)
        return suite

    def __copy__(self) -> Self:
        """Keep what the suite's mapping does not hold, which a copy by way of a pickle loses."""
        suite = object.__new__(type(self))
        vars(suite).update({field.name: getattr(self, field.name) for field in fields(self)})
        return suite

    def _with_objections_of(self, parts: Iterable[Suite]) -> Self:
        """Return a suite made of others' checks, which cannot run where one of those could not."""
        objections = (rule.objection for part in parts for rule in part._rules)
        rules = (
            replace(r, objection=objection)
            for r, objection in zip(self._rules, objections, strict=True)
        )
        suite = copy.copy(self)
        object.__setattr__(suite, "_rules", tuple(rules))
        return suite

    @classmethod
    def from_yaml(cls, source: Name, *, storage_options: StorageOptions | None = None) -> Self:
        """Read a suite from a YAML or JSON file or URL, or from text that has several lines."""
        from fairchecks._spec import yaml

        is_text = isinstance(source, str) and ("\n" in source or source.startswith('{"'))
        if is_text:
            check_options(storage_options)
            document = yaml.load(str(source), "YAML")
        else:
            document = yaml.load_file(locate_one(source, "The suite", storage_options))
        try:
            return cls.from_dict(document.data)
        except SpecError as error:
            raise SpecError(f"{document.locate(getattr(error, 'place', ()))}: {error}") from None

    def to_yaml(
        self, path: Name | None = None, *, storage_options: StorageOptions | None = None
    ) -> str:
        """Return the suite as YAML, and write it to `path` if there is one."""
        from fairchecks._spec import yaml

        text = yaml.dump(self.to_dict())
        check_options(storage_options, path)
        if path is not None:
            write_whole(locate_one(path, "The suite's path", storage_options), text.encode())
        return text

    def tally(self, table: object, *, partition: PartitionId | None = None) -> Tally:
        """Read a table once, in the columns that the checks use, and keep only counts.

        Args:
            table: The table.
            partition: An ID for its rows, such as their day. A tally needs one to be saved,
                unless the suite has `time`. Each day is then a partition, and naming it lets
                the tally replace that day in a history, however few rows it has.

        Raises:
            DataError: If the table lacks a column, or a partition's values do not fit the suite.
            SpecError: If a check cannot be judged from counts that add up.
        """
        for rule in self._rules:
            refuse_unaddable(
                rule, "Evaluate the whole table, or move that check to a suite of its own."
            )
        name = None if partition is None else partition_id(partition)
        tally = replace(self._read(table), _suite_name=self.name or "")
        if name is None and not tally._day_keys:
            return tally
        refuse_unfit(self._rules, tally)  # or it would replace a sound one, and spoil later nights
        if name is None:
            return tally
        if tally._day_keys and set(tally.partitions) - {str(Timeline([name]).day_of(name))}:
            raise DataError(
                f"The table has rows of other days than the partition {quote(name)}. With time, "
                "each day is a partition, so leave partition out."
            )
        return tally._of_partition(name)

    @cached_property
    def _plan(self) -> Plan:
        return plan_for(self._rules)

    @cached_property
    def _plan_with_labels(self) -> Plan:
        """The plan that also gives the accuracy of two models that are compared."""
        further = [rule.accuracy for rule in self._rules if rule.accuracy]
        # A label that another check reads as a number is no yes or no.
        further = [
            r for r in further if r.label and r.label.key not in map(Key, self._plan.numeric)
        ]
        return plan_for([*self._rules, *further]) if further else self._plan

    def _read(self, table: object, as_of: AsOf | None = None) -> Tally:
        """Count a table. With `as_of`, the rows that no check needs on that day may be skipped."""
        plan = replace(self._plan, period=as_of and period_of(self._rules, as_of))
        if self._plan_with_labels != self._plan and not is_one_shot(table):
            labels = self._plan_with_labels.columns.keys() - self._plan.columns.keys()
            try:
                return make_tally(replace(self._plan_with_labels, period=plan.period), table)
            except DataError as error:
                # No verdict needs those labels, so they alone may be absent or faulty.
                if not any(quote(label) in str(error) for label in labels):
                    raise
        return make_tally(plan, table)

    def _count(self, table: object, as_of: Day | AsOf | None = None) -> Counts:
        """Get the counts of a table, a tally or a history."""
        if isinstance(table, Counts):
            return table
        day = read_as_of(as_of)
        if isinstance(table, History):
            refuse_objections(self._rules)
            return Counts(table._contents(), day)
        if isinstance(table, Tally):
            return Counts(table, day)
        for rule in self._rules:
            refuse_idle_window(rule)  # before the scan, which may be long
        if is_one_shot(table) or period_of(self._rules, day) is None:
            return Counts(self._read(table), day)
        return Counts(self._read(table, day), day, partial(_days_in, table))

    def evaluate(
        self,
        table: object,
        *,
        as_of: Day | None = None,
        baseline: Baseline | None = None,
        about: AboutEntries | None = None,
    ) -> Report:
        """Judge a table, a tally or a history. A check that fails does not raise.

        Args:
            table: The table, tally or `History`.
            as_of: The day that the run is for, with which windows end. By default, today in UTC.
            baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.
            about: What the report should say of this run, beside the suite's own `about`.

        Raises:
            DataError: If the table does not fit the suite.
        """
        suite, earlier = self._with_about(about), earlier_results(self._rules, baseline)
        return logged(suite._judge(suite._count(table, as_of), earlier))

    def _judge(self, counts: Counts, earlier: Mapping[str, Result]) -> Report:
        tallies = [*map(counts.of, self._rules)]
        if isinstance(counts.counted, Window) and all(isinstance(t, EmptyWindow) for t in tallies):
            counts.counted._cells(self._rules[0].need)  # which says what its tallies lack
        outcomes = (
            outcome_of(rule, tally, earlier.get(rule.name))
            for rule, tally in zip(self._rules, tallies, strict=True)
        )
        return self._report(counts, outcomes)

    def _report(self, counts: Counts, outcomes: Iterable[Outcome]) -> Report:
        described = (
            describe(outcome, _days(counts, rule))
            for rule, outcome in zip(self._rules, outcomes, strict=True)
        )
        results, shareable, are_light = zip(*described, strict=True)
        conflicts = partial(conflicts_among, self._rules, results, [*map(counts.of, self._rules)])
        judged = counts.account(self._rules)
        tables = {
            "partitions": tuple(
                {"partition": part.partition, "rows": part.rows} for part in judged.parts
            ),
            "joins": tuple(
                match._asdict() | {"columns": list(match.columns)} for match in judged.joins
            ),
        }
        return Report(
            results,
            judged.rows,
            self.name or self._title,
            self._digest,
            notes=(*judged.notes, *map(str, judged.joins)),
            conflicts=conflicts if all(are_light) else conflicts(),  # type: ignore[arg-type]
            tables={title: rows for title, rows in tables.items() if rows},
            # What was assumed of files and partitions counts no people. What a join matched does.
            _shareable_notes=tuple(dict.fromkeys(chain(judged.notes, *shareable))),
            about=dict(self._about),
            sources=judged.sources,
            as_of=counts.as_of.day,
        )

    def validate(
        self,
        table: AnyTable,
        *,
        as_of: Day | None = None,
        baseline: Baseline | None = None,
        eager: bool = True,
        about: AboutEntries | None = None,
    ) -> AnyTable:
        """Return the same table back, still lazy if it was, unless a check blocks.

        Whatever comes next runs a lazy table's plan again, and may get other rows. To write the
        very rows that were judged, use `publish`. A check that neither passes nor blocks gives a
        `FairnessWarning`, unless it is `info`.

        Args:
            table: The table, tally or `History`.
            as_of: The day that the run is for, with which windows end. By default, today in UTC.
            baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.
            eager: If false, a Polars LazyFrame is checked only when it is collected or sunk, in
                that same run. All its rows are then held in memory.
            about: What the report should say of this run, beside the suite's own `about`.

        Raises:
            FairnessError: If a check blocks.
            DataError: If the table does not fit the suite, or is a stream that reading uses up.
        """
        return _gate(self._with_about(about), table, as_of, baseline, eager)

    def publish(
        self,
        table: object,
        destination: Name,
        *,
        format: Literal["parquet", "delta"] = "parquet",
        mode: Literal["error", "append", "overwrite", "overwrite_partitions"] | None = None,
        quarantine: Name | None = None,
        history: History | Name | None = None,
        as_of: Day | None = None,
        baseline: Baseline | None = None,
        storage_options: StorageOptions | None = None,
        about: AboutEntries | None = None,
    ) -> Report:
        """Write a table once, judge what was written, and publish it unless a check blocks.

        The destination changes all at once, and only on a pass.

        Args:
            table: A Polars, PyArrow, pandas or DuckDB table, or an Arrow stream.
            destination: The path or URL of a Parquet file, or of a Delta table.
            format: Which of the two it is.
            mode: What to do where a Delta table exists. By default, that is an error.
                `overwrite_partitions` replaces those that the rows fall in. A Parquet file is
                always overwritten.
            quarantine: A folder that keeps the rows that are stopped, with their report.
            history: A `History` or its folder. The rows are judged together with it, and by
                themselves. It gains their counts once they are published.
            as_of: The day that the run is for, with which windows end. By default, today in UTC.
            baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.
            storage_options: The arguments of fsspec's file system, for the URLs.
            about: What the report should say of this run, beside the suite's own `about`.

        Raises:
            FairnessError: If a check blocks.
            DataError: If the table does not fit the suite or the destination.
            StorageError: If an object store fails.

        Examples:
            >>> check = fairchecks.demographic_parity(by="sex", min_ratio=0.5)
            >>> lenient = fairchecks.Suite(check, prediction="approved")
            >>> lenient.publish(table.lazy(), "loans.parquet", quarantine="held").rows
            400
        """
        from fairchecks._publish.new_rows import NewRows
        from fairchecks._publish.publication import Publication

        if history is not None and not isinstance(history, History):
            history = History(history, storage_options=storage_options if is_url(history) else None)
        publication = Publication.of(
            destination, format, mode, quarantine, history, storage_options
        )
        suite, earlier = self._with_about(about), earlier_results(self._rules, baseline)
        new_rows = NewRows(suite, read_as_of(as_of), history, publication.destination, mode)

        def judge(staged: object) -> Report:
            report = suite._judge(new_rows.counts(staged), earlier)
            # The staged file is no source that a reader could find.
            report = enforce(logged(replace(report, sources=())), depth=4)
            if history is not None:
                history._try_writing()
            return report

        report = publication.run(table, judge, self._plan.columns)
        new_rows.add_to_history()
        return report

    @cached_property
    def _digest(self) -> str:
        checks = json.dumps([rule.check.to_dict() for rule in self._rules], sort_keys=True)
        return f"sha256:{hashlib.sha256(checks.encode()).hexdigest()}"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Suite):
            return NotImplemented
        return (self.name, self._digest, self._about) == (other.name, other._digest, other._about)

    def __hash__(self) -> int:
        return hash(self._digest)

    def __set_name__(self, owner: type, name: str) -> None:
        guard_pandera()  # it may be a model's, and have been made before pandera was imported

    def __reduce__(self) -> tuple[Any, ...]:
        return through_dict(self)

    def __repr__(self) -> str:
        options = [f"{name}={thaw(value)!r}" for name, value in self._options.items()]
        options += [f"about={self._about!r}"] if self._about else []
        return f"Suite({', '.join([repr(list(self._declared)), *options])})"


def outcome_of(rule: Rule, tally: Tally, earlier: Result | None) -> Outcome:
    """Judge a check, or say why its baseline cannot serve."""
    try:
        return judge_for_report(rule, tally, earlier)
    except UnusableBaselineError as error:
        why = against_limit(*error.args)
        raise DataError(f"The baseline of {quote(rule.name)} has no gap. {why}") from None


def _days(counts: Counts, rule: Rule) -> Days | None:
    span = counts.days_of(rule)
    return None if span is None else Days(*(day.isoformat() if day else None for day in span))


def _days_in(table: object, column: str) -> list[str]:
    """List the days on which a table has rows."""
    key = Key(column, "day")
    plan = Plan((GroupBy((key,)),), {column: "time"}, is_first_pass=True)
    return list(make_tally(plan, table).partitions)


def _gate(
    suite: Suite, table: AnyTable, as_of: Day | None, baseline: Baseline | None, eager: bool
) -> AnyTable:
    if not isinstance(eager, bool):
        raise SpecError(f"eager must be true or false, not {quote(eager)}.")
    if not eager:
        return cast("AnyTable", _deferred(suite, table, as_of, baseline))
    if is_one_shot(table):
        raise DataError(
            f"validate hands the table back, but reading may use up a {type(table).__name__}. "
            "Use evaluate and check report.passed, or use publish."
        )
    enforce(suite.evaluate(table, as_of=as_of, baseline=baseline), depth=3)
    return table


def _deferred(
    suite: Suite, table: object, as_of: Day | None, baseline: Baseline | None
) -> pl.LazyFrame:
    if not isinstance(table, pl.LazyFrame):
        raise SpecError(
            f"eager=False needs a Polars LazyFrame, and a {type(table).__name__} has no plan to "
            "hold the check. Pass table.lazy(), or leave eager out."
        )
    earlier = earlier_results(suite._rules, baseline)
    read_as_of(as_of)  # a slip shows now, but "today" is the day on which the plan runs
    return enforce_when_run(
        table, lambda rows: logged(suite._judge(suite._count(rows, as_of), earlier))
    )


def as_suite(checks: tuple[Any, ...], options: Options) -> Suite:
    """Take a suite, a list of checks or several checks, with options for the last two."""
    if len(checks) != 1:
        return Suite(checks, **options)
    if not isinstance(checks[0], Suite):
        return Suite(checks[0], **options)
    if options:
        raise SpecError("A suite has its own options. Set them on the suite, or pass its checks.")
    return checks[0]


def evaluate(
    table: object,
    /,
    *checks: Check | Iterable[Check] | Suite,
    as_of: Day | None = None,
    about: AboutEntries | None = None,
    **options: Unpack[Options],
) -> Report:
    """Judge a table by some checks. Short for `Suite(checks, **options).evaluate(table)`.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="approved", min_ratio=0.8)
        >>> fairchecks.evaluate(table, check).results[0].verdict
        'fail'
    """
    return as_suite(checks, options).evaluate(table, as_of=as_of, about=about)


def validate(
    table: AnyTable,
    /,
    *checks: Check | Iterable[Check] | Suite,
    as_of: Day | None = None,
    eager: bool = True,
    about: AboutEntries | None = None,
    **options: Unpack[Options],
) -> AnyTable:
    """Gate a table by some checks. Short for `Suite(checks, **options).validate(table)`.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="approved", min_ratio=0.5)
        >>> fairchecks.validate(table, check) is table
        True
    """
    return _gate(as_suite(checks, options)._with_about(about), table, as_of, None, eager)
