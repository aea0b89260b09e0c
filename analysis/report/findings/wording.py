"""Numbers, places and lists as they stand in a sentence."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from analysis.report.labels import level_text, listed, title
from analysis.results.digits import fraction, significant

_MOST_NAMES = 4


def names(texts: Iterable[str]) -> str:
    """
    Examples
    --------
    >>> names("ab"), names("abcdef")
    ('a and b', 'a, b, c and 3 others')
    """
    distinct = list(dict.fromkeys(texts))
    if len(distinct) > _MOST_NAMES:
        distinct[_MOST_NAMES - 1 :] = [f"{len(distinct) - _MOST_NAMES + 1} others"]
    return listed(distinct)


def measure_name(column: str) -> str:
    """Its title, as it stands within a sentence."""
    text = title(column)
    return text if text[1:2].isupper() else text[0].lower() + text[1:]


def percent(share: float) -> str:
    """To two digits, or as many as keep it from seeming to be the whole.

    Examples
    --------
    >>> percent(0.4031), percent(0.00042), percent(0.9987), percent(12.34)
    ('40%', '0.042%', '99.9%', '1,234%')
    """
    if share >= 1:
        return f"{share:,.0%}"
    if share > 0.9995:
        return "over 99.9%"
    return f"{significant(100 * share, 2 if share < 0.99 else 3)}%"


def simple(value: float) -> str:
    return fraction(value) or significant(value, 3)


def power(symbol: str, exponent: float) -> str:
    return symbol if exponent == 1 else f"{symbol}^{significant(exponent, 2)}"


def out_of(count: int, total: int, noun: str) -> str:
    """
    Examples
    --------
    >>> out_of(2, 9, "cell"), out_of(9, 9, "cell"), out_of(1, 1, "cell")
    ('2 of 9 cells', 'all 9 cells', 'the one cell')
    """
    if total == 1:
        return f"the one {noun}"
    if count == total == 2:
        return f"both {noun}s"
    return f"{'all' if count == total else f'{count:,} of'} {total:,} {noun}s"


def at(place: dict[str, Any]) -> str:
    """Such as "n = 1000, h = 0.1"."""
    return ", ".join(f"{_symbol(key)} = {level_text(value, 3)}" for key, value in place.items())


def opening(place: dict[str, Any], rest: str, users_names: Sequence[str] = ()) -> str:
    """A sentence that starts with its place, if it has one. A user's name keeps its case."""
    if place:
        return f"At {at(place)}, {rest}"
    return rest if rest.startswith(tuple(users_names)) else rest[0].upper() + rest[1:]


def whereabouts(some: pd.DataFrame, rows: pd.DataFrame, factors: Sequence[str]) -> str:
    """What `some` of the rows have in common, in brackets. Empty if that is nothing."""
    parts = []
    for key in (*factors, "n", "h_rule", "x_rule"):
        if key in rows and some[key].nunique() < rows[key].nunique():
            parts.append(_range_of(_symbol(key), some[key].unique(), rows[key].unique()))
    return f" ({'; '.join(filter(None, parts))})" if any(parts) else ""


def _range_of(symbol: str, some: Any, every: Any) -> str:
    numbers, all_numbers = (pd.to_numeric(pd.Series(v), errors="coerce") for v in (some, every))
    if len(some) <= 2 or numbers.isna().any():
        return f"{symbol} = {names(level_text(value, 3) for value in some)}"
    low, high = (level_text(value, 3) for value in (numbers.min(), numbers.max()))
    from_start, to_end = numbers.min() == all_numbers.min(), numbers.max() == all_numbers.max()
    if from_start and to_end:
        # They lie at both ends, as the cells near a boundary do.
        others = all_numbers[~all_numbers.isin(numbers)].dropna()
        if others.empty or numbers.between(others.min(), others.max()).any():
            return ""
        below, above = numbers[numbers < others.min()].max(), numbers[numbers > others.max()].min()
        return f"{symbol} up to {level_text(below, 3)} or from {level_text(above, 3)}"
    if from_start:
        return f"{symbol} up to {high}"
    return f"{symbol} from {low}" + ("" if to_end else f" to {high}")


def _symbol(key: str) -> str:
    return key.removesuffix("_rule").split(".params.")[-1]
