"""The suite: the one path from a table to a verdict, which every entry point uses."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

from fairchecks._compat import stable_method
from fairchecks._engines.dispatch import make_tally
from fairchecks._engines.sources import is_one_shot
from fairchecks._judge.conclusion import conclude
from fairchecks._judge.conflicts import find_conflicts
from fairchecks._judge.over_time.baseline import UnusableBaselineError
from fairchecks._judge.over_time.partitions import refuse_unfit
from fairchecks._records import Result
from fairchecks._report.describe import describe
from fairchecks._report.earlier import Baseline, earlier_results
from fairchecks._report.messages.conflicts import describe_conflict
from fairchecks._report.messages.verdict import on_tolerance
from fairchecks._report.messages.words import failure_text, result_text
from fairchecks._report.report import Report
from fairchecks._spec.check import Check
from fairchecks._spec.document import FORMAT_VERSION, read_document, resolve_all
from fairchecks._spec.options import Options, read_options, thaw
from fairchecks._spec.rule import Rule, plan_for
from fairchecks._tally.parts import PartitionId, partition_id
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.locations import local_path
from fairchecks._util.text import quote
from fairchecks.errors import DataError, FairnessError, FairnessWarning, SpecError

Table = TypeVar("Table")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Suite:
    """Checks, and the options that they share.

    Args:
        checks: The checks, at least one.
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

    def __init__(self, checks: Iterable[Check] | Check, **options: Unpack[Options]) -> None:
        many = isinstance(checks, Iterable) and not isinstance(checks, str | Mapping)
        declared = tuple(checks) if many else (checks,)  # type: ignore[arg-type]
        shared = read_options(options)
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
        return {"version": FORMAT_VERSION, **options, "checks": checks}

    @classmethod
    def from_yaml(cls, source: str | PathLike[str]) -> Self:
        """Read a suite from a YAML or JSON file, or from such text if it has several lines."""
        from fairchecks._spec import yaml

        is_text = isinstance(source, str) and ("\n" in source or source.startswith('{"'))
        document = yaml.load(str(source), "YAML") if is_text else yaml.load_file(Path(source))
        try:
            return cls.from_dict(document.data)
        except SpecError as error:
            raise SpecError(f"{document.locate(getattr(error, 'place', ()))}: {error}") from None

    def to_yaml(self, path: str | PathLike[str] | None = None) -> str:
        """Return the suite as YAML, and write it to `path` if there is one."""
        from fairchecks._spec import yaml

        text = yaml.dump(self.to_dict())
        if path is not None:
            local_path(path, "The suite's path").write_text(text, encoding="utf-8")
        return text

    def tally(self, table: object, *, partition: PartitionId | None = None) -> Tally:
        """Read a table once, in the columns that the checks use, and keep only counts.

        Args:
            table: The table.
            partition: An ID for its rows, such as their day. A tally needs one to be saved.

        Raises:
            DataError: If the table lacks a column, or a partition's values do not fit the suite.
            SpecError: If a check cannot be judged from counts that add up.
        """
        for rule in self._rules:
            if rule.need.needs_median or rule.need.needs_rows:
                need = "the rows themselves" if rule.need.needs_rows else "the median of all rows"
                raise SpecError(
                    f"The check {quote(rule.name)} needs {need}, so it has no tally. Evaluate the "
                    "whole table, or move that check to a suite of its own."
                )
        if partition is None:
            return self._read(table)
        name = partition_id(partition)
        tally = self._read(table)
        refuse_unfit(self._rules, tally)  # or it would replace a sound one, and spoil later nights
        return tally._of_partition(name)

    @cached_property
    def _plan(self) -> Plan:
        return plan_for(self._rules)

    def _read(self, table: object) -> Tally:
        return make_tally(self._plan, table)

    def evaluate(self, table: object, *, baseline: Baseline | None = None) -> Report:
        """Judge a table or a tally. A check that fails does not raise.

        Args:
            table: The table or tally.
            baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.

        Raises:
            DataError: If the table does not fit the suite.
        """
        earlier = earlier_results(self._rules, baseline)
        tally = table if isinstance(table, Tally) else self._read(table)
        described = (_result(rule, tally, earlier.get(rule.name)) for rule in self._rules)
        results, shareable = zip(*described, strict=True)
        tables = {
            "partitions": tuple({"partition": p.partition, "rows": p.rows} for p in tally._parts),
            "joins": tuple(m._asdict() | {"columns": list(m.columns)} for m in tally._joins),
        }
        return Report(
            results,
            tally.rows,
            self.name,
            self._digest,
            notes=(*tally._notes, *map(str, tally._joins)),
            conflicts=tuple(map(describe_conflict, find_conflicts(self._rules, results, tally))),
            tables={title: rows for title, rows in tables.items() if rows},
            # What was assumed of files and partitions counts no people. What a join matched does.
            _shareable_notes=tuple(dict.fromkeys(chain(tally._notes, *shareable))),
        )

    def validate(self, table: Table, *, baseline: Baseline | None = None) -> Table:
        """Return the same table back, still lazy if it was, unless a check blocks.

        A check that neither passes nor blocks gives a `FairnessWarning`, unless it is `info`.

        Raises:
            FairnessError: If a check blocks.
            DataError: If the table does not fit the suite, or is a stream that reading uses up.
        """
        return _gate(self, table, baseline)

    @cached_property
    def _digest(self) -> str:
        checks = json.dumps([rule.check.to_dict() for rule in self._rules], sort_keys=True)
        return f"sha256:{hashlib.sha256(checks.encode()).hexdigest()}"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Suite):
            return NotImplemented
        return (self.name, self._digest) == (other.name, other._digest)

    def __hash__(self) -> int:
        return hash(self._digest)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles hold the versioned format, so that they outlive changes to private fields.
        return stable_method(type(self), "from_dict"), (self.to_dict(),)

    def __repr__(self) -> str:
        options = [f"{name}={thaw(value)!r}" for name, value in self._options.items()]
        return f"Suite({', '.join([repr(list(self._declared)), *options])})"


def _result(rule: Rule, tally: Tally, earlier: Result | None) -> tuple[Result, list[str]]:
    try:
        return describe(conclude(rule, tally, earlier))
    except UnusableBaselineError as error:
        why = on_tolerance(*error.args)
        raise DataError(f"The baseline of {quote(rule.name)} has no gap. {why}") from None


def _gate(suite: Suite, table: Table, baseline: Baseline | None = None) -> Table:
    if is_one_shot(table):
        raise DataError(
            f"validate hands the table back, but reading may use up a {type(table).__name__}. "
            "Use evaluate and check report.passed, or read the stream into a table first."
        )
    report = suite.evaluate(table, baseline=baseline)
    if not report.passed:
        raise FairnessError(failure_text(report), report)
    warn_unpassed(report.results, stacklevel=3)
    return table


def warn_unpassed(
    results: Iterable[Result], *, stacklevel: int, category: type[Warning] = FairnessWarning
) -> None:
    """Warn of each result that lets a table through without passing it, unless it is `info`."""
    for result in results:
        if result.verdict != "pass" and result.severity != "info":
            warnings.warn(result_text(result), category, stacklevel=stacklevel + 1)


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
    table: object, /, *checks: Check | Iterable[Check] | Suite, **options: Unpack[Options]
) -> Report:
    """Judge a table by some checks. Short for `Suite(checks, **options).evaluate(table)`.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="approved", min_ratio=0.8)
        >>> fairchecks.evaluate(table, check).results[0].verdict
        'fail'
    """
    return as_suite(checks, options).evaluate(table)


def validate(
    table: Table, /, *checks: Check | Iterable[Check] | Suite, **options: Unpack[Options]
) -> Table:
    """Gate a table by some checks. Short for `Suite(checks, **options).validate(table)`.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="approved", min_ratio=0.5)
        >>> fairchecks.validate(table, check) is table
        True
    """
    return _gate(as_suite(checks, options), table)
