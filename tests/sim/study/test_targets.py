"""A stated truth, the weight of integrals, and the oracle that uses both."""

from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sim
from estimators import local_polynomial

THEORY = ["bias", "bias_refined", "bias_leading", "bias_population"]


def test_bias_and_its_theory_shift_with_the_truth():
    fits = [
        {"name": "plain", "degree": 1, "truth": "x^2"},
        {"name": "shifted", "degree": 1},
        {"name": "slope", "degree": 1, "derivative": 1},
    ]
    results = sim.run(estimators=fits, truth="x^2 + 0.5", h=[0.1, 0.2], replications=200)
    plain, shifted, slope = (results.summary[k : k + 2].reset_index() for k in (0, 2, 4))
    unstated = sim.run(estimators="local_linear", h=[0.1, 0.2], replications=200).summary
    assert_allclose(plain[[*THEORY, "h_optimal"]], unstated[[*THEORY, "h_optimal"]])
    assert_allclose(shifted[THEORY], plain[THEORY] - 0.5)
    assert_allclose(shifted.mse_leading, shifted.bias_leading**2 + plain.variance_leading)
    assert shifted[["h_optimal", "bias_order", "bias_curvature_term"]].isna().all(axis=None)
    assert_allclose(slope.truth, 0.75)
    dense = results.theory.query("estimator == 'shifted'")
    assert_allclose(dense.bias_leading, dense.h**2 / 5 - 0.5)


def test_only_equal_truths_pair():
    def own(x, y, at, h):
        return at

    fits = [
        {"name": "slope", "degree": 1, "derivative": 1},
        {"name": "stated", "_target_": own, "truth": "2*x"},
        {"name": "once", "_target_": own, "truth": 1},
        {"name": "never", "_target_": own, "truth": 7},
    ]
    pairs = sim.run(estimators=fits, x=[0.3, 0.5], replications=3).differences
    assert list(zip(pairs.estimator, pairs.x)) == [("stated", 0.3), ("stated", 0.5), ("once", 0.5)]


def test_an_interval_covers_the_stated_truth():
    fits = [{"name": str(k), "degree": 1, "interval": "robust", "truth": k} for k in (0.25, 1)]
    assert sim.run(estimators=fits, replications=100).summary.coverage.round().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("weight", "w"), [("density", lambda x: (1 + x) / 1.5), ("3*x", lambda x: 3 * x)]
)
def test_the_weight_enters_the_theory_and_the_optimal_h(weight, w):
    x = np.linspace(0.2, 0.8, 7)
    settings = {"design": "tilt", "regression": "cubic", "estimators": "local_linear"}
    results = sim.run(
        **settings, x=x, h="optimal_integrated", integration_weight=weight, replications=50
    )
    rows, curve = results.summary, results.integrated.iloc[0]
    for kind in "", "_leading", "_population":
        assert_allclose(curve[f"mise{kind}"], np.trapezoid(w(x) * rows[f"mse{kind}"], x))
    ratio = np.trapezoid(w(x) * 1.5 / (1 + x), x) / np.trapezoid(w(x) * (6 * x) ** 2, x)
    assert_allclose([curve.h, curve.h_optimal], (15 * 0.01 * ratio / 500) ** 0.2)


def test_a_chosen_h_has_the_optimum_of_its_fit_beside_it():
    results = sim.run(
        estimators="local_linear", x=[0.3, 0.7], h=[{"neighbours": 0.3}, 0.1], replications=5
    )
    assert_allclose(results.integrated.h_optimal, 2 * [(15 * 0.01 / 2**2 / 500) ** 0.2])


def test_the_density_weight_over_a_support_at_whose_ends_it_vanishes():
    settings = {"design": "beta", "estimators": "local_linear", "replications": 2}
    rows = sim.run(**settings, h="optimal_integrated", integration_weight="density").summary
    assert_allclose(rows.h, (15 * 0.01 / 500 / 4) ** 0.2)


@pytest.mark.parametrize(
    ("fit", "x"),
    [
        ({"degree": 1}, np.linspace(0.1, 0.9, 9)),
        ({"degree": 2, "derivative": 1, "kernel": "gaussian"}, np.linspace(0.1, 0.9, 9)),
        ({"degree": 0}, np.linspace(0, 1, 5)),
    ],
)
def test_the_oracle_finds_each_samples_least_error(fit, x):
    settings = {"regression": "sine", "n": 200, "x": x, "integration_weight": "x^2", "h": "oracle"}
    results = sim.run(estimators=[fit], **settings, replications=5)
    v, truth = fit.get("derivative", 0), results.summary.truth.to_numpy()

    def error(sample, h):
        estimate = local_polynomial(*sample, x, h, fit["degree"], fit.get("kernel", "epanechnikov"))
        return np.trapezoid(x**2 * (estimate.derivative(v) - truth) ** 2, x)

    grid = np.geomspace(0.01, 1, 200)
    least = [np.nanmin([error(results.sample(r), h) for h in grid]) for r in range(5)]
    assert 0.98 < results.integrated.mise[0] / np.mean(least) <= 1 + 1e-6


def test_the_oracle_of_a_users_estimator_is_its_own():
    def peculiar(x, y, at, h):
        if h < 0.2:
            raise np.linalg.LinAlgError
        return at**2 + np.log(h / 0.37)

    rows = sim.run(estimators=[peculiar], h="oracle", replications=2).summary
    assert_allclose(rows.h, 0.37, rtol=1e-4)
    assert rows.failures[0] == 0


def test_the_oracle_needs_a_truth():
    with pytest.raises(
        sim.StudyError, match=r"oracle needs the truth, and there is none at x = 0\.5"
    ):
        sim.run(regression="kink", estimators=[{"degree": 1, "derivative": 1}], h="oracle")


@pytest.mark.slow
def test_a_local_quantile_is_that_of_the_rows_weighted_by_the_kernel():
    model = {"design": {"density": "x", "support": [0, 1]}, "regression": "1*(x > 0.5)"}
    study = model | {"noise": {"sd": "0.5 + 0.5*(x > 0.5)"}, "truth": {"local_quantile": 0.2}}
    study |= {"x": 0.5, "h": 0.3, "replications": 2, "n_jobs": 1}
    fits = [{"name": name, "degree": 0, "kernel": name} for name in ("uniform", "triangular")]
    # The weight to the left of the step is 1/2 - h E|u|, and E|u| is 1/2 or 1/3.
    for q, left in zip(sim.run(estimators=fits, **study).summary.truth, (0.35, 0.4)):
        below = left * NormalDist(0, 0.5).cdf(q) + (1 - left) * NormalDist(1, 1).cdf(q)
        assert below == pytest.approx(0.2, abs=1e-9)
    for change, message in [
        ({"h": "cv"}, "needs a fixed h"),
        ({"noise": {"ar1": 0.5}}, "independent noise"),
        ({"estimators": [{"degree": 0, "side": "left"}]}, "is for a value"),
    ]:
        with pytest.raises(sim.StudyError, match=message):
            sim.run(**study | change)
