import duckdb
import polars as pl
import pytest

import fairchecks as fc
from fairchecks.analysis import reweigh
from tests.analysis.oracle import synthetic
from tests.helpers import repeated

# By hand: 5 of 10 are men and 6 of 10 are hired, so 3 hired men are expected and 4 are seen.
APPLICANTS = repeated("g y", ("m", "+", 4), ("m", "-", 1), ("f", "+", 2), ("f", "-", 3))
WEIGHTS = [3 / 4] * 4 + [2] + [3 / 2] * 2 + [2 / 3] * 3


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (pl.DataFrame.clone, pl.DataFrame.clone),
        (pl.DataFrame.lazy, pl.LazyFrame.collect),
        (pl.DataFrame.to_arrow, pl.DataFrame),
        (lambda table: table.to_pandas().set_axis(range(9, -1, -1)), pl.from_pandas),
        (lambda table: duckdb.from_arrow(table.to_arrow()), lambda relation: relation.pl()),
    ],
)
def test_each_kind_of_table_comes_back_with_the_weights(there, back):
    table = there(APPLICANTS)
    weighed = reweigh(table, by="g", label="y")
    assert type(weighed) is type(table)
    assert back(weighed)["weight"].to_list() == pytest.approx(WEIGHTS)


@pytest.mark.parametrize("in_engine", [False, True])
def test_the_gate_sees_equal_prevalence_under_the_weights(in_engine):
    spelt = pl.when(pl.col("w") > 2).then(pl.lit("A ")).when(pl.col("w") > 1).then(pl.lit("a"))
    spelt = spelt.when(pl.col("w") > 0.6).then(pl.lit("b"))
    table = synthetic(500).with_columns(
        g=spelt, n=pl.col("g") + 1, h=(pl.col("h") + pl.col("g")).replace(0, None) / 2
    )
    table = table.with_columns(y=pl.when(pl.col("s") > 0.1).then("y"))
    options = {"by": ["g", "h"], "label": "y", "count": "n", "missing_values": "exclude"}
    weighed = reweigh(
        duckdb.from_arrow(table.to_arrow()) if in_engine else table, name="k", **options
    )
    weighed = weighed.pl() if in_engine else weighed
    assert weighed["k"].is_null().equals(weighed["y"].is_null())
    assert (weighed["k"] * weighed["n"]).sum() == pytest.approx(table.drop_nulls("y")["n"].sum())
    check = fc.parity("prevalence", max_difference=1e-9, max_excluded_share=0.9, **options)
    assert not fc.evaluate(weighed, check).passed
    assert fc.evaluate(weighed.drop_nulls("k"), check, weight="k").passed


def test_a_filter_afterwards_does_not_change_the_weights():
    weighed = reweigh(APPLICANTS.lazy(), by="g", label="y", positive="+")
    assert weighed.filter(g="f").head(1).collect()["weight"].item() == 1.5


def test_a_group_that_lacks_a_label_gives_a_warning():
    with pytest.warns(UserWarning, match="never occurs in 'f'"):
        reweigh(APPLICANTS.head(7), by="g", label="y")


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        (APPLICANTS.with_columns(weight=1), "already has a column 'weight'"),
        (APPLICANTS.with_columns(y=None), "null, NaN or blank"),
        (APPLICANTS.with_columns(y=0.5), "holds numbers with fractions"),
        (fc.scan("rows.csv"), "hands the table back"),
        (APPLICANTS.to_arrow().to_reader(), "hands the table back"),
    ],
)
def test_a_table_that_cannot_be_weighed_is_refused(table, fault):
    with pytest.raises(fc.DataError, match=fault):
        reweigh(table, by="g", label="y")


@pytest.mark.newest
@pytest.mark.filterwarnings("ignore::Warning:fairlearn")
def test_the_sample_judges_three_interventions_by_one_gate(capsys):
    from sample_pipelines.interventions import compare

    nothing, weights, constrained, by_group = compare().rows(named=True)
    assert [each["passed"] for each in (nothing, constrained, by_group)] == [False, True, True]
    assert weights["selection gap"] < nothing["selection gap"] - 0.05
    assert by_group["precision gap"] > nothing["precision gap"]
    assert "often unlawful" in capsys.readouterr().out


def test_a_field_of_a_struct_serves_or_is_refused_by_name():
    nested, options = APPLICANTS.select("y", a=pl.struct("g")), {"by": "a.g", "label": "y"}
    for table in (nested, nested.to_arrow()):
        assert pl.DataFrame(reweigh(table, **options))["weight"].to_list() == pytest.approx(WEIGHTS)
    with pytest.raises(fc.DataError, match=r"cannot read the field 'a\.g'"):
        reweigh(duckdb.from_arrow(nested.to_arrow()), **options)
