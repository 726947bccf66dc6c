"""The history folder and its rolling window."""

import datetime as dt
import json
import math
import os
import subprocess
import sys

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, people, selections


@pytest.fixture
def fill(tmp_path):
    def fill(tables, suite=FOUR_FIFTHS):
        history = fc.History(tmp_path / "history")
        tables = tables if isinstance(tables, dict) else dict.fromkeys(tables, FAIR)
        for partition, table in tables.items():
            history.add(suite.tally(table, partition=partition))
        return history

    return fill


EXCLUDING = {"missing_values": "exclude"}
CAPPED = EXCLUDING | {"max_excluded_share": 0.2}


def days(*numbers):
    return [f"2026-03-{number:02}" for number in numbers]


def test_evidence_builds_up_over_a_window(fill):
    suite = fc.Suite(FOUR_FIFTHS.checks, confidence=0.95)
    history = fill(days(*range(1, 11)))
    verdicts = [suite.evaluate(history.window(last=n)).results[0].verdict for n in (1, 10)]
    assert verdicts == ["inconclusive", "pass"]


def test_a_rerun_replaces_its_partition_and_a_backfill_takes_its_place(fill):
    fill(dict.fromkeys(days(3, 2), UNFAIR))
    history = fill(days(2, 1))
    assert history.partitions == tuple(days(1, 2, 3))
    assert history.window(last=2).partitions == tuple(days(2, 3))
    assert history.window(last=9, until="2026-03-02") == FOUR_FIFTHS.tally(pl.concat([FAIR] * 2))


def test_any_id_stays_inside_the_folder_and_apart_from_the_others(fill, tmp_path):
    ids = ["../up", "a/b", "A/B", "a%2Fb", ".", "CON", "é" * 200, "night-10", "night-9", "x.json"]
    history = fill(ids)
    assert sorted(history.partitions) == sorted(history.window(last=10).partitions) == sorted(ids)
    assert history.partitions.index("night-9") + 1 == history.partitions.index("night-10")
    assert [path.name for path in tmp_path.iterdir()] == ["history"]
    assert len({path.name.lower() for path in tmp_path.glob("history/*")}) == len(ids)


def test_missing_days_are_reported_and_can_stop_the_run(fill):
    history = fill(days(1, 2, 5, 9))
    report = FOUR_FIFTHS.evaluate(history.window(days=5, until=dt.date(2026, 3, 6)))
    assert report.rows == 240
    assert f"no rows for 3 days: {', '.join(days(3, 4))} and 2026-03-06." in report.notes[1]
    trend = [(row["partition"], row["verdict"]) for row in report.results[0].tables["trend"]]
    verdicts = ["pass", "missing", "missing", "pass", "missing"]
    assert trend == list(zip(days(2, 3, 4, 5, 6), verdicts, strict=True))
    with pytest.raises(fc.DataError, match=r"over max_missing_days \(2\)"):
        history.window(days=5, until="2026-03-06", max_missing_days=2)


@pytest.mark.parametrize(
    "form", ["2026-03-0{}T{:02}:00", "2026030{}-{}", "day=2026-03-0{}/batch={}"]
)
def test_a_day_holds_all_its_partitions(fill, form):
    history = fill([form.format(day, part) for day in (1, 2, 3) for part in (0, 1)])
    assert history.window(days=2, until="2026-03-02").rows == 4 * 120
    assert history.window(days=1, until=form.format(2, 0)).rows == 120


def test_days_end_today_so_that_a_stale_history_does_not_pass(fill):
    today = dt.datetime.now(dt.UTC).date()
    history = fill([today - dt.timedelta(20)])
    with pytest.raises(fc.DataError, match="holds no partition"):
        history.window(days=7)
    assert history.window(days=30).rows == 120
    assert "days old" in FOUR_FIFTHS.evaluate(history.window(last=7)).notes[-1]


def test_the_trend_gives_each_partitions_own_gap_and_bounds(fill):
    history = fill(dict(zip(days(1, 2), (FAIR, UNFAIR), strict=True)))
    report = FOUR_FIFTHS.evaluate(history.window(last=2))
    own = FOUR_FIFTHS.evaluate(UNFAIR).results[0].observed
    assert report.results[0].observed.value == pytest.approx(0.75)
    assert report.results[0].tables["trend"][1] == {
        "partition": "2026-03-02",
        "rows": 120,
        "value": 0.5,
        "lower": own.lower,
        "upper": own.upper,
        "verdict": "fail",
    }
    lower, upper = math.floor(own.lower * 1000) / 1000, math.ceil(own.upper * 1000) / 1000
    assert f"2026-03-02 120 0.500 {lower:.3f} {upper:.3f} fail" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("tonight", "options", "reason"),
    [
        (FAIR.clear(), {}, "empty_table"),
        (FAIR.filter(g="a"), {}, "too_few_groups"),
        (FAIR.with_columns(g=pl.lit(None, pl.String)), {}, "too_few_groups"),
        (FAIR.with_columns(p=1), {}, "constant_prediction"),
        (FAIR.with_columns(p=pl.when(g="a").then("p")), EXCLUDING, "too_few_groups"),
        (
            pl.concat([FAIR, FAIR.with_columns(p=pl.lit(None, pl.Int64))]),
            CAPPED,
            "too_much_excluded",
        ),
        (FAIR.with_columns(p=None), EXCLUDING, "empty_table"),
        (FAIR.with_columns(pl.col("g").replace("b", "c")), {"reference": "B"}, "absent_group"),
        (selections(a=(3, 3)), {}, None),
        (FAIR.with_columns(pl.col("g").str.to_uppercase()), {}, None),
    ],
)
def test_sound_nights_do_not_carry_a_broken_one_but_a_small_one_is_not_broken(
    fill, tonight, options, reason
):
    waiver = {"owner": "risk team", "reason": "known", "expires": "2999-01-01"}
    check = fc.demographic_parity(by="g", min_ratio=0.8, waivers=[waiver], **options)
    suite = fc.Suite(check, prediction="p")
    history = fill({**dict.fromkeys(days(*range(1, 9)), FAIR), "2026-03-09": tonight}, suite)
    (result,) = suite.evaluate(history.window(last=9)).results
    assert (result.reason, result.blocking) == (reason, reason is not None)


@pytest.mark.parametrize(
    ("check", "change", "reason"),
    [
        (fc.parity("auc"), {"s": pl.lit(None, pl.Float64)}, "empty_table"),
        (fc.parity("auc"), {"s": 0.5}, "constant_prediction"),
        (fc.parity("auc"), {"y": pl.lit(None, pl.Boolean)}, None),
        (fc.demographic_parity(weight="w"), {"w": 0.0}, "empty_table"),
        (
            fc.demographic_parity(per="h"),
            {"p": pl.col("p") & (pl.col("h") != "a")},
            "constant_prediction",
        ),
        (
            fc.demographic_parity(classes="all", prediction="i"),
            {"i": pl.lit("c")},
            "constant_prediction",
        ),
    ],
)
def test_other_kinds_of_check_see_a_broken_night_too_and_late_labels_are_not_broken(
    fill, check, change, reason
):
    roles = {"by": "g", "label": "y", "prediction": "p", "score": "s", "max_difference": 0.5}
    suite = fc.Suite(check, **roles, **EXCLUDING)
    history = fill(
        {1: people(), 2: people(seed=1), 3: people(seed=2).with_columns(**change)}, suite
    )
    assert suite.evaluate(history.window(last=3)).results[0].reason == reason


def test_a_night_that_spells_its_decisions_anew_is_an_error_and_voids_a_waiver(fill):
    def spelt(table, word):
        return table.with_columns(p=pl.when(p=1).then(pl.lit(word)).otherwise(pl.lit("deny")))

    waivers = [{"owner": "risk team", "reason": "known", "expires": "2999-01-01"}]
    check = fc.demographic_parity(by="g", min_ratio=0.8, on_inconclusive="warn", waivers=waivers)
    suite = fc.Suite(check, prediction="p", positive="approve")
    fill({1: spelt(UNFAIR, "approve")}, suite)
    with pytest.raises(fc.DataError, match="never holds 'approve'"):
        fill({2: spelt(UNFAIR, "accept")}, suite)
    assert suite.evaluate(fill({2: spelt(UNFAIR[-3:], "")}, suite).window(last=2)).passed
    suite = fc.Suite(check, prediction="p")
    history = fill({1: UNFAIR, 2: UNFAIR.with_columns(p=0)})
    assert suite.evaluate(history.window(last=2)).results[0].waiver.state == "void"


def test_what_would_spoil_later_nights_does_not_get_in(fill):
    history = fill(days(1))
    for tables, message in [
        ({"2026-03-01": FAIR.with_columns(p=0.3)}, "as probabilities do"),
        ({"2026-3-2": FAIR}, "order is not known"),
        ({"20260301": FAIR}, "name one period"),
    ]:
        with pytest.raises(fc.DataError, match=message):
            fill(tables)
    assert history.window(last=9) == FOUR_FIFTHS.tally(FAIR)


def test_an_empty_day_is_missing_and_months_have_no_missing_days(fill):
    history = fill({"2026-01-01": FAIR, "2026-02-01": FAIR.clear(), "2026-03-01": FAIR})
    assert len(FOUR_FIFTHS.evaluate(history.window(last=3)).results[0].tables["trend"]) == 3
    with pytest.raises(fc.DataError, match="no rows for 1 day"):
        history.window(days=1, until="2026-02-01", max_missing_days=0)


def test_a_partition_that_was_delivered_twice_is_noted(fill):
    history = fill(dict.fromkeys(days(1, 2), pl.concat([FAIR] * 9)))
    assert "have the same counts" in FOUR_FIFTHS.evaluate(history.window(last=2)).notes[-1]


def test_a_damaged_file_is_refused_by_name_until_a_rerun_mends_it(fill, tmp_path):
    history = fill(days(1, 2))
    (tmp_path / "history/2026-03-01.tally.json").write_text('{"version":')
    assert history.window(last=1).rows == 120
    with pytest.raises(fc.DataError, match="2026-03-01.tally.json is damaged"):
        history.window(last=2)
    assert fill(days(1)).window(last=2).rows == 240


def test_a_tally_that_was_put_there_by_hand_counts_once(fill, tmp_path):
    history = fill(days(1))
    FOUR_FIFTHS.tally(FAIR, partition="2026-03-02").save(tmp_path / "history/mine.json")
    assert history.partitions == tuple(days(1, 2))
    with pytest.raises(fc.DataError, match="'2026-03-02' twice"):
        fill(days(2)).window(last=2)


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        (["a"], {}, "one of last and days"),
        (["a"], {"last": 1, "days": 1}, "one of last and days"),
        (["a"], {"last": 0}, "whole number from 1"),
        (["a"], {"days": 1.5}, "whole number from 1"),
        (["a"], {"days": 3}, "'a' has none"),
        (days(1), {"days": 3, "until": "2026-02-30"}, "'2026-02-30' has none"),
        (days(2), {"last": 3, "until": "2026-03-01"}, "holds no partition"),
        (["a"], {"last": 1, "until": "2026-03-01"}, "order is not known"),
        ([], {"last": 1}, "Cannot read the history"),
    ],
)
def test_a_window_that_is_unclear_is_refused(fill, ids, options, message):
    with pytest.raises((fc.SpecError, fc.DataError), match=message):
        fill(ids).window(**options)


def test_one_command_adds_the_night_and_judges_its_window(cli):
    FOUR_FIFTHS.to_yaml("suite.yaml")
    FAIR.write_parquet("fair.parquet")
    UNFAIR.write_parquet("unfair.parquet")
    shared = ("--suite", "suite.yaml", "--history", "history")
    assert cli("tally", "unfair.parquet", *shared, "--partition", "2026-03-03")[0] == 0
    night = ("validate", "fair.parquet", *shared, "--days", 7, "--format", "json", "--partition")
    status, out, _ = cli(*night, "2026-03-02")
    assert (status, json.loads(out)["rows"]) == (0, 120)
    assert cli("validate", *shared, "--last", 2)[0] == 1
    assert "Set partition" in cli(*night[:-1])[2]
    assert "one of last and days" in cli("validate", *shared)[2]
    assert "among them" in cli("validate", *shared, "--last", 2, "--output", "history/r.json")[2]


WRITER = """
import os, signal, sys, fairchecks as fc
folder, source, rounds, victim = sys.argv[1:]
history, tally = fc.History(folder), fc.Tally.load(source)
if victim != "none":
    def die(*arguments):
        if victim == "fsync":
            os.ftruncate(arguments[0], 40)
        os.kill(os.getpid(), signal.SIGKILL)
    setattr(os, victim, die)
print(flush=True)
sys.stdin.readline()
for at in range(int(rounds)):
    history.add(tally)
    history.add(tally._of_partition(f"{tally.rows}-{at}"))
"""


def writer(folder, table, rounds=1, victim="none"):
    source = folder.parent / f"{len(table)}.json"
    FOUR_FIFTHS.tally(table, partition="shared").save(source)
    command = [sys.executable, "-c", WRITER, folder, source, str(rounds), victim]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT)


@pytest.mark.parametrize("victim", ["fsync", "replace"])
def test_a_writer_that_is_killed_midway_leaves_the_earlier_tally(fill, tmp_path, victim):
    history, folder = fill(["shared"]), tmp_path / "history"
    with writer(folder, UNFAIR[:100], victim=victim) as job:
        job.communicate(b"\n")
    assert job.returncode == -9
    assert history.window(last=9) == FOUR_FIFTHS.tally(FAIR)
    (draft,) = folder.glob(".*.tmp")
    fill(["shared"])
    assert draft.exists(), "a young draft may be a running job's"
    os.utime(draft, (0, 0))
    fill(["shared"])
    assert not draft.exists()


def test_two_writers_at_once_lose_nothing_and_a_reader_sees_whole_tallies(fill, tmp_path):
    history, folder = fill(["shared"]), tmp_path / "history"
    tables = [UNFAIR[:100], UNFAIR[:110]]
    whole = [FOUR_FIFTHS.tally(table) for table in (FAIR, *tables)]
    with writer(folder, tables[0], 60) as one, writer(folder, tables[1], 60) as other:
        for job in (one, other):
            job.stdout.readline()
        for job in (one, other):
            job.stdin.close()
        while one.poll() is None or other.poll() is None:
            assert fc.Tally.load(folder / "shared.tally.json") in whole
    assert (one.returncode, other.returncode) == (0, 0)
    shared = fc.Tally.load(folder / "shared.tally.json")
    assert shared in whole[1:]
    assert history.window(last=121).rows == 60 * 100 + 60 * 110 + shared.rows


def test_the_sample_has_false_alarms_only_under_the_plain_gate(tmp_path):
    from sample_pipelines.small_group import run

    nights = list(run(tmp_path))
    assert sum(not plain.passed for night, plain, _ in nights if night < 20) > 3
    blocked = [night for night, _, rolling in nights if not rolling.passed]
    assert 20 <= blocked[0] <= 26
    assert blocked[-1] == 30


def test_a_newest_night_without_a_group_of_the_shares_or_the_baseline_blocks(fill, tmp_path):
    whole = selections(a=(250, 500), b=(250, 500), c=(250, 500))
    checks = [
        fc.representation(shares={"c": 0.33}, min_ratio=0.7),
        fc.demographic_parity(prediction="p", max_worsening=0.05),
    ]
    suite = fc.Suite(checks, by="g")
    nights = dict.fromkeys(days(*range(1, 7)), whole) | {"2026-03-07": whole.head(1000)}
    baseline = fc.evaluate(whole, fc.demographic_parity(by="g", prediction="p", max_difference=0.1))
    history = fill(nights, suite)
    assert suite.evaluate(history.window(last=6, until="2026-03-06"), baseline=baseline).passed
    report = suite.evaluate(history.window(last=7), baseline=baseline)
    # A share of 0 fails its own limit.
    assert [(r.verdict, r.reason) for r in report.results] == [
        ("fail", None),
        ("inconclusive", "absent_group"),
    ]


def test_a_stray_baseline_is_refused_before_a_partition_is_replaced(cli):
    FOUR_FIFTHS.to_yaml("s.yaml")
    UNFAIR.write_csv("t.csv")
    (history := fc.History("h")).add(FOUR_FIFTHS.tally(FAIR, partition=1))
    window = ("--history", "h", "--partition", "1", "--last", "1")
    cli("validate", "t.csv", "--suite", "s.yaml", *window, "--baseline", "r.json")
    assert FOUR_FIFTHS.evaluate(history.window(last=1)).passed
