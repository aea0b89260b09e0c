"""A ridged local linear fit, written the way a user's own estimator is."""

import numpy as np

from estimators.types import Floats


def ridged_local_linear(x: Floats, y: Floats, at: Floats, h: float, lam: float = 0.5) -> Floats:
    """Fit a local line with a ridge penalty on its slope, and return its value at each point.

    With u = (X - x)/h and the Epanechnikov kernel K, the estimate is the a that minimises
    ``sum K(u) (Y - a - b u)^2 + lam b^2``. In the sums ``Sj = sum K(u) u^j`` and
    ``Tj = sum K(u) u^j Y``, it is ::

        a = ((S2 + lam) T0 - S1 T1) / (S0 (S2 + lam) - S1^2).

    The penalty shrinks the fit toward the local constant where the window is sparse, which keeps
    its variance finite.

    Parameters
    ----------
    x, y : ndarray of shape (n,)
        The sample.
    at : ndarray of shape (points,)
        The points at which to estimate m.
    h : float
        The bandwidth, which is the window's half-width.
    lam : float
        The penalty. With 0, the fit is the local linear one.

    Returns
    -------
    ndarray of shape (points,)
        The estimates, which are NaN where a window is empty.

    References
    ----------
    Seifert, B. and Gasser, T. (1996). Finite sample variance of local polynomials: Analysis and
    solutions. Journal of the American Statistical Association 91(433), 267-275.
    """
    u = (x - at[:, None]) / h
    K = 0.75 * np.maximum(1 - u**2, 0)
    Ku = K * u
    S0, S1, S2 = K.sum(axis=1), Ku.sum(axis=1), (Ku * u).sum(axis=1) + lam
    T0, T1 = K @ y, Ku @ y
    with np.errstate(invalid="ignore", divide="ignore"):
        return (S2 * T0 - S1 * T1) / (S0 * S2 - S1**2)
