"""Selectors that choose h for one point at a time: a cutoff, or a point at which m is wanted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from estimators.bandwidths.tuning import Bandwidth, NoBandwidthError, Tuning
from estimators.compiled import Floats, compiled

_NOTHING = np.empty(0)


@dataclass(frozen=True)
class AtEachPoint:
    description: str
    formula: Callable[[Tuning, float], tuple[float, float, bool]]
    """h, any pilot b, and whether h was held to a limit. h is NaN if the sample supports none."""
    serves: Callable[[int, int], bool]
    """Whether it is defined for a degree and a derivative."""
    scope: str
    """The same in words."""
    estimands: tuple[str, ...]
    options: tuple[str, ...] = ()
    has_pilot: bool = False
    per_point = True

    def refusal(self, degree: int, derivative: int) -> str | None:
        return None if self.serves(degree, derivative) else self.scope

    def choose(self, tuning: Tuning, name: str) -> Bandwidth:
        """With an entry for each of the tuning's points, and NaN where there is no h."""
        h, b, capped = np.array([self.formula(tuning, at) for at in tuning.at.tolist()]).T.copy()
        pilot = b if self.has_pilot else None
        return Bandwidth(h, name, _NOTHING, _NOTHING, False, capped > 0, pilot)


def for_caller(found: Bandwidth, tuning: Tuning, one_point: bool) -> Bandwidth:
    """Raise if a point has no h. For one point, give numbers in place of arrays."""
    if np.isnan(found.h).any():
        at = tuning.at[np.isnan(found.h).argmax()]
        cause = tuning.data.lacking_at(at) if tuning.jump else ""
        raise NoBandwidthError(
            f"{found.method}: no h at {at:g}: "
            + (cause or "too few distinct x lie near it for the pilot fits, or y does not vary")
        )
    if not one_point:
        return found
    b = None if found.b is None else float(found.b[0])
    return Bandwidth(
        float(found.h[0]), found.method, _NOTHING, _NOTHING, False, bool(found.capped[0]), b
    )


@compiled
def sample_sd(values: Floats) -> float:
    if len(values) < 2:
        return np.nan
    return np.sqrt(np.sum((values - values.mean()) ** 2) / (len(values) - 1))


@compiled
def robust_sd(x: Floats, averaged: bool) -> float:
    """min(sd, IQR / 1.349) of sorted x.

    Quartiles are interpolated, unless they are those of the empirical CDF, `averaged` at its steps.
    """
    quartiles = np.empty(2)
    for k, share in enumerate((0.25, 0.75)):
        position = len(x) * share if averaged else (len(x) - 1) * share
        below = int(position)
        if averaged:
            quartiles[k] = (x[below - 1] + x[below]) / 2 if position == below else x[below]
        else:
            quartiles[k] = x[below] + (position - below) * (
                x[min(below + 1, len(x) - 1)] - x[below]
            )
    return min(sample_sd(x), (quartiles[1] - quartiles[0]) / 1.349)


@compiled
def rows_within(x: Floats, at: float, radius: float) -> tuple[int, int]:
    """Where the rows with |x - at| <= radius start and stop, in sorted x."""
    return int(np.searchsorted(x, at - radius)), int(np.searchsorted(x, at + radius, side="right"))
