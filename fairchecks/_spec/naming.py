"""The name of a check that was given none."""

from __future__ import annotations

from fairchecks._spec.options import OPTIONS
from fairchecks._spec.rule import POOLS, Rule


def derive_name(rule: Rule) -> str:
    """Name a check by what it measures. Users store these names, so the form is permanent."""
    metric = rule.check._metric
    compared = [rule.numbers.get("score"), *rule.outcomes.values(), rule.numbers.get("label")]
    measured = " vs ".join(str(each) for each in compared if each)
    details = [measured if rule.is_level else f"{rule.gap_name} of {measured or 'shares'}"]
    details += [f"top {rule.top}"] if rule.top and "rank" in rule.metric.reads else []
    details += [f"subgroups of up to {rule.subgroups}"] if rule.subgroups else []
    if rule.reference or rule.compare != "pairs" or rule.probabilities:
        side = rule.check._options.get("direction", "against")
        pool = POOLS["rest" if rule.probabilities else rule.compare] if not rule.reference else ""
        details.append(f"{side} {' & '.join(rule.reference or [pool])}")
    for option in ("features", "within", "per", "classes"):
        if values := getattr(rule, option):
            details.append(f"{option} {' & '.join(value or 'all' for value in values)}")
    changed = {name: v for name, v in rule.settings.items() if v != OPTIONS[name].default}
    details += [OPTIONS[name].in_name.format(value) for name, value in changed.items()]
    details += [each.words for _, each in sorted(rule.recode.items())]
    details += [f"where {' & '.join(each.words for each in rule.where)}"] if rule.where else []
    details += [f"weighted by {rule.weight}"] if rule.weight else []
    details += [rule.severity] if rule.severity != "critical" else []
    # A floor and a ceiling on one figure are two checks.
    ends = {"min_value": "floor", "max_value": "ceiling"}
    criterion = (
        f"{metric} {ends.get(rule.limit_option, 'parity')}" if metric else rule.check.criterion
    )
    by = " & ".join(rule.by) or f"probabilities {' & '.join(rule.probabilities.values())}"
    return f"{criterion} by {by} ({', '.join(filter(None, details))})"
