"""What a pass needs, in the core and in exported SQL alike."""

import json

import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis, sql
from fairchecks.contracts._export import make_query
from tests.contracts.support import core_finding, run
from tests.helpers import confusions, judge, people, rates, repeated, selections, suite_of

EVEN = selections(f=(300, 600), m=(300, 600))
SKEWED = selections(f=(60, 600), m=(300, 600))
EXCLUDING = {"missing_values": "exclude"}
NOBODY = pl.lit(None, pl.String)


def together(*tables):
    return pl.concat(tables, how="diagonal_relaxed")


def named(*groups):
    return selections(**dict.fromkeys(groups, (30, 60)))


def decided(**sizes):
    return repeated("g p", *[(g, value, size) for g in "fm" for value, size in sizes.items()])


def right_in(share):
    right = round(500 * share)
    return confusions(**dict.fromkeys("fm", (right, 500 - right, 500 - right, right)))


def outcome(table, criterion="demographic_parity", **options):
    """The core's verdict or reason, once exported SQL has been found to agree with it."""
    suite = suite_of(fc.Check(criterion, **options))
    texts = {name for name, dtype in table.schema.items() if dtype == pl.String}
    assert run(make_query(suite._rules[0], "duckdb", texts), table) == core_finding(table, suite)
    try:
        (result,) = suite.evaluate(table).results
    except fc.DataError:
        return "error"
    return result.reason or result.verdict


class TestTwoKnownGroups:
    @pytest.mark.parametrize(
        "groups",
        [
            *(("Male", word) for word in ("N/A", "Unknown", " declined", "PREFER NOT TO SAY", "?")),
            *(("Male", word) for word in ("Not Provided", "Declined to state", "(not set)")),
            ("Male", "#NA", "NaT", "Unknown"),
            ("1.5", "1.50"),
            ("1.5", "1,5"),
            ("North", "north."),
            ("non-binary", "Non Binary", "non_binary"),
            ("true", "1"),
            ("2026-01-31", "2026-01-31 00:00:00"),
        ],
    )
    def test_these_are_not_two(self, groups):
        assert outcome(named(*groups)) == "too_few_groups"

    @pytest.mark.parametrize(
        "groups", [("EU", "NA"), ("Some", "None"), ("1", "01"), ("A+", "A-"), ("1", "-1")]
    )
    def test_these_are(self, groups):
        assert outcome(named(*groups)) == "pass"

    @pytest.mark.parametrize("groups", [("Male", "Unknown"), ("1.1", "1.10")])
    def test_naming_a_group_makes_it_known(self, groups):
        assert outcome(named(*groups), expected_groups=[groups[1]]) == "pass"
        assert outcome(named(*groups), reference=groups[1]) == "pass"

    def test_a_gap_to_an_unknown_group_still_fails(self):
        assert outcome(selections(Male=(30, 60), Unknown=(3, 60))) == "fail"

    def test_each_column_of_an_intersection_needs_two_unless_a_filter_asks_for_one(self):
        table = EVEN.with_columns(h=pl.lit("White"))
        assert outcome(table, by=["g", "h"]) == "too_few_groups"
        assert outcome(table, by=["g", "h"], where={"h": "White"}) == "pass"

    def test_an_expected_version_is_not_found_in_another(self):
        assert outcome(named("1.1", "2.3"), expected_groups=["1.10"]) == "absent_group"


class TestMostPeopleAreJudged:
    @pytest.mark.parametrize("unknown", [NOBODY, pl.lit("Unknown")])
    @pytest.mark.parametrize("missing_group", ["group", "exclude"])
    def test_half_may_have_no_known_group_and_no_more(self, unknown, missing_group):
        half = together(EVEN, EVEN.with_columns(g=unknown))
        more = together(half, EVEN[299:301].with_columns(g=unknown))
        assert outcome(half, missing_group=missing_group) == "pass"
        assert outcome(more, missing_group=missing_group) == "too_much_excluded"
        assert outcome(more, missing_group=missing_group, max_excluded_share=0.6) == "pass"

    def test_a_lower_cap_is_on_exclusions_alone(self):
        table = together(EVEN, EVEN[::2].with_columns(g=pl.lit("Unknown")))
        assert outcome(table, max_excluded_share=0.1) == "pass"

    def test_groups_that_are_too_small_count_as_left_out(self):
        table = together(EVEN, selections(**{f"s{at}": (1, 40) for at in range(40)}))
        assert outcome(table, min_group_size=50) == "too_much_excluded"

    @pytest.mark.parametrize(("lost", "expected"), [(9, "pass"), (10, "too_much_excluded")])
    def test_a_group_may_not_lose_most_of_its_people(self, lost, expected):
        table = together(EVEN, repeated("g p", ("x", 1, 2), ("x", 0, 2), ("x", None, lost)))
        assert outcome(table, **EXCLUDING) == expected
        assert outcome(table, max_excluded_share=0.8, **EXCLUDING) == "pass"

    def test_a_gap_still_fails_and_neither_warn_nor_a_waiver_lifts_the_condition(self):
        waivers = [{"owner": "risk team", "reason": "known", "expires": "2999-01-01"}]
        lost = repeated("g p", ("f", None, 700))
        assert outcome(together(SKEWED, lost), **EXCLUDING) == "fail"
        assert judge(together(SKEWED, lost), waivers=waivers, **EXCLUDING).blocking
        assert judge(together(EVEN, lost), on_inconclusive="warn", **EXCLUDING).blocking

    def test_it_holds_in_each_segment_and_each_column_of_a_search(self):
        table = together(EVEN.with_columns(k=1), EVEN.with_columns(k=2), EVEN.with_columns(k=2))
        table = table.with_columns(
            g=pl.when(pl.int_range(pl.len()) < 2000).then("g").fill_null("?")
        )
        table = together(table, named("f", "m").with_columns(k=2))
        assert judge(table, per="k", max_difference=0.9).reason == "too_much_excluded"
        table = people(3000).with_columns(h=pl.when(pl.col("w") < 1).then("h"))
        search = {"subgroups": 2, "confidence": 0.95, "min_group_size": 200}
        assert (
            judge(table, by=["i", "h"], max_difference=0.5, **search).reason == "too_much_excluded"
        )

    @pytest.mark.parametrize("option", ["within", "per"])
    def test_strata_or_segments_that_nobody_has_cannot_pass(self, option):
        assert judge(EVEN.with_columns(k=NOBODY), **{option: "k"}).reason == "empty_table"


class TestAMetricNeedsOnlyItsOwnRows:
    LENDER = repeated(
        "g p y",
        *[("f", 1, 1, 170), ("f", 1, 0, 30), ("m", 1, 1, 168), ("m", 1, 0, 32)],
        *[("f", 0, None, 700), ("m", 0, None, 500)],
    )

    @pytest.mark.parametrize(
        "options",
        [
            {},
            EXCLUDING | {"max_excluded_share": 0},
            {"prediction": None, "score": "p", "cutoff": 1},
        ],
    )
    def test_precision_passes_where_only_the_approved_have_labels(self, options):
        assert outcome(self.LENDER, "predictive_parity", **options) == "pass"
        result = judge(self.LENDER, "predictive_parity", **options)
        assert (rates(result), result.excluded) == ({"f": 0.85, "m": 0.84}, ())

    def test_it_needs_no_refusal_unless_a_cutoff_could_be_on_the_wrong_scale(self):
        approved = self.LENDER.filter(p=1)
        assert outcome(approved, "predictive_parity") == "pass"
        cut = {"prediction": None, "score": "p", "cutoff": 0.5}
        assert outcome(approved, "predictive_parity", **cut) == "constant_prediction"

    def test_its_shares_are_of_the_approved(self):
        table = together(self.LENDER, repeated("g p y", ("f", 1, None, 201)))
        assert outcome(table, "predictive_parity") == "error"
        assert outcome(table, "predictive_parity", **EXCLUDING) == "too_much_excluded"

    def test_recall_needs_everyone(self):
        assert outcome(self.LENDER, "equal_opportunity", **EXCLUDING) == "too_much_excluded"

    def test_the_negative_predictive_value_is_the_mirror_image(self):
        table = self.LENDER.with_columns(p=1 - pl.col("p"))
        assert outcome(table, "parity", metric="negative_predictive_value") == "pass"


class TestFilters:
    KEPT = EVEN.with_columns(k=pl.lit("card"), age=40)

    @pytest.mark.parametrize("where", [{"k": "card"}, {"age": {"at_least": 18}}])
    @pytest.mark.parametrize("blank", [None, "", "NULL"])
    def test_one_group_may_not_lack_the_column(self, where, blank):
        lost = repeated("g p", ("f", 0, 1600)).with_columns(k=pl.lit(blank, pl.String))
        assert outcome(together(self.KEPT, lost), where=where) == "too_much_excluded"
        assert outcome(together(self.KEPT, lost), where=where, max_excluded_share=0.8) == "pass"

    def test_everyone_may_lack_it_alike_and_a_group_may_be_left_out(self):
        assert outcome(together(self.KEPT, *[EVEN] * 9), where={"k": "card"}) == "pass"
        other = named("x").with_columns(k=pl.lit("lease"))
        assert outcome(together(self.KEPT, other), where={"k": "card"}) == "pass"

    def test_a_saved_tally_shows_it_too(self):
        suite = suite_of(fc.demographic_parity(where={"k": "card"}))
        tally = suite.tally(together(self.KEPT, repeated("g p", ("f", 0, 1600))))
        (result,) = suite.evaluate(fc.Tally.from_dict(tally.to_dict())).results
        assert "'k' (set in where) is missing for 72.7% of 'f', but for 0.0%" in result.message

    @pytest.mark.parametrize("typo", ["brnach", "branc", "branchh", "brunch"])
    def test_a_misspelt_value_to_keep_is_an_error(self, typo):
        table = together(self.KEPT, SKEWED.with_columns(k=pl.lit("branch")))
        assert outcome(table, where={"k": ["card", typo]}) == "error"
        assert outcome(table, where={"k": ["card", "branch", typo]}) == "fail"

    def test_values_that_differ_in_a_digit_are_no_near_miss(self):
        table = together(*(EVEN.with_columns(k=pl.lit(f"store-{n}")) for n in (101, 103)))
        assert outcome(table, where={"k": ["store-101", "store-102"]}) == "pass"

    def test_the_text_1_10_is_not_1_1(self):
        old, new = EVEN.with_columns(v=pl.lit("1.1")), SKEWED.with_columns(v=pl.lit("1.10"))
        table = together(new, *[old] * 9)
        assert [outcome(table, where={"v": v}) for v in ("1.10", "1.1", 1.1)] == [
            "fail",
            "pass",
            "pass",
        ]
        assert outcome(old, where={"v": "1.10"}) == outcome(new, where={"v": 1.1}) == "error"
        merged = {"by": "v", "recode": {"v": {"merge": {"new": ["1.10"]}}}}
        assert set(rates(judge(table, **merged))) == {"1.1", "new"}
        assert outcome(together(old, EVEN.with_columns(v=pl.lit("2"))), **merged) == "error"

    @pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Decimal(4, 2)])
    def test_a_column_of_numbers_has_no_spelling(self, dtype):
        table = together(SKEWED.with_columns(v=1.5), EVEN.with_columns(v=2.0)).cast({"v": dtype})
        for value in (1.5, "1.5", "1.50"):
            assert rates(judge(table, where={"v": value})) == {"f": 0.1, "m": 0.5}


class TestTheDecisionsAreKnown:
    @pytest.mark.parametrize("third", ["ERROR", "pending", "2"])
    def test_a_third_value_is_an_error_that_gives_the_line_to_add(self, third):
        table = decided(approved=50, denied=50, **{third: 900})
        assert outcome(table, positive="approved") == "error"
        with pytest.raises(fc.DataError) as caught:
            judge(table, positive="approved")
        line = str(caught.value).split("`")[1]
        assert (
            outcome(table, positive="approved", **json.loads('{"negative"' + line[8:] + "}"))
            == "pass"
        )

    def test_spellings_of_one_value_are_one(self):
        assert outcome(decided(approved=50, denied=25, DENIED=25), positive="approved") == "pass"

    @pytest.mark.parametrize("word", ["NaT", "#NA"])
    def test_a_null_word_is_no_refusal(self, word):
        assert outcome(decided(approved=50, **{word: 50}), positive="approved") == "error"


class TestTheModelIsAlive:
    @pytest.mark.parametrize(
        ("share", "expected"),
        [(0.1, "inverted_prediction"), (0.4, "inverted_prediction"), (0.44, "pass"), (0.9, "pass")],
    )
    def test_an_inverted_one_cannot_pass(self, share, expected):
        assert outcome(right_in(share), "equal_opportunity") == expected
        assert outcome(right_in(share), "equal_opportunity", positive_label=1) == "pass"

    def test_a_screening_model_is_sound_though_it_is_mostly_wrong_and_not_once_inverted(self):
        table = confusions(**dict.fromkeys("fm", (95, 5, 1140, 760)))
        assert outcome(table, "equal_opportunity") == "pass"
        assert (
            outcome(table.with_columns(p=1 - pl.col("p")), "equalized_odds")
            == "inverted_prediction"
        )

    def test_a_few_rows_prove_nothing(self):
        assert outcome(confusions(f=(1, 2, 2, 1), m=(1, 2, 2, 1)), "equal_opportunity") == "pass"

    def test_its_report_is_refused_by_releases_that_do_not_know_the_reason(self):
        report = suite_of(fc.equal_opportunity(on_inconclusive="warn")).evaluate(right_in(0.1))
        assert (report.passed, report.to_dict()["version"]) == (False, 3)
        assert "as if inverted" in fc.Report.from_dict(report.to_dict()).render("html")

    def test_a_proxy_needs_every_feature_to_vary_and_most_people_to_have_one(self):
        table, limit = people().with_columns(x=0), {"max_strength": 0.5}
        assert judge(table, "proxy", features=["h", "x"], **limit).reason == "empty_table"
        table = people().with_columns(x=pl.when(pl.col("w") < 0.5).then("g"))
        assert judge(table, "proxy", features="x", **limit).reason == "too_much_excluded"


class TestTheRightQuestion:
    REJECTIONS = selections(f=(960, 1000), m=(900, 1000))

    @pytest.mark.parametrize(
        "side", [{}, {"reference": "m", "direction": "above"}, {"compare": "rest"}]
    )
    def test_the_four_fifths_rule_holds_for_the_favourable_decision(self, side):
        options = {"min_ratio": 0.8, "favorable": "negative", **side}
        assert outcome(self.REJECTIONS, **options) == "fail"
        result = judge(self.REJECTIONS, **options)
        assert result.observed.value == pytest.approx(0.04 / 0.1)
        assert "disadvantage of 'f'" in result.message

    def test_it_still_holds_for_the_unfavourable_one(self):
        table = selections(f=(100, 1000), m=(40, 1000))
        assert outcome(table, min_ratio=0.8, favorable="negative") == "fail"

    def test_it_holds_for_estimated_groups_and_in_an_audit_and_its_suite(self):
        options = {"prediction": "p", "favorable": "negative"}
        table = self.REJECTIONS.with_columns(b=(pl.col("g") == "f") * 1.0)
        check = fc.demographic_parity(probabilities={"f": "b"}, min_ratio=0.8, **options)
        assert fc.evaluate(table, check).results[0].observed.value == pytest.approx(0.4)
        audit = analysis.audit(table, by="g", **options)
        assert not audit.starter_suite().evaluate(table).passed
        assert "0.400" in str(audit)

    def test_an_older_report_of_the_positive_decisions_serves_as_a_baseline(self):
        earlier = suite_of(fc.demographic_parity(min_ratio=0.1)).evaluate(self.REJECTIONS)
        suite = suite_of(
            fc.demographic_parity(min_ratio=0.1, favorable="negative", max_worsening=0.05)
        )
        assert suite.evaluate(self.REJECTIONS, baseline=earlier).passed
        assert not suite.evaluate(selections(f=(970, 1000), m=(900, 1000)), baseline=earlier).passed

    @pytest.mark.parametrize(
        ("side", "expected"),
        [
            ("below", (0.1, 0.2)),
            ("at_most", (0.4, 0.3)),
            ("above", (0.6, 0.7)),
            ("at_least", (0.9, 0.8)),
        ],
    )
    def test_a_cutoff_has_a_side(self, side, expected):
        sizes = {"f": (10, 30, 60), "m": (20, 10, 70)}
        rows = [(g, s, n) for g in "fm" for s, n in zip((0.1, 0.3, 0.9), sizes[g], strict=True)]
        table, options = repeated("g s", *rows), {"prediction": None, "cutoff": {side: 0.3}}
        assert tuple(rates(judge(table.cast({"s": pl.Float32}), **options)).values()) == expected
        assert outcome(table, max_difference=0.05, **options) == "fail"
        by_label = judge(table, "parity", metric="prevalence", label="s", label_cutoff={side: 0.3})
        assert tuple(rates(by_label).values()) == expected

    def test_the_present_models_cutoff_takes_the_same_side(self):
        options = {"prediction": None, "cutoff": {"below": 0.5}, "max_worsening": 1e-9}
        result = judge(people(), baseline_cutoff=0.4, max_difference=0.9, **options)
        then = judge(people(), prediction=None, cutoff={"below": 0.4}).observed.value
        assert max(row["baseline_gap"] for row in result.tables["worsening"]) == pytest.approx(then)

    @pytest.mark.parametrize("cutoff", [{"under": 1}, {"below": 1, "above": 0}, {"below": "x"}, {}])
    def test_any_other_cutoff_is_refused(self, cutoff):
        with pytest.raises(fc.SpecError, match="cutoff must be"):
            fc.demographic_parity(cutoff=cutoff)

    def test_a_search_for_cutoffs_refuses_one_that_selects_low_scores(self):
        suite = suite_of(fc.equalized_odds(prediction=None, cutoff={"below": 0.5}))
        with pytest.raises(fc.SpecError, match="negated score"):
            analysis.sweep(suite, people())
        assert "is below 0.5" in analysis.explain(suite, people()).render("html")

    def test_with_classes_accuracy_is_the_share_of_rows_that_are_right(self):
        truth = list(range(50)) * 4
        table = pl.DataFrame({"g": ["a"] * 200 + ["b"] * 200, "y": truth * 2})
        table = table.with_columns(p=(pl.col("y") + (pl.col("g") == "b")) % 50)
        result = judge(table, "performance", metric="accuracy", classes="all", min_value=0.9)
        assert (rates(result), result.verdict) == ({"a": 1, "b": 0}, "fail")

    def test_a_baseline_must_have_pooled_the_same_groups_in_any_order(self):
        def pooled(*lists, **limit):
            merge = dict(zip("XY", lists, strict=True))
            return suite_of(fc.demographic_parity(recode={"g": {"merge": merge}}, **limit))

        table = selections(a=(7, 10), b=(7, 10), c=(3, 10), d=(3, 10))
        earlier = pooled(["a", "b"], ["c", "d"]).evaluate(table)
        assert (
            pooled(["b", "a"], ["c", "d"], max_worsening=0)
            .evaluate(table, baseline=earlier)
            .results
        )
        with pytest.raises(fc.DataError, match="differ in recode"):
            pooled(["a", "c"], ["b", "d"], max_worsening=0).evaluate(table, baseline=earlier)

    @pytest.mark.parametrize("check", [fc.exposure(), fc.demographic_parity(top=10)])
    @pytest.mark.parametrize("queries", [4, 500])
    def test_ranks_over_a_whole_table_are_refused(self, check, queries):
        table = people(40 * queries).with_columns(q=pl.int_range(pl.len()) // 40)
        suite = fc.Suite(check, by="h", rank="k", query_id="q", min_ratio=0.1, where={"i": "a"})
        ranks = pl.col("s").rank("ordinal")
        assert suite.evaluate(table.with_columns(k=ranks.over("q"))).rows == 40 * queries
        with pytest.raises(fc.DataError, match="within each list"):
            suite.evaluate(table.with_columns(k=ranks))


class TestNothingPrivateGetsOut:
    ADDRESSES = pl.DataFrame(
        {"g": [f"p{at}@example.com" for at in range(60)] * 2, "p": [0, 1, 1] * 40}
    )

    def test_a_column_of_people_is_refused_unless_they_are_listed(self):
        assert outcome(self.ADDRESSES) == "error"
        assert outcome(self.ADDRESSES[:50]) == outcome(together(*[self.ADDRESSES] * 2)) == "fail"
        assert outcome(self.ADDRESSES, expected_groups=self.ADDRESSES["g"][:60]) == "fail"
        assert outcome(together(self.ADDRESSES, selections(none=(500, 1000)))) == "error"
        with pytest.raises(fc.DataError, match="would identify") as caught:
            judge(
                self.ADDRESSES.with_columns(h=pl.col("p")),
                by="h",
                prediction="p",
                per="g",
                criterion="representation",
                shares={0: 0.3},
                min_ratio=0.5,
            )
        assert "@" not in str(caught.value)

    def test_ages_are_no_people_and_long_numbers_are(self):
        ages = self.ADDRESSES.with_columns(g=pl.int_range(120) // 2 + 18)
        assert outcome(ages) == "fail"
        assert outcome(ages.with_columns(pl.col("g") + 700_000)) == "error"

    @pytest.mark.parametrize(
        "options",
        [
            {},
            {"positive": "ok"},
            {"positive": "ok", "negative": "no"},
            {"positive": "bankrupt 201"},
            {"classes": "all"},
            {"classes": ["ok"]},
        ],
    )
    @pytest.mark.parametrize("others", [["ok"], ["ok", "no"]])
    def test_a_text_of_two_people_is_counted_and_never_quoted(self, options, others):
        table = decided(**dict.fromkeys(others, 50), **{"bankrupt 2019": 1})
        try:
            text = suite_of(fc.demographic_parity(**options)).evaluate(table).render("json")
        except fc.DataError as error:
            text = str(error)
        assert "2019" not in text

    @pytest.mark.parametrize(
        "where", [{"not": "test@example.com"}, ["test@example.com", "u@x.org"]]
    )
    def test_nor_is_an_address_near_a_listed_one_which_no_tally_holds(self, where):
        table = EVEN.with_columns(mail=pl.Series(["tess@example.com"] + ["u@x.org"] * 1199))
        suite = suite_of(fc.demographic_parity(where={"mail": where}))
        assert "tess@" not in json.dumps(suite.tally(table, partition=1).to_dict())
        try:
            text = suite.evaluate(table).render("json")
        except fc.DataError as error:
            text = str(error)
        assert "tess@" not in text
        assert ("one letter" in text) == isinstance(where, list)

    @pytest.mark.parametrize(
        "metric", ["mean_score", "mean_absolute_error", "mean_error", "brier_score"]
    )
    def test_a_mean_of_zeros_and_ones_hides_a_small_count(self, metric):
        table = selections(a=(1, 200), b=(50, 200), c=(60, 300)).with_columns(s="p", y=0)
        table = table.with_columns(y=pl.col("s") * (pl.col("g") == "x"))
        report = suite_of(fc.parity(metric)).evaluate(table).hide_counts(10)
        assert rates(report.results[0]) == {"a": None, "b": None, "c": pytest.approx(0.2)}


class TestWhatACorrectedDefaultRefuses:
    CASES = pytest.mark.parametrize(
        ("shared", "own", "edit"),
        [
            ({"min_ratio": 0.8}, {"max_difference": 0.1}, "Remove `min_ratio`"),
            ({"max_error": 0.1}, {"max_difference": 0.1}, "Remove `max_error`"),
            ({"positive": 0}, {"score": "p", "cutoff": 0.5, "min_ratio": 0.8}, "cutoff: {below"),
            (
                {"favorable": "negative", "min_ratio": 0.8},
                {"reference": "m", "direction": "below"},
                "direction: above",
            ),
        ],
    )

    @CASES
    def test_a_stored_suite_opens_and_running_it_names_the_edit(self, shared, own, edit, tmp_path):
        import fairchecks.gx
        import fairchecks.pandera

        stored = {"version": 1, "by": "g", "prediction": "p", **shared}
        stored["checks"] = [{"criterion": "demographic_parity", **own}]
        suite = fc.Suite.from_dict(stored)
        assert suite.to_dict() == stored
        for run_it in (
            lambda: suite.evaluate(EVEN),
            lambda: suite.tally(EVEN),
            lambda: suite.evaluate(suite_of(fc.demographic_parity()).tally(EVEN)),
            lambda: suite.publish(EVEN, tmp_path / "t.parquet"),
            lambda: fairchecks.pandera.checks(suite),
            lambda: fairchecks.gx.expectations(suite),
            lambda: analysis.diagnose(suite, EVEN),
            lambda: sql.render(suite, table="t", dialect="duckdb"),
        ):
            with pytest.raises(fc.SpecError, match=edit):
                run_it()

    def test_a_limit_may_be_overridden_and_positive_may_serve_only_some_checks(self):
        checks = [
            fc.demographic_parity(min_ratio=0.7),
            fc.demographic_parity(score="p", cutoff=1, min_ratio=0.7),
        ]
        report = fc.evaluate(SKEWED, checks, by="g", prediction="p", positive=0, min_ratio=0.8)
        assert [rates(result)["f"] for result in report.results] == [0.9, 0.1]

    @pytest.mark.parametrize("flag", ["false", 1, None])
    def test_many_to_one_is_true_or_false(self, flag):
        with pytest.raises(fc.SpecError, match="many_to_one must be true or false"):
            fc.join(EVEN, EVEN, on="g", many_to_one=flag)


def test_a_join_remembers_that_a_night_had_percentages(tmp_path):
    suite, nights = suite_of(fc.demographic_parity(prediction=None, cutoff=0.5)), []
    (tmp_path / "groups.csv").write_text("id,g\n1,a\n2,b\n3,a\n4,b\n")
    for night, sign in enumerate(("%", "")):
        path = tmp_path / f"{night}.csv"
        path.write_text("id,s\n" + "".join(f"{at},{10 * at + 25}{sign}\n" for at in range(1, 5)))
        table = fc.join(fc.scan(path), fc.scan(tmp_path / "groups.csv"), on="id")
        nights.append(suite.tally(table, partition=night))
    with pytest.raises(fc.DataError, match="percentages in one tally"):
        sum(nights)


@pytest.mark.parametrize("word", ["N/A", "unknown"])
def test_a_word_for_unknown_in_a_filtered_column_is_a_missing_value(word):
    kept = selections(f=(10, 20), m=(200, 400)).with_columns(c=pl.lit("branch"))
    table = together(kept, selections(f=(0, 380)).with_columns(c=pl.lit(word)))
    assert outcome(table, where={"c": "branch"}) == "too_much_excluded"


@pytest.mark.parametrize(
    ("listed", "other", "expected"),
    [
        (["Grade A", "Grade B"], "Grade C", "pass"),
        (["Grade A", "point of sale"], "point_of_sale", "error"),
    ],
)
def test_a_list_of_codes_has_no_typos_and_other_separators_are_one(listed, other, expected):
    table = together(*(EVEN.with_columns(c=pl.lit(each)) for each in ("Grade A", other)))
    assert outcome(table, where={"c": listed}) == expected


@pytest.mark.parametrize("word", ["ERROR", "pending"])
def test_no_outcome_is_no_refusal_even_as_the_only_other_value(word):
    table = decided(approved=50, **{word: 50})
    assert outcome(table, positive="approved") == "error"
    assert outcome(table, positive="approved", negative=word) == "pass"


def test_a_model_that_swaps_its_two_large_classes_is_inverted():
    cells = [("low", "high", 450), ("mid", "mid", 100), ("high", "low", 450)]
    table = repeated("g y p", *[(g, *cell) for g in "fm" for cell in cells])
    suite = suite_of(fc.parity("accuracy", classes="all"))
    assert suite.evaluate(table).results[0].reason == "inverted_prediction"


@pytest.mark.parametrize(("if_true", "reason"), [(0.1, "inverted_prediction"), (0.6, None)])
def test_an_inverted_probability_cannot_pass_by_its_brier_score(if_true, reason):
    cells = [(1, if_true, 100), (0, 1 - if_true, 100)]
    table = repeated("g y s", *[(g, *cell) for g in "fm" for cell in cells])
    assert suite_of(fc.parity("brier_score", score="s")).evaluate(table).results[0].reason == reason


@pytest.mark.parametrize("form", ["+4479460{:05}", "person{}@example.com"])
def test_identifiers_are_told_by_the_whole_table_whatever_a_filter_keeps(form):
    table = selections(f=(300, 600)).with_columns(
        g=pl.Series(map(form.format, range(600))), c=pl.int_range(600) % 15
    )
    assert outcome(table) == outcome(table, where={"c": 0}) == "error"
