"""A query as named steps. Users' names and values enter as syntax nodes, never as SQL text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, Literal

import sqlglot
from sqlglot import exp

from fairchecks._util.text import INVISIBLE

_BLANKS = (*range(9, 14), 133, 160, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
_SPACES = " || ".join(["' '", *(f"CHR({code})" for code in _BLANKS)])
# Every pattern is for a whole value, since Snowflake anchors it at both ends.
# A leading zero marks a code, except in a column that must hold numbers.
_NUMBER = "^[-+]?((0|[1-9][0-9]*)([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?$"
AMOUNT = "^[-+]?(([0-9]+([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
# PostgreSQL's default never equates two spellings, and unlike its "C" has lower case beyond ASCII.
_EXACT_COLLATIONS = {"duckdb": "C", "postgres": "default"}
DIALECTS = ("duckdb", "postgres", "snowflake", "bigquery", "databricks", "clickhouse")
# Their chr takes a code modulo 256, so that a wide space would be a bracket.
_FROM_HEX = {"databricks": "CAST(X'{}' AS STRING)", "clickhouse": "unhex('{}')"}
_TODAY_IN_UTC = {
    **dict.fromkeys(("duckdb", "postgres"), "CAST(TIMEZONE('UTC', NOW()) AS DATE)"),
    "snowflake": "CAST(SYSDATE() AS DATE)",
    "bigquery": "CURRENT_DATE('UTC')",
    "databricks": "CAST(CONVERT_TIMEZONE('UTC', LOCALTIMESTAMP()) AS DATE)",
    "clickhouse": "toDate(now(), 'UTC')",
}
# These write a time in its own zone or the session's, and leave the offset out.
_TEXT_IN_UTC = {
    "databricks": "CAST({0} AS TEXT) || CASE WHEN TYPEOF({0}) = 'timestamp' "
    "THEN DATE_FORMAT(TRY_CAST({0} AS TIMESTAMPLTZ), 'xxx') ELSE '' END",
    "clickhouse": "CASE WHEN toTypeName({0}) LIKE '%DateTime%' "
    "THEN CAST(accurateCastOrNull({0}, 'DateTime64(6, ''UTC'')') AS TEXT) "
    "ELSE CAST({0} AS TEXT) END",
}
# ClickHouse's plain functions go by bytes.
_BY_LETTERS = {exp.Lower: "lowerUTF8", exp.Substring: "substringUTF8", exp.Left: "leftUTF8"}
# It would otherwise read a column's name as an alias beside it, and fill a join with zeros.
_AS_STANDARD_SQL = " SETTINGS prefer_column_name_to_alias = 1, join_use_nulls = 1"
# datacontract-cli replaces {object} and ${VARIABLE} wherever they stand, even inside quotes.
_SPELT_BY_CODE = re.compile(r"([{}\\\x00-\x1f\x7f])")
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Steps:
    """Collects common table expressions, which are written in sqlglot's own dialect.

    Args:
        dialect: The dialect of the finished query.
        table: What stands for the table there. It is written as it is.
        as_of: The same for the day that the run is for: a literal, or null for today.
    """

    def __init__(self, dialect: str, table: str, as_of: str = "NULL") -> None:
        self._dialect = dialect
        self._table = table
        self._as_of = as_of
        self._steps: dict[str, str] = {}

    def add(self, name: str, select: str) -> str:
        """Add a step, and return a name for it that will not hide the user's table."""
        self._steps[f"fairchecks_{name}"] = select
        return f"fairchecks_{name}"

    def table(self) -> str:
        """Stand for the table that the rule belongs to, under the alias `t`."""
        return f"{_placeholder('sql', self._table)} AS t"

    def column(self, name: str) -> str:
        """Stand for a column. Qualified, a mistyped name cannot be read as anything else."""
        return _placeholder("column", name)

    def column_text(self, name: str) -> str:
        """Stand for a column's text under no collation, since one may merge two spellings."""
        cast = f"CAST({self.column(name)} AS TEXT)"
        collation = _EXACT_COLLATIONS.get(self._dialect)
        return f'({cast} COLLATE "{collation}")' if collation else cast

    def time_text(self, name: str) -> str:
        """Stand for the text of a column that may hold times, with any zone shown as an offset."""
        if template := _TEXT_IN_UTC.get(self._dialect):
            return f"({template.format(self.column(name))})"
        return self.column_text(name)

    def today(self) -> str:
        """Stand for the database's date in UTC, whatever the session's zone is."""
        return _placeholder("sql", _TODAY_IN_UTC[self._dialect])

    def given_day(self) -> str:
        """Stand for the day that the run names, or for null."""
        return f"CAST({_placeholder('sql', self._as_of)} AS DATE)"

    def as_of(self) -> str:
        """Stand for the day that the run is for."""
        return f"COALESCE({self.given_day()}, {self.today()})"

    def text(self, value: str) -> str:
        """Stand for a string."""
        parts = [
            f"CHR({ord(part)})" if index % 2 else _placeholder("text", part)
            for index, part in enumerate(_SPELT_BY_CODE.split(value))
            if part
        ]
        return parts[0] if len(parts) == 1 else f"({' || '.join(parts)})"

    def query(self, select: str) -> str:
        """Write the steps, one to a line, and then the final statement."""
        dialect = self._dialect
        steps = [f"{name} AS ({_render(step, dialect)})" for name, step in self._steps.items()]
        settings = _AS_STANDARD_SQL if dialect == "clickhouse" else ""
        return "WITH\n" + ",\n".join(steps) + f"\n{_render(select, dialect)}{settings}\n"


def _placeholder(kind: Literal["sql", "text", "column"], value: str) -> str:
    """Carry a value through the parser as hex, in which no character has a meaning."""
    return f":{kind}_{value.encode(errors='surrogatepass').hex()}"


def _node(placeholder: str, dialect: str) -> Any:
    kind, digits = placeholder.split("_")
    value = bytes.fromhex(digits).decode(errors="surrogatepass")
    if kind != "column":
        return exp.var(value) if kind == "sql" else exp.Literal.string(value)
    # Snowflake stores plain names in capitals, and would not find them in quotes.
    is_bare = dialect == "snowflake" and _PLAIN_NAME.fullmatch(value)
    identifier = exp.Identifier(this=value, quoted=not is_bare)
    return exp.Column(this=identifier, table=exp.to_identifier("t"))


@lru_cache(maxsize=1024)  # the checks of a suite share most of their steps
def _render(template: str, dialect: str) -> str:
    tree = sqlglot.parse_one(template)
    for placeholder in list(tree.find_all(exp.Placeholder)):
        placeholder.replace(_node(placeholder.name, dialect))
    if dialect == "clickhouse":
        _by_letters(tree)
    for call in list(tree.find_all(exp.Chr)) if dialect in _FROM_HEX else ():
        if len(utf8 := chr(int(call.expressions[0].name)).encode()) > 1:
            call.replace(exp.var(_FROM_HEX[dialect].format(utf8.hex())))
    return tree.sql(dialect, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _by_letters(tree: Any) -> None:
    """Have ClickHouse's functions of text take letters, the innermost first."""
    for call in reversed(list(tree.find_all(exp.Trim, *_BY_LETTERS))):
        if not isinstance(call, exp.Trim):
            arguments = [argument for argument in call.args.values() if argument is not None]
            call.replace(exp.Anonymous(this=_BY_LETTERS[type(call)], expressions=arguments))
        elif not call.args.get("position"):
            ends = sqlglot.parse_one(f"'^[' || {_SPACES} || ']+|[' || {_SPACES} || ']+$'")
            call.replace(exp.func("REGEXP_REPLACE", call.this, ends, exp.Literal.string("")))


def visible(steps: Steps, text: str) -> str:
    """Remove the marks that files leave in text, and that nobody can see."""
    for mark in INVISIBLE:
        text = f"REPLACE({text}, {steps.text(mark)}, '')"
    return text


def stripped(text: str) -> str:
    """Remove outer spaces of any kind."""
    return f"TRIM({text}, {_SPACES})"


def trimmed(text: str) -> str:
    """Remove the differences of letter case and outer spaces."""
    return f"LOWER({stripped(text)})"


def number_in(text: str, pattern: str = _NUMBER) -> str:
    """Read text as a number, or give null. A plain cast would stop the query."""
    return f"CASE WHEN REGEXP_LIKE({text}, '{pattern}') THEN CAST({text} AS DOUBLE) END"


def group_key(text: str) -> str:
    """Remove the differences between spellings of a group: case, outer spaces and a final .0."""
    word = trimmed(text)
    is_whole = f"REGEXP_LIKE({word}, '^(0|-?[1-9][0-9]*)[.]0+$')"
    return f"CASE WHEN {is_whole} THEN RTRIM(RTRIM({word}, '0'), '.') ELSE {word} END"


def double(number: object) -> str:
    """Write a 64-bit float. Bare, most engines would read it as a decimal."""
    return f"CAST('{number}' AS DOUBLE)"


def whole(expression: str) -> str:
    """Turn a count into a type whose products are exact, or else overflow with an error."""
    return f"CAST({expression} AS DECIMAL(38, 0))"


def count_if(condition: str) -> str:
    """Count the rows that meet a condition. Unlike a sum, this is 0 for no rows, and not null."""
    return f"COUNT(CASE WHEN {condition} THEN 1 END)"


def sum_if(condition: str, amount: str) -> str:
    """Add up an amount over the rows that meet a condition."""
    return f"SUM(CASE WHEN {condition} THEN {amount} ELSE 0 END)"
