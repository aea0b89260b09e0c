"""Estimate a model from data: m, sd, the errors' distribution and the design."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import BSpline

from analysis.errors import StudyError
from estimators.types import Floats
from sim.data.calibration import spline
from sim.data.calibration.calibrated import Calibration
from sim.data.calibration.regression import PieceFit, penalised_spline, polynomial
from sim.data.calibration.spread import standard_deviation
from sim.formulas.piecewise import Piecewise

LEAST_ROWS = 10
_MOST_DENSITY_PIECES = 2000
_CURVED, _CURVED_AT_A_BREAK = 0.25, 1.0
"""The prior probability that the spline shrinks toward a quintic, and not toward a line. A study of
a break turns on the curvature at the end of a piece, so there a line gets no benefit of doubt."""


def calibrate(
    x: Floats,
    y: Floats,
    breaks: tuple[float, ...],
    degree: int | None,
    smooth_design: bool,
    within: tuple[float, float],
) -> Calibration:
    """Fit m and sd on each piece between the breaks, and pool their errors. x is sorted.

    With no `degree`, m is a penalised spline, whose values stay `within`.
    """
    _check_pieces(x, breaks, degree)
    ms, sds, residuals = [], [], []
    cuts = [0, *x.searchsorted(breaks), len(x)]
    for (start, stop), ends in zip(pairwise(cuts), pairwise([x[0], *breaks, x[-1]])):
        xs, ys = x[start:stop], y[start:stop]
        if degree is None:
            fit = _weighted_spline(xs, ys, ends, within, _CURVED_AT_A_BREAK if breaks else _CURVED)
        else:
            fit = polynomial(xs, ys, ends, degree)
        sd = standard_deviation(xs, fit.residuals, ends)
        ms.append(fit.m)
        sds.append(sd)
        residuals.append(_standardised(fit.residuals, sd(xs)))
    errors = np.concatenate(residuals)
    if len(errors) < 2 or np.ptp(errors) == 0:
        errors = np.array([-1.0, 1.0])  # There is no noise, and so no shape of it to see.
    return Calibration(
        x=x,
        regression=Piecewise.joined(ms),
        sd=Piecewise.joined(sds),
        errors=np.sort((errors - errors.mean()) / errors.std()),
        density=_density(x) if smooth_design else None,
    )


def _weighted_spline(
    x: Floats, y: Floats, ends: tuple[float, float], within: tuple[float, float], curved: float
) -> PieceFit:
    """Fit m twice. The first fit shows how the noise varies, and the second allows for that.

    If the errors are skewed, sigma comes out high where y happens to be high, and weights of
    1/sigma^2 would pass over the very rows that matter, such as rare events. So the variances are
    evened out by skewness^2/n, which is about 1/k for k events, and near 0 for symmetric errors.
    """
    first = penalised_spline(x, y, np.ones(len(x)), ends, within, curved)
    sd = standard_deviation(x, first.residuals, ends)(x)
    errors = _standardised(first.residuals, sd)
    if not errors.any():
        return first
    evening = 1e-3 + 100 * (errors**2 @ errors) ** 2 / (errors @ errors) ** 3
    return penalised_spline(x, y, sd**2 + evening * np.mean(sd**2), ends, within, curved)


def _standardised(residuals: Floats, sd: Floats) -> Floats:
    """Divide by sd those residuals that tell anything of the errors."""
    telling = ~np.isnan(residuals) & (sd > 0)
    return residuals[telling] / sd[telling]


def _check_pieces(x: Floats, breaks: tuple[float, ...], degree: int | None) -> None:
    distinct = max(2, (degree or 0) + 1)
    rows = max(LEAST_ROWS, distinct + 1)
    for k, piece in enumerate(np.split(x, x.searchsorted(breaks))):
        if len(piece) < rows or len(np.unique(piece)) < distinct:
            where = "the data have"
            if breaks:
                where = (
                    f"from {breaks[k - 1]:g} on" if k == len(breaks) else f"before {breaks[k]:g}"
                )
                where = f"the piece {where} has"
            raise StudyError(
                f"data{'.breaks' if breaks else ''}: a fit needs {rows} complete rows with "
                f"{distinct} distinct x, and {where} {len(piece)} with {len(np.unique(piece))}"
            )


def _density(x: Floats) -> Piecewise:
    """Estimate the density of x.

    Each row spreads its mass over the B-splines that cover it, within the range of x.

    That is close to a kernel estimate with Silverman's bandwidth. Knots are no closer than x's own
    steps, and there are none in wide gaps.
    """
    quartiles = np.ptp(np.quantile(x, [0.25, 0.75])) / 1.349
    step = 1.1 * min(x.std(), quartiles or np.inf) * len(x) ** -0.2
    step = max(step, np.median(np.diff(np.unique(x))))
    while True:
        count = max(np.floor(np.ptp(x) / step), 1)
        occupied = np.unique(np.floor((x - x[0]) / np.ptp(x) * count))
        near = np.unique(np.clip(occupied[:, None] + np.arange(-4, 6), 0, count))
        if len(near) <= _MOST_DENSITY_PIECES:
            break
        step *= 1.5
    knots = spline.cubic_knots(np.unique(np.append(x[0] + near[:-1] / count * np.ptp(x), x[-1])))
    mass = BSpline.design_matrix(x, knots, 3).mean(axis=0)
    return spline.as_piecewise(knots, 4 * mass / (knots[4:] - knots[:-4]))
