"""Gate a model in its own tests."""

from collections.abc import Iterable as _Iterable
from typing import Unpack as _Unpack

import fairchecks as _fc
from fairchecks import _integration

__all__ = ["assert_fair"]


def assert_fair(
    table: object,
    suite: _fc.Suite | _fc.Check | _Iterable[_fc.Check],
    *,
    as_of: _integration.Day | None = None,
    **options: _Unpack[_integration.Options],
) -> _fc.Report:
    """Fail the test if a check blocks. A check that neither passes nor blocks gives a warning.

    Args:
        table: A table or a tally.
        suite: A suite, a check or a list of checks.
        as_of: The day with which windows end. By default it is today, in UTC.
        **options: Shared options, where `suite` is not a `Suite`.

    Returns:
        The report, for further assertions.

    Raises:
        AssertionError: With the gate's message, if a check blocks.
        DataError: If the table does not fit the suite.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="approved", min_ratio=0.5)
        >>> report = fairchecks.testing.assert_fair(table, check)
    """
    __tracebackhide__ = True  # pytest then shows the test's line, and not this function
    try:
        report = _integration.as_suite((suite,), options).evaluate(table, as_of=as_of)
    except (_fc.DataError, _fc.SpecError) as error:
        raise error.with_traceback(None) from None
    if not report.passed:
        raise AssertionError(_integration.words.failure_text(report))
    _integration.warn_unpassed(report.results, stacklevel=2)
    return report
