"""Wraps each schema's `validate`, and turns results into pandera's errors and warnings.

Left to itself pandera skips data checks on a LazyFrame, hands them a sample without its duplicate
rows, and answers a failure by dropping rows. So the wrapper lets pandera validate the schema
without its fairness checks, and then runs those once, on the whole table that pandera gives back.
It sits above the backends, so switching those changes nothing. A schema without a fairness check
passes straight through.
"""

from __future__ import annotations

import copy
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from importlib import metadata
from os import PathLike
from typing import Any, NamedTuple

import polars as pl
from pandera.api.base.schema import BaseSchema
from pandera.api.checks import Check
from pandera.api.dataframe.container import DataFrameSchema
from pandera.api.polars.container import DataFrameSchema as PolarsSchema
from pandera.config import ValidationDepth, config_context, get_config_context, get_config_global
from pandera.errors import (
    SchemaDefinitionError,
    SchemaError,
    SchemaErrorReason,
    SchemaErrors,
    SchemaWarning,
)
from pandera.typing.common import DataFrameBase

import fairchecks
from fairchecks import FairnessWarning, Suite
from fairchecks._integration import (
    UNFAIR_OPTIONS,
    SharedScan,
    release,
    report_on,
    unfair_table,
    warn_unpassed,
    words,
)


class GateWarning(SchemaWarning, FairnessWarning):
    """A warning that filters for either library catch."""


class CheckError(NamedTuple):
    """One check's error, and the text of each of its failure cases."""

    error: SchemaError
    cases: list[str]


def judge(schema: Any, checks: Mapping[int, Any], table: Any) -> list[CheckError]:
    """Run a schema's fairness checks in one pass. Warn of those that do not pass or block."""
    suites = {index: check.suite for index, check in checks.items()}
    scan = SharedScan(list(suites.values()), table)
    failures = []

    def fail(index: int, message: str, cases: list[str], reason: SchemaErrorReason) -> Any:
        error = SchemaError(  # type: ignore[no-untyped-call]
            schema,
            table,
            message,
            failure_cases=_frame_like(table, cases),
            check=checks[index],
            check_index=index,
            reason_code=reason,
        )
        failures.append(CheckError(error, cases))
        return error

    for index, suite in suites.items():
        try:
            report = report_on(suite, scan.counts(suite), schema.name)
        except Exception as cause:  # pandera reports any exception in a check as its error
            text = f"{type(cause).__name__}: {cause}"
            message = f"The fairness check could not run. {text}"
            fail(index, message, [text], SchemaErrorReason.CHECK_ERROR).__cause__ = cause
            continue
        for result in report.results:
            if result.blocking and not checks[index].raise_warning:
                cases = words.offenders(result) or [f"{result.reason}: {result.message}"]
                message = words.result_text(result).replace("\n", " \n")  # pandera joins the lines
                fail(index, message, cases, SchemaErrorReason.DATAFRAME_CHECK).result = result
            else:
                warn_unpassed([result], stacklevel=4, category=GateWarning)
    return failures


def _frame_like(table: Any, cases: list[str]) -> Any:
    """Return failure cases in the library of the table."""
    frame = pl.DataFrame({"failure_case": cases})
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(table, pandas.DataFrame):
        return pandas.DataFrame({"index": None, "failure_case": cases})
    return frame.to_arrow() if arrow and isinstance(table, arrow.Table) else frame


def gather(
    schema: Any, others: list[SchemaError], failures: list[CheckError], table: Any
) -> SchemaErrors:
    """Put fairness failures beside a schema's other errors.

    pandera takes a frame of failure cases for rows of the table, and gives each a row's index. So
    each case goes in as a single value, for which every backend leaves the index empty.
    """

    def with_case(error: SchemaError, case: object, message: str) -> SchemaError:
        return SchemaError(  # type: ignore[no-untyped-call]
            error.schema,
            None,
            message,
            failure_cases=case,
            check=error.check,
            check_index=error.check_index,
            reason_code=error.reason_code,
        )

    # On Polars, pandera cannot put a check's plain False into one column with text.
    joinable = [
        with_case(error, "False", str(error))
        if failures and error.failure_cases is False
        else error
        for error in others
    ]
    by_check = [with_case(error, cases[0], str(error)) for error, cases in failures]
    by_case = [with_case(error, case, "") for error, cases in failures for case in cases]
    gathered = SchemaErrors(schema, joinable + by_check, table)
    gathered.failure_cases = SchemaErrors(schema, joinable + by_case, table).failure_cases
    if isinstance(gathered.message, list):  # PySpark's backend leaves the summary to its caller
        _summarize(gathered, [*others, *(failure.error for failure in failures)], table)
    gathered.schema_errors = others + [failure.error for failure in failures]
    return gathered


def _summarize(gathered: SchemaErrors, errors: list[SchemaError], table: Any) -> None:
    """Add errors to those that pandera keeps on a Spark frame, and make all of them the message."""
    kept = getattr(getattr(table, "pandera", None), "errors", None) or {}
    summary = {category: dict(reasons) for category, reasons in kept.items()}
    for error in errors:
        entry = {"schema": gathered.schema.name, "column": None, "check": error.check.name}
        reasons = summary.setdefault("DATA", {})
        name = error.reason_code.name
        reasons[name] = [*reasons.get(name, ()), entry | {"error": str(error)}]
    gathered.message, gathered.args = summary, (summary,)
    gathered.error_counts = {
        reason: len(entries)
        for by_reason in summary.values()
        for reason, entries in by_reason.items()
    }
    if hasattr(type(table), "pandera"):
        table.pandera.errors = summary


# Before 0.35, pandera saves no check with a name of its own, and threads share `config_context`.
IS_OLD = release(metadata.version("pandera")) < (0, 35)


class Gated:
    """Marks the checks that the wrapper runs."""

    @property
    def suite(self) -> Suite:
        """The suite to run."""
        raise NotImplementedError


def wrap_schemas() -> None:
    """Wrap pandera's schema classes: those that are loaded, and those of any library to come."""

    def wrap(cls: type) -> None:
        for name, wrapper in (("validate", _wrapped), ("strategy", _without_fairness)):
            if cls.__module__.startswith("pandera.") and name in vars(cls):
                setattr(cls, name, wrapper(vars(cls)[name]))

    def family(cls: type) -> set[type]:
        return {cls}.union(*map(family, cls.__subclasses__()))

    def on_new_class(cls: type[BaseSchema], /, **options: Any) -> None:
        super(BaseSchema, cls).__init_subclass__(**options)
        wrap(cls)

    for cls in family(BaseSchema):
        wrap(cls)
    BaseSchema.__init_subclass__ = classmethod(on_new_class)  # type: ignore[assignment,method-assign]
    if IS_OLD:
        _refuse_saving()


def _refuse_saving() -> None:
    """Raise where pandera asks whether it can save a check. It would warn, and leave that out."""
    registry: Any = type(Check)
    is_registered = registry.__contains__

    def contains(cls: type, check: object) -> Any:
        if isinstance(check, Gated):
            raise SchemaDefinitionError(
                "Before 0.35, pandera would save this schema without its fairness checks. "
                "Upgrade pandera, pickle the schema, or save the suite's own YAML."
            )
        return is_registered(cls, check)

    registry.__contains__ = contains


class _Probe(Check, Gated):
    @property
    def suite(self) -> Suite:
        return Suite(fairchecks.demographic_parity(**UNFAIR_OPTIONS))


def confirm_wrapper_works() -> None:
    """Prove that an unfair LazyFrame fails, which it would pass in silence without the wrapper."""
    if not _stops_an_unfair_table(PolarsSchema.validate):
        raise SchemaDefinitionError(
            "This version of pandera would skip fairness checks on a LazyFrame. "
            "Upgrade fairchecks, or install an earlier pandera."
        )


@functools.cache
def _stops_an_unfair_table(validate: Callable[..., Any]) -> bool:
    schema = PolarsSchema(checks=[_Probe(lambda _: True)])

    def fails() -> bool:
        try:
            validate(schema, unfair_table())
        except SchemaError as error:
            return hasattr(error, "result") and error.result.verdict == "fail"
        return False

    # The user may have switched checks off, which is told of when a table is validated.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        if _switched_off():  # for the whole program, in an old pandera
            return hasattr(validate, "__wrapped__")
        return fails() and fails()  # the first run must leave the schema as it was


def fairness_checks(schema: Any) -> dict[int, Any]:
    """Find a schema's fairness checks, and refuse any that pandera would pass over."""
    checks = getattr(schema, "checks", None)
    # An iterator would serve only the first table.
    if isinstance(checks, Iterable) and not isinstance(checks, list | tuple | str | Mapping):
        checks = schema.checks = list(checks)
    listed = checks if isinstance(checks, list | tuple) else [[checks]]
    if any(_holds_fairness(item) for item in listed if not isinstance(item, Gated)):
        raise SchemaDefinitionError(
            "pandera would skip a fairness check that is in a nested list, or is a bare Check or "
            "Suite of fairchecks. Write checks=[..., *fairchecks.pandera.checks(suite)]."
        )
    return {index: check for index, check in enumerate(listed) if isinstance(check, Gated)}


def _holds_fairness(item: object) -> bool:
    if isinstance(getattr(item, "__self__", item), Gated | Suite | fairchecks.Check):
        return True
    if isinstance(item, str | PathLike):
        return str(item).lower().endswith((".yaml", ".yml", ".json"))
    if isinstance(item, Iterator):  # a look would use it up, and pandera cannot run it
        return True
    if isinstance(item, Mapping):
        return "criterion" in item or _holds_fairness(list(item.values()))
    if isinstance(item, Collection):
        return any(map(_holds_fairness, item))
    function = getattr(item, "_check_fn", None) if isinstance(item, Check) else None
    return function is not None and _holds_fairness(function)


def _parts(schema: Any) -> list[Any]:
    if not isinstance(schema, DataFrameSchema):
        return []
    return [*(schema.columns or {}).values(), *filter(None, [schema.index])]


def _others(schema: Any, checks: Container[int]) -> Any:
    """Return a schema without some of its checks."""
    rest = copy.copy(schema)
    # In older pandera the copy shares its attributes, and the schema would lose the checks too.
    rest.__dict__ = dict(vars(schema))
    rest.checks = [check for index, check in enumerate(schema.checks) if index not in checks]
    return rest


def _without_fairness(strategy: Callable[..., Any]) -> Callable[..., Any]:
    """Examples are drawn row by row, so they can meet every check but one on the whole table."""

    @functools.wraps(strategy)
    def draw(schema: Any, /, *args: Any, **kwargs: Any) -> Any:
        checks = fairness_checks(schema)
        return strategy(_others(schema, checks) if checks else schema, *args, **kwargs)

    return draw


def _wrapped(validate: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(validate)

    @functools.wraps(validate)
    def gate(schema: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        checks = fairness_checks(schema)
        is_of_spark = type(schema).__module__.startswith("pandera.api.pyspark")
        if checks and IS_OLD and is_of_spark and not isinstance(schema, DataFrameSchema):
            raise SchemaDefinitionError(
                "This version of pandera.pyspark cannot hold a fairness check. Upgrade pandera to "
                "0.35 or later, or call the suite's own validate on the Spark table."
            )
        if any(map(fairness_checks, _parts(schema))) or (
            checks and not isinstance(schema, DataFrameSchema)
        ):
            raise SchemaDefinitionError(
                "A fairness check compares rows across several columns, so it cannot belong to "
                "one column. Put it in the DataFrameSchema's own checks, or in the model's Config."
            )
        if not checks:
            return validate(schema, *args, **kwargs)
        if any(getattr(part, "drop_invalid_rows", False) for part in (schema, *_parts(schema))):
            raise SchemaDefinitionError(
                "drop_invalid_rows cannot be used with a fairness check: no single row is to blame "
                "for a gap, and dropped rows can hide one. Drop rows with a schema of their own."
            )
        lazy = signature.bind(schema, *args, **kwargs).arguments.get("lazy", False)
        return _validate(schema, checks, lambda rest: validate(rest, *args, **kwargs), lazy=lazy)

    return gate


def _validate(
    schema: Any, checks: dict[int, Any], validate: Callable[[Any], Any], *, lazy: bool
) -> Any:
    __tracebackhide__ = True
    rest = _others(schema, checks)
    numbers = [index for index in range(len(schema.checks)) if index not in checks]
    errors: list[SchemaError] = []
    try:
        table = validate(rest)
    except (SchemaError, SchemaErrors) as error:
        errors = error.schema_errors if isinstance(error, SchemaErrors) else [error]
        for schema_error in errors:
            if schema_error.schema is rest and schema_error.check_index is not None:
                schema_error.check_index = numbers[schema_error.check_index]
        for holder in (error, *errors):
            holder.schema = schema if holder.schema is rest else holder.schema
        if not lazy or not isinstance(error, SchemaErrors) or _switched_off():
            raise
        table = error.data
    if _is_placeholder(table):
        return table
    if setting := _switched_off():
        message = f"The fairness checks were not run, because pandera has {setting}."
        warnings.warn(message, GateWarning, stacklevel=3)
        return table
    failures = judge(schema, checks, table)
    if failures and not lazy:
        raise failures[0].error
    if failures or errors:
        raise gather(schema, errors, failures, table)
    if hasattr(type(table), "pandera"):  # a pandas table remembers the schema that passed it
        table.pandera.add_schema(schema)
    return table


def _is_placeholder(table: Any) -> bool:
    """Tell the blank frame that pandera makes, with checks off, as for a field of pydantic."""
    is_blank = isinstance(table, DataFrameBase) and getattr(table, "shape", None) == (0, 0)
    return is_blank and not get_config_context().validation_enabled


def _switched_off() -> str | None:
    """Name the setting by which the user turned data checks off, if there is one."""
    program = get_config_global()
    # In an old pandera the context may be another thread's, or be left set by one that has ended.
    local = program if IS_OLD else get_config_context(validation_depth_default=None)
    if not local.validation_enabled:
        return "validation_enabled=False"
    depth = local.validation_depth or program.validation_depth
    return "validation_depth=SCHEMA_ONLY" if depth == ValidationDepth.SCHEMA_ONLY else None
