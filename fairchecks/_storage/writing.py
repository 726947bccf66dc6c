"""Writes a file so that a reader sees all of it or none."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url

# What a writer that is killed leaves behind.
DRAFTS = f".{'[0-9a-f]' * 32}.tmp"


def write_whole(path: Location, content: bytes) -> None:
    """Write a file. An object, a device or a pipe needs no draft."""
    if isinstance(path, Url) or (path.exists() and not path.is_file()):
        path.write_bytes(content)
        return
    with replacing(path) as draft, draft.open("xb") as file:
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
        if path.exists():
            shutil.copymode(path, draft)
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
