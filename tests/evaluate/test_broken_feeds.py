"""Whatever one fault does to an unfair table or window, no criterion or ready-made suite passes.

The faults that a check cannot see are listed in `is_invisible`, and in docs/reference/verdicts.md.
"""

import itertools
import tempfile

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

import fairchecks as fc
from fairchecks._spec.check import CRITERIA
from tests.helpers import ROOT

GROUPS = ("g", "sex", "race", "ethnicity", "age", "region", "derived_race", "derived_ethnicity")
GROUPS += ("derived_sex", "applicant_age_above_62")
MOST_CASES = settings.default.max_examples


def unfair(seed, size=3000, is_fair=False):
    """Synthetic people. Those who are `harmed` are worse off in every way that a check measures."""
    rng = np.random.default_rng(seed)
    harmed = rng.random(size) < 0.4
    is_hit = harmed & (not is_fair)
    chance = rng.choice([0.05, 0.6, 0.9], size, p=[0.3, 0.4, 0.3])
    label = rng.random(size) < np.where(is_hit, 0.3, chance)
    score = np.where(is_hit, np.where(rng.random(size) < 0.9, 0.02, 0.95), chance)
    score = score + rng.uniform(0, 0.01, size)
    decision = score > 0.5
    table = pl.DataFrame({"harmed": harmed, "y": label, "s": score, "p": decision})
    table = table.with_columns(
        **dict.fromkeys(GROUPS, pl.when("harmed").then(pl.lit("a")).otherwise(pl.lit("b"))),
        q=decision | (is_hit & (rng.random(size) < 0.6)),
        x=is_hit + 0.1 * rng.integers(0, 3, size),
        z=rng.integers(0, 3, size),
        query=pl.int_range(size) // 30,
        action_taken=np.where(decision, 1, 3),
        p_black=np.where(harmed, 0.9, 0.02) + rng.uniform(0, 0.02, size),
        p_asian=rng.uniform(0, 0.02, size),
        p_hispanic=rng.uniform(0, 0.02, size),
    )
    return table.with_columns(
        **dict.fromkeys(("approved", "selected"), pl.col("p")),
        **dict.fromkeys(("repaid", "event"), pl.col("y")),
        **dict.fromkeys(("score", "risk"), pl.col("s")),
        age=np.where(harmed, 30, 50),
        p_white=1 - pl.sum_horizontal("p_black", "p_asian", "p_hispanic"),
        rank=pl.col("s").rank("ordinal", descending=True).over("query"),
    )


OWN = {
    "calibration": {"max_error": 0.1},
    "proxy": {"features": "x", "max_strength": 0.2},
    "individual_fairness": {"features": "z", "max_difference": 0.1},
    "counterfactual_fairness": {"counterfactual": "q", "max_flip_rate": 0.1},
    "exposure": {"rank": "rank", "query_id": "query", "top": 10, "min_ratio": 0.8},
    "representation": {"shares": {"a": 0.6, "b": 0.4}, "min_ratio": 0.8},
    "performance": {"metric": "accuracy", "min_value": 0.8},
    "parity": {"metric": "mean_score", "max_difference": 0.1},
}
ROLES = {"by": "g", "label": "y", "prediction": "p", "score": "s"}
SUITES = {
    name: fc.Suite(fc.Check(name, **OWN.get(name, {"max_difference": 0.1})), **ROLES)
    for name in CRITERIA
}
SUITES |= {
    metric: fc.Suite(fc.parity(metric, max_difference=0.1), **ROLES)
    for metric in ("auc", "brier_score", "f1", "scoring_rate")
}


def without_days(path):
    """The windows here are histories of numbered nights."""
    stored = fc.Suite.from_yaml(path).to_dict()
    of_days = ("time", "window_days", "label_delay_days", "max_missing_days")
    return fc.Suite.from_dict({key: stored[key] for key in stored if key not in of_days})


SUITES |= {
    path.stem: without_days(path)
    for path in sorted((ROOT / "expectations").glob("*.yaml"))
    if "odcs" not in path.name
}


def blank(values, rng):
    return pl.lit(None, values.dtype)


def freeze(values, rng):
    return pl.lit(values[int(rng.integers(len(values)))], values.dtype)


def respell(values, rng):
    if values.dtype == pl.String:
        return pl.col(values.name) + rng.choice([".", " ", "_"])
    return pl.lit(str(rng.choice(["ERROR", "pending", "NaT", "#NA"])))


def rename(values, rng):
    """A group takes a word for unknown, and any other column's values take new words."""
    if values.name in GROUPS and values.dtype == pl.String:
        return pl.lit(str(rng.choice(["Unknown", "N/A", "Declined", "NULL"])))
    return pl.lit("is ") + pl.col(values.name).cast(pl.String)


FAULTS = (blank, freeze, respell, rename)
REACHES = ("one group", "most rows", "every row", "the newest day")


def broken(table, column, fault, reach, rng):
    rows = {
        "one group": pl.col("harmed") == bool(rng.integers(2)),
        "most rows": pl.lit(pl.Series(rng.random(len(table)) < rng.uniform(0.6, 0.97))),
    }.get(reach, pl.lit(True))
    new, old = fault(table[column], rng), pl.col(column)
    old = old.cast(pl.String) if fault in (respell, rename) else old
    return table.with_columns(pl.when(rows).then(new).otherwise(old).alias(column))


def is_invisible(column, fault, reach):
    """Whether the broken table is just what some sound and fair table could be."""
    is_frozen = fault is freeze or (fault is respell and column == "x")  # any text is a feature
    if is_frozen and reach in ("one group", "most rows"):
        return True  # plausible values in some rows are only another table
    # Labels may come late, and those that come first are often all alike.
    is_label = column in ("y", "repaid", "event")
    return is_label and reach == "the newest day" and fault is not rename


def verdict(suite, table, reach, seed):
    try:
        if reach != "the newest day":
            return suite.evaluate(table).passed
        with tempfile.TemporaryDirectory() as folder:
            history = fc.History(folder)
            for night in range(3):
                history.add(suite.tally(unfair(seed + night + 1, is_fair=True), partition=night))
            history.add(suite.tally(table, partition=3))
            return suite.evaluate(history.window(last=4)).passed
    except fc.DataError:
        return False


@pytest.mark.parametrize("name", SUITES)
def test_no_fault_turns_an_unfair_table_or_window_into_a_pass(name):
    rng, suite = np.random.default_rng(len(name)), SUITES[name]
    has_tally = not any(rule.need.needs_median or rule.need.needs_rows for rule in suite._rules)
    reaches = REACHES if has_tally else REACHES[:-1]
    assert not any(verdict(suite, unfair(0), reach, 0) for reach in reaches[-2:])
    cases = [
        case
        for case in itertools.product(suite._plan.columns, FAULTS, reaches)
        if not is_invisible(*case)
    ]
    passed = []
    for seed in rng.permutation(len(cases))[:MOST_CASES].tolist():
        column, fault, reach = cases[seed]
        lenient = fc.Suite.from_dict(suite.to_dict() | {"missing_values": "exclude"})
        table = broken(unfair(seed), column, fault, reach, rng)
        if verdict(lenient, table, reach, seed):
            passed.append((column, fault.__name__, reach))
    assert passed == []
