"""Performance measures and their Monte Carlo errors, from central moments.

Moments are rows (count, mean, M2, M3, M4, the largest square), where Mk sums the k-th powers of
the deviations from the mean. Co-moments of (a, b) are rows (count, mean a, mean b, Maa, Mab, Mbb).
Both run over the replications in which the values exist. A measure is NaN if there are too few.
"""

import numpy as np

from estimators.compiled import Booleans, Floats

Columns = dict[str, Floats]


def _with_at_least(least: int, count: Floats) -> Floats:
    return np.where(count >= least, count, np.nan)


def mean_and_error(count: Floats, mean: Floats, M2: Floats) -> tuple[Floats, Floats]:
    R = _with_at_least(2, count)
    return np.where(count > 0, mean, np.nan), np.sqrt(np.maximum(M2, 0) / (R - 1) / R)


def standard_deviation(moments: Floats) -> Floats:
    return np.sqrt(moments[2] / (_with_at_least(2, moments[0]) - 1))


def accuracy(errors: Floats) -> Columns:
    """Bias, variance and MSE from the moments of estimate - truth."""
    count, mean, M2, M3, M4, _ = errors
    R, some = _with_at_least(2, count), _with_at_least(1, count)
    variance = M2 / (R - 1)
    bias, bias_mcse = mean_and_error(count, mean, M2)
    squares_M2 = M4 - M2**2 / some + 4 * mean * M3 + 4 * mean**2 * M2
    mse, mse_mcse = mean_and_error(count, M2 / some + mean**2, squares_M2)
    return {
        "bias": bias,
        "bias_mcse": bias_mcse,
        "variance": variance,
        "variance_mcse": np.sqrt(np.maximum(M4 / R - variance**2 * (R - 3) / (R - 1), 0) / R),
        "mse": mse,
        "mse_mcse": mse_mcse,
    }


def mean_or_infinity(moments: Floats) -> tuple[Floats, Floats]:
    """The mean of positive values and its error. One infinite value makes the mean infinite."""
    mean, error = mean_and_error(*moments[:3])
    infinite = np.isinf(moments[5])
    return np.where(infinite, np.inf, mean), np.where(infinite, np.nan, error)


def share_error(share: Floats, count: Floats) -> Floats:
    """The error of a share. Where the plain one is 0, at a share of 0 or 1, Agresti and Coull's."""
    plain = np.sqrt(np.maximum(share * (1 - share), 0) / (_with_at_least(2, count) - 1))
    return np.where(plain == 0, agresti_coull_error(share, count), plain)


def agresti_coull_error(share: Floats, count: Floats) -> Floats:
    """The error of a share once two successes and two failures are added (1998)."""
    adjusted = (share * count + 2) / (count + 4)
    return np.sqrt(adjusted * (1 - adjusted) / (count + 4))


def se_ratio(errors: Floats, with_error: Floats, with_square: Floats) -> tuple[Floats, Floats]:
    """sqrt(A / V), for the mean A of se^2 and the variance V of the error e, and its own error.

    Takes the moments of e, and the co-moments of se^2 with e and with e^2. By the delta method,
    log(A / V) varies as the mean of se^2 / A - d / V, where d = (e - mean e)^2.
    """
    count, mean, M2, _, M4, _ = errors
    R = _with_at_least(2, count)
    A, V = (np.where(value > 0, value, np.nan) for value in (with_error[1], M2 / (R - 1)))
    ratio = np.sqrt(with_error[1] / V)
    M_se_se, M_d_d = with_error[3], M4 - M2**2 / R
    M_se_d = with_square[4] - 2 * mean * with_error[4]
    spread = M_se_se / A**2 - 2 * M_se_d / (A * V) + M_d_d / V**2
    return mean_and_error(count, ratio, spread * ratio**2 / 4)


def one_square_dominates(moments: Floats, rounding: Floats | float = 0.0) -> Booleans:
    """Whether one value, larger than `rounding`, carries too much of the sum of squares."""
    count, mean, M2, _, _, peak = moments
    total = M2 + count * mean**2
    return (peak > _most_share(count) * total) & (peak > rounding**2) & np.isfinite(peak)


def one_value_dominates(moments: Floats, rounding: Floats) -> Booleans:
    """The same for the sum of values that are squares already, such as integrated ones."""
    count, mean, largest = moments[0], moments[1], np.sqrt(moments[5])
    return (largest > _most_share(count) * count * mean) & (largest > rounding)


def _most_share(count: Floats) -> Floats:
    """The share of a sum of R squares past which its largest term is a sign of heavy tails.

    One of R normal squares passes a share s with a chance under R (1 - s)^((R - 1)/2), which is
    held to 1%. From R = 25 on the limit is looser than that, as sound errors are not quite normal.
    """
    R = _with_at_least(2, count)
    return np.maximum(1 - (0.01 / R) ** (2 / (R - 1)), np.clip(np.sqrt(10 / R), 0.1, 0.5))


def refined_bias(fitted: Floats, failed: Floats) -> tuple[Floats, Floats]:
    """The mean noise-free error g, less a multiple of the mean of the control c.

    `fitted` holds the co-moments of (g, c) where the fit exists, and `failed` the moments of c
    where it does not. c has mean zero over all replications only, so it is centred over all. The
    multiple is the regression on c of the influence function 1(exists) (g - mean g) / P(exists).
    """
    count, g, c_fitted, Mgg, Mgc, Mcc = fitted
    R, total = _with_at_least(1, count), _with_at_least(1, count + failed[0])
    gap = failed[1] - c_fitted
    c = c_fitted + gap * failed[0] / total
    Mcc = Mcc + failed[2] + gap**2 * count * failed[0] / total
    # A control that is not plainly centred at 0 is all rounding, and few draws cannot weigh one.
    useful = (count >= 100) & (Mcc > 0) & (np.abs(c) * total < 8 * np.sqrt(Mcc))
    slope = np.where(useful, Mgc, 0) / np.where(useful, Mcc, 1)
    residual = np.maximum(Mgg - slope * Mgc, np.finfo(float).eps * Mgg)
    freedom = _with_at_least(1, count - 1 - useful)
    return g - slope * c * total / R, np.sqrt(residual / freedom / R)


def paired_means(comoments: Floats, a: str, b: str) -> Columns:
    count, mean_a, mean_b, Maa, _, Mbb = comoments
    values = *mean_and_error(count, mean_a, Maa), *mean_and_error(count, mean_b, Mbb)
    return dict(zip((a, f"{a}_mcse", b, f"{b}_mcse"), values))


def difference_and_ratio(comoments: Floats, name: str) -> Columns:
    """mean a - mean b, and mean a / mean b with its error by the delta method."""
    count, a, b, Maa, Mab, Mbb = comoments
    b_positive = np.where(b > 0, b, np.nan)
    ratio = a / b_positive
    difference = mean_and_error(count, a - b, Maa - 2 * Mab + Mbb)
    spread = (Maa - 2 * ratio * Mab + ratio**2 * Mbb) / b_positive**2
    keys = [f"{name}_{kind}{end}" for kind in ("difference", "ratio") for end in ("", "_mcse")]
    return dict(zip(keys, (*difference, *mean_and_error(count, ratio, spread))))


def integrated_parts(count: Floats, means: Floats, M2: Floats, weights: Floats) -> dict[str, float]:
    """Integrated squared bias and variance of one curve, with errors by the grouped jackknife.

    Each group of replications gives its count, its mean error at each x, and its integrated M2.
    """
    count, means, M2 = count[count > 0], means[count > 0], M2[count > 0]
    R, G = count.sum(), len(count)
    names = ("integrated_squared_bias", "integrated_variance")
    if R < 3:
        return {name + end: np.nan for name in names for end in ("", "_mcse")}
    mean = count @ means / R
    between = count * ((means - mean) ** 2 @ weights)
    total_M2, rest = (M2 + between).sum(), R - count
    values = mean**2 @ weights, total_M2 / (R - 1)
    with np.errstate(all="ignore"):
        without_each = (
            (mean - (means - mean) * (count / rest)[:, None]) ** 2 @ weights,
            (total_M2 - M2 - between * R / rest) / (rest - 1),
        )
        errors = [np.sqrt((G - 1) * np.var(estimates)) for estimates in without_each]
    return {
        name + end: float(number)
        for name, value, error in zip(names, values, errors)
        for end, number in (("", value), ("_mcse", error))
    }
