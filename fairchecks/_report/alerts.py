"""Tells others of a report: the log after every evaluation, and people through Apprise."""

from __future__ import annotations

import logging
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal, NamedTuple

from fairchecks._records import Result
from fairchecks._report.words import headline, status, waiver_lines
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import counted, printable, series, shorten
from fairchecks.errors import FairnessWarning

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_LOG = logging.getLogger("fairchecks")
_LOG.addHandler(logging.NullHandler())


def logged(report: Report) -> Report:
    """Log a report, and return it. Its text is made only if a handler wants it."""
    level = logging.INFO if report.passed else logging.WARNING
    _LOG.log(level, "%s", report, extra={"report": report})
    return report


class Alert(NamedTuple):
    """A short message. `kind` is Apprise's word for how urgent it is."""

    title: str
    lines: list[str]
    kind: Literal["failure", "warning"]


# Chat services take about 2,000 characters.
_MOST_CHECKS, _LONGEST_LINE, _LONGEST_NAME = 3, 400, 120


def _cut(text: str, width: int = _LONGEST_NAME) -> str:
    """End a long text after a whole sentence, or else after a whole word."""
    if len(text) <= width:
        return text
    if (end := text.rfind(". ", 0, width - 1)) > width // 2:
        return f"{text[:end]}. …"
    words = textwrap.shorten(text, width, placeholder=" …", break_on_hyphens=False)
    return shorten(text, width) if words == "…" else words


def _owners(owners: Iterable[str | None]) -> list[str]:
    """Give a sentence that names them, if there are any."""
    names = [*dict.fromkeys(_cut(owner) for owner in owners if owner)]
    return [f"Owner{'s' * (len(names) > 1)}: {series(names)}."] if names else []


def alert_of_error(problem: str, name: str, owners: Sequence[str | None]) -> Alert:
    """Return what people must be told of a suite whose checks could not run."""
    lines = [problem, *_owners(owners)]
    return Alert(f"The checks of {_cut(name)} could not run", lines, "failure")


def alert_of(report: Report) -> Alert | None:
    """Return what people must be told of a report, if anything."""
    blocking = [result for result in report.results if result.blocking]
    expiring = [
        result for result in report.results if not result.blocking and has_expiring_waiver(result)
    ]
    if not (results := blocking + expiring):
        return None
    name = _cut(report.suite_name or results[0].name)
    title = f"{name} is blocked" if blocking else f"{name} has a waiver that is about to expire"
    lines = [f"{headline(report)}.", *([f"As of {report.as_of}."] if report.as_of else [])]
    for result in results[:_MOST_CHECKS]:
        lines += ["", f"{status(result)}: {_cut(result.name)}"]
        lines += [result.message] if result.blocking else []
        lines += _owners([result.owner])
        lines += waiver_lines(result)[:_MOST_CHECKS]
    if others := results[_MOST_CHECKS:]:
        lines += ["", f"See the report for {counted(len(others), 'more check')}."]
        lines += _owners(result.owner for result in others)
    return Alert(title, lines, "failure" if blocking else "warning")


def has_expiring_waiver(result: Result) -> bool:
    """Whether a waiver of the check was in its last days when the check ran."""
    waivers = (result.waiver, *result.other_waivers)
    return any(waiver and waiver.days_left is not None for waiver in waivers)


def notify(report: Report, urls: str | Iterable[str]) -> bool:
    """Send a report's alert, warn of whatever goes wrong, and say whether it was delivered."""
    alert = alert_of(report)
    problems = send(alert, urls)
    for problem in problems:
        warnings.warn(problem, FairnessWarning, stacklevel=3)
    return alert is not None and not problems


def send(alert: Alert | None, urls: str | Iterable[str] | None) -> list[str]:
    """Send an alert, and return a sentence for each thing that went wrong. None holds a URL.

    With no alert the URLs are still read, so that a mistake shows before the night that matters.
    """
    try:
        with _no_logs():
            return list(_send(alert, urls))
    except ImportError as error:
        return [str(error)]
    except Exception as error:  # whose text could hold a URL
        return [f"An unexpected {type(error).__name__} kept the alert from being sent."]


# Apprise's own way of splitting drops a mistyped URL, or takes it for a part of its neighbour.
# A comma may also stand inside a URL, between its recipients.
_BETWEEN_URLS = re.compile(r"[,;]*\s[\s,;]*|[,;]+(?=\w+(?::/|//))")


def _send(alert: Alert | None, urls: str | Iterable[str] | None) -> Iterator[str]:
    with needs_extra("notify", "apprise", "Sending an alert"):
        import apprise

    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    texts = [urls] if isinstance(urls, str) else [*(urls or ())]
    listed = [url for text in texts for url in _BETWEEN_URLS.split((text or "").strip())]
    added = [url and services.add(url) for url in listed]
    if not (added and all(added)):
        yield (
            "A URL for alerts is missing, or is none that Apprise can use, so no alert goes "
            "there. Try it with: apprise --dry-run -vv -b test URL"
        )
    if alert is None:
        return
    body = "\n".join(_harmless(_cut(line, _LONGEST_LINE)) for line in alert.lines)
    for service in services:
        if not apprise.Apprise(service).notify(body, _harmless(alert.title), alert.kind, "text"):
            yield (
                f"The alert could not be sent through {service.service_name}. To see why, run: "
                "apprise -vv -b test URL"
            )


# Services have no common way to escape a mention or a link, and many find links in plain text.
# So the characters that begin one become their full-width forms.
_ACTIVE = re.compile(r"[@<\[#]|:(?=[^\s0-9])")
_FULL_WIDTH = 0xFEE0
_DOT_OF_A_HOST = re.compile(r"(?<=\S)[.\u3002\uff0e\uff61](?=[^\W\d]|[0-9]+\.[0-9])")


def _harmless(text: str) -> str:
    """Keep users' text from mentioning anyone, or linking anywhere."""
    text = _DOT_OF_A_HOST.sub("(.)", printable(text))
    return _ACTIVE.sub(lambda match: chr(ord(match[0]) + _FULL_WIDTH), text)


_is_sending = ContextVar("is_sending", default=False)


@contextmanager
def _no_logs() -> Iterator[None]:
    """Drop what is logged while sending, since Apprise and urllib3 log URLs with their tokens.

    The filter is on the handlers, where it meets every library. Other threads log as before.
    """

    def is_kept(_: logging.LogRecord) -> bool:
        return not _is_sending.get()

    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = {handler for logger in loggers for handler in getattr(logger, "handlers", ())}
    token = _is_sending.set(True)
    for handler in handlers:
        handler.addFilter(is_kept)
    try:
        yield
    finally:
        _is_sending.reset(token)
        for handler in handlers:
            handler.removeFilter(is_kept)
