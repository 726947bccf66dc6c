"""The user's own metric: a ratio of two weighted sums of the cells of the confusion matrix."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from fairchecks._limits import as_written
from fairchecks._metrics.base import EVERYONE, FN, FP, TN, TP, Confusion, Description, Weights
from fairchecks._metrics.confusion import MatrixMetric
from fairchecks._util.arrays import Floats
from fairchecks._util.text import as_number, did_you_mean, fold, plain_text, quote, quote_all
from fairchecks.errors import SpecError

_CELLS = {cell.name.lower(): cell for cell in EVERYONE}
_SUMS = ("numerator", "denominator")
_KEYS = ("name", *_SUMS)
_EXAMPLE = "{name: cost, numerator: {fn: 5, fp: 1}, denominator: {tp: 1, fn: 1, fp: 1, tn: 1}}"
# Beyond these sizes, a figure could not be told from an unbounded one.
_SMALLEST, _LARGEST = 1e-20, 1e20


def _sum_schema(**limits: float) -> dict[str, Any]:
    weights = {cell: {"type": "number", **limits} for cell in _CELLS}
    return {
        "type": "object",
        "properties": weights,
        "additionalProperties": False,
        "minProperties": 1,
    }


SCHEMA = {
    "type": "object",
    "required": list(_KEYS),
    "properties": {
        "name": {"type": "string", "minLength": 1},
        "numerator": _sum_schema(),
        "denominator": _sum_schema(minimum=0),
    },
    "additionalProperties": False,
}


class OwnName(str):
    """The name of such a metric, which carries it, so that a report's rows need no registry."""

    metric: OwnMetric

    def __new__(cls, metric: OwnMetric) -> Self:
        name = super().__new__(cls, metric.definition["name"])
        name.metric = metric
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return name_of, (self.metric.definition,)


def name_of(definition: Mapping[str, Any]) -> str:
    """Return a metric's name, which carries it. Pickled results call this, so it is permanent."""
    return OwnMetric(definition).name


class OwnMetric(MatrixMetric):
    """A metric that a suite defines.

    Attributes:
        definition: The mapping that stands for it, in one spelling.
    """

    weights: Weights
    is_exact = True

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self.definition = _read(definition)
        self.name = OwnName(self)
        sums = [self.definition[key] for key in _SUMS]
        self.weights = Weights(*(tuple(s.get(c.name.lower(), 0) for c in Confusion) for s in sums))
        self._of_cell = _whole_numbers(self.weights)
        if not any(self.weights.numerator) or self.is_fixed(set(Confusion)):
            raise SpecError(
                f"The metric {quote(str(self.name))} is the same for any table, so its check could "
                "not fail. Give its numerator weights that are not in proportion to the "
                "denominator's."
            )
        self.formula = " / ".join(map(_in_words, sums))
        self.description = Description(
            self.name.replace("_", " "),
            f"{self.formula}, where tp, fp, fn and tn count the true and false positives and "
            "negatives.",
            among="people of its denominator",
        )

        outcomes: dict[tuple[int, int], list[Confusion]] = defaultdict(list)
        for cell in Confusion:
            if any(self._of_cell[cell]):
                outcomes[self._of_cell[cell]].append(cell)
        self.outcomes = list(outcomes.values())
        self._of_outcome = np.array(list(outcomes), np.float64).T
        ratios = _ratios(outcomes)
        self.span = float(min(ratios)), float(max(ratios))
        self.has_ratio = self.span[0] >= 0
        self.reads = ("label",) if self._tells_apart((TP, FP), (FN, TN)) else ()
        self.reads += ("decision",) if self._tells_apart((TP, FN), (FP, TN)) else ()
        self.rises_with = _RISES_WITH.get((self._trend(FN, TP), self._trend(TN, FP)))
        if self.rises_with in ("quality", "error"):
            self.better = "higher" if self.rises_with == "quality" else "lower"

    def numerator_and_denominator(self, amounts: Floats) -> tuple[Floats, Floats]:
        numerator, denominator = self._of_outcome @ amounts
        return numerator, denominator

    def is_fixed(self, possible: Set[Confusion]) -> bool:
        return len(_ratios(self._of_cell[cell] for cell in possible)) == 1

    def is_settled_by(self, constant_inputs: Set[str]) -> bool:
        mask = 2 * ("label" in constant_inputs) + ("decision" in constant_inputs)
        strata = ([cell for cell in Confusion if cell & mask == value] for value in Confusion)
        return all(len(_ratios(self._of_cell[cell] for cell in cells)) < 2 for cells in strata)

    def _tells_apart(self, *pairs: tuple[Confusion, Confusion]) -> bool:
        return any(self._of_cell[one] != self._of_cell[other] for one, other in pairs)

    def _trend(self, start: Confusion, end: Confusion) -> int | None:
        """Return which way it goes when someone moves between two cells, if that is always one."""
        top, bottom = (
            to - of for to, of in zip(self._of_cell[end], self._of_cell[start], strict=True)
        )
        slopes = (
            top * denominator - bottom * numerator for numerator, denominator in self._of_cell
        )
        signs = {1 if slope > 0 else -1 for slope in slopes if slope}
        return sum(signs) if len(signs) < 2 else None


# By what one more true positive does to it, and what one more false positive does.
_RISES_WITH: dict[object, Literal["positive", "negative", "quality", "error"]] = {
    (1, 1): "positive",
    (1, 0): "positive",
    (0, 1): "positive",
    (-1, -1): "negative",
    (-1, 0): "negative",
    (0, -1): "negative",
    (1, -1): "quality",
    (-1, 1): "error",
}


def _whole_numbers(weights: Weights) -> list[tuple[int, int]]:
    """Scale each cell's two weights alike, so that a figure at its limit is judged exactly."""
    pairs = [(as_written(top), as_written(bottom)) for top, bottom in zip(*weights, strict=True)]
    scale = math.lcm(*(weight.denominator for pair in pairs for weight in pair))
    return [(int(top * scale), int(bottom * scale)) for top, bottom in pairs]


def _ratios(weights: Iterable[tuple[int, int]]) -> set[Fraction | float]:
    """Return the figures of groups that lie wholly in one cell."""
    return {
        Fraction(top, bottom) if bottom else math.copysign(math.inf, top)
        for top, bottom in weights
        if top or bottom
    }


def _in_words(weights: Mapping[str, float]) -> str:
    terms = (f"{plain_text(weight)} {cell}" for cell, weight in weights.items())
    text = " + ".join(terms).replace("+ -", "- ")
    words = " ".join(word for word in text.split() if word != "1").replace("-1 ", "-")
    return f"({words})" if len(weights) > 1 else words


def _read(given: Mapping[Any, Any]) -> dict[str, Any]:
    for key in (key for key in given if key not in _KEYS):
        hint = did_you_mean(str(key), _KEYS) or f" Write it as in {_EXAMPLE}."
        raise SpecError(f"A metric of your own has no key {quote(key)}.{hint}")
    for key in (key for key in _KEYS if given.get(key) is None):
        raise SpecError(f"A metric of your own needs a {key}, as in {_EXAMPLE}.")
    name = given["name"]
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise SpecError(f"A metric's name must be one line of text, not {quote(name)}.")
    numerator, denominator = (_read_sum(key, given[key]) for key in _SUMS)
    if not denominator:
        raise SpecError(
            "The metric's denominator is empty. For a figure per person, write "
            "{tp: 1, fp: 1, fn: 1, tn: 1}."
        )
    if min(denominator.values()) < 0:
        raise SpecError(
            "The metric's denominator has a negative weight. Move the sign to the numerator."
        )
    return {"name": str.strip(name), "numerator": numerator, "denominator": denominator}


def _read_sum(key: str, given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise SpecError(
            f"The metric's {key} must be a mapping from cells to weights, as in {{fn: 5, fp: 1}}, "
            f"not {quote(given)}."
        )
    for cell in (cell for cell in given if cell not in _CELLS):
        is_misspelt = fold(str(cell)) in _CELLS
        hint = f"Write {fold(str(cell))}" if is_misspelt else f"Use {quote_all(_CELLS, last='or')}"
        raise SpecError(f"The metric's {key} has an unknown cell, {quote(cell)}. {hint}.")
    weights = {cell: _read_weight(key, cell, given[cell]) for cell in _CELLS if cell in given}
    return {cell: weight for cell, weight in weights.items() if weight}


def _read_weight(key: str, cell: str, given: object) -> float:
    subject = f"The weight of {cell} in the metric's {key}"
    if isinstance(given, bool) or not isinstance(given, Real | Decimal):
        is_quoted = isinstance(given, str) and as_number(given) is not None
        hint = " Write it without quotes." if is_quoted else ""
        raise SpecError(f"{subject} must be a number, not {quote(given)}.{hint}")
    # Through text, so that NumPy's float32 0.1 stays the 0.1 that the user wrote.
    weight = float(given if isinstance(given, Fraction) else str(given))
    if weight and not _SMALLEST <= abs(weight) <= _LARGEST:
        raise SpecError(
            f"{subject} must be 0, or from {_SMALLEST:g} to {_LARGEST:g} in size, not {weight:g}."
        )
    return int(weight) if weight.is_integer() and abs(weight) < 2**53 else weight
