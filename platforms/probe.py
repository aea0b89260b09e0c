"""Small studies of each kind, run on one machine and compared on another.

python platforms/probe.py run FOLDER [STUDY...]       on the first
python platforms/probe.py compare FOLDER [STUDY...]   on the second, with a copy of that folder
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import sim

WORST = 1e-3
"""The largest difference that passes, in Monte Carlo errors."""
ROUNDING = 1e-12
"""A value that the design decides has no Monte Carlo error, and may differ by this much."""

WEIGHTS = np.exp(-(np.linspace(0, 3, 200) ** 2))


def own_fit(x, y, at, h):
    """Fit a line by numpy, whose exp and least squares differ between processors."""
    w = [np.interp(np.abs(x - point) / h, np.linspace(0, 3, 200), WEIGHTS) for point in at]
    return [np.polyfit(x - point, y, 1, w=one)[1] for point, one in zip(at, w)]


def linear(key, values, **more):
    return [{"name": str(value), "degree": 1, key: value, **more} for value in values]


SHARED = {"kernel": "uniform", "n": 200, "replications": 256, "figures": False, "n_jobs": 1}
FIXED = {"density": "1", "support": [-1, 1], "sampling": "fixed"}
CURVE = {"regression": "sine", "x": {"start": 0.1, "stop": 0.9, "count": 9}, "replications": 32}
JUMP = {"design": {**FIXED, "sampling": "random"}, "regression": "x^2 + (x >= 0)", "x": 0}
JUMP |= {"estimand": "jump", "replications": 32}
STUDIES = {
    "random": {"design": "tilt", "h": [0.05, 0.2], "measures": ["median_bias"]},
    "edges": {"design": FIXED, "n": 100, "x": 0, "h": [0.03, 0.05]},
    "quantiles": {"design": "normal", "noise": "student_t", "x": {"quantiles": [0.1, 0.5, 0.7]}}
    | {"h": "n**(-1/5)"},
    "once": {"design": {"name": "beta", "sampling": "once"}, "noise": "skewed"},
    "discrete": {"design": {"values": [0, 0.1, 0.2, 0.5]}, "x": 0.1, "outcome": "poisson"},
    "binary": {"outcome": "bernoulli"},
    "ar1": {"noise": {"name": "laplace", "ar1": 0.6}},
    "data": {"data": {"file": "engel.csv", "x": "income", "y": "foodexp"}},
    "gaussian": {"kernel": "gaussian", "estimators": [{"degree": 2, "derivative": 1}], "h": 0.2},
    "intervals": {
        "noise.clusters": {"size": 10, "correlation": 0.3},
        "estimators": linear("residuals", ["nn", "hc3", "cluster"], interval="robust"),
        "h": 0.3,
    },
    "selectors": CURVE
    | {"estimators": linear("h", ["cv", "kfold", "gcv", "aicc", "rule_of_thumb", "plugin"])},
    "more_selectors": CURVE
    | {"estimators": linear("h", ["mse_dpi", "oracle"]) + linear("h", [{"neighbours": 0.3}])},
    "jump": JUMP
    | {
        "estimators": linear("h", ["mserd", "cerrd", "msetwo", "certwo", "ik"], interval="robust")
        + linear("h", ["minimax"], interval="bias_aware", smoothness=2)
    },
    "covariates": JUMP
    | {
        "variables": {"z": {"count": 2}, "t": {"probability": "where(x < 0, 0.1, 0.9)"}},
        "regression": "x^2 + t + sum(z/j)",
        "treatment": "t",
        "estimators": linear("h", [0.8, "mserd"], interval="robust", covariates="z", truth=1),
    },
    "bootstraps": CURVE
    | {"estimators": linear("interval", ["wild_bootstrap", "pairs_bootstrap"], h=0.3)},
    "several": {
        "dimension": 2,
        "regression": "sin(3*x1) * x2",
        "x": [[a / 6, b / 6] for a in range(1, 6) for b in range(1, 6)],
        "kernel": "epanechnikov",
        "estimators": linear("h", [0.3, "cv"], interval="robust"),
        "replications": 32,
    },
    "large": CURVE | {"n": 100_000, "kernel": "epanechnikov", "h": [0.01, 0.1]},
    "own": {"design": "normal", "x": {"quantiles": [0.3]}, "h": "n**(-1/5)"}
    | {"estimators": ["local_linear", {"_target_": "platforms/probe.py::own_fit"}]},
}


def study(name: str, output: Path | None = None, **more) -> sim.StudyResults:
    return sim.run(output=output, **SHARED | STUDIES[name] | more)


def samples(results: sim.StudyResults) -> np.ndarray:
    return np.array([np.column_stack(results.sample(k)) for k in range(10)])


def run(folder: Path, name: str) -> bool:
    shutil.rmtree(folder / name, ignore_errors=True)
    np.save(folder / f"{name}.npy", samples(study(name, folder / name)))
    return True


def compare(folder: Path, name: str) -> bool:
    """Run a study here, print how far it lies from the stored one, and extend a copy of that."""
    here, there = study(name), sim.load(folder / name)
    a, b, worst = here.summary, there.summary, 0.0
    simulated = [key for key in a if f"{key}_mcse" in a]
    for key in simulated:
        error = np.fmax(a[f"{key}_mcse"], ROUNDING / WORST * (1 + a[key].abs()))
        worst = max([worst, *((a[key] - b[key]).abs() / error).dropna()])
    is_alike = a["flags"].equals(b["flags"]) and a[simulated].isna().equals(b[simulated].isna())
    drawn = np.load(folder / f"{name}.npy")
    apart = np.abs(samples(here) - drawn).max() / np.abs(drawn).max()
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder / name, Path(scratch, name))
        stored = there.configs[0]["replications"] // 256 * 256
        extended = study(name, copy, replications=stored + 32)
        goes_on = extended.provenance["replications_simulated"] == 32 or not stored
    print(
        f"{name:<15} samples off by {apart:.0e},"
        f" MSE by {((a.mse - b.mse).abs() / a.mse).max():.0e}, worst {worst:.0e} errors;"
        f" same flags: {is_alike}; only new work: {goes_on if stored else '-'}",
        flush=True,
    )
    return worst < WORST and is_alike and goes_on


if __name__ == "__main__":
    _, action, path, *names = sys.argv
    act = {"run": run, "compare": compare}[action]
    passed = [act(Path(path), name) for name in names or STUDIES]
    sys.exit(not all(passed))
