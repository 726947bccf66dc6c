"""Fairness gates for Airflow 3. Installing fairchecks also registers `@task.fairness_check`."""

import importlib as _importlib
import typing as _typing

from fairchecks._extras import needs_extra as _needs_extra

__all__ = ["FairnessCheckOperator", "SQLFairnessCheckOperator"]

if _typing.TYPE_CHECKING:
    from fairchecks.airflow._files import FairnessCheckOperator
    from fairchecks.airflow._sql import SQLFairnessCheckOperator
else:
    # Airflow imports this package to find providers while it is itself half imported.
    _MODULES = {"FairnessCheckOperator": "_files", "SQLFairnessCheckOperator": "_sql"}

    def __getattr__(name: str) -> type:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _needs_extra("airflow", "airflow"):
            return getattr(_importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
