"""The report as JUnit XML, for CI servers."""

from __future__ import annotations

from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fairchecks._report.messages import words
from fairchecks._util.text import inert_markup, printable

if TYPE_CHECKING:
    from fairchecks._report.report import Report


def to_junit(report: Report) -> str:
    """Write a test case for each check.

    A check that blocks is a failure. One that neither passes nor blocks is marked as skipped,
    which is the only state in JUnit that is neither green nor red.
    """
    name = printable(report.suite_name or "fairchecks")
    failures = sum(result.blocking for result in report.results)
    unpassed = sum(result.verdict != "pass" for result in report.results)
    totals = {"tests": str(len(report.results)), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", totals)
    suite = SubElement(
        root,
        "testsuite",
        totals,
        name=name,
        skipped=str(unpassed - failures),
        timestamp=report.created.strftime("%Y-%m-%dT%H:%M:%S"),
    )
    if report.about:
        properties = SubElement(suite, "properties")
        for key, value in report.about.items():
            SubElement(properties, "property", name=printable(key), value=printable(value))
    for result in report.results:
        case = SubElement(suite, "testcase", classname=name, name=printable(result.name))
        if result.blocking:
            detail = SubElement(case, "failure", message=result.message, type=result.verdict)
        elif result.verdict != "pass":
            detail = SubElement(
                case, "skipped", message=f"{words.status(result)}: {result.message}"
            )
        else:
            detail = SubElement(case, "system-out")
        conflicts = [each.message for each in report.conflicts if result.name in each.checks]
        detail.text = "\n  ".join([words.result_text(result), *conflicts])
    if report.notes:
        SubElement(suite, "system-out").text = "\n".join(map(printable, report.notes))
    return _document(root)


def error_to_junit(message: str) -> str:
    """Write one test case that holds an error, for a run whose checks could not run."""
    totals = {"tests": "1", "failures": "0", "errors": "1"}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name="fairchecks", skipped="0")
    case = SubElement(suite, "testcase", classname="fairchecks", name="The checks could not run")
    SubElement(case, "error", message=printable(message)).text = printable(message)
    return _document(root)


def _document(root: Element) -> str:
    indent(root)
    xml = inert_markup(tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'
