"""Writes a grouping as SQL."""

from __future__ import annotations

import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from fairchecks._limits import CELLS
from fairchecks._tally import cells
from fairchecks._tally.frames import PILOT_ROWS
from fairchecks._tally.grouping import Grouping, Term
from fairchecks._tally.readings import NUMBER_PATTERN, Finding, Number, Reader

Kind = Literal["number", "float32", "boolean", "text", "other"]
_SOURCE = "source"


@dataclass(frozen=True)
class Statements:
    """The queries on one table.

    Attributes:
        dialect: sqlglot's name for the dialect.
        source: What stands after FROM: a table's quoted name, or a query in brackets.
        where: A condition on the rows.
        columns: For each column of the suite, its name in the database and its kind.
    """

    dialect: str
    source: str
    where: str | None
    columns: Mapping[str, tuple[str, Kind]]

    def on(self, columns: Mapping[str, tuple[str, Kind]]) -> Statements:
        """Give the statements for known columns."""
        return replace(self, columns=columns)

    def probe(self) -> str:
        """Give a query for the columns' names and types, and no row."""
        return f"SELECT * FROM {self.source} AS {_SOURCE} WHERE 1 = 0"

    def declared_types(self) -> str | None:
        """Give a query for the types that a SQLite table declares, which its driver leaves out."""
        if self.dialect != "sqlite" or self.source.startswith("("):
            return None
        names = [_text(part.name) for part in exp.to_table(self.source, dialect="sqlite").parts]
        arguments = ", ".join(name.sql("sqlite") for name in reversed(names))
        return f"SELECT name, type FROM pragma_table_xinfo({arguments})"

    def pilot(self, term: Term) -> str:
        """Give a query for a number that lies among a term's values."""
        values = self._select({"x": Reader(_Sql(self)).pilot(term)}).subquery("every")
        known = exp.select("x").from_(values).where("x IS NOT NULL").limit(PILOT_ROWS)
        return self._write(exp.select("AVG(x)").from_(known.subquery("few")))

    def group_by(self, grouping: Grouping, shifts: Mapping[Term, float]) -> tuple[str, list[str]]:
        """Give the query for a grouping's cells, and the names of its result's columns."""
        keys, sums, least, most = Reader(_Sql(self)).row(grouping, shifts)
        rows = self._select(keys | sums | least | most).subquery("cells")
        # Not `rows`, which is a reserved word.
        totals = ["COUNT(*) AS n", *(f"SUM({name}) AS {name}" for name in sums)]
        totals += [f"MIN({name}) AS {name}" for name in least]
        totals += [f"MAX({name}) AS {name}" for name in most]
        query = exp.select(*keys, *totals).from_(rows).group_by(*keys).limit(CELLS.value + 1)
        return self._write(query), [*keys, "rows", *sums, *least, *most]

    def project(self, aliases: Mapping[str, str]) -> str:
        """Give a query for some of the suite's columns, under other names."""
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
        return query.sql(self.dialect, pretty=True).replace(_MARK, source)

    @property
    def _alias(self) -> str:
        """A table keeps its own name, so that a condition can use it."""
        return f" AS {_SOURCE}" if self.source.startswith("(") else ""


# No column's name can hold this.
_MARK = f"source_{uuid.uuid4().hex}"


def _double(value: exp.Expression) -> exp.Expression:
    return exp.Cast(this=value, to=exp.DataType.build("DOUBLE"))


def _text(value: str) -> exp.Expression:
    return exp.Literal.string(value)


class _Sql:
    """SQL's spelling of the operations."""

    def __init__(self, statements: Statements) -> None:
        self._columns = statements.columns
        self._dialect = statements.dialect

    def column(self, column: str) -> exp.Expression:
        # Qualified, because SQLite reads a quoted name that it does not know as text.
        return exp.column(exp.Identifier(this=self._columns[column][0], quoted=True), _SOURCE)

    def raw(self, column: str) -> exp.Expression:
        if self._dialect == "sqlite":  # a column's own collation could merge spellings
            return exp.Collate(this=self.column(column), expression=exp.Var(this="BINARY"))
        return self.column(column)

    def number(self, column: str) -> Number:
        values, kind = self.column(column), self._columns[column][1]
        if self._dialect == "sqlite":
            return self._sqlite_number(values)
        if kind == "other":
            cells.refuse_type(column, "of a date, a time or the like", as_number=True)
        if kind == "boolean":
            return Number(
                self.case([(values, self.constant(1)), (~values, self.constant(0))], None)
            )
        if kind != "text":
            return Number(_double(values), bits=32 if kind == "float32" else 64)
        # A cast that fails would raise, and quote the row.
        text = exp.Lower(this=exp.Trim(this=exp.cast(values, "text")))
        readable = exp.RegexpLike(this=text, expression=_text(NUMBER_PATTERN))
        written = ~text.isin(_text(""), _text("nan"))
        return Number(_double(self.case([(readable, text)], None)), ~readable & written)

    def _sqlite_number(self, values: exp.Expression) -> Number:
        """Any SQLite value may be text, and a cast turns text that is no number into 0."""
        readable = _double(values).eq(values)
        text = exp.Lower(this=exp.Trim(this=values))
        infinities = [
            (
                text.isin(*(_text(f"{sign}{word}") for word in ("inf", "infinity"))),
                self.constant(size),
            )
            for sign, size in (("", math.inf), ("-", -math.inf))
        ]
        number = self.case([(readable, _double(values)), *infinities], None)
        return Number(number, number.is_(exp.Null()) & ~text.isin(_text(""), _text("nan")))

    def constant(self, value: float) -> exp.Expression:
        if self._dialect == "sqlite":
            number = exp.Literal.number(repr(abs(float(value))).replace("inf", "9e999"))
            return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number
        # As text, since a bare 0.7 is a decimal, which engines round in their own ways.
        return _double(_text(repr(float(value))))

    def code(self, finding: Finding) -> exp.Expression:
        return exp.Literal.number(int(finding))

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
