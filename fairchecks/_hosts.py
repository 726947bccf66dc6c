"""What the integrations share. They reach the core's private parts through this module alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fairchecks._report import words
from fairchecks._spec.check import Check
from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.options import OPTIONS, Options
from fairchecks._suite import Suite, as_suite, warn_unpassed
from fairchecks._tally.plan import make_plan
from fairchecks._tally.sources import Frames, Source, is_one_shot, open_table
from fairchecks._tally.tally import Tally
from fairchecks.errors import DataError

__all__ = [
    "CRITERIA",
    "OPTIONS",
    "Frames",
    "Options",
    "SharedScan",
    "Source",
    "as_suite",
    "columns_of",
    "is_one_shot",
    "needs_extra",
    "open_table",
    "warn_unpassed",
    "words",
]


@contextmanager
def needs_extra(extra: str, module: str) -> Iterator[None]:
    """Turn a host that is not installed into an error that says how to install it."""
    try:
        yield
    except SystemExit as error:
        # Under `python -c`, PySpark 4.3 with pandas 3 exits with status 0 when a host imports it.
        raise ImportError(
            f"Importing {module} tried to end the program, which would look like a pass. "
            "If PySpark is installed, run the code from a file and not with python -c."
        ) from error
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module:
            raise
        raise ModuleNotFoundError(
            f"fairchecks.{extra} needs {module}. Install the extra: "
            f"pip install 'fairchecks[{extra}]', or pip install '.[{extra}]' in a checkout.",
            name=module,
        ) from error


def _merge(suites: Sequence[Suite]) -> Suite:
    checks = [check.to_dict() for suite in suites for check in suite.checks]
    return Suite(Check.from_dict(check | {"name": str(at)}) for at, check in enumerate(checks))


def columns_of(suites: Sequence[Suite]) -> list[str]:
    """List the columns that some suites read."""
    return list(make_plan(_merge(suites)._rules).columns)


class SharedScan:
    """One pass over a table for several suites, of which a host judges each by itself."""

    def __init__(self, suites: Sequence[Suite], table: object) -> None:
        self._table = table
        self._outcome: Tally | Exception
        try:
            self._outcome = _merge(suites).tally(table)
        except Exception as error:
            self._outcome = error
        self._may_retry = len(suites) > 1 and not is_one_shot(table)

    def tally(self, suite: Suite) -> Tally:
        """Give a tally that serves one of the suites, or raise what kept it from being made."""
        if isinstance(self._outcome, Tally):
            return self._outcome
        if isinstance(self._outcome, DataError) and self._may_retry:
            # One suite's missing column must not hide the others' verdicts.
            return suite.tally(self._table)
        raise self._outcome
