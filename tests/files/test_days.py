"""Only the window is read, in every kind of table, and rows with no time are still noticed."""

import datetime as dt
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fairchecks as fc

END = dt.date(2026, 3, 20)
SUITE = fc.Suite(
    fc.demographic_parity(by="g", min_ratio=0.1), prediction="p", time="day", window_days=3
)
# Each of eight days has a row for each group at its first and its last second. Two days lie after
# the window, and only its own rows have a positive decision at night.
TIMES = pl.DataFrame(
    {"g": group, "p": int(late == 0 or 0 <= ago < 3), "day": moment}
    for ago in range(5, -3, -1)
    for late in (0, 86_399)
    for moment in [dt.datetime(2026, 3, 20) + dt.timedelta(-ago, late)]
    for group in "ab"
)
DAYS = TIMES.with_columns(pl.col("day").dt.date())
RIGHT = {"a": (6, 6), "b": (6, 6)}
IN_UTC = pl.col("day").dt.replace_time_zone("UTC")
TYPES = {
    "date": DAYS,
    "milliseconds": TIMES.cast({"day": pl.Datetime("ms")}),
    "nanoseconds": TIMES.cast({"day": pl.Datetime("ns")}),
    "zoned": TIMES.with_columns(IN_UTC.dt.convert_time_zone("Asia/Tokyo")),
    "text": DAYS.cast({"day": pl.String}),
    "text with an offset": TIMES.with_columns(
        IN_UTC.dt.convert_time_zone("Pacific/Honolulu").dt.strftime("%+")
    ),
}


def counts(table, as_of=END):
    groups = SUITE.evaluate(table, as_of=as_of).results[0].groups
    return {group.group["g"]: (group.numerator, group.denominator) for group in groups}


def row_groups(table):
    pq.write_table(table.to_arrow(), "t.parquet", row_group_size=2)
    return "t.parquet"


def folders(table, *, include_key=False):
    for (day,), rows in table.group_by("day"):
        folder = Path("t", f"day={day or '__HIVE_DEFAULT_PARTITION__'}")
        folder.mkdir(parents=True)
        (rows if include_key else rows.drop("day")).write_parquet(folder / "part-0.parquet")
    return "t"


def delta(table, **options):
    pytest.importorskip("deltalake")
    for rows in (table[:8], table[8:]):
        rows.write_delta("t", mode="append", delta_write_options=options)
    return fc.scan("t")


def iceberg(table):
    sql = pytest.importorskip("pyiceberg.catalog.sql")
    catalog = sql.SqlCatalog("c", uri="sqlite://", warehouse=Path("t").absolute().as_uri())
    catalog.create_namespace("n")
    stored = catalog.create_table("n.t", table.to_arrow().schema)
    for rows in (table[:8], table[8:]):
        stored.append(rows.to_arrow())
    return stored


def hive_dataset(table):
    keys = ds.partitioning(pa.schema([table.to_arrow().schema.field("day")]), flavor="hive")
    return ds.dataset(folders(table), partitioning=keys, schema=table.to_arrow().schema)


FORMS = {
    "memory": lambda table: table,
    "arrow": lambda table: table.to_arrow(),
    "row groups": lambda table: fc.scan(row_groups(table)),
    "lazy": lambda table: pl.scan_parquet(row_groups(table)),
    "dataset": lambda table: ds.dataset(row_groups(table)),
}
STORES = {
    "folders": lambda table: fc.scan(folders(table)),
    "folders that repeat the day": lambda table: fc.scan(folders(table, include_key=True)),
    "glob": lambda table: fc.scan(f"{folders(table)}/*/*.parquet"),
    "lazy folders": lambda table: pl.scan_parquet(folders(table), hive_partitioning=True),
    "dataset of folders": hive_dataset,
    "delta": delta,
    "delta partitions": lambda table: delta(table, partition_by=["day"]),
    "delta with mapped columns": lambda table: delta(
        table, configuration={"delta.columnMapping.mode": "name"}
    ),
    "iceberg": iceberg,
    "iceberg by its path": lambda table: fc.scan(iceberg(table).metadata_location),
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("form", ["row groups", "lazy", "dataset"])
def test_the_window_keeps_its_first_and_last_second(form, kind):
    assert counts(FORMS[form](TYPES[kind])) == RIGHT


@pytest.mark.parametrize("store", ["delta", "delta with mapped columns", "iceberg"])
@pytest.mark.parametrize("times", [pl.col("day"), IN_UTC])
def test_a_lakehouse_keeps_them_too(store, times):
    assert counts(STORES[store](TIMES.with_columns(times))) == RIGHT


@pytest.mark.parametrize("store", [store for store in STORES if "repeat" not in store])
def test_the_files_of_earlier_days_are_not_read(store):
    table = STORES[store](DAYS)
    old = [
        path
        for path in Path("t").rglob("*.parquet")
        if "day=2026-03-16" in str(path) or pq.read_metadata(path).num_rows == 8
    ]
    assert old
    for path in old:
        path.write_bytes(b"PAR1 damaged")
    assert counts(table) == RIGHT


def damage_first_page(name):
    with Path(name).open("r+b") as file:
        file.seek(4)
        file.write(b"\x15" + bytes(20))


def test_old_files_that_repeat_the_day_are_skipped_by_their_footers():
    folder = folders(DAYS, include_key=True)
    damage_first_page("t/day=2026-03-16/part-0.parquet")
    assert counts(fc.scan(folder)) == RIGHT


def test_only_the_times_are_read_of_an_old_row_group_with_several_days_as_text():
    pq.write_table(TYPES["text"].to_arrow(), "t.parquet", row_group_size=8)
    damage_first_page("t.parquet")
    assert counts(fc.scan("t.parquet")) == RIGHT
    # It sorts between the two days.
    table = TYPES["text"].with_columns(
        TYPES["text"]["day"].clone().scatter([0, 1], ["2026-03-01", "2026-03-1"])
    )
    pq.write_table(table.to_arrow(), "t.parquet", row_group_size=8)
    with pytest.raises(fc.DataError, match="'day' .* in 1 row"):
        counts(fc.scan("t.parquet"))


@pytest.mark.parametrize("kind", ["date", "nanoseconds", "zoned", "text"])
def test_the_row_groups_of_earlier_days_are_not_read(kind):
    name = row_groups(TYPES[kind])
    damage_first_page(name)
    assert counts(fc.scan(name)) == RIGHT
    with pytest.raises(fc.DataError, match="damaged"):
        counts(fc.scan(name), as_of=END - dt.timedelta(4))


def with_first_time(table, value):
    return table.with_columns(day=pl.when(pl.int_range(pl.len()) > 0).then("day").otherwise(value))


@pytest.mark.parametrize("form", FORMS | STORES)
def test_a_row_with_no_time_among_old_rows_is_noticed(form):
    with pytest.raises(fc.DataError, match="'day'.*missing_values"):
        counts((FORMS | STORES)[form](with_first_time(DAYS, None)))


@pytest.mark.parametrize(
    "form", [*FORMS, "folders", "glob", "delta", "delta partitions", "iceberg"]
)
@pytest.mark.parametrize("text", ["2026-03-1x", "2026-03-011", "soon"])
def test_so_is_a_time_that_cannot_be_read(form, text):
    with pytest.raises(fc.DataError, match="'day'"):
        counts((FORMS | STORES)[form](with_first_time(TYPES["text"], pl.lit(text))))


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_csv])
@pytest.mark.parametrize("newest", [END, END - dt.timedelta(9)])
def test_folders_that_name_another_day_than_their_rows_hide_none(write, newest):
    for loaded, rows in ((END - dt.timedelta(30), DAYS[:16]), (newest, DAYS[16:])):
        Path(f"t/day={loaded}").mkdir(parents=True)
        write(rows, f"t/day={loaded}/rows")
    assert counts(fc.scan("t")) == RIGHT


def test_nor_does_one_such_folder_among_others_that_are_right():
    folder = folders(DAYS, include_key=True)
    late = Path("t/day=2026-03-16/part-1.parquet")
    DAYS.filter(day=END, g="a").write_parquet(late)
    assert counts(fc.scan(folder)) == RIGHT | {"a": (8, 8)}
    with_first_time(DAYS[:1], None).write_parquet(late)
    with pytest.raises(fc.DataError, match="'day'.*missing_values"):
        counts(fc.scan(folder))


def test_a_table_with_no_folder_in_the_window_is_stale():
    result = SUITE.evaluate(fc.scan(folders(DAYS)), as_of="2026-06-01").results[0]
    assert (result.reason, result.blocking) == ("stale_data", True)


def test_a_day_that_an_option_makes_missing_is_noticed():
    table = with_first_time(TYPES["text"], pl.lit("1970-01-01"))
    with pytest.raises(fc.DataError, match="missing_values"):
        counts(fc.scan(folders(table), null_values="1970-01-01"))


def test_a_join_reads_all_the_days_of_the_table_that_has_them():
    rows = DAYS.with_row_index("id")
    days = fc.scan(folders(rows.select("id", "day")))
    assert counts(fc.join(rows.drop("day"), days, on="id")) == RIGHT


SPELLINGS = [
    "%F",
    "%F %T",
    "%FT%T%.3fZ",
    "%d/%m/%Y",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%y %R",
    "%d %b %Y",
]
WRITERS = {
    "t.csv": pl.DataFrame.write_csv,
    "t.jsonl": pl.DataFrame.write_ndjson,
    "t.xlsx": pl.DataFrame.write_excel,
}


@pytest.mark.parametrize("name", WRITERS)
def test_days_and_times_in_text_files_are_read_in_any_usual_spelling(name):
    spelt = [TIMES.with_columns(pl.col("day").dt.strftime(form)) for form in SPELLINGS]
    for table in (DAYS, TIMES, TYPES["text with an offset"], *spelt):
        WRITERS[name](table, name)
        assert counts(fc.scan(name)) == RIGHT, table["day"][0]


def test_days_that_could_be_either_way_round_are_refused():
    Path("t.csv").write_text("g,p,day\na,1,03/02/2026\nb,1,03/02/2026\n")
    with pytest.raises(fc.DataError, match="line 2.*--dates"):
        counts(fc.scan("t.csv"))
    assert counts(fc.scan("t.csv", dates="dmy"), "2026-02-03") == {"a": (1, 1), "b": (1, 1)}


@pytest.mark.newest
def test_a_damaged_type_in_the_footer_does_not_end_the_process():
    data = Path(row_groups(TIMES[:2])).read_bytes()
    at = data.rindex(b"\x1c\x15\x04")  # in Thrift, the last column's chunk of the type INT64
    Path("t.parquet").write_bytes(data[:at] + b"\x1c\x15\x00" + data[at + 3 :])
    with pytest.raises(fc.DataError, match="damaged"):
        counts(fc.scan("t.parquet"))


def test_offsets_move_a_day_as_in_python():
    clocks = ["T00:00", " 00:29:59.999", "T05:30:00", " 18:30", "T23:59:59"]
    offsets = ["+05", "-05", "+05:30", "-0530", "+00:30", "-00:01", "+23:59"]
    days = ["2026-03-17", "2026-03-18", "2026-03-20", "2026-03-21"]
    texts = [day + clock + offset for day in days for clock in clocks for offset in offsets]
    in_utc = [dt.datetime.fromisoformat(text).astimezone(dt.UTC).date() for text in texts]
    table = pl.DataFrame({"g": texts * 3, "p": 1, "day": texts * 3})
    assert set(counts(table)) == {
        text for text, day in zip(texts, in_utc, strict=True) if 18 <= day.day <= 20
    }
