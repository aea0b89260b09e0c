"""The population fit: the local polynomial with every sum replaced by its expectation.

On quadrature nodes that is an ordinary weighted fit, so the direct fit computes it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from analysis.theory.discrete import Discrete
from analysis.theory.distribution import Distribution
from analysis.theory.finite import NodeFits, expansion
from analysis.theory.model import Model, Smoother
from analysis.theory.quadrature import even_probes, resolve
from estimators.compiled import Booleans, Floats, Integers, compiled
from estimators.core.direct import influence, orthonormal_basis, project
from estimators.kernels import GAUSSIAN_END, LOWER, UPPER, Kernel, derivative_scale, signs_of

_GAUSSIAN_CUTS = np.array([-GAUSSIAN_END, -9, -6, -3, 0, 3, 6, 9, GAUSSIAN_END])
_PIECES_AT_ONCE, _VALUES_AT_ONCE = 1000, 20_000


@dataclass(frozen=True)
class Population:
    """The population fit at each (x, h). NaN where the window holds no mass.

    Its variances allow for clusters, but not for an autoregression.
    """

    estimate: Floats
    variance: Floats
    """n times the variance, but for `shared_sd`."""
    coefficients: Floats
    """b, shape (windows, degree + 1)."""
    inverse_row: Floats
    """Row v of the inverse of the moment matrix (E K(u) u^(i+j) / K(0)), or a."""
    noise_variance: Floats
    """The part of `variance` that the noise gives."""
    misfit_variance: Floats
    """The part that the polynomial's misfit gives if X is redrawn."""
    shared_sd: Floats
    """Its square is n times what clusters add through rows that are far apart in x."""
    noise_row: Floats
    """A V a, for the noise alone. See `finite`."""
    finite_bias: Floats
    """n times what a finite sample adds to the bias."""
    finite_variance: Floats
    """n^2 times what it adds to the variance."""

    def rows(self, chosen: Any) -> "Population":
        return Population(*(values[chosen] for values in vars(self).values()))


class Total(NamedTuple):
    """The population fits of an estimate's sides, taken together. Fields are as in `Population`."""

    estimate: Floats
    variance: Floats
    """All of it."""
    noise_variance: Floats
    misfit_variance: Floats
    shared_variance: Floats
    """What clusters add within each side."""
    finite_bias: Floats
    finite_variance: Floats


def total(smoother: Smoother, sides: Sequence[Population]) -> Total:
    """The sides have no rows in common, and so covary only through clusters."""

    def added(name: str, signed: bool = False) -> Floats:
        signs = signs_of(smoother.sides) if signed else np.ones(len(sides))
        return np.sum([sign * getattr(side, name) for sign, side in zip(signs, sides)], axis=0)

    return Total(
        estimate=added("estimate", signed=True),
        variance=added("variance") + added("shared_sd", signed=True) ** 2,
        noise_variance=added("noise_variance"),
        misfit_variance=added("misfit_variance"),
        shared_variance=np.sum([side.shared_sd**2 for side in sides], axis=0),
        finite_bias=added("finite_bias", signed=True),
        finite_variance=added("finite_variance"),
    )


class _Nodes(NamedTuple):
    """Quadrature nodes, window after window. Window w has those from starts[w] to starts[w + 1]."""

    starts: Integers
    x: Floats
    mass: Floats
    """The probability that a node stands for: the density times its quadrature weight."""
    K: Floats
    m: Floats
    sd: Floats


def population_fit(model: Model, smoother: Smoother, x: Floats, h: Floats) -> Population:
    """Minimise the integral of K(u) (m(x + hu) - polynomial)^2 f(x + hu) in each window."""
    if isinstance(model.design, Discrete):
        blocks = _at_values(model, model.design, smoother, x, h)
    else:
        blocks = _by_quadrature(model, model.design, smoother, x, h)
    parts = [_population(model, smoother, nodes, x[w], h[w]) for w, nodes in blocks]
    return Population(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))


def _in_blocks(counts: Integers, most: int) -> list[Integers]:
    """The windows, in runs whose counts add up to about `most`."""
    return np.split(np.arange(len(counts)), np.flatnonzero(np.diff(np.cumsum(counts) // most)) + 1)


def _at_values(
    model: Model, design: Discrete, smoother: Smoother, x: Floats, h: Floats
) -> Iterator[tuple[Integers, _Nodes]]:
    """The nodes of a discrete design are its values, within the very bounds that fits use."""
    lower, upper = smoother.kernel.windows(x, h, smoother.side)[:, [LOWER, UPPER]].T
    reach = GAUSSIAN_END * h
    first = design.values.searchsorted(np.maximum(lower, x - reach))
    counts = np.maximum(design.values.searchsorted(np.minimum(upper, x + reach)) - first, 0)
    m, sd = model.regression(design.values), model.sd(design.values)
    for windows in _in_blocks(counts, _VALUES_AT_ONCE):
        starts, window = (
            np.append(0, np.cumsum(counts[windows])),
            np.repeat(windows, counts[windows]),
        )
        index = np.arange(starts[-1]) + np.repeat(first[windows] - starts[:-1], counts[windows])
        nodes = design.values[index]
        K = np.maximum(smoother.kernel.branch(np.abs(nodes - x[window]) / h[window]), 0)
        yield windows, _Nodes(starts, nodes, design.probabilities[index], K, m[index], sd[index])


def _by_quadrature(
    model: Model, design: Distribution, smoother: Smoother, x: Floats, h: Floats
) -> Iterator[tuple[Integers, _Nodes]]:
    cuts = _cuts(smoother.kernel, smoother.side)
    ends = np.clip(x[:, None] + h[:, None] * cuts, *design.span)
    edges, unknown = _pieces(model, design, ends)

    # Each stretch between two cuts is split again at the edges of the pieces.
    first = np.searchsorted(edges, ends[:, :-1], side="right") - 1
    counts = np.searchsorted(edges, ends[:, 1:]) - first
    counts = np.where(ends[:, 1:] > ends[:, :-1], counts, 0)
    t, weight = leggauss(20 + smoother.degree)

    def nodes_of(windows: Integers) -> _Nodes:
        count = counts[windows].ravel()
        stretch = np.repeat(np.arange(len(count)), count)
        place_in_stretch = np.arange(count.sum()) - (np.cumsum(count) - count)[stretch]
        piece = first[windows].ravel()[stretch] + place_in_stretch
        left = np.maximum(edges[piece], ends[windows, :-1].ravel()[stretch])[:, None]
        right = np.minimum(edges[piece + 1], ends[windows, 1:].ravel()[stretch])[:, None]
        nodes, window = (
            left + (right - left) * (t + 1) / 2,
            windows[stretch // (len(cuts) - 1), None],
        )
        mass = np.maximum(design.integrand(nodes), 0) * (right - left) * weight / 2
        m = np.where(unknown[piece, None], np.nan, model.regression(nodes))
        K = np.maximum(smoother.kernel.branch(np.abs(nodes - x[window]) / h[window]), 0)
        return _Nodes(
            starts=len(t) * np.append(0, np.cumsum(counts[windows].sum(axis=1))),
            x=nodes.ravel(),
            mass=mass.ravel(),
            K=K.ravel(),
            m=np.where(mass > 0, m, 0.0).ravel(),
            sd=np.where(mass > 0, model.sd(nodes), 0.0).ravel(),
        )

    for windows in _in_blocks(counts.sum(axis=1), _PIECES_AT_ONCE):
        yield windows, nodes_of(windows)


def _population(
    model: Model, smoother: Smoother, nodes: _Nodes, x: Floats, h: Floats
) -> Population:
    """Rows that share their x are one draw, so there are n / k of those. See `Dependence`."""
    dependence, v = model.dependence, smoother.derivative
    k = dependence.rows_per_x
    nodes = nodes._replace(sd=nodes.sd * np.sqrt(dependence.design_effect / k))
    b, variance, C, mean_K, r, z = _fit_nodes(nodes, x, h, smoother.degree, v, model.redrawn)
    s, a = derivative_scale(v, h), C[:, :, v].T
    with np.errstate(all="ignore"):
        K = nodes.K / np.repeat(mean_K, np.diff(nodes.starts))
        terms = expansion(NodeFits(nodes.starts, nodes.mass, nodes.sd, K, r, z, a))
        return Population(
            estimate=s * b[:, v],
            variance=k * s**2 * variance,
            coefficients=b,
            inverse_row=(C * a.T[:, :, None] / mean_K[:, None, None]).sum(axis=1),
            noise_variance=k * s**2 * terms.from_noise,
            misfit_variance=k * s**2 * terms.from_misfit,
            shared_sd=np.sqrt(dependence.scattered_partners) * s * terms.mean_w_sd,
            noise_row=k * np.einsum("wkj,kw->wj", C, terms.noise_Va),
            finite_bias=-k * s * terms.bias,
            finite_variance=k**2 * s**2 * terms.variance,
        )


def _cuts(kernel: Kernel, side: int) -> Floats:
    """The values of u between which the kernel is smooth enough for one quadrature rule."""
    has_kink = len(kernel.halves) > 1
    cuts = _GAUSSIAN_CUTS if kernel.gaussian else np.array([-1.0, 0, 1] if has_kink else [-1.0, 1])
    return np.unique(np.clip(cuts, 0 if side > 0 else -np.inf, 0 if side < 0 else np.inf))


def _pieces(model: Model, design: Distribution, ends: Floats) -> tuple[Floats, Booleans]:
    """Edges between which f, m and sd are smooth, and the pieces that cannot be integrated."""
    lower, upper = ends.min(), ends.max()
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
        size = model.domain.usual_size(function)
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
    nodes: _Nodes, at: Floats, h: Floats, degree: int, v: int, redrawn: bool
) -> tuple[Floats, ...]:
    """For each window: b, n times the variance of b_v, C and E[K]. For each node: r and C z.

    With z = (1, u, ..., u^p), M = E[K z z'] and the residual r = m(X) - z'b,

        b = M^-1 E[K z m(X)]    and    n Var b_v = E[(K e_v' M^-1 z)^2 (sd^2 + r^2)],

    where r^2 counts only if X is redrawn. Expectations are sums over the nodes. The rows of C are
    the coefficients of orthonormal polynomials, so that M^-1 = C'C / E[K].
    """
    b = np.full((len(at), degree + 1), np.nan)
    variance, means_of_K = np.full(len(at), np.nan), np.full(len(at), np.nan)
    bases = np.full((len(at), degree + 1, degree + 1), np.nan)
    residuals, basis_values = np.zeros(len(nodes.x)), np.zeros((degree + 1, len(nodes.x)))
    for w in range(len(at)):
        own = slice(nodes.starts[w], nodes.starts[w + 1])
        K, mass, m, sd = nodes.K[own], nodes.mass[own], nodes.m[own], nodes.sd[own]
        mean_K = mean_Km = 0.0
        for i in range(len(K)):
            mean_K += K[i] * mass[i]
            mean_Km += K[i] * mass[i] * m[i]
        if not mean_K > 0:
            continue

        # Fit m less its local mean, with weights that add up to 1.
        root, centred = np.empty(len(K)), np.empty(len(K))
        for i in range(len(K)):
            root[i] = np.sqrt(K[i] * mass[i] / mean_K)
            centred[i] = m[i] - mean_Km / mean_K
        Q, C = orthonormal_basis(nodes.x[own], root, at[w], h[w], degree)
        if len(Q) <= degree:
            continue
        coefficients, root_times_r = project(Q, C, root, centred)
        coefficients[0] += mean_Km / mean_K

        influences, total = influence(Q, C, v), 0.0
        for i in range(len(K)):
            if root[i] > 0:
                r = residuals[nodes.starts[w] + i] = root_times_r[i] / root[i]
                for k in range(degree + 1):
                    basis_values[k, nodes.starts[w] + i] = Q[k, i] / root[i]
                total += influences[i] ** 2 * K[i] / mean_K * (sd[i] ** 2 + redrawn * r**2)
        variance[w], means_of_K[w] = total, mean_K
        for j in range(degree + 1):
            b[w, j] = coefficients[j]
            for k in range(degree + 1):
                bases[w, k, j] = C[k, j]
    return b, variance, bases, means_of_K, residuals, basis_values
