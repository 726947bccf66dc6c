"""Leaves no earlier report in place where a command stops before it has cleared its outputs.

A mistyped flag stops it before any flag is known, so the words of the command line are read here.
"""

from __future__ import annotations

import difflib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from fairchecks._cli.gate import suite_files
from fairchecks._cli.output import has_cleared, known_outputs, say_set_aside
from fairchecks._files.inputs import Inputs
from fairchecks._outputs import ReportFiles
from fairchecks._storage.locations import locate
from fairchecks.errors import DataError, SpecError, StorageError

_SHORT = ("-o", "--o", "--out")
_WITHOUT_REPORTS = ("tally", "export", "contract", "template", "schema")


@contextmanager
def no_stale_reports(words: Sequence[str]) -> Iterator[None]:
    """Set earlier reports aside, if the command fails early."""
    has_cleared.set(False)
    try:
        yield
    except (Exception, SystemExit) as stop:
        has_failed = not isinstance(stop, SystemExit) or stop.code
        if has_failed and words and words[0] not in _WITHOUT_REPORTS:
            _set_aside(words)
        raise


def _set_aside(words: Sequence[str]) -> None:
    given: dict[str, list[str]] = defaultdict(list)
    words = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    for before, word in itertools.pairwise(words):
        is_output = difflib.get_close_matches(before, ["--output"], cutoff=0.8) or before in _SHORT
        given["--output" if is_output and before[0] == "-" else before].append(word)
    suites = suite_files(*given["--suite"], *given["--contract"])
    inputs = Inputs((), [*given["--baseline"], *given["render"]], suites, is_complete=False)
    # A flag that lacks its value takes --output for that, so the command may not know of one.
    cleared = known_outputs.get() if has_cleared.get() else ()
    for name in (name for name in given["--output"] if name not in cleared):
        # The error that stopped the command matters more.
        with suppress(OSError, ImportError, DataError, SpecError, StorageError):
            ReportFiles({locate(name, "The output"): "text"}, say_set_aside).retire(inputs)
