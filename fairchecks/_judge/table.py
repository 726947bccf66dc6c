"""A tally's cells as one check reads them, before anyone is compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairchecks._judge.groups import Groups, read_groups
from fairchecks._judge.outcomes import (
    UNKNOWN,
    read_classes,
    read_outcome,
    read_ranks,
    refuse_quantity,
    refuse_text,
)
from fairchecks._judge.reshaping import filter_notes
from fairchecks._judge.sampling import HeavyRows, design_of, read_buckets, read_heavy_rows
from fairchecks._judge.uneven_filters import uneven_filter
from fairchecks._metrics.sample import GroupId, Members, Sample, Subgroup, named
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._spec.rule import Rule
from fairchecks._tally.arrays import Cells
from fairchecks._tally.derived import MOST_IN_ALL, Status
from fairchecks._tally.group_by import Key
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Flags, Indices
from fairchecks._util.precision import EXACT_BELOW, SMALLEST_WEIGHT
from fairchecks._util.text import counted, quote, quote_all, series
from fairchecks.errors import DataError

_FAULTS = {
    Status.MISSING: "null or NaN",
    Status.NOT_A_NUMBER: "not a number",
    Status.INFINITE: "infinite or over 1e70",
    Status.NEGATIVE: "negative",
    Status.FRACTION: "not a whole number",
}
# Between the exposure of rank 2, which is 0.63, and that of rank 1.
_SECOND_PLACE = 0.9


@dataclass
class Table:
    """The cells with their meanings. Each array has an entry for each cell.

    Attributes:
        cells: The counts.
        groups: The groups. Where they overlap: everyone, but for those with a missing value.
        strata: The strata of `within`.
        segments: The segments of `per`.
        known: Whether none of the values that the check needs is missing.
        buckets: The bucket of the rows' clusters, if they come in those.
        outcomes: By role (`label`, `decision`, `counterfactual`): 0 or 1, or a class's position.
        classes: The classes to check, by position. None stands for a binary outcome.
        notes: How values were read.
        heavy_rows: The groups' heaviest rows, where the bounds allow for those.
        attributes: In a search of subgroups, the groups of each column.
        areas: The areas that probabilities came from.
        has_fractions: Whether its counts are expected ones, which must not be rounded.
        fault: What keeps every segment from passing, if anything does.
    """

    cells: Cells
    groups: Groups
    strata: Groups
    segments: Groups
    known: Flags
    buckets: Indices | None
    outcomes: dict[str, Indices] = field(default_factory=dict)
    classes: dict[int, str | None] = field(default_factory=lambda: {1: None})
    notes: list[Note] = field(default_factory=list)
    heavy_rows: HeavyRows | None = None
    attributes: Sequence[Groups] = ()
    areas: Indices | None = None
    has_fractions: bool = False
    fault: Inconclusive | None = None

    def needed(self, rule: Rule) -> Flags:
        """Say which cells a rule's metrics need. One with no decision might have been needed."""
        if rule.needed_decision is None or "decision" not in self.outcomes:
            return np.ones(len(self.known), np.bool_)
        return np.not_equal(self.outcomes["decision"], 1 - rule.needed_decision)

    def sample(self, rule: Rule, members: Members, ids: Sequence[GroupId]) -> Sample:
        """Return some groups' cells as a rule's metrics take them."""
        pool = None if rule.compare == "pairs" else rule.compare
        shared, heavy_rows = (self.cells, self.outcomes, self.classes), None
        if self.heavy_rows:
            places = (each.of_cell[members.cells] for each in (self.segments, self.groups))
            heavy_rows = self.heavy_rows.among(*places)
        design = design_of(rule, heavy_rows, has_fractions=self.has_fractions)
        return Sample(
            *shared,
            members,
            ids,
            rule.columns,
            design,
            pool,
            buckets=self.buckets,
            areas=self.areas,
        )


def table_of(rule: Rule, tally: Tally) -> Table:
    """Interpret the cells of a tally that serve a rule."""
    return read_table(rule, tally._cells(rule.need))


def read_table(rule: Rule, cells: Cells) -> Table:
    """Interpret the cells, or refuse them."""
    _check_amounts(rule, cells)
    notes = filter_notes(rule, cells)
    attributes = [read_groups("by", each.by, [rule], cells, notes) for each in rule.by_each_column]
    groups = (
        _everyone(rule, cells, attributes)
        if rule.has_overlap
        else read_groups("by", rule.by, [rule], cells, notes)
    )
    strata, segments = (
        read_groups(option, columns, [rule], cells, notes)
        for option, columns in (("within", rule.within), ("per", rule.per))
    )
    known, buckets = np.ones(len(cells.rows), np.bool_), read_buckets(rule, cells)
    table = Table(
        cells, groups, strata, segments, known, buckets, notes=notes, attributes=attributes
    )
    if rule.label and rule.label.cutoff is None and "target" in rule.metric.reads:
        refuse_quantity(rule.label, cells)
    if rule.classes:
        table.outcomes, table.classes = read_classes(rule, cells, notes)
    else:
        table.outcomes = {
            role: read_outcome(outcome, cells, notes, is_partial=rule.is_partial)
            for role, outcome in rule.outcomes.items()
        }
    for role, outcome in rule.outcomes.items():
        _mark_missing(rule, table, outcome.role, outcome.column, table.outcomes[role] == UNKNOWN)
    for role, column in rule.numbers.items():
        if (key := rule.number_key(role)).derivation == "position":
            read_ranks(key, cells, notes)
            notes += [] if rule.cluster else [Note(About.ONE_LIST)]
        else:
            _mark_missing(rule, table, role, column, _read_numbers(rule, cells, role, column))
    if rule.probabilities:
        _read_probabilities(rule, table)
    _refuse_ranks_across_lists(rule, cells)
    notes += [note for column in rule.features for note in cells.feature(column).notes]
    if rule.metric.needs_every_feature:
        for column in rule.features:
            blank = cells.feature(column).text.is_null().to_numpy()
            _mark_missing(rule, table, "feature", column, blank)
    if rule.missing_group == "error":
        _refuse_missing_groups(rule, table)
    if rule.weight and rule.confidence:
        places = (each.of_cell for each in (segments, groups, strata))
        table.heavy_rows = read_heavy_rows(cells, known, *places)
    table.fault = _dead_column(rule, table) or uneven_filter(rule, cells)
    return table


def _dead_column(rule: Rule, table: Table) -> Inconclusive | None:
    """Find a feature that tells nobody apart, or strata or segments that nobody has."""
    if rule.is_stretch or not len(table.known):  # a few rows can be alike by chance
        return None
    dead = [
        (option, column, True)
        for option, groups in (("within", table.strata), ("per", table.segments))
        for at, column in enumerate(getattr(rule, option))
        if all(group[at] is None for group in groups.ids)
    ]
    for column in rule.features if rule.metric.needs_varied_features else ():
        if (values := table.cells.feature(column).text).n_unique() == 1:
            dead.append(("features", column, not values.count()))
    if not dead:
        return None
    facts = dict(zip(("option", "column", "is_missing"), dead[0], strict=True))
    return Inconclusive.of(Reason.EMPTY_TABLE, About.DEAD_COLUMN, **facts)


def _refuse_ranks_across_lists(rule: Rule, kept: Cells) -> None:
    """Every list has a first place. Ranks over a whole table have one for all lists together."""
    cells, term = kept.unfiltered or kept, rule.first_place
    if term is None or rule.cluster is None or (extremes := cells.extremes_of(term)) is None:
        return
    lists, exposure = cells[Key(rule.cluster, "bucket")].codes, extremes[1]
    statuses = cells.statuses(Key(term.column, "position", term.offset if rule.decision else 0))
    ranked = len(np.unique(lists[statuses != Status.MISSING]))
    with_first = len(np.unique(lists[exposure > _SECOND_PLACE]))
    if ranked > 1 and 2 * with_first <= ranked:
        raise DataError(
            f"Half or more of the lists in {quote(rule.cluster)} have no rank 1 in "
            f"{quote(term.column)}. Rank the candidates within each list, and not over the whole "
            "table. The table must hold every candidate, so filter it with where if need be."
        )


def _everyone(rule: Rule, cells: Cells, attributes: Sequence[Groups]) -> Groups:
    """Set apart only those who lack a group and may not count, by the first column they lack."""
    ids: list[GroupId] = [Subgroup({})]
    of_cell = np.zeros(len(cells.rows), np.intp)
    if rule.missing_group != "group":
        lacking = {
            column: each.of_cell == each.ids.index((None,))
            for column, each in zip(rule.by, attributes, strict=True)
            if (None,) in each.ids
        }
        for column in rule.probabilities.values():
            lacking[column] = cells.statuses(Key(column, "number")) == Status.MISSING
        for column, is_missing in lacking.items():
            if (is_new := is_missing & (of_cell == 0)).any():
                of_cell[is_new] = len(ids)
                ids.append(Subgroup({column: None}))
    return Groups(ids, of_cell, rule.exact_groups)


def _read_probabilities(rule: Rule, table: Table) -> None:
    cells = table.cells
    for column in rule.probabilities.values():
        missing = _read_numbers(rule, cells, "probability", column)
        _mark_missing(rule, table, "probability", column, missing & (table.groups.of_cell == 0))
    if rows := cells.rows[cells.statuses(rule.total_key) == Status.OVER_ONE].sum():
        raise DataError(
            f"The probabilities in {quote_all(rule.probabilities.values())} add up to over "
            f"{MOST_IN_ALL} in {counted(rows, 'row')}. Name groups that exclude each other, or "
            "give each a check of its own."
        )
    if rule.area:
        areas = read_groups("area", rule.area, [rule], cells, table.notes)
        is_blank = np.array([None in each for each in areas.ids], np.bool_)[areas.of_cell]
        _mark_missing(rule, table, "area", rule.area[0], is_blank & (table.groups.of_cell == 0))
        table.areas = areas.of_cell


def _check_amounts(rule: Rule, cells: Cells) -> None:
    keys = [Key(rule.count, "count")] if rule.count else []
    keys += [Key(rule.weight, "weight")] if rule.weight else []
    for key in keys:
        if faults := cells.faults(key):
            found = [
                f"{_FAULTS[fault]} in {counted(rows, 'row')}" for fault, rows in faults.items()
            ]
            wanted = "a whole number" if key.derivation == "count" else "a finite number"
            raise DataError(
                f"The {key.derivation} column {quote(key.column)} is {series(found)}. "
                f"Give every row {wanted} that is at least 0."
            )
    if rule.count and not cells.people.sum() < EXACT_BELOW:
        raise DataError(
            f"The count column {quote(rule.count)} adds up to more people than can be counted "
            "exactly (2^53). Check that it is the right column."
        )
    if rule.weight and np.any((cells.weight > 0) & (cells.weight < SMALLEST_WEIGHT)):
        raise DataError(
            f"The weights in {quote(rule.weight)} are too small to compute with. "
            "Rescale them to lie above 1e-100."
        )


def _read_numbers(rule: Rule, cells: Cells, role: str, column: str) -> Flags:
    """Refuse numbers that the metric cannot use, and return the cells where they are missing."""
    statuses = cells.statuses(Key(column, "number"))
    refuse_text(role, column, cells, statuses)
    metric = rule.metric
    refused = [([Status.INFINITE], _FAULTS[Status.INFINITE], "Cap those values.")]
    if metric.reads_probability:
        fix = f"The {metric.display_name} needs probabilities: rescale the score."
        refused.append(([Status.NEGATIVE, Status.OVER_ONE], "outside 0 to 1", fix))
    if role == "probability":
        fix = "Give probabilities, and not percentages."
        refused.append(([Status.NEGATIVE, Status.OVER_ONE], "outside 0 to 1", fix))
    if role == "relevance":
        # Those who were not shown often lack one, and to leave them out would hide the gap.
        fix = "Every candidate needs one, shown or not. Use 0 for no relevance."
        refused += [([Status.NEGATIVE], "negative", fix), ([Status.MISSING], "null or NaN", fix)]
    if rule.is_ratio and metric.span[0] < 0:
        fix = "A ratio of signed means has no meaning: set max_difference in place of min_ratio."
        refused.append(([Status.NEGATIVE], "negative", fix))
    by_status = np.bincount(statuses, cells.rows, len(Status))
    for kinds, fault, fix in refused:
        if rows := by_status[kinds].sum():
            raise DataError(
                f"The {role} column {quote(column)} is {fault} in {counted(rows, 'row')}. {fix}"
            )
    return np.equal(statuses, Status.MISSING)


def _mark_missing(rule: Rule, table: Table, role: str, column: str, missing: Flags) -> None:
    if not np.count_nonzero(missing):
        return
    rows = table.cells.rows[missing & table.needed(rule)].sum()
    if rows and rule.missing_values == "error":
        raise DataError(
            f"The {role} column {quote(column)} is null, NaN or blank in "
            f"{counted(rows, 'row')}, counting words such as NA and "
            "NULL. Fill them in, or set missing_values to 'exclude' to count them by group and "
            "leave them out."
        )
    table.known &= ~missing


def _refuse_missing_groups(rule: Rule, table: Table) -> None:
    ids = table.groups.ids
    lacking = np.array([None in group for group in ids], dtype=np.bool_)
    if lacking.any():
        blank = {c for group in ids for c, value in named(rule.by, group).items() if value is None}
        columns = [c for c in (*rule.by, *rule.probabilities.values()) if c in blank]
        people = table.cells.people[lacking[table.groups.of_cell]].sum()
        raise DataError(
            f"{counted(people, 'person has', 'people have')} a null, NaN or blank "
            f"{quote_all(columns, last='or')}. Fill the groups in, or set missing_group to "
            + ("'exclude'." if rule.probabilities else "'group' or 'exclude'.")
        )
