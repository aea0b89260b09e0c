"""A user's selector, generator, truth and loss, set against plain NumPy and run in every way."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sim

MODULE = """\
import numpy as np

def draw(n, rng, rho=0.0):
    z = rng.normal(size=n)
    x = rng.random(n)
    return {"x": x, "y": np.sin(3 * x) + 0.2 * (rho * z + rng.normal(size=n)), "z": z}

def select(x, y, degree, z, c=1.0):
    return c * (0.15 + 0.05 * degree + 0.2 * abs(z.mean()))

def adjusted(x, y, at, h, z):
    near = np.abs(x - at[:, None]) < h
    return {"value": near @ (y - 0.1 * z) / near.sum(1), "points": near.sum(1), "first": z[0]}

def target(at, shift):
    return np.sin(3 * at) + shift

def loss(estimate, truth, a):
    return np.abs(estimate - truth) ** a + truth
"""
EXPERIMENT = """\
generator: {_target_: MY.draw, params: {rho: 0.5}}
regression: {formula: "sin(3*x)"}
n: 80
x: [0.2, 0.7, 0.4]
estimators:
  - {name: proposed, degree: 1, h_scale: 1.1,
     h: {_target_: MY.select, name: mine, params: {c: 1.2}}}
  - {name: loess, degree: 1, kernel: tricube, h: {neighbours: 0.4}}
  - {name: infeasible, degree: 1, h: oracle, candidates: [0.15, 0.2, 0.3]}
  - {name: fixed, degree: 1, h: 0.25}
  - {name: adjusted, _target_: MY.adjusted, h: 0.2,
     truth: {_target_: MY.target, params: {shift: 0.1}}}
measures: [mae, median_bias, median_absolute_error, median_ise, max_error, {quantile: 0.025},
           {_target_: MY.loss, name: power, params: {a: 1.5}}]
integration_weight: "1 + x"
replications: 600
figures: false
"""
X = np.array([0.2, 0.7, 0.4])


@pytest.fixture
def mine(smoothsim, write, request):
    """Saves the module and mine.yaml in the working folder. Returns the module's name."""
    name = f"pieces_{abs(hash(request.node.name))}"
    write(f"{name}.py", MODULE)
    write("mine.yaml", EXPERIMENT.replace("MY", name))
    return name


def local_line(x, y, h, kernel=lambda u: 1 - u**2):
    fits = []
    for point, width in zip(X, np.broadcast_to(h, 3)):
        root = np.sqrt(kernel(np.minimum(np.abs(x - point) / width, 1)))
        fits.append(np.polyfit(x - point, y, 1, w=root)[1])
    return np.array(fits)


def integral(values):
    order = np.argsort(X)
    return np.trapezoid(((1 + X) * values)[..., order], X[order])


def test_every_number_from_plain_numpy(smoothsim, mine):
    smoothsim("+experiment=mine.yaml", "n_jobs=1", "output=run")
    results, module, m = sim.load("run"), sys.modules[mine], np.sin(3 * X)
    estimates, chosen, further = [], [], []
    for r in range(600):
        key = np.random.SeedSequence(1, spawn_key=(4, 80, r, 0))
        x, y, z = module.draw(80, np.random.default_rng(key), 0.5).values()
        assert_array_equal(results.sample(r), [x, y])
        chosen.append(1.1 * module.select(x, y, 1, z, 1.2))
        kth = np.sort(np.abs(x - X[:, None]), axis=1)[:, 31]
        options = [local_line(x, y, h) for h in (0.15, 0.2, 0.3)]
        own = module.adjusted(x, y, X, 0.2, z)
        further.append([own["points"], np.full(3, z[0])])
        estimates.append(
            [
                local_line(x, y, chosen[-1]),
                local_line(x, y, kth, lambda u: (1 - u**3) ** 3),
                min(options, key=lambda fit: integral((fit - m) ** 2)),
                local_line(x, y, 0.25),
                own["value"],
            ]
        )
    truth = np.array([m, m, m, m, m + 0.1])
    errors = np.array(estimates) - truth
    power, ise = np.abs(errors) ** 1.5 + truth, integral(errors**2)
    rmse = np.sqrt(np.mean(errors**2, axis=0))
    in_summary = {
        "truth": truth,
        "bias": errors.mean(0),
        "rmse": rmse,
        "rmse_mcse": stats.sem(errors**2) / (2 * rmse),
        "mae": np.abs(errors).mean(0),
        "mae_mcse": stats.sem(np.abs(errors)),
        "median_bias": np.median(errors, 0),
        "median_absolute_error": np.median(np.abs(errors), 0),
        "error_q2.5": np.quantile(errors, 0.025, 0),
        "power": power.mean(0),
        "power_mcse": stats.sem(power),
    }
    for name, values in in_summary.items():
        assert_allclose(results.summary[name], values.ravel(), rtol=1e-8, err_msg=name)
    in_integrated = {
        "mise": ise.mean(0),
        "integrated_squared_bias": integral(errors.mean(0) ** 2),
        "integrated_variance": integral(errors.var(0, ddof=1)),
        "median_ise": np.median(ise, 0),
        "max_error": np.abs(errors).max(2).mean(0),
    }
    for name, values in in_integrated.items():
        assert_allclose(results.integrated[name], values, rtol=1e-8, err_msg=name)
    rows = results.summary
    assert_allclose(rows[["h", "h_sd"]].iloc[0], [np.mean(chosen), np.std(chosen, ddof=1)])
    assert_allclose(rows[["mean_points", "mean_first"]][-3:].T, np.mean(further, axis=0))
    assert_allclose(rows[["mean_points_mcse", "mean_first_mcse"]][-3:].T, stats.sem(further))
    assert rows.h_rule.unique().tolist() == ["mine", "neighbours 0.4", "oracle", "0.25", "0.2"]
    assert rows[["bias_refined", "bias_leading", "mse_population"]].isna().all(axis=None)
    assert set(results.differences.estimator) == {"loess", "infeasible", "fixed"}


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}


@pytest.mark.slow
@pytest.mark.windows
def test_resuming_and_running_the_stored_settings_give_the_same_bytes(smoothsim, mine):
    study = ["+experiment=mine.yaml", "n_jobs=1"]
    smoothsim(*study, "output=whole")
    smoothsim(*study, "replications=300", "output=grown")
    smoothsim(*study, "output=grown")
    assert sim.load("grown").provenance["replications_simulated"] == 600 - 256
    smoothsim("+experiment=whole/config.yaml", *study[1:], "figures=false", "output=again")
    assert files("whole") == files("grown") == files("again")


@pytest.mark.slow
def test_workers_and_a_cluster_give_the_same_bytes(smoothsim, mine, cluster):
    ways = {"one": ["n_jobs=1"], "two": ["n_jobs=2"], "dask": cluster(1)[0]}
    ways["threads"] = ["n_jobs=2", "backend=threading"]
    for name, way in ways.items():
        smoothsim("+experiment=mine.yaml", "replications=1100", *way, f"output={name}")
    assert files("one") == files("two") == files("dask") == files("threads")


def test_a_replay_gives_the_kept_estimates(smoothsim, mine):
    smoothsim("+experiment=mine.yaml", "replications=9", "keep_estimates=true", "output=run")
    kept, again = pd.read_parquet("run/estimates.parquet"), sim.replay(7, "mine.yaml")
    assert_allclose(again[["h", "estimate"]], kept.query("replication == 7")[["h", "estimate"]])
    assert again.points.notna().sum() == 3
    assert "neighbours 0.4" in smoothsim("+experiment=mine.yaml", "replay=7").out


@pytest.mark.parametrize(
    ("swept", "column"),
    [
        ("generator.params.rho=0,2", "mae"),
        ("estimators.proposed.h.params.c=1,2", "h"),
        ("estimators.loess.h.neighbours=0.3,0.5", "h"),
        ("estimators.adjusted.truth.params.shift=0,1", "truth"),
        ("measures.power.params.a=1,2", "power"),
        ("truth=x,2*x", "truth"),
    ],
)
@pytest.mark.slow
def test_each_piece_can_be_swept(smoothsim, mine, swept, column):
    smoothsim("-m", "+experiment=mine.yaml", swept, "replications=5", "n_jobs=1", "output=sweep")
    results = sim.load("sweep")
    (factor,) = results.factors
    first, second = (rows[column].to_numpy(float) for _, rows in results.summary.groupby(factor))
    assert not np.allclose(first, second)


@pytest.mark.slow
def test_a_paper_and_its_report(smoothsim, mine, write):
    write(
        "paper/mine.yaml",
        """\
studies:
  main: {experiment: mine.yaml, sweep: {generator.params.rho: [0, 1]}}
tables:
  loss: {values: [power, error_q2.5, mean_points], labels: {power: Loss, mine: Mine}}
  ise: {values: [median_ise, max_error], columns: [generator.params.rho], scale: 100}
figures:
  mae: {y: mae, x: x}
  model: {kind: model, where: {generator.params.rho: 1}}
""",
    )
    smoothsim("--config-dir", ".", "+paper=mine", "replications=20", "n_jobs=1", "output=out")
    (folder,) = Path("out/studies/main").iterdir()
    rows, table = sim.load(folder).summary, pd.read_csv("out/tables/loss.csv")
    assert sorted(table.Loss) == pytest.approx(sorted(rows.power), abs=rows.power_mcse.max())
    report = Path("out/report.html").read_text("utf-8")
    for words in (
        f"{mine}.draw (rho = 0)",
        f"{mine}.select (c = 1.2)",
        "A generator gets no theory",
    ):
        assert words in report
    assert "weighted by 1 + x" in report


def test_opening_imports_nothing_and_a_changed_generator_is_noticed(smoothsim, mine, write):
    smoothsim("+experiment=mine.yaml", "replications=3", "output=run")
    del sys.modules[mine]
    write(f"{mine}.py", MODULE.replace("0.2 * (rho", "0.25 * (rho"))
    results = sim.load("run")
    assert repr(results)
    assert mine not in sys.modules
    with pytest.raises(sim.StudyError, match="now draws other samples"):
        results.sample(1)
    assert "holds another study" in smoothsim("+experiment=mine.yaml", "output=run", status=1).err


def line(n, rng):
    x = rng.random(n)
    return x, 2 * x + rng.normal(size=n)


SMALL = {"n": 50, "x": [0.3, 0.6], "h": 0.3, "replications": 30, "n_jobs": 1}
GENERATED = SMALL | {"generator": line, "regression": "2*x"}


def test_plain_functions_are_enough_in_python():
    def squared(estimate, truth):
        return (estimate - truth) ** 2

    def frame(n, rng):
        return pd.DataFrame(dict(zip("xy", line(n, rng))))

    given = {"generator": frame, "truth": lambda at: 2 * at, "h": lambda x, y: 0.3}
    results, plain = sim.run(**SMALL | given, measures=[squared]), sim.run(**GENERATED)
    assert_allclose(results.summary.squared, plain.summary.mse)
    assert_array_equal(results.sample(3), plain.sample(3))


def test_a_generators_stream_depends_on_the_seed_n_and_replication_alone():
    first = sim.run(**GENERATED)
    other = sim.run(**GENERATED | {"n": [20, 50], "estimators": "local_cubic", "replications": 300})
    assert_array_equal(first.sample(29), other.sample(29, n=50))
    assert not np.isin(other.sample(29, n=20).x, first.sample(29).x).any()


def test_a_generators_regression_gives_derivatives_and_limits():
    fits = [{"name": "slope", "degree": 1, "derivative": 1}, {"degree": 1, "side": "right"}]
    settings = GENERATED | {"regression": "x^2 + (x > 0.6)", "estimators": fits}
    assert_allclose(sim.run(**settings).summary.truth, [0.6, np.nan, 0.09, 1.36])


@pytest.mark.slow
def test_a_selector_gets_what_it_names_and_may_spoil_it():
    seen = []

    def select(x, y, at, degree, derivative, kernel, rng):
        seen.append((at.tolist(), degree, derivative, kernel, rng.random()))
        h = 0.2 + at / 2
        x[:] = y[:] = at[:] = 0
        return h

    fit = {"degree": 2, "derivative": 1, "kernel": "biweight", "interval": "robust"}
    fits = [fit | {"name": "a", "h": select}, fit | {"name": "b", "h": {"per_x": [0.35, 0.5]}}]
    rows = sim.run(estimators=fits, **SMALL).summary[["h", "bias", "length", "coverage"]]
    assert_allclose(rows[:2], rows[2:])
    assert {entry[:4] == ([0.3, 0.6], 2, 1, "biweight") for entry in seen} == {True}
    assert len({entry[4] for entry in seen}) == len(seen) == 30


def test_a_selectors_failures_are_counted_and_can_be_replayed(caplog):
    def moody(x, y):
        if x[0] < 0.2:
            raise ArithmeticError("too far left")
        return [0.3, -1 if x[0] > 0.8 else 0.3]

    settings = SMALL | {"h": moody, "estimators": ["local_linear", lambda x, y, at, h: at + h]}
    results = sim.run(**settings)
    first = np.array([results.sample(r).x[0] for r in range(30)])
    assert results.summary.failures.tolist() == [sum(first < 0.2), sum(abs(first - 0.5) > 0.3)] * 2
    assert "with h from moody first failed" in caplog.text
    with pytest.raises(ArithmeticError, match="too far left"):
        sim.replay(np.argmax(first < 0.2), **settings)


@pytest.mark.parametrize("beta", [np.ones(1), [1.0]])
def test_a_change_to_a_param_does_not_outlast_its_call(beta):
    def drifting(n, rng, beta):
        beta[0] *= 2
        return (x := rng.random(n)), beta[0] * x

    generator = {"_target_": drifting, "params": {"beta": beta}}
    rows = sim.run(**GENERATED | {"generator": generator, "estimators": "local_linear"}).summary
    assert_allclose(rows.bias, 0, atol=1e-14)
    assert beta[0] == 1


def test_a_loss_can_set_the_precision():
    settings = SMALL | {"measures": "mae", "replications": 10**6}
    rows = sim.run(**settings, precision={"mae": 5e-4}).summary
    assert 4e-4 < rows.mae_mcse.max() < 5e-4


def nan_at_7(n, rng):
    x, y = line(n, rng)
    return x, y * (np.nan if rng.bit_generator.seed_seq.spawn_key[2] == 7 else 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"design": "uniform"}, "design: a generator draws"),
        ({"noise.sd": 0.1}, "noise: a generator draws"),
        ({"x": None}, "x: needs a value"),
        ({"x": {"quantiles": [0.5]}}, "x: quantiles are those of a design"),
        ({"regression": None}, "needs a regression or a truth"),
        ({"h": "optimal"}, "h: optimal comes from theory"),
        ({"integration_weight": "density"}, "integration_weight: density is that of a design"),
        ({"precision": {"bias_refined": 1}}, "no estimator here has a bias_refined"),
        (
            {"generator": nan_at_7},
            "replication 7 at n = 50, .*nan_at_7 returned NaN or infinity in y",
        ),
        (
            {"generator": lambda n, rng: 1 / 0},
            "replication 0 .* ZeroDivisionError.*test_own_pieces",
        ),
        (
            {"generator": lambda n, rng: line(9, rng)},
            r"x of shape \(9,\), not one of length n = 50",
        ),
        ({"generator": lambda n, rng: rng.random(n)}, r"ndarray, not \(x, y\)"),
        ({"generator": lambda n: 0}, r"cannot be called as f\(n, rng, \*\*params\)"),
        ({"generator": lambda n, rng: dict.fromkeys("xyh", rng.random(n))}, "column 'h'"),
        (
            {"generator": lambda n, rng: ((x := pd.Series(rng.random(n))).sort_values(), x)},
            "labels are in different orders",
        ),
        ({"h": "my.select"}, "given as {_target_: my.select}"),
        ({"generator": {"params": {}}}, "generator: needs a _target_"),
        ({"h": lambda x: 1}, r"cannot be called as f\(x, y, \*\*params\), with any of at"),
        ({"h": lambda x, y, z: 1}, "missing a required argument: 'z'"),
        ({"h": lambda x, y: "wide"}, "<lambda> returned 'wide' for h, not one number"),
        ({"h": lambda x, y: None}, "returned None for h"),
        ({"h": [0.3, lambda x, y: [1, 2, 3]]}, "returned 3 of h for 2 points"),
        ({"h": lambda x, y: 0}, "returned h = 0, not an h within"),
        ({"h": {"_target_": lambda x, y: 1, "name": "cv"}}, "give your selector another name"),
        ({"h": {"neighbors": 0.3}}, "did you mean neighbours"),
        ({"h": {"neighbours": 51}}, "asks for 51 of 50 rows"),
        ({"h": {"neighbours": 0.02}}, "too few for degree 1"),
        ({"h": {"neighbours": 0.3}, "x": "0.5 + h"}, "x: a formula in h needs one fixed h"),
        ({"truth": "log(x - 0.4)"}, "not a finite number at x = 0.3"),
        ({"truth": lambda at: [1, 2, 3]}, "returned 3 of truth for 2 points"),
        ({"truth": "y"}, "^truth: the name 'y'"),
        ({"measures": "mea"}, "did you mean"),
        ({"measures": ["mae", "mae"]}, "mae is given twice"),
        ({"measures": [{"quantile": 90}]}, "between 0 and 1"),
        ({"measures": "median_ise", "x": 0.5}, "needs two or more x"),
        ({"measures": "median_bias", "replications": 10**8}, "the limit is 50,000,000"),
        ({"measures": [{"_target_": max, "name": "bias"}]}, "bias would clash"),
        ({"measures": [lambda estimate, truth: 0]}, "a loss needs a name"),
        (
            {"measures": [{"_target_": lambda e, t: e.sum(), "name": "a"}]},
            "measures.a: .* 1 of loss",
        ),
        (
            {"measures": [{"_target_": lambda e, t: e * np.nan, "name": "a"}]},
            "nan in replication 0",
        ),
        (
            {"estimators": [lambda x, y, at, h: {"value": at, "a_mcse": 1}]},
            "mean_a_mcse would clash",
        ),
        ({"estimators": [lambda x, y, at, h: {"value": at, "note": "ok"}]}, "'ok' for note"),
        ({"integration_weight": "x - 0.5"}, "integration_weight: must be finite and not negative"),
        ({"integration_weight": 0}, "is 0 at every x"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_get_a_short_error(settings, words):
    given = {key: value for key, value in (GENERATED | settings).items() if value is not None}
    with pytest.raises(sim.StudyError) as caught:
        sim.run(**given)
    assert re.search(words, str(caught.value))
    assert len(str(caught.value).splitlines()) <= 2


@pytest.mark.parametrize(("regression", "m"), [("x^3", lambda x: x**3), ("x", np.array), (2, None)])
def test_a_generator_of_noise_serves_any_regression(regression, m):
    params = {"ar1": 0.9, "correlation": 0.6, "sd": 0.2}
    generator = {"_target_": "sim.examples.time_series", "params": params}
    study = {"x": 0, "h": 1, "n": 10_000, "replications": 2, "n_jobs": 1}
    x, y = sim.run(generator=generator, regression=regression, **study).sample(1)
    steps, errors = x - 0.9 * np.append(0, x[:-1]), y - (m(x) if m else 2)
    # At this n, each of the three has a relative error of about 0.01 or less.
    found = [steps.std(), errors.std(), np.corrcoef(steps, errors)[0, 1]]
    np.testing.assert_allclose(found, [1, 0.2, 0.6], rtol=0.04)
