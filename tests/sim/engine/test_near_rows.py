"""A study with narrow windows drops the rows outside them, and no result shows it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import sim
from estimators.fast import rows_within
from sim.data.near import NearStreams
from sim.engine import chunks

STUDY = {"regression": "exp(-x)*log(1+x)", "n": 300, "h": 0.1, "replications": 300, "n_jobs": 1}
TIED = {"clusters": {"size": 10, "correlation": 0.4, "share_x": True}}
NARROW = {
    "plain": {},
    "an sd that varies": {"noise": {"sd": "0.1*exp(x)"}},
    "ar1": {"noise": {"sd": "0.1 + x", "ar1": 0.6}},
    "clusters": {"noise": TIED},
    "a large offset": {"regression": "1e6 + sin(9*x)"},
    "no m beyond the support": {"regression": "sqrt(1 - x)", "x": [0.9, 0.95]},
    "no finite sd beyond the support": {
        **{"kernel": "uniform", "n": 40, "x": 0.99, "h": 0.02, "replications": 257},
        "noise": {"sd": "0.1/maximum(1 - x, 0)^0.25"},
    },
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


@pytest.mark.parametrize(
    "study",
    [
        *({"n": n, "x": x, "kernel": "uniform"} for n in (40, 300) for x in (0.5, [0.45, 0.5])),
        # Windows with few distinct x are fitted directly, from sorted rows that are full of ties.
        {"n": 1000, "h": 0.01, "x": np.linspace(0.38, 0.62, 41), "noise": TIED},
    ],
)
def test_an_estimate_is_rounded_alike_in_any_batch(study, tmp_path):
    study = study | {"keep_estimates": True, "figures": False}
    for count in 40, 256:
        run(study | {"replications": count, "output": tmp_path / str(count)})
    few, many = (pd.read_parquet(tmp_path / name / "estimates.parquet") for name in ("40", "256"))
    assert_array_equal(few.estimate, many[many.replication < 40].estimate)


@pytest.mark.parametrize("n", [5, 64, 200])
def test_the_rows_that_are_picked(n):
    rng = np.random.default_rng(n)
    x, y = rng.integers(0, 8, (9, n)).astype(float), rng.standard_normal((9, n))
    x[0] = 7
    for own_x, own_y, near_x, near_y in zip(x, y, *rows_within(2.0, 5.0, x, y), strict=True):
        inside = np.isin(own_x, [2, 3, 4])
        padding = 0, len(near_x) - inside.sum()
        assert_array_equal(near_x, np.pad(own_x[inside], padding, constant_values=np.nan))
        assert_array_equal(near_y, np.pad(own_y[inside], padding, constant_values=np.nan))
