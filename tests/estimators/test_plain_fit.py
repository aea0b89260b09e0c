"""The plain fit: on several regressors, and with nothing compiled."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from estimators import KERNELS
from estimators.estimands import Smoother, value
from estimators.inference.fits import Fits
from estimators.inference.intervals import Conventional, Robust
from estimators.inference.variances import VARIANCES
from estimators.sample import Sample

UNCOMPILED = """
import json, sys
import pandas as pd
from estimators import fast, local_jump, local_polynomial, select_bandwidth

fast.ROUTES.clear()
fast.Sandwich = fast.CompiledInSampleFits = None
x, y = pd.read_csv(sys.argv[1]).to_numpy().T
five = local_polynomial([0, 1, 2, 3, 4], [1, 3, 2, 5, 4], 2, 2)
fit = local_polynomial(x, y, float(sys.argv[2]), float(sys.argv[3]))
choice = select_bandwidth(x, y, "mserd", at=900, kernel="triangular")
jump = local_jump(x, y, 900, choice.h, kernel="triangular")
intervals = fit.interval("robust"), jump.interval("robust", b=choice.b)
found = [five.value, fit.value, jump.value, *(a for i in intervals for a in (i.centre, i.se))]
print(json.dumps([one.item() for one in found]))
"""


def fits_at(x, y, at, h, degree, kernel, b=None):
    samples, d = Sample(x, {"y": y}).sorted().stacked(is_sorted=True), x.shape[1]
    h, b = (None if one is None else np.broadcast_to(one, (1, 1, 1, d)) for one in (h, b))
    return Fits(samples, Smoother(KERNELS[kernel], degree, value()), np.array([at]), h, b)


def test_fits_and_intervals_on_several_regressors(reference):
    for row in reference("several").itertuples():
        given = json.loads(row.settings)
        i = np.arange(1.0, given["rows"] + 1)
        x = np.outer(i**2, np.sqrt([2, 3, 5, 7, 11][: given["dimension"]])) % 1
        y = np.sin(3 * x[:, 0]) * x[:, 1] + np.sum(x**2, axis=1) + 0.3 * np.sin(i**2)
        window = [given[key] for key in ("at", "h", "degree", "kernel")]
        fits = fits_at(x, y, *window)
        assert_allclose(fits.estimate(), row.estimate, rtol=1e-7)
        for name in "hc0", "hc1", "hc2", "hc3":
            found = Conventional()(fits, VARIANCES[name], None)
            assert_allclose(found.se, getattr(row, f"se_{name}"), rtol=1e-7)
        for own in fits, fits_at(x, y, *window, b=given["h"]):
            robust = Robust()(own, VARIANCES["hc2"], None)
            expected = [row.robust_centre, row.robust_se_hc2]
            assert_allclose(np.ravel([robust.centre, robust.se]), expected, rtol=1e-7)


def test_rows_on_a_line_do_not_identify_a_plane():
    t = np.linspace(0, 1, 50)
    on_line, off_line = (np.column_stack([t, t + size * np.sin(40 * t)]) for size in (0, 0.05))
    assert np.isnan(fits_at(on_line, t, [0.5, 0.5], 0.4, 1, "uniform").estimate())
    assert_allclose(fits_at(off_line, t, [0.5, 0.5], 0.4, 1, "uniform").estimate(), 0.5)


@pytest.mark.slow
def test_the_library_is_right_with_nothing_compiled(
    python, environment, reference, root, monkeypatch
):
    at_point = (
        reference("engel_intervals")
        .query("degree == 1 and derivative == 0 and residuals == 'nn'")
        .iloc[0]
    )
    rules = "kernel == 'triangular' and degree == 1 and derivative == 0 and residuals == 'nn'"
    at_cutoff = reference("engel_jumps").query(f"rule == 'mserd' and {rules}").iloc[0]
    monkeypatch.setitem(environment, "NUMBA_DISABLE_JIT", "1")
    printed = python("-c", UNCOMPILED, root / "conf" / "data" / "engel.csv", at_point.x, at_point.h)
    expected = [16 / 5, at_point.estimate, at_cutoff.estimate]
    expected += [row[key] for row in (at_point, at_cutoff) for key in ("corrected", "se_robust")]
    assert_allclose(json.loads(printed.stdout), expected, rtol=1e-7)
