"""Contracts and dbt tests with windows of days still open. The files here never change."""

import datetime as dt
import shutil
from pathlib import Path

import polars as pl

import fairchecks as fc
from fairchecks import contracts
from tests.contracts.support import run, sql_rules

STORED = Path(__file__).parent / "v4-sql"
SUITE = fc.Suite.from_yaml(STORED / "suite.yaml")


def nights(last, *, misses_women):
    rows = [
        (last - dt.timedelta(age), sex, repaid, repaid and not (misses_women and sex == "f"))
        for age in range(60)
        for sex in "fm"
        for repaid in (True, False)
    ]
    return pl.DataFrame(rows, ["decided_on", "sex", "repaid", "approved"], orient="row")


def test_a_contract_gives_back_its_suite_and_runs_for_a_given_day(cli):
    assert contracts.load(STORED / "contract.odcs.yaml").checks == SUITE.checks
    nights(dt.date(2026, 6, 30), misses_women=False).write_parquet("t.parquet")
    words = ["validate", "t.parquet", "--contract", STORED / "contract.odcs.yaml", "--as-of"]
    assert [cli(*words, day)[0] for day in ("2026-06-30", "2026-09-30")] == [0, 1]


def test_its_sql_rule_is_found_again_and_gives_what_a_new_one_does(tmp_path):
    path = Path(shutil.copy(STORED / "contract.odcs.yaml", tmp_path))
    (stored,) = sql_rules(path)
    contracts.export_sql(path)
    (new,) = sql_rules(path)
    today = dt.datetime.now(dt.UTC).date()
    for misses_women in (False, True):
        table = nights(today, misses_women=misses_women)
        assert run(stored["query"], table) == run(new["query"], table) == int(misses_women)


def test_a_dbt_test_is_known_as_the_exports_own(cli):
    shutil.copytree(STORED / "dbt", "tests")
    fc.Suite(fc.demographic_parity(by="sex", prediction="p", min_ratio=0.8)).to_yaml("suite.yaml")
    words = ["--suite", "suite.yaml", "--model", "decisions", "--output", "tests"]
    assert "Removed tests/fairchecks_decisions__cost.sql" in cli("export", "dbt", *words)[1]
