"""Keeps a GX suite in line with a suite of fairchecks."""

from __future__ import annotations

import great_expectations as gx
from great_expectations.core.suite_parameters import is_suite_parameter

from fairchecks import SpecError, Suite
from fairchecks.gx._base import FairnessExpectation
from fairchecks.gx._expectations import expectations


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
    missing = {each._suite(): each for each in expectations(suite)}
    stale = [
        each
        for each in gx_suite.expectations
        if isinstance(each, FairnessExpectation)
        and _is_plain(each)
        and missing.pop(each._suite(), None) is None
    ]
    kept = [each for each in gx_suite.expectations if not any(each is old for old in stale)]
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
