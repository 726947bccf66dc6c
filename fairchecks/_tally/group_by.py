"""A group-by, described apart from any engine."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, get_args

Derivation = Literal[
    "value",
    "cutoff",
    "count",
    "weight",
    "number",
    "bins",
    "rank",
    "window",
    "listed",
    "bands",
    "day_bands",
    "text_bands",
    "bucket",
    "grid",
    "position",
    "total",
]
# Those that the engine groups by its own values, which are then made coarser.
COARSENED = ("listed", "day_bands", "text_bands")
HEAVIEST = "heaviest"
Form = Literal["plain", "absolute", "square", "exposure"]


def _require_known(name: str, known: object) -> None:
    if name not in get_args(known):
        raise ValueError(f"No engine computes {name!r}. Use one of {get_args(known)}.")


@dataclass(frozen=True, order=True)
class Key:
    """Something to group by.

    Attributes:
        column: The column that it is read from.
        derivation: How. See `derived.py`.
        setting: The cutoff, the number of bins, or the last rank that counts.
        window: The scores between which the median lies. A table has one, so it is no part of the
            key's identity.
        values: The values that a filter lists, the cuts between bands, the centre and the scale
            of a grid, or the columns of a total.
    """

    column: str
    derivation: Derivation = "value"
    setting: float = 0.0
    window: tuple[float, float] = field(default=(0.0, 0.0), compare=False)
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require_known(self.derivation, Derivation)

    @property
    def reads_number(self) -> bool:
        """Whether its column must hold numbers."""
        return self.derivation not in ("value", "bucket", *COARSENED)


@dataclass(frozen=True, order=True)
class Term:
    """A number whose mean and spread each cell keeps: `form` of (column - minus - offset).

    Attributes:
        column: The column of scores.
        form: What is done to the difference.
        minus: A column to subtract, or "".
        offset: A constant to subtract. For an exposure, the last rank that has any, or 0.
        unit: Whether it is summed as it is: it lies between -1 and 1, or only its total is used.
    """

    column: str
    form: Form = "plain"
    minus: str = ""
    offset: float = 0.0
    unit: bool = False

    def __post_init__(self) -> None:
        _require_known(self.form, Form)


def exposure_term(column: str, top: int | None) -> Term:
    """Return the exposure of a column of ranks, of which only the `top` are shown."""
    return Term(column, "exposure", offset=float(top or 0), unit=True)


@dataclass(frozen=True)
class Grouping:
    """One group-by: its keys and terms in sorted order, and the columns that weigh its rows.

    With `has_heaviest`, each cell keeps its largest weight. Of the terms in `extremes`, it keeps
    the least and the greatest value.
    """

    keys: tuple[Key, ...]
    count: str | None = None
    weight: str | None = None
    terms: tuple[Term, ...] = ()
    has_heaviest: bool = False
    extremes: tuple[Term, ...] = ()

    def covers(self, other: Grouping) -> bool:
        """Whether the other's cells are sums of this one's."""
        alike = (self.count, self.weight) == (other.count, other.weight)
        return alike and set(other.keys) <= set(self.keys) and set(other.terms) <= set(self.terms)

    @property
    def weightings(self) -> tuple[str, ...]:
        """The sums by which a term's moments are weighted."""
        return ("weight", "squared_weight") if self.weight else ("weight",)

    def key_name(self, key: Key) -> str:
        """Name a key's column. Users' own names could mean something to an engine."""
        return f"k{self.keys.index(key)}"

    def moment_names(self, term: Term, weighting: str) -> tuple[str, str]:
        """Name the columns of a term's mean, and of its squared deviations from that mean."""
        return (
            f"mean{self.terms.index(term)}_{weighting}",
            f"spread{self.terms.index(term)}_{weighting}",
        )

    def extreme_names(self, of: Key | Term) -> tuple[str, str]:
        """Name the columns of a cell's least and greatest value: of a `rank` key, or a term."""
        place = self.keys.index(of) if isinstance(of, Key) else f"_term{self.terms.index(of)}"
        return f"least{place}", f"most{place}"

    @property
    def ranks(self) -> list[Key]:
        """The keys that make a histogram."""
        return [key for key in self.keys if key.derivation == "rank"]
