"""This checkout against an earlier commit, on the rows of docs/performance.md."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.fixed_h import WORKLOADS, as_arguments, workload_settings
from benchmarks.printing import report, table
from benchmarks.scaling import BAND, HC3, INTERVALS, SELECTING, VARIANTS, WAITS
from benchmarks.timing import ROOT, per_replication, python


def _one(experiment, estimator):
    return [f"+experiment={experiment}", f"estimators=[{{degree:1,{estimator}}}]"]


_LOESS = ["kernel=tricube", "h={neighbours:0.3}", "x={start:0,stop:1,count:101}"]
_IDLE = ["estimators=[{_target_:idle.estimate}]", f"h={np.geomspace(0.02, 0.4, 12).tolist()}"]
_TILT = "+experiment=density_tilt"
STUDIES = {
    **{
        f"{kernel}, {shape}, n = {n:,}": as_arguments(workload_settings(kernel, shape, n))
        for kernel in ("uniform", "epanechnikov", "gaussian")
        for shape, n in WORKLOADS
    },
    "n = 1,000, nine h": [_TILT, "n=1000"],
    "n = 100, h = 0.4": [_TILT, "n=100", "h=0.4"],
    "Narrow: n = 1,000, h = 0.1": [_TILT, "n=1000", "h=0.1"],
    "Narrow: n = 100,000, h = 0.02": [_TILT, "n=100000", "h=0.02"],
    "Narrow: n = 10,000, h = 0.01": ["n=10000", "h=0.01"],
    "Narrow: n = 100,000, h = 0.02, `sine_bump`": ["n=100000", "h=0.02", "regression=sine_bump"],
    **{f"Narrow: {k}": ["n=1000", *v] for k, v in VARIANTS.items()},
    "Robust intervals, 101 points, 3 h": INTERVALS,
    "The same with `hc3`": HC3,
    "A robust band, 21 points, 3 h": BAND,
    "Robust intervals, 5 points": _one("ccf2019", "interval:robust"),
    "`mse_dpi`": _one("ccf2019", "h:mse_dpi,interval:robust"),
    "`mserd`": _one("cct2014", "h:mserd,interval:robust"),
    "`minimax`": _one("cct2014", "h:minimax,interval:bias_aware,smoothness:14"),
    "Loess": [*SELECTING, *_LOESS],
    "`cv`": [*SELECTING, "h=cv"],
    "`cv`, `gcv` and `aicc`": [*SELECTING, "h=[cv,gcv,aicc]"],
    "`kfold`": [*SELECTING, "h=kfold"],
    "A user's estimator that does nothing, 12 h": _IDLE,
}
_SKEWED = "select_bandwidth(skewed, y, 'kfold', degree=3, kernel='cosine')"
CALLS = {
    "`cv` over 30 h, n = 500": (500, "select_bandwidth(x, y, 'cv', candidates=grid)"),
    "`cv` over 30 h, n = 5,000": (5000, "select_bandwidth(x, y, 'cv', candidates=grid)"),
    "`plugin`": (500, "select_bandwidth(x, y, 'plugin', kernel='gaussian')"),
    "`kfold` for a cosine cubic on lognormal x, n = 40,000": (40_000, _SKEWED),
    "One fit, n = 1,000,000, 401 points": (10**6, "local_polynomial(x, y, points, 0.044)"),
    "One fit, n = 500, 5 points": (500, "local_polynomial(x, y, points[::100], 0.2)"),
}
_TIME_A_CALL = """
import numpy as np
from benchmarks.timing import seconds
from estimators import local_polynomial, select_bandwidth
rng, grid, points = np.random.default_rng(0), np.geomspace(0.03, 0.5, 30), np.linspace(0, 1, 401)
x, skewed = rng.random({n}), rng.lognormal(size={n})
y = np.sin(2 * x - 1) + 2 * np.exp(-16 * (x - 0.5) ** 2) + rng.standard_normal({n})
print(seconds(lambda: {call}, repeat=1))
"""
_SWEEP = ["-m", _TILT, "n=200", "h=[0.1,0.2]", "replications=1000"]
COMMANDS = {
    "density_tilt": [_TILT],
    "A sweep of 100 jobs": [*_SWEEP, "design.params.tilt=range(0,2,0.02)"],
    "A small study of `cv`": [*SELECTING, "h=cv", "replications=1000", "figures=false"],
}


@contextmanager
def checkout(commit):
    """Yield a temporary folder that holds the files of a commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield folder


def against(commit, only=""):
    """Time each kind of work whose name matches the regular expression `only`."""
    table("Work", "Now", commit, "Ratio")
    with checkout(commit) as old, tempfile.TemporaryDirectory() as modules:
        Path(modules, "idle.py").write_text("def estimate(x, y, at, h):\n    return at\n")
        paths = [f"{root}{os.pathsep}{modules}" for root in (ROOT, old)]

        def in_turn(measure):
            return np.min([[measure(path) for path in paths] for _ in range(3)], axis=0)

        for name, study in STUDIES.items():
            if re.search(only, name):
                times = per_replication(*[[*study, "n_jobs=1"]] * 2, paths=paths)
                report(name, *(1e6 * times), "µs")
        for name, (n, call) in CALLS.items():
            if re.search(only, name):
                code = _TIME_A_CALL.format(n=n, call=call)
                times = in_turn(lambda path, c=code: float(python("-c", c, PYTHONPATH=path)[1]))
                report(name, *(1e3 * times), "ms")
        for name, line in COMMANDS.items():
            if re.search(only, name):
                times = in_turn(lambda path, a=line: python("-m", "sim", *a, PYTHONPATH=path)[0])
                report(name, *times, "s")
        for name, line in WAITS.items():
            if re.search(only, name := f"{name}, with nothing compiled"):
                report(name, *in_turn(partial(_from_nothing, line)), "s")


def _from_nothing(line, path):
    with tempfile.TemporaryDirectory() as cache:
        return python(*line, PYTHONPATH=path, NUMBA_CACHE_DIR=cache)[0]
