"""What a name means: a local path, or an object in a store with the methods of a `Path`."""

from __future__ import annotations

import datetime as dt
import errno
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, NamedTuple, TypeGuard, TypeVar
from urllib.parse import unquote

from fairchecks._storage.stores import (
    STORES,
    StorageOptions,
    account_of,
    file_system,
    refuse_other_account,
    rust_options,
)
from fairchecks._util.text import printable
from fairchecks.errors import DataError, SpecError, StorageError

Returned = TypeVar("Returned")

# Enough to hide the wait for each request.
_BUFFER_BYTES = 16 << 20
# What S3, GCS and Azure call the time of the last write, and a mark of the content. Azure
# quotes that mark for one object, but not in a listing.
_TIMES = ("LastModified", "mtime", "last_modified")
_VERSIONS = ("ETag", "generation", "etag", "size")
_DENIED = re.compile(r"^Forbidden: |403 Forbidden|401 Unauthorized")


class ObjectStat(NamedTuple):
    """What is known of an object, by the names of `os.stat_result` where it has them."""

    st_size: int
    st_mtime_ns: int
    version: tuple[str, ...]


def fault_of(url: object, error: BaseException) -> Exception:
    """Restate a store's error. Its own text is left out, since it may hold a signed URL."""
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such object or bucket", str(url))
    if _is_denied(error):
        return PermissionError(errno.EACCES, "Access is denied. Check the credentials", str(url))
    return StorageError(
        f"The store failed at {printable(str(url))} ({type(error).__name__}). Check the network, "
        "the endpoint and the credentials, and try again."
    )


def _is_denied(error: BaseException | None) -> bool:
    """Each library has its own way to give the status 401 or 403, and adlfs may wrap that."""
    if error is None:
        return False
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    is_told = isinstance(error, PermissionError) or status in (401, 403)
    return is_told or bool(_DENIED.search(str(error))) or _is_denied(error.__cause__)


@dataclass(frozen=True, order=True)
class Url:
    """A place in an object store. It is no `os.PathLike`, so it cannot become a local name.

    A missing or forbidden object raises the `OSError` that a file would. Any other fault is a
    `StorageError`, which is no `OSError`, so that nothing can take it for an absent file.

    Attributes:
        root: The scheme and the bucket.
        key: The rest, with no slash at either end.
        fs: The store.
        listed: What a listing said of it, which saves a request.
        bucket: The store, with its account, and the bucket, however its scheme is spelt.
    """

    root: str = field(compare=False)
    key: str
    fs: Any = field(compare=False, repr=False)
    listed: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    bucket: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        scheme, _, name = self.root.partition("://")
        store, (container, _, _) = STORES[scheme][0], name.partition("@")
        if store == "azure":
            account = account_of(self.fs)
            refuse_other_account(self.root, account)
            store = f"azure/{account.name}"
        object.__setattr__(self, "bucket", f"{store}:{container}")

    def __str__(self) -> str:
        return f"{self.root}/{self.key}" if self.key else self.root

    def __truediv__(self, name: str) -> Url:
        return Url(self.root, f"{self.key}/{name}" if self.key else name, self.fs)

    @property
    def name(self) -> str:
        """The last part of the key."""
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """The name's last suffix."""
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Url:
        """The folder."""
        return Url(self.root, self.key.rpartition("/")[0], self.fs)

    @property
    def parents(self) -> list[Url]:
        """The folders, up to the bucket."""
        return [self.parent, *self.parent.parents] if self.key else []

    @property
    def is_plain(self) -> bool:
        """Whether its key means the same to a library that would parse it as part of a URL."""
        return not re.search(r"[#?%\[\]\s]|//|(^|/)\.\.?(/|$)", self.key)

    def resolve(self) -> Url:
        """Return the same place, with nothing known of it yet. A store has no links."""
        return Url(self.root, self.key, self.fs)

    @property
    def _path(self) -> str:
        bucket = self.bucket.partition(":")[2]
        return f"{bucket}/{self.key}" if self.key else bucket

    def _call(self, request: Callable[[str], Returned]) -> Returned:
        self.fs.invalidate_cache()  # another job may have written since
        try:
            return request(self._path)
        except Exception as error:
            fault = fault_of(self, error)
        raise fault  # from out here, so that no log can find the first error as its context

    @cached_property
    def _details(self) -> Mapping[str, Any]:
        return self.listed or self._call(self.fs.info)

    def stat(self) -> ObjectStat:
        """Return the object's size, time and version, as they were first seen."""
        details = self._details
        time = next(filter(None, map(details.get, _TIMES)), None)
        written = int(time.timestamp() * 1e9) if isinstance(time, dt.datetime) else 0
        version = tuple(str(details.get(name)).strip('"') for name in _VERSIONS)
        return ObjectStat(int(details["size"] or 0), written, version)

    def is_file(self) -> bool:
        """Whether there is an object of this very name."""
        try:
            return bool(self.key) and self._details["type"] == "file"
        except FileNotFoundError:
            return False

    def exists(self) -> bool:
        """Whether there is an object or a folder of this name."""
        try:
            return bool(self._details)
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        """Whether objects lie under this name."""
        return self.exists() and not self.is_file()

    def refuse_changed(self) -> None:
        """Raise if the object was replaced since it was first seen, as reads could mix the two."""
        now = self.resolve()
        if not now.is_file() or now.stat().version != self.stat().version:
            raise StorageError(f"{printable(str(self))} changed while it was read. Try again.")

    def _urls_in(self, listing: Iterable[Mapping[str, Any]]) -> list[Url]:
        keys = ((details["name"].lstrip("/").partition("/")[2], details) for details in listing)
        urls = (Url(self.root, key, self.fs, details) for key, details in keys)
        # Some tools mark a folder by an empty object.
        return sorted(url for url in urls if url.name and url.key != self.key)

    def iterdir(self) -> list[Url]:
        """List what lies directly in the folder. One that holds nothing does not exist."""
        return self._urls_in(self._call(lambda path: self.fs.ls(path, detail=True)))

    def objects(self, prefix: str = "") -> list[Url]:
        """List the objects at any depth in the folder, whose names there begin with a prefix."""
        listing = self._call(lambda path: self.fs.find(path, prefix=prefix, detail=True))
        return [url for url in self._urls_in(listing.values()) if url.is_file()]

    def open(self, mode: Literal["rb"] = "rb", buffering: int = _BUFFER_BYTES) -> IO[bytes]:
        """Open the object, for reading by range."""
        if self._details["type"] != "file":
            raise IsADirectoryError(errno.EISDIR, "Is a directory", str(self))
        raw: Any = _Ranges(self)
        return io.BufferedReader(raw, buffering) if buffering else raw

    def read_range(self, start: int, end: int) -> bytes:
        """Return all the bytes of a range, as far as the object goes."""
        end = min(end, self.stat().st_size)
        if start >= end:
            return b""
        data: bytes = self._call(lambda path: self.fs.cat_file(path, start=start, end=end))
        if len(data) != end - start:
            raise StorageError(f"The store sent a part of {printable(str(self))}. Try again.")
        return data

    def read_bytes(self) -> bytes:
        """Return the whole object."""
        return bytes(self._call(self.fs.cat_file))

    def write_bytes(self, content: bytes) -> None:
        """Replace the object. A store shows all of it or none."""
        self._call(lambda path: self.fs.pipe_file(path, content))

    def upload(self, file: str) -> None:
        """Replace the object with a local file. It appears only once its last part is there."""
        self._call(lambda path: self.fs.put_file(file, path))

    def unlink(self, missing_ok: bool = True) -> None:
        """Remove the object, if it is there."""
        if self.resolve().is_file():
            self._call(self.fs.rm_file)


class _Ranges(io.RawIOBase):
    def __init__(self, url: Url) -> None:
        self._url, self._position = url, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._url.stat().st_size)[whence] + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(self._url.stat().st_size - self._position, 0))

    def readinto(self, buffer: Any) -> int:
        data = self._url.read_range(self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


Location = Path | Url
# What users may name a file by. A `UPath`, or Airflow's `ObjectStoragePath`, does too.
Name = str | os.PathLike[str] | Url

# With one slash too, since `Path` makes s3://bucket into s3:/bucket. One letter is a drive.
_URL = re.compile(r"([A-Za-z][\w+.:-]+):/{1,2}([^/]*)/?(.*?)/*", re.DOTALL)
# A password before the host, or a query. A lone ? is a glob's.
_SECRET = re.compile(r"^[^/]*/+[^/]*:.*@|\?[^/]*=", re.DOTALL)


def is_name(value: object) -> TypeGuard[Name]:
    """Whether a value can name a file."""
    return isinstance(value, str | os.PathLike | Url) or _has_own_store(value)


def _has_own_store(value: object) -> bool:
    return hasattr(type(value), "fs") and getattr(value, "protocol", None) in STORES


def is_url(name: Name) -> bool:
    """Whether a name is not that of a local file."""
    match = _URL.fullmatch(_text(name))
    return match is not None and match[1].lower() != "file"


def _text(name: Name) -> str:
    return os.fspath(name) if isinstance(name, os.PathLike) else str(name)


def check_url(name: Name, what: str, fault: type[Exception] = SpecError) -> None:
    """Refuse a URL that fairchecks does not open, without showing what may be secret in it."""
    if not is_url(name):
        return
    text = _text(name)
    scheme = text.partition(":")[0]
    if scheme.lower() not in STORES or not re.match(r"\w+:/{1,2}[^/]", text):
        raise fault(
            f"{what} is a URL ({printable(scheme)}://…) that fairchecks does not open. Name a "
            "local path, or a bucket of s3://, gs:// or az://."
        )
    if _SECRET.search(text):
        raise fault(
            f"{what} is a URL ({scheme}://…) with a password or a query, which would reach logs "
            "and reports. Put credentials in the environment, or in storage_options."
        )


def locate(
    name: Name,
    what: str,
    options: StorageOptions | None = None,
    fault: type[Exception] = SpecError,
) -> Location:
    """Return the place that a name means. `what` begins the error for one that is refused."""
    if isinstance(name, Url):
        return name
    check_url(name, what, fault)
    if not (match := _URL.fullmatch(_text(name))):
        return Path(name)
    scheme, bucket, key = match[1].lower(), match[2], match[3]
    if scheme == "file":
        return Path(unquote(re.sub(r"(?i)^file:(//(localhost)?)?", "", match[0])))
    if _has_own_store(name):
        store_path: Any = name
        return Url(f"{scheme}://{store_path.path.partition('/')[0]}", key, store_path.fs)
    return Url(f"{scheme}://{bucket}", key, file_system(f"{scheme}://{bucket}", options))


def check_options(options: object, *names: Name | None) -> None:
    """Refuse `storage_options` that are no mapping, or that none of some names could use."""
    if not isinstance(options, Mapping | None):
        raise SpecError(f"storage_options must be a mapping, not a {type(options).__name__}.")
    if options and not any(
        is_url(name) and not _has_own_store(name) for name in names if name is not None
    ):
        raise SpecError("storage_options is for URLs, and no name here is one. Leave it out.")


def locate_one(name: Name, what: str, options: StorageOptions | None) -> Location:
    """Return the place of the only name that some options are for."""
    if not is_name(name):
        raise SpecError(f"{what} must be a path or a URL, not a {type(name).__name__}.")
    check_options(options, name)
    return locate(name, what, options)


# deltalake and Polars give the cause only in their text.
_MISSING = re.compile(r"not found|NoSuchKey|No such (file|object)|404 Not Found", re.IGNORECASE)
_OF_THE_STORE = re.compile(r"Generic \w+ error|object.?store|HTTP error", re.IGNORECASE)


def delta_arguments(place: Location, name: str) -> dict[str, Any]:
    """Return a table's place under the name of an argument, with its `storage_options`."""
    if isinstance(place, Url):
        is_plain = place.is_plain and not re.search(r'[^!-~]|[{}^|"<>`\\]', place.key)
        marks = "a space, an accent, or a mark such as #, ?, % or a bracket"
    else:
        is_plain = not re.search(r"[\[\]|]|%[0-9A-Fa-f]{2}", str(place.resolve()))
        marks = "a bracket, | or an escape such as %20"
    if not is_plain:
        raise DataError(
            f"deltalake would misread the name {printable(str(place))}, which holds {marks}. "
            "Keep the table under another name."
        )
    if not isinstance(place, Url):
        return {name: str(place.resolve())}
    # Azure's account and host go in the options, where every cloud can be named.
    url = re.sub(r"^abfss?://([^/@]*)(@[^/]*)?|^az://([^/@]*)@[^/]*", r"az://\1\3", str(place))
    return {name: url.replace("gcs://", "gs://", 1), "storage_options": rust_options(place.fs)}


def is_of_the_store(place: Name, error: Exception) -> bool:
    """Whether an error comes from an object store, and not from the table."""
    return is_url(place) and bool(isinstance(error, OSError) or _OF_THE_STORE.search(str(error)))


@contextmanager
def table_faults(place: Name | None) -> Iterator[None]:
    """Restate the errors of a table's library, whose text may quote a row or a signed URL."""
    try:
        yield
    except (DataError, SpecError, StorageError, ImportError, MemoryError):
        raise
    except Exception as error:
        if place is None:
            raise
        raise _fault(place, error) from None


def _fault(place: Name, error: Exception) -> Exception:
    if isinstance(error, FileNotFoundError) or _MISSING.search(str(error)):
        return DataError("A file of this version of the table is missing. Restore the table.")
    if is_of_the_store(place, error):
        return fault_of(str(place).partition("?")[0], error)
    if isinstance(error, OSError) and error.strerror:
        return error
    return DataError(
        f"The Delta or Iceberg table is damaged, or cannot be read ({type(error).__name__}). "
        "Open it with its own library to see more."
    )
