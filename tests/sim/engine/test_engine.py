import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sim
from estimators import KERNELS, local_polynomial, select_bandwidth
from sim.data.sources import build_source


def within(rows, name, value, slack=0):
    return np.all(np.abs(rows[name] - value) <= 4 * rows[f"{name}_mcse"] + slack)


def test_the_tilted_example():
    rows = sim.run("density_tilt", n=1000, h=0.1).summary
    assert within(rows, "bias", [1 / 180, 0.0033159])
    assert within(rows, "bias_refined", [1 / 180, 0.0033159], slack=np.array([0, 4 * 2e-7]))
    assert np.all((rows.bias_mcse / rows.bias_refined_mcse) ** 2 > [500, 20_000])
    assert 1 / 300 - rows.bias_refined[1] > 10 * rows.bias_refined_mcse[1]


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov", "tricube", "gaussian"])
def test_every_column_from_the_samples_themselves(kernel):
    """On a design with sparse tails, so that some fits fail and some are refitted directly."""
    fits = {"a": (0, 0), "b": (1, 0), "c": (3, 2)}
    x, h = np.array([2.5, -1, 0, 0.3]), 0.15 if KERNELS[kernel].gaussian else 0.9
    estimators = [{"name": k, "degree": p, "derivative": v} for k, (p, v) in fits.items()]
    results = sim.run(
        design="normal",
        regression="sin(x)",
        kernel=kernel,
        estimators=estimators,
        n=61,
        h=h,
        x=x,
        replications=300,
    )
    errors = {
        name: pd.DataFrame(
            local_polynomial(*results.sample(r), x, h, p, kernel).derivative(v)
            - np.sin(x) * (1 - v)
            for r in range(300)
        )
        for name, (p, v) in fits.items()
    }
    every = pd.concat(errors.values(), axis=1)
    expected = {
        "bias": every.mean(),
        "variance": every.var(),
        "mse_mcse": (every**2).sem(),
        "failures": every.isna().sum(),
    }
    for name, values in expected.items():
        assert_allclose(results.summary[name], values, rtol=1e-6, err_msg=name)
    assert_allclose(
        results.differences.bias_difference, (errors["b"] - errors["a"]).mean(), rtol=1e-6
    )
    assert_allclose(
        results.differences.mse_difference_mcse,
        (errors["b"] ** 2 - errors["a"] ** 2).sem(),
        rtol=1e-6,
    )
    whole, order = errors["b"].dropna().to_numpy(), np.argsort(x)
    parts = [(whole**2).mean(0), whole.mean(0) ** 2, whole.var(0, ddof=1)]
    found = results.integrated.loc[1, ["mise", "integrated_squared_bias", "integrated_variance"]]
    assert_allclose(
        found.astype(float), [np.trapezoid(part[order], x[order]) for part in parts], rtol=1e-6
    )


def test_more_cells_change_no_sample():
    one = sim.run(n=200, estimators="local_linear", replications=300)
    more = sim.run(n=[100, 200], h=[0.1, 0.3], x=[0.5, 0.9], replications=700)
    assert_array_equal(one.sample(299).y, more.sample(299, n=200).y)
    same = sim.run(n=[100, 200], h=[0.1, 0.3], x=[0.5, 0.9], replications=300).summary
    assert_allclose(
        same.query("n == 200 and h == 0.1 and x == 0.5").bias.iloc[1], one.summary.bias, rtol=1e-10
    )


def test_sparse_windows_fail_and_are_flagged():
    rows = sim.run(n=50, h=0.05, noise={"sd": 1}, replications=20_000).summary
    share = 0.9**50 + 5 * 0.9**49
    assert abs(rows.failures[1] / 20_000 - share) < 4 * np.sqrt(share / 20_000)
    assert rows["flags"].tolist() == ["failures", "failures; heavy tails"]


def test_a_line_is_reproduced():
    rows = sim.run("affine", replications=300).summary.set_index("estimator")
    assert rows.bias_refined["local_linear"].abs().max() < 1e-13
    assert rows.bias_refined["local_constant"].abs().min() > 1e-3


def test_the_forms_of_the_axes():
    scaled = [{"degree": 1, "kernel": "gaussian", "h_scale": "equivalent"}]
    rows = sim.run(n=[32, 1024], h="0.4*n**(-1/5)", x=["0.5*h", 1], replications=2).summary
    assert_allclose(rows[["h", "x"]][::4], [[0.2, 0.1], [0.1, 0.05]])
    rows = sim.run(
        design="exponential",
        x={"quantiles": [0.1, 0.9], "count": 3},
        h={"per_x": [1, 2, 3]},
        replications=2,
    ).summary
    assert_allclose(rows[["h", "x"]][:3], np.column_stack([[1, 2, 3], -np.log([0.9, 0.5, 0.1])]))
    assert_allclose(sim.run(estimators=scaled, replications=2).summary.h, 0.1 / 2.213804358)


def test_each_point_is_fitted_at_its_own_h():
    x, h = [0.7, 0.2, 0.5], [0.1, 0.3, 0.2]
    fit = {"degree": 1, "interval": "conventional"}
    results = sim.run(estimators=[fit], x=x, h={"per_x": h}, replications=3)
    fits = [local_polynomial(*results.sample(r), x, h) for r in range(3)]
    rows = results.summary
    assert_allclose(rows.bias + rows.truth, np.mean([fit.value for fit in fits], axis=0))
    assert_allclose(rows.mean_se, np.mean([fit.standard_error() for fit in fits], axis=0))


def test_a_selector_chooses_in_each_replication():
    estimators = ["local_linear", {"name": "tuned", "degree": 1, "h": "cv", "interval": "robust"}]
    x, settings = [0.2, 0.5, 0.7], {"regression": "sine", "n": 80, "replications": 40}
    results = sim.run(estimators=estimators, h=[0.08, 0.1, 0.3], x=x, **settings)
    samples = [results.sample(r) for r in range(40)]
    choices = [select_bandwidth(*sample) for sample in samples]
    fits = [local_polynomial(*sample, x, choice.h) for sample, choice in zip(samples, choices)]
    lower, upper = (
        pd.DataFrame(getattr(fit.interval(), end) for fit in fits) for end in ("lower", "upper")
    )
    rows = results.summary.query("estimator == 'tuned'")
    truth, h = rows.truth.to_numpy(), [choice.h for choice in choices]
    assert_allclose(rows.bias + truth, np.mean([fit.value for fit in fits], axis=0))
    assert_allclose(rows[["h", "h_sd"]].iloc[0], [np.mean(h), np.std(h, ddof=1)])
    assert rows.edge_hits.iloc[0] == sum(choice.on_edge for choice in choices)
    assert_allclose(rows.coverage, ((lower <= truth) & (truth <= upper)).sum() / lower.count())
    assert_allclose(rows.length, (upper - lower).mean())
    assert rows[["bias_leading", "bias_population", "bias_refined"]].isna().all(axis=None)
    assert results.differences.baseline_h_rule.unique().tolist() == ["0.08", "0.1", "0.3"]
    curves = results.integrated
    assert_allclose(curves.mise_relative[3], curves.mise[3] / curves.mise[:3].min())


def test_the_2019_study(reference):
    """Within 4 combined standard errors, plus rounding. Both studies have 5,000 replications."""
    rows, published = sim.run("ccf2019", n_jobs=1).summary, reference("ccf2019")
    assert_allclose(rows[["derivative", "x", "h"]], published[["derivative", "x", "h"]])
    for name in "bias", "variance", "mse", "coverage", "length":
        gap = rows[name].abs() - published["abs_bias" if name == "bias" else name]
        assert np.all(gap.abs() <= 4 * np.sqrt(2) * rows[f"{name}_mcse"] + 5e-4), name


@pytest.mark.slow
def test_the_2018_study(reference):
    """The paper's robust HC3 error divides by the leverages of the linear fit, and ours by those of
    the quadratic. So its robust lengths are held to that variant, computed here on our samples."""
    results, published = sim.run("ccf2018", n_jobs=1), reference("ccf2018")
    rows = results.summary.set_index("estimator")
    for kind, name in [
        ("conventional", "coverage"),
        ("conventional", "length"),
        ("robust", "coverage"),
    ]:
        gap = np.abs(rows[name][kind].to_numpy() - published[f"{kind}_{name}"])
        assert np.all(gap <= 4 * np.sqrt(2) * rows[f"{name}_mcse"][kind].to_numpy() + 5e-4), (
            kind,
            name,
        )

    def lengths(x, y, at, h):
        inside = np.abs(x - at) < h
        u, y = (x[inside] - at) / h, y[inside]
        designs = [np.vander(u, size, increasing=True) for size in (2, 3)]
        maps = [np.linalg.solve(R.T * (1 - u**2) @ R, R.T * (1 - u**2)) for R in designs]
        terms = maps[1][0] * (y - designs[1] @ (maps[1] @ y))
        return [
            2 * 1.959964 * np.linalg.norm(terms / (1 - np.sum(R * A.T, axis=1)))
            for R, A in zip(designs, maps)
        ]

    cells = rows.loc["robust"]
    batches = []
    streams = build_source(results.configs[0]).streams(1, 500)
    for chunk, start in enumerate(range(0, 5000, 256)):
        for _, x, signal, noise, _ in streams.batches(chunk, min(256, 5000 - start), 1):
            batches.append(
                [lengths(x[0], signal[0] + noise[0], *cell) for cell in zip(cells.x, cells.h)]
            )
    theirs, ours = np.transpose(batches, (2, 0, 1))
    assert_allclose(ours.mean(axis=0), cells.length, rtol=1e-6)
    assert np.all(
        np.abs(theirs.mean(axis=0) - published.robust_length)
        <= 4 * np.sqrt(2 / 5000) * theirs.std(axis=0) + 5e-4
    )


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_precision_stops_at_the_first_chunk_that_meets_it(n_jobs):
    settings = {"n": [200, 1000], "h": 0.2, "n_jobs": n_jobs}
    rows = sim.run(**settings, precision={"mse": 3e-6}, replications=10**9).summary
    assert rows.mse_mcse.max() < 3e-6
    for n, count in rows.groupby("n").replications.first().items():
        assert sim.run(n=n, h=0.2, replications=count - 256).summary.mse_mcse.max() >= 3e-6


def test_a_heavy_tailed_cell_always_falls_short():
    results = sim.run(n=50, h=0.05, precision=1e6, replications=1000)
    assert results.summary["flags"].str.contains("precision not reached").tolist() == [False, True]
    assert "In the one cell of local_linear, the target precision was not" in repr(results)
