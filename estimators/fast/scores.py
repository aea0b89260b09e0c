"""Each row's score l_i e_i in one window, by the direct fit.

`estimators.inference.sandwich` and `variances` define all that is computed here.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled
from estimators.fast.direct import (
    NO_ROW,
    DirectFit,
    dot,
    fit_directly,
    influence,
    window_roots,
)
from estimators.fast.locator import first_at_least
from estimators.fast.neighbour_residuals import neighbour_residuals
from estimators.kernels import AT, LOWER, NEIGHBOURS, UPPER, H, Shape, Window
from estimators.types import Floats, Integers

KINDS = ("hc0", "hc1", "hc2", "hc3", "nn", "cr1")
HC0, HC1, HC2, HC3, NN, CR1 = range(6)

LEAST_ROOM = 1e-12
"""A leverage that is nearer to 1 than this counts as 1."""


class Prepared(NamedTuple):
    """A sample, sorted by x, and what one kind of residuals needs of it."""

    x: Floats
    y: Floats
    weights: Floats
    kind: int
    """The kind of variance, as a position in KINDS."""
    differences: Floats
    """Each row's residual from its neighbours in the whole sample, if `kind` is NN."""
    clusters: Integers
    totals: Floats
    """Scratch, with an entry for each cluster. It holds zeros between uses."""


class WindowInfluence(NamedTuple):
    """An estimate of one coefficient, as the sum of `weights` times Y in the rows from `first`."""

    first: int
    weights: Floats
    estimate: float
    next_power: float
    """The sum of l_i u_i^(p + 1)."""
    fit: DirectFit
    """The fit whose residuals go with it."""


@compiled
def influence_in(
    sample: Prepared, window: Window, pilot: Window, shape: Shape, p: int, v: int, corrected: bool
) -> WindowInfluence:
    """Return the influences on coefficient v of a fit of degree p. The estimate may be NaN."""
    fit = fit_directly(sample.x, sample.y, sample.weights, window, shape, p, NO_ROW)
    if len(fit.Q) <= p:
        return WindowInfluence(0, sample.x[:0], np.nan, np.nan, fit)
    weights, x, next_power = influence(fit.Q, fit.C, v), sample.x[fit.first :], 0.0
    for i in range(len(weights)):
        weights[i] *= fit.root[i]
        term, u = weights[i], (x[i] - window[AT]) * (1 / window[H])
        for _ in range(p + 1):
            term *= u
        next_power += term
    own = WindowInfluence(fit.first, weights, fit.b[v], next_power, fit)
    if corrected:
        return _corrected(sample, own, pilot, shape)
    if pilot[H] > window[H]:
        first, root = window_roots(sample.x, sample.weights, pilot, shape, p + 1, NO_ROW)
        return _widened(own, first, first + len(root))
    return own


@compiled
def _corrected(
    sample: Prepared, own: WindowInfluence, pilot: Window, shape: Shape
) -> WindowInfluence:
    """Take off the bias that the pilot fit implies: r_i = l_i - A g_i."""
    order = len(own.fit.Q)
    higher = fit_directly(sample.x, sample.y, sample.weights, pilot, shape, order, NO_ROW)
    if len(higher.Q) <= order:
        return WindowInfluence(0, sample.x[:0], np.nan, np.nan, higher)
    A = own.next_power * (own.fit.window[H] / pilot[H]) ** order
    wide = _widened(own, higher.first, higher.first + len(higher.root))
    g, weights = influence(higher.Q, higher.C, order), wide.weights[higher.first - wide.first :]
    for i in range(len(g)):
        weights[i] -= A * g[i] * higher.root[i]
    return WindowInfluence(
        wide.first, wide.weights, own.estimate - A * higher.b[order], 0.0, higher
    )


@compiled
def _widened(own: WindowInfluence, first: int, last: int) -> WindowInfluence:
    """Return the same estimate, with weights of zero in any further rows from first to last."""
    first, last = min(first, own.first), max(last, own.first + len(own.weights))
    weights = np.zeros(last - first)
    for i in range(len(own.weights)):
        weights[own.first - first + i] = own.weights[i]
    return WindowInfluence(first, weights, own.estimate, own.next_power, own.fit)


@compiled
def scores_of(sample: Prepared, own: WindowInfluence, wider: Window, edge: float) -> Floats:
    """Return l_i e_i for the influence's rows. They are NaN if there is no variance.

    `wider` is the wider of the windows at h and at b.
    """
    first, last = own.first, own.first + len(own.weights)
    if sample.kind == NN:
        e, factor = _from_neighbours(sample, first, last, edge), 1.0 if last - first > 1 else np.nan
    else:
        e = _from_fit(sample, own.fit, first, last)
        factor = np.sqrt(_small_sample_factor(sample, own.fit, wider))
    for i in range(len(e)):
        e[i] *= own.weights[i] * factor
    return e


@compiled
def variance_of(sample: Prepared, first: int, scores: Floats) -> float:
    """Add up the squares of the scores, or of each cluster's total."""
    if sample.kind != CR1:
        return dot(scores, scores)
    clusters, variance = sample.clusters[first : first + len(scores)], 0.0
    for i in range(len(scores)):
        sample.totals[clusters[i]] += scores[i]
    for cluster in clusters:
        variance += sample.totals[cluster] ** 2
        sample.totals[cluster] = 0.0
    return variance


@compiled
def _from_neighbours(sample: Prepared, first: int, last: int, edge: float) -> Floats:
    """Take each row's neighbours from the window alone, which matters only at its two ends."""
    x, y, e = sample.x[first:last], sample.y[first:last], sample.differences[first:last].copy()
    neighbour_residuals(x, y, 0, min(NEIGHBOURS, len(x)), edge, e)
    neighbour_residuals(x, y, max(len(x) - NEIGHBOURS, 0), len(x), edge, e)
    return e


@compiled
def _from_fit(sample: Prepared, fit: DirectFit, first: int, last: int) -> Floats:
    """Return the fit's residuals in some rows, over what hc2 or hc3 asks of their leverages."""
    e = np.empty(last - first)
    for i in range(len(e)):
        j = first + i - fit.first
        is_inside = 0 <= j < len(fit.root)
        if is_inside and fit.root[j] > 1e-4:
            e[i] = fit.root_times_residuals[j] / fit.root[j]
        else:  # The row has next to no weight, so the polynomial is evaluated there.
            u, value = (sample.x[first + i] - fit.window[AT]) / fit.window[H], 0.0
            for k in range(len(fit.b) - 1, -1, -1):
                value = value * u + fit.b[k]
            e[i] = sample.y[first + i] - value
        if is_inside and HC2 <= sample.kind <= HC3:
            room = 1.0
            for k in range(len(fit.Q)):
                room -= fit.Q[k, j] ** 2
            divisor = room if sample.kind == HC3 else np.sqrt(abs(room))
            e[i] = e[i] / divisor if room > LEAST_ROOM else np.nan
    return e


@compiled
def _small_sample_factor(sample: Prepared, fit: DirectFit, wider: Window) -> float:
    """Return the factor on the variance for hc1 or CR1. It is NaN if the fit interpolates."""
    if _interpolates(sample, fit):
        return np.nan
    # Rows whose Gaussian weight is too small to use still count among a window's k.
    start, stop = first_at_least(sample.x, wider[LOWER]), first_at_least(sample.x, wider[UPPER])
    k, parameters, G = stop - start, len(fit.Q), 0
    if sample.kind != CR1:
        return k / (k - parameters) if sample.kind == HC1 else 1.0
    for cluster in sample.clusters[start:stop]:
        G += sample.totals[cluster] == 0
        sample.totals[cluster] = 1.0
    for cluster in sample.clusters[start:stop]:
        sample.totals[cluster] = 0.0
    return (k - 1) / (k - parameters) * G / (G - 1) if G > 1 else np.nan


@compiled
def _interpolates(sample: Prepared, fit: DirectFit) -> bool:
    """Return whether the fit has no more rows, or clusters at one x each, than coefficients."""
    x, clusters, units = sample.x, sample.clusters, 1
    for i in range(first_at_least(x, fit.window[LOWER]) + 1, first_at_least(x, fit.window[UPPER])):
        units += sample.kind != CR1 or x[i] != x[i - 1] or clusters[i] != clusters[i - 1]
        if units > len(fit.Q):
            return False
    return True
