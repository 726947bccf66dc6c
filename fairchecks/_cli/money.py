"""The flags that put the frontier in money."""

from typing import Annotated

import typer

from fairchecks._util.text import as_number, quote
from fairchecks.errors import SpecError

Values = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OUTCOME=AMOUNT",
        help="What a true_positive, false_positive, false_negative or true_negative is worth. "
        "Give all four, and --volume, for the frontier in money.",
    ),
]
Volume = Annotated[
    float | None, typer.Option(metavar="N", help="The number of decisions to price.")
]


def amounts(pairs: list[str] | None) -> dict[str, float] | None:
    """Read the uses of `--value`, if there are any."""
    found = {}
    for pair in pairs or ():
        outcome, _, amount = pair.partition("=")
        outcome, number = outcome.strip().replace("-", "_"), as_number(amount.strip())
        if number is None or outcome in found:
            raise SpecError(
                f"--value takes each outcome once, as in false_positive=-250, not {quote(pair)}."
            )
        found[outcome] = float(number)
    return found or None
