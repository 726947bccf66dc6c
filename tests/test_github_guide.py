"""The steps of the workflow in the guide, run by bash as GitHub runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT


def run_job(job, folder):
    """Return the status of each named step, and the summary."""
    page = (ROOT / "docs/guides/github-actions.md").read_text(encoding="utf-8")
    (text,) = re.findall(r"^```yaml.*?\n(.*?)^```", page, re.M | re.S)
    steps = [step["run"] for step in yaml.safe_load(text)["jobs"][job]["steps"] if "name" in step]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(folder / "summary")}
    runs = [subprocess.run(["bash", "-e", "-c", step], cwd=folder, env=env) for step in steps]
    return [run.returncode for run in runs], (folder / "summary").read_text(encoding="utf-8")


@pytest.mark.newest
@pytest.mark.parametrize(
    ("table", "status", "words"), [(FAIR, 0, "1 passed"), (FAIR.drop("g"), 2, "could not run")]
)
def test_the_job_has_the_status_of_the_command_and_a_summary(tmp_path, table, status, words):
    table.write_parquet(tmp_path / "decisions.parquet")
    FOUR_FIFTHS.to_yaml(tmp_path / "suite.yaml")
    statuses, summary = run_job("fairness", tmp_path)
    assert statuses == [status, 0]
    assert words in summary


@pytest.mark.newest
def test_a_commit_that_loosens_the_suite_fails_its_job(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=tests", "-c", "user.email=tests@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for suite in (FOUR_FIFTHS, fc.Suite(FOUR_FIFTHS.checks, min_group_share=0.2)):
        suite.to_yaml(tmp_path / "suite.yaml")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", "Change the suite"], check=True)
    statuses, summary = run_job("strictness", tmp_path)
    assert statuses == [1]
    assert "**Looser:** min_group_share was set to 0.2." in summary
