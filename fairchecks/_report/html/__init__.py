"""The report as a page for people. It is drawn from a `Report` alone."""

from fairchecks._report.html.report import to_fragment, to_html

__all__ = ["to_fragment", "to_html"]
