"""The identity of the code that numbers depend on. Stored work from other code is not reused."""

from pathlib import Path

import numba
import numpy as np

from estimators.compiled import source_digest

_ROOT = Path(__file__).parents[2]
_COMPUTING = (
    *("estimators", "analysis/theory", "analysis/results"),
    *("sim/formulas", "sim/user", "sim/data", "sim/study", "sim/engine", "sim/summary"),
    *("sim/running/simulation.py", "sim/running/checkpoint.py", "sim/running/estimates.py"),
    *("sim/running/fit_store.py", "sim/running/reuse.py"),
)

ENGINE = "-".join(
    [source_digest(*(_ROOT / part for part in _COMPUTING)), np.__version__, numba.__version__]
)
REPORT = source_digest(_ROOT / "analysis/report")
"""The same for the code that draws. A change in it costs a redrawing, and no simulation."""
