"""For a first look at a table: its columns, and a guess at the command that audits it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from fairchecks._engines.dispatch import preview
from fairchecks._files.options import option
from fairchecks._tally.features import Feature
from fairchecks._tally.plan import Plan
from fairchecks._util.text import as_number, counted, printable, shorten
from fairchecks._util.values import ANSWERS, meaning
from fairchecks.analysis._diagnose.columns import SAMPLE_ROWS, holds_numbers, read_sample, words_of
from fairchecks.errors import DataError

_GROUP = r"race|ethnic\w*|sex|gender|age_(cat|group|band)|religion|disab\w*|nationality|group"
_DECISION = (
    r"pred\w*|decision|approved?|selected|hired|accepted|admitted|flag\w*|denied|rejected|offer\w*"
    r"|yhat|y_hat|p|(high|higher)_risk"
)
_LABEL = (
    r"label|target|outcome|y|y_true|truth|actual|repaid|paid|default\w*|\w*recid|reoffended|event"
)
_SCORE = r"score|prob\w*|risk"
_COUNT = r"n|count|freq\w*"
_MOST_GROUPS, _MOST_SUGGESTED, _MOST_LISTED = 30, 2, 200


def suggestion(table: object, command: Sequence[str]) -> str:
    """List the columns, and add flags to the words of a command. No value is shown."""
    sample = preview(table, Plan((), {}), SAMPLE_ROWS)
    if not sample.width or any(as_number(name) is not None for name in sample.columns):
        raise DataError(
            f"Found no header. Set {option('header_line')} or, if there is none, "
            f"{option('column_names')}."
        )
    plain = {c.name: read_sample(c.name, [c]) for c in sample if not c.dtype.is_nested()}
    names = [shorten(printable(name), 50) for name in sample.columns[:_MOST_LISTED]]
    lines = [f"{counted(sample.width, 'column')}, going by {counted(sample.height, 'row')}:", ""]
    for name, column in zip(names, sample.columns, strict=False):
        kind = _describe(plain[column]) if column in plain else "nested"
        lines.append(f"  {name:{max(map(len, names))}}  {kind}")
    words = [*map(shlex.quote, command), *_flags(plain)]
    advice = "The names suggest this command. Check each column's role, and fill in any capitals."
    return "\n".join([*lines, "", advice, "", f"  {printable(' '.join(words))}", ""])


def _describe(column: Feature) -> str:
    known = column.text.drop_nulls()
    kind = "yes or no" if _is_binary(column) else "numbers" if holds_numbers(column) else "text"
    missing = f", {column.text.null_count():,} missing" if column.text.has_nulls() else ""
    return f"{kind}, {counted(known.n_unique(), 'value')}{missing}" if len(known) else "empty"


def _is_binary(column: Feature) -> bool:
    values = column.text.drop_nulls().unique()
    return 0 < len(values) <= 6 and {meaning(value) for value in values} <= {"0", "1", *ANSWERS}


def _flags(columns: dict[str, Feature]) -> list[str]:
    free = dict(columns)

    def take(pattern: str, fitting: Sequence[str], most: int = 1) -> list[str]:
        named = [
            c for c in fitting if c in free and re.search(f"(^|_)({pattern})($|_)", words_of(c))
        ]
        named.sort(key=lambda c: not re.search(f"(^|_)({pattern.split('|')[0]})", words_of(c)))
        for name in named[:most]:
            del free[name]
        return [*map(shlex.quote, named[:most])]

    sizes = {name: column.text.drop_nulls().n_unique() for name, column in columns.items()}
    pairs = [name for name in columns if sizes[name] == 2]
    numbers = [name for name in columns if holds_numbers(columns[name])]
    groups = take(
        _GROUP, [name for name in columns if 2 <= sizes[name] <= _MOST_GROUPS], _MOST_SUGGESTED
    )
    flags = [word for group in groups or ["GROUP_COLUMN"] for word in ("--by", group)]
    for flag, pattern, value in (
        ("--prediction", _DECISION, "--positive"),
        ("--label", _LABEL, "--positive-label"),
    ):
        before = set(free)
        # An outcome tends to stand last.
        for name in take(pattern, pairs[::-1] if flag == "--label" else pairs):
            (column,) = before - set(free)
            flags += [flag, name] + [value, "VALUE"] * (not _is_binary(columns[column]))
    scores = take(_SCORE, [name for name in numbers if sizes[name] > 2])
    flags += ["--score", *scores] if scores else []
    if "--prediction" not in flags:
        flags += ["--cutoff", "NUMBER"] if scores else ["--prediction", "DECISION_COLUMN"]
    counts = take(_COUNT, [name for name in numbers if re.fullmatch(_COUNT, words_of(name))])
    return [*flags, *(["--count", *counts] if counts else []), "--brief"]
