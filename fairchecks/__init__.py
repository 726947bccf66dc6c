"""Fairness as a data-quality check.

Declare criteria in a `Suite`, then `validate` a table of predictions against it.
"""

import typing as _typing

from fairchecks._io.scan import scan
from fairchecks._report import Report, Result
from fairchecks._spec.check import Check
from fairchecks._spec.constructors import (
    demographic_parity,
    equal_opportunity,
    equalized_odds,
    parity,
    predictive_equality,
    predictive_parity,
    sufficiency,
)
from fairchecks._suite import Suite, evaluate, validate
from fairchecks._tally.tally import Tally
from fairchecks._version import __version__
from fairchecks.errors import DataError, FairnessError, FairnessWarning, SpecError

__all__ = [
    "Check",
    "DataError",
    "FairnessError",
    "FairnessWarning",
    "Report",
    "Result",
    "SpecError",
    "Suite",
    "Tally",
    "__version__",
    "demographic_parity",
    "equal_opportunity",
    "equalized_odds",
    "evaluate",
    "parity",
    "predictive_equality",
    "predictive_parity",
    "scan",
    "sufficiency",
    "validate",
]

if not _typing.TYPE_CHECKING:  # type checkers would take any name for granted

    def __getattr__(name: str) -> _typing.NoReturn:
        from fairchecks._spec.glossary import other_name_hint

        hint = other_name_hint(name)
        raise AttributeError(f"module 'fairchecks' has no attribute {name!r}.{hint}")
