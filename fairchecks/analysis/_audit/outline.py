"""The wording and the tables that all of an audit's formats share. Nothing here escapes markup."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import Observed
from fairchecks._report.messages import meanings, words
from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._spec.criteria import CRITERIA
from fairchecks._util.text import counted, printable
from fairchecks.analysis._audit.measure import CELLS, Gap, Section

if TYPE_CHECKING:
    from fairchecks.analysis._audit.result import Audit

NO_VERDICT = "An audit sets no limit, so it gives no verdict"

# The other rates are complements or blends of these, and stand in the JSON.
METRIC_TABLES = {
    "Decisions and errors": ("selection_rate", "true_positive_rate", "false_positive_rate"),
    "How often decisions are right": ("precision", "negative_predictive_value", "accuracy"),
    "Scores": ("mean_score", "auc", "calibration_error"),
}
_SHOWN_GAPS = (*CRITERIA, "accuracy", "auc", "mean_score", "prevalence")


class Cell(NamedTuple):
    """A figure, and a detail that stands beside or beneath it."""

    figure: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.figure} ({self.detail})" if self.detail else self.figure


class Grid(NamedTuple):
    """A table whose first `labels` columns are words, with the rows that did not fit counted."""

    title: str
    header: Sequence[str]
    rows: list[list[Cell]]
    labels: int = 1
    hidden: int = 0
    footnote: str = ""


def columns(section: Section) -> str:
    """Name a section's group columns."""
    return printable(" & ".join(section.by))


def title(name: str) -> str:
    """Name a gap in words."""
    if name == "prevalence":
        return "base rates"
    return (
        name.replace("_", " ") if name in CRITERIA else f"{ALL_METRICS[name].display_name} parity"
    )


def metric_words(metric: str) -> str:
    """Name a metric in words."""
    return "base rate" if metric == "prevalence" else ALL_METRICS[metric].display_name


def shown_gaps(section: Section) -> list[Gap]:
    """Return the gaps that are worth a reader's time."""
    return [gap for gap in section.gaps if gap.name in _SHOWN_GAPS]


def preamble(audit: Audit) -> list[str]:
    """Say how to read the figures."""
    options = audit.options
    metrics = {metric for section in audit._sections for metric in section.rates}
    lines = meanings.positives([(options, metrics)])
    lines.append(f"Beside each figure are its one-sided {words.level(audit.confidence)} bounds.")
    if "reference" in options:
        lines.append("Gaps are to the reference group.")
    if "weight" in options:
        lines.append("Rates and confusion matrices are weighted.")
    if "label" not in options:
        lines.append("With no label, errors cannot be measured.")
    if not options.keys() & {"prediction", "cutoff"}:
        lines.append("With no prediction and no cutoff, there are no decisions to measure.")
    return [" ".join(lines), *audit.notes]


def remarks(section: Section) -> list[str]:
    """List who was left out, and the notes."""
    # A group can lose different people to different figures. The most that it lost stands.
    ordered = sorted(section.excluded, key=lambda left: left.people or 0)
    most = {(*left.group.values(), left.reason): left for left in ordered}
    return [*words.exclusions(list(most.values())), *section.notes]


def group_grids(section: Section, most: int) -> Iterator[Grid]:
    """Tabulate the largest groups: their confusion matrices, and their metrics."""
    groups, hidden = list(section.people)[:most], max(len(section.people) - most, 0)
    names = [Cell(words.group_cell(dict(zip(section.by, g, strict=True)))) for g in groups]

    def figures(metrics: Sequence[str]) -> list[list[Cell]]:
        rows = ([section.rates[metric][group] for metric in metrics] for group in groups)
        return [[Cell(words.value(r), meanings.own_bounds(r)) for r in row] for row in rows]

    base = [metric for metric in ("prevalence",) if metric in section.rates]
    matrices = [section.confusion(group) or {} for group in groups]
    cells = [cell.replace("_", " ") for cell in CELLS if any(matrices)]
    rows = [
        [name, *(Cell(words.amount(n)) for n in (section.people[group], *matrix.values())), *rate]
        for name, group, matrix, rate in zip(names, groups, matrices, figures(base), strict=True)
    ]
    header = [columns(section), "people", *cells, *map(metric_words, base)]
    yield Grid("Confusion matrices" if cells else "Groups", header, rows, hidden=hidden)
    for heading, wanted in METRIC_TABLES.items():
        if metrics := [metric for metric in wanted if metric in section.rates]:
            rows = [[name, *row] for name, row in zip(names, figures(metrics), strict=True)]
            yield Grid(heading, [columns(section), *map(metric_words, metrics)], rows, 1, hidden)


def gap_grid(section: Section) -> Grid:
    """Tabulate each criterion's gap."""

    def cell(gap: Observed) -> Cell:
        upper = "any" if gap.upper is None else words.figure(gap.upper)
        bounds = "" if gap.lower is None else f"{words.figure(gap.lower)} to {upper}"
        is_hidden = gap.value is None and section.has_hidden
        return Cell(words.HIDDEN if is_hidden else words.figure(gap.value), bounds)

    rows = [
        [
            Cell(title(gap.name)),
            Cell(" over ".join(words.group_cell(row.group) for row in gap.ends)),
            cell(gap.difference),
            cell(gap.ratio) if gap.ends and ALL_METRICS[gap.ends[0].metric].is_count else Cell(""),
        ]
        for gap in shown_gaps(section)
    ]
    footnotes = {
        "equalized_odds": "Of a criterion's two metrics, the worse counts.",
        "calibration": "Calibration gives the worst group's own error.",
    }
    footnote = " ".join(footnotes[gap.name] for gap in section.gaps if gap.name in footnotes)
    header = "criterion", "widest for", "difference", "lowest ratio"
    return Grid("Gaps", header, rows, labels=2, footnote=footnote)


def cost_grids(section: Section) -> Iterator[Grid]:
    """Tabulate, from the frontier, the best that the score can do at half of each gap."""
    frontier = section.tables.get("frontier", ())
    utility = "money" if any(row["money"] is not None for row in frontier) else "accuracy"
    rows = []
    for now in (row for row in frontier if row["kind"] == "present" and row["gap"]):
        for kind in ("present", "one_cutoff", "cutoffs_by_group"):
            limit = now["gap"] if kind == "present" else now["gap"] / 2
            points = [r for r in frontier if (r["check"], r["kind"]) == (now["check"], kind)]
            if near := [row for row in points if row["gap"] <= limit]:
                best = max(near, key=lambda row: row[utility])
                cutoff = "" if best["cutoff"] is None else f"at {best['cutoff']:.6g}"
                figures = [words.figure(best["gap"]), words.percent(best["accuracy"])]
                figures += [f"{best['money']:,.0f}"] if utility == "money" else []
                way = Cell(kind.replace("_", " "), cutoff)
                rows.append([Cell(title(now["check"])), way, *map(Cell, figures)])
    if rows:
        header = ["criterion", "decided by", "difference", "accuracy", "value"][: len(rows[0])]
        notes = [row["note"] for row in section.tables.get("caveats", ())]
        footnote = " ".join(dict.fromkeys([LEGAL_WARNING, *notes]))
        yield Grid("The cost of halving each gap", header, rows, 2, footnote=footnote)


def more(grid: Grid) -> str:
    """Return what stands under a table."""
    cut = f"And {counted(grid.hidden, 'smaller group')} in the JSON." if grid.hidden else ""
    return f"{cut} {grid.footnote}".strip()
