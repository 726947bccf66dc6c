"""Finds rules that were meant for fairchecks and that no tool would run."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from typing import Any

from fairchecks._spec.document import Place
from fairchecks._spec.yaml import Document
from fairchecks._util.text import fold, quote
from fairchecks.contracts._contract import fault, mappings

ENGINE = "fairchecks"
_CRITERION = re.compile(r"""(^|[\s{,])["']?criterion["']?\s*:""")


def refuse_strays(document: Document) -> None:
    """Search the whole contract, since a misplaced rule may belong to any table."""
    for place, mapping in _walk(document.data, ()):
        if mapping.get("engine") == ENGINE:
            if not _is_read(place):
                raise fault(
                    document,
                    place,
                    "This fairchecks rule stands where it would not run. Make it an item of the "
                    "'quality' list of a table under 'schema', and name its columns in its "
                    "implementation.",
                )
        elif key := _near_miss(mapping, place):
            raise fault(
                document,
                (*place, key),
                f"A rule with {quote(key)}: {quote(mapping[key])} would not run. "
                f"Write exactly 'type: custom' and 'engine: {ENGINE}'.",
            )
        elif _has_lost_its_engine(mapping, place):
            raise fault(
                document,
                place,
                "This rule holds a criterion but names no engine, so it would not run. Give it "
                f"'type: custom' and 'engine: {ENGINE}', with the check under 'implementation'.",
            )


def _walk(value: Any, place: Place) -> Iterator[tuple[Place, dict[str, Any]]]:
    if isinstance(value, dict):
        yield place, value
        for key, item in value.items():
            yield from _walk(item, (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, (*place, index))


def _is_read(place: Place) -> bool:
    match place:
        case ("schema", int(), "quality", int()):
            return True
    return False


def _is_rule(place: Place) -> bool:
    return "quality" in place[-2:]


def _near_miss(mapping: dict[str, Any], place: Place) -> str | None:
    """Find the key that names us in the wrong spelling, or that is the wrong key to do so."""
    is_rule = _is_rule(place) or "implementation" in mapping
    for key, value in mapping.items():
        names_engine = _resembles(key, "engine") or (is_rule and fold(key) == "type")
        values = value if isinstance(value, list) else [value]
        if names_engine and any(_resembles(each, ENGINE) for each in values):
            return key
    return None


def _resembles(text: object, word: str) -> bool:
    if not isinstance(text, str):
        return False
    letters = re.sub("[^a-z]", "", fold(text[:200]))
    is_ours = word == ENGINE and "faircheck" in letters
    return is_ours or bool(difflib.get_close_matches(letters, [word], cutoff=0.8))


def _has_lost_its_engine(mapping: dict[str, Any], place: Place) -> bool:
    engine = mapping.get("engine")
    # The standard lets a value be a ${VARIABLE}, which could stand for any engine.
    if isinstance(engine, str) and engine.strip() and "${" not in engine:
        return False
    return _holds_criterion(mapping.get("implementation")) or (
        _is_rule(place) and _holds_criterion(mapping)
    )


def _holds_criterion(value: object) -> bool:
    if isinstance(value, str):
        return bool(_CRITERION.search(value))
    if not isinstance(value, dict):
        return False
    return "criterion" in value or any("criterion" in c for _, c in mappings(value.get("checks")))
