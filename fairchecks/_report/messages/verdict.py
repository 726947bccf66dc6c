"""A check's message, put together from what was found."""

from __future__ import annotations

from fairchecks._judge import figures
from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.over_time.baseline import Comparison
from fairchecks._judge.over_time.stretches import Stretch
from fairchecks._judge.verdict import Judgement
from fairchecks._notes import About, Note, Reason
from fairchecks._report.messages.gaps import Explainer
from fairchecks._report.messages.notes import sentence
from fairchecks._report.messages.power import rows_needed
from fairchecks._report.messages.words import group_name, segment_name
from fairchecks._report.messages.worsening import worsening
from fairchecks._util.text import counted, quote


def message(conclusion: Conclusion) -> str:
    """Say what decided the verdict first, and then the rest."""
    sentences, faulty = _with_stretches(conclusion), conclusion.faulty
    if faulty is None or faulty.fault is None:
        is_thin = conclusion.reason == Reason.TOO_FEW_ROWS
        is_thin &= not conclusion.judgement.rule.has_overlap  # power needs separate groups
        return " ".join([*sentences, *(rows_needed(conclusion) if is_thin else ())])
    reason, note, segment = faulty.fault
    if note is conclusion.judgement.worst.cause:  # which has been said
        return " ".join(sentences)
    broken = [f"In the segment {group_name(segment)}:"] * bool(segment) + [sentence(note)]
    if faulty is not conclusion.stretches[-1]:
        broken = [f"{_newest(faulty, 'looks', 'look')} broken.", *broken]
    if conclusion.reason != reason:
        return " ".join([*sentences, *broken])
    return " ".join([*broken, "Of the whole window:", *sentences])


def _with_stretches(conclusion: Conclusion) -> list[str]:
    """Say which partitions failed. Where the whole window did not, the shortest stretch leads."""
    whole = _with_baseline(conclusion.judgement, conclusion.baseline)
    if not (failed := [each for each in conclusion.stretches if each.has_failed]):
        return whole
    first, window = failed[0], conclusion.stretches[-1]
    if window.has_failed:
        more = [] if first is window else [f"{_newest(first)} without the others."]
        return [f"The whole window, {_reach(window)}, fails.", *whole, *more]
    own = _with_baseline(first.judgement, first.baseline)
    return [f"{_newest(first)}.", *own, f"The whole window, {_reach(window)}, dilutes this."]


def _newest(stretch: Stretch, of_one: str = "fails", of_several: str = "fail") -> str:
    if len(stretch.partitions) == 1:
        return f"The newest partition, {_reach(stretch)}, {of_one}"
    return f"The newest {len(stretch.partitions):,} partitions, {_reach(stretch)}, {of_several}"


def _reach(stretch: Stretch) -> str:
    return " to ".join(map(quote, dict.fromkeys([stretch.partitions[0], stretch.partitions[-1]])))


def _with_baseline(judgement: Judgement, baseline: Comparison | None) -> list[str]:
    if baseline and baseline.lost:
        places = [(row.group, row.segment) for row in baseline.lost]
        return [sentence(Note(About.LOST_GROUPS, places=places))]
    rule, own = judgement.rule, on_tolerance(judgement)
    if not (baseline and baseline.changes):
        return [own]
    change = worsening(rule, baseline)
    if baseline.is_worse_than(judgement.verdict):
        return [change] if judgement.verdict == "pass" else [change, own]
    if (judgement.verdict, baseline.verdict) == ("fail", "pass"):
        advice = f"To allow the gap as it is, add a waiver or remove {rule.limit_option}."
        return [own, change, advice]
    return [change, own] if judgement.verdict == "pass" else [own, change]


def on_tolerance(judgement: Judgement) -> str:
    """Say how the worst segment's gaps stand to the tolerance."""
    remarks = map(sentence, judgement.worst.measured.remarks)
    return " ".join(filter(None, [_segments(judgement), *_gaps(judgement), *remarks]))


def _gaps(judgement: Judgement) -> list[str]:
    rule, worst = judgement.rule, judgement.worst
    observed = figures.observed(rule, worst.gaps) if rule.per else judgement.observed
    explainer = Explainer(rule, worst.measured.population.ids, worst.gaps, observed)
    cause = [] if worst.cause is None else [sentence(worst.cause)]
    if worst.verdict == "pass":
        return [explainer.success(), explainer.fewest_clusters()]
    if worst.verdict == "fail":
        failure = explainer.of_search(judgement.findings) if rule.subgroups else explainer.failure()
        return [failure, explainer.fewest_clusters(), *cause]
    if worst.reason == Reason.WEAK_PROXY and not cause:
        return [explainer.weak_proxy()]
    if worst.reason == Reason.UNDEFINED_METRIC:
        return [explainer.undefined()]
    if worst.reason == Reason.TOO_FEW_ROWS:
        return [explainer.too_few_rows()]
    return [*cause, explainer.widest()] if worst.is_broken else cause


def _segments(judgement: Judgement) -> str:
    segments, worst = judgement.segments, judgement.worst.measured.population.segment
    if worst is None:
        return ""
    unpassed = sum(each.verdict != "pass" for each in segments)
    count = counted(len(segments), "segment")
    lead = f"Of {count}, {unpassed:,} did not pass" if unpassed else f"Each of {count} passed"
    unsure = 0 if unpassed else sum(not all(g.is_sure for g in each.gaps) for each in segments)
    lead += f", but in {unsure:,} the data are too few to be sure" if unsure else ""
    return f"{lead}. The worst is {segment_name(worst)}."
