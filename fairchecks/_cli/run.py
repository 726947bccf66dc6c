"""Runs a command, and turns whatever stops it into one line and an exit status."""

from __future__ import annotations

import sys
from typing import NoReturn

from fairchecks._cli.app import app
from fairchecks._cli.output import OutputError, emit
from fairchecks._text import printable
from fairchecks.errors import DataError, SpecError

COULD_NOT_RUN = 2


def main() -> None:
    """Run the command line."""
    try:
        app(prog_name="fairchecks")
    except (SpecError, DataError, OutputError) as error:
        _stop(str(error))
    except ImportError as error:
        _stop(str(error))
    except Exception as error:
        # Python would exit with 1, which here means a verdict. The text could quote a row.
        _stop(
            f"An unexpected {type(error).__name__} stopped the run. To see where, "
            "evaluate the same suite and table from Python."
        )


def _stop(message: str) -> NoReturn:
    emit(f"fairchecks: {printable(message)}\n", sys.stderr)
    sys.exit(COULD_NOT_RUN)
