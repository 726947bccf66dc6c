"""The steps of the workflow in the guide, run by bash as GitHub runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR


@pytest.mark.newest
@pytest.mark.parametrize(
    ("table", "status", "words"),
    [(FAIR, 0, "1 passed"), (UNFAIR, 1, "12 of 40"), (FAIR.drop("g"), 2, "could not run")],
)
def test_the_job_fails_unless_the_table_passes_and_has_a_summary(tmp_path, table, status, words):
    page = (ROOT / "docs/guides/github-actions.md").read_text(encoding="utf-8")
    (text,) = re.findall(r"^```yaml.*?\n(.*?)^```", page, re.M | re.S)
    steps = [
        step["run"] for step in yaml.safe_load(text)["jobs"]["fairness"]["steps"] if "name" in step
    ]
    table.write_parquet(tmp_path / "decisions.parquet")
    FOUR_FIFTHS.to_yaml(tmp_path / "suite.yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    runs = [subprocess.run(["bash", "-e", "-c", step], cwd=tmp_path, env=env) for step in steps]
    assert [run.returncode for run in runs] == [status, 0]
    assert words in (tmp_path / "summary").read_text(encoding="utf-8")
