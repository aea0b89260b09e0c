"""Sandwich standard errors.

A fit is linear in Y, sum l_i Y_i, so its variance is estimated by sum l_i^2 e_i^2 for residuals e.
With G clusters among a window's k rows, it is (k - 1)/(k - p - 1) G/(G - 1) times the sum over the
clusters of (sum l_i e_i)^2, which is known as CR1.
"""

from functools import partial

import numpy as np

from estimators.compiled import Floats, Integers, compiled, inlined
from estimators.core.direct import (
    dot,
    first_at_least,
    influence,
    orthonormal_basis,
    project,
    window_roots,
)
from estimators.kernels import AT, LOWER, UPPER, H, Shape

RESIDUALS = ("hc0", "hc1", "hc2", "hc3", "nn", "cluster")
HC1, HC2, HC3, NN, CLUSTERED = range(1, 6)
NEIGHBOURS = 3


@compiled
def sandwich(
    x: Floats,
    y: Floats,
    weights: Floats,
    clusters: Integers,
    windows: Floats,
    shape: Shape,
    degree: int,
    v: int,
    kind: int,
) -> tuple[Floats, Floats]:
    """Coefficient v of each window's fit, and its standard error.

    x is sorted, and `kind` is a position in RESIDUALS.
    """
    estimate, se = np.full(len(windows), np.nan), np.full(len(windows), np.nan)
    differences = np.empty(len(x) if kind == NN else 0)
    neighbour_residuals(x, y, 0, len(differences), shape.edge, differences)
    totals = np.full(clusters.max() + 1 if kind == CLUSTERED else 0, np.nan)
    for w in range(len(windows)):
        at, h, lower, upper = windows[w, AT], windows[w, H], windows[w, LOWER], windows[w, UPPER]
        first, root = window_roots(x, weights, at, h, lower, upper, shape, degree, -1)
        count, last = len(root), first + len(root)
        Q, C = orthonormal_basis(x[first:last], root, at, h, degree)
        if len(Q) <= degree:
            continue
        b, e = project(Q, C, root, y[first:last])
        estimate[w] = b[v]
        start, stop = first_at_least(x, lower), first_at_least(x, upper)
        spare = stop - start - (degree + 1)
        if kind == NN:
            if count < 2:
                continue
            shared = differences[first:last]
            for i in range(count):
                e[i] = shared[i]
            # Neighbours come from the window alone, which matters only at its two ends.
            xs, ys = x[first:last], y[first:last]
            neighbour_residuals(xs, ys, 0, min(NEIGHBOURS, count), shape.edge, e)
            neighbour_residuals(xs, ys, max(count - NEIGHBOURS, 0), count, shape.edge, e)
            for i in range(count):
                e[i] *= root[i]
        elif spare == 0:
            continue  # The fit interpolates, and its residuals say nothing.
        elif HC2 <= kind <= HC3:
            room = np.ones(count)
            for k in range(degree + 1):
                for i in range(count):
                    room[i] -= Q[k, i] ** 2
            for i in range(count):
                divisor = room[i] if kind == HC3 else np.sqrt(room[i])
                e[i] = e[i] / divisor if room[i] > 1e-12 else np.nan
        terms = influence(Q, C, v)
        for i in range(count):
            terms[i] *= e[i]
        if kind == CLUSTERED:
            variance = _between_clusters(terms, clusters[first:last], clusters[start:stop], totals)
            se[w] = np.sqrt(variance * (1 + degree / spare))
        else:
            se[w] = np.sqrt(dot(terms, terms) * (1 + (degree + 1) / spare if kind == HC1 else 1.0))
    return estimate, se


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


@partial(compiled, _nrt=False)
def neighbour_residuals(
    x: Floats, y: Floats, start: int, stop: int, edge: float, out: Floats
) -> tuple[int, int]:
    """sqrt(J/(J + 1)) (Y_i - the mean of its J nearest neighbours), for i from start to stop.

    J is at least 3, and takes in all neighbours that tie (Abadie and Imbens, 2006). Rows tied in x
    are written together, so the range that was written, which is returned, may be wider.
    """
    while 0 < start < len(x) and x[start - 1] == x[start]:
        start -= 1
    first = start
    while start < stop:
        left, (right, total) = start - 1, _pass_ties(x, y, start, 1, 0.0)
        end = right
        while right - left - 2 < NEIGHBOURS and (left >= 0 or right < len(x)):
            below = x[start] - x[left] if left >= 0 else np.inf
            above = x[right] - x[start] if right < len(x) else np.inf
            tie = distances_tie(x[start], min(below, above), edge)
            if below <= above + tie:
                left, total = _pass_ties(x, y, left, -1, total)
            if above <= below + tie:
                right, total = _pass_ties(x, y, right, 1, total)
        J = right - left - 2
        for i in range(start, end):
            out[i] = ((J + 1) * y[i] - total) / np.sqrt(J * (J + 1.0))
        start = end
    return first, start


@inlined
def distances_tie(x: float, nearer: float, edge: float) -> float:
    """Two distances from x tie if they differ by at most this, as rounding does on an even grid."""
    return 2 * edge * (abs(x) + nearer) + 1e-9 * nearer


@inlined
def _pass_ties(x: Floats, y: Floats, i: int, step: int, total: float) -> tuple[int, float]:
    """Add up the Y of all rows tied with row i, moving by `step`. Returns the row past them."""
    value = x[i]
    while 0 <= i < len(x) and x[i] == value:
        total += y[i]
        i += step
    return i, total
