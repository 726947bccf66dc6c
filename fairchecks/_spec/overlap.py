"""What a check may ask where its groups overlap, as subgroups and probable groups do."""

from __future__ import annotations

import math
from typing import Any

from fairchecks._spec.check import Check, check_option
from fairchecks._util.caps import COMBINATIONS
from fairchecks._util.text import plain_texts
from fairchecks.errors import SpecError

_NEITHER = ("within", "max_worsening", "expected_groups")
_REFUSED = {"subgroups": _NEITHER, "probabilities": (*_NEITHER, "subgroups", "classes")}


def against_the_rest(check: Check, given: dict[str, Any]) -> dict[str, Any]:
    """Set each such group against the rest, and refuse what cannot go with that.

    Several estimated groups are compared in pairs, as one's rest may hold another that is harmed.
    Stored checks of those say `compare: rest`, and every such gap is within that of some pair.
    """
    option = next((name for name in reversed(_REFUSED) if name in given), None)
    if option is None:
        return given
    check_option(check.criterion, check._metric, option, given[option])
    in_pairs = option == "probabilities" and len(given[option]) > 1
    clashes = [name for name in _REFUSED[option] if name in given]
    clashes += ["reference"] if "reference" in given and not in_pairs else []
    compare = check._options.get("compare") or given.get("compare", "rest")
    if compare != "rest" and not (in_pairs and compare == "pairs"):
        clashes.append("compare")
    if clashes:
        raise SpecError(
            f"With {option}, groups overlap, so {clashes[0]} "
            f"cannot apply. Set {clashes[0]} or {option} to null on this check."
        )
    if option == "subgroups":
        _check_search(given)
    if in_pairs:
        return {name: value for name, value in given.items() if name != "compare"}
    return given | {"compare": "rest"}


def _check_search(given: dict[str, Any]) -> None:
    if "confidence" not in given:
        raise SpecError(
            "A search finds some wide gap by chance alone, so subgroups needs confidence, such as "
            "0.95."
        )
    if not (given.get("min_group_size") or given.get("min_group_share")):
        raise SpecError(
            "No table could pass for subgroups of a few people, so subgroups needs min_group_size "
            "or min_group_share, such as 0.05."
        )
    columns = len(plain_texts(given.get("by", ())))
    size = sum(math.comb(columns, depth + 1) for depth in range(min(given["subgroups"], columns)))
    if size > COMBINATIONS.value:
        raise SpecError(
            f"Up to {given['subgroups']} of {columns} columns make {size:,} combinations, and the "
            f"limit is {COMBINATIONS.value:,}. Lower subgroups, or name fewer columns in by. "
            f"{COMBINATIONS.advice}"
        )
