"""The sentence for each kind of note."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from string import Formatter
from typing import Any

from fairchecks._judge.withholding import has_lone
from fairchecks._notes import About, Note
from fairchecks._people import Group, GroupId
from fairchecks._report.words import (
    days_of,
    exclusion_lines,
    figure,
    group_name,
    percent,
    segment_name,
    subject,
)
from fairchecks._util.text import (
    counted,
    did_you_mean,
    headcount,
    printable,
    quote,
    quote_all,
    series,
)

MEDIAN_LEAD = "The median of"
_LOST = "each row has a missing value, or no weight"
_INVERTED = (
    "Check that it is not inverted, and that both columns code their values alike. If it is meant "
    "to be so, set positive_label, or reverse a label_cutoff, as in {{below: 30}}."
)
_RAISE_SHARE = "If that is expected, set max_excluded_share above that share."
_MAKE_NULL = "make it null, or list it in null_values when reading a file."
_ABSENCES = {
    "emptied": f"has nobody left: {_LOST}.",
    "small": "is too small for min_group_size or min_group_share.",
    "absent": "is not in the table.",
}
_MOST_LISTED = 5
_UNEVEN_COVERAGE = 0.01


def _places(places: Sequence[tuple[Group, Group | None]]) -> str:
    names = (
        group_name(group.values()) + (f" in {segment_name(segment)}" if segment else "")
        for group, segment in places
    )
    return series(list(names))


# What a template's `{fact:format}` may ask for, beside Python's own formats.
_FORMATS: dict[str, Callable[[Any], str]] = {
    "quote": quote,
    "all": quote_all,
    "any": lambda values: quote_all(values, last="or"),
    "every": lambda values: quote_all(values, most=len(values)),
    "pairs": lambda pairs: series([*map(quote_all, pairs)], last="and also", most=3),
    "words": lambda values: quote_all(values) or "other text",
    "days": lambda number: counted(number, "day"),
    "subgroups": lambda number: counted(number, "subgroup"),
    "areas": lambda number: counted(number, "area"),
    "gaps": lambda number: counted(number, "gap"),
    "group": lambda group: "the rest" if group is None else group_name(group),
    "groups": lambda groups: series([*map(group_name, groups)], most=_MOST_LISTED),
    "places": _places,
    "conditions": lambda found: series(
        [f"{counted(rows, 'row')} by '{printable(words)}'" for words, rows in found],
        most=len(found),
    ),
    "subject": lambda metric_and_class: subject(*metric_and_class),
    "people": headcount,
    "percent": percent,
    "figure": figure,
}


def _merged(column: str, merged: list[list[str]]) -> str:
    shown, more = merged[:_MOST_LISTED], len(merged) - _MOST_LISTED
    cases = [f"{quote_all(others, most=4)} as {quote(name)}" for name, *others in shown]
    cases += [f"spellings of {counted(more, 'more group')}"] if more > 0 else []
    return f"In {quote(column)}, read {series(cases)}. Set exact_groups to keep spellings apart."


def _coverage(rows: Sequence[Mapping[str, Any]]) -> str:
    labelled, everyone = (sum(row[key] for row in rows) for key in ("labelled", "people"))
    lead = f"Labels cover {percent(labelled / everyone)} of people."
    if rows[-1]["coverage"] - rows[0]["coverage"] <= _UNEVEN_COVERAGE:
        return lead
    low, high = (
        f"{percent(row['coverage'])} of {group_name(row['group'].values())}"
        for row in (rows[0], rows[-1])
    )
    return f"{lead} They cover {low} but {high}. Only people with a label are measured."


def _accuracy(changes: Sequence[tuple[Group, Group | None, float, float]]) -> str:
    parts = [
        f"{percent(before)} to {percent(now)} for {_places([(group, segment)])}"
        for group, segment, before, now in changes
    ]
    return f"Accuracy went from {series(parts, most=_MOST_LISTED)}."


def _under_two(
    groups: list[GroupId], columns: Sequence[str], has_exclusions: bool, has_missing: bool
) -> str:
    present = f"only the group {group_name(groups[0])}" if groups else "no group"
    present += " after the exclusions" if has_exclusions else ""
    present += ", apart from people whose group is missing" if has_missing else ""
    return (
        f"The table has {present} in {quote_all(columns)}, and a comparison needs two. "
        "Check that column, and any filter before this step."
    )


def _under_two_known(groups: list[GroupId], columns: Sequence[str]) -> str:
    return (
        f"The table has under two known groups in {quote_all(columns)}: it has only "
        f"{_FORMATS['groups'](groups)}. A word for unknown does not count as a group, and "
        "nor does a second spelling of one name. Check that column, or name the groups in "
        "expected_groups."
    )


def _dead_column(option: str, column: str, is_missing: bool) -> str:
    state = "is missing in every row" if is_missing else "has one value throughout"
    return (
        f"{quote(column)} (set in {option}) {state}, so it carries no information. Check the "
        f"step that fills it, or remove it from {option}."
    )


def _absent(absent: list[tuple[str, tuple[str, ...], str]], compared: list[GroupId]) -> str:
    shown = (group for group in compared[:1000] if not has_lone(group))
    others = [" & ".join(map(str, group)) for group in shown if None not in group]
    sentences = [
        f"The {role} group {group_name(group)} {_ABSENCES[why]}"
        + (did_you_mean(" & ".join(group), others) if why == "absent" else "")
        for role, group, why in absent[:_MOST_LISTED]
    ]
    if (more := len(absent) - _MOST_LISTED) > 0:
        sentences.append(f"{more:,} more are absent.")
    return " ".join([*sentences, f"Compared: {series([*map(group_name, compared)])}."])


def _overdue_labels(column: str, delay: int, days: Sequence[str], newest: str) -> str:
    when = f"since {days[0]}" if days[-1] == newest else f"on {series(days)}"
    advice = "Check the job that fills them in, or raise label_delay_days."
    if days[0] == newest:
        advice = "If they come later on the day that they are due, add 1 to label_delay_days."
    return (
        f"Labels in {quote(column)} are missing {when}, although they are due after "
        f"{counted(delay, 'day')}. {advice} If some never come, set missing_values to 'exclude'."
    )


def _same_decision(
    column: str, cutoff: float | None, is_positive: bool | None, others_lack_labels: bool
) -> str:
    kind = {None: "the same", True: "a positive", False: "a negative"}[is_positive]
    if others_lack_labels:
        return (
            f"Only people who got {kind} decision have a label, and this check needs the labels of "
            "the others too. Use a criterion that does not, such as demographic_parity."
        )
    advice = (
        f"Check the model that fills {quote(column)}."
        if cutoff is None
        else f"Check that the cutoff {cutoff:g} is on the scale of {quote(column)}."
    )
    return f"Everyone got {kind} decision, which says nothing about fairness. {advice}"


def _empty_window(first: str | None, last: str, newest: str | None, is_delayed: bool) -> str:
    sentences = [f"The window has no rows {days_of(first, last)}."]
    if is_delayed:
        sentences.append("It ends before the day of the run because of label_delay_days.")
    if newest:
        sentences.append(f"The newest earlier rows are from {newest}.")
    sentences.append("Check as_of, and the job that adds the rows.")
    if is_delayed:
        sentences.append("If the table is new, set since to its first day.")
    return " ".join(sentences)


_SENTENCES: dict[About, str | Callable[..., str]] = {
    About.NULL_WORDS: "In {column:quote}, read {values:all} as missing.",
    About.MERGED_SPELLINGS: _merged,
    About.POSSIBLE_NULLS: (
        "In {column:quote}, took {values:all} for the name of a group. If it means missing, "
        + _MAKE_NULL
    ),
    About.POSSIBLE_DUPLICATES: (
        "In {column:quote}, kept {pairs:pairs} apart. If they are one group, spell them alike."
    ),
    About.UNCHECKED_CLASSES: "Not among the classes that were checked: {values:all}.",
    About.NEGATIVE_VALUES: "In {column:quote}, {values:every} counted as negative.",
    About.RARE_NEGATIVE_VALUE: (
        "In {column:quote}, a text that at most {people:people} have counted as negative."
    ),
    About.POSITIVE_SPELLINGS: "In {column:quote}, {values:all} counted as positive.",
    About.ABSENT_POSITIVES: "In {column:quote}, no row holds the positive value {values:any}.",
    About.CONSTANT_FEATURE: (
        "The feature {column:quote} has one value throughout, so it carries no information."
    ),
    About.MISSING_FEATURE: (
        "The feature {column:quote} is missing in every row, so it carries no information."
    ),
    About.TEXT_IN_FEATURE: (
        "The feature {column:quote} holds numbers, but also {words:words}, so its values were read "
        "as categories. If that text means missing, " + _MAKE_NULL
    ),
    About.UNTALLIED_SCORES: (
        "The tally does not show whether every score in {column:quote} is the same. To check that, "
        "tally the table again."
    ),
    About.UNTALLIED_WEIGHTS: (
        "The tally does not hold the largest weights in {column:quote}, so the bounds of a small "
        "group may be too narrow. To correct that, tally the table again."
    ),
    About.UNTALLIED_PRODUCTS: (
        "The tally lacks the sums that compare several estimated groups with each other, so it "
        "cannot show a pass. Tally the table again."
    ),
    About.INVERTED_DECISION: (
        "By {decision:quote}, the true positive rate for {label:quote} is {true_rate:percent}, "
        "which is far under the false positive rate of {false_rate:percent}. " + _INVERTED
    ),
    About.INVERTED_SCORE: (
        "{score:quote} has an AUC of only {auc:figure} for {label:quote}, where a constant score "
        "has 0.5. " + _INVERTED
    ),
    About.INVERTED_MEANS: (
        "{score:quote} is {of_positives:figure} on average where {label:quote} is positive, and "
        "{of_negatives:figure} where it is negative. " + _INVERTED
    ),
    About.INVERTED_PROBABILITY: (
        "{score:quote} has a Brier score of {error:figure} for {label:quote}, where a constant 0.5 "
        "has 0.25. " + _INVERTED
    ),
    About.LABEL_COVERAGE: _coverage,
    About.NOBODY: "The table holds nobody. Check the step that makes it.",
    About.NO_WEIGHT: "Every weight in {column:quote} is 0.",
    About.ALL_MISSING: "Every row has a missing value, so nobody is left to compare.",
    About.UNDER_TWO_GROUPS: _under_two,
    About.EMPTIED_GROUPS: (
        "Nobody is left of {groups:groups}: each row has a missing value, or no weight. That "
        "leaves under two groups in {columns:all} to compare."
    ),
    About.ABSENT_GROUPS: _absent,
    About.EXCLUDED_SHARE: (
        "Exclusions leave out {left_out:,} of {everyone:people} ({share:percent}), more than "
        "max_excluded_share ({limit:g})."
    ),
    About.UNDER_TWO_KNOWN_GROUPS: _under_two_known,
    About.MOSTLY_UNJUDGED: (
        "Of {everyone:people}, {number:,} ({share:percent}) were left out or have no known group "
        "in {columns:all}. Check the columns that the check reads. " + _RAISE_SHARE
    ),
    About.GROUP_MOSTLY_LOST: (
        "In {group:group}, {lost:,} of {size:people} ({share:percent}) have missing values. Check "
        "the columns that the check reads. " + _RAISE_SHARE
    ),
    About.UNEVEN_FILTER: (
        "{column:quote} (set in where) is missing for {share:percent} of {group:group}, but for "
        "{others:percent} of the others, so the filter treats them differently. " + _RAISE_SHARE
    ),
    About.DEAD_COLUMN: _dead_column,
    About.SAME_DECISION: _same_decision,
    About.SAME_SCORE: (
        "The scores in {column:quote} do not tell people apart, which says nothing about fairness. "
        "Check the model that fills that column."
    ),
    About.SAME_LABEL: (
        "Every label in {column:quote} is the same, so no gap could show. Check that the true "
        "outcomes have arrived."
    ),
    About.LARGE_MEANS: (
        "The values are so much larger than the limit that rounding could hide a gap. Subtract a "
        "constant from the scores."
    ),
    About.FILTERED: "The conditions of where excluded {left_out:conditions}.",
    About.LABEL_ONLY_POSITIVE: (
        "positive was read as a value of the label. A decision is positive where {decision}."
    ),
    About.FILTERED_GROUPS: "where leaves out every row of {values:all} in {column:quote}.",
    About.FILTERED_EVERYONE: "No row meets every condition of where, so nobody is left to count.",
    About.ABSENT_FILTER_VALUES: "{column:quote} never holds {values:any} (set in where).",
    About.NEAR_MISS: (
        "{column:quote} never holds {value:quote} (set in {option}), and {other:quote} was read as "
        "another value."
    ),
    About.ABSENT_LISTED: "Nobody is in {groups:groups}.",
    About.LOW_OVERLAP: (
        "For the {metric}, only {share:percent} of {group:group} share a stratum of {columns:all} "
        "with {other:group}, and {least:.0%} must. Use fewer or broader strata."
    ),
    About.WIDEST_STRATUM: (
        "The widest gap in {subject:subject} in one stratum is {gap:figure}, between {group:group} "
        "and {other:group} in {stratum:group}."
    ),
    About.OPPOSITE_GAPS: (
        "The gap in {subject:subject} between {group:group} and {other:group} breaks the limit one "
        "way in {above:group}, and the other way in {below:group}, so the pooled gap hides both. "
        "To judge each stratum by itself, use per in place of within."
    ),
    About.STRETCHED_UNIT: (
        "The standard deviation of all scores is {times:,.0f} times that within the groups, so it "
        "could hide a gap. Look for an outlier or a segment on another scale, or check mean_score."
    ),
    About.SHARED_BINS: (
        "Many scores share a bin, which could move a group's {metric} by up to {error:.4f}. The "
        "confidence bounds allow for that. To remove it, rescale the score so that it spreads over "
        "0 to 1."
    ),
    About.BINNED_FIGURE: (
        "The {metric} is read from a histogram, which could move it by up to {error:.3g}. The "
        "confidence bounds allow for that. If that is too much, shift or scale the scores so "
        "that they spread around 0."
    ),
    About.WITHHELD: (
        "The name of a group or a segment is withheld where it holds only {people:people}. "
        "To leave small groups out, set min_group_size."
    ),
    About.MEDIAN: MEDIAN_LEAD + " {column:quote} is {median:.10g}.",
    About.EFFECTIVE_SIZES: (
        "The tests of significance use effective sample sizes, to allow for {causes}."
    ),
    About.FEW_MATCHES: (
        "Only {share:percent} of {group:group} have a close match in another group, and "
        "{least:.0%} must. Use fewer features."
    ),
    About.DISAGREEMENT: (
        "Opposite gaps cancel in a group's total. Counted in either direction, a group's outcomes "
        "differ from its matches' by up to {mean:figure} on average."
    ),
    About.SAMPLED_POINTS: (
        "With over {features} numeric features, a seeded sample of at most {points:,} points in "
        "each group was matched."
    ),
    About.CONSISTENCY: (
        "Neighbour consistency is {consistency:figure}. It does not affect the verdict, since it "
        "barely moves when a small group is treated badly."
    ),
    About.MOSTLY_FEATURELESS: (
        "{number:,} of {everyone:people} ({share:percent}) have no value in {features:any}, so "
        "nothing could reveal their group. " + _RAISE_SHARE
    ),
    About.SAMPLED_OTHERS: (
        "With so many groups, the guess from all features was tested on a seeded sample of the "
        "others. The confidence bounds allow for that."
    ),
    About.UNPAIRED_FEATURES: "Only the first features were tried in pairs, and not {features:all}.",
    About.BEST_GUESS: (
        "The best guess at {group:group} uses {features:all}. On held-out people, it picks out "
        "{own:percent} of that group and {others:percent} of the others."
    ),
    About.STRONGEST_FEATURE: "The strongest alone is {features:all}, at {strength:figure}.",
    About.SEARCHED: (
        "The search judged {number:subgroups} against the rest. Each is a combination of values of "
        "up to {depth} of {columns:every}, with at least {size:people} in it and as many outside "
        "it. The confidence level holds for all of them together. Other subgroups were not checked."
    ),
    About.UNSEARCHED_COLUMN: (
        "{column:quote} does not divide the people into two groups of at least {size:people}, so "
        "it cannot be searched. Check that column, lower the minimum group size, or take it out of "
        "by."
    ),
    About.UNEVEN_LOSS: (
        "Missing values are most common in {group:group}, at {share:percent}, against "
        "{overall:percent} for everyone."
    ),
    About.ALL_RANKED: "Everyone has a rank in {column:quote}, so all were read as shown.",
    About.CERTAIN_GROUPS: (
        "The probabilities of {groups:groups} are all 0 or 1, so they were read as recorded groups."
    ),
    About.UNRANKED: "{column:quote} is missing for {number:people}, which means not shown.",
    About.ONE_LIST: (
        "With no query_id, the table counts as one list, so nothing is known of how the exposure "
        "varies by chance."
    ),
    About.BOTH_ESTIMATES: (
        "For {group:group} against the rest, the weighted estimate of the difference is "
        "{weighted:figure}, and the linear one {linear:figure}. The probabilities' strength is "
        "{strength:.2f}, where 1 would be certainty."
    ),
    About.PROXY_ASSUMED: (
        "The groups are estimated. A failure goes by the weighted estimate, and a pass by the "
        "linear one. This assumes that the probabilities are right, and that names and places, if "
        "they sway decisions at all, sway them the same way as the group does. The table cannot "
        "test that."
    ),
    About.AREAS_ASSUMED: (
        "The groups are estimated, within each {column:quote}. This assumes that the probabilities "
        "are right and came from those areas, and that within a group and an area, a name says "
        "nothing about the decision. The table cannot test that."
    ),
    About.FLAT_AREAS: (
        "In {areas:areas} of {column:quote}, the probability of {group:group} does not vary, or "
        "there are under 3 people, so the group cannot be told from the rest. Remove area or, if "
        "those are few, leave them out with where."
    ),
    About.FLAT_PROBABILITIES: (
        "The probabilities in {column:quote} are the same for everyone, so they cannot tell the "
        "group from the rest. Check what fills that column."
    ),
    About.ALIKE_PROBABILITIES: (
        "The probabilities of {group:group} move only in step with another group's, so they cannot "
        "tell the two apart. Check what fills those columns, or add them up as one group."
    ),
    About.NO_LIKELY_GROUP: (
        "By their probabilities, fewer than two groups are large enough to compare."
    ),
    About.BASELINE_EXCLUSIONS: lambda excluded: " ".join(
        f"Baseline: {line}" for line in exclusion_lines(excluded)
    ),
    About.LOST_GROUPS: (
        "The baseline compares {places:places}, but the table has hardly any such people with "
        "complete values. A gap can seem to close just because its group is gone. If the group has "
        "really gone, make a new baseline."
    ),
    About.RARE_GROUPS: (
        "The baseline compares {places:places}, but this table does not. So few people can be "
        "absent by chance."
    ),
    About.NEW_GROUPS: (
        "The baseline has no gap for {groups:groups}, so its widest gap is used instead."
    ),
    About.UNTALLIED_PAIRS: (
        "The tally does not cross the two models' decisions, so the bounds are not paired, and are "
        "wider than necessary. For paired ones, tally the table again."
    ),
    About.UNPAIRED_ROWS: (
        "Some rows have only one model's decision, so the bounds are not paired, and are wider "
        "than necessary. For paired ones, fill those in or leave those rows out."
    ),
    About.NARROWED_GAPS: (
        "{gaps:gaps} narrowed, most of all that in {subject:subject} for {place:places}: the "
        "{name} went from {before:figure} to {now:figure}."
    ),
    About.ACCURACY_CHANGES: _accuracy,
    About.STALE_WINDOW: (
        "Hardly any rows have come since {newest}, which is {age:days} before the end of the "
        "window. Check the job that adds them. To judge an earlier day, set as_of. If such gaps "
        "are expected, set max_missing_days."
    ),
    About.EMPTY_WINDOW: _empty_window,
    About.UNSERVED_WINDOW: (
        "The newest partition of the history, {newest:quote}, was tallied without the counts that "
        "this check needs, so the check has no days to judge yet. Tally it again with this suite."
    ),
    About.LABELS_NOT_DUE: (
        "No labels are due yet for the days since {since}. The first are due on {due}."
    ),
    About.OVERDUE_LABELS: _overdue_labels,
    About.MISSING_DAYS: (
        "The window has no rows for {number:days}, which is over max_missing_days ({limit}). Check "
        "the job that adds them."
    ),
    About.ABSENT_PARTITION: (
        "The window should end with {partition:quote}, which the history lacks. Tally it, or set "
        "until to a partition that is there."
    ),
    About.EMPTY_STRETCH: "There is nobody to count.",
    About.UNJUDGED_STRETCH: "Everyone has a missing value, or no weight.",
    About.GONE_GROUPS: (
        "Hardly anyone is left of {groups:groups}, unlike earlier in the window. To retire a "
        "group, leave it out with where, or start afresh with since."
    ),
    About.GONE_SEGMENT: (
        "Hardly anyone is left of this segment, unlike earlier in the window. To retire it, leave "
        "it out with where, or start afresh with since."
    ),
    About.UNNAMED_GROUPS: (
        "The share of {groups:groups} has more than halved, while that of people with no known "
        "group has grown to match. Check the step that fills the column."
    ),
    About.ONE_DECISION: "Nearly all got the same decision, unlike earlier in the window.",
    About.ONE_LABEL: (
        "Nearly all have the same label, unlike earlier in the window. Check whether a default "
        "stands in for labels that have not come, or raise label_delay_days."
    ),
    About.LOST_EVIDENCE: (
        "They could show no gap, unlike earlier in the window, because they share one cluster or "
        "the groups share no stratum. Check the values of {columns:all}."
    ),
}


class _Filler(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return (
            _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)
        )


def sentence(note: Note) -> str:
    """Put a note into words."""
    form = _SENTENCES[note.about]
    return _Filler().format(form, **note.facts) if isinstance(form, str) else form(**note.facts)
