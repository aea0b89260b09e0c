"""The intervals of a built-in estimator at its fixed h, for a whole batch of samples at once."""

from dataclasses import dataclass

import numpy as np

from estimators.compiled import Floats
from estimators.fast.variances import PlannedSandwich
from estimators.inference.intervals import IntervalRequest, in_units_of_y, two_sided
from estimators.sample import Data
from sim.engine.user_fits import columns_of
from sim.study.cells import Curve


class FixedIntervals:
    def __init__(self, curves: list[Curve], n: int, span: tuple[float, float]) -> None:
        """The curves share their estimator. X lies within `span`."""
        assert curves[0].estimator.interval
        self.plan, self.smoother = curves[0].estimator.interval, curves[0].estimator.smoother
        self.curves, self.n, self.span = curves, n, span
        self._h = np.concatenate([curve.h for curve in curves])
        self._by_degree: dict[int, PlannedSandwich] = {}

    def __call__(self, data: Data) -> dict[str, Floats]:
        """The data have a sorted sample in each row. The cells run curve after curve."""
        if self.plan.is_plain:
            return columns_of(self.plan.method(_BatchRequest(self, data)))
        rows = len(data.x), 1
        found = [columns_of(curve.interval(data, np.tile(curve.h, rows))) for curve in self.curves]
        return {key: np.hstack([one[key] for one in found]) for key in found[0]}

    def estimate_and_se(self, data: Data, degree: int) -> tuple[Floats, Floats]:
        smoother, residuals = self.smoother, self.plan.options.residuals
        if degree not in self._by_degree:
            windows = [curve.windows(side) for side in smoother.sides for curve in self.curves]
            self._by_degree[degree] = PlannedSandwich(
                smoother.kernel, degree, np.concatenate(windows), residuals, self.span, self.n
            )
        b, se = self._by_degree[degree](data.x, data.y, smoother.derivative, data.clusters)
        return in_units_of_y(b, se, self._h, smoother.derivative, smoother.sides, data.level)


@dataclass
class _BatchRequest(IntervalRequest):
    """For the pointwise intervals that need no pilot."""

    fits: FixedIntervals
    data: Data

    @property
    def level(self) -> float:
        return self.fits.plan.level

    def estimate_and_se(self, corrected: bool = False) -> tuple[Floats, Floats]:
        degree = self.fits.smoother.degree + (1 if corrected else 0)
        return self.fits.estimate_and_se(self.data, degree)

    def critical_value(self, corrected: bool = False) -> float:
        return two_sided(self.level)

    def max_bias(self) -> Floats:
        raise TypeError("the worst bias is worked out one sample at a time")
