"""Which files a list of names means: files, folders, globs and Hive partitions."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from fairchecks._files.managed import Surroundings, refuse_folder
from fairchecks._util.locations import scheme_of
from fairchecks._util.text import counted, printable, quote_all
from fairchecks.errors import DataError

STANDARD_INPUT = "-"

_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|\..*\.crc|\.DS_Store|\.(git)?keep"
    r"|Thumbs\.db|desktop\.ini|~\$.*|\.~lock\..*"
)
_NO_TABLES = {".md", ".rst", ".yaml", ".yml", ".toml", ".xml", ".html", ".pdf", ".png", ".log"}


@dataclass(frozen=True)
class File:
    """A file, and the values that folders such as `sex=female` give to all its rows."""

    name: str
    partitions: dict[str, str | None]

    @property
    def shown(self) -> str:
        """The name for messages."""
        return "standard input" if self.name == STANDARD_INPUT else printable(self.name)

    @cached_property
    def is_parquet(self) -> bool:
        """Whether it is a Parquet file that lies on a disk."""
        if is_stream(self.name):
            return False
        with Path(self.name).open("rb") as file:
            return file.read(4) == b"PAR1"

    @property
    def size(self) -> int:
        """Its bytes, or 0 for a stream or a file that is gone."""
        try:
            return 0 if is_stream(self.name) else Path(self.name).stat().st_size
        except OSError:
            return 0


def is_stream(name: str) -> bool:
    """Whether a name means standard input, a pipe or a device, which can be read only once."""
    try:
        mode = Path(name).stat().st_mode
    except (OSError, ValueError):
        mode = stat.S_IFREG
    return name == STANDARD_INPUT or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def list_files(names: Iterable[str], notes: list[str]) -> list[File]:
    """List each file once, and add to `notes` whatever was left out."""
    files: dict[object, File] = {}
    skipped: list[str] = []
    again: list[str] = []
    surroundings = Surroundings()
    for name in names:
        try:
            found = list(_expand(name, skipped))
            for path in found:
                if (identity := _identity(path)) in files:
                    again.append(path)
                file = files.setdefault(identity, File(path, _partitions(path)))
                if not is_stream(path):
                    surroundings.refuse(Path(path), is_parquet=file.is_parquet)
        except OSError as error:
            shown = printable(str(error.filename or name))
            raise DataError(f"Cannot read {shown}: {error.strerror}.") from None
        if not found:
            raise DataError(f"There is no data file at {printable(name)}. Check the path.")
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


def _identity(path: str) -> object:
    status = os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
    # Some network drives give every file the inode 0.
    return status.st_dev, status.st_ino or os.path.realpath(path)


def would_read(name: str, path: Path) -> bool:
    """Whether a name takes in a path, or would if a file were written there."""
    if name == STANDARD_INPUT:
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(0))
    name = name if os.path.lexists(name) else os.path.expanduser(name)  # noqa: PTH111
    is_table = path.suffix.lower() not in _NO_TABLES and not path.name.startswith(".")
    matches = glob.glob(name, recursive=True) if is_table else []  # noqa: PTH207
    target = path.resolve()
    for named in map(Path, [name] if os.path.lexists(name) else matches):
        if named.resolve() == target or (is_table and named.resolve() in target.parents):
            return not is_stream(str(named))
        if path.is_file() and named.is_file() and named.samefile(path):
            return True
        if path.is_file() and is_table and any(p.resolve() == target for p in named.rglob("*")):
            return True
    return False


def _expand(name: str, skipped: list[str]) -> Iterator[str]:
    if (scheme := scheme_of(name)) and ("://" in name or not os.path.lexists(name)):
        raise DataError(
            f"fairchecks opens no URL ({scheme}://…). Download the file, or open "
            "it with Polars or PyArrow and pass that table."
        )
    if not name or "\0" in name:
        raise DataError("The name of a file is empty or holds a NUL. Check the path.")
    if name != STANDARD_INPUT and not os.path.lexists(name):
        name = os.path.expanduser(name)  # noqa: PTH111 - Path raises for an unknown user
    if name != STANDARD_INPUT and Path(name).is_dir():
        yield from _walk(Path(name), skipped)
    elif os.path.lexists(name) or not re.search(r"[*?\[]", name):
        yield name
    else:
        # Unlike Path.glob, this takes absolute patterns. Hidden matches are noted below.
        matches = glob.glob(name, recursive=True, include_hidden=True)  # noqa: PTH207
        named = set(Path(name).parts)
        for path in sorted(map(Path, matches)):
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
    if _MARKER.fullmatch(path.name):
        return
    if path.name.startswith("."):
        skipped.append(str(path))
    elif path.is_dir():
        refuse_folder(path.parent, [path.name])
        if not any(path.samefile(above) for above in path.parents):  # a link back up
            yield from _walk(path, skipped)
    elif path.suffix.lower() in _NO_TABLES or is_stream(str(path.absolute())):
        skipped.append(str(path))
    else:
        yield f".{os.sep}-" if str(path) == STANDARD_INPUT else str(path)


def _partitions(name: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in Path(name).parent.parts if "=" in part)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in ((printable(key), printable(value)) for key, value in pairs)
    }
