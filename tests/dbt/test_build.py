"""Exported tests under real dbt, which has an environment of its own."""

import datetime as dt
import json
import os
import shutil
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import duckdb
import pytest

import fairchecks as fc
from tests.helpers import FOUR_FIFTHS, ROOT

DBT = os.environ.get("FAIRCHECKS_DBT")
pytestmark = [
    pytest.mark.services,
    pytest.mark.skipif(not DBT, reason="FAIRCHECKS_DBT does not name the dbt program"),
]


@pytest.fixture
def project(cli, tmp_path):
    """The sample, in the working folder."""
    ignored = shutil.ignore_patterns("tests", "target", "logs", "*.duckdb")
    shutil.copytree(ROOT / "sample_pipelines/dbt", tmp_path, dirs_exist_ok=True, ignore=ignored)
    return tmp_path


def export(cli, suite, model):
    status, _, err = cli("export", "dbt", "--suite", suite, "--model", model, "--output", "tests")
    assert (status, err) == (0, "")


def build(project, *words, env=None):
    """Return dbt's exit status, and each node's result by its name."""
    results = project / "target/run_results.json"
    results.unlink(missing_ok=True)
    env = os.environ | (env or {})
    run = subprocess.run([DBT, "build", *words], cwd=project, env=env, capture_output=True)
    assert results.exists(), run.stdout.decode()
    nodes = json.loads(results.read_text())["results"]
    return run.returncode, {node["unique_id"].split(".")[-1]: node for node in nodes}


@pytest.mark.parametrize("target", ["duckdb", "postgres"])
def test_the_sample_publishes_the_fair_table_and_not_the_unfair_or_broken_one(
    cli, project, request, target
):
    env, schema = {}, "main"
    if target == "postgres":
        psycopg = pytest.importorskip("psycopg")
        url, schema = request.getfixturevalue("postgres"), "loans"
        parts = urlsplit(url)
        env = {"PGHOST": parts.hostname, "PGPORT": str(parts.port), "PGUSER": parts.username}
        env |= {"PGDATABASE": "postgres", "DBT_ENV_SECRET_PGPASSWORD": parts.password}

    def query(sql):
        connection = psycopg.connect(url) if env else duckdb.connect(project / "loans.duckdb")
        with closing(connection):
            return connection.execute(sql).fetchall()

    def run(variables):
        status, nodes = build(project, "--target", target, "--vars", variables, env=env)
        (test,) = (node for name, node in nodes.items() if "equal_opportunity" in name)
        rows = query(f"SELECT verdict, group_name, rate, message FROM {test['relation_name']}")
        return status, nodes["published"]["status"], rows

    export(cli, "lending.yaml", "decisions")
    assert run("{}") == (0, "success", [])

    # By the sample's arithmetic, C then needs a credit over 70.
    repaid = [n % 101 > 70 for n in range(1, 7071) if n % 10 >= 8 and n % 101 + n % 7 * 5 > 45]
    rate = pytest.approx(sum(repaid) / len(repaid))
    unfair = [("fail", "race=C", rate, "A gap is outside max_difference 0.05.")]
    assert run("uses_postcode: true") == (1, "skipped", unfair)

    broken = [
        ("error", None, None, "The label column 'repaid' is null, NaN or blank in some rows.")
    ]
    assert run("loses_labels: true") == (1, "skipped", broken)
    kept = f"SELECT COUNT(repaid), COUNT(*) FILTER (WHERE approved) FROM {schema}.published"
    assert query(kept) == [(7070, 4200)]

    (project / "models/dated.sql").write_text(
        "select *, now() - interval '7 days' as made from {{ ref('published') }}"
    )
    recent = fc.Suite(fc.Suite.from_yaml("lending.yaml").checks, time="made", window_days=14)
    recent.to_yaml("recent.yaml")
    export(cli, "recent.yaml", "dated")
    _, nodes = build(project, "--target", target, "--select", "dated", env=env)
    for test in (node for name, node in nodes.items() if name != "dated"):
        assert "every_day" in test["compiled_code"]
        assert query(f"SELECT reason FROM {test['relation_name']}") == [("stale_data",)]
    assert len(nodes) == 3


ODD = "{{ 1 / 0 }} {% if %} {# {object}"
ROWS = "select * from (values ('a', 1), ('a', 1), ('b', 1), ('b', {last})) as t (g, p)"


def test_severities_carry_over_and_names_stay_text_whatever_the_project_sets(cli, project):
    soft = "    +severity: warn\n    +error_if: '> 9'\n    +warn_if: '> 9'\n"
    settings = project / "dbt_project.yml"
    settings.write_text(settings.read_text() + soft)
    unfair = ROWS.format(last=0)
    odd = f"select replace(g, 'b', '{ODD}') as \"{ODD}\", p from ({unfair})"
    models = {
        "critical": (unfair, {}),
        "warning": (unfair, {"severity": "warning"}),
        "info": (unfair, {"severity": "info"}),
        "unreadable": (ROWS.format(last=7), {"severity": "warning"}),
        "no_column": (unfair, {"by": "sex", "severity": "warning"}),
        "ephemeral": ("{{ config(materialized='ephemeral') }}" + unfair, {}),
        "odd": (f"{{% raw %}}{odd}{{% endraw %}}", {"by": ODD, "name": ODD, "reference": ODD}),
    }
    for path in (project / "models").iterdir():
        path.unlink()
    for model, (sql, options) in models.items():
        (project / f"models/{model}.sql").write_text(sql)
        (project / f"models/after_{model}.sql").write_text(
            f"select * from {{{{ ref('{model}') }}}}"
        )
        check = fc.demographic_parity(**{"by": "g", "name": "gate", "min_ratio": 0.8} | options)
        fc.Suite(check, prediction="p").to_yaml(project / "suite.yaml")
        export(cli, "suite.yaml", model)

    _, nodes = build(project)
    tests = {n.split("__")[0].removeprefix("fairchecks_"): nodes[n] for n in nodes if "__" in n}
    assert {m: (tests[m]["status"], nodes[f"after_{m}"]["status"]) for m in models} == {
        "critical": ("fail", "skipped"),
        "warning": ("warn", "success"),
        "info": ("warn", "success"),
        "unreadable": ("fail", "skipped"),
        "no_column": ("error", "skipped"),
        "ephemeral": ("fail", "skipped"),
        "odd": ("fail", "skipped"),
    }
    with duckdb.connect(project / "loans.duckdb") as connection:
        stored = connection.sql(
            f"SELECT check_name, group_name FROM {tests['odd']['relation_name']}"
        )
        assert stored.fetchall() == [(ODD, f"{ODD}=a")]


FAIR = "select if(i % 2 = 0, 'f', 'm') as g, i % 4 < 2 as p, 1 as night from range(4000) t(i)"
UNFAIR = (
    "select if(i % 2 = 0, 'f', 'm') as g, i % 2 = 1 or i = 0 as p, 2 as night from range(99) t(i)"
)
PROPERTIES = """
models:
- {name: picks, latest_version: 1, versions: [{v: 1}, {v: 2}, {v: 3, defined_in: newest}]}
sources:
- {name: raw, schema: main, tables: [{name: given}]}
"""


def small_project(folder, settings="", **models):
    flags = "flags: {send_anonymous_usage_stats: false}"
    (folder / "dbt_project.yml").write_text(f"name: p\nprofile: p\n{flags}\n{settings}")
    profile = "p: {target: d, outputs: {d: {type: duckdb, path: d.duckdb}}}"
    (folder / "profiles.yml").write_text(profile)
    (folder / "models").mkdir()
    for name, query in models.items():
        (folder / f"models/{name}.sql").write_text(query)
    FOUR_FIFTHS.to_yaml(folder / "s.yaml")


def statuses(nodes):
    tests = {name: node for name, node in nodes.items() if name.startswith("fairchecks_")}
    return {
        name.split("__")[0].removeprefix("fairchecks_"): tests[name]["status"] for name in tests
    }


def test_every_version_of_a_model_is_tested_and_so_is_a_source(cli, tmp_path):
    small_project(tmp_path, picks_v1=FAIR, picks_v2=UNFAIR, newest=UNFAIR)
    (tmp_path / "models/m.yml").write_text(PROPERTIES)
    with duckdb.connect(tmp_path / "d.duckdb") as connection:
        connection.execute(f"CREATE TABLE given AS {UNFAIR}")
    for model in ("picks", "source:raw.given"):
        export(cli, "s.yaml", model)
    failed = dict.fromkeys(("picks_v2", "picks_v3", "source_raw_given"), "fail")
    assert statuses(build(tmp_path)[1]) == {"picks": "pass", "picks_v1": "pass", **failed}


def test_no_setting_of_the_project_turns_a_test_off_and_its_where_is_judged_too(cli, tmp_path):
    settings = "data_tests: {+limit: 0, +enabled: false, +where: night = 2}"
    diluted = f"{FAIR} union all {UNFAIR}"
    fair = f"select g, p, 2 as night from ({FAIR})"
    hidden = f"select g, p, 3 - night as night from ({UNFAIR} union all ({FAIR} limit 40))"
    small_project(tmp_path, settings, diluted=diluted, fair=fair, hidden=hidden)
    for model in ("diluted", "fair", "hidden"):
        export(cli, "s.yaml", model)
    assert statuses(build(tmp_path)[1]) == {"diluted": "fail", "fair": "pass", "hidden": "fail"}


def test_a_dry_run_succeeds_unless_a_column_is_lacking(cli, tmp_path):
    models = {"whole": "select * from {{ ref('raw') }}", "part": "select g from {{ ref('raw') }}"}
    small_project(tmp_path, raw=UNFAIR, **models)
    for model in models:
        export(cli, "s.yaml", model)
    assert statuses(build(tmp_path, "--empty")[1]) == {"whole": "pass", "part": "error"}


def nights(is_unfair, day="day"):
    """Ninety nights up to today. `is_unfair` is a condition on their `age`."""
    return (
        f"select g, p and not (g = 'f' and {is_unfair}) as p, age, {day} as \"it's %}} day\" "
        f"from ({FAIR} limit 400), (select cast(timezone('UTC', now()) as date) - age::int as day, "
        "age from range(90) t(age))"
    )


def test_a_window_ends_today_or_with_the_variable(cli, tmp_path):
    models = {
        "mended": nights("age >= 14"),
        "drifted": nights("age < 14", "day::text"),
        "bad_night": nights("age = 0"),
        "stopped": "{{ config(materialized='ephemeral') }}" + nights("false", "day - 7"),
        "timeless": nights("false", "if(age = 80, null, day)"),
        "unreadable": nights("false", "if(age = 80, '01/02/2020', day::text)"),
    }
    small_project(tmp_path, "data_tests: {+store_failures: true, +where: age <> 3}", **models)
    fc.Suite(FOUR_FIFTHS.checks, time="it's %} day", window_days=14).to_yaml("s.yaml")
    for model in models:
        export(cli, "s.yaml", model)

    def findings(*words):
        tests = {name: node for name, node in build(tmp_path, *words)[1].items() if "__" in name}
        with duckdb.connect(tmp_path / "d.duckdb") as connection:
            return tests, {
                name.split("__")[0].removeprefix("fairchecks_"): connection.sql(
                    f"SELECT DISTINCT COALESCE(reason, verdict), rate FROM {node['relation_name']}"
                ).fetchall()
                for name, node in tests.items()
            }

    tests, found = findings()
    assert found == {
        "mended": [],
        "drifted": [("fail", 0)],
        "bad_night": [("fail", 0)],
        "stopped": [("stale_data", None)],
        "timeless": [("error", None)],
        "unreadable": [("error", None)],
    }
    assert sum("every_day" in node["compiled_code"] for node in tests.values()) == 3

    earlier = dt.datetime.now(dt.UTC).date() - dt.timedelta(40)
    words = ["--select", "mended", "drifted", "--vars"]
    _, found = findings(*words, f"fairchecks_as_of: {earlier}")
    assert found == {"mended": [("fail", 0)], "drifted": []}
    _, nodes = build(tmp_path, *words, "fairchecks_as_of: yesterday")
    assert statuses(nodes) == {"mended": "error", "drifted": "error"}
