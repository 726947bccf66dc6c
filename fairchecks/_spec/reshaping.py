"""A check's `where` and `recode`, as what must be counted and what it then means."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fairchecks._options.cutoffs import SIGNS
from fairchecks._options.reshaping import LOWER_ENDS, MOST_EDGES
from fairchecks._tally.bands import Cut
from fairchecks._tally.filters import Condition
from fairchecks._tally.group_by import Derivation, Key
from fairchecks._util.text import as_number, plain_text, plain_texts, quote
from fairchecks.errors import SpecError


class Recoding(NamedTuple):
    """How a column's values become groups.

    Attributes:
        key: What is counted: the raw values, or bands.
        bands: Each band's name. A band that holds just a number that means missing has None.
        moves: The values or bands that are pooled, each with its group, or None for missing.
        words: Its bands in words, for the check's name.
    """

    key: Key
    bands: tuple[str | None, ...] = ()
    moves: tuple[tuple[str, str | None], ...] = ()
    words: str = ""


def _banded(column: str, cuts: list[Cut], *, has_words: bool = False) -> Key:
    derivation: Derivation = (
        "day_bands" if cuts[0].is_day else "text_bands" if has_words else "bands"
    )
    return Key(column, derivation, values=tuple(map(str, cuts)))


def conditions(where: Mapping[str, Any], *, exact: bool) -> Iterator[Condition]:
    """Return each test of a `where`."""
    for column, entry in sorted(where.items()):
        tests = entry if isinstance(entry, Mapping) else {"in": entry}
        if ends := [name for name in SIGNS if name in tests]:
            cuts = [Cut.at(tests[name], is_strict=name in ("above", "at_most")) for name in ends]
            words = " & ".join(f"{column}{SIGNS[name]}{plain_text(tests[name])}" for name in ends)
            yield Condition(_banded(column, cuts), words, band=int(ends[0] in LOWER_ENDS))
        for name in tests.keys() & {"in", "not"}:
            listed, is_negated = tuple(sorted(set(plain_texts(tests[name])))), name == "not"
            words = f"{column}{'!=' if is_negated else '='}{'|'.join(listed)}"
            yield Condition(Key(column, "listed", values=listed), words, None, is_negated, exact)


def recoding(column: str, entry: Mapping[str, Any]) -> Recoding:
    """Read one column's entry of a `recode`."""
    missing = plain_texts(entry.get("missing", ()))
    pools = entry.get("merge", {}).items()
    moves: list[tuple[str, str | None]] = [
        (v, name) for name, values in pools for v in plain_texts(values)
    ]
    moves += [(value, None) for value in missing]
    if "edges" not in entry:
        return Recoding(Key(column), moves=tuple(moves))
    edges, cuts = plain_texts(entry["edges"]), [*map(Cut.at, entry["edges"])]
    names = [f"<{edges[0]}", *map("{} to <{}".format, edges, edges[1:]), f">={edges[-1]}"]
    meant_as_bands = [value for value, group in moves if group or re.search("[<>]=?-?[0-9]", value)]
    if stray := [value for value in meant_as_bands if value not in names]:
        raise SpecError(
            f"The edges make bands such as {quote(names[0])}, and {quote(stray[0])} is "
            f"no band of {quote(column)}."
        )
    # A number that means missing, such as 999, gets a band of its own.
    points = {cut for value in missing if (cut := _point(value, is_day=cuts[0].is_day))}
    if len(points) > MOST_EDGES // 2:
        raise SpecError(f"With edges, missing may list {MOST_EDGES // 2} numbers or days at most.")
    every = sorted({*cuts, *points, *(point._replace(is_strict=True) for point in points)})
    bands = [
        None if start in points else names[sum(cut <= start for cut in cuts)] for start in every
    ]
    words = [v for v in missing if v not in names and not _point(v, is_day=cuts[0].is_day)]
    key = _banded(column, every, has_words=bool(words))
    return Recoding(key, (names[0], *bands), tuple(moves), f"{column} cut at {'|'.join(edges)}")


def _point(value: str, *, is_day: bool) -> Cut | None:
    if not is_day:
        return None if as_number(value) is None else Cut.at(value)
    try:
        return cut if (cut := Cut.at(value)).is_day else None
    except (ValueError, ArithmeticError):
        return None
