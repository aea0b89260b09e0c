"""Gather the moments of many windows of one width over sorted data, at cost n + windows.

Neighbouring windows form a group that shares an anchor and a split point inside them all. With
t = (X - anchor)/h, each window needs the power sums

    sum over the window of t^k = sum left of the split of t^k + sum right of the split of t^k,

and the same with Y. Both parts are running sums outward from the split, so unlike sums that are
updated as the window moves, nothing is ever subtracted. The Gaussian kernel has no edges, and is
left to `gaussian_sums`.

References
----------
Seifert, B., Brockmann, M., Engel, J. and Gasser, T. (1994). Fast algorithms for nonparametric curve
estimation. Journal of Computational and Graphical Statistics 3, 192-213.

van Herk, M. (1992). A fast algorithm for local minimum and maximum filters on rectangular and
octagonal kernels. Pattern Recognition Letters 13(7), 517-521.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from estimators.compiled import (
    Size,
    compiled,
    helper,
    inlined,
    never_inline,
    size,
    spliced,
    unroll_in_caller,
)
from estimators.fast.arrays import Data
from estimators.fast.columns import EXTENTS, MASSES, SPARE, empty_columns, write_four
from estimators.fast.direct import add_multiple
from estimators.fast.gaussian_sums import Rows, gaussian_moments
from estimators.fast.locator import Locator, locate, locator
from estimators.fast.quads import Quad, Row, aligned, four_at, quad, row_of, scratch_row, transpose
from estimators.fast.solver import add_point, add_term, clear, copy_row
from estimators.kernels import Kernel, Shape, bounds
from estimators.types import Floats, Index, Indices

_WORTH_A_ROOT = 1 / 16
"""A window gets an extent of its own if that cuts the bound on its errors to this share."""
_LEAST_EXTENT = 1e-3
"""Rows that are closer together may tie, which only the direct fit can tell."""


class Distinct(NamedTuple):
    """A sorted sample with its ties merged. Build one with `distinct_rows`."""

    rows: Rows
    below: Locator
    """Counts the distinct x that lie strictly below a bound."""


class Scheme(NamedTuple):
    """How the sums are taken for one kernel and degree."""

    halves: Size
    """An entry for each half of the kernel that has a formula of its own. The Gaussian has none."""
    coefficient_count: Size
    moment_count: Size
    term_count: Size
    shape: Shape
    reach: float
    group_width: float
    """The widest spread of a group's points, in units of h.

    The higher the powers, the nearer the anchor must be to keep them from cancelling.
    """
    penalty: float
    """The factor by which an anchor away from the data magnifies rounding errors."""


class SlidingSums:
    """A sample, sorted by x, made ready for fits of one kernel and degree at any h."""

    def __init__(self, data: Data, kernel: Kernel, degree: int) -> None:
        self.data, self.kernel, self.degree = data, kernel, degree
        self.distinct = distinct_rows(data.x, data.y, data.weights, not kernel.gaussian)
        self.scheme = _scheme(kernel, degree)

    def moments(self, at: Floats, h: float, side: int = 0) -> Floats:
        """Return the moments at sorted points, laid out by `columns`. A Gaussian has no `side`."""
        distinct, scheme, moments = self.distinct, self.scheme, empty_columns(len(at), self.degree)
        gather(distinct, scheme, scheme.halves, at, h, side, moments, table_for(distinct, scheme))
        return moments


@cache
def _scheme(kernel: Kernel, degree: int) -> Scheme:
    terms = len(kernel.shape.series)
    highest = 2 * degree + (terms - 1 if kernel.power > 1 else 2)
    width = 1.0 if highest <= 4 else 0.5 if highest <= 8 else 0.25
    if kernel.gaussian:
        width = 2.0 if degree < 3 else 0.8
    halves = 0 if kernel.gaussian else len(kernel.halves)
    sizes = size(halves), size(degree + 1), size(2 * degree + 1), size(terms)
    penalty = 2.0 ** (degree + 2 * kernel.gaussian)
    return Scheme(*sizes, kernel.shape, kernel.reach(degree), width, penalty)


@compiled
def distinct_rows(x: Floats, y: Floats, weights: Floats, has_edges: bool) -> Distinct:
    """Merge the rows of sorted x that tie, so that their rounding errors do not pile up.

    The locator is of use only if the kernel `has_edges`.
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
    halves: Size,
    at: Floats,
    h: float,
    side: Index,
    moments: Floats,
    table: Floats,
) -> None:
    """Write the moments at sorted points. `table` is scratch, from `table_for`.

    The scheme's `halves` are given apart, since numba then compiles only the branch that is taken.
    """
    never_inline()
    if not len(at):
        return
    if len(halves) == 0:
        width, count = scheme.group_width, scheme.moment_count
        gaussian_moments(distinct.rows, at, h, scheme.reach, width, scheme.penalty, count, moments)
    else:
        _slide(distinct, scheme, at, h, side, moments, table)
    x = distinct.rows[0]
    widest = min((max(x[-1], at[-1]) - min(x[0], at[0])) / h, 1.0)
    _write_extents(moments, widest, len(scheme.moment_count) - 1, len(halves) > 0)


@spliced
def _write_extents(moments: Floats, widest: float, power: int, has_sizes: bool) -> None:
    """Write each window's extent, which is at most `widest`.

    On skewed data a wide window has nearly all its rows close to its centre. Their rounding errors
    are then bounded by the power mean of their sizes, whose sum `_size_of_terms` has left here.
    """
    masses, extents = moments[MASSES], moments[EXTENTS]
    limit = widest**power * _WORTH_A_ROOT
    for w in range(len(extents)):
        if has_sizes and power > 2 and extents[w] < limit * masses[w]:
            extents[w] = max((extents[w] / masses[w]) ** (1 / power), _LEAST_EXTENT * widest)
        else:
            extents[w] = widest


@helper
def table_for(distinct: Distinct, scheme: Scheme) -> Floats:
    pairs = (len(scheme.moment_count) + len(scheme.term_count)) // 2
    return aligned(4 * pairs * (len(distinct.rows[0]) + 2) if len(scheme.halves) else 0)


@spliced
def _slide(
    distinct: Distinct,
    scheme: Scheme,
    at: Floats,
    h: float,
    side: Index,
    moments: Floats,
    table: Floats,
) -> None:
    """Write the moments of a kernel with edges, taking each half that has its own formula in turn.

    The points are padded with repeats of the last, so that any four can be read at once.
    """
    points = np.empty(len(at) + SPARE)
    for w in range(len(points)):
        points[w] = at[min(w, len(at) - 1)]
    for half in range(len(scheme.halves)):
        ends = _rows_of_half(distinct, scheme, points, h, side, half)
        own = np.empty(moments.shape) if half else moments
        _slide_half(distinct.rows, scheme, points, h, ends, -1.0 if half else 1.0, own, table)
        if half:
            for j in range(len(moments)):
                add_multiple(moments[j], 1.0, own[j])


@spliced
def _rows_of_half(
    distinct: Distinct, scheme: Scheme, points: Floats, h: float, side: Index, half: int
) -> Indices:
    """Return the ends of each window, or of its right half (0) or left (1) if it has two.

    All the first rows come before all the last.
    """
    count = len(points)
    limits, ends = np.empty(2 * count), np.empty(2 * count, np.uint32)
    lowers, uppers = limits[:count], limits[count:]
    for w in range(count):
        lower, upper = bounds(scheme.shape, points[w], h, side)
        lowers[w] = max(lower, points[w]) if len(scheme.halves) == 2 and not half else lower
        uppers[w] = min(upper, points[w]) if half else upper
    locate(distinct.below, limits, ends)
    return ends


@spliced
def _slide_half(
    rows: Rows,
    scheme: Scheme,
    points: Floats,
    h: float,
    ends: Indices,
    sign: float,
    moments: Floats,
    table: Floats,
) -> None:
    """Write the moments of the rows between `ends`, where |u| is `sign` times u, group by group."""
    J, Q = len(scheme.moment_count), len(scheme.term_count)
    size, pairs, inverse_h = (J + 1) // 2, (J + Q) // 2, 1.0 / h
    at, firsts, lasts, begin = points[:-SPARE], ends[: len(points)], ends[len(points) :], 0
    of_one, of_y, series, found = scratch_row(), scratch_row(), scratch_row(), scratch_row()
    while begin < len(at):
        # The group is the windows from `begin` to `end`, all of which hold the row `split`.
        split = np.int64(max(firsts[begin], lasts[begin]))
        end = _end_of_group(at, firsts, begin, at[begin] + scheme.group_width * h, split)
        anchor = (at[(begin + end - 1) // 2] + at[(begin + end) // 2]) / 2  # The median point.
        # Row i of the table sums the data from the split to i, on either side.
        first, last = min(np.int64(firsts[begin]), split), max(np.int64(lasts[end - 1]), split)
        sums = row_of(table) + (-first * pairs)
        clear(sums + split * pairs, pairs)
        _run(rows, split - 1, first - 1, -1, anchor, inverse_h, sums, pairs)
        _run(rows, split, last, 1, anchor, inverse_h, sums + pairs, pairs)
        # Four windows go at a time. Any past the group's end are written again by the next.
        for w in range(begin, end, 4):
            _power_sums(sums, pairs, (firsts, lasts), w, (first, split, last), of_one, of_y)
            a = (anchor - four_at(points, w)[0]) * inverse_h
            _expand(scheme.shape, sign, a, series, Q)
            clear(found, J + size + 1)
            add_term(found, J, of_one, series, Q, a, 1.0)
            mass, found[J] = found[J], 0.0
            add_term(found + J, size, of_y, series, Q, a, 1.0)
            found[J + size] = mass * scheme.penalty
            found[J + size + 1] = _size_of_terms(of_one, a, J - 1) * scheme.penalty
            write_four(moments, w, found, J + size + 2)
        begin = end


@inlined
def _size_of_terms(powers: Row, a: Quad, k: int) -> Quad:
    """Return the sum of (a + t)^k + (a - t)^k, for an even k. It bounds that of (|a| + |t|)^k."""
    unroll_in_caller()
    total, binomial = powers[0], 1.0
    for j in range(2, k + 1, 2):
        binomial *= (k - j + 2) * (k - j + 1) / (j * (j - 1))
        total = total * a * a + powers[j] * binomial
    return total * 2.0


@inlined
def _power_sums(
    sums: Row,
    pairs: int,
    ends: tuple[Indices, Indices],
    w: int,
    group: tuple[Any, ...],
    of_one: Row,
    of_y: Row,
) -> None:
    """Look up the sums of four windows from w on, given the group's first, split and last rows."""
    unroll_in_caller()
    (first, split, last), own = group, scratch_row()
    for lane in range(4):
        # Rounding can put the bounds of two all but equal points out of order.
        left = sums + min(max(np.int64(ends[0][np.uint64(w + lane)]), first), split) * pairs
        right = sums + min(max(np.int64(ends[1][np.uint64(w + lane)]), split), last) * pairs
        for k in range(pairs):
            own[4 * k + lane] = left[k] + right[k]
    for k in range(pairs):
        of_one[2 * k], of_y[2 * k], of_one[2 * k + 1], of_y[2 * k + 1] = transpose(
            own[4 * k], own[4 * k + 1], own[4 * k + 2], own[4 * k + 3]
        )


@inlined
def _end_of_group(at: Floats, firsts: Indices, begin: int, farthest: float, split: Index) -> int:
    """Return the first window that is too far from the group's first, or lacks the split."""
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
    unroll_in_caller()
    (x, mass, total), running = rows, scratch_row()
    clear(running, pairs)
    for i in range(start, stop, step):
        row = np.uint64(i)
        t, w, wy = (x[row] - anchor) * inverse_h, mass[row], total[row]
        add_point(running, pairs, t * t, quad(w, wy, w * t, wy * t))
        copy_row(sums + i * pairs, running, pairs)


@inlined
def _expand(shape: Shape, sign: float, a: Quad, series: Row, Q: int) -> None:
    """Write the kernel at u = a + t as a series in t, on the side of zero that `sign` names."""
    unroll_in_caller()
    for i in range(Q):
        series[i] = shape.series[i] * (sign if i % 2 else 1.0)
    for done in range(Q - 1):
        for i in range(Q - 2, done - 1, -1):
            series[i] += a * series[i + 1]
