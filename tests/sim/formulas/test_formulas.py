import math
import random

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

from sim.formulas.operations import ELEMENTARY
from sim.formulas.parser import parse

X = np.array([0.2, 0.7])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2+1", X**2 + 1),
        ("-x**2 * e / pi", -(X**2) * math.e / math.pi),
        ("2^-x", 2**-X),
        ("where(0.1 < x <= 0.5, 1, -x)", [1, -0.7]),
        ("(x > 0.5) + (x > 0.1) - ((x > 0) & (x < 0.5))", [0, 2]),
        ("min(x, 0.5) + abs(x - 1) * sign(x - 0.5)", [-0.6, 0.8]),
        ("floor(10*x) + log10(100)", [4, 9]),
        ("beta * gamma(N)", [6, 6]),
        (3, [3, 3]),
    ],
)
def test_values(text, expected):
    assert_allclose(parse(text, params={"beta": 3, "N": 3})(X), expected, atol=1e-15)


@pytest.mark.parametrize(
    "text", [*(f"{name}(x**2/2 + 0.1)" for name in ELEMENTARY), "x**x / (1 + x)**2.5"]
)
def test_derivatives_against_sympy(text):
    x = sympy.Symbol("x")
    expected = [
        float(sympy.sympify(text).diff(x, k).subs(x, 0.7)) / math.factorial(k) for k in range(5)
    ]
    assert_allclose(parse(text).taylor(X, 4, X)[0][:, 1], expected, rtol=1e-11)


def test_breakpoints():
    found = parse("abs(x) + (x >= 0.3) + max(x^2, 0.5)").breakpoints(np.linspace(-1, 1, 100))
    assert_allclose(found, [-(0.5**0.5), 0, 0.3, 0.5**0.5], rtol=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "__import__('os').getcwd()",
            "x.real",
            "[x][0]",
            "lambda: 1",
            "'x'",
            "1j",
            "x if x else 1",
        ),
        *("sinn(x)", "y", "sin(x, 1)", "sin", "2x", "", "9**9**9", "1e999", "1/0", "9" * 1000),
        *("x+" * 2000 + "x", "-" * 1500 + "x", "(" * 900 + "x" + ")" * 900, True, [1], "x\0"),
    ],
    ids=lambda text: repr(text)[:30],
)
def test_anything_but_mathematics_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        parse(text)


def test_fuzzed_text_parses_or_is_refused():
    """Well-formed formulas, some with a character changed. Those that parse must be usable."""
    rng, parsed = random.Random(0), 0
    shapes = [
        "({} + {})",
        "{}*{}",
        "{}/{}",
        "{}^{}",
        "-{}",
        "({} < {})",
        "max({}, {})",
        "where({}, {}, {})",
    ]
    shapes += [
        f"{name}({{}})" for name in ("abs", "floor", "sign", "sqrt", "log", "exp", "tan", "erf")
    ]

    def grow(depth):
        if depth == 0 or rng.random() < 0.15:
            return rng.choice(["x", "x", "x", "0", "2", "0.5", "pi", "1e308", "9"])
        return rng.choice(shapes).format(*(grow(depth - 1) for _ in range(3)))

    for _ in range(1500):
        text = grow(3)
        if rng.random() < 0.5:
            at = rng.randrange(len(text))
            text = (
                text[:at]
                + rng.choice("()[]{}.,:'\"\\%@=!~ \n_ejx9é")
                + text[at + rng.randrange(2) :]
            )
        try:
            formula = parse(text)
        except ValueError:
            continue
        parsed += 1
        value, first = formula(X), formula.taylor(X, 3, X)[0][0]
        both = (
            np.isfinite(value) & np.isfinite(first) & (np.abs(value) < 1e6) & ("1e308" not in text)
        )
        assert_allclose(first[both], value[both], rtol=1e-6, atol=1e-9, err_msg=text)
        assert np.isfinite(formula.breakpoints(np.linspace(0.01, 1, 50))).all(), text
    assert 500 < parsed < 1400


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_sample_gets_numpys_sine_wherever_it_stands(name):
    rng = np.random.default_rng(0)
    near_zeros = np.arange(-50_000, 50_000) * 11 * np.pi / 2
    spread = rng.normal(size=10**5) * 10 ** rng.uniform(-20, 20, 10**5)
    x = np.concatenate([rng.uniform(-7, 7, 10**5), near_zeros, spread, [np.nan, np.inf]])
    formula, values, alone = parse(f"{name}(x)"), np.empty_like(x), np.empty(1)
    formula.write(x, values)
    np.testing.assert_array_max_ulp(values[:-2], formula(x[:-2]), 2)
    assert np.isnan(values[-2:]).all()
    for i in range(200):
        formula.write(x[i : i + 1], alone)
        assert alone[0] == values[i]
