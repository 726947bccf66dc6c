"""Makes a rule from a check and the options of its suite, or says what is wrong with them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._options.cutoffs import side_and_number
from fairchecks._options.groups import OutcomeOptions
from fairchecks._options.option import UNDER_ONE, declared
from fairchecks._spec.check import Check
from fairchecks._spec.clashes import COLUMN_LISTS, check_columns, check_filters
from fairchecks._spec.inheriting import (
    PRESENT_MODEL,
    applied,
    is_positive_idle,
    label_options,
    metrics_of,
)
from fairchecks._spec.naming import derive_name
from fairchecks._spec.options import COMMON, LIMITS, OPTIONS, OUTCOME_VALUES, read_option
from fairchecks._spec.overlap import against_the_rest
from fairchecks._spec.reshaping import conditions, recoding
from fairchecks._spec.rule import NO_LIMIT, OutcomeColumn, Rule
from fairchecks._util.text import counted, plain_texts, quote, quote_all
from fairchecks._util.values import match_key, meaning
from fairchecks.errors import SpecError

# These are read here, by name. Any other option is a field of `Rule`, or its metric's setting.
_READ_HERE = {*declared(OutcomeOptions), *LIMITS, *PRESENT_MODEL, "query_id"}
_FIELDS = {field.name for field in fields(Rule)}
if _ignored := COMMON.keys() - _READ_HERE - _FIELDS:
    raise TypeError(f"Nothing would read {_ignored}. Add a field to Rule.")


def resolve(check: Check, shared: Mapping[str, Any]) -> Rule:
    """Apply a suite's options to one of its checks."""
    given = against_the_rest(check, applied(check, shared))
    whole = Check(check.criterion, metric=check._metric, **given)
    if not given.keys() & {"by", "probabilities"}:
        raise SpecError("Set by to the column that holds the groups.")
    by, within, per, features = (plain_texts(given.get(name, ())) for name in COLUMN_LISTS)
    metrics = metrics_of(check, given)
    _check_comparison(given, check.criterion, len(metrics))
    if metrics[0].mirror and given.get("favorable") == "negative" and "min_ratio" in given:
        metrics += (metrics[0].mirror,)
    label, numbers = _label(given, metrics), _numbers(given, metrics[0])
    decision = _decision(given) if any(metric.needs_decision for metric in metrics) else None
    if "features" in metrics[0].reads and not features:
        raise SpecError("Set features to the columns to look at.")
    limit_option = _limit_option(check, given, metrics[0])
    classes, expected = given.get("classes", ()), given.get("expected_groups", ())
    values = {name: given.get(name, option.default) for name, option in OPTIONS.items()}
    own = declared(*metrics[0].options).keys() - _READ_HERE - _FIELDS
    is_flipped = "counterfactual" in metrics[0].reads
    converted = {
        "name": given.get("name", ""),
        **dict(zip(COLUMN_LISTS, (by, within, per, features), strict=True)),
        "label": label,
        "cluster": given.get("cluster", given.get("query_id")),
        "counterfactual": _counterfactual(given, decision) if is_flipped else None,
        "reference": _reference(given, by),
        "expected_groups": tuple(_group("expected_groups", group, by) for group in expected),
        "classes": (None,) if classes == "all" else plain_texts(classes),
        "waivers": (),
        # Among all pairs, each group is below the best served one or is that group.
        "direction": values["direction"] if given.keys() & {"reference", "compare"} else "both",
        "where": tuple(conditions(given.get("where", {}), exact="exact_groups" in given)),
        "recode": {c: recoding(c, entry) for c, entry in given.get("recode", {}).items()},
    }
    rule = Rule(
        check=whole,
        metrics=metrics,
        decision=decision,
        numbers=numbers,
        limit_option=limit_option,
        limit=given.get(limit_option, NO_LIMIT),
        settings={name: value for name, value in values.items() if name in own},
        **{name: value for name, value in values.items() if name in _FIELDS} | converted,
    )
    check_columns(rule)
    check_filters(rule)
    _ = rule.listed_groups  # which refuses a list that does not fit by
    if limit_option == "min_ratio" or metrics[0].is_bounded:
        read_option("max_worsening", rule.max_worsening, UNDER_ONE)
    rule = replace(rule, name=rule.name or derive_name(rule))
    if objection := _objection(rule, given):
        rule = replace(rule, objection=f"The check {quote(rule.name)} cannot run. {objection}")
    if rule.horizon and rule.confidence is None:
        raise SpecError(
            "horizon has no effect without confidence. Set that too, or horizon to null."
        )
    if rule.confidence and "rank" in rule.metric.reads and not rule.cluster:
        raise SpecError(
            "confidence needs to know which rows are of one list, as they compete for its places. "
            "Set query_id to that column."
        )
    if given.keys() & set(PRESENT_MODEL):
        rule = replace(rule, before=_before(rule, given))
        rule = replace(rule, accuracy=_accuracy(rule, given))
    return rule


def _objection(rule: Rule, given: Mapping[str, Any]) -> str | None:
    """Say what is wrong with a check that a stored suite may hold, and so must still open."""
    if is_positive_idle(given):
        low = " For low scores to be the positive ones, write it as in `cutoff: {below: 0.3}`."
        return f"positive reaches no prediction and no label. Remove it.{low * ('cutoff' in given)}"
    is_one_sided = rule.direction == "below" and (rule.reference or rule.compare != "pairs")
    if is_one_sided and rule.favorable == "negative" and rule.metric.mirror:
        return (
            "With favorable: negative, a group that lies below in selection rate is the favoured "
            "one, so direction: below could see no harm. Set `direction: above`."
        )
    return None


def _accuracy(rule: Rule, given: Mapping[str, Any]) -> Rule | None:
    if not (rule.decision and rule.before and "label" in given):
        return None
    metrics = (ALL_METRICS["accuracy"].variant(given.keys()),)
    own = replace(
        rule,
        metrics=metrics,
        label=_label(given, metrics),
        within=(),
        reference=None,
        compare="pairs",
        missing_values="exclude",
    )
    return replace(own, before=replace(own, decision=rule.before.decision, before=None))


def _limit_option(check: Check, given: Mapping[str, Any], metric: Metric) -> str:
    if check.criterion == "performance":
        option, wanted = (
            "min_value" if "min_value" in given else "max_value",
            "min_value or max_value",
        )
    else:
        option = metric.limit or ("min_ratio" if "min_ratio" in given else "max_difference")
        wanted = metric.limit or "max_difference (such as 0.1) or min_ratio (such as 0.8)"
    if option not in given and "max_worsening" not in given:
        raise SpecError(f"Set a tolerance: {wanted}.")
    return option


def measure_of(check: Check) -> str:
    """Say what a check that stands alone measures, whatever its name and severity."""
    options = {k: v for k, v in check.to_dict().items() if k not in ("name", "severity")}
    return resolve(Check.from_dict(options), {}).name


def _before(rule: Rule, given: Mapping[str, Any]) -> Rule:
    """Return the rule with the present model's column in place of the new model's."""
    decision, numbers = rule.decision, dict(rule.numbers)
    if rule.counterfactual or not (decision or "score" in numbers):
        raise SpecError(
            "This check cannot be repeated on another model's column. Set baseline to an earlier "
            "report, or set max_worsening to null."
        )
    side, cutoff = (decision.side, decision.cutoff) if decision else ("at_least", None)
    if decision and "baseline_cutoff" in given:
        side, cutoff = side_and_number(given["baseline_cutoff"], side)
    top = decision.top if decision and cutoff is None else None  # its score is then a rank too
    is_cut = cutoff is not None or top is not None
    by_score = decision is None or (is_cut and "baseline_prediction" not in given)
    option = "baseline_score" if by_score else "baseline_prediction"
    # At another cutoff, the new model's own score can be the present model's too.
    is_moved = decision is not None and (side, cutoff) != (decision.side, decision.cutoff)
    own = given.get("score") if by_score and is_moved else None
    if (column := given.get(option, own)) is None:
        raise SpecError(f"Set {option} to the present model's column, or max_worsening to null.")
    taken = (*(o.column for o in rule.outcomes.values()), *numbers.values(), *rule.by)
    if column in taken and column != own:
        raise SpecError(
            f"{option} names {quote(column)}, which the check reads already. "
            "Name the column of the model to compare with."
        )
    if decision is None:
        numbers["score"] = column
    elif by_score:
        decision = OutcomeColumn(option, column, cutoff=cutoff, top=top, side=side)
    else:
        decision = _outcome(option, given)
    return replace(rule, decision=decision, numbers=numbers)


def _numbers(given: Mapping[str, Any], metric: Metric) -> dict[str, str]:
    if "rank" in metric.reads:
        if "rank" not in given:
            raise SpecError("Set rank to the column of each candidate's place in its list.")
        return {"score": given["rank"]} | {o: given[o] for o in ("relevance",) if o in given}
    if not metric.needs_score:
        return {}
    if "score" not in given:
        raise SpecError(
            f"The {metric.display_name} needs the model's number. Set score to its column."
        )
    return {role: given[role] for role in ("score", "label")[: 1 + _is_target(given, metric)]}


def _is_target(given: Mapping[str, Any], metric: Metric) -> bool:
    """Whether the label is read as a number, and not as a yes or no."""
    return "target" in metric.reads and not given.keys() & {*OUTCOME_VALUES, "label_cutoff"}


def _counterfactual(given: Mapping[str, Any], decision: OutcomeColumn | None) -> OutcomeColumn:
    if "counterfactual" not in given or decision is None:
        raise SpecError("Set counterfactual to the column of predictions for another group.")
    return replace(decision, role="counterfactual", column=given["counterfactual"])


def _label(given: Mapping[str, Any], metrics: tuple[Metric, ...]) -> OutcomeColumn | None:
    if not any(metric.needs_label for metric in metrics):
        return None
    if "label" not in given:
        raise SpecError("This criterion needs the true outcome. Set label to its column.")
    if _is_target(given, metrics[0]):
        return None
    if "label_cutoff" in given:
        return _cut("label", given["label"], given["label_cutoff"])
    return _outcome("label", given, *label_options(given))


def _outcome(
    role: str, given: Mapping[str, Any], yes: str = "positive", no: str = "negative"
) -> OutcomeColumn:
    positive, negative = (plain_texts(given[name]) if name in given else None for name in (yes, no))
    positives = set(map(meaning, positive or ["1"]))
    if both := [value for value in negative or () if meaning(value) in positives]:
        raise SpecError(
            f"{quote(both[0])} is in {no}, but counts as positive too. Remove it, or set {yes} "
            "to other values."
        )
    return OutcomeColumn(role, given[role], positive, yes, negative=negative, negative_option=no)


def _cut(role: str, column: str, cutoff: Any) -> OutcomeColumn:
    side, number = side_and_number(cutoff)
    return OutcomeColumn(role, column, cutoff=number, side=side)


def _decision(given: Mapping[str, Any]) -> OutcomeColumn:
    if "prediction" in given:
        return _outcome("prediction", given)
    if "rank" in given:
        if "top" not in given:
            raise SpecError(
                "A rank is no decision by itself. Set top to the last rank that counts."
            )
        return OutcomeColumn("rank", given["rank"], top=given["top"])
    if "score" in given and "cutoff" in given:
        return _cut("score", given["score"], given["cutoff"])
    raise SpecError(
        "This criterion needs the model's decision. Set prediction to its column, "
        "or set both score and cutoff."
    )


def _reference(given: Mapping[str, Any], by: tuple[str, ...]) -> tuple[str, ...] | None:
    if "reference" not in given:
        return None
    if "probabilities" not in given:
        return _group("reference", given["reference"], by)
    names = {match_key(name): name for name in given["probabilities"]}
    wanted, *others = plain_texts(given["reference"])
    if others or match_key(wanted) not in names:
        groups = quote_all(names.values(), last="or")
        raise SpecError(f"reference must be one group of probabilities: {groups}.")
    return (names[match_key(wanted)],)


def _group(option: str, value: Any, by: tuple[str, ...]) -> tuple[str, ...]:
    group = plain_texts(value)
    if len(group) != len(by):
        raise SpecError(
            f"{option} names a group by {counted(len(group), 'value')}, but by has "
            f"{counted(len(by), 'column')}. Give one value for each column, in the order of by."
        )
    return group


def _check_comparison(given: Mapping[str, Any], criterion: str, metrics: int) -> None:
    if "reference" in given and "compare" in given:
        raise SpecError(
            f"reference and compare: {given['compare']} are two ways to compare. Remove one, or "
            "set it to null."
        )
    if given.get("compare") == "overall" and "within" in given:
        raise SpecError(
            "compare: overall cannot go with within: in a stratum that one group fills, it would "
            "be compared with itself. Use compare: rest."
        )
    if "direction" not in given:
        return
    if metrics > 1:
        raise SpecError(
            f"direction needs a criterion with one metric, and {criterion} has {metrics}. "
            "Set direction to null, or write one check for each metric."
        )
    if not given.keys() & {"reference", "compare", "probabilities"}:
        raise SpecError("direction needs a side to measure from. Set reference, or compare: rest.")
