"""A store that fails in the middle gives no verdict, and publishes nothing."""

import traceback
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS
from tests.stores import KEY, SECRET

pytestmark = pytest.mark.newest
_RNG = np.random.default_rng(0)
ROWS = pl.DataFrame({name: _RNG.integers(0, 2, 3_000_000) for name in "gp"})


@pytest.fixture(autouse=True)
def _one_try(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("s3fs").S3FileSystem, "retries", 1)


def assert_passing_fault(call):
    with pytest.raises(fc.StorageError) as lost:
        call()
    text = "".join(traceback.format_exception(lost.value))
    assert SECRET not in text
    assert KEY not in text


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "delta"])
def test_a_connection_that_is_lost_in_a_read(lake, relay, name, s3):
    if name == "t.csv":
        s3.files.pipe_file(f"{lake}/{name}", ROWS.write_csv().encode())
    else:
        FOUR_FIFTHS.publish(ROWS, f"{lake}/{name}", format=name.removeprefix("t."))

    def cut():
        relay.close()
        raise ConnectionResetError

    relay.after(400_000, cut)
    assert_passing_fault(
        lambda: FOUR_FIFTHS.evaluate(fc.scan(f"{lake}/{name}", storage_options=relay.options))
    )


def test_an_object_that_is_replaced_in_a_read(lake, relay, s3):
    s3.files.pipe_file(f"{lake}/t.csv", ROWS.write_csv().encode())
    relay.after(
        400_000, lambda: s3.files.pipe_file(f"{lake}/t.csv", ROWS.reverse().write_csv().encode())
    )
    assert_passing_fault(
        lambda: FOUR_FIFTHS.evaluate(fc.scan(f"{lake}/t.csv", storage_options=relay.options))
    )


def test_a_store_that_is_down_is_no_missing_file(cli):
    url = "s3://lake/x"  # the tests' own endpoint has no server
    tally = FOUR_FIFTHS.tally(FAIR, partition=1)
    for call in (
        fc.Report.load,
        fc.Suite.from_yaml,
        tally.save,
        lambda u: fc.History(u).add(tally),
    ):
        assert_passing_fault(lambda call=call: call(url))
    FOUR_FIFTHS.to_yaml("s.yaml")
    for data, suite in ((url, "s.yaml"), ("t.csv", url)):
        Path("r.html").write_text(FOUR_FIFTHS.evaluate(FAIR).render("html"), encoding="utf-8")
        status, _, err = cli("validate", data, "--suite", suite, "--output", "r.html")
        assert (status, "The store failed at s3://lake/x" in err) == (2, True)
        assert not Path("r.html").exists()


def test_a_server_that_is_killed_in_a_write_or_in_a_read_loses_nothing(s3, lake, relay):
    url, given = f"{lake}/out.parquet", {"storage_options": relay.options}

    def rows():
        return FOUR_FIFTHS.evaluate(fc.scan(url, **given)).rows

    FOUR_FIFTHS.publish(ROWS, url, **given)
    for call in (lambda: FOUR_FIFTHS.publish(ROWS[1:], url, **given), rows):
        relay.after(400_000, s3.kill)
        try:
            assert_passing_fault(call)
        finally:
            s3.kill()
            s3.start()
            s3.ready()
        assert rows() == len(ROWS)
