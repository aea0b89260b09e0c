"""All the built-in fits at a fixed h, of any kernel, and their variances given X."""

from functools import cached_property
from typing import Any

import numpy as np

from analysis.theory.population import Population
from estimators.compiled import Floats, Integers
from sim.data.streams import Batch
from sim.engine.conditional import ConditionalVariances
from sim.engine.planned_fits import Estimates, Part, by_kernel
from sim.study.cells import Cells


class LinearFits:
    """Its arrays have a column for each cell, and then one for the left side of each jump."""

    def __init__(
        self,
        cells: Cells,
        populations: dict[Any, list[Population]],
        span: tuple[float, float],
        level: float,
    ) -> None:
        self.cells, self.width = cells, len(cells)
        parts = []
        jumps = [np.empty(0, int)]
        for curve in (curve for curve in cells.curves if curve.linear):
            smoother = curve.estimator.smoother
            for k, (sign, single) in enumerate(smoother.parts):
                population = populations[curve][k] if curve in populations else None
                part = Part(curve, sign, single.side, curve.first, curve.truth, population)
                if sign < 0:
                    part = part._replace(first=self.width, truth=np.zeros(len(curve.x)))
                    jumps.append(np.arange(len(cells))[curve.cells])
                    self.width += len(curve.x)
                parts.append(part)
        self._jumps = np.concatenate(jumps)
        self._fits = by_kernel(parts, cells.n, span, level)

    def workspace(self) -> list[Any]:
        return [fits.workspace() for fits in self._fits]

    def fill(
        self, batch: Batch, scratch: list[Any], out: Estimates, rows: Integers, q: Floats, d: Floats
    ) -> None:
        """Fill in the errors, and for some rows the variances given X and their control."""
        for k, fits in enumerate(self._fits):
            moments = fits.fill(batch, scratch[k], out, rows)
            if len(rows):
                exists = ~np.isnan(out.noise_free[rows])
                self._variances[k].fill(batch.x[rows], moments, exists, q, d)

    def by_cell(self, values: Floats) -> Floats:
        """With the two sides of each jump added up."""
        if not len(self._jumps):
            return values
        added = values[:, : len(self.cells)].copy()
        added[:, self._jumps] += values[:, len(self.cells) :]
        return added

    @cached_property
    def _variances(self) -> list[ConditionalVariances]:
        assert self.cells.source.model
        return [ConditionalVariances(fits, self.cells.source.model) for fits in self._fits]
