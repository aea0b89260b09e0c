"""What a finite sample adds to the population fit's bias and variance, to the next order in 1/n.

Expectations are over one X. With z = (1, u, ..., u^p)', the population residual r and s = v!/h^v,

    A = E[K z z']^-1    a = column v of A    w = K a'z    L = K z'A z    e^2 = sd^2 + r^2
    V = E[K^2 e^2 z z']    G = E[w K r z z']    W = E[w^2 z z']

    bias     = population bias - s E[w L r] / n
    variance = s^2 a'V a / n + s^2 {  tr(A V A W) + 2 E[w L z]'A V a - 2 E[w^2 L e^2] - a'V a
                                    + 3 tr(A G A G) + 2 a'G A E[K L r z]  } / n^2

None of this depends on the basis of the polynomials. In an orthonormal one, A is the identity.
"""

from typing import NamedTuple

import numpy as np

from estimators.types import Floats, Integers


class NodeFits(NamedTuple):
    """Population fits on quadrature nodes. Window k has those from starts[k] to starts[k + 1]."""

    starts: Integers
    mass: Floats
    sd: Floats
    K: Floats
    """The kernel's weight at each node, scaled to a mean of 1 in each window."""
    r: Floats
    z: Floats
    """The orthonormal polynomials at each node, shape (degree + 1, nodes)."""
    a: Floats
    """The vector a in that orthonormal basis, shape (degree + 1, windows)."""


class Expansion(NamedTuple):
    """The terms of the module's formulas in each window, without the factors s and 1/n."""

    bias: Floats
    """The expectation E[w L r] in the bias."""
    variance: Floats
    """The term in braces in the variance."""
    from_noise: Floats
    """The part of a'V a that comes from sd^2."""
    from_misfit: Floats
    """The part of a'V a that comes from r^2."""
    noise_Va: Floats
    """V a with sd^2 in place of e^2, shape (degree + 1, windows)."""
    mean_w_sd: Floats
    """E[w sd], through which the errors of rows that are far apart in x covary."""


def window_sums(values: Floats, starts: Integers) -> Floats:
    """Add up the values at each window's nodes, along the last axis."""
    has_nodes = np.diff(starts) > 0
    sums = np.zeros((*values.shape[:-1], len(has_nodes)))
    if has_nodes.any():
        sums[..., has_nodes] = np.add.reduceat(values, starts[:-1][has_nodes], axis=-1)
    return sums


def expansion(fits: NodeFits) -> Expansion:
    """Evaluate the expectations in the module's formulas, as sums over each window's nodes."""
    starts, mass, sd, K, r, z, a = fits
    counts = np.diff(starts)

    def E(values: Floats) -> Floats:
        return window_sums(values * mass, starts)

    def times(matrix: Floats, vector: Floats) -> Floats:
        return np.einsum("ijk,jk->ik", matrix, vector)

    def dot(first: Floats, second: Floats) -> Floats:
        """Return the inner product of two vectors, or tr(A B) of two symmetric matrices."""
        return (first * second).reshape(-1, len(counts)).sum(axis=0)

    w = K * (np.repeat(a, counts, axis=1) * z).sum(axis=0)
    L, e2, zz = K * (z * z).sum(axis=0), sd**2 + r**2, z[:, None] * z
    V, G, W = E(K**2 * e2 * zz), E(w * K * r * zz), E(w**2 * zz)
    Va = times(V, a)
    braces = (
        dot(V, W)
        + 2 * dot(E(w * L * z), Va)
        - 2 * E(w**2 * L * e2)
        - dot(a, Va)
        + 3 * dot(G, G)
        + 2 * dot(times(G, a), E(K * L * r * z))
    )
    parts = E((w * sd) ** 2), E((w * r) ** 2), E(w * K * sd**2 * z), E(w * sd)
    return Expansion(E(w * L * r), braces, *parts)
