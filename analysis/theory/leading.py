"""The small-h formulas for bias and variance, and the bandwidths that they make optimal.

Take a fit of degree p to derivative v, with s = v!/h^v, the design's density f, and the Taylor
coefficients t_k = m^(k)(x)/k!. With the kernel's `estimators.constants.Constants` as K,

    bias = s h^(p+1) t_(p+1) K.first + s h^(p+2) (t_(p+2) K.second + t_(p+1) K.density f'/f)
    variance = s^2 sd(x)^2 K.variance / (n h f(x)), times `Dependence.leading_factor`.

If p - v is odd, only the first term of the bias is kept, as `curvature`. If it is even, the three
terms are `boundary`, `curvature` and `density`, and the first vanishes in the interior.

References
----------
Fan, J. and Gijbels, I. (1996). Local Polynomial Modelling and Its Applications, section 3.2.

Ruppert, D. and Wand, M. P. (1994). Multivariate locally weighted least squares regression. Annals
of Statistics 22(3), 1346-1370.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from analysis.theory.model import Model, parts, signs_of
from analysis.theory.quadrature import integral
from estimators.constants import balanced_bandwidth, bias_order, kernel_constants
from estimators.estimands import Smoother, signed_sum
from estimators.kernels import derivative_scale
from estimators.types import Floats


@dataclass(frozen=True)
class Leading:
    """The leading terms at each (x, h). An entry is NaN where an assumption fails."""

    boundary: Floats
    curvature: Floats
    density: Floats
    variance: Floats
    """n times the variance."""

    @property
    def bias(self) -> Floats:
        return self.boundary + self.curvature + self.density


def leading_terms(model: Model, smoother: Smoother, x: Floats, h: Floats) -> Leading:
    """Return the terms as docs/mathematics.md defines them, with the window cut to the support.

    `h` is one for each x, or has a row for each term of the estimand.
    """
    sides = [
        _terms(model, one, x, own, *model.window_ends(x, own, one.side))
        for one, own in parts(smoother, h)
    ]
    return _combined(smoother, sides)


def _combined(smoother: Smoother, sides: list[Leading]) -> Leading:
    """Add up the sides of a jump: their bias terms with their signs, and their variances."""
    signs = signs_of(smoother)
    return Leading(
        boundary=signed_sum(signs, (side.boundary for side in sides)),
        curvature=signed_sum(signs, (side.curvature for side in sides)),
        density=signed_sum(signs, (side.density for side in sides)),
        variance=np.sum([side.variance for side in sides], axis=0),
    )


def _terms(
    model: Model, smoother: Smoother, x: Floats, h: Floats, lower: Floats, upper: Floats
) -> Leading:
    """Return the module's formulas for one fit, whose window is cut to lower <= u <= upper."""
    if (design := model.continuous) is None:
        return Leading(*np.full((4, len(x)), np.nan))
    p, v, side = smoother.degree, smoother.derivative, smoother.side
    odd, empty = (p - v) % 2 == 1, lower == upper
    K = kernel_constants(smoother.kernel, p, v, np.where(empty, -1, lower), upper)
    t = model.domain.taylor(model.regression, x, p + (1 if odd else 2), side)
    f, f_prime = model.domain.taylor(design.shape, x, 1, side) / design.total
    f = np.where((f > 0) & ~empty & np.isfinite(t[0]), f, np.nan)
    sd, s = model.domain.taylor(model.sd, x, 0, side)[0], derivative_scale(v, h)

    first = s * h ** (p + 1) * t[p + 1] * K.first
    if odd:
        bias = np.array([np.zeros(len(x)), first, np.zeros(len(x))])
    else:
        curvature = s * h ** (p + 2) * t[p + 2] * K.second
        density = s * h ** (p + 2) * t[p + 1] * f_prime / f * K.density
        bias = np.array([first, curvature, density])
    bias = np.where(np.isnan(bias.sum(axis=0) + f), np.nan, bias) + 0.0
    variance = s**2 * sd**2 * K.variance / (h * f) * model.dependence.leading_factor
    boundary, curvature, density = bias
    return Leading(boundary, curvature, density, variance)


@dataclass(frozen=True)
class LimitingTerms:
    """The leading terms as h tends to 0 at a fixed x, without their powers of h and n.

    The bias is `bias` h^order, and the variance is `variance` / (n h^(2v+1)).
    """

    bias: Floats
    order: Floats
    variance: Floats


def limit(model: Model, smoother: Smoother, x: Floats, interior: bool = False) -> LimitingTerms:
    """Return the leading terms as h tends to 0.

    The kernel's constants are those of the interior, unless the fit is one-sided, or x is an end of
    the support and `interior` is false.
    """
    p, v, ones = smoother.degree, smoother.derivative, np.ones(len(x))

    def terms_of(one: Smoother) -> Leading:
        lower, upper = model.window_ends(x, ones, one.side)
        lower = np.where((lower < 0) | (interior and one.side <= 0), -np.inf, 0.0)
        upper = np.where((upper > 0) | (interior and one.side >= 0), np.inf, 0.0)
        return _terms(model, one, x, ones, lower, upper)

    terms = _combined(smoother, [terms_of(one) for one in smoother.singles()])
    # At an end, the boundary term is of lower order than the other two, unless it vanishes.
    bias = np.where(terms.boundary != 0, terms.boundary, terms.bias)
    cancels = np.abs(bias) < 1e-12 * np.abs(terms.curvature)
    order = bias_order(p, v) - (terms.boundary != 0) * ((p - v) % 2 == 0)
    return LimitingTerms(
        np.where(cancels & (terms.boundary == 0), 0.0, bias), order, terms.variance
    )


def optimal_bandwidth(terms: LimitingTerms, derivative: int, n: Floats | int) -> Floats:
    """Return the h that minimises the leading MSE at each x, or NaN if a part of it vanishes."""
    squared_bias = np.where((terms.bias**2 > 0) & (terms.variance > 0), terms.bias**2, np.nan)
    return balanced_bandwidth(squared_bias, terms.order, terms.variance / n, derivative)


def optimal_integrated_bandwidth(
    model: Model, smoother: Smoother, x: Floats, n: int, weight: Callable[[Floats], Floats]
) -> float:
    """Return the h that minimises the integral of the weight times the leading MSE, or NaN.

    The integral is the trapezoid rule on the sorted grid x, or is over the support if x is a point.
    """

    def integrand(which: int, points: Floats) -> Floats:
        terms = limit(model, smoother, points.ravel(), interior=True)
        lowest = terms.order == terms.order.min()
        values = (lowest * terms.bias**2, terms.variance / n)[which].reshape(points.shape)
        return np.where(weight(points) == 0, 0, weight(points) * values)

    if (design := model.continuous) is None:
        return math.nan
    if len(x) > 1:
        squared_bias, variance = (np.trapezoid(integrand(k, x), x) for k in (0, 1))
    else:
        edges, probes = design.pieces.edges, design.probes[::16]
        close = np.union1d(design.probes, model.landmarks)
        breaks = [function.breakpoints(close) for function in (model.regression, model.sd)]
        x = np.unique(np.concatenate([edges, *breaks]))
        if np.isnan(integrand(0, x)).any():
            return math.nan
        squared_bias, variance = (
            integral(partial(integrand, k), x, probes, model.landmarks) for k in (0, 1)
        )
    if not (squared_bias > 0 and variance > 0):
        return math.nan
    order = limit(model, smoother, x, interior=True).order.min()
    return float(balanced_bandwidth(squared_bias, order, variance, smoother.derivative))
