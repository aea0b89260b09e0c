"""The search for the h at which a local linear fit has its least worst-case MSE.

`estimators.bandwidths.minimax` defines the criterion. It can have several local minima.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled
from estimators.fast.direct import NO_ROW, window_roots
from estimators.fast.worst_bias import worst_bias
from estimators.kernels import Shape, window_of
from estimators.types import Floats, Integers

_GRID_RATIO, _REFINED_MINIMA, _FINE_STEPS, _TOLERANCE = 1.25, 3, 12, 1e-7
_MOST_STEPS = 512


class _Problem(NamedTuple):
    x: Floats
    at: float
    shape: Shape
    M: float
    sides: Integers
    variances: Floats


@compiled
def least_worst_mse(
    x: Floats, at: float, shape: Shape, M: float, sides: Integers, variances: Floats, least: float
) -> tuple[float, bool]:
    """Return the best h from `least` up to the farthest row of sorted x, and if it is that widest.

    There is a fit on each of the `sides`, where the noise has the given variance.
    """
    problem, most = _Problem(x, at, shape, M, sides, variances), max(at - x[0], x[-1] - at)
    if len(shape.base) == 1 and not shape.gaussian:
        h = _among_steps(problem, np.unique(np.abs(x - at)))
    else:
        h = _search(problem, least, most)
    return h, h >= most * (1 - 10 * _TOLERANCE)


@compiled
def _worst_mse(problem: _Problem, h: float) -> tuple[float, float]:
    """Return the worst-case MSE and its squared bias. The MSE is infinite if h leaves no fit."""
    x, at, bias, variance = problem.x, problem.at, 0.0, 0.0
    for k, noise in enumerate(problem.variances):
        window = window_of(problem.shape, at, h, problem.sides[k])
        first, weights = window_roots(x, x[:0], window, problem.shape, 1, NO_ROW)
        own, mass, mean, spread = x[first : first + len(weights)], 0.0, 0.0, 0.0
        for i in range(len(own)):
            weights[i] *= weights[i]
            mass += weights[i]
            mean += weights[i] * (own[i] - at)
        mean /= mass
        for i in range(len(own)):
            spread += weights[i] * (own[i] - at - mean) ** 2
        if not spread > 1e-20 * mass * h * h:
            return np.inf, 0.0
        at_mean, slope, squares = 1 / mass, mean / spread, 0.0
        for i in range(len(own)):
            weights[i] *= at_mean - slope * (own[i] - at - mean)
            squares += weights[i] ** 2
        bias += problem.M * worst_bias(own, weights, at)
        variance += noise * squares
    return bias**2 + variance, bias**2


@compiled
def _scan(problem: _Problem, grid: Floats) -> Floats:
    """Score a rising grid of h. Stop once the bias alone is too large, since it grows with h."""
    scores, best = np.full(len(grid), np.inf), np.inf
    for k in range(len(grid)):
        scores[k], squared_bias = _worst_mse(problem, grid[k])
        best = min(best, scores[k])
        if squared_bias > 2 * best:
            break
    return scores


@compiled
def _among_steps(problem: _Problem, steps: Floats) -> float:
    """Return the best of the h at which a uniform kernel's criterion changes.

    If there are many, evenly spaced ones are tried first, and then those near the best.
    """
    while True:
        stride = (len(steps) - 1) // _MOST_STEPS + 1
        scores = _scan(problem, steps[::stride].copy())
        best = np.argmin(scores) * stride
        if stride == 1:
            return steps[best] if scores.min() < np.inf else np.nan
        steps = steps[max(best - 16 * stride, 0) : best + 16 * stride + 1]


@compiled
def _search(problem: _Problem, least: float, most: float) -> float:
    """Look closely around the lowest local minima of a coarse grid, and narrow down the best."""
    grid = _log_grid(least, most, int(np.log(most / least) / np.log(_GRID_RATIO)) + 2)
    coarse = _scan(problem, grid)
    minima = [
        k
        for k in np.argsort(coarse)
        if coarse[k]
        <= min(coarse[max(k - 1, 0)], coarse[min(k + 1, len(grid) - 1)], 1.5 * coarse.min())
    ]
    a = b = c = np.nan
    best = np.inf
    for k in minima[:_REFINED_MINIMA]:
        fine = _log_grid(grid[max(k - 1, 0)], grid[min(k + 1, len(grid) - 1)], _FINE_STEPS)
        scores = _scan(problem, fine)
        j = int(np.argmin(scores))
        if scores[j] < best:
            a, b, c, best = fine[max(j - 1, 0)], fine[j], fine[min(j + 1, _FINE_STEPS)], scores[j]
    while c - a > _TOLERANCE * b:  # Golden sections.
        trial = b + 0.382 * (c - b if c - b > b - a else a - b)
        score = _worst_mse(problem, trial)[0]
        if score < best:
            a, b, c, best = (b, trial, c, score) if trial > b else (a, trial, b, score)
        else:
            a, c = (a, trial) if trial > b else (trial, c)
    return b


@compiled
def _log_grid(least: float, most: float, steps: int) -> Floats:
    grid = np.empty(steps + 1)
    for k in range(steps):
        grid[k] = least * (most / least) ** (k / steps)
    grid[steps] = most
    return grid
