"""The ready-made suites and the examples in the docs."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import great_expectations as gx
import jsonschema
import pytest

import fairchecks as fc
import fairchecks.gx
from fairchecks._metrics.registry import METRICS
from fairchecks._spec.check import CRITERIA, OTHER_CRITERION_NAMES, OTHER_METRIC_NAMES
from fairchecks._spec.options import OPTIONS
from fairchecks._util import caps
from tests.generated import READY_MADE, derived
from tests.helpers import ROOT, succeeds

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_derived_files_have_not_drifted(cli):
    for path, data in derived().items():
        assert json.loads(path.read_text()) == data, "Run `make generated`."
    assert json.loads(cli("schema")[1]) == json.loads((ROOT / "docs/suite.schema.json").read_text())


@pytest.mark.parametrize("path", READY_MADE, ids=lambda path: path.stem)
def test_a_ready_made_suite_fits_the_schema_and_loads_from_its_gx_json(path):
    suite = fc.Suite.from_yaml(path)
    jsonschema.validate(suite.to_dict(), json.loads((ROOT / "docs/suite.schema.json").read_text()))
    loaded = gx.ExpectationSuite(**json.loads(path.with_suffix(".gx.json").read_text()))
    assert loaded.expectations == fairchecks.gx.expectations(suite)


BLOCK = re.compile(r"(<!-- not run.*?-->\n)?^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```", re.M | re.S)


@pytest.mark.newest
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    """Titled blocks become files, Python blocks run as one script, and then console blocks run.

    A `text` block must appear in what the script prints, and a console block's output in what its
    command prints. Line breaks and indentation do not count.
    """
    blocks = [
        block[1:] for block in BLOCK.findall(page.read_text(encoding="utf-8")) if not block[0]
    ]
    for folder in ("expectations", "sample_pipelines"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for _, title, body in blocks:
        if title:
            (tmp_path / title).write_text(body, encoding="utf-8")
    script = "\n".join(body for kind, title, body in blocks if kind == "python" and not title)
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    printed = succeeds("page.py", cwd=tmp_path) if script else ""
    for kind, title, body in blocks:
        if kind == "text" and not title:
            assert " ".join(body.split()) in " ".join(printed.split())
        for session in body.split("$ ")[1:] if kind == "console" else []:
            command, _, expected = session.partition("\n")
            path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
            run = subprocess.run(
                command,
                shell=True,
                cwd=tmp_path,
                env=os.environ | path,
                capture_output=True,
                text=True,
            )
            assert run.returncode in (0, 1), run.stderr
            assert " ".join(expected.split()) in " ".join((run.stdout + run.stderr).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def anchors(page):
    """Spell a page's headings as GitHub does in links."""
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_docs_cover_every_flag_and_every_name_of_a_submodule(cli):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    commands = ("validate", "tally", "render", "audit", "contract", "export dbt")
    helps = "".join(cli(*command.split(), "--help")[1] for command in commands)
    flags = set(re.findall(r"--([a-z-]+)", helps)) - {"help"}
    assert "max-missing-days" in flags
    # A flag that is an option's name with hyphens is documented under that option.
    assert [
        f for f in flags if f"--{f}" not in text and f"`{f.replace('-', '_')}" not in text
    ] == []
    modules = ("airflow", "analysis", "contracts", "dagster", "gx", "pandera", "sql", "testing")
    names = [name for each in modules for name in import_module(f"fairchecks.{each}").__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_page_of_limits_gives_each_variable_with_its_default():
    rows = re.findall(
        r"^\| `(\w+)` \| ([\d,]+) ", (ROOT / "docs/reference/limits.md").read_text("utf-8"), re.M
    )
    limits = [each for each in vars(caps).values() if isinstance(each, caps.Cap)]
    assert dict(rows) == {limit.variable: f"{limit.default:,}" for limit in limits}


def test_the_docs_cover_every_name():
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    public = [name for name in fc.__all__ if name != "__version__"]
    assert [n for n in (*CRITERIA, *METRICS, *OPTIONS, *public) if f"`{n}" not in reference] == []
    glossary = re.sub(
        "[ -]", "_", (ROOT / "docs/reference/glossary.md").read_text(encoding="utf-8").lower()
    )
    assert [n for n in (*OTHER_CRITERION_NAMES, *OTHER_METRIC_NAMES) if n not in glossary] == []
