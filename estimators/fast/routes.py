"""Fit many windows by the quickest route: from sums where they can be trusted, else directly."""

import numpy as np

from estimators.compiled import Booleans, Floats
from estimators.fast.columns import trusted_fits
from estimators.fast.direct import direct_fit
from estimators.fast.row_sums import plain_fits
from estimators.fast.segment_sums import segment_moments
from estimators.fast.sliding_sums import SlidingSums
from estimators.kernels import LOWER, UPPER, Kernel
from estimators.sample import Data

WINDOWS_AT_ONCE = 20_000
"""Windows planned at once, which bounds the memory of a plan."""


def fit_points(
    data: Data, at: Floats, h: Floats, kernel: Kernel, degree: int, side: int = 0
) -> Floats:
    """The coefficients at each point, of shape (points, degree + 1), for one h or one for each.

    They are NaN where the fit does not exist, or h is NaN.
    """
    if np.isnan(h).any():
        b, has_h = np.full((len(at), degree + 1), np.nan), ~np.isnan(h)
        if has_h.any():
            b[has_h] = fit_points(data, at[has_h], h[has_h], kernel, degree, side)
        return b
    route = _route(len(data.x), len(at), len(h) == 1 and not (kernel.gaussian and side))
    if route == "segments":
        b = _unsorted_fit(data, kernel.windows(at, h, side), kernel, degree)
    elif route == "sliding":
        b = sliding_fit(SlidingSums(data.sorted(), kernel, degree), at, float(h[0]), side)
    else:
        (b,) = plain_fits(
            data.sorted().samples(), kernel.windows(at, h, side)[None], kernel, degree
        )
    b[:, 0] += data.level
    return b


def sliding_fit(sums: SlidingSums, at: Floats, h: float, side: int = 0) -> Floats:
    """The coefficients at points in any order, without the data's level."""
    kernel, degree, order = sums.kernel, sums.degree, np.argsort(at)
    b = np.empty((len(at), degree + 1))
    b[order], doubtful = trusted_fits(sums.moments(at[order], h, side))
    if len(rows := order[doubtful]):
        windows = kernel.windows(at[rows], h, side)
        b[rows] = direct_fit(sums.data, windows, kernel, degree)
    return b


def _unsorted_fit(data: Data, windows: Floats, kernel: Kernel, degree: int) -> Floats:
    x, y, weights = data.x, data.y, data.weights
    b, unsure = np.empty((len(windows), degree + 1)), np.zeros(len(windows), bool)
    for start in range(0, len(windows), WINDOWS_AT_ONCE):
        part = slice(start, start + WINDOWS_AT_ONCE)
        moments = segment_moments(x, y, weights, windows[part], kernel, degree)
        b[part], rows = trusted_fits(moments)
        unsure[start + rows] = True
    if len(doubtful := np.flatnonzero(unsure)):
        near = data.rows(np.flatnonzero(_within(x, windows[doubtful])))
        b[doubtful] = direct_fit(near.sorted(), windows[doubtful], kernel, degree)
    return b


def suits_plain_sums(n: int, points: int, kernel: Kernel) -> bool:
    """Whether adding up each window of a sorted sample by itself is likely the quickest way."""
    return points <= (2 if kernel.gaussian else 16) or n * points <= (
        5000 if kernel.gaussian else 60_000
    )


def _route(n: int, points: int, can_slide: bool) -> str:
    """The quickest way. Planning segments costs about as much as sorting 20,000 rows."""
    if can_slide:
        return "sliding" if n < 20_000 + 100 * points else "segments"
    return "plain" if n * points <= 250_000 else "segments"


def _within(x: Floats, windows: Floats) -> Booleans:
    """Which x may lie in any of the windows, given that these tend to be in the two tails."""
    centre = np.median(x[:: len(x) // 100 + 1])
    lower, upper = windows[:, LOWER], windows[:, UPPER]
    left = upper[lower < centre].max(initial=-np.inf)
    return (x < left) | (x >= lower[lower >= centre].min(initial=np.inf))
