"""The plan for least squares at fixed h in one regressor, from sums over segments of the line."""

from functools import cached_property

import numpy as np

from estimators.fast import ControlTerms, PlannedErrors, PlannedFits, Readout, VariancesGivenX
from estimators.kernels import Kernel, derivative_scale
from estimators.types import Floats, Integers
from sim.data.streams import Batch
from sim.engine.parts import Part, Planned


class LinePlan:
    """Fits parts that share a kernel. X lies within `span`, and Y is less `offset`."""

    def __init__(
        self, kernel: Kernel, parts: list[Part], n: int, offset: float, span: tuple[float, float]
    ) -> None:
        self.parts, degree = parts, max(part.degree for part in parts)
        windows = [kernel.windows(part.curve.x, part.h, part.term.side) for part in parts]
        each = (_readout(part, degree, n, offset) for part in parts)
        readout = Readout(*map(np.concatenate, zip(*each)))
        self.fits = PlannedFits(kernel, np.concatenate(windows), readout, span, n)
        self.reach = self.fits.reach

    def fill(self, batch: Batch, rows: Integers, of_y: Floats, out: Planned) -> None:
        means = PlannedErrors(out.errors, out.noise_free, out.controls)
        moments = self.fits.fill(batch.x, batch.signal, batch.noise, means, rows)
        if len(rows):
            x, exists = batch.x.take(rows, axis=0), ~np.isnan(out.noise_free.take(rows, axis=0))
            self._variances.fill(x, of_y, moments, exists, out.variances, out.variance_controls)

    @cached_property
    def _variances(self) -> VariancesGivenX:
        arrays = map(np.concatenate, zip(*(_control(p, self.fits.degree) for p in self.parts)))
        control = ControlTerms(*(np.nan_to_num(values, posinf=0, neginf=0) for values in arrays))
        return VariancesGivenX(self.fits, control)


def _readout(part: Part, highest_degree: int, n: int, offset: float) -> Readout:
    p, v, count = part.degree, part.term.derivative, len(part.h)
    scale = part.sign * derivative_scale(v, part.h)
    of_S, of_T = np.zeros((count, 2 * highest_degree + 1)), np.zeros((count, highest_degree + 1))
    if population := part.population:
        b = population.coefficients - offset * np.eye(p + 1)[0]
        row = scale[:, None] * population.inverse_row / n
        of_T[:, : p + 1] = row
        for j in range(p + 1):
            of_S[:, j : j + p + 1] -= row * b[:, j, None]
        unknown = ~np.isfinite(of_S).all(axis=1)
        of_S[unknown] = of_T[unknown] = 0
    return Readout(
        column=part.columns.astype(np.uint32),
        degree=np.full(count, p, np.uint32),
        derivative=np.full(count, v, np.uint32),
        scale=scale,
        truth=part.truth,
        control_of_S=of_S,
        control_of_T=of_T,
    )


def _control(part: Part, highest_degree: int) -> ControlTerms:
    """Return what the control of the variance given X needs, padded to the highest degree."""
    population = part.population
    assert population
    padding = (0, 0), (0, highest_degree + 1 - population.inverse_row.shape[1])
    return ControlTerms(
        a=np.pad(population.inverse_row, padding),
        AVa=np.pad(population.noise_row, padding),
        aVa=population.noise_variance / derivative_scale(part.term.derivative, part.h) ** 2,
    )
