"""Small counts are hidden, and cannot be worked out from what is left."""

import itertools
import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairchecks as fc
from tests.helpers import DRIVERS, FOUR_FIFTHS, confusions, people, repeated, selections

ROLES = {"by": "g", "label": "y", "prediction": "p", "max_difference": 0.1}


def hidden(report):
    rows = [row for result in report.results for row in result.groups if row.is_hidden]
    return {"&".join(row.group.values()) for row in rows}


def test_a_small_group_is_hidden_with_the_next_smallest():
    table = selections(a=(3000, 5000), b=(211, 433), c=(2, 7), d=(450, 900))
    whole = FOUR_FIFTHS.evaluate(table)
    report = whole.hide_counts(10)
    assert hidden(report) == {"b", "c"}
    assert report.results[0].groups[3] == whole.results[0].groups[3]
    for format in ("text", "json", "markdown", "junit", "html"):
        text = re.sub(r"(?s)<(svg|style).*?</\1>|sha256:\w+", "", report.render(format))
        assert not re.search(r"211|433|2 of 7|28\.[56]|0\.285|0\.476|48\.7|0\.487", text)
    marked = fc.Suite(FOUR_FIFTHS.checks, favorable="positive").evaluate(table).hide_counts(10)
    assert "'c'" in marked.results[0].message
    assert "'c'" not in report.results[0].message


def test_a_report_with_no_small_count_keeps_its_figures():
    whole = fc.evaluate(DRIVERS, fc.equalized_odds(), **ROLES)
    assert whole.hide_counts(40).results == (replace(whole.results[0], tables={}),)
    assert hidden(whole.hide_counts(41)) == {"majority", "minority"}


def test_a_small_remainder_counts_as_a_small_count():
    table = selections(a=(497, 500), b=(200, 400), c=(450, 900))
    assert hidden(FOUR_FIFTHS.evaluate(table).hide_counts(10)) == {"a", "b"}


def test_small_groups_are_not_given_away_by_their_small_sum():
    table = selections(a=(1, 1), b=(0, 1), c=(450, 900), d=(40, 90))
    assert hidden(FOUR_FIFTHS.evaluate(table).hide_counts(10)) == {
        "(withheld)",
        "(withheld 2)",
        "d",
    }


def test_a_count_that_two_checks_give_together_is_hidden():
    table = confusions(a=(50, 50, 3, 97), b=(50, 50, 50, 60), c=(90, 90, 90, 90))
    checks = [fc.demographic_parity(), fc.equal_opportunity()]
    assert [hidden(fc.evaluate(table, c, **ROLES).hide_counts(10)) for c in (*checks, checks)] == [
        set(),
        set(),
        {"a", "b"},
    ]


@pytest.mark.parametrize(
    "checks",
    [
        [fc.demographic_parity(prediction="p"), fc.equal_opportunity(prediction="p", label="y")],
        [fc.demographic_parity(score="s", cutoff=cutoff) for cutoff in (0.5, 0.7)],
        [fc.demographic_parity(prediction="c", classes=["x", "z"])],
    ],
    ids=["false positives", "between cutoffs", "another class"],
)
def test_other_counts_that_follow_by_subtraction_are_hidden(checks):
    rows = [(1, 1, 0.9, "x", 50), (1, 0, 0.1, "z", 50), (0, 0, 0.1, "z", 50)]
    rows = [
        (g, *row)
        for g, n in (("a", 3), ("b", 30), ("c", 40))
        for row in (*rows, (0, 1, 0.6, "o", n))
    ]
    report = fc.evaluate(repeated("g y p s c", *rows), checks, by="g", max_difference=0.1)
    assert hidden(report.hide_counts(10)) == {"a", "b"}
    assert hidden(report.hide_counts(3)) == set()


def test_the_days_that_a_window_lacks_are_still_told(tmp_path):
    history = fc.History(tmp_path)
    history.add(FOUR_FIFTHS.tally(DRIVERS, partition="2026-01-20"))
    report = FOUR_FIFTHS.evaluate(history.window(days=14, until="2026-01-20"))
    assert report.hide_counts(10).notes[:2] == report.notes


def test_a_stored_report_still_tells_private_notes_from_others_whatever_their_digits():
    table = repeated("g p", ("a", "grade 1", 40), ("a", "grade 2", 40), ("b", "grade 1", 80))
    check = fc.demographic_parity(by="g", prediction="p", positive="grade 1", min_ratio=0.8)
    stored = fc.evaluate(table, check).to_dict()
    (kept,) = fc.Report.from_dict(stored).hide_counts(5).results[0].notes
    assert "'grade 2'" in kept
    del stored["shareable_notes"]  # then nothing says that the note is safe
    assert fc.Report.from_dict(stored).hide_counts(5).results[0].notes == ()


def test_people_who_were_left_out_are_hidden_too():
    table = selections(a=(300, 500), b=(211, 433), c=(2, 7), d=(450, 900))
    report = fc.Suite(FOUR_FIFTHS.checks, min_group_size=30).evaluate(table).hide_counts(10)
    assert hidden(report) == {"b"}
    assert "smaller than min_group_size: 'c' (hidden)" in str(report)


@given(st.lists(st.sampled_from([0, 3, 20, 21, 34, 55, 89, 144]), min_size=32, max_size=32))
def test_no_small_count_follows_from_all_the_counts_that_are_shown(sizes):
    """Solves for each small count, from every shown count at once, by least squares."""
    cells = list(itertools.product("abcd", "wxyz", (0, 1)))
    table = pl.DataFrame(cells, schema=["g", "h", "p"], orient="row").with_columns(
        n=pl.Series(sizes)
    )
    checks = [fc.demographic_parity(by=by) for by in ("g", "h", ["g", "h"])]
    whole = fc.evaluate(table, checks, prediction="p", count="n", max_difference=0.1)
    report = whole.hide_counts(10)
    assert [(r.verdict, r.blocking) for r in report.results] == [
        (r.verdict, r.blocking) for r in whole.results
    ]

    def sums(row):
        inside = np.array([{*row.group.values()} <= {g, h} for g, h, _ in cells]) * 1.0
        return [inside * np.tile(part, 16) for part in ([0, 1], [1, 0], [1, 1])]

    rows = [row for result in report.results for row in result.groups]
    shown = [np.ones(32), *(each for row in rows if not row.is_hidden for each in sums(row))]
    # A pair that no table lists is known to be empty.
    listed = sum(sums(row)[2] for row in report.results[2].groups) + np.zeros(32)
    shown = np.array([*shown, *np.diag(listed == 0)]).T
    # The number of all people is never hidden.
    for each in (e for row in rows for e in sums(row) if 0 < e @ sizes < min(10, sum(sizes))):
        assert not np.allclose(shown @ np.linalg.lstsq(shown, each, rcond=None)[0], each)


def test_gaps_to_a_hidden_group_go_too():
    table = selections(a=(3, 3), b=(20, 50), c=(300, 500), d=(450, 900))
    for options in ({}, {"compare": "rest"}, {"reference": "a"}):
        (result,) = fc.Suite(FOUR_FIFTHS.checks, **options).evaluate(table).hide_counts(10).results
        assert {(row.difference, row.ratio) for row in result.groups} == {(None, None)}
        assert (result.observed.value, result.observed.lower) == (None, None)


def test_further_tables_and_notes_with_figures_are_left_out_and_named():
    checks = [fc.calibration(max_error=0.1), fc.demographic_parity(within="h")]
    report = fc.evaluate(people(), checks, score="s", **ROLES).hide_counts(5)
    assert [(result.tables, result.notes) for result in report.results] == [({}, ())] * 2
    assert "'reliability'" in report.notes[-1]


@pytest.mark.parametrize("under", [1, 0, -5, 2.5, True, "10"])
def test_a_size_that_hides_nothing_is_refused(under):
    with pytest.raises(fc.SpecError, match="2 or more"):
        fc.evaluate(DRIVERS, fc.equalized_odds(), **ROLES).hide_counts(under)


def test_the_command_hides_counts_in_the_file_and_the_log(cli, tmp_path):
    FOUR_FIFTHS.to_yaml("suite.yaml")
    selections(a=(300, 500), b=(211, 433), c=(2, 7)).write_csv("t.csv")
    words = ("validate", "t.csv", "--suite", "suite.yaml", "--output", "r.json")
    status, _, err = cli(*words, "--hide-counts-under", 10)
    assert (status, "2 of 7" in err) == (1, False)
    assert json.loads((tmp_path / "r.json").read_text())["hidden_under"] == 10
    assert cli(*words, "--hide-counts-under", 0)[0] == 2


def shown(table, *checks):
    """For each check after the first, whether it keeps any figure."""
    checks = [fc.demographic_parity(name=f"c{at}", **each) for at, each in enumerate(checks)]
    report = fc.evaluate(table, checks, **ROLES).hide_counts(10)
    return [not all(row.is_hidden for row in result.groups) for result in report.results[1:]]


def test_two_recodings_of_a_column_cannot_be_subtracted():
    table = repeated("g p", (30, 1, 200), (30, 0, 200), (50, 1, 150), (50, 0, 150), (40, 1, 1))
    assert shown(table, *({"recode": {"g": {"edges": [edge]}}} for edge in (40, 41))) == [False]


@pytest.mark.parametrize(("others", "is_safe"), [(1, False), (25, True)])
def test_filters_that_leave_out_a_few_people_cannot_be_subtracted(others, is_safe):
    sizes = {"card": 40, "loan": 70, "other": others}
    rows = [(g, h, p, n) for g in "ab" for h, n in sizes.items() for p in (0, 1)]
    table = repeated("g h p", *rows)
    assert shown(table, {}, {"where": {"h": "card"}}, {"where": {"h": "loan"}}) == [True, is_safe]
    assert shown(table, {}, {"where": {"h": ["card", "loan"]}, "per": "h"}) == [is_safe]


def test_a_filter_cannot_be_taken_from_a_segment():
    rows = [(g, h, "ok", p, 100) for g in "ab" for h in "ns" for p in (0, 1)]
    table = repeated("g h k p", *rows, ("a", "n", "odd", 1, 1))
    assert shown(table, {"per": "h"}, {"where": {"h": "n", "k": "ok"}}) == [False]


def test_filters_that_share_no_row_hide_nothing():
    rows = [(g, f"h{at}", p, 100 + at) for g in "ab" for at in range(14) for p in (0, 1)]
    filters = ({"where": {"h": f"h{at}"}} for at in range(14))
    assert all(shown(repeated("g h p", *rows), {}, *filters))
