import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from estimators import KERNELS, local_polynomial


def test_engel_intervals(reference):
    engel, keys = reference("engel"), ["residuals", "degree", "derivative"]
    for (residuals, degree, v), rows in reference("engel_intervals").groupby(keys):
        fit = local_polynomial(engel.income, engel.foodexp, rows.x, rows.h, degree)
        robust = fit.interval("robust", derivative=v, residuals=residuals)
        assert_allclose(fit.derivative(v), rows.estimate, rtol=1e-7)
        assert_allclose(fit.standard_error(v, residuals), rows.se, rtol=1e-7)
        assert_allclose(robust.centre, rows.corrected, rtol=1e-7)
        if residuals not in ("hc2", "hc3"):
            assert_allclose(robust.se, rows.se_robust, rtol=1e-7)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize(("residuals", "power"), [("hc0", 0), ("hc2", 1), ("hc3", 2)])
def test_robust_interval_is_the_textbook_sandwich(kernel, residuals, power):
    rng = np.random.default_rng(3)
    x, y, weights = rng.random(80), rng.normal(size=80), rng.random(80)
    design = np.vander(x - 0.4, 3, increasing=True)
    weighted = design.T * KERNELS[kernel]((x - 0.4) / 0.3) * weights
    linear = np.linalg.solve(weighted @ design, weighted)
    hat = design @ linear
    se = np.sqrt(np.sum(linear[1] ** 2 * (y - hat @ y) ** 2 / (1 - np.diag(hat)) ** power))
    fit = local_polynomial(x, y, 0.4, 0.3, kernel=kernel, weights=weights)
    interval = fit.interval(level=0.9, derivative=1, residuals=residuals)
    assert_allclose(interval.se, se)
    assert_allclose(interval.upper, linear[1] @ y + 1.6448536269514722 * se)


def test_neighbours_take_in_every_tie():
    rng = np.random.default_rng(4)
    x, y = rng.integers(0, 30, 50), rng.normal(size=50)
    inside = np.abs(x - 15) <= 9
    squares = []
    for i in np.flatnonzero(inside):
        others = inside & (np.arange(50) != i)
        near = others & (np.abs(x - x[i]) <= np.sort(np.abs(x - x[i])[others])[2])
        squares.append(near.sum() / (near.sum() + 1) * (y[i] - y[near].mean()) ** 2)
    fit = local_polynomial(x, y, 15, 9, 0, "uniform")
    assert_allclose(fit.standard_error(), np.sqrt(np.sum(squares)) / inside.sum())


def test_no_error_from_a_fit_that_interpolates():
    fit = local_polynomial([0, 1], [1, 3], 0.5, 2)
    with pytest.warns(UserWarning, match="too few at any h"):
        assert np.isnan(fit.standard_error(residuals="hc0")[0])
    with pytest.warns(UserWarning, match="too few at any h"):
        assert np.isnan(fit.interval("robust").lower[0])


def test_a_missing_interval_names_the_least_h_that_serves():
    x = np.repeat(np.arange(1990, 2011), 5)
    y = np.random.default_rng(0).normal(size=len(x))
    with pytest.warns(UserWarning, match=r"degree 2 .* An h over 1\.5 serves"):
        assert np.isnan(local_polynomial(x, y, 2000.5, 1.4).interval("robust").se[0])
    assert local_polynomial(x, y, 2000.5, 1.501).interval("robust").se[0] > 0


def test_inverse_variance_weights_get_their_true_error():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    sd = np.tile([0.1, 1], 200)
    fit = lambda y: local_polynomial(x, y, 0.5, 0.3, weights=sd**-2)  # noqa: E731
    linear = np.array([fit(unit).value[0] for unit in np.eye(400)])
    squares = [fit(x + sd * rng.normal(size=400)).standard_error()[0] ** 2 for _ in range(300)]
    assert abs(np.mean(squares) - np.sum((linear * sd) ** 2)) < 4 * stats.sem(squares)


def test_neighbours_on_an_even_grid_do_not_depend_on_its_origin():
    x, y = np.linspace(-1, 1, 201), np.random.default_rng(0).normal(size=201)
    whole = local_polynomial(np.arange(201), y, 100, 5.5).standard_error()
    assert_allclose(local_polynomial(x, y, 0, 0.055).standard_error(), whole)


@pytest.mark.parametrize(("kernel", "degree"), [("epanechnikov", 1), ("gaussian", 2)])
def test_clustered_errors_are_statsmodels(reference, kernel, degree):
    engel = reference("engel").assign(cluster=lambda rows: [f"c{k // 5}" for k in rows.index])
    fit = local_polynomial(
        engel.income, engel.foodexp, 900, 300, degree, kernel, cluster=engel.cluster
    )
    rows = engel.assign(K=KERNELS[kernel]((engel.income - 900) / 300)).query("K > 0")
    powers = np.vander(rows.income - 900, degree + 1, increasing=True)
    groups = {"groups": rows.cluster.factorize()[0]}
    theirs = sm.WLS(rows.foodexp, powers, rows.K).fit(cov_type="cluster", cov_kwds=groups).bse
    assert_allclose([fit.standard_error(v)[0] for v in (0, 1)], theirs[:2], rtol=1e-8)


def test_clusters_must_be_named_and_be_several():
    x = np.arange(9.0)
    with pytest.warns(UserWarning, match="at least two clusters"):
        assert np.isnan(local_polynomial(x, x**2, 2, 3, cluster=x > 6).standard_error())
    with pytest.raises(ValueError, match="has no label"):
        local_polynomial(x, x, 2, 3, cluster=["a"] * 8 + [np.nan])
    with pytest.raises(ValueError, match="one for each of 9 rows"):
        local_polynomial(x, x, 2, 3, cluster=[1, 2])
    with pytest.raises(ValueError, match="a fit that was given"):
        local_polynomial(x, x, 2, 3).standard_error(residuals="cluster")


def test_an_interval_is_refused_once_the_callers_arrays_have_changed():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 200))
    fit = local_polynomial(x, y, 0.5, 0.2)
    y[:] = rng.random(200)
    with pytest.raises(ValueError, match="have changed since"):
        fit.interval()


def test_a_band_allows_for_clusters_that_have_no_weight():
    x, y = np.random.default_rng(0).random((2, 100))
    cluster, kept = np.arange(100) // 2, np.arange(100) >= 70
    ours = local_polynomial(x, y, [0.4, 0.6], 0.5, weights=1.0 * kept, cluster=cluster)
    theirs = local_polynomial(x[kept], y[kept], [0.4, 0.6], 0.5, cluster=cluster[kept])
    assert_allclose(*(fit.interval(simultaneous=True).upper for fit in (ours, theirs)))


@pytest.mark.slow
def test_a_bands_memory_does_not_grow_with_its_points():
    rng = np.random.default_rng(0)
    x, y = rng.random(150_000), rng.normal(size=150_000)
    local_polynomial(x[:99], y[:99], [0.4, 0.5], 0.3).interval(simultaneous=True)  # Loads the code.
    peaks = []
    for points in 64, 192:
        fit = local_polynomial(x, y, np.linspace(0, 1, points), 0.1)
        tracemalloc.start()
        fit.interval("conventional", simultaneous=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_band_is_the_same_in_blocks_of_any_size(monkeypatch):
    rng = np.random.default_rng(0)
    x, y, cluster = rng.random(300), rng.normal(size=300), rng.integers(40, size=300)
    fit = local_polynomial(x, y, rng.random(11), 0.15, cluster=cluster)
    whole = [fit.interval(residuals=kind, simultaneous=True).upper for kind in ("nn", "cluster")]
    monkeypatch.setattr("estimators.inference.fits.LEAST_BLOCK", 2)
    monkeypatch.setattr("estimators.inference.fits._BLOCK_VALUES", 1)
    parts = [fit.interval(residuals=kind, simultaneous=True).upper for kind in ("nn", "cluster")]
    assert_allclose(parts, whole, rtol=1e-6)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
def test_a_bias_aware_interval_without_bias_is_the_conventional_one(level):
    x = np.linspace(0, 1, 50)
    fit = local_polynomial(x, np.sin(np.arange(50) ** 2), 0.5, 0.3)
    aware = fit.interval("bias_aware", level, smoothness=1e-12)
    assert_allclose(aware.upper, fit.interval("conventional", level).upper, rtol=1e-9)
