import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import judge, succeeds

IDS = pl.DataFrame({"id": range(3000)}).with_columns(g=pl.col("id") % 2, p=pl.col("id") // 2 % 2)


def test_a_column_of_identifiers_is_not_listed_as_groups():
    with pytest.raises(fc.DataError, match="3,000 groups for 3,000 people"):
        judge(IDS, by="id")


@pytest.mark.parametrize("convert", [pl.DataFrame.lazy, pl.DataFrame.to_arrow, lambda table: table])
@pytest.mark.parametrize("variable", ["FAIRCHECKS_MAX_GROUPS", "FAIRCHECKS_MAX_CELLS"])
def test_a_limit_names_the_variable_that_raises_it(convert, variable, monkeypatch):
    table = convert(IDS.with_columns(pl.col("id") % 100))
    monkeypatch.setenv(variable, "99")
    with pytest.raises(fc.DataError, match=variable):
        judge(table, by="id")
    monkeypatch.setenv(variable, "100")
    assert len(judge(table, by="id").groups) == 100


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "lots")
    with pytest.raises(fc.SpecError, match="whole number"):
        judge(IDS)


@pytest.mark.newest
@pytest.mark.parametrize(
    "checks",
    [
        'fc.demographic_parity(by="id", prediction="p")',
        'fc.demographic_parity(by="g", prediction="score")',
        'fc.demographic_parity(by="id", prediction="p"), fc.demographic_parity(by="g", prediction="p", weight="p")',  # noqa: E501
    ],
)
def test_a_cell_for_each_of_100_million_rows_is_refused_early_and_in_little_memory(checks):
    script = f"""
import resource, polars as pl, fairchecks as fc
from polars.io.plugins import register_io_source
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
made = []

def batch(start):
    id = pl.int_range(start, start + 250_000)
    return pl.select(id=id, g=id % 2, p=id // 2 % 2, score=id / 1e8)

def source(columns, *_):
    for start in range(0, 100_000_000, 250_000):
        made.append(start)
        yield batch(start).select(columns or pl.all())

try:
    fc.evaluate(register_io_source(source, schema=batch(0).schema), {checks}, min_ratio=0.8)
except fc.DataError as error:
    # getrusage would give the peak of the process that started this one, if that is higher.
    print(made[-1], open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], error)
"""
    rows, kibibytes, message = succeeds("-c", script, env={"POLARS_MAX_THREADS": "2"}).split(
        maxsplit=2
    )
    assert "over 2,000,000 cells" in message
    assert int(rows) < 20_000_000
    assert int(kibibytes) < 1_500_000
