"""What else pandera does with a model still works once it has a fairness check."""

import pandera.pandas
import pandera.polars
import pandera.typing
import pandera.typing.polars
import pydantic
import pytest
from pandera.errors import SchemaDefinitionError, SchemaError, SchemaErrors

import fairchecks.pandera
from fairchecks.pandera._gate import IS_OLD
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR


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


@pytest.mark.slow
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
