"""Fills the templates. Any string is text there, unless it is `Markup`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from fairchecks._report.messages import words
from fairchecks._util.text import counted, inert_markup, printable

# Enough for any reader, and few enough for a browser.
MOST_ROWS = 500

# A name in Hebrew or Arabic would carry the figures beside it into its own direction.
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+(?: [\u0590-\u08ff]+)*")


class Figure(NamedTuple):
    """A chart with its caption. Without matplotlib the chart is empty, and nothing is shown."""

    chart: Markup
    caption: str


class Table(NamedTuple):
    """A table whose first `labels` columns are words, with the rows that did not fit counted."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    labels: int = 1
    hidden: int = 0


def text(value: str) -> Markup:
    """Escape text for an attribute, a title or a chart."""
    return Markup(inert_markup(str(escape(printable(value)))))


def capital(name: str) -> str:
    """Begin with a capital, and keep those that are there, as in AUC."""
    return name[:1].upper() + name[1:]


def _finalize(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", str(text(value))))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(text=text, capital=capital, counted=counted)
    environment.globals.update(words=words, MOST_ROWS=MOST_ROWS)
    return environment


def render(template: str, **context: object) -> str:
    """Fill one of the files in `templates`."""
    return _environment().get_template(template).render(context)
