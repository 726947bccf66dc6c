"""All options together, and how a check inherits them from its suite."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from fairchecks._metrics.calibration import CalibrationOptions
from fairchecks._metrics.exposure import ExposureOptions
from fairchecks._metrics.flips import FlipOptions
from fairchecks._metrics.probabilities import ProbabilityOptions
from fairchecks._metrics.proxy import ProxyOptions
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._metrics.representation import RepresentationOptions
from fairchecks._options import groups
from fairchecks._options.kinds import Kind
from fairchecks._options.option import Option, declared
from fairchecks._options.reshaping import ReshapingOptions
from fairchecks._options.waivers import waivers_kind
from fairchecks._spec.glossary import unknown_key
from fairchecks.errors import SpecError

_OF_METRICS = declared(
    *(group for metric in ALL_METRICS.values() for group in metric.options),
    groups.PerformanceOptions,
)
LIMITS = tuple(name for name, option in _OF_METRICS.items() if option.is_limit)


class WaiverOptions(TypedDict, total=False):
    """Who may let a check fail."""

    waivers: Annotated[
        Sequence[Mapping[str, Any]] | None,
        Option(
            waivers_kind(LIMITS), "Who lets which check fail without blocking, why, and until when."
        ),
    ]


class CommonOptions(
    groups.IdentityOptions,
    groups.OutcomeOptions,
    ReshapingOptions,
    groups.DesignOptions,
    groups.VerdictOptions,
    groups.PopulationOptions,
    groups.SegmentOptions,
    groups.BaselineOptions,
    WaiverOptions,
):
    """The options that every check takes. Any other belongs to the metrics that name its group."""


class Options(
    groups.IdentityOptions,
    groups.OutcomeOptions,
    ReshapingOptions,
    groups.DesignOptions,
    groups.ClusterOptions,
    groups.DifferenceOptions,
    groups.RatioOptions,
    groups.ComparisonOptions,
    groups.SubgroupOptions,
    ProbabilityOptions,
    groups.PerformanceOptions,
    groups.VerdictOptions,
    groups.PopulationOptions,
    groups.StrataOptions,
    groups.SegmentOptions,
    groups.ClassOptions,
    CalibrationOptions,
    groups.FeatureOptions,
    ProxyOptions,
    FlipOptions,
    RepresentationOptions,
    ExposureOptions,
    groups.BaselineOptions,
    WaiverOptions,
):
    """Every option, in the order in which suites are written. `None` unsets the suite's value."""


OPTIONS, COMMON = declared(Options), declared(CommonOptions)
if _unclaimed := OPTIONS.keys() ^ (COMMON.keys() | _OF_METRICS.keys()):
    raise TypeError(f"Put {_unclaimed} in Options, and in CommonOptions or a metric's options.")

# The options that list the values of a label or a prediction.
OUTCOME_VALUES = tuple(
    name for name, option in declared(groups.OutcomeOptions).items() if option.is_literal
)

# A check that sets one of a pair replaces the other on its suite.
ALTERNATIVES = (
    ("by", "probabilities"),
    ("prediction", "cutoff"),
    ("prediction", "rank"),
    ("cutoff", "rank"),
    ("label_cutoff", "positive_label"),
    ("label_cutoff", "negative_label"),
    ("max_difference", "min_ratio"),
    ("min_value", "max_value"),
    ("baseline", "baseline_prediction"),
    ("baseline", "baseline_score"),
    ("baseline", "baseline_cutoff"),
    ("baseline_prediction", "baseline_cutoff"),
)


def read_option(name: str, value: object, kind: Kind | None = None) -> Any:
    """Check one option and give its value in frozen, plain form."""
    if name not in OPTIONS:
        raise SpecError(unknown_key(name, OPTIONS))
    return None if value is None else (kind or OPTIONS[name].kind).require(name, value)


def read_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Check the options of one suite or one check, and put them in the table's order."""
    read = {name: read_option(name, value) for name, value in options.items()}
    for one, other in ALTERNATIVES:
        if read.get(one) is not None and read.get(other) is not None:
            raise SpecError(f"{one} and {other} are alternatives: set only one of them.")
    return {name: read[name] for name in OPTIONS if name in read}


def inherit(own: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a check's options over its suite's, and drop those that are unset or at their default."""
    merged = {**shared, "name": None, **own}
    for pair in ALTERNATIVES:
        for one, other in (pair, pair[::-1]):
            if own.get(one) is not None:
                merged[other] = None
    for name in (name for name, value in merged.items() if value and OPTIONS[name].is_by_column):
        columns = {**(shared.get(name) or {}), **merged[name]}
        merged[name] = {column: v for column, v in columns.items() if v is not None} or None
    return {
        name: value
        for name, value in merged.items()
        if value is not None and value != OPTIONS[name].default
    }


def thaw(value: Any) -> Any:
    """Turn a frozen value back into what JSON and YAML hold."""
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    return [thaw(item) for item in value] if isinstance(value, tuple) else value
