import great_expectations as gx
import pandas as pd
import pytest
from great_expectations.data_context.types.base import ProgressBarsConfig

import fairchecks.gx


@pytest.fixture(autouse=True)
def pandas_without_spark(monkeypatch):
    """PySpark patches pandas to take `Series[...]`, which fails for users who lack it."""
    for kind in (pd.Series, pd.DataFrame):
        monkeypatch.delattr(kind, "__class_getitem__", raising=False)


def suite_of(*expectations):
    return gx.ExpectationSuite(name="suite", expectations=list(expectations))


def whole_table(source):
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")


def quiet(context):
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return context


@pytest.fixture(params=["evaluate", "polars source", "arrow on the polars source", "pandas source"])
def run(request):
    """Validate a Polars table by some expectations, through one of GX's routes."""

    def validate(table, *expectations, **options):
        suite = suite_of(*expectations)
        if request.param == "evaluate":
            return fairchecks.gx.evaluate(table.lazy(), suite, **options)
        sources = quiet(gx.get_context(mode="ephemeral")).data_sources
        if request.param == "pandas source":
            source, table = sources.add_pandas("source"), table.to_pandas()
        else:
            source = sources.add_fairchecks_polars("source")
            table = table.to_arrow() if "arrow" in request.param else table.lazy()
        return whole_table(source).get_batch({"dataframe": table}).validate(suite, **options)

    return validate
