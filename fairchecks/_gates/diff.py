"""Compares two suites by what their checks mean, and says whether the new one is as strict.

Each old check needs a new one that is at least as strict in every option. The options say which
way that is, by the orders in `_spec/strictness.py`.
"""

from __future__ import annotations

import datetime as dt
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from fairchecks._metrics.base import HistogramMetric
from fairchecks._report.blocks import Block, Paragraph, Section, Tone, to_markdown
from fairchecks._report.formats import to_json
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.kinds import side_and_number
from fairchecks._spec.options import LIMITS, OPTIONS, thaw
from fairchecks._spec.resolve import BASELINES
from fairchecks._spec.rule import Rule
from fairchecks._spec.strictness import Effect
from fairchecks._util.text import (
    plain_text,
    plain_texts,
    printable,
    quote,
    series,
    shorten,
)

_WORST_FIRST: tuple[Effect, ...] = ("looser", "different", "stricter")
_TONES: dict[Effect, Tone] = {"looser": "fail", "different": "inconclusive", "stricter": "pass"}
_LONGEST_VALUE = 400


@dataclass(frozen=True)
class SuiteChange:
    """One difference between two suites.

    Attributes:
        effect: `stricter`, `looser` or `different`.
        table: The contract's table, where two contracts are compared.
        check: The check's name in the new suite, or in the old one if it is gone.
        option: The option that changed, or None for a check that was added or removed.
        old: Its old value, or None where it is not set. For a whole check, all its options.
        new: The same in the new suite.
    """

    effect: Effect
    table: str | None
    check: str
    option: str | None
    old: Any
    new: Any


class _OrderedCheck(NamedTuple):
    """A check, with its options as the orders take them."""

    rule: Rule
    given: dict[str, Any]
    # The options that it does not read, as a suite's label in a check of decisions alone.
    idle: set[str]

    @classmethod
    def of(cls, rule: Rule, day: dt.date) -> _OrderedCheck:
        given = dict(rule.check._options)
        # Two criteria may name one metric. A user's own metric goes by its weights.
        own = rule.check.to_dict().get("metric")
        names = [metric.name for metric in rule.metrics if not metric.is_mirror]
        weights = isinstance(own, Mapping) and {key: own[key] for key in own if key != "name"}
        given |= {"metric": weights or names, "limit": rule.limit.option}
        waivers = given.get("waivers", ())
        given["waivers"] = tuple(w for w in waivers if w["expires"] >= day.isoformat())
        return cls(rule, given, _idle_options(rule))

    def value(self, option: str) -> Any:
        return self.given.get(option, OPTIONS[option].default)


def _idle_options(rule: Rule) -> set[str]:
    outcomes = [*rule.outcomes.values(), rule.present_model and rule.present_model.decision]
    roles = {outcome.role for outcome in outcomes if outcome} | rule.numbers.keys()
    idle = {"prediction", "score"} - roles
    if "label" not in roles:
        idle |= {"label", "label_cutoff", "positive_label", "negative_label"}
    if roles.isdisjoint(["label", "prediction", "baseline_prediction"]):
        idle |= {"positive", "negative"}
    return idle if rule.decision else idle | {"cutoff"}


def _meaning(check: _OrderedCheck, option: str) -> object:
    """Return a value in a form that does not depend on how it was written."""
    value, columns = check.value(option), check.rule.group_columns
    if value is None:
        return None
    if option in ("cutoff", "label_cutoff"):
        return side_and_number(value)
    if option == "reference":
        return dict(zip(columns, plain_texts(value), strict=True))
    if option == "expected_groups":
        return {frozenset(zip(columns, plain_texts(group), strict=True)) for group in value}
    if option == "shares":
        return dict(_shares_by_group(value, columns))
    if option == "classes":  # where all is every class, and [all] is one
        return set(check.rule.classes)
    if option == "waivers":  # whose groups do too. Their order finds whether they are the same.
        return object()
    return _unordered(value)


def _shares_by_group(
    shares: Any, columns: Sequence[str], group: frozenset[object] = frozenset()
) -> Iterator[tuple[object, object]]:
    """Flatten shares, which nest in the order of their columns."""
    if not isinstance(shares, Mapping):
        yield group, shares
        return
    for value, inner in shares.items():
        yield from _shares_by_group(inner, columns[1:], group | {(columns[0], plain_text(value))})


def _unordered(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _unordered(item) for key, item in value.items()}
    return {*map(plain_text, value if isinstance(value, tuple) else [value])}


def _effect(option: str, old: _OrderedCheck, new: _OrderedCheck) -> Effect | None:
    is_unused = option in BASELINES and None in (old.rule.max_worsening, new.rule.max_worsening)
    if is_unused or option in old.idle & new.idle:
        return None
    if _meaning(old, option) == _meaning(new, option):
        return None
    effect = OPTIONS[option].stricter(old.value(option), new.value(option), old.given, new.given)
    if option in LIMITS and effect == "stricter":
        # The kind of limit also says in what a worsening is measured.
        is_same_kind = old.rule.limit.option == new.rule.limit.option
        # A waiver covers a failure, but not a gap that binning may have moved across the limit.
        may_be_waived = isinstance(new.rule.metric, HistogramMetric) and new.given["waivers"]
        return effect if is_same_kind and not may_be_waived else "different"
    return effect


def _adds_a_rate(one: _OrderedCheck, other: _OrderedCheck) -> bool:
    """Whether the other check is of equalized odds, and the first of one of its two rates."""
    both = [*CRITERIA["equalized_odds"]]
    return other.given["metric"] == both and one.given["metric"] in ([rate] for rate in both)


def _effect_of_metric(old: _OrderedCheck, new: _OrderedCheck) -> Effect:
    if _adds_a_rate(new, old):
        return "looser"
    # With more comparisons a failure is harder to prove, which `warn` and the newest days need.
    # And a waiver could cover the new rate's failure, where the old rate was undefined.
    rule = new.rule
    may_lift_a_block = rule.on_inconclusive == "warn" or rule.has_days or rule.horizon
    may_lift_a_block = may_lift_a_block or new.given["waivers"] or rule.max_worsening is not None
    return "stricter" if _adds_a_rate(old, new) and not may_lift_a_block else "different"


def _may_change_baseline(old: Rule, new: Rule) -> bool:
    """A check finds its result in a baseline report by its name, unless that name is derived."""
    reads_report = all(r.max_worsening is not None and not r.present_model for r in (old, new))
    is_named = any("name" in rule.check._options for rule in (old, new))
    return reads_report and is_named and old.name != new.name


def _changes(old: _OrderedCheck, new: _OrderedCheck, table: str | None) -> Iterator[SuiteChange]:
    metrics = old.given["metric"], new.given["metric"]
    if metrics[0] != metrics[1]:
        yield SuiteChange(_effect_of_metric(old, new), table, new.rule.name, "metric", *metrics)
    if _may_change_baseline(old.rule, new.rule):
        yield SuiteChange("different", table, new.rule.name, "name", old.rule.name, new.rule.name)
    for option in OPTIONS:
        if effect := _effect(option, old, new):
            before, after = (thaw(check.value(option)) for check in (old, new))
            yield SuiteChange(effect, table, new.rule.name, option, before, after)


def _is_as_strict(changes: Sequence[SuiteChange]) -> bool:
    return all(change.effect == "stricter" for change in changes)


def compare(
    old: Sequence[Rule], new: Sequence[Rule], day: dt.date, table: str | None = None
) -> list[SuiteChange]:
    """List how the checks of a suite changed. Waivers that expired before `day` do not count."""
    befores, afters = ([_OrderedCheck.of(rule, day) for rule in rules] for rules in (old, new))
    # The best matches come first. One new check may be as strict as several old ones.
    matched: dict[int, list[SuiteChange]] = {}
    taken: set[int] = set()
    for match in sorted(_matches(befores, afters, table), key=lambda match: match.rank):
        is_free = _is_as_strict(match.changes) or match.new not in taken
        if match.old not in matched and is_free:
            matched[match.old] = match.changes
            taken.add(match.new)
    listed = []
    for position, rule in enumerate(old):
        removal = SuiteChange("looser", table, rule.name, None, rule.check.to_dict(), None)
        listed += matched.get(position, [removal])
    return listed + [
        SuiteChange("stricter", table, rule.name, None, None, rule.check.to_dict())
        for position, rule in enumerate(new)
        if position not in taken
    ]


class _Counterpart(NamedTuple):
    """The positions of an old check and of a new one that it may have become."""

    old: int
    new: int
    changes: list[SuiteChange]
    is_renamed: bool

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return not _is_as_strict(self.changes), self.is_renamed, len(self.changes)


def _matches(
    old: Sequence[_OrderedCheck], new: Sequence[_OrderedCheck], table: str | None
) -> Iterator[_Counterpart]:
    by_name = {check.rule.name: position for position, check in enumerate(new)}
    for first, before in enumerate(old):
        if (namesake := by_name.get(before.rule.name)) is not None:
            changes = list(_changes(before, new[namesake], table))
            yield _Counterpart(first, namesake, changes, is_renamed=False)
            if _is_as_strict(changes):
                continue
        for second, after in enumerate(new):
            if second != namesake and _is_alike(before, after):
                yield _Counterpart(
                    first, second, list(_changes(before, after, table)), is_renamed=True
                )


def _is_alike(one: _OrderedCheck, other: _OrderedCheck) -> bool:
    """Whether two checks measure the same thing in the same groups."""
    is_same_metric = one.given["metric"] == other.given["metric"]
    shares_a_rate = _adds_a_rate(one, other) or _adds_a_rate(other, one)
    return (is_same_metric or shares_a_rate) and {*one.rule.by} == {*other.rule.by}


@dataclass(frozen=True)
class Diff:
    """The changes from one suite or contract to another."""

    changes: Sequence[SuiteChange]

    @property
    def is_as_strict(self) -> bool:
        """Whether no table passes the new one that the old one blocks."""
        return _is_as_strict(self.changes)

    def to_json(self) -> str:
        """Write it for programs."""
        changes = [*map(asdict, self.changes)]
        return to_json({"at_least_as_strict": self.is_as_strict, "changes": changes})

    def to_markdown(self) -> str:
        """Write it for a pull request."""
        return to_markdown(self.blocks())

    def blocks(self) -> Iterator[Block]:
        """Lay out each check's changes, and then the conclusion."""
        by_check: dict[tuple[str | None, str], list[SuiteChange]] = {}
        for change in sorted(self.changes, key=lambda change: _WORST_FIRST.index(change.effect)):
            by_check.setdefault((change.table, change.check), []).append(change)
        for (table, check), changes in by_check.items():
            title = check if table is None else f"{check}, on the table {quote(table)}"
            lines = [
                Paragraph(_what_changed(change), _TONES[change.effect], f"{change.effect.title()}:")
                for change in changes
            ]
            yield Section(title, lines, level=3)
        effects = Counter(change.effect for change in self.changes)
        if not effects:
            yield Paragraph("The checks mean the same.", "pass")
            return
        if effects["different"]:
            yield Paragraph("A different check may pass a table that the old one blocks.", "aside")
        counts = ", ".join(f"{effects[name]} {name}" for name in _WORST_FIRST if effects[name])
        verdict = "at least as strict as" if self.is_as_strict else "not as strict as"
        yield Paragraph(
            f"Changes: {counts}. The new checks are {verdict} the old.",
            "pass" if self.is_as_strict else "fail",
        )


def describe(change: SuiteChange) -> str:
    """Say what changed, in a sentence that names the check."""
    return f"{quote(change.check)}: {_what_changed(change)}"


def _what_changed(change: SuiteChange) -> str:
    if change.option is None:
        return f"The check was {'added' if change.new else 'removed'}."
    old, new = (_shown(change.option, value) for value in (change.old, change.new))
    if old is None:
        return f"{change.option} was set to {new}."
    if new is None:
        return f"{change.option} was {old}, and is no longer set."
    return f"{change.option} went from {old} to {new}."


def _shown(option: str, value: Any) -> str | None:
    if value is None or value == []:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if option == "waivers":
        text = series([*map(_waiver_in_words, value)])
    return shorten(printable(text), _LONGEST_VALUE)


def _waiver_in_words(waiver: Mapping[str, Any]) -> str:
    terms = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in waiver.items()
        if key in ("groups", "segments", *LIMITS)
    ]
    return f"one until {waiver['expires']}" + (f" ({', '.join(terms)})" if terms else "")
