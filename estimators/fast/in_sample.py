"""The fits at a sample's own x, which bandwidth criteria judge."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled, reduction, spliced
from estimators.estimands import Term
from estimators.fast.arrays import Data
from estimators.fast.columns import (
    CONDITION,
    CORNER,
    empty_columns,
    empty_fits,
    solve_columns,
    solve_windows,
)
from estimators.fast.direct import NO_ROW, fit_directly
from estimators.fast.fold_fits import FoldFits
from estimators.fast.sliding_sums import Distinct, Scheme, SlidingSums, gather, table_for
from estimators.fast.solver import is_trusted
from estimators.kernels import Kernel, Shape, window_of
from estimators.sample import Sample
from estimators.types import Booleans, Floats, Integers

_MOST_KNOWN = 128
_TRIED, _SQUARE, _DELETED, _TRACE, _COUNT = range(5)
"""The positions of the columns of `ScoredRows.known`."""
_NEAR_ONE = 4.0
"""A leverage counts as near 1 if dividing by 1 - leverage magnifies errors this many times."""


class InSampleErrors(NamedTuple):
    """How well the fits at one h meet the scored rows. NaN if a row lacks the fit that it needs."""

    mean_square: float
    """The weighted mean of the squared residuals."""
    deleted_mean_square: float
    """The weighted mean square of the leave-one-out errors, each a residual over 1 - leverage."""
    trace: float
    """The sum of the leverages."""
    n: float


class ScoredRows(NamedTuple):
    """A sorted sample, made ready for fits at its scored rows."""

    data: Data
    scored: Integers
    of_scored: tuple[Floats, Floats, Floats]
    """The x, y and weights of the scored rows. The weights are ones if the data have none."""
    total_weight: float
    distinct: Distinct
    scheme: Scheme
    known: Floats
    """Rows of an h and its `InSampleErrors`, so that none is fitted twice. Unused rows are 0."""


class CompiledInSampleFits:
    """The fits of m at the scored rows of a sorted sample. The twin of `plain.InSampleFits`."""

    def __init__(self, sample: Sample, scored: Integers, kernel: Kernel, degree: int) -> None:
        self.scored, self.sums = scored, SlidingSums(Data.of(sample, Term()), kernel, degree)

    @cached_property
    def arrays(self) -> ScoredRows:
        x, y, weights = self.sums.data.rows(self.scored)
        weights = weights if len(weights) else np.ones(len(x))
        return ScoredRows(
            data=self.sums.data,
            scored=self.scored,
            of_scored=(x, y, weights),
            total_weight=float(weights.sum()),
            distinct=self.sums.distinct,
            scheme=self.sums.scheme,
            known=np.zeros((_MOST_KNOWN, 1 + len(InSampleErrors._fields))),
        )

    def errors(self, bandwidths: Floats) -> Floats:
        """Return a row for each h, with the fields of `InSampleErrors`."""
        return _errors(self.arrays, bandwidths)

    def held_out_errors(self, fold: Integers) -> Callable[[Floats], Floats]:
        """Return the mean squared error as a function of h, with each row's fold left out."""
        return FoldFits(self.sums, self.scored, fold).mean_squares

    def diagonals(self, h: float) -> tuple[Floats, Floats, Floats]:
        """Return LY and the diagonals of L and LL', for the smoother matrix L of a Gaussian line.

        They are NaN in a row that is so isolated that it is all but interpolated.
        """
        data, kernel = self.sums.data, self.sums.kernel
        assert kernel.gaussian and self.sums.degree == 1
        x, _, own = data.rows(self.scored)
        moments = self.sums.moments(x, h)
        b, condition, corner = solve_windows(moments)
        # A Gaussian squared is a Gaussian that is narrower by sqrt(2).
        squared = (
            SlidingSums(data._replace(weights=data.weights**2), kernel, 1)
            if len(own)
            else self.sums
        )
        U, S = squared.moments(x, h / math.sqrt(2))[:3, : len(x)], moments[:3, : len(x)]
        slope = -S[1] / S[2] / math.sqrt(2)
        norm = corner**2 * (U[0] + slope * (2 * U[1] + slope * U[2]))
        fitted = np.where(is_trusted(condition), b[:, 0], np.nan)
        return fitted, corner * own if len(own) else corner, norm


@compiled
def _errors(fits: ScoredRows, bandwidths: Floats) -> Floats:
    found, work = np.empty((len(bandwidths), 4)), workspace(fits)
    for k, h in enumerate(bandwidths):
        for j, value in enumerate(errors_at(fits, h, work)):
            found[k, j] = value
    return found


@spliced
def workspace(fits: ScoredRows) -> tuple[Floats, Floats, Floats]:
    """Return room for the moments, the table of sums and the fits."""
    moments = empty_columns(len(fits.scored), len(fits.scheme.coefficient_count) - 1)
    return moments, table_for(fits.distinct, fits.scheme), empty_fits(moments)


@spliced
def errors_at(fits: ScoredRows, h: float, work: tuple[Floats, Floats, Floats]) -> InSampleErrors:
    """Return the errors at h. They are stored in `fits.known`, whose last row is reused."""
    k = 0
    while k < len(fits.known) - 1 and fits.known[k, _TRIED] not in (0.0, h):
        k += 1
    row = fits.known[k]
    if row[_TRIED] != h:
        row[_SQUARE], row[_DELETED], row[_TRACE], row[_COUNT] = _fit(fits, h, work)
        row[_TRIED] = h
    return InSampleErrors(row[_SQUARE], row[_DELETED], row[_TRACE], row[_COUNT])


@spliced
def _fit(fits: ScoredRows, h: float, work: tuple[Floats, Floats, Floats]) -> InSampleErrors:
    (at, y, weights), scheme, (moments, table, solved) = fits.of_scored, fits.scheme, work
    gather(fits.distinct, scheme, scheme.halves, at, h, np.int64(0), moments, table)
    solve_columns(moments, len(scheme.coefficient_count), solved)
    doubtful = np.empty(len(at), np.bool_)
    squares, deleted, trace, count = _trusted_sums(y, weights, solved, doubtful)
    if count:
        more = _direct_sums(fits.data, fits.scored, scheme.shape, solved, doubtful, h)
        squares, deleted, trace = squares + more[0], deleted + more[1], trace + more[2]
    total = fits.total_weight
    return InSampleErrors(squares / total, deleted / total, trace, float(len(at)))


@reduction
def _trusted_sums(
    y: Floats, weights: Floats, fits: Floats, doubtful: Booleans
) -> tuple[float, float, float, int]:
    """Sum the squared residuals, squared leave-one-out errors and leverages of the trusted fits.

    The other rows are marked in `doubtful`, and their count is returned last.
    """
    fitted, condition, corner = fits[0], fits[CONDITION], fits[CORNER]
    squares, deleted, trace, count = 0.0, 0.0, 0.0, 0
    for i in range(len(y)):
        leverage, residual = weights[i] * corner[i], y[i] - fitted[i]  # K(0) is 1 in the moments.
        inflation = 1 / (1 - leverage)  # It magnifies the rounding errors too.
        trusted = (inflation >= 1) & is_trusted(condition[i] * inflation)
        square = weights[i] * residual * residual
        squares += square if trusted else 0.0
        deleted += square * inflation * inflation if trusted else 0.0
        trace += leverage if trusted else 0.0
        doubtful[i] = not trusted
        count += not trusted
    return squares, deleted, trace, count


@spliced
def _direct_sums(
    data: Data, scored: Integers, shape: Shape, solved: Floats, doubtful: Booleans, h: float
) -> tuple[float, float, float]:
    """Return the sums of `_trusted_sums` over the `doubtful` rows, by the direct fit.

    One fit serves all the rows at an x.
    """
    (x, y, weights), degree = data, len(solved) - 3
    at = fitted = leverage_per_weight = np.nan
    squares = deleted = trace = 0.0
    for k, i in enumerate(scored):
        if not doubtful[k]:
            continue
        weight = weights[i] if len(weights) else 1.0
        window = window_of(shape, x[i], h, np.int64(0))
        if x[i] != at:
            at, fitted, leverage_per_weight = x[i], solved[0, k], solved[CORNER, k]
            if not is_trusted(_NEAR_ONE * solved[CONDITION, k]):
                fit = fit_directly(x, y, weights, window, shape, degree, NO_ROW)
                fitted, leverage_per_weight = fit.b[0] if len(fit.Q) > degree else np.nan, 0.0
                for j in range(len(fit.Q)):
                    leverage_per_weight += fit.Q[j, i - fit.first] ** 2 / weight
        if np.isnan(fitted):
            return np.nan, np.nan, np.nan
        residual, leverage = y[i] - fitted, weight * leverage_per_weight
        error = residual / (1 - leverage)
        # Where 1 - leverage has cancelled, the row is really left out.
        if not leverage < 1 - 1 / _NEAR_ONE and not np.isnan(deleted):
            fit = fit_directly(x, y, weights, window, shape, degree, i)
            error = y[i] - fit.b[0] if len(fit.Q) > degree else np.nan
        squares, deleted = squares + weight * residual**2, deleted + weight * error**2
        trace += leverage
    return squares, deleted, trace
