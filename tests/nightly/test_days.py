"""A suite with `time` judges each check on its own window of days."""

import datetime as dt
import os
import pickle
import time

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import fairchecks as fc
from tests.helpers import Watched, approximately, figures, rates, selections
from tests.nightly.days import (
    END,
    EVEN,
    MISSES_B,
    RIGHT,
    SPELLINGS,
    UNEVEN,
    UNLABELLED,
    before,
    by_day,
    parity,
    random_case,
    today,
    with_late_labels,
)

DRIFTED = by_day(40, lambda ago: UNEVEN if ago < 14 else EVEN)


def result_of(suite, table, as_of=END):
    return suite.evaluate(table, as_of=as_of).results[-1]


@pytest.mark.parametrize("seed", range(6))
def test_a_table_gives_the_result_of_its_history(seed, tmp_path):
    table, suite, as_of = random_case(seed)
    history = fc.History(tmp_path)
    history.add(suite.tally(table))
    reports = [suite.evaluate(rows, as_of=as_of) for rows in (table, history, suite.tally(table))]
    assert len({tuple(result.message for result in report.results) for report in reports}) == 1
    assert len({report.rows for report in reports}) == 1
    assert figures(reports[1]) == figures(reports[2]) == approximately(figures(reports[0]))


@pytest.mark.parametrize("seed", range(6))
def test_a_window_has_the_figures_of_the_table_filtered_beforehand(seed):
    table, suite, as_of = random_case(seed)
    for check, result in zip(suite.checks, suite.evaluate(table, as_of=as_of).results, strict=True):
        options = check.to_dict()
        last = before(options.pop("label_delay_days", 0), as_of)
        first = before(options.pop("window_days") - 1, last)
        first = max(first, dt.date.fromisoformat(options.pop("since", "2000-01-01")))
        rows = table.filter(pl.col(options.pop("time")).dt.date().is_between(first, last))
        (plain,) = fc.evaluate(rows, fc.Check.from_dict(options)).results
        assert [(row.people, row.value) for row in result.groups] == [
            (row.people, pytest.approx(row.value)) for row in plain.groups
        ]
        assert (result.days.first, result.days.last) == (str(first), str(last))


OPENINGS = {
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
    "stream": lambda table: pa.RecordBatchReader.from_stream(table.to_arrow()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_form_of_time_gives_the_same_days(spelling):
    table, suite, as_of = random_case(1)
    expected = approximately(figures(suite.evaluate(table, as_of=as_of)))
    for opened in OPENINGS.values():
        rows = opened(table.with_columns(SPELLINGS[spelling]))
        assert figures(suite.evaluate(rows, as_of=as_of)) == expected


class TestTheWindow:
    def test_older_days_hide_no_drift(self):
        report = parity().evaluate(DRIFTED, as_of=END)
        assert report.results[0].observed.value == pytest.approx(60 / 300)
        assert (report.passed, report.rows, report.as_of) == (False, 14_000, END)

    def test_a_backfill_sees_no_later_row(self):
        assert parity().evaluate(DRIFTED, as_of=before(14)).passed
        assert not parity().evaluate(DRIFTED, as_of=before(13)).passed

    def test_one_bad_newest_day_fails(self):
        result = result_of(parity(), by_day(14, lambda ago: EVEN if ago else UNEVEN))
        assert (result.verdict, result.observed.value > 0.8) == ("fail", True)

    def test_since_leaves_out_the_days_before_a_rollback(self):
        table = by_day(14, lambda ago: UNEVEN if 2 <= ago < 9 else EVEN)
        assert result_of(parity(), table).verdict == "fail"
        assert result_of(parity(since=before(1)), table).verdict == "pass"
        with pytest.raises(fc.SpecError, match="starts on 2026-06-29"):
            result_of(parity(since=before(1)), table, before(2))

    def test_time_alone_judges_every_day_so_far(self):
        assert parity(window_days=None).evaluate(DRIFTED, as_of=before(14)).rows == 26_000

    def test_a_check_without_time_reads_the_whole_table(self):
        checks = [fc.demographic_parity(time="day", window_days=2), fc.demographic_parity()]
        report = fc.evaluate(DRIFTED, checks, by="g", prediction="p", min_ratio=0.8, as_of=END)
        assert [result.groups[0].people for result in report.results] == [1000, 20_000]
        assert report.rows == 40_000

    def test_the_table_is_read_once(self):
        watched = Watched(by_day(50, lambda ago: RIGHT.gather_every(20)))
        with_late_labels().evaluate(watched.frame, as_of=END)
        assert watched.scans == [{"g", "y", "p", "day"}]

    def test_a_deferred_gate_has_the_same_window(self):
        assert parity().validate(DRIFTED.lazy(), as_of=before(14), eager=False).collect().height
        with pytest.raises(fc.FairnessError):
            parity().validate(DRIFTED.lazy(), as_of=END, eager=False).collect()

    @pytest.mark.parametrize("option", ["window_days", "label_delay_days", "since"])
    def test_its_options_need_days(self, option):
        value = END if option == "since" else 3
        check = fc.equal_opportunity(by="g", label="y", prediction="p", max_difference=0.1)
        suite = fc.Suite(check, **{option: value})
        for counted in (RIGHT, suite.tally(RIGHT)):
            with pytest.raises(fc.SpecError, match=f"has {option}, which needs the day"):
                suite.evaluate(counted)

    def test_a_median_has_no_days(self):
        suite = fc.Suite(fc.parity("scoring_rate"), by="g", score="p", time="day", min_ratio=0.8)
        with pytest.raises(fc.SpecError, match="Set time to null"):
            suite.evaluate(DRIFTED)


class TestAsOf:
    @pytest.mark.parametrize(
        "given",
        [END, "2026-06-30", "2026-07-01T03:00:00+09:00", dt.datetime(2026, 6, 30, 23, 59)],
    )
    def test_it_is_a_day_in_utc(self, given):
        assert parity().evaluate(DRIFTED, as_of=given).as_of == END

    @pytest.mark.parametrize("given", ["30/06/2026", "2026-02-30", 20260630, "", "0001-01-01"])
    def test_anything_else_is_refused(self, given):
        with pytest.raises(fc.SpecError, match="as_of must be a day"):
            parity().evaluate(DRIFTED, as_of=given)

    def test_a_report_without_time_records_it_too(self):
        suite = parity(time=None, window_days=None)
        assert suite.evaluate(EVEN, as_of=END).as_of == END
        assert suite.evaluate(EVEN).as_of == today()

    def test_tomorrows_rows_are_judged_and_later_ones_refused(self):
        ahead = by_day(5, lambda ago: EVEN if ago else UNEVEN, before(-1, today()))
        assert result_of(parity(), ahead, None).verdict == "fail"
        with pytest.raises(fc.DataError, match="lie in the future"):
            parity().evaluate(by_day(5, lambda _: EVEN, before(-3, today())))


class TestStaleData:
    @pytest.mark.parametrize(("age", "reason"), [(4, None), (5, "stale_data"), (60, "stale_data")])
    def test_a_table_that_stopped_growing_blocks(self, age, reason):
        suite = parity(on_inconclusive="warn")
        result = result_of(suite, by_day(20, lambda _: EVEN), before(-age))
        assert (result.reason, result.blocking) == (reason, bool(reason))
        assert reason is None or str(END) in result.message

    def test_a_weekly_table_is_not_stale_between_its_weeks(self):
        table = by_day(range(6, 60, 7), lambda _: EVEN)
        assert result_of(parity(window_days=7), table).verdict == "pass"

    def test_the_days_between_two_windows_are_no_gap_that_excuses_old_rows(self):
        table = by_day(range(8, 60), lambda _: RIGHT)
        assert with_late_labels().evaluate(table, as_of=END).results[0].reason == "stale_data"

    def test_max_missing_days_takes_the_place_of_that_test(self):
        table = by_day(range(6, 20), lambda _: EVEN)
        assert result_of(parity(max_missing_days=6), table).verdict == "pass"
        assert result_of(parity(max_missing_days=5), table).reason == "stale_data"

    def test_an_empty_table_blocks(self):
        assert result_of(parity(), DRIFTED.clear()).blocking

    def test_a_waiver_does_not_lift_it(self):
        waiver = {"owner": "risk", "reason": "known", "expires": "2099-01-01"}
        check = fc.demographic_parity(min_ratio=0.8, waivers=[waiver])
        suite = fc.Suite(check, by="g", prediction="p", time="day", window_days=3)
        assert result_of(suite, DRIFTED, before(-30)).blocking


class TestLateLabels:
    def test_they_are_judged_where_they_are_due(self):
        table = by_day(46, lambda ago: UNLABELLED if ago < 30 else MISSES_B if ago < 44 else RIGHT)
        parity_result, recall = with_late_labels().evaluate(table, as_of=END).results
        assert (parity_result.verdict, recall.verdict) == ("pass", "fail")
        assert rates(recall) == {"a": 240 / 300, "b": 120 / 300}

    DEAD = by_day(46, lambda ago: UNLABELLED if ago < 32 else RIGHT)

    def test_by_default_one_that_is_overdue_blocks(self):
        table = by_day(46, lambda ago: pl.concat([RIGHT, UNLABELLED.head(int(ago == 35))]))
        parity_result, recall = with_late_labels().evaluate(table, as_of=END).results
        assert (parity_result.verdict, recall.reason, recall.blocking) == (
            "pass",
            "stale_data",
            True,
        )
        assert "missing on 2026-05-26" in recall.message

    @pytest.mark.parametrize("missing_values", ["error", "exclude"])
    @pytest.mark.parametrize("days_later", [0, 10, 20])
    def test_a_dead_feed_blocks_and_says_since_when(self, days_later, missing_values):
        suite = with_late_labels(missing_values=missing_values, on_inconclusive="warn")
        result = result_of(suite, self.DEAD, before(-days_later))
        assert (result.reason, result.blocking) == ("stale_data", True)
        assert str(max(before(31), before(43 - days_later))) in result.message

    def test_a_few_that_never_come_can_be_left_out(self):
        table = by_day(46, lambda _: pl.concat([RIGHT, UNLABELLED.gather_every(10)]))
        assert with_late_labels(missing_values="exclude").evaluate(table, as_of=END).passed

    def test_a_new_table_waits_for_them_only_where_since_says_that_it_is_new(self):
        table = by_day(5, lambda _: UNLABELLED)
        result = result_of(with_late_labels(since=before(4)), table)
        assert (result.reason, result.blocking) == ("labels_not_due", False)
        assert result_of(with_late_labels(), table).blocking

    def test_a_check_that_waits_for_them_still_needs_fresh_rows(self):
        table, suite = by_day(5, lambda _: UNLABELLED), with_late_labels(since=before(4))
        for result in (result_of(suite, table.clear()), result_of(suite, table, before(-10))):
            assert (result.reason, result.blocking) == ("stale_data", True)

    def test_without_a_delay_the_error_names_it(self):
        with pytest.raises(fc.DataError, match="set label_delay_days"):
            with_late_labels(label_delay_days=None).evaluate(self.DEAD, as_of=END)


class TestRowsOfNoDay:
    TABLE = pl.concat([by_day(20, lambda _: EVEN), EVEN.with_columns(day=pl.lit(None, pl.Date))])

    def test_they_are_an_error(self):
        for count in (lambda table: parity().evaluate(table, as_of=END), parity().tally):
            with pytest.raises(fc.DataError, match="time column 'day' is null.* 1,000 rows"):
                count(self.TABLE)

    def test_they_can_be_left_out_and_are_then_counted(self, tmp_path):
        suite, history = parity(missing_values="exclude"), fc.History(tmp_path)
        history.add(suite.tally(self.TABLE))
        for rows in (self.TABLE, history):
            result = result_of(suite, rows)
            assert (result.verdict, [e.people for e in result.excluded]) == ("pass", [500, 500])
            assert [row.people for row in result.groups] == [7000, 7000]

    def test_too_many_of_them_block(self):
        table = self.TABLE.with_columns(day=pl.when(pl.int_range(pl.len()) % 5 < 2).then("day"))
        assert result_of(parity(missing_values="exclude"), table).reason == "too_much_excluded"

    @pytest.mark.parametrize("text", ["30/06/2026", "2026-02-30", "2026-30-06", "Jo Bloggs", "17"])
    def test_text_that_is_no_time_is_refused_and_not_shown(self, text):
        table = pl.concat([DRIFTED.cast({"day": pl.String}), EVEN.with_columns(day=pl.lit(text))])
        with pytest.raises(fc.DataError, match="time column 'day' holds something") as raised:
            parity(missing_values="exclude", window_days=200).evaluate(table, as_of=END)
        assert text not in str(raised.value)

    def test_numbers_are_refused(self):
        with pytest.raises(fc.DataError, match="'day' .* Int32"):
            parity().evaluate(EVEN.with_columns(day=20260630), as_of=END)


class TestHistories:
    @pytest.fixture
    def history(self, tmp_path):
        return fc.History(tmp_path / "history")

    def test_a_tally_of_many_days_replaces_those(self, history):
        history.add(parity().tally(DRIFTED))
        history.add(parity().tally(by_day(14, lambda _: EVEN)))
        assert history.partitions == tuple(str(before(ago)) for ago in reversed(range(40)))
        assert parity().evaluate(history, as_of=END).passed

    def test_a_few_late_rows_do_not_replace_their_day(self, history):
        history.add(parity().tally(by_day([1], lambda _: UNEVEN)))
        with pytest.raises(fc.DataError, match="1,000 rows for '2026-06-29'.* with 10"):
            history.add(parity().tally(by_day(2, lambda ago: EVEN.head(10) if ago else EVEN)))
        assert history.partitions == ("2026-06-29",)

    def test_labels_that_have_come_replace_the_missing_ones(self, history):
        suite = with_late_labels()
        history.add(suite.tally(by_day(45, lambda _: UNLABELLED)))
        assert "since 2026-05-18" in result_of(suite, history).message
        history.add(suite.tally(by_day(range(30, 45), lambda _: RIGHT)))
        assert suite.evaluate(history, as_of=END).passed

    def test_dated_partitions_need_no_column_of_times(self, history):
        suite = parity(time=None, window_days=2)
        for ago in range(4):
            history.add(suite.tally(EVEN if ago < 2 else UNEVEN, partition=before(ago)))
        assert [suite.evaluate(history, as_of=before(ago)).passed for ago in (0, 1)] == [
            True,
            False,
        ]
        with pytest.raises(fc.SpecError, match="chooses its own days"):
            suite.evaluate(history.window(last=2))

    def test_partitions_without_dates_cannot_make_a_window_of_days(self, history):
        history.add(parity(time=None).tally(EVEN, partition="run-1"))
        with pytest.raises(fc.DataError, match="needs a date"):
            parity(time=None).evaluate(history)

    def test_a_later_check_starts_with_the_days_that_serve_it(self, history):
        checks = [fc.demographic_parity(by=column, min_ratio=0.8) for column in ("g", "h")]
        wider = fc.Suite(checks, prediction="p", time="day", window_days=14)
        history.add(parity().tally(by_day(range(2, 14), lambda _: EVEN)))
        old, new = wider.evaluate(history, as_of=before(2)).results
        assert (old.verdict, new.verdict, new.blocking) == ("pass", "inconclusive", True)
        history.add(wider.tally(by_day(2, lambda _: EVEN.with_columns(h="g"))))
        report = wider.evaluate(history, as_of=END)
        assert [result.groups[0].people for result in report.results] == [7000, 1000]
        assert report.passed
        assert any("starts with '2026-06-29'" in note for note in report.notes)

    def test_a_partition_holds_the_rows_of_its_own_day(self):
        assert parity().tally(by_day(1, lambda _: EVEN), partition=f"{END}/eu").rows == 1000
        with pytest.raises(fc.DataError, match="leave partition out"):
            parity().tally(DRIFTED, partition=END)

    def test_checks_with_other_times_share_no_history(self, history):
        checks = [fc.demographic_parity(time="day", window_days=3), fc.demographic_parity()]
        tally = fc.Suite(checks, by="g", prediction="p", min_ratio=0.8).tally(DRIFTED)
        with pytest.raises(fc.SpecError, match="same time"):
            history.add(tally)


class TestTallies:
    def test_parts_of_a_table_add_up(self):
        total = sum(parity().tally(DRIFTED.gather_every(3, offset)) for offset in range(3))
        assert total == parity().tally(DRIFTED)

    def test_a_saved_one_keeps_its_days_and_is_never_counted_twice(self, tmp_path):
        parity().tally(DRIFTED).save(tmp_path / "days.json")
        loaded = fc.Tally.load(tmp_path / "days.json")
        assert loaded.to_dict()["version"] == 4
        for tally in (loaded, pickle.loads(pickle.dumps(loaded))):
            assert result_of(parity(), tally).observed == result_of(parity(), DRIFTED).observed
        with pytest.raises(fc.DataError, match="given twice"):
            loaded + loaded

    def test_one_without_days_is_refused(self):
        tally = parity(time=None, window_days=None).tally(DRIFTED)
        with pytest.raises(fc.DataError, match="for each day of 'day'"):
            parity().evaluate(tally, as_of=END)


def test_a_crowded_newest_day_blocks_a_check_that_has_only_a_baseline():
    def scored(ago, is_crowded=False):
        rng = np.random.default_rng(ago)
        label, group = np.arange(800) % 2, np.repeat(["a", "b"], 400)
        score = 0.3 * label + 0.7 * rng.random(800)
        # All in one bin, which hides that the order of one group is now backwards.
        crowded = 0.5 + 1e-9 * np.where(group == "a", score, 1 - score)
        new = crowded if is_crowded else score
        return pl.DataFrame({"g": group, "y": label, "old": score, "new": new})

    check = fc.parity("auc", score="new", baseline_score="old", max_worsening=0.05)
    suite = fc.Suite(check, by="g", label="y", time="day", window_days=14)
    assert suite.evaluate(by_day(14, scored), as_of=END).passed
    table = by_day(14, lambda ago: scored(ago, is_crowded=ago == 0))
    (result,) = suite.evaluate(table, as_of=END).results
    assert (result.blocking, result.reason) == (True, "crowded_scores")


def test_a_sound_segment_is_not_blamed_for_the_newest_day():
    def offices(ago):
        south = EVEN if ago else UNEVEN
        return pl.concat(
            [EVEN.with_columns(office=pl.lit("north")), south.with_columns(office=pl.lit("south"))]
        )

    (result,) = parity(per="office").evaluate(by_day(14, offices), as_of=END).results
    assert "Of 2 segments, 1 did not pass. The worst is office='south'." in result.message


@pytest.mark.parametrize(
    ("days", "window", "is_stale"),
    [
        ([*range(13, 14), *range(20, 40)], 14, True),  # an outage, one day of rows, and no more
        ([*range(25, 28), *range(42, 60)], 30, True),
        ([7, 13, *range(14, 30)], 14, True),
        ([*range(300, 305), 20_000], 400, True),  # a stray day long ago
        ([10, 17, 24], 28, False),  # a weekly job may miss a run
        ([5, 6, 12, 13, 19, 20], 28, False),  # two days in each week
        ([40, 70], 90, False),  # a monthly job, from its second run on
    ],
)
def test_one_outage_does_not_excuse_a_table_that_stopped(days, window, is_stale, tmp_path):
    table, suite = by_day(days, lambda _: EVEN), parity(window_days=window)
    history = fc.History(tmp_path)
    history.add(suite.tally(table))
    reasons = [suite.evaluate(each, as_of=END).results[0].reason for each in (table, history)]
    assert reasons == ["stale_data" if is_stale else None] * 2


def test_a_few_stray_rows_do_not_keep_a_table_fresh():
    table = by_day([0, *range(10, 30)], lambda ago: EVEN if ago else EVEN.gather_every(400))
    (result,) = parity().evaluate(table, as_of=END).results
    assert (result.reason, "since 2026-06-20" in result.message) == ("stale_data", True)
    # A day that has only begun is no fault.
    table = by_day(20, lambda ago: EVEN if ago else EVEN.gather_every(400))
    assert parity().evaluate(table, as_of=END).passed


def test_an_undated_history_is_stale_once_its_job_stops(tmp_path):
    suite, history = parity(time=None, window_days=None), fc.History(tmp_path)
    for run in range(4):
        history.add(suite.tally(EVEN.head(1000 - run), partition=run))
    for days_ago, reason in [(1, None), (90, "stale_data")]:
        for run, file in enumerate(sorted(tmp_path.glob("*.json"))):
            os.utime(file, (time.time() - (days_ago + 3 - run) * 86_400,) * 2)
        assert suite.evaluate(history.window(last=3)).results[0].reason == reason


def test_rows_of_tomorrow_do_not_push_today_out_of_the_window():
    table = by_day([0, -1], lambda ago: EVEN.gather_every(100) if ago else UNEVEN, today())
    report = parity(window_days=1).evaluate(table)
    assert (report.rows, report.results[0].verdict) == (1010, "fail")


@pytest.mark.parametrize("default", [0, 1])
def test_a_default_in_place_of_the_newest_labels_blocks(default):
    filled = RIGHT.with_columns(y=pl.lit(default, pl.Int64))
    table = by_day(60, lambda ago: filled if ago < 33 else RIGHT)
    result = with_late_labels(on_inconclusive="warn").evaluate(table, as_of=END).results[1]
    assert (result.blocking, result.reason) == (True, "constant_label")


def test_a_check_that_is_added_to_a_history_waits_for_its_labels(tmp_path):
    suite, history = with_late_labels(), fc.History(tmp_path)
    history.add(parity().tally(by_day(range(3, 60), lambda _: RIGHT)))
    history.add(suite.tally(by_day(3, lambda _: UNLABELLED)))
    report = suite.evaluate(history, as_of=END)
    assert (report.passed, report.results[1].reason) == (True, "labels_not_due")
    assert "The first are due on 2026-07-28." in report.results[1].message


@pytest.mark.parametrize("option", ["cluster", "within"])
def test_a_newest_day_that_can_show_no_gap_blocks(option):
    sound = pl.int_range(pl.len()) % (500 if option == "cluster" else 2)
    broken = pl.lit(0) if option == "cluster" else pl.col("g") == "a"

    def result(newest):
        days = [newest, *[EVEN.with_columns(k=sound)] * 13]
        table = by_day(14, lambda ago: days[ago].cast({"k": pl.Int64}))
        return parity(**{option: "k"}).evaluate(table, as_of=END).results[0]

    assert result(EVEN.gather_every(90).with_columns(k=broken)).verdict == "pass"
    blocked = result(UNEVEN.with_columns(k=broken))
    assert (blocked.blocking, blocked.reason) == (True, "empty_table")


def test_a_waiver_does_not_cover_a_group_that_is_gone_since_the_baseline():
    options = {"by": "g", "prediction": "p", "time": "day", "window_days": 14}
    waiver = {"reason": "known", "owner": "risk", "expires": today() + dt.timedelta(60)}
    check = fc.demographic_parity(max_difference=0.05, max_worsening=0.1, waivers=[waiver])
    three = selections(a=(300, 500), b=(250, 500), c=(100, 500))
    plain = fc.Suite(fc.demographic_parity(max_difference=0.05), **options)
    baseline = plain.evaluate(by_day(14, lambda _: three), as_of=END)
    table = by_day(14, lambda _: three.filter(pl.col("g") != "c"))
    (result,) = fc.Suite(check, **options).evaluate(table, as_of=END, baseline=baseline).results
    assert (result.blocking, result.waiver.state) == (True, "void")


def test_labels_of_the_selected_alone_are_named_as_the_cause():
    table = RIGHT.with_columns(y=pl.when(pl.col("p") == 1).then("y"))
    check = fc.equal_opportunity(by="g", label="y", prediction="p", max_difference=0.1)
    (result,) = fc.evaluate(table, check, missing_values="exclude", max_excluded_share=0.9).results
    assert result.message.startswith("Only people who got a positive decision have a label")


def test_opposite_gaps_in_the_newest_day_block():
    def strata(ago):
        rates = [(250, 500)] * 2 if ago else [(450, 500), (50, 500)]
        one, other = (selections(a=a, b=b) for a, b in (rates, rates[::-1]))
        return pl.concat([one.with_columns(k=1), other.with_columns(k=2)])

    result = result_of(parity(within="k"), by_day(14, strata))
    assert (result.blocking, result.reason) == (True, "opposite_gaps")


@pytest.mark.parametrize(("closed", "reason"), [({0, 1, 7, 8}, None), ({0, 1}, "absent_group")])
def test_a_segment_may_be_away_for_as_long_as_it_has_been_before(closed, reason):
    def channels(ago):
        names = ["web"] if ago in closed else ["web", "branch"]
        return pl.concat(EVEN.with_columns(channel=pl.lit(name)) for name in names)

    assert result_of(parity(per="channel"), by_day(14, channels)).reason == reason
