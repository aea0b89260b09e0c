"""Nearest-neighbour bandwidths, as in loess: h is the distance from x to its k-th nearest X.

References
----------
Cleveland, W. S. (1979). Robust locally weighted regression and smoothing scatterplots. Journal of
the American Statistical Association 74(368), 829-836.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from estimators.compiled import compiled
from estimators.types import Floats


def check_neighbours(value: Any) -> float:
    """Return the value if it is a share of the sample, up to 1, or a whole count from 2."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number <= 1 or (number >= 2 and number.is_integer()):
            return number
    raise ValueError(f"neighbours: must be a share up to 1 or a whole count from 2, not {value!r}")


def neighbour_count(neighbours: float, n: int) -> int:
    """Return k, from a share of n rows or from a count.

    Examples
    --------
    >>> neighbour_count(0.29, 100), neighbour_count(1, 100), neighbour_count(2, 100)
    (29, 100, 2)
    """
    k = math.floor(neighbours * n + 1e-9) if neighbours <= 1 else int(neighbours)
    if not 1 <= k <= n:
        raise ValueError(f"neighbours: {neighbours:g} asks for {k:,} of {n:,} rows")
    return k


def neighbour_bandwidths(x: Floats, at: Floats, k: int) -> Floats:
    """Return h at each point, for sorted x. It is NaN where k rows lie at the point itself."""
    distance = kth_distance(x, at, k)
    return np.where(distance > 0, distance, np.nan)


@compiled
def kth_distance(x: Floats, at: Floats, k: int) -> Floats:
    """Return the distance from each point to its k-th nearest among sorted x."""
    distance = np.empty(len(at))
    for w, point in enumerate(at):
        # The k nearest are a run of x. Find the first start at which a step right gains nothing.
        low, high = 0, len(x) - k
        while low < high:
            start = (low + high) // 2
            gains = point - x[start] > x[start + k] - point
            low, high = (start + 1, high) if gains else (low, start)
        distance[w] = max(point - x[low], x[low + k - 1] - point)
    return distance
