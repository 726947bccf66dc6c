"""A tally's cells as one check reads them, before anyone is compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairchecks._judge.conditions import LEAST_LOST, bucket_codes, exceeds, is_needed, most_left_out
from fairchecks._judge.groups import (
    possible_typo,
    read_groups,
    refuse_unreadable,
    unfiltered_groups,
)
from fairchecks._judge.values import (
    outcome_columns,
    read_classes,
    read_outcome,
    read_ranks,
    refuse_quantity,
    refuse_text,
)
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import (
    UNKNOWN,
    WHOLE_TABLE,
    GroupId,
    Groups,
    HeavyRows,
    People,
    Scope,
    Subgroup,
    Table,
    as_mapping,
)
from fairchecks._spec.rule import Recoding, Rule
from fairchecks._stats.inference import BEYOND_DOUBT
from fairchecks._tally.cells import Cells, refuse_identifiers
from fairchecks._tally.derived import MOST_IN_ALL, Status
from fairchecks._tally.group_by import BUCKETS, RARE_MARK, UNFIT, UNREADABLE, Condition, Key
from fairchecks._util.arrays import Flags, Indices, classify, divide, sum_by
from fairchecks._util.caps import CLUSTERED, EXACT_BELOW, FEW_GROUPS, SMALLEST_WEIGHT
from fairchecks._util.text import (
    LEAST_QUOTED_PEOPLE,
    counted,
    is_unknown_word,
    match_key,
    may_quote,
    meaning,
    plain_texts,
    printable,
    quote,
    quote_all,
    series,
)
from fairchecks.errors import DataError

# How much more of one group than of the others may lack the column of a filter.
MOST_UNEVEN = 0.25


def filter_notes(rule: Rule, cells: Cells, scope: Scope) -> list[Note]:
    """Say how many rows each condition left out, or refuse values that it could misjudge."""
    whole = cells.unfiltered
    if whole is None or not rule.where:
        return []
    notes = [
        note
        for condition in rule.where
        for note in whole.shared(_doubts, condition, scope.is_partial)
    ]
    left_out = [(row["condition"], row["rows"]) for row in filter_table(rule, cells)]
    return [Note(About.FILTERED, left_out=left_out), *notes, *_lost_groups(rule, whole, cells)]


def _lost_groups(rule: Rule, whole: Cells, kept: Cells) -> Iterator[Note]:
    """Name the groups that conditions on other columns leave nobody of."""
    filtered = {condition.key.column for condition in rule.where}
    for column in (
        by_column for by_column in rule.by if by_column not in filtered and len(kept.rows)
    ):
        before, after = (
            by_column.shared(_sizes, rule.recoding(column)) for by_column in (whole, kept)
        )
        lost = [
            name
            for key, (name, size) in before.items()
            if key not in after and size >= LEAST_QUOTED_PEOPLE
        ]
        if lost and len(before) <= FEW_GROUPS:  # more could be identifiers
            yield Note(About.FILTERED_GROUPS, column=column, values=sorted(lost))


def _sizes(cells: Cells, recoding: Recoding) -> dict[str, tuple[str, float]]:
    names, codes = cells.shared(unfiltered_groups, recoding)
    sizes = np.bincount(codes, cells.people, len(names)).tolist()
    named_sizes = zip(names, sizes, strict=True)
    return {match_key(name): (name, size) for name, size in named_sizes if name and size}


def filter_table(rule: Rule, cells: Cells) -> list[dict[str, Any]]:
    """Return a row for each condition, with those who do not meet it, whatever the others say."""
    whole = cells.unfiltered or cells
    left_out = ((condition.words, *whole.left_out_by(condition)) for condition in rule.where)
    return [
        {"condition": words, "rows": rows, "people": people} for words, rows, people in left_out
    ]


def _doubts(cells: Cells, condition: Condition, is_partial: bool) -> list[Note]:
    key, exact = condition.key, condition.exact
    if condition.band is not None:
        refuse_unreadable("where", key, cells, cells[key])
        return []
    notes, sizes = [], cells.people_by_value(key)
    if miss := possible_typo("where", key.column, key.values, list(sizes), exact, is_partial):
        is_shown = may_quote(miss.found, sizes[miss.found]) and RARE_MARK not in miss.found
        other = miss.found if is_shown else None
        if not condition.is_negated:
            similar = quote(other) if other else "a text that is one letter from it"
            raise DataError(
                f"The column {quote(key.column)} never holds {quote(miss.listed)} (set in where), "
                f"but holds {similar}, whose rows would be left out. Correct the spelling or, if "
                "both are right, list the values to leave out under `not` instead."
            )
        facts = {"column": key.column, "option": "where", "value": miss.listed, "other": other}
        notes += [Note(About.NEAR_MISS, **facts)] if other else []
    present_keys = {match_key(value, exact=exact) for value in sizes}
    absent = [value for value in key.values if match_key(value, exact=exact) not in present_keys]
    if absent and len(cells.rows):
        notes.append(Note(About.ABSENT_FILTER_VALUES, column=key.column, values=absent))
    return notes


def uneven_filter(rule: Rule, kept: Cells, scope: Scope) -> Inconclusive | None:
    """Find a group whose values in a column of `where` are mostly missing, unlike the others'."""
    if (cells := kept.unfiltered) is None:
        return None
    lacks = {condition: cells.shared(_lacks, condition) for condition in rule.where}
    for condition in (candidate for candidate in rule.where if lacks[candidate].any()):
        column = condition.key.column
        # Rows that another filter leaves out on purpose do not count.
        others = (candidate for candidate in rule.where if candidate.key.column != column)
        meets = (lacks[candidate] | cells.shared(_meets, candidate) for candidate in others)
        counts = np.logical_and.reduce([np.ones(len(cells.people), np.bool_), *meets])
        for by in (candidate for candidate in rule.by if candidate != column):
            if fault := _uneven_group(rule, cells, scope, by, counts, lacks[condition], column):
                return fault
    return None


def _lacks(cells: Cells, condition: Condition) -> Flags:
    values, codes = cells[condition.key]
    return np.array(condition.lacks(values), dtype=np.bool_)[codes]


def _meets(cells: Cells, condition: Condition) -> Flags:
    values, codes = cells[condition.key]
    return np.array(condition.holds(values), dtype=np.bool_)[codes]


def _uneven_group(
    rule: Rule, cells: Cells, scope: Scope, by: str, counts: Flags, lacks: Flags, column: str
) -> Inconclusive | None:
    names, group = cells.shared(unfiltered_groups, rule.recoding(by))
    segments = [
        cells.shared(unfiltered_groups, rule.recoding(per_column)).codes for per_column in rule.per
    ]
    segment = classify(group * 0, *segments)[1]
    first, place = classify(segment, group)
    is_known = np.array([bool(name and not is_unknown_word(name)) for name in names])
    people = cells.people * counts * is_known[group]
    size, lost = (sum_by(place, per_column) for per_column in (people, people * lacks))
    all_size, all_lost = (
        sum_by(segment[first], per_column)[segment[first]] for per_column in (size, lost)
    )
    others = divide(all_lost - lost, all_size - size)
    limit = np.maximum(most_left_out(rule), others + MOST_UNEVEN)
    is_large = (lost >= LEAST_LOST) & (size >= (rule.min_group_size or 0))
    is_large &= size >= (rule.min_group_share or 0) * all_size
    is_over = exceeds(lost, size, limit, scope, cells, bucket_codes(rule, cells))
    uneven = np.flatnonzero(is_large & is_over)
    if not len(uneven):
        return None
    worst = uneven[lost[uneven].argmax()]
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.UNEVEN_FILTER,
        column=column,
        group=(names[group[first[worst]]],),
        share=float(lost[worst] / size[worst]),
        others=float(others[worst]),
    )


_FAULTS = {
    Status.MISSING: "null or NaN",
    Status.NOT_A_NUMBER: "not a number",
    Status.INFINITE: "infinite or over 1e70",
    Status.NEGATIVE: "negative",
    Status.FRACTION: "not a whole number",
}
# Between the exposure of rank 2, which is 0.63, and that of rank 1.
_SECOND_PLACE = 0.9


def read_table(rule: Rule, cells: Cells, scope: Scope = WHOLE_TABLE) -> Table:
    """Give the cells their meanings, or refuse them."""
    _check_amounts(rule, cells)
    notes = filter_notes(rule, cells, scope)

    def groups_of(option: str, columns: tuple[str, ...]) -> Groups:
        return read_groups(option, columns, [rule], cells, notes, scope)

    attributes = [groups_of("by", (column,)) for column in rule.by if rule.subgroups]
    table = Table(
        cells,
        scope,
        groups=_everyone(rule, cells, attributes) if rule.has_overlap else groups_of("by", rule.by),
        strata=groups_of("within", rule.within),
        segments=groups_of("per", rule.per),
        is_complete=np.ones(len(cells.rows), np.bool_),
        buckets=_read_buckets(rule, cells),
        is_weighted=bool(rule.weight),
        notes=notes,
        attributes=attributes,
    )
    _read_times(rule, table)
    _read_outcomes(rule, table)
    _read_scores(rule, table)
    if rule.probabilities:
        _read_probabilities(rule, table)
    _refuse_ranks_across_lists(rule, cells)
    for column in rule.features:
        feature = cells.feature(column)
        notes += feature.notes
        if rule.metric.needs_every_feature:
            _mark_missing(rule, table, "feature", column, feature.text.is_null().to_numpy())
    if rule.missing_group == "error":
        _refuse_missing_groups(rule, table)
    if rule.weight and confidence_in(rule, scope):
        table.heavy_rows = _read_heavy_rows(table)
    table.fault = _dead_column(rule, table) or uneven_filter(rule, cells, scope)
    return table


def confidence_in(rule: Rule, scope: Scope) -> float | None:
    """Return the level at which bounds decide. A stretch fails only beyond doubt."""
    return 1 - BEYOND_DOUBT if scope.is_stretch and not rule.horizon else rule.confidence


def _read_times(rule: Rule, table: Table) -> None:
    """Find the rows that are of no day. The counts of a single day have none, and lack the key."""
    cells = table.cells
    if rule.time is None or not cells.has(key := Key(rule.time, "day")):
        return
    days = cells.text(key)
    if rows := cells.rows[days.eq_missing(UNREADABLE).to_numpy()].sum():
        raise DataError(
            f"The time column {quote(rule.time)} holds something other than a day or a time in "
            f"{counted(rows, 'row')}. Write them as in 2026-01-31 or 2026-01-31T14:30:00Z, or "
            "store them as dates."
        )
    _mark_missing(rule, table, "time", rule.time, days.is_null().to_numpy())


def _read_outcomes(rule: Rule, table: Table) -> None:
    cells, scope, columns = table.cells, table.scope, outcome_columns(rule, table.scope)
    if (label := columns.get("label")) and label.cutoff is None and "target" in rule.metric.reads:
        refuse_quantity(label, cells)
    if rule.classes and columns:
        table.outcomes, table.classes = read_classes(rule, cells, table.notes, scope)
    else:
        table.outcomes = {
            role: read_outcome(column, cells, table.notes, is_partial=scope.is_partial)
            for role, column in columns.items()
        }
    for role, column in columns.items():
        _mark_missing(rule, table, column.role, column.column, table.outcomes[role] == UNKNOWN)


def _read_scores(rule: Rule, table: Table) -> None:
    """Read the columns of numbers: a score or a rank, a label such as a price, and relevance."""
    for role, column in rule.numbers.items():
        if (key := rule.number_key(role)).derivation == "position":
            read_ranks(key, table.cells, table.notes)
            table.notes += [] if rule.cluster else [Note(About.ONE_LIST)]
        elif not (role == "label" and table.scope.ignores_labels):
            _mark_missing(rule, table, role, column, _read_numbers(rule, table.cells, role, column))


def _dead_column(rule: Rule, table: Table) -> Inconclusive | None:
    """Find a feature that tells nobody apart, or strata or segments that nobody has."""
    if table.scope.is_stretch or not len(table.is_complete):  # a few rows can be alike by chance
        return None
    dead = [
        (option, column, True)
        for option, groups in (("within", table.strata), ("per", table.segments))
        for position, column in enumerate(getattr(rule, option))
        if all(group[position] is None for group in groups.ids)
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
    cells, aggregate = kept.unfiltered or kept, rule.first_place
    if (
        aggregate is None
        or rule.cluster is None
        or (extremes := cells.extremes_of(aggregate)) is None
    ):
        return
    lists, exposure = cells[Key(rule.cluster, "bucket")].codes, extremes[1]
    statuses = cells.statuses(
        Key(aggregate.column, "position", aggregate.offset if rule.decision else 0)
    )
    ranked = len(np.unique(lists[statuses != Status.MISSING]))
    with_first = len(np.unique(lists[exposure > _SECOND_PLACE]))
    if ranked > 1 and 2 * with_first <= ranked:
        raise DataError(
            f"Half or more of the lists in {quote(rule.cluster)} have no rank 1 in "
            f"{quote(aggregate.column)}. Rank the candidates within each list, and not over the "
            "whole table. The table must hold every candidate, so filter it with where if need be."
        )


def _everyone(rule: Rule, cells: Cells, attributes: Sequence[Groups]) -> Groups:
    """Set apart only those who lack a group and may not count, by the first column they lack."""
    ids: list[GroupId] = [Subgroup({})]
    of_cell = np.zeros(len(cells.rows), np.intp)
    if rule.missing_group != "group":
        lacking = {
            column: attribute.of_cell == attribute.ids.index((None,))
            for column, attribute in zip(rule.by, attributes, strict=True)
            if (None,) in attribute.ids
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
        areas = read_groups("area", rule.area, [rule], cells, table.notes, table.scope)
        is_blank = np.array([None in area for area in areas.ids], np.bool_)[areas.of_cell]
        _mark_missing(rule, table, "area", rule.area[0], is_blank & (table.groups.of_cell == 0))
        table.areas = areas.of_cell


def _check_amounts(rule: Rule, cells: Cells) -> None:
    keys = [Key(rule.count, "count")] if rule.count else []
    keys += [Key(rule.weight, "weight")] if rule.weight else []
    for key in keys:
        if faults := cells.faults(key):
            problems = [
                f"{_FAULTS[fault]} in {counted(rows, 'row')}" for fault, rows in faults.items()
            ]
            wanted = "a whole number" if key.derivation == "count" else "a finite number"
            raise DataError(
                f"The {key.derivation} column {quote(key.column)} is {series(problems)}. "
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
    if rule.limit.is_ratio and metric.span[0] < 0:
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
    rows = table.cells.rows[missing & is_needed(rule, table)].sum()
    # Labels that come late are the window's to judge, since only it knows whether they are due.
    is_awaited = role == "label" and rule.label_delay_days is not None
    if rows and rule.missing_values == "error" and not is_awaited:
        may_be_late = role == "label" and rule.has_days
        raise DataError(
            f"The {role} column {quote(column)} is null, NaN or blank in "
            f"{counted(rows, 'row')}, counting words such as NA and "
            "NULL. Fill them in, or set missing_values to 'exclude' to count them by group and "
            "leave them out." + " If labels come late, set label_delay_days." * may_be_late
        )
    table.is_complete &= ~missing


def _refuse_missing_groups(rule: Rule, table: Table) -> None:
    ids = table.groups.ids
    lacking = np.array([None in group for group in ids], dtype=np.bool_)
    if lacking.any():
        blank = {
            column
            for group in ids
            for column, value in as_mapping(rule.by, group).items()
            if value is None
        }
        columns = [column for column in (*rule.by, *rule.probabilities.values()) if column in blank]
        people = table.cells.people[lacking[table.groups.of_cell]].sum()
        raise DataError(
            f"{counted(people, 'person has', 'people have')} a null, NaN or blank "
            f"{quote_all(columns, last='or')}. Fill the groups in, or set missing_group to "
            + ("'exclude'." if rule.probabilities else "'group' or 'exclude'.")
        )


def _read_heavy_rows(table: Table) -> HeavyRows | None:
    """Find the heaviest row of each group in each stratum and segment, if the tally has those."""
    if (heaviest_of_cell := table.cells.heaviest) is None:
        return None
    cells = np.flatnonzero(table.is_complete & (table.cells.weight > 0))
    segment, group, stratum = (
        partition.of_cell[cells] for partition in (table.segments, table.groups, table.strata)
    )
    examples, place = classify(segment, group, stratum)
    heaviest = np.zeros(len(examples))
    np.maximum.at(heaviest, place, heaviest_of_cell[cells])
    weight, squared_weight, people = (
        sum_by(place, amount[cells], len(examples))
        for amount in (table.cells.weight, table.cells.squared_weight, table.cells.people)
    )
    sizes = np.column_stack([heaviest / weight * people, squared_weight / weight / heaviest])
    return HeavyRows(segment[examples], group[examples], sizes)


def _read_buckets(rule: Rule, cells: Cells) -> Indices | None:
    """Return each cell's bucket, or refuse rows that are in no cluster."""
    if rule.cluster is None:
        return None
    values, codes = cells[Key(rule.cluster, "bucket")]
    rows = dict(zip(values, np.bincount(codes, cells.rows, len(values)), strict=True))
    if None in rows:
        raise DataError(
            f"The cluster column {quote(rule.cluster)} is null, NaN or blank in "
            f"{counted(rows[None], 'row')}, counting words such as NULL. Give every row an "
            "identifier: one of its own, if it belongs with no other."
        )
    if UNFIT in rows:
        problem = f"holds fractions, times or the like in {counted(rows[UNFIT], 'row')}"
        refuse_identifiers(rule.cluster, problem)
    return np.array([int(str(value), 16) for value in values], dtype=np.intp)[codes]


def check_clustered_size(rule: Rule, figures: int) -> None:
    """Refuse more figures than the limit, since each takes sums for every bucket."""
    if rule.cluster and figures > CLUSTERED.value:
        raise DataError(
            f"The check {quote(rule.name)} has {figures:,} figures to estimate, and with cluster "
            f"the limit is {CLUSTERED.value:,}, as each takes {BUCKETS} sums. Use fewer groups, "
            f"strata or segments, or set reference. {CLUSTERED.advice}"
        )


def reading_notes(rule: Rule, table: Table) -> Iterator[Note]:
    """Say how a check read its table."""
    yield from table.notes
    if rule.decision and _seems_to_turn_a_cutoff(rule):
        yield Note(About.LABEL_ONLY_POSITIVE, decision=printable(str(rule.decision)))
    for aggregate in rule.metric.statistics(rule.columns).spare_aggregates:
        if aggregate.column == rule.columns.score and not table.cells.has(aggregate):
            yield Note(About.UNTALLIED_SCORES, column=aggregate.column)
    is_share = rule.metric.is_count or rule.metric.parts
    if rule.weight and rule.confidence and is_share and table.cells.heaviest is None:
        yield Note(About.UNTALLIED_WEIGHTS, column=rule.weight)
    if (table.cells.weight * table.is_complete).any():
        everyone = People.everyone_in(table, rule.columns, np.flatnonzero(table.is_complete))
        if note := rule.metric.note(everyone):
            yield note


def _seems_to_turn_a_cutoff(rule: Rule) -> bool:
    """Whether `positive` is 0 for a label that the check names and does not read."""
    options = rule.check._options
    if rule.label or "positive" not in options or "prediction" in options:
        return False
    return {*map(meaning, plain_texts(options["positive"]))} == {"0"}


def label_coverage(rule: Rule, table: Table) -> list[dict[str, Any]]:
    """Return a row for each group, the lowest coverage first, if some labels are missing."""
    if not rule.metric.needs_label or table.is_complete.all():
        return []
    if rule.label:
        missing = table.outcomes["label"] == UNKNOWN
    else:
        missing = table.cells.statuses(Key(rule.numbers["label"], "number")) == Status.MISSING
    ids, people = table.groups.ids, table.cells.people * is_needed(rule, table)
    if not people[missing].any():
        return []
    everyone, labelled = (
        sum_by(table.groups.of_cell, counts, len(ids)) for counts in (people, people * ~missing)
    )
    share = divide(labelled, everyone)
    return [
        {
            "group": as_mapping(rule.by, ids[position]),
            "people": int(everyone[position]),
            "labelled": int(labelled[position]),
            "coverage": float(share[position]),
        }
        for position in np.argsort(share, kind="stable").tolist()
        if everyone[position]
    ]
