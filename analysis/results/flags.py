"""The words in the `flags` column, which say why a row needs care, and the marks that show them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from estimators.compiled import Booleans

BOUNDARY = "boundary"
FAILURES = "failures"
INTERVAL_FAILURES = "missing intervals"
INFINITE = "infinite intervals"
HEAVY_TAILS = "heavy tails"
AT_LIMIT = "bandwidth at limit"
NO_THEORY = "theory not applicable"
SHORT = "precision not reached"


class Mark(NamedTuple):
    """How a flag is shown."""

    letter: str
    """On the console."""
    symbol: str
    """In a table. Failures have none, as their share is shown."""
    note: str


MARKS = {
    BOUNDARY: Mark("b", "‡", "The window crosses an end of the support."),
    FAILURES: Mark("f", "", "The share of replications without a fit is in square brackets."),
    INTERVAL_FAILURES: Mark("i", "¶", "Some intervals did not exist, and are left out."),
    INFINITE: Mark("u", "◊", "Some intervals were infinite."),
    HEAVY_TAILS: Mark("!", "†", "Heavy tails: the value and its error may not settle."),
    AT_LIMIT: Mark("e", "‖", "The chosen h lay at an end of its search in over 5% of samples."),
    NO_THEORY: Mark("t", "°", "The model is not smooth enough there for theory to apply."),
    SHORT: Mark("p", "§", "The target precision was not reached."),
}


def words(raised: Mapping[str, Booleans]) -> list[str]:
    """For each row, the flags that are raised."""
    names = [name for name in MARKS if name in raised]
    codes = np.sum([raised[name] * 2**bit for bit, name in enumerate(names)], axis=0).tolist()
    texts = {
        code: "; ".join(name for bit, name in enumerate(names) if code >> bit & 1)
        for code in set(codes)
    }
    return [texts[code] for code in codes]


def joined(*texts: str) -> str:
    """The flags that any of the rows has."""
    return "; ".join(name for name in MARKS if any(name in text for text in texts))


def letters(text: str) -> str:
    return "".join(mark.letter for name, mark in MARKS.items() if name in text)


def symbols(text: str) -> str:
    return "".join(mark.symbol for name, mark in MARKS.items() if name in text)
