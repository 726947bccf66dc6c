"""The result of one check. Its fields are the keys of the report's JSON."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, NoReturn

from fairchecks._limits import Limit
from fairchecks._metrics.base import Counterpart, Metric
from fairchecks._metrics.registry import metric_of
from fairchecks._people import Exclusion, Group
from fairchecks._spec.kinds import side_and_number
from fairchecks._spec.rule import DEFAULT_CONFIDENCE
from fairchecks._util.lazy import on_first_use
from fairchecks._util.text import plain_text, plain_texts, quote, quote_all
from fairchecks.errors import SpecError

Verdict = Literal["pass", "fail", "inconclusive"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
_LONGEST_ID = 100
_TRUE_WORDS, _OUTCOME = "true, yes or 1", "the outcome is positive"

WaiverState = Literal["applied", "unneeded", "expired", "exceeded", "uncovered", "void"]


class Lone(str):
    """A value in the name of a group, a segment or a stratum that holds only one person.

    Beside its figures, that name would show the person's row. It equals the value, so it changes no
    verdict. Whatever shows it or stores it takes `stand_in` in its place.
    """

    stand_in: str


def public(value: str | None) -> str | None:
    """Return a value of a group's name as it may be shown."""
    return value.stand_in if isinstance(value, Lone) else value


def is_stand_in(value: str | None) -> bool:
    """Whether a name in a result stands for one that is withheld."""
    return value is not None and value.startswith("(withheld")


@dataclass(frozen=True, slots=True)
class Observed:
    """The worst gap: the largest difference, or the smallest ratio. None where undefined.

    Attributes:
        value: The gap in the table.
        lower: A one-sided lower confidence bound on the true gap.
        upper: A one-sided upper confidence bound on the true gap.
    """

    value: float | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, slots=True)
class GroupRate:
    """One metric of one group.

    Attributes:
        group: The group.
        metric: The metric's name.
        value: The metric, or None where its denominator is 0.
        numerator: A number of people, or their total weight. None for a mean, an AUC and the like.
        denominator: The same or, where there is no numerator, the people behind the value.
        difference: The value minus that of the reference, the rest, or else the highest group.
        ratio: The value divided by the same.
        people: The number of people in the group who were counted.
        verdict: `fail` for a group that breaks the limit, `inconclusive` for one that prevents
            a pass, and otherwise `pass`.
        segment: The segment, in a check with `per`.
        positive: The class that counts as positive, in a check with `classes`.
        lower: A one-sided lower confidence bound on the value, or None if there is none.
        upper: The same from above.
    """

    group: Group
    metric: str
    value: float | None
    numerator: int | float | None
    denominator: int | float | None
    difference: float | None
    ratio: float | None
    people: int | None
    verdict: Verdict
    segment: Group | None = None
    positive: str | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def is_hidden(self) -> bool:
        """Whether `Report.hide_counts` took the figures out, which are then all None."""
        return self.people is None

    @property
    def definition(self) -> Metric:
        """The metric that `metric` names.

        :meta private:
        """
        return metric_of(self.metric)


@dataclass(frozen=True, slots=True)
class Conflict:
    """Criteria that pull against each other in this table, because base rates differ.

    Attributes:
        by: The group columns.
        checks: The names of the checks.
        base_rates: The `prevalence` of the groups that the message names.
        message: Which criteria cannot hold at once, and why.
    """

    by: tuple[str, ...]
    checks: tuple[str, ...]
    base_rates: tuple[GroupRate, ...]
    message: str


@dataclass(frozen=True, slots=True)
class Waiver:
    """A check's waiver, and what it did in this run.

    Attributes:
        owner: Who answers for it.
        reason: Why it was granted.
        expires: Its last day, in UTC, as in 2027-03-31.
        ceiling: The widest gap that it covers, if it has a limit.
        state: `applied` if it lets the check through. Otherwise it was `unneeded`, has `expired`,
            was `exceeded` by the gap, leaves a harmed group or a failing segment `uncovered`, or
            is `void` because the table cannot be judged.
        groups: The groups that it is for, each as its values. None listed means all.
        segments: The same for segments.
        days_left: From 14 days before it expires, the days that are left. 0 on its last day.
    """

    owner: str
    reason: str
    expires: str
    ceiling: int | float | None
    state: WaiverState
    groups: tuple[tuple[str, ...], ...] = ()
    segments: tuple[tuple[str, ...], ...] = ()
    days_left: int | None = None

    @property
    def applied(self) -> bool:
        """Whether the waiver is what lets the check through."""
        return self.state == "applied"


@dataclass(frozen=True, slots=True)
class Days:
    """The days that a check judged, in UTC.

    Attributes:
        first: The first day, as in 2027-03-18, or None if there is no limit.
        last: The last day, in the same way.
    """

    first: str | None
    last: str | None


@dataclass(frozen=True, slots=True)
class Result:
    """What one check found.

    Attributes:
        name: The check's name.
        criterion: The check's criterion.
        by: The group columns.
        verdict: `pass`, `fail` or `inconclusive`.
        blocking: Whether this result stops the pipeline.
        reason: Why the verdict is inconclusive, as a fixed code.
        message: The finding in words.
        severity: The check's severity.
        limit: The limit under its option's name or, if there is none, `max_worsening`.
        confidence: The level of the bounds.
        decided_by: `observed` or `bounds`.
        observed: The worst gap and its bounds.
        groups: Each metric of each group that was compared.
        excluded: Everyone who was left out.
        notes: How values were read, where that is not obvious.
        check: The check with all its options, as in a suite's YAML.
        tables: Further figures by title, such as a calibration check's `reliability`.
        waiver: The check's waiver, if it has one.
        owner: Who answers for the check.
        harmed: The groups that a failure harms. It is empty where no group fails, and None where
            it is not known who is worse off.
        days: The check's window of days, if it has one.
        other_waivers: Further waivers that let the check through together with `waiver`.
    """

    name: str
    criterion: str
    by: tuple[str, ...]
    verdict: Verdict
    blocking: bool
    reason: str | None
    message: str
    severity: str
    limit: Mapping[str, int | float]
    confidence: float
    decided_by: Literal["observed", "bounds"]
    observed: Observed
    groups: tuple[GroupRate, ...]
    excluded: tuple[Exclusion, ...]
    notes: tuple[str, ...]
    check: Mapping[str, Any]
    tables: Mapping[str, tuple[Mapping[str, Any], ...]] = field(default_factory=dict)
    waiver: Waiver | None = None
    owner: str | None = None
    harmed: tuple[Group, ...] | None = None
    days: Days | None = None
    other_waivers: tuple[Waiver, ...] = ()

    def __post_init__(self) -> None:
        """In a saved report, rows hold only the name of the user's own metric."""
        if isinstance(definition := self.check.get("metric"), Mapping):
            name = metric_of(definition).name
            rows = (replace(row, metric=name) if row.metric == name else row for row in self.groups)
            object.__setattr__(self, "groups", tuple(rows))

    def __bool__(self) -> NoReturn:
        raise TypeError("A result is neither true nor false. Use result.blocking or .verdict.")

    @property
    def id(self) -> str:
        """The name as letters, digits and underscores, for tools that take no others."""
        return slug(self.name)

    @property
    def question(self) -> Question:
        """What the check asked.

        :meta private:
        """
        metric = self.groups[0].definition if self.groups else None
        return Question.of(self.check, self.limit, metric, names_harm=self.harmed is not None)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as it stands in the report's JSON."""
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)} | {
            "id": self.id
        }


@dataclass(frozen=True)
class Question:
    """What a check asked, as those who show its result need it.

    A saved result holds the options of its check. They are read here, and nowhere else. The fields
    are those options, apart from these:

    Attributes:
        limit: The limit on its gaps, which has no value where only their worsening has one.
        chosen_metric: The metric of a check of parity or performance.
        counterpart: Whom the metric itself compares each group with.
        pool: Whether each group is compared with the `rest`, or with everyone (`overall`).
        decision: When a decision is positive, in words.
        label: When a label is positive, in words.
        cut_column: The score or the rank that a cutoff turns into decisions.
        knows_harm: Whether the groups that it marks are those at the harmed end of a gap.
        chooses_cutoffs: Whether each comparison is made at its own worst cutoff.
    """

    limit: Limit
    chosen_metric: Metric | None
    counterpart: Counterpart | None
    pool: str | None
    decision: str
    label: str
    cut_column: str | None
    reference: tuple[str, ...]
    within: tuple[str, ...]
    where: Mapping[str, Any]
    recode: Mapping[str, Any]
    confidence: float
    name: str | None
    direction: str | None
    favorable: str | None
    max_worsening: float | None
    subgroups: int | None
    count: bool
    weight: str | None
    per: bool
    classes: bool
    probabilities: bool
    decision_names: Mapping[str, str] | None
    knows_harm: bool
    chooses_cutoffs: bool

    @classmethod
    def of(
        cls,
        options: Mapping[str, Any],
        limit: Mapping[str, float],
        metric: Metric | None = None,
        *,
        names_harm: bool = False,
    ) -> Question:
        """Read a check's options, its result's `limit`, and the metric of its rows.

        `names_harm` says that its result lists the groups that are harmed.
        """
        favorable = options.get("favorable")
        has_harmed_end = metric is None or metric.harmed_end(favorable) is not None
        option = next((name for name in limit if name != "max_worsening"), None)
        usual_option = (metric and metric.limit_option) or "max_difference"
        chosen = metric_of(options["metric"]) if "metric" in options else None
        return cls(
            limit=Limit.of(option, limit[option]) if option else Limit.of(usual_option, None),
            chosen_metric=chosen and chosen.variant(options),
            counterpart=metric.counterpart if metric else None,
            pool=options.get("compare"),
            decision=_when_decision_is_positive(options),
            label=_when_label_is_positive(options),
            cut_column=options.get("score" if "cutoff" in options else "rank"),
            reference=_texts(options.get("reference", [])),
            within=_texts(options.get("within", [])),
            where=dict(options.get("where", {})),
            recode=dict(options.get("recode", {})),
            confidence=options.get("confidence", DEFAULT_CONFIDENCE),
            name=options.get("name"),
            direction=options.get("direction"),
            favorable=favorable,
            max_worsening=options.get("max_worsening", limit.get("max_worsening")),
            subgroups=options.get("subgroups"),
            count="count" in options,
            weight=options.get("weight"),
            per="per" in options,
            classes="classes" in options,
            probabilities="probabilities" in options,
            decision_names=options.get("decision_names"),
            chooses_cutoffs=metric is not None and metric.chooses_cutoffs,
            knows_harm=has_harmed_end and bool(favorable or names_harm),
        )

    @property
    def outcome(self) -> str:
        """What a positive label is, briefly and by its column, as in `'sick' is true`."""
        return _OUTCOME if self.classes else self.label.replace(_TRUE_WORDS, "true")

    @property
    def is_among_all_pairs(self) -> bool:
        """Whether every group's figure is set against every other's."""
        return not (self.reference or self.pool or self.counterpart or self.limit.is_level)

    @property
    def has_adjusted_gaps(self) -> bool:
        """Whether a gap is not simply that between two groups' own values, as within strata."""
        return bool(self.within) or self.chooses_cutoffs

    @property
    def is_neutral(self) -> bool:
        """Whether nothing says which end of a gap is harmed, so that no format may mark one."""
        return self.is_among_all_pairs and not self.knows_harm

    def mark(self, row: GroupRate) -> Verdict | None:
        """Return the verdict that formats show for a group, if any."""
        return None if self.is_neutral and (row.value is not None or row.is_hidden) else row.verdict

    def is_harmed(self, row: GroupRate) -> bool:
        """Whether a marked group is known to be worse off. Against a pool, it may be the pool."""
        if not self.knows_harm or self.limit.is_level or not self.limit.is_set:
            return False
        if not (self.pool or self.counterpart):
            return True
        end = row.definition.harmed_end(self.favorable)
        return bool(end and row.difference and (row.difference < 0) == (end == "low"))


def _texts(values: object) -> tuple[str, ...]:
    return plain_texts(tuple(values) if isinstance(values, list) else values)


def _when_decision_is_positive(options: Mapping[str, Any]) -> str:
    if "prediction" in options:
        return f"{quote(options['prediction'])} is {_listed(options.get('positive'))}"
    if "top" in options:
        return f"{quote(options.get('rank'))} is at most {options['top']}"
    return f"{quote(options.get('score'))} is {_range(options.get('cutoff'))}"


def _when_label_is_positive(options: Mapping[str, Any]) -> str:
    values = _listed(options.get("positive_label", options.get("positive")))
    if "label_cutoff" in options:
        values = _range(options["label_cutoff"])
    return f"{quote(options.get('label'))} is {values}"


def _listed(values: object) -> str:
    if values is None:
        return _TRUE_WORDS
    texts = _texts(values)
    return quote_all(texts, last="or", most=len(texts))


def _range(cutoff: Any) -> str:
    side, number = side_and_number(cutoff)
    return f"{side.replace('_', ' ')} {plain_text(number)}"


def slug(name: str) -> str:
    """Return the `id` of a check's name. Users store these, so the form is permanent.

    Where the words alone would lose something, such as a cutoff's sign, a hash of the name follows.
    """
    words = "_".join(re.findall("[a-z0-9]+", name.lower()))
    if words and len(words) <= _LONGEST_ID and re.fullmatch("[A-Za-z0-9_ (),&]+", name):
        return words
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{words[:_LONGEST_ID].rstrip('_') or 'check'}_{digest[:8]}"


def refuse_same_ids(names: Iterable[str]) -> None:
    """Refuse checks whose names differ only in what an `id` leaves out."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(slug(name), name)) != name:
            raise SpecError(
                f"The checks {quote_all([other, name])} have the same id, {slug(name)}. "
                "Set name on one of them."
            )


# A gate that only asks for the verdict does not pay for what explains it.
on_first_use(Result, "message", "observed", "groups", "tables", "harmed")


def _restore(self: Result | Waiver, state: list[Any]) -> None:
    """Unpickle a record. Fields that were added since it was pickled take their defaults."""
    defaults = [field.default for field in fields(self)[len(state) :]]
    for of_record, value in zip(fields(self), [*state, *defaults], strict=True):
        object.__setattr__(self, of_record.name, value)


Result.__setstate__ = Waiver.__setstate__ = _restore  # type: ignore[attr-defined]


def plain(value: Any) -> Any:
    """Return a value as JSON holds it."""
    if isinstance(value, str):
        return str.__str__(value)  # the name of the user's own metric is of a subclass
    if value is None or isinstance(value, int | float):
        return value
    if is_dataclass(value):
        entries = {field.name: plain(getattr(value, field.name)) for field in fields(value)}
        return {
            name: entry
            for name, entry in entries.items()
            if entry is not None or name not in ("segment", "positive")
        }
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value]


def without_nan(row: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the undefined numbers in a table's row into None."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in row.items()
    }
