"""Sandwich standard errors, of a fit and of its bias-corrected version.

A fit is linear in Y, sum l_i Y_i, so its variance is estimated by sum l_i^2 e_i^2 for residuals e.
With G clusters among a window's k rows, it is (k - 1)/(k - p - 1) G/(G - 1) times the sum over the
clusters of (sum l_i e_i)^2, which is known as CR1.

A pilot fit, one degree higher and at a bandwidth b, estimates the next coefficient as sum g_i Y_i.
Taking off the bias that this implies gives the weights r_i = l_i - g_i sum l_k (X_k - x)^(p + 1)
(Calonico, Cattaneo and Titiunik, 2014). Residuals come from the wider of the two windows.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats, Integers, compiled, inlined
from estimators.fast.direct import (
    dot,
    first_at_least,
    influence,
    orthonormal_basis,
    project,
    window_roots,
)
from estimators.fast.neighbour_residuals import (
    NEIGHBOURS,
    neighbour_residuals,
    whole_sample_residuals,
)
from estimators.kernels import AT, LOWER, UPPER, H, Shape, Window
from estimators.sample import Data

RESIDUALS = ("hc0", "hc1", "hc2", "hc3", "nn", "cluster")
HC0, HC1, HC2, HC3, NN, CLUSTERED = range(6)


class Sample(NamedTuple):
    """Data sorted by x, ready for one kind of residuals. Build one with `prepared`."""

    x: Floats
    y: Floats
    weights: Floats
    clusters: Integers
    kind: int
    """A position in RESIDUALS."""
    differences: Floats
    """For nn: each row's residual, with neighbours from the whole sample."""
    totals: Floats
    """For clusters: scratch."""


class Scores(NamedTuple):
    """One estimate of a coefficient of u^v. Its arrays cover the rows from `first` on."""

    first: int
    estimate: float
    variance: float
    weights: Floats
    """l_i, or r_i."""
    terms: Floats
    """Those times the residuals."""


class WindowFit(NamedTuple):
    """A direct fit. It exists if Q has a row for each coefficient."""

    first: int
    root: Floats
    Q: Floats
    C: Floats
    b: Floats
    root_times_residuals: Floats


def sandwich(
    data: Data,
    windows: Floats,
    pilots: Floats,
    shape: Shape,
    degree: int,
    v: int,
    kind: int,
    corrected: bool = False,
) -> tuple[Floats, Floats]:
    """Coefficient v of each window's fit, and its standard error. The data are sorted by x.

    The data, the windows and the results have a sample in each row. `pilots` holds the windows at
    b, or those at h again if there is no b.
    """
    clusters = data.clusters.reshape(len(data.x), -1)
    arrays = data.x, data.y, data.weights, clusters
    return _each_window(*arrays, windows, pilots, shape, degree, v, kind, corrected)


@compiled
def _each_window(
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
) -> tuple[Floats, Floats]:
    estimate, se = np.empty(windows.shape[:2]), np.empty(windows.shape[:2])
    for r in range(len(x)):
        sample = prepared(x[r], y[r], weights, clusters[r], shape, kind)
        for w in range(windows.shape[1]):
            window, pilot = as_window(windows[r, w]), as_window(pilots[r, w])
            found = scores(sample, window, pilot, shape, degree, v, corrected)
            estimate[r, w], se[r, w] = found.estimate, np.sqrt(found.variance)
    return estimate, se


@inlined
def as_window(row: Floats) -> Window:
    return row[AT], row[H], row[LOWER], row[UPPER]


@compiled
def prepared(
    x: Floats, y: Floats, weights: Floats, clusters: Integers, shape: Shape, kind: int
) -> Sample:
    differences = np.empty(len(x) if kind == NN else 0)
    if kind == NN:
        runs, padded = np.empty(len(x), np.int64), np.empty(len(x) + 2 * NEIGHBOURS)
        whole_sample_residuals(x, y, shape.edge, differences, runs, padded)
    totals = np.full(clusters.max() + 1 if kind == CLUSTERED else 0, np.nan)
    return Sample(x, y, weights, clusters, kind, differences, totals)


@compiled
def fit_window(
    x: Floats, y: Floats, weights: Floats, window: Window, shape: Shape, degree: int
) -> WindowFit:
    at, h, lower, upper = window
    first, root = window_roots(x, weights, at, h, lower, upper, shape, degree, -1)
    Q, C = orthonormal_basis(x[first : first + len(root)], root, at, h, degree)
    b, residuals = project(Q, C, root, y[first : first + len(root)])
    return WindowFit(first, root, Q, C, b, residuals)


@compiled
def scores(
    sample: Sample,
    window: Window,
    pilot: Window,
    shape: Shape,
    degree: int,
    v: int,
    corrected: bool,
) -> Scores:
    """NaN where the fit, or what its variance needs, does not exist."""
    x, y, at, h, b = sample.x, sample.y, window[AT], window[H], pilot[H]
    nothing = Scores(0, np.nan, np.nan, x[:0], x[:0])
    if not (h > 0 and b > 0):
        return nothing
    fit = fit_window(x, y, sample.weights, window, shape, degree)
    if len(fit.Q) <= degree:
        return nothing
    l, estimate = influence(fit.Q, fit.C, v), fit.b[v]  # noqa: E741
    for i in range(len(l)):
        l[i] *= fit.root[i]
    first, last, weights, own = fit.first, fit.first + len(l), l, window

    if corrected or b != h:
        higher = fit_window(x, y, sample.weights, pilot, shape, degree + 1)
        first, last = min(first, higher.first), max(last, higher.first + len(higher.root))
        weights, next_power = np.zeros(last - first), 0.0
        for i in range(len(l)):
            weights[fit.first - first + i] = l[i]
            next_power += l[i] * ((x[fit.first + i] - at) / b) ** (degree + 1)
        if corrected:
            if len(higher.Q) <= degree + 1:
                return nothing
            g = influence(higher.Q, higher.C, degree + 1)
            for i in range(len(g)):
                weights[higher.first - first + i] -= next_power * g[i] * higher.root[i]
            estimate -= next_power * higher.b[degree + 1]
            fit, own = higher, pilot

    # Rows whose Gaussian weight is too small to use still count among a window's k.
    wider, parameters = pilot if b > h else window, len(fit.Q)
    start, stop = first_at_least(x, wider[LOWER]), first_at_least(x, wider[UPPER])
    own_rows = first_at_least(x, own[UPPER]) - first_at_least(x, own[LOWER])
    # A fit that interpolates has residuals that say nothing.
    lacks_residuals = (last - first < 2) if sample.kind == NN else (own_rows == parameters)
    if lacks_residuals:
        return Scores(first, estimate, np.nan, weights, x[:0])
    if sample.kind == NN:
        terms = _from_neighbours(sample, first, last, shape.edge)
    else:
        terms = _from_fit(sample, fit, own, first, last, b != h)
    for i in range(len(terms)):
        terms[i] *= weights[i]

    k, variance = stop - start, dot(terms, terms)
    if sample.kind == HC1:
        variance *= k / (k - parameters)
    elif sample.kind == CLUSTERED:
        of_terms, present = sample.clusters[first:last], sample.clusters[start:stop]
        variance = _between_clusters(terms, of_terms, present, sample.totals)
        variance *= (k - 1) / (k - parameters)
    return Scores(first, estimate, variance, weights, terms)


@compiled
def _from_neighbours(sample: Sample, first: int, last: int, edge: float) -> Floats:
    """Neighbours come from the window alone, which matters only at its two ends."""
    x, y, e = sample.x[first:last], sample.y[first:last], sample.differences[first:last].copy()
    neighbour_residuals(x, y, 0, min(NEIGHBOURS, len(x)), edge, e)
    neighbour_residuals(x, y, max(len(x) - NEIGHBOURS, 0), len(x), edge, e)
    return e


@compiled
def _from_fit(
    sample: Sample, fit: WindowFit, window: Window, first: int, last: int, extended: bool
) -> Floats:
    """The fit's residuals, with its polynomial `extended` to rows of next to no weight."""
    e = np.zeros(last - first)
    for i in range(len(e)):
        j = first + i - fit.first
        is_inside = 0 <= j < len(fit.root)
        if is_inside and fit.root[j] > (1e-4 if extended else 0.0):
            e[i] = fit.root_times_residuals[j] / fit.root[j]
        elif extended:
            u, value = (sample.x[first + i] - window[AT]) / window[H], 0.0
            for coefficient in fit.b[::-1]:
                value = value * u + coefficient
            e[i] = sample.y[first + i] - value
        if is_inside and HC2 <= sample.kind <= HC3:
            room = 1.0  # 1 - the leverage.
            for k in range(len(fit.Q)):
                room -= fit.Q[k, j] ** 2
            e[i] = (
                e[i] / (room if sample.kind == HC3 else np.sqrt(room)) if room > 1e-12 else np.nan
            )
    return e


@compiled
def _between_clusters(
    terms: Floats, of_terms: Integers, present: Integers, totals: Floats
) -> float:
    """G/(G - 1) times the sum of the squares of the clusters' totals, or NaN if G is 1.

    `totals` is scratch for all clusters, and is NaN before and after.
    """
    for cluster in present:
        totals[cluster] = 0.0
    for i in range(len(terms)):
        totals[of_terms[i]] += terms[i]
    G, squares = 0, 0.0
    for cluster in present:
        if not np.isnan(totals[cluster]):
            G, squares = G + 1, squares + totals[cluster] ** 2
            totals[cluster] = np.nan
    return squares * G / (G - 1) if G > 1 else np.nan
