"""The contests: who runs on which file."""

import os
import sys
from typing import NamedTuple

DAY_ROWS = 20_000


class Entry(NamedTuple):
    """A function of `ours` or `peers` with its further arguments. A slow one runs just once."""

    label: str
    function: str
    arguments: tuple = ()
    once: bool = False
    python: str = sys.executable
    file: str | None = None


class Contest(NamedTuple):
    """Ratios are to the first entry. `runs` are timed, after one that warms up."""

    title: str
    file: str
    entries: list[Entry]
    runs: int = 9


def contests(rows):
    """Return each contest by its name."""
    table = f"decisions-{rows}.parquet"
    floor = Entry("Polars group-by", "peers.polars", ("memory",))
    lazy_floor = Entry("Polars group-by", "peers.polars", ("lazy",))
    separately = Entry("Ten Polars group-bys", "peers.separately")
    scan = Entry("`fc.scan`", "ours.scan")
    whole = Entry("With `to_dict()`", "ours.as_dict")
    aequitas = os.environ.get("FAIRCHECKS_BENCH_AEQUITAS", sys.executable)

    def suite(form="memory", label="fairchecks"):
        return Entry(label, "ours.on", (form,))

    def database(name, form, *more):
        ours = Entry("`fairchecks.sql`", "ours.sql", (form,))
        return [Entry(f"{name} group-by", "peers.sql", (form,)), ours, *more]

    def python(statement):
        return Entry(f"`{statement}`", "peers.python", (statement,))

    def window(title, form, peer):
        """Time 14 days of 730, whatever `rows` is. The cost of judging them is shown apart."""
        files = {days: f"days-{days * DAY_ROWS}.{form}" for days in (14, 73, 730)}
        is_sql = peer == "duckdb"
        label, arguments = ("`fairchecks.sql`", (peer,)) if is_sql else ("`fc.scan`", ())
        entries = [
            Entry("Filtered query", "peers.recent_sql" if is_sql else "peers.recent", (peer,)),
            Entry(label, "ours.recent", arguments),
            Entry("Of that, judging", "ours.judging_recent", file=files[14]),
            Entry(f"{label}, with 73 days", "ours.recent", arguments, file=files[73]),
        ]
        return Contest(f"14 of 730 days, {title}", files[730], entries)

    return {
        "memory": Contest("In memory", table, [floor, suite(), whole], 19),
        "parquet": Contest("Parquet", table, [lazy_floor, suite("lazy", "LazyFrame"), scan], 19),
        "aequitas": Contest(
            "Against aequitas",
            table,
            [Entry("aequitas", "peers.aequitas", python=aequitas), suite()],
            5,
        ),
        "fairlearn": Contest(
            "Against fairlearn",
            f"decisions-{rows // 10}.parquet",
            [Entry("fairlearn", "peers.fairlearn", once=True), suite()],
        ),
        "integrations": Contest(
            "Through an integration",
            table,
            [
                suite(label="Direct call"),
                Entry("pandera", "ours.pandera"),
                Entry("Great Expectations", "ours.gx"),
            ],
        ),
        "arrow": Contest("Arrow", table, [Entry("Arrow group-by", "peers.arrow"), suite("arrow")]),
        "pandas": Contest(
            "pandas", table, [Entry("pandas group-by", "peers.pandas"), suite("pandas")]
        ),
        "start": Contest(
            "Command line",
            "decisions-1000.parquet",
            [Entry("Polars script", "peers.script"), Entry("fairchecks", "ours.command")],
            19,
        ),
        "command": Contest(
            "Command line",
            table,
            [
                Entry("fairchecks", "ours.command"),
                Entry("Ten times the rows", "ours.command", file=f"decisions-{rows * 10}.parquet"),
            ],
            3,
        ),
        "reshaped": Contest(
            "With a filter and an age band",
            table,
            [Entry("Polars query", "peers.polars_reshaped"), Entry("fairchecks", "ours.reshaped")],
            19,
        ),
        **{
            f"clusters-{column}": Contest(
                f"A million people, by {kind}",
                f"visits-{rows}.parquet",
                [
                    Entry("Polars group-by", "peers.by_person", (column,)),
                    Entry("`fc.scan`", "ours.clustered", (column,)),
                ],
                5,
            )
            for column, kind in (("id", "number"), ("name", "text"))
        },
        "clusters-memory": Contest(
            "A million people, in memory",
            f"visits-{rows}.parquet",
            [
                Entry("Polars group-by", "peers.by_person", ("id", "memory")),
                Entry("fairchecks", "ours.clustered", ("id", "memory")),
            ],
            5,
        ),
        "diagnose": Contest(
            "Diagnose 20 columns",
            f"applicants-{rows}.parquet",
            [
                Entry("Twenty Polars group-bys", "peers.by_each"),
                Entry("`diagnose`", "ours.diagnose"),
            ],
            3,
        ),
        "subgroups": Contest(
            "Subgroups of 8 attributes",
            f"subgroups-{rows}.parquet",
            [Entry("Polars group-by", "peers.finest"), Entry("`fc.scan`", "ours.subgroups")],
            5,
        ),
        "divexplorer": Contest(
            "Against DivExplorer",
            f"subgroups-{rows // 10}.parquet",
            [
                Entry("DivExplorer", "peers.divexplorer", once=True, python=aequitas),
                Entry("`fc.scan`", "ours.subgroups"),
            ],
            5,
        ),
        "exposure": Contest(
            "Exposure in lists of 10",
            f"rankings-{rows}.parquet",
            [Entry("Polars group-by", "peers.exposure"), Entry("`fc.scan`", "ours.exposure")],
            5,
        ),
        "probabilities": Contest(
            "Probabilities of 6 groups",
            f"estimates-{rows}.parquet",
            [Entry("Polars group-by", "peers.powers"), Entry("`fc.scan`", "ours.probabilities")],
            5,
        ),
        "publish": Contest(
            "Publish",
            table,
            [Entry("`sink_parquet`", "peers.sink"), Entry("`publish`", "ours.publish")],
        ),
        "publish-more": Contest(
            "Publish",
            f"decisions-{rows * 10}.parquet",
            [
                Entry("`sink_parquet`", "peers.sink", once=True),
                Entry("`publish`", "ours.publish", once=True),
            ],
        ),
        "publish-delta": Contest(
            "Publish to Delta",
            f"loans-{rows // 2}.parquet",
            [
                Entry("`sink_delta`", "peers.sink_delta"),
                Entry("`publish`", "ours.publish_to_delta"),
            ],
            3,
        ),
        "s3": Contest(
            "Parquet on S3",
            table,
            [Entry("Polars group-by", "peers.anew", ("s3",)), Entry("`fc.scan`", "ours.on_s3")],
            19,
        ),
        "delta": Contest(
            "Delta table",
            f"decisions-{rows}.delta",
            [Entry("Polars group-by", "peers.anew", ("delta",)), scan],
            19,
        ),
        "days-parquet": window("Parquet", "parquet", "lazy"),
        "days-hive": window("a folder for each", "hive", "lazy"),
        "days-delta": window("Delta", "delta", "delta"),
        "days-duckdb": window("DuckDB", "parquet", "duckdb"),
        "long-names": Contest(
            "Parquet with long names", f"loans-{rows}.parquet", [lazy_floor, scan]
        ),
        "folder": Contest(
            "500 Parquet files",
            f"loans-{rows // 2}.spark",
            [Entry("Polars group-by", "peers.anew", ("lazy",)), scan],
        ),
        "folder-command": Contest(
            "Command line, 500 Parquet files",
            f"loans-{rows // 2}.spark",
            [Entry("Polars script", "peers.script"), Entry("fairchecks", "ours.command")],
        ),
        "dataset": Contest(
            "PyArrow dataset", f"loans-{rows}.parquet", [lazy_floor, suite("dataset")]
        ),
        "mean": Contest(
            "A mean on Parquet",
            f"loans-{rows}.parquet",
            [Entry("Polars group-by", "peers.mean"), Entry("`fc.scan`", "ours.mean")],
        ),
        "scoring-rate": Contest(
            "`scoring_rate` on Parquet",
            f"loans-{rows}.parquet",
            [
                Entry("Two Polars queries", "peers.scoring_rate"),
                Entry("`fc.scan`", "ours.scoring_rate"),
            ],
        ),
        "ipc": Contest("Arrow IPC", f"loans-{rows // 2}.arrow", [lazy_floor, scan]),
        "jsonl": Contest("JSON Lines", f"loans-{rows // 5}.jsonl", [lazy_floor, scan], 3),
        "wide-parquet": Contest(
            "Eight attributes, Parquet",
            f"wide-{rows}.parquet",
            [separately, Entry("LazyFrame", "ours.wide", ("lazy",))],
        ),
        "wide-csv": Contest(
            "Eight attributes, CSV",
            f"wide-{rows}.csv",
            [
                separately,
                Entry("LazyFrame", "ours.wide", ("lazy",)),
                Entry("`fc.scan`", "ours.wide"),
            ],
            2,
        ),
        "scores": Contest(
            "With calibration and AUC",
            table,
            [
                Entry("Three Polars group-bys", "peers.polars_scores"),
                Entry("fairchecks", "ours.scores"),
                Entry("scikit-learn, these alone", "peers.scikit_learn", once=True),
            ],
        ),
        "groups": Contest(
            "10,000 groups",
            f"branches-{rows}.parquet",
            [
                Entry("Polars group-by", "peers.polars", ("lazy", ["branch"], [["branch"]])),
                Entry("After the scan", "ours.after_the_scan"),
                Entry("With each group's row", "ours.after_the_scan", (True,)),
            ],
            5,
        ),
        "small": Contest("Warm", "decisions-1000.parquet", [floor, suite(), whole], 99),
        "import": Contest(
            "Import",
            "",
            [*map(python, ("import polars", "import fairchecks", "from fairchecks import Suite"))],
        ),
        "duckdb": Contest(
            "DuckDB", table, database("DuckDB", "duckdb", suite("relation", "Relation")), 19
        ),
        "postgres": Contest("PostgreSQL", table, database("PostgreSQL", "postgres"), 3),
        "spark": Contest("Spark", table, [Entry("Spark group-by", "peers.spark"), suite("spark")]),
        **{
            name: Contest(title, f"decisions-{rows}.{form}", [lazy_floor, scan], 3)
            for name, title, form in (
                ("csv", "Clean CSV", "csv"),
                ("quoted", "CSV with quoted text", "quoted.csv"),
                ("crlf", "CSV with CRLF", "crlf.csv"),
            )
        },
    }
