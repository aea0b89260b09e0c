"""A change that only a rare sample shows is never hidden by stored work."""

import json
import os
import random
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import sim

SMALL = {"n": 10, "x": 0.5, "h": 0.3, "replications": 600, "n_jobs": 1, "figures": False}
FIT = "\ndef fit(x, y, at, h):\n    return at**2 + (cap() if x[0] == {first!r} else 0)\n"


@pytest.fixture(scope="module")
def first():
    """The first x of a sample in the second chunk, which no check computes again."""
    return float(sim.run(**SMALL).sample(400).x[0])


@pytest.fixture
def folder(smoothsim, tmp_path, monkeypatch):
    """An empty working folder. Returns a function that forgets its modules, as a new process."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = sys.path.copy()

    def forget():
        sys.path[:] = path
        for name, module in list(sys.modules.items()):
            if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
                del sys.modules[name]

    yield forget
    forget()


def run(**settings):
    return sim.run(**SMALL | {"estimators": [{"_target_": "own.fit"}], "output": "out"} | settings)


def total(results):
    return round(results.summary.bias[0] * results.summary.replications[0], 6)


IN_MEMORY = {
    "dict": ("C = {'a': 0}\ndef cap(): return C['a']", "C['a'] = 7"),
    "class": ("class C: a = 0\ndef cap(): return C.a", "C.a = 7"),
    "base class": ("class B: a = 0\nclass C(B): pass\ndef cap(): return C().a", "B.a = 7"),
    "instance": ("class K: pass\nC = K(); C.a = 0; C.me = C\ndef cap(): return C.a", "C.a = 7"),
    "property": (
        "C = [0]\nclass K:\n    a = property(lambda _: C[0])\ndef cap(): return K().a",
        "C[0] = 7",
    ),
    "dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass K: a: int = 0\nC = K()\n"
        "def cap(): return C.a",
        "C.a = 7",
    ),
    "attribute": ("def cap(): return cap.a\ncap.a = 0", "cap.a = 7"),
    "partial": (
        "import functools\nC = [0]\ncap = functools.partial(sum, C)",
        "C[0] = 7",
    ),
    "cache": ("import functools\nC = 0\n@functools.cache\ndef cap(): return C", "C = 7"),
    "module": ("import other\ndef cap(): return other.C['a']", "other.C['a'] = 7"),
    "late module": (
        "import other\ndef cap():\n    from other import C\n    return C['a']",
        "other.C['a'] = 7",
    ),
    "by name": ("C = 0\ndef cap(): return globals()[chr(67)]", "C = 7"),
    "environment": (
        "import os\ndef cap(): return float(os.environ.get('OWN_CAP', 0))",
        "os.environ['OWN_CAP'] = '7'",
    ),
    "no pickle": (
        "import weakref\nclass K: a = 0\nR = weakref.ref(K)\ndef cap(): return R().a",
        "K.a = 7",
    ),
}
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "n_jobs"),
    [(kind, 1) for kind in IN_MEMORY]
    + [pytest.param(kind, 2, marks=SLOW) for kind in ("dict", "late module", "environment")],
)
def test_a_value_that_changes_in_memory(folder, write, first, monkeypatch, kind, n_jobs):
    monkeypatch.setenv("OWN_CAP", "0")
    write("other.py", "C = {'a': 0}")
    write("own.py", IN_MEMORY[kind][0] + FIT.format(first=first))
    assert total(run(n_jobs=n_jobs)) == 0
    exec(IN_MEMORY[kind][1], vars(sys.modules["own"]))
    assert total(run(n_jobs=n_jobs)) == 7


ON_DISK = {
    "file": "def cap(): return float(open('lib/cap' + '.py').read()[4:])",
    "numpy": "import numpy as np\n"
    "def cap(): return np.loadtxt('lib/cap' + '.py', delimiter='=', usecols=1)",
    "as it loads": "C = [float(open('lib/cap' + '.py').read()[4:])]\ndef cap(): return C[0]",
    "memo": "M = {}\ndef cap():\n    if not M: exec(open('lib/cap' + '.py').read(), {}, M)\n"
    "    return M['CAP']",
    "module": "import sys\ndef cap():\n    sys.path.insert(0, 'lib')\n    from cap import CAP\n"
    "    return CAP",
    "compiled code": "import pyarrow as pa\n"
    "def cap(): return float(pa.OSFile('lib/cap.py').read()[4:])",
    "program": "import subprocess, sys\ndef cap(): return float(subprocess.check_output("
    "[sys.executable, '-SBc', 'from lib.cap import CAP; print(CAP)']))",
}


@pytest.mark.parametrize(
    ("kind", "n_jobs"),
    [(kind, 1) for kind in ON_DISK]
    + [pytest.param(kind, 2, marks=SLOW) for kind in ("file", "memo", "module")],
)
def test_a_file_that_changes(folder, write, first, kind, n_jobs):
    write("own.py", ON_DISK[kind] + FIT.format(first=first))
    for cap in 0, 7:
        folder()
        write("lib/cap.py", f"CAP={cap}")
        assert total(run(n_jobs=n_jobs)) == cap


@pytest.mark.parametrize(
    "then",
    [{"replications": 900}, {"measures": "mae"}, {"replications": 300}],
    ids=["checkpoint", "fits", "estimates"],
)
def test_every_kind_of_stored_work_knows_its_files(folder, write, first, then):
    write("own.py", ON_DISK["file"] + FIT.format(first=first))
    write("lib/cap.py", "CAP=0")
    run(keep_estimates=True)
    run(replications=700)  # It resumes, and never opens the file itself.
    write("lib/cap.py", "CAP=7")
    results = run(**{"replications": 700} | then)
    kept = pd.read_parquet("out/estimates.parquet")
    assert len(kept) == results.summary.replications[0]
    assert total(results) == (kept.estimate - kept.truth).sum() == 7 * (len(kept) > 400)


def test_a_generators_and_a_losss_files_count(folder, write):
    write(
        "own.py",
        "def read(name): return float(open(name).read())\n"
        "def draw(n, rng):\n    x = rng.random(n)\n"
        "    return x, x + (read('a') if rng.bit_generator.seed_seq.spawn_key[2] == 400 else 0)\n"
        "def loss(estimate, truth): return 0 * truth + (read('b') if estimate.max() > 3 else 0)\n",
    )
    study = {"generator": "own.draw", "regression": "x+0", "estimators": "local_linear", "h": 2}
    found = []
    for a, b in (6, 0), (9, 0), (9, 1):
        write("a", str(a))
        write("b", str(b))
        results = run(**study, measures=[{"_target_": "own.loss"}])
        found.append((total(results), results.summary.loss[0] > 0))
    assert found == [(6, False), (9, False), (9, True)]


BUSY = """\
import enum, functools, logging, os, tempfile, threading, typing, warnings
from scipy.stats import norm
import numpy as np

class Side(enum.Enum): LEFT = 1
class Pair(typing.NamedTuple): a: int = 0
MEMO, CALLS, LOCK, LOG = {}, [0], threading.Lock(), open("open.log", "a")

@functools.cache
def quantile(level): return norm.ppf(level)

def fit(x, y, at, h):
    with LOCK, open("calls.log", "a") as log, tempfile.TemporaryDirectory() as scratch:
        log.write(".")
        LOG.write(".")
        np.save(os.path.join(scratch, "a.npy"), at)
        at = np.load(os.path.join(scratch, "a.npy"))
    CALLS[0] += Side.LEFT.value + Pair().a
    return at + MEMO.setdefault("a", float(open("table.txt").read())) * quantile(0.9)
"""


@pytest.mark.slow
def test_caches_logs_and_counts_leave_work_reusable_by_a_new_process(python, write, tmp_path):
    write("own.py", BUSY)
    write("table.txt", "1")
    command = ["-m", "sim", "estimators=[{_target_:own.fit}]", "n=10", "n_jobs=1", "figures=false"]
    assert "Reused" not in python(*command, "replications=40").stdout
    write("calls.log", "")
    again = python(*command, "replications=40", "measures=mae")
    assert "Reused the stored fits of fit.\n" in again.stdout
    assert (tmp_path / "calls.log").read_text() == "..."
    for path in tmp_path.glob("outputs/*/*/provenance.json"):
        assert list(json.loads(path.read_text())["inputs"]) == ["table.txt"]
        assert str(tmp_path) not in path.read_text()


@pytest.mark.slow
def test_a_file_that_only_a_dask_worker_opens(folder, write, first, cluster, tmp_path):
    source = ON_DISK["memo"].replace("lib/", f"{tmp_path.as_posix()}/")
    write("own.py", source + FIT.format(first=first))
    dask = dict(setting.split("=") for setting in cluster(1)[0])
    for cap in 0, 7:
        write("cap.py", f"CAP={cap}")
        assert total(run(**dask)) == cap
    assert run(**dask, replications=700).provenance["replications_simulated"] == 700 - 512


def test_a_stopped_sweep_shows_no_job_from_before_a_change(folder, smoothsim, write, monkeypatch):
    write("own.py", "def fit(x, y, at, h): return at**2 + float(open('cap').read())")
    sweep = ["-m", "seed=1,2", "estimators=[{_target_:own.fit}]", "n=10", "replications=5"]
    write("cap", "0")
    smoothsim(*sweep, "figures=false", "output=out")
    for path in Path("out").glob("seed=*/provenance.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"time": "yesterday"}))
    write("cap", "7")
    attempt = sys.modules["sim.running.sweeps"]._attempt

    def stop_at_the_second(job, *others):
        if job.swept["seed"] == 2:
            raise KeyboardInterrupt
        return attempt(job, *others)

    monkeypatch.setattr("sim.running.sweeps._attempt", stop_at_the_second)
    smoothsim(*sweep, "figures=false", "output=out", status=130)
    assert sim.load("out").summary.bias.tolist() == [7]


SCRIPT = """\
import sim

def fit(x, y, at, h):
    return at**2 + {shift}

if __name__ == "__main__":
    found = sim.run(estimators=[fit], n=10, replications={count}, figures=False, output="out")
    print(found.provenance["replications_simulated"])
"""


@pytest.mark.slow
def test_a_script_is_known_by_what_its_function_reaches(python, write):
    for count, simulated in (300, 300), (400, 400 - 256):
        write("script.py", SCRIPT.format(shift=0, count=count))
        assert int(python("script.py").stdout) == simulated
    write("script.py", SCRIPT.format(shift=1, count=400))
    assert "with other code in __main__.fit" in python("script.py", status=1).stderr


class Box:
    def __init__(self):
        self.values = [0.0]


@pytest.mark.parametrize(
    ("param", "values"),
    [
        (pd.DataFrame({"a": [0.0]}), lambda frame: frame.loc[:, "a"]),
        (pd.Series([0.0]), lambda series: series),
        (([0.0],), lambda pair: pair[0]),
        (Box(), lambda box: box.values),
    ],
    ids=["DataFrame", "Series", "tuple", "instance"],
)
def test_each_call_gets_its_own_copy_of_a_param(param, values):
    def spoil(x, y, at, h, held):
        before = values(held)[0]
        if isinstance(held, pd.DataFrame):
            held["a"] += 1
        else:
            values(held)[0] += 1
        return at**2 + before

    own = {"_target_": spoil, "params": {"held": param}}
    assert sim.run(estimators=[own], **SMALL | {"replications": 5}).summary.bias[0] == 0
    assert values(param)[0] == 0


def test_a_param_that_cannot_be_copied_is_passed_as_it_is():
    lock = threading.Lock()
    own = {"_target_": lambda x, y, at, h, held: at**2 + (held is lock), "params": {"held": lock}}
    assert sim.run(estimators=[own], **SMALL | {"replications": 5}).summary.bias[0] == 1


OWN_RNG = np.random.default_rng(1)


def draw(n, rng):
    return rng.random(n), OWN_RNG.normal(size=n)


def jitter(x, y, at, h):
    return at + OWN_RNG.normal()


@pytest.mark.parametrize(
    "settings",
    [
        {"generator": draw},
        {"generator": lambda n, rng: (rng.random(n), np.random.default_rng().random(n))},
        {"generator": lambda n, rng: {"x": (x := rng.random(n)), "y": x, "z": OWN_RNG.random(n)}},
        {"estimators": [jitter]},
        {"estimators": [lambda x, y, at, h: at + random.random()]},
        {"estimators": [lambda x, y, at, h: at + np.random.normal()]},  # noqa: NPY002
        {"estimators": [lambda x, y, at, h: at + (OWN_RNG.normal() if x[0] > 0.99 else 0)]},
        {
            "estimators": [
                {"_target_": lambda x, y, at, h, g: g.random(1), "params": {"g": OWN_RNG}}
            ]
        },
        {"h": lambda x, y: 1 + OWN_RNG.random()},
    ],
)
def test_randomness_from_elsewhere_than_rng_is_refused(settings):
    with pytest.raises(sim.StudyError, match=r"from (the argument )?`rng`"):
        sim.run(**SMALL | {"regression": "x+0"} | settings)


def test_a_function_that_seeds_the_global_generator_itself_may_use_it():
    def seeded(x, y, at, h, rng):
        np.random.seed(rng.integers(2**32))  # noqa: NPY002
        return {"value": at**2 + np.random.normal(), "noise": os.urandom(1)[0]}  # noqa: NPY002

    rows = sim.run(estimators=[seeded], **SMALL).summary
    assert abs(rows.variance[0] - 1) < 4 * rows.variance_mcse[0]


def test_a_sample_too_large_for_the_memory_is_never_drawn(monkeypatch):
    sizes = []

    def noted(n, rng):
        sizes.append(n)
        assert n <= 10**6
        return rng.random(n), rng.random(n)

    for free, h, drawn in (4e9, 0.3, []), (1e10, "cv", [10**6] * 2):
        monkeypatch.setattr("psutil.virtual_memory", partial(SimpleNamespace, available=free))
        with pytest.raises(sim.StudyError, match=r"n: a sample of .* would take"):
            sim.run(**SMALL | {"generator": noted, "regression": "x+0", "n": 10**8, "h": h})
        assert sizes == drawn
