"""What a suite says about one decision: the checks that judge it, its label and its score."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairchecks._metrics.registry import METRICS
from fairchecks._spec.check import Check
from fairchecks._spec.options import OUTCOME_VALUES
from fairchecks._spec.resolve import resolve
from fairchecks._spec.rule import OutcomeColumn, Rule, refuse_objections
from fairchecks._suite import Suite
from fairchecks._util.text import did_you_mean, quote, quote_all, series
from fairchecks.errors import SpecError

Names = str | Iterable[str] | None

TOLERANCES_ALONE = "This goes by the tolerances alone, without waivers or max_worsening."


@dataclass(frozen=True)
class Subject:
    """One decision.

    Attributes:
        rules: All the checks that were asked about.
        moving: Those that read a metric of this decision off a confusion matrix.
        lead: The first of them. Accuracy counts and weighs people as it does.
        label: The true outcome, if the suite names one.
        score: The column of scores, if the suite names one.
    """

    rules: tuple[Rule, ...]
    moving: tuple[Rule, ...]
    lead: Rule
    label: OutcomeColumn | None
    score: str | None

    @property
    def cutoff(self) -> float | None:
        """The suite's own cutoff, if it decides by one."""
        return self.lead.decision.cutoff if self.lead.decision else None

    @property
    def fixed(self) -> list[Rule]:
        """The checks that do not read this decision, and so stay as they are when it changes."""
        return [rule for rule in self.rules if rule.decision != self.lead.decision]

    @property
    def unmovable(self) -> list[Rule]:
        """The checks that read this decision, and cannot be judged for another from counts."""
        return [rule for rule in self.rules if rule not in (*self.moving, *self.fixed)]

    @property
    def notes(self) -> list[str]:
        """Say what the gate heeds, and the calculations do not."""
        if any(rule.waivers or rule.max_worsening is not None for rule in self.rules):
            return [TOLERANCES_ALONE]
        return []

    def require(
        self, purpose: str, *, label: bool = False, score: bool = False, held: bool = False
    ) -> None:
        """Refuse a suite that lacks a column which a calculation needs."""
        if label and self.label is None:
            raise SpecError(f"{purpose} needs the true outcome. Set label to its column.")
        if score and not _selects_high_scores(self.lead):
            raise SpecError(
                f"{purpose} tries cutoffs that a score must reach, and this suite decides by "
                f"{quote(str(self.lead.decision))}. Give cutoff as a plain number, on a negated "
                "score if the low ones are positive."
            )
        if score and self.score is None:
            raise SpecError(f"{purpose} needs the model's number. Set score to its column.")
        if held and not self.held:
            reasons = series([f"{quote(name)}, as {why}" for name, why in self.left_out.items()])
            raise SpecError(
                f"{purpose} needs a check to meet, and left out {reasons}. Name one in checks."
            )

    def apart(self, rule: Rule) -> str | None:
        """Say why a check cannot be counted together with the lead, if it cannot."""
        if not rule.has_tolerance:
            return "it has no tolerance, only max_worsening"
        if rule.has_overlap:
            return "its groups overlap"
        if rule.classes:
            return "it has several classes"
        if rule.is_level and rule.metric.share:
            return "it is a check of performance, and of no gap"
        if rule.metric.share is None:
            return f"the {rule.metric.display_name} is no share of a confusion matrix"
        if rule.decision is None:
            return "no decision changes it"
        if rule.decision != self.lead.decision:
            return f"it judges another decision, {quote(str(rule.decision))}"
        if rule.label and str(rule.label) != str(self.label):
            return f"it has another label, {quote(str(rule.label))}"
        if (rule.count, rule.weight) != (self.lead.count, self.lead.weight):
            return "it counts or weighs people in another way"
        if rule.where != self.lead.where:
            return "it has another where"
        earlier = itertools.takewhile(lambda other: other is not rule, (self.lead, *self.moving))
        if any(_recode_differently(rule, other) for other in earlier):
            return "it has another recode for the same column"
        return None

    def unheld(self, rule: Rule) -> str | None:
        """Say why an optimiser does not hold a check to its tolerance, if it does not."""
        if rule.severity != "critical":
            return f"its severity is {rule.severity}, so it does not block"
        if rule.compare == "overall":
            return self.apart(rule) or "it has compare: overall"
        return self.apart(rule) or ("it controls for strata" if rule.within else None)

    @property
    def together(self) -> list[Rule]:
        """The checks that can be counted together with the lead."""
        return [rule for rule in self.rules if self.apart(rule) is None]

    @property
    def held(self) -> list[Rule]:
        """The checks that an optimiser holds to their tolerances."""
        return [rule for rule in self.rules if self.unheld(rule) is None]

    @property
    def left_out(self) -> dict[str, str]:
        """The names of the other checks, each with the reason."""
        return {rule.name: why for rule in self.rules if (why := self.unheld(rule))}

    def alone(self, rule: Rule) -> Subject:
        """Return the subject of one of the checks, as if it blocked by its observed gap."""
        rule = replace(rule, severity="critical", confidence=None, horizon=None)
        return replace(self, rules=(rule,), moving=(rule,), lead=rule)

    def overall(self, rule: Rule, *, decided: bool = False) -> Rule:
        """Return a rule that reads a check's groups with the label, whether or not it needs it."""
        whole = replace(rule, within=(), per=(), label=self.label, missing_values="exclude")
        return whole if decided else undecided(whole)

    def joint(
        self, rules: Sequence[Rule], *, decided: bool = False, cluster: str | None = None
    ) -> Rule:
        """Return a rule whose cells cross the groups, strata and segments of several checks."""
        columns = (c for rule in (self.lead, *rules) for c in (*rule.by, *rule.per, *rule.within))
        recode = {c: each for rule in (*rules, self.lead) for c, each in rule.recode.items()}
        whole = self.overall(self.lead, decided=decided)
        if (by := tuple(dict.fromkeys(columns))) != whole.by:  # the lead's groups are none of these
            whole = replace(whole, reference=None, expected_groups=(), missing_group="group")
        return replace(whole, by=by, recode=recode, cluster=cluster)

    def joints(self, rules: Sequence[Rule], *, decided: bool = False) -> list[Rule]:
        """Return such a rule for each column of clusters, as judging the checks needs."""
        clusters = dict.fromkeys(rule.cluster for rule in rules if rule.cluster)
        found = [self.joint(rules, decided=decided, cluster=each) for each in clusters]
        return found or [self.joint(rules, decided=decided)]

    def scored(self, rule: Rule) -> Rule:
        """Return a rule that also reads a histogram of the score, as a check of AUC does."""
        return replace(rule, metrics=(METRICS["auc"],), numbers={"score": str(self.score)})


def _selects_high_scores(rule: Rule) -> bool:
    return rule.decision is None or rule.decision.side == "at_least"


def _recode_differently(one: Rule, other: Rule) -> bool:
    shared = one.need.split_by & other.need.split_by
    return any(one.recoding(column) != other.recoding(column) for column in shared)


def undecided(rule: Rule) -> Rule:
    """Return a rule that reads the same people, but not their present decisions."""
    return replace(rule, decision=None)


def require_suite(suite: object) -> Suite:
    """Refuse a first argument that is no suite."""
    if not isinstance(suite, Suite):
        raise SpecError(
            f"The first argument must be a Suite, not a {type(suite).__name__}. "
            "Pass the suite, and then the table."
        )
    refuse_objections(suite._rules)
    return suite


def read_subject(suite: Suite, names: Names = None) -> Subject:
    """Find the decision that most checks judge. A check that is asked for by name blocks."""
    suite = require_suite(suite)
    chosen = suite._rules if names is None else _named(suite, names)
    rules = tuple(replace(rule, before=None) for rule in chosen)
    binary = [r for r in rules if r.decision and r.metric.share and not r.is_level]
    binary = [
        rule for rule in binary if rule.has_tolerance and not (rule.classes or rule.subgroups)
    ]
    binary.sort(key=lambda rule: rule.severity != "critical")
    if not binary:
        raise SpecError(
            "No check holds a yes or no decision to a tolerance, by a share of the confusion "
            "matrix, between groups that do not overlap. Add one, "
            "such as demographic_parity or equalized_odds."
        )
    votes = Counter(rule.decision for rule in binary if rule.severity == binary[0].severity)
    moving = [rule for rule in binary if rule.decision == votes.most_common(1)[0][0]]
    options = [rule.check.to_dict() for rule in moving]
    labels: list[OutcomeColumn | None] = [rule.label for rule in moving if rule.label]
    labels += [_label(each) for each in options if "label" in each and not labels]
    score = next((each["score"] for each in options if "score" in each), None)
    score = score if _selects_high_scores(moving[0]) else None
    return Subject(rules, tuple(moving), moving[0], next(iter(labels), None), score)


def _label(options: dict[str, Any]) -> OutcomeColumn | None:
    """Read the label that a check names and does not use."""
    kept = {
        o: options[o]
        for o in ("by", "label", "label_cutoff", "prediction", *OUTCOME_VALUES)
        if o in options
    }
    return resolve(Check("parity", metric="prevalence", max_difference=0), kept).label


def _named(suite: Suite, names: str | Iterable[str]) -> tuple[Rule, ...]:
    wanted = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in wanted:
        if name not in suite.names:
            hint = did_you_mean(str(name), suite.names) or f" It has {quote_all(suite.names)}."
            raise SpecError(f"The suite has no check named {quote(name)} (set in checks).{hint}")
    return tuple(replace(r, severity="critical") for r in suite._rules if r.name in wanted)
