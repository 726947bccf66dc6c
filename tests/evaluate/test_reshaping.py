"""`where`, `recode`, `label_cutoff` and `compare: overall`, by hand arithmetic."""

import datetime as dt
import json

import duckdb
import narwhals.stable.v2 as nw
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import fairchecks as fc
from fairchecks import analysis
from tests.engines.reshaped import banded
from tests.helpers import (
    ROOT,
    UNFAIR,
    Watched,
    approximately,
    judge,
    people,
    rates,
    repeated,
    selections,
)

LOANS = repeated(
    "g action", ("a", 1, 70), ("a", 3, 30), ("a", 4, 60), ("b", 1, 24), ("b", 3, 26), ("b", 6, 10)
)
DECIDED = {"prediction": "action", "positive": 1, "negative": [3, 4, 6], "min_ratio": 0.8}


def suite_of(*checks, **shared):
    return fc.Suite(
        [fc.demographic_parity(**each) for each in checks], **{"by": "g"} | DECIDED | shared
    )


def test_each_condition_says_what_it_left_out_and_an_absent_value_gets_a_note():
    result = judge(LOANS, **DECIDED, where={"action": [1, 3, 9], "g": {"not": "c"}})
    assert result.observed.value == pytest.approx(0.48 / 0.7)
    assert [(row["condition"], row["rows"]) for row in result.tables["where"]] == [
        ("action=1|3|9", 70),
        ("g!=c", 0),
    ]
    assert (
        "The conditions of where excluded 70 rows by 'action=1|3|9' and 0 rows by 'g!=c'."
        in result.notes
    )
    assert "'action' never holds '9' (set in where)." in result.notes


def test_a_filter_that_leaves_nobody_blocks_and_says_why():
    result = judge(LOANS, **DECIDED, where={"action": {"above": 9}}, on_inconclusive="warn")
    assert (result.reason, result.blocking) == ("empty_table", True)
    assert "No row meets every condition" in result.message


def test_rows_that_do_not_count_may_hold_anything():
    table = pl.concat(
        [UNFAIR.with_columns(k=1, n=1), pl.DataFrame({"g": None, "p": 7, "k": 2, "n": -1})],
        how="vertical_relaxed",
    )
    assert judge(table, where={"k": 1}, count="n", missing_group="error").verdict == "fail"


def test_a_check_adds_to_its_suites_filter_and_replaces_it_by_column():
    checks = (
        {},
        {"where": {"g": ["a", "b"]}},
        {"where": {"action": [1, 4]}},
        {"where": {"action": None, "g": "a"}},
        {"where": None},
    )
    suite, watched = suite_of(*checks, where={"action": [3, 1]}), Watched(LOANS)
    ends = [name.partition("=1")[2] for name in suite.names]
    assert ends == [
        ", where action=1|3)",
        ", where action=1|3 & g=a|b)",
        ", where action=1|4)",
        ", where g=a)",
        ")",
    ]
    counted = [
        sum(row.people for row in each.groups) for each in suite.evaluate(watched.frame).results
    ]
    assert (counted, len(watched.scans)) == ([150, 150, 154, 160, 220], 1)


def test_values_match_as_groups_do_and_a_near_miss_does_not_pass_unseen():
    table = pl.concat([UNFAIR.with_columns(k=pl.lit(k)) for k in ("Card ", "lease")])
    assert judge(table, where={"k": "card"}).groups[0].people == 80
    assert judge(table, where={"k": "card"}, exact_groups=True).reason == "empty_table"
    assert any(
        "'lease' was read as another" in note
        for note in judge(table, where={"k": {"not": "laese"}}).notes
    )
    for options in (
        {"where": {"k": {"not": "lease."}}},
        {"per": "k", "recode": {"k": {"missing": "lease."}}},
    ):
        with pytest.raises(fc.DataError, match="apart from a full stop"):
            judge(table, **options)


def test_an_edge_is_rounded_as_its_column_is_and_a_time_goes_by_its_day_in_utc():
    late = dt.datetime(2026, 1, 31, 23, tzinfo=dt.UTC)
    table = UNFAIR.with_columns(
        x=pl.lit(0.7, pl.Float32), t=pl.lit(late).dt.convert_time_zone("Asia/Tokyo")
    )
    assert judge(
        table, where={"x": {"at_least": 0.7, "at_most": 0.7}, "t": {"at_most": "2026-01-31"}}
    ).groups
    with pytest.raises(fc.DataError, match="compared with a day"):
        judge(table, where={"x": {"above": "2026-01-31"}})


def test_a_tally_serves_its_own_filter_and_bands_and_any_pooling(tmp_path):
    table = people().with_columns(id=pl.format("person {}", "ssn"))
    own = {"where": {"id": {"not": "person 7"}}, "recode": {"n": {"edges": [1, 2]}}}
    shared = {"by": "n", "prediction": "p", "positive": None, "negative": None}
    suite_of(own, **shared).tally(table, partition=1).save(tmp_path / "t.json")
    text = (tmp_path / "t.json").read_text()
    assert (json.loads(text)["version"], "person 20" in text) == (2, False)
    tally = fc.Tally.load(tmp_path / "t.json")
    pooled = suite_of(
        own | {"recode": {"n": {"edges": [1, 2], "merge": {"few": ["<1", "1 to <2"]}}}}, **shared
    )
    assert pooled.evaluate(tally).results == pooled.evaluate(table).results
    for other in (
        {"where": {"id": {"not": "person 8"}}},
        {"recode": {"n": {"edges": [1]}}},
        {"recode": None},
    ):
        with pytest.raises(fc.DataError, match="tally of '1'.* lacks"):
            suite_of(own | other, **shared).evaluate(tally)


def test_a_baseline_of_other_rows_is_refused_and_an_older_release_refuses_the_report():
    earlier = suite_of({"name": "n"}).evaluate(LOANS)
    later = suite_of({"name": "n", "where": {"action": [1, 3]}, "max_worsening": 0.1})
    with pytest.raises(fc.DataError, match="cannot serve"):
        later.evaluate(LOANS, baseline=earlier)
    filtered = suite_of({"name": "n", "where": {"action": [1, 3]}}).evaluate(LOANS)
    assert later.evaluate(LOANS, baseline=filtered).results[0].tables["worsening"]
    assert [each.to_dict()["version"] for each in (earlier, filtered)] == [1, 2]


def test_the_few_people_between_two_filters_are_hidden():
    table = repeated(
        "g k action",
        *[(g, 1, a, 50) for g in "abc" for a in (1, 3)],
        ("a", 2, 1, 2),
        ("a", 2, 3, 30),
    )
    hidden = suite_of({}, {"where": {"k": 1}}).evaluate(table).hide_counts(5)
    assert all(row.is_hidden for row in hidden.results[1].groups)
    assert not any("Left out" in note for note in hidden.results[1].notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "action = 1"}, "no SQL or code"),
        ({"where": {"x": {"at_lest": 1}}}, "Did you mean 'at_least'"),
        ({"where": {"x": {"above": 5, "below": 5}}}, "No value lies"),
        ({"where": {"x": {"above": 1, "at_least": 2}}}, "only one of"),
        ({"where": {"x": {"above": 1, "below": "2026-01-01"}}}, "mixes"),
        ({"where": {"x": {"above": "31/01/2026"}}}, "a day such as"),
        ({"where": {"x": []}}, "empty"),
        ({"recode": {"g": {"edges": [62, 40]}}}, "above the one before"),
        ({"recode": {"g": {"edges": range(51)}}}, "50 at most"),
        ({"recode": {"g": {"merge": {"x": "a"}, "missing": "A"}}}, "two places"),
        ({"recode": {"g": {"edges": [1], "merge": {"x": 5}}}}, "is no band"),
        ({"recode": {"g": {"edges": [1], "missing": "<2"}}}, "is no band"),
        ({"recode": {"gg": {"missing": "a"}}}, "not in by, per or within"),
        ({"label_cutoff": 1}, "Set label"),
        ({"label": "y", "label_cutoff": 1, "positive_label": 1}, "alternatives"),
        ({"compare": "overall", "reference": "a"}, "two ways"),
        ({"compare": "overall", "within": "k"}, "compared with itself"),
    ],
)
def test_an_option_that_is_wrong_or_idle_is_refused_on_a_check_and_on_a_suite(options, words):
    for make in (lambda: suite_of(options), lambda: suite_of({}, **options)):
        with pytest.raises(fc.SpecError, match=words):
            make()


def test_yaml_keeps_values_as_written_and_reads_edges_as_numbers():
    text = "where: {code: [1.10, NO], x: {above: 1.50}, d: {below: 2026-01-31}}\nchecks:\n"
    text += "  - {criterion: demographic_parity, by: g, prediction: p, min_ratio: 0.8}"
    assert fc.Suite.from_yaml(text).to_dict()["where"] == {
        "code": ["1.10", "NO"],
        "d": {"below": "2026-01-31"},
        "x": {"above": 1.5},
    }


def test_each_group_against_everyone():
    result = judge(selections(a=(60, 100), b=(50, 100), c=(10, 50)), compare="overall")
    assert [row.difference for row in result.groups] == pytest.approx([0.12, 0.02, -0.28])
    assert "20.0% for 'c' (10 of 50) against 48.0% for everyone (120 of 250)" in result.message


def test_everyones_auc_and_mean_are_those_of_the_whole_table():
    table = people()
    for metric, whole in (
        ("auc", roc_auc_score(table["y"], table["s"])),
        ("mean_score", table["s"].mean()),
    ):
        rows = judge(table, "parity", metric=metric, compare="overall").groups
        assert [row.value - row.difference for row in rows] == pytest.approx([whole] * 3, abs=1e-3)


@pytest.mark.parametrize("name", ["average_odds", "Average Odds Difference", "average_abs_odds"])
def test_average_odds_is_refused_with_the_reason(name):
    for make in (lambda: fc.Check(name), lambda: fc.parity(name)):
        with pytest.raises(fc.SpecError, match="worse of the gaps.*cancel"):
            make()


RAW = people(1200).with_columns(
    late=pl.col("y") * 30 + pl.col("n"), s=pl.col("s") + 0.1 * (pl.col("w") < 1.5)
)
SHAPED = RAW.filter(pl.col("h") != "a").with_columns(w=banded(pl.col("w"), [1.5]), late=pl.col("y"))
RESHAPING = {"where": {"h": {"not": "a"}}, "recode": {"w": {"edges": [1.5]}}, "label_cutoff": 30}
SCORED = {"label": "late", "score": "s", "cutoff": 0.5}


def test_the_audit_and_its_starter_suite_and_its_flags(cli):
    found = analysis.audit(RAW, by=["w", "g"], **SCORED, **RESHAPING)
    assert_frame_equal(found.gaps, analysis.audit(SHAPED, by=["w", "g"], **SCORED).gaps)
    assert "at least 30" in found.render("html")
    assert rates(found.starter_suite().evaluate(RAW).results[0]).keys() == {"<1.5", ">=1.5"}
    RAW.write_csv("t.csv")
    flags = [
        "--by",
        "w",
        "--by",
        "g",
        "--label",
        "late",
        "--score",
        "s",
        "--cutoff",
        "0.5",
        "--label-cutoff",
        "30",
        "--format",
        "json",
    ]
    _, out, _ = cli(
        "audit", "t.csv", *flags, "--where", "h: {not: a}", "--recode", "{w: {edges: [1.5]}}"
    )
    assert json.loads(out)["sections"] == approximately(found.to_dict()["sections"])
    assert cli("audit", "t.csv", *flags, "--where", "h = 'a'")[0] == 2


def test_the_rest_of_analysis():
    raw, shaped = (table.with_columns(pl.col("s").round(1)) for table in (RAW, SHAPED))
    checks = [fc.equal_opportunity(by=by, max_difference=0.15) for by in ("w", "g")]
    suite, plain = fc.Suite(checks, **SCORED, **RESHAPING), fc.Suite(checks, **SCORED)
    sweeps = (
        analysis.sweep(*each, points=10).to_polars().rows()
        for each in ((suite, raw), (plain, shaped))
    )
    assert next(sweeps) == next(sweeps)
    found, expected = (
        analysis.cutoffs(suite, raw, margin=0),
        analysis.cutoffs(plain, shaped, margin=0),
    )
    assert (found.met, found.accuracy) == (True, expected.accuracy)
    decided = raw.with_columns(q=found.expression())
    assert fc.Suite(checks, label="late", prediction="q", **RESHAPING).evaluate(decided).passed
    assert "<svg" in analysis.explain(suite, raw).render("html")


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (fc.demographic_parity(by="g", min_ratio=0.8, where={"i": "a"}), "another where"),
        (
            fc.demographic_parity(by="g", min_ratio=0.8, recode={"g": {"missing": "a"}}),
            "another recode",
        ),
        (fc.demographic_parity(by="g", min_ratio=0.8, compare="overall"), "compare: overall"),
        (fc.performance("accuracy", by="g", min_value=0.99), "of performance"),
        (
            fc.representation(by="g", shares={"a": 0.9}, min_ratio=0.8),
            "not a rate of the confusion",
        ),
    ],
)
def test_an_optimiser_names_what_it_cannot_hold_and_never_calls_that_met_in_error(other, why):
    suite = fc.Suite(
        [fc.equal_opportunity(by="g", max_difference=0.05), other], label="y", score="s", cutoff=0.5
    )
    found = analysis.cutoffs(suite, RAW, margin=0)
    assert why in found.left_out[suite.names[1]]
    after = fc.Suite([other], label="y", prediction="q").evaluate(
        RAW.with_columns(q=found.expression())
    )
    assert after.passed or not found.met
    assert "<svg" in analysis.explain(suite, RAW.with_columns(pl.col("s").round(1))).render("html")


def test_the_hmda_suite_blocks_the_sample_that_a_plain_check_passes(cli):
    from sample_pipelines.hmda import records

    records().write_csv("lar.csv")
    status, out, _ = cli(
        "validate", "lar.csv", "--suite", ROOT / "expectations/hmda.yaml", "--format", "json"
    )
    by_race = json.loads(out)["results"][0]
    assert (status, by_race["verdict"]) == (1, "fail")
    assert by_race["observed"]["value"] == pytest.approx(0.48 / 0.7)
    plain = {
        "by": "derived_race",
        "prediction": "action_taken",
        "positive": [1, 2],
        "min_ratio": 0.8,
    }
    with pytest.raises(fc.DataError, match="holds '3', '4', '5' and '6'"):
        judge(records(), **plain)
    plain["negative"] = [3, 4, 5, 6]
    assert judge(records(), **plain).verdict == "pass"


@pytest.mark.parametrize("option", ["where", "recode"])
def test_a_column_with_no_entry_is_refused_unless_it_undoes_the_suites(option):
    for make in (
        lambda: suite_of({option: {"g": None}}),
        lambda: suite_of({}, **{option: {"g": None}}),
    ):
        with pytest.raises(fc.SpecError, match="has nothing for 'g'"):
            make()


@pytest.mark.parametrize("cutoff", [50, 0.5])
def test_a_label_cutoff_on_another_scale_cannot_pass(cutoff):
    table = repeated("g y p", *[(g, y, p, 9) for g in "ab" for y in (1, 9) for p in (0, 1)])
    assert judge(table, "parity", metric="accuracy", label_cutoff=cutoff).reason == "constant_label"


@pytest.mark.parametrize(
    ("holder", "kept"),
    [
        (pl.DataFrame.lazy, {"h": {"not": "a"}}),
        (pl.DataFrame.to_pandas, {"h": {"not": "a"}}),
        (lambda table: duckdb.from_arrow(table.to_arrow()), {"k": {"above": 0}}),
    ],
)
def test_reweigh_gives_the_weights_of_the_reshaped_table(holder, kept):
    raw = RAW.with_columns(k=(pl.col("h") != "a").cast(pl.Int64))
    options = RESHAPING | {"where": kept}
    found = analysis.reweigh(holder(raw), by="w", label="late", **options)
    weights = nw.from_native(found).lazy().collect("polars").to_native()["weight"].fill_nan(None)
    assert weights.is_null().to_list() == (RAW["h"] == "a").to_list()
    expected = analysis.reweigh(SHAPED, by="w", label="late")["weight"]
    assert weights.drop_nulls().to_list() == pytest.approx(expected.to_list())


def test_a_group_that_a_filter_leaves_nobody_of_is_named():
    table = selections(a=(5, 10), b=(5, 10), c=(0, 10))
    table = table.with_columns(amount=pl.when(pl.col("g") != "c").then(5))
    notes = judge(table, where={"amount": {"at_least": 0}}).notes
    assert any("every row of 'c' in 'g'" in note for note in notes)
    assert not any("every row" in note for note in judge(table, where={"g": ["a", "b"]}).notes)


@pytest.mark.parametrize(
    ("recoding", "listed"), [({"merge": {"ab": ["a", "b"]}}, "ab"), ({"edges": [40]}, "<40")]
)
def test_a_filter_cannot_name_a_group_that_recode_makes(recoding, listed):
    with pytest.raises(fc.SpecError, match="reads the values before that"):
        suite_of({"recode": {"g": recoding}, "where": {"g": [listed, "c"]}})


def test_an_edge_that_floats_would_round_is_refused():
    with pytest.raises(fc.SpecError, match="not compared exactly"):
        suite_of({"where": {"time": {"at_least": 1767225600000000100}}})


def test_a_release_that_knows_no_recode_refuses_its_report():
    suite = suite_of({"recode": {"g": {"missing": ["z"]}}})
    assert suite.evaluate(LOANS).to_dict()["version"] == 2
