"""The intervals of a built-in estimator at its fixed h, for a whole batch of samples at once."""

from functools import partial

import numpy as np

from estimators.compiled import Floats, Integers
from estimators.core.variances import PlannedSandwich
from estimators.intervals import Interval, IntervalRequest, in_units_of_y
from sim.study.cells import Curve


class FixedIntervals:
    def __init__(
        self, curves: list[Curve], n: int, span: tuple[float, float], level: float
    ) -> None:
        """The curves share their estimator. `level` has been taken from the Y that will come."""
        self.curves, self.estimator, self.n, self.span, self.level = (
            curves,
            curves[0].estimator,
            n,
            span,
            level,
        )
        self.windows = np.concatenate([curve.windows for curve in curves])
        self._by_degree: dict[int, PlannedSandwich] = {}

    def __call__(self, x: Floats, y: Floats, clusters: Integers | None) -> Interval:
        """x and y have a sample, sorted by x, in each row. The cells run curve after curve."""
        estimator = self.estimator
        assert estimator.interval
        fit = partial(self._estimate_and_se, x, y, clusters)
        return estimator.interval(IntervalRequest(estimator.smoother.degree, estimator.level, fit))

    def _estimate_and_se(
        self, x: Floats, y: Floats, clusters: Integers | None, degree: int
    ) -> tuple[Floats, Floats]:
        smoother, residuals = self.estimator.smoother, self.estimator.residuals
        if degree not in self._by_degree:
            self._by_degree[degree] = PlannedSandwich(
                smoother.kernel, degree, self.windows, residuals, self.span, self.n
            )
        b, se = self._by_degree[degree](x, y, smoother.derivative, clusters)
        return in_units_of_y(b, se, self.windows, smoother.derivative, self.level)
