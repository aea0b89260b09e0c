"""The variance of a fit from sums of K^2, at a cost of n + windows.

A fit's coefficient v is sum l_i Y_i, with l_i = K(u_i) rho(u_i), where the polynomial rho has row v
of S^-1 for its coefficients. So for any values a_i,

    sum l_i^2 a_i = sum over j of (the coefficient of u^j in rho^2) U_j,    U_j = sum K^2 u^j a_i.

With a = sd^2 that is the variance given X, and with squared residuals it is the sandwich estimate.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from estimators.compiled import (
    Booleans,
    Floats,
    Indices,
    Integers,
    Size,
    compiled,
    inlined,
    size,
    unroll_in_caller,
)
from estimators.fast.direct import influence, orthonormal_basis, window_roots
from estimators.fast.locator import Locator, locate, locator
from estimators.fast.neighbour_residuals import NEIGHBOURS
from estimators.fast.neighbour_sums import Neighbourhoods, change_at_ends, neighbourhoods
from estimators.fast.quads import Row, quad, row_of, scratch_numbers, scratch_row
from estimators.fast.sandwich import HC1, NN, RESIDUALS, sandwich
from estimators.fast.segment_sums import PlannedSums
from estimators.fast.solver import EXTENT, S, T, is_trusted, solve, stray_mass
from estimators.kernels import AT, LOWER, UPPER, H, Kernel, Shape
from estimators.sample import NO_CLUSTERS, NO_WEIGHTS, Data

_LEAST_SHARE = 1e-6
"""A variance is taken from sums only if it is over this share of the terms that went into it."""
_MOMENT_BYTES = 2**19
"""Samples are handled so few at a time that their moments stay in the cache."""


class SquaredKernelSums:
    """The moments U_j of planned windows, up to j = 2 degree."""

    def __init__(
        self, kernel: Kernel, degree: int, windows: Floats, span: tuple[float, float], n: int
    ) -> None:
        self._powers = None
        if kernel.gaussian:
            # A Gaussian squared is a Gaussian that is narrower by sqrt(2).
            windows = windows.copy()
            windows[:, H] /= math.sqrt(2)
            self._powers = np.append(math.sqrt(0.5) ** np.arange(2 * degree + 1), 1)[:, None]
        squared = kernel if len(kernel.base) <= 1 else replace(kernel, power=2 * kernel.power)
        self._sums = PlannedSums(squared, degree, windows, span, n)

    def moments(self, x: Floats, a: Floats, b: Floats) -> Floats:
        """As `PlannedSums.moments`."""
        moments = self._sums.moments(x, a, b)
        if self._powers is not None:
            moments *= self._powers
        return moments


@inlined
def fit_and_rho(moments: Row, size: int, p: Any, v: Any, stray: float, rho: Floats) -> Any:
    """Solve the window's fit of degree p, and write the coefficients of rho.

    Returns whether the moments can be trusted, and the fit's coefficients, in lane T.
    """
    unroll_in_caller()
    both, b, condition = scratch_row(), scratch_row(), scratch_numbers()
    # S rho = e_v, so rho is the fit to a response whose moments are e_v.
    for j in range(2 * size - 1):
        both[j] = quad(moments[j][S], moments[j][T], 1.0 if j == v else 0.0, 0.0)
    both[2 * size - 1] = moments[2 * size - 1]
    solve(both, size, stray, b, condition)
    for j in range(size):
        rho[j] = b[p * size + j][T + 1] if j <= p else 0.0
    return is_trusted(condition[p]), b + p * size


@inlined
def quadratic_form(first: Floats, second: Floats, size: int, moments: Row, lane: int) -> float:
    """sum over i and j of first_i second_j U_{i+j}."""
    unroll_in_caller()
    total = 0.0
    for i in range(size):
        for j in range(size):
            total += first[i] * second[j] * moments[i + j][lane]
    return total


@compiled
def direct_variances(
    x: Floats, variances: Floats, windows: Floats, shape: Shape, degrees: Any, derivatives: Any
) -> Floats:
    """sum l_i^2 variances_i in each window of sorted x, by the direct fit."""
    totals = np.full(len(windows), np.nan)
    for w in range(len(windows)):
        at, h, lower, upper = windows[w, AT], windows[w, H], windows[w, LOWER], windows[w, UPPER]
        first, root = window_roots(x, np.empty(0), at, h, lower, upper, shape, degrees[w], -1)
        Q, C = orthonormal_basis(x[first : first + len(root)], root, at, h, degrees[w])
        if len(Q) > degrees[w]:
            weights, totals[w] = influence(Q, C, derivatives[w]), 0.0
            for i in range(len(root)):
                totals[w] += (weights[i] * root[i]) ** 2 * variances[first + i]
    return totals


class PlannedSandwich:
    """Coefficient v of the fits in planned windows, and its standard error, on many samples.

    The residuals hc2 and hc3 need each point's leverage in each window, and so the direct fit, as
    do clusters.
    """

    def __init__(
        self,
        kernel: Kernel,
        degree: int,
        windows: Floats,
        residuals: str,
        span: tuple[float, float],
        n: int,
    ) -> None:
        self.kernel, self.degree, self.windows = kernel, degree, windows
        self.kind, self._sums = RESIDUALS.index(residuals), None
        ends = windows[:, [LOWER, UPPER]]
        bounds = np.unique(np.append(ends[np.isfinite(ends)], windows[0, AT]))
        self._bounds = locator(bounds, 4)
        self._bound_of = np.searchsorted(np.append(-np.inf, bounds), ends).astype(np.uint32)
        if self.kind == NN or self.kind <= HC1:
            # The square of the fit's own residual brings in twice as many powers of u.
            highest = degree if self.kind == NN else 2 * degree
            self._sums = (
                PlannedSums(kernel, degree, windows, span, n),
                SquaredKernelSums(kernel, highest, windows, span, n),
            )

    def __call__(
        self, x: Floats, y: Floats, v: int, clusters: Integers = NO_CLUSTERS
    ) -> tuple[Floats, Floats]:
        """x and y have a sample, sorted by x, in each row. So have the results."""
        estimate, se = np.empty((2, len(x), len(self.windows)))
        doubtful = np.ones(estimate.shape, dtype=bool)
        shape, stray = self.kernel.shape, stray_mass(self.kernel, 1.0)
        if self._sums:
            of_K, of_K2 = self._sums
            step = _MOMENT_BYTES // (64 * len(self.windows) * (self.degree + 1)) + 1
            for rows in (slice(start, start + step) for start in range(0, len(x), step)):
                xs, ys = x[rows], y[rows]
                whole = neighbourhoods(xs, ys, shape.edge)
                if self.kind != NN:
                    whole = whole._replace(squares=ys * ys)
                _from_sums(
                    xs,
                    ys,
                    whole,
                    _rows_below(self._bounds, xs),
                    self._bound_of,
                    of_K.moments(xs, ys, ys),
                    of_K2.moments(xs, whole.squares, ys),
                    self.windows,
                    shape,
                    v,
                    self.kind,
                    stray,
                    size(self.degree + 1),
                    np.empty(x.shape[1]),
                    estimate[rows],
                    se[rows],
                    doubtful[rows],
                )
        data = Data(x, y, NO_WEIGHTS, 0.0, clusters)
        if not self._sums:
            windows = np.tile(self.windows, (len(x), 1, 1))
            return sandwich(data, windows, windows, shape, self.degree, v, self.kind)
        for r in np.flatnonzero(doubtful.any(axis=1)):
            own, windows = data.samples(slice(r, r + 1)), self.windows[None, doubtful[r]]
            found = sandwich(own, windows, windows, shape, self.degree, v, self.kind)
            (estimate[r, doubtful[r]],), (se[r, doubtful[r]],) = found
        return estimate, se


@compiled
def _rows_below(bounds: Locator, x: Floats) -> Integers:
    """How many x of each sample lie below -inf, each of the bounds, and inf."""
    below = np.zeros((len(x), len(bounds.edges) + 1), np.int64)
    found = np.empty(x.shape[1], np.uint32)
    for r in range(len(x)):
        locate(bounds, x[r], found)
        counts = below[r][1:]
        for passed in found:
            counts[passed] += 1
        for k in range(1, len(counts)):
            counts[k] += counts[k - 1]
    return below


@compiled
def _from_sums(
    x: Floats,
    y: Floats,
    whole: Neighbourhoods,
    rows_below: Integers,
    bound_of: Indices,
    of_K: Floats,
    of_K2: Floats,
    windows: Floats,
    shape: Shape,
    v: int,
    kind: int,
    stray_share: float,
    coefficient_count: Size,
    scratch: Floats,
    estimate: Floats,
    se: Floats,
    doubtful: Booleans,
) -> None:
    """Fill in the windows whose sums can be trusted.

    `of_K2` has the moments of 1 in lane S, of `whole.squares` in lane T, and of Y in the next.
    `bound_of` says where each window's two ends stand in `rows_below`.
    """
    size, n = len(coefficient_count), x.shape[1]
    rho = scratch_numbers()
    for r in range(len(x)):
        stray_squares = 0.0
        for i in range(n if stray_share else 0):
            stray_squares += stray_share * whole.squares[r, i]
        for w in range(len(windows)):
            moments = row_of(of_K) + (r * len(windows) + w) * of_K.shape[2]
            U = row_of(of_K2) + (r * len(windows) + w) * of_K2.shape[2]
            trusted, b = fit_and_rho(moments, size, size - 1, v, stray_share * n, rho)
            first, last = rows_below[r, bound_of[w, 0]], rows_below[r, bound_of[w, 1]]
            if not trusted or last - first <= max(2 * NEIGHBOURS, size):
                continue
            # The sums' rounding errors are in proportion to the unweighted totals.
            totals, extent = U[of_K2.shape[2] - 1], moments[2 * size - 1][EXTENT]
            size_of_rho = size_of_fit = 0.0
            for j in range(size - 1, -1, -1):
                size_of_rho = size_of_rho * extent + abs(rho[j])
                size_of_fit = size_of_fit * extent + abs(b[j][T])
            terms = totals[T] + stray_squares
            if kind == NN:
                window = windows[w, AT], windows[w, H]
                variance = quadratic_form(rho, rho, size, U, T)
                variance += change_at_ends(
                    x, y, whole, r, (first, last), window, shape, rho, size, scratch
                )
            else:
                variance = _of_own_residuals(rho, b, size, U)
                terms += size_of_fit**2 * (totals[S] + stray_share * n)
            if variance > _LEAST_SHARE * size_of_rho**2 * terms:
                if kind == HC1:
                    variance *= 1 + size / (last - first - size)
                estimate[r, w], se[r, w], doubtful[r, w] = b[v][T], np.sqrt(variance), False


@inlined
def _of_own_residuals(rho: Floats, b: Row, size: int, U: Row) -> float:
    """sum K^2 rho^2 (Y - fit)^2, multiplied out."""
    unroll_in_caller()
    total = quadratic_form(rho, rho, size, U, T)
    for k in range(size):
        total -= 2 * b[k][T] * quadratic_form(rho, rho, size, U + k, T + 1)
        for m in range(size):
            total += b[k][T] * b[m][T] * quadratic_form(rho, rho, size, U + (k + m), S)
    return total
