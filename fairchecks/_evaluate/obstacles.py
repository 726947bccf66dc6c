"""What makes a verdict inconclusive whatever the gap is."""

from __future__ import annotations

import itertools
from fractions import Fraction

import numpy as np

from fairchecks._evaluate.contrasts import Obstacle
from fairchecks._evaluate.measures.shares import above_median
from fairchecks._evaluate.population import Population
from fairchecks._report.words import group_name, percent
from fairchecks._spec.metrics import FN, FP, TN, TP
from fairchecks._spec.rule import Outcome, Rule, as_written
from fairchecks._stats.arms import Indices
from fairchecks._tally.arrays import Cells
from fairchecks._tally.grouping import Key, Term
from fairchecks._tally.plan import score_term, terms_of
from fairchecks._text import did_you_mean, people, quote, quote_all, series

# More rows of the same kind could lift these, so `on_inconclusive="warn"` may let them through.
WARNABLE = frozenset({"too_few_rows", "undefined_metric", "constant_prediction", "constant_label"})
_LOST = "each row has a missing value, or no weight"


def broken_table(rule: Rule, population: Population) -> Obstacle | None:
    """Find what makes the table unfit to judge. This comes before any failure."""
    if not population.everyone:
        return Obstacle("empty_table", "The table holds nobody. Check the step that makes it.")
    return (
        _nobody_left(rule, population)
        or _too_few_groups(rule, population)
        or _absent_group(rule, population)
        or _too_much_excluded(rule, population)
        or _too_few_counted(rule, population)
    )


def _weighty(population: Population) -> Indices:
    """Give the cells that count for anything."""
    cells = population.members.cells
    return cells[population.table.cells.weight[cells] > 0]


def _nobody_left(rule: Rule, population: Population) -> Obstacle | None:
    if not population.ids or len(_weighty(population)):
        return None
    if len(population.members.cells):
        return Obstacle("empty_table", f"Every weight in {quote(rule.weight)} is 0.")
    return _too_much_excluded(rule, population) or Obstacle(
        "empty_table", "Every row has a missing value, so nobody is left to compare."
    )


def _too_few_groups(rule: Rule, population: Population) -> Obstacle | None:
    named = list(itertools.islice((group for group in population.ids if None not in group), 2))
    if len(named) == 2:
        return None
    found = f"only the group {group_name(named[0])}" if named else "no group"
    if len(population.ids) < len(population.present):
        found += " after the exclusions"
    if len(population.ids) > len(named):
        found += ", apart from people whose group is missing"
    return Obstacle(
        "too_few_groups",
        f"The table has {found} in {quote_all(rule.by)}, and a comparison needs two. "
        "Check that column, and any filter before this step.",
    )


def _too_few_counted(rule: Rule, population: Population) -> Obstacle | None:
    named = np.array([None not in group for group in population.ids])
    if np.count_nonzero(named & population.is_counted) >= 2:
        return None
    lost = itertools.compress(population.ids, named & ~population.is_counted)
    return Obstacle(
        "too_few_groups",
        f"Nobody is left of {series([*map(group_name, lost)])}: {_LOST}. That leaves under two "
        f"groups in {quote_all(rule.by)} to compare.",
    )


def _absent_group(rule: Rule, population: Population) -> Obstacle | None:
    wanted = dict.fromkeys(rule.expected_groups, "expected")
    wanted |= {rule.reference: "reference"} if rule.reference else {}
    faults = []
    for group, role in wanted.items():
        at, subject = population.position(group), f"The {role} group {group_name(group)}"
        if at is not None and population.is_counted[at]:
            continue
        if at is not None:
            faults.append(f"{subject} has nobody left: {_LOST}.")
        elif population.table.groups.find(group) in population.present:
            faults.append(f"{subject} is too small for min_group_size or min_group_share.")
        else:
            others = [" & ".join(map(str, g)) for g in population.ids[:1000] if None not in g]
            faults.append(
                f"{subject} is not in the table.{did_you_mean(' & '.join(group), others)}"
            )
    if not faults:
        return None
    more = [f"{len(faults) - 5:,} more are absent."] if len(faults) > 5 else []
    present = series([*map(group_name, itertools.compress(population.ids, population.is_counted))])
    return Obstacle("absent_group", " ".join([*faults[:5], *more, f"Compared: {present}."]))


def _too_much_excluded(rule: Rule, population: Population) -> Obstacle | None:
    if rule.max_excluded_share is None:
        return None
    left_out = sum(exclusion.people or 0 for exclusion in population.excluded)
    share = Fraction(left_out, population.everyone)
    if share <= as_written(rule.max_excluded_share):
        return None
    return Obstacle(
        "too_much_excluded",
        f"Exclusions leave out {left_out:,} of {people(population.everyone)} "
        f"({percent(float(share))}), more than max_excluded_share ({rule.max_excluded_share:g}).",
    )


def constant_outcome(rule: Rule, population: Population) -> Obstacle | None:
    """Find an outcome that is the same for everyone, and so makes equality meaningless."""
    cells, outcomes = _weighty(population), population.table.outcomes
    constant = {
        role: int(values[cells[0]])
        for role, values in outcomes.items()
        if not np.count_nonzero(values[cells] - values[cells[0]])
    }
    if rule.decision and "decision" in constant:
        return Obstacle(
            "constant_prediction", _same_decision(rule, rule.decision, constant["decision"])
        )
    if "score" in rule.numbers and _is_flat(rule, population, cells):
        return Obstacle(
            "constant_prediction",
            f"The scores in {quote(rule.numbers['score'])} set nobody apart, which says nothing "
            "about fairness. Check the model that fills that column.",
        )
    if rule.label and "label" in constant:
        possible = {TP, FN} if constant["label"] == 1 else {FP, TN}
        if any(metric.is_fixed(possible) for metric in rule.metrics):
            return Obstacle(
                "constant_label",
                f"Every label in {quote(rule.label.column)} is the same, so no gap could show. "
                "Check that the true outcomes have arrived.",
            )
    return None


def _is_flat(rule: Rule, population: Population, cells: Indices) -> bool:
    """Whether everyone has the same score, as far as the metric can tell."""
    metric, table = rule.metrics[0], population.table
    if metric.source == "scoring":
        return not np.ptp(above_median(rule, table)[cells].astype(np.intp))
    if metric.source == "auc":
        least, most = table.cells.extremes(Key(rule.numbers["score"], "rank"))
        return bool(least[cells].min() == most[cells].max())
    terms = [score] if (score := score_term(rule)) else terms_of(rule)
    return all(table.cells.has(term) and _is_constant(term, table.cells, cells) for term in terms)


def _is_constant(term: Term, cells: Cells, at: Indices) -> bool:
    mean, spread = (moment[at] for moment in cells.moments(term, "weight"))
    deviation, size = np.sqrt(spread.sum() / cells.weight[at].sum()), np.abs(mean).max()
    # Numbers from 0 to 1 are summed as they are, so rounding leaves them more of a spread.
    between, within = (1e-9, 1e-4) if term.unit else (1e-13, 1e-13)
    return bool(np.ptp(mean) <= between * size and deviation <= within * size)


def _same_decision(rule: Rule, decision: Outcome, answer: int) -> str:
    column = quote(decision.column)
    advice = (
        f"Check the model that fills {column}."
        if decision.cutoff is None
        else f"Check that the cutoff {decision.cutoff:g} is on the scale of {column}."
    )
    kind = "the same" if rule.classes else "a positive" if answer else "a negative"
    return f"Everyone got {kind} decision, which says nothing about fairness. {advice}"
