"""How time and memory grow with the job, in whole calls of `sim.run`."""

import time
import tracemalloc

import numpy as np

import sim
from benchmarks.printing import row, table


def _fit(**settings):
    return {"estimators": [{"degree": 1} | settings]}


def _draw(n, rng):
    return rng.random(n), rng.standard_normal(n)


def _test(x, y):
    return 0.5


def _covariates(count):
    model = {"variables": {"z": {"count": count}}, "regression": "sin(2*x) + sum(z/j)"}
    return model | _fit(h="mserd", interval="robust", covariates="z", **_JUMP)


_JUMP = {"estimand": "jump", "kernel": "triangular"}
_TREATED = {
    "variables": {"t": {"probability": "where(x < 0.5, 0.2, 0.8)"}},
    "regression": "sin(2*x) + t",
    "treatment": "t",
}
_ENGEL = {"file": "engel.csv", "x": "income", "y": "foodexp"}
FEATURES = {
    "`cv`": _fit(h="cv"),
    "`kfold`": _fit(h="kfold"),
    "`oracle`": _fit(h="oracle"),
    "Loess": _fit(h={"neighbours": 0.3}, kernel="tricube"),
    "`mse_dpi` and `robust`": _fit(h="mse_dpi", interval="robust"),
    "A jump, `mserd` and `robust`": _fit(h="mserd", interval="robust", **_JUMP),
    "A jump and `ik`": _fit(h="ik", **_JUMP),
    "`minimax` and `bias_aware`": _fit(h="minimax", interval="bias_aware", smoothness=20),
    "A jump with 4 covariates": _covariates(4),
    "A treatment and its Anderson-Rubin set": _TREATED
    | _fit(h="mserd", interval="robust", anderson_rubin=True, truth=1, **_JUMP),
    "A band": _fit(interval="robust", simultaneous=True),
    "The wild bootstrap": _fit(interval="wild_bootstrap", resamples=199),
    "The pairs bootstrap": _fit(interval="pairs_bootstrap", resamples=199),
    "`ar1`": _fit() | {"noise.ar1": 0.5},
    "Cluster-robust intervals": _fit(interval="robust", residuals="cluster")
    | {"noise.clusters": {"size": 5, "correlation": 0.3}},
    "`poisson`": _fit() | {"outcome": "poisson", "regression": "2 + sin(6*x)"},
    "`data`": _fit() | {"data": _ENGEL, "h": 300},
    "A generator and medians": _fit() | {"generator": _draw, "measures": ["median_bias"]},
    "A test": _fit() | {"tests": [_test]},
    "Two regressors and `robust`": _fit(interval="robust", h=0.2) | {"dimension": 2},
    "Two regressors and a band": _fit(interval="robust", simultaneous=True, h=0.2)
    | {"dimension": 2},
    "Two regressors and `cv`": _fit(h="cv") | {"dimension": 2},
}
_USUAL = {"n": 500, "points": 5, "replications": 256}


def growth():
    table("Ten times the", "n: time, memory", "Points", "Replications")
    for name, feature in FEATURES.items():
        sizes = _USUAL | ({"replications": 8} if name.endswith("and `cv`") else {})
        usual = _usual_cost(feature, **sizes)
        larger = (_cost(feature, **sizes | {key: 10 * sizes[key]}) for key in sizes)
        row(name, *(_against(one, usual) for one in larger))
    table("Ten times the", "Time, memory")
    few, many = (_usual_cost(_covariates(count), **_USUAL | {"n": 2000}) for count in (5, 50))
    row("Covariates: 50 against 5, n = 2,000", _against(many, few))
    sweeps = (_fit() | {"sweep": {"noise.sd": list(range(1, jobs + 1))}} for jobs in (5, 50))
    few, many = (_usual_cost(sweep, **_USUAL) for sweep in sweeps)
    row("Jobs of a sweep: 50 against 5", _against(many, few))


def _against(larger, usual):
    return "{:.1f}x, {:.1f}x".format(*(larger / usual))


def _usual_cost(feature, **sizes):
    return np.minimum(_cost(feature, **sizes), _cost(feature, **sizes))  # The first may compile.


def _cost(feature, n, points, replications):
    """Return the seconds, and the peak of the memory that Python and NumPy allocate."""
    x = np.linspace(*((600, 1500) if "data" in feature else (0.2, 0.8)), points)
    x = np.column_stack([x, x]).tolist() if "dimension" in feature else x
    model = {} if "data" in feature else {"regression": "sine_bump"}
    settings = model | feature | {"n": n, "x": x, "n_jobs": 1}
    start = time.perf_counter()
    sim.run(**settings, replications=replications)
    elapsed = time.perf_counter() - start
    tracemalloc.start()
    sim.run(**settings, replications=min(replications, 600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([elapsed, peak])
