import importlib.util
import warnings
from types import SimpleNamespace

import polars as pl
import pytest
from pandera import config

# The oldest pandera has neither the Narwhals backend nor schemas for Arrow.
HAS_NARWHALS = hasattr(config.CONFIG, "use_narwhals_backend")
HAS_ARROW = importlib.util.find_spec("pandera.pyarrow") is not None
BACKENDS = ["native", *["narwhals"] * HAS_NARWHALS]

LIBRARIES = {
    "eager": ("polars", lambda table: table),
    "lazy": ("polars", pl.DataFrame.lazy),
    "arrow": ("pyarrow", pl.DataFrame.to_arrow),
    "pandas": ("pandas", pl.DataFrame.to_pandas),
}


def switch(narwhals):
    if not HAS_NARWHALS:
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Re-registered")
        config.set_config(use_narwhals_backend=narwhals)
    if HAS_ARROW:
        from pandera.backends.pyarrow.register import register_pyarrow_backends

        register_pyarrow_backends.cache_clear()  # pandera forgets its Arrow checks when it switches


@pytest.fixture(params=BACKENDS)
def backend(request):
    switch(request.param == "narwhals")
    yield request.param
    switch(False)


@pytest.fixture(params=[name for name in LIBRARIES if HAS_ARROW or name != "arrow"])
def host(request, backend):
    """pandera's module for one kind of table as `.pa`, and a converter to it as `.of`."""
    module, convert = LIBRARIES[request.param]
    pa = importlib.import_module(f"pandera.{module}")
    return SimpleNamespace(pa=pa, of=convert, kind=request.param, backend=backend)
