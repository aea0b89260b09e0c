"""Gather the moments of many windows of one width over sorted data, at cost n + windows.

Neighbouring windows form a group that shares an anchor and a split point inside them all. Sums run
outward from the split, leftward and then rightward, so nothing is ever subtracted (the scheme of
van Herk's running maximum). The Gaussian kernel has no edges, and is left to `gaussian_sums`.
"""

from functools import cached_property

import numpy as np

from estimators.compiled import Floats, Size, compiled, inlined, size
from estimators.core.gaussian_sums import Rows, gaussian_moments
from estimators.core.locator import Locator, locate, locator
from estimators.core.quads import aligned, quad, row_of, scratch_numbers, scratch_row
from estimators.core.solver import EXTENT, MASS, add_point, add_term, clear, empty_moments
from estimators.data import Data
from estimators.kernels import Kernel, Shape, bounds

_TILE = 64
"""Running sums are recorded for this many rows at a time, and each window looks up its own."""


class SlidingSums:
    """A sample, sorted by x, made ready for fits of one kernel and degree at any h."""

    def __init__(self, data: Data, kernel: Kernel, degree: int) -> None:
        self.data, self.kernel, self.degree = data, kernel, degree
        self._rows = _merge_ties(data.x, data.y, data.weights)
        terms = len(kernel.shape.series)
        self._sizes = size(2 * degree + 1), size(terms), size(len(kernel.halves))
        # In h. The higher the powers, the nearer the anchor must be to keep them from cancelling.
        highest = 2 * degree + (terms - 1 if kernel.power > 1 else 2)
        self._group_width = 1.0 if highest <= 4 else 0.5 if highest <= 8 else 0.25
        if kernel.gaussian:
            self._group_width = 2.0 if degree < 3 else 0.8
        # An anchor away from the data costs about this much accuracy, and the solver must know.
        self._penalty = 2.0 ** (degree + 2 * kernel.gaussian)

    def moments(self, at: Floats, h: float, side: int = 0, out: Floats | None = None) -> Floats:
        """At sorted points, as `solver` lays them out. A Gaussian window takes no `side`."""
        kernel, degree, width = self.kernel, self.degree, self._group_width
        moments = empty_moments(len(at), degree) if out is None else out
        moments.fill(0)
        if kernel.gaussian:
            reach = kernel.reach(degree)
            gaussian_moments(self._rows, at, h, reach, width, self._sizes[0], moments)
        else:
            _slide(self._rows, self._below, at, h, side, kernel.shape, width, *self._sizes, moments)
        _set_error_scale(moments, self._penalty, self.data.x, at, h)
        return moments

    @cached_property
    def _below(self) -> Locator:
        """Counts the distinct x that lie strictly below a bound."""
        return locator(np.nextafter(self._rows[0], np.inf))


@compiled
def _slide(
    rows: Rows,
    below: Locator,
    at: Floats,
    h: float,
    side: int,
    shape: Shape,
    group_width: float,
    moment_count: Size,
    term_count: Size,
    halves: Size,
    moments: Floats,
) -> None:
    x, mass, total = rows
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
                for _ in range(end - begin):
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
                    own = row_of(tile) + (count - start) * M
                    add_term(row_of(moments) + w * (J + 1), J, own, series, Q, a, 1.0)
                    w += step
            begin = end


@compiled
def _set_error_scale(moments: Floats, penalty: float, x: Floats, at: Floats, h: float) -> None:
    for w in range(len(at)):
        moments[w, -1, MASS] *= penalty
        moments[w, -1, EXTENT] = min((max(x[-1], at[-1]) - min(x[0], at[0])) * (1 / h), 1.0)


@compiled
def _merge_ties(x: Floats, y: Floats, weights: Floats) -> Rows:
    """Adding one number many times over would round the same way each time."""
    distinct, mass, total = np.empty(len(x)), np.zeros(len(x)), np.zeros(len(x))
    k = np.uint64(0)
    for i in range(len(x)):
        k += np.uint64(i > 0 and x[i] != x[i - 1])
        weight = weights[i] if len(weights) else 1.0
        distinct[k] = x[i]
        mass[k] += weight
        total[k] += weight * y[i]
    count = int(k) + 1
    return distinct[:count], mass[:count], total[:count]


@inlined
def _expand(shape: Shape, sign: float, a: float, series: Floats, Q: int) -> None:
    """The kernel at u = a + t as a series in t, on the side of zero that `sign` names."""
    for i in range(Q):
        series[i] = shape.series[i] * (sign if i % 2 else 1.0)
    for done in range(Q - 1):
        for i in range(Q - 2, done - 1, -1):
            series[i] += a * series[i + 1]
