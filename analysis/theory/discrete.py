"""A distribution on finitely many values. Its expectations are sums, and it has no density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimators.types import Floats


@dataclass(frozen=True, eq=False)
class Discrete:
    """A distribution on finitely many values. Build one with `discrete`."""

    values: Floats
    """The distinct values, in rising order."""
    probabilities: Floats
    below: Floats
    """P(X < value) for each value, followed by 1."""

    @property
    def lower(self) -> float:
        return float(self.values[0])

    @property
    def upper(self) -> float:
        return float(self.values[-1])

    @property
    def span(self) -> Floats:
        return self.values[[0, -1]]

    @cached_property
    def gaps(self) -> Floats:
        """No gaps, shape (0, 2): the room between the values does not count as a hole."""
        return np.empty((0, 2))

    def share(self, lower: Floats, upper: Floats) -> Floats:
        """Return P(lower <= X < upper)."""
        return (
            self.below[self.values.searchsorted(upper)]
            - self.below[self.values.searchsorted(lower)]
        )

    def quantile(self, u: Floats) -> Floats:
        """Return the least value at which the CDF reaches u, but for rounding."""
        return self.values[self.below[1:-1].searchsorted(u * (1 - 1e-13))]

    def exact_quantile(self, numerator: Floats, denominator: float) -> Floats:
        return self.quantile(numerator / denominator)

    def mean_and_sd(self) -> tuple[float, float]:
        mean = np.sum(self.probabilities * self.values)
        return float(mean), float(np.sqrt(np.sum(self.probabilities * (self.values - mean) ** 2)))


def discrete(values: Floats, weights: Floats | None = None) -> Discrete:
    """Make the distribution that gives each value a probability in proportion to its weight.

    With no weights, a value counts as often as it is listed.
    """
    distinct, which = np.unique(values, return_inverse=True)
    mass = np.bincount(which, weights).astype(float)
    distinct, mass = distinct[mass > 0], mass[mass > 0]
    below = np.append(0, np.cumsum(mass))
    return Discrete(distinct, mass / below[-1], below / below[-1])
