"""Read command-line overrides with Hydra's grammar, and let formulas go without inner quotes."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, Transformer
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException

from analysis.errors import StudyError
from sim.config.text_keys import is_text

MAX_JOBS = 10_000
_RANGE_LIMIT = f"a range must hold from 1 to {MAX_JOBS:,} values"
DELETE = object()


@dataclass(frozen=True)
class Override:
    key: str
    values: list[Any]
    """The values, or for a sweep over glob(...) its pattern, until the names to match are known."""
    swept: bool = False
    typed: str = ""
    """The override as it stood on the command line."""


def parse_override(text: str, bundled: Collection[str] = ()) -> Override:
    """Read key=value. `bundled` holds a paper's keys whose values are the names of bundles."""
    key, equals, value = text.partition("=")
    if key.startswith("~"):
        return Override(key[1:], [DELETE], typed=text)
    if not equals or not key.lstrip("+"):
        raise StudyError(
            f"{text[:60]!r} is not of the form key=value, such as +experiment=density_tilt"
        )
    key = key.lstrip("+")
    try:
        return Override(key, *_values(key, _with_texts_quoted(value, [key], bundled)), text)
    except RecursionError:
        raise StudyError(f"{key}: its brackets are nested too deeply") from None


def _with_texts_quoted(value: str, keys: list[str], bundled: Collection[str]) -> str:
    """Put quotes around each name in a value, or the grammar would take 1.10 for 1.1."""
    if len(parts := _split(value)) > 1:
        return ",".join(_with_texts_quoted(part, keys, bundled) for part in parts)
    inner = value.strip()
    if re.fullmatch(r"\[[^\[].*\]", inner):
        return f"[{_with_texts_quoted(inner[1:-1], keys, bundled)}]"
    if re.fullmatch(r"\{.*:.*\}", inner):
        pairs = [part.partition(":") for part in _split(inner[1:-1])]
        entries = [
            name + colon + _with_texts_quoted(entry, [*keys, name.strip()], bundled)
            for name, colon, entry in pairs
        ]
        return "{" + ",".join(entries) + "}"
    is_plain = re.fullmatch(r"[\w.+-]+", inner) and inner.lower() != "null"
    return f"'{inner}'" if is_plain and is_text(keys, bundled) else value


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
    """Read what Hydra's grammar refuses as a formula, or a sweep, list or mapping of formulas.

    Returns the values, and whether they are a sweep.
    """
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
    """Split at the commas outside all brackets and quotes."""
    parts, depth = [""], 0
    for piece in re.findall(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\\.|.""", text, re.DOTALL):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]


def _range(start: int | float, stop: int | float | None = None, step: int | float = 1) -> Any:
    """Expand a range in decimal arithmetic, so that range(0.1,0.4,0.1) is 0.1, 0.2 and 0.3."""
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
    """Return Hydra's parser, with a range that is a list of its exact values."""
    functions = create_functions()
    del functions.definitions["range"]
    functions.register("range", _range)
    return OverridesParser(functions)
