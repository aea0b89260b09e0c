"""What must hold on any input."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import sim
from analysis.results.tally import Tally
from estimators import local_polynomial, select_bandwidth

# Each further kernel or degree would take seconds to compile.
FITS = st.sampled_from([("uniform", 0), ("epanechnikov", 1), ("gaussian", 1), ("triangular", 2)])


@st.composite
def samples(draw, least=1):
    """On a lattice, so that points tie and fall on edges, and a shift or a scale can be exact."""
    n = draw(st.integers(least, 60))
    x = draw(arrays(int, n, elements=st.integers(0, 128), fill=st.nothing())) / 128
    return x, draw(arrays(int, n, elements=st.integers(-999, 999), fill=st.nothing())) / 8


@given(samples(), FITS, st.floats(0.02, 3), st.sampled_from(["left", "both", "right"]))
def test_the_fast_fit_is_the_plain_fit(sample, fit, h, side):
    (x, y), (name, degree), at = sample, fit, np.linspace(-0.125, 1.125, 41)
    fast = local_polynomial(x, y, at, h, degree, name, side=side).value
    with patch("estimators.fast.claims", return_value=False):
        exact = local_polynomial(x, y, at, h, degree, name, side=side).value
    assert_allclose(fast, exact, rtol=1e-9, atol=1e-9 * np.abs(y).max())


@given(samples(), FITS, st.integers(-30, 30), st.integers(-(10**6), 10**6), st.randoms())
def test_a_fit_follows_shifts_scales_and_any_order_of_rows(sample, fit, power, shift, random):
    (x, y), (name, degree), at, scale = sample, fit, np.arange(9) / 8, 2.0**power
    order = random.sample(range(len(x)), len(x))
    plain = local_polynomial(x, y, at, 0.25, degree, name).value
    moved = local_polynomial(
        scale * (x[order] + shift),
        3 * y[order] + shift,
        scale * (at + shift),
        scale / 4,
        degree,
        name,
    ).value
    assert_allclose((moved - shift) / 3, plain, rtol=1e-7, atol=1e-7 * max(np.abs(y).max(), 1))


@given(samples(least=15), st.sampled_from(["cv", "gcv", "aicc"]), st.randoms())
def test_a_criterion_ignores_the_order_of_rows_and_the_units_of_x(sample, method, random):
    (x, y), grid = sample, np.array([0.3, 0.6, 2])
    assume(len(set(x)) > 4 and np.std(y - np.polyval(np.polyfit(x, y, 1), x)) > 1)
    order = random.sample(range(len(x)), len(x))
    plain = select_bandwidth(x, y, method, candidates=grid).scores
    moved = select_bandwidth(64 * x[order] - 5, y[order] + 7, method, candidates=64 * grid).scores
    assert_allclose(moved, plain, rtol=1e-6, atol=1e-9)


@given(st.data())
def test_tallies_merge_alike_in_any_split(data):
    values = st.floats(-100, 100) | st.just(np.nan)
    errors = data.draw(arrays(float, (data.draw(st.integers(1, 80)), 2), elements=values))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(errors)), max_size=5)))
    weights = np.array([[0.25, 0.75]])

    def tally(rows, first):
        made = Tally()
        made.add("errors", rows)
        made.add_differences("pairs", rows, np.array([[0, 1]]))
        made.add("integrals", made.add_curves(rows, weights, first))
        made.keep("errors", rows, first)
        return made

    whole, merged = tally(errors, 0), tally(errors[:0], 0)
    for first, rows in zip([0, *cuts], np.split(errors, cuts)):
        merged.merge(tally(rows, first), weights)
    for one, other in zip(whole.to_arrays().values(), merged.to_arrays().values(), strict=True):
        assert_allclose(
            other, one, rtol=1e-8, atol=1e-11 * max(np.nanmax(np.abs(one), initial=0), 1e4)
        )


NAMES = st.text("01e._-+:#'\"\\${}ny~[,Δ ", min_size=1, max_size=6) | st.sampled_from(
    ["1e3", "007", "no", "null", "1_0", "2027-01-01", "1:30", ".inf", "???", r"\${n}"]
)


@settings(max_examples=30)
@given(
    NAMES,
    st.floats(0.1, 0.9)
    | st.sampled_from(["1/3", "n**(-1/5)", {"start": 0.2, "stop": 0.4, "count": 2}]),
    st.floats(1e-12, 1e12),
    st.integers(0, 2**128 - 1),
)
def test_settings_survive_a_trip_through_config_yaml(name, h, sd, seed):
    assume(name.strip() and "${" not in name.replace(r"\${", ""))
    given = {"estimators": [{"name": name, "degree": 1}], "h": h, "noise": {"sd": sd}, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        first = sim.run(**given, n=30, replications=3, output=folder, figures=False)
        again = sim.run(Path(folder, "config.yaml"))
        assert again.configs == first.configs == sim.load(folder).configs
    assert_array_equal(again.summary.bias, first.summary.bias)
