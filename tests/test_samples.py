"""The sample pipelines, each run as a script."""

import runpy

import polars as pl
import pytest

from tests.helpers import ROOT

SAMPLES = ROOT / "sample_pipelines"

pytestmark = pytest.mark.filterwarnings("ignore::fairchecks.FairnessWarning")


@pytest.fixture
def sample(capsys, monkeypatch):
    """Run a sample in this process, which has its slow imports already, and give its output."""
    monkeypatch.syspath_prepend(SAMPLES)

    def run(name, *words):
        monkeypatch.setattr("sys.argv", [name, *map(str, words)])
        runpy.run_path(str(SAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.newest
def test_the_loans_pipeline_publishes_one_model_and_stops_the_other(sample):
    first, second = sample("loans").split("=== A model")[1:]
    assert "Great Expectations: success\npandera: valid\nPublished." in first
    assert "Great Expectations: critical failure\npandera: stopped by equal_opportunity" in second
    assert "Nothing was published." in second


@pytest.mark.newest
def test_the_pandera_pipeline_names_the_group(sample):
    out = sample("pandera_model")
    assert "gives a LazyFrame" in out
    assert "race='C': true positive rate" in out


@pytest.mark.newest
def test_the_checkpoint_pipeline_runs_twice(sample, tmp_path):
    for _ in range(2):
        out = sample("gx_checkpoint", tmp_path)
        assert "uses_postcode=False: success=True\nuses_postcode=True: success=False" in out


def test_compas_fails_equalized_odds_and_keeps_predictive_parity(sample, tmp_path):
    from sample_pipelines.compas import PUBLISHED_COUNTS

    rows = [
        (race, label, 5 if higher else 4)
        for race, label, higher, count in PUBLISHED_COUNTS.collect().rows()
        for _ in range(count)
    ]
    columns = ["race", "two_year_recid", "decile_score"]
    pl.DataFrame(rows, schema=columns, orient="row").write_csv(tmp_path / "rows.csv")
    for words in ([], [tmp_path / "rows.csv"]):
        out = sample("compas", *words)
        assert "PASS  predictive_parity" in out
        assert "FAIL  equalized_odds" in out
        assert "44.8%" in out


def test_a_model_that_never_saw_the_attribute_fails_all_three_checks(sample):
    first, second = sample("unaware_model").split("=== A model")[1:]
    assert "rows: 3 passed." in first
    assert "rows: 3 failed." in second


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("subgroups", "race='C' & sex='female' & region='north'"),
        ("ranking", "Blocked by 2 of 2 checks"),
        ("bisg", "too weak to decide"),
    ],
)
def test_the_pipelines_of_hidden_groups_block(sample, name, found):
    assert found in " ".join(sample(name).split())


def test_each_event_of_ninety_nights_blocks_at_once_and_no_sound_night_does():
    from sample_pipelines import nightly

    blocking = [
        (night, result.name, result.reason)
        for night, report in nightly.run()
        for result in report.results
        if result.blocking
    ]
    assert blocking == [
        *((night, "approvals", None) for night in range(10, 15)),
        *((night, "good borrowers", "stale_data") for night in range(50, 55)),
        # The model of night 35 shows only in outcomes, which come 30 nights later.
        *((night, "good borrowers", None) for night in range(65, 70)),
    ]
    assert len(nightly.SUITE.splitlines()) < 15
