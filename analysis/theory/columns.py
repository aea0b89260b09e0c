"""The theory columns of a table of cells."""

import math
from dataclasses import replace

import numpy as np

from analysis.theory.leading import leading_terms, limit, optimal_bandwidth
from analysis.theory.model import Model, Smoother
from analysis.theory.population import Population, Total, population_fit, total
from estimators.compiled import Booleans, Floats
from estimators.constants import distinct_pairs, kernel_constants
from estimators.fast.sandwich import NEIGHBOURS
from estimators.kernels import EDGE, bounds, derivative_scale

_GAUSSIAN_TAIL = 4.753
"""The Gaussian kernel has 1e-6 of its mass past this u."""

COLUMNS = (
    "bias_leading",
    "variance_leading",
    "mse_leading",
    "bias_boundary_term",
    "bias_curvature_term",
    "bias_density_term",
    "bias_population",
    "variance_population",
    "mse_population",
    "bias_finite",
    "variance_finite",
    "mse_finite",
    "h_optimal",
    "bias_order",
)
INTERVAL_COLUMNS = ("coverage_population", "length_population")


def theory_columns(
    model: Model, smoother: Smoother, n: Floats, x: Floats, h: Floats, truth: Floats
) -> tuple[dict[str, Floats], list[Population]]:
    """The values of COLUMNS at each (n, x, h), and the population fits of each side."""
    leading = leading_terms(model, smoother, x, h)
    sides, bias, rounding = _populations_and_bias(model, smoother, x, h, truth)
    population = total(smoother, sides)
    first, second = population.variance / n, population.finite_variance / n**2
    dependence = model.dependence
    # The expansion in 1/n says nothing where its second term passes its first.
    expands = (np.abs(second) <= first + rounding**2) & model.redrawn
    step = np.where(np.abs(population.finite_bias / n) < rounding, 0, population.finite_bias / n)
    small_h = limit(model, smoother, x)
    # Against a truth that a study states, the bias does not vanish with h, and has no order.
    shift = (
        model.domain.derivative(model.regression, x, smoother.derivative, smoother.sides) - truth
    )
    shift[np.abs(shift) <= 1e-14 + 1e-12 * np.abs(truth)] = 0
    vanishing = {
        "bias_boundary_term": leading.boundary,
        "bias_curvature_term": leading.curvature,
        "bias_density_term": leading.density,
        "h_optimal": optimal_bandwidth(small_h, smoother.derivative, n),
        "bias_order": np.where(np.abs(small_h.bias) > 0, small_h.order, np.nan),
    }
    columns = {name: np.where(shift == 0, values, np.nan) for name, values in vanishing.items()}
    for kind, mean, variance in (
        ("leading", leading.bias + shift, leading.variance / n),
        ("population", bias, np.full(len(x), np.nan) if dependence.ar1 else first),
        (
            "finite",
            np.where(expands, bias + step, np.nan),
            np.where(expands & dependence.acts_as_independent, first + second, np.nan),
        ),
    ):
        columns |= {f"bias_{kind}": mean, f"variance_{kind}": variance}
        columns[f"mse_{kind}"] = mean**2 + variance
    return {name: columns[name] for name in COLUMNS}, sides


def interval_columns(
    model: Model,
    centre: Smoother,
    n: Floats,
    x: Floats,
    h: Floats,
    truth: Floats,
    residuals: str,
    level: float,
) -> dict[str, Floats]:
    """The coverage and length of centre +- z se, for a normal centre and se at its limit T."""
    from scipy.special import ndtr, ndtri  # Slow to load, and most studies have no intervals.

    sides, B, _ = _populations_and_bias(model, centre, x, h, truth)
    population = total(centre, sides)
    margin = ndtri((1 + level) / 2) * np.sqrt(_limit_of_sandwich(model, population, residuals) / n)
    S = np.sqrt(population.variance / n) * (np.nan if model.dependence.ar1 else 1)
    with np.errstate(all="ignore"):
        coverage = np.where(
            S == 0, np.abs(B) <= margin, ndtr((margin - B) / S) - ndtr((-margin - B) / S)
        )
    return {
        "coverage_population": np.where(np.isnan(B), np.nan, coverage),
        "length_population": 2 * margin,
    }


def _limit_of_sandwich(model: Model, population: Total, residuals: str) -> Floats:
    """n T^2. The fit's own residuals take in its misfit, and only `cluster` sees dependence."""
    dependence = model.dependence
    if residuals == "cluster":
        return population.noise_variance + population.misfit_variance + population.shared_variance
    noise = population.noise_variance / dependence.design_effect
    if residuals != "nn":
        return noise + population.misfit_variance / dependence.rows_per_x
    if dependence.rows_per_x > NEIGHBOURS and model.continuous:
        return noise * (1 - dependence.correlation)  # A row's neighbours are its own cluster.
    neighbours_covary = dependence.ar1 or dependence.design_effect != 1
    return noise * (np.nan if neighbours_covary else 1)


def _populations_and_bias(
    model: Model, smoother: Smoother, x: Floats, h: Floats, truth: Floats
) -> tuple[list[Population], Floats, Floats]:
    """Return each side's population fit, the bias, and the size under which a bias is rounding."""
    *distinct, which = distinct_pairs(x, h)
    sides = [population_fit(model, one, *distinct).rows(which) for _, one in smoother.parts]
    size = np.sum([np.abs(side.coefficients).sum(axis=1) for side in sides], axis=0)
    rounding = EDGE * size * derivative_scale(smoother.derivative, h)
    bias = total(smoother, sides).estimate - truth
    return sides, np.where(np.abs(bias) < rounding, 0, bias), rounding


def assumptions_fail(model: Model, smoother: Smoother, x: Floats) -> Booleans:
    """Whether the leading terms fail to exist at every h, as at a jump or a kink of m.

    The design must be continuous.
    """
    terms = limit(model, replace(smoother, degree=max(smoother.degree, smoother.derivative)), x)
    return np.isnan(terms.bias + terms.variance)


def at_boundary(model: Model, smoother: Smoother, x: Floats, h: Floats) -> Booleans:
    """Whether more than 1e-6 of the kernel's mass falls outside the support, or in a gap of it."""
    if smoother.jump:
        return np.any([at_boundary(model, one, x, h) for _, one in smoother.parts], axis=0)
    lower, upper = model.window_ends(x, h, smoother.side)
    empty = lower == upper
    inside = kernel_constants(smoother.kernel, 0, 0, np.where(empty, -1, lower), upper).mass
    near = empty | (inside < (0.5 if smoother.side else 1) - 1e-6)
    reach = h * (_GAUSSIAN_TAIL if smoother.kernel.gaussian else 1 - 1e-6)
    left = x if smoother.side > 0 else x - reach
    right = x if smoother.side < 0 else x + reach
    for start, stop in model.design.gaps:
        near |= (left < stop) & (right > start)
    return near


def sparse_window_chance(model: Model, smoother: Smoother, n: int, x: Floats, h: Floats) -> Floats:
    """The chance that so few points decide a fit that its error has a Cauchy-like tail.

    That is p + 1 to p + 3 points in a window. A Gaussian fit exists however few are near, so there
    it is at most p + 3 points within 3h, past which the kernel is under 1/90 of its height.
    """
    if smoother.jump:
        return np.sum([sparse_window_chance(model, one, n, x, h) for _, one in smoother.parts], 0)
    p, gaussian = smoother.degree, smoother.kernel.gaussian
    if p == 0 or not model.redrawn:
        return np.zeros(len(x))
    lower, upper = bounds(smoother.kernel.shape, x, h, smoother.side)
    if gaussian:
        lower, upper = np.maximum(lower, x - 3 * h), np.minimum(upper, x + 3 * h)
    share, n = model.design.share(lower, upper), n // model.dependence.rows_per_x
    chance = np.zeros(len(x))
    for k in range(0 if gaussian else p + 1, min(p + 3, n) + 1):
        chance += float(math.comb(n, k)) * share**k * (1 - share) ** (n - k)
    return chance
