"""Reading a contract's rules, from Python and from the command line."""

import json

import pytest

import fairchecks as fc
from fairchecks import contracts
from tests.contracts.support import CHECK, HEAD, RULE, save, with_rules
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, python

TEXT = "criterion: demographic_parity\nby: g\nprediction: p\nmin_ratio: 0.8\n"
ROWS = {"type": "library", "metric": "rowCount", "mustBeGreaterThan": 0}


def running(implementation, **others):
    return RULE | {"implementation": implementation} | others


@pytest.mark.parametrize(
    "implementation",
    [CHECK, TEXT, json.dumps(CHECK), FOUR_FIFTHS.to_dict(), FOUR_FIFTHS.to_yaml()],
    ids=["check", "check as text", "check as JSON", "suite", "suite as text"],
)
def test_an_implementation_is_a_check_or_a_suite(tmp_path, implementation):
    other = running("checks for loans", engine="soda")
    assert contracts.load(with_rules(tmp_path, ROWS, other, running(implementation))) == FOUR_FIFTHS


def test_rules_are_joined_and_keep_their_own_options(tmp_path):
    first = {"name": "title", "severity": "info", "min_group_size": 5, "checks": [CHECK]}
    suite = contracts.load(with_rules(tmp_path, running(first), RULE))
    assert suite.name == "title"
    expected = [CHECK | {"severity": "info", "min_group_size": 5}, CHECK]
    assert [check.to_dict() for check in suite.checks] == expected


@pytest.mark.parametrize("implementation", [CHECK, {"checks": [CHECK]}], ids=["check", "suite"])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (None, "critical"),
        ("error", "critical"),
        ("critical", "critical"),
        ("Warning", "warning"),
        ("info", "info"),
    ],
)
def test_the_severity_of_a_rule_decides_what_blocks(tmp_path, implementation, written, meant):
    path = with_rules(tmp_path, running(implementation, severity=written))
    (result,) = contracts.load(path).evaluate(UNFAIR).results
    assert (result.verdict, result.severity, result.blocking) == (
        "fail",
        meant,
        meant == "critical",
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (RULE | {"severity": "high"}, "Unknown severity 'high'"),
        (RULE | {"severity": ""}, "Unknown severity ''"),
        (RULE | {"severity": 1}, "Unknown severity 1"),
        (running(CHECK | {"severity": "warning"}, severity="error"), "'error', but .* 'warning'"),
        (running({"severity": "info", "checks": [CHECK]}, severity="error"), "but .* 'info'"),
        (running(CHECK | {"severity": "critical"}, severity="info"), "'info', but .* 'critical'"),
        (RULE | {"severty": "error"}, "Did you mean 'severity'"),
        (RULE | {"mustBeLessThan": 0.1}, "limits go under 'implementation'"),
        (RULE | {"type": "text"}, "needs 'type: custom'"),
        ({"type": "custom", "engine": "fairchecks"}, "must be one check"),
        (running("suite.yaml"), "must be one check"),
        (running([CHECK]), "must be one check"),
        (running({}), "has no criterion"),
        (running({"checks": []}), "has no checks"),
        (running(TEXT + "by: h\n"), "in the implementation, line 5, column 1: The key 'by'"),
        (RULE, "Rule 1 of this table has a check with the same name"),
    ],
)
def test_a_wrong_rule_is_an_error(tmp_path, rule, message):
    with pytest.raises(fc.SpecError, match=message):
        contracts.load(with_rules(tmp_path, RULE, rule))


OTHER = running(CHECK | {"by": "h"})


@pytest.mark.parametrize(
    "stray",
    [
        {"properties": [{"name": "g", "quality": [OTHER]}]},
        {"properties": [{"name": "a", "items": {"properties": [{"quality": [OTHER]}]}}]},
        {"properties": [{"name": "g", "quality": [OTHER | {"engine": "FairChecks"}]}]},
        {"qualty": [OTHER]},
        {"customProperties": [{"property": "fairness", "value": OTHER}]},
        OTHER,
        {"quality": [RULE, [OTHER]]},
        {"quality": [RULE, {"rule": OTHER}]},
        *[
            {"quality": [RULE, OTHER | {"engine": engine}]}
            for engine in (
                *("FairChecks", "fairchecks ", "fair-checks", "faircheck", "fiarchecks"),
                *("fairchecks>=1.0", "ｆairchecks", ["fairchecks"], "${ENGINE}", None, ""),
            )
        ],
        {"quality": [RULE, {"type": "custom", "Engine": "fairchecks", "implementation": "x"}]},
        {"quality": [RULE, {"type": "fairchecks", "implementation": "x"}]},
        {"quality": [RULE, {"type": "custom", "implementation": TEXT}]},
        {"quality": [RULE, CHECK]},
    ],
)
def test_a_rule_that_would_not_run_is_never_skipped(tmp_path, stray):
    path = save(tmp_path, {"name": "loans", "quality": [RULE]} | stray)
    with pytest.raises(fc.SpecError, match=r"line \d+, column \d+: .*would not run"):
        contracts.load(path)


def test_a_stray_outside_the_chosen_table_is_an_error_too(tmp_path):
    with pytest.raises(fc.SpecError, match="would not run"):
        contracts.load(with_rules(tmp_path, RULE, quality=[OTHER]))
    path = save(tmp_path, {"name": "a", "quality": [RULE]}, {"name": "b", "quality": OTHER})
    with pytest.raises(fc.SpecError, match="would not run"):
        contracts.load(path, table="a")


def test_other_engines_and_mere_mentions_are_left_alone(tmp_path):
    note = {"type": "text", "description": "fairchecks", "tags": ["fairchecks"]}
    path = with_rules(tmp_path, note, OTHER | {"engine": "fairlearn"}, RULE, name="fairchecks")
    assert contracts.load(path) == FOUR_FIFTHS


def test_one_of_several_tables_must_be_chosen(tmp_path):
    loans = {"name": "loans", "physicalName": "loans_v2", "quality": [RULE]}
    path = save(tmp_path, {"name": "people", "quality": [ROWS]}, loans, *[{"name": "twin"}] * 2)
    assert contracts.load(path, table="loans") == FOUR_FIFTHS
    assert contracts.load(path, table="loans_v2") == FOUR_FIFTHS
    for table, message in {
        None: "has the tables 'people', 'loans'.* --table",
        "loan": "Did you mean 'loans'",
        "people": "no rule with 'engine: fairchecks'",
        "twin": "Several tables are called 'twin'",
    }.items():
        with pytest.raises(fc.SpecError, match=message):
            contracts.load(path, table=table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read the contract"),
        ("", "not a contract"),
        (FOUR_FIFTHS.to_yaml(), "looks like a suite"),
        (HEAD.replace("v3.1.0", "v2.2.2"), "reads version 3"),
        (HEAD, "has no table"),
        (HEAD + "schema: [loans]", "has no name"),
        (HEAD + "schema: !!python/object/apply:print [x]", "Remove the tag"),
    ],
)
def test_what_is_not_a_contract_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(fc.SpecError, match=message):
        contracts.load(tmp_path / "c.yaml")


def test_codes_stay_text_and_errors_have_their_position(tmp_path):
    path = tmp_path / "c.yaml"
    text = f"""{HEAD}schema:
- name: loans
  quality:
  - type: custom
    engine: fairchecks
    implementation:
      criterion: demographic_parity
      expected_groups: [NO, 01, 1.10]
      by: g
      prediction: p
      min_ratio: 0.8
"""
    path.write_text(text)
    assert contracts.load(path).checks[0].to_dict()["expected_groups"] == ["NO", "01", "1.10"]
    path.write_text(text.replace("0.8", "80"))
    with pytest.raises(fc.SpecError, match="c.yaml, line 16, column 7: min_ratio must be"):
        contracts.load(path)


def test_validate_takes_a_contract(cli, tmp_path):
    FAIR.write_csv("fair.csv")
    UNFAIR.write_csv("unfair.csv")
    lenient = {"name": "lenient", "quality": [RULE | {"severity": "warning"}]}
    path = save(tmp_path, {"name": "loans", "quality": [RULE]}, lenient)
    assert cli("validate", "fair.csv", "--contract", path, "--table", "loans")[0] == 0
    status, out, _ = cli("validate", "unfair.csv", "--contract", path, "--table", "loans")
    assert (status, "12 of 40" in out) == (1, True)
    assert cli("validate", "unfair.csv", "--contract", path, "--table", "lenient")[0] == 0
    status, _, error = cli("validate", "fair.csv", "--contract", path)
    assert (status, "Choose one with --table" in error) == (2, True)
    assert cli("validate", "unfair.csv", "--contract", with_rules(tmp_path, RULE))[0] == 1
    assert cli("validate", "fair.csv", "--contract", with_rules(tmp_path, ROWS))[0] == 2


@pytest.mark.parametrize("module", ["jsonschema", "open_data_contract_standard", "sqlglot"])
def test_a_missing_extra_names_its_install_command(module):
    run = python("-c", f"import sys; sys.modules['{module}'] = None; import fairchecks.contracts")
    assert "pip install 'fairchecks[contracts]'" in run.stderr
