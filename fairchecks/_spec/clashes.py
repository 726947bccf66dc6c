"""One column in two roles of a check, or under two options that read it differently."""

from __future__ import annotations

from fairchecks._spec.rule import Rule
from fairchecks._util.text import quote
from fairchecks._util.values import match_key
from fairchecks.errors import SpecError

COLUMN_LISTS = ("by", "within", "per", "features")


def check_columns(rule: Rule) -> None:
    """Refuse one column in two roles where that settles the verdict, whatever the model does."""
    by, within, per, features = ([(o, c) for c in getattr(rule, o)] for o in COLUMN_LISTS)
    compared = [(o.role, o.column) for o in rule.outcomes.values()] + list(rule.numbers.items())
    if "rank" in rule.metric.reads:
        compared = [("rank" if role == "score" else role, column) for role, column in compared]
    judged = [pair for pair in compared if pair[0] != "label"]
    strata = compared + within + per if _strata_settle(rule) else []
    if held := [role for role, column in by + per + compared if column == rule.cluster]:
        raise SpecError(
            f"cluster and {held[0]} both name the column {quote(rule.cluster)}. Set cluster to a "
            "column that says whose row it is, such as a person's identifier."
        )
    by += [("probabilities", column) for column in rule.probabilities.values()]
    estimated = [*by, *judged, *(("area", c) for c in rule.area)] if rule.probabilities else []
    for roles in (compared, estimated, by + within + per, by + features, judged + features, strata):
        seen: dict[str, str] = {}
        for role, column in roles:
            if seen.setdefault(column, role) != role:
                raise SpecError(
                    f"{seen[column]} and {role} both name the column {quote(column)}, so the check "
                    "would compare it with itself. Name another column in one of them."
                )


def check_filters(rule: Rule) -> None:
    """Refuse a `where` that names a group of `recode`, since it reads the values as they are."""
    for key in (each.key for each in rule.where if each.band is None):
        recoding, listed = rule.recoding(key.column), set(map(match_key, key.values))
        pools = [name for value, name in recoding.moves if match_key(value) not in listed]
        for name in filter(None, [*pools, *recoding.bands]):
            if match_key(name) in listed:
                raise SpecError(
                    f"where names {quote(name)}, a group that recode makes of {quote(key.column)}, "
                    "but reads the values before that. List the values behind it, or give a range."
                )


def _strata_settle(rule: Rule) -> bool:
    """Whether a metric is the same for everyone in a stratum or segment of an outcome.

    Precision within strata of the score is a fair question. Recall within them is not.
    """
    columns = {role: outcome.column for role, outcome in rule.outcomes.items()} | {**rule.numbers}
    held = {role for role, column in columns.items() if column in (*rule.within, *rule.per)}
    return any(metric.is_settled_by(held) for metric in rule.metrics)
