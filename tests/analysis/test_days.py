"""Every calculation looks at the days that the gate judges."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis
from tests.helpers import figures

END = dt.date(2026, 6, 30)
ROLES = {"by": "g", "label": "y", "score": "s", "prediction": "p"}
DAYS = {"time": "day", "window_days": 3}


def days(count=12, rows=300, seed=0):
    """Synthetic days, on which the scores of 'b' fall ever further behind on the web."""
    rng = np.random.default_rng(seed)
    ago = np.arange(count).repeat(rows)
    group = rng.choice(["a", "b"], len(ago))
    is_web = rng.random(len(ago)) < np.where(group == "b", 0.8 - ago / 25, 0.3)
    score = rng.beta(np.where(is_web, 1.2, 3), 2)
    columns = {"g": group, "web": is_web, "s": score, "y": rng.random(len(ago)) < score}
    table = pl.DataFrame({"day": [END - dt.timedelta(int(n)) for n in ago], **columns})
    return table.with_columns(p=pl.col("s") >= 0.5)


def between(table, first, last):
    """The rows from so many days ago to so many."""
    return table.filter(pl.col("day").is_between(*(END - dt.timedelta(n) for n in (first, last))))


TABLE = days().with_columns(pl.col("s").round(1))
LATE = TABLE.with_columns(y=pl.when(pl.col("day") <= END - dt.timedelta(5)).then("y"))
PARITY = fc.demographic_parity(name="parity", max_difference=0.1)
OPPORTUNITY = fc.equal_opportunity(name="opportunity", max_difference=0.1)
BOTH = fc.Suite([PARITY, OPPORTUNITY], **ROLES, **DAYS, label_delay_days=5)

ANSWERS = {
    analysis.sweep: lambda found: found.gaps.filter(cutoff=0.5).rows(),
    analysis.cutoffs: lambda found: (found.present, found.checks["before"].to_list()),
    analysis.frontier: lambda found: found.to_polars().filter(kind="present").rows(),
    analysis.feasibility: lambda found: (found.upper, found.with_score.upper, found.present),
    analysis.sample_size: lambda found: found.to_polars()["rows_if_equal"].to_list(),
    analysis.diagnose: lambda found: found.to_polars().filter(column="web").rows(),
    analysis.explain: lambda found: found.tables["feasibility"],
}


@pytest.mark.parametrize("calculate", ANSWERS)
def test_a_window_gives_what_its_rows_alone_give(calculate):
    roles = {"by": "g", "label": "y", "score": "s", "cutoff": 0.5}
    suite = fc.Suite([PARITY], **roles, **DAYS)
    found = calculate(suite, TABLE.lazy(), as_of=END - dt.timedelta(1))
    expected = calculate(fc.Suite([PARITY], **roles), between(TABLE, 3, 1).drop("day"))
    assert ANSWERS[calculate](found) == ANSWERS[calculate](expected)


@pytest.mark.parametrize("calculate", [*ANSWERS][:5])
def test_days_that_would_have_no_effect_are_refused(calculate):
    with pytest.raises(fc.SpecError, match="as_of chooses days"):
        calculate(fc.Suite([PARITY], **ROLES), TABLE, as_of=END)
    with pytest.raises(fc.SpecError, match="Set time"):
        calculate(fc.Suite([PARITY], **ROLES, window_days=3), TABLE)


def test_a_history_a_tally_and_a_database_serve_as_the_table_does(tmp_path):
    history, tally = fc.History(tmp_path), analysis.tally(BOTH, LATE)
    history.add(tally)
    tables = [LATE, tally, history, duckdb.from_arrow(LATE.to_arrow())]
    assert len({str(analysis.cutoffs(BOTH, table, as_of=END)) for table in tables}) == 1


def test_a_sweep_has_the_gates_verdicts_and_the_accuracy_of_the_days_with_labels():
    swept = analysis.sweep(BOTH, LATE, as_of=END, points=5)
    assert "Accuracy is measured on the rows from 2026-06-23 to 2026-06-25" in str(swept)
    for cutoff, accuracy in swept.to_polars().select("cutoff", "accuracy").rows()[::2]:
        decided = LATE.with_columns(p=pl.col("s") >= cutoff)
        results = BOTH.evaluate(decided, as_of=END).results
        expected = [(result.observed.value, result.verdict) for result in results]
        assert swept.checks.filter(cutoff=cutoff).select("gap", "verdict").rows() == expected
        due = between(decided, 7, 5)
        assert accuracy == pytest.approx((due["p"] == due["y"]).mean())


@pytest.mark.parametrize("seed", range(3))
def test_cutoffs_are_chosen_where_labels_are_due_and_judged_as_the_gate_would(seed):
    table = days(8, 1500, seed).with_columns(y=pl.when(pl.col("day") < END).then("y"))
    found = analysis.cutoffs(BOTH, table, as_of=END)
    report = BOTH.evaluate(table.with_columns(p=found.expression()), as_of=END)
    assert found.checks["after"].to_list() == [result.observed.value for result in report.results]
    assert found.met == report.passed


def test_a_group_with_no_label_due_gets_no_cutoff():
    table = pl.concat([LATE, between(LATE, 0, 0).with_columns(g=pl.lit("new"))])
    with pytest.raises(fc.DataError, match="'new' has no rows on the days whose labels are due"):
        analysis.cutoffs(BOTH, table, as_of=END)


def test_no_cutoff_passes_on_stale_data_and_an_empty_window_is_said_to_be_so():
    suite = fc.Suite([PARITY], **ROLES, time="day", window_days=12)
    stale = analysis.sweep(suite, TABLE, as_of=END + dt.timedelta(9), points=3)
    assert (stale.passing, "its data are stale" in str(stale)) == ((), True)
    later = END + dt.timedelta(40)
    with pytest.raises(fc.DataError, match="2026-06-30"):
        analysis.sweep(suite, TABLE, as_of=later)
    report = analysis.explain(suite, TABLE, as_of=later)
    assert figures(report) == figures(suite.evaluate(TABLE, as_of=later))
    assert list(report.tables) == ["caveats"]


def test_a_sample_size_counts_each_checks_own_days():
    suite = fc.Suite([PARITY], **ROLES, **DAYS)
    rows, nights = analysis.sample_size(suite, TABLE, as_of=END).to_polars().row(0)[4:6]
    assert nights == -(-rows // 300)


def test_a_diagnosis_compares_the_window_with_the_days_before_it():
    suite = fc.Suite([PARITY], **ROLES, **DAYS, favorable="positive")
    found = analysis.diagnose(suite, TABLE, previous=TABLE, as_of=END)
    assert "From 2026-06-28 to 2026-06-30, the selection rate" in str(found)
    ((value, *shares),) = found.changes.select("value", "before", "after").rows()
    expected = [
        (between(TABLE, *ago).filter(g="b")["web"] == (value == "'true'")).mean()
        for ago in ((11, 3), (2, 0))
    ]
    assert shares == pytest.approx(expected)
    with pytest.raises(fc.DataError, match="no rows before 2026-06-28"):
        analysis.diagnose(suite, TABLE, previous=between(TABLE, 1, 0), as_of=END)


def test_a_diagnosis_looks_at_the_newest_day_where_only_that_fails():
    is_broken = (pl.col("day") == END) & (pl.col("g") == "b") & pl.col("web")
    table = days(rows=1000).with_columns(p=(pl.int_range(pl.len()) % 2 == 0) & ~is_broken)
    suite = fc.Suite([PARITY], by="g", prediction="p", time="day", window_days=12)
    assert "On 2026-06-30, the selection rate" in str(analysis.diagnose(suite, table, as_of=END))


def test_counterfactual_predictions_are_judged_on_the_window():
    def predict(rows):
        return (rows["s"] >= 0.5) & ((rows["g"] == "a") | (rows["day"] < END - dt.timedelta(2)))

    table = fc.with_counterfactual(TABLE.with_columns(p=predict(TABLE)), predict, by="g")
    check = fc.counterfactual_fairness(counterfactual="counterfactual", max_flip_rate=0.05)
    suite = fc.Suite([check], by="g", prediction="p", **DAYS)
    assert [suite.evaluate(table, as_of=END - dt.timedelta(n)).passed for n in (0, 3)] == [
        False,
        True,
    ]


def test_an_audit_has_the_gates_figures_and_hands_its_window_to_the_starter_suite(cli):
    table = pl.concat([LATE, between(LATE, 0, 0).with_columns(g=pl.lit("new"))])
    found = analysis.audit(table, **ROLES, **DAYS, label_delay_days=5, as_of=END)
    gaps = dict(found.gaps.select("criterion", "difference").rows())
    results = BOTH.evaluate(table, as_of=END).results
    assert [gaps[each.criterion] for each in results] == [each.observed.value for each in results]
    assert (found.days, found.label_days) == tuple(result.days for result in results)
    assert found.starter_suite().to_dict().items() >= (DAYS | {"label_delay_days": 5}).items()
    table.write_csv("t.csv")
    flags = "--by g --label y --score s --prediction p --time day --window-days 3"
    status, out, _ = cli("audit", "t.csv", *flags.split(), "--label-delay-days=5", f"--as-of={END}")
    assert (status, out.split()[:60]) == (0, str(found).split()[:60])
    assert "the outcome use the rows from 2026-06-23 to 2026-06-25" in " ".join(out.split())


def test_an_audit_says_which_days_lack_labels_or_rows():
    found = analysis.audit(LATE, **ROLES, **DAYS, label_delay_days=3, as_of=END)
    assert "since 2026-06-26" in " ".join(found.notes)
    with pytest.raises(fc.DataError, match="2026-06-30"):
        analysis.audit(LATE, **ROLES, **DAYS, as_of="2026-08-01")


def test_an_audit_starts_afresh_and_tells_of_stale_rows():
    found = analysis.audit(TABLE, by="g", prediction="p", time="day", since="2026-06-29")
    assert found.rows == 600
    assert "2026-06-30" in " ".join(found.notes)
