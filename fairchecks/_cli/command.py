"""A command that drops no flag, and shows no secret of a URL."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

from fairchecks._storage.locations import check_url
from fairchecks._util.text import quote_all
from fairchecks.errors import SpecError


class Command(TyperCommand):
    """Refuses a second value for a flag that takes one. Left to itself, Typer keeps the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as Typer does, and then check what was given."""
        words = list(args)
        rest = super().parse_args(ctx, args)
        flags = {
            name: flag
            for flag in self.params
            for name in (*flag.opts, *flag.secondary_opts)
            if name.startswith("--")
        }
        given: dict[Any, list[str]] = defaultdict(list)
        remaining = iter(words)
        for word in iter(lambda: next(remaining, "--"), "--"):
            name, equals, value = word.partition("=")
            if (flag := flags.get(name)) is not None:
                is_switch = getattr(flag, "is_flag", False)
                given[flag].append(name if is_switch else value if equals else next(remaining))
        for flag, values in given.items():
            for value in values if flag.metavar in ("FILE", "FOLDER") else ():
                check_url(value, flag.opts[0])
            if len(set(values)) > 1 and not flag.multiple:
                raise SpecError(
                    f"{flag.opts[0]} takes one value, but is given as "
                    f"{quote_all(dict.fromkeys(values))}. Keep one."
                )
        return rest
