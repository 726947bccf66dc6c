"""Each fast way of counting gives the cells that the plain way gives."""

import datetime as dt
import math
import threading
from dataclasses import replace
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairchecks as fc
from fairchecks._engines import dense
from fairchecks._engines.batches import in_parallel
from fairchecks._engines.dense import SumArrays
from fairchecks._engines.dispatch import make_tally
from fairchecks._engines.sources import Source
from fairchecks._spec.rule import plan_for
from fairchecks._tally import cells as arrays
from fairchecks._tally.cells import Cells, as_text
from fairchecks._tally.derived import GroupByInputs
from fairchecks._tally.group_by import GroupBy, Key
from tests.helpers import FOUR_FIFTHS, UNFAIR, Watched, people, succeeds

NAN, INF = math.nan, math.inf
# Some share their first 12 bytes, or all but their length, or the sum of their two words.
WORDS = ["", " ", "a", "A", "a\0", "é", "01", "1", "abcdefghijkl", "abcdefghijkm", "ijklefghabcd"]
WORDS += ["abcdefghijklm", "abcdefghijkln", "abcd" + "x" * 40, "abcd" + "x" * 39 + "y"]
VALUES = {
    pl.String: WORDS,
    pl.Categorical: WORDS,
    pl.Categorical(pl.Categories("own", physical=pl.UInt8)): WORDS,
    pl.Enum(WORDS): WORDS,
    pl.Boolean: [True, False],
    pl.Int8: [-128, -1, 0, 1, 127],
    pl.Int64: [-(2**63), -1, 0, 1, 70_000, 2**53, 2**53 + 1, 2**63 - 1],
    pl.UInt64: [0, 1, 2**63, 2**64 - 1],
    pl.Float32: [0.0, -0.0, 1.0, 0.7, NAN, INF],
    pl.Float64: [0.0, -0.0, 1.0, 1.5, -1.0, 1e300, 2.0**63, -(2.0**63), NAN, INF, -INF],
    pl.Date: [dt.date(1, 1, 1), dt.date(2026, 1, 1), dt.date(2026, 1, 2)],
}
EDGES = [0.1, 0.5, 0.7, 1 / (1 + math.exp(-1)), 5e-324, 1 - 2**-53, 0.0, 1.0]
NUMBERS = [
    (pl.Float64, EDGES),
    (pl.Float64, [0.7]),
    (pl.Float64, [*EDGES, -3.0, 850.0, 1e71, NAN, INF, -INF, None]),
    (pl.Float32, [0.69, 0.7, 0.9, None]),
    (pl.Int16, [0, 1, 5, -2]),
    (pl.Boolean, [True, False, None]),
    (pl.Decimal(9, 2), [Decimal("0.69"), Decimal("0.70")]),
]


def drawn(rng, values, dtype, size):
    """Rows of some of the values, which later rows add to."""
    reach = np.linspace(1, len(values), size).round().astype(int)
    return pl.Series(values, dtype=dtype).gather(rng.permutation(len(values))[rng.integers(reach)])


def in_batches(table, rows):
    parts = [table.clear(), *table.iter_slices(rows)]
    return Source(table.columns, lambda at: (part[:, at] for part in parts))


def plain(plan, table):
    """A small table in memory is counted by Polars alone."""
    return make_tally(plan, table)


def assert_same_cells(found, expected):
    assert found._tables.keys() == expected._tables.keys()
    for group_by, cells in expected._tables.items():
        # A spread is a difference of sums, so it is only as precise as they are.
        squares = [
            pl.col(spread) + pl.col(mean) ** 2 * pl.col(mass)
            for aggregate in group_by.aggregates
            for mass in group_by.weightings
            for mean, spread in [group_by.moment_names(aggregate, mass)]
        ]
        tables = (table.with_columns(squares) for table in (found._tables[group_by], cells))
        assert_frame_equal(*tables, rel_tol=1e-12, abs_tol=1e-12)


@pytest.fixture
def densely(monkeypatch):
    """The numbers of rows that were counted in arrays."""
    counts, count = [], dense.DenseCounter._count
    monkeypatch.setattr(
        dense.DenseCounter, "_count", lambda *args: counts.append(n := count(*args)) or n
    )
    return counts


@given(st.sampled_from(list(VALUES)), st.integers(0, 99), st.sampled_from([2, 17]), st.booleans())
def test_a_code_stands_for_the_text_of_its_value(monkeypatch, dtype, seed, bits, nulls):
    monkeypatch.setattr(dense, "_SLOT_BITS", bits)  # with 2, values share slots
    column = drawn(np.random.default_rng(seed), VALUES[dtype] + [None] * nulls, dtype, 90)
    monkeypatch.setattr("fairchecks._engines.batches._LEAST_CHUNK_ROWS", 1 + 99 * (seed % 2))
    monkeypatch.setattr(dense, "_PIECE_ROWS", 13)
    monkeypatch.setattr(dense, "_LONG_SHARE", [0, 0.2, 1][seed % 3])
    coder = dense.Coder()
    parts = [column[:11], pl.concat([column[11:20], column[20:53]]), column[53:]]
    codes = np.concatenate([coder.code(part) for part in parts])
    assert [list(coder.texts)[code] for code in codes] == as_text(column).to_list()


@example([[0, 1], [0, 1], [1]], pl.Int64)
@example([[1], [0], [0, 1]], pl.Int8)
@example([[-127, 127], [-127, 127]], pl.Int8)
@given(
    st.lists(st.lists(st.integers(-2, 3), min_size=1), min_size=1),
    st.sampled_from([pl.Int8, pl.Int16, pl.Int64]),
)
def test_small_numbers_keep_their_codes_in_whatever_order_they_appear(batches, dtype):
    coder, computed = dense.Coder(), dense.Coder()
    for batch in batches:
        column = pl.Series(batch, dtype=dtype)
        for each, codes in (
            (coder, coder.code(column)),
            (computed, computed.code_whole(np.array(batch, dtype=float))),
        ):
            assert [int(list(each.texts)[code]) for code in codes] == batch
        assert column.to_list() == batch


@pytest.mark.parametrize("scale", [1e-40, 1e-4, 1.0, 850.0, 1e40, -1.0])
def test_a_bin_that_is_looked_up_is_the_bin_that_is_computed(scale):
    rng = np.random.default_rng(0)
    edges = 1 / (1 + np.exp(-np.arange(-2000, 2000) / 256))
    edges = np.concatenate([edges, np.expm1(np.arange(1, 15_000, 3) / 2048)])
    odd = [*EDGES, -0.0, -3.0, 1e71, NAN, -NAN, INF, -INF]
    hard = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, INF), odd])
    usual = rng.random(50_000) * scale
    coder = dense.Coder()
    binner = dense.Binner(coder, usual)
    for scores in (usual, hard, rng.random(50_000) * scale, hard):
        with np.errstate(all="ignore"):
            codes, expected = binner.code(scores), dense._bins(scores)
        assert (np.array(list(coder.texts), dtype=float)[codes] == expected).all()


def test_most_bins_are_looked_up(monkeypatch):
    scores, computed = np.random.default_rng(0).random(100_000), []
    binner = dense.Binner(dense.Coder(), scores)
    binner.code(scores)
    bins = dense._bins
    monkeypatch.setattr(dense, "_bins", lambda some: computed.append(len(some)) or bins(some))
    binner.code(scores)
    assert sum(computed) < 10_000


@given(
    st.sampled_from(list(VALUES)),
    st.tuples(*[st.sampled_from(NUMBERS)] * 2),
    st.sampled_from([{}, {"weight": "w"}, {"count": "w"}, {"weight": "w", "count": "y"}]),
    st.integers(0, 99),
    st.sampled_from([0, 1, 150]),
)
def test_arrays_count_as_polars_does(densely, dtype, numbers, options, seed, size):
    rng = np.random.default_rng(seed)
    s, w = (drawn(rng, values, kind, size) for kind, values in numbers)
    g = drawn(rng, [*VALUES[dtype], None], dtype, size)
    table = pl.DataFrame({"g": g, "y": rng.integers(2, size=size), "s": s, "w": w})
    checks = [fc.equalized_odds(cutoff=0.7), fc.parity("auc"), fc.calibration(max_error=0.1)]
    suite = fc.Suite(checks, by="g", label="y", score="s", max_difference=0.1, **options)
    plan = plan_for(suite._rules)
    densely.clear()
    found = make_tally(plan, in_batches(table, 64) if seed % 2 else table.lazy())
    assert sum(densely) == size
    assert_same_cells(found, plain(plan, table))


WIDE = fc.Suite(
    [fc.equalized_odds(by=by) for by in ("g", "h", "i", "j", ["k", "ssn"])] + [fc.parity("auc")],
    by="g",
    label="y",
    prediction="p",
    score="s",
    max_difference=0.1,
)


@pytest.mark.parametrize("convert", [lambda t: Watched(t).frame, lambda t: in_batches(t, 250)])
def test_rows_go_back_to_polars_once_the_cells_are_too_many(convert, densely, monkeypatch):
    monkeypatch.setattr(dense, "_MOST_PLACES", 12_000)
    table = people(3000)
    found = WIDE.tally(convert(table))
    assert 0 < sum(densely) < 3000
    assert_same_cells(found, WIDE.tally(table))


@pytest.mark.parametrize("values", [2**14, 2**15 + 1, 2**16 + 1])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_more_values_than_a_code_can_hold_stay_apart(values, dtype, densely):
    ids = pl.int_range(2 * values)
    table = pl.select(g=(ids % values).cast(dtype), h=0, i=1, j=2, p=ids % 3 == 0)
    suite = fc.Suite([fc.demographic_parity(by=by) for by in "ghij"], prediction="p", min_ratio=0.8)
    found = suite.tally(in_batches(table, 10_000))
    assert (sum(densely) == table.height) == (values < 2**15)
    assert_same_cells(found, suite.tally(table))


def test_a_batch_that_was_coded_before_the_grid_grew_lands_in_its_places():
    grid, row = SumArrays(2), GroupByInputs({}, {}, {}, {})
    grid.add(row, [np.int16([0, 1]), np.int16([2, 0])], [2, 3], 2)
    grid.add(row, [np.int16([1, 2]), np.int16([0, 1])], [3, 2], 2)
    assert grid.totals["rows"].tolist() == [[0, 0, 1], [2, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("share", [0, 1])
def test_long_texts_are_coded_alike_with_nulls_and_late_values(share, monkeypatch):
    monkeypatch.setattr(dense, "_LONG_SHARE", share)
    coder, long = dense.Coder(), WORDS[-1]
    for batch in ([None, long], [long, "", None, "null"], WORDS, WORDS[::-1]):
        codes = coder.code(pl.Series(batch))
        assert [list(coder.texts)[code] for code in codes] == batch
    assert coder._is_often_long == (share == 0)


@pytest.mark.parametrize("name", ["g", "*", "^g.*$"])
@pytest.mark.parametrize("score", [pl.Float64, pl.String])
def test_parquets_dictionaries_stand_for_their_text(name, score, densely, monkeypatch, tmp_path):
    monkeypatch.setattr("fairchecks._engines.polars._KEEPS_DICTIONARIES", True)
    groups = drawn(np.random.default_rng(0), [*WORDS, None], pl.String, 600)
    table = people().with_columns(pl.col("s").cast(score), pl.col("y").cast(pl.String), g=groups)
    table.columns = [name if column == "g" else column for column in table.columns]
    table.write_parquet(tmp_path / "t.parquet", row_group_size=70)
    suite = fc.Suite(fc.parity("auc", by=name, max_difference=0.1), label="y", score="s")
    found = suite.tally(pl.scan_parquet(tmp_path / "t.parquet"))
    assert sum(densely) == 600 * (score == pl.Float64)
    assert_same_cells(found, suite.tally(table))


def test_a_large_table_in_memory_is_counted_in_slices(densely, monkeypatch):
    table = pl.concat(people().iter_slices(70), rechunk=False)
    expected = WIDE.tally(table)
    monkeypatch.setattr("fairchecks._engines.polars.BATCH_ROWS", 250)
    assert_same_cells(WIDE.tally(table), expected)
    assert sorted(densely) == [100, 250, 250]


@pytest.mark.parametrize("suite", [FOUR_FIFTHS, WIDE])
def test_the_order_of_a_tables_columns_changes_nothing(suite, tmp_path):
    table = people()
    backwards = table.select(reversed(table.columns))
    backwards.write_parquet(tmp_path / "t.parquet")
    for source in (backwards, backwards.lazy(), fc.scan(tmp_path / "t.parquet")):
        assert_same_cells(suite.tally(source), suite.tally(table))


def test_a_batch_of_other_types_goes_to_polars(densely):
    table = people()
    parts = [table[:200], table[200:].with_columns(pl.col("g").cast(pl.Categorical))]
    found = WIDE.tally(Source(table.columns, lambda at: (part[:, at] for part in parts)))
    assert sum(densely) in (200, 400)
    assert_same_cells(found, WIDE.tally(table))


@pytest.mark.parametrize("rows", [1, 130])
def test_small_batches_are_gathered_whatever_their_types(rows, monkeypatch):
    monkeypatch.setattr("fairchecks._engines.polars.BATCH_ROWS", rows)
    table = people().with_columns(pl.col("p").cast(pl.Int8))
    parts = [*table[:300].iter_slices(50), table.clear(), table[300:].cast({"p": pl.Float32})]
    source = Source(table.columns, lambda at: (part[:, at] for part in parts))
    assert FOUR_FIFTHS.tally(source) == FOUR_FIFTHS.tally(table)


@pytest.mark.parametrize("least", [1, 1000])
def test_arrow_batches_with_dictionaries_of_their_own_keep_their_groups(
    densely, least, monkeypatch
):
    import pyarrow as pa

    monkeypatch.setattr("fairchecks._engines.batches._LEAST_CHUNK_ROWS", least)
    table = people().sort("g")
    parts = [part.to_arrow() for part in table.iter_slices(100)]
    parts = [part.set_column(0, "g", part["g"].dictionary_encode()) for part in parts]
    batches = (pl.DataFrame(part) for part in parts)
    found = WIDE.tally(Source(table.columns, lambda at: (batch[:, at] for batch in batches)))
    assert sum(densely) == 600
    assert_same_cells(found, WIDE.tally(table))
    assert_same_cells(WIDE.tally(pa.concat_tables(parts)), found)


@pytest.mark.parametrize("log", [dense._fastest_log, lambda: dense._polars_log])
def test_scores_on_the_edges_of_bins_fall_on_the_same_side(log, monkeypatch):
    monkeypatch.setattr(dense, "_fastest_log", log)
    edges = 1 / (1 + np.exp(-np.arange(-2000, 2000) / 256))
    table = pl.DataFrame({"g": 0, "y": 1, "s": [*edges, *np.nextafter(edges, 0)]})
    suite = fc.Suite(fc.parity("auc", by="g", max_difference=0.1), label="y", score="s")
    assert suite.tally(table.lazy()) == suite.tally(table)


@given(st.lists(st.sampled_from([*WORDS, None]), min_size=1), st.booleans())
def test_many_cells_are_coded_as_few_are(monkeypatch, texts, in_order):
    table = pl.DataFrame({"k0": pl.Series(texts, dtype=pl.String)})
    table = table.sort("k0") if in_order else table
    table = table.with_columns(rows=1.0, people=1.0, weight=1.0, squared_weight=1.0)
    found = []
    for few in (0, len(texts)):
        monkeypatch.setattr(arrays, "_FEW_CELLS", few)
        values, codes = Cells(GroupBy((Key("g"),)), table)[Key("g")]
        found.append((values, codes.tolist()))
    assert found[0] == found[1]
    assert [values[code] for code in codes] == table["k0"].to_list()


def test_identifiers_that_begin_late_are_refused_before_the_end(monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "2000")
    ids = pl.int_range(200_000)
    table = pl.select(g=pl.when(ids < 10_000).then(0).otherwise(ids).cast(pl.String), p=ids % 2)
    seen = []
    frame = Watched(table).frame.map_batches(lambda b: seen.append(len(b)) or b, streamable=True)
    with pytest.raises(fc.DataError, match="over 2,000 cells"):
        FOUR_FIFTHS.tally(frame)
    assert sum(seen) < 100_000


@pytest.mark.parametrize("column", ["id", "nested"])
def test_a_spare_group_by_that_cannot_be_counted_is_left_out(column, monkeypatch, tmp_path):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "100")
    table = UNFAIR.with_columns(id=pl.int_range(120), nested=pl.concat_list("p", "p"))
    table[:60].write_parquet(tmp_path / "a.parquet")
    table[60:].write_parquet(tmp_path / "b.parquet")
    needed, extra = plan_for(FOUR_FIFTHS._rules), GroupBy((Key(column),))
    plan = replace(
        needed, group_bys=(extra, *needed.group_bys), columns=needed.columns | {column: "by"}
    )
    for source in (table, table.lazy(), table.to_arrow(), fc.scan(tmp_path)):
        found = make_tally(replace(plan, spare=frozenset([extra])), source)
        assert_same_cells(found, plain(needed, table))
        with pytest.raises(fc.DataError, match=column):
            make_tally(plan, source)


MEAN = fc.Suite(fc.parity("mean_score", by="g", score="s", max_difference=0.1))


def in_each_form(table, folder):
    table.write_parquet(file := folder / "t.parquet")
    return [table, pl.scan_parquet(file), pl.scan_parquet(file).filter(pl.col("g") != "")]


@pytest.mark.parametrize("first", [[None] * 30_000, [1e60], []], ids=["nulls", "outlier", "none"])
def test_a_mean_in_one_query_keeps_small_values_whatever_the_first_rows_are(
    monkeypatch, tmp_path, first
):
    monkeypatch.setattr("fairchecks._engines.polars.BATCH_ROWS", 1000)
    offset = 0 if first == [1e60] else 1e12
    scores = pl.Series(
        [*first, *[offset + 1, offset + 2, offset + 3, offset + 6] * 1000], dtype=float
    )
    table = pl.DataFrame({"g": ["c"] * len(first) + ["a", "b"] * 2000, "s": scores})
    suite = fc.Suite(MEAN.checks, missing_values="exclude")
    for form in in_each_form(table, tmp_path):
        a, b, *_ = suite.evaluate(form).results[0].groups
        assert (a.value, b.value) == (offset + 2, offset + 4)
        # Each of a's 2,000 scores is 1 from their mean. The bound allows for one more row too.
        assert a.value - a.lower == pytest.approx(1.6456 / math.sqrt(1999), rel=0.1)


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_mean_runs_the_users_own_function_once_for_each_row(tmp_path, is_joined):
    table, seen = people(30_000).with_row_index(), []

    def watched(scores):
        seen.append(len(scores))
        return scores

    scores = pl.col("s").map_batches(watched, pl.Float64, is_elementwise=True)
    table.write_parquet(file := tmp_path / "t.parquet")
    query = pl.scan_parquet(file).select("index", "g", scores)
    if is_joined:
        query = pl.scan_parquet(file).select("index").join(query, "index", "left")
    assert MEAN.evaluate(query).rows == sum(seen) == 30_000


def test_a_forked_process_does_not_wait_for_its_parents_threads():
    program = """
import os, signal
from fairchecks._engines.batches import in_parallel
assert list(in_parallel(abs, range(-9, 0))) == list(range(9, 0, -1))
if not (child := os.fork()):
    signal.alarm(30)
    os._exit(list(in_parallel(abs, [-1])) != [1])
assert os.waitpid(child, 0)[1] == 0
"""
    succeeds("-W", "ignore", "-c", program)


def test_a_worker_may_close_the_reading_that_it_works_for():
    """The garbage collector does so where an error has left that reading in a cycle."""
    is_paused, is_closed = threading.Event(), threading.Event()

    def work(number):
        if number == 1:
            is_paused.wait(30)
            results.close()
            is_closed.set()

    results = in_parallel(work, range(3))
    next(results)
    is_paused.set()
    assert is_closed.wait(30)


def test_means_that_differ_by_just_the_limit_pass_however_their_sums_round(tmp_path):
    is_second = np.arange(1_200_000) % 2
    tenths = np.repeat([3, 203, 403, 603], 300_000) + is_second
    table = pl.DataFrame({"g": is_second.astype(str), "s": tenths / 10})
    for form in in_each_form(table, tmp_path):
        assert MEAN.evaluate(form).passed
    assert not MEAN.evaluate(table.with_columns(s=(tenths + 1e-8 * is_second) / 10)).passed
