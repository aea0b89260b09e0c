"""Estimate the standard deviation sigma(x) on one piece of the data, from residuals."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtri

from estimators.types import Floats
from sim.data.calibration.spline import Spline
from sim.formulas.piecewise import Piecewise

_MOST_GROUPS, _MOST_KNOTS, _POINTS = 2000, 40, 100
_LONGEST_STEPS = np.geomspace(1.5, 0.05, 30)
"""A full step can overshoot by far, or swing between two penalties, so steps get ever shorter."""
_LEAST_VARIANCE = 1e-6
"""As a share of the mean. It keeps the logarithm finite where y does not vary."""


def standard_deviation(x: Floats, residuals: Floats, ends: tuple[float, float]) -> Piecewise:
    """Fit log sigma^2 as a spline in the normal scores of x, and join its values by straight lines.

    Scores depend on ranks alone, so a long tail or an outlier in x has no pull. x is sorted, and
    residuals that are NaN are left out.
    """

    def score(values: Floats) -> Floats:
        ranks = (x.searchsorted(values) + x.searchsorted(values, "right")) / 2
        return ndtri((ranks + 0.5) / (len(x) + 1))

    probabilities = (
        1 - np.cos(np.linspace(0, np.pi, _POINTS))
    ) / 2  # They are closer in the tails.
    points = np.unique([*ends, *x[np.round(probabilities * (len(x) - 1)).astype(int)]])
    known = ~np.isnan(residuals)
    squares = residuals[known] ** 2
    sd = np.full(len(points), np.sqrt(squares.mean()) if known.any() else 0.0)
    if squares.any():
        # Neighbouring rows are pooled, so that the cost does not grow with their number.
        bounds = np.linspace(0, len(squares), min(len(squares), _MOST_GROUPS) + 1).astype(int)
        sizes, middles = np.diff(bounds), score(x[known][(bounds[:-1] + bounds[1:]) // 2])
        means = np.add.reduceat(squares / squares.mean(), bounds[:-1]) / sizes
        if middles[0] < middles[-1]:
            log_variance = _log_mean(middles, means + _LEAST_VARIANCE, sizes / sizes.mean())
            fitted = log_variance(np.clip(score(points), *middles[[0, -1]]))
            sd *= np.exp(np.minimum(fitted, np.log(means.max())) / 2)
    lines = np.column_stack([sd[:-1], np.diff(sd) / np.diff(points)])
    return Piecewise(points, lines, np.ones(len(lines), int))


def _log_mean(u: Floats, squares: Floats, weights: Floats) -> BSpline:
    """Fit eta(u) = log E(squares), by penalised quasi-likelihood for a gamma variable.

    Each step smooths the working response eta + squares/exp(eta) - 1, with the penalty that REML
    chooses for it. Errors with heavy tails make that response noisy, and so are smoothed more.

    References
    ----------
    Breslow, N. E. and Clayton, D. G. (1993). Approximate inference in generalized linear mixed
    models. Journal of the American Statistical Association 88, 9-25.
    """
    spline = Spline(u, weights, (u[0], u[-1]), _MOST_KNOTS)
    c = np.zeros(spline.B.shape[1])
    for longest in _LONGEST_STEPS:
        eta = spline.B @ c
        working = eta + squares * np.exp(-eta) - 1
        step = spline.coefficients(working, spline.inverse(working, curved=0)) - c
        size = np.abs(spline.B @ step).max()
        c += step * longest / max(size, longest)
        if size < 0.01:
            break
    return BSpline(spline.knots, c, 3)
