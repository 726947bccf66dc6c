"""The others' entries, written as their users would write them. None imports fairchecks."""

import datetime as dt
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.speed import answers

_QUERY = "SELECT race, sex, y, p, COUNT(*) AS n FROM decisions GROUP BY race, sex, y, p"
_KEYS = ["race", "sex", "y", "p"]


def _table(path, form):
    from benchmarks.speed import tables  # which needs Polars

    return getattr(tables, form)(path)


def polars(path, form, by=("race", "sex"), groupings=answers.BY):
    """The floor: one group-by, on the streaming engine, which is Polars' faster one here."""
    query = _table(path, form).lazy().group_by(*by, "y", "p").len("n")
    return (
        lambda: query.collect(engine="streaming"),
        lambda cells: answers.of_counts(cells.to_dicts(), groupings),
    )


def separately(path):
    from benchmarks.speed.tables import WIDE_BY

    runs, reads = zip(*(polars(path, "lazy", by, [by]) for by in WIDE_BY), strict=True)

    def read(found):
        return {
            k: v for each, cells in zip(reads, found, strict=True) for k, v in each(cells).items()
        }

    return lambda: [run() for run in runs], read


def polars_scores(path):
    """The floor, a group-by into ten bins for calibration, and one into a histogram for AUC."""
    import polars as pl

    table, score = _table(path, "memory").lazy(), pl.col("score")
    rank = ((score / (1 - score)).log() * 256).floor()  # as fine as fairchecks' bins
    errors = (pl.col("y") - score).sum().alias("error"), pl.len().alias("n")
    queries = [
        table.group_by(_KEYS).len("n"),
        table.group_by("race", "sex", bin=(score * 10 + 1e-6).floor().clip(0, 9)).agg(errors),
        table.group_by("race", "sex", "y", bin=rank).len("n"),
    ]
    yes, no = pl.col("yes"), pl.col("no")
    auc = (yes * (no.cum_sum() - no / 2)).sum() / yes.sum() / no.sum()
    sides = {side: (pl.col("n") * (pl.col("y") == y)).sum() for y, side in enumerate(("no", "yes"))}

    def run():
        counts, bins, ranks = (query.collect(engine="streaming") for query in queries)
        found = answers.of_counts(counts.to_dicts())
        for by in answers.BY:
            binned = bins.group_by(*by, "bin").agg(pl.sum("error", "n")).group_by(by)
            ranked = ranks.cast({"n": float}).group_by(*by, "bin").agg(**sides).sort("bin")
            for metric, figures in (
                ("calibration_error", binned.agg(pl.col("error").abs().sum() / pl.sum("n"))),
                ("auc", ranked.group_by(by).agg(auc)),
            ):
                found |= {answers.name(by, row[:-1], metric): row[-1] for row in figures.rows()}
        return found

    return run, dict


def script(path):
    """The floor as a program of its own, which prints its counts."""
    program = f"""
import sys, polars as pl
print(pl.scan_parquet(sys.argv[1]).group_by({_KEYS}).len("n").collect().write_json())"""
    words = [sys.executable, "-c", program, path]
    return (
        lambda: subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout,
        lambda text: answers.of_counts(json.loads(text)),
    )


def polars_reshaped(path):
    import polars as pl

    rows = _table(path, "memory").lazy().filter(pl.col("income") >= 20_000)
    query = rows.group_by("race", "y", "p", age=pl.col("age") >= 40).len("n")
    query = query.with_columns(age=pl.when("age").then(pl.lit(">=40")).otherwise(pl.lit("<40")))
    return (
        lambda: query.collect(engine="streaming"),
        lambda cells: answers.of_counts(cells.to_dicts(), answers.BY_AGE),
    )


def by_person(path, column, form="lazy"):
    """A row for each person, with the cells of their confusion matrix."""
    import polars as pl

    corners = {
        f"{y}{p}": ((pl.col("y") == y) & (pl.col("p") == p)).sum() for y in (0, 1) for p in (0, 1)
    }
    query = _table(path, form).lazy().group_by(column, "race", "sex").agg(**corners)

    def read(people):
        groups = people.group_by("race", "sex").agg(pl.sum(*corners)).to_dicts()
        return answers.of_counts(
            [row | {"y": int(c[0]), "p": int(c[1]), "n": row[c]} for row in groups for c in corners]
        )

    return lambda: query.collect(engine="streaming"), read


def by_each(path):
    """A group-by for each other column. Numbers are in bands whose width is known beforehand."""
    import polars as pl

    table = _table(path, "lazy")
    keys = [(pl.col("income") / 10_000).floor(), pl.col("channel")]
    keys += [(pl.col(f"x{at}") * 4).floor() for at in range(10)] + [f"c{at}" for at in range(8)]
    queries = [table.group_by("g", "p", key).len() for key in keys]
    return lambda: [query.collect(engine="streaming") for query in queries], None


def finest(path):
    table = _table(path, "lazy")
    query = table.group_by(table.collect_schema().names()).len()
    return lambda: query.collect(engine="streaming"), None


def divexplorer(path):
    """Its most divergent subgroup. It has no depth: the least support alone ends the search."""
    import pandas as pd
    from divexplorer import DivergenceExplorer

    table = pd.read_parquet(path).astype({"p": int})
    options = {"attributes": [*table.columns[:-1]], "boolean_outcomes": ["p"]}

    def read(found):
        top = found.loc[found["p_t"].abs().idxmax()]
        far = found[found["p_div"].abs() > 0.1]
        print(
            f"DivExplorer lists {len(found):,} subgroups, {len(far)} beyond 0.1.", file=sys.stderr
        )
        return {answers.subgroup(item.split("=") for item in top["itemset"]): top["p"]}

    return lambda: DivergenceExplorer(table).get_pattern_divergence(0.005, **options), read


def exposure(path):
    """Each group's sums in each query, which the bounds need."""
    import polars as pl

    seen = (1 / (1 + pl.col("rank")).log(2)).sum()
    query = _table(path, "lazy").group_by("query", "g").agg(seen=seen, n=pl.len())

    def read(cells):
        means = cells.group_by("g").agg(pl.sum("seen") / pl.sum("n")).rows()
        return {answers.name(["g"], [group], "exposure"): mean for group, mean in means}

    return lambda: query.collect(engine="streaming"), read


def powers(path):
    """The sums of each probability's first four powers, by decision."""
    import polars as pl

    table = _table(path, "lazy")
    races, sums = table.collect_schema().names()[:-1], {}
    for race in races:
        b = pl.col(race)
        sums |= {f"{race}{k}": x.sum() for k, x in enumerate([b, b * b, b * b * b, b * b * b * b])}
    query = table.group_by("p").agg(pl.len(), **sums)

    def read(cells):
        return {
            answers.name(["group"], [race], "estimated_selection_rate"): (
                cells.filter("p")[f"{race}0"].sum() / cells[f"{race}0"].sum()
            )
            for race in races
        }

    return lambda: query.collect(engine="streaming"), read


def sink(path):
    table = _table(path, "lazy")
    return lambda: table.sink_parquet(Path(path).with_name("bare.parquet")), None


def sink_delta(path):
    table, target = _table(path, "lazy"), Path(path).with_name("bare.delta")
    return lambda: table.sink_delta(target, mode="overwrite"), None


def anew(path, form):
    """The floor, on a source that is opened anew for each run, as a nightly job opens it."""
    return (
        lambda: _table(path, form).group_by(_KEYS).len("n").collect(engine="streaming"),
        lambda cells: answers.of_counts(cells.to_dicts()),
    )


def recent(path, form):
    """The same on the last days alone."""
    import polars as pl

    from benchmarks.speed.data import LAST_DAY, WINDOW_DAYS

    is_recent = pl.col("day").is_between(LAST_DAY - dt.timedelta(WINDOW_DAYS - 1), LAST_DAY)

    def run():
        query = _table(path, form).filter(is_recent).group_by(_KEYS).len("n")
        return query.collect(engine="streaming")

    return run, lambda cells: answers.of_counts(cells.to_dicts())


def recent_sql(path, form):
    from benchmarks.speed.data import LAST_DAY, WINDOW_DAYS

    days = f"day BETWEEN '{LAST_DAY - dt.timedelta(WINDOW_DAYS - 1)}' AND '{LAST_DAY}'"
    query, connection = _QUERY.replace("GROUP BY", f"WHERE {days} GROUP BY"), _table(path, form)
    return lambda: connection.execute(query).fetchall(), _of_tuples


def scoring_rate(path):
    """Each race's share above the median of all."""
    import polars as pl

    table = _table(path, "lazy")

    def run():
        median = table.select(pl.median("score")).collect(engine="streaming").item()
        query = table.group_by("race").agg((pl.col("score") > median).mean())
        return query.collect(engine="streaming")

    def read(cells):
        return {answers.name(["race"], [race], "scoring_rate"): rate for race, rate in cells.rows()}

    return run, read


def mean(path):
    """Each race's mean amount, with what its bounds need."""
    import polars as pl

    sums = pl.mean("amount"), pl.var("amount").alias("variance"), pl.len()
    query = _table(path, "lazy").group_by("race").agg(*sums)

    def read(cells):
        return {answers.name(["race"], [row[0]], "mean_score"): row[1] for row in cells.rows()}

    return lambda: query.collect(engine="streaming"), read


def arrow(path):
    table = _table(path, "arrow")
    return (
        lambda: table.group_by(_KEYS).aggregate([([], "count_all")]),
        lambda cells: answers.of_counts(cells.rename_columns({"count_all": "n"}).to_pylist()),
    )


def pandas(path):
    table = _table(path, "pandas")
    return (
        lambda: table.groupby(_KEYS).size(),
        lambda cells: answers.of_counts(cells.reset_index(name="n").to_dict("records")),
    )


def sql(path, form):
    connection = _table(path, form)
    return lambda: connection.execute(_QUERY).fetchall(), _of_tuples


def spark(path):
    table = _table(path, "spark")
    return lambda: table.groupBy(*_KEYS).count().collect(), _of_tuples


def _of_tuples(rows):
    return answers.of_counts([dict(zip([*_KEYS, "n"], row, strict=True)) for row in rows])


def _labelled(path, columns):
    """A pandas table, with a column for the groups of each of the suite's groupings."""
    import pandas as pd

    table = pd.read_parquet(path, columns=["race", "sex", *columns])
    return table.assign(**{"race&sex": table["race"] + "&" + table["sex"]})


def aequitas(path):
    from aequitas.group import Group

    table, columns = _labelled(path, ["y", "p"]), ["&".join(by) for by in answers.BY]
    names = dict(zip(("pprev", "tpr", "fpr", "precision", "npv"), answers.METRICS, strict=True))

    def read(found):
        return {
            answers.name([row["attribute_name"]], [row["attribute_value"]], ours): row[theirs]
            for row in found[0].to_dict("records")
            for theirs, ours in names.items()
        }

    return lambda: Group().get_crosstabs(table, None, columns, "p", "y"), read


def fairlearn(path):
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    table = _labelled(path, ["y", "p"])
    functions = {name: getattr(metrics, name, precision_score) for name in answers.METRICS}
    functions["negative_predictive_value"] = lambda y, p: precision_score(y, p, pos_label=0)

    def by_group(by):
        given = {"y_true": table["y"], "y_pred": table["p"], "sensitive_features": table[by]}
        return metrics.MetricFrame(metrics=functions, **given).by_group

    def read(found):
        return {
            answers.name([frame.index.name], [group], metric): value
            for frame in found
            for (group, metric), value in frame.stack().items()
        }

    return lambda: [by_group("&".join(by)) for by in answers.BY], read


def scikit_learn(path):
    """Each group's exact AUC, and its calibration error in ten bins."""
    from sklearn.metrics import roc_auc_score

    table = _labelled(path, ["y", "score"])

    def run():
        found = {}
        for by in map("&".join, answers.BY):
            for group, rows in table.groupby(by):
                y, score = rows["y"], rows["score"]
                errors = (y - score).groupby((score * 1e6).round() // 100_000).sum()
                found[answers.name([by], [group], "auc")] = roc_auc_score(y, score)
                error = errors.abs().sum() / len(rows)
                found[answers.name([by], [group], "calibration_error")] = error
        return found

    return run, dict


def python(_, statement):
    """A new interpreter that runs one statement."""
    return lambda: subprocess.run([sys.executable, "-c", statement], check=True), None
