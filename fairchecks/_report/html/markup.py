"""Builds HTML in which any string is text, unless it was made here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeAlias

from fairchecks._text import counted, inert_markup, printable

# Enough for any reader, and few enough for a browser.
MOST_ROWS = 500

# A name in Hebrew or Arabic would carry the figures beside it into its own direction.
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+(?: [\u0590-\u08ff]+)*")


class Html(str):
    """Markup that is safe as it stands."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def text(words: str) -> str:
    """Escape text for an element or an attribute."""
    return inert_markup(escape(printable(words)))


def join(*content: Content) -> Html:
    """Put content in a row, escaping all that is not `Html`."""
    parts = []
    for part in filter(None, content):
        if isinstance(part, Html):
            parts.append(str(part))
        elif isinstance(part, str):
            parts.append(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", text(part)))
        else:
            parts.append(join(*part))
    return Html("".join(parts))


def tag(name: str, *content: Content, kind: str = "", **attributes: str | None) -> Html:
    """Make an element. `kind` lists its classes, less their prefix."""
    classes = {"class": " ".join(f"fc-{each}" for each in kind.split()) or None}
    spelt = "".join(
        f' {key.replace("_", "-")}="{text(value)}"'
        for key, value in (classes | attributes).items()
        if value is not None
    )
    end = "\n" if name in ("section", "div", "p", "tr", "li", "figure") else ""
    return Html(f"<{name}{spelt}>{join(*content)}</{name}>{end}")


def bullets(items: Iterable[Content], kind: str = "notes") -> Html:
    """Make a list, or nothing if there are no items."""
    listed = [tag("li", item) for item in items]
    return tag("ul", listed, kind=kind) if listed else Html()


def table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[Content]],
    *,
    labels: int = 1,
    hidden: int = 0,
) -> Html:
    """Make a table whose first `labels` columns are words, and whose others are figures."""

    def cell(name: str, at: int, content: Content, scope: str | None) -> Html:
        return tag(name, content, kind="figure" if at >= labels else "", scope=scope)

    head = tag("tr", (cell("th", at, name, "col") for at, name in enumerate(header)))
    body = [
        tag(
            "tr",
            cell("th", 0, first, "row"),
            (cell("td", at, each, None) for at, each in enumerate(others, 1)),
        )
        for first, *others in rows[:MOST_ROWS]
    ]
    hidden += len(rows) - len(body)
    more = f"And {counted(hidden, 'more row')} in the JSON report." if hidden else None
    grid = tag("table", tag("thead", head), tag("tbody", body), aria_label=title)
    return join(tag("div", grid, kind="scroll"), more and tag("p", more, kind="aside"))


def fold(title: str, *content: Content, shut: bool = True, printed: bool = False) -> Html:
    """Put content behind a title that opens it. On paper it appears only if open or `printed`."""
    kind = "printed" if printed else ""
    return tag("details", tag("summary", title), content, kind=kind, open=None if shut else "")


def figure(chart: Html, *caption: Content) -> Html:
    """Give a chart its caption. Where there is no chart, give nothing."""
    if not chart:
        return chart
    return tag("figure", tag("div", chart, kind="scroll"), tag("figcaption", caption))


def section(title: Content, *content: Content) -> Html:
    """Make a part of the page, or nothing if it has no content."""
    body = join(*content)
    return body and tag("section", tag("h2", title), body)


def capital(words: str) -> str:
    """Begin with a capital, and keep those that are there, as in AUC."""
    return words[:1].upper() + words[1:]
