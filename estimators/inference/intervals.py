"""Confidence intervals. INTERVALS lists the methods."""

from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import Protocol

import numpy as np

from estimators.compiled import Floats
from estimators.fast.routes import WINDOWS_AT_ONCE
from estimators.fast.sandwich import RESIDUALS, sandwich
from estimators.fast.variances import PlannedSandwich
from estimators.inference import bands
from estimators.inference.worst_case import half_lengths, smoothness_at, worst_biases
from estimators.kernels import JUMP, H, Kernel, Sides, derivative_scale, signs_of, window_table
from estimators.sample import Data

_WORTH_PLANNING = 1_000_000
"""Rows times windows."""
_normal_quantile = cache(NormalDist().inv_cdf)


@dataclass(frozen=True, eq=False)
class Interval:
    """Intervals at each point. Every array is NaN where there is none.

    Attributes
    ----------
    centre, se : ndarray
        The estimate that the interval is built around, and its standard error.
    lower, upper : ndarray
        Its ends.
    max_bias : ndarray or None
        The worst bias that a bias-aware interval allows for.
    """

    centre: Floats
    se: Floats
    lower: Floats
    upper: Floats
    max_bias: Floats | None = None


class IntervalRequest(Protocol):
    """The estimates for which intervals are wanted. A method treats their arrays elementwise."""

    @property
    def level(self) -> float: ...

    def estimate_and_se(self, corrected: bool = False) -> tuple[Floats, Floats]:
        """Of the fit, or of the fit less its estimated bias."""

    def critical_value(self, corrected: bool = False) -> float | Floats:
        """The standard errors that an unbiased one of those needs on each side."""

    def max_bias(self) -> Floats:
        """Of the fit, given the smoothness of m."""


@dataclass(eq=False)
class SampleRequest(IntervalRequest):
    """For fits on sorted samples. The data, h, b and the results have a sample in each row."""

    data: Data
    kernel: Kernel
    at: Floats
    h: Floats
    degree: int
    derivative: int
    sides: Sides
    residuals: str
    level: float = 0.95
    b: Floats | None = None
    """The pilot bandwidth. Without one, the corrected fit is the one a degree higher."""
    smoothness: float | str | None = None
    simultaneous: bool = False

    def estimate_and_se(self, corrected: bool = False) -> tuple[Floats, Floats]:
        data, kind, windows = self.data, RESIDUALS.index(self.residuals), self._windows
        degree, corrected = self._fit(corrected)
        n, v = data.x.shape[1], self.derivative
        if n * windows.shape[1] < _WORTH_PLANNING or len(data.weights) or self.b is not None:
            b, se = sandwich(
                data, windows, self._pilots, self.kernel.shape, degree, v, kind, corrected
            )
        else:
            b, se = np.full((2, *windows.shape[:2]), np.nan)
            for r, x in enumerate(data.x):
                own, usable = data.samples(slice(r, r + 1)), np.flatnonzero(windows[r, :, H] > 0)
                for part in filter(len, np.array_split(usable, len(usable) // WINDOWS_AT_ONCE + 1)):
                    plan = PlannedSandwich(
                        self.kernel, degree, windows[r, part], self.residuals, (x[0], x[-1]), n
                    )
                    (b[r, part],), (se[r, part],) = plan(own.x, own.y, v, own.clusters)
        return in_units_of_y(b, se, self.h, v, self.sides, data.level)

    def critical_value(self, corrected: bool = False) -> float | Floats:
        if not self.simultaneous:
            return two_sided(self.level)
        degree, corrected = self._fit(corrected)
        signs, values = signs_of(self.sides), np.empty((len(self.h), 1))
        how = self.kernel.shape, degree, self.derivative, RESIDUALS.index(self.residuals), corrected
        for r, (windows, pilots) in enumerate(zip(self._windows, self._pilots)):
            correlations = bands.correlations(self.data.sample(r), windows, pilots, signs, *how)
            values[r] = bands.critical_value(correlations, self.level)
        return values

    def max_bias(self) -> Floats:
        assert self.smoothness is not None
        data, is_jump, biases = self.data, self.sides == JUMP, []
        for x, y, windows in zip(data.x, data.y, self._windows):
            M = smoothness_at(x, y, self.at, self.smoothness, is_jump)
            by_side = worst_biases(x, y, data.weights, windows, self.kernel.shape)
            biases.append(M * by_side.reshape(len(self.sides), -1).sum(axis=0))
        return np.array(biases)

    def _fit(self, corrected: bool) -> tuple[int, bool]:
        """The degree, and whether a pilot corrects it."""
        return (self.degree + corrected, False) if self.b is None else (self.degree, corrected)

    @cached_property
    def _windows(self) -> Floats:
        return window_table(self.kernel.shape, self.at, self.h, self.sides)

    @cached_property
    def _pilots(self) -> Floats:
        if self.b is None:
            return self._windows
        return window_table(self.kernel.shape, self.at, self.b, self.sides)


def in_units_of_y(
    b: Floats, se: Floats, h: Floats, derivative: int, sides: Sides, level: float
) -> tuple[Floats, Floats]:
    """From a coefficient of the fits to Y less `level`, and its standard error.

    Their last axis runs side after side. The two sides of a jump have no rows in common.
    """
    if sides == JUMP:
        half = b.shape[-1] // 2
        b, se = b[..., half:] - b[..., :half], np.hypot(se[..., half:], se[..., :half])
    if derivative:
        return b * derivative_scale(derivative, h), se * derivative_scale(derivative, h)
    return b if sides == JUMP else b + level, se


class IntervalMethod(Protocol):
    """A way to put an interval around a fit."""

    extra_degree: int = 0
    """How many degrees above the fit's own its windows must support."""
    options: tuple[str, ...] = ()
    """Those of `b`, `simultaneous` and `smoothness` that it heeds. It needs the last if so."""

    def refusal(self, degree: int, derivative: int) -> str | None:
        """If it does not serve this fit, words that complete "it is defined ..."."""
        return None

    def __call__(self, request: IntervalRequest) -> Interval: ...


class NormalInterval(IntervalMethod):
    """The fit, or the fit less its estimated bias, plus and minus some of its standard errors."""

    options = ("b", "simultaneous")

    def __init__(self, corrected: bool) -> None:
        self.corrected, self.extra_degree = corrected, int(corrected)

    def __call__(self, request: IntervalRequest) -> Interval:
        centre, se = request.estimate_and_se(self.corrected)
        margin = request.critical_value(self.corrected) * se
        return Interval(centre, se, centre - margin, centre + margin)


class BiasAware(IntervalMethod):
    """Wide enough for the worst bias under a bound on |m''| (Armstrong and Kolesár, 2018)."""

    options = ("smoothness",)

    def refusal(self, degree: int, derivative: int) -> str | None:
        return None if (degree, derivative) == (1, 0) else "for a local linear fit of m or its jump"

    def __call__(self, request: IntervalRequest) -> Interval:
        (centre, se), bias = request.estimate_and_se(), request.max_bias()
        one_sided = _normal_quantile(request.level)
        margin = half_lengths(bias.ravel(), se.ravel(), request.level, one_sided).reshape(se.shape)
        return Interval(centre, se, centre - margin, centre + margin, bias)


def two_sided(level: float) -> float:
    return _normal_quantile((1 + level) / 2)


def normal_interval(centre: Floats, se: Floats, level: float) -> Interval:
    return Interval(centre, se, centre - two_sided(level) * se, centre + two_sided(level) * se)


INTERVALS: dict[str, IntervalMethod] = {
    "conventional": NormalInterval(corrected=False),
    "robust": NormalInterval(corrected=True),  # Calonico, Cattaneo and Farrell (2018).
    "bias_aware": BiasAware(),
}


def check_interval(
    name: str, degree: int, derivative: int, smoothness: object, points: int
) -> None:
    """Refuse what a method cannot serve. `points` counts those of a band, if one is wanted."""
    method = INTERVALS[name]
    if scope := method.refusal(degree, derivative):
        raise ValueError(
            f"{name} is defined {scope}, not for degree {degree} and derivative {derivative}"
        )
    if "smoothness" in method.options and smoothness is None:
        raise ValueError(f"smoothness: {name} needs a bound on |m''|, or rule_of_thumb")
    if points and "simultaneous" not in method.options:
        raise ValueError(f"simultaneous: {name} intervals are pointwise")
    if points > bands.MAX_POINTS:
        raise ValueError(f"simultaneous: the limit is {bands.MAX_POINTS:,} points, not {points:,}")
