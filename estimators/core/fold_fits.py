"""Fits at a sample's own x, each without the fold of its row.

The fold's moments are taken from the whole sample's. The scale of their rounding errors stays that
of the whole, so where too much cancels the solver calls for the direct fit.
"""

from typing import Any

import numpy as np
from numba.typed import List

from estimators.compiled import Floats, Integers, compiled
from estimators.core.direct import direct_fit, dot
from estimators.core.routes import trusted_fits
from estimators.core.sliding_sums import (
    Distinct,
    Scheme,
    SlidingSums,
    distinct_rows,
    gather,
    table_for,
)
from estimators.core.solver import S, T, empty_moments
from estimators.data import Data
from estimators.kernels import Kernel

Folds = Any
"""For each fold: its distinct rows, its scored x, and their positions among all the scored."""


class FoldFits:
    """At the `scored` rows of a sorted sample. `fold` holds each row's, counted from 0."""

    def __init__(
        self, data: Data, scored: Integers, fold: Integers, kernel: Kernel, degree: int
    ) -> None:
        self.data, self.scored, self.fold = data, data.rows(scored), fold
        self.sums, self.fold_at = SlidingSums(data, kernel, degree), fold[scored]
        members = (_by_fold(labels, fold.max() + 1) for labels in (fold, self.fold_at))
        self._folds = _folds(data.x, data.y, data.weights, self.scored.x, *members)
        self._moments = empty_moments(len(scored), degree)

    def mean_square(self, h: float) -> float:
        """Of the errors, with the rows' weights. NaN if a row has no fit."""
        sums, at, weights = self.sums, self.scored.x, self.scored.weights
        _without_folds(sums.distinct, self._folds, sums.scheme, at, h, self._moments)
        b, doubtful = trusted_fits(self._moments, sums.kernel, len(self.fold))
        for k in set(self.fold_at[doubtful].tolist()):
            rows = doubtful[self.fold_at[doubtful] == k]
            others = self.data.rows(np.flatnonzero(self.fold != k))
            windows = sums.kernel.windows(at[rows], h)
            b[rows], _ = direct_fit(others, windows, sums.kernel, sums.degree)
            if np.isnan(b[rows]).any():
                return np.nan
        errors = self.scored.y - b[:, 0]
        if len(weights):
            return dot(weights * errors, errors) / weights.sum()
        return dot(errors, errors) / len(errors)


def _by_fold(fold: Integers, count: int) -> tuple[Integers, Integers]:
    """The positions, fold after fold, and where each fold starts among them."""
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
) -> Folds:
    (row_order, row_starts), (scored_order, scored_starts), folds = rows, scored, List()
    for k in range(len(row_starts) - 1):
        own = row_order[row_starts[k] : row_starts[k + 1]]
        positions = scored_order[scored_starts[k] : scored_starts[k + 1]]
        if len(positions):
            own_weights = weights[own] if len(weights) else weights
            distinct = distinct_rows(x[own], y[own], own_weights, True)
            folds.append((distinct, at[positions], positions))
    return folds


@compiled
def _without_folds(
    whole: Distinct, folds: Folds, scheme: Scheme, at: Floats, h: float, moments: Floats
) -> None:
    table, parts = table_for(whole, scheme), empty_moments(len(at), len(scheme.moment_count) // 2)
    gather(whole, scheme, at, h, 0, moments, table)
    for distinct, points, positions in folds:
        gather(distinct, scheme, points, h, 0, parts, table)
        for w, position in enumerate(positions):
            for j in range(len(scheme.moment_count)):
                moments[position, j, S] -= parts[w, j, S]
                moments[position, j, T] -= parts[w, j, T]
