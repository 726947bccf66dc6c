"""Delta and Iceberg tables, written by their own libraries."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

import fairchecks as fc
from fairchecks import analysis
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, figures, judge
from tests.stores import KEY, SECRET

# The rows that are deleted would make the table pass.
ROWS = (
    pl.concat([UNFAIR.with_columns(old=False), *[FAIR.with_columns(old=True)] * 20])
    .with_row_index("id")
    .cast({"id": int})
)
EXPECTED = figures(FOUR_FIFTHS.evaluate(UNFAIR))


@pytest.fixture
def delta(tmp_path):
    write_deltalake(tmp_path / "t", ROWS.to_arrow(), partition_by="g")
    DeltaTable(tmp_path / "t").delete("old")
    return tmp_path / "t"


def iceberg_table(warehouse, folder, **properties):
    catalogue = SqlCatalog("c", uri=f"sqlite:///{folder}/c.db", warehouse=warehouse, **properties)
    catalogue.create_namespace("n")
    table = catalogue.create_table("n.t", ROWS.to_arrow().schema)
    table.append(ROWS.to_arrow())
    table.delete("old == true")
    catalogue.engine.dispose()
    return table


@pytest.fixture
def iceberg(tmp_path):
    return iceberg_table(tmp_path.as_uri(), tmp_path)


def assert_judged(table, note):
    report = FOUR_FIFTHS.evaluate(table)
    assert figures(report) == EXPECTED
    assert any(note in each for each in report.notes)


def test_deleted_rows_of_a_delta_table_stay_deleted(delta):
    for table in (
        fc.scan(delta),
        fc.scan(delta.as_uri()),
        DeltaTable(delta),
        fc.scan(delta, null_values="?"),
    ):
        assert_judged(table, "Read version 1 of the Delta table.")
    earlier = FOUR_FIFTHS.evaluate(DeltaTable(delta, version=0))
    assert (earlier.passed, earlier.notes) == (True, ("Read version 0 of the Delta table.",))


def test_deleted_rows_of_an_iceberg_table_stay_deleted(iceberg):
    note = f"Read snapshot {iceberg.current_snapshot().snapshot_id} of the Iceberg table."
    for table in (
        iceberg,
        iceberg.scan(),
        fc.scan(iceberg.location()),
        fc.scan(iceberg.metadata_location),
    ):
        assert_judged(table, note)


def test_a_data_scan_keeps_its_snapshot_its_filter_and_its_columns(iceberg):
    first = iceberg.snapshots()[0].snapshot_id
    assert FOUR_FIFTHS.evaluate(iceberg.scan(snapshot_id=first)).rows == len(ROWS)
    assert_judged(iceberg.scan("old == false", ("p", "g"), snapshot_id=first), str(first))
    with pytest.raises(fc.DataError, match="no column 'p'"):
        FOUR_FIFTHS.evaluate(iceberg.scan(selected_fields=("g",)))


def test_an_empty_table_blocks(delta, iceberg):
    DeltaTable(delta).delete()
    for table in (fc.scan(delta), iceberg.scan("id < 0")):
        assert FOUR_FIFTHS.evaluate(table).results[0].reason == "empty_table"


def test_the_version_is_named_through_a_join_a_tally_an_audit_and_the_command(delta, iceberg, cli):
    renamed = pl.read_delta(str(delta)).select("id", q="p")
    suite = fc.Suite(fc.demographic_parity(min_ratio=0.8), by="g", prediction="q")
    for table in (DeltaTable(delta), fc.scan(delta), iceberg):
        tally = fc.Tally.from_dict(suite.tally(fc.join(table, renamed, on="id")).to_dict())
        assert " table." in suite.evaluate(tally).notes[0]
    assert "version 1" in analysis.audit(DeltaTable(delta), by="g", prediction="p").notes[0]
    FOUR_FIFTHS.to_yaml("s.yaml")
    status, out, _ = cli("validate", delta, "--suite", "s.yaml")
    assert (status, "version 1" in " ".join(out.split())) == (1, True)


def test_a_table_that_lacks_a_file_gives_no_verdict(delta, iceberg):
    Path(DeltaTable(delta).file_uris()[0]).unlink()
    shutil.rmtree(Path(iceberg.location().removeprefix("file://"), "data"))
    for table in (
        fc.scan(delta),
        fc.scan(iceberg.location()),
        DeltaTable(delta),
        iceberg,
        iceberg.scan(),
    ):
        with pytest.raises(fc.DataError, match="is missing"):
            FOUR_FIFTHS.evaluate(table)


def test_a_version_hint_is_followed_and_a_table_that_was_made_anew_is_refused(iceberg):
    folder = Path(iceberg.location().removeprefix("file://"), "metadata")
    shutil.copy(next(folder.glob("00000-*")), folder / "00000-other.metadata.json")
    with pytest.raises(fc.DataError, match="only its catalogue knows"):
        FOUR_FIFTHS.evaluate(fc.scan(folder.parent))
    (folder / "version-hint.text").write_text("2\n")
    assert figures(FOUR_FIFTHS.evaluate(fc.scan(folder.parent))) == EXPECTED


def test_a_table_that_was_written_after_its_highest_version_is_refused(iceberg):
    folder = Path(iceberg.location().removeprefix("file://"), "metadata")
    content = json.loads(next(folder.glob("00001-*")).read_text())
    # The rival of an old version is a commit that lost, or was cut short.
    for text in (json.dumps(content), json.dumps(content)[:50]):
        (folder / "00001-other.metadata.json").write_text(text)
        assert figures(FOUR_FIFTHS.evaluate(fc.scan(folder.parent))) == EXPECTED
    # A catalogue that was restored from a backup numbers its commits from there.
    content["last-updated-ms"] = iceberg.metadata.last_updated_ms + 1
    (folder / "00001-other.metadata.json").write_text(json.dumps(content))
    with pytest.raises(fc.DataError, match="'00001-other.* after its highest version"):
        FOUR_FIFTHS.evaluate(fc.scan(folder.parent))


def test_a_hint_that_is_behind_is_followed_upwards_or_refused(iceberg):
    folder = Path(iceberg.location().removeprefix("file://"), "metadata")
    (folder / "version-hint.text").write_text("1")
    with pytest.raises(fc.DataError, match="there are later versions"):
        FOUR_FIFTHS.evaluate(fc.scan(folder.parent))
    for path in sorted(folder.glob("*.metadata.json")):
        path.rename(folder / f"v{int(path.name[:5])}.metadata.json")
    assert figures(FOUR_FIFTHS.evaluate(fc.scan(folder.parent))) == EXPECTED


@pytest.mark.newest
@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_columns_are_read_by_their_new_names(tmp_path, mode):
    table = UNFAIR.with_columns(fair=FAIR["p"], inside=pl.struct("g")).rename(
        {"p": "x", "fair": "p"}
    )
    write_deltalake(tmp_path, table.to_arrow(), configuration={"delta.columnMapping.mode": mode})
    # A rename changes only the names in the table's schema.
    log = tmp_path / "_delta_log"
    lines = (log / f"{0:020}.json").read_text().splitlines()
    (metadata,) = (line for line in lines if line.startswith('{"metaData"'))
    renamed = metadata.replace(r"name\":\"p\"", r"name\":\"old\"").replace(r"\"x\"", r"\"p\"")
    (log / f"{1:020}.json").write_text(renamed)
    for source in (fc.scan(tmp_path), DeltaTable(tmp_path)):
        assert figures(FOUR_FIFTHS.evaluate(source)) == EXPECTED
        assert judge(source, by="inside.g").verdict == "fail"
    assert FOUR_FIFTHS.evaluate(DeltaTable(tmp_path, version=0)).passed


def test_a_newest_commit_of_no_bytes_is_refused(delta):
    (delta / f"_delta_log/{2:020}.json").touch()
    with pytest.raises(fc.DataError, match="cut short|damaged"):
        FOUR_FIFTHS.evaluate(fc.scan(delta))


def test_two_metadata_files_of_one_version_are_refused(iceberg):
    newest = Path(iceberg.metadata_location.removeprefix("file://"))
    shutil.copy(newest, newest.with_name(f"{newest.name[:6]}other.metadata.json"))
    with pytest.raises(fc.DataError, match="only its catalogue knows"):
        FOUR_FIFTHS.evaluate(fc.scan(iceberg.location()))


def test_a_format_that_is_not_the_tables_is_refused(delta, tmp_path):
    FAIR.write_parquet(tmp_path / "t.parquet")
    for name, format in ((delta, "parquet"), (delta, "iceberg"), (tmp_path / "t.parquet", "delta")):
        with pytest.raises(fc.DataError, match="input_format"):
            FOUR_FIFTHS.evaluate(fc.scan(name, input_format=format))


def test_both_kinds_on_s3_with_the_options_of_fsspec(s3, lake, delta, tmp_path, monkeypatch):
    s3.files.put(str(delta), f"{lake}/delta", recursive=True)
    keys = {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET, "s3.region": "us-east-1"}
    keys |= {"s3.endpoint": s3.endpoint, "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    iceberg = iceberg_table(lake, tmp_path, **keys)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert_judged(fc.scan(f"{lake}/delta/", storage_options=s3.options), "version 1")
    assert_judged(fc.scan(iceberg.location(), storage_options=s3.options), "snapshot")
    s3.files.rm(f"{lake}/delta/g=a", recursive=True)
    with pytest.raises(fc.DataError, match="is missing"):
        FOUR_FIFTHS.evaluate(fc.scan(f"{lake}/delta", storage_options=s3.options))
