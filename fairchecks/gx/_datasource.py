"""A GX data source for Polars and Arrow tables. Its type's name is stored in users' projects."""

from collections.abc import MutableSequence, Sequence
from typing import Any, ClassVar, Literal

import pandas as pd
from great_expectations.datasource.fluent import BatchRequest, DataAsset, Datasource
from great_expectations.datasource.fluent.pandas_datasource import DataFrameAsset
from great_expectations.exceptions.exceptions import BuildBatchRequestError

from fairchecks.gx._engine import PolarsExecutionEngine


class TableAsset(DataFrameAsset):
    """A table that is passed to each run, as the batch parameter `dataframe`."""

    def build_batch_request(
        self, options: Any = None, batch_slice: Any = None, partitioner: Any = None
    ) -> BatchRequest[Any]:
        """Do as for a pandas frame, which is the only type that GX's own asset lets by."""
        if not options or set(options) != {"dataframe"}:
            raise BuildBatchRequestError(
                message="Pass the table as batch_parameters={'dataframe': table}, and nothing else."
            )
        request = super().build_batch_request(
            {"dataframe": pd.DataFrame()}, batch_slice, partitioner
        )
        request.options["dataframe"] = options["dataframe"]
        return request

    def _validate_batch_request(self, batch_request: BatchRequest[Any]) -> None:
        options = dict.fromkeys(batch_request.options, pd.DataFrame())
        super()._validate_batch_request(batch_request.copy(update={"options": options}))


class PolarsDatasource(Datasource[TableAsset, PolarsExecutionEngine]):
    """Polars and Arrow tables. Add one with `context.data_sources.add_fairchecks_polars(name)`."""

    asset_types: ClassVar[Sequence[type[DataAsset[Any, Any]]]] = [TableAsset]

    type: Literal["fairchecks_polars"] = "fairchecks_polars"
    assets: MutableSequence[TableAsset] = []  # noqa: RUF012  (pydantic copies defaults)

    @property
    def execution_engine_type(self) -> Any:
        """The engine that runs this source's batches."""
        return PolarsExecutionEngine

    def get_execution_engine(self) -> PolarsExecutionEngine:
        """Give each batch an engine of its own, so that no run can see another's table."""
        return PolarsExecutionEngine()

    def test_connection(self, test_assets: bool = True) -> None:
        """Do nothing: there is no connection."""

    def add_dataframe_asset(
        self, name: str, batch_metadata: dict[str, Any] | None = None
    ) -> TableAsset:
        """Add an asset whose table is passed to each run."""
        return self._add_asset(
            TableAsset(name=name, type="dataframe", batch_metadata=batch_metadata or {})
        )
