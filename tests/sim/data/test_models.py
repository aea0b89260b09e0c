"""Discrete designs, dependent errors and outcomes: their samples, and their theory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sim
from estimators import local_polynomial
from sim.config.catalogue import Catalogue
from sim.config.composition import Composer
from sim.data.sources import build_source

ENGEL = {"file": "engel.csv", "x": "income", "y": "foodexp"}
SHARED = {"size": 5, "correlation": 0.4, "share_x": True}
SCATTERED = {"size": 10, "correlation": 0.5}
YEARS = {"values": {"start": 0, "stop": 1, "count": 21}, "probabilities": list(range(1, 22))}
MODELS = {
    "discrete": {"design": YEARS},
    "ar1": {"noise": {"name": "skewed", "sd": "0.2 + 0.2*x", "ar1": 0.5}},
    "negative ar1, fixed x": {"noise": {"ar1": -0.4}, "design": {"sampling": "fixed"}},
    "shared": {"noise": {"sd": "0.1 + 0.1*x", "clusters": SHARED}, "design": "tilt"},
    "shared, discrete": {"noise": {"clusters": SHARED}, "design": YEARS},
    "shared, kept x": {"noise": {"clusters": SHARED}, "design": {"sampling": "fixed"}},
    "scattered": {"noise": {"sd": "0.2 + 0.2*x", "clusters": SCATTERED}},
    "scattered, fixed x": {"noise": {"clusters": SCATTERED}, "design": {"sampling": "fixed"}},
    # Predicted coverage takes a fit to be normal, which needs some hundreds of ones in its window.
    "bernoulli": {"outcome": "bernoulli", "regression": "0.3 + 0.6*x^2"},
    "poisson": {"outcome": "poisson", "regression": "exp(5*x)"},
    "data": {"data": ENGEL, "x": [500, 1000], "h": 300},
    "smooth data": {"data": ENGEL | {"design": "smooth"}, "x": [500, 1000], "h": 300},
}


def draws(n, count=256, **settings):
    """x, m(x) and Y - m(x), with a replication in each row."""
    source = build_source(Composer(Catalogue()).config(None, settings))
    return next(source.streams(1, n).batches(0, count, count))[1:4]


def assert_mean(values, expected):
    """Over independent replications, within 4 standard errors."""
    assert abs(np.mean(values) - expected) < 4 * stats.sem(values)


@pytest.mark.parametrize("rho", [0.8, -0.5])
@pytest.mark.parametrize("design", ["tilt", YEARS, {"sampling": "once"}], ids=str)
def test_an_autoregression_runs_along_the_sorted_x(rho, design):
    x, _, e = draws(300, design=design, noise={"name": "laplace", "sd": "1 + x", "ar1": rho})
    e = np.take_along_axis(e / (1 + x), np.argsort(x, axis=1, kind="stable"), axis=1)
    assert_mean(e[:, 0] ** 2, 1)
    for lag in range(3):
        assert_mean(np.mean(e[:, lag:] * e[:, : 300 - lag], axis=1), rho**lag)


@pytest.mark.parametrize("share_x", [False, True])
@pytest.mark.parametrize("sampling", ["random", "fixed"])
def test_clusters_have_their_correlation(share_x, sampling):
    clusters = {"size": 4, "correlation": 0.3, "share_x": share_x}
    x, m, e = draws(400, design={"sampling": sampling}, noise={"sd": 2, "clusters": clusters})
    assert_allclose(m, x**2)
    x, e = x.reshape(256, 100, 4), e.reshape(256, 100, 4) / 2
    assert_mean(np.mean(e**2, axis=(1, 2)), 1)
    assert_mean(np.mean(e[..., 0] * e[..., 3], axis=1), 0.3)
    assert_mean(np.mean(e[:, 1:, 0] * e[:, :-1, 3], axis=1), 0)
    if share_x:
        assert np.all(np.ptp(x, axis=2) == 0)
    else:
        assert_mean(np.mean(np.abs(x[..., 0] - x[..., 1]), axis=1), 1 / 3)


def test_a_discrete_design_has_its_probabilities():
    design = {"values": [3, 1, 7, 2], "probabilities": [0.5, 0.2, 0, 0.3]}
    values, counts = np.unique(draws(400, design=design)[0], return_counts=True)
    assert values.tolist() == [1, 2, 3]
    assert stats.chisquare(counts, counts.sum() * np.array([0.2, 0.3, 0.5])).pvalue > 1e-4
    fixed = draws(10, 1, design=design | {"sampling": "fixed"})[0]
    assert fixed[0].tolist() == [1] * 2 + [2] * 3 + [3] * 5


@pytest.mark.parametrize(
    ("outcome", "mean"),
    [("bernoulli", 0.03), *(("poisson", mean) for mean in (0.2, 7.5, 39.9, 40.5, 9e5))],
)
def test_an_outcome_has_its_distribution_at_each_x(outcome, mean):
    model = {"design": {"values": [0, 1]}, "regression": f"{mean} * x", "outcome": outcome}
    x, m, e = draws(1000, **model)
    y, law = m + e, getattr(stats, outcome)(mean)
    assert_array_equal(y, np.round(y))
    assert not y[x == 0].any()
    edges = np.unique([-1, *law.ppf(np.linspace(0.001, 0.98, 30)), np.inf])
    edges = edges[: 3 if outcome == "bernoulli" else None]
    counts = np.histogram(y[x == 1], edges + 0.5)[0]
    assert stats.chisquare(counts, np.sum(x == 1) * np.diff(law.cdf(edges))).pvalue > 1e-4


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_the_simulation_bears_out_every_column_that_is_filled(name):
    """Each window holds some hundreds of draws, so the step in 1/n is under one plain error."""
    estimators = ["local_constant", {"degree": 1, "interval": "conventional", "residuals": "hc0"}]
    study = {"n": 3000, "h": 0.2, "x": [0.1, 0.5], "replications": 4000, "estimators": estimators}
    rows = sim.run(**study | MODELS[name], n_jobs=1).summary
    assert rows[["bias_population", "bias_finite", "bias_refined"]].notna().all(axis=None)
    assert not rows["flags"].str.contains("theory").any()
    is_finer = not name.startswith(("ar1", "negative", "scattered"))
    for measure in "variance", "mse":
        assert rows[f"{measure}_population"].notna().all() == ("ar1" not in name)
        for kind in "finite", "refined":
            assert rows[f"{measure}_{kind}"].notna().any() == is_finer
    for measure in "bias", "variance", "mse", "coverage":
        for column in rows.columns.intersection(
            [f"{measure}_{k}" for k in ("population", "finite", "refined")]
        ):
            z = (rows[column] - rows[measure]) / rows[f"{measure}_mcse"]
            assert not (z.abs() > 4).any(), (column, z.tolist())


@pytest.mark.parametrize("name", ["discrete", "shared", "shared, discrete", "bernoulli", "data"])
def test_the_step_in_n_is_borne_out_too(name):
    """The refined values are sharp enough to see it. What is left of it is of the order 1/n."""
    study = {"n": 1000, "h": 0.3, "x": [0.1, 0.5], "replications": 30_000, "n_jobs": 1}
    rows = sim.run(**study | MODELS[name], estimators="local_linear").summary
    for measure in "bias", "variance":
        step = (rows[f"{measure}_finite"] - rows[f"{measure}_population"]).abs()
        gap, error = (
            rows[f"{measure}_refined"] - rows[f"{measure}_finite"],
            rows[f"{measure}_refined_mcse"],
        )
        assert (step > 8 * error).any()
        assert (gap.abs() < 4 * error + 0.15 * step).all(), measure


@pytest.mark.parametrize(
    ("model", "factor"),
    [
        ({"noise": {"ar1": 0.5}}, 3),
        ({"noise": {"clusters": SHARED}}, 2.6),
        ({"noise": {"clusters": SCATTERED | {"size": 2, "correlation": 0.1}}}, 1),
        ({"outcome": "bernoulli"}, 0.25 * 0.75 / 0.1**2),
        ({"outcome": "poisson"}, 0.25 / 0.1**2),
    ],
    ids=str,
)
def test_the_leading_variance_gains_its_factor(model, factor):
    study = {"n": 20_000, "h": 0.02, "estimators": "local_linear", "n_jobs": 1}
    plain, row = (
        sim.run(**study | m).summary.iloc[0]
        for m in ({"replications": 2}, model | {"replications": 3000})
    )
    assert row.variance_leading == pytest.approx(factor * plain.variance_leading)
    assert row.h_optimal == pytest.approx(factor**0.2 * plain.h_optimal)
    assert row.bias_leading == plain.bias_leading
    assert abs(row.variance - row.variance_leading) < 4 * row.variance_mcse


def test_a_discrete_population_fit_is_a_sum_over_the_values_in_the_window():
    """0.3 and 0.7 lie on the edges, and so inside the uniform kernel's window."""
    values, p = np.linspace(0.3, 0.7, 9), np.arange(7, 16)
    results = sim.run(design=YEARS, kernel="uniform", h=0.2, x=0.5, replications=2)
    assert results.summary.bias_population[0] == pytest.approx(p @ values**2 / p.sum() - 0.25)
    assert results.summary.filter(like="_leading").isna().all(axis=None)
    assert "A discrete design has no leading terms." in results.findings


def test_only_cluster_robust_intervals_come_near_their_level():
    """About 200 clusters lie in the window, which costs CR1 a point or so of coverage."""
    rows = sim.run("clusters", x=0.5, replications=1000, n_jobs=1).summary.set_index("estimator")
    assert (rows.coverage[["neighbours", "hc1"]] < 0.75).all()
    assert abs(rows.coverage["clustered"] - 0.95) < 4 * rows.coverage_mcse["clustered"]
    assert ((rows.coverage - rows.coverage_population).abs() < 4 * rows.coverage_mcse).all()


def with_clusters(x, y, at, h, cluster):
    interval = local_polynomial(x, y, at, h, cluster=cluster).interval("robust")
    return {"value": interval.centre, "se": interval.se}


def labelled(n, rng):
    x = rng.random(n)
    return {"x": x, "y": x + rng.normal(size=n), "cluster": rng.choice(list("abcdefgh"), n)}


@pytest.mark.parametrize(
    "source",
    [{"noise": {"clusters": SCATTERED}}, {"generator": labelled, "truth": "x"}],
    ids=["ours", "generator"],
)
def test_a_study_and_the_library_give_the_same_clustered_errors(source):
    ours = {"degree": 1, "interval": "robust", "residuals": "cluster"}
    chosen = ours | {"name": "chosen", "h": lambda x, y: 0.3}
    study = source | {"estimators": [ours, chosen, with_clusters], "n": 100, "h": 0.3, "x": 0.4}
    se = sim.replay(3, **study).se
    assert_allclose(se, se[2], rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["ar1", "shared, discrete", "scattered, fixed x", "poisson", "data"]
)
def test_the_same_bytes_on_any_workers_and_after_a_resume(tmp_path, name):
    study = {"n": 1000, "figures": False} | MODELS[name]
    whole = sim.run(**study, replications=900, n_jobs=1)
    sim.run(**study, replications=300, output=tmp_path)
    resumed = sim.run(**study, replications=900, n_jobs=2, output=tmp_path)
    assert resumed.provenance["replications_simulated"] == 900 - 256
    pd.testing.assert_frame_equal(whole.summary, resumed.summary, check_exact=True)
    assert_array_equal(sim.load(tmp_path).sample(700), whole.sample(700))
    _, y = whole.sample(700)
    local_mean = sim.replay(700, **study | {"kernel": "uniform", "h": 1e4}).estimate[0]
    assert local_mean == pytest.approx(y.mean())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shared", "bernoulli", "smooth data"])
def test_the_same_bytes_in_processes(name):
    study = MODELS[name] | {"n": 500, "replications": 600}
    here, there = sim.run(**study, n_jobs=1), sim.run(**study, n_jobs=2, backend="loky")
    pd.testing.assert_frame_equal(here.summary, there.summary, check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["noise.ar1=1"], "noise.ar1: must be above -1 and below 1"),
        (["noise.ar1=0.5", "noise.clusters={size:5,correlation:0.1}"], "cannot be combined"),
        (["noise.clusters={size:7,correlation:0.1}"], "7 does not divide n = 500"),
        (["noise.clusters={size:5,correlation:-0.1}"], "correlation: must be from 0 to 1"),
        (["noise.clusters.size=5"], "noise.clusters.correlation: needs a value"),
        (["estimators=[{degree:1,interval:robust,residuals:cluster}]"], "needs noise.clusters"),
        (["noise.ar1=0.5", "precision={mse_refined:1e-6}"], "no estimator here has a mse_refined"),
        (["+experiment=clusters", "noise=laplace", "noise.sd=1"], "the experiment's clusters"),
        (["outcome=bernoulli", "regression=sine"], "needs an m from 0 to 1, but m is -1"),
        (["outcome=bernoulli", "regression=2*exp(-1e12*(x-0.3)^2)"], "but m is 2"),
        (["outcome=poisson", "noise.sd=1"], "noise: a poisson outcome has its own"),
        (["outcome=binary"], "outcome: 'binary' is not known"),
        (["design.values=[1,2,1]"], "design.values: 1 is given twice"),
        (["design.values=[1]"], "at least two"),
        (["design={values:[1,2],probabilities:[1]}"], "lists 1 for 2 values"),
        (["design.probabilities=[1,2]"], "applies only with values"),
        (["design.values=[0,1]", "h=optimal"], "need a design with a density"),
        (["design.values=[0,1]", "regression=log(x)"], "is not defined at x = 0"),
        (["generator=sim.examples.contaminated", "outcome=poisson"], "outcome: a generator"),
    ],
)
def test_a_model_that_cannot_be_is_refused_by_name(smoothsim, arguments, words):
    assert words in smoothsim(*arguments, status=1).err
