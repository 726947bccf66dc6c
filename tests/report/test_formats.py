import json
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt

import fairchecks as fc
from tests.helpers import DRIVERS, FOUR_FIFTHS, UNFAIR, confusions, selections

SUITE = fc.Suite(
    [
        fc.equalized_odds(max_difference=0.1),
        fc.predictive_parity(max_difference=0.05),
        fc.demographic_parity(min_ratio=0.8, severity="warning"),
    ],
    by="g",
    label="y",
    prediction="p",
)
FORMATS = ["text", "json", "markdown", "junit"]
HOSTILE = [
    "<script>alert(1)</script>",
    "[bold red]x[/]",
    "a|b\n# c",
    "\x1b[2J\x9b\x00\u202e",
    "[link](http://localhost) `x` *y* _z_ &amp; ]]> :smile: @all $x$ \\",
]


def hostile_report():
    table = selections(**{name: (at, 9) for at, name in enumerate(HOSTILE)}).rename(
        {"g": HOSTILE[0]}
    )
    check = fc.demographic_parity(by=HOSTILE[0], min_ratio=0.8, name=HOSTILE[3])
    return fc.Suite([check], prediction="p", name=HOSTILE[2]).evaluate(table)


def test_the_json_has_the_published_keys():
    data = json.loads(SUITE.evaluate(DRIVERS).render("json"))
    assert (data["version"], data["passed"], data["rows"]) == (1, False, 2000)
    assert data["library_version"] == fc.__version__
    assert data["suite_digest"] != FOUR_FIFTHS.evaluate(UNFAIR).suite_digest
    result = data["results"][0]
    assert (result["by"], result["blocking"], result["reason"]) == (["g"], True, None)
    assert result["groups"][1] == {
        "group": {"g": "minority"},
        "metric": "true_positive_rate",
        "value": 0.6,
        "numerator": 240,
        "denominator": 400,
        "difference": pytest.approx(-0.3),
        "ratio": pytest.approx(2 / 3),
        "people": 1000,
        "verdict": "fail",
        "lower": pytest.approx(0.5580, abs=1e-4),
        "upper": pytest.approx(0.6409, abs=1e-4),
    }


def test_undefined_and_infinite_numbers_are_null():
    table = confusions(a=(0, 5, 1, 1), b=(5, 0, 1, 1), c=(0, 0, 1, 1))
    report = fc.evaluate(
        table, fc.equal_opportunity(reference="a", min_ratio=0.8), by="g", label="y", prediction="p"
    )
    json.dumps(report.to_dict(), allow_nan=False)
    assert [row.ratio for row in report.results[0].groups] == [None, None, None]


def test_a_report_cannot_pass_by_being_truthy():
    report = SUITE.evaluate(DRIVERS)
    for value in (report, report.results[0]):
        with pytest.raises(TypeError, match="neither true nor false"):
            bool(value)


def test_to_polars_has_a_row_for_each_check():
    table = SUITE.evaluate(DRIVERS).to_polars()
    assert table.select("verdict", "blocking", pl.col("value").round(3), "limit").rows() == [
        ("fail", True, 0.3, 0.1),
        ("pass", False, 0.007, 0.05),
        ("fail", False, 0.441, 0.8),
    ]


def test_the_text_report_reads_as_designed():
    assert str(FOUR_FIFTHS.evaluate(selections(a=(480, 800), b=(120, 400)))) == (
        "FAIL  demographic_parity by g (ratio of p)\n"
        "  The selection rate is 30.0% for 'b' (120 of 400) against 60.0% for 'a' (480 of 800): a ratio of\n"  # noqa: E501
        "  0.500, below the minimum of 0.8.\n"
        "  With 95% confidence, this ratio is at most 0.587.\n"
        "  For scale, 'b' is 72 positive decisions short of the limit, or 'a' is 180 positive decisions over\n"  # noqa: E501
        "  the limit.\n"
        "\n"
        "  g  selection rate       count  ratio to highest\n"
        "  a           60.0%  480 of 800             1.000\n"
        "  b           30.0%  120 of 400             0.500\n"
        "\n"
        "To see which columns are associated with a gap, run fairchecks diagnose or "
        "analysis.diagnose.\n"
        "To see who is harmed, set favorable to the decision that is good for a person.\n"
        "Blocked by 1 of 1 check on 1,200 rows: 1 failed.\n"
    )


@pytest.mark.parametrize("format", ["text", "markdown", "junit"])
def test_a_thousand_groups_stay_short_and_show_the_worst(format):
    groups = {f"g{at}": (10 + at % 3, 20) for at in range(1000)} | {
        f"s{at}": (0, 1) for at in range(500)
    }
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.95, min_group_size=2)
    text = fc.evaluate(selections(**groups, worst=(1, 20)), check).render(format)
    times = 2 if format == "markdown" else 1  # it also lists who is left out, and the tests
    assert len(text.splitlines()) < 60 * times
    assert len(text) < 4000 * times
    assert "worst" in text


def test_junit_fails_what_blocks_and_skips_what_only_warns():
    root = ElementTree.fromstring(SUITE.evaluate(DRIVERS).render("junit"))
    (suite,) = root
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["failure", "system-out", "skipped"]


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_holds_a_control_character(format):
    assert hostile_report().render(format).replace("\n", "").isprintable()


def test_hostile_names_stay_text_in_each_format():
    report = hostile_report()
    groups = json.loads(report.render("json"))["results"][0]["groups"]
    assert {row["group"][HOSTILE[0]] for row in groups} == set(HOSTILE)
    assert HOSTILE[1] in report.render("text")
    assert HOSTILE[4] in ElementTree.fromstring(report.render("junit")).find(".//failure").text
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(report.render("markdown"))
    inline = [child for token in tokens if token.children for child in token.children]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert {HOSTILE[0], HOSTILE[1], HOSTILE[4]} <= {child.content for child in inline}


@pytest.mark.parametrize("format", FORMATS)
def test_no_applicant_appears_in_a_report(format):
    table = pl.DataFrame({"ssn": ["000-12-3456", "000-65-4321"], "g": ["a", "b"], "p": [1, 0]})
    report = FOUR_FIFTHS.evaluate(table)
    assert not report.passed
    assert "000-" not in report.render(format)


def test_of_very_many_groups_those_furthest_off_are_tested():
    table = selections(**{f"g{at}": (10 + at % 3, 20) for at in range(1200)}, worst=(1, 20))
    tests = FOUR_FIFTHS.evaluate(table).results[0].tables["significance"]
    assert len(tests) == 1000
    assert {"g": "worst"} in [row["group"] for row in tests]
