"""The result of one check. Its fields are the keys of the report's JSON."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, NoReturn

from fairchecks._util.text import quote_all
from fairchecks.errors import SpecError

Verdict = Literal["pass", "fail", "inconclusive"]
Format = Literal["text", "json", "markdown", "junit", "html", "csv"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
_LONGEST_ID = 100

# Each group column with its value as plain text, or None where it is missing.
Group = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Observed:
    """The worst gap: the largest difference, or the smallest ratio. None where undefined.

    Attributes:
        value: The gap in the table.
        lower: A one-sided lower confidence bound on the true gap.
        upper: A one-sided upper confidence bound on the true gap.
    """

    value: float | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, slots=True)
class GroupRate:
    """One metric of one group.

    Attributes:
        group: The group.
        metric: The metric's name.
        value: The metric, or None where its denominator is 0.
        numerator: A number of people, or their total weight. None for a mean, an AUC and the like.
        denominator: The same or, where there is no numerator, the people behind the value.
        difference: The value minus that of the reference, the rest, or else the highest group.
        ratio: The value divided by the same.
        people: The number of people in the group who were counted.
        verdict: `fail` for a group that breaks the limit, `inconclusive` for one that prevents
            a pass, and otherwise `pass`.
        segment: The segment, in a check with `per`.
        positive: The class that counts as positive, in a check with `classes`.
        lower: A one-sided lower confidence bound on the value, or None if there is none.
        upper: The same from above.
    """

    group: Group
    metric: str
    value: float | None
    numerator: int | float | None
    denominator: int | float | None
    difference: float | None
    ratio: float | None
    people: int | None
    verdict: Verdict
    segment: Group | None = None
    positive: str | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def is_hidden(self) -> bool:
        """Whether `Report.hide_counts` took the figures out, which are then all None."""
        return self.people is None


@dataclass(frozen=True, slots=True)
class Exclusion:
    """People who were left out on request.

    Attributes:
        group: Their group.
        reason: The option that left them out.
        people: How many they are, or None if that is hidden.
        segment: Their segment, in a check with `per`.
    """

    group: Group
    reason: str
    people: int | None
    segment: Group | None = None


@dataclass(frozen=True, slots=True)
class Conflict:
    """Criteria that pull against each other in this table, because base rates differ.

    Attributes:
        by: The group columns.
        checks: The names of the checks.
        base_rates: The `prevalence` of the groups that the message names.
        message: Which criteria cannot hold at once, and why.
    """

    by: tuple[str, ...]
    checks: tuple[str, ...]
    base_rates: tuple[GroupRate, ...]
    message: str


@dataclass(frozen=True, slots=True)
class Waiver:
    """A check's waiver, and what it did in this run.

    Attributes:
        owner: Who answers for it.
        reason: Why it was granted.
        expires: Its last day, in UTC, as in 2027-03-31.
        ceiling: The widest gap that it covers, if it has a limit.
        state: `applied` if it lets the check through. Otherwise it was `unneeded`, has `expired`,
            was `exceeded` by the gap, or is `void` because the table cannot be judged.
    """

    owner: str
    reason: str
    expires: str
    ceiling: int | float | None
    state: Literal["applied", "unneeded", "expired", "exceeded", "void"]

    @property
    def applied(self) -> bool:
        """Whether the waiver is what lets the check through."""
        return self.state == "applied"


@dataclass(frozen=True, slots=True)
class Result:
    """What one check found.

    Attributes:
        name: The check's name.
        criterion: The check's criterion.
        by: The group columns.
        verdict: `pass`, `fail` or `inconclusive`.
        blocking: Whether this result stops the pipeline.
        reason: Why the verdict is inconclusive, as a fixed code.
        message: The finding in words.
        severity: The check's severity.
        limit: The tolerance under its option's name or, if there is none, `max_worsening`.
        confidence: The level of the bounds.
        decided_by: `observed` or `bounds`.
        observed: The worst gap and its bounds.
        groups: Each metric of each group that was compared.
        excluded: Everyone who was left out.
        notes: How values were read, where that is not obvious.
        check: The check with all its options, as in a suite's YAML.
        tables: Further figures by title, such as a calibration check's `reliability`.
        waiver: The check's waiver, if it has one.
    """

    name: str
    criterion: str
    by: tuple[str, ...]
    verdict: Verdict
    blocking: bool
    reason: str | None
    message: str
    severity: str
    limit: Mapping[str, int | float]
    confidence: float
    decided_by: Literal["observed", "bounds"]
    observed: Observed
    groups: tuple[GroupRate, ...]
    excluded: tuple[Exclusion, ...]
    notes: tuple[str, ...]
    check: Mapping[str, Any]
    tables: Mapping[str, tuple[Mapping[str, Any], ...]] = field(default_factory=dict)
    waiver: Waiver | None = None

    def __bool__(self) -> NoReturn:
        raise TypeError("A result is neither true nor false. Use result.blocking or .verdict.")

    @property
    def id(self) -> str:
        """The name as letters, digits and underscores, for tools that take no others."""
        return slug(self.name)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as it stands in the report's JSON."""
        return {each.name: plain(getattr(self, each.name)) for each in fields(self)} | {
            "id": self.id
        }


def slug(name: str) -> str:
    """Return the `id` of a check's name. Users store these, so the form is permanent.

    Where the words alone would lose something, such as a cutoff's sign, a hash of the name follows.
    """
    words = "_".join(re.findall("[a-z0-9]+", name.lower()))
    if words and len(words) <= _LONGEST_ID and re.fullmatch("[A-Za-z0-9_ (),&]+", name):
        return words
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{words[:_LONGEST_ID].rstrip('_') or 'check'}_{digest[:8]}"


def refuse_same_ids(names: Iterable[str]) -> None:
    """Refuse checks whose names differ only in what an `id` leaves out."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(slug(name), name)) != name:
            raise SpecError(
                f"The checks {quote_all([other, name])} have the same id, {slug(name)}. "
                "Set name on one of them."
            )


def _on_first_use(slot: Any) -> property:
    """Let a field be given as a function, which is called when the field is first read."""

    def read(self: object) -> Any:
        if callable(value := slot.__get__(self)):
            slot.__set__(self, value := value())
        return value

    return property(read, slot.__set__)


# A gate that only asks for the verdict does not pay for the tests of significance.
Result.tables = _on_first_use(vars(Result)["tables"])  # type: ignore[assignment,misc]


def plain(value: Any) -> Any:
    """Return a value as JSON holds it."""
    if value is None or isinstance(value, str | int | float):
        return value
    if is_dataclass(value):
        found = {each.name: plain(getattr(value, each.name)) for each in fields(value)}
        return {k: v for k, v in found.items() if v is not None or k not in ("segment", "positive")}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value]
