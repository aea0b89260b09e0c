"""The cache of machine code only saves time: without it, or with it damaged, all still runs."""

import subprocess
import sys

import numpy as np
import pytest
from numba.extending import is_jitted
from numpy.testing import assert_allclose

from estimators.compiled import interpreted
from estimators.fast.direct import orthonormal_basis

pytestmark = pytest.mark.slow

SCRIPT = (
    "import numpy; from estimators.fast.direct import dot; print(dot(numpy.ones(3), numpy.ones(3)))"
)


@pytest.fixture
def run(environment, tmp_path):
    def with_cache(folder, prelude=""):
        done = subprocess.run(
            [sys.executable, "-c", prelude + SCRIPT],
            env=environment | {"NUMBA_CACHE_DIR": str(folder)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert (done.stdout, done.stderr) == ("3.0\n", "")

    return with_cache


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_files_cut_short_are_compiled_again(run, tmp_path, pattern):
    run(tmp_path)
    (path,) = tmp_path.rglob(pattern)
    whole = path.stat().st_size
    path.write_bytes(path.read_bytes()[: whole // 2])
    run(tmp_path)
    assert path.stat().st_size > whole // 2


def test_a_folder_named_coverage_does_no_harm(run, tmp_path):
    (tmp_path / "coverage").mkdir()
    run(tmp_path)


def test_no_folder_need_be_writable(run, tmp_path):
    """numba tries a folder by making a temporary file in it. Permissions would not stop root."""
    refuse = "import os, tempfile; tempfile.TemporaryFile = lambda **_: os.stat(''); "
    run(tmp_path, refuse)
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_interpreter_and_the_compiler_give_the_same_basis():
    rng = np.random.default_rng(0)
    arguments = rng.random(30).round(1), rng.random(30), 0.5, 0.4, 3
    plain = interpreted(orthonormal_basis)
    assert not any(is_jitted(plain.__globals__[name]) for name in ("dot", "influence"))
    for ours, theirs in zip(plain(*arguments), orthonormal_basis(*arguments)):
        assert_allclose(ours, theirs, atol=1e-13)


def test_code_that_was_saved_for_other_types_is_not_loaded(run, tmp_path):
    """As happens if two processes pick the same file for different versions of a function."""
    run(tmp_path / "right")
    single = "import numpy; from estimators.fast.direct import dot; o = numpy.ones(3, 'f4'); "
    run(tmp_path / "both", f"{single}dot(o, o); ")
    (path,), (wrong,) = (list((tmp_path / name).rglob("*.1.nbc")) for name in ("right", "both"))
    path.write_bytes(wrong.read_bytes())
    run(tmp_path / "right")
