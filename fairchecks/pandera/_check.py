"""The check as pandera holds and saves it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, NoReturn, Unpack

import pandera.api.checks
from pandera.errors import SchemaDefinitionError

from fairchecks import Check, SpecError, Suite
from fairchecks._integration import Options, as_suite
from fairchecks.pandera import _gate

REGISTRY_NAME = "fairness"
# Arguments of any pandera check, which pandera's generated scripts pass.
_PANDERA_ARGUMENTS = (
    "raise_warning",
    "ignore_na",
    "n_failure_cases",
    "title",
    "description",
    "error",
)


def fairness(*_: object) -> NoReturn:
    """Stands where pandera expects a function. The gate runs fairness checks, never pandera."""
    raise SchemaDefinitionError(
        "pandera ran a fairness check by itself, where it may skip or sample rows. Put the check "
        "in a DataFrameSchema's own checks and call the schema's validate. If it is there already, "
        "this version of pandera is not supported: upgrade fairchecks, or install an earlier one."
    )


class FairnessCheck(pandera.api.checks.Check, _gate.Gated):
    """A pandera check that holds a suite, of one check or of many.

    `Check.fairness(...)` and `fairness = ...` in a model's `Config` make one too.

    Args:
        *checks: A suite, the path of its YAML, or checks.
        **options: Options shared by the checks. With no `checks`, the keys of a suite's YAML or
            of one check's. pandera's own `raise_warning`, `title` and `description` work too.
    """

    def __init__(self, *checks: Any, **options: Any) -> None:
        _gate.confirm_hold()
        own = {key: options.pop(key) for key in _PANDERA_ARGUMENTS if key in options}
        suite = _read(checks, options)
        self._saved = suite.to_dict()
        name = suite.name or (suite.names[0] if len(suite.names) == 1 else REGISTRY_NAME)
        super().__init__(fairness, name=name, **own)

    @property
    def suite(self) -> Suite:
        """The suite that this check runs."""
        return Suite.from_dict(self._saved)

    @property
    def registry_name(self) -> str:
        """The name under which the check is saved. pandera would drop one with its own name."""
        return REGISTRY_NAME

    @property
    def statistics(self) -> dict[str, Any]:
        """What pandera saves: a new copy each time, since pandera writes into it."""
        return {"value": self.suite.to_dict()}

    @statistics.setter
    def statistics(self, _: object) -> None:
        pass

    def __call__(self, check_obj: Any, column: str | None = None) -> NoReturn:
        """Refuse to run outside the gate."""
        fairness()


def _read(checks: tuple[Any, ...], options: dict[str, Any]) -> Suite:
    if not checks and "value" in options:  # how pandera's generated scripts pass what was saved
        if others := sorted(options.keys() - {"value", "name"}):  # and the name that it had
            raise SpecError(f"value is a whole suite, so {others[0]} cannot go beside it.")
        return Suite.from_dict(options["value"])
    if not checks:
        is_check = "criterion" in options
        return Suite(Check.from_dict(options)) if is_check else Suite.from_dict(options)
    if len(checks) == 1 and isinstance(checks[0], str | PathLike):
        checks = (Suite.from_yaml(checks[0]),)
    if len(checks) == 1 and isinstance(checks[0], Suite):
        return as_suite(checks, options)  # type: ignore[arg-type]
    return Suite(_flatten(checks), **options)


def _flatten(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list | tuple):
            yield from _flatten(item)
        elif isinstance(item, FairnessCheck):
            for check in (check.to_dict() for check in item.suite._runnable_checks):
                yield Check.from_dict(
                    {"severity": "warning"} | check if item.raise_warning else check
                )
        elif isinstance(item, str | PathLike):
            yield from Suite.from_yaml(item)._runnable_checks
        elif isinstance(item, Suite):
            yield from item._runnable_checks
        else:
            yield Check.from_dict(item) if isinstance(item, Mapping) else item


def checks(
    *checks: Suite | Check | Iterable[Check], **options: Unpack[Options]
) -> list[FairnessCheck]:
    """Return one pandera check for each check of a suite, to put in a schema's `checks`.

    Args:
        *checks: A suite, or checks.
        **options: Options shared by the checks, where they are not a suite.

    Examples:
        >>> import pandera.polars as pa
        >>> schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
    """
    return [FairnessCheck(check) for check in as_suite(checks, options)._runnable_checks]


pandera.api.checks.Check.REGISTERED_CUSTOM_CHECKS[REGISTRY_NAME] = FairnessCheck
_gate.install()
