"""Fit m to one stretch of data: a penalised cubic spline, or a least-squares polynomial."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre, Polynomial, legendre
from scipy.interpolate import BSpline

from estimators.compiled import Floats
from sim.formulas.piecewise import Piecewise

_MOST_KNOTS, _ROWS_PER_KNOT = 150, 4


class Fit(NamedTuple):
    m: Piecewise
    leverage: Floats


def polynomial(x: Floats, y: Floats, ends: tuple[float, float], degree: int) -> Fit:
    middle, radius = (x[0] + x[-1]) / 2, (x[-1] - x[0]) / 2
    Q, R = np.linalg.qr(legendre.legvander((x - middle) / radius, degree))
    fitted = Legendre(np.linalg.solve(R, Q.T @ y), domain=x[[0, -1]] - ends[0])
    powers = fitted.convert(kind=Polynomial).coef
    coefficients = np.pad(powers, (0, degree + 1 - len(powers)))[None]
    return Fit(Piecewise(np.array(ends), coefficients, np.zeros(1, int)), np.sum(Q * Q, axis=1))


def penalised_spline(
    x: Floats, y: Floats, weights: Floats, ends: tuple[float, float], within: tuple[float, float]
) -> Fit:
    """Minimise sum w (y - m(x))^2 + lambda sum d^2, with lambda by restricted maximum likelihood.

    m is a sum of B-splines with the coefficients c, and the d are the changes in slope along its
    control polygon. Knots lie at quantiles, so this smooths more where x is sparse, and it leaves
    straight lines alone. A spline lies between its least and largest c, which are kept `within`.
    """
    distinct = np.unique(x)
    count = min(len(distinct) - 2, len(x) // _ROWS_PER_KNOT, _MOST_KNOTS)
    inner = np.quantile(distinct, np.arange(1, count + 1) / (count + 1))
    knots = cubic_knots(np.unique([ends[0], *inner, ends[1]]))
    B, level = BSpline.design_matrix(x, knots, 3), np.average(y, weights=weights)

    # With B'WB = R'R, the data enter only through f, as |f - R c|^2 + a constant.
    eigenvalues, vectors = np.linalg.eigh((B.T @ B.multiply(weights[:, None])).toarray())
    kept = eigenvalues > 1e-12 * eigenvalues[-1]
    roots, vectors = np.sqrt(eigenvalues[kept]), vectors[:, kept]
    R, to_f = roots[:, None] * vectors.T, vectors.T / roots[:, None]
    f = to_f @ (B.T @ (weights * (y - level)))

    # c = line @ b + bends @ d. The line is not penalised, and is projected out.
    t = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3 - np.median(x)
    line = np.column_stack([np.ones(len(t)), t / np.ptp(t)])
    bends = np.maximum(t[:, None] - t[1:-1], 0)
    to_b = np.linalg.pinv(R @ line)
    off_line = np.eye(len(f)) - R @ line @ to_b
    U, s, Vt = np.linalg.svd(off_line @ R @ bends, full_matrices=False)
    s = np.where(np.arange(len(s)) < len(f) - 2, s, 0)
    total = np.sum(weights * (y - level) ** 2)
    z, about_line = U.T @ off_line @ f, total - f @ f + np.sum((off_line @ f) ** 2)
    penalty = _reml(s, z, about_line, 1e-14 * total, len(x))

    to_d = Vt.T * (s / (s**2 + penalty)) @ U.T @ off_line
    to_c = line @ to_b @ (np.eye(len(f)) - R @ bends @ to_d) + bends @ to_d
    inverse, leverage = to_c @ to_f, np.zeros(len(x))  # (B'WB + the penalty)^-1.
    columns, values = B.indices.reshape(-1, 4).T, B.data.reshape(-1, 4).T
    for i, j in np.ndindex(4, 4):
        leverage += weights * values[i] * values[j] * inverse[columns[i], columns[j]]
    return Fit(as_piecewise(knots, np.clip(to_c @ f + level, *within)), leverage)


def _reml(s: Floats, z: Floats, about_line: float, least: float, n: int) -> float:
    """The lambda with the least (n - 2) log(penalised sum of squares) + sum log(1 + s^2/lambda).

    s holds the singular values of the penalised part, and z the data's components along them.
    """
    if not s.any() or least == 0:
        return 1.0
    smallest = max(s[s > 0].min(), 1e-14 * s.max())
    grid = 10 ** np.arange(2 * np.log10(smallest) - 4, 2 * np.log10(s.max()) + 6, 0.05)[:, None]
    explained = np.sum(z**2 * s**2 / (s**2 + grid), axis=1)
    fit = (n - 2) * np.log(np.maximum(about_line - explained, least))
    return float(grid[np.argmin(fit + np.log1p(s**2 / grid).sum(axis=1)), 0])


def cubic_knots(edges: Floats) -> Floats:
    return np.pad(edges, 3, mode="edge")


def as_piecewise(knots: Floats, c: Floats) -> Piecewise:
    """The cubic spline with these coefficients of its B-splines."""
    edges, spline = knots[3:-3], BSpline(knots, c, 3)
    series = [spline(edges[:-1], k) / factorial for k, factorial in enumerate((1, 1, 2, 6))]
    return Piecewise(edges, np.column_stack(series), np.full(len(edges) - 1, 3))
