"""What a report keeps to itself unasked: one person's value, and a private file."""

import os
import re
import stat
from pathlib import Path

import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis
from tests.helpers import FOUR_FIFTHS, UNFAIR, selections, suite_of

FORMATS = ("text", "json", "markdown", "junit", "html", "csv", "disclosure")
STRAY = selections(female=(24, 40), male=(48, 80), **{"id 000-12-3456": (0, 1)})
STRAY = STRAY.with_columns(h=pl.int_range(pl.len()) % 2)


@pytest.mark.parametrize(
    "options",
    [
        {"favorable": "positive"},
        {"min_group_share": 0.05},
        {"by": ["g", "h"], "confidence": 0.9},
        {"by": "h", "per": "g"},
        {"by": ["g", "h"], "subgroups": 2, "confidence": 0.9, "min_group_size": 10},
        {"reference": "absent"},
    ],
)
def test_a_value_that_one_person_has_is_in_no_format(options, no_charts):
    report = suite_of(fc.demographic_parity(**options)).evaluate(STRAY)
    assert "(withheld)" in report.render("json")
    assert [format for format in FORMATS if "000-12" in report.render(format)] == []


def test_a_table_of_one_person_gets_a_verdict():
    report = FOUR_FIFTHS.evaluate(STRAY.tail(1))
    assert report.results[0].reason == "too_few_groups"
    assert "000-12" not in report.render("json")


def test_that_person_is_still_judged_and_the_report_serves_as_a_baseline():
    report = suite_of(fc.demographic_parity(favorable="positive", name="n")).evaluate(STRAY)
    (result,) = report.results
    assert (result.verdict, result.harmed) == ("fail", ({"g": "(withheld)"},))
    assert "set min_group_size" in result.notes[-1]
    check = fc.demographic_parity(by="g", prediction="p", max_worsening=0.01, name="n")
    assert fc.Suite([check]).evaluate(STRAY, baseline=report).passed


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [("nonbinary", 2, {}), ("nonbinary", 1, {"expected_groups": ["nonbinary"]})],
)
def test_a_shared_value_and_a_name_from_the_suite_are_shown(name, size, options):
    table = selections(female=(24, 40), male=(48, 80), **{name: (0, size)})
    assert f"'{name}'" in str(suite_of(fc.demographic_parity(**options)).evaluate(table))


def with_people(*rows):
    """Add some people to 120, who are of two sexes in two regions and have an ID each."""
    others = [
        (sex, region, number % 3 == 0, number % 2 == 0, number / 30, f"{sex} {region} {number}")
        for sex in ("female", "male")
        for region in ("north", "south")
        for number in range(30)
    ]
    return pl.DataFrame([*others, *rows], ["g", "h", "p", "y", "s", "id"], orient="row")


ZELDA = ("Zelda", "north", False, True, 0.1, "z")
IN_THE_EAST = [("male", "east", True, True, 0.9, "x"), ("male", "east", False, True, 0.2, "y")]


@pytest.mark.parametrize(
    ("rows", "options", "secret"),
    [
        ([("97", *ZELDA[1:])], {}, "'97'|\"97\"|>97<"),
        ([("female", "east", *ZELDA[2:]), *IN_THE_EAST], {"per": "h"}, r"east\W+female"),
        ([("female", "east", *ZELDA[2:]), *IN_THE_EAST], {"within": "h"}, "east"),
        ([ZELDA], {"by": ["g", "h"], "reference": ["Xelda", "north"]}, "Zelda"),
        ([ZELDA] * 5, {"cluster": "id"}, "Zelda"),
        ([("Zelda", "Zelda", *ZELDA[2:])], {"per": "h"}, "Zelda"),
        (
            [("female", "east", *ZELDA[2:]), *IN_THE_EAST],
            {"by": ["g", "h"]},
            r"female\W+(amp;|h\W+)?\W*east",
        ),
        (
            [("male", "Zelda", True, True, 0.9, "z"), ("female", "Zelda", *ZELDA[2:])],
            {"within": "h", "cluster": "id"},
            "Zelda",
        ),
    ],
)
def test_no_name_is_shown_that_stands_for_one_person(rows, options, secret, no_charts):
    report = suite_of(fc.demographic_parity(**options)).evaluate(with_people(*rows))
    assert "(withheld)" in report.render("json")
    assert [format for format in FORMATS if re.search(secret, report.render(format))] == []


def test_an_audit_withholds_a_combination_that_one_person_has():
    table = with_people(("female", "east", *ZELDA[2:]), *IN_THE_EAST)
    sizes = dict(analysis.audit(table, by=["g", "h"], prediction="p").groups[:, 1:3].rows())
    assert (sizes["east"], sizes["male & east"], sizes["(withheld 1) & (withheld 1)"]) == (3, 2, 1)
    assert "female & east" not in sizes


def test_hidden_counts_shield_a_withheld_group_from_the_totals():
    checks = (fc.demographic_parity(by=by) for by in ("g", ["g", "h"]))
    report = suite_of(*checks).evaluate(with_people(("female", "east", *ZELDA[2:])))
    rows = (row for result in report.hide_counts(5).results for row in result.groups)
    # Otherwise, all women less those in the north and the south would be that one person.
    assert any(row.is_hidden for row in rows if row.group["g"] == "female")


def test_a_withheld_name_in_a_baseline_never_stands_for_a_group_that_it_names():
    options = {"by": ["g", "h"], "prediction": "p", "name": "n"}
    check = fc.demographic_parity(**options, max_worsening=0.01)
    before = with_people(("Zelda", "east", *ZELDA[2:]))
    today = with_people().filter(~pl.col("id").str.contains("female north [1-9]"))
    today = today.with_columns(p=pl.col("p") & (pl.col("id") != "female north 0"))
    baseline = fc.evaluate(before, fc.demographic_parity(**options, max_difference=0.9))
    assert fc.Suite([check]).evaluate(before, baseline=baseline).passed
    assert fc.Suite([check]).evaluate(today, baseline=baseline).results[0].verdict != "pass"


def test_cutoffs_warnings_and_errors_withhold_it_too():
    table = with_people(ZELDA)
    suite = fc.Suite(
        fc.demographic_parity(max_difference=0.9), by="g", label="y", score="s", cutoff=0.5
    )
    chosen = analysis.cutoffs(suite, table.with_columns(y=pl.col("s") > 0.5), margin=0)
    assert ("(withheld)" in str(chosen), "Zelda" in str(chosen)) == (True, False)
    assert table.select(chosen.expression()).height == 121
    with pytest.raises(fc.DataError, match=r"The group '\(withheld\)' of"):
        with_people(("Yann", *ZELDA[1:])).select(chosen.expression())
    with pytest.warns(UserWarning, match=r"never occurs in '\(withheld\)',"):
        analysis.reweigh(table, by="g", label="y")
    with pytest.raises(fc.SpecError, match=r"gives the group '\(withheld\)' no"):
        fc.with_counterfactual(
            table, lambda t: t["p"], by="g", to={"male": "female", "female": "male"}
        )


@pytest.mark.skipif(os.name != "posix", reason="it reads a file's mode")
def test_a_private_report_stays_private_across_runs_that_stop(cli):
    UNFAIR.write_csv("t.csv")
    FOUR_FIFTHS.to_yaml("suite.yaml")
    words, report = ("--suite", "suite.yaml", "--output", "r.json"), Path("r.json")
    cli("validate", "t.csv", *words)
    report.chmod(0o600)
    files = set(Path().iterdir())
    for _ in range(2):
        assert cli("validate", "absent.csv", *words)[0] == 2
        assert not report.exists()
    assert cli("validate", "t.csv", *words)[0] == 1
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    assert set(Path().iterdir()) == files


def test_a_withheld_group_never_takes_the_baseline_of_another():
    def table(**selected):
        small = {name: (number, 20) for name, number in selected.items()}
        rows = selections(usual=(100, 200), **small)
        in_usual = pl.int_range(pl.len()).cast(pl.String)
        return rows.with_columns(office=pl.when(g="usual").then(in_usual).otherwise("g"))

    options = {"by": "g", "prediction": "p", "cluster": "office", "name": "n"}
    before = table(north=2, south=10)
    baseline = fc.evaluate(before, fc.demographic_parity(**options, max_difference=0.9))
    suite = fc.Suite(fc.demographic_parity(**options, max_worsening=0.05))
    assert "north" not in baseline.render("json")
    assert suite.evaluate(before, baseline=baseline).passed
    assert not suite.evaluate(table(south=3, west=10), baseline=baseline).passed


def test_a_large_cluster_is_no_person():
    table = selections(north=(100, 200), south=(50, 200))
    report = suite_of(fc.demographic_parity(cluster="office")).evaluate(
        table.with_columns(office="g")
    )
    assert "'south'" in str(report)
