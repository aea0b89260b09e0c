"""Fits at bandwidths that are known in advance, for one kernel, from one pass over each sample.

The sums carry three channels: ones, m(X) and the noise. So each fit comes with its noise-free
counterpart, and with a control variate, which is a given weighted sum of the moments.
"""

from typing import Any, NamedTuple

import numpy as np

from estimators.compiled import Size, compiled, size
from estimators.fast.direct import NO_ROW, as_window, fit_directly, project
from estimators.fast.quads import borrowed, row_of, scratch_numbers, scratch_row
from estimators.fast.segment_plan import SegmentPlan, plan_segments
from estimators.fast.segment_sums import Workspace, sum_sample, window_moments, workspace
from estimators.fast.solver import MASS, S, T, copy_row, is_trusted, solve, stray_mass
from estimators.kernels import AT, LOWER, UPPER, H, Kernel, Shape
from estimators.types import Booleans, Floats, Indices, Integers

_SIGNAL, _NOISE = T, T + 1
"""The lanes of the two responses."""


class PlannedErrors(NamedTuple):
    """The errors of planned fits, each array of shape (samples, fits). NaN marks a failed fit."""

    errors: Floats
    noise_free: Floats
    """The errors of the same fits to m(X)."""
    controls: Floats


class Readout(NamedTuple):
    """What to read from the fits. Each array has an entry for each estimate."""

    column: Indices
    """The column of `PlannedErrors` in which the estimate goes."""
    degree: Indices
    derivative: Indices
    scale: Floats
    """The factor v!/h^v that turns a coefficient into a derivative, with the fit's sign."""
    truth: Floats
    control_of_S: Floats
    """The control's weights on S_0 to S_2p."""
    control_of_T: Floats
    """The control's weights on T_0 to T_p."""


class PlannedFits:
    """The plan for some estimates, each in a window (at, h, lower, upper), on samples of size n.

    X lies within `span`.
    """

    def __init__(
        self, kernel: Kernel, windows: Floats, readout: Readout, span: tuple[float, float], n: int
    ) -> None:
        self.kernel, self.degree, self.span, self.n = kernel, int(readout.degree.max()), span, n
        # Ordered by h and then x, so that neighbours read neighbouring rows of sums.
        self.order = np.lexsort([windows[:, key] for key in (UPPER, LOWER, AT, H)])
        windows, self.readout = windows[self.order], Readout(*(a[self.order] for a in readout))
        firsts = np.flatnonzero(np.append(True, (windows[1:] != windows[:-1]).any(axis=1)))
        self.windows = windows[firsts]
        self.reach = windows[:, LOWER].min(), windows[:, UPPER].max()
        self.starts = np.append(firsts, len(windows)).astype(np.uint32)
        """Window w serves the entries from starts[w] to starts[w + 1] of the readout."""
        self._plan = plan_segments(kernel, self.degree, self.windows, span, n)
        self._idle: list[Workspace] = []

    def fill(
        self, x: Floats, signal: Floats, noise: Floats, out: PlannedErrors, wanted: Integers
    ) -> Floats:
        """Write this plan's columns of `out`, and return the moments of the `wanted` samples.

        x, signal and noise have a sample in each row. Several threads may call this at once.
        """
        try:
            work = self._idle.pop()
        except IndexError:
            work = workspace(self._plan, self.degree)
        kept = _Kept(wanted, np.empty((len(wanted), len(self.windows), 2 * self.degree + 2, 4)))
        doubtful = np.zeros((len(x), len(self.readout.column)), dtype=bool)
        draws = _Draws(np.ascontiguousarray(x), signal, noise)
        stray = stray_mass(self.kernel, self.n)
        sizes = size(self.degree + 1), self._plan.term_count
        reading = _Reading(self.starts, self.readout, stray, *sizes)
        if _fit(self._plan, reading, draws, work, out, doubtful, kept):
            for r in np.flatnonzero(doubtful.any(axis=1)).tolist():
                order = self.sorted_rows(x[r])
                ordered = _Draws(x[r, order], signal[r, order], noise[r, order])
                own = out.errors[r], out.noise_free[r]
                _refit(self.windows, self.kernel.shape, reading, ordered, doubtful[r], *own)
        self._idle.append(work)
        return kept.moments

    def sorted_rows(self, x: Floats) -> Integers:
        """Return the rows within reach in order of x. The rest have no say in the order of ties."""
        rows = np.flatnonzero((self.reach[0] <= x) & (x < self.reach[1]))
        return rows[np.argsort(x[rows])]


class _Draws(NamedTuple):
    x: Floats
    signal: Floats
    noise: Floats


class _Reading(NamedTuple):
    starts: Indices
    readout: Readout
    stray: float
    coefficient_count: Size
    term_count: Size


class _Kept(NamedTuple):
    rows: Integers
    """The samples whose moments are wanted, in rising order."""
    moments: Floats


@compiled
def _fit(
    plan: SegmentPlan,
    reading: _Reading,
    draws: _Draws,
    work: Workspace,
    out: PlannedErrors,
    doubtful: Booleans,
    keeping: _Kept,
) -> bool:
    """Fit from the moments, and mark the estimates that need the direct fit. Return if any do."""
    starts, readout, stray, coefficient_count, term_count = reading
    (x, signal, noise), (wanted, kept), plan, work = borrowed((draws, keeping, plan, work))
    size, Q = len(coefficient_count), len(term_count)
    J = 2 * size - 1
    moments, b, condition = scratch_row(), scratch_row(), scratch_numbers()
    any_doubt, copied = False, 0
    for r in range(len(x)):
        sum_sample(plan, x[r], signal[r], noise[r], work, J + Q - 1)
        is_wanted = copied < len(wanted) and wanted[copied] == r
        for w in range(len(starts) - 1):
            window_moments(plan.assembly, row_of(work.table), w, J, Q, moments)
            if is_wanted:
                copy_row(row_of(kept) + (copied * kept.shape[1] + w) * (J + 1), moments, J + 1)
            solve(moments, size, stray, b, condition)
            for k in range(np.uint64(starts[w]), np.uint64(starts[w + 1])):
                column, p, control = readout.column[k], readout.degree[k], 0.0
                for j in range(J):
                    control += readout.control_of_S[k, j] * moments[j][S]
                for j in range(size):
                    control += readout.control_of_T[k, j] * moments[j][_SIGNAL]
                fit = b[np.int64(p) * size + readout.derivative[k]] * readout.scale[k]
                noise_free = fit[_SIGNAL] - readout.truth[k]
                if not is_trusted(condition[p]):
                    noise_free = np.nan
                    if moments[J][MASS] > p or stray > 0:
                        doubtful[r, k] = any_doubt = True
                out.errors[r, column] = noise_free + fit[_NOISE]
                out.noise_free[r, column] = noise_free
                out.controls[r, column] = control
        copied += is_wanted
    return any_doubt


@compiled
def _refit(
    windows: Floats,
    shape: Shape,
    reading: _Reading,
    sample: _Draws,
    doubtful: Booleans,
    errors: Floats,
    noise_free: Floats,
) -> None:
    """Make one sorted sample's doubtful estimates by the direct fit."""
    (x, signal, noise), starts, readout = sample, reading.starts, reading.readout
    for w in range(len(windows)):
        for k in range(starts[w], starts[w + 1]):
            if not doubtful[k]:
                continue
            p: Any = np.int64(readout.degree[k])  # One type, so that the fit compiles once.
            v, column = readout.derivative[k], readout.column[k]
            fit = fit_directly(x, signal, x[:0], as_window(windows[w]), shape, p, NO_ROW)
            if len(fit.Q) > p:
                inside = noise[fit.first : fit.first + len(fit.root)]
                of_noise = project(fit.Q, fit.C, fit.root, inside)[0][v]
                noise_free[column] = readout.scale[k] * fit.b[v] - readout.truth[k]
                errors[column] = noise_free[column] + readout.scale[k] * of_noise
