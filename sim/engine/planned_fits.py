"""Every built-in fit at a fixed h that shares a kernel, from one pass over each sample.

The sums carry three channels: ones, m(X) and the noise. So each fit comes with its noise-free
counterpart, and with the control variate, which is that counterpart's linearisation about the
population moments M and the population fit b:

    control = s e_v' M^-1 (T - S b) / n,    where s = v!/h^v.

It has mean zero, and is a weighted sum of the moments S_j and T_j, with weights known in advance.
"""

from typing import NamedTuple

import numpy as np

from analysis.theory.population import Population
from estimators.compiled import Booleans, Floats, Indices, Integers, Size, compiled, size
from estimators.fast.direct import direct_fits
from estimators.fast.quads import row_of, scratch_numbers, scratch_row
from estimators.fast.segment_plan import SegmentPlan, plan_segments
from estimators.fast.segment_sums import Workspace, sum_sample, window_moments, workspace
from estimators.fast.solver import MASS, S, T, copy_row, is_trusted, solve, stray_mass
from estimators.kernels import AT, LOWER, UPPER, H, Kernel, Shape, derivative_scale
from sim.data.streams import Batch
from sim.study.cells import Curve

_SIGNAL, _NOISE = T, T + 1
"""The lanes of the two responses."""


class Estimates(NamedTuple):
    """For each replication and cell. NaN where the fit does not exist."""

    errors: Floats
    noise_free: Floats
    controls: Floats


class Readout(NamedTuple):
    """What to read from the fits. Each array has an entry for each cell, in order of window."""

    column: Indices
    degree: Indices
    derivative: Indices
    scale: Floats
    """v!/h^v, with the sign of the fit."""
    truth: Floats
    control_of_S: Floats
    """The control's weights on S_0 to S_2p."""
    control_of_T: Floats
    """Those on T_0 to T_p."""


class Part(NamedTuple):
    """One fit at each x of a curve: the whole estimate, or one side of a jump."""

    curve: Curve
    sign: float
    side: int
    first: int
    """Its first column. The two sides of a jump have columns of their own, which are then added."""
    truth: Floats
    population: Population | None


class FixedFits:
    def __init__(self, parts: list[Part], n: int, span: tuple[float, float], level: float) -> None:
        """X lies within `span`. `level` is taken from m(X), so that the sums keep its variation."""
        smoothers = [part.curve.estimator.smoother for part in parts]
        self.kernel, self.degree = smoothers[0].kernel, max(one.degree for one in smoothers)
        self.parts, self.span, self.n, self.level = parts, span, n, level
        # Ordered by h and then x, so that neighbours read neighbouring rows of sums.
        windows = np.concatenate([part.curve.windows(part.side) for part in parts])
        self.order = order = np.lexsort([windows[:, key] for key in (UPPER, LOWER, AT, H)])
        windows = windows[order]
        firsts = np.flatnonzero(np.append(True, (windows[1:] != windows[:-1]).any(axis=1)))
        self.windows = windows[firsts]
        self.starts = np.append(firsts, len(windows)).astype(np.uint32)
        """Window w serves the entries from starts[w] to starts[w + 1] of the readout."""
        fields = zip(*map(self._readout_of, parts))
        self.readout = Readout._make(np.concatenate(field)[order] for field in fields)
        self.plan = plan_segments(self.kernel, self.degree, self.windows, span, n)

    def _readout_of(self, part: Part) -> Readout:
        curve, population = part.curve, part.population
        p, v = curve.estimator.smoother.degree, curve.estimator.smoother.derivative
        count, scale = len(curve.x), part.sign * derivative_scale(v, curve.h)
        of_S, of_T = np.zeros((count, 2 * self.degree + 1)), np.zeros((count, self.degree + 1))
        if population:
            b = population.coefficients - self.level * np.eye(p + 1)[0]
            row = scale[:, None] * population.inverse_row / self.n
            of_T[:, : p + 1] = row
            for j in range(p + 1):
                of_S[:, j : j + p + 1] -= row * b[:, j, None]
            unknown = ~np.isfinite(of_S).all(axis=1)
            of_S[unknown] = of_T[unknown] = 0
        return Readout(
            column=np.arange(part.first, part.first + count, dtype=np.uint32),
            degree=np.full(count, p, np.uint32),
            derivative=np.full(count, v, np.uint32),
            scale=scale,
            truth=np.nan_to_num(part.truth) - (0 if v else part.sign * self.level),
            control_of_S=of_S,
            control_of_T=of_T,
        )

    def workspace(self) -> Workspace:
        return workspace(self.plan, self.degree)

    def fill(self, batch: Batch, work: Workspace, out: Estimates, wanted: Integers) -> Floats:
        """Write this kernel's columns of `out`. Returns the moments of the `wanted` rows."""
        kept = np.empty((len(wanted), len(self.windows), 2 * self.degree + 2, 4))
        data = batch.x, batch.signal - self.level if self.level else batch.signal, batch.noise
        doubtful = np.zeros((len(batch.x), len(self.readout.column)), dtype=bool)
        sizes = size(self.degree + 1), size(self.plan.series.shape[1])
        cells, stray = (self.starts, self.readout), stray_mass(self.kernel, self.n)
        if _fit(self.plan, *cells, *data, work, stray, out, doubtful, wanted, kept, *sizes):
            rows = np.flatnonzero(doubtful.any(axis=1))
            order = np.argsort(batch.x[rows], axis=1)
            _refit(*cells, self.windows, self.kernel.shape, *data, rows, order, out, doubtful)
        return kept


def by_kernel(
    parts: list[Part], n: int, span: tuple[float, float], level: float
) -> list[FixedFits]:
    groups: dict[Kernel, list[Part]] = {}
    for part in parts:
        groups.setdefault(part.curve.estimator.smoother.kernel, []).append(part)
    return [FixedFits(group, n, span, level) for group in groups.values()]


@compiled
def _fit(
    plan: SegmentPlan,
    starts: Indices,
    readout: Readout,
    x: Floats,
    signal: Floats,
    noise: Floats,
    work: Workspace,
    stray: float,
    out: Estimates,
    doubtful: Booleans,
    wanted: Integers,
    kept: Floats,
    coefficient_count: Size,
    term_count: Size,
) -> bool:
    """Fit from the moments, and mark the cells that need the direct fit. Returns if any do.

    x, signal and noise have a replication in each row, as `out` and `doubtful` have. The moments
    of the `wanted` rows, which rise, are copied to `kept`.
    """
    size, Q = len(coefficient_count), len(term_count)
    J = 2 * size - 1
    moments, b, condition = scratch_row(), scratch_row(), scratch_numbers()
    any_doubt, copied = False, 0
    for r in range(len(x)):
        sum_sample(plan, x[r], signal[r], noise[r], work, J + Q - 1)
        is_wanted = copied < len(wanted) and wanted[copied] == r
        for w in range(len(plan.starts) - 1):
            window_moments(plan, row_of(work.table), w, J, Q, moments)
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
    starts: Indices,
    readout: Readout,
    windows: Floats,
    shape: Shape,
    x: Floats,
    signal: Floats,
    noise: Floats,
    rows: Integers,
    order: Integers,
    out: Estimates,
    doubtful: Booleans,
) -> None:
    """Fit the doubtful cells directly. `order` sorts each of the replications in `rows`."""
    ordered, responses = np.empty(x.shape[1]), np.empty((2, x.shape[1]))
    no_weights, no_skips = np.empty(0), np.empty(0, np.int64)
    for position, r in enumerate(rows):
        for i, source in enumerate(order[position]):
            ordered[i] = x[r, source]
            responses[0, i], responses[1, i] = signal[r, source], noise[r, source]
        for w in range(len(windows)):
            for k in range(starts[w], starts[w + 1]):
                if doubtful[r, k]:
                    p, v, window = (
                        np.int64(readout.degree[k]),
                        readout.derivative[k],
                        windows[w : w + 1],
                    )
                    b, _ = direct_fits(ordered, responses, no_weights, window, no_skips, shape, p)
                    of_signal, of_noise = b[0, 0, v], b[0, 1, v]
                    column, scale = readout.column[k], readout.scale[k]
                    out.noise_free[r, column] = scale * of_signal - readout.truth[k]
                    out.errors[r, column] = out.noise_free[r, column] + scale * of_noise
