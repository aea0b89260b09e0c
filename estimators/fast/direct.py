"""The direct fit: an orthogonal method on the window's own data, and the identification rule.

It serves the windows whose moments cannot be trusted, the standard errors, and the population fit.
A Newton basis with pivoted nodes is formed from differences alone, so it keeps its relative
accuracy under weights that differ by hundreds of orders of magnitude, and it runs out of pivots
exactly when the distinct X do. Gram-Schmidt then meets a well-conditioned matrix.
"""

from typing import Any

import numpy as np

from estimators.compiled import Floats, Integers, compiled, inlined, reduction
from estimators.kernels import AT, EDGE, LOWER, UPPER, H, Kernel, Shape
from estimators.sample import Data

_MAX_AMPLIFICATION = 1e9
"""A fit that magnifies the rounding of Y more than this is not determined in double precision."""

NO_SKIPS = np.empty(0, np.int64)


def direct_fit(data: Data, windows: Floats, kernel: Kernel, degree: int) -> Floats:
    """Fit one response by `direct_fits`, and return each window's coefficients."""
    x, y, weights = data.x, data.y, data.weights
    b, _ = direct_fits(x, y[None], weights, windows, NO_SKIPS, kernel.shape, degree)
    return b[:, 0]


@reduction
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@inlined
def _rescale(values: Floats, factor: float) -> None:
    for i in range(len(values)):
        values[i] *= factor


@inlined
def first_at_least(x: Floats, bound: float) -> int:
    """Binary search in sorted x."""
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] < bound else (low, middle)
    return low


@compiled
def orthonormal_basis(
    x: Floats, root: Floats, at: float, h: float, degree: int
) -> tuple[Floats, Floats]:
    """Polynomials in u = (x - at)/h that are orthonormal under the weights root**2.

    Returns Q, with Q[k, i] = root[i] * polynomial_k(u_i), and C, with the coefficient of u^j in
    polynomial k at C[k, j]. There is one row for each degree up to `degree` that is identified.
    """
    Q, C = np.empty((degree + 1, len(x))), np.zeros((degree + 1, degree + 1))
    tie, inverse_h = EDGE * (abs(at) + h), 1.0 / h
    rank, node, balanced = 0, 0.0, True
    nodes, pivots = np.empty(degree + 1), np.empty(degree + 1)
    for k in range(degree + 1):
        column, previous = Q[k], Q[k - 1]
        if k == 0:
            C[0, 0] = 1.0
            for i in range(len(x)):
                column[i] = root[i]
        else:
            for i in range(len(x)):
                gap = x[i] - node
                column[i] = previous[i] * gap * inverse_h if abs(gap) > tie else 0.0
            for j in range(k):
                C[k, j + 1] += C[k - 1, j]
                C[k, j] += C[k - 1, j] * (at - node) * inverse_h
        pivot, row = 1e-290, -1
        for i in range(len(x)):
            if abs(column[i]) > pivot:
                pivot, row = abs(column[i]), i
        if row < 0:
            break
        rank, node, nodes[k], pivots[k] = k + 1, x[row], x[row], pivot
        balanced &= k == 0 or abs(previous[row]) > 1e-3
        _rescale(column, 1.0 / pivot)
        _rescale(C[k], 1.0 / pivot)

    # Far from zero, the gaps within a tie are not small beside h. They are put back, unless
    # the other nodes weigh so little that those gaps would decide the fit.
    if balanced and abs(at) > 100 * h:
        for k in range(1, rank):
            for i in range(len(x)):
                Q[k, i] = Q[k - 1, i] * (x[i] - nodes[k - 1]) * inverse_h / pivots[k]

    bound = 0.0
    for k in range(rank):
        for j in range(k):
            overlap = dot(Q[j], Q[k])
            add_multiple(Q[k], -overlap, Q[j])
            add_multiple(C[k], -overlap, C[j])
        norm = np.sqrt(dot(Q[k], Q[k]))
        _rescale(Q[k], 1.0 / norm)
        _rescale(C[k], 1.0 / norm)
        # The bound is cheap and nearly always enough. Failing it, add up the fit's weights.
        bound += abs(C[k, 0]) * np.sqrt(dot(root, root))
        if not bound < _MAX_AMPLIFICATION:
            weights, amplification = influence(Q[: k + 1], C, 0), 0.0
            for i in range(len(x)):
                amplification += abs(weights[i]) * root[i]
            if not amplification < _MAX_AMPLIFICATION:
                return Q[:k], C[:k]
    return Q[:rank], C[:rank]


@compiled
def influence(Q: Floats, C: Floats, v: int) -> Floats:
    """The vector whose product with root * Y is coefficient v of the fit on all rows of Q."""
    weights = np.zeros(Q.shape[1])
    for k in range(len(Q)):
        add_multiple(weights, C[k, v], Q[k])
    return weights


@compiled
def project(Q: Floats, C: Floats, root: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The fit's coefficients in u, and root times its residuals."""
    b, residuals = np.zeros(len(Q)), np.empty(len(y))
    for i in range(len(y)):
        residuals[i] = root[i] * y[i]
    for k in range(len(Q)):
        component = dot(Q[k], residuals)
        add_multiple(residuals, -component, Q[k])
        add_multiple(b, component, C[k])
    return b, residuals


@compiled
def window_roots(
    x: Floats,
    weights: Floats,
    at: float,
    h: float,
    lower: float,
    upper: float,
    shape: Shape,
    degree: int,
    skip: int,
) -> tuple[int, Floats]:
    """Where a window starts in sorted x, and the square roots of its weights, up to scale.

    Row `skip` gets no weight. Gaussian weights are taken relative to the nearest point, so that
    they do not underflow far from the data.
    """
    first, last = first_at_least(x, lower), first_at_least(x, upper)
    if shape.gaussian and first < last:
        centre = first + first_at_least(x[first:last], at)
        needed = min(
            _distance_to_distinct(x, at, centre, last, 1, degree + 2),
            _distance_to_distinct(x, at, centre - 1, first - 1, -1, degree + 2),
        )
        reach = np.sqrt(needed**2 + 150 * h**2) * (1 + EDGE)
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
        for coefficient in shape.base[::-1]:
            for i in range(len(u)):
                root[i] = root[i] * u[i] + coefficient
        for i in range(len(u)):
            u[i] = root[i] = np.sqrt(max(root[i], EDGE))
        for _ in range(1, shape.power):
            for i in range(len(u)):
                root[i] *= u[i]
    if len(weights):
        for i in range(len(root)):
            root[i] *= np.sqrt(weights[first + i])
    if first <= skip < last:
        root[skip - first] = 0.0
    return first, root


@inlined
def _distance_to_distinct(
    x: Floats, at: float, start: int, stop: int, step: int, wanted: int
) -> float:
    for i in range(start, stop, step):
        if i == start or abs(x[i] - x[i - step]) > EDGE * abs(x[i]):
            wanted -= 1
            if wanted == 0:
                return abs(x[i] - at)
    return np.inf


@compiled
def direct_fits(
    x: Floats,
    responses: Floats,
    weights: Floats,
    windows: Floats,
    skips: Integers,
    shape: Shape,
    degree: Any,
) -> tuple[Floats, Floats]:
    """Fit each window from sorted data.

    `responses` has one response in each row. `weights` holds the observations' own, or is empty.
    Each row of `windows` is (at, h, lower, upper). `skips` names a row of the data for each window
    to leave out, or is empty.

    Returns the coefficients in u, of shape (windows, responses, degree + 1) and NaN where the fit
    does not exist, and the leverage of the first observation at or after each window's centre.
    """
    b = np.full((len(windows), len(responses), degree + 1), np.nan)
    leverage = np.full(len(windows), np.nan)
    for w in range(len(windows)):
        at, h, lower, upper = windows[w, AT], windows[w, H], windows[w, LOWER], windows[w, UPPER]
        skip = skips[w] if len(skips) else -1
        first, root = window_roots(x, weights, at, h, lower, upper, shape, degree, skip)
        last = first + len(root)
        Q, C = orthonormal_basis(x[first:last], root, at, h, degree)
        if len(Q) <= degree:
            continue
        for r in range(len(responses)):
            coefficients = project(Q, C, root, responses[r][first:last])[0]
            for v in range(degree + 1):
                b[w, r, v] = coefficients[v]
        own = min(first_at_least(x[first:last], at), len(root) - 1)
        leverage[w] = 0.0
        for k in range(degree + 1):
            leverage[w] += Q[k, own] ** 2
    return b, leverage
