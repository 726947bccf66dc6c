"""Makes a rule from a check and the options of its suite, or says what is wrong with them."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

from fairchecks._limits import Limit, RatioToExpected
from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS, metric_of
from fairchecks._spec.check import COMMON_OPTIONS, CRITERIA, Check, check_option, not_taken, takes
from fairchecks._spec.kinds import UPPER_ENDS, side_and_number
from fairchecks._spec.options import (
    LIMITS,
    OF_DAYS,
    OPTIONS,
    OUTCOME_VALUES,
    UNDER_ONE,
    inherit,
    read_option,
)
from fairchecks._spec.rule import POOLS, OutcomeColumn, Rule, conditions, recoding
from fairchecks._util.caps import COMBINATIONS
from fairchecks._util.text import (
    counted,
    did_you_mean,
    match_key,
    meaning,
    plain_texts,
    quote,
    quote_all,
)
from fairchecks.errors import SpecError

PRESENT_MODEL = ("baseline_prediction", "baseline_score", "baseline_cutoff")
BASELINES = ("baseline", *PRESENT_MODEL)
NEEDING_A_COLUMN = ("positive", "negative", "negative_label", "label_cutoff", "top", "area")
_GOES_WITH = {"top": "rank", "area": "probabilities"}


def _concerns(check: Check, option: str) -> bool:
    """Whether a suite's option is meant for a check, which must then honour it or refuse it."""
    names = filter(None, (option, OPTIONS[option].goes_with))
    is_taken = any(takes(check.criterion, check._metric, name) for name in names)
    return is_taken or OPTIONS[option].is_binding


def applied(check: Check, shared: Mapping[str, Any]) -> dict[str, Any]:
    """Take from the suite the options that mean something to the check, or that it must refuse."""
    kept = {name: value for name, value in shared.items() if _concerns(check, name)}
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
    metrics = metrics_of(check, given)
    reads = {name for metric in metrics for name in metric.reads}
    idle = {
        "label_delay_days": not reads & {"label", "target"}
        and "label_delay_days has no effect on a check that reads no label.",
        "top": not reads & {"decision", "rank"}
        and f"top makes a decision, and the {metrics[0].display_name} reads none. To judge only "
        "the first ranks, set where.",
        "decision_names": ("decision" not in reads or "classes" in given)
        and "decision_names has no effect on a check that reads no yes-or-no decision.",
    }
    for name, objection in idle.items():
        if objection and given.pop(name, None) is not None and name in check._options:
            raise SpecError(objection)
    return _favoring_scores(check, given) if "decision" not in reads else given


def _favoring_scores(check: Check, given: dict[str, Any]) -> dict[str, Any]:
    """To a check of the score, high is positive. A suite's cutoff may say that low is."""
    is_inherited = "favorable" in given and "favorable" not in check._options
    selects_low = side_and_number(given.get("cutoff"))[0] in UPPER_ENDS
    if not (is_inherited and selects_low and metrics_of(check, given)[0].needs_score):
        return given
    return given | {"favorable": "negative" if given["favorable"] == "positive" else "positive"}


def _recoding_own_columns(check: Check, given: dict[str, Any]) -> dict[str, Any]:
    """Keep of a suite's `recode` what is for the check's own groups, strata and segments."""
    split_by = {c for name in ("by", "within", "per") for c in plain_texts(given.get(name, ()))}
    for column, entry in (check._options.get("recode") or {}).items():
        if entry and column not in split_by:
            raise SpecError(without_groups(column, split_by))
    kept = {c: entry for c, entry in given.get("recode", {}).items() if c in split_by}
    return {
        option: kept if option == "recode" else value
        for option, value in given.items()
        if option != "recode" or kept
    }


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
    label_names = ("label_cutoff",) if "label_cutoff" in given else label_options(given)
    is_for_label = "label" in given and option in label_names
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
    metrics = tuple(metric_of(name).variant(given) for name in names)
    if metrics[0].is_bounded:
        read_option("max_difference", given.get("max_difference"), UNDER_ONE)
    return metrics


def label_options(given: Mapping[str, Any]) -> tuple[str, str]:
    """Name the lists of a label's values. With its own positives, it has its own negatives."""
    positive = "positive_label" if "positive_label" in given else "positive"
    is_own = given.keys() & {"positive_label", "negative_label"}
    return positive, "negative_label" if is_own else "negative"


# These are read here, by name. Any other option is a field of `Rule`, or its metric's setting.
_READ_HERE = {
    *("prediction", "score", "cutoff", "rank", "label_cutoff", "query_id"),
    *(*OUTCOME_VALUES, *LIMITS, *PRESENT_MODEL),
}
_FIELDS = {field.name for field in fields(Rule)}
if _ignored := COMMON_OPTIONS - _READ_HERE - _FIELDS:
    raise TypeError(f"Nothing would read {_ignored}. Add a field to Rule, or name it in a metric.")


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
    limit = _limit(check, given, metrics[0])
    classes, expected = given.get("classes", ()), given.get("expected_groups", ())
    values = {name: given.get(name, option.default) for name, option in OPTIONS.items()}
    settings = {*metrics[0].options} - _READ_HERE - _FIELDS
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
        "since": values["since"] and dt.date.fromisoformat(values["since"]),
        # Among all pairs, each group is below the best served one or is that group.
        "direction": values["direction"] if given.keys() & {"reference", "compare"} else "both",
        "where": tuple(conditions(given.get("where", {}), exact="exact_groups" in given)),
        "recode": {
            column: recoding(column, entry) for column, entry in given.get("recode", {}).items()
        },
    }
    rule = Rule(
        check=whole,
        metrics=metrics,
        decision=decision,
        numbers=numbers,
        limit=limit,
        settings={name: value for name, value in values.items() if name in settings},
        **{name: value for name, value in values.items() if name in _FIELDS} | converted,
    )
    check_columns(rule)
    check_filters(rule)
    _ = rule.listed_groups  # which refuses a list that does not fit by
    if limit.is_ratio or metrics[0].is_bounded:
        read_option("max_worsening", rule.max_worsening, UNDER_ONE)
    rule = replace(rule, name=rule.name or derive_name(rule))
    if objection := _objection(check, rule, given):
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
        rule = replace(rule, present_model=_present_model(rule, given))
        rule = replace(rule, accuracy=_accuracy(rule, given))
    return rule


def _objection(check: Check, rule: Rule, given: Mapping[str, Any]) -> str | None:
    """Say what is wrong with a check that a stored suite may hold, and so must still open."""
    for option, value in check._options.items():
        if value is not None and not takes(check.criterion, check._metric, option):
            return not_taken(check.criterion, check._metric, option)
    if rule.limit.option == "min_value" and rule.metric.rises_with == "error":
        return (
            f"The {rule.metric.display_name} is better when it is lower, so min_value would pass "
            "the worst model. Set max_value."
        )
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
    if not (rule.decision and rule.present_model and "label" in given):
        return None
    metrics = (ALL_METRICS["accuracy"].variant(given),)
    accuracy_rule = replace(
        rule,
        metrics=metrics,
        label=_label(given, metrics),
        within=(),
        reference=None,
        compare="pairs",
        missing_values="exclude",
    )
    return replace(
        accuracy_rule,
        present_model=replace(
            accuracy_rule, decision=rule.present_model.decision, present_model=None
        ),
    )


def _limit(check: Check, given: Mapping[str, Any], metric: Metric) -> Limit:
    if check.criterion == "performance":
        option = "min_value" if "min_value" in given else "max_value"
        wanted = "min_value or max_value"
    else:
        option = metric.limit_option or ("min_ratio" if "min_ratio" in given else "max_difference")
        wanted = metric.limit_option or "max_difference (such as 0.1) or min_ratio (such as 0.8)"
    if option not in given and "max_worsening" not in given:
        raise SpecError(f"Set a limit: {wanted}.")
    if metric.counterpart and metric.counterpart.is_given:
        return RatioToExpected(option, given[option])
    return Limit.of(option, given.get(option))


def measure_of(check: Check) -> str:
    """Say what a check that stands alone measures, whatever its name, severity and days."""
    options = {
        option: value
        for option, value in check.to_dict().items()
        if option not in ("name", "severity", *OF_DAYS)
    }
    return resolve(Check.from_dict(options), {}).name


def _present_model(rule: Rule, given: Mapping[str, Any]) -> Rule:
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
    new_score = given.get("score") if by_score and is_moved else None
    if (column := given.get(option, new_score)) is None:
        raise SpecError(f"Set {option} to the present model's column, or max_worsening to null.")
    taken = (*(outcome.column for outcome in rule.outcomes.values()), *numbers.values(), *rule.by)
    if column in taken and column != new_score:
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
        return {"score": given["rank"]} | {
            option: given[option] for option in ("relevance",) if option in given
        }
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


_NEITHER = ("within", "max_worsening", "expected_groups")
_REFUSED = {"subgroups": _NEITHER, "probabilities": (*_NEITHER, "subgroups", "classes")}


def against_the_rest(check: Check, given: dict[str, Any]) -> dict[str, Any]:
    """Set each such group against the rest, and refuse what cannot go with that.

    Several estimated groups are compared in pairs, as one's rest may hold another that is harmed.
    Stored checks of those say `compare: rest`, and every such gap is within that of some pair.
    """
    option = next((name for name in reversed(_REFUSED) if name in given), None)
    if option is None:
        return given
    check_option(check.criterion, check._metric, option, given[option])
    in_pairs = option == "probabilities" and len(given[option]) > 1
    clashes = [name for name in _REFUSED[option] if name in given]
    clashes += ["reference"] if "reference" in given and not in_pairs else []
    compare = check._options.get("compare") or given.get("compare", "rest")
    if compare != "rest" and not (in_pairs and compare == "pairs"):
        clashes.append("compare")
    if clashes:
        raise SpecError(
            f"With {option}, groups overlap, so {clashes[0]} "
            f"cannot apply. Set {clashes[0]} or {option} to null on this check."
        )
    if option == "subgroups":
        _check_search(given)
    if in_pairs:
        return {name: value for name, value in given.items() if name != "compare"}
    return given | {"compare": "rest"}


def _check_search(given: dict[str, Any]) -> None:
    if "confidence" not in given:
        raise SpecError(
            "A search finds some wide gap by chance alone, so subgroups needs confidence, such as "
            "0.95."
        )
    if not (given.get("min_group_size") or given.get("min_group_share")):
        raise SpecError(
            "No table could pass for subgroups of a few people, so subgroups needs min_group_size "
            "or min_group_share, such as 0.05."
        )
    columns = len(plain_texts(given.get("by", ())))
    size = sum(math.comb(columns, depth + 1) for depth in range(min(given["subgroups"], columns)))
    if size > COMBINATIONS.value:
        raise SpecError(
            f"Up to {given['subgroups']} of {columns} columns make {size:,} combinations, and the "
            f"limit is {COMBINATIONS.value:,}. Lower subgroups, or name fewer columns in by. "
            f"{COMBINATIONS.advice}"
        )


COLUMN_LISTS = ("by", "within", "per", "features")


def check_columns(rule: Rule) -> None:
    """Refuse one column in two roles where that settles the verdict, whatever the model does."""
    by, within, per, features = (
        [(list_option, listed) for listed in getattr(rule, list_option)]
        for list_option in COLUMN_LISTS
    )
    compared = [
        (list_option.role, list_option.column) for list_option in rule.outcomes.values()
    ] + list(rule.numbers.items())
    if "rank" in rule.metric.reads:
        compared = [("rank" if role == "score" else role, column) for role, column in compared]
    judged = [pair for pair in compared if pair[0] != "label"]
    strata = compared + within + per if _strata_settle(rule) else []
    if clashing := [role for role, column in by + per + compared if column == rule.cluster]:
        raise SpecError(
            f"cluster and {clashing[0]} both name the column {quote(rule.cluster)}. Set cluster to "
            "a column that says whose row it is, such as a person's identifier."
        )
    if clashing := [role for role, column in by + compared if column == rule.time]:
        raise SpecError(
            f"time and {clashing[0]} both name the column {quote(rule.time)}. Set time to the "
            "column that says when each decision was made."
        )
    by += [("probabilities", column) for column in rule.probabilities.values()]
    estimated = (
        [*by, *judged, *(("area", listed) for listed in rule.area)] if rule.probabilities else []
    )
    for roles in (compared, estimated, by + within + per, by + features, judged + features, strata):
        seen: dict[str, str] = {}
        for role, column in roles:
            if seen.setdefault(column, role) != role:
                raise SpecError(
                    f"{seen[column]} and {role} both name the column {quote(column)}, so the check "
                    "would compare it with itself. Name another column in one of them."
                )


def check_filters(rule: Rule) -> None:
    """Refuse a `where` that names a group of `recode`, since it reads the values as they are."""
    for key in (condition.key for condition in rule.where if condition.band is None):
        recoding, listed = rule.recoding(key.column), set(map(match_key, key.values))
        pools = [name for value, name in recoding.moves if match_key(value) not in listed]
        for name in filter(None, [*pools, *recoding.bands]):
            if match_key(name) in listed:
                raise SpecError(
                    f"where names {quote(name)}, a group that recode makes of {quote(key.column)}, "
                    "but reads the values before that. List the values behind it, or give a range."
                )


def _strata_settle(rule: Rule) -> bool:
    """Whether a metric is the same for everyone in a stratum or segment of an outcome.

    Precision within strata of the score is a fair question. Recall within them is not.
    """
    columns = {role: outcome.column for role, outcome in rule.outcomes.items()} | {**rule.numbers}
    constant_roles = {
        role for role, column in columns.items() if column in (*rule.within, *rule.per)
    }
    return any(metric.is_settled_by(constant_roles) for metric in rule.metrics)


def derive_name(rule: Rule) -> str:
    """Name a check by what it measures. Users store these names, so the form is permanent."""
    metric = rule.check._metric and metric_of(rule.check._metric).name
    compared = [rule.numbers.get("score"), *rule.outcomes.values(), rule.numbers.get("label")]
    measured = " vs ".join(str(outcome) for outcome in compared if outcome)
    details = [measured if rule.limit.is_level else f"{rule.gap_name} of {measured or 'shares'}"]
    details += [rule.metric.formula]
    details += [f"top {rule.top}"] if rule.top and "rank" in rule.metric.reads else []
    details += [f"subgroups of up to {rule.subgroups}"] if rule.subgroups else []
    if rule.reference or rule.compare != "pairs" or rule.probabilities:
        side = rule.check._options.get("direction", "against")
        pool = POOLS["rest" if rule.probabilities else rule.compare] if not rule.reference else ""
        details.append(f"{side} {' & '.join(rule.reference or [pool])}")
    for option in ("features", "within", "per", "classes"):
        if values := getattr(rule, option):
            details.append(f"{option} {' & '.join(value or 'all' for value in values)}")
    changed = {
        name: setting for name, setting in rule.settings.items() if setting != OPTIONS[name].default
    }
    details += [OPTIONS[name].in_name.format(value) for name, value in changed.items()]
    details += [outcome.words for _, outcome in sorted(rule.recode.items())]
    details += (
        [f"where {' & '.join(outcome.words for outcome in rule.where)}"] if rule.where else []
    )
    details += [f"last {counted(rule.window_days, 'day')}"] if rule.window_days else []
    details += [f"weighted by {rule.weight}"] if rule.weight else []
    details += [rule.severity] if rule.severity != "critical" else []
    # A floor and a ceiling on one figure are two checks.
    ends = {"min_value": "floor", "max_value": "ceiling"}
    criterion = (
        f"{metric} {ends.get(rule.limit.option, 'parity')}" if metric else rule.check.criterion
    )
    by = " & ".join(rule.by) or f"probabilities {' & '.join(rule.probabilities.values())}"
    return f"{criterion} by {by} ({', '.join(filter(None, details))})"
