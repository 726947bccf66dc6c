"""What explains a verdict is made when it is first read, and is the same whenever that is."""

import copy
import dataclasses
import datetime as dt
import gc
import json
import pickle
import weakref

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks._report import describe
from tests.helpers import DRIVERS, FOUR_FIFTHS, selections, succeeds

LAST_DAY = dt.date(2026, 6, 30)


@pytest.mark.parametrize(
    "read",
    [
        lambda result: result.tables,
        lambda result: json.loads(json.dumps(result.tables)),
        lambda result: dataclasses.asdict(result)["tables"],
        lambda result: dataclasses.replace(result, name="other").tables,
        lambda result: copy.deepcopy(result).tables,
        lambda result: pickle.loads(pickle.dumps(result)).tables,
    ],
)
def test_the_tables_are_a_plain_dict_however_they_are_first_reached(read):
    tables = read(FOUR_FIFTHS.evaluate(selections(a=(60, 100), b=(40, 100))).results[0])
    assert type(tables) is dict
    assert list(tables) == ["comparisons", "significance"]
    assert tables["significance"][0]["z"] == pytest.approx(-0.2 / (0.25 * 0.02) ** 0.5)


def by_day(*tables):
    """Date some tables, of which the last is of LAST_DAY."""
    days = (LAST_DAY - dt.timedelta(ago) for ago in reversed(range(len(tables))))
    return pl.concat(table.with_columns(day=day) for table, day in zip(tables, days, strict=True))


@pytest.mark.parametrize(
    "read",
    [
        lambda report: report,
        lambda report: dataclasses.replace(report, rows=report.rows),
        copy.copy,
        copy.deepcopy,
        lambda report: pickle.loads(pickle.dumps(report)),
    ],
)
def test_a_report_that_is_read_later_equals_one_that_is_explained_at_once(read, monkeypatch):
    checks = [fc.equalized_odds(), fc.predictive_parity(), fc.demographic_parity()]
    roles = {"by": "g", "label": "y", "prediction": "p", "time": "day", "favorable": "positive"}
    suite, table = fc.Suite(checks, max_difference=0.05, **roles), by_day(DRIVERS, DRIVERS)
    later = suite.evaluate(table, as_of=LAST_DAY)
    monkeypatch.setattr(describe, "_is_light", lambda outcome: False)
    at_once = suite.evaluate(table, as_of=LAST_DAY)
    assert at_once.conflicts
    assert at_once.results[0].tables["trend"]
    assert read(later) == at_once


def is_kept_alive(suite, table, read):
    tally = suite.tally(table)
    report = suite.evaluate(tally)
    cells = weakref.ref(tally._cells(suite._rules[0].need))
    read(report)
    del tally
    gc.collect()
    return cells() is not None


def test_an_unread_report_does_not_keep_the_many_cells_of_a_histogram():
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(2, size=50_000) for name in "gy"} | {"s": rng.random(50_000)}
    suite = fc.Suite(fc.parity("auc", by="g", label="y", score="s", max_difference=0.1))
    assert not is_kept_alive(suite, pl.DataFrame(columns), lambda report: report.passed)


def test_a_report_that_was_read_keeps_no_cells():
    assert not is_kept_alive(FOUR_FIFTHS, DRIVERS, fc.Report.to_dict)


def test_an_unread_report_does_not_keep_the_table():
    table = by_day(DRIVERS, DRIVERS)
    suite = fc.Suite(FOUR_FIFTHS.checks, time="day", window_days=2)
    report, kept = suite.evaluate(table, as_of=LAST_DAY), weakref.ref(table)
    del table
    gc.collect()
    assert kept() is None
    assert report.rows == 2 * DRIVERS.height


def test_a_pass_on_observed_gaps_does_not_load_scipy():
    program = """
import sys, polars as pl, fairchecks as fc
table = pl.DataFrame({"g": ["a", "b"] * 50, "p": [0, 0, 1, 1] * 25})
fc.validate(table, fc.demographic_parity(by="g", prediction="p", min_ratio=0.8))
assert "scipy" not in sys.modules
"""
    succeeds("-c", program)
