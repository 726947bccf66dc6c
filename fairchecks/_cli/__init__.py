"""The `fairchecks` command."""

from fairchecks._cli.run import main

__all__ = ["main"]
