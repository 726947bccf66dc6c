"""The page of figures to publish."""

import html
import re

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import FOUR_FIFTHS, ROOT, UNFAIR, people, selections, suite_of

VERDICT = re.compile(r"(?i)block|fail|\bpass|inconclusive|verdict|limit|required|disadvantage")


def text_of(page):
    return " ".join(html.unescape(re.sub("(?s)<style.*?</style>|<[^>]+>", " ", page)).split())


@pytest.fixture(scope="module")
def hiring():
    sizes = {"White": (60, 100), "Black": (30, 80), "Declined": (4, 9), "Pacific Islander": (1, 2)}
    table = selections(**sizes).rename({"g": "race", "p": "selected"})
    table = table.with_columns(score=pl.int_range(pl.len()), sex=pl.int_range(pl.len()) % 2)
    suite = fc.Suite.from_yaml(ROOT / "expectations/nyc_bias_audit.yaml")
    return suite.evaluate(table, about={"tool": "Screener v2"}, as_of="2026-06-30")


def test_it_has_what_new_york_asks_for(hiring):
    text = text_of(hiring.render("disclosure"))
    assert "Tool Screener v2 As of 2026-06-30 Data 191 rows." in text
    assert "race people selected selection rate 90% confidence interval impact ratio" in text
    assert re.search(r"Black 80 30 37\.5% \S+ to \S+ 0\.625", text)
    assert "Pacific Islander 2 1 50.0% left out: too small" in text
    assert "9 people were excluded because their race is missing." in text
    assert "Groups of under 2% of the people are not compared." in text
    assert "The median of 'score' is 95." in text
    assert "Clopper-Pearson" in text


def test_it_has_no_verdict_and_no_internal_name(hiring):
    page = hiring.render("disclosure")
    assert not hiring.passed
    assert not VERDICT.search(text_of(page))
    assert "nyc_bias_audit" not in page
    assert fc.Report.from_dict(hiring.to_dict()).render("disclosure") == page


def test_it_honours_hidden_counts():
    table = selections(a=(3000, 5000), b=(211, 433), c=(2, 7), d=(450, 900))
    text = text_of(FOUR_FIFTHS.evaluate(table).hide_counts(10).render("disclosure"))
    assert "c hidden hidden hidden" in text
    assert "d 900 450 50.0%" in text
    assert not re.search(r"211|433|28\.6", text)
    assert "Counts under 10 are hidden" in text


def test_two_limits_on_one_metric_give_one_table():
    checks = [fc.demographic_parity(min_ratio=limit, name=str(limit)) for limit in (0.8, 0.9)]
    assert suite_of(*checks).evaluate(UNFAIR).render("disclosure").count("<table") == 1


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (people(), {"where": {"h": "a"}}, "Only some rows count, chosen by 'h'."),
        (people(), {"within": "h"}, "compare only people with the same 'h'"),
        (people(), {"reference": "b"}, "Each group is compared with 'b'."),
        (people(), {"expected_groups": ["z"]}, "A group that should be in the data is not."),
        (people().clear(), {}, "There are no figures."),
    ],
)
def test_it_says_what_narrows_the_figures_or_casts_doubt_on_them(table, options, words):
    report = suite_of(fc.demographic_parity(**options)).evaluate(table)
    assert words in text_of(report.render("disclosure"))


def test_the_command_writes_it_without_the_folder_of_the_data(cli, tmp_path):
    (tmp_path / "secret").mkdir()
    UNFAIR.write_csv("secret/t.csv")
    FOUR_FIFTHS.to_yaml("suite.yaml")
    words = "validate", "secret/t.csv", "--suite", "suite.yaml", "--format", "disclosure"
    for _ in range(2):  # the second run replaces the first one's page
        assert cli(*words, "--output", "d.html")[0] == 1
    text = text_of((tmp_path / "d.html").read_text("utf-8"))
    assert "Source t.csv" in text
    assert "secret" not in text
