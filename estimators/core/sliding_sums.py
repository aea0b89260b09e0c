"""Gather the moments of many windows of one width over sorted data, at cost n + windows.

Neighbouring windows form a group that shares an anchor and a split point inside them all. Sums run
outward from the split, leftward and then rightward, so nothing is ever subtracted (the scheme of
van Herk's running maximum). The Gaussian kernel has no edges, and is left to `gaussian_sums`.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from estimators.compiled import Floats, Index, Indices, Size, compiled, inlined, size
from estimators.core.gaussian_sums import Rows, gaussian_moments
from estimators.core.locator import Locator, locate, locator
from estimators.core.quads import Row, aligned, quad, row_of, scratch_numbers, scratch_row
from estimators.core.solver import MASS, add_point, add_term, clear, copy_row, empty_moments
from estimators.data import Data
from estimators.kernels import Kernel, Shape, bounds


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
        self.distinct = distinct_rows(data.x, data.y, data.weights, not kernel.gaussian)
        self.scheme = _scheme(kernel, degree)

    def moments(self, at: Floats, h: float, side: int = 0) -> Floats:
        """At sorted points, as `solver` lays them out. A Gaussian window takes no `side`."""
        return _moments(self.distinct, self.scheme, at, h, side)


@compiled
def _moments(distinct: Distinct, scheme: Scheme, at: Floats, h: float, side: int) -> Floats:
    moments = empty_moments(len(at), len(scheme.moment_count) // 2)
    gather(distinct, scheme, at, h, side, moments, table_for(distinct, scheme))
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
def distinct_rows(x: Floats, y: Floats, weights: Floats, has_edges: bool) -> Distinct:
    """Adding one number many times over would round the same way each time.

    Only a kernel that `has_edges` needs to locate them.
    """
    values, mass, total = np.empty(len(x)), np.zeros(len(x)), np.zeros(len(x))
    k = np.uint64(0)
    for i in range(len(x)):
        k += np.uint64(i > 0 and x[i] != x[i - 1])
        weight = weights[i] if len(weights) else 1.0
        values[k] = x[i]
        mass[k] += weight
        total[k] += weight * y[i]
    count = int(k) + 1
    just_above = np.empty(count if has_edges else 1)
    for i in range(len(just_above)):
        just_above[i] = math.nextafter(values[i], np.inf)
    return Distinct((values[:count], mass[:count], total[:count]), locator(just_above, 4))


@compiled
def gather(
    distinct: Distinct,
    scheme: Scheme,
    at: Floats,
    h: float,
    side: int,
    moments: Floats,
    table: Floats,
) -> None:
    """Write the moments at sorted points. `table` is scratch, from `table_for`."""
    if len(at):
        _sum(scheme.halves, distinct, scheme, at, h, side, moments, table)
        x, J = distinct.rows[0], len(scheme.moment_count)
        extent = min((max(x[-1], at[-1]) - min(x[0], at[0])) / h, 1.0)
        for w in range(len(at)):
            error_scale = row_of(moments) + (w * (J + 1) + J)
            error_scale[0] = quad(error_scale[0][MASS] * scheme.penalty, 0.0, 0.0, extent)


@register_jitable
def table_for(distinct: Distinct, scheme: Scheme) -> Floats:
    pairs = (len(scheme.moment_count) + len(scheme.term_count)) // 2
    return aligned(4 * pairs * (len(distinct.rows[0]) + 2) if len(scheme.halves) else 0)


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
    distinct: Distinct,
    scheme: Scheme,
    at: Floats,
    h: float,
    side: int,
    moments: Floats,
    table: Floats,
) -> None:
    clear(row_of(moments), len(at) * moments.shape[1])
    width, count = scheme.group_width, scheme.moment_count
    gaussian_moments(distinct.rows, at, h, scheme.reach, width, count, moments)


@compiled
def _slide(
    distinct: Distinct,
    scheme: Scheme,
    at: Floats,
    h: float,
    side: int,
    moments: Floats,
    table: Floats,
) -> None:
    halves, moment_count, term_count, shape, _, group_width, _ = scheme
    J, Q = len(moment_count), len(term_count)
    M = J + Q - 1
    pairs = (M + 1) // 2
    limits, ends = np.empty((2, len(at))), np.empty((2, len(at)), np.uint32)
    powers, series, inverse_h = scratch_row(), scratch_numbers(), 1.0 / h
    for half in range(len(halves)):
        sign = -1.0 if half else 1.0
        for w in range(len(at)):
            lower, upper = bounds(shape, at[w], h, side)
            limits[0, w] = max(lower, at[w]) if len(halves) == 2 and not half else lower
            limits[1, w] = min(upper, at[w]) if half else upper
        locate(distinct.below, limits.reshape(-1), ends.reshape(-1))
        firsts, lasts, begin = ends[0], ends[1], 0
        while begin < len(at):
            split = np.int64(max(firsts[begin], lasts[begin]))
            end = _end_of_group(at, firsts, begin, at[begin] + group_width * h, split)
            anchor = (at[begin] + at[end - 1]) / 2
            # Row i of the table sums the data from the split to i, on either side.
            first, last = min(np.int64(firsts[begin]), split), max(np.int64(lasts[end - 1]), split)
            sums = row_of(table) + (-first * pairs)
            clear(sums + split * pairs, pairs)
            _run(distinct.rows, split - 1, first - 1, -1, anchor, inverse_h, sums, pairs)
            _run(distinct.rows, split, last, 1, anchor, inverse_h, sums + pairs, pairs)
            for w in range(np.uint64(begin), np.uint64(end)):
                # Rounding can put the bounds of two all but equal points out of order.
                left = sums + min(max(np.int64(firsts[w]), first), split) * pairs
                right = sums + min(max(np.int64(lasts[w]), split), last) * pairs
                for m in range(M):
                    both = left[m // 2] + right[m // 2]
                    powers[m] = quad(both[2], both[3], 0.0, 0.0) if m % 2 else both
                a, target = (anchor - at[w]) * inverse_h, row_of(moments) + np.int64(w) * (J + 1)
                if not half:
                    clear(target, J + 1)
                _expand(shape, sign, a, series, Q)
                add_term(target, J, powers, series, Q, a, 1.0)
            begin = end


@inlined
def _end_of_group(at: Floats, firsts: Indices, begin: int, farthest: float, split: Index) -> int:
    """Past the last window that is near enough to the first, and that holds the split."""
    low, high = begin + 1, len(at)
    while low < high:
        middle = (low + high) // 2
        belongs = at[middle] <= farthest and firsts[middle] <= split
        low, high = (middle + 1, high) if belongs else (low, middle)
    return low


@inlined
def _run(
    rows: Rows,
    start: Index,
    stop: Index,
    step: int,
    anchor: float,
    inverse_h: float,
    sums: Row,
    pairs: int,
) -> None:
    """Write the running power sums after each row. A quad holds two powers of both channels."""
    (x, mass, total), running = rows, scratch_row()
    clear(running, pairs)
    for i in range(start, stop, step):
        row = np.uint64(i)
        t, w, wy = (x[row] - anchor) * inverse_h, mass[row], total[row]
        add_point(running, pairs, t * t, quad(w, wy, w * t, wy * t))
        copy_row(sums + i * pairs, running, pairs)


@inlined
def _expand(shape: Shape, sign: float, a: float, series: Floats, Q: int) -> None:
    """The kernel at u = a + t as a series in t, on the side of zero that `sign` names."""
    for i in range(Q):
        series[i] = shape.series[i] * (sign if i % 2 else 1.0)
    for done in range(Q - 1):
        for i in range(Q - 2, done - 1, -1):
            series[i] += a * series[i + 1]
