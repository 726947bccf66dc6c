"""Opens a Delta or an Iceberg table by its path or URL."""

from __future__ import annotations

import re
from typing import Any

from fairchecks._engines.lakehouse import open_delta, open_iceberg
from fairchecks._files.columnar import Selection, select
from fairchecks._files.file import File
from fairchecks._files.managed import iceberg_versions
from fairchecks._files.options import Request, option
from fairchecks._storage.delta import delta_arguments
from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import quote, quote_all
from fairchecks.errors import DataError


def read_table(file: File, request: Request) -> Selection:
    """Return the needed columns of the table's newest version, and note which that is."""
    if (wanted := request.options.input_format) not in (None, file.table_format):
        found = f"a table in {file.table_format}" if file.table_format else "no such table"
        raise DataError(f"It is {found}, but {option('input_format')} is {quote(wanted)}.")
    if file.table_format == "delta":
        with needs_extra("delta", "deltalake", "A Delta table"):
            from deltalake import DeltaTable
        table = DeltaTable(**delta_arguments(file.location, "table_uri"))
        source = open_delta(table, file.location)
    else:
        source = open_iceberg(_iceberg_table(_metadata_file(file.location, request)))
    request.notes.extend(source.notes)
    request.origin.update(source.origin or {})
    return select(source, request)


def _metadata_file(place: Location, request: Request) -> Location:
    """Find the current version. Without a hint, only the catalogue knows it for certain."""
    if place.is_file():
        return place
    numbered = {name: int(re.findall("[0-9]+", name)[0]) for name in iceberg_versions(place)}
    if (hint := place / "metadata" / "version-hint.text").is_file():
        text = hint.read_bytes().decode(errors="replace").strip()
        names = [n for n in numbered if text in (n, n.partition(".")[0], str(numbered[n]))]
        if len(names) != 1:
            raise DataError("Its version-hint.text names no one version. Name a metadata file.")
        # The hint is written after the commit, so it may be behind. Other readers look on from it.
        current = names[0]
        while later := [n for n in numbered if re.match(rf"v{numbered[current] + 1}\.", n)]:
            current = later[0]
        if numbered[current] == max(numbered.values()):
            return place / "metadata" / current
        raise DataError(
            f"Its version-hint.text leads to {quote(current)}, but there are later versions that "
            "only its catalogue can confirm. Name the current file, or load it from the catalogue."
        )
    # Two first versions are those of a table that was dropped, and of a new one in its place.
    for number in (0, max(numbered.values())):
        if len(names := [name for name in numbered if numbered[name] == number]) > 1:
            raise DataError(
                f"{quote_all(sorted(names))} are the same version, and only its catalogue knows "
                "which counts. Name the current file, or load the table from the catalogue."
            )
    request.notes.append(
        f"Took {quote(names[0])} as current. If its catalogue never committed that, load the table "
        "from the catalogue."
    )
    return place / "metadata" / names[0]


def _iceberg_table(metadata: Location) -> Any:
    with needs_extra("iceberg", "pyiceberg", "An Iceberg table"):
        from pyiceberg.catalog.noop import NoopCatalog
        from pyiceberg.io.pyarrow import PyArrowFileIO
        from pyiceberg.serializers import FromInputFile
        from pyiceberg.table import StaticTable

        from fairchecks._storage.iceberg import StoreIO

    io = StoreIO(metadata.fs) if isinstance(metadata, Url) else PyArrowFileIO()
    name = str(metadata.resolve())
    content = FromInputFile.table_metadata(io.new_input(name))
    return StaticTable(("fairchecks", name), content, name, io, NoopCatalog("fairchecks"))
