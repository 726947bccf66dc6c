"""The standard's JSON Schema. Its pydantic model accepts invalid contracts, so it is not used."""

from __future__ import annotations

import json
from functools import cache
from importlib import resources
from typing import Any

import jsonschema  # type: ignore[import-untyped,unused-ignore]
import open_data_contract_standard

from fairchecks._spec.yaml import Document
from fairchecks._text import printable, quote_all, shorten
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


def check_standard(document: Document) -> None:
    """Refuse a contract that the standard does not allow."""
    validator = jsonschema.validators.validator_for(_schema())(_schema())
    errors = list(validator.iter_errors(document.data))
    if not errors:
        return
    # One fault makes every mapping around it report unevaluated keys, so the deepest is the cause.
    error = max(errors, key=lambda e: (len(e.path), e.validator != "unevaluatedProperties"))
    place = tuple(error.path)
    if "then" in error.schema_path and _is_untyped_property(error):
        # Schema 3.2 takes a property with no type for one of every type, and asks for a map.
        problem = "this property needs a logicalType"
    elif error.validator in _ABOUT_KEYS:
        problem = shorten(printable(error.message), 200)
    elif error.validator in ("enum", "type"):
        allowed = error.validator_value
        wanted = quote_all(allowed if isinstance(allowed, list) else [allowed], last="or")
        problem = f"the {'type' if error.validator == 'type' else 'value'} must be {wanted}"
    else:
        problem = f"the value breaks the schema's '{error.validator}'"
    newer = ", or upgrade open-data-contract-standard" if place == ("apiVersion",) else ""
    raise fault(
        document,
        place,
        f"The contract does not follow the Open Data Contract Standard: {problem}. "
        f"Correct that first{newer}.",
    )


def _is_untyped_property(error: Any) -> bool:
    is_property = list(error.path)[-2:-1] == ["properties"] and isinstance(error.instance, dict)
    return is_property and "logicalType" not in error.instance
