# Dagster reads the annotations of the step's function, so they are not postponed here.
"""One step that runs a suite on an asset, with an asset check for each of its checks."""

import datetime as dt
import hashlib
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

import dagster as dg

from fairchecks import DataError, Report, Result, SpecError, Suite, scan
from fairchecks._integration import (
    Day,
    Job,
    Name,
    RunInterval,
    has_time,
    is_name,
    locate,
    refuse_same_ids,
    report_file,
    slug,
    tables,
    words,
)

_Context = dg.AssetCheckExecutionContext
_Partitions = dg.PartitionsDefinition[Any] | None
_ONE_DAY = dt.timedelta(days=1)


class _Dimension(NamedTuple):
    """A run's key in one dimension of an asset's partitions."""

    name: str
    key: str
    window: dg.TimeWindow | None

    @property
    def is_time(self) -> bool:
        return self.window is not None or bool(re.match(r"\d{4}-\d\d", self.key))

    @property
    def interval(self) -> RunInterval | None:
        if self.window is None:
            return None
        # A window excludes its end.
        return RunInterval(self.window.start, self.window.end - dt.timedelta(microseconds=1))

    def last_day(self, suite: Suite, table: object, *, has_history: bool) -> Day | None:
        """Return the day on which its last rows lie."""
        if interval := self.interval:
            return interval.last_day(suite, table, needs_whole_days=has_history)
        return day.group() if (day := re.match(r"\d{4}-\d\d-\d\d", self.key)) else None

    @property
    def has_several_days(self) -> bool:
        # A day on which the clocks go back has 25 hours.
        return self.window is not None and self.window.end - self.window.start >= 2 * _ONE_DAY


def _dimensions(partitions: _Partitions, context: _Context) -> list[_Dimension]:
    def dimension(name: str, definition: _Partitions, key: str) -> _Dimension:
        if isinstance(definition, dg.TimeWindowPartitionsDefinition):
            return _Dimension(name, key, definition.time_window_for_partition_key(key))
        return _Dimension(name, key, None)

    if partitions is None:
        return []
    if not isinstance(partitions, dg.MultiPartitionsDefinition):
        return [dimension("partition", partitions, context.partition_key)]
    keys = partitions.get_partition_key_from_str(context.partition_key).keys_by_dimension
    return [
        dimension(part.name, part.partitions_def, keys[part.name])
        for part in partitions.partitions_defs
    ]


def _place_in(history: Name, dimensions: list[_Dimension], suite: Suite) -> tuple[Name, str | None]:
    """Return the history that a run's rows belong to, and their ID there if they need one."""
    times = [dimension for dimension in dimensions if dimension.is_time]
    if len(times) > 1 or not (times or has_time(suite)):
        raise SpecError(
            "A window pools partitions, so history needs one dimension of time: a time-based "
            "definition, or keys that begin as 2026-01-31 does. Otherwise leave history out."
        )
    for name, key, _ in (dimension for dimension in dimensions if not dimension.is_time):
        history = locate(history, "history") / f"{quote(name, safe='')}={quote(key, safe='')}"
    # Without an ID, rows replace their whole days. An hour's would then replace the earlier hours.
    if not times or (has_time(suite) and times[0].has_several_days):
        return history, None
    return history, times[0].key


# Metadata lives in Dagster's own database.
_MOST_GROUPS = 50
_COLUMNS = {
    "group": "string",
    "metric": "string",
    "value": "float",
    "count": "string",
    "verdict": "string",
}


def _check_result(key: dg.AssetCheckKey, result: Result, rows: int) -> dg.AssetCheckResult:
    """Return a check's outcome. Only one that blocks has the severity that holds assets back."""
    shown = tables.abridge(result, _MOST_GROUPS).groups
    records = [
        dg.TableRecord(
            {
                "group": words.segment_name({**(row.segment or {}), **row.group}),
                "metric": words.subject(row.metric, row.positive),
                "value": row.value,
                "count": words.counts_of(row),
                "verdict": row.verdict,
            }
        )
        for row in shown
    ]
    schema = dg.TableSchema([dg.TableColumn(name, kind) for name, kind in _COLUMNS.items()])
    metadata = {
        "verdict": result.verdict,
        "reason": result.reason,
        "message": result.message,
        "notes": "\n".join(words.remarks(result)) or None,
        "value": result.observed.value,
        "lower": result.observed.lower,
        "upper": result.observed.upper,
        **result.limit,
        "rows": rows,
        "groups": dg.MetadataValue.table(records, schema),
        "groups_omitted": len(result.groups) - len(shown) or None,
    }
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=result.verdict == "pass",
        severity=dg.AssetCheckSeverity.ERROR if result.blocking else dg.AssetCheckSeverity.WARN,
        metadata={name: value for name, value in metadata.items() if value is not None},
    )


def _error_result(key: dg.AssetCheckKey, error: Exception) -> dg.AssetCheckResult:
    """Return the outcome of a check that could not run, which blocks at any severity."""
    message = f"The fairness check could not run. {type(error).__name__}: {error}"
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=False,
        severity=dg.AssetCheckSeverity.ERROR,
        metadata={"verdict": "error", "message": message},
    )


_About = Mapping[str, Any]
_Asset = dg.AssetsDefinition | dg.AssetSpec | dg.SourceAsset | dg.AssetKey | str | Sequence[str]


def asset_checks(
    suite: Suite | Name,
    *,
    asset: _Asset,
    blocking: bool = True,
    path: Name | Sequence[Name] | Callable[[_Context], object] | None = None,
    report_path: Name | Callable[[_Context], Name] | None = None,
    as_of: Day | Callable[[_Context], Day] | None = None,
    baseline: Name | None = None,
    about: _About | Callable[[_Context], _About] | None = None,
    history: Name | None = None,
    last: int | None = None,
    days: int | None = None,
    max_missing_days: int | None = None,
) -> dg.AssetChecksDefinition:
    """Return an asset check for each check of a suite. They run as one step, in one scan.

    Args:
        suite: The suite, or the path of its YAML.
        asset: The asset, or its key. Its value is the table, or the path or URL of that.
        blocking: Whether a check that blocks, or an error, holds back the assets downstream.
        path: In place of the asset's value, what `fairchecks.scan` takes. Or a function of the
            check's context that returns that, or any table.
        report_path: A file for the whole report, whose suffix sets the format, or a function of
            the context that returns one.
        as_of: The day with which windows end, or a function of the context that returns it. By
            default it is the last day of the run's partition, or else today.
        baseline: The file of an earlier JSON report, for `max_worsening`.
        about: What the report should say of this run, or a function of the context that returns it.
        history: A history's folder. The run's partition goes into it, and the window that ends
            there is judged.
        last: The window's number of partitions, unless the suite chooses its days.
        days: In place of `last`, its number of days.
        max_missing_days: The most of its days that may have no partition.

    Raises:
        SpecError: If the suite is wrong, or the arguments do not fit together.

    Examples:
        >>> checks = fairchecks.dagster.asset_checks(suite, asset="decisions")
        >>> [spec.blocking for spec in checks.check_specs]
        [True]
    """
    if not isinstance(suite, Suite) and not is_name(suite):
        raise SpecError(f"suite must be a Suite or its path, not a {type(suite).__name__}.")
    if not isinstance(blocking, bool):
        raise SpecError(f"blocking must be True or False, not {blocking!r}.")
    checks = suite if isinstance(suite, Suite) else Suite.from_yaml(suite)
    refuse_same_ids(checks.names)
    job = Job(
        suite_source=[] if isinstance(suite, Suite) else [locate(suite, "The suite")],
        baseline=baseline,
        history=history,
        last=last,
        days=days,
        max_missing_days=max_missing_days,
    )
    key, partitions, value_type = _describe(asset)
    _refuse_misfits(job, checks, path, is_partitioned=partitions is not None)
    if path is None and value_type is not None and value_type.is_nothing:
        raise SpecError(f"The asset {key.to_user_string()} returns no value to check. Set path.")

    def evaluate(context: _Context, value: object, run: Job) -> Report:
        source = value if path is None else _given(path, context)
        names = [source] if is_name(source) else source if isinstance(source, list | tuple) else []
        run.tables = [name for name in names if is_name(name)]
        run.outputs = report_file(_given(report_path, context))
        loaded = run.load(lambda: checks._with_about(_given(about, context)))
        dimensions = _dimensions(partitions, context)
        run.as_of = _given(as_of, context)
        if history is not None:
            run.history, run.partition = _place_in(history, dimensions, checks)
        if source is None or "" in run.tables:
            raise DataError(
                "The asset's value, or what path gives, is empty. Return the table, or set path."
            )
        is_files = bool(names) and len(run.tables) == len(names)
        table = scan(run.tables) if is_files else source
        if run.as_of is None:
            last_days = (
                dimension.last_day(loaded, table, has_history=history is not None)
                for dimension in dimensions
            )
            run.run_day = next(filter(None, last_days), None)
            if path is None or history is not None:
                spans = (each.interval.days for each in dimensions if each.interval)
                run.run_days = next((span for span in spans if span.first != span.last), None)
        report = run.evaluate(loaded, table)
        context.log.info(report.render("text"))
        run.outputs.write(report)
        return report

    def results(context: _Context, value: object) -> Iterator[dg.AssetCheckResult]:
        # A key prefix rewrites the keys, and a check that yields no result would hold nothing back.
        selected, run = sorted(context.selected_asset_check_keys), replace(job)
        try:
            _refuse_pooling(context, selected[0].asset_key, is_declared=partitions is not None)
            report = evaluate(context, value, run)
        except (SpecError, DataError) as error:
            run.outputs.write_error(str(error))
            yield from (_error_result(check_key, error) for check_key in selected)
            return
        by_id = {result.id: result for result in report.results}
        yield from (
            _check_result(check_key, by_id[check_key.name], report.rows) for check_key in selected
        )

    def of_value(context: _Context, table: Any) -> Iterator[dg.AssetCheckResult]:
        yield from results(context, table)

    def of_path(context: _Context) -> Iterator[dg.AssetCheckResult]:
        yield from results(context, None)

    with warnings.catch_warnings():
        # Without its partitions, a check's result for one day would stand for all of them.
        warnings.simplefilter("ignore", dg.PreviewWarning)
        specs = [
            dg.AssetCheckSpec(
                slug(name),
                asset=key,
                blocking=blocking,
                partitions_def=partitions,
                metadata={"check": name},
            )
            for name in checks.names
        ]
    if value_type is not None:
        of_value.__annotations__["table"] = value_type
    digest = hashlib.sha256(repr((key.path, checks.names)).encode()).hexdigest()[:8]
    define = dg.multi_asset_check(
        name=f"fairchecks_{slug(key.path[-1])}_{digest}",
        specs=specs,
        can_subset=True,
        ins={"table": dg.AssetIn(key)} if path is None else None,
    )
    return define(of_value if path is None else of_path)


def _given(argument: Any, context: _Context) -> Any:
    """Return an argument's value for a run. It may be a function of the context."""
    return argument(context) if callable(argument) else argument


def _describe(asset: _Asset) -> tuple[dg.AssetKey, _Partitions, Any]:
    """Return an asset's key, its partitions, and the type by which an I/O manager loads it."""
    if isinstance(asset, dg.AssetSpec | dg.SourceAsset):
        return asset.key, asset.partitions_def, None
    if not isinstance(asset, dg.AssetsDefinition):
        return dg.AssetKey.from_coercible(asset), None, None
    if len(asset.keys) != 1:
        raise SpecError(
            "asset defines several assets. Choose one, as in assets.get_asset_spec(key)."
        )
    output = asset.node_def.output_def_named(asset.get_output_name_for_asset_key(asset.key))
    return asset.key, asset.partitions_def, output.dagster_type


def _refuse_pooling(context: _Context, key: dg.AssetKey, *, is_declared: bool) -> None:
    """Refuse to judge several partitions as one table, where fair ones could hide an unfair one."""
    if is_declared and not context.has_partition_key:
        raise SpecError(
            "The run covers several partitions, and each needs a verdict of its own. Run one at a "
            "time, with BackfillPolicy.multi_run(1)."
        )
    if not is_declared and context.job_def.asset_layer.get(key).partitions_def is not None:
        raise SpecError(
            "The asset has several partitions, and each needs a verdict of its own. Pass its "
            "definition or its AssetSpec as asset, and not just its key."
        )


def _refuse_misfits(job: Job, suite: Suite, path: object, *, is_partitioned: bool) -> None:
    if job.history is None:
        for name in ("last", "days", "max_missing_days"):
            if getattr(job, name) is not None:
                raise SpecError(f"{name} belongs to a window of a history. Set history too.")
    elif not is_partitioned and not has_time(suite):
        raise SpecError(
            "history keeps a tally for each partition. Pass a partitioned asset, or its AssetSpec "
            "with the partitions_def, and not just a key. Or set time in the suite."
        )
    elif is_partitioned and path is not None and not callable(path):
        raise SpecError(
            "With history, path must name one partition's rows. Pass a function, such as "
            'lambda context: f"decisions/{context.partition_key}.parquet".'
        )
