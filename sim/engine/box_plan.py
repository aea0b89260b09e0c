"""The plan for least squares at fixed h in several regressors, from the moments of boxes.

With a the population's row v of M^-1, and b its fit, the controls of `planned` and of
`estimators.fast.given_x` are weighted sums of the moments S, T and U.
"""

from typing import NamedTuple

import numpy as np

from estimators.estimands import Term
from estimators.fast import BoxMoments, Solved, Windows
from estimators.fits.least_squares import fit_window, rows_of_side
from estimators.kernels import Kernel
from estimators.monomials import count, partial_scale, position, products
from estimators.sample import TREATED, Samples, Y
from estimators.types import Floats, Integers
from sim.data.streams import Batch
from sim.engine.parts import Part, Planned


class _Controls(NamedTuple):
    """The weights of the two controls on the moments, with a last axis for the windows."""

    of_S: Floats
    of_T: Floats
    variance_of_S: Floats
    variance_of_U: Floats
    variance_constant: Floats


class BoxPlan:
    """Fits parts that share a kernel and a side. Each distinct window is summed once for all."""

    reach = -np.inf, np.inf

    def __init__(self, kernel: Kernel, parts: list[Part], n: int, offset: float) -> None:
        self.kernel, self.side, self.d = kernel, parts[0].term.side, parts[0].h.shape[1]
        every = np.concatenate([np.hstack([part.curve.x, part.h]) for part in parts])
        distinct, window_of = np.unique(every, axis=0, return_inverse=True)
        at, h = np.hsplit(distinct, 2)
        self.windows = Windows(kernel, max(part.degree for part in parts), at, h[None])
        self.at, self.h = at[self.windows.order], h[self.windows.order]
        slots = np.unique(self.windows.order, return_index=True)[1][window_of.ravel()]
        slots_of = np.split(slots, len(parts))

        keys = [(part.degree, position(part.term.orders(self.d))) for part in parts]
        self.wanted = list(dict.fromkeys(keys))
        """The degree of each fit that is read, and the position of its coefficient."""
        self.controls = [
            self._controls(
                [one for *one, own in zip(parts, slots_of, keys) if own == key], n, offset
            )
            for key in self.wanted
        ]
        readings = np.repeat([self.wanted.index(key) for key in keys], len(parts[0].h))
        self.entries = readings * len(self.at) + slots
        scales = [part.sign * partial_scale(part.term.orders(self.d), part.h) for part in parts]
        self.scale, self.truth = np.concatenate(scales), np.concatenate([p.truth for p in parts])
        columns = np.concatenate([part.columns for part in parts])
        is_run = (np.diff(columns) == 1).all()
        self.columns = slice(columns[0], columns[-1] + 1) if is_run else columns

    def fill(self, batch: Batch, rows: Integers, of_y: Floats, out: Planned) -> None:
        columns = {Y: batch.signal} | ({} if batch.treated is None else {TREATED: batch.treated})
        samples = Samples(batch.x, columns, 0.0, is_sorted=False)
        means = np.zeros((3, len(samples), len(self.wanted), len(self.at)))
        variances = np.zeros((2, len(rows), *means.shape[2:]))
        doubtful = np.empty(means.shape[1:], bool)
        sizes, positions = zip(*((count(self.d, degree), v) for degree, v in self.wanted))
        for some, boxes in self.windows.pieces(len(samples)):
            own, slots = samples.some(some), boxes.slots
            responses = batch.noise[some], batch.signal[some]
            moments = BoxMoments(boxes, own.x, responses, used=rows_of_side(own, self.side))
            solved = moments.solve(sizes, positions)
            means[:2, some, :, slots] = solved.values.transpose(1, 2, 0, 3)
            doubtful[some, :, slots] = solved.doubtful.swapaxes(0, 1)
            for k, control in enumerate(self.controls):
                if control:
                    of_S = _weighted(control.of_S[:, slots], moments.S)
                    means[2, some, k, slots] = of_S + _weighted(
                        control.of_T[:, slots], moments.T[1]
                    )
            first, stop = rows.searchsorted([some.start, some.stop])
            if first < stop:
                chosen, into = rows[first:stop] - some.start, variances[:, first:stop, :, slots]
                self._variances(moments, solved, chosen, of_y[first:stop], into)
        for r, k, w in np.argwhere(doubtful) if doubtful.any() else ():
            (degree, v), term = self.wanted[k], Term(self.side)
            if fit := fit_window(samples[r], self.kernel, degree, term, self.at[w], self.h[w]):
                means[:2, r, k, w] = fit.L[v] @ batch.noise[r, fit.rows], fit.coefficients[v]
                for j in np.flatnonzero(rows == r):
                    variances[0, j, k, w] = fit.L[v] ** 2 @ of_y[j, fit.rows]
        of_noise, of_signal, controls = self._read(means, self.scale)
        of_signal -= self.truth
        of_noise += of_signal
        found = of_noise, of_signal, controls, *self._read(variances, self.scale**2)
        for values, own_values in zip(out, found):
            values[:, self.columns] = own_values

    def _read(self, values: Floats, scale: Floats) -> Floats:
        """Turn the last two axes, of the fits and the windows, into one of the parts' entries."""
        flat = values.reshape(*values.shape[:2], len(self.wanted) * len(self.at))
        found = flat.take(self.entries, axis=2)
        return np.multiply(found, scale, out=found)

    def _variances(
        self, moments: BoxMoments, solved: Solved, chosen: Integers, of_y: Floats, out: Floats
    ) -> None:
        """Write q = rho'U rho and its control, for some of the samples whose moments these are."""
        U, S, slots = (
            moments.of_squared_kernel(chosen, of_y),
            moments.S[:, chosen],
            moments.boxes.slots,
        )
        for k, ((degree, _), control) in enumerate(zip(self.wanted, self.controls)):
            places = products(self.d, degree)
            rho = solved.rho[k, : len(places)][:, chosen]
            q = sum(a * np.einsum("asw,asw->sw", rho, U[row]) for a, row in zip(rho, places))
            out[0, :, k] = np.where(np.isnan(solved.values[k, 0, chosen]), np.nan, q)
            if control:
                out[1, :, k] = control.variance_constant[slots]
                out[1, :, k] += _weighted(control.variance_of_U[:, slots], U)
                out[1, :, k] += _weighted(control.variance_of_S[:, slots], S)

    def _controls(self, parts: list[list], n: int, offset: float) -> _Controls | None:
        """Return the controls of one fit, given its parts and their windows. Some may have none."""
        places = products(self.d, parts[0][0].degree)
        a, b, AVa = np.zeros((3, len(places), len(self.at)))
        aVa = np.zeros(len(self.at))
        for part, slots in parts:
            if population := part.population:
                vectors = population.inverse_row, population.coefficients, population.noise_row
                known = np.isfinite(np.column_stack([*vectors, population.noise_variance])).all(
                    axis=1
                )
                own, s = slots[known], partial_scale(part.term.orders(self.d), part.h[known])
                a[:, own], b[:, own], AVa[:, own] = (values[known].T for values in vectors)
                aVa[own] = population.noise_variance[known] / s**2
        b[0] -= offset

        def times_a(other: Floats) -> Floats:
            """Return the weights on the moments that give a' (their matrix) other."""
            weights = np.zeros((places.max() + 1, len(self.at)))
            for one, row in zip(a, places):
                weights[row] += one * other
            return weights

        if not a.any():
            return None
        return _Controls(
            -times_a(b) / n, a / n, -2 * times_a(AVa) / n**2, times_a(a) / n**2, aVa / n
        )


def _weighted(weights: Floats, moments: Floats) -> Floats:
    """Return the weighted sum of the first moments, of shape (samples, windows)."""
    return np.einsum("mw,msw->sw", weights, moments[: len(weights)])
