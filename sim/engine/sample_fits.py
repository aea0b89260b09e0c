"""The work that takes one sample at a time: fits at a chosen h, and users' estimators."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from analysis.errors import StudyError, interruption
from analysis.theory.model import Smoother
from estimators.bandwidths.tuning import NoBandwidthError
from estimators.compiled import Floats
from estimators.core.routes import fit_points, sliding_fit
from estimators.core.sandwich import NO_VARIANCE, sandwich
from estimators.core.sliding_sums import SlidingSums
from estimators.intervals import Interval, in_units_of_y, normal_interval
from estimators.kernels import derivative_scale, window_table
from sim.data.streams import Batch, Purpose, Streams
from sim.engine.curve_fits import CurveFits, Failure
from sim.study.bandwidths.rule import Choice, Occasion, Replication
from sim.study.cells import Curve
from sim.study.measures import MAX_MEASURES
from sim.user.functions import UserFunction

OF_INTERVAL = ("centre", "se", "lower", "upper")
_WORTH_SUMS = 3000
"""Rows times points, under which each point is fitted directly."""
_OF_CHOICE = ("h", "edge_hits", "capped")
FURTHER = "mean_"
"""In front of the names of whatever else a user's estimator returns."""

Problems = dict[str, Failure]
"""For each `culprit` that failed: the first such replication, and why."""


def columns_of(interval: Interval) -> dict[str, Floats]:
    further = {} if interval.max_bias is None else {FURTHER + "max_bias": interval.max_bias}
    return {key: getattr(interval, key) for key in OF_INTERVAL} | further


def culprit(curve: Curve) -> str:
    """Names the curves that rest on the same functions of the user's."""
    rule = f" with h from {curve.rule.text}" if curve.rule.function else ""
    return curve.estimator.name + rule


class SlowFits:
    """Fits the curves that are not linear, on the consecutive batches of one chunk.

    Parameters
    ----------
    known : dict
        By a curve's first cell, its fits at the start of the chunk, from an earlier run.
    keep : bool
        Whether to hold on to the fits, for a later run.
    forgive : bool
        Whether a user's failure leaves NaN. If not, it is raised.
    """

    def __init__(
        self,
        curves: list[Curve],
        streams: Streams,
        level: float,
        known: dict[int, CurveFits],
        keep: bool = False,
        forgive: bool = True,
    ) -> None:
        self.curves, self.streams, self.level = curves, streams, level
        self.known, self.keep, self.forgive = known, keep, forgive
        self._slow = [(k, curve) for k, curve in enumerate(curves) if not curve.linear]
        self._failures: dict[Curve, Failure] = {}
        self._parts: dict[int, list[CurveFits]] = defaultdict(list)

    def fit(self, batch: Batch) -> dict[str, Floats]:
        """The value and all else that the fits give, each of shape (replications, curves, points).

        Linear curves are left blank.
        """
        shape = len(batch.x), len(self.curves), len(self.curves[0].x)
        blank = partial(np.full, shape, np.nan)
        returned = defaultdict(blank, {k: blank() for k in ("value", *OF_INTERVAL, *_OF_CHOICE)})
        recalled = [self._recall(k, curve, batch, returned) for k, curve in self._slow]
        for r in range(min(recalled, default=len(batch.x)), len(batch.x)):
            replication, columns = batch.first + r, batch.columns[r] if batch.columns else {}
            y, rng = batch.signal[r] + batch.noise[r], partial(self.streams.rng, replication)
            fits = _SampleFits(Replication(batch.x[r], y, columns, rng, self.level))
            for (k, curve), rows in zip(self._slow, recalled):
                if r >= rows:
                    for key, values in self._attempt(fits, curve, replication).items():
                        returned[key][r, k] = values
        returned["value"][np.isinf(returned["value"])] = np.nan
        for k, curve in self._slow if self.keep else ():
            own = {key: values[:, k] for key, values in returned.items()}
            failure = self._failures.get(curve)
            self._parts[curve.first].append(CurveFits.packed(batch.first, own, failure))
        return dict(returned)

    def kept(self) -> dict[int, CurveFits]:
        return {first: CurveFits.joined(parts) for first, parts in self._parts.items()}

    def problems(self) -> Problems:
        problems: Problems = {}
        for curve in sorted(self._failures, key=lambda c: (self._failures[c][0], c.first)):
            problems.setdefault(culprit(curve), self._failures[curve])
        return problems

    def _recall(self, k: int, curve: Curve, batch: Batch, returned: dict[str, Floats]) -> int:
        """Fill in what is known of curve k. Returns how many of the batch's rows that is."""
        if curve.first not in self.known:
            return 0
        part = self.known[curve.first].between(batch.first, batch.first + len(batch.x))
        for key, values in part.values.items():
            returned[key][: len(values), k] = values
        if part.failure:
            self._failures.setdefault(curve, part.failure)
        return part.stop - part.first

    def _attempt(self, fits: "_SampleFits", curve: Curve, replication: int) -> dict[str, Any]:
        try:
            result = fits.fit(curve)
        except Exception as error:
            if not (self.forgive and fits.calling) or _is_no_failure(error):
                raise
            result, fits.complaint = {}, fits.calling.failure(error)
            if isinstance(error, ImportError):
                # That is no property of the sample, and may differ from worker to worker.
                raise StudyError(f"estimators.{culprit(curve)}: {fits.complaint}") from None
        if fits.complaint:
            self._failures.setdefault(curve, (replication, fits.complaint))
        return result


def _is_no_failure(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(interruption(error))


class _SampleFits:
    """The fits on one sample.

    Attributes
    ----------
    calling : UserFunction or None
        The user's function that is running, and so is to blame for an exception.
    complaint : str
        What a user's function did wrong in the last fit, if anything.
    """

    def __init__(self, sample: Replication) -> None:
        self.sample, self.complaint = sample, ""
        self.calling: UserFunction | None = None
        self._choices: dict[Any, Choice] = {}
        self._sums: dict[Smoother, SlidingSums] = {}

    def fit(self, curve: Curve) -> dict[str, Any]:
        """What one curve gives."""
        self.calling, self.complaint = None, ""
        estimator, h = curve.estimator, curve.h if curve.rule.per_point else curve.h[:1]
        result: dict[str, Any] = {}
        b = None
        if curve.rule.chosen:
            try:
                choice = self._choose(curve)
            except NoBandwidthError:
                return {}
            if choice.h is None:
                return self._call_user(curve, None)
            h, b = choice.h * curve.h_scale, choice.b
            if self.complaint and np.isnan(h).all():
                return {}
            result = {"h": h, "edge_hits": choice.on_edge, "capped": choice.capped}
        result |= self._estimates(curve, h)
        if estimator.interval:
            data = self.sample.data_for(estimator.options.residuals)
            result |= columns_of(curve.interval(data, h, b))
            if b is not None and not curve.pilot and "b" in estimator.interval.method.options:
                result[FURTHER + "b"] = b
        return result

    def _choose(self, curve: Curve) -> Choice:
        """Estimators that differ only in what follows the choice of h share that choice."""
        estimator, rule = curve.estimator, curve.rule
        error_at = partial(self._integrated_error, curve)
        occasion = Occasion(self.sample, estimator.smoother, estimator.options, curve.x, error_at)
        key = rule.sharing(occasion)
        if key is None or key not in self._choices:
            self.calling = rule.function
            self._choices[key] = rule.choose(occasion)
            self.calling = None
        self.complaint = self._choices[key].complaint
        return self._choices[key]

    def _integrated_error(self, curve: Curve, h: float) -> float:
        """NaN at an h that leaves an x without an estimate."""
        try:
            squares = (self._estimates(curve, np.array([h]))["value"] - curve.truth) ** 2
        except Exception as error:
            if not self.calling or isinstance(error, ImportError) or _is_no_failure(error):
                raise
            self.complaint, self.calling = self.calling.failure(error), None
            return np.nan
        if not np.isfinite(squares).all():
            return np.nan
        return float(squares @ curve.weights if len(squares) > 1 else squares[0])

    def _estimates(self, curve: Curve, h: Floats) -> dict[str, Floats]:
        """At one h, or at one for each point."""
        if curve.estimator.function:
            return self._call_user(curve, h)
        smoother, v = curve.estimator.smoother, curve.estimator.smoother.derivative
        data, kernel, degree = self.sample.sorted, smoother.kernel, smoother.degree
        if smoother.jump or len(curve.x) * len(data.x) < _WORTH_SUMS:
            windows = window_table(kernel.shape, curve.x, h, smoother.sides)
            found = sandwich(data, windows, windows, kernel.shape, degree, v, NO_VARIANCE)
            return {"value": in_units_of_y(*found, h, v, smoother.sides, data.level)[0]}
        if len(h) > 1 or np.isnan(h[0]):
            b = fit_points(data, curve.x, h, kernel, degree)
        else:
            if smoother not in self._sums:
                self._sums[smoother] = SlidingSums(data, kernel, degree)
            b = sliding_fit(self._sums[smoother], curve.x, float(h[0]))
            b[:, 0] += data.level
        return {"value": b[:, v] * derivative_scale(v, h)}

    def _call_user(self, curve: Curve, h: Floats | None) -> dict[str, Floats]:
        """It is called once if one h serves all points, and otherwise once for each point."""
        function, at = curve.estimator.function, curve.x
        assert function
        self.calling = function
        if h is None or (len(h) == 1 and h[0] > 0):
            result = self._call(function, at, None if h is None else float(h[0]))
        else:
            result = defaultdict(partial(np.full, len(at), np.nan), value=np.full(len(at), np.nan))
            for k in np.flatnonzero(h > 0):
                for key, values in self._call(function, at[k : k + 1], float(h[k])).items():
                    result[key][k] = values[0]
        self.calling = None
        if not self.complaint and (failed := ~np.isfinite(result["value"])).any():
            # Where no X lies within h, a built-in fit fails too, and there is nothing to look into.
            reach, x = np.inf if h is None else h, self.sample.sorted.x
            empty = np.searchsorted(x, at - reach, "right") >= np.searchsorted(x, at + reach)
            if (failed & ~empty).any():
                self.complaint = f"{function.name} returned NaN or infinity"
        if len(result) == 1:
            return result
        if "lower" in result or "upper" in result:
            result.setdefault("lower", np.full(len(at), -np.inf))
            result.setdefault("upper", np.full(len(at), np.inf))
        elif "se" in result:
            with np.errstate(invalid="ignore"):
                result |= columns_of(
                    normal_interval(result["value"], result["se"], curve.estimator.level)
                )
        return {**result, "centre": result["value"]}

    def _call(self, function: UserFunction, at: Floats, h: float | None) -> dict[str, Floats]:
        offers = self.sample.offers(Purpose.ESTIMATOR) if function.takes else {}
        return _checked(
            function, function(self.sample.x, self.sample.y, at, h, offers=offers), len(at)
        )


def _checked(function: UserFunction, result: Any, points: int) -> dict[str, Floats]:
    """What a user's estimator returned, as arrays."""
    if isinstance(result, np.ndarray) or not isinstance(result, Mapping | tuple | None):
        return {"value": function.numbers(result, "value", points)}
    expected = "an array, or a mapping with value and any of se, lower, upper and h"
    if not isinstance(result, Mapping):
        raise function.wrong("None" if result is None else "a tuple", expected)
    if "value" not in result:
        raise function.wrong(f"the keys {list(result)}", expected)
    arrays = {}
    for key, values in result.items():
        if key in ("value", "se", "lower", "upper", "h"):
            arrays[key] = function.numbers(values, key, points, one_will_do=key == "h")
        elif isinstance(key, str) and key.isidentifier() and len(result) <= MAX_MEASURES:
            arrays[FURTHER + key] = function.numbers(values, key, points, one_will_do=True)
            if np.isneginf(arrays[FURTHER + key]).any():
                raise function.wrong(f"-inf for {key}", "a number")
        else:
            raise function.wrong(f"the key {key!r}", f"one of at most {MAX_MEASURES} plain names")
    if "se" in arrays and (arrays["se"] < 0).any():
        raise function.wrong("a negative se", "a positive one")
    if "lower" in arrays and "upper" in arrays and (arrays["lower"] > arrays["upper"]).any():
        raise function.wrong("an interval whose lower end is above its upper", "one in order")
    return arrays
