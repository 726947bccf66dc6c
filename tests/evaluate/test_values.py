"""What raw values mean."""

import datetime as dt
from decimal import Decimal

import polars as pl
import pytest

from fairchecks import DataError
from tests.helpers import FAIR, UNFAIR, judge, rates, repeated, selections

NAN, INF = float("nan"), float("inf")


def coded(yes, no, dtype=None):
    return UNFAIR.with_columns(p=pl.Series([yes if p else no for p in UNFAIR["p"]], dtype=dtype))


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        (True, False),
        (1, -1),
        (1.0, -0.0),
        ("1", "0"),
        ("1.0", "0.0"),
        ("TRUE", "false"),
        (" Yes", "NO "),
        (Decimal("1.00"), Decimal("0.00")),
    ],
)
def test_usual_spellings_of_yes_and_no_need_no_option(yes, no):
    assert rates(judge(coded(yes, no))) == {"a": 0.6, "b": 0.3}


@pytest.mark.parametrize(
    ("yes", "no", "positive"),
    [
        ("approve", "deny", "approve"),
        ("Approve ", "deny", "approve"),
        (2, 1, 2),
        (2, 1, "2"),
        ("2.0", "1.0", 2),
        (0, 1, False),
        (False, True, 0),
        (0.5, 0.25, 0.5),
        ("NO", "SE", "NO"),
    ],
)
def test_positive_matches_by_meaning(yes, no, positive):
    assert rates(judge(coded(yes, no), positive=positive)) == {"a": 0.6, "b": 0.3}


def test_the_report_lists_negative_values_and_positive_ones_that_never_occur():
    assert judge(coded("High", "Low"), positive=["High", "Medium"]).notes == (
        "In 'p', 'Low' counted as negative.",
        "In 'p', no row holds the positive value 'Medium'.",
    )


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (coded("approve", "deny"), {}, "'approve' and 'deny'.*Set positive"),
        (coded("approve", "deny"), {"positive": "approved"}, "'approved'.*Did you mean 'approve'"),
        (coded("approve", "deny"), {"positive": 1}, "never holds '1'"),
        (coded(0.9, 0.1), {}, "probabilities.*cutoff"),
        (coded(1.0, 0.1), {"positive": 1}, "probabilities.*cutoff"),
        (coded(2, 1), {}, "'1' and '2'.*positive.*cutoff"),
        (repeated("g p", ("a", 1, 1), ("a", 0, 1), ("b", -1, 1)), {}, "'-1', '0' and '1'"),
        (coded(1, None), {}, "60 rows.*missing_values"),
        (coded(1.0, NAN), {}, "60 rows.*missing_values"),
        (coded("x", " "), {"positive": "x"}, "60 rows.*missing_values"),
        (coded(0.9, NAN), {"score": "p", "cutoff": 0.5}, "60 rows.*missing_values"),
        (coded("0.9", "0,1"), {"score": "p", "cutoff": 0.5}, "not a number in 60 rows"),
        (coded(dt.date.min, dt.date.max), {"score": "p", "cutoff": 0.5}, "must hold numbers"),
        (coded([1, 0], [0, 1]), {}, "one value for each row"),
        (FAIR.with_columns(g=None), {"missing_group": "error"}, "120 people have a null.*'g'"),
        (FAIR, {"by": "gg"}, "no column 'gg' .set in by.*'g'"),
    ],
)
def test_values_that_cannot_be_read_are_an_error_with_the_fix(table, options, words):
    with pytest.raises(DataError, match=words):
        judge(table, **options)


def test_a_label_coded_differently_from_the_prediction_points_to_positive_label():
    table = coded("approve", "deny").with_columns(y=1)
    with pytest.raises(DataError, match="set positive_label"):
        judge(table, "equal_opportunity", positive="approve")


def test_a_batch_with_no_one_selected_is_a_verdict_and_not_an_error():
    assert judge(coded(0, 0), positive=1).reason == "constant_prediction"


@pytest.mark.parametrize("positive", [None, "approve"])
def test_an_error_does_not_quote_a_column_of_identifiers(positive):
    table = FAIR.with_columns(p=pl.format("000-12-{}", pl.int_range(pl.len())))
    with pytest.raises(DataError, match="120 different values") as error:
        judge(table, positive=positive)
    assert "000-12" not in str(error.value)


def test_missing_labels_do_not_matter_to_a_check_that_uses_none():
    assert judge(FAIR.with_columns(y=None)).verdict == "pass"


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.String, pl.Decimal(5, 2)])
def test_a_score_at_the_cutoff_is_selected_in_every_type(dtype):
    table = coded("0.70", "0.69").with_columns(pl.col("p").cast(dtype))
    assert rates(judge(table, score="p", cutoff=0.7)) == {"a": 0.6, "b": 0.3}


def test_nan_is_never_above_the_cutoff():
    table = pl.concat([coded(0.9, 0.1), repeated("g p", ("b", NAN, 24))])
    result = judge(table, score="p", cutoff=0.5, missing_values="exclude")
    assert (rates(result), result.excluded[0].people) == ({"a": 0.6, "b": 0.3}, 24)


@pytest.mark.parametrize("option", ["count", "weight"])
@pytest.mark.parametrize(
    ("bad", "words"),
    [(-1.0, "negative"), (NAN, "NaN"), (None, "null"), (INF, "infinite"), ("x", "not a number")],
)
def test_a_bad_count_or_weight_is_an_error(option, bad, words):
    good = "1" if bad == "x" else 1.0
    table = FAIR.with_columns(n=pl.Series([good] * 119 + [bad]))
    with pytest.raises(DataError, match=f"{option} column 'n' is .*{words}.* in 1 row"):
        judge(table, **{option: "n"})


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("count", 1.5, "not a whole number"),
        ("count", 2**62, "more people than can be counted"),
        ("weight", 1e200, "over 1e70"),
        ("weight", 1e-200, "Rescale"),
    ],
)
def test_amounts_that_would_be_summed_wrongly_are_refused(option, value, words):
    with pytest.raises(DataError, match=words):
        judge(FAIR.with_columns(n=pl.lit(value)), **{option: "n"})


def test_narrow_counts_do_not_overflow():
    result = judge(UNFAIR.with_columns(n=pl.lit(127, pl.Int8)), count="n")
    assert result.groups[0].denominator == 80 * 127


def test_weights_change_the_rates():
    table = FAIR.with_columns(w=pl.when(g="b", p=0).then(3.5).otherwise(1.0))
    assert rates(judge(table, weight="w")) == pytest.approx({"a": 0.6, "b": 24 / (24 + 56)})


def test_spellings_merge_under_the_commonest_with_a_note():
    spellings = {"español ": (1, 1), "Espan\u0303ol": (1, 1), "Español": (1, 2), "English": (1, 4)}
    result = judge(selections(**spellings), reference="ESPAÑOL")
    assert rates(result) == {"English": 0.25, "Español": 0.75}
    assert "as 'Español'" in result.notes[0]
    assert len(judge(selections(**spellings), exact_groups=True).groups) == 4


def test_tied_spellings_merge_under_the_first_by_code_point():
    assert list(rates(judge(selections(f=(1, 2), F=(1, 2), m=(1, 2))))) == ["F", "m"]


def test_null_nan_and_blank_are_one_missing_group():
    numbers = FAIR.with_columns(g=pl.Series([1.0, 2.0, NAN, None] * 30))
    assert list(rates(judge(numbers))) == ["1", "2", "None"]
    texts = FAIR.with_columns(g=pl.Series(["a", "NA", "", " ", "\u00a0", None] * 20))
    assert [row.people for row in judge(texts).groups] == [20, 20, 80]


@pytest.mark.parametrize(
    ("a", "b", "references"),
    [
        (1, 2, [1, 1.0, "1", "1.0"]),
        (1.0, 2.5, [1, "1"]),
        ("1.0", "2.0", [1]),
        ("01", "1", ["01"]),
        ("1.10", "1.1", ["1.10"]),
        (True, False, [True, "true", "True"]),
        (dt.date(2026, 1, 31), dt.date(2026, 2, 1), [dt.date(2026, 1, 31), "2026-01-31"]),
    ],
)
def test_a_group_in_a_suite_matches_by_its_plain_text(a, b, references):
    table = UNFAIR.with_columns(g=pl.Series([a if g == "a" else b for g in UNFAIR["g"]]))
    for reference in references:
        result = judge(table, reference=reference, expected_groups=[reference], direction="below")
        assert (result.verdict, result.observed.value) == ("fail", pytest.approx(0.3))
