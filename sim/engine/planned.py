"""The planned runner, which takes least squares at a fixed h: all of it from one pass a kernel.

Such a fit is linear in Y, so that pass also gives its fit to m(X) alone, and the control variate
that the refined measures need. That is the linearisation of the noise-free fit about the
population's moments M and the population fit b:

    control = s e_v' M^-1 (T - S b) / n,    where s = v!/h^v.

It has mean zero, and is a weighted sum of the sample's moments S_j and T_j.
"""

from collections import defaultdict
from functools import cached_property, partial

import numpy as np

from analysis.results.refined import rows_with_variance
from analysis.theory.population import Population
from estimators.fast import Plans
from estimators.kernels import Kernel
from estimators.types import Floats
from sim.data.replications import Replications
from sim.data.streams import Batch
from sim.engine.box_plan import BoxPlan
from sim.engine.line_plan import LinePlan
from sim.engine.parts import Part, Plan, Planned
from sim.study.bandwidths.rule import Bandwidths
from sim.study.cells import Cells, Curve
from sim.study.estimators.estimator import Estimates
from sim.study.estimators.least_squares import LeastSquares


class PlannedRunner:
    """Fits its curves on any batch of samples. `populations` holds those of each curve's terms."""

    @staticmethod
    def takes(curve: Curve) -> bool:
        return curve.linear

    def __init__(
        self, cells: Cells, populations: dict[Curve, list[Population]], offset: float
    ) -> None:
        self.cells, self.offset, self.model = cells, offset, cells.source.model
        self.curves = [curve for curve in cells.curves if self.takes(curve)]
        self.has_variances = bool(
            populations and self.model and self.model.dependence.acts_as_independent
        )
        ends = np.ravel(self.model.design.span if self.model else (-np.inf, np.inf))
        span, has_boxes = (ends[0], ends[-1]), cells.source.dimension is not None
        groups: dict[tuple[Kernel, int], list[Part]] = defaultdict(list)
        self._width, cell_of_further = len(cells), [np.empty(0, int)]
        for curve in self.curves:
            estimand, own = curve.estimator.smoother.estimand, np.arange(len(cells))[curve.cells]
            for k, (term, sign) in enumerate(zip(estimand.terms, estimand.independent_signs or ())):
                columns, truth = own, np.nan_to_num(curve.truth)
                if k:
                    columns, truth = self._width + np.arange(len(own)), np.zeros(len(own))
                    self._width += len(own)
                    cell_of_further.append(own)
                h, population = curve.h_of_term(k), populations[curve][k] if populations else None
                truth = truth - (0 if term.derivative else sign * offset)
                part = Part(curve, term, sign, h, columns, truth, population)
                # The sides of a border are two sets of rows, and so take a pass each.
                groups[curve.estimator.smoother.kernel, term.side * has_boxes].append(part)
        self._cell_of_further = np.concatenate(cell_of_further)
        kind = BoxPlan if has_boxes else partial(LinePlan, span=span)
        self._fits: list[Plan] = [
            kind(kernel, parts, cells.n, offset) for (kernel, _), parts in groups.items()
        ]
        self._plans: dict[object, Plans] = defaultdict(lambda: Plans(span))

    @property
    def reach(self) -> tuple[float, float]:
        """Bounds on one regressor, outside which no row enters any of its fits."""
        lowers, uppers = zip(*(plan.reach for plan in self._fits))
        return min(lowers), max(uppers)

    def errors(self, batch: Batch) -> Planned:
        """Fit a batch of samples."""
        rows = rows_with_variance(batch.first, len(batch.x) if self.has_variances else 0)
        lengths, of_y = [len(batch.x)] * 3 + [len(rows)] * 2, np.empty(0)
        out = Planned(*[np.empty((length, self._width)) for length in lengths])
        if len(self.curves) < len(self.cells.curves):
            for values in out:
                values.fill(np.nan)
        if self.model and len(rows):
            sd = self.model.sd(batch.x.take(rows, axis=0))
            of_y = sd * sd * self.model.dependence.design_effect
        if self.offset:
            batch = batch._replace(signal=batch.signal - self.offset)
        for plan in self._fits:
            plan.fill(batch, rows, of_y, out)
        return Planned(*map(self._by_cell, out)) if len(self._cell_of_further) else out

    def intervals(self, samples: Replications) -> dict[Curve, Estimates]:
        """Return the intervals of those of its curves that have any."""
        found = {}
        for curves in self._with_one_interval:
            estimator, points = curves[0].estimator, len(curves[0].x)
            assert isinstance(estimator, LeastSquares)
            x = np.concatenate([curve.x for curve in curves])
            h = np.concatenate([curve.h_by_term for curve in curves], axis=1)
            same = Bandwidths(np.broadcast_to(h[:, None], (len(h), len(samples), *x.shape)))
            columns = estimator.intervals(samples, x, same, self._plans[curves[0]]).columns()
            for k, curve in enumerate(curves):
                own = slice(k * points, (k + 1) * points)
                found[curve] = Estimates.of_columns({key: v[:, own] for key, v in columns.items()})
        return found

    @cached_property
    def _with_one_interval(self) -> list[list[Curve]]:
        """The curves of an estimator go together and share their sums, unless each is a band."""
        groups = defaultdict(list)
        for curve in self.curves:
            if method := curve.estimator.interval:
                alone = curve if method.is_simultaneous else None
                groups[curve.estimator, len(curve.h_by_term), alone].append(curve)
        return list(groups.values())

    def _by_cell(self, values: Floats) -> Floats:
        """Add each further term to its cell."""
        added = values[:, : len(self.cells)].copy()
        np.add.at(added.T, self._cell_of_further, values[:, len(self.cells) :].T)
        return added
