"""Fits matplotlib's SVG into a page, beside other charts and other reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

from markupsafe import Markup

from fairchecks._report.render.html.markup import text

_LINK = "{http://www.w3.org/1999/xlink}href"
_FONT_FAMILY = re.compile(r"font-family:[^;]*;? ?")
# Before 3.10, matplotlib writes the shorthand.
_FONT = re.compile(r"font: (?:(\d+) )?([\d.]+px)[^;]*")
_DIGITS = re.compile(r"(\.\d\d)\d+")


def inline(svg: str, texts: Mapping[str, tuple[str, str]], description: str, kind: str) -> Markup:
    """Rewrite a chart with no ids, which could clash, and no style sheet, which would leak.

    Args:
        svg: The chart. It holds none of the user's text.
        texts: For each token in it, the text to show and the whole text.
        description: What the chart shows, for a screen reader.
        kind: Its class in the page's style sheet.
    """
    root = ElementTree.fromstring(svg)
    shapes = {f"#{each.get('id')}": each.get("d", "") for each in root.iterfind(".//{*}defs/*")}

    def markup(element: ElementTree.Element) -> Iterator[str]:
        name, get = element.tag.rpartition("}")[2], element.attrib.get
        style = _FONT.sub(_longhand, _FONT_FAMILY.sub("", get("style", "")))
        if name in ("svg", "g"):
            for child in element:
                yield from markup(child)
        elif name == "path":
            yield f'<path d="{_tidy(get("d", ""))}" style="{style}"/>'
        elif name == "use":
            moved = _tidy(f"translate({get('x', 0)} {get('y', 0)})")
            yield f'<path d="{_tidy(shapes[element.attrib[_LINK]])}" transform="{moved}" '
            yield f'style="{style}"/>'
        elif name == "text":
            shown, whole = texts.get(element.text or "", (element.text or "",) * 2)
            place = " ".join(f'{k}="{_tidy(v)}"' for k in ("x", "y", "transform") if (v := get(k)))
            tip = "" if shown == whole else f"<title>{text(whole)}</title>"
            yield f'<text {place} style="{style}">{text(shown)}{tip}</text>'

    return Markup(
        f'<svg viewBox="{root.get("viewBox")}" role="img" aria-label="{text(description)}" '
        f'class="{kind}" stroke-linejoin="round">{"".join(markup(root))}</svg>'
    )


def _longhand(font: re.Match[str]) -> str:
    return f"font-weight: {font[1] or 400}; font-size: {font[2]}"


def _tidy(numbers: str) -> str:
    return _DIGITS.sub(r"\1", " ".join(numbers.split()))
