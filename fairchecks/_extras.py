"""Importing what an extra installs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, module: str) -> Iterator[None]:
    """Turn a host that is not installed into an error that says how to install it."""
    try:
        yield
    except SystemExit as error:
        # Under `python -c`, PySpark 4.3 with pandas 3 exits with status 0 when a host imports it.
        raise ImportError(
            f"Importing {module} tried to end the program, which would look like a pass. "
            "If PySpark is installed, run the code from a file and not with python -c."
        ) from error
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module:
            raise
        raise ModuleNotFoundError(
            f"fairchecks.{extra} needs {module}. Install the extra: "
            f"pip install 'fairchecks[{extra}]', or pip install '.[{extra}]' in a checkout.",
            name=module,
        ) from error
