"""Tells a URL from the path of a local file."""

from __future__ import annotations

import os
import re
from pathlib import Path

from fairchecks.errors import SpecError

# With one slash too, since `Path` makes s3://bucket into s3:/bucket. One letter is a drive.
_URL = re.compile(r"([A-Za-z][\w+.:-]+):/")


def scheme_of(name: str | os.PathLike[str]) -> str | None:
    """Return a URL's scheme. The rest may hold a password, so it is never shown."""
    match = _URL.match(str(name) if hasattr(name, "protocol") else os.fspath(name))
    return match[1].partition(":")[0] if match else None


def local_path(name: str | os.PathLike[str], option: str) -> Path:
    """Return a path. A URL would otherwise become a local folder with the name of its scheme."""
    if scheme := scheme_of(name):
        raise SpecError(
            f"{option} is a URL ({scheme}://…), and fairchecks opens none. Name a local or mounted "
            "place, and copy to or from there."
        )
    return Path(name)
