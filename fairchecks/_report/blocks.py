"""What a document is made of, and how that is written for a terminal and as Markdown.

The report, the audit and the diagnosis are each a list of these blocks. Text in a block is plain,
and each writer escapes it in its own way. `html.py` has the third writer.
"""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from fairchecks._records import Verdict
from fairchecks._util.text import counted, inert, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

WIDTH = 100

# How a block should strike the reader. The three verdicts have their colours.
Tone = Literal["plain", "aside", "strong", "pass", "fail", "inconclusive"]


class Badge(NamedTuple):
    """A verdict in words, such as `FAIL (waived)`."""

    words: str
    verdict: Verdict
    blocks: bool


class Paragraph(NamedTuple):
    """Some sentences, perhaps after a few words in bold."""

    text: str
    tone: Tone = "plain"
    lead: str = ""


class Bullets(NamedTuple):
    """A list of remarks, or a ranking."""

    items: Sequence[str]
    is_numbered: bool = False


class Detailed(NamedTuple):
    """A figure in a table, with a detail that stands beside or beneath it."""

    figure: str
    detail: str

    def __str__(self) -> str:
        return f"{self.figure} ({self.detail})" if self.detail else self.figure


class Grid(NamedTuple):
    """A table.

    Attributes:
        title: What it holds.
        header: The titles of its columns.
        rows: Its cells.
        labels: How many of the first columns hold words. The others hold figures.
        hidden: The number of rows that did not fit.
        tones: The tone of each row, if they have any.
        shows_title: Whether the title stands above it.
        whole_is_in: Where the hidden rows can be found.
        note: A line beneath it that explains its columns.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Detailed]]
    labels: int = 1
    hidden: int = 0
    tones: Sequence[Tone] = ()
    shows_title: bool = False
    whole_is_in: str = "the JSON report"
    note: str = ""

    def holds_figures(self, column: int) -> bool:
        """Whether a column is aligned to the right."""
        return column >= self.labels and self.header[column] not in ("", "verdict")

    @property
    def more(self) -> str:
        """The line that counts the hidden rows, if there are any."""
        return (
            f"And {counted(self.hidden, 'more row')} in {self.whole_is_in}." if self.hidden else ""
        )


class Section(NamedTuple):
    """Blocks under a heading. On a page, an `anchor` lets other blocks link to it."""

    title: str
    blocks: Sequence[Block]
    level: int = 2
    status: Badge | None = None
    anchor: str = ""


# Only a page has these.


class Figure(NamedTuple):
    """A chart with its caption. Without matplotlib the chart is empty, and nothing is shown."""

    chart: str
    caption: str


class Fold(NamedTuple):
    """Tables behind a title that opens them. They are printed only if open or `is_printed`."""

    title: str
    grids: Sequence[Grid]
    is_open: bool = False
    is_printed: bool = False


class Banner(NamedTuple):
    """The box that a reader sees first."""

    tone: Tone
    verdict: str
    lines: Sequence[str]


class Definitions(NamedTuple):
    """Terms, each with its meaning or value."""

    entries: Sequence[tuple[str, str]]


class Answer(NamedTuple):
    """A question and its answer, beside a verdict or a name. It may link to a section."""

    beside: Badge | str
    question: str
    paragraphs: Sequence[str]
    link_text: str = ""
    anchor: str = ""


class Answers(NamedTuple):
    """A list of answers."""

    items: Sequence[Answer]


Block = Paragraph | Bullets | Grid | Section | Figure | Fold | Banner | Definitions | Answers


def section(title: str, blocks: Iterable[Block], level: int = 2) -> list[Block]:
    """Return a section, or nothing if it would have nothing to say."""
    blocks = list(blocks)
    return [Section(title, blocks, level)] if blocks else []


def bullets(items: Iterable[str]) -> list[Block]:
    """Return a list, or nothing if it would be empty."""
    items = list(items)
    return [Bullets(items)] if items else []


# A terminal

_STYLES = {
    "plain": "",
    "aside": "dim",
    "strong": "bold",
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
}


def to_text(blocks: Iterable[Block], *, width: int = WIDTH, colour: bool = False) -> str:
    """Write blocks for a terminal or a log."""
    from rich.console import Console  # Rich is slow to import

    page = io.StringIO()
    console = Console(
        file=page,
        width=width,
        height=25,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        no_color=not colour,
    )
    previous = None
    for block in blocks:
        if previous is not None and Section in (type(previous), type(block)):
            console.print()
        for part in _renderables(block, width):
            console.print(part)
        previous = block
    return inert("".join(f"{line.rstrip(' ')}\n" for line in page.getvalue().splitlines()))


def _renderables(block: Block, width: int) -> Iterator[RenderableType]:
    """Users' text goes in as `Text`, in which Rich reads no markup."""
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    match block:
        case Section(title, blocks, _, status):
            heading = Text(printable(title), "bold")
            if status:
                is_mild = status.verdict == "fail" and not status.blocks
                style = _STYLES["inconclusive" if is_mild else status.verdict]
                heading = Text.assemble((status.words, f"bold {style}"), "  ", heading)
            yield heading
            for part in (part for inner in blocks for part in _renderables(inner, width - 2)):
                yield Padding(part, (0, 0, 0, 2), expand=False)
        case Paragraph(text, tone, lead):
            yield Text.assemble((f"{lead} " if lead else "", "bold"), (text, _STYLES[tone]))
        case Bullets(items, is_numbered=False):
            yield from (Text(item, "dim") for item in items)
        case Bullets(items):
            ranking = Table.grid(padding=(0, 1))
            for number, item in enumerate(items, 1):
                ranking.add_row(f"{number}.", Text(item))
            yield ranking
        case Grid():
            yield Text(" ")
            yield from [Text(block.title, "bold")] if block.shows_title else []
            yield _terminal_table(block, width)
            yield from (Text(line, "dim") for line in (block.more, block.note) if line)
        case _:
            raise TypeError(f"Only a page can show a {type(block).__name__}.")


def _terminal_table(grid: Grid, width: int) -> RenderableType:
    from rich.table import Table
    from rich.text import Text

    rows = [[str(cell) for cell in row] for row in grid.rows]
    columns = list(zip(grid.header, *rows, strict=True))
    is_too_wide = sum(max(map(len, column)) + 2 for column in columns) - 2 > width
    table = Table(box=None, header_style="dim", pad_edge=False, show_header=any(grid.header))
    for position, (title, *cells) in enumerate(columns):
        if grid.holds_figures(position):
            # A long title wraps, so that the figures need not.
            most = max(map(len, [*cells, *title.split()])) if is_too_wide else None
            table.add_column(Text(title), justify="right", overflow="fold", max_width=most)
        else:
            table.add_column(Text(title), overflow="fold")
    for row, tone in itertools.zip_longest(rows, grid.tones):
        table.add_row(*map(Text, row), style=_STYLES[tone or "plain"])
    return table


# Markdown

# Markup, and what GitHub turns into links, mentions, emoji or formulas.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~#$@!]|&(?=\S)|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE
)


def to_markdown(blocks: Iterable[Block]) -> str:
    """Write blocks for a pull request or a job's summary."""
    return "\n\n".join(part for block in blocks for part in _markdown(block)) + "\n"


def _markdown(block: Block) -> Iterator[str]:
    match block:
        case Section(title, blocks, level, status):
            yield f"{'#' * level} {f'{status.words}: ' if status else ''}{_escape(title)}"
            yield from (part for inner in blocks for part in _markdown(inner))
        case Paragraph(text, "strong"):
            yield f"**{_escape(text)}**"
        case Paragraph(text, _, lead):
            yield (f"**{_escape(lead)}** " if lead else "") + _escape(text)
        case Bullets(items, is_numbered):
            yield "\n".join(f"{'1.' if is_numbered else '-'} {_item(item)}" for item in items)
        case Grid():
            yield from [f"### {_escape(block.title)}"] if block.shows_title else []
            rule = [
                "---:" if block.holds_figures(column) else "---"
                for column in range(len(block.header))
            ]
            header, *rows = (
                [_escape(str(column)) for column in row] for row in (block.header, *block.rows)
            )
            yield "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
            yield from (_escape(line) for line in (block.more, block.note) if line)
        case _:
            raise TypeError(f"Only a page can show a {type(block).__name__}.")


def _escape(text: str) -> str:
    """Make text stay text."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _item(text: str) -> str:
    """Escape the start of a list's item too, where a dash or a number would begin another list."""
    return re.sub(r"^([0-9]*)([-+.)])", r"\1\\\2", _escape(text))
