"""The ways to write n, h and x. Each comes down to a list of rules."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from analysis.errors import blaming, mapping
from analysis.theory.distribution import Distribution
from estimators.bandwidths.selection import METHODS
from estimators.compiled import Floats
from estimators.inputs import one_of, unknown
from sim.formulas.parser import Formula, count, number, parse

MAX_N = 100_000_000
MAX_GRID = 10_000
OPTIMA = ("optimal", "optimal_integrated")
_BANDWIDTH_WORDS = (*METHODS, *OPTIMA, "own")


@dataclass(frozen=True)
class Rule:
    """One entry of an axis. With no formulas, `text` is the name of a way to choose h."""

    text: str
    formulas: tuple[Formula, ...] = ()
    """One, or for h one for each x."""

    def values(self, variable: float) -> Floats:
        argument = np.array([float(variable)])
        return np.array(
            [f(argument)[0] if f.constant is None else f.constant for f in self.formulas]
        )


def entries(key: str, value: Any) -> list[Any]:
    """A single value, a list or a grid, as a list."""
    if isinstance(value, dict):
        return grid(key, value)
    listed = value if isinstance(value, list) else [value]
    if not 0 < len(listed) <= MAX_GRID:
        raise ValueError(f"{key}: must have from 1 to {MAX_GRID:,} values, not {len(listed):,}")
    return listed


def grid(key: str, value: dict[str, Any]) -> list[float]:
    """The values of {start, stop, count, scale}, free of the dust that stepping leaves.

    Examples
    --------
    >>> grid("x", {"start": -0.3, "stop": 0.3, "count": 7})
    [-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3]
    >>> grid("h", {"start": 0.025, "stop": 0.4, "count": 5, "scale": "log"})
    [0.025, 0.05, 0.1, 0.2, 0.4]
    """
    if "step" in value:
        raise ValueError(f"{key}: a grid takes the count of its values, not a step")
    settings = mapping(key, value, ("start", "stop", "count", "scale"))
    for name in ("start", "stop", "count"):
        if name not in settings:
            raise ValueError(f"{key}: a grid needs start, stop and count, and {name} is missing")
    size = count(f"{key}.count", settings["count"], 1, MAX_GRID)
    start, stop = number(settings["start"]), number(settings["stop"])
    if one_of(f"{key}.scale", settings.get("scale", "linear"), ("linear", "log")) == "log":
        if min(start, stop) <= 0:
            raise ValueError(f"{key}: a log grid needs a positive start and stop")
        inner = [float(f"{point:.14g}") for point in np.geomspace(start, stop, size)[1:-1]]
        return [start, *inner, stop][:size]
    first, last = Fraction(repr(start)), Fraction(repr(stop))
    return [float(first + (last - first) * k / max(size - 1, 1)) for k in range(size)]


def sample_sizes(value: Any) -> list[int]:
    with blaming("n"):
        sizes = [number(entry) for entry in entries("n", value)]
        if isinstance(value, dict):
            sizes = list(dict.fromkeys(map(round, sizes)))
        whole = [count("n", n, 1, MAX_N) for n in sizes]
        _refuse_repeats([str(n) for n in whole])
        return whole


def bandwidth_rules(key: str, value: Any) -> list[Rule]:
    with blaming(key):
        if isinstance(value, dict) and "per_x" in value:
            listed = entries(f"{key}.per_x", mapping(key, value, ("per_x",))["per_x"])
            return [Rule("per_x", tuple(parse(entry, "n") for entry in listed))]
        rules = []
        for entry in entries(key, value):
            word = str(entry).strip().lower()
            if word in _BANDWIDTH_WORDS:
                rules.append(Rule(word))
            elif isinstance(entry, str) and word.isidentifier() and word not in ("n", "e", "pi"):
                raise ValueError(
                    "must be a number, a formula in n or a word. "
                    f"{unknown(entry, _BANDWIDTH_WORDS)}"
                )
            else:
                rules.append(_rule(entry, "n"))
        _refuse_repeats([rule.text for rule in rules])
        return rules


def point_rules(value: Any, design: Distribution) -> list[Rule]:
    with blaming("x"):
        if isinstance(value, dict) and "quantiles" in value:
            rules = _quantile_rules(mapping("x", value, ("quantiles", "count")), design)
        else:
            rules = [_rule(entry, "h") for entry in entries("x", value)]
        _refuse_repeats([rule.text for rule in rules])
        return rules


def _quantile_rules(settings: dict[str, Any], design: Distribution) -> list[Rule]:
    levels = [number(level) for level in entries("x.quantiles", settings["quantiles"])]
    if "count" in settings:
        if len(levels) != 2:
            raise ValueError("x.quantiles: with a count, give the first and the last level")
        levels = grid("x", {"start": levels[0], "stop": levels[1], "count": settings["count"]})
    ends = {0.0: design.lower, 1.0: design.upper}
    for level in levels:
        if not 0 <= level <= 1 or np.isinf(ends.get(level, 0)):
            raise ValueError(f"x.quantiles: the design has no quantile {level:g}")
    exact = design.exact_quantile(np.array(levels), 1)
    spread = np.ptp(design.quantile(np.array([0.25, 0.75])))
    points = np.where(
        (np.abs(exact) < 1e-15 * spread) & (design.lower < 0 < design.upper), 0.0, exact
    ).tolist()
    return [
        Rule(f"quantile {level:.15g}", (parse(ends.get(level, point)),))
        for level, point in zip(levels, points)
    ]


def _rule(entry: Any, variable: str) -> Rule:
    formula = parse(number(entry) if isinstance(entry, float) else entry, variable)
    if formula.constant is None:
        return Rule(" ".join(entry.split()), (formula,))
    return Rule(repr(formula.constant + 0.0).removesuffix(".0"), (formula,))


def _refuse_repeats(texts: list[str]) -> None:
    seen = set()
    for text in texts:
        if text in seen:
            raise ValueError(f"{text} is given twice")
        seen.add(text)
