"""Refined measures: the same quantities as the plain ones, with most of the noise removed.

Given X, a fixed fit's error has a mean g and a variance q, both known exactly. So

    bias = E[g],    MSE = E[g^2 + q],    variance = E[q + (g - b)^2] - (bias - b)^2,

for any constant b, here the population bias. Each mean takes a control variate: the linearisation
of what is averaged, which has mean zero. With c and d those of g and q, these are in turn

    c,    2 b c + (c^2 - E c^2) + d,    (c^2 - E c^2) + d.

References
----------
Glasserman, P. (2003). Monte Carlo Methods in Financial Engineering. Springer.
"""

from typing import NamedTuple

import numpy as np

from analysis.results import monte_carlo
from analysis.results.monte_carlo import Estimate
from analysis.results.tally import Tally
from estimators.compiled import compiled
from estimators.types import Booleans, Floats, Integers

_ALL_OF_FIRST, _ONE_IN = 256, 16
"""q takes a second pass over the sample, and varies little. So it is worked out in the first
replications, and in a share of the rest."""

_MOST_STEP = 1 / 8
"""The largest relative step from the population variance to the finite one that is trusted.

Up to this step, refined values were over 4 errors off no more often than plain ones.
"""


class Controlled(NamedTuple):
    """Values to average, NaN where a fit fails, and their control. Rows are replications."""

    value: Floats
    control: Floats

    def differences(self, pairs: Floats) -> "Controlled":
        """Return the first column less the second, for each row of `pairs`."""
        return Controlled(_subtract(self.value, pairs), _subtract(self.control, pairs))

    def integrals(self, weights: Floats) -> "Controlled":
        """Return each curve's integral over x, given weights of shape (curves, points)."""
        shape = len(self.value), *weights.shape
        return Controlled(*(np.einsum("rck,ck->rc", a.reshape(shape), weights) for a in self))


@compiled
def _subtract(values: Floats, pairs: Floats) -> Floats:
    out = np.empty((len(values), len(pairs)))
    for r in range(len(values)):
        row = values[r]
        for k in range(len(pairs)):
            out[r, k] = row[np.uint64(pairs[k, 0])] - row[np.uint64(pairs[k, 1])]
    return out


class GivenX(NamedTuple):
    """The values to average: g, g^2 + q and (g - b)^2 + q. The last two cover only some rows."""

    mean: Controlled
    square: Controlled
    spread: Controlled


def rows_with_variance(first: int, count: int) -> Integers:
    """Return the rows, among consecutive replications, for which q is worked out."""
    early = min(max(_ALL_OF_FIRST - first, 0), count)
    later = np.arange(early + -(first + early) % _ONE_IN, count, _ONE_IN)
    return np.append(np.arange(early), later) if early else later


def given_x(mean: Controlled, rows: Floats, variance: Controlled, b: Floats, Ec2: Floats) -> GivenX:
    """Make what is averaged, from g and c in each replication, and q and d in some `rows`."""
    out = np.empty((4, len(rows), len(b)))
    _second_moments(*mean, rows, *variance, b, Ec2, out)
    return GivenX(mean, Controlled(out[0], out[1]), Controlled(out[2], out[3]))


@compiled
def _second_moments(
    g: Floats, c: Floats, rows: Integers, q: Floats, d: Floats, b: Floats, Ec2: Floats, out: Floats
) -> None:
    """Write the value and the control of `GivenX.square`, and then those of `GivenX.spread`."""
    for i in range(len(rows)):
        for k in range(len(b)):
            mean, control = g[rows[i], k], c[rows[i], k]
            second_order = control * control - Ec2[k] + d[i, k]
            out[0, i, k] = mean * mean + q[i, k]
            out[1, i, k] = 2 * b[k] * control + second_order
            out[2, i, k] = (mean - b[k]) * (mean - b[k]) + q[i, k]
            out[3, i, k] = second_order


def add(tally: Tally, name: str, draws: Controlled) -> None:
    """Tally the values with their control, and the control alone where the fit failed."""
    if tally.add_pairs(name, *draws) < draws.value.size:
        tally.add(
            f"controls where {name} failed", np.where(np.isnan(draws.value), draws.control, np.nan)
        )


def mean(tally: Tally, name: str, size: int) -> Estimate:
    """Return the mean, with its control variate, of what `add` tallied under this name."""
    failed = tally.moments(f"controls where {name} failed", size)
    return monte_carlo.controlled_mean(tally.comoments(name, size), failed)


def is_erratic(variance_step: Floats, degree: Integers) -> Booleans:
    """Return where q has so long a tail that a share of the replications may miss it.

    The mean of that share would then be too low, and its error too small to show it. So this is
    judged before any sample is seen, by the relative step from the population variance to the
    finite-sample one. A local constant fit never extrapolates, and its q is bounded.
    """
    return (degree > 0) & ~(np.abs(variance_step) <= _MOST_STEP)


def settled(
    refined: Estimate, plain: Estimate, rounding: Floats, redrawn: bool, erratic: Booleans
) -> Estimate:
    """Return the refined estimate, with rounding in its error.

    The plain one stands in where the refined one is `erratic`, or has the larger error. Where X is
    not redrawn, the refined estimate is exact.
    """
    exists = ~np.isnan(refined.value)
    if not redrawn:
        return Estimate(refined.value, np.where(exists, 0.0, np.nan))
    error = np.hypot(refined.mcse, rounding)
    worse = exists & (erratic | ~(error <= plain.mcse)) & ~np.isnan(plain.mcse)
    return Estimate(np.where(worse, plain.value, refined.value), np.where(worse, plain.mcse, error))
