"""Estimates and their Monte Carlo errors, from moments. Each is NaN if too few values exist."""

from typing import NamedTuple

import numpy as np

from analysis.results.tally import Comoments, CurveGroups, Moments
from estimators.types import Booleans, Floats

LEAST_TO_JUDGE = 100
"""Fewer values than this say too little about their own error."""


class Estimate(NamedTuple):
    value: Floats
    mcse: Floats

    def columns(self, name: str) -> dict[str, Floats]:
        return {name: self.value, f"{name}_mcse": self.mcse}


def _with_at_least(least: int, number: Floats) -> Floats:
    return np.where(number >= least, number, np.nan)


def _mean(number: Floats, mean: Floats, M2: Floats) -> Estimate:
    R = _with_at_least(2, number)
    return Estimate(np.where(number > 0, mean, np.nan), np.sqrt(np.maximum(M2, 0) / (R - 1) / R))


def mean(moments: Moments) -> Estimate:
    """A value that is infinite is taken to be positive, and makes the mean infinite."""
    value, error = _mean(moments.number, moments.mean, moments.M2)
    infinite = np.isinf(moments.peak)
    return Estimate(np.where(infinite, np.inf, value), np.where(infinite, np.nan, error))


def variance(moments: Moments) -> Estimate:
    R = _with_at_least(2, moments.number)
    value = moments.M2 / (R - 1)
    return Estimate(
        value, np.sqrt(np.maximum(moments.M4 / R - value**2 * (R - 3) / (R - 1), 0) / R)
    )


def mean_square(moments: Moments) -> Estimate:
    number, mean, M2, M3, M4, _ = moments
    R = _with_at_least(1, number)
    M2_of_squares = M4 - M2**2 / R + 4 * mean * M3 + 4 * mean**2 * M2
    return _mean(number, M2 / R + mean**2, M2_of_squares)


def root(square: Estimate) -> Estimate:
    """By the delta method."""
    value = np.sqrt(square.value)
    return Estimate(value, square.mcse / np.where(value > 0, 2 * value, 1))


def quantile(values: Floats, probability: float) -> Estimate:
    """Of each column, over the values that exist, interpolated as NumPy does by default.

    Its error is sqrt(q (1 - q) / R) times the slope of the quantile function. The slope is taken
    between the order statistics that bound a 95% interval for it (McKean and Schrader, 1984). That
    needs a few values beyond the quantile.
    """
    ordered, number = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    columns, last = np.arange(len(number)), np.maximum(number - 1, 0)

    def at(probabilities: Floats | float) -> Floats:
        position = probabilities * last
        below = np.floor(position).astype(int)
        low, high = ordered[below, columns], ordered[np.minimum(below + 1, last), columns]
        return low + (position - below) * (high - low)

    error_of_share = np.sqrt(probability * (1 - probability) / np.maximum(number, 1))
    lower, upper = (np.clip(probability + z * error_of_share, 0, 1) for z in (-1.96, 1.96))
    error = error_of_share * (at(upper) - at(lower)) / (upper - lower)
    return Estimate(
        at(probability), np.where(number * min(probability, 1 - probability) >= 2, error, np.nan)
    )


def share(moments: Moments) -> Estimate:
    """The mean of values that are 0 or 1. If all are alike, its error is Agresti and Coull's."""
    value, error = mean(moments)
    return Estimate(value, np.where(error == 0, agresti_coull_error(value, moments.number), error))


def share_of_count(count: Floats, number: Floats) -> Estimate:
    value, unused = count / number, np.zeros(len(count))
    return share(Moments(number, value, count * (1 - value), unused, unused, unused))


def agresti_coull_error(share: Floats, number: Floats) -> Floats:
    """The error of a share once two successes and two failures are added (1998)."""
    adjusted = (share * number + 2) / (number + 4)
    return np.sqrt(adjusted * (1 - adjusted) / (number + 4))


def se_ratio(errors: Moments, with_error: Comoments, with_square: Comoments) -> Estimate:
    """sqrt(A / V), for the mean A of se^2 and the variance V of the error e.

    Takes the moments of e, and the co-moments of se^2 with e and with e^2. By the delta method,
    log(A / V) varies as the mean of se^2 / A - d / V, where d = (e - mean e)^2.
    """
    R = _with_at_least(2, errors.number)
    A, V = (np.where(v > 0, v, np.nan) for v in (with_error.mean_a, errors.M2 / (R - 1)))
    ratio = np.sqrt(with_error.mean_a / V)
    M_se_se, M_d_d = with_error.Maa, errors.M4 - errors.M2**2 / R
    M_se_d = with_square.Mab - 2 * errors.mean * with_error.Mab
    spread = M_se_se / A**2 - 2 * M_se_d / (A * V) + M_d_d / V**2
    return _mean(errors.number, ratio, spread * ratio**2 / 4)


def controlled_mean(fitted: Comoments, failed: Moments) -> Estimate:
    """The mean of g, less a multiple of the mean of its control c.

    `fitted` holds the co-moments of (g, c) where the fit exists, and `failed` the moments of c
    where it does not. c has mean zero over all replications only, so it is centred over all. The
    multiple is the regression on c of the influence function 1(exists) (g - mean g) / P(exists).
    """
    number, g, c_fitted, Mgg, Mgc, Mcc = fitted
    R, total = _with_at_least(1, number), _with_at_least(1, number + failed.number)
    gap = failed.mean - c_fitted
    c = c_fitted + gap * failed.number / total
    Mcc = Mcc + failed.M2 + gap**2 * number * failed.number / total
    # A control that is not plainly centred at 0 is all rounding, and few draws cannot weigh one.
    useful = (number >= LEAST_TO_JUDGE) & (Mcc > 0) & (np.abs(c) * total < 8 * np.sqrt(Mcc))
    slope = np.where(useful, Mgc, 0) / np.where(useful, Mcc, 1)
    residual = np.maximum(Mgg - slope * Mgc, np.finfo(float).eps * Mgg)
    freedom = _with_at_least(1, number - 1 - useful)
    return Estimate(g - slope * c * total / R, np.sqrt(residual / freedom / R))


def both_means(pairs: Comoments) -> tuple[Estimate, Estimate]:
    return _mean(pairs.number, pairs.mean_a, pairs.Maa), _mean(
        pairs.number, pairs.mean_b, pairs.Mbb
    )


def difference(pairs: Comoments) -> Estimate:
    """mean a - mean b."""
    return _mean(pairs.number, pairs.mean_a - pairs.mean_b, pairs.Maa - 2 * pairs.Mab + pairs.Mbb)


def ratio(pairs: Comoments) -> Estimate:
    """mean a / mean b, with its error by the delta method."""
    b = np.where(pairs.mean_b > 0, pairs.mean_b, np.nan)
    value = pairs.mean_a / b
    return _mean(
        pairs.number, value, (pairs.Maa - 2 * value * pairs.Mab + value**2 * pairs.Mbb) / b**2
    )


def integrated_parts(groups: CurveGroups, weights: Floats) -> tuple[Estimate, Estimate]:
    """Each curve's integrated squared bias and integrated variance, with jackknife errors."""
    parts = [
        _integrated_parts(groups.number[:, c], groups.means[:, c], groups.M2[:, c], rule)
        for c, rule in enumerate(weights)
    ]
    squared_bias, variance = np.array(parts).transpose(1, 2, 0)
    return Estimate(*squared_bias), Estimate(*variance)


def _integrated_parts(
    number: Floats, means: Floats, M2: Floats, weights: Floats
) -> list[tuple[float, float]]:
    """For one curve. The jackknife leaves out one group of replications at a time."""
    number, means, M2 = number[number > 0], means[number > 0], M2[number > 0]
    R, G = number.sum(), len(number)
    if R < 3:
        return [(np.nan, np.nan)] * 2
    mean = number @ means / R
    between = number * ((means - mean) ** 2 @ weights)
    total_M2, rest = (M2 + between).sum(), R - number
    values = mean**2 @ weights, total_M2 / (R - 1)
    with np.errstate(all="ignore"):
        without_each = (
            (mean - (means - mean) * (number / rest)[:, None]) ** 2 @ weights,
            (total_M2 - M2 - between * R / rest) / (rest - 1),
        )
        return [(v, np.sqrt((G - 1) * np.var(each))) for v, each in zip(values, without_each)]


def one_square_dominates(moments: Moments, rounding: Floats) -> Booleans:
    """Whether one value, larger than `rounding`, carries too much of the sum of squares."""
    total, peak = moments.M2 + moments.number * moments.mean**2, moments.peak
    return (peak > _most_share(moments.number) * total) & (peak > rounding**2) & np.isfinite(peak)


def one_value_dominates(moments: Moments, rounding: Floats) -> Booleans:
    """The same for the sum of values that are squares already, such as integrated ones."""
    total, largest = moments.number * moments.mean, np.sqrt(moments.peak)
    return (largest > _most_share(moments.number) * total) & (largest > rounding)


def _most_share(number: Floats) -> Floats:
    """The share of a sum of R squares past which its largest term is a sign of heavy tails.

    One of R normal squares passes a share s with a chance under R (1 - s)^((R - 1)/2), which is
    held to 1%. From R = 25 on the limit is looser than that, as sound errors are not quite normal.
    """
    R = _with_at_least(2, number)
    return np.maximum(1 - (0.01 / R) ** (2 / (R - 1)), np.clip(np.sqrt(10 / R), 0.1, 0.5))
