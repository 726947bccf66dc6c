"""A local file that nobody else can see, until it is put in its place."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url
from fairchecks._storage.writing import make_folder, replacing, sync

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
