"""Exported SQL, run on DuckDB."""

import random
from collections import Counter
from decimal import Decimal

import polars as pl
import pytest
import sqlglot
from hypothesis import settings

import fairchecks as fc
from fairchecks import contracts
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.options import OPTIONS
from fairchecks._sql_export import exportable
from fairchecks.contracts._export import make_query
from tests import helpers
from tests.contracts.cases import EVERYONE, filtered_case, random_case
from tests.contracts.support import core_finding, export, run, save, sql_rules, table_for
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, confusions, repeated, selections

NAN, INF = float("nan"), float("inf")
SCORED = {"prediction": None, "score": "p", "cutoff": 0.5}
WAIVER = {"owner": "risk team", "reason": "known", "expires": "2999-01-01"}


def suite_of(criterion="demographic_parity", **options):
    return helpers.suite_of(fc.Check(criterion, **options))


def query_of(frame, suite, dialect="duckdb"):
    texts = {name for name, dtype in frame.schema.items() if dtype == pl.String}
    return make_query(suite._rules[0], dialect, texts)


def finding(frame, criterion="demographic_parity", **options):
    return run(query_of(frame, suite_of(criterion, **options)), frame)


def even(yes, no, *extra):
    """Two groups with equal rates, and more values in the first."""
    values = [yes, no] * 100 + list(extra)
    return pl.DataFrame({"g": list("aabb") * 50 + ["a"] * len(extra), "p": values})


def test_the_exported_rule_passes_a_fair_table_and_fails_an_unfair_one(tmp_path):
    (query,) = export(tmp_path, FAIR, FOUR_FIFTHS)
    assert (run(query, FAIR), run(query, UNFAIR)) == (0, 1)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        # In floats, 0.55 - 0.5 and 0.8 - 0.7 exceed their limits.
        (selections(a=(55, 100), b=(50, 100)), {"max_difference": 0.05}, 0),
        (selections(a=(8, 10), b=(7, 10)), {}, 0),
        (selections(a=(801, 1000), b=(7, 10)), {}, 1),
        (selections(a=(7, 10), b=(14, 25)), {"min_ratio": 0.8}, 0),
        (selections(a=(701, 1000), b=(14, 25)), {"min_ratio": 0.8}, 1),
        (selections(a=(2, 3), b=(1, 3)), {"max_difference": 1 / 3}, 1),
        (selections(a=(5, 10)), {}, 3),
        (FAIR.clear(), {}, 3),
        (FAIR.with_columns(g=pl.col("g").replace("b", None)), {}, 3),
        (FAIR.with_columns(g=pl.col("g").replace("b", " \t")), {}, 3),
        (FAIR.with_columns(g=pl.col("g").replace("b", "A ")), {}, 3),
        (FAIR.with_columns(g=pl.col("g").replace_strict({"a": 1.0, "b": NAN})), {}, 3),
        (FAIR.with_columns(g=pl.col("g").replace("b", "Nan")), {}, 0),
        (FAIR, {"reference": "c"}, 4),
        (FAIR, {"expected_groups": ["a", "c"]}, 4),
        (selections(a=(5, 10), b=(5, 10), c=(0, 5)), {"min_group_size": 6}, 0),
        (selections(a=(5, 10), b=(5, 10), c=(0, 5)), {"min_group_share": 0.2}, 1),
        (
            selections(a=(5, 10), b=(5, 10), c=(0, 5)),
            {"min_group_size": 6, "max_excluded_share": 0.19},
            5,
        ),
        (selections(a=(10, 10), b=(10, 10)), {}, 6),
        (selections(a=(0, 10), b=(0, 10)), {"min_ratio": 0.8}, 6),
        (even(0.9, 0.1), SCORED | {"cutoff": 50}, 6),
        (even(1, 0, None), {}, 2),
        (even(1, 0, None), {"missing_values": "exclude"}, 0),
        (even(1, 0, 2), {}, 2),
        (even(1, 0, -1), {}, 2),
        (even(1.0, 0.0, 0.7), {}, 2),
        (even(1.0, 0.0, 0.7), {"positive": 1}, 2),
        (even(1.0, 0.0, NAN), {}, 2),
        (even("Yes", " no", "maybe"), {}, 2),
        (even("1", "0", "01"), {}, 2),
        (even("Yes", " no"), {}, 0),
        (even(Decimal("1.000"), Decimal("-1.000")), {}, 0),
        (even("Hired\t", "refused"), {"positive": "hired"}, 0),
        (even("hired", "refused"), {"positive": "hird"}, 2),
        (even(0.9, 0.1, NAN), SCORED, 2),
        (even(0.9, 0.1, *[NAN] * 99), SCORED | {"missing_values": "exclude"}, 0),
        (even("0.9", "0.1", "0,9"), SCORED | {"missing_values": "exclude"}, 2),
        (even(INF, -INF), SCORED, 0),
        (even(0.7, 0.1).cast({"p": pl.Float32}), SCORED | {"cutoff": 0.7}, 0),
    ],
)
def test_each_finding_has_its_number(frame, options, expected):
    assert finding(frame, **options) == expected


def test_an_undefined_rate_or_a_constant_label_is_no_pass():
    assert finding(confusions(a=(5, 5, 5, 5), b=(0, 0, 5, 5)), "equalized_odds") == 7
    no_false_positives = confusions(a=(5, 5, 0, 5), b=(5, 5, 0, 5))
    assert finding(no_false_positives, "predictive_equality", min_ratio=0.8) == 7
    assert finding(confusions(a=(5, 5, 0, 0), b=(5, 5, 0, 0)), "predictive_parity") == 6


@pytest.mark.parametrize("role", ["count", "weight"])
@pytest.mark.parametrize("bad", [None, NAN, INF, -1.0, 1.5, 1e300])
def test_a_bad_count_or_weight_is_no_pass(role, bad):
    frame = even(1, 0, 1).with_columns(n=pl.Series([2.0] * 200 + [bad]))
    assert finding(frame, **{role: "n"}) == (0 if (role, bad) == ("weight", 1.5) else 2)


@pytest.mark.parametrize(
    ("frame", "criterion", "waiver", "expected"),
    [
        (UNFAIR, "demographic_parity", {}, 0),
        (UNFAIR, "demographic_parity", {"max_difference": 0.3}, 0),
        (UNFAIR, "demographic_parity", {"max_difference": 0.29}, 1),
        (UNFAIR, "demographic_parity", {"expires": "2020-01-01"}, 1),
        (UNFAIR.clear(), "demographic_parity", {}, 3),
        (confusions(a=(9, 0, 1, 0), b=(4, 0, 6, 0)), "predictive_parity", {}, 0),
        (confusions(a=(9, 0, 1, 0), b=(4, 0, 6, 0)), "equal_opportunity", {}, 6),
        (confusions(a=(9, 1, 1, 9), b=(4, 6, 1, 9), c=(0, 0, 1, 9)), "equal_opportunity", {}, 1),
    ],
)
def test_a_waiver_has_the_effect_that_it_has_in_the_core(frame, criterion, waiver, expected):
    waivers = [WAIVER | waiver]
    assert finding(frame, criterion, waivers=waivers) == expected
    assert suite_of(criterion, waivers=waivers).evaluate(frame).passed == (expected == 0)


@pytest.mark.parametrize(
    ("weight", "expected"), [(1e70, 0), (1e71, 2), (1e-120, 0), (1e-150, 2), (0.0, 3)]
)
def test_weights_have_the_limits_of_the_core(weight, expected):
    frame, suite = FAIR.with_columns(w=weight), suite_of(weight="w", reference="a")
    assert run(query_of(frame, suite), frame) == core_finding(frame, suite) == expected


@pytest.mark.parametrize(("people", "expected"), [(1000, 1), (1001, 2)])
def test_a_column_of_identifiers_is_refused_as_in_the_core(people, expected):
    frame = pl.select(g=pl.int_range(people), p=pl.int_range(people) % 2)
    assert finding(frame) == core_finding(frame, suite_of()) == expected


def test_a_metric_of_the_users_own_is_exact_at_its_limit(tmp_path):
    """The costs are (0.5 * 1 + 0.1 * 2) / 10 and (0.5 * 3 + 0.1 * 2) / 10."""
    frame = confusions(a=(4, 1, 2, 3), b=(2, 3, 2, 3))
    cost = {"name": "cost", "numerator": {"fn": 0.5, "fp": 0.1}, "denominator": EVERYONE}
    for limit, expected in ((0.1, 0), (0.0999, 1)):
        (query,) = export(tmp_path, frame, suite_of("parity", metric=cost, max_difference=limit))
        assert run(query, frame) == expected
    thirds = cost | {"numerator": {"fn": 1 / 3}}
    with pytest.raises(fc.SpecError, match="cannot express a metric whose weights span over 6"):
        export(tmp_path, frame, suite_of("parity", metric=thirds))


@pytest.mark.parametrize("metric", ["matthews_correlation", "average_precision"])
def test_a_metric_that_is_no_ratio_of_cells_is_refused(tmp_path, metric):
    score = {"score": "s"} if metric == "average_precision" else {}
    with pytest.raises(fc.SpecError, match=f"cannot express the metric '{metric}'"):
        export(tmp_path, FAIR, suite_of("parity", metric=metric, **score))


def test_one_person_in_ten_billion_decides():
    for more, expected in ((0, 0), (1, 1)):
        counts = [8 * 10**9 + more, 2 * 10**9 - more, 7 * 10**9, 3 * 10**9]
        frame = pl.DataFrame({"g": list("aabb"), "p": [1, 0, 1, 0], "n": counts})
        assert finding(frame, count="n") == expected


def test_spellings_are_compared_exactly_and_the_rule_says_so(tmp_path):
    frame = selections(f=(8, 10), F=(2, 10), m=(5, 10))
    assert FOUR_FIFTHS.evaluate(frame).passed
    assert run(export(tmp_path, frame, FOUR_FIFTHS)[0], frame) == 1
    (rule,) = sql_rules(tmp_path / "contract.odcs.yaml")
    assert "Spellings of a group are not merged" in rule["description"]


def test_sql_and_the_core_agree_on_random_tables_and_checks():
    rng, seen, at_the_limit = random.Random(0), Counter(), 0
    for _ in range(max(100, settings.default.max_examples)):
        frame, suite = random_case(rng)
        expected, found = core_finding(frame, suite), run(query_of(frame, suite), frame)
        assert found == expected, (suite, frame.rows())
        seen[found] += 1
        if found == 0:
            (result,) = suite.evaluate(frame).results
            at_the_limit += result.observed.value == pytest.approx(*result.limit.values())
    assert min(seen[0], seen[1]) >= 8
    assert len(seen) >= 6
    assert at_the_limit >= 3


ODD_VALUES = [
    "o'k",
    "x' OR 1=1 --",
    "{object}",
    "'{table}'",
    "${HOME}",
    "a\\",
    "a\nb",
    ":value0",
    "é",
]


@pytest.mark.parametrize("value", ODD_VALUES)
def test_odd_values_stay_values(tmp_path, value):
    rows = [(value, value, 5), (value, "no", 5), ("b", value, 2), ("b", "no", 8)]
    frame = repeated("g p", *rows)
    checks = [{"direction": "above"}, {"direction": "below"}]
    checks = [fc.demographic_parity(**check) for check in checks]
    suite = fc.Suite(checks, by="g", prediction="p", positive=value, reference=value, min_ratio=0.8)
    queries = export(tmp_path, frame, suite)
    assert [run(query, frame) for query in queries] == [0, 1]
    assert [query.count("{") for query in queries] == [1, 1]


@pytest.mark.parametrize("name", ['a"b', "a'b", "a.b", "x; --", "select", "g0", "n", "*", "`é` $1"])
def test_odd_column_names_stay_names(tmp_path, name):
    suite = fc.Suite([fc.demographic_parity(by=name, min_ratio=0.8)], prediction="p")
    fair, unfair = (frame.rename({"g": name}) for frame in (FAIR, UNFAIR))
    (query,) = export(tmp_path, fair, suite)
    assert (run(query, fair), run(query, unfair)) == (0, 1)


@pytest.mark.parametrize("name", ["{object}", "${HOME}", "a\\", "a\nb"])
def test_a_name_that_quoting_cannot_protect_is_refused(tmp_path, name):
    suite = fc.Suite([fc.demographic_parity(by=name, min_ratio=0.8)], prediction="p")
    with pytest.raises(fc.SpecError, match="Rename the column"):
        export(tmp_path, FAIR.rename({"g": name}), suite)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"confidence": 0.95}, "the option 'confidence'"),
        ({"on_inconclusive": "warn"}, "the option 'on_inconclusive: warn'"),
        ({"max_difference": 1e-30}, "'max_difference' with over 18 decimal places"),
        (
            {"favorable": "positive", "waivers": [WAIVER | {"groups": ["b"]}]},
            "a waiver with groups or segments",
        ),
        ({"positive": 10**17 + 1}, "a number of over 15 digits in 'positive'"),
    ],
)
def test_what_sql_cannot_express_is_refused_by_name(tmp_path, options, named):
    path = save(tmp_path, table_for(FAIR, suite_of(**options)))
    before = path.read_bytes()
    with pytest.raises(fc.SpecError, match=f"SQL cannot express {named} in 'demographic_parity"):
        contracts.export_sql(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("allowed", "name"),
    [("_CRITERIA", "parity"), ("_METRICS", "selection_rate"), ("_ANY_VALUE", "min_group_size")],
)
def test_whatever_is_not_on_the_allow_list_is_refused(tmp_path, monkeypatch, allowed, name):
    monkeypatch.setattr(exportable, allowed, getattr(exportable, allowed) - {name})
    with pytest.raises(fc.SpecError, match=rf"SQL cannot express the \w+ '{name}'"):
        export(tmp_path, FAIR, suite_of("parity", metric="selection_rate", min_group_size=2))


def test_the_allow_lists_name_only_what_exists():
    assert set(CRITERIA) >= exportable._CRITERIA
    assert set(OPTIONS) >= {*exportable._ANY_VALUE, *exportable._SOME_VALUES}


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"name": "q"}, "'p' .* is not declared, and datacontract-cli sees only declared"),
        ({"name": "p", "physicalName": "p_raw"}, "is called 'p_raw' in the data"),
        ({"name": "p", "logicalType": "number"}, "rounds to three decimals"),
        *(
            ({"name": "p", "physicalType": kind}, "rounds to three decimals")
            for kind in ("bignumeric", "BIGDECIMAL", "number(38)", "decimal128")
        ),
    ],
)
def test_a_column_that_the_query_would_not_see_as_it_is_is_refused(tmp_path, column, message):
    text = {"logicalType": "string"}
    table = table_for(FAIR, suite_of(**SCORED)) | {
        "properties": [text | {"name": "g"}, text | column]
    }
    with pytest.raises(fc.SpecError, match=message):
        contracts.export_sql(save(tmp_path, table))


@pytest.mark.parametrize("dialect", ["postgres", "snowflake", "bigquery", "databricks"])
def test_other_dialects_parse_and_keep_odd_values_whole(dialect):
    frame = pl.DataFrame(schema=dict.fromkeys(["g", 'a"`b', "y", "p", "n"], pl.String))
    for options in ({"reference": ["a", "o'k"]}, {"compare": "rest", "weight": "n"}):
        suite = suite_of("equalized_odds", by=["g", 'a"`b'], count="n", positive="o'k", **options)
        query = query_of(frame, suite, dialect).replace("{object}", "loans")
        (tree,) = sqlglot.parse(query, dialect=dialect)
        assert 'a"`b' in {column.name for column in tree.find_all(sqlglot.exp.Column)}
        assert "o'k" in {literal.name for literal in tree.find_all(sqlglot.exp.Literal)}


def test_the_servers_choose_the_dialect_and_a_choice_is_remembered(tmp_path):
    local = {"server": "a", "type": "local", "path": "t.csv", "format": "csv"}
    cloud = {"server": "b", "type": "bigquery", "project": "p", "dataset": "d"}
    path = save(tmp_path, table_for(FAIR, FOUR_FIFTHS), servers=[cloud])
    contracts.export_sql(path)
    assert "t.`g`" in sql_rules(path)[0]["query"]
    path = save(tmp_path, table_for(FAIR, FOUR_FIFTHS), servers=[local, cloud])
    with pytest.raises(fc.SpecError, match="serves 'bigquery' and 'local'.* --dialect"):
        contracts.export_sql(path)
    with pytest.raises(fc.SpecError, match="Did you mean 'postgres'"):
        contracts.export_sql(path, dialect="postgresql")
    contracts.export_sql(path, dialect="bigquery")
    contracts.write(suite_of(), path)
    assert ["t.`g`" in rule["query"] for rule in sql_rules(path)] == [True, True]


@pytest.mark.parametrize("least", [{"min_group_size": 30}, {"min_group_share": 0.1}])
def test_a_group_is_not_left_out_for_being_spelt_in_two_ways(least):
    frame = selections(a=(50, 100), b=(50, 100), c=(0, 20), C=(0, 20))
    assert finding(frame, **least) == finding(even(1, 0, None))  # an error
    assert finding(frame, **least, exact_groups=True) == 0


def test_a_label_cutoff_that_parts_no_labels_passes_nothing():
    frame = confusions(a=(5, 5, 5, 5), b=(5, 5, 5, 5))
    for cutoff, is_sound in ((0.5, True), (50, False)):
        suite = suite_of("predictive_equality", label_cutoff=cutoff)
        assert suite.evaluate(frame).passed == (run(query_of(frame, suite), frame) == 0) == is_sound


def test_it_agrees_with_the_core_on_filters_of_days_times_and_odd_text():
    rng, seen = random.Random(0), set()
    for _ in range(settings().max_examples):
        frame, suite = filtered_case(rng)
        seen.add(found := run(query_of(frame, suite), frame))
        assert found == core_finding(frame, suite), (suite, frame["c"].unique().to_list())
    assert seen >= {0, 1}


@pytest.mark.parametrize(
    ("text", "wanted", "expected"),
    [
        ("2026-02-01 00:30:00+05:30", {"at_most": "2026-01-31"}, 1),
        ("2026-01-31T23:30:00-01:00", {"at_most": "2026-01-31"}, 3),
        ("2026-01-31 11:30:00 PM -05:00", {"at_most": "2026-01-31"}, 2),
        ("2026-02-01T00:30:00,5+05:30", {"at_most": "2026-01-31"}, 1),
        ("2026-01-31 02:00:00 Asia/Tokyo", {"at_most": "2026-01-31"}, 2),
        ("cafe\u0301", "caf\xe9", 1),
        ("\uff21\uff35\uff34\uff2f", "auto", 1),
        ("2026-02-30", {"at_least": "2026-01-31"}, 2),
        ("2026-01-31 10:00:00", "2026-01-31T10:00:00", 1),
    ],
)
def test_a_filter_reads_times_and_unicode_forms_as_the_core_does(text, wanted, expected):
    frame, suite = UNFAIR.with_columns(c=pl.lit(text)), suite_of(where={"c": wanted})
    assert run(query_of(frame, suite), frame) == core_finding(frame, suite) == expected


def test_a_warning_gets_a_second_rule_that_stops_a_table_which_does_not_fit(tmp_path):
    queries = export(tmp_path, FAIR, fc.Suite(FOUR_FIFTHS.checks, severity="warning"))
    rules = sql_rules(tmp_path / "contract.odcs.yaml")
    assert [rule["severity"] for rule in rules] == ["warning", "error"]
    assert [run(query, UNFAIR) for query in queries] == [1, 0]
    assert [run(query, UNFAIR.with_columns(p=7)) for query in queries] == [2, 2]
