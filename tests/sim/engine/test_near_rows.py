"""A study with narrow windows drops the rows outside them, and no result shows it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import sim
from estimators.fast import rows_within
from sim.data.near import NearStreams
from sim.engine import chunks

STUDY = {"regression": "exp(-x)*log(1+x)", "n": 300, "h": 0.1, "replications": 300, "n_jobs": 1}
NARROW = {
    "plain": {},
    "an sd that varies": {"noise": {"sd": "0.1*exp(x)"}},
    "ar1": {"noise": {"sd": "0.1 + x", "ar1": 0.6}},
    "clusters": {"noise": {"clusters": {"size": 5, "correlation": 0.4, "share_x": True}}},
    "a large offset": {"regression": "1e6 + sin(9*x)"},
    "no m beyond the support": {"regression": "sqrt(1 - x)", "x": [0.9, 0.95]},
    "sparse windows": {"h": [0.006, 0.02], "x": [0.4, 0.5]},
    "a jump": {"regression": "exp(x) + (x >= 0.5)", "estimand": "jump", "x": 0.5},
    "two kernels": {
        "estimators": [
            {"name": "narrow", "degree": 1, "h": 0.05},
            {"name": "wide", "degree": 0, "kernel": "uniform", "h": 0.15},
        ]
    },
    "data": {
        "data": {"file": "engel.csv", "x": "income", "y": "foodexp", "design": "smooth"},
        "regression": None,
        "x": 900,
        "h": 100,
    },
}
WHOLE = {
    "wide windows": {"x": [0.3, 0.7]},
    "a Gaussian kernel": {"kernel": "gaussian", "h": 0.01},
    "an outcome": {"outcome": "bernoulli"},
    "a fixed design": {"design": {"density": "1", "support": [0, 1], "sampling": "fixed"}},
    "an interval": {"estimators": [{"name": "a", "degree": 1, "interval": "conventional"}]},
    "a measure at every X": {"measures": ["rase"]},
    "a test": {"tests": [{"name": "t", "_target_": f"{__name__}.mean_of_y"}]},
}


def mean_of_y(x, y):
    return float(np.clip(y.mean(), 0, 1))


def run(settings):
    return sim.run(**{key: value for key, value in (STUDY | settings).items() if value is not None})


@pytest.fixture
def narrowed(monkeypatch):
    """A list that gets an entry whenever a chunk's rows are picked out."""
    calls, batches = [], NearStreams.batches
    monkeypatch.setattr(NearStreams, "batches", lambda *a: calls.append(a) or batches(*a))
    return calls


@pytest.mark.parametrize("name", NARROW)
def test_results_are_those_of_the_whole_samples(name, narrowed, monkeypatch):
    found = run(NARROW[name])
    assert narrowed
    monkeypatch.setattr(chunks, "near", lambda streams, *_: streams)
    expected = run(NARROW[name])
    assert expected.summary.mse.notna().all()
    assert_frame_equal(found.summary, expected.summary, rtol=1e-7, atol=1e-13)


@pytest.mark.parametrize("name", WHOLE)
def test_other_studies_keep_every_row(name, narrowed):
    assert run(WHOLE[name] | {"replications": 5}).summary.mse.notna().all()
    assert not narrowed


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("x", [0.5, [0.45, 0.5]])
def test_an_estimate_is_rounded_alike_in_any_batch(n, x, tmp_path):
    study = {"n": n, "x": x, "kernel": "uniform", "keep_estimates": True, "figures": False}
    for count in 3, 256:
        run(study | {"replications": count, "output": tmp_path / str(count)})
    few, many = (pd.read_parquet(tmp_path / name / "estimates.parquet") for name in ("3", "256"))
    assert_array_equal(few.estimate, many[many.replication < 3].estimate)


@pytest.mark.parametrize("n", [5, 64, 200])
def test_the_rows_that_are_picked(n):
    rng = np.random.default_rng(n)
    x, y = rng.integers(0, 8, (9, n)).astype(float), rng.standard_normal((9, n))
    x[0] = 7
    for own_x, own_y, near_x, near_y in zip(x, y, *rows_within(2.0, 5.0, x, y), strict=True):
        inside = np.isin(own_x, [2, 3, 4])
        padding = 0, len(near_x) - inside.sum()
        assert_array_equal(near_x, np.pad(own_x[inside], padding, constant_values=5))
        assert_allclose(near_y, np.pad(own_y[inside], padding, constant_values=np.nan), rtol=0)
