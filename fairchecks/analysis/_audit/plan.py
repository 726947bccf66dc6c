"""Plans an audit, and reads the table once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fairchecks._judge.groups import TooManyGroupsError
from fairchecks._metrics.registry import ALL_METRICS, METRICS
from fairchecks._options.cutoffs import Cutoff
from fairchecks._options.groups import Value
from fairchecks._spec.criteria import CRITERIA, Use
from fairchecks._spec.options import read_options, thaw
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.text import printable, quote, quote_all, series
from fairchecks.analysis._advice import recommend
from fairchecks.analysis._audit.measure import Tables, gap_name, read_section
from fairchecks.analysis._audit.result import Audit
from fairchecks.analysis._audit.search import search
from fairchecks.analysis._audit.starter import check
from fairchecks.analysis._confusion import read_money
from fairchecks.analysis._explain import chart_tables, tally_for_charts
from fairchecks.errors import DataError, SpecError

_CRITERIA = (
    *("demographic_parity", "equalized_odds", "equal_opportunity", "predictive_equality"),
    *("predictive_parity", "sufficiency"),
)
_OTHER_RATES = tuple(
    name for name, metric in METRICS.items() if metric.share and (name,) not in CRITERIA.values()
)
_MEASURED = (*_CRITERIA, *_OTHER_RATES, "auc", "mean_score", "calibration")
_CHARTED = ("demographic_parity", "equalized_odds", "predictive_parity")
# A check needs a limit, which nothing in an audit reads.
_NO_LIMIT: dict[str, Any] = {"max_difference": 0, "severity": "info"}


def audit(
    table: object,
    /,
    *,
    by: str | Sequence[str],
    label: str | None = None,
    prediction: str | None = None,
    score: str | None = None,
    cutoff: Cutoff | None = None,
    label_cutoff: Cutoff | None = None,
    where: Mapping[str, Any] | None = None,
    recode: Mapping[str, Mapping[str, Any]] | None = None,
    positive: Value | Sequence[Value] | None = None,
    positive_label: Value | Sequence[Value] | None = None,
    negative: Value | Sequence[Value] | None = None,
    negative_label: Value | Sequence[Value] | None = None,
    count: str | None = None,
    weight: str | None = None,
    reference: Value | Sequence[Value] | None = None,
    favorable: Literal["positive", "negative"] | None = None,
    confidence: float | None = None,
    min_group_size: int | None = None,
    missing_group: Literal["group", "exclude", "error"] | None = None,
    missing_values: Literal["error", "exclude"] | None = None,
    exact_groups: bool | None = None,
    intersect: bool = True,
    use: Use | None = None,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
) -> Audit:
    """Measure every criterion that the named columns allow, and judge none.

    Args:
        table: Anything that a suite can evaluate. It is read once. A tally serves if it has the
            counts of all that the named columns allow.
        by: The group column. Several are audited one by one, and then as their intersection.
        label: The column of true outcomes.
        prediction: The column of decisions.
        score: The column of the model's numbers.
        cutoff: In place of `prediction`: decide by `score >= cutoff`, or by `{"below": 0.3}`.
        label_cutoff: Take the outcome to be `label >= label_cutoff`.
        where: Which rows count.
        recode: For columns of `by`: bands, pooled values and values that mean missing.
        positive: The value or values that count as positive.
        positive_label: The same for the label, where it differs.
        negative: The value or values that count as negative. Any other is then an error.
        negative_label: The same for the label, where it differs.
        count: A column that says how many people a row stands for.
        weight: A column of sampling weights.
        reference: The group to compare each other group with: one value for each column of `by`.
        favorable: Which decision is good for the person, to say who is harmed.
        confidence: The level of the bounds, 0.95 by default.
        min_group_size: Leave out and list groups with fewer people.
        missing_group: What a null, NaN or blank group is.
        missing_values: What a null or NaN label, prediction or score is.
        exact_groups: Keep apart spellings that differ only in case, spaces or Unicode form.
        intersect: Whether to audit the intersection of several columns too
            and search their subgroups.
        use: How the output is used, for a recommendation that the starter suite follows.
        values: The utility of a `true_positive`, `false_positive`, `false_negative` and
            `true_negative`, to put the frontier in money.
        volume: The number of decisions that the money is for.

    Raises:
        SpecError: If the options contradict each other, or name nothing to measure.
        DataError: If the table does not fit them, or holds nobody.

    Examples:
        >>> audit = fairchecks.analysis.audit(table, by="sex", label="paid", prediction="approved")
        >>> page = audit.render("html")
    """
    given = {
        **{"by": by, "label": label, "prediction": prediction, "score": score, "cutoff": cutoff},
        **{"positive": positive, "positive_label": positive_label, "count": count},
        **{"label_cutoff": label_cutoff, "where": where, "recode": recode},
        **{"negative": negative, "negative_label": negative_label},
        **{"weight": weight, "reference": reference, "confidence": confidence},
        **{"favorable": favorable},
        **{"min_group_size": min_group_size, "missing_group": missing_group},
        **{"missing_values": missing_values, "exact_groups": exact_groups},
    }
    options = {name: thaw(v) for name, v in read_options(given).items() if v is not None}
    names = _measurable(options)
    advice = None if use is None else recommend(use)
    if advice and (wanted := advice.metric or advice.criterion) not in names:
        raise SpecError(
            f"The use {quote(use)} calls for {wanted}, which needs {_lacks(wanted, options)}."
        )
    if (values is not None or volume is not None) and not {"auc", "equalized_odds"} <= set(names):
        raise SpecError(
            "values and volume price the frontier, which needs label, score, and "
            "prediction or cutoff."
        )
    read_money(values, volume)  # to refuse them before the scan
    groupings = _groupings(options, intersect)

    def suite(names: Sequence[str], groupings: Sequence[Mapping[str, Any]]) -> Suite:
        shared = {k: v for k, v in options.items() if k not in ("by", "reference")} | _NO_LIMIT
        if len(groupings) == 1 and groupings[0]["by"] != options["by"]:  # one of several columns
            own = {c: v for c, v in options.get("recode", {}).items() if c == groupings[0]["by"]}
            shared["recode"] = own or None
        shared |= {"max_error": 0} if "calibration" in names else {}
        return Suite([check(name, **each) for each in groupings for name in names], **shared)

    whole = suite(names, groupings)
    tally = tally_for_charts(whole, table)
    _refuse_lacking(whole, tally)
    charted = [name for name in _CHARTED if name in names and score]
    sections, notes = [], [*tally._notes, *map(str, tally._joins)]
    found = search(names, options, tally) if intersect and groupings[1:] else None
    for grouping in [*groupings]:
        try:
            section = read_section(suite(names, [grouping])._rules, tally)
        except TooManyGroupsError:
            if not found or grouping is not groupings[-1]:
                raise
            notes.append("The intersection of all columns has too many groups to list.")
            groupings.pop()
            break
        if charted:
            section.explore = Charts(suite(charted, [grouping]), tally, values, volume)
        sections.append(section)
    parts = tuple(notes), tuple(sections), tuple(groupings)
    return Audit(tally.rows, options, advice, *parts, _search=found)


def _refuse_lacking(suite: Suite, tally: Tally) -> None:
    """A tally that was made for another suite may lack some counts."""
    if lacking := [rule for rule in suite._rules if not tally._serves(rule.need)]:
        names = series(list(dict.fromkeys(map(gap_name, lacking))), most=3)
        columns = quote_all(
            dict.fromkeys(k.column for rule in lacking for k in rule.need.grouping.keys)
        )
        raise DataError(
            f"A tally holds only the counts that its suite needs, and this one cannot give {names} "
            f"from {columns}. Audit the table itself, or give only the groups, columns and cutoff "
            "that the suite's checks use."
        )


def _lacks(name: str, options: Mapping[str, Any]) -> str:
    """Name the options that a criterion or a metric needs, and that were not given."""
    metric = ALL_METRICS[CRITERIA.get(name, (name,))[0]]
    lacking = {
        "label": metric.needs_label and "label" not in options,
        "score": metric.needs_score and "score" not in options,
        "prediction (or score and cutoff)": metric.needs_decision
        and not options.keys() & {"prediction", "cutoff"},
    }
    return " and ".join(option for option, lacks in lacking.items() if lacks)


def _measurable(options: Mapping[str, Any]) -> list[str]:
    if "by" not in options:
        raise SpecError("Set by to the column that holds the groups.")
    if "cutoff" in options and "score" not in options:
        raise SpecError("A cutoff applies to a score. Set score to its column.")
    if names := [name for name in _MEASURED if not _lacks(name, options)]:
        return names
    raise SpecError(
        "There is nothing to audit. Set prediction (or score and cutoff) to the model's decision "
        "and, if you have it, label to the true outcome."
    )


def _groupings(options: Mapping[str, Any], intersect: bool) -> list[dict[str, Any]]:
    """Return `by` and `reference` for each column alone, and then for all together."""
    whole = {name: options[name] for name in ("by", "reference") if name in options}
    if isinstance(whole["by"], str):
        return [whole]
    if "reference" in whole and not (
        isinstance(whole["reference"], list) and len(whole["reference"]) == len(whole["by"])
    ):
        raise SpecError("Give reference one value for each column of by, in the same order.")
    alone = [dict(zip(whole, each, strict=True)) for each in zip(*whole.values(), strict=True)]
    return [*alone, whole] if intersect else alone


@dataclass(frozen=True)
class Charts:
    """Works out a section's sweep and frontier when it is called."""

    suite: Suite
    tally: Tally
    values: Mapping[str, float] | None
    volume: float | None

    def __call__(self) -> Tables:
        """Return the tables."""
        return _chart_figures(self.suite, self.tally, self.values, self.volume)


def _chart_figures(
    suite: Suite, tally: Tally, values: Mapping[str, float] | None, volume: float | None
) -> Tables:
    """Return the figures of the sweep and the frontier, without what the limits decided."""
    found = chart_tables(suite, tally, values=values, volume=volume)
    names = {rule.name: gap_name(rule) for rule in suite._rules}
    return {
        "sweep": tuple(
            {key: row[key] for key in ("cutoff", "present", "selection_rate", "accuracy")}
            | {"gaps": {names[name]: gap for name, gap in row["gaps"].items()}}
            for row in found.get("sweep", ())
        ),
        "frontier": tuple(
            {key: value for key, value in row.items() if key != "within"}
            | {"check": names[row["check"]]}
            for row in found.get("frontier", ())
        ),
        "caveats": tuple(
            row
            for row in found.get("caveats", ())
            if not any(printable(name) in row["note"] for name in names)
        ),
    }
