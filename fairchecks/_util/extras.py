"""Importing what an extra installs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache


def guard_pandera() -> None:
    """Load the pandera integration if pandera is in use, so that it can refuse a bare check.

    pandera takes any object for a check, and on a LazyFrame never looks at it.
    """
    if "pandera" in sys.modules and "fairchecks.pandera" not in sys.modules:
        _load_pandera_integration()


@cache
def _load_pandera_integration() -> None:
    # A check that is not meant for pandera must not fail because of its version.
    with suppress(Exception):
        importlib.import_module("fairchecks.pandera")


@contextmanager
def needs_extra(extra: str, module: str, user: str = "") -> Iterator[None]:
    """Turn an extra that is not installed into an error that says how to install it."""
    try:
        yield
    except SystemExit as error:
        # Under `python -c`, PySpark 4.3 with pandas 3 exits with status 0 when another library
        # imports it.
        raise ImportError(
            f"Importing {module} tried to end the program, which would look like a pass. "
            "If PySpark is installed, run the code from a file and not with python -c."
        ) from error
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module:
            raise
        raise ModuleNotFoundError(
            f"{user or f'fairchecks.{extra}'} needs {module}. Install the extra: "
            f"pip install 'fairchecks[{extra}]', or pip install '.[{extra}]' in a checkout.",
            name=module,
        ) from error
