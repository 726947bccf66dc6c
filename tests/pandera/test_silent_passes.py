"""Each way in which pandera lets an unfair table through, shown on a plain check and on ours."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandera.polars as pa
import polars as pl
import pytest
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaDefinitionError, SchemaError

import fairchecks as fc
from fairchecks.pandera import checks
from fairchecks.pandera._gate import IS_OLD
from tests.helpers import FOUR_FIFTHS, UNFAIR, confusions, python, selections
from tests.pandera.conftest import switch

GATED = pa.DataFrameSchema(checks=checks(FOUR_FIFTHS))
PLAIN = pa.DataFrameSchema(
    checks=pa.Check(lambda data: FOUR_FIFTHS.evaluate(data.lazyframe).passed)
)


def fails(schema, table, **options):
    try:
        schema.validate(table, **options)
    except SchemaError:
        return True
    return False


def test_a_lazy_frame_is_checked_with_no_setting():
    assert fails(PLAIN, UNFAIR)
    assert not fails(PLAIN, UNFAIR.lazy())
    assert fails(GATED, UNFAIR.lazy())


def test_switching_backends_after_the_schema_was_used_changes_nothing():
    try:
        for narwhals in (False, True, False):
            switch(narwhals)
            assert fails(GATED, UNFAIR.lazy())
    finally:
        switch(False)


@pytest.mark.parametrize("sampling", [{"head": 100}, {"tail": 100}, {"sample": 100}])
def test_sampling_does_not_shrink_the_table(sampling):
    table = selections(a=(45, 50), b=(5, 50))
    assert not fails(PLAIN, table, **sampling)
    assert fails(GATED, table, **sampling)


def test_head_judges_the_whole_table_in_every_library(host):
    schema = host.pa.DataFrameSchema(checks=checks(FOUR_FIFTHS))
    with pytest.raises(SchemaError, match="12 of 40"):
        schema.validate(host.of(UNFAIR), head=2)


def test_dropping_rows_is_refused(host):
    pa = host.pa
    dropping = {"p": pa.Column(int, pa.Check.gt(0), drop_invalid_rows=True)}
    for options in ({"drop_invalid_rows": True}, {"columns": dropping}):
        schema = pa.DataFrameSchema(checks=checks(FOUR_FIFTHS), **options)
        with pytest.raises(SchemaDefinitionError, match="drop_invalid_rows"):
            schema.validate(host.of(UNFAIR), lazy=True)


def test_an_undefined_gap_is_not_a_null_that_passes():
    null = pa.Check(lambda data: data.lazyframe.select(pl.lit(None, pl.Boolean)))
    table = confusions(a=(5, 5, 5, 5), b=(0, 0, 5, 5))
    undefined = fc.equal_opportunity(by="g", label="y", prediction="p", max_difference=0.1)
    assert not fails(pa.DataFrameSchema(checks=null), table)
    assert fails(pa.DataFrameSchema(checks=checks(undefined)), table)


def test_a_check_on_a_column_is_refused_and_not_skipped(host):
    column = host.pa.Column(checks=checks(FOUR_FIFTHS), name="p", required=False)
    for schema in (column, host.pa.DataFrameSchema({"absent": column})):
        with pytest.raises(SchemaDefinitionError, match="cannot belong to one column"):
            schema.validate(host.of(UNFAIR))


@pytest.mark.newest
def test_a_saved_schema_does_not_load_without_fairchecks(tmp_path):
    GATED.to_yaml(tmp_path / "schema.yaml")
    script = "import pandera.polars as pa; pa.DataFrameSchema.from_yaml('schema.yaml')"
    assert "no attribute 'fairness'" in python("-c", script, cwd=tmp_path).stderr


CHECKS_OFF = [{"validation_enabled": False}, {"validation_depth": ValidationDepth.SCHEMA_ONLY}]


@pytest.mark.parametrize("setting", CHECKS_OFF)
def test_a_user_who_switches_checks_off_is_obeyed_and_warned(host, setting):
    schema = host.pa.DataFrameSchema(checks=checks(FOUR_FIFTHS))
    if IS_OLD:  # where the setting may be another thread's
        with config_context(**setting):
            assert fails(schema, host.of(UNFAIR))
        return
    with config_context(**setting), pytest.warns(fc.FairnessWarning, match=next(iter(setting))):
        assert not fails(schema, host.of(UNFAIR))


@pytest.mark.parametrize("setting", CHECKS_OFF)
@pytest.mark.parametrize("table", [UNFAIR, UNFAIR.lazy(), pl.DataFrame()])
def test_a_thread_that_switches_checks_off_leaves_the_gates_of_others_on(setting, table):
    other = config_context(**setting)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(other.__enter__).result()
        try:
            assert fails(GATED, table)
        finally:
            thread.submit(other.__exit__, None, None, None).result()


@pytest.mark.parametrize("setting", ["ENABLED=False", "DEPTH=SCHEMA_ONLY"])
def test_the_environment_switches_checks_off_in_every_version(monkeypatch, setting):
    monkeypatch.setenv(*f"PANDERA_VALIDATION_{setting}".split("="))
    script = """
import polars as pl, pandera.polars as pa, fairchecks as fc, fairchecks.pandera
held = fairchecks.pandera.checks(fc.demographic_parity(by="g", prediction="p", min_ratio=0.8))
pa.DataFrameSchema(checks=held).validate(pl.DataFrame({"g": ["a", "b"], "p": [1, 0]}))
"""
    run = python("-c", script)
    assert run.returncode == 0
    assert f"not run, because pandera has validation_{setting.split('=')[0].lower()}" in run.stderr


def test_data_only_still_gates(host):
    with config_context(validation_depth=ValidationDepth.DATA_ONLY):
        assert fails(host.pa.DataFrameSchema(checks=checks(FOUR_FIFTHS)), host.of(UNFAIR))


def test_a_pandera_that_swallows_the_failure_of_an_unfair_table_is_refused(monkeypatch):
    wrapped = pa.DataFrameSchema.validate

    def lenient(schema, table, **options):
        with suppress(SchemaError):
            return wrapped(schema, table, **options)

    monkeypatch.setattr(pa.DataFrameSchema, "validate", lenient)
    with pytest.raises(SchemaDefinitionError, match="would skip fairness checks"):
        checks(FOUR_FIFTHS)


def test_where_the_wrapper_has_no_hold_the_user_gets_an_error(monkeypatch):
    monkeypatch.setattr(pa.DataFrameSchema, "validate", pa.DataFrameSchema.validate.__wrapped__)
    with pytest.raises(SchemaDefinitionError, match="would skip fairness checks"):
        checks(FOUR_FIFTHS)
    with pytest.raises(SchemaDefinitionError, match="not supported"):
        GATED.validate(UNFAIR)


BARE = FOUR_FIFTHS.checks[0]
WRAPPED = checks(FOUR_FIFTHS)


@pytest.mark.parametrize(
    "checks",
    [
        [pa.Check(lambda _: True), WRAPPED],
        [[tuple(WRAPPED)]],
        {"fair": WRAPPED[0]},
        [BARE],
        BARE,
        [FOUR_FIFTHS],
        FOUR_FIFTHS,
        FOUR_FIFTHS.checks,
        [BARE.to_dict()],
        [pa.Check(FOUR_FIFTHS, name="fair")],
    ],
)
def test_a_check_that_pandera_would_pass_over_is_refused(checks):
    with pytest.raises(SchemaDefinitionError, match="would skip a fairness check"):
        pa.DataFrameSchema(checks=checks).validate(UNFAIR.lazy())


def test_a_generator_of_checks_serves_every_table():
    schema = pa.DataFrameSchema(checks=(check for check in WRAPPED))
    for _ in range(2):
        with pytest.raises(SchemaError, match="30.0%"):
            schema.validate(UNFAIR.lazy())


def test_a_bare_check_is_refused_though_the_integration_was_never_imported():
    script = """
import pandera.polars as pa, polars as pl, fairchecks as fc
check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)
pa.DataFrameSchema(checks=[check]).validate(pl.LazyFrame({"g": ["a", "b"], "p": [0, 1]}))
"""
    assert "would skip a fairness check" in python("-c", script).stderr


@pytest.mark.parametrize("holder", [deque, lambda found: dict(enumerate(found)).values()])
def test_checks_in_any_collection_are_run(holder):
    assert fails(pa.DataFrameSchema(checks=holder(checks(FOUR_FIFTHS))), UNFAIR.lazy())


@pytest.mark.parametrize(
    "item",
    [deque(checks(FOUR_FIFTHS)), iter(checks(FOUR_FIFTHS)), FOUR_FIFTHS.validate, "suite.yaml"],
)
def test_what_stands_for_a_suite_among_the_checks_is_refused(item):
    with pytest.raises(SchemaDefinitionError, match="would skip"):
        pa.DataFrameSchema(checks=[item]).validate(UNFAIR.lazy())
