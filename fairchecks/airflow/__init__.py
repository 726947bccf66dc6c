"""Fairness gates for Airflow 3. Installing fairchecks also registers `@task.fairness_check`."""

import importlib as _importlib
import typing as _typing

from fairchecks._util.extras import needs_extra as _needs_extra

__all__ = [
    "FairnessCheckOperator",
    "FairnessTallyOperator",
    "SQLFairnessCheckOperator",
    "SQLFairnessTallyOperator",
]

if _typing.TYPE_CHECKING:
    from fairchecks.airflow._operators import (
        FairnessCheckOperator,
        FairnessTallyOperator,
        SQLFairnessCheckOperator,
        SQLFairnessTallyOperator,
    )
else:
    # Airflow imports this package to find providers while it is itself half imported.
    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _needs_extra("airflow", "airflow"):
            return getattr(_importlib.import_module(f"{__name__}._operators"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
