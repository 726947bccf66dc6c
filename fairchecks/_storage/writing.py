"""Writes a file so that a reader sees all of it or none."""

from __future__ import annotations

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url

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
