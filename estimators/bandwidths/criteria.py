"""The criteria that bandwidth searches minimise.

Sums, means and the count n run over the scored points, and means take the observations' weights.
A criterion is NaN at an h that leaves a scored point without its fit.
"""

import math
from collections.abc import Callable

import numpy as np

from estimators.bandwidths.search import Criterion, OfErrors
from estimators.bandwidths.tuning import Tuning
from estimators.compiled import Integers
from estimators.fast.fold_fits import FoldFits
from estimators.fast.in_sample import Errors


def of_errors(formula: Callable[[Errors], float]) -> Callable[[Tuning], Criterion]:
    """A criterion from its formula in the errors of the fits at one h. numba compiles it."""
    return lambda tuning: OfErrors(tuning.own_fits, formula)


@of_errors
def leave_one_out(errors: Errors) -> float:
    """The mean of (Y_i - the fit at X_i without observation i)^2."""
    return errors.deleted_mean_square


@of_errors
def generalised(errors: Errors) -> float:
    """(RSS/n) / (1 - trace/n)^2, of Craven and Wahba (1979)."""
    room = 1 - errors.trace / errors.n
    return errors.mean_square / room**2 if room > 1e-9 else np.nan


@of_errors
def corrected_aic(errors: Errors) -> float:
    """log(RSS/n) + 1 + 2 (trace + 1)/(n - trace - 2), of Hurvich, Simonoff and Tsai (1998)."""
    room = errors.n - errors.trace - 2
    if not room > 1e-9:
        return np.nan
    return math.log(max(errors.mean_square, 1e-300)) + 1 + 2 * (errors.trace + 1) / room


def k_fold(tuning: Tuning) -> Criterion:
    """The mean of (Y_i - the fit at X_i without the fold of observation i)^2."""
    fold = assign_folds(len(tuning.x), tuning.folds, tuning.partition, tuning.rng())
    scored = tuning.scored_without(fold) if tuning.partition == "random" else tuning.scored
    fits = FoldFits(tuning.centred, scored, fold, tuning.kernel, tuning.degree)
    return fits.mean_squares


def assign_folds(n: int, folds: int, partition: str, rng: np.random.Generator) -> Integers:
    """The fold of each row of a sorted sample."""
    fold = np.arange(n) * min(folds, n) // n
    return rng.permutation(fold) if partition == "random" else fold
