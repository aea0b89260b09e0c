import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from estimators import KERNELS, fast, local_polynomial
from estimators.fast.routes import can_slide

X, Y = np.arange(5.0), np.array([1.0, 3, 2, 5, 4])


@pytest.fixture(params=["plain", *fast.ROUTES])
def every_route(request, monkeypatch):
    def route(samples, fits):
        return "segments" if request.param == "sliding" and not can_slide(fits) else request.param

    monkeypatch.setattr(fast, "quickest_route", route)


def derivatives(fit):
    return [fit.derivative(v)[0] for v in range(fit.degree + 1)]


def precise_fit(x, y, at, h, degree, weights):
    """The normal equations, solved with 60 digits."""
    with mpmath.workdps(60):
        rows = [
            (mpmath.mpf(w), (mpmath.mpf(a) - at) / h, b) for w, a, b in zip(weights, x, y) if w > 0
        ]
        S = [mpmath.fsum(w * u**j for w, u, _ in rows) for j in range(2 * degree + 1)]
        T = [mpmath.fsum(w * u**j * b for w, u, b in rows) for j in range(degree + 1)]
        matrix = mpmath.matrix([S[i : i + degree + 1] for i in range(degree + 1)])
        return np.array([float(b) for b in mpmath.lu_solve(matrix, T)])


@pytest.mark.usefixtures("every_route")
def test_two_weighted_points():
    common = {"x": [-1, 0], "y": [1, 2], "at": 0, "h": 1, "kernel": "uniform", "weights": [1, 2]}
    assert_allclose(derivatives(local_polynomial(**common)), [2, 1])
    assert_allclose(local_polynomial(**common, degree=0).value, 5 / 3)


@pytest.mark.usefixtures("every_route")
def test_three_points_on_a_line():
    fit = local_polynomial([0.8, 1, 1.2], [4.6, 5, 5.4], 1, 0.2, 1, "uniform", [1, 2, 1])
    assert_allclose(fit.coefficients[0], [5, 0.4])
    assert_allclose(fit.derivative(1), 2)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_line_is_reproduced_on_any_design(kernel):
    x, at = np.random.default_rng(0).beta(1, 3, 300), np.linspace(0, 0.6, 13)
    fit = local_polynomial(x, 3 + 2 * x, at, 0.15, kernel=kernel)
    assert_allclose(fit.value, 3 + 2 * at, rtol=1e-12)
    assert_allclose(fit.derivative(1), 2, rtol=1e-10)


@pytest.mark.usefixtures("every_route")
def test_engel_fits(reference):
    engel = reference("engel")
    for (kernel, degree, h), rows in reference("engel_fits").groupby(["kernel", "degree", "h"]):
        fit = local_polynomial(engel.income, engel.foodexp, rows.x, h, degree, kernel)
        assert_allclose(fit.value, rows.estimate, rtol=1e-7)


@pytest.mark.parametrize(
    ("at", "degree", "expected"),
    [
        (2, 0, [16 / 5]),
        (2, 1, [16 / 5, 1]),
        (2, 2, [2, 1, 4]),
        (0, 0, [13 / 7]),
        (0, 1, [1, 2]),
        (0, 2, [np.nan] * 3),
    ],
)
@pytest.mark.usefixtures("every_route")
def test_five_points(at, degree, expected):
    assert_allclose(derivatives(local_polynomial(X, Y, at, 2, degree)), expected)


@pytest.mark.usefixtures("every_route")
def test_a_bad_point_spoils_no_other():
    fit = local_polynomial(X, Y, [10, 2, 0], 2)
    assert_allclose(fit.value, [np.nan, 16 / 5, 1])
    assert fit.identified.tolist() == [False, True, True]


@pytest.mark.parametrize("tied", [[1, 1, 1], [1, 0.1 * 3 / 0.3, 1 - 1e-16]])
@pytest.mark.usefixtures("every_route")
def test_identification_counts_distinct_x(tied):
    assert_allclose(local_polynomial([*tied, 5], [2, 4, 6, 9], 1, 1, 0).value, 4)
    assert not local_polynomial([*tied, 5], [2, 4, 6, 9], 1, 1, 1).identified[0]


@pytest.mark.usefixtures("every_route")
def test_derivatives_of_a_cubic():
    x = np.arange(7)
    fit = local_polynomial(x, x**3, 2, 10, 3)
    assert_allclose(derivatives(fit), [8, 12, 12, 6])
    with pytest.raises(ValueError, match="derivative"):
        fit.derivative(4)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1.7e9)])
@pytest.mark.usefixtures("every_route")
def test_units_do_not_matter(scale, shift):
    x, y = X, 2 * X + 1
    fit = local_polynomial(x * scale + shift, y, X * scale + shift, 2 * scale)
    assert_allclose(fit.value, 2 * X + 1, rtol=1e-12)


@pytest.mark.usefixtures("every_route")
def test_gaussian_far_from_the_data():
    x, y = X, Y
    assert_allclose(local_polynomial(x, 2 * x + 1, 1.3, 0.05, kernel="gaussian").value, 3.6)
    assert_allclose(local_polynomial(x, y, 10, 0.1, kernel="gaussian").value, -2)


@pytest.mark.usefixtures("every_route")
def test_points_on_the_edge():
    x, y = [0.2, 0.3, 0.4], [1, 2, 6]
    assert_allclose(local_polynomial(x, y, 0.3, 0.1, 0, "uniform").value, 3)
    assert not local_polynomial(x, y, 0.3, 0.1, 1, "epanechnikov").identified[0]


@pytest.mark.usefixtures("every_route")
def test_edges_follow_the_precision_of_the_data():
    x, y = np.float32([0.2, 0.3, 0.4]), [1, 2, 6]
    assert_allclose(local_polynomial(x, y, 0.3, 0.1, 0, "uniform").value, 3)
    assert_allclose(local_polynomial(x, y, 0.3, 0.25, 0, "uniform", side="right").value, 6)
    at_single = local_polynomial([0.2, 0.3, 0.4], y, np.float32(0.3), 0.1, 0, "uniform")
    assert_allclose(at_single.value, 3)


@pytest.mark.usefixtures("every_route")
def test_a_constant_added_to_y_changes_no_derivative():
    x = np.arange(200.0)
    fit = local_polynomial(x, 1e12 + x, x, 10, 2)
    assert_allclose(fit.derivative(1), 1, rtol=1e-9)
    assert_allclose(fit.value, 1e12 + x, rtol=1e-15)
    assert_allclose(fit.interval("robust", derivative=1).centre, 1, rtol=1e-9)


@pytest.mark.usefixtures("every_route")
def test_an_h_for_each_point():
    rng = np.random.default_rng(0)
    x, y, at, h = rng.random(300), rng.normal(size=300), [0.7, 0.2, 0.5], [0.1, 0.4, 0.2]
    together = local_polynomial(x, y, at, h)
    for k in range(3):
        alone = local_polynomial(x, y, at[k], h[k])
        assert_allclose(together.derivative(1)[k], alone.derivative(1), rtol=1e-9)
        assert_allclose(together.standard_error(1)[k], alone.standard_error(1), rtol=1e-9)


@pytest.mark.parametrize("name", ["y", "weights"])
def test_series_whose_labels_are_in_another_order_are_refused(name):
    frame = pd.DataFrame({"x": X, "y": Y, "weights": Y})
    columns = dict(frame.items()) | {name: frame[name].iloc[::-1]}
    with pytest.raises(ValueError, match=f"^x and {name}: their index labels"):
        local_polynomial(**columns, at=2, h=2)


@pytest.mark.usefixtures("every_route")
def test_tricube():
    assert_allclose(local_polynomial(X, Y, 2, 1.5, kernel="tricube").value, 2.8214, atol=5e-5)


def test_a_fit_at_every_point_of_a_long_series():
    x = np.arange(100_000)
    assert_allclose(local_polynomial(x, 2 * x + 1, x, 2.5).value, 2 * x + 1, rtol=1e-12)


@pytest.mark.usefixtures("every_route")
def test_one_sided_fits_do_not_cross_a_jump():
    x = np.linspace(0, 1, 101)
    y = x + (x > 0.5)
    assert_allclose(local_polynomial(x, y, 0.5, 0.2, side="left").value, 0.5)
    assert_allclose(local_polynomial(x, y, 0.5, 0.2, kernel="gaussian", side="right").value, 1.5)


@pytest.mark.usefixtures("every_route")
@pytest.mark.parametrize("degree", [1, 3])
def test_timestamps_a_microsecond_apart_keep_their_places(degree):
    """Such twins count as one x towards identification, but are not moved onto each other."""
    rng, at, h = np.random.default_rng(0), 1.7e9, 0.004
    x = at + np.add.outer([-0.003, -0.001, 0.0005, 0.002], [0, 1e-6]).ravel()
    y = rng.normal(size=8)
    expected = precise_fit(x, y, at, h, degree, KERNELS["epanechnikov"]((x - at) / h))
    assert_allclose(local_polynomial(x, y, at, h, degree).coefficients[0], expected, rtol=1e-9)
    assert not local_polynomial(x, y, at, h, 4).identified[0]


@pytest.mark.usefixtures("every_route")
def test_an_outlier_outside_the_window_leaves_no_trace():
    x = np.linspace(0, 1, 1001)
    at = np.linspace(0, 0.3995, 50)
    assert_allclose(local_polynomial(x, np.where(x < 0.5, 1 + x, 1e15), at, 0.1).value, 1 + at)


def test_any_container_gives_the_same():
    order = [3, 0, 4, 2, 1]
    frame = pd.DataFrame({"x": X.astype(int), "y": Y}, index=list("edcba")).iloc[order]
    for x, y in [(frame.x, frame.y), (list(frame.x), tuple(frame.y)), (frame[["x"]], frame.y)]:
        assert_allclose(local_polynomial(x, y, 2, 2).value, [16 / 5])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x", [0, 1, np.nan, 3, 4]),
        ("x", [0, 1]),
        ("x", list("abcde")),
        ("x", np.arange(5).astype("datetime64[D]")),
        ("y", [0, 1, np.inf, 3, 4]),
        ("at", np.nan),
        ("h", 0),
        ("h", -1),
        ("h", np.nan),
        ("degree", 1.5),
        ("kernel", "epanechnikow"),
        ("weights", [1, 1, -1, 1, 1]),
    ],
)
def test_bad_input_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        local_polynomial(**{"x": X, "y": Y, "at": 2, "h": 2, name: value})


def test_no_rows():
    with pytest.raises(ValueError, match="no rows"):
        local_polynomial([], [], 0, 1)


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("name", KERNELS)
def test_the_plain_fit_against_60_digits(name, degree, monkeypatch):
    monkeypatch.setattr(fast, "claims", lambda data: False)
    rng, kernel = np.random.default_rng([degree, len(name)]), KERNELS[name]
    x, y, weights = rng.random(40), rng.normal(size=40), rng.random(40)
    at, h = np.array([0, 0.37, 0.9]), 0.02 if kernel.gaussian else 0.35
    for point, b in zip(at, local_polynomial(x, y, at, h, degree, name, weights).coefficients):
        expected = precise_fit(x, y, point, h, degree, weights * kernel((x - point) / h))
        assert_allclose(b, expected, atol=1e-11 * np.abs(expected).max())


@pytest.mark.usefixtures("every_route")
def test_a_million_tied_rows_do_not_pile_up_rounding():
    rng = np.random.default_rng(0)
    levels, rows = np.arange(12) / 100, rng.integers(0, 12, 10**6)
    y, counts = rng.normal(size=10**6), np.bincount(rows)
    weights = counts * KERNELS["epanechnikov"](levels / 0.1)
    expected = precise_fit(levels, np.bincount(rows, y) / counts, 0, 0.1, 3, weights)
    assert_allclose(
        local_polynomial(levels[rows], y, 0, 0.1, 3).coefficients[0], expected, atol=1e-9, rtol=0
    )
