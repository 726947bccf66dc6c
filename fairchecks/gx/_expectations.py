"""One expectation class for each criterion. Their names are stored in users' suites."""

from __future__ import annotations

import copy
import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Self, Unpack

import great_expectations as gx
import msgspec
from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import get_suite_parameter_key, is_suite_parameter
from great_expectations.exceptions import ExpectationNotFoundError
from great_expectations.execution_engine import SqlAlchemyExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metadata_types import FailureSeverity
from great_expectations.expectations.model_field_types import ConditionParser
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.expectations.row_conditions import (
    RowConditionType,
    deserialize_row_condition,
)
from great_expectations.render import (
    LegacyDiagnosticRendererType,
    LegacyRendererType,
    RenderedStringTemplateContent,
    RenderedTableContent,
)
from great_expectations.render.renderer.renderer import renderer
from great_expectations.validator.validator import Validator

from fairchecks import Check, DataError, Result, SpecError, Suite
from fairchecks._integration import (
    ALL_METRICS,
    CRITERIA,
    OPTIONS,
    POOLS,
    UNFAIR_OPTIONS,
    Counts,
    Deferred,
    Options,
    SharedScan,
    as_suite,
    columns_of,
    counted,
    find_columns,
    passes_as_critical,
    printable,
    refuse_as_of,
    refuse_idle_windows,
    report_on,
    tables,
    unfair_table,
    words,
)
from fairchecks.gx._engine import PolarsExecutionEngine, condition_of, evaluate, named_columns

_MOST_GROUPS = 20
_SAID = {
    "metric",
    "by",
    "max_difference",
    "min_ratio",
    "reference",
    "compare",
    "confidence",
    "name",
}
_OWN_LIMITS = {"max_error", "max_strength", "max_flip_rate", "min_value", "max_value"}
_NOT_OPTIONS = {"batch_id", "result_format", "catch_exceptions", "condition_parser", "windows"}
_COLOURS = {"fail": "text-danger", "inconclusive": "text-secondary", "pass": "text-body"}


def _text(text: str, *classes: str, tag: str = "span") -> RenderedStringTemplateContent:
    """Wrap text for Data Docs, so that it is escaped. All text must go through here.

    GX writes templates, table cells and tracebacks as raw HTML, and substitutes `$x` in them. It
    escapes only a template's parameters.
    """
    template = {"template": "$text", "params": {"text": text}, "tag": tag}
    styling = {"styling": {"classes": list(classes)}} if classes else {}
    return RenderedStringTemplateContent(string_template=template | styling)


def _value(value: Any) -> str:
    if is_suite_parameter(value):
        return f"the parameter {printable(get_suite_parameter_key(value))}"
    if isinstance(value, list | tuple):
        return " & ".join(map(_value, value))
    return printable(str(value))


def sentence(criterion: str, configuration: Any) -> list[RenderedStringTemplateContent]:
    """Say what an expectation demands."""
    given = {key: _value(value) for key, value in configuration.kwargs.items() if value is not None}
    if isinstance(own := configuration.kwargs.get("metric"), Mapping) and "name" in own:
        weights = {part: own.get(part) for part in ("numerator", "denominator")}
        given |= {"metric": _value(own["name"]), "weights": _value(weights)}
    names = CRITERIA[criterion] or [given.get("metric", "")]
    metrics = " and the ".join(
        ALL_METRICS[name].display_name if name in ALL_METRICS else name for name in names
    )
    between = f"between any two groups of {given.get('by')}"
    if "reference" in given or given.get("compare") in POOLS:
        other = given.get("reference") or POOLS[given["compare"]]
        between = f"between each group of {given.get('by')} and {other}"
    if criterion == "individual_fairness":
        metrics, between = "outcome", f"between each group of {given.get('by')} and its matches"
    if criterion == "distribution_parity":
        metrics = "selection rate at every cutoff"
    if criterion == "representation":
        between = f"between each group of {given.get('by')} and its expected share"
    if own_limit := given.keys() & _OWN_LIMITS:
        end = "least" if "min_value" in own_limit else "most"
        demand = f"must be at {end} {given[own_limit.pop()]} for every group of {given.get('by')}"
    elif "min_ratio" in given:
        demand = f"must keep a ratio of at least {given['min_ratio']} {between}"
    elif "max_difference" in given:
        demand = f"must differ by at most {given['max_difference']} {between}"
    else:
        demand = (
            f"must stay within max_worsening of the baseline for the groups of {given.get('by')}"
        )
    if "confidence" in given:
        demand += f", with confidence {given['confidence']}"
    if condition := configuration.kwargs.get("row_condition"):
        given["row_condition"] = printable(repr(deserialize_row_condition(condition)))
    title = given.get("name") or criterion.replace("_", " ").capitalize()
    others = [
        f"{key}: {text}"
        for key, text in given.items()
        if key not in _SAID | _OWN_LIMITS | _NOT_OPTIONS
    ]
    return [_text(f"{title}: the {metrics} {demand} ({'; '.join(others)}).")]


def _stored_result(validation: Any) -> tuple[Result, int] | None:
    details = dict((validation.result or {}).get("details") or {})
    hidden = details.pop("groups_not_shown", 0)
    return (msgspec.convert(details, Result), hidden) if details else None


def statement(validation: Any) -> list[RenderedStringTemplateContent]:
    """Return the gate's message, or what kept the check from running."""
    info = validation.exception_info or {}
    for raised in [info] if "raised_exception" in info else info.values():
        if raised["raised_exception"]:
            message = f"The check could not run. {raised['exception_message']}"
            return [_text(message, "text-danger", "mt-2", tag="div")]
    if (stored := _stored_result(validation)) is None:
        return []
    result, _ = stored
    colour = "text-body" if validation.success else "text-danger"
    lines = [_text(f"{result.verdict.capitalize()}. {result.message}", colour, "mt-2", tag="div")]
    return lines + [_text(remark, "text-muted", tag="div") for remark in words.remarks(result)]


def _group_tables(validation: Any) -> list[Any]:
    """Return a table of the groups for each metric."""
    if (stored := _stored_result(validation)) is None:
        return []
    result, hidden = stored
    blocks: list[Any] = []
    for grid in tables.brief_grids(result, _MOST_GROUPS, shows_verdicts=True):
        hidden += grid.hidden
        rows = [[_text(str(cell), _COLOURS[str(row[-1])]) for cell in row] for row in grid.rows]
        header = [_text(title) for title in grid.header]
        styling = {"body": {"classes": ["table-bordered", "table-sm", "mt-3"]}}
        blocks.append(RenderedTableContent(table=rows, header_row=header, styling=styling))
    if hidden:
        blocks.append(_text(f"{counted(hidden, 'more row')} not shown.", "text-muted", tag="div"))
    return blocks


def observed(validation: Any) -> RenderedStringTemplateContent | str:
    """Return the gap and its bounds."""
    if (stored := _stored_result(validation)) is None:
        return "--"
    result, _ = stored
    bounds = words.bounds_of(result)
    return _text(words.gap_of(result) + (f" (bounds {bounds})" if bounds else ""))


_KEY = "fairchecks"


@dataclass
class Run:
    """The suites that were announced, and their scans, for each batch and row condition.

    GX shares work only between metrics with equal arguments, which expectations on different
    columns never have. But it hands one settings dictionary to every expectation of a run, first to
    ask what each needs, and then as a copy to judge each. A `Run` is kept in that dictionary. If GX
    stopped sharing it, each expectation would make its own scan, with the same result.
    """

    _suites: dict[str, list[Suite]] = field(default_factory=dict)
    _scans: dict[str, SharedScan] = field(default_factory=dict)
    _is_copy: bool = False

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Run:
        """Find the run in GX's settings, or begin one."""
        run: Run | None = settings.get(_KEY)
        # An original that has scanned belongs to an earlier run, whose table may have changed.
        if run is None or (run._scans and not run._is_copy):
            run = settings[_KEY] = cls()
        return run

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self._suites, self._scans, _is_copy=True)

    def announce(self, domain: dict[str, Any], suite: Suite) -> None:
        """Add a suite to the scan of its rows."""
        suites = self._suites.setdefault(repr(domain), [])
        if suite not in suites:
            suites.append(suite)
            self._scans.pop(repr(domain), None)

    def counts(self, engine: Any, domain: dict[str, Any], suite: Suite) -> Counts:
        """Return the counts for a suite, scanning its rows if no other expectation has."""
        self.announce(domain, suite)
        key = repr(domain)
        if key not in self._scans:
            suites = self._suites[key]
            self._scans[key] = SharedScan(suites, _rows(engine, domain, suites))
        return self._scans[key].counts(suite)


def _rows(engine: Any, domain: dict[str, Any], suites: list[Suite]) -> object:
    if isinstance(engine, PolarsExecutionEngine):
        return engine.get_domain_table(domain, columns_of(suites))
    if isinstance(engine, SqlAlchemyExecutionEngine):
        _check_condition(engine, domain)
        return _SelectedRows(engine, _query(engine, engine.get_domain_records(domain)))
    return engine.get_domain_records(domain)  # a pandas or Spark frame


def _check_condition(engine: Any, domain: dict[str, Any]) -> None:
    """SQLite reads a quoted name that it does not know as text, and the condition then lies."""
    from sqlalchemy import false, select, text

    if (condition := condition_of(domain)) is None:
        return
    whole = engine.get_domain_records({"batch_id": domain.get("batch_id")})
    names = list(engine.execute_query(select(text("*")).select_from(whole).where(false())).keys())
    folded = {name.lower() for name in names}
    unknown = [
        column
        for column in named_columns(condition, names)
        if column.strip('"`[]').lower() not in folded
    ]
    find_columns(names, dict.fromkeys(unknown, "row_condition"))


def _query(engine: Any, rows: Any) -> str:
    """Return the rows that GX selected, as a query."""
    from sqlalchemy import Select, select, text

    statement = rows if isinstance(rows, Select) else select(text("*")).select_from(rows)
    # With named parameters, SQLAlchemy does not double the % signs for the driver.
    dialect = copy.copy(engine.engine.dialect)
    dialect.paramstyle, dialect.positional = "named", False
    dialect.identifier_preparer = dialect.preparer(dialect)
    return str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))


@dataclass(frozen=True)
class _SelectedRows(Deferred):
    """A query that borrows GX's connection for each read. Judging a window may need another."""

    engine: Any
    query: str

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from fairchecks import sql

        with self.engine.get_connection() as connection:
            yield sql.scan(connection, query=self.query)

    def _tally(self, plan: Any) -> Any:
        with self._opened() as table:
            return table._tally(plan)

    def _preview(self, plan: Any, rows: int) -> Any:
        with self._opened() as table:
            return table._preview(plan, rows)


# GX has a severity of its own, with the same three values.
_OWN_OPTIONS = tuple(name for name in OPTIONS if name != "severity")
_GROUPS_IN_BRIEF = 20
# The key in an expectation's meta that names its reports. Users store it, so it is permanent.
_SUITE_NAME = "fairchecks_suite"


_FIELDS: dict[str, Any] = {name: (Any, OPTIONS[name].default) for name in _OWN_OPTIONS}
_Fields: Any = pydantic.create_model("_Fields", __base__=BatchExpectation, **_FIELDS)


class FairnessExpectation(_Fields):  # type: ignore[misc]
    """A fairness check as an expectation. The fields are the options of a check.

    They are flat, since GX cannot save nested models, and untyped, since pydantic would coerce
    values that the core must see as they are. Each takes a suite parameter too.
    """

    criterion: ClassVar[str]
    domain_keys: ClassVar[tuple[str, ...]] = ("batch_id", "row_condition", "condition_parser")
    success_keys: ClassVar[tuple[str, ...]] = _OWN_OPTIONS

    row_condition: RowConditionType = None
    condition_parser: ConditionParser | None = None

    def __init__(self, **fields: Any) -> None:
        refuse_as_of(fields, "gx")
        given = {
            key: value
            for key, value in fields.items()
            if key in self.success_keys or key not in self.__fields__
        }
        known = {key: value for key, value in given.items() if not is_suite_parameter(value)}
        if "metric" in given.keys() - known.keys():  # any that takes the other options will do
            known["metric"] = "accuracy" if known.get("classes") else "mean_score"
        # Checked before pydantic sees them, so that the error is the core's, with its suggestion.
        plain = Check.from_dict({"criterion": self.criterion, **known}).to_dict()
        del plain["criterion"]
        parameters = {key: value for key, value in given.items() if is_suite_parameter(value)}
        fields |= plain | parameters
        super().__init__(**fields)
        if not parameters:
            refuse_idle_windows(self._suite())

    def __eq__(self, other: object) -> bool:
        """The suite's name only titles reports, so an expectation saved without it is equal."""
        return isinstance(other, FairnessExpectation) and bool(
            super(FairnessExpectation, self._untitled()).__eq__(other._untitled())
        )

    def __hash__(self) -> int:
        return hash(self.criterion)

    def _untitled(self) -> Any:
        meta = {key: value for key, value in (self.meta or {}).items() if key != _SUITE_NAME}
        return self.copy(update={"meta": meta})

    @classmethod
    def is_abstract(cls) -> bool:
        """Keep this class out of GX's registry."""
        return not hasattr(cls, "criterion")

    def _suite(self) -> Suite:
        # A field at its default cannot be told from one that is unset.
        options = {
            key: value
            for key in self.success_keys
            if (value := getattr(self, key)) != self.__fields__[key].default
        }
        options["severity"] = getattr(self.severity, "value", self.severity)
        check = {"criterion": self.criterion, **options}
        try:
            text = json.dumps(check)
        except TypeError:  # a field was given something that is not plain
            return Suite(Check.from_dict(check))
        return _suite_of(text)

    def _get_success_kwargs(self) -> dict[str, Any]:
        """Return what GX would. It builds the whole configuration anew for each of many keys."""
        given, keys = self.configuration.kwargs, (*self.success_keys, *self.domain_keys)
        return {key: given.get(key, self._get_default_value(key)) for key in keys}

    def get_validation_dependencies(
        self, execution_engine: Any = None, runtime_configuration: dict[str, Any] | None = None
    ) -> Any:
        """Join the run's shared scan. GX calls this on every expectation before it judges any."""
        if runtime_configuration is not None:
            Run.of(runtime_configuration).announce(self._domain(), self._suite())
        return super().get_validation_dependencies(execution_engine, runtime_configuration)

    def _domain(self) -> dict[str, Any]:
        return dict(self.dict(include=set(self.domain_keys)))

    def _validate(
        self,
        metrics: dict[str, Any],
        runtime_configuration: dict[str, Any] | None = None,
        execution_engine: Any = None,
    ) -> dict[str, Any]:
        settings = runtime_configuration or {}
        suite = self._suite()
        try:
            counts = Run.of(settings).counts(execution_engine, self._domain(), suite)
            report = report_on(suite, counts, (self.meta or {}).get(_SUITE_NAME))
        except DataError as error:
            return _raised(error)
        (result,) = report.results
        success = result.verdict == "pass" or (report.passed and passes_as_critical(suite, counts))
        outcome = {
            "observed_value": result.observed.value,
            "element_count": report.rows,
            "details": _details(result, settings.get("result_format") or {}),
        }
        return {"success": success, "result": outcome}

    @classmethod
    @renderer(renderer_type=LegacyRendererType.PRESCRIPTIVE)
    def _prescriptive_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return sentence(cls.criterion, configuration or result.expectation_config)

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_STATEMENT)
    def _diagnostic_unexpected_statement_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return statement(result)

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_TABLE)
    def _diagnostic_unexpected_table_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return _group_tables(result)

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.OBSERVED_VALUE)
    def _diagnostic_observed_value_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return observed(result)


def is_fairness(expectation_type: str) -> bool:
    """Whether a type in GX's registry is that of a fairness expectation."""
    try:
        return issubclass(get_expectation_impl(expectation_type), FairnessExpectation)
    except ExpectationNotFoundError:
        return False


@lru_cache(maxsize=256)
def _suite_of(check: str) -> Suite:
    """Resolve a check once, though GX makes and asks each expectation several times in a run."""
    return Suite(Check.from_dict(json.loads(check)))


def _details(result: Result, result_format: dict[str, Any]) -> dict[str, Any]:
    """Return the result as in the report's JSON, with as many groups as GX would give values."""
    if result_format.get("result_format") == "COMPLETE":
        return result.to_dict() | {"groups_not_shown": 0}
    brief = tables.abridge(result, result_format.get("partial_unexpected_count", _GROUPS_IN_BRIEF))
    return brief.to_dict() | {"groups_not_shown": len(result.groups) - len(brief.groups)}


def _raised(error: DataError) -> dict[str, Any]:
    """Report a table that does not fit as GX reports an exception, but with no traceback."""
    info = {"raised_exception": True, "exception_message": str(error), "exception_traceback": ""}
    return {"success": False, "result": {}, "exception_info": info}


class ExpectDemographicParity(FairnessExpectation):
    """Expect every group to be selected at the same rate."""

    criterion: ClassVar[str] = "demographic_parity"


class ExpectEqualOpportunity(FairnessExpectation):
    """Expect every group to have the same true positive rate."""

    criterion: ClassVar[str] = "equal_opportunity"


class ExpectPredictiveEquality(FairnessExpectation):
    """Expect every group to have the same false positive rate."""

    criterion: ClassVar[str] = "predictive_equality"


class ExpectEqualizedOdds(FairnessExpectation):
    """Expect every group to have the same true and false positive rates."""

    criterion: ClassVar[str] = "equalized_odds"


class ExpectPredictiveParity(FairnessExpectation):
    """Expect every group to have the same precision."""

    criterion: ClassVar[str] = "predictive_parity"


class ExpectSufficiency(FairnessExpectation):
    """Expect every group to have the same precision and negative predictive value."""

    criterion: ClassVar[str] = "sufficiency"


class ExpectParity(FairnessExpectation):
    """Expect every group to have the same value of `metric`."""

    criterion: ClassVar[str] = "parity"
    success_keys: ClassVar[tuple[str, ...]] = ("metric", *FairnessExpectation.success_keys)

    metric: Any = None


class ExpectDistributionParity(FairnessExpectation):
    """Expect every group to be selected at the same rate, wherever the score is cut."""

    criterion: ClassVar[str] = "distribution_parity"


class ExpectPerformance(FairnessExpectation):
    """Expect every group's own `metric` to meet `min_value` or `max_value`."""

    criterion: ClassVar[str] = "performance"
    success_keys: ClassVar[tuple[str, ...]] = ("metric", *FairnessExpectation.success_keys)

    metric: Any = None


class ExpectExposure(FairnessExpectation):
    """Expect every group to be as visible in ranked lists."""

    criterion: ClassVar[str] = "exposure"


class ExpectRepresentation(FairnessExpectation):
    """Expect every listed group to be about as common as `shares` says."""

    criterion: ClassVar[str] = "representation"


class ExpectCalibration(FairnessExpectation):
    """Expect a score of 0.7 to mean 70% in every group."""

    criterion: ClassVar[str] = "calibration"


class ExpectProxy(FairnessExpectation):
    """Expect the features to reveal the group no more than `max_strength` allows."""

    criterion: ClassVar[str] = "proxy"


class ExpectIndividualFairness(FairnessExpectation):
    """Expect people who are alike to be treated alike, whatever their group."""

    criterion: ClassVar[str] = "individual_fairness"


class ExpectCounterfactualFairness(FairnessExpectation):
    """Expect decisions to stay the same had people belonged to another group."""

    criterion: ClassVar[str] = "counterfactual_fairness"


_BY_CRITERION = {cls.criterion: cls for cls in FairnessExpectation.__subclasses__()}


def expectations(
    *checks: Suite | Check | Iterable[Check], **options: Unpack[Options]
) -> list[FairnessExpectation]:
    """Return one expectation for each check of a suite.

    Args:
        *checks: A suite, or checks.
        **options: Options shared by the checks, where they are not a suite.

    Examples:
        >>> import great_expectations as gx
        >>> gx_suite = gx.ExpectationSuite("loans", fairchecks.gx.expectations(suite))
    """
    refuse_as_of(options, "gx")
    suite = as_suite(checks, options)
    declared = [check.to_dict() for check in suite._runnable_checks]
    for check in declared if suite.name else ():
        check["meta"] = {_SUITE_NAME: suite.name}
    return [_BY_CRITERION[check.pop("criterion")](**check) for check in declared]


def install() -> None:
    """Make every error of a fairness expectation critical, and test that this works.

    A severity of `warning` says how much a gap matters. GX would apply it to an error too, so that
    a table which lacks a column would get through `get_max_severity_failure`.
    """
    validate = Validator.graph_validate

    @functools.wraps(validate)
    def with_errors_critical(*args: Any, **kwargs: Any) -> Any:
        results: list[Any] = validate(*args, **kwargs)
        for result in results:
            if _has_raised(result) and is_fairness(result.expectation_config.type):
                result.expectation_config = copy.copy(result.expectation_config)
                result.expectation_config.severity = FailureSeverity.CRITICAL
        return results

    Validator.graph_validate = with_errors_critical  # type: ignore[method-assign]
    probe = ExpectDemographicParity(**UNFAIR_OPTIONS | {"by": "absent"}, severity="warning")
    run = evaluate(unfair_table(), gx.ExpectationSuite(name="probe", expectations=[probe]))
    if run.get_max_severity_failure() != FailureSeverity.CRITICAL:
        raise ImportError(
            f"Great Expectations {gx.__version__} would let through a table that a fairness "
            "expectation cannot read. Upgrade fairchecks, or install an earlier great-expectations."
        )


def _has_raised(result: Any) -> bool:
    """GX gives one record of an exception, or else one for each metric that raised."""
    return not result.success and bool((result.exception_info or {}).get("raised_exception", True))


def sync(gx_suite: gx.ExpectationSuite, suite: Suite) -> gx.ExpectationSuite:
    """Make a GX suite's fairness expectations those of a suite, also in the store, and return it.

    Expectations that no YAML could have given stay: GX's own, and fairness expectations with a
    `row_condition` or a suite parameter. One that is unchanged keeps its id, notes and meta.

    Args:
        gx_suite: The GX suite, whether or not it is stored.
        suite: All the checks that it should hold.

    Examples:
        >>> import great_expectations as gx
        >>> len(fairchecks.gx.sync(gx.ExpectationSuite("loans"), suite).expectations)
        1
    """
    if not isinstance(gx_suite, gx.ExpectationSuite) or not isinstance(suite, Suite):
        raise SpecError(
            f"sync takes an ExpectationSuite and then a Suite, not a {type(gx_suite).__name__} "
            f"and a {type(suite).__name__}. Read a file with fairchecks.Suite.from_yaml."
        )
    missing = {expectation._suite(): expectation for expectation in expectations(suite)}
    stale = [
        expectation
        for expectation in gx_suite.expectations
        if isinstance(expectation, FairnessExpectation)
        and _is_plain(expectation)
        and missing.pop(expectation._suite(), None) is None
    ]
    kept = [
        expectation
        for expectation in gx_suite.expectations
        if not any(expectation is old for old in stale)
    ]
    for expectation in kept if suite.name else ():
        if isinstance(expectation, FairnessExpectation):
            expectation.meta = {**(expectation.meta or {}), _SUITE_NAME: suite.name}
    before, gx_suite.expectations = gx_suite.expectations, kept
    try:
        # In one write, so that the stored suite is never without its checks.
        gx_suite.expectations += map(gx_suite._process_expectation, missing.values())
        if gx_suite.id:  # even with no change here, as the store may have changed since
            gx_suite.save()
    except Exception:
        gx_suite.expectations = before
        raise
    return gx_suite


def _is_plain(expectation: FairnessExpectation) -> bool:
    values = (getattr(expectation, key) for key in expectation.success_keys)
    return expectation.row_condition is None and not any(map(is_suite_parameter, values))
