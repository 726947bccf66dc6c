"""`validate(eager=False)`: a check inside a plan."""

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, Watched

LATER = {
    "nothing": lambda t: t,
    "head": lambda t: t.head(1),
    "tail": lambda t: t.tail(1),
    "filter": lambda t: t.filter(pl.col("p") == 1),
    "one group": lambda t: t.filter(g="a"),
    "one column": lambda t: t.select("g"),
    "count": lambda t: t.select(pl.len()),
    "top": lambda t: t.sort("g").head(2).select("g"),
    "join": lambda t: pl.LazyFrame({"g": ["a"]}).join(t, on="g").select(pl.len()),
}


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("later", LATER)
def test_no_later_step_moves_past_the_check(later, engine):
    unfair, fair = (FOUR_FIFTHS.validate(t.lazy(), eager=False) for t in (UNFAIR, FAIR))
    with pytest.raises(fc.FairnessError) as blocked:
        LATER[later](unfair).collect(engine=engine)
    assert blocked.value.report.results == FOUR_FIFTHS.evaluate(UNFAIR).results
    assert LATER[later](fair).collect(engine=engine).equals(LATER[later](FAIR.lazy()).collect())


def test_nothing_runs_until_the_sink_and_then_the_plan_runs_once(tmp_path):
    watched = Watched(pl.concat([FAIR] * 10))
    checked = fc.validate(watched.frame, FOUR_FIFTHS, eager=False)
    assert (checked.collect_schema(), watched.scans) == (FAIR.schema, [])
    checked.sink_parquet(tmp_path / "out.parquet")
    assert (len(watched.scans), pl.read_parquet(tmp_path / "out.parquet").height) == (
        1,
        10 * len(FAIR),
    )


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_plan_that_gives_no_row_is_checked_too(engine):
    with pytest.raises(fc.FairnessError):
        FOUR_FIFTHS.validate(FAIR.lazy().filter(g="z"), eager=False).collect(engine=engine)


def test_a_checked_plan_can_be_judged_and_published(tmp_path):
    checked = FOUR_FIFTHS.validate(FAIR.lazy(), eager=False)
    assert FOUR_FIFTHS.evaluate(checked).passed
    assert FOUR_FIFTHS.publish(checked, tmp_path / "out.parquet").passed


@pytest.mark.parametrize(
    ("table", "eager"), [(FAIR, False), (FAIR.lazy(), None), (FAIR.lazy(), "no")]
)
def test_what_cannot_be_deferred_is_refused(table, eager):
    with pytest.raises(fc.SpecError, match="eager"):
        FOUR_FIFTHS.validate(table, eager=eager)
