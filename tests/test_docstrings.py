"""Every public function has an example, which runs, and `help` shows what a check takes."""

import doctest
import inspect
import pydoc
from importlib import import_module
from pathlib import Path

import duckdb
import pytest

import fairchecks as fc
from fairchecks._metrics.registry import METRICS
from fairchecks._spec.check import CRITERIA, takes
from fairchecks._spec.options import OPTIONS

PARTS = ("analysis", "contracts", "dagster", "gx", "pandera", "sql", "testing")
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fc, *(import_module(f"fairchecks.{part}") for part in PARTS))
    for name in module.__all__
}
DOCUMENTED = {
    name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or ">>>" in each.__doc__
}
CONTRACT = """\
apiVersion: v3.1.0
kind: DataContract
id: loans
version: 1.0.0
status: active
schema:
  - name: loans
    properties:
      - {name: sex, logicalType: string}
      - {name: paid, logicalType: boolean}
      - {name: score, logicalType: number, physicalType: double}
"""


def run(example, names):
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(example), names, "example", None, 0)
    assert test.examples
    assert not doctest.DocTestRunner(verbose=False).run(test).failed


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_runs_on_the_table_that_the_package_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loans.odcs.yaml").write_text(CONTRACT)
    names = {}
    for example in doctest.DocTestParser().get_examples(fc.__doc__):
        exec(example.source, names)
    with duckdb.connect() as connection:
        connection.register("loans", names["table"].to_arrow())
        run(DOCUMENTED[name], names | {"connection": connection})


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_constructor_shows_exactly_the_options_that_it_takes(criterion):
    metrics = METRICS if not CRITERIA[criterion] else [None]
    taken = {name for name in OPTIONS if any(takes(criterion, metric, name) for metric in metrics)}
    assert inspect.signature(getattr(fc, criterion)).parameters.keys() - {"metric"} == taken


def test_help_explains_a_checks_own_options_and_no_others():
    text = pydoc.render_doc(fc.calibration, renderer=pydoc.plaintext)
    assert f"max_error: {OPTIONS['max_error'].meaning}" in text
    assert "min_ratio" not in text
