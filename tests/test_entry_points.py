"""Every criterion gives the same verdict and figures through every entry point."""

import json

import great_expectations as gx
import pandera.polars as pa
import polars as pl
import pytest
from pandera.errors import SchemaError

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks._metrics.registry import METRICS
from fairchecks._spec.check import CRITERIA
from fairchecks.testing import assert_fair
from tests.helpers import approximately, people, python

# From the product's own tables, so that a new criterion or metric joins by itself.
DECLARED = [{"criterion": name} for name, metrics in CRITERIA.items() if metrics]
DECLARED += [{"criterion": "parity", "metric": name} for name in METRICS]
DECLARED += [
    {"criterion": "demographic_parity", "kind": kind} for kind in ("top", "search", "odds")
]
DECLARED += [{"criterion": "performance", "metric": "false_positive_rate"}]
LIMITS = ("max_difference", "max_error", "max_strength", "max_flip_rate", "max_value")
OWN_LIMITS = {
    "calibration": "max_error",
    "proxy": "max_strength",
    "counterfactual_fairness": "max_flip_rate",
    "performance": "max_value",
    "representation": "min_ratio",
}
ROLES = {
    "by": "g",
    "label": "y",
    "prediction": "p",
    "score": "s",
    "features": ["n", "x"],
    "counterfactual": "q",
}
OPTIONS = {
    "pass": dict.fromkeys(LIMITS, 0.99),
    "fail": dict.fromkeys(LIMITS, 1e-6),
    "inconclusive": dict.fromkeys(LIMITS, 0.99)
    | {"confidence": 0.95, "expected_groups": ["nobody"]},
}
TABLE = people(400).with_columns(x=pl.col("w") + (pl.col("g") == "a"), q=pl.col("s") >= 0.4)
TABLE = TABLE.with_columns(query=pl.int_range(400) // 8)
TABLE = TABLE.with_columns(rank=pl.col("s").rank("min", descending=True).over("query"))
TABLE = TABLE.with_columns(b=0.2 + 0.6 * (pl.col("g") == "a"))
RANKS = {"rank": "rank", "query_id": "query"}
KINDS = {
    "exposure": RANKS,
    "top": RANKS | {"top": 3},
    "search": {"by": ["g", "q"], "subgroups": 2, "confidence": 0.95, "min_group_size": 30},
    "odds": {"probabilities": {"a": "b"}},
}


@pytest.mark.parametrize("verdict", OPTIONS)
@pytest.mark.parametrize("declared", DECLARED, ids=lambda check: "-".join(check.values()))
def test_every_entry_point_agrees(declared, verdict, cli):
    if declared["criterion"] == "representation":
        declared = declared | {"min_ratio": 0.8, "shares": {"a": 0.9 if verdict == "fail" else 0.1}}
    declared = dict(declared)
    kind = declared.pop("kind", declared["criterion"])
    declared |= KINDS.get(kind, {})
    if kind in ("search", "odds") and verdict == "inconclusive":
        declared |= {"expected_groups": None, "min_group_size": 1000}
    own = OWN_LIMITS.get(kind, "max_difference")
    idle = {limit: None for limit in LIMITS if limit != own}
    suite = fc.Suite(fc.Check(**declared), **ROLES, **OPTIONS[verdict] | idle)
    (expected,) = fc.Report.from_dict(suite.evaluate(TABLE).to_dict()).to_dict()["results"]
    assert expected["verdict"] == verdict
    expected = approximately(expected)

    suite.to_yaml("suite.yaml")
    TABLE.write_csv("table.csv")
    status, out, _ = cli("validate", "table.csv", "--suite", "suite.yaml", "--format", "json")
    assert (status, json.loads(out)["results"]) == (int(verdict != "pass"), [expected])

    gx_suite = gx.ExpectationSuite(name="suite", expectations=fairchecks.gx.expectations(suite))
    (result,) = fairchecks.gx.evaluate(TABLE.to_arrow(), gx_suite).results
    assert result.success == (verdict == "pass")
    assert result.result["details"] == expected | {"groups_not_shown": 0}

    schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
    if verdict == "pass":
        assert schema.validate(TABLE.lazy()).collect().equals(TABLE)
        assert assert_fair(TABLE.to_pandas(), suite).to_dict()["results"] == [expected]
        return
    with pytest.raises(SchemaError) as from_pandera:
        schema.validate(TABLE.lazy())
    assert from_pandera.value.result.to_dict() == expected
    with pytest.raises(AssertionError) as from_pytest:
        assert_fair(TABLE.to_pandas(), suite)
    assert expected["message"] in str(from_pytest.value)


def test_pytest_shows_the_gates_message_and_none_of_its_frames(tmp_path):
    (tmp_path / "test_model.py").write_text("""
import polars as pl, pytest, fairchecks as fc
from fairchecks.testing import assert_fair

@pytest.mark.parametrize("by", ["g", "absent"])
def test_model(by):
    table = pl.DataFrame({"g": ["a", "b"] * 2, "p": [1, 0] * 2})
    assert_fair(table, fc.demographic_parity(by=by, min_ratio=0.8), prediction="p")
""")
    out = python("-m", "pytest", "-p", "no:cacheprovider", cwd=tmp_path).stdout
    assert "2 failed" in out
    assert "0.0% for 'b' (0 of 2)" in out
    assert "no column 'absent'" in out
    assert "fairchecks/" not in out


@pytest.mark.parametrize("kind", ["search", "odds"])
def test_an_expectation_takes_groups_that_overlap(kind):
    check = fairchecks.gx.ExpectDemographicParity(
        prediction="p", max_difference=0.99, **KINDS[kind]
    )
    assert fairchecks.gx.evaluate(TABLE, gx.ExpectationSuite("suite", expectations=[check])).success
