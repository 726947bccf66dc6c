"""Plans a diagnosis, and counts each column in one further pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fairchecks._engines.dispatch import make_tally, preview
from fairchecks._engines.sources import find_columns, is_one_shot
from fairchecks._judge.table import Table, read_table
from fairchecks._options import kinds
from fairchecks._report.earlier import Baseline, earlier_results
from fairchecks._spec.rule import plan_for
from fairchecks._suite import Suite, concluded
from fairchecks._tally.group_by import Grouping, Key
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.text import plain_texts, printable, quote, quote_all
from fairchecks.analysis._diagnose import words
from fairchecks.analysis._diagnose.changes import Change, real_changes, tried_changes
from fairchecks.analysis._diagnose.columns import (
    MOST_CATEGORIES,
    OUTPUT,
    SAMPLE_ROWS,
    TOO_MANY,
    Candidate,
    classify,
    named_roles,
)
from fairchecks.analysis._diagnose.gaps import Gap, Share, failing_gap, is_output, share_of
from fairchecks.analysis._diagnose.levels import Levels, levels_of
from fairchecks.analysis._diagnose.result import Diagnosis, Finding
from fairchecks.analysis._subject import require_suite
from fairchecks.errors import DataError, SpecError

_MOST_COLUMNS = 500
_UNREADABLE = "a column that could not be read"


def diagnose(
    suite: Suite,
    table: object,
    columns: str | Iterable[str] | None = None,
    previous: object = None,
    *,
    baseline: Baseline | None = None,
) -> Diagnosis:
    """Rank a table's other columns by how much of each failing gap they account for.

    Args:
        suite: The suite.
        table: A table on any engine. It is read twice, after a sample of its rows.
        columns: The columns to look at. By default, all but identifiers, times, the model's own
            outputs and those that the suite gives another role.
        previous: An earlier table, to say what changed for the groups that are harmed.
        baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.

    Raises:
        DataError: If a table does not fit the suite, is a tally or a stream, or cannot give one of
            the `columns`.

    Examples:
        >>> shares = fairchecks.analysis.diagnose(suite, table).to_polars()
    """
    suite = require_suite(suite)
    chosen = None if columns is None else plain_texts(kinds.COLUMNS.require("columns", columns))
    tables = [table] if previous is None else [table, previous]
    if any(isinstance(each, Tally) or is_one_shot(each) for each in tables):
        raise DataError(
            "diagnose reads a table's other columns, in several passes. A tally lacks them, and a "
            "stream can be read only once. Give it a table or a file."
        )
    earlier, tally = earlier_results(suite._rules, baseline), suite._read(table)
    conclusions = [concluded(rule, tally, earlier.get(rule.name)) for rule in suite._rules]
    found = {each.judgement.rule.name: failing_gap(each) for each in conclusions}
    gaps = [gap for gap in found.values() if isinstance(gap, Gap)]
    notes = [
        f"Not diagnosed: {printable(n)}, as {why}."
        for n, why in found.items()
        if isinstance(why, str)
    ]
    report = suite._report(tally, conclusions)
    samples = [preview(each, suite._plan, SAMPLE_ROWS) for each in tables]
    candidates, left_out = _choose(suite, samples, chosen)
    if not gaps:
        return Diagnosis._of(report, [], [], notes or [words.NO_GAP])
    plan = plan_for(gap.rule for gap in gaps)
    counts = [
        _count(plan, each, {c: v for c, v in candidates.items() if c in sample.columns})
        for each, sample in zip(tables, samples, strict=True)
    ]
    search = _Search(counts, candidates, left_out, is_chosen=chosen is not None)
    findings = [search.finding(gap) for gap in gaps]
    _refuse_left_out(chosen, left_out)
    changes = real_changes(search.tried)
    if previous is not None:
        notes = [*words.of_changes(changes), *_new_and_gone(samples), *notes]
    return Diagnosis._of(
        report, findings, changes, [*notes, *words.of_left_out(left_out), words.NO_CAUSE]
    )


def _choose(
    suite: Suite, samples: Sequence[pl.DataFrame], chosen: Sequence[str] | None
) -> tuple[dict[str, Candidate], dict[str, str]]:
    """Return the columns to count, and the others with what they are."""
    names = samples[0].columns
    find_columns(names, dict.fromkeys(chosen or (), "columns"))
    if len(chosen or names) > _MOST_COLUMNS:
        raise SpecError(f"diagnose looks at up to {_MOST_COLUMNS} columns. Name some in columns.")
    roles = {} if chosen else named_roles(suite._rules)
    found = {
        name: roles.get(name)
        or classify(
            name, [s.get_column(name) for s in samples if name in s.columns], is_chosen=bool(chosen)
        )
        for name in chosen or names
    }
    left_out = {name: why for name, why in found.items() if isinstance(why, str)}
    _refuse_left_out(chosen, left_out)
    return {name: each for name, each in found.items() if isinstance(each, Candidate)}, left_out


def _refuse_left_out(chosen: Sequence[str] | None, left_out: Mapping[str, str]) -> None:
    for name in (name for name in chosen or () if name in left_out):
        raise DataError(f"{quote(name)} (set in columns) is {left_out[name]}. Leave it out.")


def _new_and_gone(samples: Sequence[pl.DataFrame]) -> Iterator[str]:
    now, before = (sample.columns for sample in samples)
    for which, own, other in (("this", now, before), ("the previous", before, now)):
        if alone := [name for name in own if name not in other]:
            yield f"Only {which} table has {quote_all(alone)}."


def _with(grouping: Grouping, key: Key) -> Grouping:
    return replace(grouping, keys=tuple(sorted({*grouping.keys, key})))


def _count(plan: Plan, table: object, candidates: Mapping[str, Candidate]) -> dict[str, Tally]:
    """Return a tally for each column that can be counted. One faulty column hides no other."""

    def run(names: Sequence[str]) -> dict[str, Tally]:
        wide = [_with(each, candidates[name].key) for each in plan.groupings for name in names]
        columns = dict.fromkeys(names, "columns") | plan.columns
        tally = make_tally(replace(plan, groupings=(*dict.fromkeys(wide),), columns=columns), table)
        return dict.fromkeys(names, tally)

    def halve(names: Sequence[str]) -> dict[str, Tally]:
        try:
            return run(names) if names else {}
        except DataError:
            half = len(names) // 2
            return halve(names[:half]) | halve(names[half:]) if half else {}

    try:
        return run(list(candidates)) if candidates else {}
    except DataError:
        make_tally(plan, table)  # which raises if the fault is in the suite's own columns
        return halve(list(candidates))


class _Search:
    """Tries each column on each gap. It adds to `left_out`, and gathers changes in `tried`."""

    def __init__(
        self,
        counts: Sequence[Mapping[str, Tally]],
        candidates: Mapping[str, Candidate],
        left_out: dict[str, str],
        *,
        is_chosen: bool,
    ) -> None:
        self._counts, self._candidates, self._is_chosen = counts, candidates, is_chosen
        self._left_out = left_out
        self.tried: list[Change] = []

    def finding(self, gap: Gap) -> Finding:
        """Return what the columns say of a gap, the largest share first."""
        rule, shares = gap.rule, dict[str, tuple[Share, Levels]]()
        for name, candidate in self._candidates.items():
            if name in rule.by or not (tables := self._tables(gap, name)):
                continue
            if tables[1:] and not candidate.holds_days:
                levels = levels_of(candidate, [table.cells for table in tables])
                self.tried += tried_changes(gap, name, tables, levels)
            levels = levels_of(candidate, [tables[0].cells])
            if name not in (*rule.within, *rule.per) and (
                share := share_of(gap, tables[0], levels)
            ):
                shares[name] = share, levels
        ranked = sorted(
            shares, key=lambda c: (shares[c][0].explained is None, -(shares[c][0].explained or 0))
        )
        sentences = words.of_gap(gap, {name: shares[name] for name in ranked})
        explained = {name: shares[name][0].explained for name in ranked}
        return Finding(rule.name, gap.metric.name, explained, list(sentences))

    def _tables(self, gap: Gap, name: str) -> list[Table]:
        """Return the cells by a column in each table that has them, unless it is left out."""
        key, need = self._candidates[name].key, gap.rule.need
        if name not in self._counts[0]:
            self._left_out[name] = _UNREADABLE
            return []
        need = need._replace(grouping=_with(need.grouping, key))
        cells = [counts[name]._cells(need) for counts in self._counts if name in counts]
        tables, (values, codes) = [read_table(gap.rule, each) for each in cells], cells[0][key]
        if len(values) > 10 * MOST_CATEGORIES:
            self._left_out[name] = TOO_MANY
        elif not self._is_chosen and is_output(gap, tables[0], codes):
            self._left_out[name] = f"{OUTPUT}, or as good as it"
        else:
            return tables
        return []
