import re
import subprocess
import sys
import tomllib
import zipfile

import pytest

from fairchecks._util.extras import SUPPORTED
from tests.helpers import FOUR_FIFTHS, ROOT, UNFAIR, python, succeeds


def test_importing_loads_no_extra_and_nothing_slow():
    loaded = set(
        succeeds("-c", "import sys; from fairchecks import Suite; print(*sys.modules)").split()
    )
    assert not loaded & {"pandas", "pandera", "great_expectations", "scipy", "rich", "pyarrow"}


def test_judging_polars_and_arrow_tables_does_not_load_pandas(tmp_path):
    UNFAIR.write_parquet(tmp_path / "t.parquet")
    script = f"""
import sys, polars as pl, fairchecks as fc
sys.modules["pandas"] = None
for table in (pl.scan_parquet("t.parquet"), pl.read_parquet("t.parquet").to_arrow()):
    print(fc.Suite.from_dict({FOUR_FIFTHS.to_dict()}).evaluate(table).results[0].verdict)
"""
    assert succeeds("-c", script, cwd=tmp_path).split() == ["fail", "fail"]


@pytest.mark.parametrize(("extra", "host"), [("pandera", "pandera"), ("gx", "great_expectations")])
def test_a_missing_extra_names_its_install_command(extra, host):
    run = python("-c", f"import sys; sys.modules['{host}'] = None; import fairchecks.{extra}")
    assert f"pip install 'fairchecks[{extra}]'" in run.stderr


@pytest.mark.parametrize(
    ("package", "version", "code", "words"),
    [
        ("apache-airflow", "2.10.5", "from fairchecks.airflow import FairnessCheckOperator", "3.0"),
        ("apache-airflow", "2.10.5", "import fairchecks.airflow._decorator", "of its own"),
        ("pandera", "0.25.0", "import fairchecks.pandera", "from 0.26 and before 1"),
        ("great-expectations", "2.0.0rc1", "import fairchecks.gx", "'great-expectations<2'"),
    ],
)
def test_an_unsupported_version_is_named_and_the_extra_is_not_advised(
    tmp_path, package, version, code, words
):
    record = tmp_path / f"{package.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    error = python("-c", code, cwd=tmp_path).stderr.splitlines()[-1]
    assert f"but {version} is installed" in error
    assert words in error
    assert "fairchecks[" not in error


def test_the_supported_versions_are_those_of_the_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"].values()
    declared = {re.sub(r"\[.*\]", "", each) for extra in extras for each in extra}
    ranges = {f"{p}>={old}" + (f",<{new}" if new else "") for p, old, new in SUPPORTED.values()}
    assert ranges - declared == set()


@pytest.mark.newest
def test_the_wheel_holds_the_package_alone_and_runs_outside_the_checkout(tmp_path):
    succeeds("-m", "build", "--installer=uv", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"fairchecks"}
    assert "fairchecks/py.typed" in names
    assert "fairchecks/_report/templates/style.css" in names
    succeeds("-m", "uv", "venv", "--python", sys.executable, tmp_path / "env")
    succeeds("-m", "uv", "pip", "install", "--python", tmp_path / "env", wheel)
    FOUR_FIFTHS.to_yaml(tmp_path / "suite.yaml")
    UNFAIR.write_csv(tmp_path / "t.csv")
    command = [tmp_path / "env/bin/fairchecks", "validate", "t.csv", "--suite", "suite.yaml"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (1, "")
    assert "12 of 40" in run.stdout
    page = subprocess.run([*command, "--format=html"], cwd=tmp_path, capture_output=True, text=True)
    assert (page.returncode, "fairchecks[plots]" in page.stdout) == (1, True)


def test_a_host_that_exits_on_import_does_not_look_like_a_pass(tmp_path):
    (tmp_path / "great_expectations.py").write_text("raise SystemExit(0)")
    run = python("-c", "import fairchecks.gx", cwd=tmp_path)
    assert run.returncode == 1
    assert "would look like a pass" in run.stderr
