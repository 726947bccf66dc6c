"""`fairchecks export dbt`: its files, and what their queries give on DuckDB."""

import random
from collections import Counter
from pathlib import Path

import pytest
import sqlglot

import fairchecks as fc
from fairchecks._sql_export.dbt import findings_query
from fairchecks._sql_export.steps import DIALECTS
from tests.contracts.cases import random_case
from tests.contracts.support import select
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, confusions

FOLDER = Path("tests/fairness")


def findings(frame, suite):
    found = select(findings_query(suite._rules[0], "duckdb", "loans"), frame)
    names = [column[0] for column in found.description]
    return [dict(zip(names, row, strict=True)) for row in found.fetchall()]


def named(*names, **options):
    checks = [fc.demographic_parity(name=name, **{"min_ratio": 0.8} | options) for name in names]
    return fc.Suite(checks, by="g", prediction="p")


@pytest.fixture
def export(cli, tmp_path):
    """Export a suite into a project that has the models decisions and offers."""
    Path("dbt_project.yml").write_text("name: loans\n")
    Path("models").mkdir()
    for model in ("decisions", "offers"):
        Path(f"models/{model}.sql").write_text("select 1")

    def run(suite, *more, model="decisions", output=FOLDER, file="suite.yaml"):
        suite.to_yaml(file)
        return cli("export", "dbt", "--suite", file, "--model", model, "--output", output, *more)

    return run


def files():
    return sorted(path.stem.removeprefix("fairchecks_") for path in FOLDER.iterdir())


def test_a_failure_gives_each_offending_group_with_its_rates():
    table = confusions(a=(9, 1, 1, 9), b=(5, 5, 1, 9), c=(9, 1, 1, 9))
    suite = fc.Suite(fc.equalized_odds(name="odds", by="g", max_difference=0.1), **COLUMNS)
    assert findings(table, suite) == [
        {
            "check_name": "odds",
            "verdict": "fail",
            "reason": None,
            "group_name": "g=b",
            "metric": "true_positive_rate",
            "rate": 0.5,
            "numerator": 5,
            "denominator": 10,
            "compared_rate": 0.9,
            "message": "A gap is outside max_difference 0.1.",
        }
    ]
    assert findings(FAIR, FOUR_FIFTHS) == []


COLUMNS = {"label": "y", "prediction": "p"}


def test_a_broken_table_gives_its_reason_and_no_group():
    (empty,) = findings(UNFAIR.clear(), FOUR_FIFTHS)
    (nulls,) = findings(UNFAIR.with_columns(UNFAIR["p"].clone().scatter(0, None)), FOUR_FIFTHS)
    assert (empty["verdict"], empty["reason"]) == ("inconclusive", "empty_table")
    assert (nulls["verdict"], nulls["group_name"]) == ("error", None)
    assert nulls["message"] == "The prediction column 'p' is null, NaN or blank in some rows."


def test_the_rows_agree_with_the_core_on_random_tables_and_checks():
    rng, seen = random.Random(5), Counter()
    for _ in range(40):
        frame, suite = random_case(rng)
        rows = findings(frame, suite)
        try:
            (result,) = suite.evaluate(frame).results
            expected = result.verdict, result.reason
            failing = [row for row in result.groups if row.verdict == "fail" == result.verdict]
        except fc.DataError:
            expected, failing = ("error", None), []
        assert {(row["verdict"], row["reason"]) for row in rows} == {expected} - {("pass", None)}
        found = sorted((row["metric"], round(row["rate"], 9)) for row in rows if row["metric"])
        if not suite._rules[0].favorable:  # by which only the core tells the harmed end
            assert found == sorted((row.metric, round(row.value, 9)) for row in failing), suite
        seen[expected] += 1
    assert seen["fail", None] >= 8
    assert len(seen) >= 5


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_parses(dialect):
    suite = fc.Suite(fc.equalized_odds(by=["g", "o'k"], max_difference=0.1), **COLUMNS)
    (tree,) = sqlglot.parse(findings_query(suite._rules[0], dialect, "loans"), dialect=dialect)
    assert tree.named_selects[:4] == ["check_name", "verdict", "reason", "group_name"]


def test_exporting_again_removes_only_its_own_files(export):
    export(named("one", "two"))
    export(named("one"), model="offers")
    export(named("three"), file="other.yaml")
    (FOLDER / "fairchecks_decisions__mine.sql").write_text("select 1")
    status, out, _ = export(named("one"))
    assert (status, out) == (0, f"Removed {FOLDER}/fairchecks_decisions__two.sql\n")
    assert files() == ["decisions__mine", "decisions__one", "decisions__three", "offers__one"]


def test_a_file_of_an_earlier_release_is_known_as_its_own(export):
    FOLDER.mkdir(parents=True)
    (stored,) = (ROOT / "tests/compat/v1-dbt").glob("*.sql")
    (FOLDER / stored.name).write_bytes(stored.read_bytes())
    export(named("one"))
    assert files() == ["decisions__one"]


def test_the_file_of_another_suite_is_not_overwritten(export):
    export(named("one"), file="other.yaml")
    status, _, err = export(named("one", min_ratio=0.1))
    assert (status, "was not exported from 'suite.yaml'" in err) == (2, True)
    assert export(named("one"), "--check", file="other.yaml")[0] == 0


def test_check_finds_missing_changed_and_left_over_files_and_writes_nothing(export):
    assert (export(named("one"), "--check")[0], FOLDER.exists()) == (1, False)
    export(named("one", "two"))
    for path in FOLDER.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert export(named("one", "two"), "--check") == (
        0,
        "The tests of decisions are up to date.\n",
        "",
    )
    status, out, _ = export(named("one", min_ratio=0.9), "--check")
    assert (status, files()) == (1, ["decisions__one", "decisions__two"])
    assert f"Out of date: {FOLDER}/fairchecks_decisions__one.sql\nLeft over: " in out


@pytest.mark.parametrize(
    ("suite", "options", "words"),
    [
        (named("a", confidence=0.95), {}, "the option 'confidence' in 'a'"),
        (named("a", confidence=0.95), {}, "--sql-table SCHEMA.decisions --suite suite.yaml"),
        (named("a b", "a_b"), {}, "the same id"),
        (named("a", by="x\ny"), {}, "Rename the column"),
        (named("a"), {"model": "decision"}, "Did you mean 'decisions'?"),
        (named("a"), {"model": "x') }}"}, "as in ref()"),
        (named("a"), {"output": "checks"}, "would not run tests in checks"),
        (named("a"), {"output": "tests/generic/ours"}, "would not run tests"),
        (named("a"), {"output": "suite.yaml"}, "must be a local folder"),
    ],
)
def test_what_dbt_could_not_or_would_not_run_is_refused(export, tmp_path, suite, options, words):
    status, _, err = export(suite, **options)
    assert (status, words in err) == (2, True), err
    assert list(tmp_path.rglob("fairchecks_*")) == []


def test_the_folders_and_versioned_models_of_a_project_are_found(export):
    Path("dbt_project.yml").write_text("name: loans\ntest-paths: [checks]\n")
    Path("models/all.yml").write_text("models: [{name: scores, versions: [{v: 1}]}]\n")
    assert export(FOUR_FIFTHS, model="scores", output="checks")[0] == 0
    assert export(FOUR_FIFTHS, model="scores")[0] == 2


def test_outside_a_project_a_note_says_that_the_model_was_not_checked(export):
    Path("dbt_project.yml").unlink()
    status, _, err = export(named("one"), model="any")
    assert (status, files(), "name was not checked" in err) == (0, ["any__one"], True)


@pytest.mark.parametrize("model", ["picks_v2", "picks.v2", "newest"])
def test_a_version_is_named_as_in_a_selector_or_by_its_file(export, model):
    versions = "models:\n- {name: picks, versions: [{v: 1}, {v: 2, defined_in: newest}]}"
    Path("models/m.yml").write_text(versions)
    Path("models/newest.sql").write_text("select 1")
    assert export(named("a"), model=model)[0] == 0
    assert "ref('picks', version='2')" in (FOLDER / "fairchecks_picks_v2__a.sql").read_text()


@pytest.mark.parametrize(
    ("ignored", "said"), [("fairness/", "hides the tests"), ("**/decisions.sql", "has no model")]
)
def test_what_dbtignore_hides_is_refused(export, ignored, said):
    Path(".dbtignore").write_text(f"# not for dbt\n{ignored}\n")
    status, _, err = export(named("a"))
    assert (status, said in err, FOLDER.exists()) == (2, True, False)


def test_a_macro_of_a_package_is_no_model(export):
    for path in ("dbt_project.yml", "macros/helper.sql", "models/shared.sql"):
        Path("dbt_packages/x", path).parent.mkdir(parents=True, exist_ok=True)
        Path("dbt_packages/x", path).write_text("")
    assert [export(named("a"), model=model)[0] for model in ("helper", "shared")] == [2, 0]
