"""The value that a diagnosis gives."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import polars as pl

from fairchecks._report.messages.diagnosis import Part, parts_of
from fairchecks._report.messages.words import plain_name
from fairchecks._report.render import markdown
from fairchecks._report.render.csv import to_csv
from fairchecks._report.render.json import to_json
from fairchecks._report.report import Report
from fairchecks._util.text import inert, printable, shorten
from fairchecks.analysis._diagnose.changes import Change
from fairchecks.analysis._words import TextResult

_SHARES: dict[str, Any] = dict.fromkeys(("check", "column"), pl.String)
_SHARES |= {"explained": pl.Float64, "metric": pl.String}
_CHANGES: dict[str, Any] = dict.fromkeys(("column", "kind", "group"), pl.String)
_CHANGES |= {"before": pl.Float64, "after": pl.Float64, "value": pl.String}
_BAR, _WIDTH = 30, 100


class Finding(NamedTuple):
    """What the columns say of one check's gap."""

    check: str
    metric: str
    explained: Mapping[str, float | None]
    sentences: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(TextResult):
    """Which columns go with each failing gap. An association is no cause, and no justification.

    Attributes:
        report: The suite's report. Its tables hold the diagnosis too, and its page shows that.
    """

    report: Report = field(repr=False)
    _answer = "to_polars()"

    @classmethod
    def _of(
        cls,
        report: Report,
        findings: Sequence[Finding],
        changes: Sequence[Change],
        notes: Sequence[str],
    ) -> Diagnosis:
        """Put the findings into the report's tables."""
        shares = [
            (each.check, column, share, each.metric)
            for each in findings
            for column, share in each.explained.items()
        ]
        moved = [
            (c.column, c.kind, plain_name(c.group), *c.difference.shares[::-1], c.difference.value)
            for c in changes
        ]
        said = [(each.check, sentence) for each in findings for sentence in each.sentences]
        tables: dict[str, list[dict[str, Any]]] = {
            "diagnosis": [dict(zip(_SHARES, row, strict=True)) for row in shares],
            "changes": [dict(zip(_CHANGES, row, strict=True)) for row in moved],
            "diagnosis_notes": [
                {"check": check, "note": note}
                for check, note in [*said, *((None, n) for n in notes)]
            ],
        }
        return cls(
            replace(report, tables={**report.tables, **{k: (*v,) for k, v in tables.items()}})
        )

    def to_polars(self) -> pl.DataFrame:
        """Return each `check` and `column` with the share `explained`, the largest first.

        A share may be negative, or over 1. It is null for a proxy of the group. `metric` is that of
        the check's surest gap.
        """
        table = pl.DataFrame(self.report.tables["diagnosis"], _SHARES)
        return table.sort("explained", descending=True, nulls_last=True, maintain_order=True)

    @property
    def changes(self) -> pl.DataFrame:
        """What changed in a `column` for a `group` since the previous table, the largest first.

        The `kind` is `missing` or `distribution`. `before` and `after` are the shares of the group
        for which the column is `value`: of all its people, or of those with a value.
        """
        return pl.DataFrame(self.report.tables["changes"], _CHANGES)

    def render(self, format: Literal["text", "json", "markdown", "html", "csv"] = "text") -> str:
        """Write it as `text`, `markdown` or `csv`, or with its report as `json` or `html`."""
        match format:
            case "text":
                return f"{self}\n"
            case "markdown":
                return self._markdown()
            case "csv":
                return to_csv(self.to_polars())
            case "json":
                return to_json(self.report.to_dict())
            case "html":
                return self.report.render("html")
        raise ValueError(f"Unknown format {format!r}. Use text, json, markdown, html or csv.")

    def _parts(self) -> list[Part]:
        return parts_of(self.report.tables)

    def _markdown(self) -> str:
        blocks = []
        for check, sentences, shares in self._parts():
            blocks += [f"## {markdown.escape(check)}"] if check else []
            blocks.append("\n".join(f"- {markdown.escape(each)}" for each in sentences))
            rows = [(column, f"{share:.0%}") for column, share in shares]
            blocks += [markdown.table(("column", "share of the gap"), "lr", rows)] if rows else []
        return "\n\n".join(blocks) + "\n"

    def __str__(self) -> str:
        blocks = []
        for check, sentences, shares in self._parts():
            indent = "  " if check else ""
            lines = [printable(check)] if check else []
            lines += (
                textwrap.indent(textwrap.fill(each, _WIDTH - 2), indent) for each in sentences
            )
            blocks.append("\n".join(lines))
            names = [shorten(printable(column), 40) for column, _ in shares]
            bars = [
                f"  {name:{max(map(len, names))}}  {share:5.0%}  "
                + "#" * round(_BAR * min(share, 1.5))
                for name, (_, share) in zip(names, shares, strict=True)
            ]
            blocks += ["\n".join(map(str.rstrip, bars))] if bars else []
        return inert("\n\n".join(blocks))

    def _repr_html_(self) -> str:
        from fairchecks._report.render.html.diagnosis import to_fragment

        return to_fragment(self.report.tables)
