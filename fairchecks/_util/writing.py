"""Writes a file so that a reader sees all of it or none."""

from __future__ import annotations

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

# What a writer that is killed leaves behind.
DRAFTS = f".{'[0-9a-f]' * 32}.tmp"


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then rename. A device or a pipe is written directly."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    named, path = path, path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
        _sync(path.parent)
    except OSError as error:
        error.filename = str(named)  # and not the draft
        raise
    finally:
        draft.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system allows that."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
