"""The criteria that bandwidth searches minimise.

Sums, means and the count n run over the scored points, and means take the observations' weights.
L is the smoother matrix. A criterion is NaN at an h that leaves a scored point without its fit.
"""

import math
from collections.abc import Callable

import numpy as np

from estimators.bandwidths.search import Criterion
from estimators.bandwidths.tuning import Tuning
from estimators.fast import CompiledCriterion, CompiledInSampleFits, InSampleErrors
from estimators.fits.routes import in_sample_fits
from estimators.types import Integers


def of_errors(
    formula: Callable[[InSampleErrors], float], compiles: bool = False
) -> Callable[[Tuning], Criterion]:
    """Make a criterion from a plain function of the errors at one h.

    If numba `compiles` that function, the search is about a quarter quicker.
    """

    def criterion(tuning: Tuning) -> Criterion:
        fits = tuning.in_sample_fits
        if compiles and isinstance(fits, CompiledInSampleFits):
            return CompiledCriterion(fits, formula)
        return lambda h: np.array([formula(InSampleErrors(*row)) for row in fits.errors(h)])

    return criterion


def leave_one_out(errors: InSampleErrors) -> float:
    """Return the mean of (Y_i - the fit at X_i without observation i)^2."""
    return errors.deleted_mean_square


def generalised(errors: InSampleErrors) -> float:
    """Return (RSS/n) / (1 - trace(L)/n)^2.

    References
    ----------
    Craven, P. and Wahba, G. (1979). Smoothing noisy data with spline functions. Numerische
    Mathematik 31(4), 377-403.
    """
    room = 1 - errors.trace / errors.n
    return errors.mean_square / room**2 if room > 1e-9 else np.nan


def corrected_aic(errors: InSampleErrors) -> float:
    """Return log(RSS/n) + 1 + 2 (trace(L) + 1) / (n - trace(L) - 2).

    References
    ----------
    Hurvich, C. M., Simonoff, J. S. and Tsai, C.-L. (1998). Smoothing parameter selection in
    nonparametric regression using an improved Akaike information criterion. Journal of the Royal
    Statistical Society, Series B 60(2), 271-293.
    """
    room = errors.n - errors.trace - 2
    if not room > 1e-9:
        return np.nan
    return math.log(max(errors.mean_square, 1e-300)) + 1 + 2 * (errors.trace + 1) / room


def k_fold(tuning: Tuning) -> Criterion:
    """Score each h by the mean of (Y_i - the fit at X_i without the fold of observation i)^2."""
    fold = assign_folds(len(tuning.x), tuning.folds, tuning.partition, tuning.rng())
    scored = tuning.scored_without(fold) if tuning.partition == "random" else tuning.scored
    fits = in_sample_fits(tuning.centred, scored, tuning.kernel, tuning.degree)
    return fits.held_out_errors(fold)


def assign_folds(n: int, folds: int, partition: str, rng: np.random.Generator) -> Integers:
    """Return the fold of each row of a sorted sample."""
    fold = np.arange(n) * min(folds, n) // n
    return rng.permutation(fold) if partition == "random" else fold
