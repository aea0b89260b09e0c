"""The population fit: the local polynomial with every sum replaced by its expectation.

On quadrature nodes that is an ordinary weighted fit, so the direct fit computes it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss

from analysis.theory.model import Model, Smoother
from analysis.theory.quadrature import even_probes, resolve
from estimators.compiled import Booleans, Floats, Integers, compiled
from estimators.core.direct import influence, orthonormal_basis, project
from estimators.kernels import derivative_scale

_GAUSSIAN_CUTS = np.array([-14, -9, -6, -3, 0, 3, 6, 9, 14.0])
_PIECES_AT_ONCE = 8000


@dataclass(frozen=True)
class Population:
    """The population fit at each (x, h). NaN where the window holds no mass."""

    estimate: Floats
    variance: Floats
    """n times the variance."""
    coefficients: Floats
    """b, shape (windows, degree + 1)."""
    inverse_row: Floats
    """Row v of the inverse of the moment matrix (E K(u) u^(i+j) / K(0))."""


def population_fit(model: Model, smoother: Smoother, x: Floats, h: Floats) -> Population:
    """Minimise the integral of K(u) (m(x + hu) - polynomial)^2 f(x + hu) in each window."""
    kernel, degree, side = smoother.kernel, smoother.degree, smoother.side
    cuts = (
        _GAUSSIAN_CUTS if kernel.gaussian else np.array([-1.0, *[0] * (len(kernel.halves) - 1), 1])
    )
    cuts = np.unique(np.clip(cuts, 0 if side > 0 else -np.inf, 0 if side < 0 else np.inf))
    ends = np.clip(x[:, None] + h[:, None] * cuts, *model.design.pieces.edges[[0, -1]])
    edges, unknown = _pieces(model, ends)

    # Each stretch between two cuts is split again at the edges of the pieces.
    first = np.searchsorted(edges, ends[:, :-1], side="right") - 1
    counts = np.searchsorted(edges, ends[:, 1:]) - first
    counts = np.where(ends[:, 1:] > ends[:, :-1], counts, 0)
    t, weight = leggauss(20 + degree)
    fits = np.full((len(x), 2 * degree + 3), np.nan)
    block = np.cumsum(counts.sum(axis=1)) // _PIECES_AT_ONCE
    for rows in np.split(np.arange(len(x)), np.flatnonzero(np.diff(block)) + 1):
        count = counts[rows].ravel()
        stretch = np.repeat(np.arange(len(count)), count)
        piece = (first[rows].ravel() - np.cumsum(count) + count)[stretch] + np.arange(count.sum())
        left = np.maximum(edges[piece], ends[rows, :-1].ravel()[stretch])[:, None]
        width = np.minimum(edges[piece + 1], ends[rows, 1:].ravel()[stretch])[:, None] - left
        nodes, window = left + width * (t + 1) / 2, rows[stretch // (len(cuts) - 1), None]
        mass = np.maximum(model.design.integrand(nodes), 0) * width * weight / 2
        K = np.maximum(kernel.branch(np.abs(nodes - x[window]) / h[window]), 0)
        m = np.where(unknown[piece, None], np.nan, model.regression(nodes))
        m, sd = (np.where(mass > 0, values, 0.0) for values in (m, model.sd(nodes)))
        starts = len(t) * np.append(0, np.cumsum(counts[rows].sum(axis=1)))
        table = np.array([nodes, K, mass, m, sd]).reshape(5, -1)
        fits[rows] = _fit_nodes(
            table, starts, x[rows], h[rows], degree, smoother.derivative, model.redrawn
        )
    s, b = derivative_scale(smoother.derivative, h), fits[:, 1 : degree + 2]
    return Population(s * b[:, smoother.derivative], s**2 * fits[:, 0], b, fits[:, degree + 2 :])


def _pieces(model: Model, ends: Floats) -> tuple[Floats, Booleans]:
    """Edges between which f, m and sd are smooth, and the pieces that cannot be integrated."""
    design, lower, upper = model.design, ends.min(), ends.max()
    edges = design.pieces.edges
    if lower == upper:
        return edges, np.zeros(len(edges), dtype=bool)
    # Narrow windows get probes of their own, so that a wide one cannot hide what they see.
    some = ends[:: len(ends) // 64 + 1]
    own = (
        some[:, :1]
        + (some[:, -1:] - some[:, :1]) * even_probes(0, 1)[:: 16 if len(some) < 16 else 64]
    )
    probes = np.unique(np.concatenate([[lower, upper], even_probes(lower, upper), own.ravel()]))
    functions = model.regression, model.sd
    landmarks = model.landmarks[(model.landmarks >= lower) & (model.landmarks <= upper)]
    breaks = [function.breakpoints(np.union1d(probes, landmarks)) for function in functions]
    edges = np.unique(np.clip(np.concatenate([edges, *breaks]), lower, upper))
    unknown_at = []
    for function in functions:
        size = model.usual_size(function)
        edges, rough = resolve(function, edges, probes, size, landmarks)
        # A sliver at a pole is harmless only if the function's square has a finite mean there.
        middle, width = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        with np.errstate(all="ignore"):
            share = design.integrand(middle) * width * (function(middle) ** 2 + size**2)
        unknown_at.append((edges, rough & ~(share <= 1e-9 * size**2)))
    first, second = (
        unknown[np.searchsorted(old, edges[:-1], side="right") - 1] for old, unknown in unknown_at
    )
    return edges, first | second


@compiled
def _fit_nodes(
    table: Floats,
    starts: Integers,
    at: Floats,
    h: Floats,
    degree: int,
    v: int,
    redrawn: bool,
) -> Floats:
    """For each window's run of nodes: the variance of b_v, then b, then row v of M^-1."""
    nodes, K, mass, m, sd = table[0], table[1], table[2], table[3], table[4]
    fits = np.full((len(at), 2 * degree + 3), np.nan)
    for w in range(len(at)):
        first, last = starts[w], starts[w + 1]
        root, centred = np.empty(last - first), np.empty(last - first)
        total = level = 0.0
        for i in range(first, last):
            total += K[i] * mass[i]
            level += K[i] * mass[i] * m[i]
        if not total > 0:
            continue
        for i in range(first, last):
            root[i - first] = np.sqrt(K[i] * mass[i] / total)
            centred[i - first] = m[i] - level / total
        Q, C = orthonormal_basis(nodes[first:last], root, at[w], h[w], degree)
        if len(Q) <= degree:
            continue
        b, residuals = project(Q, C, root, centred)
        b[0] += level / total
        weights, variance = influence(Q, C, v), 0.0
        for i in range(last - first):
            if root[i] > 0:
                spread = sd[first + i] ** 2 + redrawn * (residuals[i] / root[i]) ** 2
                variance += weights[i] ** 2 * K[first + i] / total * spread
        fits[w, 0] = variance
        for j in range(degree + 1):
            fits[w, 1 + j], fits[w, degree + 2 + j] = b[j], 0.0
            for k in range(degree + 1):
                fits[w, degree + 2 + j] += C[k, v] * C[k, j] / total
    return fits
