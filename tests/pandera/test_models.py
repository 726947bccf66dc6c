"""What else pandera does with a model still works once it has a fairness check."""

import pandera.pandas
import pandera.polars
import pandera.typing
import pandera.typing.polars
import polars as pl
import pydantic
import pytest
from pandera.errors import SchemaDefinitionError, SchemaError, SchemaErrors

import fairchecks as fc
import fairchecks.pandera
from fairchecks.pandera._gate import IS_OLD
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, succeeds


def model_of(library):
    class Decisions(library.DataFrameModel):
        g: str
        p: int

        class Config:
            fairness = FOUR_FIFTHS

    return Decisions


@pytest.mark.parametrize("library", [pandera.pandas, pandera.polars])
def test_a_field_of_pydantic_is_gated_and_gives_no_warning(library):
    is_pandas = library is pandera.pandas
    frame = pandera.typing.DataFrame if is_pandas else pandera.typing.polars.DataFrame
    batch = pydantic.create_model("Batch", rows=(frame[model_of(library)], ...))
    fair, unfair = (table.to_pandas() if is_pandas else table for table in (FAIR, UNFAIR))
    assert len(batch(rows=fair).rows) == 120
    with pytest.raises(ValueError, match="30.0%"):
        batch(rows=unfair)
    assert len(model_of(library).empty()) == 0


@pytest.mark.filterwarnings("ignore::hypothesis.errors.NonInteractiveExampleWarning")
def test_an_example_has_the_models_columns_and_the_model_keeps_its_check():
    model = model_of(pandera.pandas)
    assert model.example(size=3).shape == (3, 2)
    with pytest.raises(SchemaError, match="30.0%"):
        model.validate(UNFAIR.to_pandas())


@pytest.mark.spark
def test_an_old_pandera_refuses_a_schema_for_spark_and_a_new_one_gates_it(spark):
    import pandera.pyspark

    schema = pandera.pyspark.DataFrameSchema(checks=fairchecks.pandera.checks(FOUR_FIFTHS))
    kind, words = (SchemaDefinitionError, "Upgrade pandera") if IS_OLD else (SchemaError, "30.0%")
    with pytest.raises(kind, match=words):
        schema.validate(spark.createDataFrame(UNFAIR.rows(), UNFAIR.columns))


@pytest.mark.newest
@pytest.mark.spark
def test_a_model_for_spark_gates_with_an_error_that_can_be_read(spark):
    import pandera.pyspark
    from pyspark.sql.types import LongType, StringType

    class Decisions(pandera.pyspark.DataFrameModel):
        g: StringType = pandera.pyspark.Field(isin=["a"])
        p: LongType

        class Config:
            fairness = FOUR_FIFTHS

    fair, unfair = (spark.createDataFrame(table.rows(), table.columns) for table in (FAIR, UNFAIR))
    assert "isin" in str(Decisions.validate(fair).pandera.errors)
    with pytest.raises(SchemaErrors) as caught:
        Decisions.validate(unfair)
    for text in (str(caught.value), str(caught.value.data.pandera.errors)):
        assert "30.0% for 'b'" in text
        assert "isin" in text
    with pytest.raises(SchemaError, match="30.0%"):
        Decisions.to_schema().validate(unfair)


BY_OTHER = fc.Suite(fc.demographic_parity(by="other", prediction="p", min_ratio=0.1))


def heirs(library):
    """Models that have the four-fifths rule only by inheritance."""

    class Shared:
        fairness = FOUR_FIFTHS

    class Other(library.DataFrameModel):
        class Config:
            fairness = BY_OTHER

    class Child(model_of(library)):
        class Config:
            fairness = BY_OTHER

    class Looser(model_of(library)):
        class Config:
            fairness = fc.demographic_parity(by="g", prediction="p", min_ratio=0.1)

    class OfTwo(Other, model_of(library)): ...

    class WithSharedConfig(library.DataFrameModel):
        class Config(Shared):
            strict = False

    class Grandchild(WithSharedConfig): ...

    return [Child, Looser, OfTwo, WithSharedConfig, Grandchild]


@pytest.mark.parametrize("library", [pandera.pandas, pandera.polars])
def test_checks_add_up_over_parents_and_configs(library):
    fair, unfair = (each.with_columns(other=pl.int_range(120) % 2) for each in (FAIR, UNFAIR))
    if library is pandera.pandas:
        fair, unfair = fair.to_pandas(), unfair.to_pandas()
    for model in heirs(library):
        model.validate(fair)
        with pytest.raises(SchemaError, match="30.0%"):
            model.validate(unfair)


def test_a_check_that_a_child_lists_again_runs_once():
    class Child(parent := model_of(pandera.polars)):
        class Config:
            fairness = (parent.Config.fairness, BY_OTHER)

    assert [len(check.suite.checks) for check in Child.to_schema().checks] == [2]


@pytest.mark.newest
@pytest.mark.parametrize("options", [{}, {"strict": "filter"}])
def test_a_generated_model_keeps_the_checks_of_its_schema(options):
    columns = {"g": pandera.polars.Column(str), "p": pandera.polars.Column(int)}
    looser = fc.demographic_parity(by="g", prediction="p", min_ratio=0.1)
    checks = [*fairchecks.pandera.checks(looser), *fairchecks.pandera.checks(FOUR_FIFTHS)]
    schema, names = pandera.polars.DataFrameSchema(columns, checks=checks, **options), {}
    exec(schema.to_script(script_type="model"), names)
    assert names["GeneratedModel"].validate(FAIR).equals(FAIR)
    with pytest.raises(SchemaError, match="30.0%"):
        names["GeneratedModel"].validate(UNFAIR)


MADE_EARLIER = """
import fairchecks as fc
suite = fc.Suite(fc.demographic_parity(by="g", prediction="p", min_ratio=0.8))
import pandera.polars as pa

class Shared:
    fairness = suite

class Decisions(pa.DataFrameModel):
    class Config(Shared): ...

print(len(Decisions.to_schema().checks))
"""


def test_a_suite_that_was_made_before_pandera_was_imported_is_inherited_too():
    assert succeeds("-c", MADE_EARLIER) == "1\n"
