"""A matplotlib figure that becomes inline SVG.

Users' text never reaches matplotlib, which would read `$` as a formula and lacks most scripts.
It draws a token, and the text takes the token's place in the SVG, where the browser sets it.
"""

from __future__ import annotations

import functools
import io
import threading
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from markupsafe import Markup

from fairchecks._report.render.html.svg import inline
from fairchecks._util.text import printable, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Arguments = ParamSpec("Arguments")
# Keyword arguments for a line or its marks.
Style = dict[str, Any]

# A chart is drawn twice, and the page shows the one that fits: that for a phone, or the other.
WIDTH, NARROW = 788, 358
INK, SOFT, RULE, BAND = "#1c2530", "#535f6d", "#e3e7eb", "#d5e8f5"
# Okabe and Ito's blue and vermilion stay apart for colour-blind readers. Shapes repeat each colour.
BLUE, VERMILION, ORANGE = "#0072b2", "#d55e00", "#b87e00"
EDGE = "#8fbbd9"
MARKS: dict[str | None, Style] = {
    None: {"marker": "o", "color": INK, "markersize": 7},
    "pass": {"marker": "o", "color": BLUE, "markersize": 7},
    "fail": {"marker": "D", "color": VERMILION, "markersize": 7},
    "inconclusive": {"marker": "s", "color": ORANGE, "markersize": 7, "markerfacecolor": "white"},
}

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 12,
    "text.color": INK,
    "axes.axisbelow": True,
    "axes.edgecolor": SOFT,
    "axes.labelcolor": SOFT,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "grid.color": RULE,
    "lines.linewidth": 2,
    **{f"{axis}tick.color": SOFT for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
}
# matplotlib's settings are global, so only one chart at a time may borrow them.
_SETTINGS = threading.Lock()
_LETTER = 6.6


def can_draw() -> bool:
    """Whether matplotlib is installed."""
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        return False
    return True


class Canvas:
    """A figure that is laid out in pixels from its top left corner."""

    def __init__(self, width: int) -> None:
        from matplotlib.figure import Figure
        from matplotlib.transforms import Affine2D

        self.width, self.is_narrow = width, width < WIDTH
        self.figure = Figure(dpi=72, frameon=False)
        self.texts: dict[str, tuple[str, str]] = {}
        self._flip = Affine2D()
        self._pixels = self._flip + self.figure.transFigure
        self._height = 1.0

    def size(self, height: float) -> None:
        """Set the height, before anything is placed."""
        self._height = height
        self.figure.set_size_inches(self.width / 72, height / 72)
        self._flip.scale(1 / self.width, -1 / height).translate(0, 1)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add a pair of axes."""
        bottom = 1 - (top + height) / self._height
        box = left / self.width, bottom, width / self.width, height / self._height
        axes = self.figure.add_axes(box, facecolor="none")
        axes.locator_params(nbins=4 if self.is_narrow else 5, steps=[1, 2, 5, 10])
        return axes

    def token(self, text: str, room: float = WIDTH) -> str:
        """Return what matplotlib draws in place of a text, which is cut to fit so many pixels."""
        whole = cut = printable(text)
        room = min(room, self.width)
        for length in range(min(len(whole), int(room / _LETTER) + 8), 4, -1):
            if _width(cut := shorten(whole, length)) <= room:
                break
        token = f"@{len(self.texts)}"
        self.texts[token] = cut, whole
        return token

    def write(self, x: float, y: float, text: str, room: float = WIDTH, **style: Any) -> None:
        """Put a line of text, centred on a height."""
        self.figure.text(x, y + 4, self.token(text, room), transform=self._pixels, **style)

    def key(self, x: float, y: float, entries: Sequence[tuple[str, Style]]) -> None:
        """Name the styles of lines or marks, in a column that reaches to the right edge."""
        from matplotlib.lines import Line2D

        for at, (name, style) in enumerate(entries):
            ends = [x + 12] if "marker" in style else [x, x + 24]
            line = Line2D(ends, [y + 20 * at] * len(ends), transform=self._pixels, **style)
            self.figure.add_artist(line)
            self.write(x + 31, y + 20 * at, name, self.width - x - 31)


def _width(text: str) -> float:
    """Guess a text's width in pixels, generously, since the reader's font is unknown."""

    def letters(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF" or char in "MWmw@%…":
            return 1.85
        return 1.3 if char.isupper() else 0.6 if char in " .,:;'()-ijlt" else 1.05

    return _LETTER * sum(map(letters, text))


def chart(draw: Callable[Concatenate[Canvas, Arguments], str]) -> Callable[Arguments, Markup]:
    """Turn a function that draws, and describes what it drew, into one that gives SVG.

    Without matplotlib it gives nothing.
    """

    @functools.wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
        if not can_draw():
            return Markup()
        import matplotlib.style

        def version(width: int, kind: str) -> Markup:
            file = io.StringIO()
            with _SETTINGS, matplotlib.style.context(["default", _STYLE]):
                canvas = Canvas(width)
                description = draw(canvas, *args, **kwargs)
                canvas.figure.savefig(file, format="svg")
            return inline(file.getvalue(), canvas.texts, description, kind)

        return version(WIDTH, "fc-wide") + version(NARROW, "fc-narrow")

    return drawn
