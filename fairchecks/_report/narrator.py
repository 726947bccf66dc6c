"""A check's message. Every sentence about a verdict is made here, or is a note from `notes.py`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairchecks._judge.baseline import SLACK, BaselineComparison, Change
from fairchecks._judge.comparisons import Comparisons, worst_gap, worst_gap_with_bounds
from fairchecks._judge.evidence import POWER, Outlook, Pair, strongest, worst_row, worst_subgroups
from fairchecks._judge.verdict import Outcome
from fairchecks._notes import About, Note, Reason
from fairchecks._report.notes import sentence
from fairchecks._report.words import (
    amount,
    counts_of,
    figure,
    group_name,
    level,
    percent,
    segment_name,
    shown,
    subject,
)
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, POOLS, Rule
from fairchecks._stats.estimates import Findings
from fairchecks._util.arrays import Flags, has_any
from fairchecks._util.text import counted, headcount, quote, quote_all, series

_MOST_DESCRIBED = 3
# A chance of a pass under this is hardly any, and no estimate asks for less growth than that.
_HARDLY_EVER, _LEAST_GROWTH = 0.1, 1.1


def message(outcome: Outcome) -> str:
    """Say what decided the verdict first, and then the rest."""
    sentences, faulty = _of_window(outcome), outcome.faulty
    if faulty is None or faulty.fault is None:
        # The power calculation needs separate groups.
        if outcome.reason == Reason.TOO_FEW_ROWS and not outcome.rule.has_overlap:
            sentences += _rows_needed(outcome)
        return _joined(sentences)
    reason, note, segment = faulty.fault
    if note is outcome.worst.cause:  # which has been said
        return _joined(sentences)
    fault = [
        "" if faulty is outcome else f"{_newest(faulty, 'looks', 'look')} broken.",
        f"In the segment {group_name(segment)}:" if segment else "",
        sentence(note),
    ]
    if outcome.reason != reason:
        return _joined([*sentences, *fault])
    return _joined([*fault, "Of the whole window:", *sentences])


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


# A window


def _of_window(outcome: Outcome) -> list[str]:
    """Say which partitions failed. Where the whole window did not, the shortest stretch leads."""
    failed = next((stretch for stretch in outcome.stretches if stretch.has_failed), None)
    if outcome.partitions and outcome.has_failed:
        alone = f"{_newest(failed)} without the others." if failed else ""
        return [f"The whole window, {_reach(outcome)}, fails.", *_of_baseline(outcome), alone]
    if failed:
        diluted = f"The whole window, {_reach(outcome)}, dilutes this."
        return [f"{_newest(failed)}.", *_of_baseline(failed), diluted]
    return _of_baseline(outcome)


def _newest(stretch: Outcome, of_one: str = "fails", of_several: str = "fail") -> str:
    if len(stretch.partitions) == 1:
        return f"The newest partition, {_reach(stretch)}, {of_one}"
    return f"The newest {len(stretch.partitions):,} partitions, {_reach(stretch)}, {of_several}"


def _reach(outcome: Outcome) -> str:
    ends = dict.fromkeys([outcome.partitions[0], outcome.partitions[-1]])
    return " to ".join(map(quote, ends))


# A baseline


def _of_baseline(outcome: Outcome) -> list[str]:
    """Put the sentences on the baseline and on the limit in the order of their weight."""
    baseline, on_limit = outcome.baseline, outcome.worst.verdict
    if baseline and baseline.lost:
        places = [(row.group, row.segment) for row in baseline.lost]
        return [sentence(Note(About.LOST_GROUPS, places=places))]
    of_limit = against_limit(outcome)
    if not (baseline and baseline.changes):
        return [of_limit]
    of_change = _worsening(outcome, baseline)
    if baseline.is_worse_than(on_limit):
        return [of_change] if on_limit == "pass" else [of_change, of_limit]
    if (on_limit, baseline.verdict) == ("fail", "pass"):
        advice = f"To allow the gap as it is, add a waiver or remove {outcome.rule.limit.option}."
        return [of_limit, of_change, advice]
    return [of_change, of_limit] if on_limit == "pass" else [of_limit, of_change]


def _worsening(outcome: Outcome, baseline: BaselineComparison) -> str:
    """Describe the worst change, and say how sure the verdict on it is."""
    changes, allowed = baseline.changes, outcome.rule.max_worsening or 0
    worst = changes[0]
    is_same = worst.verdict == "pass" and worst.growth <= SLACK
    lead = "No gap is wider than in the baseline." if is_same else _change(outcome.rule, worst)
    if (others := sum(change.verdict == "fail" for change in changes) - 1) > 0:
        lead += f" {counted(others, 'more gap grew', 'more gaps grew')} too much."
    if worst.verdict == "inconclusive":
        return f"Too few rows to decide, here or in the baseline. {lead}"
    if worst.verdict == "fail" and all(change.lower <= allowed for change in changes):
        doubt = "Chance could explain this."
        if worst.lower > 0:
            doubt = "It did grow, but whether by more than is allowed is not certain."
        return f"{lead} {doubt} Set confidence to fail only on firm evidence."
    if worst.verdict == "pass" and any(change.upper > allowed + SLACK for change in changes):
        return f"{lead} The data are too few to be sure that no gap grew by more."
    if worst.verdict == "pass" and baseline.is_paired:
        most = figure(max(0, *(change.upper for change in changes)), allowed)
        confidence = level(outcome.confidence or 0)
        return (
            f"{lead} With {confidence} confidence from paired bounds, no gap grew by over {most}."
        )
    return lead


def _change(rule: Rule, change: Change) -> str:
    row, allowed = change.row, rule.max_worsening or 0
    what = subject(row.definition.display_name, row.positive)
    what = what if rule.limit.is_level else f"{rule.gap_name} in {what}"
    who = f"{group_name(row.group.values())} ({counts_of(row)})"
    who += f" against {group_name(change.other.group.values())}" if change.other else ""
    who += f" in {segment_name(row.segment)}" if row.segment else ""
    way = "worse" if change.growth > 0 else "better"
    place = "over" if change.growth > allowed + SLACK else "within"
    return (
        f"The {what} for {who} went from {figure(abs(change.before))} in the baseline to "
        f"{figure(abs(change.now))}: {way} by {figure(abs(change.growth), allowed)}, "
        f"{place} the {allowed:.10g} that max_worsening allows."
    )


# The limit


def against_limit(outcome: Outcome) -> str:
    """Say how the worst segment's gaps stand to the limit."""
    worst = outcome.worst
    of_metrics = (remark for table in worst.comparisons for remark in table.findings.remarks)
    remarks = map(sentence, [*worst.people.remarks, *of_metrics])
    return _joined([_of_segments(outcome), *_of_gaps(outcome), *remarks])


def _of_segments(outcome: Outcome) -> str:
    segments, worst = outcome.segments, outcome.worst.people.segment
    if worst is None:
        return ""
    count = counted(len(segments), "segment")
    if unpassed := sum(segment.verdict != "pass" for segment in segments):
        lead = f"Of {count}, {unpassed:,} did not pass"
    elif unsure := sum(
        not all(table.is_sure for table in segment.comparisons) for segment in segments
    ):
        lead = f"Each of {count} passed, but in {unsure:,} the data are too few to be sure"
    else:
        lead = f"Each of {count} passed"
    return f"{lead}. The worst is {segment_name(worst)}."


def _of_gaps(outcome: Outcome) -> list[str]:
    worst, tables = outcome.worst, outcome.worst.comparisons
    cause = "" if worst.cause is None else sentence(worst.cause)
    if worst.verdict == "pass":
        return [*_pass(tables), _fewest_clusters(tables)]
    if worst.verdict == "fail":
        failure = _failed_search(outcome) if outcome.rule.subgroups else _failure(tables)
        return [*failure, _fewest_clusters(tables), cause]
    if worst.reason == Reason.WEAK_PROXY and not cause:
        return [_weak_probabilities(tables)]
    if worst.reason == Reason.UNDEFINED_METRIC:
        return _undefined(tables)
    if worst.reason == Reason.TOO_FEW_ROWS:
        return _too_few_rows(tables)
    return [cause, _widest(tables)] if worst.is_broken else [cause]


def _pass(tables: Sequence[Comparisons]) -> Iterator[str]:
    """Name the widest gap, and say how sure the pass is."""
    first = tables[0]
    rule, limit = first.rule, first.limit
    yield _widest(tables)
    if any(has_any(table.is_outside) for table in tables):
        yield "Chance inflates this figure in a small group. Corrected, it meets the limit."
    if all(table.is_sure for table in tables):
        worst = worst_gap_with_bounds(tables)
        bound = figure(worst.lower if limit.is_floor else worst.upper, limit.value)
        most_groups = 1 if limit.is_level or rule.has_overlap else 2
        which = "the" if len(tables) == 1 and len(first.groups) <= most_groups else "every"
        claim = f"{rule.gap_name} is {'at least' if limit.is_floor else 'at most'} {bound}"
        yield f"With {_level(first)} confidence, {which} {claim}."
        return
    table, row = _worst(tables, "upper")
    _, lower, upper = _figures(table, row)
    yield (
        f"The data are too few to be sure of this pass: {_place(table, row, tables)}, the "
        f"{_level(first)} confidence bounds on the {rule.gap_name} are {lower} and {upper}."
    )


def _failure(tables: Sequence[Comparisons]) -> Iterator[str]:
    """Lead with the surest pair of each failing metric. Each pair has its own bounds."""
    leads = [strongest([table])[0] for table in tables if has_any(table.fails)]
    leads.sort(key=lambda pair: pair.strength, reverse=True)
    for pair in leads[:_MOST_DESCRIBED]:
        yield from (_comparison(pair.table, pair.row), _harm(pair), _certainty(pair), _remedy(pair))
        if (others := int(pair.table.marked_groups(pair.table.fails).sum()) - 1) > 0:
            yield f"{counted(others, 'more group breaks', 'more groups break')} it."
    if (others := len(leads) - _MOST_DESCRIBED) > 0:
        yield f"{counted(others, 'more class or metric fails', 'more fail')}."
    yield _wider_gap(tables, leads)
    if not any(pair.is_proved for pair in leads):
        rule = tables[0].rule
        lacks_lists = "rank" in rule.metric.reads and not rule.cluster
        options = "query_id and confidence" if lacks_lists else "confidence"
        yield f"Set {options} to fail only on firm evidence."


def _failed_search(outcome: Outcome) -> Iterator[str]:
    """Name the worst few subgroups."""
    pairs = worst_subgroups(outcome)
    for pair in pairs[:_MOST_DESCRIBED]:
        yield from (_comparison(pair.table, pair.row), _harm(pair), _certainty(pair))
    failing = {
        group for table in outcome.worst.comparisons for group in table.owner[table.fails].tolist()
    }
    if others := len(failing) - len(pairs[:_MOST_DESCRIBED]):
        more = counted(others, "more subgroup fails", "more subgroups fail")
        are_twins = len(pairs) <= _MOST_DESCRIBED
        yield f"{more}, but none without the people above." if are_twins else f"{more}."


def _weak_probabilities(tables: Sequence[Comparisons]) -> str:
    """Say that the limit lies between the two estimates."""
    linear = [
        replace(table, sides=table.findings.for_pass, findings=Findings())
        for table in tables
        if table.findings.for_pass
    ]
    rule = tables[0].rule
    is_sure = any(has_any(table.lower > table.limit.threshold) for table in linear)
    is_sure &= not any(has_any(table.is_outside) for table in tables)
    return (
        f"The probabilities are too weak to decide. {_widest(tables)} That may understate the gap: "
        f"by the linear estimate, the worst {rule.gap_name} is "
        f"{figure(worst_gap(linear), rule.limit.value)}. More rows {'will' if is_sure else 'may'} "
        "not help. Set area, or use stronger probabilities."
    )


def _undefined(tables: Sequence[Comparisons]) -> list[str]:
    """Name the groups whose metric or ratio is 0/0."""

    def names(table: Comparisons, flags: Flags) -> str:
        return series(
            [group_name(group) for group in itertools.compress(table.groups, flags)], most=5
        )

    sentences = []
    advice = "Use more rows, or max_difference, which is defined when rates are 0."
    for table in tables:
        is_blank = np.isnan(table.by_group.value)
        if is_blank.any():
            advice = "Use more rows, or leave small groups out with min_group_size."
            sentences.append(
                f"The {_subject(table)} is 0/0 for {names(table, is_blank)}, with no "
                f"{table.metric.description.among} counted."
            )
        if (has_no_gap := table.undefined_groups & ~is_blank).any():
            gap = f"{table.rule.gap_name} for the {_subject(table)}"
            sentences.append(f"The {gap} is 0/0 for {names(table, has_no_gap)}.")
    return [*sentences[:_MOST_DESCRIBED], advice, _widest(tables)]


def _too_few_rows(tables: Sequence[Comparisons]) -> list[str]:
    """Name the group that limits the verdict."""
    surest, (table, row) = strongest(tables)[0], _worst(tables, "upper")
    if surest.is_outside:
        facts = [_comparison(surest.table, surest.row), _certainty(surest)]
        facts.append(_wider_gap(tables, [surest]))
        if surest.is_real:
            table, row = surest.table, surest.row
    else:  # then it is the pair that is furthest from a pass that matters
        _, lower, upper = _figures(table, row)
        bounds = f"{_level(table)} confidence bounds on the {table.rule.gap_name}"
        facts = [
            _widest(tables),
            f"The {bounds} {_place(table, row, tables)} are {lower} and {upper}.",
        ]
    side, clusters = table.less_certain(table.high[row], table.low[row]), table.sides.clusters
    size = _clusters(clusters.count()[side]) if clusters else headcount(table.sides.people[side])
    heavy_row = "Some weights are many times the mean, and its bounds allow for one more."
    return [
        f"Too few {'clusters' if clusters else 'rows'} to decide.",
        *facts,
        f"The evidence is limited by {_name(table, side)}, "
        f"whose {_subject(table)} rests on {size}.",
        heavy_row if table.sides.lacks_heavy_row(side) else "",
    ]


def _fewest_clusters(tables: Sequence[Comparisons]) -> str:
    """Name the group with the fewest clusters, if rows come in those."""
    counts = [
        (count, group)
        for figures in (table.by_group for table in tables)
        if figures.clusters
        for group, count in enumerate(figures.clusters.count().tolist())
        if figures.total_weight[group] > 0
    ]
    if not counts:
        return ""
    count, group = min(counts)
    return (
        f"The bounds allow for clusters of {quote(tables[0].rule.cluster)}: "
        f"{group_name(tables[0].groups[group])} has the fewest, {_clusters(count)}."
    )


def _clusters(count: float) -> str:
    return counted(round(count), "effective cluster")


def _worst(tables: Sequence[Comparisons], column: str) -> tuple[Comparisons, int]:
    place = worst_row(tables, column)
    assert place is not None
    return place


def _widest(tables: Sequence[Comparisons]) -> str:
    """Name the widest gap, if any is defined."""
    place = worst_row(tables, "gap")
    return _comparison(*place) if place else ""


def _wider_gap(tables: Sequence[Comparisons], named: Sequence[Pair]) -> str:
    """Name the widest observed gap, if it is not one of the surest."""
    table, row = _worst(tables, "gap")
    if table.gap[row] <= max(pair.gap for pair in named):
        return ""
    value, lower, upper = _figures(table, row)
    what = "worst observed figure" if table.limit.is_level else "widest observed gap"
    return (
        f"The {what}, {value} {_place(table, row, tables)}, is less certain: its bounds are "
        f"{lower} and {upper}."
    )


# One comparison


def _name(table: Comparisons, side: int) -> str:
    if (group := table.group_of[side]) >= 0:
        return group_name(table.groups[group])
    return table.metric.counterpart.name if table.metric.counterpart else POOLS[table.rule.compare]


def _subject(table: Comparisons) -> str:
    return subject(table.metric.display_name, table.positive)


def _level(table: Comparisons) -> str:
    return level(table.confidence or DEFAULT_CONFIDENCE)


def _place(table: Comparisons, row: int, tables: Sequence[Comparisons]) -> str:
    low, high = _name(table, table.low[row]), _name(table, table.high[row])
    if table.limit.is_level:
        return f"for {low}"
    metric = f"in {_subject(table)} " if len(tables) > 1 else ""
    return f"{metric}between {low} and {high}"


def _figures(table: Comparisons, row: int) -> list[str]:
    """Show a row's gap, and its two bounds."""
    shown = table.shown(table.snapped_gap[row], table.lower[row], table.upper[row])
    return [figure(number, table.limit.value) for number in (shown.value, shown.lower, shown.upper)]


def _comparison(table: Comparisons, row: int) -> str:
    """Give two sides, their gap, and how it stands to the limit."""
    rule, limit, sides, metric = table.rule, table.limit, table.sides, table.metric

    def describe(side: int) -> str:
        counts = headcount(sides.people[side])
        if metric.is_count and not rule.within:
            counts = f"{amount(sides.numerator[side])} of {amount(sides.denominator[side])}"
            counts += " by weight" if rule.weight else ""
        value = max(sides.value[side], metric.span[0])
        return f"{shown(metric, value)} for {_name(table, side)} ({counts})"

    high, low = table.high[row], table.low[row]
    place = "within" if not table.is_outside[row] else "under" if limit.is_floor else "over"
    ending = f", {place} the limit of {limit.value:.10g}." if limit.is_set else "."
    if limit.is_level:
        return f"The {_subject(table)} is {describe(low)}{ending}"
    top, bottom = sides.fraction(high), sides.fraction(low)
    if metric.counterpart and metric.counterpart.is_given:
        lead = f"The {_subject(table)} is {describe(low)}, where {percent(float(top))} is expected"
        return f"{lead}: a ratio of {figure(float(bottom / top), limit.value)}{ending}"
    start = f"Within {quote_all(rule.within)}, the" if rule.within else "The"
    lead = f"{start} {_subject(table)} is {describe(low)} against {describe(high)}"
    if bottom > top and rule.direction != "both":
        return f"{lead}. No gap lies in the direction that counts ({rule.direction_of(metric)})."
    gap = float(bottom / top if limit.is_ratio else abs(top - bottom))
    return f"{lead}: a {rule.gap_name} of {figure(gap, limit.value)}{ending}"


def _harm(pair: Pair) -> str:
    if pair.harmed is None or not pair.is_outside:
        return ""
    harmed, other = (_name(pair.table, side) for side in pair.ends)
    if pair.table.rule.compare == "overall" and not pair.harms_a_group:
        return f"That is to the advantage of {other}."
    return f"That is to the disadvantage of {harmed}."


def _certainty(pair: Pair) -> str:
    """Keep two questions apart: whether there is a gap, and whether it breaks the limit."""
    table, rule = pair.table, pair.table.rule
    _, lower, upper = _figures(table, pair.row)
    runs = f" over {counted(rule.horizon, 'run')}" if rule.horizon else ""
    if pair.is_proved:
        claim = f"at most {upper}" if table.limit.is_floor else f"at least {lower}"
        return f"With {_level(table)} confidence{runs}, this {rule.gap_name} is {claim}."
    bounds = f"its {_level(table)} confidence bounds are {lower} and {upper}"
    bounds += f" (a failure must hold{runs})" if runs else ""
    if table.limit.is_level:
        return f"Whether the true figure breaks the limit is not certain: {bounds}."
    if not pair.is_real:
        return f"Chance could explain this gap{_among_many(pair)}: {bounds}."
    size = f" ({pair.z:.1f} standard deviations)" if pair.z else ""
    return f"The gap is real{size}, but whether it breaks the limit is not certain: {bounds}."


def _among_many(pair: Pair) -> str:
    """Say why a gap that would be significant by itself is not."""
    comparisons = round(pair.table.family_size / 2)
    if comparisons < 2 or math.erfc((pair.z or 0) / math.sqrt(2)) >= pair.table.pass_tail:
        return ""
    return f" of {pair.z:.1f} standard deviations, as one of {comparisons:,} comparisons"


def _remedy(pair: Pair) -> str:
    """Say for how many people the outcome would have to change, where the metric counts people."""
    table = pair.table
    rule, limit, sides, metric = table.rule, table.limit, table.sides, table.metric
    # Where the figure that a group must reach moves with it, there is no one number.
    is_moving = rule.compare == "overall" or rule.listed_groups or rule.has_overlap
    if is_moving or not metric.description.counts:
        return ""
    top, bottom = pair.high, pair.low
    if table.is_all_pairs:  # a group must come within the limit of every other
        top, bottom = int(np.nanargmax(sides.value)), int(np.nanargmin(sides.value))
    targets = {
        "more": (pair.low, limit.least_allowed(sides.fraction(top))),
        "fewer": (pair.high, limit.most_allowed(sides.fraction(bottom))),
    }

    def people_to_move(way: str) -> int:
        side, target = targets[way]
        start, end = map(sides.distribution.share_behind, (sides.fraction(side), target))
        return math.ceil(abs(end - start) * int(sides.people[side]) - (0 if sides.exact else 1e-9))

    about, ways = "" if sides.exact else "about ", list(targets)
    if limit.is_level:
        ways = ["more" if limit.is_floor else "fewer"]
    elif metric.counterpart:
        ways = [way for way, (side, _) in targets.items() if table.group_of[side] >= 0]
    elif table.harmed_end:  # nobody is advised to do more harm
        ways = ["more" if table.harmed_end == "low" else "fewer"]
        if metric.better == ("lower" if table.harmed_end == "low" else "higher"):
            return ""  # nor to make more mistakes
    elif metric.better:  # and with no end to single out, only the number is given
        wrong = people_to_move("fewer" if metric.better == "lower" else "more")
        return f"Meeting the limit takes correcting {about}{counted(wrong, 'wrong decision')}."
    unit = metric.description.counts.removesuffix("s")
    options = (
        f"{about}{counted(people_to_move(way), f'{way} {unit}')} "
        f"for {_name(table, targets[way][0])}"
        for way in ways
    )
    return f"Meeting the limit takes {', or '.join(options)}."


# The rows that a verdict needs


def _rows_needed(outcome: Outcome) -> Iterator[str]:
    """Lead with the best case, which the table's noise hardly moves, unless it is ruled out."""
    outlook, rule = Outlook(outcome), outcome.rule
    if_even = f"no true {'gap' if rule.limit.is_set else 'worsening'}"
    if any(table.lacks_order_statistics for table in outcome.comparisons):
        yield "A group is too small for its quantile to have a confidence bound."
        return
    if outlook.can_be_even and outlook.growth_if_even is None:
        yield f"With so tight a limit, no number of rows is likely to pass, even with {if_even}."
        return
    best_case = None if outlook.is_uneven else outlook.growth_if_even
    if best_case:
        yield f"With {if_even}, a pass takes about {_size(outcome, best_case)}."
        yield "A real one takes more." if best_case > 1 else "So there may be one, near the limit."
    if not (best_case and best_case > 1):
        yield _if_as_observed(outlook)
    if rule.cluster:
        yield "More rows of the same clusters add little."
    if not outlook.can_be_even:
        return
    chance = outlook.chance_if_even(outcome.capacity / outcome.filled if outcome.filled else 1.0)
    window = outcome.capacity and f"a full window of {counted(outcome.capacity, 'partition')}"
    if chance < _HARDLY_EVER:
        more = "more clusters" if rule.cluster else "a longer window"
        yield (
            f"At this volume the check can hardly ever pass: {window or 'such a table'} is too "
            f"small even with {if_even}. Use {more}, a wider limit, or min_group_size."
        )
    elif window and chance < POWER and not rule.cluster:
        yield f"With {if_even}, {window} passes about {round(10 * chance)} times in 10."


def _if_as_observed(outlook: Outlook) -> str:
    if outlook.growth is None:
        return "From these figures, more rows are unlikely to settle it."
    verdict = "pass" if outlook.verdict == "pass" else "failure"
    size = _size(outlook.outcome, max(outlook.growth, _LEAST_GROWTH))
    return f"If these figures are the true ones, a {verdict} takes about {size}."


def _size(outcome: Outcome, growth: float) -> str:
    rule, power = outcome.rule, f"for {POWER:.0%} power"
    if rule.cluster:
        return f"{_roughly(10 * growth) / 10:,g} times as many clusters, {power}"
    size = _roughly(growth * outcome.table.headcount)
    rows = headcount(size) if rule.count else counted(size, "row")
    if not outcome.filled:
        return f"{rows} in all, {power}"
    return f"{rows} in all ({counted(math.ceil(growth * outcome.filled), 'partition')}), {power}"


def _roughly(number: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(max(number, 1))) - 1)
    return math.ceil(number / unit) * unit
