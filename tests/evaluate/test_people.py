"""Proxies, individuals and counterfactuals: a planted bias is caught, and a fair model passes."""

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import approximately, figures, judge, rates, repeated

SIZE = 8000


def crowd(minority=0.3, size=SIZE):
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=size) for name in "abcde"}
    group = np.where(rng.random(size) < minority, "minor", "major")
    return pl.DataFrame(
        {
            "g": group,
            "coin": rng.integers(0, 2, size),
            "noise": rng.integers(0, 5000, size),
            **numbers,
        }
    )


MINOR = pl.col("g") == "minor"


def proxy(table, *features, **options):
    return judge(table, "proxy", features=features, max_strength=0.2, **options)


def test_a_postcode_that_gives_the_group_away():
    table = repeated(
        "g zip", ("a", "north", 950), ("a", "south", 50), ("b", "north", 50), ("b", "south", 950)
    )
    result = proxy(table, "zip")
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(0.9))
    assert result.observed.lower < 0.9 < result.observed.upper


def test_a_numeric_proxy_has_the_strength_of_the_best_cut_and_is_named():
    table = crowd().with_columns(pl.col("c") + 2 * MINOR)
    result = proxy(table, *"abcde")
    # Two normal curves 2 apart, cut in the middle.
    assert result.observed.value == pytest.approx(0.683, abs=0.04)
    assert "uses 'c'." in result.message
    assert result.tables["features"][0]["features"] == ["c"]


@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
def test_noise_with_thousands_of_levels_is_no_proxy(kind):
    result = proxy(crowd().cast({"noise": kind}), "noise", *"abc", confidence=0.95)
    assert result.verdict == "pass"
    assert result.observed.value < 0.05


def test_a_strong_proxy_of_a_group_of_one_percent_is_caught():
    table = crowd(0.01, 20_000).with_columns(zip=(MINOR & (pl.col("a") > -1)) | (pl.col("b") > 2))
    assert proxy(table, "zip", "noise", confidence=0.95).observed.value == pytest.approx(
        0.82, abs=0.1
    )


def test_codes_that_look_like_numbers_are_tried_as_categories():
    table = crowd().with_columns(zip=pl.col("noise") % 100 * 2 + MINOR)
    assert proxy(table, "zip").observed.value > 0.95


def test_features_that_only_work_together_are_caught():
    table = crowd().with_columns(other=(pl.col("coin") + MINOR) % 2)
    assert proxy(table, "coin").verdict == proxy(table, "other").verdict == "pass"
    result = proxy(table, "a", "coin", "b", "other")
    assert (result.observed.value, "uses 'coin' and 'other'" in result.message) == (1, True)


def test_many_weak_features_add_up():
    table = crowd().with_columns(pl.col(*"abcde") + 0.3 * MINOR)
    assert proxy(table, "a").verdict == "pass"
    assert proxy(table, *"abcde").observed.value == pytest.approx(0.26, abs=0.05)


def test_a_feature_that_is_missing_more_often_in_one_group_is_a_proxy():
    assert proxy(crowd().with_columns(a=pl.when(~MINOR).then("a")), "a").observed.value == 1


def alike(table, *features, **options):
    return judge(table, "individual_fairness", features=features or list("abc"), **options)


def test_rejecting_a_whole_small_group_is_caught_though_consistency_barely_moves():
    fair = crowd(0.05).with_columns(p=pl.col("a") + pl.col("b") > 0)
    passed, failed = alike(fair), alike(fair.with_columns(pl.col("p") & ~MINOR))
    assert (passed.verdict, failed.verdict) == ("pass", "fail")
    assert failed.observed.value == pytest.approx(0.5, abs=0.06)
    before, after = (result.tables["consistency"][0]["consistency"] for result in (passed, failed))
    assert 0.9 < before < after + 0.07


def test_a_gap_that_the_features_explain_passes():
    table = crowd().with_columns(pl.col("a") - 0.8 * MINOR).with_columns(p=pl.col("a") > 0)
    assert judge(table).verdict == "fail"
    assert alike(table, confidence=0.95).verdict == "pass"


def test_a_features_unit_changes_nothing():
    table = crowd().with_columns(p=pl.col("a") - 0.5 * MINOR > 0)
    assert rates(alike(table.with_columns(pl.col("b") * 1e6 + 1e9))) == pytest.approx(
        rates(alike(table))
    )


def test_people_with_equal_features_are_matched_with_all_of_each_other():
    rows = [("a", "x", 1, 8), ("a", "x", 0, 2), ("b", "x", 1, 10), ("b", "x", 0, 10)]
    rows += [("a", "y", 0, 30), ("b", "y", 0, 20)]
    result = alike(repeated("g job p", *rows), "job")
    assert [row.difference for row in result.groups] == pytest.approx(
        [0.3 * 10 / 40, -0.3 * 20 / 40]
    )


@pytest.mark.parametrize("apart", [pl.col("a") + 12 * MINOR, pl.col("g") + "!"])
def test_groups_with_nobody_alike_never_pass(apart):
    table = crowd().with_columns(a=apart, p=pl.col("b") > 0)
    result = alike(table, on_inconclusive="warn")
    assert (result.reason, result.blocking) == ("no_overlap", True)


def test_a_price_is_matched_where_there_is_no_decision():
    table = crowd().with_columns(s=1e6 + 20 * pl.col("a") + 30 * MINOR)
    result = alike(table, prediction=None, max_difference=10)
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(30, abs=1))


def test_many_features_are_matched_for_a_sample_and_the_report_says_so():
    extra = {f"x{at}": np.random.default_rng(at + 1).normal(size=SIZE) for at in range(8)}
    table = crowd().with_columns(**extra).with_columns(p=(pl.col("a") > 0) & ~MINOR)
    result = alike(table, *"abc", *extra)
    assert (result.verdict, "seeded sample" in " ".join(result.notes)) == ("fail", True)


def test_a_missing_feature_is_an_error_or_is_counted():
    table = crowd().with_columns(pl.when(pl.col("coin") == 1).then("c"), p=pl.col("a") > 0)
    with pytest.raises(fc.DataError, match="feature column 'c'.*missing_values"):
        alike(table)
    left_out = alike(table, missing_values="exclude").excluded
    assert sum(each.people for each in left_out) == table["c"].null_count()


def test_row_order_library_and_the_other_checks_change_nothing():
    table = crowd(size=1500).with_columns(pl.col("a").round(1), p=pl.col("a") + pl.col("d") > 0)
    checks = [fc.proxy(), fc.individual_fairness()]
    shared = {
        "by": "g",
        "prediction": "p",
        "features": ["a", "coin"],
        "max_strength": 0.2,
        "max_difference": 0.1,
    }
    expected = approximately(figures(fc.evaluate(table, checks, **shared)))
    shuffled = table.sample(fraction=1, shuffle=True, seed=1).to_pandas()
    assert (
        figures(fc.evaluate(shuffled, [*checks, fc.demographic_parity(by="coin")], **shared))[:2]
        == expected
    )


@pytest.mark.parametrize("criterion", ["proxy", "individual_fairness"])
@pytest.mark.parametrize("rows", [0, 1, 2, 3, 7])
def test_a_tiny_table_gets_a_verdict_and_never_a_sure_pass(criterion, rows):
    table = crowd(0.5).head(rows).with_columns(p=pl.col("a") > 0)
    limit = {"max_strength": 0.2} if criterion == "proxy" else {}
    assert (
        judge(table, criterion, features=["a", "b"], confidence=0.95, **limit).verdict
        == "inconclusive"
    )


def flips(table, **options):
    return judge(
        table, "counterfactual_fairness", **{"counterfactual": "q", "max_flip_rate": 0.05} | options
    )


def test_the_worst_groups_flip_rate_counts():
    rows = [("a", 1, 1, 50), ("a", 0, 0, 50), ("b", 0, 1, 20), ("b", 0, 0, 30), ("b", 1, 1, 50)]
    result = flips(repeated("g p q", *rows))
    assert (result.verdict, rates(result)) == ("fail", {"a": 0, "b": 0.2})
    assert "'b' is 15 flips over the limit" in result.message
    assert flips(repeated("g p q", *rows), max_flip_rate=0.2).verdict == "pass"


def test_scores_flip_at_the_cutoff_and_classes_when_they_differ():
    table = repeated("g s q", ("a", 0.9, 0.6, 3), ("a", 0.6, 0.4, 1), ("b", 0.1, 0.2, 4))
    assert rates(flips(table, cutoff=0.5)) == {"a": 0.25, "b": 0}
    table = repeated("g p q", ("a", "x", "y", 1), ("a", "z", "z", 1), ("b", "y", "y", 2))
    assert rates(flips(table, classes="all")) == {"a": 0.5, "b": 0}


LIBRARIES = {
    "polars": lambda table: table,
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": lambda table: table.to_pandas().set_axis(range(table.height, 0, -1)),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_model_that_uses_a_proxy_flips_only_when_the_proxy_follows_the_attribute(library):
    table = crowd(size=500).with_columns(
        north=MINOR, g=pl.col("g").cast(pl.String if library == "arrow" else pl.Categorical)
    )

    def predict(rows):
        return np.asarray(rows["a"]) - np.asarray(rows["north"]) > 0

    table = LIBRARIES[library](table.with_columns(p=predict(table)))
    alone = fc.with_counterfactual(table, predict, by="g", name="q")
    assert (type(alone), flips(alone).observed.value) == (type(table), 0)
    moves = {"north": lambda changed, _: np.asarray(changed["g"]) == "minor"}
    for to in (None, {"minor": "major", "major": "minor"}):
        caused = fc.with_counterfactual(table, predict, by="g", to=to, dependents=moves, name="q")
        # Those whose first feature lies from 0 to 1.
        assert flips(caused).observed.value == pytest.approx(0.34, abs=0.06)


def test_every_other_group_is_tried():
    table = pl.DataFrame({"g": ["a", "b", "c", None]})
    made = fc.with_counterfactual(table, lambda rows: (rows["g"] == "c").fill_null(False), by="g")
    assert made["counterfactual"].to_list() == [True, True, False, True]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"to": {"minor": "minor", "major": "major"}}, fc.SpecError, "Nobody"),
        ({"to": {"minor": "major"}}, fc.SpecError, "'major' no new value"),
        ({"by": "gg"}, fc.DataError, "no column 'gg'"),
        ({"dependents": {"aa": len}}, fc.DataError, "no column 'aa'"),
        ({"dependents": {"a": lambda *_: [1]}}, fc.DataError, "one value for each row"),
        ({"name": "a"}, fc.DataError, "already has"),
    ],
)
def test_a_counterfactual_that_could_mislead_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        fc.with_counterfactual(crowd(size=50), lambda rows: rows["a"] > 0, **{"by": "g"} | options)


def test_of_several_groups_the_score_that_crosses_the_cutoff_is_kept():
    table = pl.DataFrame({"g": list("abc"), "x": [0, -1, -1]})

    def predict(rows):
        return rows["x"] + rows["g"].replace_strict({"a": 0.55, "b": 0.45, "c": 0.95})

    with pytest.raises(fc.SpecError, match="Set cutoff"):
        fc.with_counterfactual(table, predict, by="g")
    assert fc.with_counterfactual(table, predict, by="g", cutoff=0.5)["counterfactual"][0] == 0.45


def test_only_flips_into_or_out_of_a_listed_class_count():
    table = repeated(
        "g p q", ("a", "y", "z", 1), ("a", "z", "x", 1), ("b", "x", "x", 1), ("b", "y", "y", 1)
    )
    assert rates(flips(table, classes=["x"])) == {"a": 0.5, "b": 0}


SECONDS = (20_000 + 1000 * pl.col("a") + 30_000 * MINOR).cast(pl.Int64)


@pytest.mark.parametrize(
    "feature",
    [
        pl.when(pl.int_range(SIZE) == 0).then(pl.lit("N/A")).otherwise(SECONDS.cast(pl.String)),
        SECONDS.cast(pl.String).str.zfill(7),
        pl.format("zone {}", SECONDS),
        pl.from_epoch(SECONDS),
        pl.from_epoch(SECONDS).dt.time(),
        pl.duration(seconds=SECONDS),
    ],
    ids=["one word", "padded", "text", "datetime", "time", "duration"],
)
def test_a_proxy_with_a_level_for_nearly_everyone_is_caught_in_any_type(feature):
    assert proxy(crowd().with_columns(x=feature), "x").observed.value > 0.9


def test_features_that_were_not_paired_are_named():
    table = crowd(size=200).with_columns(**{f"x{at}": "coin" for at in range(41)})
    assert "and not 'x40'" in proxy(table, *(f"x{at}" for at in range(41))).notes[0]


def test_one_sentinel_value_does_not_spoil_the_matches():
    table = crowd().with_columns(pl.col("a") + MINOR).with_columns(p=pl.col("a") > 0.5)
    table[0, "a"] = 99_999
    assert alike(table, "a", "b").observed.value < 0.02


def test_a_fair_model_passes_though_many_features_make_matches_poor():
    extra = {f"x{at}": np.random.default_rng(at + 1).normal(size=4000) for at in range(19)}
    table = (
        crowd(0.5, 4000)
        .with_columns(pl.col("a") + MINOR, **extra)
        .with_columns(p=pl.col("a") > 0.5)
    )
    result = alike(table, "a", *extra)
    assert (result.verdict, result.observed.lower) == ("pass", 0)


def test_opposite_treatment_of_matches_cancels_but_is_reported():
    table = crowd().with_columns(p=(pl.col("a") > 0) ^ MINOR)
    result = alike(table, "a")
    assert min(row["disagreement"] for row in result.tables["matches"]) > 0.99
    assert "Opposite gaps cancel" in result.notes[0]
