"""The criteria that bandwidth searches minimise.

Sums, means and the count n run over the scored points, and means take the observations' weights.
A criterion is NaN at an h that leaves a scored point without its fit.
"""

import math

import numpy as np

from estimators.bandwidths.search import Criterion
from estimators.bandwidths.tuning import Tuning
from estimators.compiled import Integers
from estimators.core.fold_fits import FoldFits


def leave_one_out(tuning: Tuning) -> Criterion:
    """The mean of (Y_i - the fit at X_i without observation i)^2."""
    return lambda h: tuning.errors(h).deleted_mean_square


def generalised(tuning: Tuning) -> Criterion:
    """(RSS/n) / (1 - trace/n)^2, of Craven and Wahba (1979)."""

    def score(h: float) -> float:
        errors = tuning.errors(h)
        room = 1 - errors.trace / len(tuning.scored)
        return errors.mean_square / room**2 if room > 1e-9 else np.nan

    return score


def corrected_aic(tuning: Tuning) -> Criterion:
    """log(RSS/n) + 1 + 2 (trace + 1)/(n - trace - 2), of Hurvich, Simonoff and Tsai (1998)."""

    def score(h: float) -> float:
        errors = tuning.errors(h)
        room = len(tuning.scored) - errors.trace - 2
        if not room > 1e-9:
            return np.nan
        return math.log(max(errors.mean_square, 1e-300)) + 1 + 2 * (errors.trace + 1) / room

    return score


def k_fold(tuning: Tuning) -> Criterion:
    """The mean of (Y_i - the fit at X_i without the fold of observation i)^2."""
    fold = assign_folds(len(tuning.x), tuning.folds, tuning.partition, tuning.rng())
    return FoldFits(tuning.centred, tuning.scored, fold, tuning.kernel, tuning.degree).mean_square


def assign_folds(n: int, folds: int, partition: str, rng: np.random.Generator) -> Integers:
    """The fold of each row of a sorted sample."""
    fold = np.arange(n) * min(folds, n) // n
    return rng.permutation(fold) if partition == "random" else fold
