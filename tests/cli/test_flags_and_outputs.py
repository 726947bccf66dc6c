"""No flag is dropped, no input is lost, and no name is taken for a command."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import typer

import fairchecks as fc
from fairchecks._cli.app import app
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, selections

NEEDED = {
    "validate": "t.csv",
    "tally": "t.csv --partition 2",
    "audit": "t.csv --by g",
    "diagnose": "t.csv",
    "render": "base.json",
    "contract": "c.yaml",
    "diff": "suite.yaml suite.yaml",
    "status": "base.json",
}
CHOICES = {
    **{"format": "json text", "input-format": "csv xlsx", "quotes": "trust ignore"},
    **{"decimal": "point comma", "percent": "number fraction", "dates": "dmy mdy"},
    **{"totals": "keep drop", "missing-group": "group error", "use": "price ranking"},
    "missing-values": "error exclude",
    "favorable": "positive negative",
}
SINGLE = [
    (name, flag.opts[0])
    for name, command in typer.main.get_command(app).commands.items()
    for flag in command.params
    if flag.opts[0].startswith("--") and not (flag.multiple or flag.is_flag)
    if flag.opts[0] != "--escape"  # which has only one value
]


@pytest.fixture(autouse=True)
def _files(cli):
    FOUR_FIFTHS.to_yaml("suite.yaml")
    UNFAIR.write_csv("t.csv")
    Path("base.json").write_text(FOUR_FIFTHS.evaluate(FAIR).render("json"))


def test_a_second_value_for_any_flag_that_takes_one_is_refused(cli):
    assert len(SINGLE) > 50
    for command, flag in SINGLE:
        one, other = CHOICES.get(flag[2:], "2 3").split()
        status, _, err = cli(command, *NEEDED[command].split(), flag, one, f"{flag}={other}")
        assert (status, f"{flag} takes one value" in err) == (2, True), (command, err)
    assert "takes one value" in cli("audit", "t.csv", "--by=g", "--intersect", "--no-intersect")[2]


def test_the_same_value_twice_and_a_value_that_looks_like_a_flag_are_fine(cli):
    words = ["--suite", "suite.yaml", "--null-values", "--suite", "--suite", "suite.yaml"]
    assert cli("validate", "t.csv", *words)[0] == 1


@pytest.mark.parametrize(
    "words",
    ["validate t.csv --suite suite.yaml", "render base.json", "audit t.csv --by g --prediction p"],
)
def test_each_output_is_written_in_its_own_format(cli, words):
    _, out, err = cli(*words.split(), "--output", "r.json", "--output", "r.md", "--output", "r.txt")
    assert json.loads(Path("r.json").read_text())["rows"] == 120
    assert Path("r.md").read_text().startswith("# ")
    assert (out, err) == ("", Path("r.txt").read_text())


def test_a_tally_goes_to_each_output(cli):
    cli("tally", "t.csv", "--suite", "suite.yaml", "--partition=1", "--output=a", "--output=b")
    assert fc.Tally.load("a") == fc.Tally.load("b") == FOUR_FIFTHS.tally(UNFAIR)


@pytest.mark.parametrize(
    "words",
    [
        "validate t.csv --suite suite.yaml --output",
        "validate t.csv --suite suite.yaml --partition 1 --last 1 --history",
        "validate t.csv --suite",
        "tally t.csv --suite suite.yaml --partition 1 --history",
        "audit t.csv --by g --prediction p --write-suite",
        "contract --sql",
        "render",
    ],
)
def test_a_url_is_refused_and_not_shown(cli, words):
    before = sorted(Path().iterdir())
    status, _, err = cli(*words.split(), "s3://key:secret@lake/x")
    assert (status, "is a URL" in err, "secret" in err) == (2, True, False)
    assert sorted(Path().iterdir()) == before


BASELINED = "baseline: base.json\nby: g\nprediction: p\nchecks:\n- criterion: demographic_parity\n"


@pytest.mark.parametrize(
    ("suite", "words"),
    [
        (BASELINED + "  max_worsenin: 0.1", "validate t.csv --suite s.yaml --output base.json"),
        (BASELINED + "  max_worsening: [", "validate t.csv --suite s.yaml --output link.json"),
        (BASELINED + "  max_worsening: 0", "validate t.csv --suite s.yaml --output base.json --x"),
        ("", "validate t.csv --suite suite.yaml --baseline=base.json --output base.json --x"),
        (
            BASELINED + "  max_worsening: 0",
            "tally t.csv --suite s.yaml --partition 1 --output base.json",
        ),
        (
            BASELINED.replace("baseline:", "baseline_prediction:") + "  max_worsening: 0",
            "validate t.csv --suite s.yaml --output base.json",
        ),
        ("", "validate s.yaml --suite suite.yaml --output t.csv"),
        (BASELINED + "  max_worsening: 0", "validate s.yaml --suite s.yaml --output suite.yaml"),
        ("", "render base.json --output base.json --x"),
        ("", "validate --suite suite.yaml --output t.csv"),
        ("", "validate typo.csv --suite suite.yaml --output t.csv"),
        ("", "validate t.csv --suite typo.yaml --output suite.yaml"),
        ("", "audit typo.csv --by g --prediction p --output t.csv"),
    ],
)
def test_a_run_that_fails_removes_nothing_that_could_be_an_input(cli, suite, words):
    Path("s.yaml").write_text(suite)
    Path("link.json").symlink_to("base.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli(*words.split())[0] == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "words",
    [
        "validate t.csv --suite typo.yaml --output base.json",
        "validate t.csv --suite s.yaml --output base.json",
        "validate t.csv --suite suite.yaml --baseline bas.json --output base.json",
        "validate t.csv --suite suite.yaml --basline base.json --output=base.json",
        "validate t.csv --suite suite.yaml --ouput base.json",
        "validate t.csv --suite suite.yaml --output base.json --last many",
        "validate t.csv --suite suite.yaml --output base.json --output t.csv/r.md",
        "validate t.csv --suite suite.yaml --out base.json",
        "validate t.csv --suite --output base.json",
        "validate t.csv --suite suite.yaml --partition --output base.json",
        "validat t.csv --suite suite.yaml --output base.json",
        "render bas.json --output base.json",
    ],
)
def test_a_report_that_may_have_been_meant_as_an_input_is_renamed(cli, words):
    Path("s.yaml").write_text(BASELINED.replace("baseline: ", "# ") + "  max_worsening: 0")
    before = Path("base.json").read_bytes()
    status, _, err = cli(*words.split())
    assert (status, Path("base.json").exists(), "base.json.previous" in err) == (2, False, True)
    assert Path("base.json.previous").read_bytes() == before


def test_a_refused_output_leaves_no_earlier_pass_in_another(cli):
    cli("validate", "t.csv", "--suite=suite.yaml", "--output=t.csv", "--output=base.json")
    assert (Path("t.csv").exists(), Path("base.json").exists()) == (True, False)


OTHER_FILES = {
    "table.parquet": lambda path: FAIR.write_parquet(path),
    "table.csv": lambda path: FAIR.write_csv(path),
    "rows.json": lambda path: FAIR.write_ndjson(path),
    "notes.md": lambda path: path.write_text((ROOT / "README.md").read_text()),
    "index.html": lambda path: path.write_text("<!DOCTYPE html><p>Ours</p>"),
    "pom.xml": lambda path: path.write_text('<?xml version="1.0"?><project/>'),
    "token": lambda path: path.write_text("one line"),
}


@pytest.mark.parametrize("name", OTHER_FILES)
@pytest.mark.parametrize("command", ["validate", "diagnose", "tally --partition 1"])
def test_no_other_kind_of_file_is_replaced(cli, command, name):
    OTHER_FILES[name](Path(name))
    before = Path(name).read_bytes()
    assert cli(*command.split(), "t.csv", "--suite", "suite.yaml", "--output", name)[0] == 2
    with pytest.raises(fc.SpecError, match="is no tally, so it is not replaced"):
        FOUR_FIFTHS.tally(FAIR, partition=1).save(name)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("suffix", ["txt", "json", "md", "html", "csv", "xml"])
def test_each_report_replaces_its_own_kind_and_keeps_its_mode(cli, suffix):
    FAIR.write_csv("fair.csv")
    runs = [f"validate {data} --suite suite.yaml" for data in ("t.csv", "fair.csv")]
    runs += ["render base.json --hide-counts-under 50"]
    if suffix != "xml":
        runs += [f"diagnose {data} --suite suite.yaml" for data in ("t.csv", "fair.csv")]
        runs += ["audit t.csv --by g --prediction p"]
    (path := Path(f"r.{suffix}")).touch(0o600)
    for words in [*runs, runs[0]]:
        status, _, err = cli(*words.split(), "--output", path)
        assert (status < 2, path.stat().st_mode & 0o777) == (True, 0o600), (words, err)


@pytest.mark.parametrize("name", ["r.json", "r.txt", "r.xml"])
def test_a_broken_suite_that_has_no_baseline_still_leaves_no_stale_report(cli, name):
    cli("validate", "t.csv", "--suite", "suite.yaml", "--output", name)
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("min_ratio", "min_rato"))
    assert cli("validate", "t.csv", "--suite", "suite.yaml", "--output", name)[0] == 2
    assert "<error" in Path(name).read_text() if name == "r.xml" else not Path(name).exists()


@pytest.mark.parametrize(
    "name",
    [
        "::error::x",
        " ::stop-commands::x",
        "a " * 25 + "::error::x",
        "a##[error]x",
        "##vso[task.complete]",
    ],
)
def test_no_name_is_a_command_to_a_ci_server(cli, name):
    table = selections(**{name: (1, 9), "b": (8, 9)}).rename({"g": name})
    suite = fc.Suite(fc.demographic_parity(by=name, min_ratio=0.8), prediction="p", name=name)
    report = suite.evaluate(table)
    suite.to_yaml("s.yaml")
    table.write_parquet("::error::.parquet")
    with pytest.raises(fc.FairnessError) as caught:
        suite.validate(table)
    texts = [report.render(form) for form in ("text", "json", "markdown", "junit", "html")]
    texts += [
        str(caught.value),
        cli("audit", "::error::.parquet", "--by", name, "--prediction=p")[1],
    ]
    texts += cli("validate", "::error::.parquet", "--suite", "suite.yaml")[1:]
    assert not [text for text in texts if re.search(r"(?m)^\s*::|##(vso)?\[", text)]
    assert (
        json.loads(texts[1])["suite_name"]
        == ElementTree.fromstring(texts[3])[0].get("name")
        == name
    )


@pytest.mark.parametrize(
    "words",
    [
        "validate t.csv --suite suite.yaml --output new/loans/r.json",
        "tally t.csv --suite suite.yaml --partition 1 --output new/loans/t.json",
        "status base.json --output new/loans/index.html",
        "audit t.csv --by g --prediction p --write-suite new/loans/suite.yaml",
    ],
)
def test_the_folders_of_an_output_are_made(cli, words):
    assert cli(*words.split())[0] != 2
    assert Path(words.split()[-1]).is_file()
