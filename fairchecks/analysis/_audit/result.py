"""The value that an audit gives."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import polars as pl

from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._records import Conflict, GroupRate, plain
from fairchecks._report.messages.words import extent, plain_name
from fairchecks._report.render.csv import to_csv
from fairchecks._report.render.json import to_json
from fairchecks._report.report import METHOD
from fairchecks._suite import Suite
from fairchecks._version import __version__
from fairchecks.analysis._advice import Recommendation
from fairchecks.analysis._audit import search
from fairchecks.analysis._audit.hiding import hide_counts
from fairchecks.analysis._audit.measure import CELLS, Section
from fairchecks.analysis._audit.starter import starter_suite
from fairchecks.analysis._audit.summary import summary

FORMAT_VERSION = 1
Format = Literal["text", "json", "markdown", "html", "csv"]

_FIGURES = ("value", "lower", "upper", "numerator", "denominator")


@dataclass(frozen=True, repr=False)
class Audit:
    """What an audit measured. It has no tolerance, and so no verdict. It holds counts, never a row.

    Attributes:
        rows: The number of rows that were read.
        options: The columns and options that were given.
        recommendation: The criterion for the use that was given, if one was.
        notes: What was assumed in reading files.
        created: When the audit was made.
        hidden_under: The size under which counts were hidden, if they were.
    """

    rows: int
    options: Mapping[str, Any]
    recommendation: Recommendation | None
    notes: tuple[str, ...]
    _sections: tuple[Section, ...]
    _groupings: tuple[Mapping[str, Any], ...]
    created: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC), compare=False)
    hidden_under: int | None = None
    _search: search.Search | None = None

    @property
    def confidence(self) -> float:
        """The level of the bounds."""
        return float(self.options.get("confidence", DEFAULT_CONFIDENCE))

    @property
    def groups(self) -> pl.DataFrame:
        """A row for each group: its people and its confusion matrix."""
        rows = [
            (
                plain_name(s.by),
                plain_name(group),
                size,
                *(s.confusion(group) or dict.fromkeys(CELLS)).values(),
            )
            for s in self._sections
            for group, size in s.people.items()
        ]
        cells = dict.fromkeys(CELLS, pl.Float64 if "weight" in self.options else pl.Int64)
        return _frame(rows, ("by", "group"), {"people": pl.Int64} | cells)

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each group and metric, with its bounds. The base rate is `prevalence`."""
        rows = [
            (plain_name(section.by), plain_name(group), metric, *_figures(rates[group]).values())
            for section in self._sections
            for metric, rates in section.rates.items()
            for group in section.people
        ]
        return _frame(rows, ("by", "group", "metric"), dict.fromkeys(_FIGURES, pl.Float64))

    @property
    def gaps(self) -> pl.DataFrame:
        """A row for each criterion: its widest difference and its lowest ratio, with bounds."""
        rows = [
            (
                plain_name(s.by),
                gap.name,
                *plain(gap.difference).values(),
                *plain(gap.ratio).values(),
            )
            for s in self._sections
            for gap in s.gaps
        ]
        names = [gap + end for gap in ("difference", "ratio") for end in ("", "_lower", "_upper")]
        return _frame(rows, ("by", "criterion"), dict.fromkeys(names, pl.Float64))

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        """The criteria that cannot hold at once in this table."""
        return tuple(conflict for section in self._sections for conflict in section.conflicts)

    @property
    def summary(self) -> tuple[str, ...]:
        """The few gaps with the strongest evidence, in words, the largest first.

        With several attributes, it ends with what a search of their subgroups found.
        """
        return (*summary(self), *(search.sentences(self._search) if self._search else ()))

    def hide_counts(self, under: int) -> Audit:
        """Return a copy to share, without the groups that have a count under `under`.

        As many other groups go as it takes to keep totals from giving them away.
        """
        return hide_counts(self, under)

    def starter_suite(self) -> Suite:
        """Return a suite to edit. Its tolerances are customary, and not fitted to these gaps."""
        return starter_suite(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as plain values that are strict JSON."""
        return {
            "version": FORMAT_VERSION,
            "kind": "audit",
            "rows": self.rows,
            "options": plain(self.options),
            "confidence": self.confidence,
            "created": self.created.isoformat(timespec="seconds"),
            "library_version": __version__,
            "method": METHOD,
            "notes": list(self.notes),
            "hidden_under": self.hidden_under,
            "summary": list(self.summary),
            "subgroups": plain(self._search),
            "recommendation": plain(self.recommendation),
            "sections": [_section(section) for section in self._sections],
        }

    def render(self, format: Format = "text") -> str:
        """Write the audit as `text`, `json`, `markdown` or `html`, or its metrics as `csv`."""
        from fairchecks.analysis._audit import html, text

        match format:
            case "text":
                return text.to_text(self)
            case "json":
                return to_json(self.to_dict())
            case "markdown":
                return text.to_markdown(self)
            case "html":
                return html.to_html(self)
            case "csv":
                return to_csv(self.metrics)
        raise ValueError(f"Unknown format {format!r}. Use text, json, markdown, html or csv.")

    def _repr_html_(self) -> str:
        from fairchecks.analysis._audit.html import to_html

        return to_html(self, is_document=False)

    def __bool__(self) -> NoReturn:
        raise TypeError("An audit has no verdict. To judge a table, evaluate a suite.")

    def __repr__(self) -> str:
        return f"<Audit of {extent(self.rows, [self.options])}>"

    def __str__(self) -> str:
        return self.render()


def _frame(rows: list[Any], names: Iterable[str], figures: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema={**dict.fromkeys(names, pl.String), **figures}, orient="row")


def _figures(row: GroupRate) -> dict[str, float | None]:
    return {name: getattr(row, name) for name in _FIGURES}


def _section(section: Section) -> dict[str, Any]:
    def named(rows: Iterable[GroupRate]) -> list[dict[str, Any]]:
        return [{"group": dict(r.group), "metric": r.metric, **_figures(r)} for r in rows]

    return {
        "by": list(section.by),
        "groups": [
            {
                "group": dict(zip(section.by, group, strict=True)),
                "people": size,
                "confusion": section.confusion(group),
                "metrics": {name: _figures(rates[group]) for name, rates in section.rates.items()},
            }
            for group, size in section.people.items()
        ],
        "gaps": [
            {
                "criterion": gap.name,
                "difference": plain(gap.difference),
                "ratio": plain(gap.ratio),
                "between": named(gap.ends),
            }
            for gap in section.gaps
        ],
        "conflicts": [
            {"criteria": list(c.checks), "base_rates": named(c.base_rates), "message": c.message}
            for c in section.conflicts
        ],
        "excluded": plain(section.excluded),
        "notes": list(section.notes),
        "tables": plain(section.tables),
    }
