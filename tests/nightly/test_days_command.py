"""The command line judges a suite's own windows, in a table or in a history."""

import json

import pytest

import fairchecks as fc
from tests.nightly.days import END, EVEN, UNEVEN, before, by_day, parity


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parity().to_yaml("suite.yaml")
    by_day(20, lambda ago: UNEVEN if ago < 3 else EVEN).write_parquet("table.parquet")


def test_as_of_ends_the_window(cli):
    validate = "validate table.parquet --suite suite.yaml --format json --as-of"
    assert cli(*f"{validate} {END}".split())[0] == 1
    status, out, _ = cli(*f"{validate} {before(3)}".split())
    assert (status, json.loads(out)["as_of"], json.loads(out)["rows"]) == (0, "2026-06-27", 14_000)
    assert "as_of must be a day" in cli(*f"{validate} yesterday".split())[2]


def test_a_table_goes_into_the_history_day_by_day(cli):
    status, _, err = cli(
        *["tally", "table.parquet", "--suite", "suite.yaml", "--history", "history"]
    )
    assert (status, "of '2026-06-11' to '2026-06-30'" in err) == (0, True)
    assert len(fc.History("history").partitions) == 20
    assert cli(*f"validate --suite suite.yaml --history history --as-of {END}".split())[0] == 1
    by_day(3, lambda _: EVEN).write_parquet("mended.parquet")
    assert (
        cli(*f"validate mended.parquet --suite suite.yaml --history history --as-of {END}".split())[
            0
        ]
        == 0
    )


@pytest.mark.parametrize("ago", [-1, 100])
def test_a_table_outside_the_window_does_not_pass_on_other_days(cli, ago):
    fc.History("history").add(parity().tally(by_day(5, lambda _: EVEN)))
    by_day([ago], lambda _: UNEVEN).write_parquet("other.parquet")
    status, _, err = cli(
        *f"validate other.parquet --suite suite.yaml --history history --as-of {END}".split()
    )
    assert (status, "none of them lies in a window" in err) == (2, True)


@pytest.mark.parametrize("flags", ["--last 3", "--days 3", "--max-missing-days 1"])
def test_flags_for_another_window_are_refused_before_the_history_changes(cli, flags, tmp_path):
    status, _, err = cli(
        *f"validate table.parquet --suite suite.yaml --history history {flags}".split()
    )
    assert (status, "chooses its own days" in err) == (2, True)
    assert not (tmp_path / "history").exists()
