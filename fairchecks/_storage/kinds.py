"""Tells what a file is by its own bytes, so that none is replaced by a file of another kind."""

from __future__ import annotations

import re
from typing import Literal

from fairchecks._storage.locations import Location
from fairchecks._util.text import printable
from fairchecks.errors import SpecError

Kind = Literal["Parquet file", "tally", "report"]

_LOOKED_AT_BYTES = 4096
_JSON = r'\s*\{\s*("version":\s*[0-9]+,\s*)?'
_JSON_REPORT = rf'{_JSON}"(passed":\s*(true|false)|kind":\s*"audit")'
_STARTS: dict[Kind, tuple[str, ...]] = {
    "Parquet file": ("PAR1",),
    "tally": (rf'{_JSON}"library_version":\s*"[^"]*",\s*"partitions":',),
    # An audit and a diagnosis count as reports, in every format.
    "report": (
        _JSON_REPORT,
        r"<!DOCTYPE html>[^\0]*default-src 'none'[^\0]*\.fc-",
        r'<\?xml [^>]*>\s*<testsuites (tests="[0-9]+" failures="[0-9]+" errors="[01]")>\s*'
        r"<testsuite \1 name=",
        r"check,by,segment,group,metric,|by,group,metric,value,lower,|check,column,explained,",
        r"# .*\s+\*\*(Audited .* no verdict\.\*\*|.*\*\*\s+\| Verdict \| Check \|)",
    ),
}
# Plain text begins with whatever the suite is called, so it is known by its last sentence.
_END_OF_A_REPORT = re.compile(
    r"((Blocked by [0-9]+ of|Nothing blocks in) [0-9,]+ checks? on [^:]*: [\w ,()]+"
    r"|so it gives no verdict|Not diagnosed: .*"
    r"|Shares overlap, and do not add up|so there is nothing to account for)\.$"
)


def holds(path: Location, kind: Kind) -> bool:
    """Whether there is a file of a kind."""
    if not path.resolve().is_file():
        return False
    with path.resolve().open("rb", 0) as file:
        start = file.read(_LOOKED_AT_BYTES).decode("latin-1")
        if any(re.match(pattern, start) for pattern in _STARTS[kind]):
            return True
        file.seek(max(file.seek(0, 2) - _LOOKED_AT_BYTES, 0))
        end = " ".join(file.read(_LOOKED_AT_BYTES).decode("latin-1").split())
    return kind == "report" and _END_OF_A_REPORT.search(end) is not None


def refuse_other_kind(path: Location, kind: Kind) -> None:
    """Refuse a place that has a file, unless that is empty or of the kind to be written."""
    place = path.resolve()
    if place.is_file() and place.stat().st_size and not holds(path, kind):
        raise SpecError(
            f"{printable(str(path))} exists and is no {kind}, so it is not replaced. Choose "
            "another name, or remove that file."
        )
