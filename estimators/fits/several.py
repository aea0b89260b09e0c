"""Fits in several regressors, from compiled sums. The plain fit settles each doubtful window."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from estimators import fast
from estimators.estimands import TermFits
from estimators.fits import plain
from estimators.fits.least_squares import fit_window, rows_of_side
from estimators.monomials import count
from estimators.sample import WEIGHTS, Samples, Y
from estimators.types import Booleans, Floats

_MOST_LEVERAGE = 3 / 4


def windows_of(fits: TermFits) -> fast.Windows:
    h = fits.h[:1] if (fits.h == fits.h[:1]).all() else fits.h
    return fast.Windows(fits.kernel, fits.degree, fits.at, h)


def solved_pieces(
    samples: Samples, fits: TermFits, windows: fast.Windows
) -> Iterator[tuple[Any, fast.BoxMoments, fast.Solved]]:
    """Yield an index into (samples, points), with the moments and all the coefficients there."""
    k = count(fits.at.shape[1], fits.degree)
    for rows, boxes in windows.pieces(len(samples)):
        own = samples.some(rows)
        y, weights = own.columns[fits.term.response], own.columns.get(WEIGHTS)
        moments = fast.BoxMoments(boxes, own.x, [y], weights, rows_of_side(own, fits.term.side))
        yield (rows, boxes.points), moments, moments.solve([k] * k, range(k))


def coefficients(samples: Samples, fits: TermFits) -> Floats:
    """Return what `plain.coefficients` does."""
    b = np.empty((len(samples), len(fits.at), count(fits.at.shape[1], fits.degree)))
    doubtful = np.empty(b.shape[:2], bool)
    for place, _, solved in solved_pieces(samples, fits, windows_of(fits)):
        b[place], doubtful[place] = np.moveaxis(solved.values[:, 0], 0, 2), solved.doubtful[0]
    for r, w in np.argwhere(doubtful):
        if fit := fit_window(samples[r], fits.kernel, fits.degree, fits.term, *fits.window(r, w)):
            b[r, w] = fit.coefficients
    return b


class InSampleFits(plain.InSampleFits):
    """The fits of m at a sample's own rows. Each is summed without its row, which is then added.

    So a leave-one-out fit keeps its digits even where the row's leverage is all but 1.
    """

    def errors(self, bandwidths: Floats) -> Floats:
        """Return a row for each h, of shape (d,), with the fields of `InSampleErrors`."""
        if new := [h for h in bandwidths if h.tobytes() not in self._known]:
            step = max(2**18 // len(self.scored), 1)
            for some in (np.array(new[start : start + step]) for start in range(0, len(new), step)):
                for h, *from_sums in zip(some, *self._from_sums(some)):
                    self._known[h.tobytes()] = self._settled(h, *from_sums)
        return np.array([self._known[h.tobytes()] for h in bandwidths])

    @cached_property
    def _known(self) -> dict[bytes, list[float]]:
        return {}

    @cached_property
    def _order(self) -> Floats:
        at = self.sample.x[self.scored]
        return fast.nearby(at, self.sample.x.std(axis=0)[None])

    def _from_sums(self, bandwidths: Floats) -> tuple[Floats, Booleans]:
        """Return for each h the deleted fits, the fits and the leverages, and the doubtful fits."""
        sample, k = self.sample.stacked(), count(bandwidths.shape[1], self.degree)
        y, weights, at = sample.columns[Y], sample.columns.get(WEIGHTS), self.sample.x[self.scored]
        found = np.empty((len(bandwidths), 3, len(at)))
        doubtful = np.empty((len(bandwidths), 2, len(at)), bool)
        windows = fast.Windows(self.kernel, self.degree, at, bandwidths[:, None], self._order)
        for rows, boxes in windows.pieces(len(bandwidths)):
            own = self.scored[boxes.points]
            weight = np.ones(1) if weights is None else weights[0, own]
            moments = fast.BoxMoments(boxes, sample.x, [y], weights, left_out=own)
            deleted = moments.solve([k], [0])
            moments.add_at_centre(weight, y[0, own])
            whole = moments.solve([k], [0])
            values = deleted.values[0, 0], whole.values[0, 0], weight * whole.rho[0, 0]
            found[rows, :, boxes.points] = np.stack(values, axis=1)
            doubtful[rows, :, boxes.points] = np.stack([deleted.doubtful[0], whole.doubtful[0]], 1)
        return found, doubtful

    def _settled(self, h: Floats, found: Floats, doubtful: Booleans) -> list[float]:
        """Return the errors at h. After one row without a fit, the others no longer matter."""
        deleted, fitted, leverages = found
        if not np.isnan(fitted[~doubtful[1]]).any():
            self._settle_fits(h, doubtful[1], fitted, leverages)
        # A row need really be left out only where 1 - leverage may have cancelled.
        follows = doubtful[0] & ~np.isnan(fitted) & (leverages < _MOST_LEVERAGE)
        own, unsure = (leverages * self._of_scored[Y])[follows], doubtful[0] & ~follows
        deleted[follows] = (fitted[follows] - own) / (1 - leverages[follows])
        if not np.isnan(deleted[~unsure]).any():
            self._settle_deleted(h, unsure, deleted)
        trace = np.nan if np.isnan(fitted).any() else leverages.sum()
        return [self._mean_square(fitted), self._mean_square(deleted), trace, len(self.scored)]

    def _settle_fits(self, h: Floats, unsure: Booleans, fitted: Floats, leverages: Floats) -> None:
        """One plain fit serves all the rows at an x."""
        x, left = self.sample.x[self.scored], np.flatnonzero(unsure)
        while len(left) and (fit := self._fit(self.sample, self.scored[left[0]], h)):
            is_tied = (x[left] == fit.at).all(axis=1)
            tied, left = left[is_tied], left[~is_tied]
            fitted[tied] = fit.coefficients[0]
            leverages[tied] = fit.leverages[fit.rows.searchsorted(self.scored[tied])]

    def _settle_deleted(self, h: Floats, unsure: Booleans, deleted: Floats) -> None:
        for k in np.flatnonzero(unsure):
            others = self.sample.rows(np.delete(np.arange(len(self.sample)), self.scored[k]))
            if (fit := self._fit(others, self.scored[k], h)) is None:
                return
            deleted[k] = fit.coefficients[0]
