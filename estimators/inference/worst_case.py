"""The largest bias that a local linear fit can have if |m''| is at most M, and what that asks of an
interval (Armstrong and Kolesár, 2018).

With D_i = X_i - x, the fit's weights l_i reproduce lines, and so its bias is at most

    M times the sum over the two sides of the integral over t > 0 of |sum l_i max(|D_i| - t, 0)|.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats, compiled, inlined
from estimators.fast.direct import first_at_least, influence, orthonormal_basis, project
from estimators.fast.sandwich import as_window, fit_window
from estimators.kernels import AT, H, Shape


@compiled
def worst_biases(x: Floats, y: Floats, weights: Floats, windows: Floats, shape: Shape) -> Floats:
    """For M = 1, in each window of sorted x."""
    biases = np.full(len(windows), np.nan)
    for w in range(len(windows)):
        if not windows[w, H] > 0:
            continue
        fit = fit_window(x, y, weights, as_window(windows[w]), shape, 1)
        if len(fit.Q) > 1:
            own = x[fit.first : fit.first + len(fit.root)]
            biases[w] = worst_bias(own, influence(fit.Q, fit.C, 0) * fit.root, windows[w, AT])
    return biases


@compiled
def worst_bias(x: Floats, weights: Floats, at: float) -> float:
    """For M = 1, from a fit's weights on sorted x."""
    middle = first_at_least(x, at)
    right = _one_side(x, weights, at, len(x) - 1, middle - 1, -1)
    return _one_side(x, weights, at, 0, middle, 1) + right


@inlined
def _one_side(x: Floats, weights: Floats, at: float, start: int, stop: int, step: int) -> float:
    """From the farthest row inward. The sum is linear in t between one |D_i| and the next."""
    area = value = slope = 0.0
    for i in range(start, stop, step):
        slope += weights[i]
        width = abs(x[i] - (at if i + step == stop else x[i + step]))
        following = value + slope * width
        if value * following >= 0:
            area += width * abs(value + following)
        else:
            area += width * (value**2 + following**2) / abs(value - following)
        value = following
    return area / 2


@compiled
def half_lengths(max_bias: Floats, se: Floats, level: float, one_sided: float) -> Floats:
    """cv se, where Phi(cv - tau) - Phi(-cv - tau) is the level, and tau = max_bias / se.

    Newton's method finds cv - tau, from the `one_sided` quantile of the level, which is too small.
    """
    found = np.empty(len(se))
    for w in range(len(se)):
        tau, excess = max_bias[w] / se[w] if se[w] > 0 else np.inf, one_sided
        for _ in range(50):
            far = excess + 2 * tau
            missed = (math.erfc(excess / math.sqrt(2)) + math.erfc(far / math.sqrt(2))) / 2
            density = (math.exp(-(excess**2) / 2) + math.exp(-(far**2) / 2)) / math.sqrt(
                2 * math.pi
            )
            step = (missed - (1 - level)) / density
            excess += step
            if not abs(step) > 1e-14:
                break
        found[w] = max_bias[w] + excess * se[w]
    return found


class Quartic(NamedTuple):
    """An unweighted quartic through some rows. It is NaN if they hold under five distinct x."""

    centre: float
    radius: float
    b: Floats
    """The coefficients of the powers of (x - centre) / radius."""
    rss: float


@compiled
def quartic(x: Floats, y: Floats) -> Quartic:
    if len(x) < 5 or x[0] == x[-1]:
        return Quartic(0.0, 1.0, np.full(5, np.nan), np.nan)
    centre, radius, ones = (x[0] + x[-1]) / 2, (x[-1] - x[0]) / 2, np.ones(len(x))
    Q, C = orthonormal_basis(x, ones, centre, radius, 4)
    if len(Q) < 5:
        return Quartic(centre, radius, np.full(5, np.nan), np.nan)
    b, residuals = project(Q, C, ones, y)
    return Quartic(centre, radius, b, np.sum(residuals * residuals))


@inlined
def second_derivative(fit: Quartic, at: float) -> float:
    u, b = (at - fit.centre) / fit.radius, fit.b
    return (2 * b[2] + 6 * b[3] * u + 12 * b[4] * u * u) / fit.radius**2


@compiled
def largest_curvature(x: Floats, y: Floats) -> float:
    """The largest |second derivative| of a quartic through sorted rows, over their range."""
    fit = quartic(x, y)
    if np.isnan(fit.rss):
        return np.nan
    largest = max(abs(second_derivative(fit, x[0])), abs(second_derivative(fit, x[-1])))
    if abs(fit.b[3]) < 4 * abs(fit.b[4]):
        vertex = fit.centre - fit.radius * fit.b[3] / (4 * fit.b[4])
        largest = max(largest, abs(second_derivative(fit, vertex)))
    return largest


def smoothness_at(x: Floats, y: Floats, at: Floats, smoothness: float | str, jump: bool) -> Floats:
    """M at each point. The rule of thumb takes a quartic, or for a jump one on each side."""
    if not isinstance(smoothness, str):
        return np.full(len(at), smoothness)
    if not jump:
        return np.full(len(at), largest_curvature(x, y))
    sides = [
        (largest_curvature(x[:k], y[:k]), largest_curvature(x[k:], y[k:]))
        for k in x.searchsorted(at)
    ]
    return np.max(sides, axis=1)
