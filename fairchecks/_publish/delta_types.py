"""The types in which rows enter a Delta table. deltalake itself would cast them in silence."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
from deltalake import Schema

from fairchecks._engines.sources import to_series
from fairchecks._engines.structs import fields_of
from fairchecks._util.text import quote, quote_all
from fairchecks.errors import DataError

# A value fits another of these as it is, or else the cast fails.
_WHOLE_NUMBERS = {"byte", "short", "integer", "long"}


def fitting_schema(file: Any, stored: Any, judged: Collection[str]) -> pa.Schema:
    """Return the schema to which a Parquet file's rows can be cast with no value changed.

    Args:
        file: The staged file.
        stored: The Delta table's schema, or None for a new table.
        judged: The columns that the checks read, which must keep their type too.
    """
    own = pa.schema(map(_as_delta_has_it, file.schema_arrow))
    wanted = own
    if stored is not None:
        _refuse_other_columns(own.names, stored)
        _refuse_judged_casts(own, stored, judged)
        types = pa.schema(stored.to_arrow())
        wanted = pa.schema(field.with_type(types.field(field.name).type) for field in own)
    for at, field in enumerate(file.schema_arrow):
        if not (_is_text(field.type) and _is_text(wanted[at].type)):
            _refuse_changes(file, field, own[at].type, wanted[at].type)
    return wanted


def _as_delta_has_it(field: pa.Field) -> pa.Field:
    try:
        if "list_view" not in str(field.type):  # PyArrow's cast of those loses values
            plain = pa.schema([pa.field(field.name, _plain(field.type), field.nullable)])
            return pa.schema(Schema.from_arrow(plain).to_arrow())[0]
    except Exception:  # deltalake raises no narrower class
        pass
    raise DataError(
        f"Delta has no type for {quote(field.name)}, which is {quote(str(field.type))}. Cast it "
        "first."
    )


def _plain(kind: pa.DataType) -> pa.DataType:
    """Delta's times are microseconds, in UTC if they have a zone."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if hasattr(kind, "value_field"):
        return pa.list_(_plain(kind.value_type))
    return pa.float32() if pa.types.is_float16(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    return str(getattr(kind, "value_type", kind) if pa.types.is_dictionary(kind) else kind) in (
        "string",
        "large_string",
        "string_view",
    )


def _refuse_other_columns(names: Sequence[str], stored: Any) -> None:
    fields = {field.name: field.metadata for field in stored.fields}
    if extra := [name for name in names if name not in fields]:
        raise DataError(
            f"The Delta table has no column {quote_all(extra, last='or')}. Drop that from the "
            "rows, or add it to the table."
        )
    needed = (name for name in fields if "delta.generationExpression" not in fields[name])
    if lacking := [name for name in needed if name not in names]:
        raise DataError(f"The rows lack the Delta table's {quote_all(lacking)}. Add that to them.")


def _refuse_changes(file: Any, field: pa.Field, own: pa.DataType, wanted: pa.DataType) -> None:
    """Cast a column there and back, which shows a lost zero, digit or fraction of a second."""
    if field.type == wanted or pa.types.is_null(field.type):
        return
    # Times with and without a zone come back the same, but mean other instants.
    is_kept = str(own).count("tz=") == str(wanted).count("tz=")
    # PyArrow would read a name with a dot as a path.
    for batch in file.iter_batches(columns=None if "." in field.name else [field.name]):
        try:
            values = batch[field.name].cast(own)
            if own != wanted:
                back = values.cast(wanted).cast(own)
                is_kept = is_kept and to_series(values).equals(to_series(back))
        except pa.ArrowException:  # its text quotes a value
            is_kept = False
        if not is_kept:
            raise DataError(
                f"{quote(field.name)} is {quote(str(field.type))} in the rows, and some of its "
                f"values would change in the Delta table's {quote(str(wanted))}. Cast or round it "
                "before you publish."
            )


def _refuse_judged_casts(schema: pa.Schema, stored: Any, judged: Collection[str]) -> None:
    """Even a cast that keeps each value could move a 32-bit score past its cutoff."""
    nested = dict(fields_of(zip(schema.names, schema.types, strict=True)))
    own = Schema.from_arrow(schema)
    for name in judged:
        at, path = nested.get(name) or (schema.get_field_index(name), ())
        ours, theirs = (_type_at(each, (schema[at].name, *path)) for each in (own, stored))
        if at >= 0 and ours != theirs and not {ours, theirs} <= _WHOLE_NUMBERS:
            raise DataError(
                f"{quote(name)} is {ours} in the rows, but {theirs} in the Delta table, so "
                "its values could change after they were judged. Cast it before you publish."
            )


def _type_at(kind: Any, path: Sequence[str]) -> str:
    """Name the type that a path leads to, from a Delta schema down through its structs."""
    for name in path:
        kind = next((f.type for f in getattr(kind, "fields", ()) if f.name == name), None)
    return "absent" if kind is None else str(kind.type)
