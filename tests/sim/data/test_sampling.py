import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sim
from sim.config.catalogue import Catalogue
from sim.config.composition import Composer
from sim.data.bits import LANES, new_stream, next_uniforms
from sim.data.sampler import draw
from sim.data.sources import build_source
from sim.data.streams import Purpose

COMPOSER = Composer(Catalogue())


def mixture(*parts):
    return lambda x: sum(weight * stats.norm.cdf(x, mean, sd) for weight, mean, sd in parts)


CATALOGUE = {
    "uniform": stats.uniform.cdf,
    "tilt": lambda x: (2 * x + x**2) / 3,
    "beta": stats.beta(2, 2).cdf,
    "normal": stats.norm.cdf,
    "truncated_normal": stats.truncnorm(-2, 2, 0.5, 0.25).cdf,
    "exponential": stats.expon.cdf,
    "lognormal": stats.lognorm(1).cdf,
    "skewed_unimodal": mixture((1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)),
    "kurtotic": mixture((2 / 3, 0, 1), (1 / 3, 0, 0.1)),
    "bimodal": mixture((0.5, -1, 2 / 3), (0.5, 1, 2 / 3)),
    "separated_bimodal": mixture((0.5, -1.5, 0.5), (0.5, 1.5, 0.5)),
    "claw": mixture((0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))),
}
HARD = [
    ({"name": "beta", "params": {"a": 0.5, "b": 0.5}}, stats.beta(0.5, 0.5).cdf),
    ({"name": "beta", "params": {"a": 0.2, "b": 3}}, stats.beta(0.2, 3).cdf),
    ({"name": "normal", "params": {"mean": 1000, "sd": 2}}, stats.norm(1000, 2).cdf),
    ({"density": "1/(1 + x^2)", "support": [-np.inf, np.inf]}, stats.cauchy.cdf),
    ({"density": "exp(x)/(1 + exp(x))^2", "support": [-np.inf, np.inf]}, stats.logistic.cdf),
    ({"density": "x^-2.5", "support": [1, np.inf]}, stats.pareto(1.5).cdf),
    ({"density": "exp(x)", "support": [-np.inf, 0]}, np.exp),
    (
        {"density": "abs(x)^-0.5", "support": [-1, 1]},
        lambda x: (1 + np.sign(x) * np.abs(x) ** 0.5) / 2,
    ),
    (
        {"density": "x < 0.3 or x > 0.6", "support": [0, 1]},
        lambda x: (x - np.clip(x - 0.3, 0, 0.3)) / 0.7,
    ),
    (
        {"density": "1 + 5000*(abs(x - 0.5) < 1e-4)", "support": [0, 1]},
        lambda x: (x + stats.uniform(0.4999, 2e-4).cdf(x)) / 2,
    ),
    (
        {"density": "1 + 1e5*(x*x - 0.6*x + 0.09 < 2.5e-11)", "support": [0, 1]},
        lambda x: (x + stats.uniform(0.3 - 5e-6, 1e-5).cdf(x)) / 2,
    ),
    (
        {"density": "1 + 1e5*exp(-pi*1e10*(x - 0.3)^2)", "support": [0, 1]},
        lambda x: (x + stats.norm.cdf(x, 0.3, 1e-5 / (2 * np.pi) ** 0.5)) / 2,
    ),
    (
        {"density": "1 + 1e8*exp(-1e8*x)", "support": [0, 1]},
        lambda x: (x - np.expm1(-1e8 * x)) / 2,
    ),
    (
        {"density": "exp(-x^2/2) + exp(-(x - 1e5)^2/2)", "support": [-np.inf, np.inf]},
        mixture((0.5, 0, 1), (0.5, 1e5, 1)),
    ),
]
NOISES = {
    "normal": stats.norm(),
    "student_t": stats.t(5),
    "laplace": stats.laplace(),
    "skewed": stats.gamma(2),
}


def source(**settings):
    return build_source(COMPOSER.config(None, settings))


def test_the_catalogues_are_all_tested():
    assert set(COMPOSER.catalogue.files("design")) == set(CATALOGUE)
    assert set(COMPOSER.catalogue.files("noise")) == set(NOISES)


def test_each_lane_is_numpys_sfc64():
    seed = np.random.SeedSequence(1, spawn_key=(2, 3))
    stream, step, t = new_stream(seed), np.empty(50 * LANES, np.uint64), np.empty(50 * LANES)
    start = seed.generate_state(3 * LANES, np.uint64).reshape(LANES, 3)
    next_uniforms(stream, len(t), 9, step, t)
    for lane in 0, 17, LANES - 1:
        generator = np.random.SFC64()
        generator.state |= {"state": {"state": np.append(start[lane], np.uint64(1))}}
        words = generator.random_raw(12 + 50)[12:]
        assert_array_equal(step[lane::LANES], words >> 55)
        assert_array_equal(t[lane::LANES], (words << 9 >> 12) / 2.0**52)


@pytest.mark.parametrize(
    ("design", "cdf"), [*CATALOGUE.items(), *HARD], ids=lambda v: str(v)[:40] * (not callable(v))
)
def test_each_draw_is_the_quantile_of_its_uniform(design, cdf):
    """Sharper than any test of the draws' distribution."""
    count, seed = 2**18, np.random.SeedSequence(0)
    x, step, t = np.empty((1, count)), np.empty(count, np.uint64), np.empty(count)
    draw(source(design=design).recipe.design.table, new_stream(seed), x, 0.0, 1.0)
    next_uniforms(new_stream(seed), count, 9, step, t)
    # Near the arcsine law's pole, and where a piece's ends cancel, x itself is only this precise.
    slack = 1e-9 if "0.5, 'b'" in str(design) else 1e-6 if "x*x" in str(design) else 1e-10
    assert_allclose(cdf(x[0]), (step + t) / 2**9, rtol=0, atol=slack)


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_standardised(name):
    model = source(noise={"name": name, "sd": "1 + x"}, regression="sine")
    x, y = model.streams(1, 200_001).sample(3)
    errors, law = (y - np.sin(2 * np.pi * x)) / (1 + x), NOISES[name]
    assert_allclose(
        [model.recipe.noise.mean, model.recipe.noise.spread], [law.mean(), law.std()], atol=1e-10
    )
    assert stats.kstest(errors * law.std() + law.mean(), law.cdf).pvalue > 1e-4
    assert stats.kstest(x, "uniform").pvalue > 1e-4
    assert abs(np.corrcoef(x, errors)[0, 1]) < 4 / np.sqrt(len(x))


@pytest.mark.parametrize("name", COMPOSER.catalogue.files("regression"))
def test_each_regression_function_runs_and_matches_its_population_fit(name):
    rows = sim.run(regression=name, n=5000, x=[0.3, 0.5], replications=500).summary
    assert np.all(np.abs(rows.bias - rows.bias_population) < 4 * rows.bias_mcse)


@pytest.mark.parametrize("seed", [0, 7, 2**32, 2**70 + 5, 2**128 - 1])
def test_a_stream_is_that_of_its_seed_and_spawn_key(seed):
    stream = source().streams(seed, 50)._streams_of(2**33 + 9)
    for axis, key in enumerate([(1, 50, 9, 2), (1, 50, 9, 2, 1)]):
        expected = new_stream(np.random.SeedSequence(seed, spawn_key=key))
        assert_array_equal(stream(Purpose.NOISE, axis)[:3], expected[:3])
    assert stream(Purpose.NOISE) is stream(Purpose.NOISE, 0)


def test_seeds_and_replications_share_no_draw():
    model = source()
    draws = [model.streams(seed, 50).sample(r).x for seed in (1, 2) for r in (0, 1, 256, 512)]
    assert len(np.unique(draws)) == 400


def test_fixed_designs_are_right_to_rounding_and_exact_at_fractions():
    fixed = {"density": "2*x", "support": [0, 1], "sampling": "fixed"}
    results = sim.run(
        design=fixed, n=50, kernel="uniform", x=0.4, estimators="local_constant", replications=5
    )
    x = np.sqrt((np.arange(50) + 0.5) / 50)
    assert_allclose(results.sample(0).x, x, rtol=0, atol=4 * np.finfo(float).eps)
    assert results.sample(0).x[[0, 4, 12, 24, 40]].tolist() == [0.1, 0.3, 0.5, 0.7, 0.9]
    assert_allclose(results.summary.bias_refined, np.mean(x[4:13] ** 2) - 0.16)
    assert results.summary.bias_refined_mcse[0] == 0


def test_a_design_drawn_once_is_kept():
    results = sim.run(**{"design.sampling": "once"}, replications=600)
    assert_array_equal(results.sample(0).x, results.sample(599).x)
    assert not np.any(results.sample(0).y == results.sample(599).y)
