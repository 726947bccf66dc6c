"""Every engine puts an identifier in the same bucket: the first byte of its text's MD5."""

import datetime as dt
import hashlib
import uuid
from collections import Counter
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import sql
from tests.engines.conftest import store

SUITE = fc.Suite(fc.demographic_parity(by="g", min_ratio=0.8), prediction="p", cluster="id")
DAYS = [dt.date(2026, 1, day) for day in range(1, 9)]
WORDS = ["a", "A", " a", "007", "Zoë", "山田", "it's", "Nan", "NA", "x\\y"]
WHOLE = [0, 7, -3, 12_345_678, 2**53 + 1, 2**63 - 1]
# Each column, and the texts that are hashed.
FIT = {
    "text": (pl.Series(WORDS), WORDS),
    "integers": (pl.Series(WHOLE), WHOLE),
    "floats": (pl.Series([*WHOLE[:4], 10**15], dtype=pl.Float64), [*WHOLE[:4], 10**15]),
    "decimals": (pl.Series([Decimal(n) for n in (0, 7, -30)], dtype=pl.Decimal(9, 2)), [0, 7, -30]),
    "dates": (pl.Series(DAYS), DAYS),
}
UNFIT = {
    "null": (pl.Series([1, None]), "is null, NaN or blank in 1 row"),
    "blank": (pl.Series(["a", " ", "", None]), "is null, NaN or blank in 3 rows"),
    "null words": (pl.Series(["a", "NULL", "nan", "\\N"]), "is null, NaN or blank in 3 rows"),
    "fractions": (pl.Series([1.0, 2.5]), "fractions, times or the like in 1 row"),
}


def rows(identifiers):
    return pl.DataFrame({"id": identifiers, "g": "a", "p": 1}).cast({"p": pl.Int64})


def buckets(table):
    (grouping,) = SUITE.tally(table).to_dict()["groupings"]
    found = Counter()
    for name, size in zip(grouping["cells"]["k1"], grouping["cells"]["rows"], strict=True):
        found[name] += size
    return found


def expected(texts):
    return Counter(hashlib.md5(str(text).encode()).hexdigest()[:2] for text in texts)


def assert_conforms(convert, faults=UNFIT):
    for name, (identifiers, texts) in FIT.items():
        assert (name, buckets(convert(rows(identifiers)))) == (name, expected(texts))
    for identifiers, fault in map(UNFIT.get, faults):
        with pytest.raises(fc.DataError, match=f"The cluster column 'id' .*{fault}"):
            SUITE.evaluate(convert(rows(identifiers)))


@pytest.mark.parametrize("convert", ["clone", "lazy", "to_arrow", "to_pandas"])
def test_tables_in_memory(convert):
    assert_conforms(lambda table: getattr(table, convert)())


@pytest.mark.parametrize("form", ["parquet", "ndjson", "csv"])
def test_files(form, tmp_path):
    def convert(table):
        getattr(table, f"write_{form}")(tmp_path / f"t.{form}")
        return fc.scan(tmp_path / f"t.{form}")

    assert_conforms(convert, UNFIT.keys() - {"fractions"})
    for unfit in ([0.5, 1.5], [True, False], [dt.datetime(2026, 1, 1, 0, at) for at in (1, 2)]):
        with pytest.raises(fc.DataError, match="must hold text, whole numbers or dates"):
            SUITE.evaluate(convert(rows(pl.Series(unfit))))


def test_a_file_s_query_ids_are_read_as_its_clusters_are(tmp_path):
    check = fc.demographic_parity(by="g", min_ratio=0.8)
    suite, path = fc.Suite(check, rank="p", top=1, query_id="id"), tmp_path / "t.csv"
    typed = rows(FIT["decimals"][0])
    typed.write_csv(path)
    assert (
        suite.tally(fc.scan(path)).to_dict()["groupings"]
        == suite.tally(typed).to_dict()["groupings"]
    )
    rows(pl.Series([0.5, 1.5])).write_csv(path)
    with pytest.raises(fc.DataError, match="must hold text, whole numbers or dates"):
        suite.evaluate(fc.scan(path))


def test_databases(database):
    assert_conforms(database.scan)


def test_remote_engines(remote):
    assert_conforms(remote)


def test_mysql(mariadb):
    import pymysql

    def convert(table):
        store(connection, table, name := f"t{uuid.uuid4().hex}", "%s")
        return sql.scan(connection, table=name)

    with pymysql.connect(**mariadb) as connection:
        assert_conforms(convert)


def test_a_uuid_is_hashed_as_its_text(database):
    identifier = str(uuid.UUID(int=5))
    value = f"'{identifier}'" if database.dialect == "sqlite" else f"CAST('{identifier}' AS uuid)"
    table = sql.scan(database.connection, query=f"SELECT {value} AS id, 'a' AS g, 1 AS p")
    assert buckets(table) == expected([identifier])
    assert buckets(rows(pl.Series([uuid.UUID(identifier).bytes]))) == expected([identifier])


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Categorical])
def test_remembered_buckets_are_the_hashed_ones(dtype, monkeypatch):
    monkeypatch.setattr("fairchecks._engines.polars._SLOT_BITS", 16)  # so that slots are contested
    numbers = np.random.default_rng(0).integers(100_000, size=700_000)
    identifiers = pl.Series(numbers).cast(pl.String).cast(dtype)
    assert buckets(rows(identifiers).lazy()) == expected(numbers.tolist())


@pytest.mark.parametrize("identifiers", [[True], [{"a": 1}], [dt.datetime(2026, 1, 1, 12)]])
def test_other_types_are_refused(identifiers):
    with pytest.raises(fc.DataError, match="must hold text, whole numbers or dates"):
        SUITE.evaluate(rows(pl.Series(identifiers)))


def test_a_dialect_with_no_such_md5_is_refused():
    assert "MD5" in sql.render(SUITE, dialect="bigquery", table="t")
    with pytest.raises(fc.DataError, match="needs an MD5"):
        sql.render(SUITE, dialect="tsql", table="t")
