"""A window holds the newest partitions, each once, however their IDs are spelt."""

import datetime as dt
import os
from pathlib import Path

import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS

NIGHTS = [dt.date(2025, 12, 29) + dt.timedelta(at) for at in range(5)]


@pytest.fixture
def fill(tmp_path):
    def fill(ids):
        """Add partitions a second apart, in the order that is given."""
        history = fc.History(tmp_path)
        for at, partition in enumerate(ids):
            before = set(tmp_path.iterdir())
            history.add(FOUR_FIFTHS.tally(FAIR, partition=partition))
            for path in set(tmp_path.iterdir()) - before:
                os.utime(path, (at, at))
        return history

    return fill


@pytest.mark.parametrize(
    "form",
    [
        *("%d-%m-%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%m%Y", "%m%d%Y", "loans_%d_%m_%Y", "%d-%b-%y"),
        *("%d %B %Y", "%a %b %d, %Y", "%d%b%Y", "%Y-%b-%d", "day=%d/month=%m/year=%Y"),
    ],
)
def test_dates_in_any_usual_form_are_put_in_order(fill, form):
    ids = tuple(night.strftime(form) for night in NIGHTS)
    history = fill(sorted(ids))
    assert history.partitions == ids
    assert history.window(last=2).partitions == ids[-2:]
    assert history.window(last=2, until=ids[3]).partitions == ids[2:4]
    assert history.window(days=3, until="2026-01-01").partitions == ids[1:4]


@pytest.mark.parametrize(
    "ids",
    [
        ("scheduled__2026-04-01T00:00:00+00:00", "manual__2026-04-01T09:15:02.31+00:00_aB3"),
        ("scheduled__2026-04-01T01:00:00+00:00", "backfill__2026-04-01T02:00:00+00:00"),
        ("2026-10-25T02:30:00+02:00", "2026-10-25T02:10:00+01:00"),
        ("2026-04-01 11:00 AM", "2026-04-01 1:00 PM"),
        ("2026-04-01_11am", "2026-04-01_1pm"),
        ("run-1003", "run-1004"),
        ("week 3", "week 4"),
        ("12-2025", "01-2026"),
        ("Q4 2025", "Q1 2026"),
        ("March 2026", "April 2026"),
        ("2025-W52", "2026-W01"),
        ("202512", "202601"),
        ("night-9/part-1", "night-10/part-0"),
        ("01-12-2025", "01-01-2026"),
        ("260131", "260201"),
        ("26-01-31", "26-02-01"),
        ("2026-W01-7", "2026-W02-1"),
        ("week-51", "week-52"),
        ("Q4FY25", "Q1FY26"),
        ("night-1", "night-5"),
        ("dt=2026-03-02/loaded=2026-03-06", "dt=2026-03-03/loaded=2026-03-04"),
        ("P12-FY25", "P01-FY26"),
        ("2026-04-01-9am", "2026-04-01-1pm"),
    ],
)
def test_the_newer_of_two_is_known_even_if_it_was_saved_first(fill, ids):
    assert fill(ids[::-1]).window(last=1).partitions == ids[1:]


@pytest.mark.parametrize(
    "ids",
    [
        ("mon", "tue", "wed", "thu"),
        ("9bd2e0", "0c77aa", "f3a9c1"),
        ("30-03", "31-03", "01-04"),
        ("30/03/26", "31/03/26", "01/04/26"),
        ("300326", "310326", "010426"),
        ("11-03-2026", "12-03-2026", "01-04-2026"),
        ("25-Dec-30", "25-Dec-31", "26-Jan-01"),
        ("30032026230000", "31032026230000", "01042026230000"),
        ("30Mar", "31Mar", "01Apr"),
        ("day=30_month=03_year=2026", "day=31_month=03_year=2026", "day=01_month=04_year=2026"),
        ("1230", "1231", "0101"),
        ("112025", "122025", "012026"),
        ("W51", "W52", "W01"),
        ("Nov", "Dec", "Jan"),
        ("W50", "W51", "W02"),
        ("Q3", "Q4", "Q1"),
        ("FY26-Nov", "FY26-Dec", "FY26-Jan"),
        ("day364", "day365", "day002"),
        ("day364", "day365", "day001"),
        ("22h", "23h", "00h"),
        ("build-998", "build-999", "build-000"),
        ("m20261201/2026-12-29", "m20261201/2026-12-30", "m20261101/2026-12-31"),
    ],
)
def test_ids_that_do_not_tell_their_order_never_leave_out_the_newest(fill, ids):
    history = fill(ids)
    for until in (None, ids[-1]):
        with pytest.raises(fc.DataError, match="do not say which partition is newer"):
            history.window(last=2, until=until)
    assert history.window(last=9).partitions == ids


@pytest.mark.parametrize("ids", [("mon", "tue", "wed"), ("v1.9", "v1.10", "v2.0"), "123"])
def test_the_rerun_of_an_early_partition_does_not_hide_a_broken_newest_one(fill, ids):
    history = fill(ids[:2])
    history.add(FOUR_FIFTHS.tally(FAIR.clear(), partition=ids[2]))
    history.add(FOUR_FIFTHS.tally(FAIR, partition=ids[0]))
    assert FOUR_FIFTHS.evaluate(history.window(last=7)).results[0].reason == "empty_table"


def test_the_rerun_of_a_counters_first_partition_is_no_new_start(fill):
    assert fill(["night-2", "night-3", "night-1"]).window(last=1).partitions == ("night-3",)


@pytest.mark.parametrize("parts", [("-morning", "-evening"), ("/eu", "/us"), ("/us-1", "/eu-2")])
def test_a_window_takes_all_the_parts_of_a_day_that_have_no_order_or_none(fill, parts):
    history = fill([f"2026-04-0{day}{part}" for day in (1, 2) for part in parts])
    assert [history.window(last=last).rows for last in (1, 2, 3)] == [240, 240, 480]
    assert history.window(last=1, until=f"2026-04-01{min(parts)}").rows == 240


@pytest.mark.parametrize(
    "ids",
    [
        ("2026-01", "202601"),
        ("2026-01", "2026/01"),
        ("2026-W01", "2026W01"),
        ("night-1", "Night_01"),
        ("7", "7.0"),
        ("2026-03-01/EU", "2026-03-01/eu"),
    ],
)
def test_one_period_under_two_names_never_counts_twice(fill, ids):
    with pytest.raises(fc.DataError, match="count twice"):
        fill(ids)


def test_names_that_were_saved_in_their_order_still_serve(fill):
    assert fill("abc").window(last=2).partitions == ("b", "c")


@pytest.mark.parametrize(
    "other",
    [
        dt.datetime(2026, 4, 1),
        dt.datetime(2026, 4, 1, tzinfo=dt.UTC),
        "2026-04-01 00:00:00",
        "2026-04-01T00:00:00+02:00",
        "20260401T000000",
        "scheduled__2026-04-01T00:00:00+00:00",
        "ds=2026-04-01/",
        "2026-04-01 00:00:00 UTC",
        "2026-04-01T00:00:00.000-05:00",
        "2026-04-01T00%3A00%3A00",
        "2026-04-01_00-00-00",
        "20260401_000000",
    ],
)
def test_one_night_under_two_names_never_counts_twice(fill, tmp_path, other):
    history, twin = fill(["2026-04-01"]), FOUR_FIFTHS.tally(FAIR, partition=other)
    with pytest.raises(fc.DataError, match="count twice"):
        history.add(twin)
    with pytest.raises(fc.DataError, match="count twice"):
        history.window(last=1) + twin
    twin.save(tmp_path / "as an earlier release allowed.json")
    with pytest.raises(fc.DataError, match="count twice"):
        history.window(last=2)
    assert fill(["2026-04-02"]).window(last=1).rows == 120


def test_a_night_that_is_ahead_of_utc_is_not_left_out_in_silence(fill):
    today = dt.datetime.now(dt.UTC).date()
    history = fill([today, today + dt.timedelta(1)])
    assert history.window(days=1).partitions == (str(today), str(today + dt.timedelta(1)))
    with pytest.raises(fc.DataError, match="lies in the future"):
        fill([today + dt.timedelta(3)]).window(days=3)


@pytest.mark.parametrize(
    "url", ["s3://key:secret@lake/x", Path("gs://lake/x?sig=secret"), "dbfs:/secret"]
)
def test_a_url_is_never_a_place_to_write(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for write in (fc.History, FOUR_FIFTHS.to_yaml, FOUR_FIFTHS.tally(FAIR, partition=1).save):
        with pytest.raises(fc.SpecError, match="is a URL") as caught:
            write(url)
        assert "secret" not in str(caught.value)
    assert not list(tmp_path.iterdir())
