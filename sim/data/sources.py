"""The kinds of source."""

from collections.abc import Callable
from typing import Any

from analysis.errors import StudyError
from sim.data.formula_source import read_formulas
from sim.data.generator import read_generator
from sim.data.source import Source

SOURCES: dict[str, Callable[[dict[str, Any]], Source]] = {
    "generator": read_generator,
    "design": read_formulas,
}
"""A configuration is read by the first of these whose key it has."""


def build_source(config: dict[str, Any]) -> Source:
    for key, read in SOURCES.items():
        if config.get(key) is not None:
            return read(config)
    raise StudyError(f"{' or '.join(SOURCES)}: needs a value")
