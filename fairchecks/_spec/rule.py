"""A rule: a check with its suite's options applied, found complete and consistent."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from fairchecks._limits import Limit
from fairchecks._metrics.base import Metric
from fairchecks._people import Columns, Pool
from fairchecks._spec.check import Check
from fairchecks._spec.kinds import LOWER_ENDS, MOST_EDGES, SIGNS, Side
from fairchecks._tally.days import FIRST_DAY, AsOf, Period, Span
from fairchecks._tally.group_by import (
    Aggregate,
    Condition,
    Cut,
    Derivation,
    GroupBy,
    Key,
    exposure_aggregate,
)
from fairchecks._tally.plan import Need, Plan, make_plan
from fairchecks._util.text import as_number, plain_text, plain_texts, quote
from fairchecks.errors import SpecError


class Recoding(NamedTuple):
    """How a column's values become groups.

    Attributes:
        key: What is counted: the raw values, or bands.
        bands: Each band's name. A band that holds just a number that means missing has None.
        moves: The values or bands that are pooled, each with its group, or None for missing.
        words: Its bands in words, for the check's name.
    """

    key: Key
    bands: tuple[str | None, ...] = ()
    moves: tuple[tuple[str, str | None], ...] = ()
    words: str = ""


def _banded(column: str, cuts: list[Cut], *, has_words: bool = False) -> Key:
    derivation: Derivation = (
        "day_bands" if cuts[0].is_day else "text_bands" if has_words else "bands"
    )
    return Key(column, derivation, values=tuple(map(str, cuts)))


def conditions(where: Mapping[str, Any], *, exact: bool) -> Iterator[Condition]:
    """Return each test of a `where`."""
    for column, entry in sorted(where.items()):
        tests = entry if isinstance(entry, Mapping) else {"in": entry}
        if ends := [name for name in SIGNS if name in tests]:
            cuts = [Cut.at(tests[name], is_strict=name in ("above", "at_most")) for name in ends]
            words = " & ".join(f"{column}{SIGNS[name]}{plain_text(tests[name])}" for name in ends)
            yield Condition(_banded(column, cuts), words, band=int(ends[0] in LOWER_ENDS))
        for name in tests.keys() & {"in", "not"}:
            listed, is_negated = tuple(sorted(set(plain_texts(tests[name])))), name == "not"
            words = f"{column}{'!=' if is_negated else '='}{'|'.join(listed)}"
            yield Condition(Key(column, "listed", values=listed), words, None, is_negated, exact)


def recoding(column: str, entry: Mapping[str, Any]) -> Recoding:
    """Read one column's entry of a `recode`."""
    missing = plain_texts(entry.get("missing", ()))
    pools = entry.get("merge", {}).items()
    moves: list[tuple[str, str | None]] = [
        (v, name) for name, values in pools for v in plain_texts(values)
    ]
    moves += [(value, None) for value in missing]
    if "edges" not in entry:
        return Recoding(Key(column), moves=tuple(moves))
    edges, cuts = plain_texts(entry["edges"]), [*map(Cut.at, entry["edges"])]
    names = [f"<{edges[0]}", *map("{} to <{}".format, edges, edges[1:]), f">={edges[-1]}"]
    meant_as_bands = [value for value, group in moves if group or re.search("[<>]=?-?[0-9]", value)]
    if stray := [value for value in meant_as_bands if value not in names]:
        raise SpecError(
            f"The edges make bands such as {quote(names[0])}, and {quote(stray[0])} is "
            f"no band of {quote(column)}."
        )
    # A number that means missing, such as 999, gets a band of its own.
    points = {cut for value in missing if (cut := _point(value, is_day=cuts[0].is_day))}
    if len(points) > MOST_EDGES // 2:
        raise SpecError(f"With edges, missing may list {MOST_EDGES // 2} numbers or days at most.")
    every = sorted({*cuts, *points, *(point._replace(is_strict=True) for point in points)})
    bands = [
        None if start in points else names[sum(cut <= start for cut in cuts)] for start in every
    ]
    words = [v for v in missing if v not in names and not _point(v, is_day=cuts[0].is_day)]
    key = _banded(column, every, has_words=bool(words))
    return Recoding(key, (names[0], *bands), tuple(moves), f"{column} cut at {'|'.join(edges)}")


def _point(value: str, *, is_day: bool) -> Cut | None:
    if not is_day:
        return None if as_number(value) is None else Cut.at(value)
    try:
        return cut if (cut := Cut.at(value)).is_day else None
    except (ValueError, ArithmeticError):
        return None


DEFAULT_CONFIDENCE = 0.95
# Whom each group is set against, where it is no other group.
POOLS = {"rest": "the rest", "overall": "everyone"}


@dataclass(frozen=True)
class OutcomeColumn:
    """Where a yes or no comes from: a column's values, a score and a cutoff, or a rank.

    Attributes:
        role: The option that names the column.
        column: The column.
        positive: The values that mean yes, as plain text, where the user listed them.
        positive_option: The option that lists them, or could.
        cutoff: The score that parts yes from no.
        negative: The values that mean no, where the user listed them. Any other is then an error.
        negative_option: The option that lists those, or could.
        top: The last rank that means yes.
        side: The side of the cutoff that means yes.
    """

    role: str
    column: str
    positive: tuple[str, ...] | None = None
    positive_option: str = "positive"
    cutoff: float | None = None
    negative: tuple[str, ...] | None = None
    negative_option: str = "negative"
    top: int | None = None
    side: Side = "at_least"

    @property
    def listed(self) -> tuple[str, ...]:
        """The values that the user listed, as positive or as negative."""
        return (*(self.positive or ()), *(self.negative or ()))

    @property
    def key(self) -> Key:
        """The key from which it is read."""
        if self.top:
            return Key(self.column, "position", self.top)
        if self.cutoff is None:
            return Key(self.column)
        strict = (">",) if self.side in ("above", "at_most") else ()
        return Key(self.column, "cutoff", self.cutoff, values=strict)

    @property
    def selects_low(self) -> bool:
        """Whether it is the scores under its cutoff that mean yes."""
        return self.side in ("below", "at_most")

    def __str__(self) -> str:
        if self.top:
            return f"{self.column}<={self.top}"
        if self.cutoff is not None:
            return f"{self.column}{SIGNS[self.side]}{plain_text(self.cutoff)}"
        return f"{self.column}={'|'.join(self.positive)}" if self.positive else self.column


class WaiverTerms(NamedTuple):
    """A waiver of one rule. It holds through the day that it `expires`, in UTC."""

    owner: str
    reason: str
    expires: dt.date
    ceiling: float | None
    # The groups and the segments that it is for, as plain text. None listed means all.
    groups: tuple[tuple[str, ...], ...] = ()
    segments: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class Rule:
    """What was declared for one check. The fields are its options, with groups as plain text."""

    check: Check
    name: str
    metrics: tuple[Metric, ...]
    by: tuple[str, ...]
    label: OutcomeColumn | None
    decision: OutcomeColumn | None
    limit: Limit
    reference: tuple[str, ...] | None
    expected_groups: tuple[tuple[str, ...], ...]
    count: str | None
    weight: str | None
    cluster: str | None
    compare: Literal["pairs", "rest", "overall"]
    direction: str
    favorable: str | None
    confidence: float | None
    horizon: int | None
    on_inconclusive: str
    severity: str
    min_group_size: int | None
    min_group_share: float | None
    max_excluded_share: float | None
    max_missing_days: int | None
    missing_group: str
    missing_values: str
    exact_groups: bool
    within: tuple[str, ...]
    per: tuple[str, ...]
    features: tuple[str, ...]
    # Empty for a binary outcome, and (None,) for every class that occurs.
    classes: tuple[str | None, ...]
    # The options that only its metric reads, with their defaults.
    settings: Mapping[str, Any]
    counterfactual: OutcomeColumn | None
    # The columns that are read as numbers, by role: the score or rank, a label such as a price,
    # and the relevance.
    numbers: Mapping[str, str]
    where: tuple[Condition, ...]
    # For some of the columns of by, within and per.
    recode: Mapping[str, Recoding]
    owner: str | None = None
    decision_names: Mapping[str, str] | None = None
    time: str | None = None
    window_days: int | None = None
    # Only a check that reads a label has one.
    label_delay_days: int | None = None
    since: dt.date | None = None
    top: int | None = None
    subgroups: int | None = None
    max_worsening: float | None = None
    baseline: str | None = None
    # The same check of the present model, where the baseline is a column.
    present_model: Rule | None = None
    # There, the check of both models' accuracy in the same groups, if a label is named.
    accuracy: Rule | None = None
    waivers: tuple[WaiverTerms, ...] = ()
    # Why it may not run. A stored suite that a corrected default refuses must still open.
    objection: str | None = None

    @property
    def metric(self) -> Metric:
        """The first metric. A criterion's metrics are of one family."""
        return self.metrics[0]

    @property
    def probabilities(self) -> Mapping[str, str]:
        """Each group's column of probabilities, where those take the place of `by`."""
        return self.settings.get("probabilities") or {}

    @property
    def area(self) -> tuple[str, ...]:
        """The column of the places that the probabilities came from, if there is one."""
        return tuple(filter(None, [self.settings.get("area")]))

    @property
    def total_key(self) -> Key:
        """The key that tells whether a row's probabilities add up to too much."""
        columns = tuple(sorted(self.probabilities.values()))
        return Key(columns[0], "total", values=columns)

    @property
    def group_columns(self) -> tuple[str, ...]:
        """What a report calls the groups' values."""
        return self.by or ("group",)

    @property
    def has_overlap(self) -> bool:
        """Whether a person may count towards several of its groups."""
        return bool(self.subgroups or self.probabilities)

    @cached_property
    def by_each_column(self) -> list[Rule]:
        """For a search of subgroups, the plain rule of each of its columns."""
        return [replace(self, by=(column,), subgroups=None) for column in self.by if self.subgroups]

    def number_key(self, role: str) -> Key:
        """Return the key that tells what is wrong with one of its `numbers`."""
        is_rank = role == "score" and "rank" in self.metric.reads
        return Key(self.numbers[role], "position" if is_rank else "number")

    @property
    def first_place(self) -> Aggregate | None:
        """With ranks in lists, the exposure, whose greatest value shows who is first."""
        if self.cluster is None or self.cluster != self.check._options.get("query_id"):
            return None
        if "rank" in self.metric.reads:
            return exposure_aggregate(self.numbers["score"], self.top)
        is_ranked = self.decision is not None and self.decision.top is not None
        return (
            exposure_aggregate(self.decision.column, self.top)
            if self.decision and is_ranked
            else None
        )

    @property
    def pool(self) -> Pool | None:
        """Whom each group is compared with, where that is no other group."""
        return None if self.compare == "pairs" else self.compare

    @property
    def is_among_all_pairs(self) -> bool:
        """Whether every group's figure is set against every other's."""
        return not (self.reference or self.pool or self.limit.is_level or self.metric.counterpart)

    @cached_property
    def needed_decision(self) -> int | None:
        """The one decision whose people it measures, as the positive one is for precision."""
        shares = [metric.share for metric in self.metrics]
        if self.classes or not self.decision or None in shares:
            return None
        decisions = {cell % 2 for share in shares if share for cell in share.whole}
        return decisions.pop() if len(decisions) == 1 else None

    @property
    def named_groups(self) -> list[tuple[str, ...]]:
        """The groups that it names, and that therefore count as known."""
        return [*self.expected_groups, *self.listed_groups, *filter(None, [self.reference])]

    def direction_of(self, metric: Metric) -> str:
        """Return which gaps count. A group that is above in one decision is below in the other."""
        mirrored = {"above": "below", "below": "above"} if metric.is_mirror else {}
        return mirrored.get(self.direction, self.direction)

    @cached_property
    def columns(self) -> Columns:
        """What its metrics are told of it."""
        score, target = (self.numbers.get(role, "") for role in ("score", "label"))
        label = self.label.column if self.label else ""
        where = tuple(condition.words for condition in self.where)
        roles = self.group_columns, score, label, target, self.features
        return Columns(*roles, self.settings, self.limit.is_ratio, where, self.top)

    @cached_property
    def need(self) -> Need:
        """What must be counted for it."""
        statistics = self.metric.statistics(self.columns)
        lists = {"per": self.per, "within": self.within, "by": self.by, "area": self.area}
        roles = {condition.key: "where" for condition in self.where}
        roles |= {Key(column): "features" for column in self.features}
        roles |= {
            self.recoding(c).key: option for option, columns in lists.items() for c in columns
        }
        roles |= {outcome.key: outcome.role for outcome in self.outcomes.values()}
        roles |= {self.number_key(role): role for role in self.numbers}
        roles |= {key: "rank" for key in roles if key.derivation == "position"}
        if self.probabilities:
            keys = (Key(column, "number") for column in self.probabilities.values())
            roles |= dict.fromkeys([*keys, self.total_key], "probabilities")
        roles |= dict.fromkeys(statistics.keys, "score")
        roles |= {Key(self.count, "count"): "count"} if self.count else {}
        roles |= {Key(self.weight, "weight"): "weight"} if self.weight else {}
        option = "cluster" if "cluster" in self.check._options else "query_id"
        roles |= {Key(self.cluster, "bucket"): option} if self.cluster else {}
        first_place = tuple(filter(None, [self.first_place]))
        return Need(
            check=self.name,
            group_by=GroupBy(tuple(sorted(roles)), self.count, self.weight, statistics.aggregates),
            columns={key.column: role for key, role in roles.items()},
            split_by=frozenset((*self.by, *self.within, *self.per, *self.area)),
            spare_aggregates=(*statistics.spare_aggregates, *first_place),
            extremes=(*statistics.extremes, *first_place),
            named=self.named_values,
            is_alone=bool(self.features) or self.has_overlap,
            needs_rows=statistics.needs_rows,
            where=self.where,
            time=self.time,
        )

    @property
    def window_options(self) -> list[str]:
        """The options that it has for choosing days."""
        options = ("window_days", "label_delay_days", "since")
        return [option for option in options if getattr(self, option) is not None]

    @property
    def has_days(self) -> bool:
        """Whether it is judged by days: those of a column, or those of a history."""
        return bool(self.time or self.window_options)

    def last_day(self, as_of: dt.date) -> dt.date:
        """Return the day with which its window ends."""
        return as_of - dt.timedelta(self.label_delay_days or 0)

    def first_day(self, as_of: dt.date) -> dt.date | None:
        """Return the day with which its window begins, or None if it takes all earlier days."""
        starts = [self.since] if self.since else []
        if self.window_days:
            starts.append(self.last_day(as_of) - dt.timedelta(self.window_days - 1))
        return max(*starts, FIRST_DAY) if starts else None

    def awaits_labels(self, as_of: dt.date) -> bool:
        """Whether it began so lately that none of its labels is due."""
        return self.since is not None and self.last_day(as_of) < self.since <= as_of

    def span(self, as_of: AsOf) -> Span:
        """Return the days that must be read. Rows in the future are noticed, and not skipped."""
        if self.awaits_labels(as_of.day):  # its rows must still be coming in
            return Span(self.since, as_of.day)
        is_open = not (as_of.is_given or self.label_delay_days)
        return Span(self.first_day(as_of.day), None if is_open else self.last_day(as_of.day))

    def recoding(self, column: str) -> Recoding:
        """Return how a column's values become groups."""
        return self.recode.get(column) or Recoding(Key(column))

    @cached_property
    def listed_groups(self) -> Sequence[tuple[str, ...]]:
        """The groups that its metric judges even where nobody is in them."""
        return self.metric.listed_groups(self.columns)

    @cached_property
    def named_values(self) -> frozenset[tuple[str, str]]:
        """The groups and outcomes that it names, each with its column."""
        named = {
            pair
            for named_group in self.named_groups
            for pair in zip(self.group_columns, named_group, strict=True)
        }
        for outcome in self.outcomes.values():
            named |= {
                (outcome.column, value) for value in (*outcome.listed, *self.classes) if value
            }
        named |= {
            (source.key.column, value)
            for source in self.where
            if source.band is None
            for value in source.key.values
        }
        named |= {
            (source, value)
            for source, recoded in self.recode.items()
            for value, group in recoded.moves
            if group
        }
        return frozenset(named)

    @property
    def outcomes(self) -> dict[str, OutcomeColumn]:
        """The outcomes that the check reads, by role."""
        roles = {
            "decision": self.decision,
            "counterfactual": self.counterfactual,
            "label": self.label,
        }
        return {role: outcome for role, outcome in roles.items() if outcome}

    @property
    def gap_name(self) -> str:
        """What the gap is called."""
        if self.limit.is_level:
            return self.metrics[0].display_name
        return "ratio" if self.limit.is_ratio else "difference"


def refuse_objections(rules: Iterable[Rule]) -> None:
    """Raise the objection to any of some rules, which are about to run."""
    for rule in rules:
        if rule.objection:
            raise SpecError(rule.objection)


def plan_for(rules: Iterable[Rule], as_of: AsOf | None = None) -> Plan:
    """Return the plan that serves some rules, and the models that they compare with.

    With `as_of`, it serves them only on that day, and so may skip rows.
    """
    refuse_objections(rules := list(rules))
    for rule in rules:
        if rule.time:
            refuse_unaddable(rule, "Set time to null for that check.")
    plan = make_plan(model.need for rule in rules for model in (rule, rule.present_model) if model)
    return replace(plan, period=period_of(rules, as_of)) if as_of else plan


def period_of(rules: Sequence[Rule], as_of: AsOf) -> Period | None:
    """Return the days that some rules need, or None if they need every row."""
    column, *others = {rule.time for rule in rules}
    spans = tuple(dict.fromkeys(rule.span(as_of) for rule in rules))
    return Period(column, spans) if column and not others and all(map(any, spans)) else None


def refuse_unaddable(rule: Rule, fix: str) -> None:
    """Refuse a check that cannot be judged from the counts of parts of a table."""
    if rule.need.needs_median or rule.need.needs_rows:
        need = "the rows themselves" if rule.need.needs_rows else "the median of all rows"
        raise SpecError(f"The check {quote(rule.name)} needs {need}, so it has no tally. {fix}")
