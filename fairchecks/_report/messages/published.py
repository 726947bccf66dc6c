"""Each group's figures in full, as an audit publishes them, with those who were left out."""

from __future__ import annotations

from collections.abc import Iterator

from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate, Result
from fairchecks._report.messages import meanings, tables, words
from fairchecks._report.messages.answers import is_neutral

# The rates whose ratio to the highest is an impact ratio in law, and what they count.
_IMPACT = {"selection_rate": "selected", "scoring_rate": "above the median"}
_REASONS = {"missing_group": "unknown", "missing_values": "missing values"}


def published_tables(result: Result, most: int) -> list[tables.GroupTable]:
    """Tabulate each metric. Rows have verdicts only where it is known which end to mark."""
    result = tables.by_subgroup(result)
    return [_published(result, part, most) for part in tables.group_tables(result, most)]


def _published(result: Result, part: tables.GroupTable, most: int) -> tables.GroupTable:
    metric, check = ALL_METRICS[part.rows[0][0].metric], result.check
    has_gap = not (metric.is_level or result.criterion == "performance")
    is_plain = not check.keys() & {"reference", "compare", "within"}
    adjusted = "adjusted " if "within" in check else ""
    ratio = "impact ratio" if metric.name in _IMPACT and is_plain else f"{adjusted}ratio"
    has_ratio = has_gap and any(row.ratio is not None for row, _ in part.rows)

    def figures(row: GroupRate) -> dict[str, str]:
        found = {_among(metric): _amount(row.denominator)}
        found |= {_counted(metric): _amount(row.numerator)} if metric.is_count else {}
        found[metric.display_name] = words.value(row)
        if has_ratio:
            found[ratio] = "" if row.ratio is None else f"{row.ratio:.3f}"
        if has_gap and not (has_ratio and "min_ratio" in result.limit):
            found[f"{adjusted}difference"] = tables.signed(row.difference)
        found[f"{words.level(result.confidence)} bounds"] = meanings.own_bounds(row)
        return found | ({} if is_neutral(result) else {"verdict": row.verdict})

    header = list(figures(part.rows[0][0]))
    rows = [(row, (*cells[: part.labels], *figures(row).values())) for row, cells in part.rows]
    left_out = [] if "classes" in check else list(_left_out(result, metric, header))
    return tables.GroupTable(
        (*part.header[: part.labels], *header),
        part.labels,
        rows,
        part.hidden + len(left_out[most:]),
        left_out[:most],
    )


def _among(metric: Metric) -> str:
    among = metric.description.among if metric.is_count else "people"
    return "all groups" if metric.is_count and among == metric.description.counts else among


def _counted(metric: Metric) -> str:
    return _IMPACT.get(metric.name, metric.description.counts)


def _amount(number: float | None) -> str:
    return words.HIDDEN if number is None else words.amount(number)


def _left_out(result: Result, metric: Metric, header: list[str]) -> Iterator[tuple[str, ...]]:
    small = {
        (str(row.get("segment")), str(row["group"])): row
        for row in result.tables.get("left_out", ())
        if row["metric"] == metric.name
    }
    for each in result.excluded:
        cells = dict.fromkeys(header, "")
        is_of_people = "people" in header and "weight" not in result.check
        cells |= {"people": _amount(each.people)} if is_of_people else {}
        if own := small.get((str(each.segment), str(each.group))):
            cells[metric.display_name] = words.shown(metric, own["value"])
            if metric.name in _IMPACT and is_of_people and own["people"] == each.people:
                cells[_counted(metric)] = _amount(round((own["value"] or 0) * own["people"]))
        cells[header[-1]] = f"left out: {_REASONS.get(each.reason, 'too small')}"
        names = (
            words.group_cell(name, whole=True)
            for name in (each.segment, each.group)
            if name is not None
        )
        yield (*names, *cells.values())
