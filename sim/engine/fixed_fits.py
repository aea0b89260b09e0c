"""Every built-in fit at a fixed h that shares a kernel, from one pass over each sample.

The sums carry three channels: ones, m(X) and the noise. So each fit comes with its noise-free
counterpart, and with the control variate: that counterpart's linearisation about the population
moments, e_v' M^-1 (T - S b) / n, which has mean zero.
"""

from typing import NamedTuple

import numpy as np

from analysis.theory.population import Population
from estimators.compiled import Booleans, Floats, Indices, Integers, Size, compiled, size
from estimators.core.segment_plan import SegmentPlan, plan_segments
from estimators.core.segment_sums import fill_table, scatter, window_moments, workspace
from estimators.core.direct import direct_fits
from estimators.core.locator import BLOCK, locate
from estimators.core.quads import quad, row_of, scratch_numbers, scratch_row
from estimators.core.solver import TRUSTED, solve, stray_mass
from estimators.kernels import Kernel, Shape, derivative_scale
from sim.data.streams import Batch
from sim.study.cells import Curve


class Estimates(NamedTuple):
    """For each replication and cell. NaN where the fit does not exist."""

    errors: Floats
    noise_free: Floats
    controls: Floats


class _Readout(NamedTuple):
    """The cells, in the order of their windows."""

    starts: Indices
    cells: Indices
    """(column, degree, derivative)."""
    numbers: Floats
    """(v!/h^v, truth, the control's coefficients of S_0 to S_2p, and of T_0 to T_p)."""


class FixedFits:
    def __init__(
        self,
        kernel: Kernel,
        curves: list[Curve],
        populations: list[Population],
        n: int,
        span: tuple[float, float],
        level: float,
    ) -> None:
        """X lies within `span`. `level` is taken from m(X), so that the sums keep its variation."""
        self.kernel, self.n, self.level = kernel, n, level
        self.degree = P = max(curve.estimator.smoother.degree for curve in curves)
        windows, cells, numbers = [], [], []
        for curve, population in zip(curves, populations):
            smoother, count = curve.estimator.smoother, len(curve.x)
            p, v = smoother.degree, smoother.derivative
            windows.append(curve.windows)
            cells.append(np.column_stack([curve.first + np.arange(count), [[p, v]] * count]))
            table = np.zeros((count, 3 * P + 4))
            table[:, 0], table[:, 1] = derivative_scale(v, curve.h), np.nan_to_num(curve.truth)
            if v == 0:
                table[:, 1] -= level
            coefficients = population.coefficients - level * np.eye(p + 1)[0]
            row = table[:, :1] * population.inverse_row / n
            table[:, 2 * P + 3 :][:, : p + 1] = row
            for j in range(p + 1):
                table[:, 2 + j :][:, : p + 1] -= row * coefficients[:, j, None]
            table[~np.isfinite(table).all(axis=1), 2:] = 0
            numbers.append(table)
        # Ordered by h and then x, so that neighbours read neighbouring rows of sums.
        distinct, which = np.unique(
            np.concatenate(windows)[:, [1, 0, 2, 3]], axis=0, return_inverse=True
        )
        self.windows = np.ascontiguousarray(distinct[:, [1, 0, 2, 3]])
        order = np.argsort(which.ravel(), kind="stable")
        starts = np.searchsorted(which.ravel()[order], np.arange(len(distinct) + 1))
        self.readout = _Readout(
            starts.astype(np.uint32),
            np.concatenate(cells)[order].astype(np.uint32),
            np.concatenate(numbers)[order],
        )
        self.plan = plan_segments(kernel, P, self.windows, span, n)

    def workspace(self) -> tuple[Floats, Floats]:
        return workspace(self.plan, self.degree)

    def fill(self, batch: Batch, scratch: tuple[Floats, Floats], out: Estimates) -> None:
        """Write this kernel's columns of `out`."""
        _, x, signal, noise = batch
        if self.level:
            signal = signal - self.level
        doubtful = np.zeros((len(x), len(self.readout.cells)), dtype=bool)
        sizes = size(self.degree + 1), size(self.plan.series.shape[1])
        stray = stray_mass(self.kernel, self.n)
        if _fit(self.plan, self.readout, x, signal, noise, *scratch, stray, out, doubtful, *sizes):
            rows = np.flatnonzero(doubtful.any(axis=1))
            order = np.argsort(x[rows], axis=1)
            shape = self.kernel.shape
            _refit(self.readout, self.windows, shape, x, signal, noise, rows, order, out, doubtful)


@compiled
def _fit(
    plan: SegmentPlan,
    readout: _Readout,
    x: Floats,
    signal: Floats,
    noise: Floats,
    cells: Floats,
    table: Floats,
    stray: float,
    out: Estimates,
    doubtful: Booleans,
    coefficient_count: Size,
    term_count: Size,
) -> bool:
    """Fit from the moments, and mark the cells that need the direct fit. Returns if any do."""
    size, Q = len(coefficient_count), len(term_count)
    J = 2 * size - 1
    moments, b, condition = scratch_row(), scratch_row(), scratch_numbers()
    found, any_doubt = np.empty(BLOCK, np.uint32), False
    for r in range(len(x)):
        for start in range(0, x.shape[1], BLOCK):
            xs, ms, es = x[r][start : start + BLOCK], signal[r][start:], noise[r][start:]
            locate(plan.locator, xs, found)
            for i in range(len(xs)):
                scatter(
                    plan, row_of(cells), J + Q - 1, found[i], xs[i], quad(1.0, ms[i], es[i], 0.0)
                )
        fill_table(plan, row_of(cells), row_of(table), J + Q - 1)
        for w in range(len(plan.starts) - 1):
            window_moments(plan, row_of(table), w, J, Q, moments)
            solve(moments, size, stray, b, condition)
            for k in range(np.uint64(readout.starts[w]), np.uint64(readout.starts[w + 1])):
                column, p, v = readout.cells[k, 0], readout.cells[k, 1], readout.cells[k, 2]
                numbers, control = readout.numbers[k], 0.0
                for j in range(J):
                    control += numbers[2 + j] * moments[j][0]
                for j in range(size):
                    control += numbers[2 + J + j] * moments[j][1]
                fit = b[np.int64(p) * size + v] * numbers[0]
                noise_free = fit[1] - numbers[1]
                if not condition[p] < TRUSTED:
                    noise_free = np.nan
                    if moments[J][0] > p or stray > 0:
                        doubtful[r, k] = any_doubt = True
                out.errors[r, column] = noise_free + fit[2]
                out.noise_free[r, column] = noise_free
                out.controls[r, column] = control
    return any_doubt


@compiled
def _refit(
    readout: _Readout,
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
    ordered, responses = np.empty(x.shape[1]), np.empty((2, x.shape[1]))
    no_weights, no_skips = np.empty(0), np.empty(0, np.int64)
    for position, r in enumerate(rows):
        for i, source in enumerate(order[position]):
            ordered[i] = x[r, source]
            responses[0, i], responses[1, i] = signal[r, source], noise[r, source]
        for w in range(len(windows)):
            for k in range(readout.starts[w], readout.starts[w + 1]):
                if doubtful[r, k]:
                    column, p, v = (
                        readout.cells[k, 0],
                        np.int64(readout.cells[k, 1]),
                        readout.cells[k, 2],
                    )
                    b = direct_fits(
                        ordered, responses, no_weights, windows[w : w + 1], no_skips, shape, p
                    )[0]
                    scale, truth = readout.numbers[k, 0], readout.numbers[k, 1]
                    out.noise_free[r, column] = scale * b[0, 0, v] - truth
                    out.errors[r, column] = out.noise_free[r, column] + scale * b[0, 1, v]
