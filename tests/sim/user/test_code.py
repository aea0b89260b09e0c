"""Stored work is reused only while all that a user's estimator rests on stays the same."""

import sys
from functools import partial

import numpy as np
import pytest

import sim

SMALL = {"n": 10, "replications": 600, "n_jobs": 1, "figures": False}


@pytest.fixture(scope="module")
def late_sample():
    """The first x of a sample past the first chunk, which is all that is computed again."""
    return float(sim.run(**SMALL).sample(400).x[0])


@pytest.mark.parametrize(
    ("main", "helper"),
    [
        ("from {p}_helper import SHIFT\ndef shift(): return SHIFT", "{p}_helper.py"),
        ("def shift():\n    import {p}_helper\n    return {p}_helper.SHIFT", "{p}_helper.py"),
        ("def shift():\n    from {p}_lib import a\n    return a.SHIFT", "{p}_lib/b.py"),
        (
            "import importlib\ndef shift(): return importlib.import_module('{p}_helper').SHIFT",
            "{p}_helper.py",
        ),
    ],
    ids=["at the top", "late", "through a package", "by name"],
)
def test_every_module_that_it_reaches_is_part_of_the_study(
    smoothsim, write, tmp_path, monkeypatch, late_sample, main, helper
):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    p = f"module_{abs(hash(main))}"
    fit = f"\ndef fit(x, y, at, h): return at**2 + shift() * (x[0] == {late_sample!r})"
    write(f"{p}.py", main.format(p=p) + fit)
    write(f"{p}_lib/a.py", "from .b import SHIFT")
    settings = [f"{key}={value}" for key, value in SMALL.items()]
    for shift in 0, 600:
        write(helper.format(p=p), f"SHIFT = {shift}")
        for name in [name for name in sys.modules if name.startswith(p)]:
            del sys.modules[name]
        smoothsim(f"estimators=[{{_target_:{p}.fit}}]", *settings)
    found = [sim.load(folder).summary.bias[0] for folder in tmp_path.glob("outputs/default/*")]
    assert sorted(found) == pytest.approx([0, 1])


def from_table(x, y, at, h, table, first):
    return at**2 + table[2500] * (x[0] == first)


def test_a_params_whole_content_is_part_of_the_study(tmp_path, late_sample):
    def run(table):
        own = {"_target_": from_table, "params": {"table": table, "first": late_sample}}
        return sim.run(estimators=[own], output=tmp_path, **SMALL)

    run(np.zeros(5000))
    run(np.zeros(5000))
    with pytest.raises(sim.StudyError, match="holds another study"):
        run(np.where(np.arange(5000) == 2500, 600.0, 0))


def closure(table, first):
    return lambda x, y, at, h: from_table(x, y, at, h, table, first)


def typed_in(table, first):
    """As in a notebook: the function has no file, and reads a global."""
    space = {"__name__": "a_session", "TABLE": table.tolist(), "first": first}
    exec("def fit(x, y, at, h): return at**2 + TABLE[2500] * (x[0] == first)", space)
    return space["fit"]


@pytest.mark.parametrize(
    "make", [closure, typed_in, lambda table, first: partial(from_table, table=table, first=first)]
)
def test_a_change_in_what_a_function_holds_is_computed_again(tmp_path, late_sample, make):
    def run(shift, replications):
        estimators = [make(np.where(np.arange(5000) == 2500, shift, 0), late_sample)]
        return sim.run(
            estimators=estimators, output=tmp_path, **SMALL | {"replications": replications}
        )

    run(0, 600)
    assert run(0, 700).provenance["replications_simulated"] == 700 - 512
    assert run(700, 700).summary.bias[0] == pytest.approx(1)
