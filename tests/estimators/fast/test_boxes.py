"""The compiled route for several regressors gives what the plain fit gives, and is what ran."""

import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from estimators import KERNELS, fast, inputs, local_polynomial
from estimators.estimands import Smoother, jump, value
from estimators.fast import box_fits, boxes
from estimators.fits import least_squares
from estimators.fits.routes import coefficients, in_sample_fits
from estimators.inference.fits import Fits
from estimators.inference.variances import VARIANCES
from estimators.monomials import exponents, partial_scale
from estimators.sample import Samples

DESIGNS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "skewed": lambda rng, shape: rng.lognormal(-1.5, 1, shape),
    "tied": lambda rng, shape: rng.integers(6, size=shape) / 5,
    "far-apart scales": lambda rng, shape: rng.random(shape),
    "partly on a line": lambda rng, shape: np.where(
        (x := rng.random(shape))[:, :1] < 0.6, x[:, :1], x
    ),
}
FITS = [(name, 2, 1) for name in KERNELS] + [
    ("uniform", 1, 1),
    ("uniform", 3, 0),
    ("epanechnikov", 2, 3),
    ("epanechnikov", 5, 2),
]


@dataclass(frozen=True)
class Case:
    sample: object
    kernel: object
    degree: int
    orders: tuple
    at: np.ndarray
    h: np.ndarray

    def fits(self):
        estimand = (jump if "treated" in self.sample.columns else value)(self.orders)
        smoother = Smoother(self.kernel, self.degree, estimand)
        return Fits(self.sample.stacked(), smoother, self.at, self.h[None, None])


def cases(kernel, d, degree, n=240, points=11):
    """Windows run from nearly empty to wider than the data. Tied rows lie on their edges."""
    rng = np.random.default_rng([d, degree, len(kernel)])
    for name, draw in DESIGNS.items():
        x = draw(rng, (n, d))
        y = np.sin(3 * x[:, 0]) + x[:, -1] ** 2 + 0.1 * rng.standard_t(3, n)
        at, h = rng.random((points, d)), 10 ** rng.uniform(-2.4 / d, 0.3, (points, 1))
        h = h * rng.uniform(0.8, 1.2, (points, d)) / (3 if kernel == "gaussian" else 1)
        if name == "tied":
            at, h = np.round(5 * at) / 5, np.ceil(5 * h) / 5
        if name == "far-apart scales":
            scale, shift = np.geomspace(1e-9, 1e12, d), 1e6 * (np.arange(d) == 0)
            x, at, h = (x + shift) * scale, (at + shift) * scale, h * scale
        weights = rng.uniform(0.1, 1, n) if (kernel, name) == ("epanechnikov", "skewed") else None
        treated = rng.random(n) < 0.5 if d == 1 or name == "uniform" else None
        sample = inputs.sample(x, y, weights, treated=treated, several=d > 1)
        orders = tuple(rng.choice(exponents(d, degree)).tolist())
        yield Case(sample, KERNELS[kernel], degree, orders, at, h)


def both_ways(compute, *arguments):
    """Return what the route gives, what the plain fit gives, and how often each worked."""
    sums = mock.patch.object(boxes, "_add_up", wraps=boxes._add_up)
    original = least_squares.least_squares_weights
    with (
        sums as compiled,
        mock.patch.object(least_squares, original.__name__, wraps=original) as qr,
    ):
        found = compute(*arguments)
        calls = Counter(compiled=compiled.call_count, fallbacks=qr.call_count)
        with mock.patch.object(fast, "boxes_claim", return_value=False):
            expected = compute(*arguments)
        assert compiled.call_count == calls["compiled"] > 0
        return found, expected, calls + Counter(plain=qr.call_count - calls["fallbacks"])


def assert_agree(compute, every_case, least):
    total, compared = Counter(), 0
    for case in every_case:
        found, expected, calls = both_ways(compute, case)
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
        total, compared = total + calls, compared + np.isfinite(expected).sum()
    assert compared >= least
    assert total["fallbacks"] < total["plain"] / 2


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "d", "degree"), FITS)
def test_coefficients(kernel, d, degree):
    def compute(case):
        fits = case.fits()
        return np.array([coefficients(fits.samples, one) for one in fits.of_terms(False)])

    assert_agree(compute, cases(kernel, d, degree), least=25 * len(exponents(d, degree)))


each_variance = pytest.mark.parametrize(
    ("residuals", "kernel", "d", "degree"),
    [
        ("hc0", "uniform", 3, 0),
        ("hc1", "gaussian", 2, 1),
        ("hc1", "uniform", 2, 1),
        ("hc2", "uniform", 1, 1),
        ("hc3", "epanechnikov", 2, 1),
        ("hc3", "epanechnikov", 5, 2),
    ],
)


@pytest.mark.slow
@each_variance
def test_standard_errors(residuals, kernel, d, degree):
    def compute(case):
        found = case.fits().estimate_and_se(VARIANCES[residuals])
        return np.array(found) / partial_scale(case.orders, case.h)

    assert_agree(compute, cases(kernel, d, degree), least=50)


@pytest.mark.slow
@each_variance
def test_a_bands_covariances(monkeypatch, residuals, kernel, d, degree):
    monkeypatch.setattr(box_fits, "_ROWS_AT_ONCE", 100)

    def compute(case):
        linearised = case.fits().linearised(VARIANCES[residuals], corrected=False)
        points = np.flatnonzero(linearised.variance_of_terms[0] > 0)
        scale = partial_scale(case.orders, case.h)[points]
        return linearised.covariance(0, points) / np.outer(scale, scale)

    assert_agree(compute, cases(kernel, d, degree), least=100)


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "d", "degree"), [("epanechnikov", 2, 1), ("gaussian", 3, 0)])
def test_errors_in_sample(kernel, d, degree):
    def compute(case):
        h = np.ptp(case.sample.x, axis=0) * np.array([[0.01], [0.3], [2]])
        return in_sample_fits(case.sample, np.arange(0, 60, 3), case.kernel, degree).errors(h)

    assert_agree(compute, cases(kernel, d, degree, n=60), least=35)


@pytest.mark.slow
def test_tied_rows_whose_sums_are_in_doubt_share_one_plain_fit():
    """A narrow Gaussian on a lattice gives the nearest other x next to no weight."""
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=(121, 2))
    sample = inputs.sample(x, rng.normal(size=121), rng.uniform(0.5, 1, 121), several=True)

    def compute():
        fits = in_sample_fits(sample, np.arange(1, 121), KERNELS["gaussian"], 2)
        return fits.errors(np.full((1, 2), 0.28))

    found, expected, calls = both_ways(compute)
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=1e-9)
    assert 0 < calls["fallbacks"] <= len(np.unique(x[1:], axis=0))


@pytest.mark.slow
def test_many_windows_on_many_samples_with_their_own_h(monkeypatch):
    """They fill several blocks and pieces. None depends on its neighbours, in the last bit."""
    monkeypatch.setattr(boxes, "_VALUES_AT_ONCE", 20_000)
    rng = np.random.default_rng(0)
    x, at, h = rng.random((3, 700, 2)), rng.random((1101, 2)), rng.uniform(0.1, 0.3, (3, 1101, 2))
    h[1, ::5] = np.nan
    samples = Samples(x, {"y": rng.normal(size=(3, 700))}, 0.0, is_sorted=False)
    smoother = Smoother(KERNELS["epanechnikov"], 1, value())

    def estimates(rows, points):
        return Fits(samples.some(rows), smoother, at[points], h[None, rows, points]).estimate()

    whole, some = estimates(slice(None), slice(None)), slice(None, None, 22)
    found, expected, calls = both_ways(estimates, slice(1, 3), some)
    assert_array_equal(whole[1:, some], found)
    assert_allclose(found, expected, atol=1e-12)
    assert_array_equal(np.isnan(whole), np.isnan(h[:, :, 0]))
    assert not calls["fallbacks"]


AT_ANOTHER_WIDTH = """
import sys, llvmlite.binding, numpy as np
llvmlite.binding.get_host_cpu_features = lambda: {"avx512f": sys.argv[1] == "8"}
from estimators import local_polynomial
from estimators.fast.lanes import LANES
x, y, at = np.load("data.npz").values()
np.savez("found.npz", LANES, local_polynomial(x, y, at, 0.3).value)
"""


@pytest.mark.slow
def test_a_processor_with_registers_of_another_width_gives_the_same(environment, tmp_path):
    rng, other = np.random.default_rng(0), 4 if boxes.LANES == 8 else 8
    x, y, at = rng.random((700, 3)), rng.normal(size=700), rng.random((45, 3))
    np.savez(tmp_path / "data.npz", x, y, at)
    generic = environment | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    line = [sys.executable, "-c", AT_ANOTHER_WIDTH, str(other)]
    subprocess.run(line, env=generic, cwd=tmp_path, check=True)
    with np.load(tmp_path / "found.npz") as found:
        lanes, values = found.values()
    assert lanes == other
    assert_allclose(values, local_polynomial(x, y, at, 0.3).value, atol=1e-12, equal_nan=False)


def test_rows_that_differ_only_by_rounding_identify_no_plane():
    x = 0.5 + np.spacing(0.5) * np.array([[0, 0], [1, 0], [0, 1], [1, 1], [2, 1]])
    sample = inputs.sample(x, np.arange(5), None, several=True)
    case = Case(sample, KERNELS["epanechnikov"], 1, (0, 0), x[:1], np.ones((1, 2)))
    found, expected, _ = both_ways(lambda: case.fits().estimate())
    assert np.isnan([found, expected]).all()
