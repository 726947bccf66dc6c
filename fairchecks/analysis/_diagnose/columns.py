"""Which of a table's columns to look at, and how to count each. A sample of the rows decides."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._spec.rule import Rule
from fairchecks._tally.cells import as_text
from fairchecks._tally.features import Feature, read_feature
from fairchecks._tally.group_by import Key

SAMPLE_ROWS = 10_000
MOST_CATEGORIES = 1000
FEW_VALUES = 20
IDENTIFIER, OUTPUT, TOO_MANY = "an identifier", "the model's output", "a column of too many values"

_OF_THE_MODEL = (
    "prediction",
    "score",
    "rank",
    "counterfactual",
    "baseline_prediction",
    "baseline_score",
)
_NAMED = {
    "label": "the true outcome",
    "count": "a count",
    "weight": "a weight",
    "cluster": IDENTIFIER,
    "query_id": IDENTIFIER,
}
_ID_NAME = re.compile(r"(^|_)(id|key|uuid|guid|ssn|index|number|no)$|^unnamed_[0-9]+$")
_OUTPUT_NAME = re.compile(
    r"(^|_)(pred|predicted|prediction|proba|logit|yhat)s?($|_)|^((model|raw)_)?(score|decision|prob)$"
)
_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"


class Candidate(NamedTuple):
    """A column, as the key that counts it. One that holds days differs from night to night."""

    key: Key
    holds_days: bool = False


def named_roles(rules: Sequence[Rule]) -> dict[str, str]:
    """Return the columns that a suite gives a role which rules them out, each with that role."""
    roles = dict.fromkeys(_OF_THE_MODEL, OUTPUT) | _NAMED
    checks = [rule.check.to_dict() for rule in rules]
    return {
        check[option]: why for check in checks for option, why in roles.items() if option in check
    }


def classify(name: str, samples: Sequence[pl.Series], *, is_chosen: bool) -> Candidate | str:
    """Return how to count a column, or why not to. One that the user chose is no identifier."""
    if any(each.dtype.is_nested() or each.dtype in (pl.Object, pl.Binary) for each in samples):
        return "not a column of plain values"
    feature = read_sample(name, samples)
    text, values = feature.text.drop_nulls(), feature.values.drop_nulls()
    words = words_of(name)
    distinct, is_number = text.n_unique(), holds_numbers(feature)
    if len(text) and text.str.contains(_DAY).all():
        is_day = (text.str.len_chars() == len("2026-01-31")).all()
        return Candidate(Key(name), holds_days=True) if is_day else "a column of times"
    if not is_chosen and _OUTPUT_NAME.search(words):
        return OUTPUT
    if not is_chosen and distinct > FEW_VALUES and _is_identifier(words, samples[0], feature):
        return IDENTIFIER
    if is_number and (distinct > FEW_VALUES or (values != values.floor()).any()):
        low, centre, high = (float(values.quantile(q) or 0) for q in (0.1, 0.5, 0.9))
        scale = (high - low) / 2 or float((values - centre).abs().max() or 0) or abs(centre) or 1.0  # type: ignore[arg-type]
        return Candidate(Key(name, "grid", values=(repr(centre), repr(max(scale, 1e-60)))))
    return TOO_MANY if distinct > MOST_CATEGORIES else Candidate(Key(name))


def words_of(name: str) -> str:
    """Return a column's name in lower case, with underscores between its words."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def read_sample(name: str, samples: Sequence[pl.Series]) -> Feature:
    """Read a column's values alike, whatever their type."""
    text = pl.concat([as_text(each.alias("")) for each in samples])
    return read_feature(name, text, np.zeros(len(text)), is_literal=False)


def holds_numbers(feature: Feature) -> bool:
    """Whether all values are numbers, and none is a code such as 007."""
    text = feature.text.drop_nulls()
    is_code = text.str.contains("^-?0[0-9]").any()
    return bool(len(text)) and not (is_code or text.cast(pl.Float64, strict=False).has_nulls())


def _is_identifier(words: str, sample: pl.Series, feature: Feature) -> bool:
    """Go by one table's rows, since the same people may be in the previous one."""
    text, values = feature.text.head(len(sample)).drop_nulls(), feature.values.head(len(sample))
    distinct = text.n_unique()
    if _ID_NAME.search(words) and distinct > len(text) / 20:
        return True
    if not holds_numbers(feature):
        return distinct > len(text) / 2
    values = values.drop_nulls()
    if distinct < max(len(text), 1) or (values != values.floor()).any():
        return False
    span = float(values.max() or 0) - float(values.min() or 0)  # type: ignore[arg-type]
    lengths = text.str.len_chars()
    return values.is_sorted() or span < 3 * distinct or bool((lengths >= 9).all())
