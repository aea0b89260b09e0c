"""Plug-in bandwidths in three steps, each of which is the pilot of the next.

These are the rules of Calonico, Cattaneo and Titiunik (2014) for a jump, and of Calonico, Cattaneo
and Farrell (2019) for a value. With c a rule of thumb, step(o, j, g) is the h that suits
coefficient j of a fit of degree o:

    step = c [(2j + 1) V / (2 (o + 1 - j) (B^2 + R))]^(1 / (2o + 3)).

V is the variance of that coefficient at c, whose weights l give A = sum l_i u_i^(o + 1). A fit of
degree o + 1 at g has the highest coefficient t, with the variance W. Then B = A t and R = 3 A^2 W.
"""

import math
from functools import cache

import numpy as np

from estimators.bandwidths.neighbours import kth_distance
from estimators.bandwidths.pointwise import robust_sd
from estimators.bandwidths.tuning import Tuning, distinct_values
from estimators.compiled import Floats, Integers, compiled
from estimators.constants import interior_constants
from estimators.fast.direct import first_at_least
from estimators.fast.sandwich import RESIDUALS, Sample, prepared, scores
from estimators.kernels import BELOW, FROM, Kernel, Shape, window_of

_JUST_OVER = 1 + 2.0**-26
_PUBLISHED = {"triangular": 2.576, "epanechnikov": 2.34, "uniform": 1.843}


def mse_optimal(tuning: Tuning, at: float) -> tuple[float, float, bool]:
    """For a value or a jump, as the tuning says."""
    data, kernel, kind = tuning.data, tuning.kernel, RESIDUALS.index(tuning.residuals)
    fit = at, tuning.degree, tuning.derivative, tuning.jump
    return _bandwidths(data.x, data.y, data.clusters, kind, kernel.shape, _constant(kernel), *fit)


def coverage_error_of_jump(tuning: Tuning, at: float) -> tuple[float, float, bool]:
    """The same h, shrunk to the rate that is best for coverage (Calonico and others, 2020)."""
    (h, b, capped), p, n = mse_optimal(tuning, at), tuning.degree, len(tuning.x)
    if tuning.residuals == "cluster":
        n = sum(
            len(np.unique(side))
            for side in np.split(tuning.data.clusters, tuning.x.searchsorted([at]))
        )
    return h * n ** (-p / ((p + 3) * (2 * p + 3))), b, capped


@cache
def _constant(kernel: Kernel) -> float:
    """Silverman's, as rounded in the published rules."""
    K = interior_constants(kernel, 1, 0)
    exact = (8 * math.sqrt(math.pi) * K.variance[0] / (3 * K.first[0] ** 2)) ** 0.2
    return _PUBLISHED.get(kernel.name, float(exact))


@compiled
def _bandwidths(
    x: Floats,
    y: Floats,
    clusters: Integers,
    kind: int,
    shape: Shape,
    constant: float,
    at: float,
    p: int,
    v: int,
    jump: bool,
) -> tuple[float, float, bool]:
    """h, b, and whether h is at a limit. No bandwidth passes the farthest row."""
    middle, cap = first_at_least(x, at), max(at - x[0], x[-1] - at)
    if jump and not 0 < middle < len(x):
        return np.nan, np.nan, False
    if jump:
        left, right = distinct_values(x[:middle])[0], distinct_values(x[middle:])[0]
        count, first_floor, last_floor = len(left) + len(right), 0.0, 0.0
        if len(left) <= 0.8 * middle or len(right) <= 0.8 * (len(x) - middle):
            tenth = max(at - left[max(len(left) - 10, 0)], right[min(9, len(right) - 1)] - at)
            first_floor = tenth * _JUST_OVER
        widest = np.array([at - x[0], x[-1] - at]) * _JUST_OVER
    else:
        count, widest = len(x), np.array([x[-1] - x[0]])
        first_floor = last_floor = kth_distance(x, np.array([at]), min(21, len(x)))[0]

    sample = prepared(x, y, x[:0], clusters, shape, kind)
    c = _held(constant * robust_sd(x, jump) * count**-0.2, first_floor, cap)
    d = _held(_step(sample, shape, at, c, p + 2, p + 2, widest, False), first_floor, cap)
    b = _step(sample, shape, at, c, p + 1, p + 1, np.full(len(widest), d), True)
    b = _held(b, last_floor, cap)
    h = _step(sample, shape, at, c, p, v, np.full(len(widest), b), True)
    if not h > 0:
        return np.nan, np.nan, False
    return _held(h, last_floor, cap), b, not last_floor <= h <= cap


@compiled
def _step(
    sample: Sample, shape: Shape, at: float, c: float, o: int, j: int, g: Floats, regularised: bool
) -> float:
    """g has an entry for each side. A jump's variances add, and its biases subtract."""
    V = B = R = 0.0
    for k in range(len(g)):
        side = 0 if len(g) == 1 else FROM if k else BELOW
        window, pilot = window_of(shape, at, c, side), window_of(shape, at, g[k], side)
        fit = scores(sample, window, window, shape, o, j, False)
        higher = scores(sample, pilot, pilot, shape, o + 1, o + 1, False)
        A = 0.0  # Its u is that of the pilot, whose coefficient it multiplies.
        for i in range(len(fit.weights)):
            A += fit.weights[i] * ((sample.x[fit.first + i] - at) / g[k]) ** (o + 1)
        V += fit.variance
        B += (-1 if side == BELOW else 1) * A * higher.estimate
        R += 3 * A**2 * higher.variance if regularised else 0.0
    return c * ((2 * j + 1) * V / (2 * (o + 1 - j) * (B**2 + R))) ** (1 / (2 * o + 3))


@compiled
def _held(h: float, floor: float, cap: float) -> float:
    return h if np.isnan(h) else max(min(h, cap), floor)
