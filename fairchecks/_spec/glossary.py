"""The field's other names for our criteria, metrics and options, for the sake of errors."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fairchecks._metrics.registry import METRICS
from fairchecks._spec.criteria import CRITERIA
from fairchecks._util.text import did_you_mean, fold, quote, quote_all

OTHER_CRITERION_NAMES = {
    "statistical_parity": "'demographic_parity'",
    "independence": "'demographic_parity'",
    "disparate_impact": "'demographic_parity' with min_ratio",
    "adverse_impact": "'demographic_parity' with min_ratio",
    "four_fifths_rule": "'demographic_parity' with min_ratio: 0.8",
    "disparate_mistreatment": "'equalized_odds'",
    "separation": "'equalized_odds'",
    "error_rate_balance": "'equalized_odds'",
    "equality_of_opportunity": "'equal_opportunity'",
    "predictive_rate_parity": (
        "'predictive_parity' (equal precision), or 'sufficiency' if negative predictive values "
        "must be equal too; authors use the term for both"
    ),
    "conditional_statistical_parity": "'demographic_parity' with within",
    "test_fairness": "'calibration'",
    "calibration_within_groups": "'calibration'",
    "fairness_through_awareness": "'individual_fairness'",
    "conditional_use_accuracy_equality": "'sufficiency'",
}

OTHER_METRIC_NAMES = {
    other: name for name, metric in METRICS.items() for other in metric.description.other_names
}

_OTHER_OPTION_NAMES = {
    "by": ("group", "groups", "group_by", "sensitive_features", "protected_attribute"),
    "label": ("y_true", "target", "outcome"),
    "prediction": ("y_pred", "decision"),
    "cutoff": ("threshold",),
    "positive": ("pos_label", "favorable_label"),
    "favorable": ("favourable",),
    "where": ("filter", "filters"),
    "weight": ("sample_weight",),
    "cluster": ("clusters", "cluster_by", "psu"),
    "top": ("k", "top_k"),
    "query_id": ("query", "qid"),
    "max_difference": ("tolerance", "max_gap"),
    "reference": ("privileged", "privileged_group"),
}


def _snake(name: str) -> str:
    return re.sub(r"[\s-]+", "_", fold(name))


def other_name_hint(name: str) -> str:
    """Say what to write for a term of the field, as a sentence, or return nothing."""
    word = _snake(name)
    if word in OTHER_CRITERION_NAMES:
        return f" Use the criterion {OTHER_CRITERION_NAMES[word]}."
    if re.match(r"(average|avg|mean)_(abs\w*_)?odds", word):
        return (
            " Use the criterion 'equalized_odds', which takes the worse of the gaps in true and in "
            "false positive rates. Averaging halves a gap in just one of them, and lets gaps of "
            "opposite sign cancel, so an unfair model could pass."
        )
    word = word.removesuffix("_parity")
    metric = OTHER_METRIC_NAMES.get(word, word)
    if metric not in METRICS:
        return ""
    named = [criterion for criterion, metrics in CRITERIA.items() if metrics == (metric,)]
    shortcut = f", which is {quote(named[0])}" if named else ""
    return f" Use the criterion 'parity' with the metric {quote(metric)}{shortcut}."


def unknown_criterion(name: str) -> str:
    """Explain that no criterion has this name."""
    hint = other_name_hint(name) or _nearest(name, CRITERIA, "criteria")
    return f"Unknown criterion {quote(name)}.{hint}"


def unknown_metric(name: str) -> str:
    """Explain that no metric has this name."""
    word = _snake(name)
    if word in OTHER_METRIC_NAMES:
        hint = f" Use {quote(OTHER_METRIC_NAMES[word])}."
    elif word in CRITERIA:
        hint = f" That is a criterion: use {quote(word)} in place of 'parity'."
    elif word in OTHER_CRITERION_NAMES or (
        word not in METRICS and "odds" in word and other_name_hint(word)
    ):
        hint = other_name_hint(word)
    else:
        hint = _nearest(name, METRICS, "metrics")
    return f"Unknown metric {quote(name)}.{hint}"


def unknown_key(name: str, known: Iterable[str]) -> str:
    """Explain that no option has this name."""
    ours = [key for key, others in _OTHER_OPTION_NAMES.items() if _snake(name) in others]
    hint = f" Did you mean {quote(ours[0])}?" if ours else _nearest(name, known, "keys")
    return f"Unknown key {quote(name)}.{hint}"


def _nearest(name: str, known: Iterable[str], kind: str) -> str:
    known = list(known)
    return did_you_mean(_snake(name), known) or f" The {kind} are {quote_all(known, most=50)}."
