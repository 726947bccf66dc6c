"""Fairness as a data-quality check.

Declare criteria in a `Suite`, then `validate` a table of predictions against it.

The examples in the docstrings use this synthetic table and this suite:

    >>> import fairchecks
    >>> import polars as pl
    >>> row = pl.int_range(400)
    >>> table = pl.select(id=row, sex=row.mod(2).replace_strict({0: "f", 1: "m"}), paid=row % 5 < 3)
    >>> table = table.with_columns(score=row * 7 % 53 / 100 + 0.3 * pl.col("paid") + row % 2 / 10)
    >>> table = table.with_columns(approved=pl.col("score") >= 0.5)
    >>> check = fairchecks.demographic_parity(min_ratio=0.8)
    >>> suite = fairchecks.Suite([check], by="sex", label="paid", score="score", cutoff=0.5)
"""

import importlib as _importlib
import typing as _typing

from fairchecks import _migrations  # noqa: F401
from fairchecks._version import __version__
from fairchecks.errors import DataError, FairnessError, FairnessWarning, SpecError, StorageError

__all__ = [
    "Check",
    "DataError",
    "FairnessError",
    "FairnessWarning",
    "History",
    "Report",
    "Result",
    "SpecError",
    "StorageError",
    "Suite",
    "Tally",
    "__version__",
    "calibration",
    "counterfactual_fairness",
    "demographic_parity",
    "distribution_parity",
    "equal_opportunity",
    "equalized_odds",
    "evaluate",
    "exposure",
    "individual_fairness",
    "join",
    "parity",
    "performance",
    "predictive_equality",
    "predictive_parity",
    "proxy",
    "read_reports",
    "representation",
    "scan",
    "sufficiency",
    "validate",
    "with_counterfactual",
]

if _typing.TYPE_CHECKING:
    from fairchecks._counterfactual import with_counterfactual
    from fairchecks._files.scan import scan
    from fairchecks._gates.reports import read_reports
    from fairchecks._join import join
    from fairchecks._records import Result
    from fairchecks._report.report import Report
    from fairchecks._spec.check import (
        Check,
        calibration,
        counterfactual_fairness,
        demographic_parity,
        distribution_parity,
        equal_opportunity,
        equalized_odds,
        exposure,
        individual_fairness,
        parity,
        performance,
        predictive_equality,
        predictive_parity,
        proxy,
        representation,
        sufficiency,
    )
    from fairchecks._suite import Suite, evaluate, validate
    from fairchecks._tally.history import History
    from fairchecks._tally.tally import Tally
else:
    # Names load on first use, so that parsing an Airflow DAG loads neither Polars nor NumPy.
    _HOMES = {
        "Check": "_spec.check",
        "History": "_tally.history",
        "Report": "_report.report",
        "Result": "_records",
        "Suite": "_suite",
        "Tally": "_tally.tally",
        "evaluate": "_suite",
        "join": "_join",
        "read_reports": "_gates.reports",
        "scan": "_files.scan",
        "validate": "_suite",
        "with_counterfactual": "_counterfactual",
    }

    def __getattr__(name: str) -> object:
        if name.startswith("_"):  # Python asks for a submodule before it imports it
            raise AttributeError(f"module 'fairchecks' has no attribute {name!r}.")
        if name not in __all__:
            from fairchecks._spec.check import other_name_hint

            hint = other_name_hint(name)
            raise AttributeError(f"module 'fairchecks' has no attribute {name!r}.{hint}")
        home = _importlib.import_module(f"fairchecks.{_HOMES.get(name, '_spec.check')}")
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
