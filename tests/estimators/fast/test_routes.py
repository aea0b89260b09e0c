"""Every compiled route gives what the plain fit gives, and is the one that ran."""

from collections import Counter
from dataclasses import dataclass, replace
from importlib import import_module
from unittest import mock

import numpy as np
import pytest

from estimators import KERNELS, fast, inputs
from estimators.estimands import Smoother, Term, TermFits, jump, value
from estimators.fast.segment_sums import segment_moments
from estimators.fits import least_squares, plain
from estimators.fits.joint import Regressions
from estimators.fits.least_squares import fit_window
from estimators.fits.routes import coefficients, in_sample_fits
from estimators.inference.fits import Fits
from estimators.inference.variances import VARIANCES, Variance

MARKS = {
    "rows": "estimators.fast.row_sums._fit",
    "sliding": "estimators.fast.sliding_sums.gather",
    "segments": "estimators.fast.segment_sums._gather",
    "windows": "estimators.fast.sandwich._each_window",
    "planned sandwich": "estimators.fast.variances._from_sums",
    "planned leverages": "estimators.fast.leverages._row_by_row",
    "scores": "estimators.fast.sandwich.Sandwich.add_scores",
    "worst biases": "estimators.fast.worst_bias._each_window",
    "in sample": "estimators.fast.in_sample._errors",
    "folds": "estimators.fast.fold_fits._without_folds",
    "planned fits": "estimators.fast.planned_fits._fit",
    "given x": "estimators.fast.given_x._from_sums",
    "cross-products": "estimators.fast.cross_products._each_window",
    "plain": "estimators.fits.least_squares.least_squares_weights",
}
"""For each route, a function that only it calls."""

FITS = [("uniform", 0), ("epanechnikov", 2), ("triangular", 1), ("gaussian", 1), ("cosine", 1)]


@dataclass(frozen=True)
class Case:
    """An awkward sample and some windows on it."""

    sample: object
    kernel: object
    degree: int
    term: Term
    at: np.ndarray
    h: np.ndarray

    @property
    def term_fits(self):
        return TermFits(
            self.kernel, self.degree, self.term, self.at[:, None], self.h[None, :, None]
        )

    def fits(self, estimand=None, **more):
        estimand = estimand or value(self.term.derivative, self.term.side)
        samples, h = self.sample.sorted().stacked(is_sorted=True), self.h[None, None, :, None]
        return Fits(
            samples, Smoother(self.kernel, self.degree, estimand), self.at[:, None], h, **more
        )

    def in_units_of_data(self, b):
        """Where h is wider than the data, coefficients are compared on the scale of the data."""
        return b * np.minimum(1 / self.h[:, None], 1) ** np.arange(self.degree + 1)


def cases(kernel, degree, trials, points=9, most_rows=1500, weighted=True):
    """With ties, even grids, skewed x, outliers, jumps, little noise and windows with few rows."""
    rng = np.random.default_rng([degree, len(kernel)])
    for trial in range(trials):
        n = int(10 ** rng.uniform(1.3, np.log10(most_rows)))
        x = [rng.random(n), rng.beta(0.5, 3, n), rng.random(n).round(2), np.arange(n) / n][
            trial % 4
        ]
        y = np.sin(5 * x) + 10 * (trial % 3 == 0) * (x > 0.5)
        y += 10 ** rng.uniform(-3, 0) * rng.standard_t(2, n)
        weights = rng.uniform(0.1, 1, n) if weighted and trial % 5 == 1 else None
        sample = inputs.sample(x, y, weights, rng.integers(n // 3, size=n))
        term = Term(int(rng.choice([-1, 0, 0, 0, 1])), int(rng.integers(degree + 1)))
        at, h = np.sort(rng.uniform(-0.02, 1.02, points)), 10 ** rng.uniform(-1.5, 0.7, points)
        yield Case(
            sample, KERNELS[kernel], degree, term, at, h / (3 if kernel == "gaussian" else 1)
        )


def by_rows(case):
    return case.in_units_of_data(coefficients(case.sample.stacked(), case.term_fits)[0])


def by_sliding(case):
    return by_rows(replace(case, h=case.h[:1], term=Term()))


def by_segments(case):
    """Rows outside every window make the sample large enough to be worth a plan."""
    far = inputs.sample(np.full(30_000, 1e3), np.zeros(30_000), None)
    columns = {k: np.append(v, np.ones(len(far))) for k, v in case.sample.columns.items()}
    sample = replace(case.sample, x=np.vstack([case.sample.x, far.x]), columns=columns)
    return by_rows(replace(case, sample=sample if fast.claims(sample) else case.sample))


def in_units_of_y(case, *arrays):
    return np.array(arrays) * np.minimum(case.h, 1) ** case.term.derivative


PLAIN_WEIGHTS = least_squares.least_squares_weights
"""This one is not counted among the calls."""
FAR_FROM_ONE = Variance(lambda window: np.where(window.room > 1e-5, 1, np.nan))
"""1 - leverage is rounded by about 1e-14, so below this it cannot be good to nine digits."""


def errors_by(name, corrected=False, planned=False):
    def compute(case):
        b = case.h[None, None, ::-1, None] if corrected else None
        fits = case.fits(b=b, plans=fast.Plans((0, 1)) if planned else None)
        estimate, se = fits.estimate_and_se(VARIANCES[name], corrected)
        if name in ("hc2", "hc3"):
            with mock.patch.object(least_squares, "least_squares_weights", PLAIN_WEIGHTS):
                is_blurred = np.isnan(fits.estimate_and_se(FAR_FROM_ONE, corrected)[1])
            se[is_blurred & (se > 0)] = 0
        return in_units_of_y(case, estimate, se)

    return compute


def covariance_by(name):
    def compute(case):
        case = replace(case, at=np.linspace(0.3, 0.6, 4), h=np.full(4, 0.3))
        (covariance,) = case.fits(jump()).covariances(VARIANCES[name])
        return np.sign(covariance) * np.sqrt(np.abs(covariance))

    return compute


def worst_biases(case):
    return replace(case, degree=1).fits(value(0, case.term.side)).max_bias(1.0)


def scored_fits(case):
    sample = case.sample.sorted()
    return in_sample_fits(sample, np.arange(2, len(sample), 5), case.kernel, case.degree)


def in_sample_errors(case):
    return np.sqrt(scored_fits(case).errors(case.h[:3]))


def held_out_errors(case):
    return np.sqrt(scored_fits(case).held_out_errors(np.arange(len(case.sample)) % 4)(case.h[:3]))


def planned_fits(case):
    """The errors of a fit to m plus noise, those of the fit to m, and the variance given X."""
    x, y = case.sample.x[:, 0], case.sample.columns["y"]
    count, p, v = len(case.at), case.degree, case.term.derivative
    found = np.full((4, 1, count), np.nan)
    if fast.claims(case.sample):
        unused = [np.zeros((count, size)) for size in (2 * p + 1, p + 1)]
        whole = [np.uint32(own) for own in (np.arange(count), [p] * count, [v] * count)]
        readout = fast.Readout(*whole, np.ones(count), np.zeros(count), *unused)
        windows = case.kernel.windows(case.at, case.h, case.term.side)
        plan = fast.PlannedFits(case.kernel, windows, readout, (0, 1), len(x))
        out = fast.PlannedErrors(found[0], found[1], found[3])
        moments = plan.fill(x[None], np.cos(x)[None], (y - np.cos(x))[None], out, np.array([0]))
        given_x = fast.VariancesGivenX(
            plan, fast.ControlTerms(unused[1], unused[1], np.zeros(count))
        )
        given_x.fill(x[None], 1 + x[None], moments, ~np.isnan(found[1]), found[2], found[3])
    else:
        for w, (at, h) in enumerate(zip(case.at[:, None], case.h[:, None])):
            if fit := fit_window(case.sample, case.kernel, p, case.term, at, h):
                own, weights = x[fit.rows], fit.L[v]
                found[:3, 0, w] = fit.coefficients[v], weights @ np.cos(own), weights**2 @ (1 + own)
    return np.array([found[0], found[1], np.sqrt(found[2])]) * np.minimum(1 / case.h, 1) ** v


def each_planned_alone(case):
    """A plan for one window sums in a way of its own. Tied rows lie on the edge of a side."""
    terms = [*jump(case.term.derivative).terms, case.term] * 3
    windows = zip(terms, case.at[:, None].round(1), case.h[:, None])
    return np.array([planned_fits(replace(case, term=term, at=at, h=h)) for term, at, h in windows])


def joint_fits(case):
    """Two degrees at once, with a treatment, and covariates of which some are to be dropped."""
    sample, at = case.sample.sorted(), np.linspace(0.2, 0.6, 3)
    x, rng = sample.x[:, 0], np.random.default_rng(len(sample))
    z, rare = rng.normal(size=len(x)), rng.random(len(x)) < 0.03
    Z = np.array([z + 100, x, np.full(len(x), 0.1), rare, 2 * z - rare, np.cos(40 * x), x >= 0.4])
    more = {"treatment": 1.0 * (rng.random(len(x)) < x), "covariates": Z}
    samples = replace(sample, columns=sample.columns | more).stacked(is_sorted=True)
    h = np.clip(case.h[:6], 0.1, 0.5).reshape(2, 1, 3, 1)
    fits = [
        TermFits(case.kernel, case.degree + 1, term, at[:, None], own)
        for term, own in zip(jump().terms, h)
    ]
    found = Regressions(samples).fit(fits, case.degree)
    # A window with few rows magnifies rounding, and has a fit of the lower degree alone.
    sound = (found.rows[-1] > 40) & (np.abs(found.coefficients[-1]).max(axis=(2, 3, 4)) < 1e5)
    return np.concatenate([1.0 * values[:, sound].ravel() for values in found])


COMPILED_VARIANCES = [name for name, one in VARIANCES.items() if one.compiled_as]
SMALL, UNWEIGHTED = {"trials": 8, "most_rows": 150}, {"weighted": False}
ROUTES = {
    "direct": (by_rows, set(), {"most_rows": 400}),
    "rows": (by_rows, {"rows"}, {}),
    "sliding": (by_sliding, {"sliding"}, {}),
    "segments": (by_segments, {"segments"}, {}),
    **{name: (errors_by(name), {"windows"}, {}) for name in COMPILED_VARIANCES},
    **{
        f"{k}, corrected": (errors_by(k, corrected=True), {"windows"}, {})
        for k in COMPILED_VARIANCES
    },
    **{
        f"{name}, planned": (errors_by(name, planned=True), {"planned sandwich"}, UNWEIGHTED)
        for name in ("nn", "hc0", "hc1")
    },
    **{
        f"{name}, planned": (errors_by(name, planned=True), {"planned leverages"}, UNWEIGHTED)
        for name in ("hc2", "hc3")
    },
    **{
        f"{name}, covariance": (covariance_by(name), {"windows", "scores"}, {"trials": 8})
        for name in ("nn", "hc3", "cluster", "cluster_by_side")
    },
    "worst biases": (worst_biases, {"worst biases"}, {}),
    "cross-products": (joint_fits, {"cross-products"}, {"trials": 8}),
    "in sample": (in_sample_errors, {"in sample"}, SMALL),
    "folds": (held_out_errors, {"folds"}, SMALL),
    "planned fits": (planned_fits, {"planned fits", "given x"}, UNWEIGHTED),
    "planned fits, each alone": (each_planned_alone, {"planned fits", "given x"}, UNWEIGHTED),
}


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of each route."""
    counts = Counter()
    for route, path in MARKS.items():
        module, _, name = path.replace(".Sandwich.", ":Sandwich.").rpartition(".")
        module, _, inner = module.partition(":")
        owner = getattr(import_module(module), inner) if inner else import_module(module)

        def counted(*arguments, route=route, function=getattr(owner, name)):  # noqa: B008
            counts[route] += 1
            return function(*arguments)

        monkeypatch.setattr(owner, name, counted)
    return counts


@pytest.mark.parametrize(("kernel", "degree"), FITS)
@pytest.mark.parametrize("route", ROUTES)
def test_a_fast_route_gives_the_plain_fit(route, kernel, degree, calls, monkeypatch):
    compute, expected_routes, options = ROUTES[route]
    if route != "direct":
        monkeypatch.setattr("estimators.fast.routes._NOT_WORTH_COMPILING", 0)
    if kernel == "gaussian" and route in ("direct", "hc2, planned", "hc3, planned"):
        expected_routes = {"rows" if route == "direct" else "windows"}
    inputs = list(cases(kernel, degree, **{"trials": 16} | options))
    found = [compute(case) for case in inputs]
    # Windows that planned sums cannot be trusted with are left to the direct fit.
    fallback = {"windows"} if {"planned sandwich", "planned leverages"} & expected_routes else set()
    assert set(calls) - fallback == expected_routes

    calls.clear()
    monkeypatch.setattr(fast, "claims", lambda data: False)
    compared = total = 0
    for case, ours in zip(inputs, found):
        exact = compute(case)
        scale = np.fmax(np.abs(exact), np.abs(case.sample.columns["y"]).max())
        np.testing.assert_allclose(ours / scale, exact / scale, rtol=0, atol=1e-8)
        compared, total = compared + np.isfinite(exact).sum(), total + exact.size
    assert set(calls) == {"plain"}
    assert compared > max(total / 2, 10)


@pytest.mark.slow
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("route", ["sliding", "segments"])
def test_the_sums_of_every_kernel_are_good_to_nine_digits(route, kernel, degree):
    for case in cases(kernel, degree, trials=8, points=12, most_rows=10_000):
        case = replace(case, h=case.h[:1], term=Term()) if route == "sliding" else case
        ours, exact = (
            case.in_units_of_data(fit(case.sample.stacked(), case.term_fits)[0])
            for fit in (fast.ROUTES[route], plain.coefficients)
        )
        scale = np.fmax(np.abs(exact).max(1, keepdims=True), np.abs(case.sample.columns["y"]).max())
        np.testing.assert_allclose(ours / scale, exact / scale, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("kernel", "degree"), FITS)
def test_ordinary_windows_need_no_direct_fit(kernel, degree, calls, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr("estimators.fast.routes.direct_fit", None)
    for x in rng.random(1000), rng.random(1000).round(2):
        sample = inputs.sample(x, x + 0.3 * rng.normal(size=1000), None)
        case = Case(
            sample, KERNELS[kernel], degree, Term(), np.linspace(0.1, 0.9, 9), np.full(9, 0.1)
        )
        for name in ("nn", "hc1") if kernel == "gaussian" else ("nn", "hc1", "hc3"):
            assert (errors_by(name, planned=True)(case)[1] > 0).all()
        for route in "sliding", "segments":
            fits = case.term_fits._replace(h=np.full((1, 1, 1), 0.1))
            assert np.isfinite(fast.ROUTES[route](sample.stacked(), fits)).all()
    assert "windows" not in calls


@pytest.mark.parametrize("h", [1 / 64, 0.07, "mixed"])
@pytest.mark.parametrize("kernel", ["epanechnikov", "triangular", "gaussian"])
def test_many_windows_share_the_sums_of_a_long_sample(kernel, h, monkeypatch):
    """Rows and edges lie on the ends of nodes, a stretch has no window, and blocks are several."""
    rng = np.random.default_rng(0)
    x, at = rng.integers(1025, size=20_000) / 1024, np.r_[8:40, 90:121] / 128
    h = 2.0 ** rng.integers(-7, -2, len(at)) if h == "mixed" else np.full(len(at), h)
    sample = inputs.sample(x, np.sin(9 * x) + rng.normal(size=len(x)), rng.uniform(0.1, 1, len(x)))
    case = Case(sample, KERNELS[kernel], 1, Term(), at, h)
    monkeypatch.setattr("estimators.fast.routes.direct_fit", None)
    ours, exact = (
        fit(sample.stacked(), case.term_fits)
        for fit in (fast.ROUTES["segments"], plain.coefficients)
    )
    np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-9, equal_nan=False)


def test_the_sums_of_tied_rows_round_in_two_stages():
    """Some 2,200 terms in each of 460 blocks err by at most (2,200 + 460) eps / 2 = 3e-13."""
    x, kernel = np.full(10**6, 0.3), KERNELS["triangular"]
    windows = kernel.windows(np.array([0.0]), 1.0)
    mass, _, _, total, *_ = segment_moments(x, x, np.empty(0), windows, kernel, 1)[:, 0]
    np.testing.assert_allclose(total / mass, 0.3, rtol=3e-13)


def test_a_large_fit_plans_its_own_sums(calls, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    sample = inputs.sample(x, 1e6 + np.sin(x) + rng.normal(size=3000), None)
    case = Case(sample, KERNELS["epanechnikov"], 2, Term(0, 1), np.sort(x)[20:-20], np.array([0.5]))
    planned = errors_by("nn")(case)
    assert set(calls) == {"planned sandwich"}
    monkeypatch.setattr("estimators.fast.sandwich._WORTH_PLANNING", np.inf)
    np.testing.assert_allclose(planned, errors_by("nn")(case), rtol=0, atol=1e-8)
    assert calls["windows"] == 1
