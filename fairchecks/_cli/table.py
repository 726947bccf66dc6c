"""The table that a command's flags name: files or a database, with what is joined to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from fairchecks._cli.flags import Reading
from fairchecks._files.options import option
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from fairchecks.contracts._servers import Server

_OF_A_DATABASE = ("connection_env", "sql_table", "sql_query")
_OF_A_JOIN = ("join", "on", "many_to_one")
_HOW_TO_JOIN = (
    "A join takes DATA, --join for each further table, and --on once for all of them or once for "
    "each. For a key of several columns, write --on first,second."
)


@contextmanager
def named_table(
    data: list[str] | None, flags: Reading, server: Server | None = None
) -> Iterator[object]:
    """Return the table, or None if nothing names one. Flags come before a contract's `server`."""
    given = {f.name: getattr(flags, f.name) for f in fields(flags)}
    given = {
        name: value for name, value in given.items() if value not in (getattr(Reading, name), [])
    }
    options = {k: v for k, v in given.items() if k not in (*_OF_A_DATABASE, *_OF_A_JOIN)}
    if given.keys() & _OF_A_DATABASE or (server and not server.files):
        from fairchecks._cli.database import database

        for name in options:
            raise SpecError(f"{option(name)} says how to read files, and this reads a database.")
        with database(data, flags, server) as scan_table:
            is_named = flags.sql_table is not None or flags.sql_query is not None
            rows = scan_table(
                server.table if server and not is_named else flags.sql_table, flags.sql_query
            )
            yield _joined(rows, flags, lambda name: scan_table(name, None))
        return
    from fairchecks import scan

    if server and server.files:
        served: dict[str, Any] = {**server.read_options, **options}
        yield _joined(scan(server.files, **served), flags, lambda name: scan([name], **options))
    elif data:
        yield _joined(scan(data, **options), flags, lambda name: scan([name], **options))
    elif given:
        if given.keys() & _OF_A_JOIN:
            raise SpecError(_HOW_TO_JOIN)
        raise SpecError(f"{option(next(iter(given)))} says how to read DATA, and there is none.")
    else:
        yield None


def _joined(rows: object, flags: Reading, name: Callable[[str], object]) -> object:
    from fairchecks import join

    others, keys, many = flags.join or [], flags.on or [], flags.many_to_one
    if (others or keys or many) and not (others and len(keys) in (1, len(others))):
        raise SpecError(_HOW_TO_JOIN)
    for other, key in zip(others, keys * len(others), strict=False):
        rows = join(rows, name(other), on=key.split(","), many_to_one=many)
    return rows
