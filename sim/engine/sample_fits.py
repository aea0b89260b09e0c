"""The work that takes one sample at a time: selectors, intervals and users' estimators."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from analysis.errors import StudyError, interruption
from estimators.bandwidths.selection import Bandwidth, assign_folds, choose
from estimators.bandwidths.tuning import NoBandwidthError, Tuning
from estimators.compiled import Floats
from estimators.core.sliding_sums import SlidingSums
from estimators.data import Data, levelled
from estimators.fit import sliding_fit
from estimators.intervals import local_intervals, normal_interval
from estimators.kernels import derivative_scale
from sim.data.streams import Batch, Streams
from sim.study.cells import Curve

RETURNED = ("centre", "se", "lower", "upper", "h", "edge", "capped")
"""What a fit may give besides its value."""

Problems = dict[str, tuple[int, str]]
"""For each user's estimator that failed: the first such replication, and why."""


def fit_each_sample(
    curves: list[Curve], batch: Batch, streams: Streams, problems: Problems | None
) -> dict[str, Floats]:
    """The value and all of RETURNED, each of shape (replications, curves, points).

    A user's failure leaves NaN, and the first goes into `problems`. With none, it is raised.
    """
    shape = len(batch.x), len(curves), len(curves[0].x)
    returned = {key: np.full(shape, np.nan) for key in ("value", *RETURNED)}
    for r, (x, y) in enumerate(zip(batch.x, batch.signal + batch.noise)):
        fits = _SampleFits(x, y, partial(streams.generator, batch.first + r))
        for k, curve in enumerate(curves):
            watched = curve.estimator.function and problems is not None
            try:
                for key, values in fits.fit(curve).items():
                    returned[key][r, k] = values
                if not watched or np.isfinite(returned["value"][r, k]).all():
                    continue
                cause = "it returned NaN or infinity"
            except Exception as error:
                if watched and isinstance(error, ImportError):
                    # That is no property of the sample, and may differ from worker to worker.
                    raise StudyError(f"estimators.{curve.estimator.name}: {error}") from None
                if not watched or isinstance(error, MemoryError) or interruption(error):
                    raise
                cause = f"{type(error).__name__}: {error}"
            if problems is not None:
                problems.setdefault(curve.estimator.name, (batch.first + r, cause))
    returned["value"][np.isinf(returned["value"])] = np.nan
    return returned


class _SampleFits:
    """The fits on one sample. Each gives its value and any of RETURNED."""

    def __init__(self, x: Floats, y: Floats, rng: Callable[[], np.random.Generator]) -> None:
        self.x, self.y, self.rng = x, y, rng
        self._choices: dict[Any, Bandwidth] = {}

    @cached_property
    def _sorted(self) -> Data:
        return levelled(self.x, self.y).sorted()

    def fit(self, curve: Curve) -> dict[str, Any]:
        """All but the value of a built-in fit at a fixed h, which comes from the cell sums."""
        estimator, smoother, h = curve.estimator, curve.estimator.smoother, curve.h
        result: dict[str, Any] = {}
        if curve.chosen and curve.rule != "own":
            try:
                choice = self._choose(curve)
            except NoBandwidthError:
                return {"value": np.nan}
            h = np.full(len(curve.x), choice.h * estimator.h_scale)
            result = {"h": h, "edge": choice.on_edge, "capped": choice.capped}
        if estimator.function:
            return result | self._call_user(curve, h)
        if curve.chosen:
            sums = SlidingSums(self._sorted, smoother.kernel, smoother.degree)
            b, v = sliding_fit(sums, curve.x, float(h[0])), smoother.derivative
            b[:, 0] += self._sorted.level
            result["value"] = b[:, v] * derivative_scale(v, h[0])
        if estimator.interval:
            interval = local_intervals(
                self._sorted,
                smoother.kernel.windows(curve.x, h) if curve.chosen else curve.windows,
                smoother.kernel,
                smoother.degree + (estimator.interval == "robust"),
                smoother.derivative,
                estimator.residuals,
                estimator.level,
            )
            result |= vars(interval)
        return result

    def _choose(self, curve: Curve) -> Bandwidth:
        """Estimators that differ only in what follows the choice of h share that choice."""
        e, smoother = curve.estimator, curve.estimator.smoother
        key = curve.rule, smoother, e.trim, e.folds, e.partition, str(e.settings.get("candidates"))
        if key not in self._choices:
            fold = None
            if curve.rule == "kfold":
                fold = assign_folds(len(self.x), e.folds, e.partition, self.rng())
            fit = smoother.kernel, smoother.degree, smoother.derivative
            tuning = Tuning(self._sorted, *fit, e.trim)
            self._choices[key] = choose(tuning, curve.rule, e.candidates, fold)
        return self._choices[key]

    def _call_user(self, curve: Curve, h: Floats) -> dict[str, Floats]:
        function = curve.estimator.function
        assert function
        if curve.rule == "own":
            result = function(self.x, self.y, curve.x, None, self.rng)
        elif curve.rule in ("per_x", "optimal"):
            calls = [
                function(self.x, self.y, curve.x[k : k + 1], float(h[k]), self.rng)
                for k in range(len(h))
            ]
            result = {key: np.concatenate([call[key] for call in calls]) for key in calls[0]}
        else:
            result = function(self.x, self.y, curve.x, float(h[0]), self.rng)
        if result.keys() & {"lower", "upper"}:
            result = {"lower": np.full(len(h), -np.inf), "upper": np.full(len(h), np.inf)} | result
        elif "se" in result:
            with np.errstate(invalid="ignore"):
                result |= vars(
                    normal_interval(result["value"], result["se"], curve.estimator.level)
                )
        return result | {"centre": result["value"]}
