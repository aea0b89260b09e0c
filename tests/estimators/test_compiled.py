"""The cache of machine code only saves time: without it, or with it damaged, all still runs."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = (
    "import numpy; from estimators.core.direct import dot; print(dot(numpy.ones(3), numpy.ones(3)))"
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
