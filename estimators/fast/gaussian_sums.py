"""Gather the moments of many Gaussian windows of one width over sorted data.

Neighbouring windows form a group that shares an anchor and one set of power sums. With t the data's
distance from the anchor and a the anchor's from a window, both in units of h,

    K(a + t) = exp(-t^2/2) exp(-a^2/2) exp(-a t),  exp(-a t) = sum over k of (-a)^k t^k / k!.

The first factor goes into the sums of t^k, and the series is cut after a few terms. This is the
idea of the fast Gauss transform, with a Taylor series.

References
----------
Greengard, L. and Strain, J. (1991). The fast Gauss transform. SIAM Journal on Scientific and
Statistical Computing 12(1), 79-94.
"""

import math

import numpy as np

from estimators.compiled import Size, helper, inlined, unroll_in_caller
from estimators.fast.columns import write_four
from estimators.fast.locator import BLOCK
from estimators.fast.quads import quad, row_of, scratch_row
from estimators.fast.solver import STRAY_SHARE, add_point, add_shifted, clear
from estimators.types import Floats

Rows = tuple[Floats, Floats, Floats]
"""Each distinct x, in order, with its weight and its weighted sum of y."""

_TERMS = 31
"""Terms of exp(-a t) that give the kernel to 3e-18 for |a| <= 1."""
_FAR, _SHARE_PAST_FAR = 3.0, 1e-11
"""_FAR bandwidths past the kernel's reach, K(u) u^(2 degree) has fallen by this share or more."""
_INVERSE_FACTORIALS = np.array([1 / math.factorial(k) for k in range(_TERMS)])


@helper
def gaussian_moments(
    rows: Rows,
    at: Floats,
    h: float,
    reach: float,
    group_width: float,
    penalty: float,
    moment_count: Size,
    moments: Floats,
) -> None:
    """Write the moments at sorted points `at`, as `columns` lays them out."""
    x, mass, total = rows
    J = len(moment_count)
    pairs = (J + _TERMS) // 2
    running, sums = scratch_row(), np.empty((2 * pairs, 2))
    t, bell = np.zeros(BLOCK), np.zeros(BLOCK)
    mass_below = np.zeros(len(x) + 1)
    for i in range(len(x)):
        mass_below[i + 1] = mass_below[i] + mass[i]
    begin = first = last = far_first = far_last = 0
    while begin < len(at):
        end = _pass_below(at, begin + 1, at[begin] + group_width * h)
        anchor = (at[begin] + at[end - 1]) / 2
        first = _pass_below(x, first, at[begin] - reach * h)
        last = _pass_below(x, last, np.nextafter(at[end - 1] + reach * h, np.inf))
        # The tails that the sums leave out count as errors, and those past _FAR next to nothing.
        far_first = _pass_below(x, far_first, at[begin] - (reach + _FAR) * h)
        far_last = _pass_below(x, max(far_last, last), at[end - 1] + (reach + _FAR) * h)
        near_mass = mass_below[far_last] - mass_below[far_first] + _SHARE_PAST_FAR * mass_below[-1]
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
        error_scale = penalty * sums[0, 0] + STRAY_SHARE * near_mass
        for start in range(begin, end, BLOCK):
            points = at[start : min(start + BLOCK, end)]
            _bells(points, anchor, 1.0 / h, t, bell)
            _write_windows(moments, start, len(points), J, sums, error_scale, t, bell)
        begin = end


@inlined
def _pass_below(x: Floats, start: int, bound: float) -> int:
    """Return the first position from `start` on at which sorted x is at least the bound."""
    while start < len(x) and x[np.uint64(start)] < bound:
        start += 1
    return start


@inlined
def _bells(x: Floats, anchor: float, inverse_h: float, t: Floats, bell: Floats) -> None:
    """Write t = (x - anchor)/h and exp(-t^2/2), with vector instructions, which exp lacks.

    The series gives exp(z/256) - 1, and eight doublings of the exponent give exp(z) to 20 eps.
    """
    for i in range(len(x)):
        t[i] = (x[i] - anchor) * inverse_h
    for i in range((len(x) + 7) // 8 * 8):  # Whole vectors.
        z, value = t[i] * t[i] * (-0.5 / 256), 0.0
        for k in range(11, 0, -1):
            value = (value + _INVERSE_FACTORIALS[k]) * z
        for _ in range(4):
            value *= 2.0 + value
        value += 1.0
        for _ in range(4):
            value *= value
        bell[i] = value


@inlined
def _write_windows(
    moments: Floats,
    first: int,
    count: int,
    J: int,
    sums: Floats,
    mass: float,
    t: Floats,
    bell: Floats,
) -> None:
    """Sum the series for windows at t = -a, four at a time."""
    unroll_in_caller()
    in_t, in_u, size = scratch_row(), scratch_row(), (J + 1) // 2
    for start in range(0, count, 4):
        power, step = row_of(bell)[start // 4], row_of(t)[start // 4]
        clear(in_t, J + size)
        for k in range(_TERMS):
            term = power * _INVERSE_FACTORIALS[k]
            for j in range(J):
                in_t[j] += term * sums[k + j, 0]
            for j in range(size):
                in_t[J + j] += term * sums[k + j, 1]
            power *= step
        clear(in_u, J + size)
        add_shifted(in_u, in_t, J, 0.0 - step, 1.0)
        add_shifted(in_u + J, in_t + J, size, 0.0 - step, 1.0)
        in_u[J + size] = mass
        write_four(moments, first + start, in_u, J + size + 1)
