"""Fit m to one piece of the data: a penalised spline, or a least-squares polynomial."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre, Polynomial, legendre

from estimators.types import Floats
from sim.data.calibration.spline import Spline, as_piecewise
from sim.formulas.piecewise import Piecewise

_MOST_KNOTS = 150


class PieceFit(NamedTuple):
    m: Piecewise
    residuals: Floats
    """(y - m) / sqrt(1 - leverage). NaN where the fit passes through the row, whatever its y."""


def polynomial(x: Floats, y: Floats, ends: tuple[float, float], degree: int) -> PieceFit:
    middle, radius = (x[0] + x[-1]) / 2, (x[-1] - x[0]) / 2
    Q, R = np.linalg.qr(legendre.legvander((x - middle) / radius, degree))
    fitted = Legendre(np.linalg.solve(R, Q.T @ y), domain=x[[0, -1]] - ends[0])
    powers = fitted.convert(kind=Polynomial).coef
    coefficients = np.pad(powers, (0, degree + 1 - len(powers)))[None]
    m = Piecewise(np.array(ends), coefficients, np.zeros(1, int))
    return PieceFit(m, _studentised(y - m(x), np.sum(Q * Q, axis=1)))


def penalised_spline(
    x: Floats,
    y: Floats,
    variances: Floats,
    ends: tuple[float, float],
    within: tuple[float, float],
    curved: float,
) -> PieceFit:
    """Fit a `Spline` with the weights 1/variances, whose mean over the rows is that of y.

    A weighted fit alone need not have that mean. The constraint moves it most where the variances
    are high. The values of m stay `within`. For `curved`, see `Spline.inverse`.
    """
    spline = Spline(x, variances.mean() / variances, ends, _MOST_KNOTS)
    inverse = spline.inverse(y, curved)
    c = spline.coefficients(y, inverse)
    residuals = _studentised(y - spline.B @ c, spline.leverage(inverse))

    # The mean of m is shares @ c. This is Lagrange's solution for a linear constraint.
    shares = spline.B.mean(axis=0)
    direction = inverse @ shares
    c += direction * np.mean(y - spline.B @ c) / (shares @ direction)
    c = spline.reined_in(c, y)
    c = _kept_within(c + np.mean(y - spline.B @ c), shares, within)
    return PieceFit(as_piecewise(spline.knots, c), residuals)


def _kept_within(c: Floats, shares: Floats, within: tuple[float, float]) -> Floats:
    """Clip the coefficients, and then draw them all toward a bound until their mean is as it was.

    A spline lies between its least and its largest coefficient.
    """
    clipped = np.clip(c, *within)
    if not (gained := shares @ (clipped - c)):
        return clipped
    bound = within[0] if gained > 0 else within[1]
    room = max(abs(shares @ (clipped - bound)), abs(gained))
    return bound + (clipped - bound) * (1 - abs(gained) / room)


def _studentised(residuals: Floats, leverage: Floats) -> Floats:
    return residuals / np.sqrt(np.where(leverage < 1 - 1e-4, 1 - leverage, np.nan))
