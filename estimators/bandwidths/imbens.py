"""The bandwidth of Imbens and Kalyanaraman (2012), for the jump of a local linear fit."""

from functools import cache

import numpy as np

from estimators.bandwidths.pointwise import rows_within, sample_sd
from estimators.bandwidths.tuning import Tuning
from estimators.compiled import Floats, compiled
from estimators.constants import kernel_constants
from estimators.fast.direct import dot, first_at_least, orthonormal_basis, project
from estimators.kernels import Kernel


def imbens_kalyanaraman(tuning: Tuning, at: float) -> tuple[float, float, bool]:
    return bandwidth(tuning.x, tuning.data.y, at, _constant(tuning.kernel)), np.nan, False


@cache
def _constant(kernel: Kernel) -> float:
    """At a boundary, the variance constant over the squared bias constant."""
    K = kernel_constants(kernel, 1, 0, np.array([0.0]), np.array([np.inf]))
    return float(K.variance[0] / K.first[0] ** 2)


@compiled
def bandwidth(x: Floats, y: Floats, at: float, constant: float) -> float:
    """NaN if the sample supports none. Every fit here is unweighted."""
    n, middle = len(x), first_at_least(x, at)
    if not 0 < middle < n:
        return np.nan
    first = 1.84 * sample_sd(x) * n**-0.2
    start, stop = rows_within(x, at, first)
    f, third = (stop - start) / (2 * n * first), _third_derivative(x, y, at, middle)

    variances = gap = regulariser = 0.0
    for sign in -1, 1:
        variance = sample_sd(y[middle:stop] if sign > 0 else y[start:middle]) ** 2
        rows = n - middle if sign > 0 else middle
        second = (7200 * variance / (f * third**2 * rows)) ** (1 / 7)
        if not second > 0:
            return np.nan
        low, high = rows_within(x, at, second)
        low, high = (middle, high) if sign > 0 else (low, middle)
        ones, scale = np.ones(high - low), min(second, x[-1] - x[0])
        Q, C = orthonormal_basis(x[low:high], ones, at, scale, 2)
        if len(Q) < 3:
            return np.nan
        variances += variance
        gap += sign * 2 * project(Q, C, ones, y[low:high])[0][2] / scale**2
        regulariser += 2160 * variance / ((high - low) * second**4)
    h = (constant * variances / (n * f * (gap**2 + regulariser))) ** 0.2
    return h if h < np.inf else np.nan


@compiled
def _third_derivative(x: Floats, y: Floats, at: float, middle: int) -> float:
    """Fit a cubic plus a step at the cutoff, and return the cubic's third derivative."""
    ones, step, scale = np.ones(len(x)), np.zeros(len(x)), x[-1] - x[0]
    step[middle:] = 1.0
    Q, C = orthonormal_basis(x, ones, at, scale, 3)
    if len(Q) < 4:
        return np.nan
    (of_y, left_of_y), (of_step, left_of_step) = project(Q, C, ones, y), project(Q, C, ones, step)
    if dot(left_of_step, left_of_step) < 1e-12 * len(x):
        return np.nan
    size = dot(left_of_step, left_of_y) / dot(left_of_step, left_of_step)
    return 6 * (of_y[3] - size * of_step[3]) / scale**3
