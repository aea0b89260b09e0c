"""Estimate a model from data: m, sd, the errors' distribution and the design."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import BSpline

from analysis.errors import StudyError
from estimators.compiled import Floats
from sim.data.calibration import spline
from sim.data.calibration.calibrated import Calibration
from sim.formulas.piecewise import Piecewise

LEAST_ROWS = 10
_SD_POINTS, _RANK_BINS, _MOST_DENSITY_PIECES = 64, 1024, 2000


def calibrate(
    x: Floats,
    y: Floats,
    breaks: tuple[float, ...],
    degree: int | None,
    smooth_design: bool,
    within: tuple[float, float],
) -> Calibration:
    """x is sorted. With no `degree`, m is a penalised spline, whose values stay `within`."""
    _check_pieces(x, breaks, degree)
    ms, sds, residuals = [], [], []
    cuts = [0, *x.searchsorted(breaks), len(x)]
    for (start, stop), ends in zip(pairwise(cuts), pairwise([x[0], *breaks, x[-1]])):
        xs, ys = x[start:stop], y[start:stop]
        if degree is None:
            # A first fit shows how the noise varies, so that the second can allow for that.
            fit = spline.penalised_spline(xs, ys, np.ones(len(xs)), ends, within)
            variances = _sd(xs, _studentised(xs, ys, fit), ends)(xs) ** 2
            variances = (
                np.maximum(variances, 1e-3 * variances.mean()) if variances.any() else 1 + variances
            )
            fit = spline.penalised_spline(xs, ys, variances.mean() / variances, ends, within)
        else:
            fit = spline.polynomial(xs, ys, ends, degree)
        r = _studentised(xs, ys, fit)
        sd = _sd(xs, r, ends)
        telling = ~np.isnan(r) & (sd(xs) > 0)
        ms.append(fit.m)
        sds.append(sd)
        residuals.append(r[telling] / sd(xs[telling]))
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


def _studentised(x: Floats, y: Floats, fit: spline.Fit) -> Floats:
    """r / sqrt(1 - leverage). NaN where the fit passes through the row, whatever its y."""
    room = np.where(fit.leverage < 1 - 1e-4, 1 - fit.leverage, np.nan)
    return (y - fit.m(x)) / np.sqrt(room)


def _sd(x: Floats, r: Floats, ends: tuple[float, float]) -> Piecewise:
    """The root of a Gaussian kernel mean of r^2 over the ranks of x, joined by straight lines.

    On ranks, every window holds about as many rows, however sparse x is.
    """

    def rank(values: Floats) -> Floats:
        return (x.searchsorted(values) + x.searchsorted(values, "right")) / (2 * len(x))

    known = ~np.isnan(r)
    bins = (rank(x[known]) * _RANK_BINS).astype(int)
    count, total = (np.bincount(bins, w, _RANK_BINS) for w in (None, r[known] ** 2))
    points = np.unique([*ends, *x[np.linspace(0, len(x) - 1, _SD_POINTS).astype(int)]])
    distance = rank(points)[:, None] - (np.arange(_RANK_BINS) + 0.5) / _RANK_BINS
    K = np.exp(-0.5 * (distance / (0.2 * len(x) ** -0.2)) ** 2)
    sd = np.sqrt(K @ total / np.maximum(K @ count, 1e-300))
    lines = np.column_stack([sd[:-1], np.diff(sd) / np.diff(points)])
    return Piecewise(points, lines, np.ones(len(lines), int))


def _density(x: Floats) -> Piecewise:
    """Each row spreads its mass over the B-splines that cover it, within the range of x.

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
