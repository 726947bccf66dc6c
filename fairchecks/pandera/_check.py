"""The fairness check as a pandera check: how it is made, inherited by models and saved."""

from __future__ import annotations

import ast
import copy
import functools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, NoReturn, Unpack

import pandera.api.checks
import pandera.polars
from pandera.api.dataframe.model import DataFrameModel, _convert_extras_to_checks
from pandera.errors import SchemaDefinitionError

from fairchecks import Check, SpecError, Suite
from fairchecks._integration import (
    UNFAIR_OPTIONS,
    Options,
    as_suite,
    refuse_as_of,
    refuse_idle_windows,
)
from fairchecks.pandera._gate import (
    IS_OLD,
    Gated,
    confirm_wrapper_works,
    fairness_checks,
    wrap_schemas,
)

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


class FairnessCheck(pandera.api.checks.Check, Gated):
    """A pandera check that holds a suite, of one check or of many.

    `Check.fairness(...)` and `fairness = ...` in a model's `Config` make one too.

    Args:
        *checks: A suite, the path of its YAML, or checks.
        **options: Options shared by the checks. With no `checks`, the keys of a suite's YAML or
            of one check's. pandera's own `raise_warning`, `title` and `description` work too.
    """

    def __init__(self, *checks: Any, **options: Any) -> None:
        confirm_wrapper_works()
        refuse_as_of(options, "pandera")
        pandera_options = {key: options.pop(key) for key in _PANDERA_ARGUMENTS if key in options}
        suite = _read(checks, options)
        refuse_idle_windows(suite)
        self._saved = suite.to_dict()
        name = suite.name or (suite.names[0] if len(suite.names) == 1 else REGISTRY_NAME)
        super().__init__(fairness, name=name, **pandera_options)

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

    def __eq__(self, other: object) -> bool:
        """The suite's name only titles reports, so a check that was saved without it is equal."""
        if not isinstance(other, FairnessCheck):
            return NotImplemented
        return pandera.api.checks.Check.__eq__(self._untitled(), other._untitled())

    __hash__ = pandera.api.checks.Check.__hash__

    def _untitled(self) -> FairnessCheck:
        untitled = copy.copy(self)
        untitled._saved = {key: value for key, value in self._saved.items() if key != "name"}
        return untitled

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
    refuse_as_of(options, "pandera")
    suite = as_suite(checks, options)
    parts = [FairnessCheck(Suite(check, **_name_of([suite]))) for check in suite._runnable_checks]
    for part, name in zip(parts, suite.names, strict=True):
        part.name = name  # in pandera's errors, where the suite's name would not tell them apart
    return parts


def _name_of(suites: Iterable[Suite]) -> Options:
    """Return the option that names a suite made of others' checks, if those have one name."""
    names = {suite.name for suite in suites if suite.name}
    return {"name": names.pop()} if len(names) == 1 else {}


pandera.api.checks.Check.REGISTERED_CUSTOM_CHECKS[REGISTRY_NAME] = FairnessCheck
wrap_schemas()


def install() -> None:
    """Change how models gather their checks and how they are written, and test the first.

    pandera takes a `Config` key from the last class that sets it, and never from the parents of
    `Config` itself. A model that it generates has only the checks of its columns. Either would
    lose fairness checks.
    """
    gather = vars(DataFrameModel)["_extract_df_checks"].__func__

    @functools.wraps(gather)
    def with_inherited(model: type, /, *args: Any, **kwargs: Any) -> list[Any]:
        return [*gather(model, *args, **kwargs), *_inherited_checks(model)]

    DataFrameModel._extract_df_checks = classmethod(with_inherited)  # type: ignore[assignment,method-assign]
    if not IS_OLD:  # which refuses to write any script of such a schema
        from pandera.io import _script_model

        _script_model.to_dataframe_model_script = _with_fairness(
            _script_model.to_dataframe_model_script
        )
    _confirm_inheritance()


def _declarations(model: type) -> Iterator[object]:
    """Return each value of `fairness` that reaches a model, the nearest first."""
    for parent in model.__mro__:
        for config in getattr(vars(parent).get("Config"), "__mro__", ()):
            if REGISTRY_NAME in vars(config):
                yield vars(config)[REGISTRY_NAME]


def _inherited_checks(model: Any) -> list[FairnessCheck]:
    """Make the checks that pandera would drop, apart from those that a nearer class repeats."""
    extras = model.__extras__ or {}
    nearest = [extras[REGISTRY_NAME]] if REGISTRY_NAME in extras else []
    declared = {id(value): value for value in (*nearest, *_declarations(model))}
    if len(declared) == len(nearest):
        return []
    checks: list[FairnessCheck] = []
    enforced: set[str] = set()
    for value in declared.values():
        check: Any = _convert_extras_to_checks({REGISTRY_NAME: value})[0]
        texts = {json.dumps(inner.to_dict(), sort_keys=True) for inner in check.suite.checks}
        checks += [] if texts <= enforced else [check]
        enforced |= set() if check.raise_warning else texts
    return checks[len(nearest) :]


def _with_fairness(write: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(write)
    def write_whole(schema: Any, /, *args: Any, **kwargs: Any) -> str:
        script = write(schema, *args, **kwargs)
        if not (checks := list(fairness_checks(schema).values())):
            return script
        module = ast.parse(f"import fairchecks.pandera\n{script}")
        (model,) = _classes_in(module)
        if not _classes_in(model):
            model.body += ast.parse("class Config: pass").body
        (config,) = _classes_in(model)
        suite = _as_one_suite(checks).to_dict()
        config.body = [node for node in config.body if not isinstance(node, ast.Pass)]
        config.body += ast.parse(f"{REGISTRY_NAME} = {suite!r}").body
        return ast.unparse(module)

    return write_whole


def _as_one_suite(checks: list[FairnessCheck]) -> Suite:
    """A child's tighter limit has the name of its parent's, so a repeated name gets a number."""
    merged, uses = [], Counter[str]()
    for suite in (FairnessCheck([check]).suite for check in checks):
        for name, check in zip(suite.names, suite.checks, strict=True):
            uses[name] += 1
            renamed = {"name": f"{name} ({uses[name]})"} if uses[name] > 1 else {}
            merged.append(Check.from_dict(check.to_dict() | renamed))
    return Suite(merged, **_name_of(check.suite for check in checks))


def _classes_in(node: ast.Module | ast.ClassDef) -> list[ast.ClassDef]:
    return [child for child in node.body if isinstance(child, ast.ClassDef)]


def _confirm_inheritance() -> None:
    shared = type(
        "Shared", (), {REGISTRY_NAME: {"criterion": "demographic_parity"} | UNFAIR_OPTIONS}
    )
    config = type("Config", (shared,), {})
    model: Any = type("Probe", (pandera.polars.DataFrameModel,), {"Config": config})
    if not fairness_checks(model.to_schema()):
        raise ImportError(
            "This version of pandera would drop the fairness checks that a model inherits. "
            "Upgrade fairchecks, or install an earlier pandera."
        )
