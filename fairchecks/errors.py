"""What fairchecks raises, and the warning that it gives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from fairchecks._report.report import Report

__all__ = ["DataError", "FairnessError", "FairnessWarning", "SpecError", "StorageError"]


class SpecError(ValueError):
    """The suite is wrong, whatever the table holds."""


class DataError(ValueError):
    """The table does not fit the suite, so no verdict can be given."""

    def __getattribute__(self, name: str) -> Any:
        # Error trackers follow even a suppressed context, and an engine's error may quote a row.
        if name == "__context__" and self.__suppress_context__ and self.__cause__ is None:
            return None
        return super().__getattribute__(name)


class StorageError(Exception):
    """An object store failed, as when the connection is lost. Another try may succeed."""


class FairnessError(Exception):
    """A check blocks.

    Attributes:
        report: The `Report` of the whole suite, with the checks that passed.
    """

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...], dict[str, Any]]:
        return type(self), (str(self), self.report), vars(self)


class FairnessWarning(UserWarning):
    """A check did not pass, or was not run, and does not block."""
