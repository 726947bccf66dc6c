"""An audit's search for subgroups that stand out from the rest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._judge.groups import TooManyGroupsError
from fairchecks._judge.measure import measure
from fairchecks._judge.verdict import Judgement, judge
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._metrics.sample import Subgroup, named
from fairchecks._notes import About
from fairchecks._report.messages import answers, words
from fairchecks._spec.options import read_options
from fairchecks._spec.resolve import resolve
from fairchecks._tally.tally import Tally
from fairchecks._util.text import counted, headcount
from fairchecks.analysis._audit.starter import check
from fairchecks.errors import SpecError

Search = Mapping[str, Any]

_DEPTH, _LEAST_SIZE, _MOST_SAID = 3, 50, 3
# The first list that the audit's columns allow.
_SEARCHED = (("demographic_parity", "equalized_odds"), ("prevalence",), ("mean_score",))


def search(names: Sequence[str], options: Mapping[str, Any], tally: Tally) -> Search | None:
    """Return what was searched and the worst few subgroups, unless no search is possible."""
    size = options.get("min_group_size") or _LEAST_SIZE
    wanted = next(filter(None, ([n for n in each if n in names] for each in _SEARCHED)), [])
    # The criteria share the chance of a false discovery.
    level = 1 - (1 - options.get("confidence", DEFAULT_CONFIDENCE)) / max(len(wanted), 1)
    own = {"subgroups": _DEPTH, "min_group_size": size, "confidence": level, "max_difference": 0}
    shared, found, number = read_options({**options, **own, "reference": None}), [], 0
    columns: Sequence[str] = ()
    with suppress(TooManyGroupsError, SpecError):  # it is too large
        for name in wanted:
            judgement = _judge(name, shared, tally)
            columns = judgement.rule.by
            number = 0 if judgement.worst.is_broken else judgement.worst.gaps[0].groups
            ids = judgement.worst.measured.population.ids
            for gaps, at, high, low in judgement.findings:
                (least,) = gaps.least.gap[(gaps.least.high == high) & (gaps.least.low == low)]
                found.append(
                    {
                        "group": named((), ids[at]),
                        "metric": gaps.contrast.metric.name,
                        "people": int(gaps.sides.people[at]),
                        "value": float(gaps.sides.value[at]),
                        "rest": float(gaps.sides.value[at + gaps.groups]),
                        "least_difference": float(least),
                    }
                )
    found.sort(key=lambda row: -row["least_difference"])  # type: ignore[operator]
    depth = min(_DEPTH, len(columns))
    searched = {
        "searched": number,
        "by": list(columns),
        "depth": depth,
        "min_group_size": size,
        "worst": found,
    }
    return searched if number else None


def _judge(name: str, options: Mapping[str, Any], tally: Tally) -> Judgement:
    """Search without the columns that divide nobody, while two are left."""
    judgement = judge(measure(resolve(check(name), options), tally))
    cause, by = judgement.worst.cause, options["by"]
    if cause and cause.about == About.UNSEARCHED_COLUMN and len(by) > 2:
        others = tuple(column for column in by if column != cause.facts["column"])
        return _judge(name, {**options, "by": others}, tally)
    return judgement


def sentences(found: Search) -> Iterator[str]:
    """Name the worst subgroups of several attributes. The audit has the others already."""
    lead = (
        f"In a search of {counted(found['searched'], 'subgroup')} (up to {found['depth']} "
        f"attributes, at least {headcount(found['min_group_size'])})"
    )
    rows = {str(row["group"]): row for row in reversed(found["worst"]) if len(row["group"]) > 1}
    if not rows:
        yield f"{lead}, no combination surely stands out beyond its single attributes."
    for at, row in enumerate(
        sorted(rows.values(), key=lambda r: -r["least_difference"])[:_MOST_SAID]
    ):
        metric = ALL_METRICS[row["metric"]]
        yield (
            f"{'There too' if at else lead}, the {metric.display_name} is "
            f"{words.shown(metric, row['value'])} for {words.group_name(Subgroup(row['group']))} "
            f"and {words.shown(metric, row['rest'])} for the rest, at least "
            f"{answers.size(metric.name, row['least_difference'])} apart."
        )
