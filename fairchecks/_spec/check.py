"""A check, as the user declared it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, Unpack

from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS, METRICS
from fairchecks._options.groups import ClassOptions, ClusterOptions, PerformanceOptions
from fairchecks._options.option import UNDER_ONE, declared
from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.glossary import unknown_criterion, unknown_key, unknown_metric
from fairchecks._spec.options import (
    COMMON,
    LIMITS,
    OPTIONS,
    Options,
    read_option,
    read_options,
    thaw,
)
from fairchecks._util.extras import guard_pandera
from fairchecks._util.pickles import through_dict
from fairchecks._util.text import quote
from fairchecks.errors import SpecError

CHECK_KEYS = ("criterion", "metric", *OPTIONS)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Check:
    """One criterion with its options. Make one with a constructor such as `equalized_odds`.

    Attributes:
        criterion: The criterion's name.
    """

    criterion: str
    _metric: str | None
    _options: Mapping[str, Any]

    def __init__(
        self, criterion: str, *, metric: str | None = None, **options: Unpack[Options]
    ) -> None:
        guard_pandera()
        check_criterion(criterion)
        check_metric(criterion, metric)
        object.__setattr__(self, "criterion", criterion)
        object.__setattr__(self, "_metric", metric)
        object.__setattr__(self, "_options", read_options(options))
        for name, value in self._options.items():
            check_option(criterion, metric, name, value)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Make a check from the mapping that stands for it in a suite's YAML."""
        if not isinstance(data, Mapping):
            raise SpecError(f"A check must be a mapping with a criterion, not {quote(data)}.")
        for key in data:
            if key not in CHECK_KEYS:
                raise SpecError(unknown_key(str(key), CHECK_KEYS))
        if "criterion" not in data:
            raise SpecError("The check has no criterion. Add one, such as equalized_odds.")
        return cls(**data)

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping that stands for this check in a suite's YAML."""
        metric = {"metric": self._metric} if self._metric else {}
        options = {name: thaw(value) for name, value in self._options.items()}
        return {"criterion": self.criterion, **metric, **options}

    # Compared as JSON, because the groups `true` and `1` differ though Python calls them equal.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Check):
            return NotImplemented
        return json.dumps(self.to_dict()) == json.dumps(other.to_dict())

    def __hash__(self) -> int:
        return hash(json.dumps(self.to_dict()))

    def __set_name__(self, owner: type, name: str) -> None:
        guard_pandera()  # it may be a model's, and have been made before pandera was imported

    def __reduce__(self) -> tuple[Any, ...]:
        return through_dict(self)

    def __repr__(self) -> str:
        arguments = [f"{key}={value!r}" for key, value in self.to_dict().items()]
        return f"{self.criterion}({', '.join(arguments[1:])})"


def check_criterion(criterion: object) -> None:
    """Refuse what is not the name of a criterion."""
    if not isinstance(criterion, str):
        raise SpecError(f"criterion must be a name such as equalized_odds, not {quote(criterion)}.")
    if criterion not in CRITERIA:
        raise SpecError(unknown_criterion(criterion))


def check_metric(criterion: str, metric: object) -> None:
    """Refuse a metric that is unknown, lacking, or given to a criterion that has its own."""
    if CRITERIA[criterion]:
        if metric is not None:
            raise SpecError(
                f"{criterion} takes no metric. To choose one, use the criterion 'parity'."
            )
    elif metric is None:
        raise SpecError(f"{criterion} needs a metric, such as 'false_negative_rate'.")
    elif not isinstance(metric, str) or metric not in METRICS:
        raise SpecError(unknown_metric(str(metric)))


def _first_metric(criterion: str, metric: str | None) -> Metric:
    return ALL_METRICS[metric or CRITERIA[criterion][0]]


def takes(criterion: str, metric: str | None, option: str) -> bool:
    """Whether an option means anything to a criterion."""
    measured = _first_metric(criterion, metric)
    if criterion == "performance":  # of the metric's options, only those that compare no groups
        own = declared(PerformanceOptions, *{ClassOptions, ClusterOptions} & set(measured.options))
        return option in own or (option in COMMON and option != "max_worsening")
    return option not in measured.refuses and (
        option in COMMON or option in declared(*measured.options)
    )


def _check_level(metric: Metric, name: str, value: Any) -> None:
    least, most = metric.span
    is_idle = value <= least if name == "min_value" else value >= most
    if is_idle or not least <= value <= most:
        hint = f" For {value:g}%, write {value / 100:g}." if metric.is_bounded and value > 1 else ""
        raise SpecError(
            f"The {metric.display_name} lies from {least:g} to {most:g}, so a {name} of {value:g} "
            f"could not {'fail' if is_idle else 'pass'}.{hint}"
        )


def check_option(criterion: str, metric: str | None, name: str, value: object) -> None:
    """Refuse an option that a criterion would ignore, or with which it could not fail."""
    if value is None or value == OPTIONS[name].default:
        return
    measured = _first_metric(criterion, metric)
    if not takes(criterion, metric, name):
        limits = [each for each in LIMITS if takes(criterion, metric, each)]
        fix = "Remove it, or set it to null."
        fix = f"Its limit is {' or '.join(limits)}." if OPTIONS[name].is_limit else fix
        subject = metric if criterion == "parity" else criterion
        raise SpecError(f"{subject} does not take {name}. {fix}")
    if name in ("min_value", "max_value"):
        _check_level(measured, name, value)
    if name == "min_ratio" and not measured.has_ratio:
        raise SpecError(
            f"The {measured.display_name} has a sign, so min_ratio has no meaning. "
            "Set max_difference."
        )
    if name == "max_difference" and measured.is_bounded and not measured.without_decision:
        read_option(name, value, UNDER_ONE)
