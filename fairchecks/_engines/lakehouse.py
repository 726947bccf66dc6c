"""Opens Delta and Iceberg tables as a `Source`, at the version that they have loaded."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import metadata
from typing import Any

import polars as pl

from fairchecks._engines.batches import from_batches, refuse_old_polars
from fairchecks._engines.days import sql_filter
from fairchecks._engines.sources import Source, filter_for, is_instance, open_table, with_fields
from fairchecks._storage.locations import Location, is_url, locate, table_faults
from fairchecks._tally.days import Period
from fairchecks._util.extras import release
from fairchecks.errors import DataError

_READS_MAPPED_COLUMNS = (1, 8)


def open_lakehouse(table: object) -> Source:
    """Open a table of deltalake or PyIceberg, or any other that `open_table` takes."""
    if is_instance(table, "deltalake", "DeltaTable"):
        return open_delta(table)
    if is_instance(table, "pyiceberg.table", "Table", "DataScan"):
        return open_iceberg(table)
    return open_table(table)


def faults_of(table: Any) -> AbstractContextManager[None]:
    """Restate the errors of reading a table of deltalake or PyIceberg, and of no other."""
    if is_instance(table, "deltalake", "DeltaTable"):
        return table_faults(table.table_uri)
    if is_instance(table, "pyiceberg.table", "Table", "DataScan"):
        return table_faults(
            (table.metadata if hasattr(table, "scan") else table.table_metadata).location
        )
    return table_faults(None)


def open_delta(table: Any, place: Location | None = None) -> Source:
    """Open a `DeltaTable` at the version that it has loaded. `place` is its root, if known."""
    from deltalake.exceptions import DeltaProtocolError

    refuse_old_polars("a Delta table")
    _refuse_empty_commit(table, place)
    # Polars refuses mapped columns, or before 2.1 reads them by the wrong names.
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    protocol = table.protocol()
    may_be_mapped = protocol.min_reader_version == 2 or "columnMapping" in (
        protocol.reader_features or ()
    )
    try:
        source = _queried(table) if is_mapped or may_be_mapped else open_table(pl.scan_delta(table))
    except DeltaProtocolError:
        raise DataError(
            "The Delta table uses a feature that Polars cannot read. Read it with Spark, and pass "
            "that table."
        ) from None
    note = f"Read version {table.version()} of the Delta table."
    return replace(source, notes=(note,), origin=_origin(table.table_uri, table.version()))


def _refuse_empty_commit(table: Any, place: Location | None) -> None:
    """Deltalake takes a commit that was cut off for a version, with the rows of the one before."""
    name = f"{table.version():020}.json"
    if place is None and not is_url(table.table_uri):
        place = locate(table.table_uri, "The table")
    if place is None:
        is_empty = [commit.get("version") for commit in table.history(1)] != [table.version()]
    else:
        is_empty = (commit := place / "_delta_log" / name).is_file() and not commit.stat().st_size
    if is_empty:
        raise DataError(
            f"The Delta table's commit {name} records nothing, so its write was cut short. Remove "
            "that file from _delta_log, and write the rows again."
        )


def _queried(table: Any, needed_rows: str | None = None) -> Source:
    """Read a table with deltalake's own engine."""
    import pyarrow as pa
    from deltalake import QueryBuilder

    if release(metadata.version("deltalake")) < _READS_MAPPED_COLUMNS:
        raise DataError(
            "The Delta table has column mapping, which this deltalake cannot read. Upgrade it to "
            "1.8 or later."
        )
    whole = pa.schema(table.schema().to_arrow())

    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        names = (
            '"' + whole.names[position].replace('"', '""') + '"' for position in positions or [0]
        )
        query = f"SELECT {', '.join(names)} FROM source WHERE {needed_rows or 'TRUE'}"
        stream = QueryBuilder().register("source", table).execute(query)
        reader = pa.RecordBatchReader.from_stream(stream)
        kept = list(range(len(positions)))
        schema = pa.schema([reader.schema[position] for position in kept])
        return from_batches((batch.select(kept) for batch in reader), schema)

    def narrow(period: Period | None, _: Collection[str]) -> Source:
        return _queried(table, filter_for(period, whole, sql_filter))

    return with_fields(Source(whole.names, read, narrow=narrow), whole.types)


def _origin(location: str, version: int | None) -> dict[str, str]:
    """Name a table without the user, password or signature that its URL may hold."""
    name = re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*", "", location)
    return {"name": name} | ({} if version is None else {"version": str(version)})


def open_iceberg(table: Any) -> Source:
    """Open a `Table` at the snapshot that it has loaded, or a `DataScan` with its filter."""
    scan = table.scan() if hasattr(table, "scan") else table
    whole = scan.projection().as_arrow()
    names = whole.names

    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        import pyarrow as pa

        wanted = [names[position] for position in positions]
        try:
            reader = scan.select(*wanted or names[:1]).to_arrow_batch_reader()
        except ValueError as error:
            if "equality deletes" not in str(error):
                raise
            raise DataError(
                "The Iceberg table has equality deletes, which PyIceberg cannot apply. Compact "
                "it, or read it with Spark and pass that table."
            ) from None
        schema = pa.schema([reader.schema.field(name) for name in wanted])
        return from_batches((batch.select(wanted) for batch in reader), schema)

    def narrow(period: Period | None, _: Collection[str]) -> Source:
        needed_rows = filter_for(period, whole, sql_filter)
        # Under a limit, a filter would bring other rows in.
        return open_iceberg(
            scan.filter(needed_rows) if needed_rows and scan.limit is None else scan
        )

    snapshot = scan.snapshot()
    note = f"Read snapshot {snapshot.snapshot_id} of the Iceberg table." if snapshot else ""
    notes = (note or "The Iceberg table has no snapshot.",)
    origin = _origin(scan.table_metadata.location, snapshot and snapshot.snapshot_id)
    return with_fields(Source(names, read, notes=notes, origin=origin, narrow=narrow), whole.types)
