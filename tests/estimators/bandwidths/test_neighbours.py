import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.nonparametric.smoothers_lowess import lowess

from estimators import local_polynomial


@pytest.mark.parametrize(
    ("n", "share"), [(100, 0.29), (500, 0.3), (37, 2 / 3), (200, 1), (3000, 0.1)]
)
def test_with_the_tricube_kernel_it_is_lowess(n, share):
    rng = np.random.default_rng(n)
    x = rng.lognormal(0, 0.5, n)
    y, at = np.sin(3 * x) + 0.3 * rng.normal(size=n), np.append(x, np.linspace(0.3, 3, 50))
    fit = local_polynomial(x, y, at, neighbours=share, kernel="tricube")
    assert_allclose(fit.value, lowess(y, x, share, it=0, xvals=at), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("neighbours", "k"), [(2, 2), (7, 7), (0.35, 21), (1, 60), (60.0, 60)])
def test_h_is_the_distance_to_the_kth_nearest(neighbours, k):
    x, at = np.random.default_rng(0).integers(0, 40, 60), np.arange(-3.25, 44)
    fit = local_polynomial(x, x, at, neighbours=neighbours, degree=0, kernel="uniform")
    assert_array_equal(fit.h, np.sort(np.abs(x - at[:, None]), axis=1)[:, k - 1])


def test_a_window_of_no_width_has_no_fit():
    fit = local_polynomial([1, 1, 1, 2, 3, 4], range(6), [1, 3], neighbours=3, kernel="uniform")
    assert_allclose(fit.value, [np.nan, 4])
    assert np.isnan(fit.standard_error()).tolist() == [True, False]


@pytest.mark.parametrize(
    "options",
    [{}, {"h": 1, "neighbours": 0.5}, {"neighbours": 0.5, "side": "left"}]
    + [{"neighbours": value} for value in (0, 0.01, 1.5, 11, np.nan, True, "0.3", [0.3])],
    ids=str,
)
def test_bad_input_is_named(options):
    with pytest.raises(ValueError, match="neighbours"):
        local_polynomial(range(10), range(10), 5, **options)
