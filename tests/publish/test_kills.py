"""A publisher that is killed leaves the old table or the new one, and nothing in between."""

import random
import subprocess
import sys
import time

import polars as pl
import pytest

from tests.helpers import ROOT

ROWS = 200_000
# Each round's rows carry its number. Every other round is unfair.
PUBLISHER = f"""
import itertools, sys, polars as pl, fairchecks as fc
suite = fc.Suite(fc.demographic_parity(min_ratio=0.8), by="g", prediction="p")
options = dict(format="delta", mode="overwrite") if sys.argv[2] == "delta" else dict()
row = pl.int_range({ROWS})
for round in itertools.count():
    rows = pl.select(id=row, g=row % 2, p=row % 2 if round % 2 else row // 2 % 2, round=round)
    try:
        suite.publish(rows.lazy(), sys.argv[1], **options)
    except fc.FairnessError:
        print("ready", flush=True)
"""


def killed(destination, format, times):
    rng = random.Random(0)
    for _ in range(times):
        words = [sys.executable, "-c", PUBLISHER, str(destination), format]
        with subprocess.Popen(words, stdout=subprocess.PIPE, cwd=ROOT) as publisher:
            assert publisher.stdout.readline() == b"ready\n"
            time.sleep(rng.uniform(0, 0.25))
            publisher.kill()
        yield


def assert_whole(rows):
    (round,) = rows["round"].unique()
    assert (rows["id"].n_unique(), len(rows), round % 2) == (ROWS, ROWS, 0)


@pytest.mark.newest
@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_on_a_disk(format, tmp_path):
    for _ in killed(tmp_path / "out", format, 4):
        assert_whole((pl.read_delta if format == "delta" else pl.read_parquet)(tmp_path / "out"))
        for draft in tmp_path.glob(".*"):  # only the instant before a rename can leave one
            assert_whole(pl.read_parquet(draft))


@pytest.mark.newest
def test_on_s3(lake, s3):
    for _ in killed(f"{lake}/out.parquet", "parquet", 3):
        (name,) = s3.files.find(lake)
        assert_whole(pl.read_parquet(s3.files.cat_file(name)))
