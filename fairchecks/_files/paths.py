"""Which files a list of names means: files, folders, globs and Hive partitions."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fairchecks._files.file import MARKER, NO_TABLES, STANDARD_INPUT, File, is_stream
from fairchecks._files.managed import Surroundings, refuse_folder, table_format
from fairchecks._files.objects import expand_url, matches, would_read_url
from fairchecks._storage.locations import (
    Location,
    Name,
    locate,
)
from fairchecks._storage.objects import Url
from fairchecks._storage.stores import StorageOptions, is_s3
from fairchecks._util.text import counted, printable, quote_all
from fairchecks.errors import DataError, SpecError, StorageError

# What keeps a name from being looked up. Reading it will say so.
_UNKNOWN = (DataError, SpecError, StorageError, ImportError)


def list_files(
    names: Iterable[Name], options: StorageOptions | None, notes: list[str]
) -> list[File]:
    """List each file once, and add to `notes` whatever was left out."""
    files: dict[object, File] = {}
    skipped: list[str] = []
    again: list[str] = []
    surroundings = Surroundings()
    for name in (_resolved(name, options) for name in names):
        try:
            if kind := table_format(File(name).location):
                found = [File(name, kind)]
            elif isinstance(name, Url):
                found = [*map(File, expand_url(name, skipped, surroundings))]
            else:
                found = [*map(File, _expand(name, skipped))]
            for file in found:
                if files.setdefault(_identity(file.name), file) is not file:
                    again.append(str(file.name))
                if not (file.table_format or is_stream(file.name)):
                    surroundings.refuse(file.location, is_parquet=file.is_parquet)
        except OSError as error:
            shown = printable(str(error.filename or name))
            raise DataError(f"Cannot read {shown}: {error.strerror}.") from None
        if not found:
            raise DataError(f"There is no data file at {printable(str(name))}. Check the path.")
    if skipped:
        notes.append(
            f"Skipped {quote_all(dict.fromkeys(skipped))} as hidden or not tables. "
            "To read one, name it by itself."
        )
    if again:
        notes.append(f"Read {quote_all(dict.fromkeys(again))} once, though named more than once.")
    if len(files) > 1:
        notes.append(f"Read {counted(len(files), 'file')} as one table.")
    return list(files.values())


def _resolved(name: Name, options: StorageOptions | None = None) -> str | Url:
    """Return a URL's place, or a local name with its `~` filled in."""
    text = str(name)
    if not text or "\0" in text:
        raise DataError("The name of a file is empty or holds a NUL. Check the path.")
    if text == STANDARD_INPUT or ("://" not in text and os.path.lexists(text)):
        return text
    if isinstance(place := locate(name, "The table", options, DataError), Url):
        return place
    # Path raises for an unknown user.
    return str(place) if text.startswith("file:") else os.path.expanduser(text)  # noqa: PTH111


def _identity(path: str | Url) -> object:
    if isinstance(path, Url):  # two stores like S3 may each have a bucket of that name
        return path, path.fs.s3.meta.endpoint_url if is_s3(path.fs) else None
    status = os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
    # Some network drives give every file the inode 0.
    return status.st_dev, status.st_ino or os.path.realpath(path)


def would_read(given: Name, path: Location) -> bool:
    """Whether a name takes in a path, or would if a file were written there."""
    try:
        name = _resolved(given)
    except _UNKNOWN:
        return False
    if isinstance(name, Url) or isinstance(path, Url):
        return isinstance(name, Url) and isinstance(path, Url) and would_read_url(name, path)
    if name == STANDARD_INPUT:
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(0))
    is_table = path.suffix.lower() not in NO_TABLES and not path.name.startswith(".")
    found = glob.glob(name, recursive=True) if is_table else []  # noqa: PTH207
    target = path.resolve()
    for named in map(Path, [name] if os.path.lexists(name) else found):
        if named.resolve() == target or (is_table and named.resolve() in target.parents):
            return not is_stream(str(named))
        if path.is_file() and named.is_file() and named.samefile(path):
            return True
        if path.is_file() and is_table and any(p.resolve() == target for p in named.rglob("*")):
            return True
    return False


def exists(given: Name) -> bool:
    """Whether a name means any file."""
    try:
        name = _resolved(given)
        if isinstance(name, Url):
            return name.is_file() or bool(matches(name))
    except (*_UNKNOWN, OSError):
        return False
    found = glob.iglob(name, recursive=True)  # noqa: PTH207
    return name == STANDARD_INPUT or os.path.lexists(name) or any(found)


def expand_glob(given: Name) -> Sequence[Name]:
    """Return the files that a glob matches, or else the name itself."""
    if not isinstance(given, str):
        return [given]
    if isinstance(name := _resolved(given), Url):
        return [name] if name.exists() else matches(name) or [name]
    found = [] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
    return sorted(found) or [name]


def _expand(name: str, skipped: list[str]) -> Iterator[str]:
    if name != STANDARD_INPUT and Path(name).is_dir():
        yield from _walk(Path(name), skipped)
    elif os.path.lexists(name) or not re.search(r"[*?\[]", name):
        yield name
    else:
        # Unlike Path.glob, this takes absolute patterns. Hidden matches are noted below.
        found = glob.glob(name, recursive=True, include_hidden=True)  # noqa: PTH207
        named = set(Path(name).parts)
        for path in sorted(map(Path, found)):
            for folder in path.parents:
                refuse_folder(folder.parent, [folder.name])
            if any(part.startswith(".") for part in set(path.parent.parts) - named):
                skipped.append(str(path))
            elif not (path.is_dir() and "**" in Path(name).name):
                yield from _entry(path, skipped)


def _walk(folder: Path, skipped: list[str]) -> Iterator[str]:
    entries = sorted(folder.iterdir())
    refuse_folder(folder, [entry.name for entry in entries])
    for entry in entries:
        yield from _entry(entry, skipped)


def _entry(path: Path, skipped: list[str]) -> Iterator[str]:
    if MARKER.fullmatch(path.name):
        return
    if path.name.startswith("."):
        skipped.append(str(path))
    elif path.is_dir():
        refuse_folder(path.parent, [path.name])
        if not any(path.samefile(above) for above in path.parents):  # a link back up
            yield from _walk(path, skipped)
    elif path.suffix.lower() in NO_TABLES or is_stream(str(path.absolute())):
        skipped.append(str(path))
    else:
        yield f".{os.sep}-" if str(path) == STANDARD_INPUT else str(path)
