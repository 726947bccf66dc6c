"""Importing what an extra installs, in a version that fairchecks supports."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple


class Supported(NamedTuple):
    """A tool's package, and its versions from `oldest` up to but not including `limit`."""

    package: str
    oldest: str
    limit: str | None = None


# By module. A test holds these to pyproject.toml, whose ranges pip applies only with the extra.
SUPPORTED = {
    "airflow": Supported("apache-airflow", "3.0", "4"),
    "dagster": Supported("dagster", "1.13", "2"),
    "deltalake": Supported("deltalake", "1.6.1"),
    "great_expectations": Supported("great-expectations", "1.18.2", "2"),
    "pandera": Supported("pandera", "0.26", "1"),
    "pyspark": Supported("pyspark", "3.5"),
    "sqlglot": Supported("sqlglot", "28"),
}


def release(version: str) -> tuple[int, ...]:
    """Return the three numbers that begin a version, or none if it begins otherwise."""
    match = re.match(r"\d+(\.\d+)*(?![\d!])", version)
    return (*map(int, match[0].split(".")), 0, 0)[:3] if match else ()


def refuse_unsupported(module: str, user: str) -> None:
    """Refuse an installed tool that is too old or too new, before it fails in some obscure way."""
    from importlib import metadata

    package, oldest, limit = SUPPORTED[module]
    try:
        installed = metadata.version(package)
    except metadata.PackageNotFoundError:
        return
    if not (installed_release := release(installed)):
        return
    if installed_release < release(oldest):
        fix = f"Upgrade {package}, or run the fairchecks command from an environment of its own."
    elif limit and installed_release >= release(limit):
        fix = f"Upgrade fairchecks, or install '{package}<{limit}'."
    else:
        return
    wanted = f"from {oldest} and before {limit}" if limit else f"from {oldest} on"
    raise ImportError(
        f"{user} supports {package} {wanted}, but {installed} is installed. {fix}", name=module
    )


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
    """Turn an extra that is absent or unsupported into an error that says what to install."""
    user = user or f"fairchecks.{extra}"
    if module in SUPPORTED:
        refuse_unsupported(module, user)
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
            f"{user} needs {module}. Install the extra: "
            f"pip install 'fairchecks[{extra}]', or pip install '.[{extra}]' in a checkout.",
            name=module,
        ) from error
