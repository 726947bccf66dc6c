"""Asset checks, run by real Dagster."""

import datetime as dt
import types

import dagster as dg
import polars as pl
import pytest

import fairchecks as fc
from fairchecks.dagster import asset_checks
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, Watched, selections, succeeds

DAYS = dg.DailyPartitionsDefinition("2026-01-01")
WAIVER = {"owner": "risk team", "reason": "Retraining", "expires": "2999-01-01"}


def suite_of(**checks):
    named = [fc.demographic_parity(name=name, **each) for name, each in checks.items()]
    return fc.Suite(named, by="g", prediction="p", min_ratio=0.8)


def pipeline(value, suite=FOUR_FIFTHS, partitions=None, **options):
    @dg.asset(partitions_def=partitions, key_prefix="loans")
    def decisions(context):
        return value(context) if callable(value) else value

    @dg.asset(partitions_def=partitions, deps=[decisions])
    def published(): ...

    return [decisions, published, asset_checks(suite, asset=decisions, **options)]


def run(definitions, **options):
    """Say whether the table was published, and give the checks by name."""
    done = dg.materialize(definitions, raise_on_error=False, **options)
    made = {event.asset_key.path[-1] for event in done.get_asset_materialization_events()}
    assert "decisions" in made
    return "published" in made, {
        each.check_name: each for each in done.get_asset_check_evaluations()
    }


def told(checks, key="message"):
    (check,) = checks.values()
    return check.metadata[key].value


@pytest.mark.newest
def test_the_sample_publishes_the_fair_table_and_not_the_unfair_or_broken_one():
    out = succeeds(ROOT / "sample_pipelines/dagster_assets.py")
    fair, unfair, broken = out.split("\nThe ")
    assert fair.startswith("The fair table is published.")
    assert unfair.startswith("unfair table is held back.\n  ")
    assert "'C'" in unfair
    assert broken.startswith("broken table is held back.\n  ")
    assert "'repaid' is null" in broken


def test_a_failure_holds_back_what_lies_downstream_and_shows_the_groups():
    is_published, checks = run(pipeline(UNFAIR))
    (check,) = checks.values()
    assert list(checks) == ["demographic_parity_by_g_ratio_of_p"]
    assert (is_published, check.passed, check.severity.value) == (False, False, "ERROR")
    assert (told(checks, "value"), told(checks, "min_ratio")) == (0.5, 0.8)
    assert "12 of 40" in told(checks)
    groups = [record.data for record in check.metadata["groups"].records]
    assert [(g["group"], g["value"], g["count"], g["verdict"]) for g in groups] == [
        ("g='a'", 0.6, "48 of 80", "pass"),
        ("g='b'", 0.3, "12 of 40", "fail"),
    ]


def test_several_checks_share_one_scan_and_only_what_blocks_holds_assets_back():
    watched = Watched(UNFAIR)
    suite = suite_of(
        lenient={"min_ratio": 0.4}, warning={"severity": "warning"}, waived={"waivers": [WAIVER]}
    )
    is_published, checks = run(pipeline(None, suite, path=lambda context: watched.frame))
    assert (is_published, len(watched.scans)) == (True, 1)
    assert {name: (each.passed, each.severity.value) for name, each in checks.items()} == {
        "lenient": (True, "WARN"),
        "warning": (False, "WARN"),
        "waived": (False, "WARN"),
    }
    assert "risk team" in checks["waived"].metadata["notes"].value


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (FAIR.drop("g"), {}, "DataError"),
        (None, {}, "set path"),
        ("", {}, "set path"),
        (FAIR, {"path": "absent.parquet"}, "absent.parquet"),
        (FAIR, {"path": lambda context: None}, "is empty"),
        (FAIR, {"report_path": "report.doc"}, "report_path must end"),
    ],
)
def test_a_check_that_cannot_run_holds_assets_back_at_any_severity(value, options, words):
    is_published, checks = run(pipeline(value, suite_of(soft={"severity": "info"}), **options))
    assert (is_published, told(checks, "verdict")) == (False, "error")
    assert words in told(checks)


def test_an_empty_table_and_an_unforeseen_error_hold_assets_back():
    is_published, checks = run(pipeline(FAIR.clear()))
    assert (is_published, told(checks, "reason")) == (False, "empty_table")
    assert run(pipeline(FAIR, path=lambda context: 1 / 0)) == (False, {})


def test_without_blocking_a_failure_is_only_shown():
    is_published, checks = run(pipeline(UNFAIR, blocking=False))
    assert (is_published, told(checks, "verdict")) == (True, "fail")


def test_a_location_is_read_and_the_report_is_written_or_removed(tmp_path):
    path, report = tmp_path / "t.parquet", tmp_path / "report.json"
    FOUR_FIFTHS.to_yaml(suite := tmp_path / "suite.yaml")
    FAIR.write_parquet(path)
    assert run(pipeline(str(path), suite))[0]
    UNFAIR.write_parquet(path)
    assert not run(pipeline(FAIR, suite, path=[path], report_path=report))[0]
    assert fc.Report.load(report).results[0].verdict == "fail"
    assert not run(pipeline(FAIR.drop("p"), report_path=lambda context: report))[0]
    assert not report.exists()


def test_about_may_depend_on_the_run(tmp_path):
    options = {"about": lambda context: {"day": context.partition_key}}
    definitions = pipeline(FAIR, partitions=DAYS, report_path=tmp_path / "r.json", **options)
    assert run(definitions, partition_key="2026-01-02")[0]
    assert fc.Report.load(tmp_path / "r.json").about == {"day": "2026-01-02"}


def test_one_check_can_be_selected():
    definitions = pipeline(UNFAIR, suite_of(one={}, two={}))
    key = dg.AssetCheckKey(definitions[0].key, "two")
    selection = dg.AssetSelection.all().without_checks() | dg.AssetSelection.checks(key)
    is_published, checks = run(definitions, selection=selection)
    assert (is_published, list(checks)) == (False, ["two"])


def test_a_partition_is_judged_alone_or_in_a_window_of_its_history(tmp_path):
    tables = {
        "2026-01-01": FAIR,
        "2026-01-02": selections(a=(6, 10), b=(3, 10)),
        "2026-01-03": UNFAIR,
    }

    def day(context):
        return tables[context.partition_key]

    alone = pipeline(day, partitions=DAYS)
    assert [run(alone, partition_key=key)[0] for key in tables] == [True, False, False]

    windowed = pipeline(day, partitions=DAYS, history=tmp_path / "history", days=2)
    runs = [run(windowed, partition_key=key) for key in [*tables, "2026-01-02"]]
    found = [(is_published, told(checks, "rows")) for is_published, checks in runs]
    assert found == [(True, 120), (True, 140), (False, 140), (True, 140)]
    assert [each.partition for each in runs[1][1].values()] == ["2026-01-02"]


@pytest.mark.filterwarnings("ignore:Parameter `backfill_policy`")
@pytest.mark.parametrize("by_key", [False, True])
def test_a_run_of_several_partitions_is_refused(by_key):
    @dg.asset(partitions_def=DAYS, backfill_policy=dg.BackfillPolicy.single_run())
    def decisions() -> None: ...

    asset = "decisions" if by_key else decisions
    checks = asset_checks(FOUR_FIFTHS, asset=asset, path=lambda context: FAIR)
    ends = {"start": "2026-01-01", "end": "2026-01-03"}
    tags = {f"dagster/asset_partition_range_{end}": day for end, day in ends.items()}
    done = dg.materialize([decisions, checks], tags=tags, raise_on_error=False)
    assert not done.success
    assert all(
        "several partitions" in each.metadata["message"].value
        for each in done.get_asset_check_evaluations()
    )
    assert len(done.get_asset_check_evaluations()) == 1


def test_many_groups_are_cut_to_the_worst():
    table = selections(worst=(1, 10), **{f"g{at}": (5, 10) for at in range(60)})
    _, checks = run(pipeline(table))
    (check,) = checks.values()
    groups = [record.data["group"] for record in check.metadata["groups"].records]
    assert (len(groups), told(checks, "groups_omitted"), "g='worst'" in groups) == (50, 11, True)


def test_the_io_manager_is_told_the_type_of_the_asset():
    asked = []

    class Typed(dg.IOManager):
        def handle_output(self, context, obj): ...

        def load_input(self, context):
            asked.append(context.dagster_type.typing_type)
            return FAIR

    @dg.asset
    def decisions() -> pl.DataFrame:
        return FAIR

    twice = [asset_checks(suite_of(**{name: {}}), asset=decisions) for name in ("one", "two")]
    assert dg.materialize([decisions, *twice], resources={"io_manager": Typed()}).success
    assert asked == [pl.DataFrame] * 2


@dg.asset(partitions_def=DAYS)
def nothing() -> None: ...


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"suite": suite_of(**{"a b": {}, "a_b": {}})}, "the same id"),
        ({"suite": FOUR_FIFTHS.checks}, "must be a Suite"),
        ({"blocking": "no"}, "True or False"),
        ({"days": 7}, "Set history too"),
        ({"history": "h"}, "Pass a partitioned asset"),
        ({"asset": nothing}, "returns no value"),
        ({"asset": nothing, "history": "h", "path": "all/"}, "one partition's rows"),
    ],
)
def test_arguments_that_cannot_take_effect_are_refused_at_once(options, words):
    with pytest.raises(fc.SpecError, match=words):
        asset_checks(**{"suite": FOUR_FIFTHS, "asset": "decisions"} | options)


def dated(table, day):
    return table.with_columns(day=dt.date.fromisoformat(day))


TWO_DAYS = fc.Suite(FOUR_FIFTHS.checks, time="day", window_days=2)
# Only 4 January, the last day of a week, is unfair.
WHOLE = pl.concat(dated(UNFAIR if day == 4 else FAIR, f"2026-01-0{day}") for day in range(1, 10))
WEEKS = dg.WeeklyPartitionsDefinition("2025-12-29", day_offset=1)
REGIONS = dg.StaticPartitionsDefinition(["eu", "us"])


@pytest.mark.parametrize(
    ("partitions", "key", "options", "day"),
    [
        (DAYS, "2026-01-03", {}, "2026-01-03"),
        (DAYS, "2026-01-04", {}, "2026-01-04"),
        (WEEKS, "2025-12-29", {}, "2026-01-04"),
        (dg.StaticPartitionsDefinition(["2026-01-04"]), "2026-01-04", {}, "2026-01-04"),
        (
            dg.MultiPartitionsDefinition({"a": REGIONS, "b": DAYS}),
            "eu|2026-01-04",
            {},
            "2026-01-04",
        ),
        (DAYS, "2026-01-04", {"as_of": "2026-01-03"}, "2026-01-03"),
        (None, None, {"as_of": lambda context: dt.date(2026, 1, 4)}, "2026-01-04"),
    ],
)
def test_a_window_ends_with_the_partition_or_with_as_of(tmp_path, partitions, key, options, day):
    definitions = pipeline(WHOLE, TWO_DAYS, partitions, report_path=tmp_path / "r.json", **options)
    is_published, checks = run(definitions, partition_key=key)
    assert str(fc.Report.load(tmp_path / "r.json").as_of) == day
    assert (is_published, told(checks, "rows")) == (day == "2026-01-03", 240)


NEW_YORK = dg.DailyPartitionsDefinition("2026-01-01", timezone="America/New_York")
# At 22:00 in New York, which is the next day in UTC.
EVENINGS = (pl.col("day").cast(pl.Datetime) + pl.duration(hours=22)).dt.replace_time_zone(
    "America/New_York"
)


@pytest.mark.parametrize(
    ("times", "days", "last"),
    [
        (pl.col("day"), 1, "2026-01-04"),
        (EVENINGS.dt.replace_time_zone(None), 1, "2026-01-04"),
        (EVENINGS, 2, "2026-01-05"),
        (EVENINGS.dt.to_string("%+"), 2, "2026-01-05"),
    ],
    ids=["dates", "local times", "zoned times", "text"],
)
def test_a_partition_in_another_zone_has_its_own_rows_judged(tmp_path, times, days, last):
    WHOLE.with_columns(day=times).write_parquet(table := tmp_path / "t.parquet")
    suite = fc.Suite(FOUR_FIFTHS.checks, time="day", window_days=days)
    definitions = pipeline(table, suite, NEW_YORK, report_path=tmp_path / "r.json")
    assert run(definitions, partition_key="2026-01-03")[0]
    is_published, checks = run(definitions, partition_key="2026-01-04")
    assert (is_published, told(checks, "verdict")) == (False, "fail")
    assert str(fc.Report.load(tmp_path / "r.json").as_of) == last


def test_a_window_that_would_miss_some_of_a_partitions_hours_is_refused(tmp_path):
    suite = fc.Suite(FOUR_FIFTHS.checks, time="day", window_days=1)
    definitions = pipeline(WHOLE.with_columns(day=EVENINGS), suite, NEW_YORK)
    is_published, checks = run(definitions, partition_key="2026-01-03")
    assert not is_published
    assert "Set window_days to 2 or more" in told(checks)
    definitions = pipeline(WHOLE.with_columns(day=EVENINGS), TWO_DAYS, NEW_YORK, history=tmp_path)
    assert "A history needs whole days" in told(run(definitions, partition_key="2026-01-03")[1])


@pytest.mark.parametrize(
    ("partitions", "key", "days"),
    [(NEW_YORK, "2026-01-02", (2, 3)), (WEEKS, "2026-01-05", range(5, 10))],
)
def test_a_partition_cannot_pass_on_only_some_of_its_rows(partitions, key, days):
    table = pl.concat(dated(FAIR, f"2026-01-0{day}") for day in days)
    suite = fc.Suite(FOUR_FIFTHS.checks, time="day", window_days=3)
    *_, checks = run(pipeline(table, suite, partitions), partition_key=key)
    assert "which lie in no window of this run" in told(checks)


def test_without_partitions_a_window_ends_today():
    is_published, checks = run(pipeline(WHOLE, TWO_DAYS))
    assert (is_published, told(checks, "reason")) == (False, "stale_data")


@pytest.mark.parametrize(("partitions", "key"), [(None, None), (WEEKS, "2025-12-29")])
def test_with_time_a_table_of_several_days_goes_into_a_history(tmp_path, partitions, key):
    definitions = pipeline(
        WHOLE.head(480), TWO_DAYS, partitions, history=tmp_path, as_of="2026-01-04"
    )
    is_published, checks = run(definitions, partition_key=key)
    assert (is_published, told(checks, "value")) == (False, pytest.approx(0.75))
    assert len(fc.History(tmp_path).partitions) == 4


def test_an_hour_does_not_replace_the_earlier_hours_of_its_day(tmp_path):
    tables = {"2026-01-04-05:00": UNFAIR, "2026-01-04-06:00": FAIR}
    definitions = pipeline(
        lambda context: dated(tables[context.partition_key], "2026-01-04"),
        TWO_DAYS,
        dg.HourlyPartitionsDefinition("2026-01-04-00:00"),
        history=tmp_path,
    )
    runs = [run(definitions, partition_key=key) for key in tables]
    found = [(is_published, told(checks, "rows")) for is_published, checks in runs]
    assert found == [(False, 120), (False, 240)]


def test_a_window_does_not_pool_regions(tmp_path):
    regions, large = dg.StaticPartitionsDefinition(["eu", "us"]), pl.concat([FAIR] * 20)
    both = dg.MultiPartitionsDefinition({"day": DAYS, "region": regions})

    def rows(context):
        return UNFAIR if "eu" in context.partition_key else large

    windowed = pipeline(rows, partitions=both, history=tmp_path, days=7)
    keys = [{"day": f"2026-01-0{day}", "region": r} for day in (1, 2) for r in ("us", "eu")]
    runs = [run(windowed, partition_key=dg.MultiPartitionKey(key)) for key in keys]
    assert [is_published for is_published, _ in runs] == [True, False] * 2
    assert fc.History(tmp_path / "region=eu").partitions == ("2026-01-01", "2026-01-02")

    timeless = pipeline(rows, partitions=regions, history=tmp_path, last=7)
    is_published, checks = run(timeless, partition_key="us")
    assert not is_published
    assert "one dimension of time" in told(checks)


def test_junit_holds_an_error_when_the_checks_cannot_run(tmp_path):
    run(pipeline(FAIR.drop("p"), report_path=tmp_path / "r.xml"))
    assert "<error" in (tmp_path / "r.xml").read_text()


@pytest.mark.parametrize("partitions", [None, DAYS])
@pytest.mark.parametrize("table", [FAIR, UNFAIR])
def test_it_gates_under_a_key_prefix_that_is_added_afterwards(table, partitions):
    module = types.ModuleType("definitions")
    module.decisions, module.published, module.checks = pipeline(table, partitions=partitions)
    assets = dg.load_assets_from_modules([module], key_prefix="team")
    checks = dg.load_asset_checks_from_modules([module], asset_key_prefix="team")
    is_published, results = run([*assets, *checks], partition_key=partitions and "2026-01-02")
    assert (is_published, told(results, "verdict")) == (
        (True, "pass") if table is FAIR else (False, "fail")
    )
