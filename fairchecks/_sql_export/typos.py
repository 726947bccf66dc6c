"""Whether a value is one letter from a listed word, in an exported query."""

from __future__ import annotations

from fairchecks._sql_export.steps import Steps
from fairchecks._util.values import is_typo, spaced


def is_typo_of(steps: Steps, text: str, word: str) -> str:
    """Match what one deletion, swap, insertion or replacement makes of a word, but for digits."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    fixed = {head + tail[1:] for head, tail in cuts} | {h + t[1::-1] + t[2:] for h, t in cuts}
    typos = sorted(each for each in fixed if is_typo(word, each))
    ways = [f"{text} IN ({', '.join(map(steps.text, typos))})"]
    ways.append(f"REPLACE(REPLACE({text}, '_', ' '), '-', ' ') = {steps.text(spaced(word))}")
    for at, (head, tail) in enumerate(cuts):
        rest = f"LEFT({text}, {at}) || SUBSTRING({text}, {at + 2})"
        without = sorted({word} | (set() if tail[:1].isdigit() else {head + tail[1:]}))
        is_digit = f"SUBSTRING({text}, {at + 1}, 1) IN {(*'0123456789',)}"
        ways.append(f"({rest} IN ({', '.join(map(steps.text, without))}) AND NOT {is_digit})")
    return f"({' OR '.join(ways)})"
