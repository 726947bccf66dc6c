"""Alerts, the log and the Prometheus format. Every alert goes to a server on loopback."""

import datetime as dt
import http.server
import json
import logging
import re
import sys
import threading
from pathlib import Path

import great_expectations as gx
import pandera.polars as pa
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, selections

TOKEN = "s3cr3t-t0ken"
LOANS = fc.Suite(FOUR_FIFTHS.checks, name="loans", owner="credit risk")


class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_down = "down" in self.path
        self.server.received += [] if is_down else [body]
        self.send_response(500 if is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.received, server.url = [], f"json://127.0.0.1:{server.server_port}/{TOKEN}"
        monkeypatch.setenv("HOOK", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def waived(days):
    expires = dt.datetime.now(dt.UTC).date() + dt.timedelta(days)
    waiver = {"check": LOANS.names[0], "owner": "auto", "reason": "Retraining", "expires": expires}
    return fc.Suite(LOANS.checks, name="loans", waivers=[waiver])


def test_a_block_is_sent_to_each_url_with_its_owner_and_a_pass_is_not(hook):
    assert not LOANS.evaluate(FAIR).notify(hook.url)
    assert not fc.Suite(LOANS.checks, severity="warning").evaluate(UNFAIR).notify(hook.url)
    assert hook.received == []
    assert LOANS.evaluate(UNFAIR).notify([hook.url, f"{hook.url}/other"])
    first, second = hook.received
    assert first == second
    assert (first["title"], first["type"]) == ("loans is blocked", "failure")
    assert all(words in first["message"] for words in ("12 of 40", "credit risk"))


def test_a_waiver_is_sent_from_14_days_before_it_expires(hook):
    sent = [waived(days).evaluate(UNFAIR).notify(hook.url) for days in (15, 14, -1)]
    assert sent == [False, True, True]
    expiring, expired = hook.received
    assert (expiring["type"], expired["type"]) == ("warning", "failure")
    assert "expires in 14 days" in expiring["message"]
    assert "expired on" in expired["message"]


def test_an_alert_stays_short(hook):
    checks = [fc.demographic_parity(name=f"{n} " * 300, owner=f"team {n}") for n in range(12)]
    fc.evaluate(UNFAIR, checks, by="g", prediction="p", min_ratio=0.8).notify(hook.url)
    (alert,) = hook.received
    assert len(alert["message"]) < 2000
    assert "9 more checks" in alert["message"]


@pytest.mark.parametrize(
    "name",
    ["@everyone", "<!channel>", "[a](b)", "https://a", "www.example.com", "#all", "127.0.0.1/a"],
)
def test_a_name_cannot_mention_or_link(hook, name):
    table = selections(**{name: (12, 40), "a": (48, 80)})
    fc.Suite(LOANS.checks, name=name).evaluate(table).notify(hook.url)
    (alert,) = hook.received
    text = alert["title"] + "\n" + alert["message"]
    assert name not in text
    assert not re.search(r"[@<\[#]|://|\w\.[a-z]", text)
    assert "0.8" in text


@pytest.mark.parametrize("url", ["{}/down", f"unknown://{TOKEN}", TOKEN, ""])
def test_a_failure_to_send_is_a_warning_that_keeps_the_url_out_of_every_log(hook, caplog, url):
    caplog.set_level(1)
    report = LOANS.evaluate(UNFAIR)
    with pytest.warns(fc.FairnessWarning) as caught:
        assert not report.notify([url.format(hook.url), hook.url])
    assert len(hook.received) == 1
    assert caught[0].filename == __file__
    assert TOKEN not in caplog.text + str(caught[0].message)
    logging.getLogger("urllib3").debug("logs again")
    assert "logs again" in caplog.text


def test_the_command_sends_a_block_and_a_run_that_cannot_be_judged(cli, hook):
    LOANS.to_yaml("loans.yaml")
    statuses = []
    for table in (FAIR, UNFAIR, UNFAIR.drop("g")):
        table.write_csv("t.csv")
        statuses.append(
            cli("validate", "t.csv", "--suite", "loans.yaml", "--notify-env", "HOOK")[0]
        )
    statuses.append(cli("validate", "t.csv", "--suite", "gone.yaml", "--notify-env", "HOOK")[0])
    assert statuses == [0, 1, 2, 2]
    blocked, no_column, no_suite = hook.received
    assert "12 of 40" in blocked["message"]
    assert "could not run" in no_column["title"]
    assert "'g'" in no_column["message"]
    assert "gone" in no_suite["title"]


@pytest.mark.parametrize(
    ("words", "problem"),
    [(["gone.csv"], "gone"), (["t.csv", "--last", ""], "--last"), (["t.csv", "--lst", 3], "--lst")],
)
def test_a_run_that_cannot_start_is_sent_with_its_name_and_owner(cli, hook, words, problem):
    LOANS.to_yaml("s.yaml")
    assert cli("validate", *words, "--suite", "s.yaml", "--notify-env=HOOK")[0] == 2
    (alert,) = hook.received
    assert alert["title"] == "The checks of loans could not run"
    assert problem in alert["message"]
    assert alert["message"].endswith("Owner: credit risk.")


@pytest.mark.parametrize("urls", ["{good} {bad}", "{bad} {good}", "{good},{bad}", "{bad}, {good}"])
def test_a_mistyped_url_beside_a_good_one_is_told_of(hook, urls):
    with pytest.warns(fc.FairnessWarning, match="none that Apprise can use"):
        LOANS.evaluate(UNFAIR).notify(urls.format(good=hook.url, bad=hook.url.replace("//", "/")))
    assert len(hook.received) == 1


def test_a_long_line_ends_with_a_whole_word_and_a_check_names_a_nameless_suite(hook):
    name = "of 1,000 " * 30
    fc.evaluate(
        UNFAIR, fc.demographic_parity(name=name, by="g", prediction="p", min_ratio=0.8)
    ).notify(hook.url)
    assert hook.received[0]["title"] == "of 1,000 " * 13 + "… is blocked"


def test_hidden_counts_are_not_sent(cli, hook):
    LOANS.to_yaml("s.yaml")
    selections(a=(48, 80), b=(3, 41)).write_csv("t.csv")
    cli("validate", "t.csv", "--suite", "s.yaml", "--notify-env", "HOOK", "--hide-counts-under", 10)
    assert "of 41" not in hook.received[0]["message"]


@pytest.mark.parametrize("mistake", ["unset", "a URL for a name", "bad URL", "no extra"])
@pytest.mark.parametrize(("table", "status"), [(FAIR, 0), (UNFAIR, 1)], ids=["pass", "block"])
def test_a_mistake_shows_on_every_run_and_changes_no_status(
    cli, hook, monkeypatch, mistake, table, status
):
    LOANS.to_yaml("s.yaml")
    table.write_csv("t.csv")
    monkeypatch.setenv("BAD", f"unknown://{TOKEN}")
    if mistake == "no extra":
        monkeypatch.setitem(sys.modules, "apprise", None)
    name = {"unset": "UNSET", "a URL for a name": hook.url, "bad URL": "BAD"}.get(mistake, "HOOK")
    found, out, err = cli("validate", "t.csv", "--suite", "s.yaml", "--notify-env", name)
    assert (found, hook.received) == (status, [])
    assert "fairchecks: Warning: " in err
    assert TOKEN not in out + err


@pytest.mark.parametrize(
    "run",
    [
        LOANS.evaluate,
        LOANS.validate,
        lambda table: LOANS.validate(table.lazy(), eager=False).collect(),
        lambda table: LOANS.publish(table, "t.parquet"),
        lambda table: pa.DataFrameSchema(checks=fairchecks.pandera.checks(LOANS)).validate(table),
        lambda table: fairchecks.gx.evaluate(
            table, gx.ExpectationSuite(name="s", expectations=fairchecks.gx.expectations(LOANS))
        ),
    ],
    ids=["evaluate", "validate", "deferred", "publish", "pandera", "gx"],
)
def test_a_passing_run_leaves_its_report_in_the_log_once(run, caplog, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with caplog.at_level(logging.INFO, "fairchecks"):
        run(FAIR)
    (record,) = [record for record in caplog.records if record.name == "fairchecks"]
    assert (record.levelname, record.report.rows, record.report.passed) == ("INFO", 120, True)
    assert (record.getMessage(), record.report.suite_name) == (str(record.report), "loans")


def test_the_name_in_a_report_outlives_saving_and_may_be_a_schemas(caplog):
    saved = gx.ExpectationSuite("s", fairchecks.gx.expectations(LOANS)).to_json_dict()
    stored = gx.ExpectationSuite("s", saved["expectations"])
    fairchecks.gx.evaluate(UNFAIR, stored)
    fairchecks.gx.evaluate(UNFAIR, fairchecks.gx.sync(stored, fc.Suite(LOANS.checks, name="cars")))
    with caplog.at_level(logging.INFO, "fairchecks"):
        pa.DataFrameSchema(checks=fairchecks.pandera.checks(FOUR_FIFTHS), name="cards").validate(
            FAIR
        )
    names = [record.report.suite_name for record in caplog.records if record.name == "fairchecks"]
    assert names == ["loans", "cars", "cards"]


def test_a_block_is_logged_as_a_warning(caplog):
    LOANS.evaluate(UNFAIR)
    assert [(r.levelname, "12 of 40" in r.getMessage()) for r in caplog.records] == [
        ("WARNING", True)
    ]


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [s for family in families for s in family.samples if s.name == f"fairchecks_{name}"]


def test_prometheus_gives_verdicts_gaps_and_rates_with_labels():
    text = waived(30).evaluate(UNFAIR, as_of="2026-01-02").render("prometheus")
    verdicts = {s.labels["verdict"]: s.value for s in samples(text, "check_verdict")}
    assert verdicts == {"fail": 1, "inconclusive": 0, "pass": 0}
    assert {s.labels["group"]: s.value for s in samples(text, "group_value")} == {
        "a": 0.6,
        "b": 0.3,
    }
    names = ("passed", "check_blocking", "check_value", "check_limit", "as_of_timestamp_seconds")
    assert [samples(text, name)[0].value for name in names] == [1, 0, 0.5, 0.8, 20_455 * 86_400]
    labels = {"suite": "loans", "check": LOANS.names[0], "owner": "credit risk"}
    assert samples(text, "check_value")[0].labels == labels
    (expiry,), (created,) = (
        samples(text, f"{n}_timestamp_seconds") for n in ("waiver_expiry", "created")
    )
    assert 30 < (expiry.value - created.value) / 86_400 <= 31


def test_prometheus_keeps_odd_groups_apart_and_hidden_figures_hidden():
    groups = {'a"\\\n': (30, 60), "(missing)": (20, 60), "x": (25, 60), "\x1b##vso[a]": (3, 60)}
    table = selections(**groups).with_columns(pl.col("g").replace("x", None))
    report = LOANS.evaluate(table)
    text = report.render("prometheus")
    rates = {s.labels["group"]: s.value for s in samples(text, "group_value")}
    assert sorted(rates.values()) == [3 / 60, 20 / 60, 25 / 60, 30 / 60]
    assert rates['a"\\\n'] == 0.5
    assert "\x1b" not in text
    assert "##vso[" not in text
    hidden = samples(report.hide_counts(10).render("prometheus"), "group_value")
    assert 3 / 60 not in [sample.value for sample in hidden]


def test_a_prom_file_is_replaced_each_night_and_removed_if_the_checks_cannot_run(cli):
    LOANS.to_yaml("s.yaml")
    for table, passed in ((UNFAIR, 0), (FAIR, 1)):
        table.write_csv("t.csv")
        cli("validate", "t.csv", "--suite", "s.yaml", "--output", "loans.prom")
        assert samples(Path("loans.prom").read_text(), "passed")[0].value == passed
    assert cli("validate", "gone.csv", "--suite", "s.yaml", "--output", "loans.prom")[0] == 2
    assert not Path("loans.prom").exists()
