"""Good nights hide no bad one, and a small night is not taken for a broken one."""

import datetime as dt
import json
import os
import time

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import ROOT, confusions, selections

TODAY = dt.datetime.now(dt.UTC).date()
EVEN = selections(f=(300, 600), m=(300, 600))
THREE = selections(f=(300, 600), m=(300, 600), x=(300, 600))
WARN = {"confidence": 0.95, "on_inconclusive": "warn"}


def gate(**options):
    usual = {"by": "g", "prediction": "p", "min_ratio": 0.8}
    return fc.Suite(fc.demographic_parity(**usual | options))


def ago(days):
    return str(TODAY - dt.timedelta(days))


@pytest.fixture
def fill(tmp_path):
    def fill(tables, suite=None):
        history = fc.History(tmp_path)
        for partition, table in tables.items():
            history.add((suite or gate()).tally(table, partition=partition))
        return history

    return fill


@pytest.fixture
def after(fill):
    def after(usual, *newest, suite=None):
        """The result on two weeks of usual nights that end with some others."""
        tables = [usual] * (14 - len(newest)) + list(newest)
        history = fill({ago(13 - at): table for at, table in enumerate(tables)}, suite)
        return (suite or gate()).evaluate(history.window(days=14)).results[0]

    return after


@pytest.mark.parametrize("options", [{}, WARN, WARN | {"horizon": 365}])
def test_one_night_that_breaks_the_limit_beyond_doubt_fails_the_window(after, options):
    result = after(EVEN, selections(f=(0, 600), m=(300, 600)), suite=gate(**options))
    assert (result.verdict, result.blocking) == ("fail", True)
    assert result.observed.value == pytest.approx(13 / 14)
    assert result.message.startswith(f"The newest day, '{ago(0)}', fails.")


def test_several_nights_fail_together_where_each_alone_could_be_chance(after):
    result = after(EVEN, *[selections(f=(180, 600), m=(300, 600))] * 4)
    assert [row["failed"] for row in result.tables["stretches"]][::2] == [False, True, False]


@pytest.mark.parametrize(
    ("usual", "tonight", "options", "reason"),
    [
        (THREE, EVEN, {}, "absent_group"),
        (THREE, pl.concat([EVEN, selections(x=(2, 4))]), {}, "absent_group"),
        (THREE, THREE.with_columns(pl.col("g").replace("x", "y")), {}, "absent_group"),
        (EVEN, EVEN.with_columns(pl.col("g").replace("f", "Unknown")), {}, "absent_group"),
        (EVEN, EVEN.with_columns(p=0), {}, "constant_prediction"),
        (EVEN, selections(f=(1, 600), m=(0, 600)), {}, "constant_prediction"),
        (EVEN, selections(f=(20, 40), m=(300, 600), Unknown=(280, 560)), {}, "too_much_excluded"),
        (EVEN, pl.concat([EVEN, selections(Unknown=(900, 1800))]), {}, "too_much_excluded"),
        (
            EVEN,
            pl.concat([EVEN, selections(f=(0, 900)).with_columns(p=pl.lit(None, pl.Int64))]),
            {"missing_values": "exclude"},
            "too_much_excluded",
        ),
        (
            EVEN.with_columns(k=1),
            pl.concat([EVEN.with_columns(k=1), selections(f=(0, 900))], how="diagonal"),
            {"where": {"k": 1}},
            "too_much_excluded",
        ),
        (EVEN.with_columns(k=1), EVEN.with_columns(k=2), {"where": {"k": 1}}, "empty_table"),
        (EVEN.with_columns(k=1), EVEN[:3].with_columns(k=2), {"where": {"k": 1}}, None),
        (THREE, EVEN, {"where": {"g": {"not": "x"}}}, None),
        (THREE, selections(f=(3, 6), m=(2, 4)), {}, None),
        (EVEN, selections(f=(2, 10), m=(6, 10)), {}, None),
        (EVEN, selections(f=(2, 4), m=(2, 5), Unknown=(5, 11)), {"min_group_size": 20}, None),
        (pl.concat([EVEN, selections(x=(15, 30))]), EVEN, {"min_group_share": 0.05}, None),
    ],
)
def test_a_condition_blocks_beyond_doubt_and_under_warn_too(after, usual, tonight, options, reason):
    result = after(usual, tonight, suite=gate(**WARN, **options))
    assert (result.reason, result.blocking) == (reason, reason is not None)


def test_a_group_that_has_been_gone_for_days_still_blocks(after):
    assert after(THREE, *[EVEN] * 10).reason == "absent_group"


def test_a_window_in_which_everyone_is_refused_blocks_under_warn(after):
    result = after(EVEN.with_columns(p=0), suite=gate(**WARN))
    assert (result.reason, result.blocking) == ("constant_prediction", True)


def test_an_inverted_night_blocks(after):
    usual = confusions(f=(270, 30, 30, 270), m=(270, 30, 30, 270))
    suite = fc.Suite(fc.equal_opportunity(by="g", label="y", prediction="p", max_difference=0.1))
    result = after(usual, usual.with_columns(p=1 - pl.col("p")), suite=suite)
    assert result.reason == "inverted_prediction"


def test_one_customer_with_many_rows_may_stay_away(after):
    def night(groups):
        person = np.arange(len(groups)).repeat(40)
        return pl.DataFrame(
            {"g": np.repeat(groups, 40), "id": person, "p": np.arange(len(person)) % 2}
        )

    usual, tonight = night([*"fm" * 10, "x"]), night([*"fm" * 10])
    assert after(usual, tonight).reason == "absent_group"
    assert after(usual, tonight, suite=gate(cluster="id")).verdict == "pass"


class TestPartsOfADay:
    def regions(self, fill, eu=EVEN, us=THREE):
        tables = {
            f"{ago(days)}/{name}": table
            for days in (3, 2, 1)
            for name, table in (("eu", EVEN), ("us", THREE))
        }
        tonight = {f"{ago(0)}/eu": eu, f"{ago(0)}/us": us}
        history = fill(tables | {name: t for name, t in tonight.items() if t is not None})
        return gate(min_ratio=0.6).evaluate(history.window(days=4)).results[0]

    def test_a_region_is_held_to_its_own_earlier_days_and_may_land_later(self, fill):
        assert self.regions(fill, us=None).verdict == "pass"
        assert self.regions(fill).verdict == "pass"

    @pytest.mark.parametrize(
        ("eu", "expected"),
        [
            (EVEN.clear(), "empty_table"),
            (EVEN.with_columns(p=1), "constant_prediction"),
            (EVEN.filter(g="m"), "too_few_groups"),
            (selections(f=(50, 600), m=(300, 600)), "fail"),
        ],
    )
    def test_each_part_of_the_newest_day_is_tested_by_itself(self, fill, eu, expected):
        result = self.regions(fill, eu=eu)
        assert (result.reason or result.verdict) == expected
        assert f"'{ago(0)}/eu'" in result.message


@pytest.mark.parametrize("form", ["{}/us-east-{}", "day={}/store={}", "{}_site{}"])
def test_numbered_places_are_parts_of_a_day_too(fill, form):
    tables = {form.format(ago(days), number): EVEN for days in (2, 1, 0) for number in (1, 2)}
    history = fill(tables | {form.format(ago(0), 1): selections(f=(0, 600), m=(300, 600))})
    assert gate().evaluate(history.window(last=1)).results[0].verdict == "fail"


@pytest.mark.parametrize("form", ["{}/{}", "day={}/hour={}", "{}-run-{}", "{}_batch{}"])
def test_numbered_runs_follow_each_other(fill, form):
    history = fill({form.format(ago(0), 1): THREE, form.format(ago(0), 2): EVEN})
    assert history.window(last=1).rows == EVEN.height


class TestStaleData:
    def reason(self, history, **span):
        return gate().evaluate(history.window(**span)).results[0].reason

    def test_an_old_outage_excuses_nothing(self, fill):
        history = fill({ago(days): EVEN for days in (200, *range(20, 12, -1))})
        assert self.reason(history, days=21) == "stale_data"

    def test_a_rerun_of_an_old_day_makes_nothing_fresh(self, fill, tmp_path):
        history = fill({ago(days): EVEN for days in (15, 14, 13)})
        for path in tmp_path.iterdir():
            os.utime(path, (time.time() - 13 * 86_400,) * 2)
        fill({ago(15): EVEN})
        assert self.reason(history, last=3) == "stale_data"

    def test_one_region_may_not_stop_arriving(self, fill):
        history = fill({f"{ago(days)}/eu": EVEN for days in range(14)})
        fill({f"{ago(days)}/us": EVEN for days in (10, 11, 12, 13)})
        assert self.reason(history, days=14) == "stale_data"
        assert self.reason(history, days=14, max_missing_days=0) is None

    @pytest.mark.parametrize(
        ("ages", "reason"),
        [
            ((13,), "stale_data"),
            ((7, 6, 5), "stale_data"),
            ((6, 5, 4), None),
            ((12, 9, 6), None),
            ((13, 10, 7), "stale_data"),
            ((40, 10), None),
        ],
    )
    def test_the_newest_rows_may_be_four_days_old_or_twice_the_longest_gap(
        self, fill, ages, reason
    ):
        window = fill({ago(age): EVEN for age in ages}).window(days=14)
        (result,) = gate(**WARN).evaluate(window).results
        assert (result.reason, result.blocking) == (reason, reason is not None)

    def test_a_backfill_is_fresh_until_its_files_are_old_too(self, fill, tmp_path):
        history = fill({ago(age): EVEN for age in (402, 401, 400)})
        assert gate().evaluate(history.window(last=3)).passed
        for path in tmp_path.iterdir():
            os.utime(path, (time.time() - 6 * 86400,) * 2)
        assert gate().evaluate(history.window(last=3)).results[0].reason == "stale_data"
        assert gate().evaluate(history.window(last=3, until=ago(400))).passed
        with pytest.raises(fc.DataError, match="no rows for 5 days"):
            history.window(last=3, max_missing_days=0)

    def test_max_missing_days_replaces_that_test_on_a_window_or_a_suite(self, fill):
        history = fill({ago(13): EVEN})
        assert gate().evaluate(history.window(days=14, max_missing_days=13)).passed
        assert gate(max_missing_days=13).evaluate(history.window(days=14)).passed
        (result,) = gate(max_missing_days=12).evaluate(history.window(days=14)).results
        assert result.reason == "stale_data"
        with pytest.raises(fc.SpecError, match="needs a window"):
            gate(max_missing_days=1).evaluate(EVEN)

    def test_a_window_that_ends_with_an_absent_partition_is_stale(self, fill):
        window = fill({1: EVEN, 2: EVEN}).window(last=2, until=3)
        assert gate().evaluate(window).results[0].reason == "stale_data"

    def test_a_gap_still_fails_and_no_waiver_covers_it(self, fill):
        waivers = [{"owner": "risk team", "reason": "known", "expires": "2999-01-01"}]
        window = fill({ago(13): selections(f=(60, 600), m=(300, 600))}).window(days=14)
        (result,) = gate(waivers=waivers).evaluate(window).results
        assert (result.verdict, result.blocking, result.waiver.state) == ("fail", True, "void")
        assert "13 days before the end" in result.message


class TestTheSuitesName:
    def named(self, name):
        return fc.Suite(gate().checks, name=name)

    @pytest.mark.parametrize("other", ["auto", None])
    @pytest.mark.parametrize("partition", [1, 2])
    def test_a_history_refuses_another_suite_until_it_is_renamed(self, fill, other, partition):
        history = fill({1: EVEN}, self.named("card"))
        with pytest.raises(fc.DataError, match=r"suite 'card'.*\.rename\("):
            fill({partition: THREE}, self.named(other))
        assert history.window(last=9).rows == 1200
        history.rename(other)
        assert fill({partition: THREE}, self.named(other)).window(last=1).rows == 1800

    def test_a_released_tally_and_a_history_with_no_name_fit_any(self, fill):
        old = fc.Tally.load(ROOT / "tests/compat/v2/tally.json")
        assert "suite" not in json.dumps(old.to_dict())
        fill({1: EVEN})
        history = fill({2: EVEN}, self.named("card"))
        history.add(old._of_partition("3"))
        assert history.partitions == ("1", "2", "3")

    def test_two_that_got_in_at_once_are_not_added_up(self, fill, tmp_path):
        history = fill({1: EVEN}, self.named("card"))
        self.named("auto").tally(EVEN, partition=2).save(tmp_path / "2.tally.json")
        with pytest.raises(fc.DataError, match="'auto' and 'card'"):
            history.window(last=2)


def in_regions(*regions):
    return pl.concat(EVEN.with_columns(region=pl.lit(region)) for region in regions)


def test_a_regular_segment_that_vanishes_blocks(after):
    result = after(in_regions("north", "south"), in_regions("north"), suite=gate(per="region"))
    assert (result.blocking, result.reason) == (True, "absent_group")
    assert "'south'" in result.message


def test_segments_that_follow_one_another_are_not_missed(fill):
    suite = gate(per="region")
    history = fill({ago(13 - day): in_regions(f"week {day // 7}") for day in range(14)}, suite)
    assert suite.evaluate(history.window(days=14)).passed
