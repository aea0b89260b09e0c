"""Find where values fall among sorted edges: one by bisection, or many at a table look-up each."""

from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled, helper, inlined
from estimators.types import Floats, Indices

BLOCK = 512
"""The number of values to locate at a time, so that they are still in the cache when used."""


class Locator(NamedTuple):
    edges: Floats
    """The edges in rising order, followed by a NaN, which no value passes."""
    guide: Indices
    """How many edges lie below each of many equal bins."""
    origin: float
    bins_per_unit: float


@compiled
def locator(edges: Floats, bins_per_edge: int) -> Locator:
    """Prepare to locate values among edges. With more bins, fewer values share one with an edge.

    Edges are binned by the very arithmetic that bins the values, so rounding misplaces none.
    """
    closed, guide = np.empty(len(edges) + 1), np.empty(bins_per_edge * len(edges) + 8, np.uint32)
    for k in range(len(guide)):
        guide[k] = 0
    last_bin = len(guide) - 2.0
    # The bins at both ends stay free of edges, for all the values outside.
    bins_per_unit = (last_bin - 4) / (edges[-1] - edges[0])
    origin = edges[0] - 2 / bins_per_unit
    closed[-1] = np.nan
    for i in range(len(edges)):
        closed[i] = edges[i]
        guide[_bin(edges[i], origin, bins_per_unit, last_bin) + 1] = i + 1
    below = guide[0]
    for k in range(len(guide)):
        guide[k] = below = max(below, guide[k])
    return Locator(closed, guide, origin, bins_per_unit)


@inlined
def _bin(x: float, origin: float, bins_per_unit: float, last_bin: float) -> np.int32:
    position = (x - origin) * bins_per_unit
    position = position if position > 0.0 else 0.0
    return np.int32(position if position < last_bin else last_bin)


@helper
def locate(among: Locator, x: Floats, found: Indices) -> None:
    """Write how many edges lie at or below each x.

    A pass of its own, so that the processor knows where each sum goes before it adds to it.
    """
    edges, guide, origin, bins_per_unit = among
    last_bin, next_guide = len(guide) - 2.0, guide[1:]
    for i in range(len(x)):
        found[i] = _bin(x[i], origin, bins_per_unit, last_bin)
    if len(guide) > 32 * len(edges):
        for i in range(len(x)):
            found[i] = _search(edges, x[i], guide[found[i]], next_guide[found[i]])
        return
    # Many bins hold an edge, so the first is passed without a branch.
    for i in range(len(x)):
        count = guide[found[i]]
        count = np.uint32(count + (x[i] >= edges[count]))
        if x[i] >= edges[count]:
            count = _search(edges, x[i], count, next_guide[found[i]])
        found[i] = count


@inlined
def _search(edges: Floats, x: float, low: np.uint32, high: np.uint32) -> np.uint32:
    while low < high:
        middle = np.uint32((low + high) // 2)
        low, high = (np.uint32(middle + 1), high) if x >= edges[middle] else (low, middle)
    return low


@inlined
def first_at_least(x: Floats, bound: float) -> int:
    """Return the first position in sorted x that is at least the bound."""
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] < bound else (low, middle)
    return low
