"""Ctrl-C and SIGTERM stop a run whenever they come, with one line and no makeshift in its work."""

import os
import signal
import sys

import psutil
import pytest

import sim

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

STUBBORN = """\
import signal

def fit(x, y, at, h):
    try:
        if x[0] == {first!r} and signal.pending:
            signal.raise_signal(signal.pending.pop())
        return at**2
    except:
        return at + 600
"""
SMALL = {"n": 10, "replications": 600, "n_jobs": 1, "figures": False, "output": "out"}


@pytest.mark.parametrize(
    ("way", "number"),
    [("command", signal.SIGINT), ("command", signal.SIGTERM), ("python", signal.SIGINT)],
)
def test_a_bare_except_cannot_swallow_a_signal(smoothsim, write, monkeypatch, ctrl_c, way, number):
    first = float(sim.run(n=10, replications=600).sample(400).x[0])
    write("stubborn.py", STUBBORN.format(first=first))
    monkeypatch.setattr(signal, "pending", [number], raising=False)
    monkeypatch.delitem(sys.modules, "stubborn", raising=False)
    own = [{"_target_": "stubborn.fit"}]
    if way == "command":
        settings = [f"{key}={value}" for key, value in SMALL.items()]
        smoothsim("estimators=[{_target_:stubborn.fit}]", *settings, status=128 + number)
    else:
        with pytest.raises(KeyboardInterrupt):
            sim.run(estimators=own, **SMALL)
    results = sim.run(estimators=own, **SMALL)
    assert results.summary.bias[0] == 0
    assert results.provenance["replications_simulated"] == 600 - 256


@pytest.mark.slow
@pytest.mark.parametrize("package", ["sim", "analysis"])
def test_ctrl_c_during_the_imports(start, write, package):
    write("numba.py", "import signal\nsignal.raise_signal(signal.SIGINT)")
    process = start(package, "--help")
    assert process.communicate(timeout=60)[1] == "Stopped.\n"
    assert process.returncode == 130


@pytest.mark.slow
def test_ctrl_c_while_workers_start(start, wait_for):
    process = start("sim", "replications=1e10", "n_jobs=2", "backend=loky", "figures=false")

    def a_worker_is_importing():
        try:
            return any(
                "LokyProcess" in " ".join(child.cmdline()) and sum(child.cpu_times()[:2]) > 0.1
                for child in process.children()
            )
        except psutil.Error:
            return False

    wait_for(a_worker_is_importing)
    os.killpg(process.pid, signal.SIGINT)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert message.startswith("Stopped"), message
    assert len(message.splitlines()) == 1, message
