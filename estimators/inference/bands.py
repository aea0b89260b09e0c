"""The critical value that widens pointwise intervals to a band over all their points.

It is the `level` quantile of max |Z|, for a normal Z with the fits' estimated correlations. With k
points, and N the number of them at which |Z| passes c,

    P(max |Z| > c) = k P(|Z_1| > c) E[1 / N],

where Z is drawn given that it passes c at a point picked at random (Owen, Maximov and Chertkov,
2019). The mean varies little, and not at all if every correlation is 1. It is taken over fixed
quasi-random draws, which gives c to about 0.002, and the same c every time.
"""

import math
from functools import lru_cache

import numpy as np

from estimators.compiled import Floats, Integers, compiled
from estimators.fast.sandwich import CLUSTERED, as_window, prepared, scores
from estimators.kernels import Shape
from estimators.sample import Data

MAX_POINTS = 1000
_DRAWS = 2**13


def correlations(
    data: Data,
    windows: Floats,
    pilots: Floats,
    signs: Floats,
    shape: Shape,
    degree: int,
    v: int,
    kind: int,
    corrected: bool,
) -> Floats:
    """Among the points at which there is a standard error. Arguments are as for `sandwich`.

    The windows run side after side, and each side has its sign.
    """
    from scipy import sparse  # Slow to load, and only bands need it.

    arrays = data.x, data.y, data.weights, data.clusters
    counts, rows, terms = _terms(*arrays, windows, pilots, shape, degree, v, kind, corrected)
    side, point = np.divmod(np.repeat(np.arange(len(windows)), counts), len(windows) // len(signs))
    columns = data.clusters[rows] if kind == CLUSTERED else rows
    size = len(windows) // len(signs), columns.max(initial=0) + 1
    by_point = sparse.csr_array((terms * signs[side], (point, columns)), size)
    covariance = (by_point @ by_point.T).toarray()
    sd = np.sqrt(np.diag(covariance))
    usable = np.flatnonzero((sd > 0) & counts.reshape(len(signs), -1).all(axis=0))
    return covariance[np.ix_(usable, usable)] / np.outer(sd[usable], sd[usable])


@compiled
def _terms(
    x: Floats,
    y: Floats,
    weights: Floats,
    clusters: Integers,
    windows: Floats,
    pilots: Floats,
    shape: Shape,
    degree: int,
    v: int,
    kind: int,
    corrected: bool,
) -> tuple[Integers, Integers, Floats]:
    """How many terms each window has, and one after another their rows and values."""
    sample = prepared(x, y, weights, clusters, shape, kind)
    found = [
        scores(sample, as_window(windows[w]), as_window(pilots[w]), shape, degree, v, corrected)
        for w in range(len(windows))
    ]
    counts = np.array([0 if np.isnan(one.variance) else len(one.terms) for one in found])
    rows, terms, done = np.empty(counts.sum(), np.int64), np.empty(counts.sum()), 0
    for w, one in enumerate(found):
        for i in range(counts[w]):
            rows[done + i], terms[done + i] = one.first + i, one.terms[i]
        done += counts[w]
    return counts, rows, terms


def critical_value(correlation: Floats, level: float) -> float:
    """
    Examples
    --------
    >>> round(critical_value(np.ones((3, 3)), 0.95), 6), round(critical_value(np.eye(10), 0.95), 2)
    (1.959964, 2.8)
    """
    from scipy.special import ndtr, ndtri

    k, pointwise = len(correlation), float(ndtri((1 + level) / 2))
    if k < 2:
        return pointwise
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
    """For each draw: the point picked, its weight, a uniform number and k normal ones."""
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
    """Each draw is moved so that it has the value `beyond` at the point picked."""
    mean = 0.0
    for t in range(len(Z)):
        z, towards, count = Z[t], correlation[picked[t]], 0
        shift = beyond[t] - z[picked[t]]
        for i in range(len(z)):
            count += math.fabs(z[i] + shift * towards[i]) > c
        mean += shares[t] / max(count, 1)
    return mean
