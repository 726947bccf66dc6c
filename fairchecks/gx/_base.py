"""What all fairness expectations share: their fields, and how a result is reached."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import is_suite_parameter
from great_expectations.exceptions import ExpectationNotFoundError
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.model_field_types import ConditionParser
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.expectations.row_conditions import RowConditionType
from great_expectations.render import LegacyDiagnosticRendererType, LegacyRendererType
from great_expectations.render.renderer.renderer import renderer

from fairchecks import Check, DataError, Result, Suite
from fairchecks._integration import OPTIONS, tables
from fairchecks.gx import _docs
from fairchecks.gx._scan import Run

# GX has a severity of its own, with the same three values.
_OWN_OPTIONS = tuple(name for name in OPTIONS if name != "severity")
_GROUPS_IN_BRIEF = 20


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
        given = {
            k: v for k, v in fields.items() if k in self.success_keys or k not in self.__fields__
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
            self._suite()

    @classmethod
    def is_abstract(cls) -> bool:
        """Keep this class out of GX's registry."""
        return not hasattr(cls, "criterion")

    def _suite(self) -> Suite:
        options = {key: getattr(self, key) for key in self.success_keys}
        if options["compare"] == OPTIONS["compare"].default:  # a field cannot tell it from unset
            del options["compare"]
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
            tally = Run.of(settings).tally(execution_engine, self._domain(), suite)
            (result,) = suite.evaluate(tally).results
        except DataError as error:
            return _raised(error)
        success = result.verdict == "pass" or (
            not result.blocking and _as_critical(suite).evaluate(tally).passed
        )
        outcome = {
            "observed_value": result.observed.value,
            "element_count": tally.rows,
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
        return _docs.sentence(cls.criterion, configuration or result.expectation_config)

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_STATEMENT)
    def _diagnostic_unexpected_statement_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return _docs.statement(result)

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_TABLE)
    def _diagnostic_unexpected_table_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return _docs.group_tables(result)

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.OBSERVED_VALUE)
    def _diagnostic_observed_value_renderer(
        cls,
        configuration: Any = None,
        result: Any = None,
        runtime_configuration: Any = None,
        **_: Any,
    ) -> Any:
        return _docs.observed(result)


def is_fairness(expectation_type: str) -> bool:
    """Whether a type in GX's registry is that of a fairness expectation."""
    try:
        return issubclass(get_expectation_impl(expectation_type), FairnessExpectation)
    except ExpectationNotFoundError:
        return False


def _as_critical(suite: Suite) -> Suite:
    """Keep the name, by which a baseline finds the check."""
    (check,), (name,) = suite.checks, suite.names
    return Suite(Check.from_dict(check.to_dict() | {"severity": "critical", "name": name}))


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
