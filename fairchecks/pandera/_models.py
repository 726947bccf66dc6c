"""Keeps a model's fairness checks through inheritance, and in a script that pandera generates.

pandera takes a `Config` key from the last class that sets it, and never from the parents of
`Config` itself. A generated model has only the checks of its columns.
"""

from __future__ import annotations

import ast
import functools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import pandera.polars
from pandera.api.dataframe.model import DataFrameModel, _convert_extras_to_checks

from fairchecks import Check, Suite
from fairchecks._integration import unfair
from fairchecks.pandera._check import REGISTRY_NAME, FairnessCheck
from fairchecks.pandera._gate import IS_OLD, fairness_checks


def install() -> None:
    """Change how models gather their checks and how they are written, and prove the first."""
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
    own = [extras[REGISTRY_NAME]] if REGISTRY_NAME in extras else []
    declared = {id(value): value for value in (*own, *_declarations(model))}
    if len(declared) == len(own):
        return []
    checks: list[FairnessCheck] = []
    enforced: set[str] = set()
    for value in declared.values():
        check: Any = _convert_extras_to_checks({REGISTRY_NAME: value})[0]
        texts = {json.dumps(each.to_dict(), sort_keys=True) for each in check.suite.checks}
        checks += [] if texts <= enforced else [check]
        enforced |= set() if check.raise_warning else texts
    return checks[len(own) :]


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
    return Suite(merged)


def _classes_in(node: ast.Module | ast.ClassDef) -> list[ast.ClassDef]:
    return [child for child in node.body if isinstance(child, ast.ClassDef)]


def _confirm_inheritance() -> None:
    shared = type(
        "Shared", (), {REGISTRY_NAME: {"criterion": "demographic_parity"} | unfair.OPTIONS}
    )
    config = type("Config", (shared,), {})
    model: Any = type("Probe", (pandera.polars.DataFrameModel,), {"Config": config})
    if not fairness_checks(model.to_schema()):
        raise ImportError(
            "This version of pandera would drop the fairness checks that a model inherits. "
            "Upgrade fairchecks, or install an earlier pandera."
        )
