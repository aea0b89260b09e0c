"""The critical value that widens pointwise intervals to a band over all their points.

It is the `level` quantile of max |Z|, for a normal Z with the fits' estimated correlations. With k
points, and N the number of them at which |Z| passes c,

    P(max |Z| > c) = k P(|Z_1| > c) E[1 / N],

where Z is drawn given that it passes c at a point picked at random. The mean varies little, and not
at all if every correlation is 1. It is taken over fixed quasi-random draws, which gives c to about
0.002, and the same c every time.

References
----------
Owen, A. B., Maximov, Y. and Chertkov, M. (2019). Importance sampling the union of rare events with
an application to power systems analysis. Electronic Journal of Statistics 13(1), 231-254.
"""

import math
from functools import lru_cache

import numpy as np

from estimators.compiled import compiled
from estimators.types import Floats, Integers

MAX_POINTS = 1000
_DRAWS = 2**13


def critical_value(covariance: Floats, level: float) -> float:
    """Return the critical value for fits with this covariance.

    Examples
    --------
    >>> round(critical_value(np.ones((3, 3)), 0.95), 6), round(critical_value(np.eye(10), 0.95), 2)
    (1.959964, 2.8)
    """
    from scipy.special import ndtr, ndtri

    k, pointwise = len(covariance), float(ndtri((1 + level) / 2))
    if k < 2:
        return pointwise
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    values, vectors = np.linalg.eigh(correlation)
    picked, shares, u, normals = _draws(k)
    Z = normals @ (vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)

    def improved(c: float) -> float:
        mean = _mean_inverse_count(Z, correlation, picked, shares, -ndtri(u * ndtr(-c)), c)
        return float(-ndtri((1 - level) / (2 * k * mean)))

    # The answer is a fixed point, which Aitken's step finds from three values on the way to it.
    c = improved((pointwise + float(-ndtri((1 - level) / (2 * k)))) / 2)
    second = improved(c)
    third = improved(second)
    ratio = (third - second) / (second - c) if second != c else 0
    return max(
        third + (third - second) * ratio / (1 - ratio) if 0 < ratio < 0.8 else third, pointwise
    )


@lru_cache(maxsize=4)
def _draws(k: int) -> tuple[Integers, Floats, Floats, Floats]:
    """Return for each draw the point picked, its weight, a uniform number and k normal ones."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    uniforms = qmc.Sobol(k + 1, seed=0).random(_DRAWS) + 2.0**-31
    picked = np.arange(_DRAWS) * k // _DRAWS
    return (
        picked,
        1 / (k * np.bincount(picked)[picked]),
        uniforms[:, 0].copy(),
        ndtri(uniforms[:, 1:]),
    )


@compiled
def _mean_inverse_count(
    Z: Floats, correlation: Floats, picked: Integers, shares: Floats, beyond: Floats, c: float
) -> float:
    """Return E[1 / N], with each draw moved to the value `beyond` at the point picked."""
    mean = 0.0
    for t in range(len(Z)):
        z, towards, count = Z[t], correlation[picked[t]], 0
        shift = beyond[t] - z[picked[t]]
        for i in range(len(z)):
            count += math.fabs(z[i] + shift * towards[i]) > c
        mean += shares[t] / max(count, 1)
    return mean
