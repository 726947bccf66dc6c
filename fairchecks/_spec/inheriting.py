"""Which of a suite's options apply to one of its checks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._options.option import UNDER_ONE
from fairchecks._spec.check import Check, takes
from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.options import OPTIONS, OUTCOME_VALUES, inherit, read_option
from fairchecks._util.text import did_you_mean, plain_texts, quote
from fairchecks._util.values import meaning
from fairchecks.errors import SpecError

PRESENT_MODEL = ("baseline_prediction", "baseline_score", "baseline_cutoff")
BASELINES = ("baseline", *PRESENT_MODEL)
NEEDING_A_COLUMN = ("positive", "negative", "negative_label", "label_cutoff", "top", "area")
_GOES_WITH = {"top": "rank", "area": "probabilities"}


def applied(check: Check, shared: Mapping[str, Any]) -> dict[str, Any]:
    """Take from the suite the options that mean something to the check, or that it must refuse."""
    kept = {
        name: value
        for name, value in shared.items()
        if OPTIONS[name].is_binding or takes(check.criterion, check._metric, name)
    }
    # The suite's waivers go to their checks by name, once the names are known.
    given = inherit(check._options, kept | {"waivers": None})
    if "max_worsening" not in given:
        given = {name: value for name, value in given.items() if name not in BASELINES}
        if stray := [name for name in BASELINES if check._options.get(name) is not None]:
            raise SpecError(f"{stray[0]} has no effect without max_worsening. Set that too.")
    given = _recoding_own_columns(check, given)
    cutoffs = ("cutoff", "label_cutoff", "baseline_cutoff", "rank")
    if "classes" in given and (clash := given.keys() & {*OUTCOME_VALUES, *cutoffs}):
        raise SpecError(
            f"classes makes each class positive in turn, so it cannot go with {min(clash)}. "
            "Remove one, or set it to null."
        )
    if {"classes", "favorable"} <= given.keys():
        raise SpecError(
            "classes makes each class positive in turn, so none is the favourable one. Set "
            "favorable to null."
        )
    for name in NEEDING_A_COLUMN:
        if name in given and not _has_column(name, given):
            if check._options.get(name) is not None:
                raise SpecError(without_column(name))
            del given[name]
    metrics = metrics_of(check, given) if "top" in given else ()
    if metrics and not any(each.needs_decision or "rank" in each.reads for each in metrics):
        if check._options.get("top"):
            raise SpecError(
                f"top makes a decision, and the {metrics[0].display_name} reads none. To judge "
                "only the first ranks, set where."
            )
        del given["top"]
    return given


def _recoding_own_columns(check: Check, given: dict[str, Any]) -> dict[str, Any]:
    """Keep of a suite's `recode` what is for the check's own groups, strata and segments."""
    split_by = {c for name in ("by", "within", "per") for c in plain_texts(given.get(name, ()))}
    for column, entry in (check._options.get("recode") or {}).items():
        if entry and column not in split_by:
            raise SpecError(without_groups(column, split_by))
    kept = {c: entry for c, entry in given.get("recode", {}).items() if c in split_by}
    return {k: kept if k == "recode" else v for k, v in given.items() if k != "recode" or kept}


def without_groups(column: str, split_by: Iterable[str]) -> str:
    """Explain that a column's `recode` would have no effect."""
    hint = did_you_mean(column, split_by) or " Name it in one of those, or remove it."
    return f"recode has {quote(column)}, which is not in by, per or within.{hint}"


def _has_column(option: str, given: Mapping[str, Any]) -> bool:
    """Whether an option about values is for any column that the check names."""
    if option in _GOES_WITH:
        return _GOES_WITH[option] in given
    if option == "positive" and not given.keys() & {"rank", "label_cutoff"}:
        return True  # stored suites hold it beside a cutoff, so there it is refused only when run
    own = ("label_cutoff",) if "label_cutoff" in given else label_options(given)
    is_for_label = "label" in given and option in own
    has_decisions = bool(given.keys() & {"prediction", "baseline_prediction"})
    return is_for_label or (option in ("positive", "negative") and has_decisions)


def is_positive_idle(given: Mapping[str, Any]) -> bool:
    """Whether `positive` is other than the default, and is for no column that the check names."""
    if {*map(meaning, plain_texts(given.get("positive", 1)))} == {"1"}:
        return False
    is_for_label = "label" in given and not given.keys() & {"positive_label", "label_cutoff"}
    return not (is_for_label or given.keys() & {"prediction", "baseline_prediction"})


def without_column(option: str) -> str:
    """Explain that an option about values would have no effect."""
    if option in _GOES_WITH:
        return f"{option} has no effect without {_GOES_WITH[option]}. Set that too, or remove it."
    if option == "label_cutoff":
        return "label_cutoff applies to the label. Set label, or remove label_cutoff."
    if option == "positive":
        return (
            "positive lists values of a prediction or a label, and here a cutoff or top says what "
            "is positive. Remove it."
        )
    if option == "negative_label":
        return "negative_label lists values of the label. Set label, or remove negative_label."
    return (
        "negative lists values of the prediction, and no prediction is set. For the label's "
        "values, set negative_label."
    )


def metrics_of(check: Check, given: Mapping[str, Any]) -> tuple[Metric, ...]:
    """Return what a check measures, in the variants that its options ask for."""
    names = (check._metric,) if check._metric else CRITERIA[check.criterion]
    metrics = tuple(ALL_METRICS[name].variant(given.keys()) for name in names)
    other = metrics[0].without_decision
    if other and "score" in given and not given.keys() & {"prediction", "cutoff", "top"}:
        return (other,)
    if metrics[0].is_bounded:
        read_option("max_difference", given.get("max_difference"), UNDER_ONE)
    return metrics


def label_options(given: Mapping[str, Any]) -> tuple[str, str]:
    """Name the lists of a label's values. With its own positives, it has its own negatives."""
    positive = "positive_label" if "positive_label" in given else "positive"
    is_own = given.keys() & {"positive_label", "negative_label"}
    return positive, "negative_label" if is_own else "negative"
