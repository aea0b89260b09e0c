"""The variance of each planned fit given X, from which the refined variance and MSE are made.

Given X, a fit's error has a mean g and a variance q = s^2 rho'U rho, where s = v!/h^v, rho is row v
of S^-1, and U holds the moments of K^2 sd^2. About the population's moments, with a, A and V as in
`analysis.theory.finite` but for sd^2 alone, q moves with

    d = s^2 (a'U a / n - 2 a'S A V a / n + a'V a) / n,

which has mean zero, and is its control variate.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from estimators.compiled import Size, compiled, size
from estimators.fast.direct import NO_ROW, as_window, fit_directly, influence
from estimators.fast.planned_fits import PlannedFits, Readout
from estimators.fast.quads import row_of, scratch_numbers
from estimators.fast.solver import S, T, stray_mass
from estimators.fast.variances import SquaredKernelSums, fit_and_rho, quadratic_form
from estimators.kernels import Shape
from estimators.types import Booleans, Floats, Integers


class ControlTerms(NamedTuple):
    """The population's a, A V a and a'V a, from which d is made, for each entry of a readout."""

    a: Floats
    AVa: Floats
    aVa: Floats


class VariancesGivenX:
    """The variances of some planned fits, with the `control` in the order of their readout."""

    def __init__(self, fits: PlannedFits, control: ControlTerms) -> None:
        self.fits, self._control = fits, ControlTerms(*(values[fits.order] for values in control))
        self._window_of = np.repeat(np.arange(len(fits.windows)), np.diff(fits.starts))

    def fill(
        self, x: Floats, variances: Floats, of_K: Floats, exists: Booleans, q: Floats, d: Floats
    ) -> None:
        """Write this plan's columns of q and d. Each array has a sample in each row.

        `variances` holds that of each Y, and `of_K` the moments that the fits came from.
        """
        fits, readout = self.fits, self.fits.readout
        of_K2, stray = self._squared_moments(x, variances, of_K), stray_mass(fits.kernel, fits.n)
        entries = _Entries(self._window_of, readout, self._control, stray, size(fits.degree + 1))
        doubtful = _from_sums(of_K, of_K2, entries, fits.n, exists, q, d)
        for r in set(doubtful.nonzero()[0].tolist()):
            order, own = fits.sorted_rows(x[r]), np.flatnonzero(doubtful[r])
            sample = x[r, order], variances[r, order]
            _directly(*sample, fits.windows, fits.kernel.shape, entries, own, q[r])

    def _squared_moments(self, x: Floats, variances: Floats, of_K: Floats) -> Floats:
        """Return U, in lane T. The uniform kernel is its own square, so one sd needs no sums."""
        if len(self.fits.kernel.base) == 1 and not np.count_nonzero(variances != variances[0, 0]):
            return (of_K[..., S, None] * variances[0, 0]).repeat(4, axis=-1)
        return self._sums.moments(x, variances, variances)

    @cached_property
    def _sums(self) -> SquaredKernelSums:
        fits = self.fits
        return SquaredKernelSums(fits.kernel, fits.degree, fits.windows, fits.span, fits.n)


class _Entries(NamedTuple):
    window_of: Integers
    readout: Readout
    control: ControlTerms
    stray: float
    coefficient_count: Size


@compiled
def _from_sums(
    of_K: Floats, of_K2: Floats, entries: _Entries, n: int, exists: Booleans, q: Floats, d: Floats
) -> Booleans:
    """Write q and d from the moments, and return which entries need the direct fit."""
    window_of, readout, control, stray, coefficient_count = entries
    doubtful = np.empty((len(of_K), len(window_of)), np.bool_)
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
    return doubtful


@compiled
def _directly(
    x: Floats,
    variances: Floats,
    windows: Floats,
    shape: Shape,
    entries: _Entries,
    chosen: Integers,
    q: Floats,
) -> None:
    """Write q = sum l_i^2 variances_i for some entries of one sorted sample, by the direct fit."""
    readout = entries.readout
    for k in chosen:
        p: Any = np.int64(readout.degree[k])  # One type, so that the fit compiles once.
        v: Any = np.int64(readout.derivative[k])
        window = as_window(windows[entries.window_of[k]])
        fit = fit_directly(x, variances, x[:0], window, shape, p, NO_ROW)
        if len(fit.Q) > p:
            weights, total = influence(fit, v), 0.0
            for i in range(len(weights)):
                total += weights[i] ** 2 * variances[fit.first + i]
            q[readout.column[k]] = readout.scale[k] ** 2 * total
