"""A ridged local linear fit, written the way a user's own estimator is."""

import numpy as np

from estimators.types import Floats


def ridged_local_linear(x: Floats, y: Floats, at: Floats, h: float, lam: float = 0.5) -> Floats:
    """Minimise ``sum K(u) (Y - a - b u)^2 + lam b^2`` with the Epanechnikov kernel, and return a.

    The penalty shrinks the fit toward the local constant where the window is sparse, which keeps
    its variance finite (Seifert and Gasser, 1996).
    """
    u = (x - at[:, None]) / h
    K = 0.75 * np.maximum(1 - u**2, 0)
    Ku = K * u
    S0, S1, S2 = K.sum(axis=1), Ku.sum(axis=1), (Ku * u).sum(axis=1) + lam
    T0, T1 = K @ y, Ku @ y
    with np.errstate(invalid="ignore", divide="ignore"):
        return (S2 * T0 - S1 * T1) / (S0 * S2 - S1**2)
