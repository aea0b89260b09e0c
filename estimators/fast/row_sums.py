"""Fit windows of any widths over sorted data, by adding up each one's moments row by row.

That costs the sum of the windows' sizes, but nothing to plan, so it suits few or narrow windows.
"""

import numpy as np

from estimators.compiled import Booleans, Floats, Size, reduction, size
from estimators.fast.direct import direct_fit, window_roots
from estimators.fast.quads import quad, scratch_numbers, scratch_row
from estimators.fast.solver import T, is_trusted, solve
from estimators.kernels import AT, LOWER, UPPER, H, Kernel, Shape
from estimators.sample import Data


def plain_fits(data: Data, windows: Floats, kernel: Kernel, degree: int) -> Floats:
    """The coefficients, of shape (samples, windows, degree + 1), without the data's level.

    The data and the windows have a sample in each row. A window whose h is NaN has no fit.
    """
    b = np.full((*windows.shape[:2], degree + 1), np.nan)
    doubtful = _fit(data.x, data.y, data.weights, windows, kernel.shape, size(degree + 1), b)
    for r in np.flatnonzero(doubtful.any(axis=1)).tolist():
        b[r, doubtful[r]] = direct_fit(data.sample(r), windows[r, doubtful[r]], kernel, degree)
    return b


@reduction
def _fit(
    x: Floats,
    y: Floats,
    weights: Floats,
    windows: Floats,
    shape: Shape,
    coefficient_count: Size,
    b: Floats,
) -> Booleans:
    """Returns which windows need the direct fit."""
    terms, doubtful = len(coefficient_count), np.zeros(windows.shape[:2], np.bool_)
    moments, solved, condition = scratch_row(), scratch_row(), scratch_numbers()
    of_one, of_y = scratch_numbers(), scratch_numbers()
    for r, w in np.ndindex(doubtful.shape):
        window = windows[r, w]
        at, h = window[AT], window[H]
        if not h > 0:
            continue
        first, root = window_roots(
            x[r], weights, at, h, window[LOWER], window[UPPER], shape, terms - 1, -1
        )
        if len(root) < terms:
            continue
        xs, ys, inverse_h = x[r, first : first + len(root)], y[r, first:], 1 / h
        for j in range(2 * terms - 1):
            of_one[j] = of_y[j] = 0.0
        for i in range(len(root)):
            term, u = root[i] * root[i], (xs[i] - at) * inverse_h
            for j in range(2 * terms - 1):
                of_one[j] += term
                of_y[j] += term * ys[i] if j < terms else 0.0
                term *= u
        for j in range(2 * terms - 1):
            moments[j] = quad(of_one[j], of_y[j], 0.0, 0.0)
        # Each term was rounded on its own, so the errors scale with the weighted mass.
        extent = min(max(abs(xs[0] - at), abs(xs[-1] - at)) * inverse_h, 1.0)
        moments[2 * terms - 1] = quad(of_one[0], 0.0, 0.0, extent)
        solve(moments, terms, 0.0, solved, condition)
        doubtful[r, w] = not (is_trusted(condition[terms - 1]) and extent > 1e-3)
        for v in range(terms):
            b[r, w, v] = solved[(terms - 1) * terms + v][T]
    return doubtful
