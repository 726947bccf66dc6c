"""A diagnosis's arithmetic: a column as a few levels, and the share of a gap that goes with it."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairchecks._judge.evidence import strongest
from fairchecks._judge.groups import identity
from fairchecks._judge.measure import shared_weight
from fairchecks._judge.people import split_table
from fairchecks._judge.verdict import Outcome
from fairchecks._judge.withholding import has_lone
from fairchecks._metrics.base import Metric
from fairchecks._notes import Reason
from fairchecks._people import Group, GroupId, Members, People, Table
from fairchecks._spec.options import OF_DAYS
from fairchecks._spec.rule import Rule, conditions
from fairchecks._stats.estimates import Estimates
from fairchecks._stats.inference import fisher_exact
from fairchecks._tally.cells import Cells, Feature, as_text, read_feature
from fairchecks._tally.days import Span
from fairchecks._tally.derived import OFF_GRID, grid_edge
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Floats, Indices, distinct, divide
from fairchecks._util.text import as_number, group_key, is_null_word, quote

SAMPLE_ROWS = 10_000
MOST_CATEGORIES = 1000
_FEW_VALUES = 20
IDENTIFIER, OUTPUT, TOO_MANY = "an identifier", "the model's output", "a column of too many values"

_OF_THE_MODEL = (
    "prediction",
    "score",
    "rank",
    "counterfactual",
    "baseline_prediction",
    "baseline_score",
)
_NAMED = {
    "label": "the true outcome",
    "count": "a count",
    "weight": "a weight",
    "cluster": IDENTIFIER,
    "query_id": IDENTIFIER,
    "time": "the time",
}
_ID_NAME = re.compile(r"(^|_)(id|key|uuid|guid|ssn|index|number|no)$|^unnamed_[0-9]+$")
_OUTPUT_NAME = re.compile(
    r"(^|_)(pred|predicted|prediction|proba|logit|yhat)s?($|_)|^((model|raw)_)?(score|decision|prob)$"
)
_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"


class Candidate(NamedTuple):
    """A column, as the key that counts it. One that holds days differs from night to night."""

    key: Key
    holds_days: bool = False


def named_roles(rules: Sequence[Rule]) -> dict[str, str]:
    """Return the columns that a suite gives a role which rules them out, each with that role."""
    roles = dict.fromkeys(_OF_THE_MODEL, OUTPUT) | _NAMED
    checks = [rule.check.to_dict() for rule in rules]
    return {
        check[option]: why for check in checks for option, why in roles.items() if option in check
    }


def how_to_count(name: str, samples: Sequence[pl.Series], *, is_chosen: bool) -> Candidate | str:
    """Return how to count a column, or why not to. One that the user chose is no identifier."""
    if any(
        sample.dtype.is_nested() or sample.dtype in (pl.Object, pl.Binary) for sample in samples
    ):
        return "not a column of plain values"
    feature = read_sample(name, samples)
    text, values = feature.text.drop_nulls(), feature.values.drop_nulls()
    words = words_of(name)
    distinct, is_number = text.n_unique(), holds_numbers(feature)
    if len(text) and text.str.contains(_DAY).all():
        is_day = (text.str.len_chars() == len("2026-01-31")).all()
        return Candidate(Key(name), holds_days=True) if is_day else "a column of times"
    if not is_chosen and _OUTPUT_NAME.search(words):
        return OUTPUT
    if not is_chosen and distinct > _FEW_VALUES and _is_identifier(words, samples[0], feature):
        return IDENTIFIER
    if is_number and (distinct > _FEW_VALUES or (values != values.floor()).any()):
        low, centre, high = (float(values.quantile(quantile) or 0) for quantile in (0.1, 0.5, 0.9))
        scale = (high - low) / 2 or float((values - centre).abs().max() or 0) or abs(centre) or 1.0  # type: ignore[arg-type]
        return Candidate(Key(name, "grid", values=(repr(centre), repr(max(scale, 1e-60)))))
    return TOO_MANY if distinct > MOST_CATEGORIES else Candidate(Key(name))


def words_of(name: str) -> str:
    """Return a column's name in lower case, with underscores between its words."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def read_sample(name: str, samples: Sequence[pl.Series]) -> Feature:
    """Read a column's values alike, whatever their type."""
    text = pl.concat([as_text(sample.alias("")) for sample in samples])
    return read_feature(name, text, np.zeros(len(text)), is_literal=False)


def holds_numbers(feature: Feature) -> bool:
    """Whether all values are numbers, and none is a code such as 007."""
    text = feature.text.drop_nulls()
    is_code = text.str.contains("^-?0[0-9]").any()
    return bool(len(text)) and not (is_code or text.cast(pl.Float64, strict=False).has_nulls())


def _is_identifier(words: str, sample: pl.Series, feature: Feature) -> bool:
    """Go by one table's rows, since the same people may be in the previous one."""
    text, values = feature.text.head(len(sample)).drop_nulls(), feature.values.head(len(sample))
    distinct = text.n_unique()
    if _ID_NAME.search(words) and distinct > len(text) / 20:
        return True
    if not holds_numbers(feature):
        return distinct > len(text) / 2
    values = values.drop_nulls()
    if distinct < max(len(text), 1) or (values != values.floor()).any():
        return False
    span = float(values.max() or 0) - float(values.min() or 0)  # type: ignore[arg-type]
    lengths = text.str.len_chars()
    return values.is_sorted() or span < 3 * distinct or bool((lengths >= 9).all())


_MISSING_LEVEL = 0
# A rarer value is never named, since it could be somebody's own.
_LEAST_PEOPLE = 20
_MOST_BANDS, _PEOPLE_IN_A_BAND = 10, 50


class Levels(NamedTuple):
    """The levels of one column, in one table or several.

    Attributes:
        of_cells: For each table, each cell's level.
        names: What the column is at each level or, if they are in order, up to each.
        is_ordered: Whether they are bands.
    """

    of_cells: list[Indices]
    names: list[str]
    is_ordered: bool


class Imbalance(NamedTuple):
    """Where two sets of people differ the most in a column.

    Attributes:
        value: What the column is there.
        shares: The share of each set that is so.
        p_value: The chance of such a difference anywhere in the column, between like sets.
    """

    value: str
    shares: tuple[float, float]
    p_value: float


def levels_of(candidate: Candidate, tables: Sequence[Cells]) -> Levels:
    """Give some tables' values the same levels."""
    coded = [cells[candidate.key] for cells in tables]
    people: dict[str, float] = {}
    spelling: dict[str, str] = {}
    keys = [[_key(candidate, value) for value in values] for values, _ in coded]
    for cells, (values, codes), table_keys in zip(tables, coded, keys, strict=True):
        for key, value, size in zip(
            table_keys, values, np.bincount(codes, cells.people), strict=True
        ):
            if key is not None:
                people[key] = people.get(key, 0) + size
                spelling.setdefault(key, str(value).strip())
    is_number = len(people) > _FEW_VALUES and all(as_number(key) is not None for key in people)
    is_ordered = candidate.key.derivation == "grid" or candidate.holds_days or is_number
    level, names = _bands(candidate, people) if is_ordered else _categories(people, spelling)
    of_cells = [
        np.array([_MISSING_LEVEL if key is None else level[key] for key in table_keys], np.intp)[
            codes
        ]
        for table_keys, (_, codes) in zip(keys, coded, strict=True)
    ]
    return Levels(of_cells, ["missing", *names], is_ordered)


def _key(candidate: Candidate, value: str | None) -> str | None:
    key = group_key(value or "", exact=False)
    if candidate.key.derivation == "grid":
        return None if key == str(OFF_GRID) else key
    return None if not key or key == "n/a" or is_null_word(value or "") else key


def _categories(
    people: dict[str, float], spelling: dict[str, str]
) -> tuple[dict[str, int], list[str]]:
    common = sorted(key for key, size in people.items() if size >= _LEAST_PEOPLE)
    level = dict.fromkeys(people, len(common) + 1) | {
        key: position for position, key in enumerate(common, 1)
    }
    return level, [*(quote(spelling[key]) for key in common), "a rare value"]


def _bands(candidate: Candidate, people: dict[str, float]) -> tuple[dict[str, int], list[str]]:
    keys = sorted(people) if candidate.holds_days else sorted(people, key=float)
    sizes = np.array([people[key] for key in keys], np.float64)
    count = np.clip(sizes.sum() // _PEOPLE_IN_A_BAND, 2, _MOST_BANDS)
    middles = divide(np.cumsum(sizes) - sizes / 2, sizes.sum())
    _, starts, band = np.unique((middles * count).astype(np.intp), True, True)

    def below(key: str) -> str:
        if candidate.key.derivation != "grid":
            return f"{'before' if candidate.holds_days else 'under'} {key}"
        start, end = (grid_edge(candidate.key, int(key) + more) for more in (0, 1))
        digits = -int(np.floor(np.log10(end - start or 1)))
        return f"under {round(start, digits):,.{max(digits, 0)}f}"

    names = [*(below(keys[start]) for start in starts[1:]), "known"]
    return dict(zip(keys, (band + 1).tolist(), strict=True)), names


def missing_difference(counts: Floats) -> Imbalance:
    """Compare the missing values of two sets of people. Each has a row of people by level."""
    return _largest(counts[:, :1], counts.sum(axis=1), ["missing"])


def known_difference(counts: Floats, levels: Levels) -> Imbalance:
    """Compare the known values of two sets of people. Each has a row of people by level."""
    known = counts[:, 1:]
    parts = known.cumsum(axis=1) if levels.is_ordered else known
    return _largest(parts, known.sum(axis=1), levels.names[1:])


def _largest(parts: Floats, totals: Floats, names: Sequence[str]) -> Imbalance:
    shares = np.nan_to_num(divide(parts, totals[:, np.newaxis]))
    sizes = np.broadcast_to(totals[:, np.newaxis], parts.shape)
    p_values = fisher_exact(parts[0], sizes[0], parts[1], sizes[1])
    best = int(np.lexsort([-shares[0], -abs(shares[0] - shares[1]).round(9), p_values])[0])
    chance = (
        min(float(p_values[best]) * np.count_nonzero(parts.sum(axis=0)), 1.0) if parts.any() else 1
    )
    return Imbalance(names[best], (float(shares[0, best]), float(shares[1, best])), chance)


# Under these, the groups have too little in common: the share of each that shares a level with the
# other, and the information that is left for comparing them.
_LEAST_RETAINED, _LEAST_INFORMATION = 0.8, 0.1
# A column that leaves so little of the variance of the decision or the score is the model's own.
_OUTPUT_RESIDUAL = 0.15


@dataclass(frozen=True)
class FailingGap:
    """Two sides of one check.

    Attributes:
        rule: The check, without what only its bounds need.
        metric: The metric.
        positive: The class that counts as positive, in a check of several.
        segment: The segment, in a check with `per`.
        sides: A group, and another or else None for the rest. A harmed group comes first.
        harmed: The groups that may be harmed: both, where it is not known which is.
        independence: The share of its rows that count as independent.
        days: The days on which it fails, in a check with `time`.
    """

    rule: Rule
    metric: Metric
    positive: str | None
    segment: Group | None
    sides: tuple[GroupId, GroupId | None]
    harmed: tuple[GroupId, ...]
    independence: float
    days: Span | None

    def on(self, days: Span | None) -> Rule:
        """Return its check with some days as a filter, which needs no counts for each day."""
        if days is None:
            return self.rule
        ends = zip(("at_least", "at_most"), days, strict=True)
        where = {str(self.rule.time): {test: str(day) for test, day in ends if day}}
        where_too = (*self.rule.where, *conditions(where, exact=False))
        no_days: dict[str, Any] = dict.fromkeys(OF_DAYS)
        return replace(self.rule, where=where_too, **no_days)


def failing_gap(outcome: Outcome, days: Span | None) -> FailingGap | str | None:
    """Return a check's clearest gap, or why it cannot be diagnosed, or None if it has none."""
    failed = [stretch for stretch in outcome.stretches if stretch.has_failed]
    if failed and not outcome.has_failed:  # only its newest days fail
        outcome = failed[0]
        days = Span(*(dt.date.fromisoformat(outcome.partitions[end]) for end in (0, -1)))
    if outcome.reason in (Reason.STALE_DATA, Reason.LABELS_NOT_DUE):
        return "it has no recent rows to judge"
    rule, pairs = outcome.rule, [] if outcome.has_lasting_reason else strongest(outcome.comparisons)
    is_likely = bool(pairs and outcome.reason) and pairs[0].is_outside and pairs[0].is_real
    if not (pairs and (outcome.verdict == "fail" or is_likely)):
        return None
    pair, table, metric = pairs[0], pairs[0].table, pairs[0].table.metric
    if rule.has_overlap:
        return "its groups overlap"
    if not metric.merges or "rank" in metric.reads or metric.statistics(rule.columns).keys:
        return f"the {metric.display_name} is not a rate or a mean"
    groups = [table.groups[group] for group in pair.groups_of(pair.ends)]
    if has_lone(chain(*groups, (table.segment or {}).values())):
        return "its gap rests on one person"
    clusters = table.by_group.clusters
    share = np.nanmin(divide(clusters.unmerged(), table.by_group.people)) if clusters else 1.0
    return FailingGap(
        replace(rule, cluster=None, confidence=None, present_model=None, accuracy=None),
        metric,
        table.positive,
        table.segment,
        (groups[0], groups[1] if groups[1:] else None),
        tuple(groups if pair.harmed is None else groups[:1]),
        min(float(share), 1.0),
        days,
    )


class Explained(NamedTuple):
    """What one column says of a gap.

    Attributes:
        figures: The two sides' figures.
        explained: The share of the gap that goes once the column is held equal. None for a proxy.
        people: A row for each side, with its people at each level.
    """

    figures: tuple[float, float]
    explained: float | None
    people: Floats


def share_of(gap: FailingGap, table: Table, levels: Levels) -> Explained | None:
    """Compare the gap within a column's levels with the plain one, or None if that is no gap."""
    members = _sides(gap, table)
    level, stratum = (codes[members.cells] for codes in (levels.of_cells[0], table.strata.of_cell))
    plain, before, weight_before = _within(gap, table, members, stratum)
    if not (before.sum() and plain):
        return None
    adjusted, after, weight_after = _within(
        gap, table, members, stratum * len(levels.names) + level
    )
    has_overlap = (
        weight_after >= _LEAST_RETAINED * weight_before
    ).all() and after.sum() >= _LEAST_INFORMATION * before.sum()
    first, second = _estimate(gap, table, members).value.tolist()
    people = _estimate(gap, table, _split(members, level, len(levels.names))).people
    return Explained(
        (first, second), 1 - adjusted / plain if has_overlap else None, people.reshape(2, -1)
    )


def _sides(gap: FailingGap, table: Table) -> Members:
    rule, wanted = gap.rule, identity(gap.rule, gap.segment)
    side, members = np.zeros(0, np.intp), Members(np.zeros(0, np.intp), np.zeros(0, np.intp), 2)
    first, second = (group and identity(rule, group) for group in gap.sides)
    for population in split_table(rule, table):
        if identity(rule, population.segment) == wanted:
            ids, members = (
                [identity(rule, group) for group in population.groups],
                population.members,
            )
            codes = [0 if group == first else 1 if second in (None, group) else -1 for group in ids]
            side = np.array(codes, np.intp)[members.group]
    return Members(members.cells[side >= 0], side[side >= 0], 2)


def _split(members: Members, codes: Indices, count: int) -> Members:
    return Members(members.cells, members.group * count + codes, 2 * count)


def _estimate(gap: FailingGap, table: Table, members: Members) -> Estimates:
    positive = next((code for code, name in table.classes.items() if name == gap.positive), 1)
    people = People(table, gap.rule.columns, [], members, members.cells, positive=positive)
    return gap.metric.estimate(people)


def _within(
    gap: FailingGap, table: Table, members: Members, strata: Indices
) -> tuple[float, Floats, Floats]:
    """Return the gap by Mantel and Haenszel, the strata's weights, and each side's in those."""
    unique_strata, codes = distinct(strata)
    sides = _estimate(gap, table, _split(members, codes, len(unique_strata)))
    value, weight = sides.value.reshape(2, -1), sides.total_weight.reshape(2, -1)
    shared = shared_weight(*weight)
    total = float(shared @ np.nan_to_num(value[0] - value[1]))
    return total / float(shared.sum() or 1), shared, weight @ (shared > 0)


def is_output(gap: FailingGap, table: Table, codes: Indices) -> bool:
    """Whether a column all but settles the decision or the score. `codes` are its finest values."""
    cells, rule = table.cells, gap.rule
    weight, spread = cells.weight * table.is_complete, np.zeros(len(codes))
    if rule.decision and not rule.classes:
        values = table.outcomes["decision"].astype(np.float64)
    elif plain := [
        aggregate
        for aggregate in rule.need.group_by.aggregates
        if aggregate.form == "plain" and not (aggregate.minus or aggregate.offset)
    ]:
        values, spread = cells.moments(plain[0], "weight")
    else:
        return False

    def residual(groups: Indices) -> float:
        total = Members(groups, groups, 0).total
        means = np.nan_to_num(divide(total(weight * values), total(weight)))
        freedom = max(1 - np.count_nonzero(np.bincount(groups, weight)) / cells.people.sum(), 1e-9)
        return float(weight @ (values - means[groups]) ** 2 + spread @ table.is_complete) / freedom

    return residual(codes) < _OUTPUT_RESIDUAL * residual(codes * 0)


_FALSE_ALARMS = 0.05
# A large table shows changes that are too small to matter.
_LEAST_CHANGE = {"missing": 0.01, "distribution": 0.05}


class ColumnChange(NamedTuple):
    """One way in which a column may differ for a group. The shares are of now, and of before."""

    column: str
    kind: str
    by: tuple[str, ...]
    group: GroupId
    difference: Imbalance

    @property
    def size(self) -> float:
        """How far the share moved."""
        now, before = self.difference.shares
        return abs(now - before)


def tried_changes(
    gap: FailingGap, column: str, tables: Sequence[Table], levels: Levels
) -> Iterator[ColumnChange]:
    """Compare each group that may be harmed, over all segments, in a table and the one before."""
    for group in gap.harmed:
        counts = np.zeros((2, len(levels.names)))
        for row, table, level in zip(counts, tables, levels.of_cells, strict=True):
            is_in_group = [
                identity(gap.rule, other) == identity(gap.rule, group) for other in table.groups.ids
            ]
            people = table.cells.people * np.array(is_in_group, np.bool_)[table.groups.of_cell]
            row += np.bincount(level, people * gap.independence, len(row))
        yield ColumnChange(column, "missing", gap.rule.by, group, missing_difference(counts))
        yield ColumnChange(
            column, "distribution", gap.rule.by, group, known_difference(counts, levels)
        )


def real_changes(tried: Sequence[ColumnChange]) -> list[ColumnChange]:
    """Keep those that stand out among all that were tried, the largest first."""
    once = list({change[:4]: change for change in tried}.values())
    significant = [
        change
        for change in once
        if change.difference.p_value < _FALSE_ALARMS / len(once)
        and change.size >= _LEAST_CHANGE[change.kind]
    ]
    return sorted(significant, key=lambda change: -change.size)
