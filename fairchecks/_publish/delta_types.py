"""The types in which rows enter a Delta table. deltalake itself would cast them in silence."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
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
    # Values that are all null fit whatever type a table has, so any can stand for theirs.
    null = pa.null() if stored is None else pa.string()
    own = pa.schema(_as_delta_has_it(field, null) for field in file.schema_arrow)
    uses = Counter(name.lower() for name in own.names)
    if twins := [name for name in own.names if uses[name.lower()] > 1]:
        raise DataError(f"Delta takes {quote_all(twins)} for one column. Rename one of them.")
    wanted = own
    if stored is not None:
        _refuse_other_columns(own.names, stored)
        _refuse_judged_casts(own, stored, judged)
        types = pa.schema(stored.to_arrow())
        wanted = pa.schema(types.field(name).remove_metadata() for name in own.names)
    for field, target in zip(file.schema_arrow, wanted, strict=True):
        is_same = field.type == target.type or (_is_text(field.type) and _is_text(target.type))
        if not is_same or (field.nullable and not target.nullable):
            _refuse_changes(file, field, target)
    return wanted


def converted(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Cast a column. Decimals go by way of their digits, or 19.99 would gain or lose some."""
    if values.null_count == len(values):
        return pa.nulls(len(values), wanted)
    by_digits = _has_one_decimal(values.type, wanted) and not pa.types.is_integer(wanted)
    return (values.cast(pa.string()) if by_digits else values).cast(wanted)


def _has_one_decimal(one: pa.DataType, other: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(one) != pa.types.is_decimal(other))


def _as_delta_has_it(field: pa.Field, null: pa.DataType) -> pa.Field:
    try:
        # PyArrow's cast of a list view loses values, and a period would become a bare number.
        if not re.search(r"list_view<|pandas\.period", f"{field.type} {field.metadata}"):
            plain = pa.schema([pa.field(field.name, _plain(field.type, null), field.nullable)])
            return pa.schema(Schema.from_arrow(plain).to_arrow())[0]
    except Exception:  # deltalake raises no narrower class
        pass
    raise DataError(
        f"Delta has no type for {quote(field.name)}, which is {quote(str(field.type))}. Cast it "
        "first."
    )


def _plain(kind: pa.DataType, null: pa.DataType) -> pa.DataType:
    """Delta's times are microseconds, in UTC if they have a zone."""
    if pa.types.is_null(kind):
        return null
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type, null)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type, null)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type, null)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type, null), _plain(kind.item_type, null))
    if hasattr(kind, "value_field"):
        return pa.list_(_plain(kind.value_type, null))
    return pa.float32() if pa.types.is_float16(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    return str(plain) in ("string", "large_string", "string_view")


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


def _refuse_changes(file: Any, field: pa.Field, target: pa.Field) -> None:
    # PyArrow would read a name with a dot as a path.
    for batch in file.iter_batches(columns=None if "." in field.name else [field.name]):
        values = batch[field.name]
        if values.null_count and not target.nullable:
            raise DataError(
                f"{quote(field.name)} has nulls, which the Delta table does not allow there. Fill "
                "them in, or leave out those rows."
            )
        with suppress(pa.ArrowException):  # its text quotes a value
            converted(values, target.type)
            if _survives(values, target.type):
                continue
        raise DataError(
            f"{quote(field.name)} is {quote(str(field.type))} in the rows, and some of its "
            f"values could change in the Delta table's {quote(str(target.type))}. Cast or round "
            "it before you publish."
        )


def _survives(values: pa.Array, wanted: pa.DataType, *, is_nested: bool = False) -> bool:
    """Cast values there and back, which shows a lost zero, digit or fraction of a second."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return _survives(values.dictionary_decode(), wanted, is_nested=is_nested)
    if isinstance(kind, pa.BaseExtensionType):
        return _survives(values.storage, wanted, is_nested=is_nested)
    if values.null_count == len(values) or kind == wanted:
        return True
    if types.is_nested(kind) or types.is_nested(wanted):
        own, theirs = _parts(values), _parts(pa.nulls(0, wanted))
        return bool(own) and all(
            name in theirs and _survives(part, theirs[name].type, is_nested=True)
            for name, part in own.items()
        )
    if _is_text(kind) and types.is_temporal(wanted):  # which a cast reads exactly, or refuses
        return True
    # A number, or a time without a zone, would come back the same but mean another instant.
    meanings = {(types.is_temporal(t), bool(getattr(t, "tz", None))) for t in (kind, wanted)}
    if (len(meanings) > 1 and not _is_text(wanted)) or (
        is_nested and _has_one_decimal(kind, wanted)
    ):
        return False
    return to_series(values).equals(to_series(converted(converted(values, wanted), kind)))


def _parts(values: pa.Array) -> dict[object, pa.Array]:
    """Return what a struct, a map or a list holds."""
    if pa.types.is_struct(values.type):
        return dict(zip((field.name for field in values.type), values.flatten(), strict=True))
    if pa.types.is_map(values.type):
        return {0: values.keys, 1: values.items}
    return {None: values.flatten()} if pa.types.is_nested(values.type) else {}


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
