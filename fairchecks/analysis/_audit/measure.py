"""Measures one way of grouping people, by the same steps as the gate but with no verdict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from fairchecks._judge import figures
from fairchecks._judge.conditions import broken_table, constant_outcome, unmet_condition
from fairchecks._judge.conflicts import conflicts_of_model
from fairchecks._judge.evidence import strongest
from fairchecks._judge.gaps import gaps_of
from fairchecks._judge.measure import measure_populations
from fairchecks._judge.population import Population
from fairchecks._judge.readings import reading_notes
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import read_table
from fairchecks._metrics.sample import GroupId
from fairchecks._notes import Reason
from fairchecks._records import Conflict, Exclusion, GroupRate, Observed
from fairchecks._report.messages.conflicts import describe_conflict
from fairchecks._report.messages.notes import sentence
from fairchecks._report.messages.words import group_name
from fairchecks._spec.rule import Rule
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key
from fairchecks._tally.tally import Tally
from fairchecks._util.text import counted, quote, series
from fairchecks.errors import DataError

Tables = Mapping[str, Sequence[Mapping[str, Any]]]

SMALL = 100
CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")


class Gap(NamedTuple):
    """One criterion's gap.

    Attributes:
        name: The criterion or, for `parity`, the metric.
        difference: The widest difference or, for calibration, the largest error.
        ratio: The lowest ratio, of a metric that counts people.
        ends: The higher and the lower group of the widest difference, or the worst group alone.
        surest: The same two of the difference with the strongest evidence.
        surest_difference: That difference, with its own bounds.
    """

    name: str
    difference: Observed
    ratio: Observed
    ends: tuple[GroupRate, ...]
    surest: tuple[GroupRate, ...] = ()
    surest_difference: Observed = Observed()


@dataclass
class Section:
    """All that was measured for one `by`.

    Attributes:
        by: The group columns.
        people: The size of each group, the largest first.
        rates: For each metric, each group's figure.
        gaps: Each criterion's gap.
        conflicts: The criteria that no model could meet at once.
        excluded: Those who were left out of any figure.
        notes: What a reader should know.
        reliability: The rows of the calibration chart.
        explore: Works out the sweep and the frontier, which take a second or so.
        has_hidden: Whether some groups were taken out for their small counts.
    """

    by: tuple[str, ...]
    people: dict[GroupId, int] = field(default_factory=dict)
    rates: dict[str, dict[GroupId, GroupRate]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    conflicts: tuple[Conflict, ...] = ()
    excluded: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reliability: tuple[Mapping[str, Any], ...] = ()
    explore: Callable[[], Tables] = field(default=dict, compare=False)
    has_hidden: bool = False

    @cached_property
    def tables(self) -> Tables:
        """The figures behind the charts, by title."""
        found = {"reliability": self.reliability, **self.explore()}
        return {title: rows for title, rows in found.items() if rows}

    def confusion(self, group: GroupId) -> dict[str, float] | None:
        """Return a group's confusion matrix, if there are both labels and decisions."""
        if "true_positive_rate" not in self.rates:
            return None
        names = "true_positive", "false_positive", "false_negative", "true_negative"
        rows = (self.rates[f"{name}_rate"][group] for name in names)
        return {cell: row.numerator or 0 for cell, row in zip(CELLS, rows, strict=True)}


def gap_name(rule: Rule) -> str:
    """Name a rule's gap within its section."""
    return rule.check._metric or rule.check.criterion


def read_section(rules: Sequence[Rule], tally: Tally) -> Section:
    """Measure rules that share their `by`. Their limits count for nothing."""
    section = Section(rules[0].by)
    for rule in rules:
        cells = tally._cells(rule.need)
        if rule.metric.reads_probability:
            score = rule.numbers["score"]
            if {Status.NEGATIVE, Status.OVER_ONE} & set(cells.statuses(Key(score, "number"))):
                why = "is not from 0 to 1, so its calibration was not measured"
                section.notes.append(f"The score {quote(score)} {why}.")
                continue
        (population,) = read_populations(rule, read_table(rule, cells))
        _add(section, rule, population)
    section.people = dict(sorted(section.people.items(), key=lambda item: -item[1]))
    section.notes = list(dict.fromkeys([*section.notes, *_cautions(section)]))
    if model := next((rule for rule in rules if rule.label and rule.decision), None):
        decided, known = (section.rates[name].values() for name in ("selection_rate", "accuracy"))
        labelled = [row.people for row in decided] == [row.people for row in known]
        section.conflicts = tuple(
            map(describe_conflict, conflicts_of_model(model, tally, labelled=labelled))
        )
    return section


def _add(section: Section, rule: Rule, population: Population) -> None:
    blocker = broken_table(rule, population)
    if blocker and (
        blocker.reason in (Reason.EMPTY_TABLE, Reason.ABSENT_GROUP) or not population.ids
    ):
        raise DataError(sentence(blocker.note))
    blocker = blocker or unmet_condition(rule, population) or constant_outcome(rule, population)
    (measured,) = measure_populations(rule, [population]).segments
    section.notes += map(sentence, reading_notes(rule, population.table))
    section.notes += [sentence(blocker.note)] if blocker else []
    section.excluded += [left for left in population.excluded if left not in section.excluded]
    if rows := measured.tables.get("reliability"):
        section.reliability = tuple(map(figures.strict, rows))
    differences = gaps_of(rule, measured.contrasts)
    widest: tuple[float, tuple[GroupRate, ...]] = -1, ()
    for gaps in differences:
        rows_of = list(figures.group_rates(rule, population, gaps))
        section.rates[gaps.contrast.metric.name] = dict(zip(population.ids, rows_of, strict=True))
        for group, row in zip(population.ids, rows_of, strict=True):
            section.people[group] = max(section.people.get(group, 0), row.people or 0)
        gap, high, low, _ = gaps.observed
        if len(gap) and gap.max() > widest[0]:
            ends = gaps.contrast.group_of[[high[gap.argmax()], low[gap.argmax()]]]
            widest = gap.max(), tuple(rows_of[at] for at in ends if at >= 0)
    ratio = Observed()
    if rule.metric.is_count:
        as_ratio = replace(rule, limit_option="min_ratio", limit=1)
        contrasts = measured.contrasts
        if rule.metric.mirror and rule.favorable == "negative":  # the worse counts, as in the gate
            mirrored = replace(rule, metrics=(rule.metric.mirror,))
            contrasts = (
                contrasts + measure_populations(mirrored, [population]).segments[0].contrasts
            )
        ratio = figures.observed(as_ratio, gaps_of(as_ratio, contrasts))
    found = Gap(gap_name(rule), figures.observed(rule, differences), ratio, widest[1])
    for pair in strongest(differences)[:1]:
        rates, contrast = section.rates[pair.gaps.contrast.metric.name], pair.gaps.contrast
        sides = contrast.group_of[[pair.high, pair.low]]
        surest = tuple(rates[population.ids[at]] for at in sides if at >= 0)
        found = found._replace(surest=surest, surest_difference=pair.observed)
    section.gaps.append(found)


def _cautions(section: Section) -> list[str]:
    """Name the groups whose figures are weak or lacking."""

    def names(groups: list[GroupId]) -> str:
        return series([group_name(group) for group in groups], most=5)

    found = []
    if small := [group for group, size in section.people.items() if size < SMALL]:
        found.append(
            f"{counted(len(small), 'group has', 'groups have')} under {SMALL} people: "
            f"{names(small)}. Small groups often make the widest gap by chance, so read the "
            "bounds, or leave them out with min_group_size."
        )
    blank = [g for g in section.people if any(r[g].value is None for r in section.rates.values())]
    if blank:
        found.append(
            f"Some figures are 0/0 for {names(blank)}. A gap covers only the groups whose figure "
            "is defined, and its bounds allow for any value of the others."
        )
    return found
