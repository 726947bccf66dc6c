"""The page for people."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import polars as pl
import pytest

import fairchecks as fc
from fairchecks._records import Waiver
from fairchecks._report.tables import rows_by_metric
from fairchecks.analysis import explain
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, confusions, people, selections, suite_of

# ProPublica's published counts, as (TP, FN, FP, TN).
COMPAS = confusions(black=(1369, 532, 805, 990), white=(505, 461, 349, 1139))
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=a()>',
    "</text></svg><b>",
    r"$\frac{$ and $x^2$",
    "_hidden",
    "&amp; ]]> <!--",
    "@0",
    "東京",
    "عربي",
]
OURS = {"html", "head", "meta", "title", "style", "body", "main", "header", "footer", "section"}
OURS |= {"div", "p", "span", "strong", "small", "code", "bdi", "a", "h1", "h2", "h3", "ul", "li"}
OURS |= {"ol", "caption"}
OURS |= {"dl", "dt", "dd", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
OURS |= {"figure", "figcaption", "svg", "path", "text"}


class Page(HTMLParser):
    """A page's elements, their attributes, and its text as a reader sees it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        drawn = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", html)]
        self.charts = drawn[::2]  # each is followed by its twin for phones
        self.feed(re.sub("<style>.*?</style>", "", html, flags=re.S))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data

    def labels(self, chart=0):
        return [each.text for each in self.charts[chart].iter("text")]


def report_of(table, *checks, **options):
    return suite_of(*checks, **options).evaluate(table)


def to_html(report):
    return report.render("html")


def summary(report):
    return Page(to_html(report)).text.split("The checks")[0]


@pytest.fixture(scope="module")
def compas():
    report = report_of(COMPAS, fc.equalized_odds(), fc.predictive_parity(max_difference=0.05))
    return report, to_html(report)


def test_compas_opens_with_the_verdict_and_shows_both_sides_and_the_base_rates(compas):
    page = Page(compas[1])
    opening = page.text.split("Where the criteria conflict")[0]
    assert "Blocked: a fairness check failed" in opening
    rates = ["44.8% for 'black' (805 of 1,795)", "23.5% for 'white' (349 of 1,488)"]
    assert all(text in opening for text in (*rates, "a difference of 0.214, over the limit"))
    assert "Yes, within the limit." in opening
    assert "a difference of 0.038, within the limit" in opening
    assert "51.4% of 'black' and 39.4% of 'white'" in opening
    dispute = {"51.4%", "39.4%", "44.8%", "23.5%", "63.0%", "59.1%"}
    assert dispute | {"Predictive parity by g: PASS"} <= set(page.labels())
    assert "compliant" not in page.text.lower()


def test_the_page_asks_for_nothing_and_forbids_it(compas):
    html = compas[1]
    assert "content=\"default-src 'none'; style-src 'unsafe-inline';" in html
    assert not re.search(r"https?:|url\(|@import|src=", html)
    attributes = Page(html).attributes
    ids = [value for name, value in attributes if name == "id"]
    assert sorted(value for name, value in attributes if name == "href") == [f"#{i}" for i in ids]


def test_a_saved_report_gives_the_same_page_whatever_matplotlibs_settings(compas):
    report, html = compas
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 40}):
        before = dict(matplotlib.rcParams.copy().find_all("^(?!backend)"))
        assert to_html(fc.Report.from_dict(report.to_dict())) == html
        assert dict(matplotlib.rcParams.copy().find_all("^(?!backend)")) == before


def test_a_fragment_has_no_ids_and_styles_nothing_else(no_charts):
    html = FOUR_FIFTHS.evaluate(UNFAIR)._repr_html_()
    assert not {"id", "href"} & {name for name, _ in Page(html).attributes}
    (sheet,) = re.findall("<style>(.*?)</style>", html, re.S)
    rules = re.findall(
        r"([^{}]+)\{", re.sub(r"/\*.*?\*/|\((?:[^()]|\([^()]*\))*\)", "", sheet, flags=re.S)
    )
    selectors = [each.strip() for rule in rules for each in rule.split(",")]
    assert [s for s in selectors if not s.startswith((".fc-page", "@media"))] == []


def test_hostile_names_stay_text_in_words_tables_and_charts():
    column = HOSTILE[1]
    table = selections(**{name: (5 + 10 * at, 100) for at, name in enumerate(HOSTILE)})
    check = fc.demographic_parity(name=HOSTILE[2], by=column, min_ratio=0.8)
    suite = fc.Suite([check], name=HOSTILE[0], prediction="p")
    report = suite.evaluate(table.rename({"g": column}))
    report = replace(report, notes=(HOSTILE[0],), tables={HOSTILE[0]: ({column: HOSTILE[2]},)})
    page = Page(to_html(report))
    assert page.tags <= OURS
    assert not [name for name, _ in page.attributes if name.startswith(("on", "src"))]
    assert set(HOSTILE) <= set(page.labels())


def place(chart, marker_colour):
    """Where the marks of one colour stand, from the left."""
    moved = [p.get("transform") for p in chart.iter("path") if marker_colour in p.get("style")]
    return [float(re.search(r"\(([\d.]+)", each)[1]) for each in moved if each]


@pytest.mark.parametrize(
    ("options", "band"),
    [
        ({"max_difference": 0.1}, (0.5, 0.6)),
        ({"min_ratio": 0.75}, (0.45, 0.6)),
        ({"max_difference": 0.1, "reference": "b"}, (0.2, 0.4)),
        ({"min_ratio": 0.75, "reference": "b"}, (0.225, 0.4)),
    ],
)
def test_the_band_covers_the_rates_that_would_meet_the_limit(options, band):
    check = fc.demographic_parity(favorable="positive", **options)
    report = report_of(UNFAIR, check)  # rates of 0.6 and 0.3
    (chart,) = Page(to_html(report)).charts
    low, high = sorted(place(chart, "#0072b2") + place(chart, "#d55e00"))
    (shape,) = [p for p in chart.iter("path") if "fill: #d5e8f5" in p.get("style")]
    shift = float(re.search(r"\(([-\d.]+)", shape.get("transform", "(0"))[1])
    edges = [float(x) + shift for x in re.findall(r"[ML] ([-\d.]+)", shape.get("d"))]
    drawn = [0.3 + 0.3 * (x - low) / (high - low) for x in (min(edges), max(edges))]
    assert drawn == pytest.approx(band, abs=0.001)


def test_of_200_groups_the_worst_are_named_and_all_are_tabled():
    names = [f"{'a long name ' * 5}{at:03}" for at in range(200)]
    table = selections(**{name: (3 if name is names[77] else 20, 40) for name in names})
    page = Page(to_html(FOUR_FIFTHS.evaluate(table)))
    assert sum(label.endswith("077") and "…" in label for label in page.labels() if label) == 1
    assert "Selection rate of 200 groups" in page.labels(1)
    assert all(name in page.text for name in names)


EVERY_KIND = [
    fc.sufficiency(by=["g", "h"], confidence=0.99),
    fc.demographic_parity(per="h", min_ratio=0.9),
    fc.equal_opportunity(within="h", max_difference=0.01),
    fc.demographic_parity(compare="rest", direction="above", weight="w"),
    fc.parity("precision", prediction="i", label="j", classes="all"),
    fc.parity("mean_error", max_difference=0.01),
    fc.parity("auc", min_group_share=0.33),
    fc.calibration(max_error=0.05),
    fc.proxy(features=["h", "s"], max_strength=0.01),
    fc.individual_fairness(features=["w"]),
    fc.counterfactual_fairness(counterfactual="y", max_flip_rate=0.01),
]


@pytest.mark.newest
def test_every_kind_of_check_has_its_chart_and_its_message():
    report = report_of(people(), *EVERY_KIND)
    page = Page(to_html(report))
    assert len(page.charts) >= len(EVERY_KIND) + 1  # calibration has two
    text = " ".join(page.text.split())
    assert all(result.message in text for result in report.results)
    assert not re.search(r"\b(None|nan|inf)\b", page.text)


@pytest.mark.usefixtures("no_charts")
class TestWithoutCharts:
    def test_the_tables_stand_open_and_the_extra_is_named(self):
        html = to_html(FOUR_FIFTHS.evaluate(UNFAIR))
        assert "<svg" not in html
        assert '<details open="">' in html
        assert "pip install 'fairchecks[plots]'" in Page(html).text
        assert "12 of 40" in html

    @pytest.mark.parametrize(
        ("table", "options", "opening"),
        [
            (FAIR, {}, "Every check passed"),
            (FAIR, {}, "too few to be sure of this pass"),
            (UNFAIR, {"severity": "warning"}, "Not blocked, but 1 check did not pass"),
            (
                UNFAIR,
                {"max_difference": 0.25},
                "whether it breaks the limit is not certain",
            ),
            (UNFAIR, {"min_ratio": 0.8}, "a ratio of 0.500, below the minimum of 0.8"),
            (
                UNFAIR,
                {"max_difference": 0.29999},
                "0.300, over the limit of 0.29999",
            ),
            (FAIR, {"confidence": 0.95}, "Blocked: a fairness check could not be decided"),
            (
                UNFAIR,
                {"reference": "a", "direction": "above"},
                "Only groups that lie above the ref",
            ),
            (FAIR.clear(), {}, "There was nobody to count."),
            (
                selections(a=(5, 10), b=(5, 10), c=(1, 3)),
                {"min_group_size": 5},
                "leaves out 3 people",
            ),
        ],
    )
    def test_the_summary_says(self, table, options, opening):
        assert opening in summary(report_of(table, fc.demographic_parity(**options)))

    def test_a_waived_failure_is_plain_in_the_summary(self):
        report = FOUR_FIFTHS.evaluate(UNFAIR)
        waiver = Waiver("credit risk", "Retraining", "2030-01-31", None, "applied")
        waived = replace(report.results[0], waiver=waiver, blocking=False)
        opening = summary(replace(report, results=(waived,)))
        assert "1 check would block, but for a waiver." in opening
        assert "Waived until 2030-01-31. Owner: credit risk. Reason: Retraining." in opening
        assert "Every check passed" not in opening


def test_hidden_counts_stay_hidden():
    table = selections(a=(480, 800), b=(200, 400), c=(3, 37), d=(61, 97))
    page = Page(to_html(FOUR_FIFTHS.evaluate(table).hide_counts(10)))
    assert "hidden" in page.labels()
    assert not re.search(r"3 of 37|8\.1%|None", page.text)


def test_the_trend_marks_each_verdict_and_a_missing_day():
    report = FOUR_FIFTHS.evaluate(UNFAIR)
    days = [("<mon>", 0.9, "pass"), ("tue", None, "missing"), ("wed", 0.5, "fail")]
    rows = tuple(
        {"partition": day, "rows": 9, "value": v, "lower": v, "upper": v, "verdict": verdict}
        for day, v, verdict in days
    )
    report = replace(report, results=(replace(report.results[0], tables={"trend": rows}),))
    page = Page(to_html(report))
    assert {"<mon>", "tue", "wed", "pass", "fail", "no figure"} <= set(page.labels(1))


def test_the_sweep_and_the_frontier_are_drawn_with_the_legal_warning():
    table = people().with_columns((pl.col("s") * 6).floor())
    check = fc.demographic_parity(by="g", min_ratio=0.8)
    suite = fc.Suite([check], label="y", score="s", cutoff=3)
    page = Page(explain(suite, table).render("html"))
    assert "any classifier" in page.text
    assert {"Cutoff", "Lowest ratio"} <= set(page.labels(1))
    assert {"The present model", "Cutoffs by group"} <= set(page.labels(2))
    assert "often unlawful" in page.text


@pytest.mark.parametrize("limit", [{"max_difference": 0.1}, {"min_ratio": 0.8}])
@pytest.mark.parametrize(
    ("groups", "options", "named"),
    [
        ({"a": (70, 100), "b": (30, 100)}, {"compare": "rest"}, "b"),
        ({"a": (100, 100), "b": (50, 100), "c": (0, 100)}, {"reference": "b"}, "bc"),
        ({"a": (40, 100), "b": (160, 200), "c": (400, 1000)}, {"confidence": 0.95}, "bc"),
        ({"a": (400, 1000), "b": (40, 100), "c": (80, 100)}, {"reference": "B"}, "bc"),
    ],
)
def test_of_groups_that_tie_the_message_names_those_that_were_compared(
    groups, options, named, limit
):
    check = fc.demographic_parity(by="g", prediction="p", **options, **limit)
    (result,) = fc.evaluate(selections(**groups), check).results
    assert set(re.findall(r"for '(\w)'", result.message.partition(":")[0])) == set(named)


def test_a_table_that_is_cut_keeps_the_reference_and_not_its_equal():
    table = selections(a=(400, 1000), b=(40, 100), c=(80, 100), d=(70, 100))
    check = fc.demographic_parity(by="g", prediction="p", reference="b", max_difference=0.1)
    ((kept, _),) = rows_by_metric(fc.evaluate(table, check).results[0], 2)
    assert [row.group["g"] for row in kept] == ["c", "b"]


def test_a_right_to_left_name_is_isolated_by_real_tags(no_charts):
    html = to_html(FOUR_FIFTHS.evaluate(UNFAIR.with_columns(pl.col("g").replace("b", "نساء<"))))
    assert "<bdi>نساء</bdi>&lt;" in html
    assert "&lt;bdi" not in html
