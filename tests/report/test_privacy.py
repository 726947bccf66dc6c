"""What a report keeps to itself unasked: one person's value, and a private file."""

import os
import stat
from pathlib import Path

import polars as pl
import pytest

import fairchecks as fc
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
    [("nonbinary", 2, {}), ("X", 1, {}), ("nonbinary", 1, {"expected_groups": ["nonbinary"]})],
)
def test_a_shared_value_a_code_and_a_name_from_the_suite_are_shown(name, size, options):
    table = selections(female=(24, 40), male=(48, 80), **{name: (0, size)})
    assert f"'{name}'" in str(suite_of(fc.demographic_parity(**options)).evaluate(table))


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
