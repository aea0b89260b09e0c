"""The public way to choose a bandwidth."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from estimators import inputs
from estimators.bandwidths.selectors import SELECTORS, check_serves
from estimators.bandwidths.tuning import PARTITIONS, TRIM, Bandwidth, Tuning


def select_bandwidth(
    x: ArrayLike,
    y: ArrayLike,
    method: str = "cv",
    degree: int = 1,
    kernel: str = "epanechnikov",
    candidates: ArrayLike | None = None,
    derivative: int = 0,
    folds: int = 10,
    partition: str = "random",
    seed: int | np.random.Generator = 0,
    weights: ArrayLike | None = None,
    trim: float = TRIM,
) -> Bandwidth:
    """Choose one bandwidth for a local polynomial fit.

    Parameters
    ----------
    x, y : array_like
        The sample, in any order.
    method : {"cv", "kfold", "gcv", "aicc", "rule_of_thumb", "plugin"}
        Exact leave-one-out, k-fold or generalised cross-validation and the corrected AIC serve
        any degree, for the regression function itself. Fan and Gijbels' rule of thumb serves
        where degree - derivative is odd. Ruppert, Sheather and Wand's plug-in serves the local
        linear fit.
    degree, kernel, derivative
        The fit for which h is wanted.
    candidates : array_like, optional
        The bandwidths to compare. By default the search runs from the least h that gives every
        scored point a fit up to their range, and refines the best minima.
    folds, partition, seed
        For kfold: how many folds; "random" ones, drawn with `seed`, or "slices" of the sorted x.
    weights : array_like, optional
        The observations' own weights, as in `local_polynomial`. They weight the errors too.
    trim : float
        A point is not scored, and need not have a fit, where the density of x is under this share
        of that at a typical point. It still serves as data. 0 scores every point.

    Examples
    --------
    >>> choice = select_bandwidth([0, 1, 2, 3, 4], [1, 3, 2, 5, 4], degree=0, candidates=[1, 2, 3])
    >>> choice.h, choice.on_edge, choice.scores.round(4)
    (3.0, True, array([   nan, 3.05  , 1.8205]))
    """
    data, chosen = inputs.sample(x, y, weights), inputs.kernel_for(kernel, x, candidates)
    degree = inputs.whole_number("degree", degree, 0, inputs.MAX_DEGREE)
    derivative = inputs.whole_number("derivative", derivative, 0, degree)
    method = inputs.one_of("method", method, SELECTORS)
    check_serves(method, degree, derivative)
    selector = SELECTORS[method]
    if candidates is not None and "candidates" not in selector.options:
        raise ValueError(f"candidates: {method} computes h by a formula, and compares none")
    # Folds must not depend on the order in which tied rows came.
    in_folds = "folds" in selector.options
    tuning = Tuning(
        data.rows(np.lexsort((data.y, data.x))) if in_folds else data.sorted(),
        chosen,
        degree,
        derivative,
        inputs.share("trim", trim),
        None if candidates is None else np.unique(inputs.positive("candidates", candidates)),
        inputs.whole_number("folds", folds, 2, 10**6),
        inputs.one_of("partition", partition, PARTITIONS),
        partial(np.random.default_rng, seed),
    )
    return selector.choose(tuning, method)
