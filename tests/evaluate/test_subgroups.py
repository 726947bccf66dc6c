"""The search for the worst subgroup."""

import itertools

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from benchmarks import hidden_groups as simulated
from fairchecks import analysis
from tests.helpers import people

SEARCH = {"subgroups": 2, "confidence": 0.95, "min_group_size": 40, "max_difference": 0.1}
BY = ["g", "h", "k"]
TABLE = people(1500).with_columns(
    h=pl.int_range(1500) % 2, k=pl.int_range(1500) % 5, id=pl.int_range(1500) % 97
)
PLANTED = simulated.attributes(np.random.default_rng(0), 20_000, 0.3)


def search(table=TABLE, criterion="demographic_parity", **options):
    roles = {"by": BY, "prediction": "p", "label": "y", "score": "s"}
    return fc.evaluate(table, fc.Check(criterion, **roles | SEARCH | options)).results[0]


def inside(group):
    return pl.all_horizontal(pl.col(c).cast(pl.String) == v for c, v in group.items())


def test_it_judges_each_large_combination_and_no_other():
    expected = {
        frozenset(zip(columns, map(str, values), strict=True))
        for depth in (1, 2)
        for columns in itertools.combinations(BY, depth)
        for *values, size in TABLE.group_by(columns).len().rows()
        if size >= 90
    }
    result = search(min_group_size=90)
    assert {frozenset(row.group.items()) for row in result.groups} == expected
    assert f"judged {len(expected)} subgroups" in result.message
    assert "up to 2 of 'g', 'h' and 'k', with at least 90 people" in result.message


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "equalized_odds"},
        {"criterion": "parity", "metric": "mean_absolute_error"},
        {"criterion": "parity", "metric": "f1", "weight": "w"},
        {"criterion": "parity", "metric": "mean_score", "weight": "w", "count": "n"},
        {"criterion": "parity", "metric": "accuracy", "classes": "all"},
        {"cluster": "id"},
    ],
)
def test_each_subgroup_has_the_figures_of_a_plain_check(options):
    for row in search(**options).groups[::9]:
        plain = {"by": "in", "subgroups": None, "compare": "rest"}
        rows = search(TABLE.with_columns(inside(row.group).alias("in")), **options | plain).groups
        (own,) = (
            r
            for r in rows
            if (r.group["in"], r.metric, r.positive) == ("true", row.metric, row.positive)
        )
        assert (row.value, row.difference, row.people) == pytest.approx(
            (own.value, own.difference, own.people)
        )
        assert "weight" in options or (row.lower, row.upper) == pytest.approx(
            (own.lower, own.upper)
        )


def test_a_planted_subgroup_is_named_once_where_each_attribute_passes():
    plain = [fc.demographic_parity(by=column) for column in simulated.LEVELS]
    assert fc.evaluate(PLANTED, plain, prediction="p", max_difference=0.1).passed
    (result,) = fc.evaluate(PLANTED, simulated.search(0.02)).results
    assert [row["group"] for row in result.tables["subgroups"]] == [simulated.PLANTED]
    assert sum(row.verdict == "fail" for row in result.groups) > 1
    assert result.message.count("a2='v1' & a3='v2' & a6='v0'") == 1
    assert "but only because of the people in those above" in result.message


def test_two_findings_are_both_named_in_every_format():
    other = {"a0": "v1", "a4": "v3"}
    report = fc.evaluate(PLANTED.with_columns(p=pl.col("p") | inside(other)), simulated.search())
    assert [row["group"] for row in report.results[0].tables["subgroups"]] == [
        other,
        simulated.PLANTED,
    ]
    for format in ("text", "markdown", "html", "csv"):
        assert "a0=v1 & a4=v3" in report.render(format).replace("&amp;", "&")
    assert fc.Report.from_dict(report.to_dict()) == report


def test_fair_data_seldom_fail_at_a_limit_of_zero():
    fails, _ = simulated.shares(
        simulated.search(0, 0.05), lambda rng: simulated.attributes(rng, 2000), 30
    )
    assert fails <= 0.1


@pytest.mark.parametrize("value", [None, "same"])
def test_a_column_that_divides_nobody_blocks(value):
    result = search(
        TABLE.with_columns(h=pl.lit(value, pl.String)), max_difference=0.9, on_inconclusive="warn"
    )
    assert (result.reason, result.blocking) == ("too_few_groups", True)
    assert "'h' does not divide" in result.message


def test_small_and_missing_values_are_listed():
    at = pl.int_range(1500)
    table = TABLE.with_columns(k=pl.when(at < 7).then(9).when(at >= 60).then("k"))
    assert {"k": None} in [row.group for row in search(table).groups]
    result = search(table, missing_group="exclude")
    assert [(e.group, e.reason, e.people) for e in result.excluded] == [
        ({"k": None}, "missing_group", 53),
        ({"k": "9"}, "min_group_size", 7),
    ]
    page = fc.Suite(fc.Check.from_dict(result.check)).evaluate(table).render("markdown")
    assert "| k=9 | 7 |" in page
    with pytest.raises(fc.DataError, match="53 people have a null, NaN or blank 'k'"):
        search(table, missing_group="error")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": None}, "needs confidence"),
        ({"min_group_size": None}, "needs min_group_size"),
        ({"compare": "pairs"}, "compare cannot apply"),
        ({"within": "y"}, "within cannot apply"),
        ({"max_worsening": 0.1}, "max_worsening cannot apply"),
        ({"criterion": "parity", "metric": "auc"}, "auc does not take subgroups"),
        ({"by": [f"c{at}" for at in range(30)], "subgroups": 4}, "31,930 combinations"),
    ],
)
def test_refused_before_any_row_is_read(options, message):
    with pytest.raises(fc.SpecError, match=message):
        search(object(), **options)


def test_too_many_subgroups_are_refused_with_their_number(monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_GROUPS", "12")
    with pytest.raises(fc.DataError, match=r"at least \d+ subgroups. The limit is 12"):
        search()


def test_the_subgroup_that_lost_most_to_missing_values_is_named():
    table = TABLE.with_columns(p=pl.when(~inside({"h": "0", "k": "3"}) | pl.col("p")).then("p"))
    assert "most common in h='0' & k='3'" in search(table, missing_values="exclude").message


def test_an_empty_table_blocks():
    assert search(TABLE.clear()).reason == "empty_table"


def test_a_window_finds_a_new_subgroup_and_a_lost_column(tmp_path):
    options = {"prediction": "p", "horizon": 30, "min_group_size": 800, "max_difference": 0.2}
    suite = fc.Suite(fc.demographic_parity(by=["h", "k"], **SEARCH | options))
    history = fc.History(tmp_path)

    def night(day, table):
        history.add(suite.tally(table, partition=f"2026-01-0{day}"))
        return suite.evaluate(history.window(last=7)).results[0]

    assert [night(day, TABLE) for day in range(1, 8)][-1].verdict == "pass"
    unfair = night(7, TABLE.with_columns(p=pl.col("p") & ~inside({"h": "0", "k": "3"})))
    assert unfair.verdict == "fail"
    assert "h='0' & k='3'" in unfair.message
    assert night(7, TABLE.with_columns(h=0)).reason == "too_few_groups"


def test_hidden_counts_leave_only_names():
    report = fc.evaluate(PLANTED, simulated.search()).hide_counts(5)
    assert [(row.group, row.is_hidden) for row in report.results[0].groups] == [
        (simulated.PLANTED, True)
    ]
    assert "a2='v1'" in report.render("html").replace("&#39;", "'") + str(report)


def test_an_audit_of_several_attributes_searches():
    found = analysis.audit(
        PLANTED.head(8000).with_columns(k=1), by=[*simulated.PLANTED, "k"], prediction="p"
    )
    assert "a2='v1' & a3='v2' & a6='v0'" in found.summary[-1]
    assert found.to_dict()["subgroups"]["worst"][0]["group"] == simulated.PLANTED
    assert found.hide_counts(5).to_dict()["subgroups"] is None
    wide = analysis.audit(PLANTED.head(1500), by=[*simulated.LEVELS], prediction="p")
    assert "In a search of" in wide.summary[-1]
    assert "too many groups to list" in wide.notes[-1]
