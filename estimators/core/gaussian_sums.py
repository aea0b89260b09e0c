"""Gather the moments of many Gaussian windows of one width over sorted data.

Neighbouring windows form a group that shares an anchor and one set of power sums. With t the
data's distance from the anchor and a the anchor's from a window, both in h,
K(a + t) = exp(-t^2/2) exp(-a^2/2) exp(-a t). The first factor goes into the sums, and the last is
a short series in t (the fast Gauss transform of Greengard and Strain, 1991).
"""

import math

import numpy as np

from estimators.compiled import Floats, Size, compiled, inlined
from estimators.core.direct import first_at_least
from estimators.core.locator import BLOCK
from estimators.core.quads import Row, lane_product, quad, row_of, scratch_row, transpose
from estimators.core.solver import add_point, add_shifted, clear

Rows = tuple[Floats, Floats, Floats]
"""Each distinct x, in order, with its weight and its weighted sum of y."""

_TERMS = 31
"""Terms of exp(-a t) that give the kernel to 3e-18 for |a| <= 1."""
_INVERSE_FACTORIALS = np.array([1 / math.factorial(k) for k in range(_TERMS)])


@compiled
def gaussian_moments(
    rows: Rows,
    at: Floats,
    h: float,
    reach: float,
    group_width: float,
    moment_count: Size,
    moments: Floats,
) -> None:
    """Add to the moments at sorted points `at`."""
    x, mass, total = rows
    J = len(moment_count)
    pairs = (J + _TERMS) // 2
    running, sums = scratch_row(), np.empty((2 * pairs, 2))
    t, bell = np.zeros(BLOCK), np.zeros(BLOCK)
    begin = 0
    while begin < len(at):
        end = begin + max(first_at_least(at[begin:], at[begin] + group_width * h), 1)
        anchor = (at[begin] + at[end - 1]) / 2
        first = first_at_least(x, at[begin] - reach * h)
        last = first_at_least(x, np.nextafter(at[end - 1] + reach * h, np.inf))
        clear(running, pairs)
        for start in range(first, last, BLOCK):
            near, masses, totals = x[start : min(start + BLOCK, last)], mass[start:], total[start:]
            _bells(near, anchor, 1.0 / h, t, bell)
            for i in range(len(near)):
                # A quad holds two powers of both channels, so that no lane is idle.
                w, wy = masses[i] * bell[i], totals[i] * bell[i]
                add_point(running, pairs, t[i] * t[i], quad(w, wy, w * t[i], wy * t[i]))
        for k in range(pairs):
            row_of(sums)[k] = running[k]
        for start in range(begin, end, BLOCK):
            points = at[start : min(start + BLOCK, end)]
            _bells(points, anchor, 1.0 / h, t, bell)
            _add_windows(row_of(moments) + start * (J + 1), len(points), J, sums, t, bell)
        begin = end


@inlined
def _bells(x: Floats, anchor: float, inverse_h: float, t: Floats, bell: Floats) -> None:
    """t = (x - anchor)/h and exp(-t^2/2), in a form that uses vector instructions, as exp does not.

    The series gives exp(z/256) - 1, and eight doublings of the exponent give exp(z) to 20 eps.
    """
    for i in range(len(x)):
        t[i] = (x[i] - anchor) * inverse_h
        z, value = t[i] * t[i] * (-0.5 / 256), 0.0
        for k in range(11, 0, -1):
            value = (value + _INVERSE_FACTORIALS[k]) * z
        for _ in range(4):
            value *= 2 + value
        value += 1
        for _ in range(4):
            value *= value
        bell[i] = value


@inlined
def _add_windows(moments: Row, count: int, J: int, sums: Floats, t: Floats, bell: Floats) -> None:
    """Sum the series for windows at t = -a, four at a time, each in a lane."""
    S, T, four, weighted = scratch_row(), scratch_row(), scratch_row(), scratch_row()
    for start in range(0, count, 4):
        power, step = row_of(bell)[start // 4], row_of(t)[start // 4]
        clear(S, J)
        clear(T, J)
        for k in range(_TERMS):
            term = power * _INVERSE_FACTORIALS[k]
            for j in range(J):
                S[j] += term * sums[k + j, 0]
            for j in range((J + 1) // 2):
                T[j] += term * sums[k + j, 1]
            power = lane_product(power, step)
        for j in range(J):
            zero = quad(0.0, 0.0, 0.0, 0.0)
            four[j], four[J + j], four[2 * J + j], four[3 * J + j] = transpose(
                S[j], T[j], zero, zero
            )
        for lane in range(min(4, count - start)):
            window = moments + (start + lane) * (J + 1)
            for j in range(J):
                weighted[j] = four[lane * J + j]
            add_shifted(window, weighted, J, -t[start + lane], 1.0)
            window[J] += quad(sums[0, 0], 0.0, 0.0, 0.0)
