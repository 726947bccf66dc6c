"""The user's part of a query: a table's name, or SQL of their own."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlglot import TokenType, exp
from sqlglot.dialects.dialect import Dialect, Dialects
from sqlglot.errors import SqlglotError

from fairchecks._engines.sql.dialects import IN_CAPITALS
from fairchecks._util.text import did_you_mean, quote
from fairchecks.errors import SpecError

_OTHER_NAMES = {
    "postgresql": "postgres",
    "mssql": "tsql",
    "mariadb": "mysql",
    "awsathena": "athena",
}
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_PART = re.compile(r'"((?:[^"]|"")+)"(?:\.|$)|`([^`]+)`(?:\.|$)|([^.]+)(?:\.|$)')


def checked_dialect(name: str) -> str:
    """Return sqlglot's name for a dialect."""
    known = [dialect.value for dialect in Dialects if dialect.value]
    dialect = _OTHER_NAMES.get(str(name).lower(), str(name).lower())
    if dialect not in known:
        hint = did_you_mean(dialect, known) or " Use one of sqlglot's, such as 'postgres'."
        raise SpecError(f"Unknown dialect {quote(name)}.{hint}")
    return dialect


def from_clause(table: str | Sequence[str] | None, query: str | None, dialect: str) -> str:
    """Return what stands after FROM."""
    if (table is None) == (query is None):
        raise SpecError("Set exactly one of table and query.")
    if query is not None:
        return f"(\n{checked_sql('query', query, dialect)}\n)"
    if isinstance(table, str):
        parts = [_identifier(*match.groups(), dialect=dialect) for match in _PART.finditer(table)]
    else:
        parts = [exp.Identifier(this=part, quoted=True) for part in table or ()]
    if not parts:
        raise SpecError("table is empty. Set it to the name of a table or view.")
    return ".".join(part.sql(dialect) for part in parts)


def _identifier(quoted: str, ticked: str, bare: str, *, dialect: str) -> exp.Identifier:
    """As in SQLAlchemy, a lower-case name takes the database's own case; others are exact."""
    name = quoted.replace('""', '"') if quoted else ticked or bare
    if bare and name == name.lower():
        name = (
            Dialect.get_or_raise(dialect).normalize_identifier(exp.to_identifier(name, False)).name
        )
    return exp.Identifier(this=name, quoted=True)


def stored_name(column: str, dialect: str) -> str:
    """Return a column's likely name where there is no database to ask: a plain word is folded."""
    return column.upper() if dialect in IN_CAPITALS and _WORD.fullmatch(column) else column


def checked_sql(option: str, text: str, dialect: str) -> str:
    """Make sure that a piece of SQL stays inside the brackets that it is put in."""
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(text)
    except SqlglotError:
        raise SpecError(f"{option} has a quote or a comment that is never closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    depth = 0
    for token in tokens:
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if depth < 0 or token.token_type == TokenType.SEMICOLON:
            depth = -1
            break
    if depth or not tokens:
        raise SpecError(f"{option} must be one piece of SQL, with balanced brackets and no ';'.")
    return text
