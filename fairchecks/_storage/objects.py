"""An object in a store, with the methods of a `Path` that fairchecks uses."""

from __future__ import annotations

import datetime as dt
import errno
import io
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any, Literal, NamedTuple, TypeVar

from fairchecks._storage import azure
from fairchecks._storage.stores import STORES
from fairchecks._util.text import printable
from fairchecks.errors import StorageError

Made = TypeVar("Made")

# Enough to hide the wait for each request.
_BUFFER_BYTES = 16 << 20
# What S3, GCS and Azure call the time of the last write, and a mark of the content. Azure
# quotes that mark for one object, but not in a listing.
_TIMES = ("LastModified", "mtime", "last_modified")
_VERSIONS = ("ETag", "generation", "etag", "size")
_DENIED = re.compile(r"^Forbidden: |403 Forbidden|401 Unauthorized")


class Status(NamedTuple):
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
            account = azure.account_of(self.fs)
            azure.refuse_other_account(self.root, account)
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

    def _call(self, request: Callable[[str], Made]) -> Made:
        self.fs.invalidate_cache()  # another job may have written since
        try:
            return request(self._path)
        except Exception as error:
            fault = fault_of(self, error)
        raise fault  # from out here, so that no log can find the first error as its context

    @cached_property
    def _details(self) -> Mapping[str, Any]:
        return self.listed or self._call(self.fs.info)

    def stat(self) -> Status:
        """Return the object's size, time and version, as they were first seen."""
        details = self._details
        time = next(filter(None, map(details.get, _TIMES)), None)
        written = int(time.timestamp() * 1e9) if isinstance(time, dt.datetime) else 0
        version = tuple(str(details.get(name)).strip('"') for name in _VERSIONS)
        return Status(int(details["size"] or 0), written, version)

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

    def _found(self, listing: Iterable[Mapping[str, Any]]) -> list[Url]:
        keys = ((details["name"].lstrip("/").partition("/")[2], details) for details in listing)
        found = (Url(self.root, key, self.fs, details) for key, details in keys)
        # Some tools mark a folder by an empty object.
        return sorted(each for each in found if each.name and each.key != self.key)

    def iterdir(self) -> list[Url]:
        """List what lies directly in the folder. One that holds nothing does not exist."""
        return self._found(self._call(lambda path: self.fs.ls(path, detail=True)))

    def objects(self, prefix: str = "") -> list[Url]:
        """List the objects at any depth in the folder, whose names there begin with a prefix."""
        found = self._call(lambda path: self.fs.find(path, prefix=prefix, detail=True))
        return [each for each in self._found(found.values()) if each.is_file()]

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
        self._url, self._at = url, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = (0, self._at, self._url.stat().st_size)[whence] + offset
        return self._at

    def readall(self) -> bytes:
        return self.read(max(self._url.stat().st_size - self._at, 0))

    def readinto(self, buffer: Any) -> int:
        data = self._url.read_range(self._at, self._at + len(buffer))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
