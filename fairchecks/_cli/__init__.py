"""The `fairchecks` command."""

from fairchecks._cli.app import main

__all__ = ["main"]
