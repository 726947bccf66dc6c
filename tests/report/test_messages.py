"""Each number and each group in a message is the result's own, for the pair that is named."""

import html
import re
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis
from tests.helpers import DRIVERS, UNFAIR, confusions, judge, people, repeated, selections, suite_of

NUMBER = r"-?\d[\d,]*(?:\.\d+)?%?"
SIDE = rf"({NUMBER}) for '(\w+)' \(([^)]*)\)"
FINDING = re.compile(rf"The ([\w ]+?) is {SIDE} against {SIDE}: a \w+ of ({NUMBER}), (\w+) the")


def number(text):
    """A number as it was printed, and the unit of its last digit."""
    digits = text.rstrip("%").replace(",", "")
    scale = 100 if text.endswith("%") else 1
    return float(digits) / scale, 10.0 ** -len(digits.partition(".")[2]) / scale


def is_rounded(text, value):
    printed, unit = number(text)
    return abs(printed - value) <= unit / 2 + 1e-12


def is_outside(text, value, sign):
    """Whether a bound was rounded away from the estimate, by under its last digit."""
    printed, unit = number(text)
    return -1e-15 <= sign * (printed - value) < unit


def random_case(seed):
    """A synthetic table of counts, with groups of very different sizes, and a check of it."""
    rng = np.random.default_rng(seed)
    scale, rows = 10.0 ** rng.integers(-3, 3), []
    for group in "abcdefgh"[: rng.integers(2, 9)]:
        counts = 1 + rng.multinomial(int(10 ** rng.uniform(1, 4)), rng.dirichlet([9, 4, 3, 9]))
        cells = zip((1, 1, 0, 0), (1, 0, 1, 0), counts.tolist(), strict=True)
        rows += [(group, y, p, scale * rng.uniform(1, 2), n) for y, p, n in cells]
    metrics = ["selection_rate", "true_positive_rate", "precision", "accuracy", "mean_score"]
    options = {"metric": metrics[seed % 5], "count": "n"}
    width = float(rng.choice([0.01, 0.05, 0.2]))
    if rng.random() < 0.5:
        options["min_ratio"] = 1 - width
    else:
        options["max_difference"] = width * (scale if options["metric"] == "mean_score" else 1)
    options["favorable"] = [None, "positive"][rng.integers(2)]
    options["confidence"] = [None, 0.9][rng.integers(2)]
    options["reference"] = [None, None, "b"][rng.integers(3)]
    return pl.DataFrame(rows, schema=list("gypsn"), orient="row"), options


def read_back(result):
    """Check a message against its result, and return the kinds of claim that it made."""
    message, claims = result.message, set()
    rows = {row.group["g"]: row for row in result.groups}
    ((option, limit),) = result.limit.items()
    is_ratio = option == "min_ratio"

    def gap(low, high):
        return low / high if is_ratio else high - low

    def pair_of(*names):
        pairs = result.tables["comparisons"]
        matching = (p for p in pairs if {p["group"]["g"], p["against"]["g"]} == set(names))
        return next(matching, None)  # the table has only the most significant

    _, *sides, shown_gap, place = FINDING.search(message).groups()
    for value, name, counts in (sides[:3], sides[3:]):
        row = rows[name]
        assert is_rounded(value, row.value)
        of_rate = f"{row.numerator or 0:,} of {row.denominator:,}"
        assert counts == (f"{row.people:,} people" if row.numerator is None else of_rate)
    low, high = rows[sides[1]], rows[sides[4]]
    assert is_rounded(shown_gap, gap(low.value, high.value))
    if place != "within":
        assert (number(shown_gap)[0] < limit) == is_ratio == (place == "below")

    between = r"(?: between '(\w+)' and '(\w+)')?"
    if proved := re.search(rf"(?:this|the) \w+{between} is at (least|most) ({NUMBER})\.", message):
        *names, side, text = proved.groups()
        assert names in ([None, None], [sides[1], sides[4]])
        pair = vars_of(result.observed) if result.verdict == "pass" else pair_of(sides[1], sides[4])
        assert is_outside(text, *((pair["lower"], -1) if side == "least" else (pair["upper"], 1)))
        claims.add("bound")
    for sentence in re.split(r"(?<=\.) ", message):
        reach = re.search(rf"could be from ({NUMBER}) to ({NUMBER})", sentence)
        names = re.findall(r"'(\w+)'", sentence) or [sides[1], sides[4]]
        if reach and (pair := pair_of(*names)):
            assert is_outside(reach[1], pair["lower"], -1)
            assert is_outside(reach[2], pair["upper"], 1)
            claims.add("range")
    if widest := re.search(rf"The (?:lowest|largest) \w+ is ({NUMBER}),{between}", message):
        assert is_rounded(widest[1], result.observed.value)
        assert is_rounded(widest[1], gap(rows[widest[2]].value, rows[widest[3]].value))
        claims.add("widest")

    if rival := re.search(f"Compared with {SIDE}", message):
        assert is_rounded(rival[1], rows[rival[2]].value)
        assert rows[rival[2]].verdict != "fail"
        claims.add("rival")

    failing = {name for name, row in rows.items() if row.verdict == "fail"}
    if listed := re.search(
        r"(\d+) groups [^:]*first: (.*?)(?:, unless .*?)?\.(?: |$)|"
        r"(\d+) groups, worst first: (.*?)\.(?: |$)",
        message,
    ):
        count, text = (part for part in listed.groups() if part)
        named = re.findall(rf"'(\w+)' \(({NUMBER})\)", text)
        assert (int(count), len(named)) == (len(failing), min(len(failing), 5))
        assert (f"and {len(failing) - 5} more" in text) == (len(failing) > 5)
        assert all(name in failing and is_rounded(value, rows[name].value) for name, value in named)
        if "reference" not in result.check:
            is_high = "favorable" in result.check and result.check["metric"] == "precision"
            order = sorted(failing, key=lambda name: rows[name].value, reverse=is_high)
            assert [name for name, _ in named] == order[:5]
        claims.add("list")
    else:
        assert len(failing) <= 1
    if result.verdict == "fail":
        assert ("disadvantage" in message) == (result.harmed is not None)
        assert result.harmed is None or {group["g"] for group in result.harmed} == failing
    if harmed := re.search(r"disadvantage of '(\w+)'", message):
        assert failing == {harmed[1]}
        claims.add("harm")

    size = r"'(\w+)'(?:, which)? is ([\d,]+) [a-z ]+? (short of|over) the limit"
    for name, count, side in re.findall(size, message):
        way = "more" if side == "short of" else "fewer"
        assert rows[name] is (low if way == "more" else high)

        def meets(moved, way=way):
            lower = Fraction(low.numerator + moved * (way == "more"), low.denominator)
            higher = Fraction(high.numerator - moved * (way == "fewer"), high.denominator)
            excess = gap(lower, higher) - Fraction(str(limit))
            return excess >= 0 if is_ratio else excess <= 0

        needed = int(count.replace(",", ""))
        assert (meets(needed), meets(needed - 1)) == (True, False)
        claims.add("remedy")
    return claims


def vars_of(observed):
    return {"lower": observed.lower, "upper": observed.upper}


def test_every_number_and_group_in_a_message_is_the_results_own():
    claims = set()
    for seed in range(60):
        table, options = random_case(seed)
        claims |= read_back(judge(table, "parity", **options))
    assert claims == {"bound", "range", "widest", "rival", "list", "harm", "remedy"}


def test_a_group_outside_the_limit_is_named_though_its_failure_is_not_proved():
    table = selections(a=(600, 1000), b=(300, 1000), c=(9, 20), d=(590, 1000))
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8, confidence=0.95)
    (result,) = fc.evaluate(table, check, favorable="positive").results
    assert "also outside the limit for 'c', but the data are too few" in result.message


def test_the_remedy_is_for_the_pair_that_is_named():
    table = selections(a=(2980, 10_000), b=(410, 2000), c=(3, 3))
    message = judge(table, min_ratio=0.8, favorable="positive").message
    # 0.8 * 29.8% of 2,000 people is 476.8, and 410 were selected.
    assert "For scale, against 'a', 'b' is 67 positive decisions short of the limit." in message


def test_the_second_sentence_names_every_failing_group_worst_first():
    table = selections(Best=(990, 1000), Large=(3470, 5000), Worst=(56, 100))
    first, second, *_ = judge(table, min_ratio=0.8, favorable="positive").message.split(". ")
    assert "'Large' (3,470 of 5,000) against 99.0% for 'Best'" in first
    assert second.endswith("2 groups, worst first: 'Worst' (56.0%) and 'Large' (69.4%)")


@pytest.mark.parametrize("favorable", ["positive", "negative"])
def test_a_favourable_decision_does_not_make_the_label_favourable(favorable):
    table = repeated("g band y", ("a", 1, 1, 30), ("a", 1, 0, 70), ("b", 1, 1, 9), ("b", 1, 0, 91))
    check = fc.parity("prevalence", by="g", label="y", within="band", max_difference=0.02)
    report = fc.evaluate(table, check, favorable=favorable)
    assert (report.results[0].verdict, report.results[0].harmed) == ("fail", None)
    assert report.to_dict()["version"] == 4  # an earlier release would mark a group as harmed
    assert not re.search("disadvantage|For scale|set favorable", str(report))


def test_precision_has_no_remedy_and_its_harm_is_in_doubt():
    table = confusions(strict=(100, 400, 10, 490), lenient=(450, 50, 400, 100))
    message = judge(table, "predictive_parity", favorable="positive").message
    assert "disadvantage of 'strict', unless different base rates explain it." in message
    assert not re.search("For scale|which is", message)


def test_a_worse_model_harms_its_group_whichever_decision_is_favourable():
    table = repeated(
        "g y s", ("a", 5, 5.1, 20), ("a", 5, 4.8, 20), ("b", 5, 7, 20), ("b", 5, 2, 20)
    )
    result = judge(table, "parity", metric="mean_absolute_error")
    assert result.harmed == ({"g": "b"},)
    assert "disadvantage of 'b'" in result.message


def test_where_only_the_others_are_harmed_no_group_is_named_as_harmed():
    table = selections(a=(500, 1000), b=(900, 1000), c=(500, 1000))
    options = {"compare": "rest", "max_difference": 0.25}
    assert judge(table, favorable="positive", **options).harmed is None
    assert judge(table, favorable="negative", **options).harmed == ({"g": "b"},)


@pytest.mark.parametrize("format", ["text", "markdown", "html", "junit", "disclosure"])
def test_decisions_have_the_users_names(format, no_charts):
    checks = [fc.demographic_parity(min_ratio=0.8), fc.equalized_odds()]
    names = {"positive": "denied", "negative": "<approved>"}
    plain, named = (
        suite_of(*checks, favorable="negative", decision_names=each).evaluate(DRIVERS)
        for each in (None, names)
    )
    assert named.conflicts
    assert [r.groups for r in named.results] == [r.groups for r in plain.results]
    text = fc.Report.from_dict(named.to_dict()).render(format)
    assert "denied rate" in text
    assert not re.search("select|(positive|negative) decision", text)
    assert format == "text" or "<approved>" not in text
    assert "selected" not in plain.render(format)


@pytest.mark.parametrize(
    ("metric", "method"),
    [("accuracy", "Clopper-Pearson"), ("mean_score", "Student's t"), ("quantile", "order stat")],
)
def test_the_method_is_the_one_that_was_used(metric, method):
    report = suite_of(fc.parity(metric)).evaluate(people())
    assert report.method.startswith(method)
    assert ("Clopper" in report.render("markdown")) == (metric == "accuracy")


@pytest.mark.parametrize(
    ("score", "options"),
    [
        (pl.col("s"), {"max_difference": 0.01}),
        (pl.col("s"), {"max_difference": 0.25, "confidence": 0.99}),
        (pl.col("s") + 1e15, {"max_difference": 0.125}),
        (pl.when(pl.col("ssn") < 3).then(1.0).otherwise(0.0), {"min_ratio": 0.8}),
    ],
)
def test_a_quantile_is_never_called_a_mean_or_a_rate(score, options):
    report = suite_of(fc.parity("quantile", q=0.9, **options)).evaluate(
        people().with_columns(s=score)
    )
    assert not re.search(r"\b(means?|rates?)\b", str(report), re.I)
    assert "| 0.9 quantile |" in report.render("markdown")


def test_a_groups_interval_follows_its_rate_and_is_named_as_two_sided():
    text = suite_of(fc.demographic_parity()).evaluate(UNFAIR).render("markdown")
    assert "| selection rate | 90% confidence interval | impact ratio |" in text
    # Clopper and Pearson's interval for 12 of 40 is 18.31% to 44.03%.
    assert "| 30.0% | 18.3% to 44.1% | 0.500 |" in text
    assert "shortfall" not in text


def test_one_question_of_two_attributes_names_each(no_charts):
    page = (
        suite_of(*(fc.demographic_parity(by=by) for by in "gh")).evaluate(people()).render("html")
    )
    assert all(f"By {by}: does each group get positive decisions" in page for by in "gh")


@pytest.mark.parametrize("format", ["text", "markdown", "html", "junit"])
def test_a_report_shows_its_day_and_each_checks_window_and_owner(format, no_charts):
    days = pl.DataFrame({"day": ["2026-03-09", "2026-03-10"]})
    check = fc.demographic_parity(max_difference=0.5, window_days=2, owner="credit risk")
    report = suite_of(check, time="day").evaluate(
        UNFAIR.join(days, how="cross"), as_of="2026-03-10"
    )
    text = re.sub("</?span[^>]*>", "", report.render(format))
    assert re.search(r"(?i)as.of\W+(value=.)?2026-03-10", text)
    assert "from 2026-03-09 to 2026-03-10" in text
    assert "Owner of the check: credit risk." in text
    # Only the page shows the trend of a check that passes, in which each day has 120 rows.
    assert bool(re.search(r"[ >]120[ <]", text)) == (format == "html")


def words_of(report, format="html"):
    page = re.sub("<style>.*?</style>|</?span[^>]*>", "", report.render(format), flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def test_a_failure_of_the_newest_days_says_since_when_and_which_days_a_table_covers(no_charts):
    days = [
        selections(a=(500, 1000), b=(100 if day > 12 else 500, 1000)).with_columns(
            day=pl.lit(f"2026-03-{day:02}")
        )
        for day in range(1, 15)
    ]
    check = fc.demographic_parity(min_ratio=0.8, favorable="positive", owner="hiring")
    report = suite_of(check, time="day").evaluate(pl.concat(days), as_of="2026-03-14")
    text = words_of(report)
    assert "every day since '2026-03-13' breaks the limit" in text
    assert "Selection rate over the whole window, 2026-03-01 to 2026-03-14" in text
    assert "0.886 fails in the newest days" in text  # 6,200 against 7,000
    assert "Ask hiring what changed for 'b' around '2026-03-13'" in text
    assert '<details open=""><summary>What decides the verdict' in report.render("html").replace(
        ' class="fc-printed"', ""
    )


@pytest.mark.parametrize("within", [None, "h"])
@pytest.mark.parametrize("format", ["text", "html", "disclosure"])
def test_where_a_high_rate_harms_gaps_are_to_the_lowest_group(format, within, no_charts):
    table = selections(a=(400, 1000), b=(200, 1000), c=(100, 1000)).with_columns(h=1)
    check = fc.demographic_parity(min_ratio=0.8, favorable="negative", within=within)
    report = suite_of(check).evaluate(table)
    text = words_of(report, format).partition("ratio of lowest to this")[2]
    assert re.findall(r"\b0\.\d{3}\b", text)[:2] == ["0.250", "0.500"]
    assert [row.ratio for row in report.results[0].groups[:3]] == pytest.approx([1, 0.5, 0.25])


@pytest.mark.parametrize(("sick", "way"), [(500, "low"), (100, "high")])
def test_a_gap_in_labels_and_a_calibration_error_say_which_way_they_go(sick, way):
    table = selections(a=(300, 1000), b=(sick, 1000)).rename({"p": "sick"}).with_columns(s=0.3)
    checks = [fc.parity("prevalence", max_difference=0.1), fc.calibration(score="s", max_error=0.1)]
    labels, scores = fc.evaluate(table, checks, by="g", label="sick").results
    assert f"'sick' is true more often for '{'b' if sick > 300 else 'a'}'" in labels.message
    assert f"The score is too {way} for 'b'" in scores.message


def test_the_page_counts_its_failures_and_gives_each_metric_a_paragraph(no_charts):
    table = confusions(a=(450, 50, 50, 450), b=(250, 250, 10, 490))
    checks = [fc.demographic_parity(), fc.equalized_odds(max_difference=0.05)]
    page = suite_of(*checks, favorable="positive").evaluate(table).render("html")
    assert "Blocked: 2 fairness checks failed" in page
    assert "<p>The false positive rate is" in page


def test_the_figures_are_true_at_the_cutoff_that_is_printed():
    scores = 1 - np.concatenate([np.linspace(1, 2, 50), np.linspace(3, 4, 50)]) * 1e-12
    table = {"g": ["a"] * 50 + ["b"] * 50, "s": scores}
    check = fc.distribution_parity(by="g", score="s", max_difference=0.05)
    (result,) = fc.evaluate(table, check).results
    selected = scores >= float(re.search(r"At a cutoff of (\S+), ", result.message)[1])
    assert selected[:50].mean() - selected[50:].mean() == pytest.approx(result.observed.value)


def test_an_audit_calls_a_denial_by_its_column_and_names_the_widest_gap(no_charts):
    table = selections(large=(2400, 10_000), best=(1400, 10_000), small=(36, 100))
    table = table.rename({"p": "denied"})
    text = words_of(analysis.audit(table, by="g", prediction="denied", favorable="negative"))
    assert "the denied rate is 24.0% for 'large'" in text
    assert "The widest gap is 36.0% for 'small'" in text
    assert not re.search("selection|positive decision", text)
