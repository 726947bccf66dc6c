"""What users stored with a release still opens whole. The files here never change."""

import json
import pickle
import shutil
from pathlib import Path

import great_expectations as gx
import pandera.polars as pa
import pytest

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import contracts
from tests.helpers import DRIVERS, approximately, succeeds

V1 = Path(__file__).parent / "v1"
SUITE = fc.Suite.from_yaml(V1 / "suite.yaml")
WORDING = {"message", "notes", "created", "library_version", "method"}


def like(stored, new):
    """The new value with only the keys that the stored one has, apart from wording."""
    if isinstance(stored, dict):
        return {key: like(stored[key], new[key]) for key in stored.keys() - WORDING}
    if isinstance(stored, list):
        return [like(*pair) for pair in zip(stored, new, strict=True)]
    return new


def test_the_script_runs():
    succeeds(V1 / "script.py")


def test_the_suite_gives_the_stored_report_with_its_names_and_digest():
    stored = json.loads((V1 / "report.json").read_text())
    assert like(stored, SUITE.evaluate(DRIVERS).to_dict()) == approximately(like(stored, stored))


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_pandera_schema_opens(form):
    schema = getattr(pa.DataFrameSchema, f"from_{form}")(V1 / f"pandera.{form}")
    assert schema.checks == fairchecks.pandera.checks(SUITE)


def test_a_pickled_suite_and_pandera_checks_open():
    suite, checks = pickle.loads((V1 / "objects.pickle").read_bytes())
    assert suite == SUITE
    with pytest.raises(pa.errors.SchemaErrors) as caught:
        pa.DataFrameSchema(checks=checks).validate(DRIVERS.lazy(), lazy=True)
    assert caught.value.error_counts == {"DATAFRAME_CHECK": 2}


def test_a_gx_suite_opens():
    suite = gx.ExpectationSuite(**json.loads((V1 / "gx_suite.json").read_text()))
    assert suite.expectations == fairchecks.gx.expectations(SUITE)


def test_a_gx_data_source_opens():
    assets = [{"name": "table", "type": "dataframe", "batch_metadata": {}}]
    source = fairchecks.gx.PolarsDatasource(type="fairchecks_polars", name="polars", assets=assets)
    assert source.get_asset_names() == {"table"}


def test_a_contract_opens_and_its_exported_rules_are_found_again(tmp_path):
    path = Path(shutil.copy(V1 / "contract.odcs.yaml", tmp_path))
    assert len(contracts.load(path).checks) == 2
    contracts.export_sql(path)
    assert path.read_text().count("fairchecks-sql") == 2
