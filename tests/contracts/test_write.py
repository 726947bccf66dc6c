"""Writing into a contract, and leaving the rest of it alone."""

import json
import stat
from importlib import resources

import jsonschema
import pytest
import typer
import yaml as pyyaml
from typer.testing import CliRunner

import fairchecks as fc
from fairchecks import contracts
from fairchecks._cli.app import contract
from fairchecks._spec import yaml
from tests.contracts.support import CHECK, HEAD, RULE, save, sql_rules, table_for, with_rules
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT

SCHEMA = json.loads((resources.files("open_data_contract_standard") / "schema.json").read_bytes())
STANDARD = jsonschema.Draft201909Validator(SCHEMA)
TWO = fc.Suite(
    [fc.demographic_parity(min_ratio=0.9), fc.demographic_parity(max_difference=0.1)],
    name="two",
    by="g",
    prediction="p",
)

TOP = f"""# Kept: é 😀
---
{HEAD}tags: [ 'a',"b" ]   # spacing
customProperties:
-   property: codes
    value: &codes [NO, 01, 1.10, 2026-01-31, ~, 0x1F]
schema:
  - name: loans   # the table
    properties:
      - {{name: g, logicalType: string, examples: *codes}}
      - name: p
        logicalType: integer
"""
BOTTOM = """
  # The next table.
  - name: "other"
domain: >-
  folded
  text
"""
ROWS = "{metric: rowCount, mustBeGreaterThan: 0}"
LAYOUTS = {
    "no list": "",
    "after an alias": "        examples: *codes\n",
    "after a nested comment": "        # description: later\n",
    "after no value": "        customProperties:\n          - property: x\n            value:\n",
    "indented": f"    quality:\n      - {ROWS}  # why\n",
    "not indented": f"    quality: # a - b\n    # - old\n    - {ROWS}\n    physicalType: table\n",
    "lone dash": "    quality:\n      -\n        type: text\n",
    "block text": "    quality:\n      - type: text\n        description: |\n          # a\n\n",
    "kept blanks": "    quality:\n      - type: text\n        description: |+\n          a\n\n",
    "flow": f"    quality: [{ROWS}, ]  # why\n",
    "bare": "    quality:  # why\n    physicalType: table\n",
}


def is_subsequence(part, whole):
    remaining = iter(whole)
    return all(each in remaining for each in part)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "c.odcs.yaml"
    path.write_text(TOP + BOTTOM, encoding="utf-8")
    return path


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_writing_only_adds_and_writing_again_only_replaces(path, layout):
    before = TOP + LAYOUTS[layout] + BOTTOM
    path.write_text(before, encoding="utf-8")
    contracts.write(FOUR_FIFTHS, path, table="loans")
    contracts.export_sql(path, table="loans")
    first = read(path)
    split = list if layout == "flow" else str.splitlines
    assert is_subsequence(split(before), split(first))
    assert first.startswith(TOP)
    assert first.endswith(BOTTOM[1:])
    STANDARD.validate(yaml.load_file(path).data)
    contracts.write(TWO, path, table="loans")
    assert (contracts.load(path, table="loans"), len(sql_rules(path))) == (TWO, 2)
    contracts.write(FOUR_FIFTHS, path, table="loans")
    assert read(path) == first


@pytest.mark.parametrize("empty", ["", "    quality: []\n", "    quality: null\n"])
def test_the_rule_as_written(path, empty):
    path.write_text(TOP + empty + BOTTOM, encoding="utf-8")
    contracts.write(FOUR_FIFTHS, path, table="loans", sql=False)
    expected = """\
    quality:
      - type: custom
        engine: fairchecks
        tags: [fairchecks-suite]
        implementation:
          version: 1
          prediction: p
          checks:
            - criterion: demographic_parity
              by: g
              min_ratio: 0.8
"""
    assert read(path) == TOP + expected + BOTTOM


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", f"utf-{kind}") for kind in ("8", "16-le", "16-be", "32-be"))],
)
def test_encoding_line_ends_permissions_and_links_are_kept(path, mark, encoding):
    path.write_bytes((mark + TOP).replace("\n", "\r\n").removesuffix("\r\n").encode(encoding))
    before = path.read_bytes()
    path.chmod(0o600)
    link = path.with_name("link.yaml")
    link.symlink_to(path)
    contracts.write(TWO, link)
    contracts.export_sql(link)
    contracts.write(FOUR_FIFTHS, link)
    assert path.read_bytes().startswith(before)
    assert "\n" not in path.read_bytes().decode(encoding).replace("\r\n", "")
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (0o600, True)
    assert contracts.load(path) == FOUR_FIFTHS


@pytest.mark.parametrize("quality", [{}, {"quality": []}, {"quality": [{"type": "text"}]}])
def test_json_stays_json(tmp_path, quality):
    table = {"name": "loans", "properties": table_for(FAIR, TWO)["properties"]} | quality
    path = save(tmp_path, table)
    contracts.write(TWO, path)
    contracts.export_sql(path)
    contracts.write(FOUR_FIFTHS, path)
    STANDARD.validate(json.loads(read(path)))
    assert (contracts.load(path), len(sql_rules(path))) == (FOUR_FIFTHS, 1)


def test_values_mean_the_same_to_both_versions_of_yaml(path):
    groups = ["NO", "01", "1.10", "on", "1:30", "2026-01-31", "a: b #c", "é\x85😀", "x\n", 1, 1e-7]
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8, expected_groups=groups)
    suite = fc.Suite([check], name="two\nlines\n", positive=True)
    contracts.write(suite, path, table="loans", sql=False)
    assert contracts.load(path, table="loans") == suite
    (rule,) = pyyaml.safe_load(read(path))["schema"][0]["quality"]
    assert rule["implementation"] == suite.to_dict()


def test_reports_are_named_after_the_table_and_tallies_are_not(path, tmp_path):
    contracts.write(FOUR_FIFTHS, path, table="loans")
    suite, history = contracts.load(path, table="loans"), fc.History(tmp_path / "history")
    assert suite.evaluate(FAIR, about={"model": "v2"}).suite_name == "loans"
    history.add(suite.tally(FAIR, partition=1))
    history.add(FOUR_FIFTHS.tally(FAIR, partition=2))
    assert history.partitions == ("1", "2")
    contracts.write(TWO, path, table="loans")
    assert contracts.load(path, table="loans").evaluate(FAIR).suite_name == "two"


def test_rules_written_by_hand_stay_and_still_run(tmp_path):
    by_hand = [RULE | {"description": "Ours."}, {"type": "sql", "query": "SELECT 0", "mustBe": 0}]
    path = save(tmp_path, table_for(FAIR, TWO) | {"quality": by_hand})
    other = fc.Suite(TWO.checks[1])
    contracts.write(other, path)
    contracts.export_sql(path)
    assert json.loads(read(path))["schema"][0]["quality"][:2] == by_hand
    assert contracts.load(path).checks == (fc.Check.from_dict(CHECK), *other.checks)
    assert len(sql_rules(path)) == 3
    with pytest.raises(fc.SpecError, match="same name"):
        contracts.write(FOUR_FIFTHS, path)


def test_what_a_user_adds_to_our_rule_stays_and_may_not_weaken_a_suite(path):
    contracts.write(FOUR_FIFTHS, path, table="loans", sql=False)
    added = "        # Agreed.\n        severity: warning\n"
    path.write_text(read(path).replace("        tags:", added + "        tags:"), encoding="utf-8")
    before = read(path)
    with pytest.raises(fc.SpecError, match="severity would weaken"):
        contracts.write(TWO, path, table="loans")
    assert read(path) == before
    contracts.write(fc.Suite(TWO.checks, severity="warning"), path, table="loans")
    assert added in read(path)


def test_comments_between_exported_rules_stay(path):
    contracts.write(TWO, path, table="loans")
    contracts.export_sql(path, table="loans")
    commented = read(path).replace("      - type: sql", "      # Why.\n      - type: sql")
    path.write_text(commented, encoding="utf-8")
    contracts.write(FOUR_FIFTHS, path, table="loans")
    assert (read(path).count("# Why."), len(sql_rules(path))) == (2, 1)


def test_exported_rules_are_never_left_behind_their_suite(path):
    contracts.write(FOUR_FIFTHS, path, table="loans")
    contracts.export_sql(path, table="loans")
    before = read(path)
    with pytest.raises(fc.SpecError, match="'confidence'"):
        contracts.write(fc.Suite(TWO.checks, confidence=0.9), path, table="loans")
    assert read(path) == before


def test_a_rule_that_always_fails_stands_in_for_checks_that_have_no_sql(path):
    def queries(suite, **options):
        contracts.write(suite, path, table="loans", **options)
        return [rule["query"] == "SELECT 10 AS finding" for rule in sql_rules(path)]

    sure = fc.Suite(TWO.checks, confidence=0.9)
    assert queries(sure) == queries(sure) == [True]
    contracts.write(fc.Suite(sure.checks, confidence=0.9, severity="info"), path, table="loans")
    assert [rule["severity"] for rule in sql_rules(path)] == ["warning"]
    assert queries(TWO) == [False, False]
    assert queries(sure, sql=False) == []


@pytest.mark.parametrize("table", ["a", "b"])
def test_a_list_that_two_tables_share_is_not_changed(path, table):
    before = f"{HEAD}schema:\n- name: a\n  quality: &q\n  - {ROWS}\n- name: b\n  quality: *q\n"
    path.write_text(before)
    with pytest.raises(fc.SpecError, match="no anchor, alias or merge"):
        contracts.write(FOUR_FIFTHS, path, table=table)
    assert read(path) == before


@pytest.mark.parametrize(
    "others",
    [
        {"version": 1},
        {"owner": "x"},
        {"apiVersion": "v3.0.2", "team": [{"username": "risk", "role": "owner"}]},
        {"apiVersion": "v3.0.2", "slaProperties": [{"property": "latency"}]},
    ],
)
def test_what_the_newest_schema_already_disliked_does_not_stop_an_edit(tmp_path, others):
    untyped = {"name": "g", "physicalType": "varchar"}
    old_rule = {"rule": "nullCheck", "dimension": "fairness"}
    path = save(tmp_path, {"name": "t", "properties": [untyped], "quality": [old_rule]}, **others)
    before = yaml.load_file(path).data
    contracts.write(FOUR_FIFTHS, path, sql=False)
    after = yaml.load_file(path).data
    assert after["schema"][0]["quality"].pop()["implementation"] == FOUR_FIFTHS.to_dict()
    assert after == before


def test_an_edit_that_would_break_the_standard_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("fairchecks.contracts._write._SUITE_TAG", 7)  # tags must be text
    path = with_rules(tmp_path, servers={"password": "secret"})
    before = read(path)
    with pytest.raises(fc.SpecError, match="would not follow.*must be 'string'") as caught:
        contracts.write(FOUR_FIFTHS, path)
    assert "secret" not in str(caught.value).replace(str(path), "")
    assert read(path) == before


@pytest.mark.parametrize("quality", ["none", {"type": "sql"}, ["text"]])
def test_rules_that_are_no_list_of_rules_are_refused(tmp_path, quality):
    with pytest.raises(fc.SpecError, match="list"):
        contracts.write(FOUR_FIFTHS, save(tmp_path, {"name": "t", "quality": quality}))


def test_the_sample_contract_follows_the_standard():
    path = ROOT / "expectations/lending.odcs.yaml"
    STANDARD.validate(pyyaml.safe_load(read(path)))
    assert len(contracts.load(path).checks) == 2


def test_the_command_writes_and_finds_drift(path):
    app = typer.Typer()
    app.command()(contract)

    def run(*words):
        result = CliRunner().invoke(app, [str(path), "--table", "loans", *map(str, words)])
        return result.exception if isinstance(result.exception, fc.SpecError) else result.exit_code

    suite = path.with_name("suite.yaml")
    FOUR_FIFTHS.to_yaml(suite)
    assert "--suite FILE, --sql, or both" in str(run())
    assert "belongs to --sql" in str(run("--suite", suite, "--dialect", "duckdb"))
    assert "no rule with" in str(run("--sql"))
    assert (run("--suite", suite, "--sql", "--check"), read(path)) == (1, TOP + BOTTOM)
    assert (run("--suite", suite, "--sql"), len(sql_rules(path))) == (0, 1)
    assert run("--suite", suite, "--sql", "--check") == 0
    path.write_text(read(path).replace("min_ratio: 0.8", "min_ratio: 0.9"), encoding="utf-8")
    assert [run("--sql", "--check"), run("--sql"), run("--sql", "--check")] == [1, 0, 0]
