"""Nearest-neighbour residuals for windows whose variances come from sums.

A residual takes its neighbours from the window alone. So it is that of the whole sample, but for
the few rows at the window's two ends, and the sums need only be corrected for those.

Where nothing ties, a row's run of neighbours is simply pushed inside the window.
Samples with ties go the longer way of `neighbour_residuals`.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Booleans, Floats, Integers, compiled, inlined
from estimators.fast.neighbour_residuals import (
    NEIGHBOURS,
    RUN,
    neighbour_residuals,
    residual_in_run,
    whole_sample_residuals,
)
from estimators.kernels import Shape


class Neighbourhoods(NamedTuple):
    """Of whole samples, one in each row."""

    squares: Floats
    """The squared residuals."""
    runs: Integers
    """Where each row's run starts."""
    tied: Booleans
    """For each sample, whether its runs cannot be used."""


def neighbourhoods(x: Floats, y: Floats, edge: float) -> Neighbourhoods:
    found = Neighbourhoods(np.empty(x.shape), np.empty(x.shape, np.int64), np.empty(len(x), bool))
    _fill(x, y, edge, found, np.empty(x.shape[1] + 2 * NEIGHBOURS))
    return found


@compiled
def _fill(x: Floats, y: Floats, edge: float, found: Neighbourhoods, padded: Floats) -> None:
    for r in range(len(x)):
        squares = found.squares[r]
        found.tied[r] = whole_sample_residuals(x[r], y[r], edge, squares, found.runs[r], padded)
        for i in range(len(squares)):
            squares[i] *= squares[i]


@inlined
def change_at_ends(
    x: Floats,
    y: Floats,
    whole: Neighbourhoods,
    r: int,
    rows: tuple[int, int],
    window: tuple[float, float],
    shape: Shape,
    rho: Floats,
    size: int,
    scratch: Floats,
) -> float:
    """What sum K^2 rho^2 e^2 gains when the `rows` of sample r take their neighbours among
    themselves. NaN if ties make the two ends overlap."""
    (first, last), (at, h) = rows, window
    xs, ys, change, previous = x[r], y[r], 0.0, first
    for start in (first, last - NEIGHBOURS):
        stop = start + NEIGHBOURS
        if whole.tied[r]:
            own = slice(first, last)
            start, stop = neighbour_residuals(
                xs[own], ys[own], start - first, stop - first, shape.edge, scratch[own]
            )
            start, stop = start + first, stop + first
            change, previous = np.nan if start < previous else change, stop
        for i in range(np.uint64(start), np.uint64(stop)):
            run = np.uint64(min(max(whole.runs[r, i], first), last - RUN))
            e = scratch[i] if whole.tied[r] else residual_in_run(ys, np.uint64(i), run)
            u, polynomial = (xs[i] - at) * (1 / h), 0.0
            for j in range(size - 1, -1, -1):
                polynomial = polynomial * u + rho[j]
            change += (_kernel(shape, u) * polynomial) ** 2 * (e * e - whole.squares[r, i])
    return change


@inlined
def _kernel(shape: Shape, u: float) -> float:
    """K(u) / K(0), within its window."""
    if shape.gaussian:
        return np.exp(-0.5 * u * u)
    K, count = 0.0, len(shape.series)
    for k in range(count):
        K = K * abs(u) + shape.series[np.uint64(count - 1 - k)]
    return K
