"""A program that is written against the nightly gate's names. It never changes."""

from pathlib import Path

import polars as pl

import fairchecks as fc


def night(day):
    row = pl.col("id")
    return pl.DataFrame({"id": range(80 * day, 80 * day + 80)}).with_columns(
        g=pl.when(row % 2 == 0).then(pl.lit("a")).otherwise(pl.lit("b")),
        y=pl.when(row % 11 > 0).then(row % 5 < 2),
        p=row % 7 < 3 + row % 2,
        s=(row * 37 % 101) / 100,
        n=row % 3 + 1,
        w=row % 4 / 2 + 0.5,
    )


def main(folder):
    suite = fc.Suite.from_yaml(Path(__file__).with_name("suite.yaml"))
    history = fc.History(folder / "history")
    for day in (1, 3):
        rows = night(day)
        joined = fc.join(rows.drop("y"), rows.select("id", "y"), on="id", many_to_one=False)
        history.add(suite.tally(joined, partition=f"2026-01-0{day}"))
    assert history.partitions == history.window(last=2).partitions == ("2026-01-01", "2026-01-03")
    window = history.window(days=3, until="2026-01-03", max_missing_days=1)
    window.save(folder / "sum.json")
    assert fc.Tally.load(folder / "sum.json").rows == 160

    report = suite.evaluate(window)
    assert report.results[0].waiver.owner == "risk team"
    (folder / "report.json").write_text(report.render("json"), encoding="utf-8")
    assert fc.Report.load(folder / "report.json") == fc.Report.from_dict(report.to_dict())
    assert report.hide_counts(under=10).passed == report.passed

    no_worse = fc.Suite(fc.parity("auc", by="g", label="y", score="s", max_worsening=0.01))
    no_worse = fc.Suite(no_worse.checks, missing_values="exclude")
    assert no_worse.validate(window, baseline=report) is window
