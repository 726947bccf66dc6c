"""`read_reports` and `fairchecks status` show the verdicts that saved reports really gave."""

import datetime as dt
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, selections

TODAY = dt.datetime.now(dt.UTC).date()
PASSED, BLOCKED = (FOUR_FIFTHS.evaluate(table) for table in (FAIR, UNFAIR))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def save(report, name, ago=0, file=None, **changes):
    day = TODAY - dt.timedelta(ago)
    path = Path("reports", re.sub(r"\W", "", name or "none"), f"{file or day}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(replace(report, suite_name=name, as_of=day, **changes).render("json"), "utf-8")
    return path


def nights(name, marks):
    """Save a report for each mark but `_`. The last is today's."""
    for ago, mark in enumerate(reversed(marks)):
        if mark != "_":
            save({".": PASSED, "X": BLOCKED}[mark], name, ago)


@pytest.fixture
def status(cli):
    """Gives the words of each gate's line, all the text, and the page."""

    def run(*words):
        code, out, err = cli("status", *(words or ["reports"]), "--output", "index.html")
        assert (code, err) == (0, "")
        rows = [re.split(r"\s\s+", line) for line in out.splitlines() if re.match("[A-Z]{3}", line)]
        return rows, " ".join(out.split()), Path("index.html").read_text("utf-8")

    return run


def test_reports_are_one_table_in_the_order_of_their_days():
    nights("card", "..X")
    save(fc.Suite(FOUR_FIFTHS.checks, owner="risk").evaluate(UNFAIR), "auto")
    Path("reports/card/page.html").write_text("not read")
    checks = fc.read_reports(["reports", Path("reports/card"), "reports/*/*"])
    assert checks.columns[:3] == ["suite", "as_of", "check"]
    assert checks.select("suite", "verdict", "blocking", "value", "limit", "owner").rows() == [
        ("auto", "fail", True, 0.5, 0.8, "risk"),
        ("card", "pass", False, 1.0, 0.8, None),
        ("card", "pass", False, 1.0, 0.8, None),
        ("card", "fail", True, 0.5, 0.8, None),
    ]
    groups = fc.read_reports("reports/card", "groups").filter(group="b")
    days = [TODAY - dt.timedelta(ago) for ago in (2, 1, 0)]
    assert groups.select("as_of", "numerator").rows() == list(zip(days, [24, 24, 12], strict=True))


def test_released_reports_go_by_the_day_on_which_they_were_made(status):
    files = sorted(ROOT.glob("tests/compat/v[123]*/report.json"))
    reports = [json.loads(file.read_text("utf-8")) for file in files]
    table = fc.read_reports(files)
    expected = [(r["created"][:10], x["verdict"]) for r in reports for x in r["results"]]
    assert sorted((str(day), v) for day, v in table.select("as_of", "verdict").rows()) == sorted(
        expected
    )
    assert fc.read_reports(files, "groups").height == sum(
        len(result["groups"]) for report in reports for result in report["results"]
    )
    assert "could not be used" not in status(*files)[1]


def test_reports_are_read_from_a_bucket(s3, lake, status):
    for day, report in enumerate([PASSED, BLOCKED], 1):
        text = replace(report, as_of=dt.date(2026, 1, day)).render("json")
        s3.files.pipe_file(f"{lake}/reports/card/{day}.json", text.encode())
    s3.files.pipe_file(f"{lake}/reports/card/1.html", b"not read")
    for place in ("reports", "reports/*/*", "reports/**/*.json"):
        assert fc.read_reports(f"{lake}/{place}")["verdict"].to_list() == ["pass", "fail"]
    assert status(f"{lake}/reports")[0][0][0] == "BLOCKED"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_report_that_a_shell_saved_in_its_own_encoding_is_read(encoding):
    Path("r.json").write_text(BLOCKED.render("json"), encoding)
    assert fc.read_reports("r.json")["verdict"].to_list() == ["fail"]


@pytest.mark.parametrize("name", ["gone", "gone/*.json", "empty"])
def test_a_path_with_no_report_is_refused(cli, name):
    nights("card", ".")
    Path("empty").mkdir()
    with pytest.raises(fc.DataError, match=re.escape(name)):
        fc.read_reports(["reports", name])
    code, _, err = cli("status", name)
    assert (code, name in err) == (2, True)


def test_each_gate_has_a_line_and_what_needs_attention_comes_first(status):
    nights("a sound one", "....")
    nights("card", ".XXX")
    nights("mortgage", "..._____")
    nights("weekdays", ".....__.....__.....__")
    rows, text, page = status()
    assert [(row[0], row[1], row[3], row[4]) for row in rows] == [
        ("BLOCKED", "card", "__________.XXX", "3 of 4"),
        ("SILENT", "mortgage", "______..._____", "0 of 3"),
        ("PASSED", "a sound one", "__________....", "0 of 4"),
        ("PASSED", "weekdays", ".....__.....__", "0 of 15"),
    ]
    for words in (f"Blocked since {TODAY - dt.timedelta(2)}, on 3 days", "is 5 days old"):
        assert words in text
        assert page.index(words) < page.index("Gates by days")
    # Of 21 days, the last three.
    assert '<path class="blocked" d="M18 6v-6h3v6z">' in page


def test_an_earlier_day_can_be_looked_at(status):
    nights("card", "X.XX..")
    rows, *_ = status("reports", "--as-of", TODAY - dt.timedelta(2), "--days", 3)
    assert [(row[0], row[3], row[4]) for row in rows] == [("BLOCKED", ".XX", "2 of 3")]


def test_a_later_pass_does_not_erase_a_block(status):
    save(BLOCKED, "card", file="a")
    save(PASSED, "card", file="b", created=BLOCKED.created)
    assert status()[0][0][0] == "BLOCKED"
    save(PASSED, "card", file="b", created=BLOCKED.created + dt.timedelta(hours=1))
    rows, text, page = status()
    assert (rows[0][0], rows[0][-1]) == ("PASSED", "1 of 1")
    assert "blocked, and a later one did not" in text
    assert '<path class="unblocked"' in page


def test_a_pass_for_a_day_to_come_does_not_stand_for_today(status):
    nights("card", "X")
    save(PASSED, "card", ago=-300)
    rows, text, _ = status()
    assert rows[0][0] == "BLOCKED"
    assert "has not come yet" in text


def test_suites_with_no_name_are_told_apart_by_their_checks(status):
    save(BLOCKED, None)
    save(
        fc.evaluate(FAIR, fc.demographic_parity(by="g", prediction="p", max_difference=0.1)),
        None,
        file="b",
    )
    assert [row[0] for row in status()[0]] == ["BLOCKED", "PASSED"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:600],
        lambda text: text.replace('"passed": false', '"passed": true'),
        lambda text: text.replace('"blocking": true', '"blocking": false').replace(
            '"passed": false', '"passed": true'
        ),
        lambda text: text.replace('"numerator": 12', '"numerator": 24'),
        lambda text: text.replace('"value": 0.5', '"value": NaN'),
        lambda text: text.replace('"min_ratio": 0.8', f'"min_ratio": {10**400}'),
        lambda text: re.sub('"version": [0-9]+', '"version": 99', text),
    ],
)
def test_a_damaged_report_is_named_and_is_no_pass(status, damage):
    nights("card", ".._")
    path = save(BLOCKED, "card")
    path.write_text(damage(path.read_text("utf-8")), "utf-8")
    rows, text, page = status()
    assert (rows[0][0], rows[0][3]) == ("DAMAGED", "..?")
    assert str(path) in text
    assert str(path) in page
    assert 'class="badge passed"' not in page
    with pytest.raises(fc.DataError, match=re.escape(str(path))):
        fc.read_reports("reports")


@pytest.mark.parametrize(
    ("file", "state"),
    [
        ("reports/today.json", "PASSED"),
        ("reports/card/today.json", "DAMAGED"),
        (f"reports/card/{TODAY - dt.timedelta(5)}.json", "PASSED"),
    ],
)
def test_a_nameless_file_is_told_of_and_counts_for_the_gate_of_its_folder(status, file, state):
    nights("card", "..")
    assert 'class="banner pass"' in status()[2]
    Path(file).touch()
    rows, text, page = status()
    assert [row[0] for row in rows] == [state]
    assert file in text
    assert 'class="banner fail"' in page


def test_linked_folders_are_read_once_and_a_broken_link_is_told_of(status):
    nights("card", "._")
    Path("store").mkdir()
    save(BLOCKED, "card").rename("store/today.json")
    Path("reports/card/new").symlink_to(Path("store").resolve())
    Path("store/back").symlink_to(Path("reports").resolve())
    assert fc.read_reports("reports")["verdict"].to_list() == ["pass", "fail"]
    Path("store").rename("moved")
    assert "reports/card/new" in status()[1]


@pytest.mark.parametrize(
    ("marks", "delay", "state"),
    [
        ("...._", 0, "DUE"),
        ("...._", 1, "PASSED"),
        ("....__", 1, "DUE"),
        (".....__.....__.....___", 0, "DUE"),
        (".______.______.______", 0, "PASSED"),
        (".______.______._______", 0, "DUE"),
    ],
)
def test_a_gate_whose_report_has_not_come_has_not_passed(status, marks, delay, state):
    for ago in (ago for ago, mark in enumerate(reversed(marks)) if mark == "."):
        save(PASSED, "card", ago, created=PASSED.created - dt.timedelta(ago - delay))
    rows, text, _ = status()
    assert (rows[0][0], "1 passed" in text) == (state, state == "PASSED")


def test_the_reports_of_a_gates_checks_are_one_run(status):
    other = fc.evaluate(
        FAIR, fc.demographic_parity(name="other", by="g", prediction="p", min_ratio=0.8)
    )
    save(BLOCKED, "card", file="a")
    save(other, "card", file="b", created=BLOCKED.created + dt.timedelta(minutes=1))
    rows, _, page = status()
    assert [row[0] for row in rows] == ["BLOCKED"]
    assert page.count("<section>") == 2


def test_a_block_by_the_newest_days_is_drawn_and_explained(status):
    fair, unfair = (selections(a=(600, 1000), b=(chosen, 1000)) for chosen in (600, 300))
    days = [
        (fair if ago else unfair).with_columns(day=TODAY - dt.timedelta(ago)) for ago in range(8)
    ]
    suite = fc.Suite(FOUR_FIFTHS.checks, time="day")
    save(suite.evaluate(pl.concat(days)), "card")
    page = status()[2]
    assert "Days blocked: 1 of 1 (1 for the newest days)" in page
    # The whole window has a ratio of 0.9375, and the axis goes down to the newest day's 0.5.
    assert "<span>1</span><span>0.5</span>" in page
    assert '<path class="newest" d="M0 100' in page


def test_owners_expiring_waivers_and_changes_of_the_limit_are_shown(status):
    def suite(limit, days):
        waiver = {
            "owner": "auto team",
            "reason": "Retraining",
            "expires": TODAY + dt.timedelta(days),
        }
        check = fc.demographic_parity(name="parity", min_ratio=limit, waivers=[waiver])
        return fc.Suite(check, by="g", prediction="p", owner="credit risk")

    for ago, limit in enumerate([0.6, 0.6, 0.8]):
        save(suite(limit, 14).evaluate(UNFAIR), "card", ago)
    save(suite(0.8, 15).evaluate(UNFAIR), "later")
    rows, text, page = status()
    assert [row[:3] for row in rows] == [
        ["LET THROUGH", n, "credit risk"] for n in ("card", "later")
    ]
    assert text.count("expires in") == 1
    loosened = f"Loosened on {TODAY - dt.timedelta(1)}"
    for words in ("expires in 14 days", "auto team", loosened, "min_ratio went from 0.8 to 0.6"):
        assert words in text
        assert words in page
    # The axis runs from 0.5 up to 0.8, in 100 steps from the top.
    assert '<path class="gap" d="M0 100l0 0 1 0 1 0"/>' in page
    assert '<path class="limit" d="M0 0l0 0 1 0 0 67 1 0"/>' in page


def test_a_page_of_too_many_points_keeps_each_worst_gap(status, monkeypatch):
    nights("card", "X.......")
    monkeypatch.setattr("fairchecks._gates.page._MOST_POINTS", 6)
    page = status()[2]
    assert "stands for 4 runs" in page
    assert '<path class="gap" d="M3 100l0 0 4-100"/>' in page


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.links, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_the_page_needs_no_other_file(status):
    name = '"><script>\x1b[2J##vso[a]'
    check = fc.demographic_parity(name=name, owner=name, by="g", prediction="p", min_ratio=0.8)
    save(fc.evaluate(selections(**{name: (1, 9), "a": (8, 9)}), check, about={name: name}), name)
    _, text, page = status()
    tags = Tags(page)
    assert "script" not in tags.names
    assert "<script>" in tags.text
    assert {link[0] for link in tags.links} == {"#"}
    assert not re.search(r"\x1b|##vso\[", text + page)


@pytest.mark.parametrize("hidden_by", ["the report", "the flag"])
def test_hidden_counts_stay_hidden(status, hidden_by):
    report = FOUR_FIFTHS.evaluate(selections(a=(48, 80), b=(3, 41)))
    save(report, "card")
    assert re.search(r"of 41|7\.3%", status()[2])
    save(report.hide_counts(10) if hidden_by == "the report" else report, "card")
    flags = ["--hide-counts-under", 10] * (hidden_by == "the flag")
    rows, text, page = status("reports", *flags)
    assert rows[0][0] == "BLOCKED"
    assert not re.search(r"of 41|7\.3%|0\.12", text + page)


def test_the_page_replaces_no_other_file(cli):
    nights("card", ".")
    Path("index.html").write_text(PASSED.render("html"), "utf-8")
    for output in ("index.html", "status.json"):
        assert cli("status", "reports", "--output", output)[0] == 2
    assert Path("index.html").read_text("utf-8") == PASSED.render("html")


def test_the_sample_shows_a_loosened_gate_a_silent_one_and_an_expiring_waiver(status):
    from sample_pipelines.status_page import save_reports

    save_reports(Path("reports"), every=8)
    rows, text, _ = status()
    assert [row[:2] for row in rows] == [
        ["BLOCKED", "card"],
        ["SILENT", "mortgage"],
        ["LET THROUGH", "auto"],
    ]
    assert "min_ratio went from 0.8 to 0.7" in text
    assert "expires in 6 days" in text


def test_a_run_that_lacks_one_of_its_reports_is_due(status):
    for name, days in {"a": (0, 1), "b": (1,)}.items():
        check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8, name=name)
        for ago in days:
            save(fc.evaluate(FAIR, check), "card", ago, file=f"{name}{ago}")
    (line,), text, _ = status()
    assert (line[0], "has no report of 'b'" in text) == ("DUE", True)


def test_a_gate_that_always_judges_an_earlier_day_is_not_due(status):
    for ago in range(2, 8):
        save(PASSED, "card", ago, created=PASSED.created - dt.timedelta(ago - 2))
    assert status()[0][0][0] == "PASSED"
