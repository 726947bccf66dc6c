"""The command that prints a ready-made suite."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from fairchecks._cli.output import emit
from fairchecks._util.text import did_you_mean, quote, quote_all
from fairchecks.errors import SpecError

_PACKAGE = Path(__file__).parent.parent


def template(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)] = None,
) -> None:
    """Print a ready-made suite to edit, or list them."""
    # A wheel holds a copy of the checkout's folder.
    folder = next(
        filter(Path.is_dir, (_PACKAGE / "_expectations", _PACKAGE.parent / "expectations"))
    )
    files = sorted(path for path in folder.glob("*.yaml") if len(path.suffixes) == 1)
    # The first two lines point an editor to the checkout's schema.
    suites = {path.stem: path.read_text(encoding="utf-8").split("\n", 2)[2] for path in files}
    if name is None:
        width = max(map(len, suites))
        titles = {name: text.partition("\n")[0].lstrip("# ") for name, text in suites.items()}
        listing = "".join(f"{name:{width}}  {title}\n" for name, title in titles.items())
        emit(f"{listing}\nTo start from one: fairchecks template NAME > suite.yaml\n", sys.stdout)
    elif name in suites:
        emit(suites[name], sys.stdout, encoding="utf-8")
    else:
        hint = did_you_mean(name, suites) or f" Use {quote_all(suites, last='or', most=20)}."
        raise SpecError(f"There is no template {quote(name)}.{hint}")
