"""The public way to choose a bandwidth."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from estimators import inputs
from estimators.bandwidths.pointwise import for_caller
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
    at: ArrayLike | None = None,
    estimand: str | None = None,
    smoothness: float | str | None = None,
    residuals: str | None = None,
    cluster: ArrayLike | None = None,
) -> Bandwidth:
    """Choose the bandwidth of a local polynomial fit, or of a jump.

    Parameters
    ----------
    x, y : array_like
        The sample, in any order.
    method : str
        "cv", "kfold", "gcv" and "aicc" serve any degree, for the regression function itself.
        "rule_of_thumb" serves where degree - derivative is odd, and "plugin" the local linear fit.
        These choose one h for all x. The others choose for each point of `at`: "mse_dpi" where
        degree - derivative is odd, "mserd" and "cerrd" for any jump, "ik" for the local linear
        jump, and "minimax" for the local linear value or jump.
    degree, kernel, derivative
        The fit for which h is wanted.
    candidates : array_like, optional
        The bandwidths to compare. By default the search runs from the least h that gives every
        scored point a fit up to their range, and looks closely wherever the least score could lie.
    folds, partition, seed
        For kfold: how many folds; "random" ones, drawn with `seed`, or "slices" of the sorted x.
    weights : array_like, optional
        The observations' own weights, as in `local_polynomial`. They weight the errors too.
    trim : float
        A point is not scored, and need not have a fit, where the density of x is under this share
        of that at a typical point. It still serves as data. 0 scores every point.
    at : float or array_like
        The cutoff, or the points at which m is wanted.
    estimand : {"value", "jump"}
        For minimax, which takes "value" unless told. Other methods serve only one of the two.
    smoothness : float or "rule_of_thumb"
        For minimax: a bound on ``|m''|``.
    residuals, cluster
        For mse_dpi, mserd and cerrd, whose variances are as in `LocalFit.interval`.

    Examples
    --------
    >>> choice = select_bandwidth([0, 1, 2, 3, 4], [1, 3, 2, 5, 4], degree=0, candidates=[1, 2, 3])
    >>> choice.h, choice.on_edge, choice.scores.round(4)
    (3.0, True, array([   nan, 3.05  , 1.8205]))
    """
    data = inputs.sample(x, y, weights, cluster)
    chosen = inputs.kernel_for(kernel, x, candidates, at)
    degree = inputs.whole_number("degree", degree, 0, inputs.MAX_DEGREE)
    derivative = inputs.whole_number("derivative", derivative, 0, degree)
    method = inputs.one_of("method", method, SELECTORS)
    selector = SELECTORS[method]
    estimand = inputs.one_of("estimand", estimand or selector.estimands[0], ("value", "jump"))
    check_serves(method, degree, derivative, estimand)
    heeded = {
        "at": (at, selector.per_point),
        "smoothness": (smoothness, "smoothness" in selector.options),
        "residuals": (residuals, "residuals" in selector.options),
        "cluster": (cluster, "residuals" in selector.options),
        "weights": (weights, not selector.per_point),
    }
    for name, (value, is_heeded) in heeded.items():
        if value is not None and not is_heeded:
            raise ValueError(f"{name}: {method} takes none")
        if value is None and is_heeded and name in ("at", "smoothness"):
            raise ValueError(f"{name}: {method} needs it")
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
        inputs.vector("at", () if at is None else at),
        estimand == "jump",
        inputs.residuals_for(data, residuals),
        None if smoothness is None else inputs.smoothness_bound(smoothness),
    )
    if at is None:
        return selector.choose(tuning, method)
    if not len(tuning.at):
        raise ValueError("at: holds no point")
    return for_caller(selector.choose(tuning, method), tuning, np.ndim(at) == 0)
