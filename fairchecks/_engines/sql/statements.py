"""Writes a grouping as SQL."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from fairchecks._engines.polars.run import PILOT_ROWS
from fairchecks._engines.sql import buckets, dialects
from fairchecks._engines.sql.dialects import Kind, double
from fairchecks._tally import cells
from fairchecks._tally.derived import (
    FINITE_PATTERN,
    INFINITIES,
    Number,
    Operations,
    RowExpressions,
)
from fairchecks._tally.group_by import Grouping, Term
from fairchecks._util.caps import CELLS
from fairchecks._util.text import quote
from fairchecks._util.values import ANSWERS
from fairchecks.errors import DataError

_SOURCE = "source"


@dataclass(frozen=True)
class Statements:
    """The queries on one table.

    Attributes:
        dialect: sqlglot's name for the dialect.
        source: What stands after FROM: a table's quoted name, or a query in brackets.
        where: A condition on the rows.
        columns: For each column of the suite, its name in the database and its kind.
        labels: The columns in which a yes or a no is a number too.
    """

    dialect: str
    source: str
    where: str | None
    columns: Mapping[str, tuple[str, Kind]]
    labels: frozenset[str] = frozenset()

    def on(self, columns: Mapping[str, tuple[str, Kind]]) -> Statements:
        """Return the statements for known columns."""
        return replace(self, columns=columns)

    def with_fields(self, names: Sequence[str]) -> Statements:
        """Return the statements for the table with some fields of its structs as columns."""
        query = exp.select("*").from_(exp.Table(this=exp.Var(this=_MARK), alias=_SOURCE))
        for name in names:
            column, *path = (exp.Identifier(this=part, quoted=True) for part in name.split("."))
            field = exp.Dot.build([exp.column(column, _SOURCE), *path])
            query = query.select(exp.alias_(field, exp.Identifier(this=name, quoted=True)))
        return replace(self, source=f"({self._write(query)})", where=None)

    def probe(self) -> str:
        """Return a query for the columns' names and types, and no row."""
        return f"SELECT * FROM {self.source} AS {_SOURCE} WHERE 1 = 0"

    def first_rows(self, rows: int) -> str:
        """Return a query for a few whole rows."""
        return self._write(self._select({}).select("*").limit(rows))

    def declared_types(self) -> str | None:
        """Return a query for the types that a SQLite table declares, which its driver omits."""
        if self.dialect != "sqlite" or self.source.startswith("("):
            return None
        names = [_text(part.name) for part in exp.to_table(self.source, dialect="sqlite").parts]
        arguments = ", ".join(name.sql("sqlite") for name in reversed(names))
        return f"SELECT name, type FROM pragma_table_xinfo({arguments})"

    def pilot(self, term: Term) -> str:
        """Return a query for a number that lies among a term's values."""
        values = self._select({"x": RowExpressions(_Sql(self)).pilot(term)}).subquery("every")
        known = exp.select("x").from_(values).where("x IS NOT NULL").limit(PILOT_ROWS)
        return self._write(exp.select("AVG(x)").from_(known.subquery("few")))

    def group_by(self, grouping: Grouping, shifts: Mapping[Term, float]) -> tuple[str, list[str]]:
        """Return the query for a grouping's cells, and the names of its result's columns."""
        keys, sums, least, most = RowExpressions(_Sql(self)).row(grouping, shifts)
        rows = self._select(keys | sums | least | most).subquery("cells")
        # Not `rows`, which is a reserved word.
        totals = ["COUNT(*) AS n", *(f"SUM({name}) AS {name}" for name in sums)]
        totals += [f"MIN({name}) AS {name}" for name in least]
        totals += [f"MAX({name}) AS {name}" for name in most]
        query = exp.select(*keys, *totals).from_(rows).group_by(*keys).limit(CELLS.value + 1)
        return self._write(query), [*keys, "rows", *sums, *least, *most]

    def project(self, aliases: Mapping[str, str]) -> str:
        """Return a query for some of the suite's columns, under other names."""
        named = {alias: _Sql(self).column(column) for alias, column in aliases.items()}
        return self._write(self._select(named))

    def _select(self, named: Mapping[str, exp.Expression]) -> exp.Select:
        aliased = (exp.alias_(value, name) for name, value in named.items())
        return exp.select(*aliased).from_(exp.Table(this=exp.Var(this=_MARK), alias=_SOURCE))

    def _write(self, query: exp.Select) -> str:
        """The user's own SQL goes in afterwards, so that it reaches the database as written."""
        source = self.source
        if self.where:
            source = f"(SELECT * FROM {source}{self._alias} WHERE (\n{self.where}\n))"
        # sqlglot would indent the second line of a name too.
        is_pretty = not any("\n" in node.name for node in query.find_all(exp.Identifier, exp.Var))
        return query.sql(self.dialect, pretty=is_pretty).replace(_MARK, source)

    @property
    def _alias(self) -> str:
        """A table keeps its own name, so that a condition can use it."""
        return f" AS {_SOURCE}" if self.source.startswith("(") else ""


# No column's name can hold this.
_MARK = f"source_{uuid.uuid4().hex}"


def _text(value: str) -> exp.Expression:
    return exp.Literal.string(value)


class _Sql(Operations):
    """The operations in SQL."""

    def __init__(self, statements: Statements) -> None:
        self._columns = statements.columns
        self._dialect, self._labels = statements.dialect, statements.labels

    def column(self, column: str) -> exp.Expression:
        # Qualified, because SQLite reads a quoted name that it does not know as text.
        return exp.column(exp.Identifier(this=self._columns[column][0], quoted=True), _SOURCE)

    def raw(self, column: str) -> exp.Expression:
        values, kind = self.column(column), self._columns[column][1]
        if kind == "text" or self._dialect == "sqlite":
            return exp.Var(this=dialects.by_bytes(values.sql(self._dialect), self._dialect))
        if self._dialect == "mysql" and kind in ("bit", "float32"):  # it sends a FLOAT rounded
            return values + 0 if kind == "bit" else double(values)
        return values

    def number(self, column: str) -> Number:
        values, kind = self.column(column), self._columns[column][1]
        if kind == "other":
            cells.refuse_type(column, "of a date, a time or the like", as_number=True)
        if kind == "unknown":
            raise DataError(
                f"The column {quote(column)} must hold numbers, but its driver does not tell its "
                "type in a way that fairchecks knows, and a cast could misread it. Check dialect, "
                "or load the rows into Polars. A decision from the query can be a prediction."
            )
        if self._dialect == "sqlite":  # whose cast turns text that is no number into 0
            text = exp.Lower(this=dialects.trimmed(values.sql("sqlite"), "sqlite"))
            return self._from_text(column, text, double(values).eq(values), values)
        if kind == "boolean":
            return Number(
                self.case([(values, self.constant(1)), (~values, self.constant(0))], None)
            )
        if kind != "text":
            return Number(double(self.raw(column)), bits=32 if kind == "float32" else 64)
        # A cast that fails would raise and quote the row, or in MySQL give 0.
        text = exp.Lower(this=dialects.trimmed(values.sql(self._dialect), self._dialect))
        return self._from_text(
            column, text, dialects.matches(text, FINITE_PATTERN, self._dialect), text
        )

    def _from_text(
        self, column: str, text: exp.Expression, readable: exp.Expression, digits: exp.Expression
    ) -> Number:
        words = INFINITIES | (ANSWERS if column in self._labels else {})
        spellings = {size: [_text(w) for w in words if words[w] == size] for size in words.values()}
        named = [(text.isin(*each), self.constant(float(size))) for size, each in spellings.items()]
        number = exp.func(
            "COALESCE", double(self.case([(readable, digits)], None)), self.case(named, None)
        )
        return Number(number, number.is_(exp.Null()) & ~text.isin(_text(""), _text("nan")))

    def day(self, column: str) -> exp.Expression:
        values, kind = self.column(column), self._columns[column][1]
        if kind == "text" or self._dialect == "sqlite":
            text = dialects.trimmed(values.sql(self._dialect), self._dialect)
            day = exp.Substring(this=text, start=exp.convert(1), length=exp.convert(10))
            has_offset = text.like("%:%+%").or_(text.like("%:%-%")) & ~text.like("%+00:00")
            return exp.case().when(has_offset, text).else_(day)
        if kind in ("number", "float32", "boolean", "bit"):
            cells.refuse_days(column, "of a number")
        return dialects.day(values.sql(self._dialect), self._dialect)

    def bucket(self, column: str) -> exp.Expression:
        return buckets.bucket(column, self.column(column), self._columns[column][1], self._dialect)

    def constant(self, value: float) -> exp.Expression:
        return dialects.constant(value, self._dialect)

    def product(self, one: exp.Expression, other: exp.Expression) -> exp.Expression:
        return dialects.product(one, other, self._dialect)

    def code(self, status: int) -> exp.Expression:
        return exp.Literal.number(int(status))

    def equal(self, one: exp.Expression, other: exp.Expression) -> exp.Expression:
        return one.eq(other)

    def function(
        self, name: Literal["abs", "floor", "log"], value: exp.Expression
    ) -> exp.Expression:
        functions: dict[str, type[exp.Expression]] = {
            "abs": exp.Abs,
            "floor": exp.Floor,
            "log": exp.Ln,
        }
        return functions[name](this=value.copy())

    def case(
        self,
        branches: Sequence[tuple[exp.Expression, exp.Expression]],
        otherwise: exp.Expression | None,
    ) -> exp.Expression:
        ifs = [exp.If(this=condition.copy(), true=value.copy()) for condition, value in branches]
        return exp.Case(ifs=ifs, default=None if otherwise is None else otherwise.copy())
