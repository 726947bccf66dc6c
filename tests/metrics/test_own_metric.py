"""The user's own ratio of weighted cells of the confusion matrix."""

import pickle

import jsonschema
import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks._spec.document import suite_schema
from tests.helpers import DRIVERS, confusions, judge, people, rates, suite_of

EVERYONE = {"tp": 1, "fp": 1, "fn": 1, "tn": 1}


def own(numerator, denominator=EVERYONE, name="cost"):
    return {"name": name, "numerator": numerator, "denominator": denominator}


COST, BALANCE = own({"fn": 5, "fp": 1}), own({"fn": 1}, {"fp": 1})
BENEFIT = own({"tp": 1, "fp": -0.1})


@pytest.mark.parametrize(
    ("metric", "majority", "minority", "harmed"),
    [
        (COST, (5 * 60 + 95) / 1000, (5 * 160 + 40) / 1000, "minority"),
        (BENEFIT, (540 - 9.5) / 1000, (240 - 4) / 1000, "minority"),
        (BALANCE, 60 / 95, 160 / 40, "minority"),
        (own({"fp": 9, "fn": 1}), (9 * 95 + 60) / 1000, (9 * 40 + 160) / 1000, "majority"),
    ],
)
def test_each_group_has_its_ratio_and_the_harmed_one_is_marked(metric, majority, minority, harmed):
    result = judge(DRIVERS, "parity", metric=metric, favorable="positive")
    assert rates(result) == pytest.approx({"majority": majority, "minority": minority})
    assert [row.group["g"] for row in result.groups if row.verdict == "fail"] == [harmed]
    counts = result.tables["confusion"][0]
    assert [counts[cell] for cell in ("tp", "fn", "fp", "tn")] == [540, 60, 95, 305]


@pytest.mark.parametrize(
    ("name", "numerator", "denominator"),
    [
        ("precision", {"tp": 1}, {"tp": 1, "fp": 1}),
        ("accuracy", {"tp": 2, "tn": 2}, dict.fromkeys(EVERYONE, 2)),
        ("f1", {"tp": 2}, {"tp": 2, "fp": 1, "fn": 1}),
        ("selection_rate", {"tp": 1, "fp": 1}, EVERYONE),
    ],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w"}, {"within": "h"}, {"compare": "rest", "min_ratio": 0.8}],
    ids=str,
)
def test_a_built_in_rate_written_out_has_the_same_bounds(name, numerator, denominator, options):
    def bounds(metric):
        result = judge(people(200), "parity", metric=metric, confidence=0.9, **options)
        rows = (result.observed, *result.groups)
        return [figure for row in rows for figure in (row.lower, row.value, row.upper)]

    assert bounds(own(numerator, denominator)) == pytest.approx(bounds(name))


def test_a_group_with_no_dear_mistake_yet_proves_no_low_cost():
    table = confusions(a=(50, 0, 10, 140), b=(50, 0, 10, 140))
    result = judge(table, "performance", metric=own({"fn": 100, "fp": 1}), max_value=1)
    # With no miss in 200 people, 1.49% could be missed.
    assert result.observed.upper == pytest.approx(0.05 + 100 * (1 - 0.05 ** (1 / 200)), rel=0.01)


def test_a_figure_exactly_at_its_limit_passes():
    table = confusions(a=(3, 1, 30, 900), b=(6, 1, 60, 900))  # in floats, 0.1 * 30 is over 3
    verdicts = [
        judge(table, "performance", metric=BENEFIT, min_value=limit).verdict for limit in (0, 1e-15)
    ]
    assert verdicts == ["pass", "fail"]


def test_a_denominator_of_0_is_undefined():
    table = confusions(a=(40, 10, 10, 40), b=(40, 10, 0, 50))
    result = judge(table, "parity", metric=BALANCE, confidence=0.95)
    assert (result.reason, rates(result)) == ("undefined_metric", {"a": 1, "b": None})


def test_a_label_that_settles_the_figure_cannot_pass():
    table = confusions(a=(0, 0, 10, 40), b=(0, 0, 30, 20))
    result = judge(table, "parity", metric=own({"fp": 2}, {"tp": 1, "fp": 1}))
    assert (result.verdict, result.reason) == ("inconclusive", "constant_label")


def test_strata_that_settle_the_figure_are_refused():
    with pytest.raises(fc.SpecError, match="compare it with itself"):
        suite_of(fc.parity(own({"tp": 3}, {"tp": 1, "fn": 1}), within="p"))


def test_a_metric_of_the_decisions_alone_needs_no_label():
    check = fc.parity(own({"tp": 1, "fp": 1}, {"fn": 1, "tn": 1}, "odds"), min_ratio=0.8)
    (result,) = fc.evaluate(DRIVERS.drop("y"), check, by="g", prediction="p").results
    assert rates(result) == pytest.approx({"majority": 635 / 365, "minority": 280 / 720})


def test_a_suite_keeps_it_in_one_spelling():
    spelt = own({"tn": 0, "fp": np.float32(0.1), "tp": 1.0})
    suite = suite_of(fc.parity(spelt))
    assert suite.to_dict()["checks"][0]["metric"] == own({"tp": 1, "fp": 0.1})
    assert fc.Suite.from_yaml(suite.to_yaml()) == pickle.loads(pickle.dumps(suite)) == suite
    jsonschema.validate(suite.to_dict(), suite_schema())


def test_a_checks_name_holds_its_weights():
    name = judge(DRIVERS, "parity", metric=own({"tp": -1, "fp": -0.25, "fn": 1}, {"tn": 2})).name
    assert name == "cost parity by g (difference of p vs y, (-tp - 0.25 fp + fn) / 2 tn)"


@pytest.mark.parametrize(
    "metric",
    [
        COST,
        BALANCE,
        own({"tp": 1, "fp": -1}, {"fn": 1}, "<b>_x"),
        own({"tp": 50, "fn": 9}, {"tp": 1, "fn": 1}),
    ],
)
def test_its_saved_report_opens_by_itself_and_reads_the_same(metric):
    report = suite_of(fc.parity(metric, favorable="positive")).evaluate(DRIVERS)
    for opened in (fc.Report.from_dict(report.to_dict()), pickle.loads(pickle.dumps(report))):
        for form in ("text", "markdown", "html", "json"):
            assert opened.render(form) == report.render(form)
    assert "<b>_x" not in report.render("html")
    assert pickle.loads(pickle.dumps(report.results[0])).to_dict() == report.results[0].to_dict()
    assert pl.DataFrame(report.results[0].to_dict()["groups"])["metric"][0] == metric["name"]


def test_a_baseline_must_have_the_same_weights():
    def suite(metric):
        return suite_of(fc.parity(metric, name="cost", max_difference=None, max_worsening=0.01))

    earlier = suite_of(fc.parity(COST, name="cost")).evaluate(DRIVERS)
    assert suite(COST).evaluate(DRIVERS, baseline=earlier).passed
    worse = confusions(majority=(540, 60, 95, 305), minority=(230, 170, 40, 560))
    assert not suite(COST).evaluate(worse, baseline=earlier).passed
    with pytest.raises(fc.DataError, match="differ in metric"):
        suite(own({"fn": 50, "fp": 1})).evaluate(DRIVERS, baseline=earlier)


@pytest.mark.parametrize("metric", [COST, "matthews_correlation"])
def test_a_small_cell_hides_its_group(metric):
    table = confusions(a=(90, 1, 30, 90), b=(90, 40, 30, 90), c=(80, 50, 30, 90), d=(99,) * 4)
    (result,) = suite_of(fc.parity(metric)).evaluate(table).hide_counts(10).results
    assert result.groups[0].is_hidden
    assert all(row["fn"] != 1 for row in result.tables.get("confusion", ()))


@pytest.mark.parametrize(
    ("metric", "error"),
    [
        (own({"fn": "5"}), "weight of fn in the metric's numerator must be a number.*quotes"),
        (own({"fn": True}), "must be a number"),
        (own({"fn": None}), "must be a number"),
        (own({"fn": float("nan")}), "in size, not nan"),
        (own({"fn": 10**400}), "in size, not inf"),
        (own({"fx": 1}), "unknown cell, 'fx'. Use 'tp', 'fp', 'fn' or 'tn'"),
        (own({"FN": 1}), "Write fn"),
        (own("5 * fn"), "must be a mapping from cells to weights"),
        (own({"fn": 1}, {}), "denominator is empty"),
        (own({"fn": 1}, {"tp": 0}), "denominator is empty"),
        (own({"fn": 1}, {"tp": -1}), "negative weight"),
        (own({}), "could not fail"),
        (own({"fn": 2, "tp": 4}, {"fn": 1, "tp": 2}), "could not fail"),
        (own({"fn": 1}, name="precision"), "built-in"),
        (own({"fn": 1}, name=" "), "one line of text"),
        ({"name": "cost", "numerator": {"fn": 1}}, "needs a denominator"),
        (COST | {"numerater": {}}, "Did you mean 'numerator'"),
    ],
)
def test_a_faulty_definition_is_refused(metric, error):
    with pytest.raises(fc.SpecError, match=error):
        fc.parity(metric)


def test_a_ratio_of_figures_that_may_be_negative_is_refused():
    with pytest.raises(fc.SpecError, match="has a sign"):
        fc.parity(BENEFIT, min_ratio=0.8)
