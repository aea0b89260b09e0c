"""This checkout against an earlier commit, on work that no peer does."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.printing import row, table, verdict
from benchmarks.scaling import SELECTING
from benchmarks.timing import ROOT, per_replication, python

_IDLE = ["estimators=[{_target_:idle.estimate}]", f"h={np.geomspace(0.02, 0.4, 12).tolist()}"]
STUDIES = {
    "`cv`": ([*SELECTING, "h=cv"], 2500, (3, 8)),
    "`gcv`": ([*SELECTING, "h=gcv"], 2500, (3, 8)),
    "`aicc`": ([*SELECTING, "h=aicc"], 2500, (3, 8)),
    "`cv`, n = 5,000": ([*SELECTING, "h=cv", "n=5000"], 400, (3, 8)),
    "`cv`, Gaussian": ([*SELECTING, "h=cv", "kernel=gaussian"], 1200, (3, 8)),
    "`kfold`": ([*SELECTING, "h=kfold"], 800, (3, 8)),
    "A user's estimator that does nothing, 12 h": (_IDLE, 60_000, (2, 5)),
}


def against(commit):
    table("Work", "Now", commit, "Ratio", "Must / goal", "Met")
    with tempfile.TemporaryDirectory() as folder:
        old, modules = Path(folder, "old"), Path(folder, "modules")
        old.mkdir()
        modules.mkdir()
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
        (modules / "idle.py").write_text("def estimate(x, y, at, h):\n    return at\n")
        paths = [f"{root}{os.pathsep}{modules}" for root in (ROOT, old)]
        for name, (study, count, targets) in STUDIES.items():
            both = [[*study, "n_jobs=1"]] * 2
            now, then = 1e6 * per_replication(*both, count=count, paths=paths, repeat=2)
            row(name, f"{now:,.1f} µs", f"{then:,.1f} µs", *verdict(then / now, *targets))
        now, then = np.min([[first_run(path) for path in paths] for _ in range(3)], axis=0)
        what = "The first density_tilt, with nothing compiled"
        row(what, f"{now:.1f} s", f"{then:.1f} s", *verdict(then / now, 1.8, 4))


def first_run(path):
    with tempfile.TemporaryDirectory() as cache:
        line = "-m", "sim", "+experiment=density_tilt"
        return python(*line, PYTHONPATH=path, NUMBA_CACHE_DIR=cache)[0]
