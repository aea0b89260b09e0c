"""The cache of machine code only saves time: without it, or with it damaged, all still runs."""

import subprocess
import sys

import pytest

from estimators.compiled import source_digest
from estimators.compiling import NOTICE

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


def test_two_kinds_of_processor_share_no_file(run, tmp_path):
    run(tmp_path)
    run(tmp_path, "import os; os.environ['NUMBA_CPU_NAME'] = 'generic'; ")
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_a_folder_named_coverage_does_no_harm(run, tmp_path):
    (tmp_path / "coverage").mkdir()
    run(tmp_path)


def test_no_folder_need_be_writable(run, tmp_path):
    """numba tries a folder by making a temporary file in it. Permissions would not stop root."""
    refuse = "import os, tempfile; tempfile.TemporaryFile = lambda **_: os.stat(''); "
    run(tmp_path, refuse)
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_comment_changes_no_digest_and_any_code_does(tmp_path):
    texts = {
        "plain": 'def f():\n    return "a#b", 1\n',
        "prose": '"""About."""\n\n\ndef f():  # Why.\n    """A\n    b."""\n    return "a#b", 1\n',
        "after a hash": 'def f():\n    return "a#b", 2\n',
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    plain, prose, changed = (source_digest(tmp_path / name) for name in texts)
    assert plain == prose != changed


def test_it_runs_uncached_if_numbas_cache_has_changed(run, tmp_path):
    run(tmp_path, "import sys; sys.modules['estimators.code_cache'] = None; ")
    assert not list(tmp_path.rglob("*.nbi"))


def test_code_that_was_saved_for_other_types_is_not_loaded(run, tmp_path):
    """As happens if two processes pick the same file for different versions of a function."""
    run(tmp_path / "right")
    single = "import numpy; from estimators.fast.direct import dot; o = numpy.ones(3, 'f4'); "
    run(tmp_path / "both", f"{single}dot(o, o); ")
    (path,), (wrong,) = (list((tmp_path / name).rglob("*.1.nbc")) for name in ("right", "both"))
    path.write_bytes(wrong.read_bytes())
    run(tmp_path / "right")


@pytest.mark.parametrize(("patience", "lines"), [(0, 1), (1000, 0)])
def test_a_long_wait_for_the_compiler_is_explained_once(environment, tmp_path, patience, lines):
    script = (
        f"import gc, estimators.compiling as c; c._PATIENCE = {patience}; {SCRIPT}; "
        "dot(numpy.ones(3, 'f4'), numpy.ones(3)); assert gc.isenabled()"
    )
    for expected in lines, 0:  # The second time, the code is in the cache.
        done = subprocess.run(
            [sys.executable, "-c", script],
            env=environment | {"NUMBA_CACHE_DIR": str(tmp_path)},
            capture_output=True,
            text=True,
            check=True,
        )
        assert done.stderr.splitlines() == [NOTICE] * expected


def test_the_compiler_runs_below_the_frame_that_has_room(run, tmp_path):
    """numba must still reach its compiler through a dispatcher's `compile`."""
    prelude = (
        "import traceback; from estimators.compiling import Compiling; "
        "frames = lambda: traceback.walk_stack(None); "
        "has_room = lambda: any(frame.f_code.co_stacksize >= 2**16 for frame, _ in frames()); "
        "Compiling.on_start = lambda *_: has_room() or print('cramped'); "
    )
    run(tmp_path, prelude)
