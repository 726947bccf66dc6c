"""Makes a fairness expectation that could not run a critical failure, whatever its severity.

A `warning` says how much a gap matters. GX would apply it to an error too, so that a table which
lacks a column would get through `get_max_severity_failure`.
"""

from __future__ import annotations

import copy
import functools
from typing import Any

import great_expectations as gx
from great_expectations.expectations.metadata_types import FailureSeverity
from great_expectations.validator.validator import Validator

from fairchecks._integration import unfair
from fairchecks.gx._base import is_fairness
from fairchecks.gx._evaluate import evaluate
from fairchecks.gx._expectations import ExpectDemographicParity


def install() -> None:
    """Raise the severity where every run's results pass, and prove that it holds."""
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
    probe = ExpectDemographicParity(**unfair.OPTIONS | {"by": "absent"}, severity="warning")
    run = evaluate(unfair.table(), gx.ExpectationSuite(name="probe", expectations=[probe]))
    if run.get_max_severity_failure() != FailureSeverity.CRITICAL:
        raise ImportError(
            f"Great Expectations {gx.__version__} would let through a table that a fairness "
            "expectation cannot read. Upgrade fairchecks, or install an earlier great-expectations."
        )


def _has_raised(result: Any) -> bool:
    """GX gives one record of an exception, or else one for each metric that raised."""
    return not result.success and bool((result.exception_info or {}).get("raised_exception", True))
