"""New rows are judged together with a history, and none is published without being judged."""

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import selections
from tests.nightly.days import (
    END,
    EVEN,
    UNEVEN,
    UNLABELLED,
    before,
    by_day,
    parity,
    with_late_labels,
)


@pytest.fixture
def history(tmp_path):
    return fc.History(tmp_path / "history")


@pytest.mark.parametrize("time", ["day", None])
def test_new_rows_are_judged_with_the_history_and_then_join_it(tmp_path, history, time):
    suite = parity(time=time, confidence=0.95)
    night = selections(a=(30, 50), b=(30, 50))
    assert not parity(time=None, window_days=None, confidence=0.95).evaluate(night).passed
    suite.publish(
        by_day([1], lambda _: EVEN), tmp_path / "1.parquet", history=history, as_of=before(1)
    )
    report = suite.publish(
        by_day(1, lambda _: night), tmp_path / "2.parquet", history=history, as_of=END
    )
    assert (report.rows, history.partitions) == (1100, ("2026-06-29", "2026-06-30"))


def test_rows_that_are_stopped_stay_out_of_the_history(tmp_path, history):
    history.add(parity().tally(by_day(range(1, 14), lambda _: EVEN)))
    with pytest.raises(fc.FairnessError):
        parity().publish(
            by_day(1, lambda _: UNEVEN), tmp_path / "p.parquet", history=history, as_of=END
        )
    assert history.partitions[-1] == "2026-06-29"
    assert not (tmp_path / "p.parquet").exists()


def test_an_empty_table_does_not_pass_on_earlier_days(tmp_path, history):
    history.add(parity().tally(by_day(3, lambda _: EVEN)))
    with pytest.raises(fc.DataError, match="no rows"):
        parity().publish(
            by_day(1, lambda _: EVEN).clear(), tmp_path / "p.parquet", history=history, as_of=END
        )


def test_labels_need_not_have_come(tmp_path, history):
    rows, suite = by_day(1, lambda _: UNLABELLED), with_late_labels(since=END)
    with pytest.warns(fc.FairnessWarning, match="due"):
        assert suite.publish(rows, tmp_path / "p.parquet", history=history, as_of=END).passed


@pytest.mark.parametrize("has_history", [False, True])
def test_rows_after_as_of_are_refused(tmp_path, has_history):
    rows = by_day(3, lambda ago: EVEN if ago else UNEVEN)
    history = tmp_path / "history" if has_history else None
    with pytest.raises(fc.DataError, match="In 1,000 rows, 'day' is after as_of"):
        parity().publish(rows, tmp_path / "p.parquet", as_of=before(1), history=history)
    assert not list(tmp_path.iterdir())


def test_delta_takes_rows_before_the_window_only_when_it_is_replaced_whole(tmp_path):
    rows, place = by_day(5, lambda _: EVEN), tmp_path / "table"
    parity(window_days=3).publish(rows, place, format="delta", as_of=END)
    with pytest.raises(fc.DataError, match="In 2,000 rows, 'day' is before the window"):
        parity(window_days=3).publish(rows, place, format="delta", mode="append", as_of=END)
    assert pl.read_delta(str(place)).height == 5000


@pytest.mark.parametrize(("mode", "rows"), [("append", 2000), ("overwrite", 1000)])
def test_the_history_counts_what_the_delta_table_holds(tmp_path, history, mode, rows):
    place, night = tmp_path / "table", by_day(1, lambda _: EVEN)
    for _ in range(2):
        parity().publish(night, place, format="delta", mode=mode, history=history, as_of=END)
    assert parity().evaluate(history, as_of=END).rows == pl.read_delta(str(place)).height == rows
