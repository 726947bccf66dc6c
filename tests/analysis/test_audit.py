"""The audit, in Python and on the command line, and the advice that it passes on."""

import json
import re
import typing
from pathlib import Path

import duckdb
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, roc_auc_score

import fairchecks as fc
from fairchecks.analysis import audit, recommend
from tests.helpers import ROOT, Watched, approximately, confusions, people, selections
from tests.report.test_html import COMPAS, HOSTILE, OURS, Page

ROLES = {"by": "g", "label": "y", "prediction": "p"}
FLAGS = ("--by", "g", "--label", "y", "--prediction", "p")
FORMATS = ("text", "markdown", "html", "json", "csv", "disclosure")
PEOPLE = people(900)
COARSE = PEOPLE.with_columns((pl.col("s") * 6).floor() / 6)


def gap(found, criterion, by="g"):
    return found.gaps.filter(by=by, criterion=criterion).row(0, named=True)


def test_compas_has_its_published_figures_and_exact_bounds():
    found = audit(COMPAS, **ROLES)
    assert found.groups.rows() == [
        ("g", "black", 3696, 1369, 805, 532, 990),
        ("g", "white", 2454, 505, 349, 461, 1139),
    ]
    rate = found.metrics.filter(group="black", metric="false_positive_rate").row(0, named=True)
    assert rate["value"] == pytest.approx(0.4485, abs=5e-5)
    assert (rate["lower"], rate["upper"]) == pytest.approx(binomtest(805, 1795).proportion_ci(0.9))
    assert [conflict.checks for conflict in found.conflicts] == [
        ("equalized_odds", "predictive_parity"),
        ("demographic_parity", "equalized_odds"),
        ("demographic_parity", "sufficiency"),
    ]


def test_weighted_figures_match_fairlearn_and_scikit_learn():
    found = audit(PEOPLE, **ROLES, score="s", weight="w")
    given = {"sensitive_features": PEOPLE["g"].to_numpy(), "sample_weight": PEOPLE["w"].to_numpy()}
    for criterion in ("demographic_parity", "equalized_odds"):
        for kind in ("difference", "ratio"):
            peer = getattr(fairlearn, f"{criterion}_{kind}")
            expected = peer(PEOPLE["y"].to_numpy(), PEOPLE["p"].to_numpy(), **given)
            assert gap(found, criterion)[kind] == pytest.approx(expected)
    y, p, s, w = PEOPLE.filter(g="b").select("y", "p", "s", "w")
    (tn, fp), (fn, tp) = confusion_matrix(y, p, sample_weight=w)
    assert found.groups.filter(group="b").row(0)[3:] == pytest.approx((tp, fp, fn, tn))
    auc = found.metrics.filter(group="b", metric="auc")["value"].item()
    assert auc == pytest.approx(roc_auc_score(y, s, sample_weight=w), abs=1e-3)


def test_a_gap_and_its_bounds_are_those_of_the_gate():
    options = {"by": "g", "label": "y", "prediction": "p", "reference": "b", "confidence": 0.9}
    found = gap(audit(PEOPLE, **options), "sufficiency")
    for kind, limit in (("difference", {"max_difference": 0.1}), ("ratio", {"min_ratio": 0.8})):
        (result,) = fc.evaluate(PEOPLE, fc.sufficiency(**limit), **options).results
        assert [found[kind + end] for end in ("", "_lower", "_upper")] == approximately(
            list(result.to_dict()["observed"].values())
        )


def test_several_columns_take_one_scan_and_agree_on_another_engine():
    options = {"by": ["g", "h"], "label": "y", "score": "s", "cutoff": 0.5, "reference": ["a", "c"]}
    watched = Watched(COARSE)
    found = audit(watched.frame, **options)
    assert watched.scans == [{"g", "h", "y", "s"}]
    assert found.groups["by"].value_counts(sort=True).row(0) == ("g & h", 9)
    assert gap(found, "accuracy", "h") == gap(
        audit(PEOPLE, by="h", label="y", prediction="p", reference="c"), "accuracy", "h"
    )
    remote = audit(duckdb.from_arrow(COARSE.to_arrow()), **options, intersect=False)
    assert remote.gaps.rows() == [
        pytest.approx(row) for row in found.gaps.filter(pl.col("by") != "g & h").rows()
    ]


@pytest.mark.parametrize(
    ("roles", "measured"),
    [
        ({"prediction": "p"}, ["demographic_parity"]),
        ({"label": "y"}, ["prevalence"]),
        ({"score": "s"}, ["mean_score"]),
        ({"score": "s", "label": "y"}, ["prevalence", "auc", "mean_score", "calibration"]),
        ({"score": "w", "label": "y"}, ["prevalence", "auc", "mean_score"]),
    ],
)
def test_it_measures_what_the_columns_allow_and_starts_a_suite_that_can_block(roles, measured):
    found = audit(PEOPLE, by="g", **roles)
    assert found.gaps["criterion"].to_list() == measured
    assert ("calibration was not measured" in str(found).replace("\n ", "")) == (
        "w" in roles.values()
    )
    results = found.starter_suite().evaluate(PEOPLE).results
    assert [result.severity for result in results].count("critical") == 1


def test_small_missing_and_undefined_groups_are_named():
    table = confusions(a=(60, 40, 30, 70), b=(50, 50, 20, 80), tiny=(0, 0, 1, 2), gone=(1, 1, 1, 1))
    table = table.with_columns(pl.col("g").replace("gone", None))
    notes = " ".join(audit(table, **ROLES).to_dict()["sections"][0]["notes"])
    assert "2 groups have under 100 people: (missing) and 'tiny'" in notes
    assert "Some rates are undefined (0/0) for 'tiny'" in notes
    text = audit(table, **ROLES, min_group_size=4, missing_group="exclude").render("markdown")
    assert re.search(r"3 people were excluded .*'tiny'", text)
    assert "4 people were excluded because their g is missing" in text


def test_people_without_a_label_count_in_selection_rates_and_void_those_conflicts():
    unlabelled = selections(black=(0, 1000)).select("g", y=pl.lit(None, pl.Int64), p="p")
    found = audit(pl.concat([COMPAS, unlabelled]), **ROLES, missing_values="exclude")
    assert gap(found, "demographic_parity")["difference"] == pytest.approx(2174 / 4696 - 854 / 2454)
    assert found.groups.row(0) == ("g", "black", 4696, 1369, 805, 532, 990)
    assert [c.checks for c in found.conflicts] == [("equalized_odds", "predictive_parity")]


def test_zero_gaps_from_a_cutoff_on_the_wrong_scale_come_with_a_warning():
    found = audit(PEOPLE, by="g", score="s", cutoff=50)
    assert "Everyone got a negative decision" in found.render("markdown")


@pytest.mark.newest
def test_no_format_reads_as_a_verdict():
    found = audit(COARSE, by="g", label="y", score="s", cutoff=0.5)
    page = Page(found.render("html"))
    assert {"Score", "Cutoff", "The present model"} <= {
        label for at in range(len(page.charts)) for label in page.labels(at)
    }
    for text in (page.text, *map(found.render, ("text", "json", "markdown"))):
        assert not re.search(r"(?i)\b(pass|fail|block|complian)|\"verdict\"|the limit", text)
    with pytest.raises(TypeError, match="no verdict"):
        bool(found)


def test_hostile_names_stay_text():
    table = confusions(**{name: (90 + 40 * at, 50, 30, 200) for at, name in enumerate(HOSTILE)})
    found = audit(table.rename({"g": "<b>\x1b[2J"}), **ROLES | {"by": "<b>\x1b[2J"})
    page = Page(found._repr_html_())
    assert page.tags <= OURS
    assert set(HOSTILE) <= set(page.labels(0))
    assert not re.search(r"(?<!\\)<", found.render("markdown"))
    assert "\x1b" not in str(found)
    assert (
        fc.Suite.from_yaml(found.starter_suite().to_yaml())
        .evaluate(table.rename({"g": "<b>\x1b[2J"}))
        .results[0]
        .verdict
        == "fail"
    )


@pytest.fixture
def command(cli):
    COMPAS.write_csv("rows.csv")
    return lambda *words: cli("audit", "rows.csv", *words)


def test_the_command_exits_with_0_whatever_the_gaps(command):
    status, out, err = command(*FLAGS, "--format", "json")
    assert (status, err) == (0, "")
    assert json.loads(out)["sections"] == audit(COMPAS, **ROLES).to_dict()["sections"]


def test_the_command_prices_the_present_model(cli):
    COARSE.write_csv("rows.csv")
    amounts = {"true_positive": 10, "false_positive": -4, "false_negative": 0, "true_negative": 1}
    flags = [word for pair in amounts.items() for word in ("--value", "{}={}".format(*pair))]
    flags += ["--score", "s", "--cutoff", 0.5, "--volume", 900_000]
    status, out, _ = cli("audit", "rows.csv", *FLAGS[:4], *flags)
    (tn, fp), (_, tp) = confusion_matrix(PEOPLE["y"], PEOPLE["p"])
    assert status == 0
    assert f"{1000 * (10 * tp - 4 * fp + tn):,}" in out
    assert "unlawful" in out


def test_the_starter_suite_follows_the_use_and_is_never_replaced(command, cli):
    assert command(*FLAGS, "--use", "false_alarms", "--write-suite", "suite.yaml")[0] == 0
    status, out, _ = cli("validate", "rows.csv", "--suite", "suite.yaml", "--format", "json")
    (blocking,) = [result for result in json.loads(out)["results"] if result["blocking"]]
    assert (status, blocking["criterion"]) == (1, "predictive_equality")
    assert blocking["check"]["expected_groups"] == ["black", "white"]
    Path("suite.yaml").write_text("mine")
    status, out, err = command(*FLAGS, "--write-suite", "suite.yaml")
    assert (status, out, Path("suite.yaml").read_text()) == (2, "", "mine")
    assert "suite.yaml exists" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--by", "g"), "nothing to audit"),
        (("--by", "gg", "--prediction", "p"), "no column 'gg'"),
        (("--by", "g", "--cutoff", "1", "--label", "y"), "Set score"),
        ((*FLAGS, "--score", "y", "--cutoff", "1"), "alternatives"),
        ((*FLAGS, "--reference", "whyte"), "Did you mean 'white'"),
        ((*FLAGS, "--by", "h", "--reference", "white"), "one value for each column"),
        ((*FLAGS, "--min-group-size", "9999"), "no group after the exclusions"),
        ((*FLAGS, "--use", "probability"), "needs score"),
        ((*FLAGS, "--volume", "5"), "needs label, score, and prediction or cutoff"),
        ((*FLAGS, "--value", "true_positive=lots"), "as in false_positive=-250"),
        ((*FLAGS, "--output", "audit.xml"), "no verdicts for JUnit"),
        ((*FLAGS, "--output", "audit.prom"), "no verdicts for JUnit or Prometheus"),
        ((*FLAGS, "--window-days", "14"), "Set time"),
        ((*FLAGS, "--as-of", "2026-01-31"), "as_of chooses days"),
        ((*FLAGS, "--output", "rows.csv"), "also an input"),
        ((*FLAGS, "--output", "a.txt", "--write-suite", "a.txt"), "the same file"),
    ],
)
def test_the_command_says_why_it_cannot_run(command, words, message):
    status, out, err = command(*words)
    assert (status, out) == (2, "")
    assert message in err


def test_an_empty_table_cannot_be_audited():
    with pytest.raises(fc.DataError, match="holds nobody"):
        audit(COMPAS.clear(), **ROLES)


def test_the_four_uses_of_the_literature_get_their_criteria():
    uses = "resource", "cutoff", "probability", "biased_labels"
    criteria = "demographic_parity", "equalized_odds", "calibration", "demographic_parity"
    assert tuple(recommend(use).criterion for use in uses) == criteria
    assert recommend("ranking").check(by="g") == fc.parity("auc", by="g")
    with pytest.raises(fc.SpecError, match="Did you mean 'probability'"):
        recommend("probabilities")


def test_the_docs_give_each_use_with_its_criterion():
    page = (ROOT / "docs/guides/choosing-a-criterion.md").read_text(encoding="utf-8")
    for use in typing.get_args(typing.get_type_hints(recommend)["use"]):
        advice = recommend(use)
        assert advice.reason.startswith(("It asks that", "It reads")), "It could read as a finding."
        (line,) = [line for line in page.splitlines() if line.startswith(f"| `{use}` |")]
        assert (advice.metric or advice.criterion) in line


def test_a_tally_serves_as_far_as_its_counts_go_and_is_refused_in_the_audits_terms():
    tally = fc.Suite([fc.equalized_odds(max_difference=0.1)], **ROLES).tally(PEOPLE)
    assert audit(tally, **ROLES).gaps.equals(audit(PEOPLE, **ROLES).gaps)
    message = "cannot give auc, mean_score and calibration from 'g', 's' and 'y'. Audit the table"
    with pytest.raises(fc.DataError, match=message):
        audit(tally, **ROLES, score="s")


def test_a_table_of_counts_is_not_described_as_if_each_row_were_a_person():
    counts, options = COMPAS.group_by("g", "y", "p").len(), ROLES | {"count": "len"}
    report = fc.evaluate(counts, fc.equalized_odds(max_difference=0.1), **options)
    for found in (report, audit(counts, **options)):
        for text in (repr(found), *map(found.render, ("text", "markdown", "html"))):
            assert set(re.findall("8 rows(?: of counts)?", text)) == {"8 rows of counts"}


def flat(text):
    return " ".join(text.split())


def test_a_gap_that_closes_by_approving_almost_everyone_shows_that():
    # 90% repay at either score, so approving more costs no accuracy. 'b' mostly scores low.
    cells = [("a", 3, 800), ("a", 2, 190), ("a", 1, 10), ("b", 3, 400), ("b", 2, 590), ("b", 1, 10)]
    rows = [(g, s, y, n * (9 if y else 1) // 10) for g, s, n in cells for y in (0, 1)]
    table = pl.DataFrame(rows, [*"gsyn"], orient="row")
    found = audit(table, by="g", label="y", score="s", cutoff=3, count="n")
    assert "gap accuracy selection rate recall" in flat(str(found))
    assert "The present model (3) 0.400 58.0% 60.0% 60.0%" in flat(str(found))
    assert "One cutoff (2) 0.000 89.2% 99.0% 99.0%" in flat(str(found))


def test_gaps_that_a_few_people_make_by_chance_are_only_in_the_json():
    table = confusions(a=(300, 200, 100, 400), b=(295, 205, 105, 395), tiny=(2, 1, 0, 1))
    found = audit(table, **ROLES)
    assert found.summary[0].startswith("Chance could explain each of the main gaps.")
    assert gap(found, "predictive_parity")["difference"] == pytest.approx(1 - 295 / 400)
    page = Page(found.render("html")).text
    assert "In the largest groups, the precision is 75.0% for 'a'" in page
    assert not re.search("for 'tiny'|tiny over|over tiny", page + str(found))


def test_a_gap_beyond_chance_is_shown_however_small_the_group():
    found = audit(selections(a=(900, 1000), b=(890, 1000), tiny=(0, 8)), by="g", prediction="p")
    assert "0.0% for 'tiny', at least" in found.summary[0]
    assert "demographic parity a b 0.010" in flat(str(found))


def test_the_least_gap_is_rounded_down_and_never_to_nothing():
    table = pl.DataFrame({"g": [*"aabb"] * 500, "s": [0.004, 0.006, 0.0043, 0.0063] * 500})
    found = audit(table, by="g", score="s")
    least = float(re.search(r"at least ([0-9.]+) apart", found.summary[0])[1])
    assert 0.9 < least / gap(found, "mean_score")["difference_lower"] <= 1


def test_an_intersection_has_no_charts_and_no_trade_offs():
    found = audit(COARSE, by=["g", "h"], score="s", cutoff=0.5)
    assert ["sweep" in each["tables"] for each in found.to_dict()["sections"]] == [1, 1, 0]
    singles, intersection = found.render("html").split("By g &amp; h: 9 groups")
    assert ("<svg" in singles, "<svg" in intersection) == (True, False)


def test_a_name_that_only_one_person_has_is_in_no_format():
    table = pl.concat([COMPAS, COMPAS.head(1).with_columns(g=pl.lit("Jo Bloggs"))])
    found = audit(table, **ROLES)
    assert found.groups["people"].to_list() == [3696, 2454, 1]
    assert not any("Bloggs" in found.render(form) for form in FORMATS)


def test_decisions_go_by_the_users_names(cli):
    COARSE.write_csv("rows.csv")
    words = ["--score", "s", "--cutoff", "0.5", "--decision-names"]
    for form in ("text", "html", "disclosure"):
        names = "{positive: denied, negative: approved}"
        out = cli("audit", "rows.csv", *FLAGS[:4], *words, names, "--format", form)[1]
        assert "denied rate" in flat(out).lower()
        assert not re.search("(?i)selection rate|selected", flat(out))


def test_a_disclosure_has_each_groups_favourable_rate_and_those_who_were_left_out():
    table = selections(a=(100, 500), b=(200, 500), gone=(3, 7))
    unlabelled = pl.when(pl.int_range(pl.len()) >= 11).then("p")
    table = table.with_columns(pl.col("g").replace("gone", None), y=unlabelled)
    options = {"missing_group": "exclude", "missing_values": "exclude", "favorable": "negative"}
    text = flat(Page(audit(table, **ROLES, **options).render("disclosure")).text)
    assert re.search(r"b ?500 ?300 ?60\.0%.*0\.750", text)
    assert "7 people were excluded" in text
    assert "11 people" not in text


def test_a_disclosure_gives_no_ratio_to_a_hidden_group():
    table = selections(a=(300, 600), b=(200, 500), c=(40, 80), tiny=(3, 4))
    text = Page(audit(table, by="g", prediction="p").hide_counts(10).render("disclosure")).text
    assert "50.0%" in text
    assert not re.search(r"75\.0%|0\.667|0\.533|0\.250", text)


@pytest.mark.parametrize("recode", [None, {"g": {"merge": {"Not known": ["Unknown"]}}}])
def test_people_of_unknown_group_do_not_decide_the_starter_suites_verdict(recode):
    table = selections(a=(300, 600), b=(290, 600), Unknown=(2, 29), gone=(0, 5))
    table = table.with_columns(pl.col("g").replace("gone", None))
    suite = audit(table, by="g", prediction="p", recode=recode).starter_suite()
    (result,) = fc.Suite.from_yaml(suite.to_yaml()).evaluate(table).results
    assert (result.verdict, sum(each.people for each in result.excluded)) == ("pass", 34)
    assert not suite.evaluate(
        table.with_columns(p=pl.col("p") * (pl.col("g") != "b").fill_null(True))
    ).passed


SPELT = {"score": pl.col("s"), "risk": 1 - pl.col("s"), "repaid": pl.col("y") == 1}
SPELT |= {"denied": pl.when(pl.col("s") < 0.5).then(pl.lit("Yes")).otherwise(pl.lit("No"))}
SPELT |= {"approved": pl.col("s") >= 0.5, "defaulted": pl.col("y") != 1}
SPELT |= {"Selection": pl.col("p"), "stage_two": pl.col("p")}


@pytest.mark.parametrize(
    "columns",
    [
        "denied repaid",
        "denied repaid score",
        "denied repaid risk",
        "approved defaulted risk",
        "Selection",
        "stage_two",
    ],
)
def test_the_suggested_command_runs_and_reads_a_sound_model_as_sound(cli, columns):
    COARSE.head(400).select(race="g", **{name: SPELT[name] for name in columns.split()}).write_csv(
        "t.csv"
    )
    command = cli("audit", "t.csv")[1].splitlines()[-1].split()[1:]
    assert command[command.index("--prediction") + 1] == columns.split()[0]
    groups = json.loads(cli(*command[:-1], "--format", "json")[1])["sections"][0]["groups"]
    figures = [group["metrics"].get(name) for group in groups for name in ("accuracy", "auc")]
    assert all(figure["value"] > 0.55 for figure in figures if figure)
