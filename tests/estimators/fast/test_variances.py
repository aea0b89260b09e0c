import numpy as np
import pytest
from numpy.testing import assert_allclose

from estimators import KERNELS, intervals, local_polynomial
from estimators.fast import variances
from estimators.fast.sandwich import RESIDUALS, sandwich
from estimators.sample import NO_WEIGHTS, Data

FITS = [("uniform", 0), ("epanechnikov", 2), ("triangular", 1), ("gaussian", 2), ("cosine", 1)]


def samples(rng):
    for trial in range(60):
        n = int(10 ** rng.uniform(0.3, 3.3))
        x = [rng.random(n), rng.beta(0.5, 3, n), rng.random(n).round(2), np.arange(n) / n][
            trial % 4
        ]
        noise = 10 ** rng.uniform(-6, 0) * rng.standard_t(2, n)
        yield (
            np.sort(x),
            np.sin(5 * np.sort(x)) + 100 * (trial % 3 == 0) * (np.sort(x) > 0.5) + noise,
        )


@pytest.mark.parametrize("residuals", ["nn", "hc0", "hc1", "hc3"])
@pytest.mark.parametrize(("name", "degree"), FITS)
def test_errors_from_sums_are_the_direct_ones(name, degree, residuals):
    """With ties, even grids, outliers, jumps, next to no noise, and windows with few points."""
    rng, kernel, at = np.random.default_rng(degree), KERNELS[name], np.linspace(-0.1, 1.1, 25)
    for x, y in samples(rng):
        windows = kernel.windows(at, 10 ** rng.uniform(-2, 0.7, 25), rng.choice([-1, 0, 0, 1]))
        v, kind = rng.integers(degree + 1), RESIDUALS.index(residuals)
        planned = variances.PlannedSandwich(kernel, degree, windows, residuals, (0, 1), len(x))
        estimate, se = np.array(planned(np.array([x, x]), np.array([-y, y]), v))[:, 1]
        data, table = Data(x, y, NO_WEIGHTS, 0).samples(), windows[None]
        exact = np.array(sandwich(data, table, table, kernel.shape, degree, v, kind))[:, 0]
        assert_allclose(se, exact[1], rtol=1e-7)
        scale = np.fmax(np.abs(exact[0]), np.abs(y).max() * np.maximum(windows[:, 1], 1) ** v)
        assert_allclose(estimate / scale, exact[0] / scale, atol=1e-8)


@pytest.mark.parametrize("residuals", ["nn", "hc1"])
@pytest.mark.parametrize(("name", "degree"), FITS)
def test_ordinary_windows_need_no_direct_fit(name, degree, residuals, monkeypatch):
    rng, kernel = np.random.default_rng(0), KERNELS[name]
    x = np.sort(rng.random((2, 1000)))
    x[1] = x[1].round(2)
    windows = kernel.windows(np.linspace(0.1, 0.9, 9), 0.1)
    monkeypatch.setattr(variances, "sandwich", None)
    planned = variances.PlannedSandwich(kernel, degree, windows, residuals, (0, 1), 1000)
    assert np.all(planned(x, x + 0.3 * rng.normal(size=x.shape), 0)[1] > 0)


def test_a_large_fit_takes_its_intervals_from_sums(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    fit = local_polynomial(x, 1e6 + np.sin(x) + rng.normal(size=3000), np.sort(x)[20:-20], 0.5)
    with monkeypatch.context() as patch:
        patch.setattr(intervals, "sandwich", None)
        planned = fit.interval(derivative=1), fit.interval()
    monkeypatch.setattr(intervals, "_WORTH_PLANNING", np.inf)
    for found, direct in zip(planned, (fit.interval(derivative=1), fit.interval())):
        assert_allclose([found.lower, found.upper], [direct.lower, direct.upper], rtol=0, atol=1e-8)
