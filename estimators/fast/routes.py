"""Four ways to fit many windows, and which is quickest for an input.

Those that take sums hand the windows whose sums cannot be trusted to the direct fit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from estimators.estimands import TermFits
from estimators.fast.arrays import Data
from estimators.fast.columns import trusted_fits
from estimators.fast.direct import direct_fit
from estimators.fast.row_sums import by_row_sums
from estimators.fast.segment_plan import WINDOWS_AT_ONCE
from estimators.fast.segment_sums import segment_moments
from estimators.fast.sliding_sums import SlidingSums
from estimators.kernels import LOWER, UPPER
from estimators.sample import Samples
from estimators.types import Booleans, Floats

_OneSample = Callable[[Data, TermFits, Floats, Floats], Floats]
"""A function that returns one sample's coefficients, given some of the points and their h."""

_NOT_WORTH_COMPILING = 4000
"""Up to this count of rows times windows, the direct fit is as quick as sums. They would have to be
compiled for the kernel and degree."""


def quickest_route(samples: Samples, fits: TermFits) -> str:
    """Name the member of ROUTES to use. Planning segments costs as much as sorting 20,000 rows."""
    n, points, gaussian = samples.x.shape[1], len(fits.at), fits.kernel.gaussian
    few_points, little_work = (2, 5000) if gaussian else (16, 60_000)
    if samples.is_sorted and (points <= few_points or n * points <= little_work):
        return "rows"
    if n * points <= _NOT_WORTH_COMPILING and not gaussian:
        return "direct"
    if can_slide(fits):
        return "sliding" if n < 20_000 + 50 * points else "segments"
    return "rows" if n * points <= 250_000 else "segments"


def can_slide(fits: TermFits) -> bool:
    """Return whether the windows have one width, and no Gaussian one is cut off at its centre."""
    return fits.h.shape[1] == 1 and not (fits.kernel.gaussian and fits.term.side)


def _each_sample(route: _OneSample, samples: Samples, fits: TermFits) -> Floats:
    b = np.full((len(samples), len(fits.at), fits.degree + 1), np.nan)
    for r, sample in enumerate(samples):
        at, h, data = fits.at[:, 0], fits.h[r, :, 0], Data.of(sample, fits.term)
        if (has_h := h > 0).all():
            b[r] = route(data, fits, at, h)
        elif has_h.any():
            b[r, has_h] = route(data, fits, at[has_h], h[has_h])
    return b


def _by_direct_fit(data: Data, fits: TermFits, at: Floats, h: Floats) -> Floats:
    windows = fits.kernel.windows(at, h, fits.term.side)
    return direct_fit(data.sorted(), windows, fits.kernel, fits.degree)


def _by_sliding_sums(data: Data, fits: TermFits, at: Floats, h: Floats) -> Floats:
    kernel, degree, side, order = fits.kernel, fits.degree, fits.term.side, np.argsort(at)
    sums, b = SlidingSums(data.sorted(), kernel, degree), np.empty((len(at), degree + 1))
    b[order], doubtful = trusted_fits(sums.moments(at[order], float(h[0]), side))
    if len(rows := order[doubtful]):
        b[rows] = direct_fit(sums.data, kernel.windows(at[rows], h, side), kernel, degree)
    return b


def _by_segment_sums(data: Data, fits: TermFits, at: Floats, h: Floats) -> Floats:
    kernel, degree, windows = fits.kernel, fits.degree, fits.kernel.windows(at, h, fits.term.side)
    b, unsure = np.empty((len(windows), degree + 1)), np.zeros(len(windows), bool)
    for start in range(0, len(windows), WINDOWS_AT_ONCE):
        part = slice(start, start + WINDOWS_AT_ONCE)
        b[part], rows = trusted_fits(segment_moments(*data, windows[part], kernel, degree))
        unsure[start + rows] = True
    if len(doubtful := np.flatnonzero(unsure)):
        near = data.rows(np.flatnonzero(_within(data.x, windows[doubtful])))
        b[doubtful] = direct_fit(near.sorted(), windows[doubtful], kernel, degree)
    return b


def _within(x: Floats, windows: Floats) -> Booleans:
    """Return which x may lie in any of the windows, given that these tend to be in the tails."""
    centre = np.median(x[:: len(x) // 100 + 1])
    lower, upper = windows[:, LOWER], windows[:, UPPER]
    left = upper[lower < centre].max(initial=-np.inf)
    return (x < left) | (x >= lower[lower >= centre].min(initial=np.inf))


ROUTES: dict[str, Callable[[Samples, TermFits], Floats]] = {
    "direct": partial(_each_sample, _by_direct_fit),
    "rows": by_row_sums,
    "sliding": partial(_each_sample, _by_sliding_sums),
    "segments": partial(_each_sample, _by_segment_sums),
}
