"""The contests: who runs on which file, and what is asked of fairchecks."""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple


class Goal(NamedTuple):
    """A target in words, and a test of seconds, the yardstick's seconds and peak MiB."""

    words: str
    is_met: Callable[[float, float, float], bool]


class Entry(NamedTuple):
    """A function of `ours` or `peers` with its further arguments. A slow one runs just once."""

    label: str
    function: str
    arguments: tuple = ()
    goal: Goal | None = None
    once: bool = False
    python: str = sys.executable
    file: str | None = None


class Contest(NamedTuple):
    """The first entry is the yardstick. `runs` are timed, after one that warms up."""

    title: str
    file: str
    entries: list[Entry]
    runs: int = 9


def times(most, mib=None):
    words = "no slower" if most == 1 else f"at most {most:g} times"
    words += f", under {mib} MiB" if mib else ""
    return Goal(words, lambda ours, theirs, peak: ours <= most * theirs and peak < (mib or 1e9))


def faster(least):
    return Goal(f"{least:,} times faster", lambda ours, theirs, _: ours * least <= theirs)


def under(seconds):
    return Goal(f"under {seconds * 1000:g} ms", lambda ours, *_: ours < seconds)


def contests(rows):
    """Return each contest by its name. The targets are meant for 10 million rows."""
    table, near = f"decisions-{rows}.parquet", times(1.3)
    floor = Entry("Polars group-by", "peers.polars", ("memory",))
    lazy_floor = Entry("Polars group-by", "peers.polars", ("lazy",))
    separately = Entry("Ten Polars group-bys", "peers.separately")
    little_more = Goal("at most 100 ms more", lambda ours, theirs, _: ours - theirs <= 0.1)
    aequitas = os.environ.get("FAIRCHECKS_BENCH_AEQUITAS", sys.executable)

    def suite(goal, form="memory", label="fairchecks"):
        return Entry(label, "ours.on", (form,), goal)

    def scan(goal):
        return Entry("`fc.scan`", "ours.scan", goal=goal)

    def database(name, form, *more):
        ours = Entry("`fairchecks.sql`", "ours.sql", (form,), near)
        return [Entry(f"{name} group-by", "peers.sql", (form,)), ours, *more]

    def python(statement, goal=None):
        return Entry(f"`{statement}`", "peers.python", (statement,), goal)

    return {
        "memory": Contest("In memory", table, [floor, suite(near)], 19),
        "parquet": Contest(
            "Parquet", table, [lazy_floor, suite(near, "lazy", "LazyFrame"), scan(near)], 19
        ),
        "aequitas": Contest(
            "Against aequitas",
            table,
            [Entry("aequitas", "peers.aequitas", python=aequitas), suite(faster(20))],
            5,
        ),
        "fairlearn": Contest(
            "Against fairlearn",
            f"decisions-{rows // 10}.parquet",
            [Entry("fairlearn", "peers.fairlearn", once=True), suite(faster(1000))],
        ),
        "hosts": Contest(
            "Through a host",
            table,
            [
                suite(None, label="Direct call"),
                Entry("pandera", "ours.pandera", goal=little_more),
                Entry("Great Expectations", "ours.gx", goal=little_more),
            ],
        ),
        "arrow": Contest(
            "Arrow", table, [Entry("Arrow group-by", "peers.arrow"), suite(times(1), "arrow")]
        ),
        "pandas": Contest(
            "pandas", table, [Entry("pandas group-by", "peers.pandas"), suite(times(1), "pandas")]
        ),
        "command": Contest(
            "Command line",
            table,
            [
                Entry("fairchecks", "ours.command"),
                Entry(
                    "Ten times the rows",
                    "ours.command",
                    goal=times(10, 500),
                    file=f"decisions-{rows * 10}.parquet",
                ),
                Entry("1,000 rows", "ours.command", file="decisions-1000.parquet"),
            ],
            3,
        ),
        "wide-parquet": Contest(
            "Eight attributes, Parquet",
            f"wide-{rows}.parquet",
            [separately, Entry("LazyFrame", "ours.wide", ("lazy",), times(1, 600))],
        ),
        "wide-csv": Contest(
            "Eight attributes, CSV",
            f"wide-{rows}.csv",
            [
                separately,
                Entry("LazyFrame", "ours.wide", ("lazy",), times(1, 600)),
                Entry("`fc.scan`", "ours.wide", goal=times(1, 600)),
            ],
            2,
        ),
        "scores": Contest(
            "With calibration and AUC",
            table,
            [
                floor,
                Entry("fairchecks", "ours.scores", goal=times(3)),
                Entry("scikit-learn, these alone", "peers.scikit_learn", once=True),
            ],
        ),
        "groups": Contest(
            "10,000 groups",
            f"branches-{rows}.parquet",
            [
                Entry("Polars group-by", "peers.polars", ("lazy", ["branch"], [["branch"]])),
                Entry("After the scan", "ours.after_the_scan", goal=under(0.5)),
            ],
            5,
        ),
        "small": Contest("Warm", "decisions-1000.parquet", [floor, suite(under(0.015))], 99),
        "import": Contest(
            "Import",
            "",
            [
                python("import polars"),
                python("import fairchecks", near),
                python("from fairchecks import Suite"),
            ],
        ),
        "duckdb": Contest(
            "DuckDB", table, database("DuckDB", "duckdb", suite(near, "relation", "Relation")), 19
        ),
        "postgres": Contest("PostgreSQL", table, database("PostgreSQL", "postgres"), 3),
        "spark": Contest(
            "Spark", table, [Entry("Spark group-by", "peers.spark"), suite(near, "spark")]
        ),
        **{
            name: Contest(title, f"decisions-{rows}.{form}", [lazy_floor, scan(times(most))], 3)
            for name, title, form, most in (
                ("csv", "Clean CSV", "csv", 2),
                ("quoted", "CSV with quoted text", "quoted.csv", 4),
                ("crlf", "CSV with CRLF", "crlf.csv", 4),
            )
        },
    }
