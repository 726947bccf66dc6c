"""Filters at scale: many checks with one each, and lists of identifiers on many people."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.sql
from fairchecks._tally import cells
from fairchecks._tally.group_by import Key
from tests.helpers import Watched, approximately

ROLES = {"by": "g", "prediction": "p", "score": "s", "max_difference": 0.2}
WORDS = [f"{first}{second}ville" for first in ("Ash", "Oak", "Elm", "Fir") for second in "aeiou"]
LAST_DAY = dt.date(2026, 6, 30)


def rows(size=4000, seed=0):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(24, size=size)
    return pl.DataFrame(
        {
            "g": rng.choice(["a", "b"], size),
            "p": rng.integers(2, size=size),
            "s": rng.random(size),
            "n": numbers,
            "half": numbers / 2,
            "town": pl.Series([*WORDS, None, "unknown", "ASHAVILLE", "Elsewhere"])[numbers],
            "day": np.datetime64(LAST_DAY) - rng.integers(3, size=size),
        }
    )


FILTERS = {
    "numbers": [{"n": number} for number in range(20)],
    "fractions": [{"half": f"{number / 2:.2f}"} for number in range(20)],
    "words": [{"town": word} for word in WORDS],
    "all but one word": [{"town": {"not": word}} for word in WORDS],
    "lists that overlap": [{"town": WORDS[: number + 1]} for number in range(20)],
    "ranges": [{"n": {"at_least": number}} for number in range(20)],
    "two columns": [{"n": number, "town": word} for number, word in enumerate(WORDS)],
}


def suite_of(filters, **options):
    checks = [
        fc.parity(metric, where=where, name=f"{metric} {where}")
        for where in filters
        for metric in ("selection_rate", "mean_score")
    ]
    return fc.Suite(checks, **ROLES, **options)


def found(report):
    return [
        [
            result.verdict,
            *result.notes,
            *([row.group, row.people, row.value] for row in result.groups),
        ]
        for result in report.results
    ]


@pytest.mark.parametrize("filters", FILTERS.values(), ids=FILTERS)
@pytest.mark.parametrize("engine", [pl.DataFrame.clone, pl.DataFrame.lazy, duckdb.from_arrow])
def test_each_of_many_filters_finds_what_it_finds_alone(filters, engine):
    table = rows()
    alone = [each for where in filters for each in found(suite_of([where]).evaluate(table))]
    assert found(suite_of(filters).evaluate(engine(table))) == approximately(alone)


def test_a_filter_among_many_counts_its_own_rows():
    table = rows()
    results = suite_of(FILTERS["numbers"]).evaluate(table).results[::2]
    counts = table.filter(pl.col("n") < 20).group_by("n", "g").agg(pl.sum("p"), pl.len())
    expected = counts.sort("n", "g").select("p", "len").rows()
    assert [(row.numerator, row.people) for r in results for row in r.groups] == expected


def test_many_filters_take_one_scan_and_one_query():
    suite, watched = suite_of(FILTERS["numbers"]), Watched(rows())
    suite.evaluate(watched.frame)
    assert len(watched.scans) == 1
    assert fairchecks.sql.render(suite, table="t", dialect="duckdb").count("GROUP BY") == 1


def test_a_misspelt_value_among_many_filters_is_refused():
    filters = [*FILTERS["words"], {"town": "Elsewere"}]
    with pytest.raises(fc.DataError, match="never holds 'Elsewere'"):
        suite_of(filters).evaluate(rows())


def test_a_tally_grows_only_as_its_filters_do():
    def values_kept(filters):
        table = rows(50_000).with_columns(n=pl.int_range(pl.len()) % filters)
        tally = suite_of({"n": number} for number in range(filters)).tally(table).to_dict()
        return sum(len(column) for part in tally["groupings"] for column in part["cells"].values())

    assert values_kept(320) <= 10.5 * values_kept(32)


def test_a_table_with_no_rows_passes_none_of_many_filters():
    report = suite_of(FILTERS["words"]).evaluate(rows().clear())
    assert {result.reason for result in report.results} == {"empty_table"}


@pytest.fixture
def in_one_table(monkeypatch):
    """Tally as a release did that kept all filters in one table."""

    def tally(filters, table, **options):
        with monkeypatch.context() as patch:
            patch.setattr("fairchecks._tally.plan._MOST_FILTERS", 1000)
            stored = suite_of(filters, **options).tally(table).to_dict()
        assert len(stored["groupings"]) == 1
        return fc.Tally.from_dict(stored)

    return tally


def test_a_tally_with_all_filters_in_one_table_adds_to_a_new_one(in_one_table):
    table, suite = rows(), suite_of(FILTERS["words"])
    total = in_one_table(FILTERS["words"], table[:1000]) + suite.tally(table[1000:])
    assert found(suite.evaluate(total)) == approximately(found(suite.evaluate(table)))


def test_a_history_serves_many_filters_however_its_days_parted_them(in_one_table, tmp_path):
    table, filters, history = rows(), FILTERS["numbers"], fc.History(tmp_path)
    first, second, third = table.sort("day").partition_by("day")
    suite = suite_of(filters[3:], time="day")
    history.add(in_one_table(filters, first, time="day"))
    history.add(suite_of(filters, time="day").tally(second))
    history.add(suite.tally(third))
    of_history, of_table = (suite.evaluate(each, as_of=LAST_DAY) for each in (history, table))
    assert found(of_history) == approximately(found(of_table))


NEAR_ONE_ANOTHER = [
    *("u-1234", "U-1234 ", "u_1234", "v-1234", "u-1234.", "u-12345", "u-1243", "\uff55-\uff11234"),
    *("1500", "1500.0", "1.5e3", "15E2", "+1500", "01500", "-1500", " 1500", "1500.", "1500.0."),
    *("0", "00", "-0", "0.00", "1", "true", "#DIV/0!", "NULL", "unknown", "", "12e3.", "12000."),
    *(
        "2026-01-31",
        "2026-01-31T23:30:00-02:00",
        "2026-02-01",
        " 2026-01-31 10:00",
        "2026-02-01T01:30Z",
    ),
]


@pytest.mark.parametrize("listed", [text for text in NEAR_ONE_ANOTHER if text])
def test_a_list_keeps_the_same_of_many_values_as_of_few(monkeypatch, listed):
    key, texts = Key("id", "listed", values=(listed,)), pl.Series([*NEAR_ONE_ANOTHER, None])
    of_few = cells.key_text(key, texts).to_list()
    monkeypatch.setattr(cells, "_FEW_CELLS", 0)
    assert cells.key_text(key, texts).to_list() == of_few


@pytest.mark.parametrize(
    ("prefix", "engine"),
    [(None, pl.DataFrame.clone), ("user-", pl.DataFrame.clone), (None, duckdb.from_arrow)],
)
def test_a_filter_may_list_identifiers_of_more_people_than_a_tally_has_cells(
    monkeypatch, prefix, engine
):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "20000")
    monkeypatch.setattr("fairchecks._engines.polars.BATCH_ROWS", 5000)
    ids = pl.int_range(200_000, eager=True)
    table = rows(len(ids)).with_columns(id=prefix + ids.cast(pl.String) if prefix else ids)
    check = fc.demographic_parity(where={"id": {"not": table["id"][:100].to_list()}})
    (result,) = fc.evaluate(engine(table), check, **ROLES).results
    assert sum(row.people for row in result.groups) == 199_900
    assert sum(row.numerator for row in result.groups) == table["p"][100:].sum()


@pytest.mark.parametrize(
    ("dtype", "listed", "left_out"),
    [
        (pl.Int64, [2, "3.0", -1, 2.5, "1e2", "04", 10**30], [2, 3, -1, 100]),
        (pl.Int64, [True], [1]),
        (pl.Int8, list(range(128)), range(128)),
        (pl.UInt8, [-1, 2, 300], [2]),
        (pl.UInt64, [2**64 - 1], [2**64 - 1]),
    ],
)
def test_a_list_finds_its_whole_numbers_in_any_type_and_no_others(dtype, listed, left_out):
    numbers = [*map(str, [*range(-3, 120), 2**64 - 2, 2**64 - 1])] * 10
    table = rows(len(numbers)).with_columns(id=pl.Series(numbers).cast(dtype, strict=False))
    check = fc.demographic_parity(where={"id": {"not": listed}})
    for form in (table, table.lazy(), table.to_arrow(), duckdb.from_arrow(table)):
        (result,) = fc.evaluate(form, check, **ROLES).results
        people = sum(row.people for row in result.groups)
        assert people == sum(number not in [*left_out] for number in table["id"])


def test_a_listed_column_that_is_read_for_more_keeps_all_its_numbers():
    table = rows().with_columns(s=pl.col("n"))
    check = fc.parity("mean_score", where={"s": {"not": 5}})
    (result,) = fc.evaluate(table, check, **ROLES).results
    means = table.filter(pl.col("s") != 5).group_by("g").agg(pl.mean("s")).sort("g")["s"]
    assert [row.value for row in result.groups] == pytest.approx(means.to_list())
