"""Fit windows of any widths over sorted data, by adding up each one's moments row by row.

That costs the sum of the windows' sizes, but nothing to plan, so it suits few or narrow windows.
"""

import numpy as np

from estimators.compiled import Size, reduction, size
from estimators.estimands import TermFits
from estimators.fast.arrays import Data, stacked_arrays, widths
from estimators.fast.direct import NO_ROW, direct_fit, window_roots
from estimators.fast.quads import quad, scratch_numbers, scratch_row
from estimators.fast.solver import T, is_trusted, solve
from estimators.kernels import Shape, window_of
from estimators.sample import Samples
from estimators.types import Booleans, Floats


def by_row_sums(samples: Samples, fits: TermFits) -> Floats:
    """Return the coefficients, of shape (samples, points, degree + 1)."""
    if not samples.is_sorted:
        each = [sample.sorted().stacked(is_sorted=True) for sample in samples]
        return np.concatenate(
            [by_row_sums(one, fits._replace(h=fits.h[r : r + 1])) for r, one in enumerate(each)]
        )
    kernel, degree, side, at = fits.kernel, fits.degree, fits.term.side, fits.at[:, 0].copy()
    h, b = widths(fits.h, len(at)), np.full((len(samples), len(at), degree + 1), np.nan)
    x, y, weights = stacked_arrays(samples, fits.term)
    doubtful = _fit(x, y, weights, at, h, side, kernel.shape, size(degree + 1), b)
    for r in np.flatnonzero(doubtful.any(axis=1)).tolist():
        windows = kernel.windows(at[doubtful[r]], h[r, doubtful[r]], side)
        b[r, doubtful[r]] = direct_fit(Data(x[r], y[r], weights[r]), windows, kernel, degree)
    return b


@reduction
def _fit(
    x: Floats,
    y: Floats,
    weights: Floats,
    points: Floats,
    bandwidths: Floats,
    side: int,
    shape: Shape,
    coefficient_count: Size,
    b: Floats,
) -> Booleans:
    """Write the coefficients, and return which windows need the direct fit."""
    terms, doubtful = len(coefficient_count), np.zeros(bandwidths.shape, np.bool_)
    moments, solved, condition = scratch_row(), scratch_row(), scratch_numbers()
    of_one, of_y = scratch_numbers(), scratch_numbers()
    for index in range(bandwidths.size):
        r, w = divmod(index, len(points))
        at, h = points[w], bandwidths[r, w]
        if not h > 0:
            continue
        window = window_of(shape, at, h, side)
        first, root = window_roots(x[r], weights[r], window, shape, terms - 1, NO_ROW)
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
