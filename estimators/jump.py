"""The jump of a regression function at a cutoff, as in a sharp regression discontinuity design."""

import numpy as np
from numpy.typing import ArrayLike

from estimators import inputs
from estimators.compiled import Booleans
from estimators.fast.routes import fit_points
from estimators.fit import LocalFit
from estimators.kernels import JUMP, Kernel, bounds
from estimators.sample import Data


def local_jump(
    x: ArrayLike,
    y: ArrayLike,
    at: ArrayLike,
    h: ArrayLike,
    degree: int = 1,
    kernel: str = "epanechnikov",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
) -> "LocalJump":
    """The fit to the rows with x >= at, less the fit to those with x < at.

    The arguments are those of `local_polynomial`. The result's `value` is the jump, and its
    `derivative(1)` the kink. A ValueError says why, if a side has no fit or no interval.

    Examples
    --------
    >>> fit = local_jump([-3, -2, -1, 0, 1, 2], [-3, -2, -1, 5, 8, 11], at=0, h=4)
    >>> fit.value.round(9), fit.derivative(1).round(9)
    (array([5.]), array([2.]))
    """
    inputs.paired(at=at, h=h)
    data, cutoffs = inputs.sample(x, y, weights, cluster), inputs.vector("at", at)
    degree = inputs.whole_number("degree", degree, 0, inputs.MAX_DEGREE)
    chosen, widths = inputs.kernel_for(kernel, x, at, h), inputs.for_each("h", h, len(cutoffs))
    left, right = (
        fit_points(data._replace(level=0.0), cutoffs, widths, chosen, degree, side) for side in JUMP
    )
    if (missing := np.isnan(left[:, 0] + right[:, 0])).any():
        k = missing.argmax()
        need = f"a fit of degree {degree} needs {degree + 1} distinct x on each side"
        cause = (
            data.lacking_at(cutoffs[k])
            or f"{need}, and {_counts(data, chosen, cutoffs[k], widths[k])}"
        )
        raise ValueError(f"no jump at {cutoffs[k]:g}: {cause}")
    return LocalJump(cutoffs.copy(), widths, right - left, chosen, data, JUMP)


class LocalJump(LocalFit):
    """The result of `local_jump`: a `LocalFit` of the right side's polynomial less the left's."""

    def _lacks_interval(self, missing: Booleans, degree: int, residuals: str, b: ArrayLike) -> None:
        k = int(missing.argmax())
        widths = dict.fromkeys([self.h[k], np.resize(b, len(self.h))[k]])
        counts = "; ".join(_counts(self._data, self.kernel, self.at[k], h) for h in widths)
        also = ", from two clusters" if residuals == "cluster" else ""
        raise ValueError(
            f"no interval at {self.at[k]:g}: it needs {degree + 1} distinct x on each side, and "
            f"enough rows for {residuals} residuals{also}, and {counts}"
        )


def _counts(data: Data, kernel: Kernel, at: float, h: float) -> str:
    found = []
    for side in JUMP:
        lower, upper = bounds(kernel.shape, at, h, side)
        inside = data.x[(lower <= data.x) & (data.x < upper)]
        found.append(f"{len(np.unique(inside))} (in {len(inside)} rows)")
    return f"within {h:g} there are {found[0]} on the left and {found[1]} on the right"
