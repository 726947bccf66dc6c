"""Values that are nearly what the suite says, and words that stand for a null."""

import itertools
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairchecks as fc
from fairchecks import analysis
from fairchecks._util.text import near_miss
from tests.helpers import judge, people, rates, repeated, selections


def decided(*values):
    """Group a has one of each value, and group b one more of the first."""
    rows = [("a", value, 1) for value in values] + [("b", value, 1) for value in values]
    return repeated("g p", *rows, ("b", values[0], 1))


def notes(table, *criterion, **options):
    return " ".join(judge(table, *criterion, **options).notes)


@pytest.mark.parametrize(
    ("values", "positive", "other"),
    [
        ([">50K", ">50K.", "<=50K"], ">50K", ">50K."),
        ([">50K.", ">50k", "<=50K"], ">50K.", ">50k"),
        (["yes", "Yes.", "no"], True, "Yes."),
        (["Medium", "High", "Low"], ["Medium", "Hihg"], "High"),
        (["Medium", "High", "Low"], ["Medium", "Hight"], "High"),
        (["Medium", "approved"], ["Medium", "aproved"], "approved"),
        (["Medium", "HIGH"], ["Medium", "Higj"], "HIGH"),
    ],
)
def test_a_near_miss_of_a_positive_value_is_refused_until_negative_settles_it(
    values, positive, other
):
    with pytest.raises(fc.DataError, match=f"{other}.*negative"):
        judge(pl.concat([decided(*values)] * 2), positive=positive)
    found = judge(decided(*values), positive=positive, negative=values[1:])
    assert rates(found)["a"] == 1 / len(values)


@pytest.mark.parametrize(
    ("values", "positive"),
    [
        (["eligible", "ineligible"], "eligible"),
        (["Medium", "Low"], ["Medium", "High"]),
        (["hired", "fired"], "hired"),  # the listed one occurs
        (["top", "bed"], ["top", "bad"]),  # too short
        (["10001", "10003"], [10001, 10002]),
        (["2", "3."], [2, 4]),
    ],
)
def test_other_values_are_no_near_miss(values, positive):
    assert rates(judge(decided(*values), positive=positive))["a"] == 0.5


@given(st.text("abc", min_size=4, max_size=6), st.text("abc", min_size=3, max_size=7))
def test_a_typo_is_one_edit_or_one_swap(word, other):
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    near = {h + c + t[n:] for (h, t), c, n in itertools.product(cuts, ["", *"abc"], (0, 1))}
    near |= {head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if tail[1:]}
    for each in (other, *near):
        assert bool(near_miss([word], [each])) == (each in near - {word})


def test_one_night_may_lack_a_value_that_the_window_has(tmp_path):
    suite = fc.Suite(
        fc.demographic_parity(by="g", min_ratio=0.5), prediction="p", positive=["tier_a", "tier_b"]
    )
    history = fc.History(tmp_path)
    history.add(suite.tally(decided("tier_a", "tier_b", "tier_c"), partition=1))
    history.add(suite.tally(decided("tier_a", "tier_c"), partition=2))
    (result,) = suite.evaluate(history.window(last=2)).results
    assert [row["verdict"] for row in result.tables["trend"]] == ["pass", "pass"]


def test_with_negative_a_third_value_is_an_error_in_each_column_that_it_is_for():
    table = pl.concat([decided("ok", "no", "withdrawn")] * 2)
    table = table.with_columns(y="p", q="p", old=pl.lit("ok"))
    sound = table.with_columns(p=pl.col("p").replace("withdrawn", "no"))
    both = {"positive": "ok", "negative": "no"}
    for rows, criterion, options, column in [
        (table, "demographic_parity", both, "'p'"),
        (sound, "equal_opportunity", both, "'y'"),
        (sound, "equal_opportunity", {"positive": "ok", "negative_label": "no"}, "'y'"),
        (
            sound,
            "counterfactual_fairness",
            both | {"counterfactual": "q", "max_flip_rate": 0.1},
            "'q'",
        ),
        (
            sound,
            "demographic_parity",
            both | {"baseline_prediction": "q", "max_worsening": 0},
            "'q'",
        ),
    ]:
        with pytest.raises(fc.DataError, match=f"{column} holds 'withdrawn', which neither"):
            judge(rows, criterion, **options)
    own = {"positive_label": "ok", "negative_label": ["no", "withdrawn"]}
    assert judge(sound, "equal_opportunity", **both, **own).groups
    with pytest.raises(fc.DataError, match="which neither"):
        analysis.audit(table, by="g", prediction="p", **both)
    assert rates(judge(decided(1, 2), negative=2)) == {"a": 0.5, "b": 2 / 3}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prediction": "p", "positive": "yes", "negative": [1.0]}, "positive too"),
        ({"prediction": "p", "negative": True}, "positive too"),
        ({"prediction": "p", "negative": "no", "classes": "all"}, "cannot go with negative"),
        ({"prediction": "p", "negative_label": "no"}, "Set label"),
        ({"score": "s", "cutoff": 0.5, "negative": "no"}, "no prediction is set"),
    ],
)
def test_a_negative_that_contradicts_or_has_no_column_is_refused(options, words):
    own = {"by": "g", "min_ratio": 0.8}
    with pytest.raises(fc.SpecError, match=words):
        fc.Suite(fc.demographic_parity(**own, **options))
    with pytest.raises(fc.SpecError, match=words):
        fc.Suite(fc.demographic_parity(**own), **options)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "other", ["\\N", "NULL", "null", "#N/A", " <NA>", "nan", "NaT", "#REF!", "\ufeff1", "ï»¿1"]
)
def test_a_null_word_or_an_invisible_mark_makes_no_second_group(other, exact):
    result = judge(selections(**{"1": (5, 10), other: (5, 10)}), exact_groups=exact)
    assert (result.reason, result.blocking) == ("too_few_groups", True)
    assert result.notes


def test_a_whole_number_is_one_group_however_many_zeros_follow_it():
    assert rates(judge(selections(**{"1": (1, 3), "1.0": (1, 1), "1.00": (0, 1)}))) == {"1": 0.4}
    assert len(judge(selections(**dict.fromkeys(["1", "01", "1.1", "1.10"], (1, 2)))).groups) == 4
    assert len(judge(selections(**{"1": (1, 2), "1.0": (1, 2)}), exact_groups=True).groups) == 2


@pytest.mark.parametrize("pair", [("EU", "NA"), ("EU", "None"), ("North", "north."), ("1", "True")])
def test_a_doubtful_group_stays_with_a_note(pair):
    result = judge(selections(**dict.fromkeys(pair, (5, 10))))
    assert len(result.groups) == 2
    assert result.reason == (None if pair[0] == "EU" else "too_few_groups")
    assert f"'{pair[1]}'" in result.notes[0]


def test_a_null_word_that_the_suite_names_is_a_value():
    table = selections(present=(5, 10), null=(5, 10))
    assert judge(table, expected_groups=["null"]).verdict == "pass"
    assert judge(table, reference="NULL").verdict == "pass"
    outcomes = decided("hired", "NA")
    with pytest.raises(fc.DataError, match="in 2 rows, counting words such as NA"):
        judge(outcomes, positive="hired")
    assert rates(judge(outcomes, positive="hired", negative="NA"))["a"] == 0.5
    assert rates(judge(outcomes, classes=["NA"]))["a"] == 0.5


def test_t_and_f_are_booleans_only_in_a_column_of_booleans():
    for options in ({}, {"positive": True}, {"positive": "t"}, {"negative": False}):
        assert rates(judge(decided("t", "f"), **options)) == {"a": 0.5, "b": 2 / 3}
    letters = judge(decided("0", "F", "X", "1"), positive="0", negative=["F", "X", "1"])
    assert rates(letters)["a"] == 0.25
    assert len(judge(decided("0", "F", "T", "1"), classes="all").groups) == 8


@pytest.mark.parametrize("words", [("yes", "No"), ("TRUE", "false"), ("t", "f")])
def test_a_label_of_words_is_a_number_for_a_mean_error(words):
    table = people()
    spelt = table.with_columns(y=pl.when("y").then(pl.lit(words[0])).otherwise(pl.lit(words[1])))
    found, expected = (rates(judge(t, "parity", metric="mean_error")) for t in (spelt, table))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("offset", "verdict"), [(0.0, "fail"), (1e12, "fail"), (-1e14, "fail"), (1e17, "inconclusive")]
)
def test_an_offset_hides_no_gap_between_means(offset, verdict):
    scores = [offset + each for each in (0, 2, 0.75, 2.75)]
    table = pl.DataFrame({"g": list("aabb") * 50, "s": scores * 50})
    result = judge(table, "parity", metric="mean_score", on_inconclusive="warn")
    assert (result.verdict, result.blocking) == (verdict, True)
    assert verdict != "fail" or abs(result.observed.value - 0.75) <= 2 * math.ulp(offset)


@pytest.mark.parametrize("offset", [0, 1e3, 1e6, 1e9])
def test_means_exactly_at_the_limit_still_pass(offset):
    table = pl.DataFrame(
        {"g": list("aabb") * 50, "s": [offset + x for x in (0.2, 7, 0.3, 7.1)] * 50}
    )
    assert judge(table, "parity", metric="mean_score").verdict == "pass"


@pytest.mark.parametrize(
    "pair",
    ["1.5 1.50", "1 1,0", "0 -0.0", "100000 1e+05", "t True", "2026-01-31 2026-01-31T00:00:00"],
)
def test_two_spellings_of_a_number_or_a_day_get_a_note(pair):
    assert "spell them alike" in notes(selections(**dict.fromkeys(pair.split(), (1, 2))))


def test_a_class_with_a_full_stop_is_a_near_miss():
    with pytest.raises(fc.DataError, match="apart from a full stop"):
        judge(decided("hi", "hi.", "lo"), classes=["hi"])


def test_a_window_does_not_carry_a_night_that_lost_its_features(tmp_path):
    suite, history = (
        fc.Suite(fc.proxy(by="g", features="h", max_strength=0.3)),
        fc.History(tmp_path),
    )
    for night, table in enumerate([people(), people().with_columns(h=None)]):
        history.add(suite.tally(table, partition=night))
    assert suite.evaluate(history.window(last=2)).results[0].reason == "empty_table"
