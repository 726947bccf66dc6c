"""A check's message. Every sentence about a verdict is made here, or is a note from `notes.py`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fairchecks._judge.baseline import SLACK, BaselineComparison, Change
from fairchecks._judge.comparisons import Comparisons, worst_gap, worst_gap_with_bounds
from fairchecks._judge.conflicts import outcome_of
from fairchecks._judge.evidence import (
    POWER,
    Outlook,
    Pair,
    failing_groups,
    harms_groups,
    strongest,
    worst_row,
    worst_subgroups,
)
from fairchecks._judge.verdict import Outcome
from fairchecks._metrics.base import Description, Metric
from fairchecks._notes import About, Note, Reason
from fairchecks._records import Observed
from fairchecks._report.notes import sentence
from fairchecks._report.words import (
    amount,
    bound,
    capital,
    counts_of,
    description_of,
    exact,
    failing_since,
    figure,
    group_name,
    level,
    partition_word,
    percent,
    segment_name,
    shown,
    subject,
)
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, POOLS, Rule
from fairchecks._stats.estimates import Findings
from fairchecks._util.arrays import Flags, has_any
from fairchecks._util.text import counted, headcount, quote, quote_all, series

_MOST_DESCRIBED, _MOST_NAMED = 3, 5
# What `publish` calls the stretch of the rows that it is asked to write.
_NEW_ROWS = "new rows"
# A score errs in one direction if its errors add up to this share of their sizes.
_ONE_SIDED = 0.8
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
    return _joined([*fault, "In the whole window:", *sentences])


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


# A window


def _of_window(outcome: Outcome) -> list[str]:
    """Say which partitions failed. Where the whole window did not, the shortest stretch leads."""
    failed = next((stretch for stretch in outcome.stretches if stretch.has_failed), None)
    if outcome.partitions and outcome.has_failed:
        alone = f"{_newest(failed)} without the others." if failed else ""
        return [*_of_baseline(outcome), f"The whole window, {_reach(outcome)}, fails.", alone]
    if failed:
        unit = partition_word(outcome.partitions)
        days = ((point.partition, point.observed) for point in outcome.trend)
        since = failing_since(days, outcome.rule.limit)
        began = ""
        if since and since not in failed.partitions and failed.partitions != (_NEW_ROWS,):
            began = f"The gap began earlier: every {unit} since {quote(since)} breaks the limit."
        whole = (
            f"The whole window, {_reach(outcome)}, does not fail, but its newest {unit}s are "
            "also judged by themselves."
        )
        return [f"{_newest(failed)}.", *_of_baseline(failed), began, whole]
    return _of_baseline(outcome)


def _newest(stretch: Outcome, of_one: str = "fails", of_several: str = "fail") -> str:
    count, unit = len(stretch.partitions), partition_word(stretch.partitions)
    if stretch.partitions == (_NEW_ROWS,):
        return f"The new rows {of_several}"
    if count == 1:
        return f"The newest {unit}, {_reach(stretch)}, {of_one}"
    return f"The newest {counted(count, unit)}, {_reach(stretch)}, {of_several}"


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
    if worst.verdict == "inconclusive" and baseline.is_crowded:
        error = bound(max(change.binning for change in changes), "upper")
        return (
            "Many scores share a bin, here or in the baseline, which could hide a worsening of up "
            f"to {error}. {lead} Rescale the score so that it spreads over 0 to 1, and make the "
            "baseline again."
        )
    if worst.verdict == "inconclusive":
        return f"Too few rows to decide, here or in the baseline. {lead}"
    if worst.verdict == "fail" and all(change.lower <= allowed for change in changes):
        doubt = "Chance could explain this."
        if worst.lower > 0:
            doubt = "It did grow, but whether by more than is allowed is not certain."
        return f"{lead} {doubt} To fail only on firm evidence, set confidence."
    if worst.verdict == "pass" and any(change.upper > allowed + SLACK for change in changes):
        return f"{lead} The data are too few to be sure that no gap grew by more."
    if worst.verdict == "pass" and baseline.is_paired:
        most = bound(max(0, *(change.upper for change in changes)), "upper", allowed)
        confidence = level(outcome.confidence or 0)
        return (
            f"{lead} With {confidence} confidence from paired bounds, no gap grew by over {most}."
        )
    return lead


def _change(rule: Rule, change: Change) -> str:
    row, allowed = change.row, rule.max_worsening or 0
    what = subject(description_of(row.definition, rule.decision_names).name, row.positive)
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
    # A stretch is never asked to prove a pass.
    verdicts = ("fail",) if outcome.table.scope.is_stretch else ("fail", "inconclusive")
    unpassed = [
        segment_name(segment.people.segment or {})
        for segment in segments
        if segment.verdict in verdicts
    ]
    if unpassed:
        names = f": {series(unpassed, most=_MOST_NAMED)}" if len(unpassed) > 1 else ""
        lead = f"Of {count}, {len(unpassed):,} did not pass{names}"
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
    has_figures = worst.is_broken or worst.reason == Reason.CROWDED_SCORES
    return [cause, _widest(tables)] if has_figures else [cause]


def _pass(tables: Sequence[Comparisons]) -> Iterator[str]:
    """Name the widest gap, and say how sure the pass is."""
    first = tables[0]
    rule, limit = first.rule, first.limit
    yield _widest(tables)
    if any(has_any(table.is_outside) for table in tables):
        yield "Chance inflates this figure in a small group. Corrected, it meets the limit."
    if all(table.is_sure for table in tables):
        worst = worst_gap_with_bounds(tables)
        if limit.is_floor:
            claim = f"at least {bound(worst.lower, 'lower', limit.value)}"
        else:
            claim = f"at most {bound(worst.upper, 'upper', limit.value)}"
        most_groups = 1 if limit.is_level or rule.has_overlap else 2
        which = "the" if len(tables) == 1 and len(first.groups) <= most_groups else "every"
        yield f"With {_level(first)} confidence, {which} {_gap_name(first)} is {claim}."
        return
    table, row = _worst(tables, "upper")
    yield (
        f"The data are too few to be sure of this pass: {_place(table, row, tables)}, "
        f"{_true_range(table, row)}."
    )


def _failure(tables: Sequence[Comparisons]) -> Iterator[str]:
    """For each failing metric, say how much, who, and how sure.

    The figures are those of its pair with the strongest evidence, which has its own bounds.
    """
    leads = [strongest([table])[0] for table in tables if has_any(table.fails)]
    leads.sort(key=lambda pair: pair.strength, reverse=True)
    listed_tables = []
    for pair in leads[:_MOST_DESCRIBED]:
        failing = failing_groups(pair.table)
        has_others = not set(failing) <= set(pair.groups_of(pair.ends)) or len(failing) > 1
        listed_tables += [pair.table] if has_others else []
        yield _comparison(pair.table, pair.row)
        size = _in_decisions(pair) if pair is leads[0] else {}
        if has_others:
            yield _who_fails(pair, failing)
        else:
            yield _harm(pair, size.pop(pair.ends[0], "") if _harm(pair) else "")
        yield _meaning(pair)
        if pair is leads[0] or not pair.is_proved:
            yield _certainty(pair, names_pair=has_others)
        yield _for_scale(pair, size)
        yield _unproved_groups(pair.table, failing) if pair is leads[0] else ""
    if (others := len(leads) - _MOST_DESCRIBED) > 0:
        yield f"{counted(others, 'more class or metric fails', 'more classes or metrics fail')}."
    table, row = _worst(tables, "gap")
    if not (table.fails[row] and any(table is listed for listed in listed_tables)):
        yield _wider_gap(tables, leads)
    if not any(pair.is_proved for pair in leads):
        rule = tables[0].rule
        lacks_lists = "rank" in rule.metric.reads and not rule.cluster
        options = "query_id and confidence" if lacks_lists else "confidence"
        yield f"To fail only on firm evidence, set {options}."


def _unproved_groups(table: Comparisons, failing: Sequence[int]) -> str:
    """Name the other groups whose gap is outside the limit, or a reader takes them to be within."""
    outside = np.flatnonzero(table.marked_groups(table.is_outside)).tolist()
    names = [group_name(table.groups[group]) for group in outside if group not in failing]
    if table.confidence is None or not names:
        return ""
    return (
        f"The gap is also outside the limit for {series(names, most=_MOST_NAMED)}, but the data "
        "are too few to be sure of that."
    )


def _who_fails(pair: Pair, failing: Sequence[int]) -> str:
    """Name every failing group. In strata or at cutoffs, its own value is not what was compared."""
    table = pair.table
    has_own_sides = bool(table.rule.within) or table.cutoffs is not None

    def name(group: int) -> str:
        if has_own_sides or group not in failing[:_MOST_NAMED]:
            return group_name(table.groups[group])
        return f"{group_name(table.groups[group])} ({shown(table.metric, table.rows[group].value)})"

    names, count = series([*map(name, failing)], most=_MOST_NAMED), counted(len(failing), "group")
    # A group may fail only beside one that the first sentence did not name.
    rival = ""
    if table.is_all_pairs:
        is_low_best = table.harmed_end == "high"
        best = int(np.nanargmin(table.sides.value) if is_low_best else table.other[0])
        if best not in pair.ends:
            rival = f"{group_name(table.groups[best])} ({counts_of(table.rows[best])})"
            rival = f"Compared with {shown(table.metric, table.rows[best].value)} for {rival}, "
    if harms_groups(table):
        order = ", worst first" if len(failing) > 1 else ""
        who = f"to the disadvantage of {count}{order}: {names}{_doubt(table)}"
        return capital(f"{rival}the limit is broken {who}.")
    if table.rule.is_among_all_pairs:
        lead = (
            f"{rival}{count} are too low"
            if rival
            else f"In all, {count} lie too far below the highest"
        )
        return f"{lead}, furthest first: {names}."
    order = "worst" if table.limit.is_level else "furthest"
    return f"In all, {count} break the limit, {order} first: {names}."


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
        yield f"{more}, but only because of the people in those above." if are_twins else f"{more}."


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
    advice = "Use more rows, or set max_difference, which is defined when both values are 0."
    for table in tables:
        is_blank = np.isnan(table.by_group.value)
        if is_blank.any():
            advice = "Use more rows, or leave small groups out with min_group_size."
            sentences.append(
                f"The {_subject(table)} is 0/0 for {names(table, is_blank)}, with no "
                f"{_description(table).among} counted."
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
        place = _place(table, row, tables)
        facts = [_widest(tables), f"{capital(place)}, {_true_range(table, row)}."]
    side, clusters = table.less_certain(table.high[row], table.low[row]), table.sides.clusters
    size = _clusters(clusters.count()[side]) if clusters else headcount(table.sides.people[side])
    heavy_row = "Some weights are very large, so its bounds allow for one more such row."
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
    """Name the widest observed gap, if the evidence is stronger for another."""
    table, row = _worst(tables, "gap")
    if table.gap[row] <= max(pair.gap for pair in named):
        return ""
    limit = table.limit
    what = f"{'lowest' if limit.is_floor else 'largest'} {_gap_name(table)}"
    value = figure(_observed(table, row).value, limit.value)
    is_less_sure = all(table.sureness[row] < pair.table.sureness[pair.row] for pair in named)
    doubt = ", but it is less certain" if is_less_sure else ""
    return f"The {what} is {value}, {_place(table, row, tables)}{doubt}."


# One comparison


def _name(table: Comparisons, side: int) -> str:
    if (group := table.group_of[side]) >= 0:
        return group_name(table.groups[group])
    return table.metric.counterpart.name if table.metric.counterpart else POOLS[table.rule.compare]


def _description(table: Comparisons) -> Description:
    return description_of(table.metric, table.rule.decision_names)


def _subject(table: Comparisons) -> str:
    return subject(_description(table).name, table.positive)


def _gap_name(table: Comparisons) -> str:
    return _description(table).name if table.limit.is_level else table.rule.gap_name


def _level(table: Comparisons) -> str:
    return level(table.confidence or DEFAULT_CONFIDENCE)


def _place(table: Comparisons, row: int, tables: Sequence[Comparisons]) -> str:
    low, high = _name(table, table.low[row]), _name(table, table.high[row])
    if table.limit.is_level:
        return f"for {low}"
    metric = f"in {_subject(table)} " if len(tables) > 1 else ""
    return f"{metric}between {low} and {high}"


def _observed(table: Comparisons, row: int) -> Observed:
    return table.shown(table.snapped_gap[row], table.lower[row], table.upper[row])


def _true_range(table: Comparisons, row: int) -> str:
    """Give a row's two bounds. Of a very small group, either may be unknown."""
    observed, limit = _observed(table, row), table.limit.value
    lower, upper = bound(observed.lower, "lower", limit), bound(observed.upper, "upper", limit)
    if observed.lower is None and observed.upper is None:
        return f"the true {_gap_name(table)} could be anything"
    reach = f"from {lower} to {upper}"
    if observed.lower is None or observed.upper is None:
        reach = f"up to {upper}" if observed.lower is None else f"from {lower} up"
    return f"the true {_gap_name(table)} could be {reach} (one-sided {_level(table)} bounds)"


def _comparison(table: Comparisons, row: int) -> str:
    """Give two sides, their gap, and how it stands to the limit."""
    rule, limit, sides, metric = table.rule, table.limit, table.sides, table.metric

    def describe(side: int) -> str:
        counts = headcount(sides.people[side])
        if metric.is_count and not rule.within:
            counts = f"{amount(sides.numerator[side])} of {amount(sides.denominator[side])}"
            counts += " by weight" if rule.weight else ""
        value = max(sides.value[side], metric.span[0])
        text, other = shown(metric, value), sides.value[high + low - side]
        if table.is_outside[row] and not metric.is_count and text == shown(metric, other):
            text = figure(value, limit.value if limit.is_level else other)
        return f"{text} for {_name(table, side)} ({counts})"

    high, low = table.high[row], table.low[row]
    place = "within the limit"
    if table.is_outside[row]:
        place = "below the minimum" if limit.is_floor else "over the limit"
    ending = f", {place} of {limit.value:.10g}." if limit.is_set else "."
    if limit.is_level:
        return f"The {_subject(table)} is {describe(low)}{ending}"
    top, bottom = sides.fraction(high), sides.fraction(low)
    if metric.counterpart and metric.counterpart.is_given:
        lead = f"The {_subject(table)} is {describe(low)}, where {percent(float(top))} is expected"
        return f"{lead}: a ratio of {figure(float(bottom / top), limit.value)}{ending}"
    start = f"Within {quote_all(rule.within)}, the" if rule.within else "The"
    if table.cutoffs is not None:
        start = f"At a cutoff of {exact(float(table.cutoffs[high]))}, the"
    lead = f"{start} {_subject(table)} is {describe(low)} against {describe(high)}"
    if bottom > top and rule.direction != "both":
        return f"{lead}. No gap lies in the direction that counts ({rule.direction_of(metric)})."
    gap = float(bottom / top if limit.is_ratio else abs(top - bottom))
    return f"{lead}: a {rule.gap_name} of {figure(gap, limit.value)}{ending}"


def _harm(pair: Pair, size: str = "") -> str:
    """Say who is worse off and, if `size` gives that, by how many decisions."""
    if pair.harmed is None or not pair.is_outside:
        return ""
    harmed, other = (_name(pair.table, side) for side in pair.ends)
    if pair.table.rule.compare == "overall" and not pair.harms_a_group:
        return f"That is to the advantage of {other}."
    how_much = f", which is {size}" if size else ""
    return f"That is to the disadvantage of {harmed}{how_much}{_doubt(pair.table)}."


def _meaning(pair: Pair) -> str:
    """Say which way a gap in labels or an error of calibration goes."""
    table, low = pair.table, _name(pair.table, pair.low)
    if table.metric.name == "prevalence" and not (table.limit.is_level or table.rule.classes):
        high = _name(table, pair.high)
        return f"So {outcome_of(table.rule)} more often for {high} than for {low}."
    if not (bins := table.findings.tables.get("reliability")):
        return ""
    group = table.rows[table.group_of[pair.low]].group
    errors = np.array(
        [
            row["people"] * (row["positive_rate"] - row["mean_score"])
            for row in bins
            if row["group"] == group
        ]
    )
    if abs(net := np.nansum(errors)) < _ONE_SIDED * np.nansum(abs(errors)):
        return f"For {low}, some scores are too low and others too high."
    way, often = ("low", "more") if net > 0 else ("high", "less")
    return (
        f"The score is too {way} for {low}: {outcome_of(table.rule)} {often} often than the "
        "score predicts."
    )


def _doubt(table: Comparisons) -> str:
    """A gap in precision may show a higher bar for one group, or only that base rates differ."""
    share = table.metric.share
    is_of_one_decision = share is not None and len({cell % 2 for cell in share.whole}) == 1
    return ", unless different base rates explain it" if is_of_one_decision else ""


def _certainty(pair: Pair, *, names_pair: bool = False) -> str:
    """Keep two questions apart: whether there is a gap, and whether it breaks the limit."""
    table, rule, limit = pair.table, pair.table.rule, pair.table.limit
    runs = f" over {counted(rule.horizon, 'run')}" if rule.horizon else ""
    place = f" {_place(table, pair.row, [table])}" if names_pair else ""
    this = "the" if names_pair else "this"
    if pair.is_proved:
        claim = f"at least {bound(pair.observed.lower, 'lower', limit.value)}"
        if limit.is_floor:
            claim = f"at most {bound(pair.observed.upper, 'upper', limit.value)}"
        return (
            f"With {_level(table)} confidence{runs}, {this} {_gap_name(table)}{place} is {claim}."
        )
    bounds = _true_range(table, pair.row) + (f", and a failure must hold{runs}" if runs else "")
    if limit.is_level:
        return f"Whether it breaks the limit{place} is not certain: {bounds}."
    if not pair.is_real:
        return f"Chance could explain {this} gap{place}{_among_many(pair)}: {bounds}."
    size = f" ({pair.z:.1f} standard deviations)" if pair.z else ""
    return (
        f"The gap{place} is real{size}, but whether it breaks the limit is not certain: {bounds}."
    )


def _among_many(pair: Pair) -> str:
    """Say why a gap that would be significant by itself is not."""
    comparisons = round(pair.table.family_size / 2)
    if comparisons < 2 or math.erfc((pair.z or 0) / math.sqrt(2)) >= pair.table.pass_tail:
        return ""
    return f" ({pair.z:.1f} standard deviations), as one of {comparisons:,} comparisons"


def _counts_decisions(metric: Metric) -> bool:
    """Whether changing one decision changes the metric's numerator by one, and nothing else.

    Labels are facts, so no remedy is given in them. The denominators of precision and F1 move too.
    """
    if not (metric.description.counts and metric.needs_decision):
        return False
    share = metric.share
    return share is None or all(cell ^ 1 in share.whole for cell in share.whole)


def _for_scale(pair: Pair, sizes: Mapping[int | None, str]) -> str:
    """Give the size of a failure in decisions. It is no advice to change those."""
    table = pair.table
    clauses = ", or ".join(
        f"{'the gap' if side is None else _name(table, side)} is {size}"
        for side, size in sizes.items()
    )
    has_others = len(table.groups) > 2 and not table.limit.is_level
    place = ""
    if has_others and len(sizes) == 1 and None not in sizes:
        place = f"against {_name(table, pair.low if pair.high in sizes else pair.high)}, "
    elif has_others:
        place = "in this pair, "
    return f"For scale, {place}{clauses}." if sizes else ""


def _in_decisions(pair: Pair) -> dict[int | None, str]:
    """Say how many decisions lie between the limit and the harmed side of a pair, or either."""
    table = pair.table
    rule, limit, sides, metric = table.rule, table.limit, table.sides, table.metric
    # Where the figure that a group must reach moves with it, there is no one number.
    is_moving = rule.compare == "overall" or rule.listed_groups or rule.has_overlap
    if is_moving or not _counts_decisions(metric):
        return {}
    targets = {
        "more": (pair.low, limit.least_allowed(sides.fraction(pair.high))),
        "fewer": (pair.high, limit.most_allowed(sides.fraction(pair.low))),
    }

    def people_to_move(way: str) -> int:
        side, target = targets[way]
        distance = abs(target - sides.fraction(side))
        return math.ceil(distance * int(sides.people[side]) - (0 if sides.exact else 1e-9))

    about, ways = "" if sides.exact else "about ", list(targets)
    if limit.is_level:
        ways = ["more" if limit.is_floor else "fewer"]
    elif metric.counterpart:
        ways = [way for way, (side, _) in targets.items() if table.group_of[side] >= 0]
    elif table.harmed_end:  # nobody is advised to do more harm
        ways = ["more" if table.harmed_end == "low" else "fewer"]
        if metric.better == ("lower" if table.harmed_end == "low" else "higher"):
            return {}  # nor to make more mistakes
    elif metric.better:  # and with no end to single out, only the number is given
        wrong = people_to_move("fewer" if metric.better == "lower" else "more")
        return {None: f"{about}{counted(wrong, 'wrong decision')} over the limit"}
    unit = _description(table).counts.removesuffix("s")
    places = {"more": "short of the limit", "fewer": "over the limit"}
    return {
        targets[way][0]: f"{about}{counted(people_to_move(way), unit)} {places[way]}"
        for way in ways
    }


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
        yield (
            "With a gap, it takes more."
            if best_case > 1
            else "So there may be a gap near the limit."
        )
    if not (best_case and best_case > 1):
        yield _if_as_observed(outlook)
    if rule.cluster:
        yield "More rows of the same clusters add little."
    if not outlook.can_be_even:
        return
    chance = outlook.chance_if_even(outcome.capacity / outcome.filled if outcome.filled else 1.0)
    unit = partition_word(outcome.partitions)
    window = outcome.capacity and f"a full window of {counted(outcome.capacity, unit)}"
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
    partitions = counted(math.ceil(growth * outcome.filled), partition_word(outcome.partitions))
    return f"{rows} in all ({partitions}), {power}"


def _roughly(number: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(max(number, 1))) - 1)
    return math.ceil(number / unit) * unit
