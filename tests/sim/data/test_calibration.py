"""A model calibrated to data is close to the one that made them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import sim
from sim.data.calibration import spline
from sim.data.calibration.data_source import read_data

N = 2000
ENGEL = ["data.file=engel.csv", "data.x=income", "data.y=foodexp"]
SMALL = {"replications": 20, "n_jobs": 1}


def uniform(rng):
    return rng.random(N)


TRUTHS = {
    # x, m, sd, settings, and how many parameters a fit that follows m needs at most.
    "peak": (uniform, lambda x: np.exp(-0.5 * ((x - 0.5) / 0.02) ** 2), 0.1, {}, 100),
    "jump": (uniform, lambda x: x + (x >= 0.4), 0.2, {"breaks": [0.4]}, 10),
    "years": (lambda rng: rng.integers(1990, 2021, N), lambda x: np.sin(x / 5), 0.3, {}, 20),
    "growing": (uniform, lambda x: np.sin(6 * x), lambda x: 0.2 + 0.6 * x, {}, 20),
    "outlier": (
        lambda rng: np.append(rng.random(N - 1), 1e6),
        lambda x: np.sin(6 * np.minimum(x, 1)),
        0.2,
        {"design": "smooth"},
        25,
    ),
}


def simulated(name):
    draw, m, sd, settings, _ = TRUTHS[name]
    rng = np.random.default_rng(0)
    x = draw(rng).astype(float)
    sd = sd(x) if callable(sd) else np.full(N, sd)
    return {"file": pd.DataFrame({"x": x, "y": m(x) + sd * rng.normal(size=N)})} | settings, sd


@pytest.mark.parametrize("name", TRUTHS)
def test_m_and_sd_are_close_to_the_truth_where_there_are_data(name):
    """k parameters cost k/n of the variance. The kernel mean for sd takes in 300 rows, and so has
    a relative error of 4%, and some bias at the ends."""
    (data, sd), (_, m, _, _, parameters) = simulated(name), TRUTHS[name]
    model, x = read_data({"data": data}).model, data["file"].x.to_numpy()
    assert np.mean(((model.regression(x) - m(x)) / sd) ** 2) < parameters / N
    assert np.sqrt(np.mean((model.sd(x) / sd - 1) ** 2)) < 0.08


def test_a_density_estimate_leaves_the_gap_before_an_outlier_empty():
    design = read_data({"data": simulated("outlier")[0]}).model.design
    assert (design.lower, design.upper) == tuple(
        simulated("outlier")[0]["file"].x.agg(["min", "max"])
    )
    assert design.share(np.array([2.0]), np.array([1e6 - 2])) < 1e-12
    assert_allclose(design.cdf(np.array([0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], atol=2 / np.sqrt(N))


def test_the_spline_is_the_mixed_models_at_its_most_likely_penalty():
    """Against the restricted likelihood written out in full, with an n by n covariance."""
    rng = np.random.default_rng(0)
    x, w = np.sort(rng.random(60) ** 2), rng.uniform(0.5, 2, 60)
    y = np.sin(5 * x) + 0.2 * rng.normal(size=60) / np.sqrt(w)
    fit = spline.penalised_spline(x, y, w, (x[0], x[-1]), (-np.inf, np.inf))
    knots = spline.cubic_knots(fit.m.edges)
    B, t = BSpline.design_matrix(x, knots, 3).toarray(), np.convolve(knots, [1 / 3] * 3)[3:-3]
    D = np.diff(np.diff(np.eye(len(t)), axis=0) / np.diff(t)[:, None], axis=0)
    X, Z = np.column_stack([np.ones(60), x]), B @ np.linalg.pinv(D)

    def deviance(penalty):
        V = np.linalg.inv(np.diag(1 / w) + Z @ Z.T / penalty)
        P = V - V @ X @ np.linalg.solve(X.T @ V @ X, X.T @ V)
        return 58 * np.log(y @ P @ y) - np.linalg.slogdet(V)[1] + np.linalg.slogdet(X.T @ V @ X)[1]

    penalty = min(10 ** np.arange(-6, 2, 0.01), key=deviance)
    hat = B @ np.linalg.solve(B.T * w @ B + penalty * D.T @ D, B.T * w)
    # Our grid of penalties has steps of 12%, and a leverage goes as the penalty's fourth root.
    assert_allclose(fit.leverage, np.diag(hat), rtol=0.03)
    assert_allclose(fit.m(x), hat @ y, atol=0.005)


def test_a_degree_gives_least_squares_on_each_piece(reference):
    engel = reference("engel")
    at = engel.income.sort_values().iloc[120]
    data = {"file": engel, "x": "income", "y": "foodexp", "degree": 5, "breaks": at}
    m = read_data({"data": data}).regression
    for _, rows in engel.groupby(engel.income >= at):
        x = rows.income.to_numpy()
        assert_allclose(m(x), np.polynomial.Polynomial.fit(x, rows.foodexp, 5)(x), rtol=1e-8)


def test_derivatives_exist_at_knots_and_not_at_a_break():
    data = simulated("jump")[0]
    m = read_data({"data": data}).regression
    x = [m.edges[20], 0.4]
    estimators = [{"name": f"v{v}", "degree": 2, "derivative": v} for v in (1, 2)]
    truth = sim.run(data=data, x=x, h=0.2, estimators=estimators, **SMALL).summary.truth
    assert truth.isna().tolist() == [False, True] * 2
    assert truth[0] == pytest.approx(np.diff(m(x[0] + np.array([-1e-5, 1e-5])))[0] / 2e-5)


@pytest.mark.slow
def test_one_line_gives_a_study_of_data_like_engels(smoothsim, reference):
    printed = smoothsim(*ENGEL, "replications=300", "output=out").out
    assert "local_linear has" in printed
    assert Path("out/figures/data.png").exists()
    results, engel = sim.load("out"), reference("engel")
    rows = results.summary
    assert set(rows.n) == {235}
    assert_allclose(rows.x.agg(["min", "max"]), engel.income.quantile([0.05, 0.95]), rtol=0.01)
    assert rows.failures.max() <= 0.02 * 300
    x, y = np.concatenate([results.sample(k) for k in range(100)], axis=1)
    assert np.isin(x, engel.income).all()
    for rich in False, True:
        real, ours = engel.foodexp[(engel.income > 900) == rich], y[(x > 900) == rich]
        assert abs(ours.mean() - real.mean()) < real.sem()
        assert ours.std() == pytest.approx(real.std(), rel=0.1)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"noise.ar1": 0.5}, {"regression", "sd", "design"}),
        ({"noise": "laplace"}, {"regression", "sd", "design"}),
        ({"noise": {"name": "normal", "sd": 3}}, {"regression", "design"}),
        ({"noise.sd": 3}, {"regression", "design"}),
        ({"regression": "x/2"}, {"sd", "design"}),
        ({"design": {"density": 1, "support": [500, 2000]}}, {"regression", "sd"}),
        ({"design.sampling": "fixed"}, {"regression", "sd", "design"}),
    ],
)
def test_a_part_that_the_user_gives_replaces_that_part_alone(given, kept):
    data = {"file": "engel.csv", "x": "income", "y": "foodexp"}
    plain, changed = (sim.run(data=data, **more, **SMALL)._source.model for more in ({}, given))
    assert {
        k for k in ("regression", "sd", "design") if getattr(plain, k) is getattr(changed, k)
    } == kept


def test_a_fixed_design_is_the_observed_x(reference):
    data = {"file": "engel.csv", "x": "income", "y": "foodexp"}
    x, _ = sim.run(data=data, design={"sampling": "fixed"}, **SMALL).sample(3)
    assert_array_equal(x, np.sort(reference("engel").income))


def test_binary_data_give_binary_samples():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    data = {"file": pd.DataFrame({"x": x, "y": rng.random(500) < 1 / (1 + np.exp(-4 * x))})}
    assert any("outcome=bernoulli" in text for text in sim.run(data=data, **SMALL).findings)
    assert set(sim.run(data=data, outcome="bernoulli", **SMALL).sample(0).y) == {0, 1}


def test_the_folder_opens_without_the_file_whose_content_is_part_of_the_study(smoothsim, root):
    def run(*more, status=0):
        study = ["data={file:mine.csv,x:income,y:foodexp}", "h=cv", "x=900", "replications=9"]
        printed = smoothsim(*study, "figures=false", *more, status=status)
        return printed.err or Path(printed.out.split()[-1])

    shutil.copy(root / "conf" / "data" / "engel.csv", "mine.csv")
    first, expected = (
        run(),
        sim.run(data={"file": "engel.csv", "x": "income", "y": "foodexp"}, **SMALL).sample(5),
    )
    pd.read_csv("mine.csv").assign(foodexp=lambda rows: 2 * rows.foodexp).to_csv("mine.csv")
    assert "holds another study" in run(f"output={first}", status=1)
    doubled = sim.load(run()).summary
    assert_allclose(doubled.mse, 4 * sim.load(first).summary.mse, rtol=1e-3)
    Path("mine.csv").unlink()
    assert_array_equal(sim.load(first).sample(5), expected)
    assert sim.load(first).plot("data").axes[0].get_xlabel() == "income"


@pytest.mark.slow
def test_a_million_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=10**6)
    data = {"file": pd.DataFrame({"x": x, "y": np.sin(3 * x) + rng.normal(size=len(x))})}
    row = sim.run(data=data, x=0.3, h=0.05, replications=2).summary.iloc[0]
    assert (row.n, row.truth) == (10**6, pytest.approx(np.sin(0.9), abs=4 * np.sqrt(150 / 1e6)))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["data.breaks=[4000]"], "the piece from 4000 on has 1 with 1"),
        (["data.breaks=[0]"], "the piece before 0 has 0"),
        (["design=normal"], "design: reaches outside [377.058"),
        (["h=optimal"], "data.design=smooth"),
        (["integration_weight=density"], "data.design=smooth"),
        (["outcome=bernoulli"], "which no bernoulli outcome gives"),
        (["data.y=income"], "'income' is data.x too"),
        (["data.knots=3"], "data: the key 'knots'"),
        (["x=100"], "outside the support"),
    ],
)
def test_a_study_that_the_data_cannot_serve_is_refused(smoothsim, arguments, words):
    assert words in smoothsim(*ENGEL, *arguments, status=1).err
