"""Runs a GX suite on a table, with no context and no data source to set up."""

from __future__ import annotations

from typing import Any

import great_expectations as gx
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.core.batch_spec import RuntimeDataBatchSpec
from great_expectations.core.result_format import DEFAULT_RESULT_FORMAT, ResultFormatUnion
from great_expectations.validator.validation_statistics import calc_validation_statistics
from great_expectations.validator.validator import Validator

from fairchecks import SpecError
from fairchecks.gx._engine import PolarsExecutionEngine

_BATCH_ID = "fairchecks"


class _QuietValidator(Validator):
    def _determine_progress_bars(self) -> bool:
        return False


def evaluate(
    table: object,
    gx_suite: gx.ExpectationSuite,
    *,
    expectation_parameters: dict[str, Any] | None = None,
    result_format: ResultFormatUnion = DEFAULT_RESULT_FORMAT,
) -> ExpectationSuiteValidationResult:
    """Validate a Polars, Arrow or pandas table by a GX suite. The active context is left alone.

    Args:
        table: The table. Fairness expectations read it in one pass, without collecting it.
        gx_suite: Fairness expectations, built-in ones, or both.
        expectation_parameters: Values for suite parameters, over the suite's own.
        result_format: As in GX.

    Raises:
        SpecError: If the suite is empty, which GX would call a success.

    Examples:
        >>> import great_expectations as gx
        >>> gx_suite = gx.ExpectationSuite("loans", fairchecks.gx.expectations(suite))
        >>> fairchecks.gx.evaluate(table, gx_suite).success
        False
    """
    if not isinstance(gx_suite, gx.ExpectationSuite):
        raise SpecError(
            f"gx_suite must be an ExpectationSuite, not a {type(gx_suite).__name__}. Make one with "
            "gx.ExpectationSuite(name=..., expectations=fairchecks.gx.expectations(suite))."
        )
    if not gx_suite.expectations:
        raise SpecError("The suite has no expectations, so it could not fail. Add at least one.")
    engine = PolarsExecutionEngine()
    spec = RuntimeDataBatchSpec(batch_data=table)
    data, markers = engine.get_batch_data_and_markers(spec)
    engine.load_batch_data(_BATCH_ID, data)
    validator = _QuietValidator(engine)
    configurations = validator.process_expectations_for_validation(
        gx_suite.expectation_configurations,
        gx_suite.suite_parameters | (expectation_parameters or {}),
    )
    settings = {"result_format": getattr(result_format, "value", result_format)}
    results = validator.graph_validate(configurations, settings)
    statistics = calc_validation_statistics(results)._asdict()
    return ExpectationSuiteValidationResult(
        success=statistics.pop("success"),
        results=results,
        suite_name=gx_suite.name,
        statistics=statistics,
        meta={
            "great_expectations_version": gx.__version__,
            "batch_spec": dict(spec),
            "batch_markers": markers,
        },
        batch_id=_BATCH_ID,
    )
