"""Every path may be a URL. These run against a real S3 server."""

import contextlib
import gzip
import io
import json
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pyarrow import parquet

import fairchecks as fc
import fairchecks.contracts
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, figures
from tests.stores import SECRET

EXPECTED = FOUR_FIFTHS.evaluate(UNFAIR)


def written(table, form="parquet", **options):
    file = io.BytesIO()
    getattr(table, f"write_{form}")(file, **options)
    return file.getvalue()


def with_checksums(table, **options):
    file = io.BytesIO()
    parquet.write_table(table.to_arrow(), file, write_page_checksum=True, **options)
    return file.getvalue()


def fill(s3, lake, objects):
    for name, content in objects.items():
        s3.files.pipe_file(f"{lake}/{name}", content)


def judged(*names, **options):
    return FOUR_FIFTHS.evaluate(fc.scan(names, **options))


FORMS = {
    "t.parquet": lambda: written(UNFAIR),
    "spark.parquet": lambda: with_checksums(UNFAIR),
    "t.csv": lambda: written(UNFAIR, "csv", separator=";"),
    "t.csv.gz": lambda: gzip.compress(written(UNFAIR, "csv")),
    "t.jsonl": lambda: written(UNFAIR, "ndjson"),
    "t.arrow": lambda: written(UNFAIR, "ipc"),
    "t.xlsx": lambda: written(UNFAIR, "excel"),
    "a b/[1] 100%41+é#?.parquet": lambda: written(UNFAIR),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_format_gives_the_result_of_the_table(s3, lake, name):
    fill(s3, lake, {name: FORMS[name](), "a b/[1] 100A+é": written(FAIR)})
    assert figures(judged(f"{lake}/{name}")) == figures(EXPECTED)


@pytest.mark.parametrize("name", ["t", "t/", "t/g=*", "t/*/*.parquet", "t/**/*.parquet", "?/**"])
def test_a_folder_or_a_glob_is_one_table_with_its_partitions(s3, lake, name):
    parts = {f"t/g={g}/part-0.parquet": written(UNFAIR.filter(g=g).drop("g")) for g in "ab"}
    others = {"t/_SUCCESS": b"", "t/README.md": b"a", "t/.old/part-0.parquet": written(FAIR)}
    fill(s3, lake, parts | others | {"t2/g=a/part-0.parquet": written(FAIR)})
    report = judged(f"{lake}/{name}")
    assert figures(report) == figures(EXPECTED)
    assert "Read 2 files as one table." in report.notes


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        ("t/_delta_log/00000000000000000000.json", "Delta"),
        ("t/metadata/v1.metadata.json", "Iceberg"),
        ("t/.hoodie/hoodie.properties", "Hudi"),
        ("t/_spark_metadata/0", "Spark stream"),
        ("t/_temporary/0/part-1.parquet", "not finished"),
        ("t/d=1/_started_7", "never committed"),
    ],
)
def test_files_that_may_not_count_are_refused_as_on_a_disk(s3, lake, mark, words):
    fill(s3, lake, {"t/d=1/part-0.parquet": written(FAIR), mark: b"{}"})
    for name in ("t/d=1", "t/d=1/part-0.parquet", "t/d=*/*.parquet", "*/d=1", ""):
        with pytest.raises(fc.DataError, match=words):
            judged(f"{lake}/{name}")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (written(FAIR) + written(FAIR), "more than one"),
        (written(FAIR)[:-20], "damaged"),
        (b"", "empty"),
    ],
    ids=["concatenated", "cut", "empty"],
)
def test_a_damaged_object_is_a_data_error(s3, lake, content, words):
    fill(s3, lake, {"t.parquet": content})
    with pytest.raises(fc.DataError, match=words):
        judged(f"{lake}/t.parquet")


@pytest.mark.parametrize("write", [written, with_checksums])
def test_parquet_is_read_by_column(s3, lake, relay, write):
    rng = np.random.default_rng(0)
    rows = pl.concat([UNFAIR] * 3000)
    content = write(
        rows.with_columns(**{c: rng.random(len(rows)) for c in "uvw"}), row_group_size=50_000
    )
    fill(s3, lake, {"t.parquet": content})
    assert judged(f"{lake}/t.parquet", storage_options=relay.options).rows == len(rows)
    assert relay.bytes < len(content) / 8


def test_what_is_missing_is_a_data_error(lake):
    for name in (f"{lake}/absent.parquet", f"{lake}/*.csv", "s3://absent/t.csv"):
        with pytest.raises(fc.DataError, match=r"no data file|No such"):
            judged(name)
    for load in (fc.Report.load, fc.Tally.load, lambda url: fc.History(url).window(last=1)):
        with pytest.raises(fc.DataError, match=r"No such|no tally yet"):
            load(f"{lake}/absent")
    with pytest.raises(fc.SpecError, match="No such"):
        fc.Suite.from_yaml(f"{lake}/absent")


def test_storage_options_serve_each_function_without_the_environment(s3, lake, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    given = {"storage_options": s3.options}
    FOUR_FIFTHS.to_yaml(f"{lake}/suite.yaml", **given)
    suite = fc.Suite.from_yaml(f"{lake}/suite.yaml", **given)
    report = suite.publish(FAIR, f"{lake}/t.parquet", **given)
    table, history = fc.scan(f"{lake}/t.parquet", **given), fc.History(f"{lake}/h", **given)
    assert SECRET not in repr((table, history))
    table, history = pickle.loads(pickle.dumps((table, history)))
    suite.tally(table, partition="2026-04-01").save(f"{lake}/t.json", **given)
    history.add(fc.Tally.load(f"{lake}/t.json", **given))
    assert suite.evaluate(history.window(last=1)).results[0].groups == report.results[0].groups
    contract = (ROOT / "expectations/lending.odcs.yaml").read_bytes()
    fill(s3, lake, {"r.json": report.render("json").encode(), "c.yaml": contract})
    assert fc.Report.load(f"{lake}/r.json", **given).results == report.results
    more = fc.Suite(
        fc.demographic_parity(by="sex", prediction="approved", min_ratio=0.7, name="new")
    )
    fairchecks.contracts.write(more, f"{lake}/c.yaml", **given)
    assert "new" in fairchecks.contracts.load(f"{lake}/c.yaml", **given).names
    with pytest.raises(fc.DataError, match="Access is denied"):
        judged(f"{lake}/t.parquet")


def test_a_path_object_brings_its_own_credentials(s3, lake, monkeypatch):
    upath = pytest.importorskip("upath")
    fill(s3, lake, {"t.parquet": written(UNFAIR)})
    assert figures(judged(Path(f"{lake}/t.parquet"))) == figures(EXPECTED)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    folder = upath.UPath(lake, **s3.options)
    history = fc.History(folder / "h")
    history.add(FOUR_FIFTHS.tally(fc.scan(folder / "t.parquet"), partition="1"))
    assert history.partitions == ("1",)


@pytest.mark.parametrize(
    "url",
    [
        "s3://lake/t.csv?X-Amz-Signature=hush",
        "s3://key:hush@lake/t.csv",
        "s3://key:hu/hush@lake/t.csv",
        "https://127.0.0.1:1/t.csv?sig=hush",
        "az://lake/t.csv?sv=1&sig=hush",
    ],
)
def test_a_secret_in_a_url_is_refused_and_never_shown(url, cli):
    with_baseline = fc.Suite(
        fc.demographic_parity(max_worsening=0.1), by="g", prediction="p", baseline=url
    )
    uses = [
        fc.scan,
        fc.History,
        fc.Report.load,
        fc.Tally.load,
        fc.Suite.from_yaml,
        FOUR_FIFTHS.to_yaml,
    ]
    uses += [
        lambda url: FOUR_FIFTHS.publish(FAIR, url),
        lambda _: with_baseline.evaluate(FAIR, baseline=EXPECTED),
    ]
    for use in uses:
        with pytest.raises((fc.SpecError, fc.DataError), match="is a URL") as refused:
            use(url)
        assert "hush" not in "".join(traceback.format_exception(refused.value))
    FOUR_FIFTHS.to_yaml("s.yaml")
    for words in (
        ["validate", url, "--suite", "s.yaml"],
        ["render", url],
        ["contract", url, "--sql"],
    ):
        status, out, err = cli(*words)
        assert (status, "hush" in out + err) == (2, False)


def test_options_that_s3fs_does_not_have_are_named_without_their_values(lake):
    with pytest.raises(fc.SpecError, match="aws_secret") as refused:
        judged(f"{lake}/t.csv", storage_options={"aws_secret": "hush"})
    assert "hush" not in str(refused.value)


def test_a_window_fetches_only_its_own_partitions_from_a_long_history(s3, lake, relay):
    # All at once, they would overflow the server's queue of connections.
    old = {f"{lake}/{n}.tally.json": b"never opened" for n in range(1000, 2100)}
    s3.files.pipe(old, batch_size=8)
    history = fc.History(lake, storage_options=relay.options)
    for night in (9998, 9999, 10000):
        history.add(FOUR_FIFTHS.tally(UNFAIR, partition=night))
    relay.requests.clear()
    assert history.window(last=2).partitions == ("9999", "10000")
    assert len({r.split()[1] for r in relay.requests}) == 2 + 2  # pages of the list, and tallies
    assert len(history.partitions) == 1103


def test_a_file_that_is_published_again_replaces_its_counts_in_a_history(s3, lake):
    history, day = fc.History(f"{lake}/history"), "2026-04-01"
    for copies in (1, 2, 3):
        rows = pl.concat([FAIR] * copies)
        report = FOUR_FIFTHS.publish(rows, f"{lake}/a.parquet", history=history, as_of=day)
        assert report.rows == history.window(last=1).rows == rows.height
        if copies == 2:
            history.add(FOUR_FIFTHS.tally(rows, partition=day))
    assert len(s3.files.ls(f"{lake}/history", refresh=True)) == 1


def test_two_writers_of_one_partition_leave_one_whole(lake):
    tallies = [FOUR_FIFTHS.tally(pl.concat([FAIR] * n), partition="A/1") for n in (1, 50)]

    def write_and_read(tally):
        fc.History(lake).add(tally)
        return fc.History(lake).window(last=9).rows

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, tallies * 10)) <= {tally.rows for tally in tallies}


def test_blocked_rows_go_to_the_quarantine_and_a_pass_is_one_commit(s3, lake):
    for options in ({}, {"format": "delta", "mode": "append"}):
        with pytest.raises(fc.FairnessError):
            FOUR_FIFTHS.publish(UNFAIR, f"{lake}/out", quarantine=f"{lake}/held", **options)
    assert [name.split("/")[2] for name in s3.files.find(lake)] == ["held"] * 4
    assert judged(f"{lake}/held/*.parquet").rows == 2 * len(UNFAIR)
    for _ in range(2):
        FOUR_FIFTHS.publish(FAIR, f"{lake}/out", format="delta", mode="append")
    report = judged(f"{lake}/out")
    assert (report.rows, report.notes) == (
        2 * len(FAIR),
        (f"{lake}/out: Read version 1 of the Delta table.",),
    )


def test_each_command_runs_with_nothing_on_the_disk(s3, lake, cli):
    suite, nightly = ["--suite", f"{lake}/s.yaml"], ["--history", f"{lake}/h"]
    fill(s3, lake, {"1.csv": written(FAIR, "csv"), "2.parquet": written(UNFAIR)})
    audit = ["--by", "g", "--prediction", "p", "--write-suite", f"{lake}/s.yaml"]
    assert cli("audit", f"{lake}/1.csv", *audit, "--output", f"{lake}/audit.md")[0] == 0
    assert "may hold your edits" in cli("audit", f"{lake}/1.csv", *audit)[2]
    assert cli("tally", f"{lake}/1.csv", *suite, *nightly, "--partition", 1)[0] == 0
    window = [*nightly, "--partition", 2, "--last", 2, "--output", f"{lake}/r.json"]
    assert cli("validate", f"{lake}/2.parquet", *suite, *window)[0] == 1
    assert json.loads(s3.files.cat_file(f"{lake}/r.json"))["rows"] == len(FAIR) + len(UNFAIR)
    assert "240 rows" in cli("validate", "--tally", f"{lake}/h/*.json", *suite)[1]
    assert "FAIL" in cli("render", f"{lake}/r.json")[1]
    fc.Suite(
        fc.demographic_parity(min_ratio=0.1, max_worsening=0.01), by="g", prediction="p"
    ).to_yaml(f"{lake}/s.yaml")
    assert (
        "worse" in cli("validate", f"{lake}/2.parquet", *suite, "--baseline", f"{lake}/r.json")[1]
    )
    assert list(Path().iterdir()) == []


def test_a_stale_report_goes_and_no_input_is_replaced(s3, lake, cli):
    FOUR_FIFTHS.to_yaml(f"{lake}/s.yaml")
    stale = EXPECTED.render("json").encode()
    fill(s3, lake, {"t/1.csv": b"g\na\n", "r.json": stale})
    words = ["validate", f"{lake}/t", "--suite", f"{lake}/s.yaml", "--output"]
    assert cli(*words, f"{lake}/r.json")[0] == 2
    assert not s3.files.exists(f"{lake}/r.json")
    for name in ("t/1.csv", "t/r.json", "s.yaml"):
        assert "also an input" in cli(*words, f"{lake}/{name}")[2]
    assert "lies in the history" in cli(*words, f"{lake}/h/r.json", "--history", f"{lake}/h/")[2]


def test_a_contract_names_its_objects_and_their_endpoint(s3, lake, cli, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    fill(s3, lake, {"loans/1.csv": written(UNFAIR, "csv", separator="^")})
    server = {
        "server": "lake",
        "type": "s3",
        "location": f"{lake}/{{model}}/*.csv",
        "format": "csv",
    }
    contract = {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": "c",
        "version": "1",
        "status": "active",
    }
    contract |= {
        "servers": [server | {"endpointUrl": s3.endpoint, "delimiter": "^"}],
        "schema": [{"name": "loans"}],
    }
    Path("c.json").write_text(json.dumps(contract))
    fairchecks.contracts.write(FOUR_FIFTHS, "c.json")
    for _ in range(2):  # the second run looks whether its earlier report is an input
        assert cli("validate", "--contract", "c.json", "--output", "r.json")[0] == 1


def test_a_bucket_is_one_place_under_each_of_its_schemes(s3, lake, cli):
    fill(s3, lake, {"t.json": written(FAIR, "ndjson")})
    name, alias = f"{lake}/t.json", f"{lake}/t.json".replace("s3:", "s3a:")
    assert judged(name, alias).rows == len(FAIR)
    FOUR_FIFTHS.to_yaml("s.yaml")
    assert "also an input" in cli("validate", name, "--suite", "s.yaml", "--output", alias)[2]


@pytest.mark.parametrize("name", ["run#2", "run?2", "r%75n", "prêts", "a^b"])
def test_a_name_that_deltalake_would_take_for_another_table_is_refused(s3, lake, name):
    fill(s3, lake, {f"{name}/_delta_log/{0:020}.json": b"{}"})
    with pytest.raises(fc.DataError, match="would misread"):
        judged(f"{lake}/{name}")
    with pytest.raises(fc.DataError, match="would misread"):
        FOUR_FIFTHS.publish(FAIR, f"{lake}/{name}", format="delta", mode="overwrite")


@pytest.mark.newest  # an old deltalake holds the GIL, which the relay's thread needs
def test_the_settings_for_encryption_reach_the_uploads_of_delta(lake, relay):
    settings = {"s3_additional_kwargs": {"ServerSideEncryption": "AES256"}, "requester_pays": True}
    options = {"format": "delta", "storage_options": relay.options | settings}
    with contextlib.suppress(fc.StorageError):  # this server may have no key to encrypt with
        FOUR_FIFTHS.publish(FAIR, f"{lake}/t", **options)
    uploads = [head for head in relay.heads if head.startswith("put ")]
    assert uploads
    assert all("x-amz-server-side-encryption: aes256" in head for head in uploads)
    assert all("x-amz-request-payer: requester" in head for head in uploads)
    options["storage_options"] |= {"s3_additional_kwargs": {"ACL": "private"}}
    with pytest.raises(fc.SpecError, match="cannot send 'ACL'"):
        FOUR_FIFTHS.publish(FAIR, f"{lake}/u", **options)


def test_an_object_of_another_kind_is_not_replaced(s3, lake, cli):
    fill(s3, lake, {"rows": written(FAIR, "csv")})
    FOUR_FIFTHS.to_yaml("s.yaml")
    FAIR.write_csv("t.csv")
    with pytest.raises(fc.SpecError, match="is no Parquet file"):
        FOUR_FIFTHS.publish(FAIR, f"{lake}/rows")
    assert cli("validate", "t.csv", "--suite", "s.yaml", "--output", f"{lake}/rows")[0] == 2
    assert s3.files.cat_file(f"{lake}/rows") == written(FAIR, "csv")
