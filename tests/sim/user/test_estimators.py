import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sim
from estimators import local_polynomial
from estimators.ridge import ridged_local_linear

SMALL = {"n": 100, "h": 0.2, "x": [0.3, 0.6], "replications": 300, "n_jobs": 1}


def test_it_sees_the_same_samples():
    own = {"_target_": "estimators.ridge.ridged_local_linear", "params": {"lam": 0}}
    pairs = sim.run(estimators=["local_linear", own], **SMALL).differences
    assert_allclose(pairs[["bias_difference", "bias_difference_mcse"]], 0, atol=1e-14)


def test_it_cannot_alter_what_others_see():
    def vandal(x, y, at, h):
        x[:] = y[:] = at[:] = 0
        return at

    after = sim.run(estimators=[vandal, ridged_local_linear], **SMALL).summary
    alone = sim.run(estimators=[ridged_local_linear], **SMALL).summary
    assert_frame_equal(after[2:].reset_index(drop=True), alone)


def test_failures_are_counted_and_can_be_replayed(caplog):
    def moody(x, y, at, h):
        if x[0] < 0.1:
            raise ArithmeticError("too far left")
        return np.where(x[0] > 0.9, np.nan, at)

    results = sim.run(estimators=[moody], **SMALL)
    firsts = np.array([results.sample(r).x[0] for r in range(300)])
    failed = np.flatnonzero(np.abs(firsts - 0.5) > 0.4)
    assert results.summary.failures.tolist() == [len(failed)] * 2
    assert f"n=100 replay={failed[0]} " in caplog.text
    with pytest.raises(ArithmeticError, match="too far left"):
        sim.replay(np.argmax(firsts < 0.1), estimators=[moody], **SMALL)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, y, at, h: 1 / 0, "ZeroDivisionError"),
        (lambda x, y, at, h: 0.5, "1 of value for 2 points"),
        (lambda x, y, at, h: {"estimate": at}, "keys"),
        (lambda x, y, at, h: (0.5, 0.1), "a tuple"),
        (lambda x, y: 0, "cannot be called"),
        ("no_such_module.fit", "cannot load"),
    ],
)
def test_one_that_never_works_stops_the_run(function, cause):
    with pytest.raises(sim.StudyError, match=f"^estimators.mine.*{cause}"):
        sim.run(estimators=[{"name": "mine", "_target_": function}], **SMALL)


def test_its_own_h_and_errors_get_the_same_columns():
    def mine(x, y, at, h):
        assert h is None
        fit = local_polynomial(x, y, at, 0.2)
        return {"value": fit.value, "se": fit.standard_error(), "h": 0.2}

    estimators = [{"degree": 1, "interval": "conventional"}, {"_target_": mine, "h": "own"}]
    rows = sim.run(estimators=estimators, **SMALL).summary[
        ["h", "coverage", "length", "mean_se", "bias"]
    ]
    assert_allclose(rows[2:], rows[:2])


@pytest.mark.slow
def test_its_random_numbers_do_not_depend_on_the_workers():
    def random(x, y, at, h, rng):
        return rng.normal(size=len(at))

    one, two = (
        sim.run(estimators=[random], **SMALL | {"n_jobs": k, "replications": 1000}) for k in (1, 2)
    )
    assert_frame_equal(one.summary, two.summary, check_exact=True)
    assert np.all(np.abs(one.summary.variance - 1) < 4 * one.summary.variance_mcse)


def test_a_call_to_exit_is_a_counted_failure(caplog):
    def quitter(x, y, at, h):
        return sys.exit() if x[0] < 0.1 else at

    results = sim.run(estimators=[quitter], **SMALL)
    assert results.summary.failures[0] == sum(results.sample(r).x[0] < 0.1 for r in range(300)) > 0
    assert "sys.exit" in caplog.text


def test_a_module_that_exits_as_it_loads_is_an_error(smoothsim, write):
    write("a_script.py", "import sys\nsys.exit()")
    assert "cannot load" in smoothsim("estimators=[{_target_:a_script.fit}]", status=1).err


def test_it_gets_the_h_of_each_point():
    rows = sim.run(
        estimators=[lambda x, y, at, h: at**2 + h], **SMALL | {"h": {"per_x": [0.1, 0.4]}}
    )
    assert_allclose(rows.summary.bias, [0.1, 0.4])


def test_an_interrupt_in_disguise_is_not_a_failure():
    def interrupted(x, y, at, h):
        raise SystemError from KeyboardInterrupt()

    with pytest.raises(SystemError):
        sim.run(estimators=[interrupted], **SMALL)


def test_a_short_run_leaves_the_checkpoint_of_a_long_one(tmp_path):
    settings = {"estimators": [ridged_local_linear], "n": [50, 20_000], "n_jobs": 1}
    sim.run(**settings, replications=300, output=tmp_path, figures=False)
    saved = (tmp_path / "checkpoint.npz").read_bytes()
    sim.run(**settings, replications=100, output=tmp_path, figures=False)
    assert (tmp_path / "checkpoint.npz").read_bytes() == saved
