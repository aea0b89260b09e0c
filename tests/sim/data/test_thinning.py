"""Narrow studies draw only the rows near their windows, and those are the whole sample's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sim
from sim.data import model_streams
from sim.study.settings import build_study

MODELS = {
    "tilt": ({"design": "tilt"}, (0.4, 0.6)),
    "a tail": ({"design": "normal", "noise": "student_t"}, (-np.inf, -1.5)),
    "the last steps": ({"design": "uniform", "noise.sd": "0.1 + x"}, (0.93, np.inf)),
    "nothing": ({"design": "uniform"}, (3.0, 4.0)),
}


@pytest.mark.parametrize("n", [100, 128, 1103])
@pytest.mark.parametrize("name", MODELS)
def test_the_rows_within_reach_are_those_of_the_whole_sample(name, n):
    settings, (lower, upper) = MODELS[name]
    (config,) = sim.run(**settings, n=n, replications=1).configs
    streams = build_study(config).source.streams(5, n)
    whole = next(streams.batches(2, 40, 40))
    seen = 0
    for batch in streams.batches_within(2, 40, 16, (lower, upper)):
        assert n < 1000 or batch.x.shape[1] < n / 3
        for r in range(len(batch.x)):
            ours, theirs = np.array(batch[1:4])[:, r], np.array(whole[1:4])[:, seen + r]
            ours, theirs = (a[:, (lower <= a[0]) & (a[0] < upper)] for a in (ours, theirs))
            assert_allclose(ours, theirs, rtol=1e-14, atol=1e-15)
        assert batch.first == whole.first + seen
        seen += len(batch.x)
    assert seen == 40


def test_a_replication_has_the_same_bits_in_any_batch():
    """Kept estimates are compared exactly when a shorter run meets a longer one."""
    (config,) = sim.run(design="tilt", n=500, replications=1).configs
    streams = build_study(config).source.streams(5, 500)
    together = next(streams.batches_within(0, 200, 200, (0.4, 0.6)))
    for r, alone in enumerate(streams.batches_within(0, 200, 1, (0.4, 0.6))):
        for name in "x", "noise":
            values = getattr(alone, name)[0]
            assert np.array_equal(values, getattr(together, name)[r, : len(values)])


@pytest.mark.parametrize(
    "settings",
    [
        {"n": 300, "h": [0.01, 0.1], "x": [0.45, 0.5], "noise.sd": "0.2 + x"},
        {"n": 100, "h": 0.02, "x": 0, "kernel": "uniform"},
        {"n": 500, "h": 0.1, "x": 0.3, "estimators": [{"degree": 2, "estimand": "jump"}]},
    ],
)
def test_thinning_changes_no_result(settings, monkeypatch):
    calls, rows_within = [], model_streams.rows_within
    monkeypatch.setattr(model_streams, "rows_within", lambda *a: calls.append(1) or rows_within(*a))
    thin = sim.run(**settings, replications=700).summary.select_dtypes(float)
    assert calls
    monkeypatch.setattr(model_streams, "steps_within", lambda *_: None)
    whole = sim.run(**settings, replications=700).summary.select_dtypes(float)
    assert_allclose(thin, whole, rtol=1e-7, atol=1e-13)
