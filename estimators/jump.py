"""The jump of a regression function at a cutoff, as in a sharp regression discontinuity design."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estimators import estimands, inputs
from estimators.estimands import TermFits
from estimators.fit import CLUSTERS_NEEDED, LocalFit
from estimators.fits.least_squares import rows_in_window
from estimators.fits.routes import coefficients
from estimators.inference.fits import Fits
from estimators.inference.variances import VARIANCES
from estimators.kernels import Kernel
from estimators.sample import Sample
from estimators.types import Booleans, Floats

_JUMP = estimands.jump()


def local_jump(
    x: ArrayLike,
    y: ArrayLike,
    at: ArrayLike,
    h: Any,
    degree: int = 1,
    kernel: str = "epanechnikov",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
) -> "LocalJump":
    """Estimate the fit to the rows with x >= at, less the fit to those with x < at.

    The arguments are those of `local_polynomial`, and `h` may also be a mapping such as
    ``{"left": 0.1, "right": 0.2}``.

    Returns
    -------
    LocalJump
        Its `value` is the jump, and its `derivative(1)` the kink.

    Raises
    ------
    ValueError
        If a side has no fit. The message says why.

    Examples
    --------
    >>> fit = local_jump([-3, -2, -1, 0, 1, 2], [-3, -2, -1, 5, 8, 11], at=0, h=4)
    >>> fit.value.round(9), fit.derivative(1).round(9)
    (array([5.]), array([2.]))
    """
    each_h = inputs.in_order_of_terms("h", h, _JUMP)
    for own in each_h:
        inputs.paired(at=at, h=own)
    sample, cutoffs = inputs.sample(x, y, weights, cluster), inputs.cutoffs(x, at)
    degree = inputs.whole_number("degree", degree, 0, inputs.MAX_DEGREE)
    chosen = inputs.kernel_for(kernel, x, at, *each_h)
    widths = inputs.for_each_term("h", h, _JUMP, len(cutoffs))
    sides = []
    for term, own in zip(_JUMP.terms, widths[[0, -1]]):
        fits = TermFits(chosen, degree, term, cutoffs[:, None], own[None, :, None])
        to_mean_h = (widths.mean(axis=0) / own)[:, None] ** np.arange(degree + 1)
        sides.append(coefficients(sample.stacked(), fits)[0] * to_mean_h)
    b = _JUMP.combine(np.array(sides))
    if (missing := np.isnan(b[:, 0])).any():
        k = missing.argmax()
        need = f"a fit of degree {degree} needs {degree + 1} distinct x on each side"
        cause = inputs.empty_side(sample.x, cutoffs[k])
        cause = cause or f"{need}, and {_counts(sample, chosen, cutoffs[k], widths[:, k])}"
        raise ValueError(f"no jump at {cutoffs[k]:g}: {cause}")
    points, shown_h = inputs.vector("at", at).copy(), inputs.by_name(_JUMP, list(widths))
    return LocalJump(points, shown_h, b, chosen, sample, estimands.jump, cutoffs, widths)


class LocalJump(LocalFit):
    """The result of `local_jump`: a `LocalFit` of the right side's polynomial less the left's.

    If the sides have their own `h`, that is a mapping, and `coefficients` are for the mean h.
    """

    def _lacks_interval(self, fits: Fits, missing: Booleans, degree: int, residuals: str) -> None:
        k = int(missing.argmax())
        widths = [one[:, 0, k, 0] for one in (fits.h, fits.b) if one is not None]
        counts = dict.fromkeys(_counts(self._sample, self.kernel, self._at[k], h) for h in widths)
        also = f". {CLUSTERS_NEEDED}" if VARIANCES[residuals].clustered else ""
        raise ValueError(
            f"no interval at {self.at[k]:g}: it needs {degree + 1} distinct x on each side, and "
            f"enough rows for {residuals} residuals, and {'; '.join(counts)}{also}"
        )


def _counts(sample: Sample, kernel: Kernel, at: float, widths: Floats) -> str:
    """Say what the two windows hold, at one h or at one for each side."""
    found = []
    for term, h in zip(_JUMP.terms, widths[[0, -1], None]):
        inside = sample.x[rows_in_window(sample.x, kernel, np.array([at]), h, term.side)]
        found.append(f"{len(np.unique(inside))} (in {len(inside)} rows) on the {term.name}")
    return f"within {' and '.join(f'{h:g}' for h in widths)} there are {' and '.join(found)}"
