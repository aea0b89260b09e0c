"""The errors of fits at a sample's own x, which bandwidth criteria judge."""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Booleans, Floats, Integers, helper, reduction
from estimators.fast.columns import CONDITION, CORNER, empty_columns, solve_columns
from estimators.fast.direct import direct_fits, first_at_least
from estimators.fast.sliding_sums import (
    Distinct,
    Scheme,
    SlidingSums,
    gather,
    table_for,
)
from estimators.fast.solver import is_trusted
from estimators.kernels import AT, LOWER, UPPER, H, Kernel, bounds
from estimators.sample import Data

_MOST_KNOWN = 128
_TRIED, _SQUARE, _DELETED, _TRACE, _COUNT = range(5)
"""The columns of `OwnFits.known`."""
_NEAR_ONE = 4.0
"""A leverage is near one where dividing by 1 - leverage would magnify errors this many times."""


class Errors(NamedTuple):
    """Over the scored rows, with their weights. NaN if one of them lacks the fit that it needs."""

    mean_square: float
    """Of the residuals."""
    deleted_mean_square: float
    """Of Y_i less the fit without row i, which is its residual over 1 - its leverage."""
    trace: float
    """The sum of the leverages."""
    n: float


class OwnFits(NamedTuple):
    """A sorted sample, made ready for fits at its scored rows. Build one with `own_fits`."""

    data: tuple[Floats, Floats, Floats]
    """x, y and the weights."""
    scored: Integers
    of_scored: tuple[Floats, Floats, Floats]
    """Their x, y and weights, which are ones if the data have none."""
    total_weight: float
    distinct: Distinct
    scheme: Scheme
    known: Floats
    """Rows of an h and its `Errors`, so that no h is fitted twice. Unused rows hold zeros."""


def own_fits(data: Data, scored: Integers, kernel: Kernel, degree: int) -> OwnFits:
    x, y, weights, sums = data.x, data.y, data.weights, SlidingSums(data, kernel, degree)
    of_scored = x[scored], y[scored], weights[scored] if len(weights) else np.ones(len(scored))
    known = np.zeros((_MOST_KNOWN, 1 + len(Errors._fields)))
    rows = (x, y, weights), scored, of_scored, float(of_scored[2].sum())
    return OwnFits(*rows, sums.distinct, sums.scheme, known)


@helper
def workspace(fits: OwnFits) -> tuple[Floats, Floats, Floats]:
    """Room for the moments, the table of sums and the fits."""
    size = len(fits.scheme.coefficient_count)
    moments = empty_columns(len(fits.scored), size - 1)
    return moments, table_for(fits.distinct, fits.scheme), np.empty((size + 2, moments.shape[1]))


@helper
def errors_at(fits: OwnFits, h: float, work: tuple[Floats, Floats, Floats]) -> Errors:
    """Return the errors at h. They are stored in `fits.known`, whose last row is reused."""
    k = 0
    while k < len(fits.known) - 1 and fits.known[k, _TRIED] not in (0.0, h):
        k += 1
    row = fits.known[k]
    if row[_TRIED] != h:
        row[_SQUARE], row[_DELETED], row[_TRACE], row[_COUNT] = _fit(fits, h, work)
        row[_TRIED] = h
    return Errors(row[_SQUARE], row[_DELETED], row[_TRACE], row[_COUNT])


@helper
def _fit(fits: OwnFits, h: float, work: tuple[Floats, Floats, Floats]) -> Errors:
    (at, y, weights), (moments, table, solved) = fits.of_scored, work
    gather(fits.distinct, fits.scheme, at, h, 0, moments, table)
    solve_columns(moments, len(fits.scheme.coefficient_count), solved)
    doubtful = np.empty(len(at), np.bool_)
    squares, deleted, trace, count = _trusted_sums(y, weights, solved, doubtful)
    if count:
        more = _direct_sums(fits, solved, doubtful, h)
        squares, deleted, trace = squares + more[0], deleted + more[1], trace + more[2]
    total = fits.total_weight
    return Errors(squares / total, deleted / total, trace, float(len(at)))


@reduction
def _trusted_sums(
    y: Floats, weights: Floats, fits: Floats, doubtful: Booleans
) -> tuple[float, float, float, int]:
    """The three sums over the rows whose fits can be trusted, and how many others it marked."""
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


@helper
def _direct_sums(
    fits: OwnFits, solved: Floats, doubtful: Booleans, h: float
) -> tuple[float, float, float]:
    """The same three sums over the other rows, by the direct fit. One serves all rows at an x."""
    (x, y, weights), shape, degree = fits.data, fits.scheme.shape, len(solved) - 3
    responses, window, scored = y.reshape(1, -1), np.empty((1, 4)), fits.scored
    at = fitted = leverage_per_weight = np.nan
    squares = deleted = trace = 0.0
    for k, i in enumerate(scored):
        if not doubtful[k]:
            continue
        if x[i] != at:
            at, fitted, leverage_per_weight = x[i], solved[0, k], solved[CORNER, k]
            window[0, AT], window[0, H] = at, h
            window[0, LOWER], window[0, UPPER] = bounds(shape, at, h, 0)
            if not is_trusted(_NEAR_ONE * solved[CONDITION, k]):
                b, of_first = direct_fits(x, responses, weights, window, scored[:0], shape, degree)
                first_weight = weights[first_at_least(x, at)] if len(weights) else 1.0
                fitted, leverage_per_weight = b[0, 0, 0], of_first[0] / first_weight
        if np.isnan(fitted):
            return np.nan, np.nan, np.nan
        weight = weights[i] if len(weights) else 1.0
        residual, leverage = y[i] - fitted, weight * leverage_per_weight
        error = residual / (1 - leverage)
        # Where 1 - leverage has cancelled, the row is really left out.
        if not leverage < 1 - 1 / _NEAR_ONE and not np.isnan(deleted):
            b, _ = direct_fits(x, responses, weights, window, scored[k : k + 1], shape, degree)
            error = y[i] - b[0, 0, 0]
        squares, deleted = squares + weight * residual**2, deleted + weight * error**2
        trace += leverage
    return squares, deleted, trace
