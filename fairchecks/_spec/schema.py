"""The JSON Schema of a suite, for editors."""

from __future__ import annotations

from typing import Any

from fairchecks._metrics.registry import METRICS
from fairchecks._spec import about
from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.document import FORMAT_VERSION
from fairchecks._spec.options import ALTERNATIVES, OPTIONS


def suite_schema() -> dict[str, Any]:
    """Describe the keys and the kinds of their values. The loader checks how they fit together."""
    definitions = {
        name: {"description": option.meaning, "anyOf": [option.kind.schema, {"type": "null"}]}
        | ({} if option.default is None else {"default": option.default})
        for name, option in OPTIONS.items()
    }
    options = {name: {"$ref": f"#/definitions/{name}"} for name in OPTIONS}
    not_both = [
        {
            "not": {
                "required": list(pair),
                "properties": {name: {"not": {"type": "null"}} for name in pair},
            }
        }
        for pair in ALTERNATIVES
    ]
    check = {
        "type": "object",
        "required": ["criterion"],
        "properties": {
            "criterion": {"description": "What must be equal.", "enum": list(CRITERIA)},
            "metric": {
                "description": "The metric of a check of parity or performance.",
                "enum": list(METRICS),
            },
            **options,
        },
        "additionalProperties": False,
        "allOf": not_both,
        "if": {"properties": {"criterion": {"enum": [c for c in CRITERIA if not CRITERIA[c]]}}},
        "then": {"required": ["metric"]},
        "else": {"not": {"required": ["metric"]}},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "fairchecks suite",
        "type": "object",
        "required": ["checks"],
        "properties": {
            "version": {"description": "The version of this format.", "const": FORMAT_VERSION},
            "about": about.SCHEMA,
            "checks": {"type": "array", "minItems": 1, "items": check},
            **options,
        },
        "additionalProperties": False,
        "allOf": not_both,
        "definitions": definitions,
    }
