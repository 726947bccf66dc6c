"""The report of a whole suite."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from fairchecks._records import Conflict, Format, Result, plain, refuse_same_ids
from fairchecks._report.loading import read_report, version_of
from fairchecks._report.messages.words import headline
from fairchecks._report.render.json import to_json
from fairchecks._storage.documents import read_stored
from fairchecks._storage.locations import (
    Name,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._util.pickles import through_dict
from fairchecks._version import __version__

if TYPE_CHECKING:
    import polars as pl

METHOD = "Clopper-Pearson intervals combined by MOVER; each bound is one-sided"


@dataclass(frozen=True, repr=False)
class Report:
    """What a suite found in a table. It holds counts, and never a row.

    Attributes:
        results: One result for each check, in the suite's order.
        rows: The number of rows that were read.
        suite_name: The suite's name, if it has one.
        suite_digest: A hash of the checks with all their options.
        notes: What was assumed in reading files.
        created: When the suite was evaluated.
        library_version: The version of fairchecks that evaluated it.
        method: How the bounds were computed.
        conflicts: The criteria that cannot hold at once in this table.
        tables: Further figures by title, which belong to no one check.
        hidden_under: The size under which counts were hidden, if they were.
        about: What the user said of the run, such as the model, the period and the author.
        sources: The files and tables that were read. Each has a `name`, and where those are
            known its `bytes`, `modified`, `version` and `sha256`.
    """

    results: tuple[Result, ...]
    rows: int
    suite_name: str | None
    suite_digest: str
    notes: tuple[str, ...] = ()
    created: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC), compare=False)
    library_version: str = __version__
    method: str = METHOD
    conflicts: tuple[Conflict, ...] = ()
    tables: Mapping[str, tuple[Mapping[str, Any], ...]] = field(default_factory=dict)
    hidden_under: int | None = None
    # The notes, of the report and of its results, that `hide_counts` may keep.
    _shareable_notes: tuple[str, ...] = field(default=(), compare=False)
    about: Mapping[str, str] = field(default_factory=dict)
    sources: tuple[Mapping[str, str | int | None], ...] = field(default=(), compare=False)

    @classmethod
    def load(cls, path: Name, *, storage_options: StorageOptions | None = None) -> Report:
        """Open a report that was saved as JSON, by its path or URL.

        Raises:
            DataError: If the file is no report, is damaged, or comes from a newer release.
        """
        return read_report(cls, *read_stored(path, "report", storage_options))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Report:
        """Make a report from what `to_dict` gave."""
        return read_report(cls, data, "The report")

    def hide_counts(self, under: int) -> Report:
        """Return a copy to share, with the same verdicts and no count of fewer than `under` people.

        A group with such a count loses all its figures, and so do as many other groups as it takes
        to keep totals from giving them away. Further tables are left out.
        """
        from fairchecks._report.redaction.hiding import hide_counts

        return hide_counts(self, under)

    def __reduce__(self) -> tuple[Any, ...]:
        return through_dict(self)

    @property
    def passed(self) -> bool:
        """Whether nothing blocks."""
        return not any(result.blocking for result in self.results)

    def __bool__(self) -> NoReturn:
        raise TypeError("A report is neither true nor false. Use report.passed.")

    def __repr__(self) -> str:
        return f"<Report: {headline(self)}>"

    def __str__(self) -> str:
        return self.render()

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain values that are strict JSON."""
        return {
            "version": version_of(self.results),
            "passed": self.passed,
            "rows": self.rows,
            "suite_name": self.suite_name,
            "suite_digest": self.suite_digest,
            "created": self.created.isoformat(timespec="seconds"),
            "library_version": self.library_version,
            "method": self.method,
            "notes": list(self.notes),
            "results": [result.to_dict() for result in self.results],
            "conflicts": plain(self.conflicts),
            "tables": plain(self.tables),
            "hidden_under": self.hidden_under,
            "about": dict(self.about),
            "sources": plain(self.sources),
        } | ({"shareable_notes": list(self._shareable_notes)} if self._shareable_notes else {})

    def metrics(self) -> dict[str, float]:
        """Return the figures by names of letters, digits and underscores, as for MLflow.

        They are `passed` and `rows` and, after each result's `id`, `_passed`, `_blocking`,
        `_value`, `_lower` and `_upper`. A figure that is undefined or hidden is left out.

        Raises:
            SpecError: If two checks have one `id`.
        """
        refuse_same_ids(result.name for result in self.results)
        found: dict[str, float | None] = {"passed": self.passed, "rows": self.rows}
        for result in self.results:
            own = {"passed": result.verdict == "pass", "blocking": result.blocking}
            found |= {f"{result.id}_{k}": v for k, v in (own | plain(result.observed)).items()}
        return {name: float(value) for name, value in found.items() if value is not None}

    def to_polars(self, table: Literal["checks", "groups"] = "checks") -> pl.DataFrame:
        """Return a row for each of the `checks`, or for each metric of their `groups`."""
        from fairchecks._report import frames  # the command line may never need Polars

        if table not in ("checks", "groups"):
            raise ValueError(f"Unknown table {table!r}. Use checks or groups.")
        return (
            frames.of_checks(self.results) if table == "checks" else frames.of_groups(self.results)
        )

    def render(self, format: Format = "text") -> str:
        """Write the report as `text`, `json`, `markdown`, `junit` XML, an `html` page or `csv`."""
        # Each writer loads on first use, with the library that it needs.
        match format:
            case "text":
                from fairchecks._report.render.text import to_text

                return to_text(self)
            case "json":
                return to_json(self.to_dict())
            case "markdown":
                from fairchecks._report.render.markdown import to_markdown

                return to_markdown(self)
            case "junit":
                from fairchecks._report.render.junit import to_junit

                return to_junit(self)
            case "html":
                from fairchecks._report.render.html.report import to_html

                return to_html(self)
            case "csv":
                from fairchecks._report.render.csv import to_csv

                return to_csv(self.to_polars("groups"))
        raise ValueError(
            f"Unknown format {format!r}. Use text, json, markdown, junit, html or csv."
        )

    def _repr_html_(self) -> str:
        from fairchecks._report.render.html.report import to_html

        return to_html(self, is_document=False)
