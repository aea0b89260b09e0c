"""The h with the least worst-case MSE of a local linear fit (Armstrong and Kolesár, 2020).

That is max_bias^2 + sum sigma^2 l_i^2. sigma^2, one for each side of a jump, is the mean squared
residual in the window of a triangular local linear pilot fit.
"""

from typing import NamedTuple

import numpy as np

from estimators.bandwidths import imbens
from estimators.bandwidths.pointwise import robust_sd, rows_within
from estimators.bandwidths.tuning import Tuning, distinct_values
from estimators.compiled import Floats, compiled
from estimators.fast.direct import window_roots
from estimators.fast.sandwich import fit_window
from estimators.inference.worst_case import quartic, second_derivative, smoothness_at, worst_bias
from estimators.kernels import BELOW, FROM, KERNELS, Shape, window_of

_TRIANGULAR = KERNELS["triangular"].shape
_AT_BOUNDARY, _IN_INTERIOR = 480.0, 24.0
"""The triangular kernel's variance constant over its squared bias constant."""
_GRID_RATIO, _REFINED_MINIMA, _FINE_STEPS, _TOLERANCE = 1.25, 3, 12, 1e-7
_MOST_STEPS = 512


class _Problem(NamedTuple):
    x: Floats
    at: float
    shape: Shape
    M: float
    variances: Floats
    """One for each side of a jump, or one for a value."""


def minimax(tuning: Tuning, at: float) -> tuple[float, float, bool]:
    assert tuning.smoothness is not None
    x, y = tuning.x, tuning.data.y
    (M,) = smoothness_at(x, y, np.array([at]), tuning.smoothness, tuning.jump)
    h, is_widest = _bandwidth(x, y, at, tuning.kernel.shape, _TRIANGULAR, M, tuning.jump)
    return h, np.nan, is_widest


@compiled
def _bandwidth(
    x: Floats, y: Floats, at: float, shape: Shape, triangular: Shape, M: float, jump: bool
) -> tuple[float, bool]:
    """h lies between the second least distinct |x - at|, on each side of a jump, and the most."""
    g = imbens.bandwidth(x, y, at, _AT_BOUNDARY) if jump else _pilot_for_value(x, y, at)
    variances = np.empty(1 + jump)
    for k in range(len(variances)):
        variances[k] = _variance(x, y, at, min(g, 1e6 * (x[-1] - x[0])), _side(k, jump), triangular)
    if np.isnan(g + M + variances.sum()):
        return np.nan, False

    problem, values = _Problem(x, at, shape, M, variances), distinct_values(x)[0]
    middle, most = np.searchsorted(values, at), max(at - x[0], x[-1] - at)
    if len(shape.base) == 1 and not shape.gaussian:
        h = _among_steps(problem, np.unique(np.abs(values - at)))
    elif jump:
        h = _search(problem, max(at - values[middle - 2], values[middle + 1] - at), most)
    else:
        near = np.unique(np.abs(values[max(middle - 2, 0) : middle + 2] - at))
        h = _search(problem, near[min(1, len(near) - 1)], most)
    return h, h >= most * (1 - 10 * _TOLERANCE)


@compiled
def _side(k: int, jump: bool) -> int:
    return (FROM if k else BELOW) if jump else 0


@compiled
def _pilot_for_value(x: Floats, y: Floats, at: float) -> float:
    """The asymptotically optimal h, with a global quartic for m and a histogram for the density."""
    n, fit = len(x), quartic(x, y)
    first = 1.843 * robust_sd(x, False) * n**-0.2
    start, stop = rows_within(x, at, first)
    f = (stop - start) / (2 * n * first)
    constant = _IN_INTERIOR if x[0] < at < x[-1] else _AT_BOUNDARY
    if n <= 5 or not f > 0:
        return np.nan
    return (constant * fit.rss / (n - 5) / (n * f * second_derivative(fit, at) ** 2)) ** 0.2


@compiled
def _variance(x: Floats, y: Floats, at: float, g: float, side: int, triangular: Shape) -> float:
    if not g > 0:
        return np.nan
    fit = fit_window(x, y, x[:0], window_of(triangular, at, g, side), triangular, 1)
    if len(fit.Q) < 2 or len(fit.root) < 3:
        return np.nan
    return float(np.mean((fit.root_times_residuals / fit.root) ** 2))


@compiled
def _worst_mse(problem: _Problem, h: float) -> tuple[float, float]:
    """Return the worst-case MSE and its squared bias. The MSE is infinite if h leaves no fit."""
    x, at, bias, variance = problem.x, problem.at, 0.0, 0.0
    for k, noise in enumerate(problem.variances):
        _, _, lower, upper = window_of(problem.shape, at, h, _side(k, len(problem.variances) == 2))
        first, weights = window_roots(x, x[:0], at, h, lower, upper, problem.shape, 1, -1)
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
        level, slope, squares = 1 / mass, mean / spread, 0.0
        for i in range(len(own)):
            weights[i] *= level - slope * (own[i] - at - mean)
            squares += weights[i] ** 2
        bias += problem.M * worst_bias(own, weights, at)
        variance += noise * squares
    return bias**2 + variance, bias**2


@compiled
def _scan(problem: _Problem, grid: Floats) -> Floats:
    """The criterion on a rising grid. The bias grows with h, so once it is too large, h is."""
    scores, best = np.full(len(grid), np.inf), np.inf
    for k in range(len(grid)):
        scores[k], squared_bias = _worst_mse(problem, grid[k])
        best = min(best, scores[k])
        if squared_bias > 2 * best:
            break
    return scores


@compiled
def _among_steps(problem: _Problem, steps: Floats) -> float:
    """The uniform kernel's criterion changes only at these h. Of many, some are tried first."""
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
