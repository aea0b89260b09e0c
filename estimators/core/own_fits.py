"""The errors of fits at a sample's own x, which bandwidth criteria judge."""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats, Integers, compiled
from estimators.core.direct import direct_fits, first_at_least
from estimators.core.quads import row_of, scratch_numbers, scratch_row
from estimators.core.sliding_sums import (
    Distinct,
    Scheme,
    SlidingSums,
    gather,
    table_for,
)
from estimators.core.solver import T, empty_moments, is_trusted, solve, stray_mass
from estimators.data import Data
from estimators.kernels import Kernel, Shape, window_table


class Errors(NamedTuple):
    """Over the scored rows, with their weights. NaN if one of them lacks the fit that it needs."""

    mean_square: float
    """Of the residuals."""
    deleted_mean_square: float
    """Of Y_i less the fit without row i, which is its residual over 1 - its leverage."""
    trace: float
    """The sum of the leverages."""
    n: float


class OwnFits:
    """From each h to the `Errors` at the `scored` rows of a sorted sample. No h is fitted twice."""

    def __init__(self, data: Data, scored: Integers, kernel: Kernel, degree: int) -> None:
        sums, stray = SlidingSums(data, kernel, degree), stray_mass(kernel, len(data.x))
        rows = data.x, data.y, data.weights, scored, data.x[scored]
        self._arguments = *rows, sums.distinct, sums.scheme, stray
        self._known: dict[float, Errors] = {}

    def __call__(self, h: list[float]) -> list[Errors]:
        if new := [one for one in h if one not in self._known]:
            found = _errors_at_each(*self._arguments, np.array(new))
            self._known.update(zip(new, map(Errors._make, found.tolist())))
        return [self._known[one] for one in h]


@compiled
def _errors_at_each(
    x: Floats,
    y: Floats,
    weights: Floats,
    scored: Integers,
    at: Floats,
    distinct: Distinct,
    scheme: Scheme,
    stray: float,
    bandwidths: Floats,
) -> Floats:
    """A row of `Errors` for each h."""
    size = (len(scheme.moment_count) + 1) // 2
    moments, table = empty_moments(len(at), size - 1), table_for(distinct, scheme)
    b, condition = scratch_row(), scratch_numbers()
    found, doubtful = np.empty((len(bandwidths), 4)), np.empty(len(at), np.int64)
    for k, h in enumerate(bandwidths):
        gather(distinct, scheme, at, h, 0, moments, table)
        total, squares, deleted, trace, count = 0.0, 0.0, 0.0, 0.0, 0
        for w in range(len(at)):
            i = np.uint64(scored[w])
            weight = weights[i] if len(weights) else 1.0
            # K(0) is 1 in the moments.
            leverage = weight * solve(row_of(moments) + w * 2 * size, size, stray, b, condition)
            total += weight
            if abs(leverage) < 1 and is_trusted(condition[size - 1] / (1 - abs(leverage))):
                residual = y[i] - b[(size - 1) * size][T]
                squares += weight * residual**2
                deleted += weight * (residual / (1 - leverage)) ** 2
                trace += leverage
            else:
                doubtful[np.uint64(count)], count = scored[w], count + 1
        if count:
            more = _direct_sums(x, y, weights, doubtful[:count], scheme.shape, size - 1, h)
            squares, deleted, trace = squares + more[0], deleted + more[1], trace + more[2]
        found[k, 0], found[k, 1] = squares / total, deleted / total
        found[k, 2], found[k, 3] = trace, len(at)
    return found


@compiled
def _direct_sums(
    x: Floats, y: Floats, weights: Floats, rows: Integers, shape: Shape, degree: int, h: float
) -> tuple[float, float, float]:
    """The same three sums over some rows, by the direct fit. One fit serves all rows at an x."""
    responses, widths = y.reshape(1, -1), np.full((1, 1), h)
    at = fitted = leverage_per_weight = np.nan
    squares = deleted = trace = 0.0
    for k, i in enumerate(rows):
        weight = weights[i] if len(weights) else 1.0
        if x[i] != at:
            at, (window,) = x[i], window_table(shape, x[i : i + 1], widths, (0,))
            b, of_first = direct_fits(x, responses, weights, window, rows[:0], shape, degree)
            first_weight = weights[first_at_least(x, at)] if len(weights) else 1.0
            fitted, leverage_per_weight = b[0, 0, 0], of_first[0] / first_weight
        if np.isnan(fitted):
            return np.nan, np.nan, np.nan
        residual, leverage = y[i] - fitted, weight * leverage_per_weight
        error = residual / (1 - leverage)
        # Where 1 - leverage has cancelled, the row is really left out.
        if not leverage < 0.75 and not np.isnan(deleted):
            b, _ = direct_fits(x, responses, weights, window, rows[k : k + 1], shape, degree)
            error = y[i] - b[0, 0, 0]
        squares, deleted = squares + weight * residual**2, deleted + weight * error**2
        trace += leverage
    return squares, deleted, trace
