"""From power sums to a window's moments, and from those to its fit.

With u = (X - x)/h, the moments are S_j = sum K(u) u^j and T_j = sum K(u) u^j Y, and the fit of
degree p solves (S_{i+j}) b = (T_i). A window's moments are a row of J + 1 quads, J = 2p + 1:
quad j holds S_j in lane 0 and the T_j of each response in the other lanes. The last quad sets the
scale of their rounding errors: lane 0 is the unweighted mass of the data that went in, and lane 3
is 1, or the extent of the data in u where h is wider than that.
"""

import numpy as np

from estimators.compiled import Floats, Size, compiled, inlined, size
from estimators.core.quads import (
    Quad,
    Row,
    add_to_pair,
    empty_quads,
    quad,
    row_of,
    scratch_numbers,
    scratch_row,
)
from estimators.kernels import Kernel

TRUSTED = 5e5
"""Moments are used while the condition, about mass * trace(S^-1), is under this."""


def empty_moments(windows: int, degree: int) -> Floats:
    return empty_quads(windows, 2 * degree + 2)


def stray_mass(kernel: Kernel, total: float) -> float:
    """What to add to a window's mass for the Gaussian tails that its moments leave out."""
    return 0.1 * total if kernel.gaussian else 0.0


@inlined
def clear(row: Row, count: int) -> None:
    for k in range(count):
        row[k] = quad(0.0, 0.0, 0.0, 0.0)


@inlined
def add_point(powers: Row, count: int, t: float, channels: Quad) -> None:
    """Add one observation to the power sums P_k = sum t^k * channels."""
    odd, power = channels * t, 1.0
    for k in range(0, count - 1, 2):
        add_to_pair(powers + k, channels, odd, power)
        power *= t * t
    if count % 2:
        powers[count - 1] += channels * power


@inlined
def add_shifted(target: Row, powers: Row, count: int, a: float, b: float) -> None:
    """Add power sums in t to power sums in a + b t, by the binomial theorem. Spoils `powers`."""
    factor = 1.0
    for k in range(1, count):
        factor *= b
        powers[k] *= factor
    for done in range(1, count):
        for k in range(count - 1, done - 1, -1):
            powers[k] += powers[k - 1] * a
    for k in range(count):
        target[k] += powers[k]


@inlined
def _partial_sum(powers: Row, series: Floats, start: int, stop: int) -> Quad:
    total = powers[start] * series[start]
    for i in range(start + 1, stop):
        total += powers[i] * series[i]
    return total


@inlined
def add_term(moments: Row, J: int, powers: Row, series: Floats, Q: int, a: float, b: float) -> None:
    """Add a stretch of data to a window's moments, given its power sums in t.

    On that stretch u = a + b t, and K(u) is `series`, a polynomial in t with Q coefficients.
    """
    # A long sum runs as two halves, so that neither waits for the other.
    weighted, half = scratch_row(), (Q + 1) // 2 if Q > 8 else Q
    for k in range(J):
        weighted[k] = _partial_sum(powers + k, series, 0, half)
        if half < Q:
            weighted[k] += _partial_sum(powers + k, series, half, Q)
    add_shifted(moments, weighted, J, a, b)
    moments[J] += powers[0]


@inlined
def solve(moments: Row, size: int, stray: float, b: Row, condition: Floats) -> float:
    """Fit every degree below `size` at once, through the monic orthogonal polynomials.

    Coefficient v of the fit of degree p goes to b[p * size + v], with one response in each lane.
    condition[p] is to be compared with TRUSTED. Returns (S^-1)_00 for the highest degree.
    """
    C, inverse_norm, scale = scratch_numbers(), scratch_numbers(), scratch_numbers()
    mass, extent = moments[2 * size - 1][0] + stray, moments[2 * size - 1][3]
    trace = corner = 0.0
    for p in range(size):
        row = p * size
        for i in range(p):
            C[row + i] = 0.0
        C[row + p] = 1.0
        for k in range(p):
            overlap = moments[p + k][0]
            for i in range(k):
                overlap += C[k * size + i] * moments[p + i][0]
            for i in range(k + 1):
                C[row + i] -= overlap * inverse_norm[k] * C[k * size + i]
        # The size of S_2p's rounding error, in eps. Only a Gaussian's S_2p can pass the mass.
        scale[p], mass = max(mass, moments[2 * p][0]), mass * extent**2
        norm, projection, length = moments[2 * p][0], moments[p], scale[p]
        for i in range(p):
            norm += C[row + i] * moments[p + i][0]
            projection += moments[i] * C[row + i]
            length += C[row + i] ** 2 * scale[i]
        inverse_norm[p] = 1.0 / norm
        trace = trace + length * inverse_norm[p] if norm > 0 else np.inf
        corner += C[row] ** 2 * inverse_norm[p]
        condition[p] = trace
        b[row + p] = projection * inverse_norm[p]
        for v in range(p):
            b[row + v] = b[row - size + v] + b[row + p] * C[row + v]
    return corner


def solve_windows(moments: Floats, stray: float) -> tuple[Floats, Floats, Floats]:
    """For moments of shape (windows, J + 1, 4): lane 1's coefficients, condition and (S^-1)_00."""
    count, terms = len(moments), moments.shape[1] // 2
    results = np.empty((count, terms)), np.empty(count), np.empty(count)
    _solve_windows(moments, stray, size(terms), *results)
    return results


@compiled
def _solve_windows(
    moments: Floats,
    stray: float,
    coefficient_count: Size,
    coefficients: Floats,
    conditions: Floats,
    corners: Floats,
) -> None:
    size, b, condition = len(coefficient_count), scratch_row(), scratch_numbers()
    for w in range(len(moments)):
        corners[w] = solve(row_of(moments) + w * 2 * size, size, stray, b, condition)
        conditions[w] = condition[size - 1]
        for v in range(size):
            coefficients[w, v] = b[(size - 1) * size + v][1]
