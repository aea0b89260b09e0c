"""The variance of each fixed fit given X, from which the refined variance and MSE are made.

Given X, a fit's error has a mean g and a variance q = s^2 rho'U rho, where s = v!/h^v, rho is row v
of S^-1, and U holds the moments of K^2 sd^2. About the population's moments, with a, A and V as in
`analysis.theory.finite` but for sd^2 alone, q moves with

    d = s^2 (a'U a / n - 2 a'S A V a / n + a'V a) / n,

which has mean zero, and is its control variate.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.theory.model import Model
from estimators.compiled import Booleans, Floats, Integers, Size, compiled, size
from estimators.fast.quads import row_of, scratch_numbers
from estimators.fast.solver import S, T, stray_mass
from estimators.fast.variances import (
    SquaredKernelSums,
    direct_variances,
    fit_and_rho,
    quadratic_form,
)
from sim.engine.planned_fits import FixedFits, Readout

ALL_OF_FIRST, ONE_IN = 256, 16
"""q takes a second pass over the sample, and varies little. So it is worked out in the first
replications, and in a share of the rest."""


def rows_with_variance(first: int, count: int) -> Integers:
    """Return the rows, among consecutive replications, for which q is worked out."""
    numbers = np.arange(first, first + count)
    return np.flatnonzero((numbers < ALL_OF_FIRST) | (numbers % ONE_IN == 0))


class _Control(NamedTuple):
    """What d needs, for each entry of a readout."""

    a: Floats
    AVa: Floats
    aVa: Floats


class ConditionalVariances:
    def __init__(self, fits: FixedFits, model: Model) -> None:
        self.fits, self.model = fits, model

        def in_order(name: str) -> Floats:
            parts = [getattr(part.population, name) for part in fits.parts]
            if parts[0].ndim == 2:
                parts = [np.pad(a, ((0, 0), (0, fits.degree + 1 - a.shape[1]))) for a in parts]
            return np.nan_to_num(np.concatenate(parts)[fits.order], posinf=0, neginf=0)

        aVa = in_order("noise_variance") / fits.readout.scale**2
        self._control = _Control(in_order("inverse_row"), in_order("noise_row"), aVa)
        self._window_of = np.repeat(np.arange(len(fits.windows)), np.diff(fits.starts))

    def fill(self, x: Floats, of_K: Floats, exists: Booleans, q: Floats, d: Floats) -> None:
        """Write this kernel's columns of q and d, given the moments that the fits came from."""
        fits, readout = self.fits, self.fits.readout
        variances = self.model.sd(x) ** 2 * self.model.dependence.design_effect
        of_K2, stray = self._squared_moments(x, variances, of_K), stray_mass(fits.kernel, fits.n)
        cells = self._window_of, readout, self._control
        doubtful = np.empty((len(x), len(self._window_of)), bool)
        _from_sums(
            of_K, of_K2, *cells, fits.n, stray, exists, size(fits.degree + 1), q, d, doubtful
        )
        for r in np.flatnonzero(doubtful.any(axis=1)):
            k, order = np.flatnonzero(doubtful[r]), np.argsort(x[r])
            degree, v = readout.degree[k].astype(int), readout.derivative[k].astype(int)
            windows, shape = fits.windows[self._window_of[k]], fits.kernel.shape
            found = direct_variances(x[r, order], variances[r, order], windows, shape, degree, v)
            q[r, readout.column[k]] = readout.scale[k] ** 2 * found

    def _squared_moments(self, x: Floats, variances: Floats, of_K: Floats) -> Floats:
        """U, in lane T. The uniform kernel is its own square, so a constant sd needs no sums."""
        if len(self.fits.kernel.base) == 1 and (variances == variances[0, 0]).all():
            return np.repeat(of_K[..., [S]] * variances[0, 0], 4, axis=-1)
        return self._sums.moments(x, variances, variances)

    @cached_property
    def _sums(self) -> SquaredKernelSums:
        fits = self.fits
        return SquaredKernelSums(fits.kernel, fits.degree, fits.windows, fits.span, fits.n)


@compiled
def _from_sums(
    of_K: Floats,
    of_K2: Floats,
    window_of: Integers,
    readout: Readout,
    control: _Control,
    n: int,
    stray: float,
    exists: Booleans,
    coefficient_count: Size,
    q: Floats,
    d: Floats,
    doubtful: Booleans,
) -> None:
    """Write q and d from the moments, and mark the entries that need the direct fit."""
    size, rho = len(coefficient_count), scratch_numbers()
    for r in range(len(of_K)):
        for k, w in enumerate(window_of):
            start = (r * of_K.shape[1] + w) * 2 * size
            moments, U = row_of(of_K) + start, row_of(of_K2) + start
            column, s2, a = readout.column[k], readout.scale[k] ** 2, control.a[k]
            p, v = np.int64(readout.degree[k]), np.int64(readout.derivative[k])
            trusted, _ = fit_and_rho(moments, size, p, v, stray, rho)
            q[r, column] = s2 * quadratic_form(rho, rho, size, U, T) if trusted else np.nan
            doubtful[r, k] = exists[r, column] and not trusted
            aUa = quadratic_form(a, a, size, U, T)
            aSAVa = quadratic_form(a, control.AVa[k], size, moments, S)
            d[r, column] = s2 * ((aUa - 2 * aSAVa) / n + control.aVa[k]) / n
