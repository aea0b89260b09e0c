"""Clocks for calls and for commands. Each reports the best of several tries."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


def seconds(call, repeat=5):
    call()
    number = max(int(0.1 / timeit.timeit(call, number=1)), 1)
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def python(*arguments, **variables):
    """The seconds and the output of one command, in an empty folder."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        output = subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment)
        return time.perf_counter() - start, output


def peak_megabytes(*arguments):
    """Through a small go-between, since a child's peak starts from that of its parent."""
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    # A first try may compile the fit for some rare sample, which takes memory once.
    return min(int(python("-c", measure, "-m", "sim", *arguments)[1]) for _ in range(2)) / 1024


def command(*arguments, repeat=3):
    return min(python("-m", "sim", *arguments)[0] for _ in range(repeat))


def per_replication(*studies, count, repeat=3, few=None, paths=None):
    """Seconds a replication through `python -m sim`, as the difference between two counts.

    The commands take turns, so that a slow spell of the machine falls on all alike. `paths` gives
    each study a PYTHONPATH of its own, and `count` may be a list too.
    """
    counts = np.broadcast_to(count, len(studies))
    few = few or max(counts.min() // 20, 2)

    def timed(study, path, replications):
        line = "-m", "sim", *study, "figures=false", f"replications={replications}"
        return python(*line, PYTHONPATH=path)[0]

    pairs = list(zip(studies, paths or [str(ROOT)] * len(studies)))
    commands = [(*pair, r) for pair, more in zip(pairs, counts) for r in (few, few + more)]
    for pair in pairs:
        timed(*pair, 2)
    best = np.min([[timed(*one) for one in commands] for _ in range(repeat)], axis=0)
    return (best[1::2] - best[::2]) / counts
