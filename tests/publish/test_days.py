"""New rows are judged together with a history, and none is published without being judged."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from deltalake import DeltaTable

import fairchecks as fc
from tests.helpers import selections
from tests.nightly.days import (
    END,
    EVEN,
    RIGHT,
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


FEW = selections(a=(3, 5), b=(3, 5))
APPEND = {"format": "delta", "mode": "append", "as_of": END}
RERUN = {"format": "delta", "mode": "overwrite_partitions", "as_of": END}


def of_day(ago, rows=EVEN, **columns):
    return rows.with_columns(day=before(ago), **{k: pl.lit(v) for k, v in columns.items()})


def rows_in(history, as_of=END):
    return parity().evaluate(history, as_of=as_of).rows


def partitioned(place, *columns):
    schema = of_day(0, region="eu").to_arrow().schema
    DeltaTable.create(place, schema=schema, partition_by=list(columns))
    return place


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_with_a_history_rows_before_the_window_are_refused(tmp_path, history, format):
    history.add(parity().tally(by_day(3, lambda _: EVEN)))
    with pytest.raises(fc.DataError, match="before the window that starts on 2026-06-17"):
        parity().publish(of_day(20), tmp_path / "p", format=format, history=history, as_of=END)
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize("options", [{}, {"format": "delta", "mode": "overwrite"}])
def test_days_that_a_call_would_delete_do_not_vouch_for_it(tmp_path, history, options):
    options = options | {"history": history, "as_of": END}
    parity().publish(by_day(3, lambda _: EVEN), tmp_path / "p", **options)
    with pytest.raises(fc.DataError, match="delete the published rows of 2026-06-28 and"):
        parity().publish(of_day(0, selections(a=(6, 10), b=(3, 10))), tmp_path / "p", **options)
    assert rows_in(history) == 3000


def test_late_rows_add_to_a_day_and_do_not_lift_its_block(tmp_path, history):
    history.add(parity().tally(of_day(0, UNEVEN)))
    with pytest.raises(fc.FairnessError) as raised:
        parity().publish(of_day(0, FEW), tmp_path / "late.parquet", history=history, as_of=END)
    assert raised.value.report.rows == 1010


def test_a_file_that_is_published_again_replaces_only_its_own_counts(tmp_path, history):
    for name, rows in (("a", EVEN), ("b", EVEN), ("a", FEW)):
        parity().publish(of_day(0, rows), tmp_path / name, history=history, as_of=END)
    assert (rows_in(history), history.partitions) == (1010, ("2026-06-30",))
    history.add(parity().tally(of_day(0)))
    assert rows_in(history) == 1000


def test_local_days_that_span_two_days_of_utc_all_count(tmp_path, history):
    for ago in (3, 2, 1):
        rows = pl.concat([of_day(ago), of_day(ago - 1, FEW)])
        parity().publish(rows, tmp_path / str(ago), history=history, as_of=before(ago - 1))
    assert rows_in(history) == 3030


@pytest.mark.parametrize("time", ["day", None])
def test_the_history_follows_each_partition_of_a_delta_table(tmp_path, history, time):
    place, suite = partitioned(tmp_path / "table", "day", "region"), parity(time=time)
    both = pl.concat([of_day(0, region="eu"), of_day(0, region=None)], how="vertical_relaxed")
    calls = [(both, RERUN, 2000), (both, APPEND, 4000), (of_day(0, FEW, region="eu"), RERUN, 2010)]
    for rows, options, expected in calls:
        suite.publish(rows, place, history=history, **options)
        assert suite.evaluate(history, as_of=END).rows == expected
        assert pl.read_delta(str(place)).height == expected


def test_a_partition_of_rows_with_no_time_counts(tmp_path, history):
    place, suite = partitioned(tmp_path / "table", "day"), parity(missing_values="exclude")
    timeless = of_day(0, FEW, region="eu").with_columns(day=pl.lit(None, pl.Date))
    for _ in range(2):
        suite.publish(
            pl.concat([of_day(0, region="eu"), timeless]), place, history=history, **RERUN
        )
    assert suite.evaluate(history, as_of=END).rows == 1010


def test_counts_of_add_are_replaced_only_together_with_all_their_rows(tmp_path, history):
    place = partitioned(tmp_path / "table", "day", "region")
    rows = pl.concat([of_day(0, region="us"), of_day(0, FEW, region="eu")])
    parity().publish(rows, place, **RERUN)
    history.add(parity().tally(rows))
    with pytest.raises(fc.DataError, match=r"1,010 rows for 2026-06-30 .* replaces 1,000"):
        parity().publish(of_day(0, region="us"), place, history=history, **RERUN)
    corrected = pl.concat([of_day(0, FEW, region=region) for region in ("eu", "us")])
    parity().publish(corrected, place, history=history, **RERUN)
    assert rows_in(history) == 20


def test_rows_that_were_tallied_beforehand_count_once(tmp_path, history):
    history.add(parity().tally(of_day(0).reverse()))
    for rows in (EVEN, FEW):
        parity().publish(of_day(0, rows), tmp_path / "p", history=history, as_of=END)
        assert rows_in(history) == rows.height
        history.add(parity().tally(of_day(0, rows)))


@pytest.mark.parametrize("ago", [0, 4])
def test_new_rows_are_judged_by_themselves(tmp_path, history, ago):
    history.add(parity().tally(by_day(7, lambda _: pl.concat([EVEN] * 10))))
    with pytest.raises(fc.FairnessError, match="The new rows fail"):
        parity().publish(of_day(ago, UNEVEN), tmp_path / "table", history=history, **APPEND)
    by_chance = selections(a=(6, 10), b=(3, 10))
    assert (
        parity().publish(of_day(ago, by_chance), tmp_path / "t", history=history, **APPEND).passed
    )


@pytest.mark.parametrize("options", [{"per": "region"}, {"where": {"region": "eu"}}])
def test_new_rows_may_be_those_of_one_region(tmp_path, history, options):
    suite = parity(**options)
    history.add(suite.tally(pl.concat(of_day(n, region=r) for n in range(3) for r in ("eu", "us"))))
    assert suite.publish(of_day(0, region="us"), tmp_path / "t", history=history, **APPEND).passed


@pytest.mark.parametrize("has_history", [False, True])
def test_rows_that_every_check_waits_for_are_refused(tmp_path, history, has_history):
    suite = fc.Suite(with_late_labels(label_delay_days=2).checks[1])
    history.add(suite.tally(by_day([2, 3], lambda _: RIGHT)))
    rows, history = by_day(4, lambda _: RIGHT), history if has_history else None
    with pytest.raises(fc.DataError, match=r"In 2,400 rows.* check that needs no label"):
        suite.publish(rows, tmp_path / "p", history=history, as_of=END)


def test_it_is_enough_that_one_check_judges_each_row(tmp_path):
    checks = [fc.demographic_parity(min_ratio=0.8, window_days=n, name=str(n)) for n in (1, 14)]
    suite = fc.Suite(checks, by="g", prediction="p", time="day")
    assert suite.publish(by_day(2, lambda _: EVEN), tmp_path / "table", **APPEND).rows == 2000


def test_appends_at_the_same_time_all_count(tmp_path, history):
    def append(_):
        parity().publish(of_day(0), tmp_path / "table", history=history, **APPEND)

    append(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(append, range(3)))
    assert rows_in(history) == 4000


def test_a_history_that_cannot_be_written_stops_the_commit(tmp_path):
    (tmp_path / "history").symlink_to(tmp_path / "unmounted" / "history")
    with pytest.raises(OSError, match="history"):
        parity().publish(of_day(0), tmp_path / "table", history=tmp_path / "history", **APPEND)
    assert not (tmp_path / "table").exists()


def test_an_append_that_is_committed_does_not_raise(tmp_path, history, monkeypatch):
    def fill_disk(*_):
        raise OSError("No space left")

    monkeypatch.setattr("fairchecks._tally.history.save_tally", fill_disk)
    with pytest.warns(fc.FairnessWarning, match="published, but the history may lack them"):
        parity().publish(of_day(0), tmp_path / "table", history=history, **APPEND)
    with pytest.raises(OSError, match="Publish them again"):
        parity().publish(of_day(0), tmp_path / "p", history=history, as_of=END)


def test_a_check_may_be_added_between_two_appends(tmp_path, history):
    rows = of_day(0, region="eu")
    parity().publish(rows, tmp_path / "table", history=history, **APPEND)
    wider = fc.Suite([*parity().checks, *parity(per="region").checks])
    published = wider.publish(rows, tmp_path / "table", history=history, **APPEND)
    for report in (published, wider.evaluate(history, as_of=END)):
        people = [sum(group.people for group in result.groups) for result in report.results]
        assert (report.passed, people) == (True, [2000, 1000])


@pytest.mark.parametrize("folder", ["held", "lake"])
def test_a_history_needs_a_folder_of_its_own(tmp_path, folder):
    places = {"quarantine": tmp_path / "held", "history": tmp_path / folder}
    with pytest.raises(fc.SpecError, match="history must be a folder of its own"):
        parity().publish(of_day(0), tmp_path / "lake" / "p.parquet", as_of=END, **places)


def test_labels_that_are_not_due_may_be_any_text(tmp_path, history):
    def labelled(due):
        label = pl.when(pl.col("day") <= before(due)).then(pl.col("y").cast(pl.String))
        return by_day(5, lambda _: RIGHT).with_columns(y=label.otherwise(pl.lit("pending")))

    suite = with_late_labels(label_delay_days=2)
    assert suite.publish(labelled(2), tmp_path / "p", history=history, as_of=END).passed
    with pytest.raises(fc.DataError, match="pending"):
        suite.tally(labelled(3))


@pytest.mark.parametrize("is_saved", [False, True])
def test_add_replaces_a_day_by_fewer_rows_only_on_purpose(tmp_path, history, is_saved):
    history.add(parity().tally(of_day(0, UNEVEN)))
    late = parity().tally(of_day(0, selections(a=(240, 400), b=(240, 400))))
    if is_saved:
        late.save(tmp_path / "late.json")
        late = fc.Tally.load(tmp_path / "late.json")
    with pytest.raises(fc.DataError, match="partition='2026-06-30'"):
        history.add(late)
    history.add(parity().tally(of_day(0, EVEN.head(990))))
    assert rows_in(history) == 990
    history.add(parity().tally(of_day(0, FEW), partition=END))
    assert rows_in(history) == 10


@pytest.mark.parametrize("names", [("2026-06-30/eu", None), (None, "2026-06-30T02")])
def test_a_day_is_kept_whole_or_in_parts(history, names):
    first, second = (parity().tally(of_day(0), partition=name) for name in names)
    history.add(first)
    with pytest.raises(fc.DataError, match="would count twice"):
        history.add(second)


@pytest.mark.parametrize("options", [{}, {"format": "delta", "mode": "overwrite"}])
def test_a_rerun_replaces_its_counts_after_its_folder_has_moved(tmp_path, options):
    def publish(table, folder):
        history = fc.History(folder / "history")
        rows = by_day(1, lambda _: table)
        return parity().publish(rows, folder / "rows", history=history, as_of=END, **options)

    (tmp_path / "old").mkdir()
    publish(EVEN, tmp_path / "old")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert publish(selections(a=(60, 100), b=(60, 100)), moved).rows == 200


def test_an_overwrite_keeps_the_counts_of_another_table(tmp_path, history):
    options = {"format": "delta", "mode": "overwrite", "history": history, "as_of": END}
    for region in ("eu", "us", "us"):
        report = parity().publish(by_day(1, lambda _: EVEN), tmp_path / region, **options)
    assert report.rows == 2000
