"""The criteria that bandwidth searches minimise.

Sums, means and the count n run over the scored points, and means take the observations' weights.
A criterion is NaN at an h that leaves a scored point without its fit.
"""

import numpy as np

from estimators.bandwidths.search import Criterion
from estimators.bandwidths.tuning import Tuning
from estimators.compiled import Floats, Integers, compiled
from estimators.core.direct import direct_fit, dot
from estimators.core.routes import trusted_fits
from estimators.core.sliding_sums import SlidingSums
from estimators.core.solver import S, T, empty_moments, is_trusted, solve_windows, stray_mass


def leave_one_out(tuning: Tuning) -> Criterion:
    """The mean of (Y_i - the fit at X_i without observation i)^2."""
    smoother = _Smoother(tuning)
    return lambda h: smoother.mean_square(smoother.deleted_residuals(h))


def generalised(tuning: Tuning) -> Criterion:
    """(RSS/n) / (1 - trace/n)^2, of Craven and Wahba (1979)."""
    smoother, n = _Smoother(tuning), len(tuning.scored)

    def score(h: float) -> float:
        residuals, leverage = smoother.residuals(h)
        room = 1 - leverage.sum() / n
        return float(smoother.mean_square(residuals) / room**2) if room > 1e-9 else np.nan

    return score


def corrected_aic(tuning: Tuning) -> Criterion:
    """log(RSS/n) + 1 + 2 (trace + 1)/(n - trace - 2), of Hurvich, Simonoff and Tsai (1998)."""
    smoother, n = _Smoother(tuning), len(tuning.scored)

    def score(h: float) -> float:
        residuals, leverage = smoother.residuals(h)
        room = n - leverage.sum() - 2
        if not room > 1e-9:
            return np.nan
        variance = max(smoother.mean_square(residuals), 1e-300)
        return float(np.log(variance) + 1 + 2 * (leverage.sum() + 1) / room)

    return score


def assign_folds(n: int, folds: int, partition: str, rng: np.random.Generator) -> Integers:
    """The fold of each row of a sorted sample."""
    fold = np.arange(n) * min(folds, n) // n
    return rng.permutation(fold) if partition == "random" else fold


def k_fold(tuning: Tuning) -> Criterion:
    """The mean of (Y_i - the fit at X_i without the fold of observation i)^2.

    The fold's moments are taken from the whole sample's. The scale of their rounding errors stays
    that of the whole, so where too much cancels the solver calls for the direct fit.
    """
    smoother, kernel, degree = _Smoother(tuning), tuning.kernel, tuning.degree
    fold = assign_folds(len(tuning.x), tuning.folds, tuning.partition, tuning.rng())
    data, at, fold_at = smoother.data, smoother.at, fold[tuning.scored]
    members, scored_members = (_by_fold(labels, fold.max() + 1) for labels in (fold, fold_at))
    order = np.concatenate(scored_members)
    parts = empty_moments(len(at), degree)
    shares = np.split(parts, np.cumsum([len(rows) for rows in scored_members[:-1]]))
    folds = [
        (SlidingSums(data.rows(rows), kernel, degree), at[scored], share)
        for rows, scored, share in zip(members, scored_members, shares)
        if len(scored)
    ]

    def score(h: float) -> float:
        for sums, points, share in folds:
            sums.moments(points, h, out=share)
        moments = smoother.moments(h)
        _subtract(moments, order, parts)
        b, doubtful = trusted_fits(moments, kernel, len(data.x))
        for k in set(fold_at[doubtful].tolist()):
            rows, others = doubtful[fold_at[doubtful] == k], data.rows(np.flatnonzero(fold != k))
            b[rows] = direct_fit(others, kernel.windows(at[rows], h), kernel, degree)[0]
            if np.isnan(b[rows]).any():
                return np.nan
        return smoother.mean_square(smoother.y - b[:, 0])

    return score


def _by_fold(fold: Integers, count: int) -> list[Integers]:
    """The positions that each fold holds, in order."""
    sizes = np.bincount(fold, minlength=count)
    return np.split(np.argsort(fold, kind="stable"), np.cumsum(sizes[:-1]))


@compiled
def _subtract(moments: Floats, rows: Integers, parts: Floats) -> None:
    for i, row in enumerate(rows):
        for j in range(moments.shape[1] - 1):
            moments[row, j, S] -= parts[i, j, S]
            moments[row, j, T] -= parts[i, j, T]


class _Smoother:
    """The fits at the scored observations' own X. Arrays have one entry for each of those."""

    def __init__(self, tuning: Tuning) -> None:
        self.data = tuning.data._replace(y=tuning.y)
        self.kernel, self.degree, self.scored = tuning.kernel, tuning.degree, tuning.scored
        self.at, self.y, self.weights, *_ = self.data.rows(self.scored)
        self._sums = SlidingSums(self.data, self.kernel, self.degree)
        self._moments = empty_moments(len(self.at), self.degree)

    def mean_square(self, errors: Floats) -> float:
        if len(self.weights):
            return dot(self.weights * errors, errors) / self.weights.sum()
        return dot(errors, errors) / len(errors)

    def moments(self, h: float) -> Floats:
        return self._sums.moments(self.at, h, out=self._moments)

    def residuals(self, h: float) -> tuple[Floats, Floats]:
        """Each observation's residual and leverage."""
        b, condition, leverage = self._from_moments(h)
        residuals = self.y - b[:, 0]
        if not is_trusted(condition.max()):
            doubtful = np.flatnonzero(~is_trusted(condition))
            residuals[doubtful], leverage[doubtful] = self._refit(doubtful, h)
        return residuals, leverage

    def deleted_residuals(self, h: float) -> Floats:
        """Y_i less the fit without observation i, which is its residual over 1 - its leverage."""
        errors = np.empty(len(self.at))
        if _deleted_residuals(self.y, *self._from_moments(h), errors):
            rows = np.flatnonzero(np.isnan(errors))
            residuals, leverage = self._refit(rows, h)
            errors[rows] = residuals / np.maximum(1 - leverage, 0.25)
            # Where 1 - leverage has cancelled, the row is really left out.
            rows = rows[~(leverage < 0.75)]
            windows, skips = self.kernel.windows(self.at[rows], h), self.scored[rows]
            b, _ = direct_fit(self.data, windows, self.kernel, self.degree, skips)
            errors[rows] = self.y[rows] - b[:, 0]
        return errors

    def _from_moments(self, h: float) -> tuple[Floats, Floats, Floats]:
        """Coefficients, condition and leverage. K(0) is 1 in the moments."""
        stray = stray_mass(self.kernel, len(self.data.x))
        b, condition, leverage = solve_windows(self.moments(h), stray)
        return b, condition, leverage * self.weights if len(self.weights) else leverage

    def _refit(self, rows: Integers, h: float) -> tuple[Floats, Floats]:
        """Some residuals and leverages by the direct fit. One fit serves all rows at an x."""
        at, which = np.unique(self.at[rows], return_inverse=True)
        b, leverage = direct_fit(self.data, self.kernel.windows(at, h), self.kernel, self.degree)
        leverage = leverage[which]
        if len(self.weights):
            first_at_x = np.searchsorted(self.data.x, self.at[rows])
            leverage *= self.weights[rows] / self.data.weights[first_at_x]
        return self.y[rows] - b[which, 0], leverage


@compiled
def _deleted_residuals(
    y: Floats, b: Floats, condition: Floats, leverage: Floats, errors: Floats
) -> int:
    """Write residual / (1 - leverage), or NaN where that cannot be trusted. Counts those rows."""
    count = 0
    for i in range(len(y)):
        trusted = is_trusted(condition[i], 1 - leverage[i])
        errors[i] = (y[i] - b[i, 0]) / (1 - leverage[i]) if trusted else np.nan
        count += not trusted
    return count
