"""The kernel constants in the small-h formulas for bias and variance.

`analysis.theory.leading` gives the formulas in which they stand.

References
----------
Fan, J. and Gijbels, I. (1996). Local Polynomial Modelling and Its Applications, section 3.2.

Ruppert, D. and Wand, M. P. (1994). Multivariate locally weighted least squares regression. Annals
of Statistics 22(3), 1346-1370.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from estimators.kernels import GAUSSIAN_END, Kernel
from estimators.types import Floats, Integers


@dataclass(frozen=True)
class Constants:
    """The kernel's constants for a fit of degree p to derivative v, with an entry for each window.

    With mu_j and nu_j the integrals of u^j K and u^j K^2 over the window, S = (mu_{i+j}),
    S1 = (mu_{i+j+1}), N = (nu_{i+j}), c = (mu_{p+1+i}) and c1 = (mu_{p+2+i}).
    """

    first: Floats
    """Entry v of S^-1 c, the factor on the (p + 1)-th Taylor coefficient of m in the bias."""
    second: Floats
    """Entry v of S^-1 c1, the factor on the (p + 2)-th Taylor coefficient."""
    density: Floats
    """Entry v of S^-1 c1 - S^-1 S1 S^-1 c, the factor on the term in f'/f."""
    variance: Floats
    """Entry (v, v) of S^-1 N S^-1, the factor in the variance."""
    mass: Floats
    """The kernel's mass mu_0 within the window."""


def kernel_constants(
    kernel: Kernel, degree: int, derivative: int, lower: Floats, upper: Floats
) -> Constants:
    """Return the constants for windows cut to lower <= u <= upper, where lower <= 0 <= upper.

    Examples
    --------
    >>> from estimators.kernels import KERNELS
    >>> at_boundary = kernel_constants(KERNELS["uniform"], 1, 0, np.array([0.0]), np.array([1.0]))
    >>> (6 * at_boundary.first).round(9), at_boundary.variance.round(9)
    (array([-1.]), array([4.]))
    """
    reach = GAUSSIAN_END if kernel.gaussian else 1.0
    left, right, window = distinct_pairs(np.clip(lower, -reach, 0), np.clip(upper, 0, reach))
    t, weight = _half_rule(64 if kernel.gaussian else 32)
    u = np.hstack([np.outer(left, t), np.outer(right, t)])
    du = np.hstack([np.outer(-left, weight), np.outer(right, weight)])
    K = kernel(u)
    root = np.sqrt(K * du)
    # The formulas by way of a QR factorisation, which does not square the condition number.
    Q, R = np.linalg.qr(root[..., None] * u[..., None] ** np.arange(degree + 1))
    row = np.linalg.inv(R)[:, derivative]
    equivalent = np.einsum("wik,wk->wi", Q, row)
    power = root * u ** (degree + 1)
    residual = power - np.einsum("wik,wk->wi", Q, np.einsum("wik,wi->wk", Q, power))
    vanishes = (left == -right) & ((degree - derivative) % 2 == 0)
    return Constants(
        first=np.where(vanishes, 0.0, (equivalent * power).sum(1))[window],
        second=(equivalent * power * u).sum(1)[window],
        density=(equivalent * residual * u).sum(1)[window],
        variance=(equivalent**2 * K).sum(1)[window],
        mass=(K * du).sum(1)[window],
    )


def distinct_pairs(a: Floats, b: Floats) -> tuple[Floats, Floats, Integers]:
    """Return the distinct pairs (a, b) in rising order, and which of them each given pair is."""
    order = np.lexsort((b, a))
    a, b, is_new = a[order], b[order], np.ones(len(order), dtype=bool)
    is_new[1:] = (a[1:] != a[:-1]) | (b[1:] != b[:-1])
    which = np.empty_like(order)
    which[order] = np.cumsum(is_new) - 1
    return a[is_new], b[is_new], which


@cache
def interior_constants(kernel: Kernel, degree: int, derivative: int) -> Constants:
    """Return the constants of a window that no end of the support cuts."""
    return kernel_constants(kernel, degree, derivative, np.array([-np.inf]), np.array([np.inf]))


def bias_order(degree: int, derivative: int) -> int:
    """Return the power of h in the leading bias at an interior point."""
    return degree - derivative + (1 if (degree - derivative) % 2 else 2)


def balanced_bandwidth(squared_bias: Any, order: Any, variance: Any, derivative: int) -> Floats:
    """Return the h that minimises the mean squared error B h^(2r) + V / h^(2v + 1).

    B is `squared_bias`, V is `variance`, r is `order` and v is `derivative`. The minimum lies at

        h = ((2v + 1) V / (2 r B))^(1 / (2r + 2v + 1)).

    References
    ----------
    Fan, J. and Gijbels, I. (1996). Local Polynomial Modelling and Its Applications, section 3.2.
    """
    ratio = (2 * derivative + 1) * variance / (2 * order * squared_bias)
    return ratio ** (1 / (2 * order + 2 * derivative + 1))


def equivalent_scale(
    kernel: Kernel, reference: Kernel, degree: int, derivative: int, one_sided: bool = False
) -> float:
    """Return the ratio of two kernels' optimal bandwidths, at which they smooth alike."""

    def canonical(candidate: Kernel) -> float:
        lower, upper = np.array([0 if one_sided else -np.inf]), np.array([np.inf])
        constants = kernel_constants(candidate, degree, derivative, lower, upper)
        bias, order = constants.first, degree + 1 - derivative
        if bias[0] == 0:
            bias, order = constants.second, order + 1
        return float(balanced_bandwidth(bias**2, order, constants.variance, derivative)[0])

    return canonical(kernel) / canonical(reference)


@cache
def _half_rule(count: int) -> tuple[Floats, Floats]:
    """Return the Gauss-Legendre nodes and weights on [0, 1]."""
    t, weight = leggauss(count)
    return (t + 1) / 2, weight / 2
