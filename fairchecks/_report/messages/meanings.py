"""What the criteria, the metrics and the reasons mean, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._options.cutoffs import side_and_number
from fairchecks._records import GroupRate
from fairchecks._report.messages.words import shown
from fairchecks._util.text import plain_text, quote, quote_all

_QUESTIONS = {
    "demographic_parity": "Does each group get positive decisions equally often?",
    "equal_opportunity": "Are people who qualify missed equally often in each group?",
    "predictive_equality": "Are wrong positive decisions equally likely in each group?",
    "equalized_odds": "Are both kinds of mistake equally common in each group?",
    "predictive_parity": "Is a positive decision right equally often in each group?",
    "sufficiency": "Are positive and negative decisions right equally often in each group?",
    "calibration": "Does the score match the real chance of the outcome in each group?",
    "exposure": "Is each group as visible in the ranked lists?",
    "representation": "Is each group as common here as it is expected to be?",
    "proxy": "Is a person's group hard to guess from the other data?",
    "individual_fairness": "Are similar people from different groups treated alike?",
    "counterfactual_fairness": "Would decisions stay the same if people were in another group?",
}

REASONS = {
    "empty_table": "There was nobody to count.",
    "too_few_groups": "There were not two groups to compare.",
    "absent_group": "A group that should be in the data is not.",
    "too_much_excluded": "Too many people were left out.",
    "no_overlap": "The groups have too few comparable people.",
    "crowded_scores": "The scores lie too close together, for their scale, to rule a gap out.",
    "constant_prediction": "Everyone got the same decision or score.",
    "constant_label": "Everyone has the same outcome.",
    "undefined_metric": "A group has nobody to whom the measure applies.",
    "weak_proxy": "The probabilities say too little about who is in which group.",
    "inverted_prediction": "The model is wrong far more often than chance, as if inverted.",
    "stale_data": "The newest data are too old.",
    "too_few_rows": "There are too few people to tell.",
}


def question(name: str) -> str:
    """Return the question that a criterion asks, or the parity of a metric."""
    if name in _QUESTIONS:
        return _QUESTIONS[name]
    metric = ALL_METRICS[name].description
    return metric.question or f"Is the {metric.name} the same in each group?"


def positives(checks: Iterable[tuple[Mapping[str, Any], Iterable[str]]]) -> list[str]:
    """Say what counts as positive, given each check's options and the metrics that it reads."""
    found, kinds = [], set()
    for options, names in checks:
        kinds.add(options.get("favorable"))
        read = [] if "classes" in options else [ALL_METRICS[name] for name in names]
        if any(metric.needs_decision for metric in read):
            if "prediction" in options:
                fact = f"{quote(options['prediction'])} is {_values(options.get('positive'))}"
            elif "rank" in options:
                fact = f"{quote(options['rank'])} is at most {options['top']}"
            else:
                fact = f"{quote(options['score'])} is {_range(options['cutoff'])}"
            found.append(f"A decision is positive where {fact}.")
        if any(metric.needs_label and "target" not in metric.reads for metric in read):
            values = _values(options.get("positive_label", options.get("positive")))
            if "label_cutoff" in options:
                values = _range(options["label_cutoff"])
            found.append(f"An outcome is positive where {quote(options['label'])} is {values}.")
    kind, *others = kinds - {None} or {None}
    favorable = f"A {kind} decision is the favourable one."
    unknown = "Positive need not mean favourable, so a gap alone does not say who is harmed."
    return [*dict.fromkeys(found), favorable if kind and not others else unknown] if found else []


def _range(cutoff: Any) -> str:
    side, number = side_and_number(cutoff)
    return f"{side.replace('_', ' ')} {plain_text(number)}"


def _values(given: object) -> str:
    if given is None:
        return "true, yes or 1"
    return quote_all(map(plain_text, given if isinstance(given, list) else [given]), last="or")


def terms(metrics: Iterable[str]) -> dict[str, str]:
    """Define some metrics, and their bounds."""
    described = (ALL_METRICS[name].description for name in metrics)
    return {each.name: each.definition for each in described if each.definition} | {
        "confidence bounds": "How far the true figure may lie from this one, were these people a "
        "random sample. Each end of this confidence interval holds at the stated level by itself. "
        "Small groups have wide intervals."
    }


def own_bounds(row: GroupRate) -> str:
    """Show the bounds on one group's figure."""
    if row.lower is None or row.upper is None:
        return ""
    return " to ".join(shown(ALL_METRICS[row.metric], end) for end in (row.lower, row.upper))
