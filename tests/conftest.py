import gc
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SLOW_MODULE = """\
import time
from {helper} import OFFSET

def fit(x, y, at, h):
    time.sleep({pause})
    return y.mean() + OFFSET + 0 * at
"""

gc.set_threshold(100_000)  # As the commands do.
settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
settings.load_profile("repeatable")


def pytest_collection_finish():
    gc.freeze()  # The collector need not search the modules and the tests again.


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def reference():
    return lambda name: pd.read_csv(
        ROOT / ("conf" if name == "engel" else "tests") / "data" / f"{name}.csv"
    )


@pytest.fixture(scope="session")
def environment():
    return os.environ | {"PYTHONPATH": str(ROOT)}


@pytest.fixture
def python(tmp_path, environment):
    """Run Python in an empty folder."""

    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def smoothsim(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder. Returns what it printed."""
    from sim.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments, status=0):
        returned = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert returned == status, printed.out + printed.err
        return printed

    return run


@pytest.fixture
def ctrl_c():
    """Heed SIGINT, which a suite that runs as a background job ignores, and its children too."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def start(tmp_path, environment, ctrl_c):
    """Start `python -m ...` in the test's folder. What is still running at the end is killed."""
    started = []

    def launch(*arguments, cwd=tmp_path, **variables):
        command = [sys.executable, "-m", *arguments]
        started.append(
            psutil.Popen(
                command,
                cwd=cwd,
                env=environment | variables,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        return started[-1]

    yield launch
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


@pytest.fixture
def slow_study(tmp_path, request):
    """A study whose estimator, in two local modules, takes a known time on any machine."""
    name = f"module_{abs(hash(request.node.name))}"
    (tmp_path / f"{name}_helper.py").write_text("OFFSET = 0\n")
    (tmp_path / f"{name}.py").write_text(SLOW_MODULE.format(helper=f"{name}_helper", pause=0.0005))
    return [f"estimators=[local_linear,{{_target_:{name}.fit}}]", "n=100", "figures=false"]


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def write(tmp_path):
    """Save a text file in the test's folder."""

    def save(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")

    return save


@pytest.fixture
def pdflatex():
    """Compile a file in its folder. It must give no error, and overflow nothing."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")

    def run(path):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
        done = subprocess.run(command, cwd=path.parent, capture_output=True)
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log
        assert "Overfull" not in log, log
        assert "Float too large" not in log, log
        return log

    return run


def skip_without_r(*packages):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    check = ["Rscript", "-e", "; ".join(f"find.package('{name}')" for name in packages)]
    if subprocess.run(check, capture_output=True).returncode:
        pytest.skip(f"R lacks {' or '.join(packages)}")


@pytest.fixture(scope="session")
def needs_r():
    """Skip without R, or without the packages that the examples use."""
    skip_without_r("locfit", "KernSmooth")


@pytest.fixture(scope="session")
def needs_robustbase():
    skip_without_r("robustbase")


@pytest.fixture
def cluster(start, tmp_path):
    """Start Dask with some workers, in a folder where they cannot import the user's modules."""

    def with_workers(count, *options):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        address, elsewhere = f"tcp://127.0.0.1:{port}", tmp_path / "elsewhere"
        elsewhere.mkdir(exist_ok=True)
        start("dask", "scheduler", "--port", str(port), *QUIET, cwd=elsewhere)
        worker = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *QUIET, *options]
        started = [start(*worker, cwd=elsewhere) for _ in range(count)]
        return ["backend=dask", f"scheduler={address}"], started

    return with_workers
