"""The standard's JSON Schema. Its pydantic model accepts invalid contracts, so it is not used."""

from __future__ import annotations

import json
from functools import cache
from importlib import resources
from typing import Any

import jsonschema  # type: ignore[import-untyped,unused-ignore]
import open_data_contract_standard

from fairchecks._spec.yaml import Document
from fairchecks._util.text import printable, quote_all, shorten
from fairchecks.contracts._contract import fault

# The messages of these name keys alone. The others quote values, which may be a server's secrets.
_ABOUT_KEYS = ("required", "additionalProperties", "unevaluatedProperties")


@cache
def _schema() -> Any:
    file = resources.files(open_data_contract_standard) / "schema.json"
    return json.loads(file.read_text(encoding="utf-8"))


def custom_rule_keys() -> list[str]:
    """List the keys that a rule of `type: custom` may have."""
    parts = _schema()["$defs"]
    return [*parts["DataQuality"]["properties"], *parts["DataQualityCustom"]["properties"]]


def check_edit(before: Document, after: Document) -> None:
    """Refuse an edit that breaks the standard. What was wrong before is not its doing.

    Only the newest schema is at hand, which refuses much that older versions allow.
    """
    known = set(map(_kind_of, _errors(before)))
    errors = [error for error in _errors(after) if _kind_of(error) not in known]
    if not errors:
        return
    # One fault makes every mapping around it report unevaluated keys, so the deepest is the cause.
    error = max(errors, key=lambda e: (len(e.path), e.validator != "unevaluatedProperties"))
    place = tuple(error.path)
    if error.validator in _ABOUT_KEYS:
        problem = shorten(printable(error.message), 200)
    elif error.validator in ("enum", "type"):
        allowed = error.validator_value
        wanted = quote_all(allowed if isinstance(allowed, list) else [allowed], last="or")
        problem = f"the {'type' if error.validator == 'type' else 'value'} must be {wanted}"
    else:
        problem = f"the value breaks the schema's '{error.validator}'"
    raise fault(
        after,
        place,
        f"The edited contract would not follow the Open Data Contract Standard: {problem}.",
    )


def _errors(document: Document) -> list[Any]:
    return list(
        jsonschema.validators.validator_for(_schema())(_schema()).iter_errors(document.data)
    )


def _kind_of(error: Any) -> object:
    """Identify a fault apart from its place in a list, where rules come and go."""
    return tuple(step for step in error.path if isinstance(step, str)), error.validator
