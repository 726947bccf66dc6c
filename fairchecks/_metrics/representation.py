"""Each group's share of the people, against its share of a population."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, TypedDict

import numpy as np

from fairchecks._metrics.base import Counterpart, Description, Figures, Metric
from fairchecks._metrics.sample import Columns, Sample
from fairchecks._options import kinds
from fairchecks._options.groups import ClusterOptions, RatioOptions
from fairchecks._options.kinds import Kind, UnfitError
from fairchecks._options.option import Option
from fairchecks._stats.estimates import BINOMIAL, Estimates
from fairchecks._util.arrays import rest_of
from fairchecks._util.text import counted, plain_text, quote
from fairchecks._util.values import match_key
from fairchecks.errors import SpecError

_SHARE = kinds.number("above 0 and at most 1", share=True, exclusiveMinimum=0, maximum=1)
# Published shares are rounded, so they may add up to a little more than 1.
_MOST_IN_ALL = 1.02


def _nested(shares: Any) -> dict[str, Any]:
    if not isinstance(shares, Mapping) or not shares:
        raise UnfitError
    read: dict[str, Any] = {}
    for group, share in shares.items():
        if isinstance(name := kinds.VALUES.read(group), tuple):
            raise UnfitError(" For several columns, nest one mapping in another.")
        try:
            read[str(plain_text(name))] = (
                _nested(share) if isinstance(share, Mapping) else _SHARE.read(share)
            )
        except UnfitError as hint:
            raise UnfitError(f" See {quote(group)}.{hint}") from None
    if len(set(map(match_key, read))) < len(shares):
        raise UnfitError(" A group appears twice.")
    return read


def _flat(shares: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], float]]:
    for name, share in shares.items():
        inner = _flat(share) if isinstance(share, Mapping) else [((), share)]
        yield from (((name, *group), each) for group, each in inner)


def _shares(given: Any) -> dict[str, Any]:
    shares = _nested(given)
    if (total := sum(share for _, share in _flat(shares))) > _MOST_IN_ALL:
        raise UnfitError(f" They add up to {total:g}.")
    return shares


class RepresentationOptions(TypedDict, total=False):
    """The population that a table should resemble."""

    shares: Annotated[
        Mapping[Any, Any] | None,
        Option(
            Kind(
                "a mapping from each group to its share, above 0 and at most 1",
                _shares,
                {"type": "object", "additionalProperties": {"type": ["number", "object"]}},
            ),
            "Each group's expected share of the people. For several columns, nest the mappings.",
            is_question=True,
        ),
    ]


class _Share(Metric):
    name = "group_share"
    description = Description(
        "share of people", "The group's share of everyone in the table.", counts="people"
    )
    reads = ()
    options = (ClusterOptions, RatioOptions, RepresentationOptions)
    # A group that is too small is what it looks for.
    refuses = ("min_group_size", "min_group_share", "max_worsening")
    limit = "min_ratio"
    counterpart = Counterpart("its expected share", "the group's expected share", is_given=True)
    is_count = True

    def listed_groups(self, columns: Columns) -> Sequence[tuple[str, ...]]:
        if not columns.settings["shares"]:
            raise SpecError("Set shares to each group's expected share, as in {female: 0.51}.")
        groups = [group for group, _ in _flat(columns.settings["shares"])]
        if any(len(group) != len(columns.by) for group in groups):
            raise SpecError(
                f"by has {counted(len(columns.by), 'column')}, so shares must be nested that deep, "
                "in the order of by."
            )
        return groups

    def estimate(self, sample: Sample) -> Figures:
        everyone = np.ones(len(sample.members.cells), np.bool_)
        own = sample.share_sums(everyone, ~everyone)
        others = rest_of(own)
        parts = [own[..., 0], others[..., 0], own[..., 2], others[..., 2]]
        sums = np.stack([*parts, own[..., 4] + others[..., 4]], axis=-1)
        ratios, ones = np.ones((len(own), 2)), np.ones(len(own))
        for at, (_, share) in zip(
            sample.listed, _flat(sample.columns.settings["shares"]), strict=True
        ):
            ratios[at] = Decimal(repr(share)).as_integer_ratio()
        part, whole = ratios.T
        expected = Estimates(BINOMIAL, part, whole, ones, ones * np.inf, ones * 0, exact=True)
        sides = Estimates.join([sample.design.shares(sums), expected])
        return Figures(sides, compared=np.array(sample.listed, dtype=np.intp))


METRICS = (_Share(),)
