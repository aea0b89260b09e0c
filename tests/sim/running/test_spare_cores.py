"""The command's spare cores save time, and change nothing."""

import os
import sys

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
]

SHARING = """
import os
from analysis.spare_cores import shared_map, spare_cores
parent = os.getpid()

def where(k):
    if k == DIES_AT and os.getpid() != parent:
        os._exit(1)
    return k, os.getpid() == parent

with spare_cores(2, int):
    print(list(shared_map(where, range(3))))
print(list(shared_map(where, range(1))))
"""

REHEARSAL = """
import sim, sys
from numba.core import event
from sim.running import simulation

def rehearse(self):
    for name in "rehearse_fits", "rehearse_the_rest":
        getattr(self._runs[0].engine, name)()
    event.register("numba:compile", recorder)

recorder = event.RecordingListener()
simulation.Simulation._compile_side_by_side = rehearse
sim.run("density_tilt", replications=300, n_jobs=1)
print(sorted({str(e.data["dispatcher"]) for _, e in recorder.buffer}))
"""


def test_work_is_done_elsewhere_while_they_are_open(python):
    printed = python("-c", f"DIES_AT = None{SHARING}").stdout
    assert printed == "[(0, False), (1, False), (2, False)]\n[(0, True)]\n"


def test_what_a_dead_process_leaves_is_done_here(python):
    assert "(2, True)]\n" in python("-c", f"DIES_AT = 2{SHARING}").stdout


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="there is no spare core")
def test_figures_have_the_same_bytes_with_and_without_them(python, tmp_path):
    study = "-m", "sim", "h=[0.1,0.2]", "replications=50", "svg=true"
    for cores in 1, 2:
        python(*study, f"n_jobs={cores}", f"output=on_{cores}")
    one, two = ({p.name: p.read_bytes() for p in tmp_path.glob(f"on_{k}/figures/*")} for k in "12")
    assert len(one) > 10
    assert one == two


def test_the_rehearsal_compiles_all_that_a_first_run_needs(python, tmp_path):
    cold = f"import os; os.environ['NUMBA_CACHE_DIR'] = {str(tmp_path)!r}"
    assert python("-c", cold + REHEARSAL).stdout == "[]\n"
