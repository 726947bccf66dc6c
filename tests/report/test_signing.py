"""What an auditor needs of a report: tests of significance, who is harmed, and what was judged."""

import csv
import hashlib
import io
import json
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import proportions_ztest

import fairchecks as fc
from fairchecks._metrics.registry import METRICS
from fairchecks._stats.inference import fisher_exact
from tests.helpers import (
    FOUR_FIFTHS,
    UNFAIR,
    confusions,
    judge,
    people,
    rates,
    repeated,
    selections,
)
from tests.report.test_html import Page, place

FORMATS = ("text", "markdown", "junit", "html")


@given(st.lists(st.integers(0, 40) | st.integers(0, 5000), min_size=4, max_size=4))
def test_fishers_p_value_is_scipys(cells):
    a, b, c, d = np.array(cells, np.float64)[:, np.newaxis]
    expected = stats.fisher_exact(np.reshape(cells, (2, 2))).pvalue
    assert fisher_exact(a, a + b, c, c + d) == pytest.approx([expected], rel=1e-7, abs=1e-300)


@pytest.mark.parametrize("size", [10, 1000, 10**6, 10**9])
def test_it_is_so_for_symmetric_and_huge_tables_too(size):
    x1, x2 = size // 2 - int(size**0.5), size // 2 + int(size**0.5)
    found = fisher_exact(*np.array([[x1], [size], [x2], [size]], np.float64))
    assert found == pytest.approx([2 * stats.hypergeom.cdf(x1, 2 * size, size, size)], rel=1e-4)


def test_a_pass_shows_its_standard_deviations_too():
    result = judge(selections(a=(9000, 15_000), b=(7350, 15_000)), min_ratio=0.8)
    (row,) = result.tables["significance"]
    assert (result.verdict, row["group"], row["against"]) == ("pass", {"g": "b"}, {"g": "a"})
    assert row["z"] == pytest.approx(proportions_ztest([7350, 9000], [15_000] * 2)[0])
    assert row["shortfall"] == pytest.approx(825)


def test_within_strata_the_test_is_mantel_and_haenszels():
    table = people(900).filter(pl.col("g") != "c")
    (row,) = judge(table, within="h").tables["significance"]
    counts = [
        [[len(part.filter(g=g, p=p)) for p in (True, False)] for g in "ab"]
        for part in table.partition_by("h")
    ]
    expected = StratifiedTable(counts).test_null_odds()
    assert (row["z"] ** 2, row["p_value"]) == pytest.approx((expected.statistic, expected.pvalue))


@pytest.mark.parametrize("compare", ["rest", "overall"])
def test_against_a_pool_each_group_is_tested_against_the_others(compare):
    table = selections(a=(50, 100), b=(30, 100), c=(45, 90))
    row = judge(table, compare=compare).tables["significance"][1]
    expected = stats.fisher_exact([[30, 70], [95, 95]]).pvalue
    assert (row["against"], row["p_value"]) == (None, pytest.approx(expected))


def scores_of(table, condition):
    return table.filter(condition)["s"].to_numpy()


@pytest.mark.parametrize("options", [{}, {"reference": "c"}, {"compare": "rest"}])
def test_a_gap_in_means_has_welchs_p_value(options):
    table = people(60)
    rows = judge(table, "parity", metric="mean_score", **options).tables["significance"]
    assert len(rows) == 2 + ("compare" in options)
    for row in rows:
        is_in = pl.col("g") == row["group"]["g"]
        is_other = pl.col("g") == row["against"]["g"] if row["against"] else ~is_in
        test = stats.ttest_ind(scores_of(table, is_in), scores_of(table, is_other), equal_var=False)
        assert (row["z"], row["p_value"]) == pytest.approx((test.statistic, test.pvalue))


def test_against_everyone_a_mean_is_tested_nearly_as_against_the_others():
    rest, overall = (
        judge(people(), "parity", metric="mean_score", compare=each).tables["significance"]
        for each in ("rest", "overall")
    )
    assert [row["z"] for row in overall] == pytest.approx([row["z"] for row in rest], rel=0.06)


def test_within_strata_a_mean_is_tested_on_its_adjusted_gap():
    # The groups differ only in their mix of strata.
    mix = {("a", 0): 90, ("a", 5): 10, ("b", 0): 10, ("b", 5): 90}
    table = repeated("g h s", *((g, h, h + s, n) for (g, h), n in mix.items() for s in (0, 1)))
    plain, adjusted = (
        judge(table, "parity", metric="mean_score", within=each).tables["significance"][0]
        for each in (None, "h")
    )
    assert plain["p_value"] < 1e-9
    assert adjusted["p_value"] == pytest.approx(1)


def test_the_mean_of_one_person_is_not_tested():
    table = repeated("g s", ("a", 1, 5), ("a", 2, 5), ("b", 0, 1))
    assert "significance" not in judge(table, "parity", metric="mean_score").tables


def test_clusters_and_weights_lessen_the_evidence_and_a_note_says_so():
    table = UNFAIR.with_row_index("id").with_columns(n=100, w=1 + pl.col("id") % 2 * 9)
    plain = abs(judge(table, count="n").tables["significance"][0]["z"])
    for options in ({"cluster": "id"}, {"weight": "w"}):
        result = judge(table, count="n", **options)
        assert abs(result.tables["significance"][0]["z"]) < 0.85 * plain
        assert any("effective sample sizes" in note for note in result.notes)


@pytest.mark.parametrize("format", FORMATS)
def test_a_real_gap_is_never_put_down_to_chance(format, no_charts):
    real, doubtful = (
        FOUR_FIFTHS.evaluate(selections(a=(12 * n, 20 * n), b=(int(4.7 * n), 10 * n))).render(
            format
        )
        for n in (100, 3)
    )
    assert "The gap is real" in real
    assert "hance could" not in real
    assert "Chance could explain this gap" in doubtful


def test_the_surest_pair_leads_and_each_pair_has_its_own_bounds(no_charts):
    table = selections(a=(600, 1000), b=(300, 1000), high=(6, 6), low=(2, 23))
    result = judge(table)
    assert result.observed.value == pytest.approx(21 / 23)
    surest, *others = result.tables["comparisons"]
    assert result.message.startswith(
        "The selection rate is 30.0% for 'b' (300 of 1,000) against 60"
    )
    assert f"'b' and 'a' is at least {surest['lower'] - 0.0005:.3f}" in result.message
    assert surest["lower"] < result.observed.lower  # which is that of the smallest groups
    assert len(others) == 5
    assert all(row["lower"] <= row["value"] <= row["upper"] for row in others)
    page = fc.evaluate(table, fc.Check.from_dict(result.check)).render("html")
    assert f"No. {result.message[:80]}" in page.replace("&#39;", "'")


# The second group gets more positive decisions, right and wrong.
LENIENT = confusions(strict=(100, 400, 10, 490), lenient=(450, 50, 400, 100))
OF_DECISIONS = [name for name, m in METRICS.items() if m.share and m.needs_decision]


@pytest.mark.parametrize(
    "options", [{}, {"confidence": 0.95}, {"reference": "strict"}, {"compare": "rest"}]
)
@pytest.mark.parametrize("metric", sorted(set(OF_DECISIONS) - {"accuracy", "f1"}))
def test_the_group_with_fewer_favourable_decisions_is_marked_for_every_metric(metric, options):
    for favorable, harmed in (("positive", "strict"), ("negative", "lenient")):
        result = judge(
            LENIENT, "parity", metric=metric, favorable=favorable, max_difference=0, **options
        )
        assert [row.group["g"] for row in result.groups if row.verdict == "fail"] == [harmed]
        assert f"disadvantage of '{harmed}'" in result.message or "compare" in options


@pytest.mark.parametrize("favorable", ["positive", "negative"])
def test_a_less_accurate_group_is_harmed_either_way(favorable):
    table = confusions(a=(45, 5, 5, 45), b=(30, 20, 20, 30))
    result = judge(table, "parity", metric="accuracy", favorable=favorable)
    assert [row.verdict for row in result.groups] == ["pass", "fail"]


@given(st.integers(0, 999), st.sampled_from([None, 0.9]), st.sampled_from([{}, {"within": "i"}]))
def test_favorable_changes_no_verdict_and_no_figure(seed, confidence, options):
    table = people(900, seed)
    plain, high = (
        judge(table, by=["g", "h"], confidence=confidence, favorable=each, **options)
        for each in (None, "negative")
    )
    assert (plain.verdict, plain.observed) == (high.verdict, high.observed)
    assert [row.ratio for row in plain.groups] == [row.ratio for row in high.groups]
    assert (high.verdict == "fail") == any(row.verdict == "fail" for row in high.groups)


def test_nobody_is_advised_to_deny_more_people():
    result = judge(selections(a=(300, 1000), b=(150, 1000)), min_ratio=0.8, favorable="negative")
    assert "'a', which is 113 positive decisions over the limit." in result.message
    assert "short of" not in result.message
    assert rates(result, "favorable_rate") == {"a": 0.7, "b": 0.85}


def test_without_favorable_no_format_marks_one_end():
    report = FOUR_FIFTHS.evaluate(UNFAIR)
    assert [row.verdict for row in report.results[0].groups] == ["pass", "fail"]
    assert not re.search(r"(?m)below the minimum$", report.render())
    (chart,) = Page(report.render("html")).charts
    assert (len(place(chart, "#d55e00")), place(chart, "#0072b2")) == (2, [])  # both ends alike
    assert "set favorable" in report.render()


def test_a_groups_table_lists_those_who_were_left_out():
    table = selections(a=(60, 100), b=(30, 80), unknown=(4, 9), few=(1, 2))
    table = table.with_columns(pl.col("g").replace("unknown", None))
    suite = fc.Suite(FOUR_FIFTHS.checks, missing_group="exclude", min_group_share=0.02)
    text = suite.evaluate(table).render("markdown")
    assert re.search(r"\| \(missing\) \| 9 \|.*left out: unknown", text)
    assert re.search(r"\| few \| 2 \| 1 \| 50.0% .*left out: too small", text)


def test_a_long_name_is_whole_in_the_tables(no_charts):
    name = "Native Hawaiian or Other Pacific Islander (Not Hispanic or Latino), two or more races"
    report = FOUR_FIFTHS.evaluate(selections(**{"a": (48, 80), name: (12, 40)}))
    assert f'scope="row">{name}<' in report.render("html")


def test_about_reaches_every_format_and_a_run_adds_to_its_suites(no_charts):
    suite = fc.Suite.from_yaml(
        "about: {model: 1.10, author: <i>risk team}\n" + FOUR_FIFTHS.to_yaml().partition("\n")[2]
    )
    assert suite == fc.Suite.from_yaml(suite.to_yaml()) == pickle.loads(pickle.dumps(suite))
    report = suite.evaluate(UNFAIR, about={"period": 2026})
    assert report.about == {"model": "1.10", "author": "<i>risk team", "period": "2026"}
    assert report.suite_digest == FOUR_FIFTHS.evaluate(UNFAIR).suite_digest
    assert fc.Report.from_dict(report.to_dict()) == report
    assert all("risk team" in report.render(format) for format in FORMATS)
    assert "<i>" not in report.render("html")
    with pytest.raises(fc.FairnessError) as caught:
        suite.validate(UNFAIR, about={"model": "v13"})
    assert caught.value.report.about["model"] == "v13"


@pytest.mark.parametrize("about", ["v12", {"model": None}, {"model": ["a"]}, {1: "a"}])
def test_about_takes_plain_values_by_name(about):
    with pytest.raises(fc.SpecError, match="about"):
        FOUR_FIFTHS.evaluate(UNFAIR, about=about)


def test_sources_have_names_sizes_and_on_request_a_digest(cli, tmp_path, no_charts):
    UNFAIR.write_csv("t.csv")
    FOUR_FIFTHS.to_yaml("suite.yaml")
    words = "validate", "t.csv", "--suite", "suite.yaml", "--format", "json"
    content = (tmp_path / "t.csv").read_bytes()
    (plain,) = json.loads(cli(*words)[1])["sources"]
    assert (plain["name"], plain["bytes"], "sha256" in plain) == ("t.csv", len(content), False)
    report = json.loads(cli(*words, "--sha256", "--about", "model=v=12")[1])
    assert report["sources"][0]["sha256"] == hashlib.sha256(content).hexdigest()
    assert report["about"] == {"model": "v=12"}
    assert report["sources"][0]["sha256"] in fc.Report.from_dict(report).render("html")
    assert cli(*words, "--about", "model")[0] == 2


def test_a_delta_table_is_named_with_its_version(tmp_path):
    for _ in range(2):
        UNFAIR.write_delta(tmp_path / "lake", mode="append")
    assert FOUR_FIFTHS.evaluate(fc.scan(tmp_path / "lake")).sources[0]["version"] == "1"
    with pytest.raises(fc.SpecError, match="sha256 .* is for files"):
        FOUR_FIFTHS.evaluate(fc.scan(tmp_path / "lake", sha256=True))


def test_groups_as_csv_keep_a_formula_as_text():
    report = FOUR_FIFTHS.evaluate(repeated("g p", ("=1+1", 1, 3), ("a,b", 1, 1), ("a,b", 0, 1)))
    assert report.to_polars("groups")["group"].to_list() == ["=1+1", "a,b"]
    rows = list(csv.DictReader(io.StringIO(report.render("csv"))))
    assert [(row["group"], row["difference"]) for row in rows] == [
        ("'=1+1", "0.0"),
        ("a,b", "-0.5"),
    ]


def test_junit_holds_an_error_when_the_checks_cannot_run(cli, tmp_path):
    UNFAIR.rename({"g": "h"}).write_parquet("t.parquet")
    FOUR_FIFTHS.to_yaml("suite.yaml")
    for suite, fault in (("suite.yaml", "no column 'g'"), ("absent.yaml", "absent.yaml")):
        assert cli("validate", "t.parquet", "--suite", suite, "--output", "r.xml")[0] == 2
        assert fault in ElementTree.parse(tmp_path / "r.xml").find(".//error").get("message")


@pytest.mark.parametrize("compare", ["rest", "overall"])
@pytest.mark.parametrize(("denied", "is_harmed"), [(100, False), (900, True)])
def test_a_group_that_fares_better_than_a_pool_is_not_called_harmed(compare, denied, is_harmed):
    table = selections(a=(500, 1000), b=(denied, 1000), c=(500, 1000))
    check = fc.demographic_parity(compare=compare, favorable="negative", max_difference=0.25)
    report = fc.evaluate(table, check, by="g", prediction="p")
    assert not report.passed
    assert ("disadvantaged" in report.render("text")) == is_harmed
    assert ("at a disadvantage" in report.render("html")) == is_harmed


def test_against_everyone_a_failure_leads_with_a_group_that_is_harmed():
    def message(**groups):
        return judge(selections(**groups), compare="overall", favorable="positive").message

    assert "disadvantage of 'c'" in message(a=(900, 1000), b=(2500, 5000), c=(30, 100))
    assert "to the advantage of 'a'" in message(a=(900, 1000), b=(2500, 5000))


def test_a_gap_that_only_the_number_of_comparisons_puts_down_to_chance_says_so():
    groups = dict.fromkeys("abcde", (50, 100)) | {"f": (34, 100)}
    assert "as one of 15 comparisons" in judge(selections(**groups)).message


def test_the_page_names_a_floor_as_one_and_a_shares_people_as_the_groups(no_charts):
    checks = [
        fc.performance("selection_rate", prediction="p", min_value=0.5),
        fc.representation(shares={"b": 0.3}, min_ratio=0.8),
    ]
    report = fc.evaluate(UNFAIR, checks, by="g")
    assert "Selection rate floor by g" in report.render("html")
    assert "| all groups | people |" in report.render("markdown")
