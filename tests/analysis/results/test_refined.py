import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sim
from estimators import local_polynomial

COLUMNS = {
    "summary": ["bias", "variance", "mse"],
    "differences": ["bias_difference", "mse_difference"],
    "integrated": ["mise"],
}
STUDIES = {
    "boundary, with noise that varies": {
        "design": "tilt",
        "regression": "exp(x)",
        "noise": {"sd": "0.05 + 0.3*x"},
        **{"n": 300, "h": 0.2, "x": [0, 0.5]},
    },
    "failing fits": {
        "estimators": [{"name": k, "degree": 0, "kernel": k} for k in ("uniform", "epanechnikov")],
        **{"regression": "sine", "n": 20, "h": 0.06, "x": [0.3, 0.6]},
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_the_bars_cover_the_long_run_value(one_model, study):
    """Of 300 seeds, within the binomial's central 99.99%. The long run is 15 times as sharp."""
    settings = STUDIES[study] | {"n_jobs": 1}
    long_run = sim.run(**settings, seed=0, replications=400_000)
    runs = [sim.run(**settings, seed=seed, replications=1000) for seed in range(1, 301)]
    assert (long_run.summary.failures > 0).all() == (study == "failing fits")
    least, most = stats.binom.interval(0.9999, len(runs), 0.95)
    for frame, names in COLUMNS.items():
        for name in names:
            value, error = f"{name}_refined", f"{name}_refined_mcse"
            target = getattr(long_run, frame).dropna(subset=value)
            # The long run's refined value estimates what its plain one does.
            assert np.all(abs(target[value] - target[name]) < 4 * target[f"{name}_mcse"]), name
            found = [getattr(run, frame).loc[target.index] for run in runs]
            covered = sum(abs(rows[value] - target[value]) < 1.96 * rows[error] for rows in found)
            assert covered.between(least, most).all(), (name, covered.tolist())


@pytest.mark.slow
def test_a_long_tail_of_the_variance_is_not_missed(one_model):
    """A sound error is passed four times in under 1% of seeds, skewed as these means are."""
    study = {"estimators": "local_cubic", "n": 300, "h": 0.09, "x": 0, "n_jobs": 1}
    target = sim.run(**study, seed=0, replications=1_000_000).summary.mse[0]
    runs = [sim.run(**study, seed=seed).summary.iloc[0] for seed in range(1, 151)]
    too_low = sum(row.mse_refined + 4 * row.mse_refined_mcse < target for row in runs)
    assert too_low <= stats.binom.ppf(0.999, len(runs), 0.01)


def test_the_tilted_example_gains_what_it_should():
    rows = sim.run("density_tilt", n=1000, h=0.1).summary
    assert np.all(rows.mse_mcse / rows.mse_refined_mcse > [5, 30])


def test_a_refined_error_never_passes_the_plain_one():
    results = sim.run(
        "sparse", x=[0, 0.5], estimators=["local_constant", "local_quadratic"], replications=600
    )
    for frame, names in COLUMNS.items():
        rows = getattr(results, frame)
        for name in names:
            assert (rows[f"{name}_refined_mcse"] <= rows[f"{name}_mcse"]).all(), name


def test_without_a_control_it_is_the_mean_of_what_x_decides(monkeypatch):
    """Under 100 replications no control is used, and each one gives g and q, from sums."""
    monkeypatch.delattr("estimators.fast.given_x._directly")
    at, n, count = np.array([0.1, 0.5]), 80, 30
    results = sim.run(
        regression="sin(3*x)",
        noise={"sd": "1 + x"},
        estimators="local_linear",
        **{"n": n, "h": 0.25, "x": at, "replications": count},
    )
    squares = []
    for x, _ in map(results.sample, range(count)):
        weights = np.array([local_polynomial(x, e, at, 0.25).value for e in np.eye(n)])
        squares.append((np.sin(3 * x) @ weights - np.sin(3 * at)) ** 2 + (1 + x) ** 2 @ weights**2)
    assert_allclose(results.summary.mse_refined, np.mean(squares, axis=0), rtol=1e-9)
    parts = results.summary.bias_refined**2 + results.summary.variance_refined
    assert_allclose(parts, results.summary.mse_refined, rtol=1e-9)
    assert_allclose(results.summary.mse_refined_mcse, stats.sem(squares), rtol=1e-7)
    assert_allclose(results.integrated.mise_refined, np.trapezoid(squares, at).mean(), rtol=1e-9)


def test_precision_takes_a_refined_measure():
    settings = {"experiment": "density_tilt", "n": 1000, "h": 0.1, "replications": 10**6}
    rows = sim.run(**settings, precision={"mse_refined": 2e-7}).summary
    assert rows.mse_refined_mcse.max() < 2e-7 < rows.mse_mcse.min()


@pytest.mark.parametrize("sd", [0.3, "0.1 + x"])
def test_the_uniform_kernel_gives_the_variance_of_a_mean(sd):
    """On a fixed design, the local constant fit is the mean of the Y within h."""
    settings = {"kernel": "uniform", "estimators": "local_constant", "design.sampling": "fixed"}
    results = sim.run(**settings, noise={"sd": sd}, n=200, h=0.2, x=0.6, replications=3)
    x, _ = results.sample(0)
    near = x[np.abs(x - 0.6) <= 0.2]
    variances = (0.1 + near if isinstance(sd, str) else np.full_like(near, sd)) ** 2
    assert results.summary.variance_refined[0] == pytest.approx(variances.sum() / len(near) ** 2)
