"""Strata, segments and classes."""

import contextlib
import re

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import StratifiedTable

import fairchecks as fc
from tests.helpers import FAIR, ROOT, UNFAIR, judge, people, rates, repeated, selections

# Bickel, Hammel and O'Connell (1975): men admitted and rejected, then women.
ADMISSIONS = {
    "A": (512, 313, 89, 19),
    "B": (353, 207, 17, 8),
    "C": (120, 205, 202, 391),
    "D": (138, 279, 131, 244),
    "E": (53, 138, 94, 299),
    "F": (22, 351, 24, 317),
}
KINDS = [("Male", 1), ("Male", 0), ("Female", 1), ("Female", 0)]
BERKELEY = repeated(
    "dept g p",
    *[(d, *kind, n) for d, ns in ADMISSIONS.items() for kind, n in zip(KINDS, ns, strict=True)],
)


def test_berkeleys_pooled_ratio_fails():
    result = judge(BERKELEY, min_ratio=0.8)
    assert (result.verdict, round(result.observed.value, 4)) == ("fail", 0.6818)


def test_within_berkeleys_departments_the_gap_is_small_and_turns_round():
    result = judge(BERKELEY, max_difference=0.05, within="dept")
    assert (result.verdict, round(result.observed.value, 4)) == ("pass", 0.0184)
    assert [round(row.difference, 4) for row in result.groups] == [0, -0.0184]
    assert "widest gap in selection rate in one stratum is 0.203" in result.notes[0]
    assert result.tables["worst_stratum"][0]["stratum"] == {"dept": "A"}


@pytest.mark.parametrize("options", [{}, {"reference": "Female"}, {"compare": "rest"}])
def test_the_pooled_ratio_is_mantel_haenszels(options):
    tables = [np.reshape(counts, (2, 2)) for counts in ADMISSIONS.values()]
    result = judge(BERKELEY, min_ratio=0.8, within="dept", **options)
    assert result.observed.value == pytest.approx(StratifiedTable(tables).riskratio_pooled)


def test_department_by_department_berkeley_fails():
    result = judge(BERKELEY, min_ratio=0.8, per="dept")
    assert (result.verdict, round(result.observed.value, 4)) == ("fail", 0.7531)
    assert result.message.startswith("Of 6 segments, 1 did not pass. The worst is dept='A'.")
    failing = [(row.segment, row.group) for row in result.groups if row.verdict == "fail"]
    assert failing == [({"dept": "A"}, {"g": "Male"})]


@pytest.mark.parametrize("metric", ["selection_rate", "f1", "auc", "mean_score"])
@pytest.mark.parametrize("options", [{"within": "one"}, {"per": "one"}])
def test_one_stratum_or_segment_changes_nothing(metric, options):
    table = people().with_columns(one=1)
    plain, found = (judge(table, "parity", metric=metric, **o).observed for o in ({}, options))
    assert (found.value, found.lower, found.upper) == pytest.approx(
        (plain.value, plain.lower, plain.upper)
    )


def strata(**tables):
    return pl.concat([table.with_columns(h=pl.lit(name)) for name, table in tables.items()])


@pytest.mark.parametrize(("apart", "reason"), [(10, None), (11, "no_overlap")])
def test_a_group_must_keep_four_fifths_of_its_people(apart, reason):
    table = strata(shared=FAIR, apart=selections(b=(0, apart)))
    result = judge(table, within="h", on_inconclusive="warn")
    assert (result.reason, result.blocking) == (reason, reason is not None)
    assert result.tables["overlap"][1]["retained_share"] == pytest.approx(40 / (40 + apart))


def test_groups_that_share_no_stratum_never_pass():
    result = judge(strata(x=selections(a=(9, 10)), y=selections(b=(1, 10))), within="h")
    assert (result.reason, result.observed.value) == ("no_overlap", None)


def test_a_pair_that_overlaps_still_fails_beside_one_that_does_not():
    assert judge(strata(x=UNFAIR, y=selections(c=(1, 10))), within="h").verdict == "fail"


def test_opposite_gaps_cancel_within_strata_but_are_reported_and_fail_per_segment():
    table = strata(x=selections(a=(30, 40), b=(10, 40)), y=selections(a=(10, 40), b=(30, 40)))
    pooled = judge(table, within="h")
    assert (pooled.verdict, abs(pooled.tables["worst_stratum"][0]["difference"])) == ("pass", 0.5)
    assert judge(table, per="h").verdict == "fail"


def test_a_segment_with_one_group_blocks_and_a_missing_segment_is_a_segment():
    result = judge(strata(x=FAIR, y=selections(a=(5, 10))), per="h", on_inconclusive="warn")
    assert (result.reason, result.blocking) == ("too_few_groups", True)
    table = strata(x=FAIR, **{" ": UNFAIR})
    assert "The worst is h=(missing)" in judge(table, per="h").message


def test_exclusions_are_judged_and_listed_by_segment():
    table = strata(
        x=selections(a=(5, 10), b=(5, 10), c=(5, 10)), y=selections(a=(5, 10), b=(5, 10), c=(0, 2))
    )
    result = judge(table, per="h", min_group_size=5)
    assert (result.verdict, [(e.segment, e.people) for e in result.excluded]) == (
        "pass",
        [({"h": "y"}, 2)],
    )


def test_segments_and_classes_share_the_error_rate_of_the_failing_bound():
    one = judge(UNFAIR, confidence=0.975).observed.lower
    assert judge(strata(x=UNFAIR, y=UNFAIR), per="h").observed.lower == pytest.approx(one)
    assert judge(UNFAIR, classes="all").observed.lower == pytest.approx(one)


THREE_CLASSES = repeated("g p", ("a", 1, 10), ("a", 0, 30), ("b", 1, 10), ("b", 2, 30))


def test_a_gap_outside_class_1_is_found():
    assert judge(THREE_CLASSES, positive=1, negative=[0, 2]).verdict == "pass"
    result = judge(THREE_CLASSES, classes="all")
    assert (result.verdict, result.observed.value) == ("fail", 0.75)
    assert "of the class '0'" in result.message
    only = judge(THREE_CLASSES, classes=[1])
    assert (only.verdict, only.notes) == (
        "pass",
        ("Not among the classes that were checked: '0' and '2'.",),
    )


def test_each_classs_recall_is_scikit_learns():
    table = people().with_columns(y="h", p="i")
    result = judge(table, "equal_opportunity", classes="all")
    for (group,), part in table.group_by("g"):
        found = [row.value for row in result.groups if row.group == {"g": group}]
        assert found == pytest.approx(sk.recall_score(part["y"], part["p"], average=None))


@pytest.mark.parametrize(
    ("table", "classes", "words"),
    [
        (THREE_CLASSES.with_columns(y="p"), [1, 3], "No row has the class '3'"),
        (people().with_columns(p="s"), "all", "probabilities"),
        (people().with_columns(p="ssn"), "all", "600 different values"),
        (people().with_columns(p="h"), "all", "no class in common"),
    ],
)
def test_classes_that_do_not_fit_the_table_are_an_error(table, classes, words):
    with pytest.raises(fc.DataError, match=words):
        judge(table, "equal_opportunity", classes=classes)


def test_the_bias_audit_gives_the_tables_that_new_york_city_asks_for():
    rows = [("F", "A", 1, 9, 30), ("F", "A", 0, 1, 20), ("M", "B", 1, 9, 10), ("M", "B", 0, 1, 38)]
    rows += [("M", "C", 1, 9, 1), (None, None, 0, 1, 1)]
    report = fc.Suite.from_yaml(ROOT / "expectations/nyc_bias_audit.yaml").evaluate(
        repeated("sex race selected score", *rows)
    )
    assert [result.by for result in report.results] == [("sex",), ("race",), ("race", "sex")] * 2
    for result in (report.results[1], report.results[4]):
        assert rates(result) == {"A": 0.6, "B": 10 / 48}
        assert [(e.reason, e.people) for e in result.excluded] == [
            ("min_group_share", 1),
            ("missing_group", 1),
        ]
        assert [(row["value"], row["people"]) for row in result.tables["left_out"]] == [(1, 1)]
    assert re.search(r"\| B \| 48 \| 10 \| 20.8% \|[^|]+\| 0.347 \|", report.render("markdown"))


@pytest.mark.parametrize(
    ("criterion", "options"),
    [("demographic_parity", {"within": "h"}), ("individual_fairness", {"features": "h"})],
)
def test_a_group_must_keep_four_fifths_of_its_weight_too(criterion, options):
    table = strata(shared=FAIR, apart=selections(b=(0, 4)))
    table = table.with_columns(w=pl.when(h="apart").then(100).otherwise(1))
    assert judge(table, criterion, **options).verdict == "pass"
    assert judge(table, criterion, weight="w", **options).reason == "no_overlap"


@pytest.mark.parametrize(
    ("metric", "strata", "allowed"),
    [
        ("true_positive_rate", "p", False),
        ("true_positive_rate", "y", True),
        ("precision", "y", False),
        ("precision", "p", True),
        ("prevalence", "y", False),
        ("prevalence", "p", True),
        ("accuracy", "p", True),
        ("accuracy", ["p", "y"], False),
        ("auc", "s", False),
        ("brier_score", "s", True),
    ],
)
def test_strata_of_an_outcome_are_refused_where_they_leave_nothing_to_differ(
    metric, strata, allowed
):
    with contextlib.nullcontext() if allowed else pytest.raises(fc.SpecError, match="with itself"):
        assert judge(people(40), "parity", metric=metric, within=strata).groups


def test_a_pass_says_so_where_some_other_segment_is_too_small_to_be_sure():
    table = strata(
        x=selections(a=(5000, 10_000), b=(4900, 10_000)), y=selections(a=(1, 2), b=(1, 2))
    )
    assert "passed, but in 1 the data are too few to be sure" in judge(table, per="h").message


def test_strata_of_one_person_bound_nothing():
    table = pl.DataFrame({"g": ["a", "b"], "s": [0.0, 1.0], "h": 1, "w": [1.0, 2.5]})
    result = judge(table, "parity", metric="mean_score", within="h", compare="rest", weight="w")
    assert result.observed.upper is None


@pytest.mark.parametrize("limit", [{"max_difference": 0.05}, {"min_ratio": 0.8}])
@pytest.mark.parametrize(("size", "reason"), [(1000, "opposite_gaps"), (10, None)])
def test_opposite_gaps_cannot_cancel_into_a_pass(limit, size, reason):
    high, low = (size * 9 // 10, size), (size // 10, size)
    table = pl.concat(
        [
            selections(a=high, b=low).with_columns(k=pl.lit("north")),
            selections(a=low, b=high).with_columns(k=pl.lit("south")),
        ]
    )
    check = fc.demographic_parity(by="g", prediction="p", within="k", **limit)
    report = fc.evaluate(table, check, on_inconclusive="warn")
    assert (report.passed, report.results[0].reason) == (not reason, reason)
