"""What an audit offers a new user: a command for their columns, and a suite to start from."""

from __future__ import annotations

import math
import re
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairchecks._engines.dispatch import preview
from fairchecks._files.options import option
from fairchecks._suite import Suite
from fairchecks._tally.cells import Feature
from fairchecks._tally.plan import Plan
from fairchecks._util.text import (
    ANSWERS,
    as_number,
    counted,
    is_unknown_word,
    meaning,
    plain_text,
    printable,
    shorten,
)
from fairchecks.analysis._associations import SAMPLE_ROWS, holds_numbers, read_sample, words_of
from fairchecks.analysis._audit_figures import SMALL, Breakdown, check
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from fairchecks.analysis._audit import Audit

# Customary figures. A limit that was fitted to the audited gaps would pass by construction.
_LIMITS: dict[str, dict[str, float]] = {
    "demographic_parity": {"min_ratio": 0.8},
    "calibration": {"max_error": 0.05},
    "auc": {"max_difference": 0.05},
}
# With no advice, the first of these that can be measured blocks, and the next two warn.
_USUAL = (
    *("equalized_odds", "demographic_parity", "predictive_parity"),
    *("calibration", "auc", "mean_score", "prevalence"),
)
_MOST_EXPECTED = 20


def starter_suite(audit: Audit) -> Suite:
    """Block on one criterion for each column, and warn on its rivals and on the intersection."""
    measured = [gap.name for gap in audit._sections[0].gaps]
    usual = [name for name in _USUAL if name in measured][:3]
    advice = audit.recommendation
    first = (advice.metric or advice.criterion) if advice else usual[0]
    if first not in measured:
        raise DataError("Calibration needs a score from 0 to 1. Rescale it, or name another use.")
    shared = dict(audit.options)
    for option_name in ("by", "reference", "recode"):
        shared.pop(option_name, None)
    checks = []
    for grouping, section in zip(audit._groupings, audit._sections, strict=True):
        alone = len(section.by) == 1
        extra_options: dict[str, Any] = {"severity": "warning"}
        if alone:
            extra_options = _expected(section) | _without_unknown(section, audit.options)
        checks.append(check(first, **dict(grouping) | _limit(first, section) | extra_options))
        checks += [
            check(name, **grouping, **_limit(name, section), severity="warning")
            for name in usual
            if alone and name != first
        ]
    return Suite(checks, **shared)


def _limit(name: str, section: Breakdown) -> dict[str, Any]:
    if name != "mean_score":
        return _LIMITS.get(name, {"max_difference": 0.1})
    # Scores that are centred on 0 have their spread for a scale, which the bounds give roughly.
    rows = section.rates[name].values()
    spreads = [
        ((row.upper or 0) - (row.lower or 0)) * math.sqrt(row.people or 0) / 3.3 for row in rows
    ]
    scale = max([*(abs(row.value or 0) for row in rows), float(np.median(spreads or 0))])
    return {"max_difference": float(f"{scale / 10:.1g}")}


def _expected(section: Breakdown) -> dict[str, Any]:
    """Name the groups that are large enough for their absence to be a fault."""
    groups = [name for (name,), size in section.people.items() if name and size >= SMALL]
    groups = [name for name in groups if not is_unknown_word(name)]  # naming one would vouch for it
    return {"expected_groups": groups} if 0 < len(groups) <= _MOST_EXPECTED else {}


def _without_unknown(section: Breakdown, options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep people whose group is not known out of the verdict. The report still counts them."""
    (column,), reference = section.by, options.get("reference")
    named = [*map(plain_text, _listed(reference))] if reference is not None else []
    unknown = [name for (name,) in section.people if name is None or is_unknown_word(name)]
    unknown = [name for name in unknown if name not in named]
    if not unknown or options.get("missing_group", "exclude") != "exclude":
        return {}
    if not (words := [name for name in unknown if name]):
        return {"missing_group": "exclude"}
    recoding = dict(options.get("recode", {}).get(column, {}))
    pools = dict(recoding.pop("merge", {}))
    values = [value for word in words for value in _listed(pools.pop(word, word))]
    recoding["missing"] = [*_listed(recoding.get("missing", [])), *values]
    recoding |= {"merge": pools} if pools else {}
    return {"recode": {column: recoding}, "missing_group": "exclude"}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def starter_yaml(audit: Audit) -> str:
    """Return the starter suite as a file, which says what is left to decide."""
    choice = audit.recommendation or (
        "No use was given, so the criterion that blocks is only a default. To choose it by how "
        "the output is used, run the audit with --use."
    )
    paragraphs = [
        "A starter suite from fairchecks audit. Its limits are customary figures, which come "
        "from neither your data nor any law that binds you. Set your own.",
        str(choice),
    ]
    if any(_without_unknown(each, audit.options) for each in audit._sections if not each.by[1:]):
        paragraphs.append(
            "People whose group is missing or unknown are left out of the checks that block. "
            "Reports count them, and a check cannot pass if they are over half of the people."
        )
    comments = (
        textwrap.fill(paragraph, 98, initial_indent="# ", subsequent_indent="# ")
        for paragraph in paragraphs
    )
    return "\n#\n".join(comments) + "\n" + starter_suite(audit).to_yaml()


_GROUP = r"race|ethnic\w*|sex|gender|age_(cat|group|band)|religion|disab\w*|nationality|group"
# Decisions and outcomes, by whether a yes is good for the person, is bad, or could be either.
_DECISIONS = {
    None: r"pred\w*|decision|yhat|y_hat|p",
    "positive": r"(approv|select|accept|admit|offer|shortlist|interview)\w*|hired?|granted",
    "negative": r"denied|denial|declined|(reject|flag)\w*|(high|higher)_risk",
}
_LABELS = {
    None: r"label|target|outcome|y|y_true|truth|actual|event",
    "positive": r"repaid|paid|qualified",
    "negative": r"default\w*|\w*recid|reoffended|fraud",
}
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
    plain = {
        column.name: read_sample(column.name, [column])
        for column in sample
        if not column.dtype.is_nested()
    }
    names = [shorten(printable(name), 50) for name in sample.columns[:_MOST_LISTED]]
    lines = [f"{counted(sample.width, 'column')}, as seen in {counted(sample.height, 'row')}:", ""]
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


def _is_named(name: str, pattern: str) -> bool:
    return bool(re.search(f"(^|_)({pattern})($|_)", words_of(name)))


def _flags(columns: dict[str, Feature]) -> list[str]:
    free = set(columns)

    def take(patterns: Iterable[str], fitting: Sequence[str], most: int = 1) -> list[str]:
        """Take the columns that are so named. The very first word is the most telling."""
        pattern = "|".join(patterns)
        named = [name for name in fitting if name in free and _is_named(name, pattern)]
        named.sort(key=lambda name: not _is_named(name, pattern.split("|")[0]))
        free.difference_update(named[:most])
        return named[:most]

    sizes = {name: column.text.drop_nulls().n_unique() for name, column in columns.items()}
    pairs = [name for name in columns if sizes[name] == 2]
    numbers = [name for name in columns if holds_numbers(columns[name])]
    few_valued = [name for name in columns if 2 <= sizes[name] <= _MOST_GROUPS]
    groups = take([_GROUP], few_valued, _MOST_SUGGESTED)
    decisions = take(_DECISIONS.values(), pairs)
    labels = take(_LABELS.values(), pairs[::-1])  # an outcome tends to stand last
    scores = take([_SCORE], [name for name in numbers if sizes[name] > 2])
    counts = take([_COUNT], [name for name in numbers if re.fullmatch(_COUNT, words_of(name))])
    others = [name for name in pairs if name in free and _is_binary(columns[name])]
    if not (decisions or scores) and len(others) == 1:
        decisions = others
    flags = [word for group in groups or ["GROUP_COLUMN"] for word in ("--by", group)]
    flags += _outcome_flags(columns, decisions, labels, scores)
    flags += ["--score", *scores] if scores else []
    if not decisions:
        flags += ["--cutoff", "NUMBER"] if scores else ["--prediction", "DECISION_COLUMN"]
    return [*map(shlex.quote, flags + ["--count", *counts] * len(counts)), "--brief"]


def _outcome_flags(
    columns: Mapping[str, Feature], decisions: list[str], labels: list[str], scores: list[str]
) -> list[str]:
    """Name the decision and the label, so that a positive decision predicts a positive label."""
    is_decision_yes = is_label_yes = True
    if are_opposed := bool(decisions and labels) and _are_opposed(decisions[0], labels[0]):
        # Turn round the one that falls as the score rises.
        is_decision_yes = not (scores and _falls_with(columns[decisions[0]], columns[scores[0]]))
        is_label_yes = not is_decision_yes
    is_plain = not are_opposed and all(_is_binary(columns[name]) for name in (*decisions, *labels))
    flags = []
    for names, flag, value_flag, is_yes in (
        (decisions, "--prediction", "--positive", is_decision_yes),
        (labels, "--label", "--positive-label", is_label_yes),
    ):
        for name in names:
            flags += [flag, name]
            flags += [] if is_plain else [value_flag, _spelling(columns[name], is_yes=is_yes)]
    return flags


def _are_opposed(decision: str, label: str) -> bool:
    """Whether a yes is good in one column and bad in the other, as in `denied` and `repaid`."""
    return any(
        _is_named(decision, _DECISIONS[one]) and _is_named(label, _LABELS[other])
        for one, other in (("positive", "negative"), ("negative", "positive"))
    )


def _is_yes(text: str) -> bool:
    word = meaning(text) or ""
    return ANSWERS.get(word, word) == "1"


def _spelling(column: Feature, *, is_yes: bool) -> str:
    """Return how a column spells yes or no. Any other value is not shown."""
    values = sorted(column.text.drop_nulls().unique()) if _is_binary(column) else []
    return next((value for value in values if _is_yes(value) == is_yes), "VALUE")


def _falls_with(decision: Feature, score: Feature) -> bool:
    is_yes = decision.text == _spelling(decision, is_yes=True)
    yes, no = (score.values.filter(rows).mean() for rows in (is_yes, ~is_yes))
    return isinstance(yes, float) and isinstance(no, float) and yes < no
