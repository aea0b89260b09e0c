"""Fits at a sample's own x, each without the fold of its row.

The fold's moments are taken from the whole sample's. The scale of their rounding errors stays that
of the whole, so where too much cancels the solver calls for the direct fit.
"""

from typing import Any

import numpy as np
from numba.typed import List

from estimators.compiled import compiled
from estimators.fast.columns import CONDITION, EXTENTS, empty_columns, empty_fits, solve_columns
from estimators.fast.direct import direct_fit, dot
from estimators.fast.sliding_sums import (
    Distinct,
    Scheme,
    SlidingSums,
    distinct_rows,
    gather,
    table_for,
)
from estimators.fast.solver import is_trusted
from estimators.types import Booleans, Floats, Integers

Folds = Any
"""A list with, for each fold, its distinct rows, its scored x, and their places among all those."""


class FoldFits:
    """The fits at the `scored` rows of a sorted sample. `fold` gives each row's fold, from 0."""

    def __init__(self, sums: SlidingSums, scored: Integers, fold: Integers) -> None:
        data, kernel = sums.data, sums.kernel
        self.data, self.scored, self.fold = data, data.rows(scored), fold
        self.sums, self.fold_at = sums, fold[scored]
        rows, points = (_by_fold(labels, fold.max() + 1) for labels in (fold, self.fold_at))
        self._folds = _folds(
            data.x, data.y, data.weights, self.scored.x, rows, points, not kernel.gaussian
        )
        self._weights = self.scored.weights if len(data.weights) else np.ones(len(scored))

    def mean_squares(self, h: Floats) -> Floats:
        """Return the weighted mean squared error at each h. It is NaN if a row has no fit."""
        sums, scored = self.sums, (self.scored.x, self.scored.y, self._weights)
        totals, doubtful = _without_folds(sums.distinct, self._folds, sums.scheme, *scored, h)
        for k in np.flatnonzero(doubtful.any(axis=1)).tolist():
            totals[k] += self._direct_sum(doubtful[k].nonzero()[0], h[k])
        return totals / self._weights.sum()

    def _direct_sum(self, doubtful: Integers, h: float) -> float:
        """Add up the weighted squared errors at some of the scored rows, by the direct fit."""
        kernel, total = self.sums.kernel, 0.0
        for k in set(self.fold_at[doubtful].tolist()):
            rows = doubtful[self.fold_at[doubtful] == k]
            others = self.data.rows(np.flatnonzero(self.fold != k))
            at, which = np.unique(self.scored.x[rows], return_inverse=True)
            b = direct_fit(others, kernel.windows(at, h), kernel, self.sums.degree)
            total += dot(self._weights[rows], (self.scored.y[rows] - b[which, 0]) ** 2)
            if np.isnan(total):
                break
        return total


def _by_fold(fold: Integers, count: int) -> tuple[Integers, Integers]:
    """Return the positions, fold after fold, and where each fold starts among them."""
    order = np.argsort(fold, kind="stable")
    return order, fold[order].searchsorted(np.arange(count + 1))


@compiled
def _folds(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: Floats,
    rows: tuple[Integers, Integers],
    scored: tuple[Integers, Integers],
    has_edges: bool,
) -> Folds:
    (row_order, row_starts), (scored_order, scored_starts), folds = rows, scored, List()
    for k in range(len(row_starts) - 1):
        own = row_order[row_starts[k] : row_starts[k + 1]]
        positions = scored_order[scored_starts[k] : scored_starts[k + 1]]
        if len(positions):
            own_weights = weights[own] if len(weights) else weights
            distinct = distinct_rows(x[own], y[own], own_weights, has_edges)
            folds.append((distinct, at[positions], positions))
    return folds


@compiled
def _without_folds(
    whole: Distinct,
    folds: Folds,
    scheme: Scheme,
    at: Floats,
    y: Floats,
    weights: Floats,
    bandwidths: Floats,
) -> tuple[Floats, Booleans]:
    """Add up for each h the weighted squared errors that are trusted, and mark the other rows."""
    size, table = len(scheme.coefficient_count), table_for(whole, scheme)
    moments, parts = empty_columns(len(at), size - 1), empty_columns(len(at), size - 1)
    fits, totals = empty_fits(moments), np.zeros(len(bandwidths))
    doubtful = np.empty((len(bandwidths), len(at)), np.bool_)
    for k, h in enumerate(bandwidths):
        gather(whole, scheme, scheme.halves, at, h, np.int64(0), moments, table)
        for distinct, points, positions in folds:
            gather(distinct, scheme, scheme.halves, points, h, np.int64(0), parts, table)
            for w in range(len(positions)):
                for j in range(3 * size - 1):  # The S_j and the T_j.
                    moments[j, np.uint64(positions[w])] -= parts[j, w]
                moments[EXTENTS, positions[w]] = max(
                    moments[EXTENTS, positions[w]], parts[EXTENTS, w]
                )
        solve_columns(moments, size, fits)
        total = 0.0
        for w in range(len(at)):
            doubtful[k, w] = not is_trusted(fits[CONDITION, w])
            total += 0.0 if doubtful[k, w] else weights[w] * (y[w] - fits[0, w]) ** 2
        totals[k] = total
    return totals, doubtful
