import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairchecks as fc
from fairchecks._spec.document import suite_schema

HEAD = "version: 1\nprediction: p\nchecks:\n  - criterion: demographic_parity\n    by: g\n"
WHOLE = HEAD + "    min_ratio: 0.8\n"


def option(name, text):
    return fc.Suite.from_yaml(f"{WHOLE}    {name}: {text}\n").checks[0].to_dict()[name]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("NO", "NO"),
        ("off", "off"),
        ("y", "y"),
        ("01", "01"),
        ("0x1F", "0x1F"),
        ("1_000", "1_000"),
        ("12:30", "12:30"),
        ("1.10", "1.10"),
        ("2026-01-31", "2026-01-31"),
        ("'1'", "1"),
        ("1", 1),
        ("true", True),
    ],
)
def test_a_group_stays_as_it_was_typed(text, value):
    assert repr(option("reference", text)) == repr(value)


def test_1e_minus_2_is_a_number():
    assert option("min_group_share", "1e-2") == 0.01


def test_an_older_yaml_version_line_does_not_turn_norway_false():
    suite = fc.Suite.from_yaml(f"%YAML 1.1\n---\n{WHOLE}    reference: NO\n")
    assert suite.checks[0].to_dict()["reference"] == "NO"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "    min_ration: 0.8\n", "line 6, column 5: .*Did you mean 'min_ratio'"),
        (WHOLE + "lable: y\n", "line 7, column 1: .*Did you mean 'label'"),
        (WHOLE + "    by: h\n", "line 7, column 5: The key 'by' stands on line 5 too"),
        (WHOLE + "checks: []\n", "line 7, column 1: The key 'checks' stands on line 3"),
        (HEAD + "    min_ratio: 80%\n", "line 6, column 5: .*Write 0.8"),
        (HEAD, "line 4, column 5: Check 1 .*Set a limit"),
        (WHOLE.replace("demographic_parity", "Equalised Odds"), "line 4.*'equalized_odds'"),
        (WHOLE.replace("version: 1", "version: 2"), "Upgrade fairchecks"),
        (WHOLE.replace("    by", "\tby"), "line 5.*not tabs"),
        (HEAD + "    min_ratio: 0,8\n", "line 6, column 5: .*Write 0.8"),
        (HEAD + "    min_ratio: 80\n", "line 6, column 5: .*For 80%, write 0.8"),
        (WHOLE.replace("by: g", "by:\tg"), "line 5.*not tabs"),
        (WHOLE.replace("by: g", "by:g"), "a colon and a space"),
        (WHOLE.replace("by: g", "by:\xa0g"), "no-break space"),
        (f"```yaml\n{WHOLE}```\n", "Remove the lines of ```"),
        (WHOLE + "---\n" + WHOLE, "line 7.*single document"),
        ("checks:\n  - by: g\n", "no criterion"),
        ("checks:\n  - demographic_parity\n", "line 2.*must be a mapping"),
        ("checks:\n  criterion: parity\n", "must be a list"),
        ("criterion: parity\n", "one check, not a suite"),
        ("checks: []\n", "no checks"),
        ("# nothing\n", "this is nothing"),
        ("a: &a [*a]\n", "nests deeper"),
        ("[" * 5000 + "\n", "nests deeper"),
    ],
)
def test_a_fault_is_given_with_its_position_and_fix(text, words):
    with pytest.raises(fc.SpecError, match=words):
        fc.Suite.from_yaml(text)


def test_loading_runs_no_code(tmp_path):
    with pytest.raises(fc.SpecError, match="plain values only"):
        fc.Suite.from_yaml(f"name: !!python/object/apply:os.mkdir ['{tmp_path}/ran']\n{WHOLE}")
    assert not (tmp_path / "ran").exists()


def test_anchors_and_merge_keys_share_options():
    text = WHOLE.replace("- criterion", "- &first\n    criterion") + "  - {<<: *first, by: h}\n"
    assert [check.to_dict()["by"] for check in fc.Suite.from_yaml(text).checks] == ["g", "h"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_open_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "suite.yaml"
    path.write_text(f"{WHOLE}    reference: Español\n", encoding=encoding, newline="\r\n")
    assert fc.Suite.from_yaml(path).checks[0].to_dict()["reference"] == "Español"


def test_text_pasted_from_a_web_page_and_json_with_tabs_load():
    suite = fc.Suite.from_yaml(WHOLE)
    assert fc.Suite.from_yaml("\ufeff" + WHOLE.replace("  ", "\xa0 ")) == suite
    assert fc.Suite.from_yaml(json.dumps(suite.to_dict(), indent="\t")) == suite


def test_a_missing_file_is_named():
    with pytest.raises(fc.SpecError, match="Cannot read the suite absent.yaml"):
        fc.Suite.from_yaml("absent.yaml")


TRICKY = ["NO", "null", "~", "1", "01", "1e3", "1.0", "true", ".5", "5.", "<<", "a: b", "#", "😀"]
TEXT = st.sampled_from(TRICKY) | st.text(min_size=1).filter(str.strip)
VALUE = TEXT | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
OPTIONS = st.fixed_dictionaries(
    {"by": TEXT, "min_ratio": st.floats(1e-9, 1)},
    optional={
        "name": TEXT,
        "reference": VALUE,
        "positive": VALUE | st.lists(VALUE, min_size=1, max_size=3),
        "expected_groups": st.lists(VALUE, min_size=1, max_size=3),
        "confidence": st.none() | st.just(0.99),
        "exact_groups": st.booleans(),
    },
)


@given(OPTIONS)
def test_a_suite_round_trips_through_yaml_and_json_and_fits_the_schema(options):
    suite = fc.Suite([fc.demographic_parity(**options)], prediction="p", confidence=0.9)
    assert fc.Suite.from_yaml(suite.to_yaml()) == suite
    assert fc.Suite.from_yaml(json.dumps(suite.to_dict())) == suite
    jsonschema.validate(suite.to_dict(), suite_schema())


@pytest.mark.parametrize(
    "change",
    [
        {"criterion": "parity"},
        {"criterion": "fairness"},
        {"metric": "f1"},
        {"min_ration": 0.8},
        {"min_ratio": 0},
        {"max_difference": 0.1},
        {"severity": "fatal"},
        {"by": []},
    ],
)
def test_the_schema_refuses_what_the_loader_refuses(change):
    data = fc.Suite.from_yaml(WHOLE).to_dict()
    data["checks"][0] |= change
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, suite_schema())
    with pytest.raises(fc.SpecError):
        fc.Suite.from_dict(data)


@pytest.mark.parametrize(
    "text",
    [
        "by: [" + "a, " * 30_000 + "]\n",
        "by:\n" + "- a\n" * 30_000,
        "a: &a [" + "x, " * 5_000 + "]\nby: [*a, *a, *a, *a]\n# " + "x" * 50_000,
    ],
    ids=["flow", "block", "aliases"],
)
def test_a_long_text_over_the_limit_is_refused_before_the_slow_parser_starts(text, monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_DOCUMENT_VALUES", "20000")
    monkeypatch.delattr("fairchecks._spec.yaml._compose")
    with pytest.raises(fc.SpecError, match=r"line \d+.*over 20,000 values"):
        fc.Suite.from_yaml(text)


def test_a_long_text_at_the_limit_is_read(monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_DOCUMENT_VALUES", "8")
    check = "{criterion: demographic_parity, by: g, prediction: p, min_ratio: 0.8}"
    assert fc.Suite.from_yaml(f"name: {'a, ' * 20_000}b\nchecks: [{check}]\n").checks
