import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import narwhals as nw
import pandera.polars as pa
import polars as pl
import pytest
from pandera.config import reset_config_context
from pandera.errors import (
    SchemaDefinitionError,
    SchemaError,
    SchemaErrorReason,
    SchemaErrors,
    SchemaWarning,
)
from pandera.typing.polars import LazyFrame

import fairchecks as fc
from fairchecks.pandera import FairnessCheck, checks
from fairchecks.pandera._gate import IS_OLD
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, Watched, people, selections, succeeds

TWO_LOW = selections(a=(30, 40), b=(10, 40), c=(5, 40), d=(29, 40))


def rows(frame):
    return nw.from_native(frame).lazy().collect().rows(named=True)


def test_a_schema_passes_a_fair_table_and_fails_an_unfair_one_with_the_gates_message(host):
    schema = host.pa.DataFrameSchema({"p": host.pa.Column(int)}, checks=checks(FOUR_FIFTHS))
    assert type(schema.validate(host.of(FAIR))) is type(host.of(FAIR))
    with pytest.raises(SchemaError) as caught:
        schema(host.of(UNFAIR))
    (expected,) = FOUR_FIFTHS.evaluate(UNFAIR).results
    assert expected.message in str(caught.value)
    assert (caught.value.result, caught.value.schema) == (expected, schema)
    assert caught.value.reason_code == SchemaErrorReason.DATAFRAME_CHECK


def test_each_offending_group_is_one_failure_case(host):
    schema = host.pa.DataFrameSchema(checks=checks(FOUR_FIFTHS))
    expected = ["g='b': selection rate 25.0% (10 of 40)", "g='c': selection rate 12.5% (5 of 40)"]
    for lazy, error in ((False, SchemaError), (True, SchemaErrors)):
        with pytest.raises(error) as caught:
            schema.validate(host.of(TWO_LOW), lazy=lazy)
        cases = rows(caught.value.failure_cases)
        assert [case["failure_case"] for case in cases] == expected
        assert not any(isinstance(case.get("index"), int) for case in cases)


def test_lazy_collects_fairness_failures_beside_the_other_errors(host):
    columns = {"p": host.pa.Column(int, host.pa.Check.lt(1)), "absent": host.pa.Column(int)}
    with pytest.raises(SchemaErrors, match="12.5% for 'c'") as caught:
        host.pa.DataFrameSchema(columns, checks(FOUR_FIFTHS)).validate(host.of(TWO_LOW), lazy=True)
    found = [case["check"] for case in rows(caught.value.failure_cases)]
    assert found.count(FOUR_FIFTHS.names[0]) == 2
    assert "column_in_dataframe" in found
    assert ("less_than(1)" in found) == (host.kind != "lazy")


def test_other_checks_on_the_table_keep_their_numbers(backend):
    schema = pa.DataFrameSchema(checks=[*checks(FOUR_FIFTHS), pa.Check(lambda _: False, name="no")])
    with pytest.raises(SchemaErrors) as caught:
        schema.validate(UNFAIR, lazy=True)
    numbers = {case["check"]: case["check_number"] for case in rows(caught.value.failure_cases)}
    assert numbers == {FOUR_FIFTHS.names[0]: 0, "no": 1}


def test_lazy_keeps_other_errors_when_the_table_is_fair(host):
    schema = host.pa.DataFrameSchema({"absent": host.pa.Column(int)}, checks=checks(FOUR_FIFTHS))
    with pytest.raises(SchemaErrors, match="absent"):
        schema.validate(host.of(FAIR), lazy=True)


def test_an_inconclusive_check_fails_with_its_reason(host):
    with pytest.raises(SchemaErrors) as caught:
        host.pa.DataFrameSchema(checks=checks(FOUR_FIFTHS)).validate(
            host.of(FAIR.clear()), lazy=True
        )
    assert "empty_table" in rows(caught.value.failure_cases)[0]["failure_case"]


def test_a_check_that_cannot_run_is_an_error_that_hides_no_other_verdict(host):
    broken = fc.demographic_parity(by="gg", prediction="p", min_ratio=0.8, severity="warning")
    schema = host.pa.DataFrameSchema(checks=checks(broken) + checks(FOUR_FIFTHS))
    with pytest.raises(SchemaErrors, match="no column 'gg'") as caught:
        schema.validate(host.of(UNFAIR), lazy=True)
    assert caught.value.error_counts == {"CHECK_ERROR": 1, "DATAFRAME_CHECK": 1}


def test_a_warning_check_warns_and_an_info_check_is_quiet(host):
    def run(severity):
        check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8, severity=severity)
        return host.pa.DataFrameSchema(checks=checks(check)).validate(host.of(UNFAIR))

    with pytest.warns(SchemaWarning, match="30.0% for 'b'") as caught:
        run("warning")
    assert (caught[0].filename, len(caught)) == (__file__, 1)
    assert len(rows(run("info"))) == 120


def test_panderas_own_raise_warning_is_respected():
    check = FairnessCheck(FOUR_FIFTHS, raise_warning=True)
    for held in (check, FairnessCheck([check])):
        with pytest.warns(fc.FairnessWarning):
            pa.DataFrameSchema(checks=held).validate(UNFAIR)


@pytest.mark.parametrize("by_path", [False, True])
def test_a_model_keeps_its_parents_suite_by_listing_it(tmp_path, by_path):
    FOUR_FIFTHS.to_yaml(path := str(tmp_path / "suite.yaml"))

    class Parent(pa.DataFrameModel):
        class Config:
            fairness = path if by_path else FOUR_FIFTHS

    class Child(Parent):
        class Config:
            fairness = (Parent.Config.fairness, NAMED.checks[1])

    with pytest.raises(SchemaError, match="ratio of 0.500"):
        Child.validate(UNFAIR)


def test_the_table_is_judged_as_pandera_hands_it_on():
    schema = pa.DataFrameSchema({"p": pa.Column(int, default=0)}, checks(FOUR_FIFTHS))
    with pytest.raises(SchemaError, match="12 of 40"):
        schema.validate(UNFAIR.lazy().with_columns(pl.col("p").replace(0, None)))


CHECK = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)


@pytest.mark.parametrize(
    "declared",
    [FOUR_FIFTHS, CHECK, [CHECK], CHECK.to_dict(), FOUR_FIFTHS.to_dict(), checks(FOUR_FIFTHS)],
    ids=["suite", "check", "list", "check's keys", "suite's keys", "pandera checks"],
)
def test_a_model_takes_a_check_or_a_suite_in_its_config(host, declared):
    class Decisions(host.pa.DataFrameModel):
        p: int

        class Config:
            fairness = declared

    class Child(Decisions):
        g: str

    Decisions.validate(host.of(FAIR))
    with pytest.raises(SchemaError, match="12 of 40"):
        Child.validate(host.of(UNFAIR))


def test_check_types_gates_a_function(host):
    class Decisions(host.pa.DataFrameModel):
        class Config:
            fairness = FOUR_FIFTHS

    typing = pytest.importorskip(host.pa.__name__.replace(".", ".typing."))
    frame = getattr(typing, {"lazy": "LazyFrame", "arrow": "Table"}.get(host.kind, "DataFrame"))

    @pa.check_types
    def decide(table) -> frame[Decisions]:
        return host.of(table)

    assert len(rows(decide(FAIR))) == 120
    with pytest.raises(SchemaError, match="12 of 40"):
        decide(UNFAIR)


def test_a_model_takes_the_path_of_a_suite(tmp_path):
    FOUR_FIFTHS.to_yaml(tmp_path / "suite.yaml")

    class Decisions(pa.DataFrameModel):
        class Config:
            fairness = tmp_path / "suite.yaml"

    @pa.check_types
    def publish(table: LazyFrame[Decisions]):
        raise AssertionError("published")

    with pytest.raises(SchemaError):
        publish(UNFAIR.lazy())


NAMED = fc.Suite(
    [
        fc.demographic_parity(min_ratio=0.8, name="four-fifths", expected_groups=["a", "b"]),
        fc.demographic_parity(max_difference=0.5, reference="a", name="NO"),
    ],
    by="g",
    prediction="p",
)
ROUTES = {
    "pickle": lambda schema: pickle.loads(pickle.dumps(schema)),
    "copy": copy.deepcopy,
    "yaml": lambda schema: type(schema).from_yaml(schema.to_yaml()),
    "json": lambda schema: type(schema).from_json(schema.to_json()),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("whole", [False, True], ids=["each check", "whole suite"])
def test_a_schema_with_named_checks_round_trips(host, route, whole):
    if host.kind == "arrow" and route in ("yaml", "json"):
        route = "pickle"  # pandera cannot write a PyArrow schema as text
    held = [FairnessCheck(NAMED)] if whole else checks(NAMED)
    schema = host.pa.DataFrameSchema({"p": host.pa.Column(int)}, checks=held)
    if IS_OLD and route in ("yaml", "json"):
        with pytest.raises(SchemaDefinitionError, match="without its fairness checks"):
            ROUTES[route](schema)
        return
    loaded = ROUTES[route](ROUTES[route](schema))
    assert loaded.checks == schema.checks != checks(FOUR_FIFTHS)
    with pytest.raises(SchemaError, match="four-fifths"):
        loaded.validate(host.of(UNFAIR))


@pytest.mark.newest
def test_a_generated_script_keeps_the_checks():
    names = {}
    exec(pa.DataFrameSchema(checks=checks(NAMED)).to_script(), names)
    with pytest.raises(SchemaError, match="four-fifths"):
        names["schema"].validate(UNFAIR.lazy())


def test_the_checks_of_one_schema_share_one_scan_and_the_frame_stays_lazy(backend):
    suite = fc.Suite(
        [fc.equalized_odds(by=by) for by in "ghijk"], label="y", prediction="p", max_difference=0.9
    )
    watched = Watched(people())
    schema = pa.DataFrameSchema({"ssn": pa.Column(int)}, checks=checks(suite))
    assert isinstance(schema.validate(watched.frame), pl.LazyFrame)
    assert watched.scans == [set("ghijkyp")]


def test_a_lazy_frame_whose_file_changed_is_read_again(tmp_path):
    FAIR.write_csv(tmp_path / "t.csv")
    frame, schema = pl.scan_csv(tmp_path / "t.csv"), pa.DataFrameSchema(checks=checks(FOUR_FIFTHS))
    schema.validate(frame)
    UNFAIR.write_csv(tmp_path / "t.csv")
    with pytest.raises(SchemaError):
        schema.validate(frame)


def test_other_data_checks_stay_off_on_a_lazy_frame_as_pandera_has_it(backend):
    columns = {"p": pa.Column(int, pa.Check.gt(5))}
    for held in ([], checks(FOUR_FIFTHS)):
        assert pa.DataFrameSchema(columns, held).validate(FAIR.lazy()).collect().equals(FAIR)


def test_a_pandas_table_remembers_the_whole_schema():
    import pandera.pandas

    schema = pandera.pandas.DataFrameSchema(checks=checks(FOUR_FIFTHS))
    assert schema.validate(FAIR.to_pandas()).pandera.schema is schema


@pytest.mark.newest
def test_a_library_that_is_imported_later_is_gated_too():
    script = """
import sys, fairchecks as fc, fairchecks.pandera
held = fairchecks.pandera.checks(fc.demographic_parity(by="g", prediction="p", min_ratio=0.8))
assert "pandera.api.pyarrow.container" not in sys.modules
import pyarrow, pandera.pyarrow as pa
try:
    pa.DataFrameSchema(checks=held).validate(pyarrow.table({"g": ["a", "b"], "p": [1, 0]}))
except Exception as error:
    print(error.result.verdict)
"""
    assert succeeds("-c", script) == "fail\n"


@pytest.fixture
def own_config():
    """The threads of an old pandera leave its settings changed."""
    yield
    reset_config_context()


def test_threads_do_not_disturb_each_other(own_config):
    gated = pa.DataFrameSchema(checks=checks(FOUR_FIFTHS))
    # Threads make an old pandera run or skip its own data checks at random, without fairchecks too.
    plain = pa.DataFrameSchema({"p": pa.Column(int, None if IS_OLD else pa.Check.gt(5))})
    jobs = [(gated, FAIR, True), (gated, UNFAIR, False), (plain, UNFAIR, True)] * 30

    def passes(job):
        try:
            return job[0].validate(job[1].lazy()) is not None
        except SchemaError:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(passes, jobs)) == [job[2] for job in jobs]
