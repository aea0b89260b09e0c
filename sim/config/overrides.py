"""Read command-line overrides with Hydra's grammar, and let formulas go without inner quotes."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, Transformer
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException

from analysis.errors import StudyError
from sim.config.catalogue import TEXT_KEYS

MAX_JOBS = 10_000
_RANGE_LIMIT = f"a range must hold from 1 to {MAX_JOBS:,} values"
DELETE = object()
_NAME_IN_BRACES = r"params\s*:\s*\{[^{}]*\}|((?<=[{,])\s*name\s*:\s*)([\w.+-]+)(?=\s*[,}])"


@dataclass(frozen=True)
class Override:
    key: str
    values: list[Any]
    """A sweep over glob(...) holds the pattern alone, until the names to match are known."""
    swept: bool = False


def parse_override(text: str) -> Override:
    key, equals, value = text.partition("=")
    if key.startswith("~"):
        return Override(key[1:], [DELETE])
    if not equals or not key.lstrip("+"):
        raise StudyError(
            f"{text[:60]!r} is not of the form key=value, such as +experiment=density_tilt"
        )
    key = key.lstrip("+")
    *path, last = key.split(".")
    if "params" in (*path, last):
        return Override(key, *_values(key, value))
    values, swept = _values(key, re.sub(_NAME_IN_BRACES, _quoted, value))
    if last in TEXT_KEYS and len(typed := _split(value)) == len(values):
        values = [v if isinstance(v, str | Glob | None) else t for v, t in zip(values, typed)]
    return Override(key, values, swept)


def _quoted(match: re.Match[str]) -> str:
    return f"{match[1]}'{match[2]}'" if match[1] else match[0]


def _values(key: str, text: str) -> tuple[list[Any], bool]:
    try:
        # Hydra's grammar is slow on long or deeply nested text, which can only be a formula.
        if text.count("(") > 20 or len(text) - len(text.lstrip("[{")) > 20:
            raise HydraException
        parsed = _parser().parse_override(f"value={text}")
    except (HydraException, RecursionError) as error:
        if _RANGE_LIMIT in str(error):
            raise StudyError(f"{key}: {_RANGE_LIMIT}") from None
        return _leniently(key, text)
    sweep = parsed.value() if not parsed.is_sweep_override() else parsed._value
    if isinstance(sweep, Glob):
        return [sweep], True
    if parsed.is_choice_sweep():
        return [
            HydraOverride._convert_value(value)
            for value in parsed.sweep_iterator(Transformer.identity)
        ], True
    if parsed.is_sweep_override():
        raise StudyError(f"{key}: sweep over a list of values or range(start,stop,step)")
    return [sweep], False


def _leniently(key: str, text: str) -> tuple[list[Any], bool]:
    """What the grammar refuses is a formula, a sweep of formulas, or a list of them."""
    if len(parts := _split(text)) > 1:
        return [_values(key, part)[0][0] for part in parts], True
    if re.fullmatch(r"\[[^\[].*\]", text):
        return [[_values(key, part)[0][0] for part in _split(text[1:-1])]], False
    if re.fullmatch(r"\{[^{].*\}", text):
        pairs = [part.partition(":") for part in _split(text[1:-1])]
        return [
            {name.strip(): _values(key, value.strip())[0][0] for name, _, value in pairs}
        ], False
    return [text], False


def _split(text: str) -> list[str]:
    """At the commas outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _range(start: int | float, stop: int | float | None = None, step: int | float = 1) -> Any:
    """In decimal arithmetic, so that range(0.1,0.4,0.1) is 0.1, 0.2 and 0.3."""
    start, stop = (0, start) if stop is None else (start, stop)
    kind = int if isinstance(start, int) and isinstance(step, int) else float
    first, end, stride = (Decimal(str(value)) for value in (start, stop, step))
    finite = all(value.is_finite() for value in (first, end, stride))
    if not (stride and finite and 0 < (end - first) / stride <= MAX_JOBS):
        raise ValueError(_RANGE_LIMIT)
    count = math.ceil((end - first) / stride)
    return ChoiceSweep(list=[kind(first + k * stride) for k in range(count)])


@cache
def _parser() -> OverridesParser:
    """Hydra's, but a range is a list of its values: Hydra's own sort would change them."""
    functions = create_functions()
    del functions.definitions["range"]
    functions.register("range", _range)
    return OverridesParser(functions)
