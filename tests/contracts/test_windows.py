"""Windows of days in exported SQL, run on DuckDB."""

import datetime as dt
import random
from collections import Counter

import duckdb
import polars as pl
import pytest
from hypothesis import settings

import fairchecks as fc
from fairchecks import contracts
from tests.contracts.cases import dated_check, dated_table
from tests.contracts.support import core_finding, export, run, save, table_for

TODAY = dt.datetime.now(dt.UTC).date()
FAIR = {"f": (200, 50, 50, 200), "m": (200, 50, 50, 200)}
UNFAIR = FAIR | {"f": (50, 200, 10, 240)}
MISSES_WOMEN = FAIR | {"f": (100, 150, 150, 100)}


def days(ages, counts=FAIR):
    """Each group's true positives, false negatives, false positives and true negatives, daily."""
    rows = [
        (TODAY - dt.timedelta(age), group, label, decision, people)
        for age in ages
        for group, cells in counts.items()
        for (label, decision), people in zip([(1, 1), (1, 0), (0, 1), (0, 0)], cells, strict=True)
    ]
    return pl.DataFrame(rows, ["day", "g", "y", "p", "n"], orient="row")


def unlabelled(table):
    return table.with_columns(y=pl.lit(None, pl.Int64))


def recent(criterion="demographic_parity", **options):
    usual = {"by": "g", "prediction": "p", "count": "n", "time": "day", "window_days": 14}
    return fc.Suite(fc.Check(criterion, **{"min_ratio": 0.8} | usual | options))


def findings(folder, suite, *tables):
    """Export once, and run the query on each table, which is given as a list of its parts."""
    frames = [pl.concat(parts, how="vertical_relaxed") for parts in tables]
    (query,) = export(folder, frames[0], suite)
    return [run(query, frame) for frame in frames]


def test_the_window_and_its_newest_days_decide(tmp_path):
    sound = days(range(1, 14))
    cases = {
        "old days are left out": (0, [days(range(14)), days(range(14, 90), UNFAIR)]),
        "two bad weeks": (1, [days(range(14), UNFAIR), days(range(14, 90))]),
        "a bad newest day": (1, [days([0], UNFAIR), sound]),
        "a few unlucky people": (0, [days([0], {"f": (1, 4, 0, 5), "m": (4, 1, 1, 4)}), sound]),
        "a long weekend": (0, [days(range(4, 30))]),
        "a table that stopped": (9, [days(range(5, 30))]),
        "a fortnightly table": (0, [days([9, 23])]),
        "an outage, and then no more": (9, [days([13, *range(20, 27)])]),
        "a few stray rows": (9, [days([0], {"f": FAIR["f"]}).head(1), *[days(range(8, 20))] * 3]),
        "no day in the window": (9, [days(range(14, 30))]),
        "a zone ahead of UTC": (1, [days([-1], UNFAIR), sound]),
        "the future": (2, [days([-2]), sound]),
        "no time": (2, [days([40]).with_columns(day=None), sound]),
        "a group is gone": (4, [days([0], {"m": FAIR["m"]}), sound]),
        "one decision": (6, [days([0]).with_columns(p=0), sound]),
    }
    found = findings(tmp_path, recent(), *(parts for _, parts in cases.values()))
    assert dict(zip(cases, found, strict=True)) == {name: case[0] for name, case in cases.items()}


def test_labels_are_judged_where_they_are_due(tmp_path):
    options = {"label": "y", "label_delay_days": 30, "missing_values": "exclude"}
    suite, waiting = recent("equal_opportunity", **options), unlabelled(days(range(30)))
    assert findings(
        tmp_path,
        suite,
        [waiting, days(range(30, 44)), days(range(44, 90), MISSES_WOMEN)],
        [waiting, days(range(30, 44), MISSES_WOMEN), days(range(44, 90))],
        [waiting, unlabelled(days([30])), days(range(31, 90))],
        [waiting, days([30]).with_columns(y=0), days(range(31, 90))],
    ) == [0, 1, 9, 6]
    fresh_start = recent("equal_opportunity", since=TODAY - dt.timedelta(29), **options)
    before = days(range(30, 90), MISSES_WOMEN)
    stopped = unlabelled(days(range(20, 30)))
    assert findings(tmp_path, fresh_start, [waiting, before], [stopped, before]) == [0, 9]


def test_a_group_that_lost_a_filtered_column_on_the_newest_day_blocks(tmp_path):
    table, suite = days(range(14)).with_columns(h=pl.lit("u")), recent(where={"h": "u"})
    lost = days([0] * 4, {"f": FAIR["f"]}).with_columns(h=None)
    assert findings(tmp_path, suite, [table], [table, lost]) == [0, 5]
    assert core_finding(pl.concat([table, lost], how="vertical_relaxed"), suite) == 5


def test_rows_of_tomorrow_do_not_push_today_out_of_the_window(tmp_path):
    few = days([-1], dict.fromkeys("fm", (1, 1, 1, 1)))
    assert findings(tmp_path, recent(window_days=1), [few, days([0], UNFAIR)]) == [1]


def test_a_reference_with_several_spellings_is_an_error(tmp_path):
    suite, sound = recent(reference="m", direction="below"), days(range(14))
    favoured = days(range(14), {"M": (400, 0, 400, 0)})
    assert findings(tmp_path, suite, [sound], [sound, favoured]) == [0, 2]


def test_since_leaves_out_earlier_days(tmp_path):
    tables = ([days([0, 1]), days(range(2, 9), UNFAIR)], [days([0]), days([1], UNFAIR)])
    assert findings(tmp_path, recent(since=TODAY - dt.timedelta(1)), *tables) == [0, 1]


def test_max_missing_days_takes_the_place_of_the_test_for_stale_data(tmp_path):
    tables = ([days(range(6, 14))], [days(range(0, 14, 2))])
    assert findings(tmp_path, recent(max_missing_days=6), *tables) == [0, 9]


@pytest.mark.parametrize(("ceiling", "expected"), [({}, 0), ({"min_ratio": 0.5}, 1)])
def test_a_waiver_covers_the_newest_day_up_to_its_ceiling(tmp_path, ceiling, expected):
    waiver = {"owner": "risk team", "reason": "known", "expires": "2999-01-01"} | ceiling
    tables = ([days([0], UNFAIR), days(range(1, 14))], [days(range(7, 14))])
    assert findings(tmp_path, recent(waivers=[waiver]), *tables) == [expected, 9]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Etc/GMT+12"])
def test_the_days_are_those_of_utc_in_any_session(tmp_path, zone):
    """At any hour, one of these zones is on another day than UTC."""

    def at(table, hour):
        times = pl.col("day").cast(pl.Datetime("us", "UTC")) + dt.timedelta(hours=hour)
        return table.with_columns(day=times)

    (query,) = export(tmp_path, days([0]), recent(window_days=1))
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = '{zone}'")
        table = pl.concat([at(days([0]), 1), at(days([0]), 23), at(days([1], UNFAIR), 23)])
        connection.register("loans", table.to_arrow())
        assert connection.execute(query.replace("{object}", "loans")).fetchall() == [(0,)]


def test_text_that_is_no_day_is_an_error_however_it_sorts(tmp_path):
    sound = days(range(14)).cast({"day": pl.String})
    odd = [days([0]).with_columns(day=pl.lit(text)) for text in ("01/02/2026", "2020-13-01", "x")]
    found = findings(tmp_path, recent(), [sound], *([sound, table] for table in odd))
    assert found == [0, 2, 2, 2]


def test_a_window_with_no_column_of_times_is_refused(tmp_path):
    with pytest.raises(fc.SpecError, match="the option 'window_days' without 'time'"):
        export(tmp_path, days([0]), recent(time=None))
    path = save(tmp_path, table_for(days([0]).drop("day"), recent()))
    with pytest.raises(fc.SpecError, match="'day' .set in time .* is not declared"):
        contracts.export_sql(path)


def test_sql_blocks_whatever_the_core_does_and_hardly_more(tmp_path):
    rng, seen = random.Random(1), Counter()
    for _ in range(settings().max_examples // 6):
        suite = dated_check(rng, TODAY)
        tables = [dated_table(rng, suite, TODAY) for _ in range(4)]
        for table, found in zip(
            tables, findings(tmp_path, suite, *([table] for table in tables)), strict=True
        ):
            expected = core_finding(table, suite)
            assert found or not expected, suite
            seen[found if found == expected else "other"] += 1
    assert seen["other"] <= seen.total() / 20
    assert seen.keys() >= {0, 1}
