"""A pandera schema and a GX suite with windows, an own metric and a waiver. They never change."""

import json
import pickle
from pathlib import Path

import great_expectations as gx
import pandera.polars as pa
import pytest

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera

FOLDER = Path(__file__).parent / "v4-integrations"
SUITE = fc.Suite.from_yaml(FOLDER / "suite.yaml")


@pytest.mark.newest
@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_pandera_schema_opens(form):
    schema = getattr(pa.DataFrameSchema, f"from_{form}")(FOLDER / f"pandera.{form}")
    assert schema.checks == fairchecks.pandera.checks(SUITE)


@pytest.mark.newest
def test_pickled_pandera_checks_open():
    checks = pickle.loads((FOLDER / "pandera.pickle").read_bytes())
    assert checks == fairchecks.pandera.checks(SUITE)


def test_a_gx_suite_opens():
    suite = gx.ExpectationSuite(**json.loads((FOLDER / "gx_suite.json").read_text()))
    assert suite.expectations == fairchecks.gx.expectations(SUITE)
