"""Gather the moments of many windows of one width over sorted data, at cost n + windows.

Neighbouring windows form a group that shares an anchor and a split point inside them all. Sums run
outward from the split, leftward and then rightward, so nothing is ever subtracted (the scheme of
van Herk's running maximum). The Gaussian kernel has no edges, and is left to `gaussian_sums`.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from estimators.compiled import Floats, Size, compiled, inlined, size
from estimators.core.gaussian_sums import Rows, gaussian_moments
from estimators.core.locator import Locator, locate, locator
from estimators.core.quads import aligned, quad, row_of, scratch_numbers, scratch_row
from estimators.core.solver import EXTENT, MASS, add_point, add_term, clear, empty_moments
from estimators.data import Data
from estimators.kernels import Kernel, Shape, bounds

_TILE = 64
"""Running sums are recorded for this many rows at a time, and each window looks up its own."""


class Distinct(NamedTuple):
    """A sorted sample with its ties merged. Build one with `distinct_rows`."""

    rows: Rows
    below: Locator
    """Counts the distinct x that lie strictly below a bound."""


class Scheme(NamedTuple):
    """How the sums are taken for one kernel and degree."""

    halves: Size
    """Of the kernel, with a formula each. The Gaussian has none."""
    moment_count: Size
    term_count: Size
    shape: Shape
    reach: float
    group_width: float
    """In h. The higher the powers, the nearer the anchor must be to keep them from cancelling."""
    penalty: float
    """An anchor away from the data costs about this much accuracy, and the solver must know."""


class SlidingSums:
    """A sample, sorted by x, made ready for fits of one kernel and degree at any h."""

    def __init__(self, data: Data, kernel: Kernel, degree: int) -> None:
        self.data, self.kernel, self.degree = data, kernel, degree
        self.distinct = distinct_rows(data.x, data.y, data.weights)
        self.scheme = _scheme(kernel, degree)

    def moments(self, at: Floats, h: float, side: int = 0) -> Floats:
        """At sorted points, as `solver` lays them out. A Gaussian window takes no `side`."""
        moments = empty_moments(len(at), self.degree)
        gather(self.distinct, self.scheme, at, h, side, moments)
        return moments


@cache
def _scheme(kernel: Kernel, degree: int) -> Scheme:
    terms = len(kernel.shape.series)
    highest = 2 * degree + (terms - 1 if kernel.power > 1 else 2)
    width = 1.0 if highest <= 4 else 0.5 if highest <= 8 else 0.25
    if kernel.gaussian:
        width = 2.0 if degree < 3 else 0.8
    sizes = size(0 if kernel.gaussian else len(kernel.halves)), size(2 * degree + 1), size(terms)
    penalty = 2.0 ** (degree + 2 * kernel.gaussian)
    return Scheme(*sizes, kernel.shape, kernel.reach(degree), width, penalty)


@compiled
def distinct_rows(x: Floats, y: Floats, weights: Floats) -> Distinct:
    """Adding one number many times over would round the same way each time."""
    values, mass, total = np.empty(len(x)), np.zeros(len(x)), np.zeros(len(x))
    k = np.uint64(0)
    for i in range(len(x)):
        k += np.uint64(i > 0 and x[i] != x[i - 1])
        weight = weights[i] if len(weights) else 1.0
        values[k] = x[i]
        mass[k] += weight
        total[k] += weight * y[i]
    count = int(k) + 1
    just_above = np.empty(count)
    for i in range(count):
        just_above[i] = math.nextafter(values[i], np.inf)
    return Distinct((values[:count], mass[:count], total[:count]), locator(just_above, 4))


@compiled
def gather(
    distinct: Distinct, scheme: Scheme, at: Floats, h: float, side: int, moments: Floats
) -> None:
    """Write the moments at sorted points."""
    _sum(scheme.halves, distinct, scheme, at, h, side, moments)
    x = distinct.rows[0]
    for w in range(len(at)):
        moments[w, -1, MASS] *= scheme.penalty
        moments[w, -1, EXTENT] = min((max(x[-1], at[-1]) - min(x[0], at[0])) * (1 / h), 1.0)


def _sum(halves: Size, *arguments: Any) -> None:
    """Stands for one of the two ways, so that only that one is compiled."""


@overload(_sum)
def _(halves: Any, *arguments: Any) -> Any:
    way = _slide if len(halves) else _bells

    def call(halves: Any, *arguments: Any) -> None:
        way(*arguments)

    return call


@compiled
def _bells(
    distinct: Distinct, scheme: Scheme, at: Floats, h: float, side: int, moments: Floats
) -> None:
    clear(row_of(moments), len(at) * moments.shape[1])
    width, count = scheme.group_width, scheme.moment_count
    gaussian_moments(distinct.rows, at, h, scheme.reach, width, count, moments)


@compiled
def _slide(
    distinct: Distinct, scheme: Scheme, at: Floats, h: float, side: int, moments: Floats
) -> None:
    (x, mass, total), below = distinct
    halves, moment_count, term_count, shape, _, group_width, _ = scheme
    J, Q = len(moment_count), len(term_count)
    M = J + Q - 1
    limits, ends = np.empty((2, len(at))), np.empty((2, len(at)), np.uint32)
    tile = aligned((_TILE + 1) * M * 4)
    powers, series, inverse_h = scratch_row(), scratch_numbers(), 1.0 / h
    for half in range(len(halves)):
        sign = -1.0 if half else 1.0
        for w in range(len(at)):
            lower, upper = bounds(shape, at[w], h, side)
            limits[0, w] = max(lower, at[w]) if len(halves) == 2 and not half else lower
            limits[1, w] = min(upper, at[w]) if half else upper
        locate(below, limits.reshape(-1), ends.reshape(-1))
        begin = 0
        while begin < len(at):
            split, end = np.int64(max(ends[0, begin], ends[1, begin])), begin + 1
            while (
                end < len(at) and at[end] - at[begin] <= group_width * h and ends[0, end] <= split
            ):
                end += 1
            anchor = (at[begin] + at[end - 1]) / 2
            for rightward in range(2):
                step, w = 2 * rightward - 1, begin if rightward else end - 1
                farthest = max((ends[rightward, end - 1 if rightward else begin] - split) * step, 0)
                clear(powers, M)
                clear(row_of(tile), M)
                start = done = count = 0
                for _window in range(end - begin):
                    # Rounding can put the bounds of two all but equal points out of order.
                    count = min(
                        max((ends[rightward, np.uint64(w)] - split) * step, count), farthest
                    )
                    while done < count:
                        start, done = done, min(done + _TILE, farthest)
                        for k in range(start, done):
                            i = np.uint64(split + k * step + rightward - 1)
                            t = (x[i] - anchor) * inverse_h
                            add_point(powers, M, t, quad(mass[i], total[i], 0.0, 0.0))
                            for m in range(M):
                                row_of(tile)[(k - start + 1) * M + m] = powers[m]
                    a = (anchor - at[np.uint64(w)]) * inverse_h
                    _expand(shape, sign, a, series, Q)
                    own, target = row_of(tile) + (count - start) * M, row_of(moments) + w * (J + 1)
                    if not (half or rightward):
                        clear(target, J + 1)
                    add_term(target, J, own, series, Q, a, 1.0)
                    w += step
            begin = end


@inlined
def _expand(shape: Shape, sign: float, a: float, series: Floats, Q: int) -> None:
    """The kernel at u = a + t as a series in t, on the side of zero that `sign` names."""
    for i in range(Q):
        series[i] = shape.series[i] * (sign if i % 2 else 1.0)
    for done in range(Q - 1):
        for i in range(Q - 2, done - 1, -1):
            series[i] += a * series[i + 1]
