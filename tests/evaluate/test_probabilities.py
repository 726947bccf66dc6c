"""Groups that are known only by probability."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import t

import fairchecks as fc
from benchmarks import hidden_groups as simulated

GROUP = simulated.CAUSES["The group"]
TABLE = simulated.applicants(np.random.default_rng(3), 20_000, GROUP)
B, Y = TABLE["b"].to_numpy(), TABLE["p"].to_numpy() * 1.0
WAIVER = {"owner": "risk team", "reason": "Retraining", "expires": "2999-01-01"}


def judge(table=TABLE, **options):
    given = {"probabilities": {"B": "b"}, "prediction": "p", "max_difference": 0.2} | options
    return fc.evaluate(table, fc.demographic_parity(**given)).results[0]


@pytest.mark.parametrize("weight", [None, "w"])
def test_both_estimates_and_their_bounds(weight):
    w = np.random.default_rng(0).uniform(0.5, 2, len(B)) if weight else np.ones(len(B))
    result = judge(TABLE.with_columns(w=w), weight=weight, confidence=0.95)
    own, rest = np.average(Y, weights=w * B), np.average(Y, weights=w * (1 - B))
    parts = w * ((1 - B) * (Y - rest) / (w @ (1 - B)) - B * (Y - own) / (w @ B))
    fit = sm.WLS(Y, sm.add_constant(B), w).fit(cov_type="HC0")
    (row,) = result.tables["estimates"]
    assert row["weighted_difference"] == pytest.approx(own - rest)
    assert row["linear_difference"] == pytest.approx(fit.params[1])
    assert row["strength"] == pytest.approx((own - rest) / fit.params[1])
    assert result.observed.value == pytest.approx(rest - own)
    lower = rest - own - t.isf(0.025, 20_000) * np.sqrt(parts @ parts)
    upper = -fit.params[1] + t.isf(0.05, 20_000) * fit.bse[1]
    assert (result.observed.lower, result.observed.upper) == pytest.approx((lower, upper), abs=1e-4)
    assert "The table cannot test that" in result.notes[-1]


def test_the_estimate_by_area_is_a_regression_in_each():
    own = rest = 0
    for _, area in TABLE.group_by("area"):
        slope, a = np.polyfit(area["b"], area["p"].cast(pl.Float64), 1)
        own, rest = own + area["b"].sum() * (a + slope), rest + (1 - area["b"]).sum() * a
    assert judge(area="area").observed.value == pytest.approx(rest / (1 - B).sum() - own / B.sum())


@pytest.mark.parametrize("confidence", [None, 0.95])
def test_a_failure_goes_by_one_estimate_and_a_pass_by_the_other(confidence):
    found = [judge(max_difference=limit, confidence=confidence) for limit in (0.02, 0.07, 0.15)]
    assert [(r.verdict, r.reason, r.groups[0].verdict) for r in found] == [
        ("fail", None, "fail"),
        ("inconclusive", "weak_proxy", "inconclusive"),
        ("pass", None, "pass"),
    ]
    assert [r.tables["comparisons"][0]["verdict"] for r in found] == [r.verdict for r in found]


def test_only_a_waiver_lets_a_weak_proxy_through():
    assert judge(max_difference=0.07, on_inconclusive="warn").blocking
    assert not judge(max_difference=0.07, waivers=[WAIVER]).blocking
    assert judge(max_difference=0.07, waivers=[WAIVER | {"max_difference": 0.08}]).blocking
    assert judge(TABLE.with_columns(b=0.3), waivers=[WAIVER]).blocking


def test_a_worse_table_is_never_let_through_by_warn():
    limits = np.linspace(0.03, 0.09, 13).tolist()
    assert all(
        judge(max_difference=x, confidence=0.95, on_inconclusive="warn").blocking for x in limits
    )


def test_a_column_of_zeros_is_no_small_group():
    groups = {"B": "b", "C": "c"}
    assert judge(TABLE.with_columns(c=0.0), probabilities=groups, min_group_size=30).blocking


def test_a_small_expected_count_is_hidden():
    at = pl.int_range(pl.len())
    table = TABLE.with_columns(b=at < 40, p=pl.when(at < 40).then(at == 3).otherwise("p"))
    check = fc.demographic_parity(probabilities={"B": "b"}, prediction="p", min_ratio=0.8)
    report = fc.evaluate(table, check)
    assert "are all 0 or 1" in report.results[0].message
    assert report.hide_counts(10).results[0].groups[0].is_hidden


def test_certain_probabilities_give_the_plain_gap():
    table = TABLE.with_columns(b=pl.col("is_in"))
    plain = judge(table, probabilities=None, by="is_in", max_difference=None, min_ratio=0.8)
    for area in (None, "area"):
        result = judge(table, max_difference=None, min_ratio=0.8, area=area)
        assert result.observed.value == pytest.approx(plain.observed.value)
        assert result.observed.lower == pytest.approx(plain.observed.lower, abs=0.002)


def test_copies_of_a_person_add_no_evidence_with_cluster():
    once = TABLE.head(3000).with_row_index("id")
    alone, copied = judge(once).observed, judge(pl.concat([once] * 9), cluster="id").observed
    assert (copied.lower, copied.upper) == pytest.approx((alone.lower, alone.upper), abs=0.006)


@pytest.mark.parametrize("b", [0.0, 0.3, 1.0])
def test_probabilities_that_do_not_vary_block(b):
    result = judge(TABLE.with_columns(b=b))
    assert (result.reason, "the same for everyone" in result.message) == ("weak_proxy", True)


def test_an_area_where_they_do_not_vary_is_inconclusive_unless_it_is_of_one_side():
    def with_one_area_at(b):
        table = TABLE.with_columns(b=pl.when(area=0).then(b).otherwise("b"))
        return judge(table, area="area", max_difference=0.01)

    assert with_one_area_at(0.3).reason == "weak_proxy"
    assert "In 1 area of 'area'" in with_one_area_at(0.3).message
    assert with_one_area_at(0.0).verdict == "fail"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (pl.col("b") * 100, "outside 0 to 1"),
        (-pl.col("b"), "outside 0 to 1"),
        (1.1 - pl.col("b").clip(0.1, 1), "add up to over 1.05"),
        (pl.lit(None, pl.Float64), "null, NaN or blank in 20,000 rows"),
    ],
)
def test_what_is_no_probability_is_refused(other, message):
    with pytest.raises(fc.DataError, match=message):
        judge(TABLE.with_columns(c=other), probabilities={"B": "b", "C": "c"})


def test_rounding_missing_rows_and_small_groups():
    table = TABLE.with_columns(c=(1.02 - pl.col("b")).clip(0, 1), d=pl.col("b") / 1000)
    table = table.with_columns(b=pl.when(pl.int_range(pl.len()) >= 50).then("b"))
    groups = {"B": "b", "C": "c", "D": "d"}
    result = judge(table, probabilities=groups, missing_group="exclude", min_group_size=30)
    assert [row.group for row in result.groups] == [{"group": "B"}, {"group": "C"}]
    assert [(e.reason, e.people) for e in result.excluded] == [
        ("missing_group", 50),
        ("min_group_size", round(B[50:].sum() / 1000)),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "g"}, "alternatives"),
        ({"reference": "B"}, "reference cannot apply"),
        ({"within": "area"}, "within cannot apply"),
        ({"probabilities": {"B": "b", "C": "b"}}, "twice"),
        ({"probabilities": {"B": "p"}}, "both name the column"),
        ({"probabilities": None, "by": "g", "area": "area"}, "without probabilities"),
    ],
)
def test_refused(options, message):
    with pytest.raises(fc.SpecError, match=message):
        judge(**options)


def test_a_suites_probabilities_are_refused_by_other_criteria():
    with pytest.raises(fc.SpecError, match="equalized_odds does not take probabilities"):
        fc.Suite(
            fc.equalized_odds(label="y"), probabilities={"B": "b"}, prediction="p", min_ratio=0.8
        )


def test_probabilities_that_no_check_uses_are_refused():
    with pytest.raises(fc.SpecError, match="probabilities has no effect"):
        fc.Suite(
            fc.demographic_parity(by="g"), probabilities={"B": "b"}, prediction="p", min_ratio=0.8
        )


def test_nights_add_up_and_a_flat_newest_one_blocks(tmp_path):
    suite = fc.Suite(
        fc.demographic_parity(probabilities={"B": "b"}, prediction="p", max_difference=0.2)
    )
    history = fc.History(tmp_path)
    for day, part in enumerate(TABLE.iter_slices(5000), 1):
        history.add(suite.tally(part, partition=f"2026-01-0{day}"))
    report = suite.evaluate(history.window(last=4))
    assert report.results[0].observed.upper == pytest.approx(judge().observed.upper)
    assert "Estimated selection rate" in fc.Report.from_dict(report.to_dict()).render("html")
    history.add(suite.tally(TABLE.head(100).with_columns(b=0.3), partition="2026-01-05"))
    assert "looks broken" in suite.evaluate(history.window(last=5)).results[0].message


@pytest.mark.parametrize("area", [None, "area"])
def test_errors_at_the_limit_are_rare(area):
    options = {"probabilities": {"B": "b"}, "prediction": "p", "confidence": 0.95, "area": area}
    check = fc.demographic_parity(max_difference=0.1, **options)
    assert (
        max(simulated.shares(check, lambda rng: simulated.applicants(rng, 3000, GROUP), 100)) <= 0.1
    )


class TestSeveralGroups:
    table = simulated.four_groups(np.random.default_rng(1), 20_000, (0.8, 0.6, 0.6, 0.8), areas=5)

    def judge(self, table=table, **options):
        return fc.evaluate(table, simulated.in_pairs(**options)).results[0]

    def test_two_groups_at_three_quarters_of_the_best_do_not_hide_each_other(self):
        assert self.judge().verdict != "pass"
        assert self.judge(area="area").verdict == "fail"
        fair = simulated.four_groups(np.random.default_rng(1), 20_000, [0.8] * 4)
        assert self.judge(fair).verdict == "pass"

    def test_the_rates_are_those_of_a_multiple_regression_in_each_area(self):
        totals = 0
        for _, area in self.table.group_by("area"):
            chances = area.select(*"abcd").to_numpy()
            totals += sm.OLS(area["p"].to_numpy() * 1.0, chances).fit().params * chances.sum(axis=0)
        expected = totals / self.table.select(*"abcd").to_numpy().sum(axis=0)
        assert [row.value for row in self.judge(area="area").groups] == pytest.approx(expected)

    def test_a_reference_is_one_of_the_groups(self):
        assert self.judge(area="area", reference="b", direction="below").verdict == "pass"
        assert self.judge(area="area", reference="d", direction="below").verdict == "fail"
        with pytest.raises(fc.SpecError, match="reference must be one group of probabilities"):
            self.judge(reference="e")
