import importlib
import warnings
from types import SimpleNamespace

import polars as pl
import pytest
from pandera.backends.pyarrow.register import register_pyarrow_backends
from pandera.config import set_config

LIBRARIES = {
    "eager": ("polars", lambda table: table),
    "lazy": ("polars", pl.DataFrame.lazy),
    "arrow": ("pyarrow", pl.DataFrame.to_arrow),
    "pandas": ("pandas", pl.DataFrame.to_pandas),
}


def switch(narwhals):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Re-registered")
        set_config(use_narwhals_backend=narwhals)
    register_pyarrow_backends.cache_clear()  # pandera forgets its Arrow checks when it switches


@pytest.fixture(params=["native", "narwhals"])
def backend(request):
    switch(request.param == "narwhals")
    yield request.param
    switch(False)


@pytest.fixture(params=LIBRARIES)
def host(request, backend):
    """pandera's module for one kind of table as `.pa`, and a converter to it as `.of`."""
    module, convert = LIBRARIES[request.param]
    pa = importlib.import_module(f"pandera.{module}")
    return SimpleNamespace(pa=pa, of=convert, kind=request.param, backend=backend)
