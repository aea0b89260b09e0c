"""A dotted key that is null or deleted returns to its default, and nothing else changes."""

import pytest
import yaml

ENGEL = "data: {file: engel.csv, x: income, y: foodexp}\n"
GENERATOR = "{_target_: null_draws.draw%s}\nregression: linear\nx: 0.5"


@pytest.fixture
def settings(smoothsim, write):
    write("null_draws.py", "def draw(n, rng, top=1):\n    return (rng.random(n),) * 2\n")

    def resolve(text, *overrides):
        write("mine.yaml", text)
        return yaml.safe_load(smoothsim("+experiment=mine.yaml", "-c", "job", *overrides).out)

    return resolve


@pytest.mark.parametrize("form", ["{}=null", "~{}"])
@pytest.mark.parametrize(
    ("key", "text", "without"),
    [
        ("data.degree", ENGEL.replace("}", ", degree: 2}"), ENGEL),
        ("data.read.sep", ENGEL, ENGEL),
        ("data.degree", "n: 50", "n: 50"),
        ("generator.params.top", "n: 50", "n: 50"),
        (
            "generator.params.top",
            "generator: " + GENERATOR % ", params: {top: 2}",
            "generator: " + GENERATOR % ", params: {}",
        ),
        ("noise.ar1", "outcome: bernoulli", "outcome: bernoulli"),
        ("noise.sd", "noise: {name: laplace, sd: 3}", "noise: laplace"),
        ("noise.sd", ENGEL + "noise: {name: laplace, sd: 3}", ENGEL + "noise: laplace"),
        ("design.values", "design: tilt", "design: tilt"),
        ("design.support", "design: {name: tilt, support: [0, 0.9]}", "design: tilt"),
        ("design.params.tilt", "design: {name: tilt, params: {tilt: 1}}", "design: tilt"),
        ("precision.mse", "n: 50", "n: 50"),
    ],
)
def test_only_that_key_returns_to_its_default(settings, form, key, text, without):
    assert settings(text, form.format(key)) == settings(without)


def test_a_null_in_braces_does_the_same(settings):
    text = "noise: {name: student_t, sd: 3, ar1: 0.5, params: {df: 9}}"
    nulled = settings(text, "noise={sd:null,params:{df:null}}")
    assert nulled == settings("noise: {name: student_t, ar1: 0.5}")


def test_a_sweep_over_null_keeps_the_data(smoothsim):
    printed = smoothsim("-m", "+experiment=engel", "data.degree=null,2", "-c", "job").out
    assert (printed.count("foodexp"), printed.count("formula")) == (2, 0)


def test_a_papers_override_reaches_only_the_studies_with_that_key(smoothsim, write):
    paper = "studies: {a: {experiment: engel%s}, b: {n: 50}}"
    write("with.yaml", paper % ", data.degree: 2, data.read.na_values: [-1]")
    write("without.yaml", paper % "")
    nulled = smoothsim("+paper=with.yaml", "data.degree=null", "data.read=null", "-c", "job")
    assert nulled.out == smoothsim("+paper=without.yaml", "-c", "job").out
