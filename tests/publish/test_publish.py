"""Write, audit, publish, on a disk."""

import pickle
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from deltalake import DeltaTable, write_deltalake

import fairchecks as fc
from fairchecks._storage import files as staging
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, Watched


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["unnamed", "named"])
def _either_staging(request, monkeypatch):
    if request.param == "named":  # as on macOS and Windows
        monkeypatch.setattr(staging, "_DESCRIPTORS", Path("/absent"))


def files(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def coin_tosses(seed):
    """A plan whose decisions are new each time that it runs."""
    rng = np.random.default_rng(seed)
    toss = pl.col("g").map_batches(lambda g: pl.Series(rng.random(len(g)) < 0.5), pl.Boolean)
    return pl.LazyFrame({"g": ["a", "b"] * 30}).with_columns(p=toss)


def test_what_is_published_passes_however_random_the_model():
    published = 0
    for seed in range(40):
        try:
            report = FOUR_FIFTHS.publish(coin_tosses(seed), f"{seed}.parquet")
        except fc.FairnessError:
            assert not Path(f"{seed}.parquet").exists()
        else:
            published += 1
            assert FOUR_FIFTHS.evaluate(fc.scan(f"{seed}.parquet")).results == report.results
    assert 5 < published < 35


@pytest.mark.usefixtures("_either_staging")
@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_the_plan_runs_once_and_every_column_is_published(format):
    table = FAIR.with_row_index("id").with_columns(pl.col("id").cast(int), s=pl.col("id") / 7)
    watched, median = Watched(table), fc.parity("scoring_rate", score="s", max_difference=0.999)
    suite = fc.Suite([*FOUR_FIFTHS.checks, median], by="g", severity="info")
    assert suite.publish(watched.frame, "new/out", format=format).rows == len(table)
    assert len(watched.scans) == 1
    read = pl.read_delta if format == "delta" else pl.read_parquet
    assert read("new/out").sort("id").equals(table)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        lambda t: t.to_arrow(),
        lambda t: t.to_arrow().to_reader(7),
        lambda t: ds.dataset(t.to_arrow()),
        lambda t: t.to_pandas(),
        lambda t: t.to_pandas().astype({"g": "category"}).set_index("g"),
        lambda t: duckdb.from_arrow(t.to_arrow()),
    ],
)
@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_each_kind_of_table_is_published_or_stopped(convert, format):
    with pytest.raises(fc.FairnessError):
        FOUR_FIFTHS.publish(convert(UNFAIR), "out", format=format)
    assert files() == {}
    FOUR_FIFTHS.publish(convert(FAIR), "out", format=format)
    assert FOUR_FIFTHS.evaluate(fc.scan("out")).results == FOUR_FIFTHS.evaluate(FAIR).results


def fails(rows):
    raise RuntimeError


@pytest.mark.usefixtures("_either_staging")
@pytest.mark.parametrize(
    ("table", "error"),
    [
        (UNFAIR, fc.FairnessError),
        (FAIR.clear(), fc.FairnessError),
        (FAIR.drop("p"), fc.DataError),
        (pl.concat([FAIR.lazy(), FAIR.lazy().map_batches(fails)]), Exception),
    ],
)
def test_a_block_or_an_error_leaves_everything_as_it_was(table, error):
    FOUR_FIFTHS.publish(FAIR, "out.parquet")
    FOUR_FIFTHS.publish(FAIR, "delta", format="delta")
    before = files()
    for arguments in (
        {"destination": "out.parquet"},
        {"destination": "new/folder/out.parquet"},
        {"destination": "delta", "format": "delta", "mode": "overwrite"},
    ):
        with pytest.raises(error):
            FOUR_FIFTHS.publish(table, **arguments)
    assert (files(), Path("new").exists()) == (before, False)


@pytest.mark.usefixtures("_either_staging")
def test_a_reader_of_the_folder_sees_no_staged_row(monkeypatch):
    judge, seen = fc.Suite._judge, []
    monkeypatch.setattr(fc.Suite, "_judge", lambda *given: seen.append(files()) or judge(*given))
    FOUR_FIFTHS.publish(FAIR, "out.parquet")
    assert (seen, list(files())) == ([{}], ["out.parquet"])


@pytest.mark.usefixtures("_either_staging")
def test_a_file_that_is_replaced_keeps_its_permissions_and_its_links():
    FAIR.write_parquet("real.parquet")
    Path("real.parquet").chmod(0o640)
    Path("out.parquet").symlink_to("real.parquet")
    FOUR_FIFTHS.publish(pl.concat([pl.scan_parquet("out.parquet")] * 2), "out.parquet")
    assert pl.read_parquet("real.parquet").height == 2 * len(FAIR)
    assert stat.S_IMODE(Path("real.parquet").stat().st_mode) == 0o640


@pytest.mark.usefixtures("_either_staging")
def test_the_quarantine_keeps_each_blocked_table_with_its_report():
    for _ in range(2):
        with pytest.raises(fc.FairnessError) as blocked:
            FOUR_FIFTHS.publish(UNFAIR.lazy(), "out.parquet", quarantine="held")
    FOUR_FIFTHS.publish(FAIR, "out.parquet", quarantine="held")
    assert len(files("held")) == 4
    for rows in Path("held").glob("*.parquet"):
        assert pl.read_parquet(rows).equals(UNFAIR)
        assert fc.Report.load(rows.with_suffix(".json")).results == blocked.value.report.results
    assert "The rows are kept in held" in pickle.loads(pickle.dumps(blocked.value)).__notes__[0]


def test_rows_that_cannot_be_judged_are_quarantined_with_the_error():
    with pytest.raises(fc.DataError):
        FOUR_FIFTHS.publish(FAIR.drop("p"), "out.parquet", quarantine="held")
    (rows,) = Path("held").glob("*.parquet")
    assert "no column 'p'" in rows.with_suffix(".txt").read_text()


def test_a_quarantine_that_fails_does_not_hide_the_verdict():
    Path("file").touch()
    with pytest.raises(fc.FairnessError) as blocked:
        FOUR_FIFTHS.publish(UNFAIR, "out.parquet", quarantine="file/held")
    assert "are not kept" in blocked.value.__notes__[0]


def test_a_warning_points_at_the_caller_and_as_an_error_publishes_nothing():
    suite = fc.Suite(
        fc.demographic_parity(min_ratio=0.8), by="g", prediction="p", severity="warning"
    )
    with pytest.raises(fc.FairnessWarning):  # the tests make every warning an error
        suite.publish(UNFAIR, "out.parquet")
    assert files() == {}
    with pytest.warns(fc.FairnessWarning) as caught:
        suite.publish(UNFAIR, "out.parquet")
    assert (caught[0].filename, list(files())) == (__file__, ["out.parquet"])


def test_a_baseline_is_held_to():
    suite = fc.Suite(
        fc.demographic_parity(min_ratio=0.1, max_worsening=0.01), by="g", prediction="p"
    )
    with pytest.raises(fc.FairnessError, match="worse"):
        suite.publish(UNFAIR, "out.parquet", baseline=FOUR_FIFTHS.evaluate(FAIR))


def test_each_publication_is_one_commit_of_a_partitioned_delta_table():
    write_deltalake("t", FAIR.to_arrow(), partition_by="g")
    FOUR_FIFTHS.publish(FAIR.cast({"g": pl.Categorical}), "t", format="delta", mode="append")
    assert (DeltaTable("t").version(), pl.read_delta("t").height) == (1, 2 * len(FAIR))
    FOUR_FIFTHS.publish(FAIR, "t", format="delta", mode="overwrite")
    assert (DeltaTable("t").version(), pl.read_delta("t").height) == (2, len(FAIR))


def test_a_delta_table_may_not_cast_a_judged_column():
    suite = fc.Suite(fc.demographic_parity(min_ratio=0.8), by="g", score="s", cutoff=0.5)
    rows = FAIR.with_columns(s=0.2 + 0.5 * pl.col("p"))
    write_deltalake("t", rows.cast({"s": int}).to_arrow())
    with pytest.raises(fc.DataError, match="'s' is double in the rows, but long"):
        suite.publish(rows, "t", format="delta", mode="append")
    assert DeltaTable("t").version() == 0


def test_rows_that_a_delta_table_refuses_stay_out_of_the_error():
    write_deltalake("t", FAIR.with_columns(name=pl.lit("x")).to_arrow())
    DeltaTable("t").alter.add_constraint({"short": "name = 'x'"})
    for more in ({"name": pl.lit("secret")}, {"name": pl.lit("x"), "other": 1}):
        with pytest.raises(fc.DataError, match="refused the rows|no column") as refused:
            FOUR_FIFTHS.publish(FAIR.with_columns(**more), "t", format="delta", mode="append")
        assert "secret" not in str(refused.value)
    assert pl.read_delta("t").height == len(FAIR)


@pytest.mark.parametrize(
    ("destination", "options", "words"),
    [
        ("t", {}, "is no file"),
        ("new/", {}, "names a folder"),
        ("", {}, "must be a path"),
        ("out.csv", {}, "misnamed"),
        ("out", {"format": "csv"}, "format must be"),
        ("out", {"mode": "append"}, "replaced whole"),
        ("t", {"format": "delta"}, "Set mode"),
        ("t", {"format": "delta", "mode": "merge"}, "mode must be"),
        ("t", {"format": "delta", "mode": "append", "quarantine": "t/held"}, "of its own"),
        ("lake/out.parquet", {"quarantine": "lake"}, "of its own"),
        ("out", {"storage_options": {"anon": True}}, "is for URLs"),
        ("out", {"baseline": "earlier.json"}, "no check would be compared"),
        ("ftp://lake/out.parquet", {}, "does not open"),
    ],
)
def test_a_wrong_argument_is_refused_before_the_model_runs(destination, options, words):
    write_deltalake("t", FAIR.to_arrow())
    watched = Watched(FAIR)
    with pytest.raises(fc.SpecError, match=words):
        FOUR_FIFTHS.publish(watched.frame, destination, **options)
    assert watched.scans == []


def test_a_table_without_rows_to_write_is_refused():
    for table in (FOUR_FIFTHS.tally(FAIR), fc.scan("t.csv"), pd.Series([1]).tolist()):
        with pytest.raises(fc.DataError, match="publish cannot write"):
            FOUR_FIFTHS.publish(table, "out.parquet")


@pytest.mark.parametrize(
    ("destination", "options", "words"),
    [
        ("t/new.parquet", {}, "would not see"),
        ("t/d=1", {"format": "delta"}, "would not see"),
        ("plain", {"format": "delta", "mode": "append"}, "would hide"),
        ("h/d=1/p.parquet", {"quarantine": "h"}, "of its own"),
        ("h/d=1/p.parquet", {"quarantine": "h/held"}, "of its own"),
        *((name, {"format": "delta"}, "would misread") for name in ("n[1]", "a|b", "a%20b")),
    ],
)
def test_a_place_where_readers_would_get_other_rows_is_refused(destination, options, words):
    write_deltalake("t", FAIR.to_arrow())
    FOUR_FIFTHS.publish(FAIR, "plain/old.parquet")
    with pytest.raises((fc.SpecError, fc.DataError), match=words):
        FOUR_FIFTHS.publish(FAIR, destination, **options)


def test_jobs_that_race_to_make_a_delta_table_each_append_once():
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit(FOUR_FIFTHS.publish, FAIR, "t", format="delta", mode="append")
            for _ in range(4)
        ]
    assert all(isinstance(job.exception(), fc.StorageError | None) for job in jobs)
    assert pl.read_delta("t").height == len(FAIR) * sum(not job.exception() for job in jobs)


def test_a_pandas_frame_is_published_without_its_unnamed_index_or_refused_without_its_values():
    frame = FAIR.to_pandas().sort_values("p")
    FOUR_FIFTHS.publish(frame, "out.parquet")
    assert pl.read_parquet("out.parquet").columns == ["g", "p"]
    for odd in ([5, "secret"] * 60, pd.cut(range(120), 2)):
        with pytest.raises(fc.DataError, match="Parquet cannot") as refused:
            FOUR_FIFTHS.publish(frame.assign(odd=odd), "out.parquet")
        assert "secret" not in str(refused.value)


def test_a_judged_field_is_not_cast_by_a_delta_table():
    scores = pl.DataFrame({"g": list("aabb"), "s": [0.9, 0.1, 0.54, 0.1]})
    rounded = scores.cast({"s": pl.Decimal(5, 1)}).select("g", m=pl.struct("s"))
    write_deltalake("lake", rounded.clear().to_arrow())
    suite = fc.Suite(fc.demographic_parity(by="g", score="m.s", cutoff=0.52, min_ratio=0.8))
    with pytest.raises(fc.DataError, match=r"'m\.s' is double in the rows, but decimal"):
        suite.publish(scores.select("g", m=pl.struct("s")), "lake", format="delta", mode="append")
    assert DeltaTable("lake").version() == 0


def test_a_named_index_of_consecutive_numbers_is_published():
    frame = FAIR.to_pandas().set_axis(pd.RangeIndex(1000, 1120, name="loan"))
    FOUR_FIFTHS.publish(frame, "out.parquet")
    assert pl.read_parquet("out.parquet")["loan"].to_list() == [*range(1000, 1120)]


def test_a_type_that_parquet_lacks_is_named():
    rows = duckdb.from_arrow(FAIR.to_arrow()).select("*, INTERVAL 1 DAY AS term")
    with pytest.raises(fc.DataError, match=r"Parquet cannot store.*interval"):
        FOUR_FIFTHS.publish(rows, "out.parquet")
    with pytest.raises(fc.DataError, match="the objects in 'o'"):
        FOUR_FIFTHS.publish(FAIR.with_columns(o=pl.Series([object()] * 120)), "out.parquet")
    assert not files()
