"""The plan: the fewest group-bys that serve a suite."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from fairchecks._spec.rule import Outcome, Rule
from fairchecks._tally.grouping import Grouping, Key, Term
from fairchecks._text import quote
from fairchecks.errors import DataError

# One crossed group-by beats several while its cells are few, but they multiply with each column.
_MOST_CROSSED = 3

Window = tuple[float, float]


@dataclass(frozen=True)
class Plan:
    """What to count.

    Attributes:
        groupings: The group-bys.
        columns: Each column that they read, with the option that names it.
        row_check: The name of a check whose cells are as good as rows, if there is one.
        spare: Groupings that a tally may lack, where counting them would be a `DataError`.
        named: The values that the suite names, each with its column. None is a null word there.
        is_first_pass: Whether it only finds the medians that another plan needs.
    """

    groupings: tuple[Grouping, ...]
    columns: dict[str, str]
    row_check: str | None = None
    spare: frozenset[Grouping] = frozenset()
    named: frozenset[tuple[str, str]] = frozenset()
    is_first_pass: bool = False

    @property
    def numeric(self) -> set[str]:
        """The columns that must hold numbers."""
        keys = [key for grouping in self.groupings for key in grouping.keys]
        return {key.column for key in keys if key.reading != "value"}

    @property
    def labels(self) -> frozenset[str]:
        """The columns in which a yes or a no is a number too."""
        return frozenset(column for column, role in self.columns.items() if role == "label")

    def refuse_rows(self) -> None:
        """Refuse to bring rows out of an engine that is only asked for counts."""
        if self.row_check:
            raise DataError(
                f"The check {quote(self.row_check)} matches people one by one, so it needs rows, "
                "and this engine sends back only counts. Load a sample into Polars, and run that "
                "check in a suite of its own."
            )

    @property
    def windows(self) -> tuple[Grouping, ...]:
        """The histograms that must be counted first, each to find a median."""
        wanted = (_finder(each, key) for each in self.groupings for key in each.keys)
        return tuple(dict.fromkeys(finder for finder in wanted if finder))

    def first_pass(self) -> Plan:
        """Give the plan that counts those histograms."""
        used = {key.column for each in self.windows for key in each.keys}
        return Plan(
            self.windows,
            {c: role for c, role in self.columns.items() if c in used},
            is_first_pass=True,
        )

    def with_windows(self, found: Mapping[Grouping, Window]) -> Plan:
        """Give the plan for the second pass."""

        def fill(each: Grouping, key: Key) -> Key:
            return replace(key, window=found[finder]) if (finder := _finder(each, key)) else key

        filled = (replace(g, keys=tuple(fill(g, key) for key in g.keys)) for g in self.groupings)
        return replace(self, groupings=tuple(filled))


def _finder(grouping: Grouping, key: Key) -> Grouping | None:
    if key.reading != "window":
        return None
    amounts = [each for each in grouping.keys if each.reading in ("count", "weight")]
    keys = sorted([Key(key.column, "rank"), Key(key.column, "number"), *amounts])
    return Grouping(tuple(keys), grouping.count, grouping.weight)


def key_of(outcome: Outcome) -> Key:
    """Give the key from which an outcome is read."""
    if outcome.cutoff is None:
        return Key(outcome.column)
    return Key(outcome.column, "cutoff", outcome.cutoff)


def terms_of(rule: Rule) -> list[Term]:
    """Give the numbers whose means a rule needs: one, or one for each answer of a label."""
    metric = rule.metrics[0]
    if metric.form is None:
        return []
    term = Term(rule.numbers["score"], metric.form, unit=metric.reads_probability)
    if metric.source != "mean" or not metric.needs_label:
        return [term]
    if "label" in rule.numbers:
        return [replace(term, minus=rule.numbers["label"])]
    return [term, replace(term, offset=1.0)]


def score_term(rule: Rule) -> Term | None:
    """Give the score itself, where the rule's own terms cannot show whether it is constant.

    A tally may lack this term, and still serve the rule.
    """
    return Term(rule.numbers["score"]) if "label" in rule.numbers else None


def named_values(rule: Rule) -> frozenset[tuple[str, str]]:
    """Give the groups and outcomes that a rule names, each with its column."""
    groups = [*rule.expected_groups, *filter(None, [rule.reference])]
    named = {pair for group in groups for pair in zip(rule.by, group, strict=True)}
    for outcome in rule.outcomes.values():
        named |= {(outcome.column, value) for value in (*outcome.listed, *rule.classes) if value}
    return frozenset(named)


def _roles(rule: Rule) -> dict[Key, str]:
    named = {"features": rule.features, "per": rule.per, "within": rule.within, "by": rule.by}
    roles = {Key(column): option for option, columns in named.items() for column in columns}
    roles |= {key_of(outcome): outcome.role for outcome in rule.outcomes.values()}
    roles |= {Key(column, "number"): role for role, column in rule.numbers.items()}
    source, score = rule.metrics[0].source, rule.numbers.get("score", "")
    bins = {
        "auc": Key(score, "rank"),
        "scoring": Key(score, "window"),
        "calibration": Key(score, "bins", rule.bins),
    }
    roles |= {bins[source]: "score"} if source in bins else {}
    if rule.count:
        roles[Key(rule.count, "count")] = "count"
    if rule.weight:
        roles[Key(rule.weight, "weight")] = "weight"
    return roles


@lru_cache(maxsize=1024)
def need(rule: Rule) -> Grouping:
    """Give the group-by that one rule needs."""
    return Grouping(tuple(sorted(_roles(rule))), rule.count, rule.weight, tuple(terms_of(rule)))


def make_plan(rules: Iterable[Rule]) -> Plan:
    """Merge the rules' group-bys. The order of the rules does not change the result."""
    columns: dict[str, str] = {}
    families: dict[object, dict[frozenset[str], list[Grouping]]] = {}
    row_check, named = None, frozenset[tuple[str, str]]()
    for rule in (each for own in rules for each in (own, own.before) if each):
        columns |= {
            key.column: role for key, role in _roles(rule).items() if key.column not in columns
        }
        needed, named = need(rule), named | named_values(rule)
        if score := score_term(rule):
            needed = replace(needed, terms=(*needed.terms, score))
        # Keys with many values stay apart from the others, whose cells they would multiply.
        fine = tuple(key for key in needed.keys if key.reading in ("rank", "window"))
        family = needed if rule.features else (rule.count, rule.weight, fine)
        by = frozenset((*rule.by, *rule.within, *rule.per))
        families.setdefault(family, {}).setdefault(by, []).append(needed)
        row_check = rule.name if rule.metrics[0].source == "matches" else row_check
    groupings = {_union(alike) for family in families.values() for alike in _cross(family)}
    return Plan(tuple(sorted(groupings, key=repr)), columns, row_check, named=named)


def _cross(by_columns: dict[frozenset[str], list[Grouping]]) -> list[list[Grouping]]:
    if len(frozenset().union(*by_columns)) <= _MOST_CROSSED:
        return [[each for alike in by_columns.values() for each in alike]]
    widest: dict[frozenset[str], list[Grouping]] = {}
    for by in sorted(by_columns, key=lambda by: (-len(by), sorted(by))):
        home = next((other for other in widest if by <= other), by)
        widest.setdefault(home, []).extend(by_columns[by])
    return list(widest.values())


def _union(alike: list[Grouping]) -> Grouping:
    keys = sorted({key for each in alike for key in each.keys})
    terms = sorted({term for each in alike for term in each.terms})
    return replace(alike[0], keys=tuple(keys), terms=tuple(terms))
