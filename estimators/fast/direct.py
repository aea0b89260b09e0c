"""The direct fit: an orthogonal method on the window's own data.

It serves the windows whose moments cannot be trusted, and standard errors that need each row.
A Newton basis with pivoted nodes is formed from differences alone, so it keeps its relative
accuracy under weights that differ by hundreds of orders of magnitude, and it runs out of pivots
exactly when the distinct X do. Gram-Schmidt then meets a well-conditioned matrix.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import (
    compiled,
    helper,
    inlined,
    never_inline,
    reduction,
    spliced,
)
from estimators.fast.arrays import Data
from estimators.fast.locator import first_at_least
from estimators.fast.quads import borrowed, scratch_numbers
from estimators.kernels import AT, EDGE, LOWER, MOST_MAGNIFICATION, UPPER, H, Kernel, Shape, Window
from estimators.types import Floats, Index

NO_ROW = np.int64(-1)
"""The value of `skip` for a fit that leaves no row out."""


class DirectFit(NamedTuple):
    """A fit to the rows from `first` on. It exists if Q has a row for each coefficient."""

    window: Window
    first: int
    root: Floats
    """The square roots of those rows' weights."""
    Q: Floats
    C: Floats
    """The coefficients of the polynomials whose values Q holds. See `orthonormal_basis`."""
    b: Floats
    root_times_residuals: Floats


class Polynomial(NamedTuple):
    """A least-squares polynomial through some rows. It is NaN if they have too few distinct x."""

    centre: float
    radius: float
    b: Floats
    """The coefficients of the powers of (x - centre) / radius."""
    residuals: Floats


def direct_fit(data: Data, windows: Floats, kernel: Kernel, degree: int) -> Floats:
    """Return the coefficients in each window of sorted data. They are NaN where there is no fit."""
    b = np.full((len(windows), degree + 1), np.nan)
    _each_window(*data, windows, kernel.shape, b)
    return b


@reduction
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    never_inline()
    for i in range(len(target)):
        target[i] += factor * source[i]


@compiled
def copy_into(target: Floats, source: Floats) -> None:
    never_inline()
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def multiply(target: Floats, factor: float, other: Floats) -> None:
    never_inline()
    for i in range(len(target)):
        target[i] *= factor * other[i]


@helper
def _times_gap(
    target: Floats, source: Floats, x: Floats, node: float, factor: float, tie: float
) -> None:
    """Write source * (x - node) * factor, or 0 where x is within `tie` of the node."""
    never_inline()
    for i in range(len(target)):
        gap = x[i] - node
        product = source[i] * gap * factor
        target[i] = product if abs(gap) > tie else 0.0


@helper
def _rescale(values: Floats, factor: float) -> None:
    never_inline()
    for i in range(len(values)):
        values[i] *= factor


@compiled
def orthonormal_basis(
    x: Floats, root: Floats, at: float, h: float, degree: int
) -> tuple[Floats, Floats]:
    """Find polynomials in u = (x - at)/h that are orthonormal under the weights root**2.

    Returns Q, with Q[k, i] = root[i] * polynomial_k(u_i), and C, with the coefficient of u^j in
    polynomial k at C[k, j]. There is one row for each degree up to `degree` that is identified.
    """
    never_inline()
    all_Q, all_C = np.empty((degree + 1, len(x))), np.zeros((degree + 1, degree + 1))
    x, root, Q, C = borrowed((x, root, all_Q, all_C))
    tie, inverse_h = EDGE * (abs(at) + h), 1.0 / h
    nodes, pivots = scratch_numbers(), scratch_numbers()
    rank, balanced, C[0, 0] = 0, True, 1.0
    copy_into(Q[0], root)
    for k in range(min(degree + 1, len(x))):
        if k:
            _times_gap(Q[k], Q[k - 1], x, nodes[k - 1], inverse_h, tie)
            add_multiple(C[k][1:], 1.0, C[k - 1])
            add_multiple(C[k], (at - nodes[k - 1]) * inverse_h, C[k - 1])
        row = _largest(Q[k])
        nodes[k], pivots[k] = x[row], abs(Q[k, row])
        if not pivots[k] > 1e-290:
            break
        rank, balanced = k + 1, balanced and (k == 0 or abs(Q[k - 1, row]) > 1e-3)
        _rescale(Q[k], 1.0 / pivots[k])
        _rescale(C[k], 1.0 / pivots[k])

    # Far from zero, the gaps within a tie are not small beside h. They are put back, unless
    # the other nodes weigh so little that those gaps would decide the fit.
    if balanced and abs(at) > 100 * h:
        for k in range(1, rank):
            _times_gap(Q[k], Q[k - 1], x, nodes[k - 1], inverse_h / pivots[k], 0.0)

    bound, length = 0.0, np.sqrt(dot(root, root))
    for k in range(rank):
        for j in range(k):
            overlap = dot(Q[j], Q[k])
            add_multiple(Q[k], -overlap, Q[j])
            add_multiple(C[k], -overlap, C[j])
        norm = np.sqrt(dot(Q[k], Q[k]))
        _rescale(Q[k], 1.0 / norm)
        _rescale(C[k], 1.0 / norm)
        # The bound is cheap and nearly always enough. Failing it, add up the fit's weights.
        bound += abs(C[k, 0]) * length
        if not bound < MOST_MAGNIFICATION:
            magnification = 0.0
            for i in range(len(x)):
                weight = 0.0
                for j in range(k + 1):
                    weight += C[j, 0] * Q[j, i]
                magnification += abs(weight) * root[i]
            if not magnification < MOST_MAGNIFICATION:
                return all_Q[:k], all_C[:k]
    return all_Q[:rank], all_C[:rank]


@helper
def _largest(values: Floats) -> Index:
    """Return where the largest absolute value stands, to within a millionth.

    Without its sign, a double's bits order as it does, and whole numbers are compared four at once.
    The last bits give way to the position.
    """
    never_inline()
    bits, last_bits, largest = values.view(np.int64), np.int64(2**32 - 1), np.int64(0)
    for i in range(len(bits)):
        largest = max(largest, (bits[i] & np.int64(2**63 - 2**32)) | i)
    return largest & last_bits


@spliced
def influence(fit: DirectFit, v: int) -> Floats:
    """Return the weights l_i for which the fit's coefficient v is the sum of l_i Y_i."""
    weights = np.zeros(len(fit.root))
    for k in range(len(fit.Q)):
        add_multiple(weights, fit.C[k, v], fit.Q[k])
    multiply(weights, 1.0, fit.root)
    return weights


@compiled
def project(Q: Floats, C: Floats, root: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the fit's coefficients in u, and root times its residuals."""
    b, residuals, (Q, C) = np.zeros(len(Q)), np.empty(len(root)), borrowed((Q, C))
    copy_into(residuals, y)
    multiply(residuals, 1.0, root)
    for k in range(len(Q)):
        component = dot(Q[k], residuals)
        add_multiple(residuals, -component, Q[k])
        add_multiple(b, component, C[k])
    return b, residuals


@compiled
def window_roots(
    x: Floats, weights: Floats, window: Window, shape: Shape, degree: int, skip: Index
) -> tuple[int, Floats]:
    """Return where a window starts in sorted x, and the square roots of its weights, up to scale.

    Row `skip` gets no weight. Gaussian weights are taken relative to the nearest point, so that
    they do not underflow far from the data.
    """
    never_inline()
    at, h, lower, upper = window
    first, last = first_at_least(x, lower), first_at_least(x, upper)
    if shape.gaussian and first < last:
        centre = first + first_at_least(x[first:last], at)
        needed = min(
            _distance_to_distinct(x, at, centre, last, np.int64(1), degree + 2),
            _distance_to_distinct(x, at, centre - 1, first - 1, np.int64(-1), degree + 2),
        )
        reach = np.sqrt(needed * needed + 150 * h * h) * (1 + EDGE)
        first = max(first, first_at_least(x, at - reach))
        last = min(last, first_at_least(x, at + reach) + 1)
    inside = x[first:last]
    u, root = np.empty(len(inside)), np.zeros(len(inside))
    for i in range(len(u)):
        u[i] = abs(inside[i] - at) * (1.0 / h)

    if shape.gaussian:
        nearest = np.inf
        for i in range(len(u)):
            nearest = nearest if first + i == skip else min(nearest, u[i])
        for i in range(len(u)):
            root[i] = np.exp(0.25 * (nearest - u[i]) * (nearest + u[i]))
    else:
        for k in range(len(shape.base) - 1, -1, -1):
            coefficient = shape.base[k]
            for i in range(len(u)):
                root[i] = root[i] * u[i] + coefficient
        for i in range(len(u)):
            u[i] = root[i] = np.sqrt(max(root[i], EDGE))
        for _ in range(1, shape.power):
            multiply(root, 1.0, u)
    if len(weights):
        own = weights[first:]
        for i in range(len(root)):
            root[i] *= np.sqrt(own[i])
    if first <= skip < last:
        root[skip - first] = 0.0
    return first, root


@helper
def _distance_to_distinct(
    x: Floats, at: float, start: int, stop: int, step: Index, wanted: int
) -> float:
    for i in range(start, stop, step):
        if i == start or abs(x[i] - x[i - step]) > EDGE * abs(x[i]):
            wanted -= 1
            if wanted == 0:
                return abs(x[i] - at)
    return np.inf


@spliced
def fit_directly(
    x: Floats, y: Floats, weights: Floats, window: Window, shape: Shape, degree: int, skip: Index
) -> DirectFit:
    """Fit one window of sorted data, without row `skip`. `weights` are the rows' own, or empty."""
    first, root = window_roots(x, weights, window, shape, degree, skip)
    Q, C = orthonormal_basis(x[first : first + len(root)], root, window[AT], window[H], degree)
    b, residuals = project(Q, C, root, y[first:])
    return DirectFit(window, first, root, Q, C, b, residuals)


@inlined
def as_window(row: Floats) -> Window:
    return row[AT], row[H], row[LOWER], row[UPPER]


@compiled
def _each_window(
    x: Floats, y: Floats, weights: Floats, windows: Floats, shape: Shape, b: Floats
) -> None:
    degree = b.shape[1] - 1
    for w in range(len(windows)):
        fit = fit_directly(x, y, weights, as_window(windows[w]), shape, degree, NO_ROW)
        if len(fit.Q) > degree:
            for v in range(degree + 1):
                b[w, v] = fit.b[v]


@compiled
def fit_polynomial(x: Floats, y: Floats, weights: Floats, degree: int) -> Polynomial:
    """Fit one polynomial to all the rows of sorted x, with positive weights."""
    if len(x) > degree and x[0] < x[-1]:
        centre, radius, root = (x[0] + x[-1]) / 2, (x[-1] - x[0]) / 2, np.sqrt(weights)
        Q, C = orthonormal_basis(x, root, centre, radius, degree)
        if len(Q) > degree:
            b, residuals = project(Q, C, root, y)
            return Polynomial(centre, radius, b, residuals / root)
    return Polynomial(0.0, 1.0, np.full(degree + 1, np.nan), np.full(len(x), np.nan))
