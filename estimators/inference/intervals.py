"""Confidence intervals. INTERVALS lists the methods."""

from dataclasses import dataclass, fields
from functools import cache
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np

from estimators.estimands import Smoother
from estimators.inference import bands
from estimators.inference.fits import Fits
from estimators.inference.variances import Variance
from estimators.inference.worst_case import half_lengths
from estimators.sample import Generators
from estimators.types import Floats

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


class NormalTheory(NamedTuple):
    """Declares an interval to be the fit of this degree, plus and minus z standard errors."""

    degree: int
    z: float


@dataclass(frozen=True)
class IntervalMethod:
    """A way to put an interval around a fit. A member defines `__call__`.

    Its fields are its options, which users set under the same names.
    """

    level: float = 0.95

    takes_pilot: ClassVar[bool] = False
    """Whether it heeds a pilot bandwidth b."""

    def __call__(self, fits: Fits, variance: Variance, rng: Generators) -> Interval:
        """Return intervals of shape (samples, points). `rng(r)` has sample r's random numbers."""
        raise NotImplementedError

    @property
    def extra_degree(self) -> int:
        """How many degrees above the fit's own its windows must support."""
        return 0

    @property
    def is_simultaneous(self) -> bool:
        """Whether it is a band, so that each point's interval depends on the other points."""
        return getattr(self, "simultaneous", False)

    def check(self, smoother: Smoother, points: int) -> None:
        """Raise a ValueError if it cannot serve this fit at so many points."""

    def theory(self, smoother: Smoother) -> NormalTheory | None:
        """Say what predicts its coverage and length, when there is no pilot bandwidth."""
        return None

    @classmethod
    def options(cls) -> list[str]:
        return [field.name for field in fields(cls)] + (["b"] if cls.takes_pilot else [])


@dataclass(frozen=True)
class Conventional(IntervalMethod):
    """The estimate plus and minus z standard errors, which ignores the bias.

    If it is `corrected`, it is centred on the estimate less its estimated bias, and ignores the
    noise in that correction. If it is `simultaneous`, z is that of a band.
    """

    simultaneous: bool = False
    corrected: bool = False

    takes_pilot: ClassVar[bool] = True
    _allows_for_correction: ClassVar[bool] = False

    def __call__(self, fits: Fits, variance: Variance, rng: Generators) -> Interval:
        centre, se = fits.estimate_and_se(variance, self._allows_for_correction)
        if self.corrected and not self._allows_for_correction:
            centre = fits.estimate(corrected=True)
            se = np.where(np.isnan(centre), np.nan, se)
        z: Any = two_sided(self.level)
        if self.simultaneous:
            covariances = fits.covariances(variance, self._allows_for_correction)
            z = np.array([[bands.critical_value(one, self.level)] for one in covariances])
        return Interval(centre, se, centre - z * se, centre + z * se)

    @property
    def extra_degree(self) -> int:
        return int(self.corrected or self._allows_for_correction)

    def check(self, smoother: Smoother, points: int) -> None:
        if self.simultaneous and points > bands.MAX_POINTS:
            limit = f"{bands.MAX_POINTS:,} points"
            raise ValueError(f"simultaneous: the limit is {limit}, not {points:,}")

    def theory(self, smoother: Smoother) -> NormalTheory | None:
        if self.simultaneous or self.corrected:
            return None
        return NormalTheory(smoother.degree + self.extra_degree, two_sided(self.level))


@dataclass(frozen=True)
class Robust(Conventional):
    """The estimate less its estimated bias, plus and minus z of that difference's standard errors.

    References
    ----------
    Calonico, S., Cattaneo, M. D. and Farrell, M. H. (2018). On the effect of bias estimation on
    coverage accuracy in nonparametric inference. Journal of the American Statistical Association
    113(522), 767-779.
    """

    _allows_for_correction: ClassVar[bool] = True


@dataclass(frozen=True)
class BiasAware(IntervalMethod):
    """The estimate plus and minus c standard errors, wide enough for the worst bias.

    With tau that bias over the standard error, Phi(c - tau) - Phi(-c - tau) is the level.
    `smoothness` is a bound on |m''|, or "rule_of_thumb".

    References
    ----------
    Armstrong, T. B. and Kolesár, M. (2018). Optimal inference in a class of regression models.
    Econometrica 86(2), 655-683.
    """

    smoothness: float | str | None = None

    def __call__(self, fits: Fits, variance: Variance, rng: Generators) -> Interval:
        assert self.smoothness is not None
        (centre, se), bias = fits.estimate_and_se(variance), fits.max_bias(self.smoothness)
        one_sided = _normal_quantile(self.level)
        margin = half_lengths(bias.ravel(), se.ravel(), self.level, one_sided).reshape(se.shape)
        return Interval(centre, se, centre - margin, centre + margin, bias)

    def check(self, smoother: Smoother, points: int) -> None:
        if (smoother.degree, smoother.derivative) != (1, 0):
            raise ValueError(
                "bias_aware is defined for a local linear fit of m or its jump, not for degree "
                f"{smoother.degree} and derivative {smoother.derivative}"
            )
        if not smoother.estimand.independent_signs:
            raise ValueError(f"bias_aware is not defined for a {smoother.estimand.name}")
        if self.smoothness is None:
            raise ValueError("smoothness: bias_aware needs a bound on |m''|, or rule_of_thumb")


INTERVALS: dict[str, type[IntervalMethod]] = {
    "conventional": Conventional,
    "robust": Robust,
    "bias_aware": BiasAware,
}


def interval_method(name: str, **options: Any) -> IntervalMethod:
    """Make the method of this name. An option that is None or False counts as not given."""
    given = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    for key in given.keys() - INTERVALS[name].options():
        cause = f"{name} intervals are pointwise" if key == "simultaneous" else None
        raise ValueError(f"{key}: {cause or f'a {name} interval takes none'}")
    given.pop("b", None)  # It belongs to the fits.
    return INTERVALS[name](**given)


def two_sided(level: float) -> float:
    return _normal_quantile((1 + level) / 2)


def normal_interval(centre: Floats, se: Floats, level: float) -> Interval:
    return Interval(centre, se, centre - two_sided(level) * se, centre + two_sided(level) * se)
