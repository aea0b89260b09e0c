"""One term's estimates, with each row's score and the sandwich variance, from the plain fit.

A pilot fit, one degree higher and at a bandwidth b, estimates the next coefficient as sum g_i Y_i.
The fit's bias is about that coefficient times A = sum l_i ((X_i - x)/b)^(p + 1). Taking it off
leaves another linear estimate, whose influences are

    r_i = l_i - A g_i.

The variance of that estimate is taken from the pilot's residuals. With a pilot, the variances of
both the corrected and the ordinary estimate use the rows in the wider of the two windows.

References
----------
Calonico, S., Cattaneo, M. D. and Titiunik, R. (2014). Robust nonparametric confidence intervals for
regression-discontinuity designs. Econometrica 82(6), 2295-2326.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators import fast
from estimators.estimands import TermFits
from estimators.fast import GroupTotals, TermEstimates
from estimators.fits import several
from estimators.fits.least_squares import WindowFit, fit_window, rows_in_window
from estimators.inference.variances import Variance, WindowRows
from estimators.monomials import position
from estimators.sample import CLUSTER, Sample, Samples
from estimators.types import Floats, Integers

_ROOM_POWERS = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}
"""The variances that sums in boxes give, with the power of 1 - leverage that each divides by."""


def sandwich_for(
    samples: Samples, variance: Variance, plans: fast.Plans | None = None
) -> "fast.Sandwich | PlainSandwich":
    """Prepare sorted samples for one kind of variance, by the compiled route if that claims it."""
    if variance.compiled_as and fast.claims(samples):
        return fast.Sandwich(samples, variance.compiled_as, plans)
    if variance.compiled_as in _ROOM_POWERS:
        return BoxSandwich(samples, variance, plans)
    return PlainSandwich(samples, variance)


class Influence(NamedTuple):
    """An estimate of one coefficient, as the sum of `weights` times the response in `rows`."""

    rows: Integers
    weights: Floats
    fit: WindowFit
    """The fit whose residuals go with it."""


def influence(sample: Sample, fits: TermFits, r: int, w: int, corrected: bool) -> Influence | None:
    """Return each row's influence on the estimate at point w, or None if there is no estimate."""
    kernel, degree, term = fits.kernel, fits.degree, fits.term
    (at, h), (_, b) = fits.window(r, w), fits.window(r, w, pilot=True)
    if not (b > 0).all() or (fit := fit_window(sample, kernel, degree, term, at, h)) is None:
        return None
    rows = rows_in_window(sample, kernel, at, np.maximum(h, b), term.side)
    weights = _spread(fit.L[position(term.orders(len(at)))], fit.rows, rows)
    if not corrected:
        return Influence(rows, weights, fit)
    if (pilot := fit_window(sample, kernel, degree + 1, term, at, b)) is None:
        return None
    highest = pilot.powers.sum(axis=1) == degree + 1
    A = weights @ pilot.monomials(sample.x[rows])[:, highest]
    return Influence(rows, weights - _spread(A @ pilot.L[highest], pilot.rows, rows), pilot)


def _spread(values: Floats, own_rows: Integers, rows: Integers) -> Floats:
    """Return values that belong to some of the rows, with zeros for the others."""
    everywhere = np.zeros(len(rows))
    everywhere[rows.searchsorted(own_rows)] = values
    return everywhere


@dataclass(frozen=True, eq=False)
class PlainSandwich:
    """Sorted samples, and the variance to estimate on them."""

    samples: Samples
    variance: Variance

    def window_by_window(self, fits: TermFits, corrected: bool = False) -> TermEstimates:
        """Estimate the term's coefficient, and its variance, at each point of each sample."""
        found = TermEstimates(*np.full((3, len(self.samples), len(fits.at)), np.nan))
        for r in range(len(self.samples)):
            for w in range(len(fits.at)):
                self._enter(found, fits, r, w, corrected)
        return found

    def estimates(self, fits: TermFits, corrected: bool = False) -> TermEstimates:
        """Estimate the term's coefficient and its variance. `next_power` may be left NaN."""
        return self.window_by_window(fits, corrected)

    def _enter(self, found: TermEstimates, fits: TermFits, r: int, w: int, corrected: bool) -> None:
        """Write the entries for point w of sample r, if it has an estimate."""
        sample, (at, h) = self.samples[r], fits.window(r, w)
        if own := influence(sample, fits, r, w, corrected):
            y, groups = sample.columns[fits.term.response], self.variance.groups(sample, 0)
            u = (sample.x[own.rows, 0] - at[0]) / h[0]
            totals = np.bincount(groups[own.rows], self._scores(sample, fits, own))
            found.coefficient[r, w] = own.weights @ y[own.rows]
            found.variance[r, w] = totals @ totals
            found.next_power[r, w] = own.weights @ u ** (fits.degree + 1)

    def add_scores(
        self, fits: TermFits, r: int, points: Integers, corrected: bool, into: GroupTotals
    ) -> None:
        """Add the scores l_i e_i at some points of sample r to the totals of their groups."""
        for w, slope, totals in zip(points, into.slopes, into.totals):
            own = influence(self.samples[r], fits, r, w, corrected)
            assert own
            groups = into.group_of[own.rows]
            np.add.at(totals, groups, slope * self._scores(self.samples[r], fits, own))
            into.span[:] = min(into.span[0], groups.min()), max(into.span[1], groups.max() + 1)

    def _scores(self, sample: Sample, fits: TermFits, own: Influence) -> Floats:
        inside, fit = sample.rows(own.rows), own.fit
        y, clusters = inside.columns[fits.term.response], inside.columns.get(CLUSTER)
        residuals = y - fit.monomials(inside.x) @ fit.coefficients
        # A fit to as many units as it has coefficients passes through the mean of each.
        groups, k = self.variance.groups(sample, 0)[fit.rows], len(fit.powers)
        units = np.column_stack([sample.x[fit.rows], groups])
        if len(np.unique(groups)) <= k and len(np.unique(units, axis=0)) == k:
            residuals = np.full(len(y), np.nan)
        room = 1 - _spread(fit.leverages, fit.rows, own.rows)
        window = WindowRows(
            x=inside.x,
            y=y,
            residuals=residuals,
            room=np.where(room > fast.LEAST_ROOM, room, np.nan),
            parameters=len(fit.powers),
            clusters=clusters,
            edge=fits.kernel.edge,
        )
        return own.weights * self.variance.residuals(window)


@dataclass(frozen=True, eq=False)
class BoxSandwich(PlainSandwich):
    """Takes what it can from the compiled sums for several regressors, and the rest plainly."""

    plans: fast.Plans | None

    def estimates(self, fits: TermFits, corrected: bool = False) -> TermEstimates:
        if not self._claims(fits):
            return self.window_by_window(fits, corrected)
        made = self.plans.made if self.plans else {}
        if fits.degree not in made:
            made[fits.degree] = several.windows_of(fits)
        found = TermEstimates(*np.full((3, len(self.samples), len(fits.at)), np.nan))
        v, doubtful = position(fits.term.orders(fits.at.shape[1])), np.isnan(found.variance)
        for place, moments, solved in several.solved_pieces(self.samples, fits, made[fits.degree]):
            variance = moments.sandwich(solved, v, self._room_power) * self._factor(moments)
            has_spare = moments.rows > len(solved.values)
            found.coefficient[place] = solved.values[v, 0]
            found.variance[place] = np.where(has_spare, variance, np.nan)
            doubtful[place] = solved.doubtful[v] | (has_spare & np.isnan(variance))
        for r, w in np.argwhere(doubtful):
            self._enter(found, fits, r, w, corrected)
        return found

    def add_scores(
        self, fits: TermFits, r: int, points: Integers, corrected: bool, into: GroupTotals
    ) -> None:
        trusted = np.zeros(len(points), bool)
        if self._claims(fits):
            h = fits.h[r, points] if fits.h.shape[1] > 1 else fits.h[r]
            own, sample = fits._replace(at=fits.at[points], h=h[None]), self.samples[r].stacked()
            v, windows = position(fits.term.orders(h.shape[1])), several.windows_of(own)
            scores = np.empty((len(points), len(into.group_of)))
            for (_, w), moments, solved in several.solved_pieces(sample, own, windows):
                (trusted[w],) = ~np.isnan(moments.sandwich(solved, v, self._room_power))
                factor = into.slopes[w] * np.sqrt(self._factor(moments))
                scores[w] = (moments.scores(solved, v, self._room_power) * factor).T
            scores[~trusted] = 0.0
            rows = slice(into.group_of[0], into.group_of[-1] + 1)  # Each is a group by itself.
            into.totals[:, rows] += scores
            into.span[:] = min(into.span[0], rows.start), max(into.span[1], rows.stop)
        for k in np.flatnonzero(~trusted):
            one = into._replace(slopes=into.slopes[k:], totals=into.totals[k:])
            super().add_scores(fits, r, points[k : k + 1], corrected, one)

    def _claims(self, fits: TermFits) -> bool:
        return fits.b is None and fast.boxes_claim(self.samples, fits.term.side)

    @property
    def _room_power(self) -> int:
        return _ROOM_POWERS[str(self.variance.compiled_as)]

    def _factor(self, moments: fast.BoxMoments) -> Floats | float:
        """Return the factor on each window's variance, which is 1 but for hc1."""
        spare = np.maximum(moments.rows - len(moments.products), 1)
        return moments.rows / spare if self.variance.compiled_as == "hc1" else 1.0
