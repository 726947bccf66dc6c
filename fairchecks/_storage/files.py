"""Reads and writes small files whole, and never replaces one with a file of another kind."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fairchecks._storage.locations import Location, Name, Url, check_options, is_name, locate
from fairchecks._storage.stores import StorageOptions
from fairchecks._util.caps import STORED_BYTES, Cap
from fairchecks._util.text import printable, quote
from fairchecks.errors import DataError, SpecError

# A key that only this kind of document has.
_MARKS = {"tally": "groupings", "report": "results", "suite": "checks"}


def read_limited(path: Location, limit: Cap, kind: str, fault: type[Exception]) -> bytearray:
    """Read a file, a pipe or an object of at most so many bytes. Raise `fault` if that fails."""
    subject, most, raw = f"{kind} {printable(str(path))}", limit.value, bytearray()
    try:
        if isinstance(path, Url):
            size = path.stat().st_size
            raw += path.read_bytes() if size <= most else b""
        else:
            with path.open("rb") as file:
                while len(raw) <= most and (part := file.read(1 << 22)):
                    raw += part
            size = len(raw)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "that is not the name of a file"
        raise fault(f"Cannot read the {subject}: {cause}.") from error
    if size > most:
        raise fault(f"The {subject} is larger than {most:,} bytes. {limit.advice}")
    return raw


def read_stored(name: Name, kind: str, options: StorageOptions | None) -> tuple[Any, str]:
    """Return a file's values, and the words with which an error about it begins."""
    if not is_name(name):
        raise DataError(f"A {kind} is opened by its path, not from a {type(name).__name__}.")
    check_options(options, name)
    path = locate(name, f"The {kind}", options, DataError)
    raw = read_limited(path, STORED_BYTES, kind, DataError)
    subject = f"The {kind} {printable(str(path))}"
    try:
        data = json.loads(raw, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_once)
    except (ValueError, RecursionError):
        # The parser's own message could quote the file, which may be a table given by mistake.
        raise DataError(
            f"{subject} is damaged or cut short, or is no {kind} in JSON. Make it again."
        ) from None
    return data, subject


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


def check_kind(data: object, kind: str, newest: int, subject: str) -> Mapping[str, Any]:
    """Refuse another kind of document, or a version that this release does not know."""
    content = data if isinstance(data, Mapping) else {}
    other = next((name for name, key in _MARKS.items() if key in content), None)
    version = content.get("version")
    is_number = isinstance(version, int) and not isinstance(version, bool)
    if other in (kind, None) and is_number and content["version"] > newest:
        raise DataError(
            f"{subject} has version {quote(version)}, and this release reads up to version "
            f"{newest}. Upgrade fairchecks."
        )
    if other != kind:
        holds = f"holds a {other}" if other else f"is not a {kind} that fairchecks saved"
        raise DataError(f"{subject} {holds}. Check that it is the right file.")
    if not is_number or content["version"] < 1:
        raise DataError(f"{subject} is damaged: it has no version. Make it again.")
    return content


Format = Literal["text", "json", "markdown", "junit", "html", "csv", "prometheus", "disclosure"]
Kind = Literal["Parquet file", "tally", "report", "status page"]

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
        r"# HELP fairchecks_",
    ),
    "status page": (r'<!DOCTYPE html>[^\0]*<meta name="generator" content="fairchecks status">',),
}
# Plain text begins with whatever the suite is called, so it is known by its last sentence.
_END_OF_A_REPORT = re.compile(
    r"((Blocked by [0-9]+ of|Nothing blocks in) [0-9,]+ checks? on [^:]*: [\w ,()]+"
    r"|so it gives no verdict|Not diagnosed: .*"
    r"|[Ss]hares\soverlap,\sand\sdo\snot\sadd\sup|so there is nothing to account for)\.$"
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


_ACCESS_LIST = "system.posix_acl_access"
# What a writer that is killed leaves behind.
DRAFTS = f".{'[0-9a-f]' * 32}.tmp"


class Access(NamedTuple):
    """Who may use a file. One that replaces it must open to the same people."""

    status: os.stat_result
    access_list: bytes | None

    @classmethod
    def of(cls, path: Location) -> Access | None:
        """Read it from a local file, if there is one."""
        if not (isinstance(path, Path) and path.is_file()):
            return None
        with suppress(OSError, AttributeError):  # where there is no list, or the system has none
            return cls(path.stat(), os.getxattr(path, _ACCESS_LIST))
        return cls(path.stat(), None)

    def give_to(self, path: Path) -> None:
        """Set it on another file, as far as this user may."""
        mode = stat.S_IMODE(self.status.st_mode)
        for owner in (-1, self.status.st_uid):
            with suppress(OSError, AttributeError):
                os.chown(path, owner, self.status.st_gid)
        if path.stat().st_gid != self.status.st_gid:  # another group gets only what all others do
            path.chmod(mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3)
            return
        path.chmod(mode)
        if self.access_list:
            os.setxattr(path, _ACCESS_LIST, self.access_list)


def write_whole(path: Location, content: bytes, access: Access | None = None) -> None:
    """Write a file, with the access of one that was there before.

    An object, a device or a pipe needs no draft.
    """
    if isinstance(path, Url) or (path.exists() and not path.is_file()):
        path.write_bytes(content)
        return
    with replacing(path) as draft, draft.open("xb") as file:
        if access := Access.of(path) or access:  # before there is anything to read
            access.give_to(draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def make_folder(folder: Location) -> None:
    """Make a local folder and its parents. A store needs none."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Return the name of a draft beside a file, which then takes the file's place."""
    named, path = path, path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        if access := Access.of(path):
            access.give_to(draft)
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        error.filename = str(named)  # and not the draft
        raise
    finally:
        draft.unlink(missing_ok=True)


def sync(folder: Path) -> None:
    """Make a new name outlast a power cut, where the system allows that."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


_DESCRIPTORS = Path("/proc/self/fd")


@dataclass(frozen=True)
class Staged:
    """A staging file.

    Attributes:
        path: The name by which this process writes and reads it.
    """

    path: Path

    def flush(self) -> None:
        """Have it written to its disk."""
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())

    def put(self, target: Location) -> None:
        """Make it appear as a file or an object, all at once."""
        if isinstance(target, Url):
            target.upload(str(self.path))
            return
        make_folder(target.parent)
        if self._link(target):  # a new name needs no draft, which a kill could leave behind
            sync(target.parent)
            return
        with replacing(target) as draft:
            if not self._link(draft):
                Staged(shutil.copyfile(self.path, draft)).flush()

    def _link(self, name: Path) -> bool:
        """Give it a name, if that is free and on the same disk."""
        if self.path.parent != _DESCRIPTORS:
            return False
        descriptors = os.open(_DESCRIPTORS, os.O_RDONLY)
        try:
            self.flush()
            os.link(self.path.name, name, src_dir_fd=descriptors, follow_symlinks=True)
        except OSError:
            return False
        finally:
            os.close(descriptors)
        return True


@contextmanager
def staging(near: Path | None) -> Iterator[Staged]:
    """Make a staging file, on the disk of a path if that can be done without a name.

    Linux has such files, and removes them even if the process is killed. Elsewhere it lies in a
    temporary folder, since a reader of the destination's folder would take it for data.
    """
    folders = [next(filter(Path.is_dir, near.resolve().parents))] if near else []
    folders.append(Path(tempfile.gettempdir()))
    with ExitStack() as cleanup:
        for folder in folders if _DESCRIPTORS.is_dir() else ():
            with suppress(OSError):
                descriptor = os.open(folder, getattr(os, "O_TMPFILE", 0) | os.O_RDWR, 0o666)
                cleanup.callback(os.close, descriptor)
                path = _DESCRIPTORS / str(descriptor)
                break
        else:
            path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "staged")
        yield Staged(path)
