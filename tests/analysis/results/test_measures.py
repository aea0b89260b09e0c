"""Bookkeeping, and whether the reported Monte Carlo errors are honest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sim
from analysis.results import monte_carlo
from analysis.results.tally import Tally
from estimators import local_polynomial


def accuracy(*chunks):
    total = Tally()
    for chunk in chunks:
        part = Tally()
        part.add("errors", np.array(chunk, dtype=float)[:, None])
        total.merge(part, np.empty((0, 1)))
    moments = total.moments("errors", 1)
    columns = monte_carlo.mean(moments).columns("bias")
    columns |= monte_carlo.variance(moments).columns("variance")
    columns |= monte_carlo.mean_square(moments).columns("mse")
    return {name: values[0] for name, values in columns.items()}


def assert_covers(z):
    """About 95% of independent intervals: within the binomial's central 99.99%, in every column."""
    z = np.asarray(z)
    least, most = stats.binom.interval(0.9999, len(z), 0.95)
    covered = np.sum(np.abs(z) < 1.96, axis=0)
    assert np.all((least <= covered) & (covered <= most)), covered / len(z)


def test_chunks_are_weighted_by_their_counts():
    assert accuracy([0], [4, 4, 4])["bias"] == 3


def test_a_failure_is_left_out():
    found = accuracy([0, 2, np.nan])
    assert (found["bias"], found["bias_mcse"], found["mse"]) == (1, 1, 2)


def test_a_large_mean_does_not_cancel():
    assert accuracy(1e9 + np.array([1, 2, 3]))["variance"] == 1


def test_quantiles_are_numpys_and_their_errors_honest():
    values = np.random.default_rng(0).exponential(size=(2000, 1000))
    values[values.argsort(axis=1) == 0] = np.nan
    for level in 0.025, 0.5, 0.9:
        found, error = monte_carlo.quantile(values, level)
        assert_allclose(found, np.nanquantile(values, level, axis=0), rtol=1e-13)
        exact_error = np.sqrt(level / (1 - level) / 2000)
        assert abs(error.mean() - exact_error) < 0.01 * exact_error + 4 * stats.sem(error)
    few = monte_carlo.quantile(np.array([[1, np.nan], [2, np.nan]]), 0.9)
    assert_allclose(few, [[1.9, np.nan], [np.nan, np.nan]])


@pytest.mark.slow
def test_the_errors_of_integrated_measures_from_the_samples_themselves():
    x = np.array([0.2, 0.5, 0.6])
    results = sim.run("density_tilt", n=100, h=0.3, x=x, replications=70)
    samples = [results.sample(r) for r in range(70)]
    constant, linear = (
        np.array([local_polynomial(*one, x, 0.3, p, "uniform").value - x**2 for one in samples])
        for p in (0, 1)
    )
    row, rests = results.integrated.iloc[1], [linear[np.arange(70) % 32 != g] for g in range(32)]
    for name, part in [
        ("integrated_squared_bias", lambda errors: errors.mean(0) ** 2),
        ("integrated_variance", lambda errors: errors.var(0, ddof=1)),
    ]:
        without_each = [np.trapezoid(part(rest), x) for rest in rests]
        assert_allclose(row[f"{name}_mcse"], np.sqrt(31 * np.var(without_each)))
    a, b = np.trapezoid(linear**2, x), np.trapezoid(constant**2, x)
    assert_allclose(row.mise_ratio_mcse, stats.sem(a - a.mean() / b.mean() * b) / b.mean())
    assert_allclose(row.mise_difference_mcse, stats.sem(a - b))


def test_merged_moments_equal_those_of_the_whole():
    errors = np.random.default_rng(0).lognormal(size=1000)
    found, variance = accuracy(*np.split(errors, [1, 10, 10, 700])), errors.var(ddof=1)
    assert_allclose(found["variance"], variance)
    assert_allclose(found["mse_mcse"], stats.sem(errors**2))
    fourth = stats.moment(errors, 4)
    assert_allclose(found["variance_mcse"], np.sqrt((fourth - variance**2 * 997 / 999) / 1000))


@pytest.mark.slow
def test_errors_are_honest_when_fits_fail(one_model):
    """With the uniform kernel, a local constant fit is the mean of a binomial number of draws."""
    n, h, count = 20, np.array([0.1, 0.2]), np.arange(1, 21)[:, None]
    chance = stats.binom.pmf(count, n, 2 * h)
    bias = 5 / 9 * h**2
    spread = 0.01 + h**2 / 3 + 4 / 3 * h**4 / 5 + h**4 / 5 - bias**2
    variance = spread * np.sum(chance / count, axis=0) / chance.sum(axis=0)
    settings = {"n": n, "h": h, "estimators": "local_constant", "replications": 2000}
    runs = [sim.run("density_tilt", seed=seed, **settings).summary for seed in range(400)]
    exact = {"bias": bias, "bias_refined": bias, "variance": variance, "mse": variance + bias**2}
    for name, value in exact.items():
        assert_covers([(run[name] - value) / run[f"{name}_mcse"] for run in runs])
    share, failed = 0.8**20, sum(run.failures[0] for run in runs)
    assert abs(failed / 800_000 - share) < 4 * np.sqrt(share / 800_000)


@pytest.mark.slow
def test_paired_refined_and_integrated_errors_are_honest(one_model):
    """A run 1,000 times as long stands in for the exact values."""

    def run(seed, replications):
        results = sim.run(
            "density_tilt", n=150, h=0.3, x=[0.1, 0.5, 0.7], seed=seed, replications=replications
        )
        wanted = [
            (results.summary, ["bias", "bias_refined", "mse"]),
            (results.differences, ["bias_difference", "mse_difference"]),
            (results.integrated, ["mise", "integrated_squared_bias", "integrated_variance"]),
            (results.integrated[1:], ["mise_difference", "mise_ratio"]),
        ]
        assert not results.summary["flags"].str.contains("heavy").any()
        return [
            pd.concat([frame[name + end] for frame, names in wanted for name in names]).to_numpy()
            for end in ("", "_mcse")
        ]

    exact = run(1000, 1_000_000)[0]
    assert_covers([(value - exact) / error for value, error in (run(s, 1000) for s in range(300))])
