"""A command whose reader has left, as with `| head`, finishes its work and shows no traceback."""

import os
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
def test_nobody_reads_what_is_printed(tmp_path, environment):
    reading, writing = os.pipe()
    os.close(reading)

    def run(*arguments):
        how = {"cwd": tmp_path, "env": environment, "stdout": writing, "stderr": subprocess.PIPE}
        done = subprocess.run([sys.executable, "-m", *arguments], **how)
        assert (done.returncode, done.stderr) == (0, b"")

    run("sim", "--help")
    run("sim", "replications=2", "figures=false", "output=out")
    (tmp_path / "out" / "findings.csv").unlink()
    run("analysis", "out", "--no-figures")
    assert (tmp_path / "out" / "findings.csv").exists()
    os.close(writing)
