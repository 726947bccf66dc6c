"""Which files a list of names means, on a disk or in an object store.

Files are refused where only a log, a manifest or a commit marker could say whether they count.
"""

from __future__ import annotations

import datetime as dt
import glob
import itertools
import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, Protocol
from urllib.parse import unquote

from fairchecks._files.options import loose
from fairchecks._storage.locations import (
    Location,
    Name,
    ObjectStat,
    Url,
    locate,
)
from fairchecks._storage.stores import StorageOptions, is_s3
from fairchecks._tally.days import Period
from fairchecks._util.text import counted, printable, quote_all
from fairchecks.errors import DataError, SpecError, StorageError

STANDARD_INPUT = "-"

# What tools leave beside their data, and the suffixes of files that are plainly something else.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|\..*\.crc|\.DS_Store|\.(git)?keep"
    r"|Thumbs\.db|desktop\.ini|~\$.*|\.~lock\..*|.*_\$folder\$"
)
_NO_TABLES = {".md", ".rst", ".yaml", ".yml", ".toml", ".xml", ".html", ".pdf", ".png", ".log"}
_START_BYTES = 32


@dataclass(frozen=True)
class File:
    """A file.

    Attributes:
        name: Its local name, which may be that of standard input, or its URL.
        table_format: The format of the table whose root or metadata file it is.
    """

    name: str | Url
    table_format: Literal["delta", "iceberg"] | None = None

    @cached_property
    def location(self) -> Location:
        """Where it lies."""
        return self.name if isinstance(self.name, Url) else Path(self.name)

    @property
    def shown(self) -> str:
        """The name for messages."""
        return "standard input" if self.name == STANDARD_INPUT else printable(str(self.name))

    @cached_property
    def _folders(self) -> dict[str, str | None]:
        folders = str(self.name.key if isinstance(self.name, Url) else self.location)
        return dict(filter(None, map(partition_of, folders.replace(os.sep, "/").split("/")[:-1])))

    @property
    def folder_names(self) -> list[str]:
        """The columns that folders such as `sex=female` give to all its rows."""
        return list(self._folders)

    @cached_property
    def partitions(self) -> dict[str, str | None]:
        """The value of each of those columns, by its loose name."""
        return {loose(name): value for name, value in self._folders.items()}

    @cached_property
    def status(self) -> os.stat_result | ObjectStat | None:
        """Its size and time when it was first seen. A stream or a table has none."""
        if self.table_format or self.name == STANDARD_INPUT:
            return None
        status = self.location.stat()
        return status if isinstance(status, ObjectStat) or stat.S_ISREG(status.st_mode) else None

    @cached_property
    def start(self) -> bytes:
        """Its first bytes, unless reading would use them up."""
        if self.status is None:
            return b""
        with self.location.open("rb", buffering=0) as file:
            return file.read(_START_BYTES)

    @property
    def is_parquet(self) -> bool:
        """Whether it is a Parquet file that can be read by range, or a table of such files."""
        return bool(self.table_format) or self.start.startswith(b"PAR1")

    @property
    def size(self) -> int:
        """Its bytes, or 0 for a stream or a table."""
        return self.status.st_size if self.status else 0

    @property
    def identity(self) -> object:
        """What is the same for every name and link that leads to it."""
        path = self.name
        if isinstance(path, Url):  # two stores like S3 may each have a bucket of that name
            return path, path.fs.s3.meta.endpoint_url if is_s3(path.fs) else None
        status: Any = self.status or (os.fstat(0) if path == STANDARD_INPUT else Path(path).stat())
        # Some network drives give every file the inode 0.
        return status.st_dev, status.st_ino or os.path.realpath(path)

    def refuse_changed(self) -> None:
        """Raise if it is an object that was replaced while it was read."""
        if isinstance(self.name, Url) and not self.table_format:
            self.name.refuse_changed()


def partition_of(folder: str) -> tuple[str, str | None] | None:
    """Return the column and the value that a folder's name gives, if it does."""
    if "=" not in folder:
        return None
    name, _, value = printable(folder).partition("=")
    return unquote(name), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def is_stream(name: object) -> bool:
    """Whether a name means standard input, a pipe or a device, which can be read only once."""
    try:
        mode = os.stat(name).st_mode if isinstance(name, str) else stat.S_IFREG  # noqa: PTH116
    except (OSError, ValueError):
        mode = stat.S_IFREG
    return name == STANDARD_INPUT or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def database_kind(start: bytes) -> Literal["sqlite", "duckdb"] | None:
    """Tell the file of a database by its first 16 bytes."""
    if start.startswith(b"SQLite format 3\0"):
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and start[14:16] == bytes(2) else None


_TABLE = (
    "is a Delta, Iceberg or Hudi table, whose folder keeps files of deleted rows too. "
    "Name the root of a Delta or Iceberg table by itself, or open it with its own library, such as "
    "polars.scan_delta, and pass that table."
)
_STREAM = (
    "is the output of a Spark stream, whose folder keeps files that were never committed. "
    "Read it with Spark, and pass that table."
)
_UNFINISHED = "holds _temporary, so a job has not finished writing it. Run the job to its end."
_BY_NAME = {
    "_delta_log": _TABLE,
    ".hoodie": _TABLE,
    "_spark_metadata": _STREAM,
    "_temporary": _UNFINISHED,
}
_ICEBERG = re.compile(r".*\.metadata\.json(\.gz)?")
# Other tools keep files of that suffix in a folder called metadata, but do not number them.
_ICEBERG_VERSION = re.compile(r"v?[0-9]+(-.*|\.gz)?\.metadata\.json(\.gz)?")
_COMMIT = re.compile(r"_(started|committed)_([0-9]+)")
_TRANSACTION = re.compile(r"-tid-([0-9]+)-")


def table_format(place: Location) -> Literal["delta", "iceberg"] | None:
    """Tell the root of a Delta or Iceberg table, or a metadata file of Iceberg's."""
    if place.is_file():
        return "iceberg" if _ICEBERG_VERSION.fullmatch(place.name) else None
    if _is_folder(place / "_delta_log"):
        return "delta"
    return "iceberg" if iceberg_versions(place) else None


def iceberg_versions(root: Location) -> list[str]:
    """List the names of an Iceberg table's metadata files."""
    return list(filter(_ICEBERG_VERSION.fullmatch, _names(root / "metadata")))


def _refuse_folder(folder: Location, names: Iterable[str]) -> None:
    """Refuse a folder by the names that it holds."""
    for name in names:
        if problem := _TABLE if _ICEBERG.fullmatch(name) else _BY_NAME.get(name):
            raise DataError(f"{printable(str(folder))} {problem}")


class _FolderMarkers:
    """Looks at the folders around files, each once, since a name may lead past a table's root."""

    def __init__(self) -> None:
        self._roots, self._marked = cache(self._marks_of_root), cache(self._marked_names)
        self._around, self._forms = cache(self._marks_around), cache(_forms)
        self._commits = cache(lambda folder: _Commits(folder, self._marked(folder)))
        self._listed: dict[Location, set[str]] = defaultdict(set)

    def learn(self, root: Url, listing: Iterable[Url]) -> None:
        """Take in the objects under a folder, so that no folder inside it needs a request."""
        for entry in listing:
            for place, folder in itertools.pairwise([entry, *entry.parents]):
                if folder == root:
                    break
                self._listed[folder].add(place.name)

    def _marked_names(self, folder: Location) -> list[str]:
        """List at least the names in a folder that begin with an underscore."""
        if folder in self._listed:
            return list(self._listed[folder])
        return _names(folder) if isinstance(folder, Path) else _names_from(folder, "_")

    def _marks_of_root(self, folder: Location) -> list[str]:
        if isinstance(folder, Path):
            # By their text, since making a Path for each takes longer than looking it up.
            names = [name for name in (*_BY_NAME, "metadata") if os.path.isdir(f"{folder}/{name}")]  # noqa: PTH112
        elif folder in self._listed:
            names = self._marked(folder)
        else:
            hoodie = _names_from(folder, ".hoodie/hoodie.properties")
            names = [*self._marked(folder), *hoodie, "metadata"]
        versions = iceberg_versions(folder) if "metadata" in names else []
        return [name for name in _BY_NAME if name in names] + versions[:1]

    def refuse(self, file: File, *, is_parquet: bool) -> None:
        """Refuse a file of a managed table, of an unfinished job or of an uncommitted write."""
        path = file.location
        is_part = path.name.startswith("part-")
        target = path.resolve() if isinstance(path, Path) and path.is_symlink() else path
        for place in dict.fromkeys([path, target]):
            for parent in self._forms(place.parent):
                for folder, mark, is_own in self._around(parent):
                    # These tables hold Parquet, so any other file merely lies in their folder.
                    if (is_part and is_own) or (is_parquet and mark != "_temporary"):
                        _refuse_root(path, folder, mark)
                self._commits(parent).refuse(place.name, is_part=is_part)

    def _marks_around(self, folder: Location) -> list[tuple[Location, str, bool]]:
        """List the marks of a folder and those above it.

        Each comes with its folder, and with whether only partitions lie between.
        """
        marks = [(folder, mark, True) for mark in self._roots(folder)]
        above = self._around(folder.parent) if folder.parent != folder else []
        is_partition = "=" in folder.name
        return marks + [(root, mark, is_own and is_partition) for root, mark, is_own in above]


def _forms(folder: Location) -> list[Location]:
    """Return a folder as it is named, and where its links lead."""
    named = Path(os.path.abspath(folder)) if isinstance(folder, Path) else folder  # noqa: PTH100
    return list(dict.fromkeys([named, folder.resolve()]))


def _refuse_root(path: Location, folder: Location, mark: str) -> None:
    problem = _BY_NAME.get(mark, _TABLE)
    raise DataError(f"{printable(str(path))} lies in {printable(str(folder))}, which {problem}")


# A file may be readable where its folders are not, so these three take an error for nothing there.


def _is_folder(place: Location) -> bool:
    try:
        return place.is_dir()
    except OSError:
        return False


def _names(folder: Location) -> list[str]:
    try:
        return [entry.name for entry in folder.iterdir()]
    except OSError:
        return []


def _names_from(folder: Url, prefix: str) -> list[str]:
    try:
        keys = (entry.key.removeprefix(folder.key).lstrip("/") for entry in folder.objects(prefix))
        return list({key.partition("/")[0] for key in keys})
    except OSError:
        return []


class _Commits:
    """The markers of Databricks in one folder. `_committed_N` lists what write N did."""

    def __init__(self, folder: Location, names: Iterable[str]) -> None:
        self._folder = folder
        markers = [match for name in names if (match := _COMMIT.fullmatch(name))]
        started, committed = (
            {match[2] for match in markers if match[1] == kind} for kind in ("started", "committed")
        )
        self._open = started - committed
        self._added: set[str] = set()
        self._removed: set[str] = set()
        for number in committed:
            try:
                commit = json.loads((folder / f"_committed_{number}").read_bytes() or "{}")
                self._added.update(commit.get("added", ()))
                self._removed.update(commit.get("removed", ()))
            except (ValueError, AttributeError, TypeError):  # it was cut off while being written
                self._open.add(number)

    def refuse(self, name: str, *, is_part: bool) -> None:
        if match := _TRANSACTION.search(name):
            is_open = match[1] in self._open
        else:
            is_open = is_part and bool(self._open) and name not in self._added
        if is_open or name in self._removed:
            fault = "started and never committed" if is_open else "has since overwritten"
            raise DataError(
                f"{printable(str(self._folder / name))} is from a write that Databricks {fault}, "
                "so its rows are not the table's. Let the job finish, remove such files with "
                "VACUUM, or read the table with Spark and pass that."
            )


_WILDCARD = re.compile(r"[*?\[]")
# What keeps a name from being looked up. Reading it will say so.
_UNKNOWN = (DataError, SpecError, StorageError, ImportError)


_DAY_FOLDER = re.compile(r"([^=]*)=([0-9]{4}-[0-9]{2}-[0-9]{2})")


@dataclass
class Listing:
    """The files that some names mean, and what was left out.

    Attributes:
        period: The days that are wanted, if folders that name another may be left out.
        other_days: The folders that were left out for that.
        skipped: What is hidden, or is no table.
        repeated: The files that were reached again.
    """

    period: Period | None
    files: list[File] = field(default_factory=list)
    other_days: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)

    def leaves_out(self, folder: str) -> bool:
        """Leave a folder out if its name, such as `day=2026-01-31`, gives an unwanted day."""
        period = self.period
        match = period and _DAY_FOLDER.fullmatch(folder)
        if not (period and match and loose(unquote(match[1])) == loose(period.column)):
            return False
        try:
            day = dt.date.fromisoformat(match[2])
        except ValueError:  # reading it will say so
            return False
        if period.overlaps(day, day):
            return False
        self.other_days.append(folder)
        return True

    @property
    def notes(self) -> list[str]:
        """What the report should say of it."""
        notes = []
        if self.skipped:
            notes.append(
                f"Skipped {quote_all(dict.fromkeys(self.skipped))} as hidden or not tables. "
                "To read one, name it by itself."
            )
        if self.repeated:
            repeated = quote_all(dict.fromkeys(self.repeated))
            notes.append(f"Read {repeated} once, though named more than once.")
        if self.other_days:
            days = counted(len(set(self.other_days)), "day")
            notes.append(f"Skipped the folders of {days} outside the window.")
        if len(self.files) > 1:
            notes.append(f"Read {counted(len(self.files), 'file')} as one table.")
        return notes


def list_files(
    names: Iterable[Name], options: StorageOptions | None, period: Period | None = None
) -> Listing:
    """List each file once."""
    listing, markers = Listing(period), _FolderMarkers()
    files: dict[object, File] = {}
    for name in (_resolved(name, options) for name in names):
        left_out = len(listing.other_days)
        try:
            if kind := table_format(File(name).location):
                named_files = [File(name, kind)]
            else:
                named_files = [*map(File, dict.fromkeys(_data_files(name, markers, listing)))]
            for file in named_files:
                if files.setdefault(file.identity, file) is not file:
                    listing.repeated.append(str(file.name))
                if file.status:
                    markers.refuse(file, is_parquet=file.is_parquet)
        except OSError as error:
            shown = printable(str(error.filename or name))
            raise DataError(f"Cannot read {shown}: {error.strerror}.") from None
        if not named_files and left_out == len(listing.other_days):
            raise DataError(f"There is no data file at {printable(str(name))}. Check the path.")
    listing.files = list(files.values())
    return listing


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


def would_read(given: Name, path: Location) -> bool:
    """Whether a name takes in a path, or would if a file were written there."""
    try:
        name = _resolved(given)
    except _UNKNOWN:
        return False
    if isinstance(name, Url) or isinstance(path, Url):
        return isinstance(name, Url) and isinstance(path, Url) and _would_read_url(name, path)
    if name == STANDARD_INPUT:
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(0))
    is_table = _may_be_table(path)
    matches = glob.glob(name, recursive=True) if is_table else []  # noqa: PTH207
    target = path.resolve()
    for named in map(Path, [name] if os.path.lexists(name) else matches):
        if named.resolve() == target or (is_table and named.resolve() in target.parents):
            return not is_stream(str(named))
        if path.is_file() and named.is_file() and named.samefile(path):
            return True
        if (
            path.is_file()
            and is_table
            and any(descendant.resolve() == target for descendant in named.rglob("*"))
        ):
            return True
    return False


def exists(given: Name) -> bool:
    """Whether a name means any file."""
    try:
        name = _resolved(given)
        if isinstance(name, Url):
            return name.is_file() or bool(_objects_under(name))
    except (*_UNKNOWN, OSError):
        return False
    matches = glob.iglob(name, recursive=True)  # noqa: PTH207
    return name == STANDARD_INPUT or os.path.lexists(name) or any(matches)


def expand_glob(given: Name) -> Sequence[Name]:
    """Return the files that a glob matches, or else the name itself."""
    if not isinstance(given, str | Url):
        return [given]
    if isinstance(name := _resolved(given), Url):
        return [name] if name.exists() else _objects_under(name) or [name]
    matches = [] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
    return sorted(matches) or [name]


def _would_read_url(url: Url, target: Url) -> bool:
    is_inside = url.bucket == target.bucket and _is_under(target, url)
    return url == target or (is_inside and _may_be_table(target))


def _may_be_table(path: Location) -> bool:
    """Whether a folder's file of this name would be read."""
    return path.suffix.lower() not in _NO_TABLES and not path.name.startswith(".")


def _objects_under(url: Url) -> list[Url]:
    """List the objects that a glob matches, or that lie in a folder."""
    return [stored for stored in _Bucket(url).objects if _is_under(stored, url)]


def _is_under(stored: Url, url: Url) -> bool:
    return url in stored.parents or any(map(_matcher(url), [stored, *stored.parents]))


def _matcher(url: Url) -> Callable[[Url], object]:
    """Return a test for the places that a glob matches, by the rules of a disk."""
    from fsspec.utils import glob_translate

    pattern = re.compile(glob_translate(re.sub(r"(?<=[^/])\*\*+|\*\*+(?=[^/])", "*", url.key)))
    return lambda place: pattern.fullmatch(place.key)


class _Tree(Protocol):
    """The folders of a disk or of an object store, as the walk needs them."""

    is_glob: bool

    def matches(self) -> Sequence[Location]:
        """List the files and folders that the name matches as a glob, hidden ones included."""

    def is_folder(self, place: Any) -> bool:
        """Tell a folder from a file."""

    def entries(self, folder: Any, leaves_out: Callable[[str], bool]) -> Sequence[Location]:
        """List what lies directly in a folder, apart from the folders whose names are left out."""


class _Disk:
    """The local files that a folder or a glob could mean."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.is_glob = bool(_WILDCARD.search(name)) and not os.path.lexists(name)

    def matches(self) -> list[Path]:
        # Unlike Path.glob, this takes absolute patterns.
        names = glob.glob(self._name, recursive=True, include_hidden=True)  # noqa: PTH207
        return sorted(map(Path, names))

    def is_folder(self, place: Path) -> bool:
        return place.is_dir()

    def entries(self, folder: Path, leaves_out: Callable[[str], bool]) -> list[Path]:
        with os.scandir(folder) as entries:
            names = [
                entry.name for entry in entries if not (entry.is_dir() and leaves_out(entry.name))
            ]
        return [folder / name for name in sorted(names)]


class _Bucket:
    """The objects that a folder or a glob could mean. One listing finds them all."""

    def __init__(self, url: Url) -> None:
        self._url, wildcard = url, _WILDCARD.search(url.key)
        self.is_glob = bool(wildcard) and not url.exists()
        self.root, prefix = url, ""
        if wildcard and self.is_glob:
            folder, _, prefix = url.key[: wildcard.start()].rpartition("/")
            self.root = Url(url.root, folder, url.fs)
        self.objects = self.root.objects(prefix)
        # A store can have an object and a folder of one name. Only the object was `listed`.
        self.folders: dict[Url, dict[tuple[Url, bool], Url]] = defaultdict(dict)
        for stored in self.objects:
            for place, parent in itertools.pairwise([stored, *stored.parents]):
                self.folders[parent][place, place is stored] = place
                if parent == self.root:
                    break

    def matches(self) -> list[Url]:
        places = (place for entries in self.folders.values() for place in entries.values())
        return sorted(filter(_matcher(self._url), places))

    def is_folder(self, place: Url) -> bool:
        return not place.listed

    def entries(self, folder: Url, leaves_out: Callable[[str], bool]) -> list[Url]:
        places = self.folders[folder].values()
        return sorted(place for place in places if place.listed or not leaves_out(place.name))


def _data_files(name: str | Url, markers: _FolderMarkers, listing: Listing) -> Iterator[str | Url]:
    """List the data files that a name means. Whatever is left out is noted in the `listing`."""
    place = File(name).location
    tree: _Tree
    if isinstance(place, Path):
        tree = _Disk(str(name))
        if name == STANDARD_INPUT or not (tree.is_glob or place.is_dir()):
            yield name
            return
    elif place.is_file():
        yield place
        return
    else:
        tree = bucket = _Bucket(place)
        markers.learn(bucket.root, bucket.objects)
    walk = _walk_glob if tree.is_glob else _walk_folder
    for path in walk(tree, place, listing):
        if isinstance(path, Url):
            yield path
        else:
            yield f".{os.sep}-" if str(path) == STANDARD_INPUT else str(path)


def _walk_glob(tree: _Tree, pattern: Location, listing: Listing) -> Iterator[Location]:
    named_folders = {folder.name for folder in pattern.parents}
    for match in tree.matches():
        for folder in match.parents:
            _refuse_folder(folder.parent, [folder.name])
        folders = {folder.name for folder in match.parents} - named_folders
        inner = folders | {match.name} if tree.is_folder(match) else folders
        if any(map(_MARKER.fullmatch, folders)) or any(map(listing.leaves_out, inner)):
            continue
        if any(name.startswith(".") for name in folders):
            listing.skipped.append(str(match))
        elif "**" not in pattern.name or not tree.is_folder(match):  # its files match as well
            yield from _walk(tree, match, listing)


def _walk_folder(tree: _Tree, folder: Location, listing: Listing) -> Iterator[Location]:
    entries = tree.entries(folder, listing.leaves_out)
    _refuse_folder(folder, [entry.name for entry in entries])
    for entry in entries:
        yield from _walk(tree, entry, listing)


def _walk(tree: _Tree, place: Location, listing: Listing) -> Iterator[Location]:
    """List the data at a place that was not named by itself."""
    if _MARKER.fullmatch(place.name):
        return
    if place.name.startswith("."):
        listing.skipped.append(str(place))
    elif tree.is_folder(place):
        _refuse_folder(place.parent, [place.name])
        if not _is_link_back_up(place):
            yield from _walk_folder(tree, place, listing)
    elif place.suffix.lower() in _NO_TABLES or _is_pipe(place):
        listing.skipped.append(str(place))
    else:
        yield place


def _is_link_back_up(folder: Location) -> bool:
    if not isinstance(folder, Path):
        return False
    status = folder.stat()
    return any(os.path.samestat(status, parent.stat()) for parent in folder.parents)


def _is_pipe(place: Location) -> bool:
    return isinstance(place, Path) and not place.is_file() and place.exists()
