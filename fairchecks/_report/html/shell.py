"""What surrounds the content of every page: styles, title and imprint."""

from __future__ import annotations

import datetime as dt
from functools import cache
from importlib import resources

from fairchecks._report.html.canvas import can_draw
from fairchecks._report.html.markup import Content, Html, join, tag, text

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_PAGE_STYLE = (
    "body{margin:0;background:#eef1f4}"
    "@media screen and (min-width:960px){body{padding:32px 0}}"
    "@media print{body{background:none}}"
    "@page{margin:16mm 14mm}"
)


@cache
def _style() -> str:
    return resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")


def document(title: str, body: Html) -> str:
    """Make a whole page, whose policy forbids scripts and every request."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{text(title)}</title>\n<style>\n{_PAGE_STYLE}\n{_style()}</style>\n</head>\n"
        f"<body>\n{tag('main', body, kind='page')}\n</body>\n</html>\n"
    )


def fragment(body: Html) -> str:
    """Make a part of someone else's page. Its styles reach nothing outside it."""
    # Without these classes, notebooks read what lies between two dollar signs as a formula.
    page = f'<div class="fc-page tex2jax_ignore mathjax_ignore">{body}</div>'
    return f"<style>\n{_style()}</style>\n{page}\n"


def masthead(kind: str, title: str, created: dt.datetime, *facts: str) -> Html:
    """Say what this is, of what, and when it was made."""
    when = f"{created.astimezone(dt.UTC):%Y-%m-%d %H:%M} UTC"
    return tag(
        "header",
        tag("p", kind, kind="eyebrow"),
        tag("h1", title),
        tag("p", " · ".join([*facts, when]), kind="aside"),
    )


def imprint(version: str, method: str, *more: Content) -> Html:
    """Say how the page was made, and how to get the charts if they are lacking."""
    install = tag("code", "pip install 'fairchecks[plots]'")
    lacking = join("This page has no charts, because they need matplotlib: ", install)
    return tag(
        "footer",
        None if can_draw() else tag("p", lacking),
        tag("p", f"Made by fairchecks {version}. Bounds: {method}. ", more),
    )
