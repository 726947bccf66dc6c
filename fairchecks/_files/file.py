"""One file of a table, or one Delta or Iceberg table."""

from __future__ import annotations

import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url
from fairchecks._util.text import printable

STANDARD_INPUT = "-"

# What tools leave beside their data, and the suffixes of files that are plainly something else.
MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|\..*\.crc|\.DS_Store|\.(git)?keep"
    r"|Thumbs\.db|desktop\.ini|~\$.*|\.~lock\..*|.*_\$folder\$"
)
NO_TABLES = {".md", ".rst", ".yaml", ".yml", ".toml", ".xml", ".html", ".pdf", ".png", ".log"}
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

    @property
    def location(self) -> Location:
        """Where it lies."""
        return self.name if isinstance(self.name, Url) else Path(self.name)

    @property
    def shown(self) -> str:
        """The name for messages."""
        return "standard input" if self.name == STANDARD_INPUT else printable(str(self.name))

    @property
    def partitions(self) -> dict[str, str | None]:
        """The values that folders such as `sex=female` give to all its rows."""
        parents: Sequence[Location] = self.location.parents
        folders = (printable(folder.name) for folder in reversed(parents))
        pairs = (name.split("=", 1) for name in folders if "=" in name)
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in pairs
        }

    @cached_property
    def start(self) -> bytes:
        """Its first bytes, unless reading would use them up."""
        if self.table_format or is_stream(self.name):
            return b""
        with self.location.open("rb", buffering=0) as file:
            return file.read(_START_BYTES)

    @property
    def is_parquet(self) -> bool:
        """Whether it is a Parquet file that can be read by range, or a table of such files."""
        return bool(self.table_format) or self.start.startswith(b"PAR1")

    @property
    def size(self) -> int:
        """Its bytes, or 0 for a stream, a table or a file that is gone."""
        try:
            return 0 if self.table_format or is_stream(self.name) else self.location.stat().st_size
        except OSError:
            return 0

    def refuse_changed(self) -> None:
        """Raise if it is an object that was replaced while it was read."""
        if isinstance(self.name, Url) and not self.table_format:
            self.name.refuse_changed()


def is_stream(name: object) -> bool:
    """Whether a name means standard input, a pipe or a device, which can be read only once."""
    try:
        mode = Path(name).stat().st_mode if isinstance(name, str) else stat.S_IFREG
    except (OSError, ValueError):
        mode = stat.S_IFREG
    return name == STANDARD_INPUT or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def database_kind(start: bytes) -> Literal["sqlite", "duckdb"] | None:
    """Tell the file of a database by its first 16 bytes."""
    if start.startswith(b"SQLite format 3\0"):
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and start[14:16] == bytes(2) else None
