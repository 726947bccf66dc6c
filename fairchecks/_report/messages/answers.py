"""A result as a question and its answer, for a reader who is no statistician."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate, Result, Verdict
from fairchecks._report.messages import meanings, tables, words
from fairchecks._util.text import headcount, quote_all

_UNSURE = "Whether the true figure breaks the limit is not certain."


def question(result: Result) -> str:
    """Return the question that a check asks."""
    if "max_worsening" in result.limit:
        return "Have the gaps between groups stayed as narrow as before?"
    if result.criterion == "performance":
        name = ALL_METRICS[result.check["metric"]].display_name
        return f"Is the {name} {'high' if is_floor(result) else 'low'} enough in each group?"
    return meanings.question(result.check.get("metric") or result.criterion)


def answer(result: Result) -> str:
    """Answer it, with whatever a reader must know beside the answer."""
    caveats = []
    if direction := result.check.get("direction"):
        caveats.append(f"Only groups that lie {direction} {comparison_group(result)} count.")
    if within := result.check.get("within"):
        strata = quote_all(within if isinstance(within, list) else [within])
        caveats.append(f"People are compared only with others of the same {strata}.")
    if depth := result.check.get("subgroups"):
        caveats.append(f"Only large subgroups, of up to {depth} attributes, were searched.")
    if "probabilities" in result.check:
        caveats.append("The groups are estimated, under assumptions that the table cannot test.")
    if where := result.check.get("where"):
        caveats.append(f"Only some rows count, chosen by {quote_all(where)}.")
    if result.excluded:
        sizes = [left.people for left in result.excluded if left.people is not None]
        known = len(sizes) == len(result.excluded)
        caveats.append(f"The check leaves out {headcount(sum(sizes)) if known else 'some people'}.")
    return " ".join([_verdict(tables.by_subgroup(result)), *caveats, *words.waiver(result)])


def is_gap(result: Result) -> bool:
    """Whether a tolerance applies to a gap between groups, and not to each group's own figure."""
    return bool(result.limit.keys() & {"max_difference", "min_ratio"})


def is_floor(result: Result) -> bool:
    """Whether a figure under the limit breaks it."""
    return next(iter(result.limit)).startswith("min_")


def is_neutral(result: Result) -> bool:
    """Whether nothing says which end of a gap is harmed, so that no format may mark one."""
    has_counterpart = any(ALL_METRICS[row.metric].counterpart for row in result.groups[:1])
    is_of_pairs = not (result.check.keys() & {"reference", "compare"} or has_counterpart)
    is_level = result.criterion == "performance" or any(
        ALL_METRICS[r.metric].is_level for r in result.groups[:1]
    )
    return is_of_pairs and not is_level and "favorable" not in result.check


def is_harmed(result: Result, row: GroupRate) -> bool:
    """Whether a marked group is known to be worse off. Against a pool, it may be the pool."""
    end = ALL_METRICS[row.metric].harmed_end(result.check.get("favorable"))
    if "favorable" not in result.check or not is_gap(result):
        return False
    if "compare" not in result.check:
        return True
    return bool(end and row.difference and (row.difference < 0) == (end == "low"))


def mark(result: Result, row: GroupRate) -> Verdict | None:
    """Return the verdict that formats show for a group, if any."""
    return None if is_neutral(result) and (row.value is not None or row.is_hidden) else row.verdict


def comparison_group(result: Result) -> str:
    """Name what each group is compared with."""
    if result.groups and (counterpart := ALL_METRICS[result.groups[0].metric].counterpart):
        return counterpart.description
    if result.check.get("compare") == "overall":
        return "everyone"
    named = {"compare": "everyone else", "reference": "the reference group"}
    best = "the best served group" if "favorable" in result.check else "the highest group"
    return next((named[option] for option in named if option in result.check), best)


def size(metric: str, gap: float, apart_from: float | None = None) -> str:
    """Show a gap. Between two percentages, it is in points."""
    shown = Decimal(words.figure(gap, apart_from))
    return (
        f"{shown.scaleb(2):f} percentage points"
        if ALL_METRICS[metric].description.counts
        else f"{shown:,f}"
    )


def _verdict(result: Result) -> str:
    if result.verdict == "inconclusive":
        return f"It cannot be said. {meanings.REASONS.get(result.reason or '', result.message)}"
    lead = "Yes, within the limit." if result.verdict == "pass" else "No."
    is_stretch = any(row["failed"] for row in result.tables.get("stretches", ())[:-1])
    may_have_grown = is_stretch or (result.verdict == "fail" and "max_worsening" in result.check)
    if may_have_grown or "max_worsening" in result.limit or result.observed.value is None:
        return f"{lead} {result.message}"
    ((option, limit),) = result.limit.items()
    ends = result.observed.lower, result.observed.upper
    within = [
        end is not None and (end >= limit if is_floor(result) else end <= limit) for end in ends
    ]
    if result.verdict == "pass" and not is_floor(result) and result.observed.value > limit:
        return f"{lead} {result.message}"  # which says how the figure was corrected
    if result.verdict == "pass":
        metric = result.groups[0].metric
        subjects = {"min_ratio": "lowest ratio", "max_difference": "widest gap"}
        subject = subjects.get(
            option,
            f"{'lowest' if is_floor(result) else 'highest'} {ALL_METRICS[metric].display_name}",
        )
        doubt = " There are too few people to be sure of it."
        figures = _against(result, metric, result.observed.value)
        return (
            f"{lead} The {subject} is {figures}.{doubt * (ends[0] is not None and not all(within))}"
        )
    if worst := next(iter(result.tables.get("subgroups", ())), None):
        return f"{lead} {_surest(result, {**worst, 'against': None, 'beyond_chance': True})}"
    if surest := next(iter(result.tables.get("comparisons", ())), None):
        return f"{lead} {_surest(result, surest)}"
    failing = [
        row for row in result.groups if row.verdict == "fail" and _gap(result, row) is not None
    ]
    if not failing:
        return f"{lead} {result.message}"
    row = max(failing, key=lambda row: _severity(result, row, limit))
    return f"{lead} {_worst(result, row)}{f' {_UNSURE}' * any(within)}"


def _surest(result: Result, pair: Mapping[str, Any]) -> str:
    """Describe the comparison with the strongest evidence, and keep its two questions apart."""
    place = pair["metric"], pair.get("segment"), pair.get("positive")
    here = [row for row in result.groups if (row.metric, row.segment, row.positive) == place]
    own, other = (next((r for r in here if r.group == pair[k]), None) for k in ("group", "against"))
    if own is None or pair["value"] is None:  # an abridged report may lack the rows
        return result.message
    (limit,), sentences = result.limit.values(), [_gap_between(result, own, other, pair["value"])]
    end = ALL_METRICS[own.metric].harmed_end(result.check.get("favorable"))
    if end and (other or ((own.difference or 0) < 0) == (end == "low")):
        sentences.append(f"That is to the disadvantage of {words.group_name(own.group.values())}.")
    bound = pair["upper" if is_floor(result) else "lower"]
    if bound is None or (bound >= limit if is_floor(result) else bound <= limit):
        is_real = pair["beyond_chance"]
        sentences.append(
            f"The gap is real. {_UNSURE}" if is_real else "Chance could explain this gap."
        )
    return " ".join(sentences)


def _severity(result: Result, row: GroupRate, limit: float) -> tuple[float, bool, int]:
    """Order rows by their gaps. Of equal ones, that below comes top, and then the surest."""
    evidence = (row.people or 0) if result.decided_by == "bounds" else 0
    return round(abs((_gap(result, row) or 0) - limit), 12), (row.difference or 0) < 0, evidence


def _gap(result: Result, row: GroupRate) -> float | None:
    if not is_gap(result):
        return row.value
    if row.difference is None:
        return None
    if "min_ratio" in result.limit:
        return min(row.ratio, 1 / row.ratio) if row.ratio else 0
    return abs(row.difference)


def _worst(result: Result, row: GroupRate) -> str:
    """Describe the group that is furthest from the limit."""
    gap = _gap(result, row) or 0
    if is_gap(result):
        return _gap_between(result, row, tables.measured_against(result, row), gap)
    name = words.group_name(row.group.values())
    return f"{_lead(row)} for {name} is {_against(result, row.metric, gap)}."


def _lead(row: GroupRate) -> str:
    where = "The" if row.segment is None else f"In {words.segment_name(row.segment)}, the"
    return f"{where} {words.subject(ALL_METRICS[row.metric].display_name, row.positive)}"


def _gap_between(result: Result, row: GroupRate, other: GroupRate | None, size: float) -> str:
    rows = sorted(filter(None, [row, other]), key=lambda each: -(each.value or 0))
    figures = f"{_lead(row)} is {' and '.join(map(words.named_value, rows))}"
    kind = "ratio" if "min_ratio" in result.limit else "gap"
    gap = f"a {kind} of {_against(result, row.metric, size)}"
    if "within" in result.check:
        return f"{figures}. Like for like, that leaves {gap}."
    return (
        f"{figures}: {gap}."
        if other
        else f"{figures}. Against {comparison_group(result)}, that is {gap}."
    )


def _against(result: Result, metric: str, gap: float) -> str:
    """Return a gap beside its limit."""
    ((option, limit),) = result.limit.items()
    allowed = Decimal(repr(limit))
    if option == "min_ratio":
        return f"{words.figure(gap, limit)}, where at least {allowed:f} is required"
    if ALL_METRICS[metric].description.counts:
        allowed = allowed.scaleb(2)
        if not is_gap(result):
            return f"{Decimal(words.figure(gap, limit)):%}, where the limit is {allowed:f}%"
    return f"{size(metric, gap, limit)}, where the limit is {allowed:,f}"
